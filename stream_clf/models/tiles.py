"""The scores of a chunk beside its labels and weights, a few rows at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.kernels.rows import Array
from stream_clf.models.scorer import TILE_SCORES, Scorer

_COPIES = 8  # of a tile's scores: probabilities, margins and what lies between


class Tile(NamedTuple):
    """The scores, labels and weights of some rows."""

    scores: Array
    truth: Array
    weights: Array | None

    @property
    def row_weights(self) -> Array:
        return np.ones(len(self.truth)) if self.weights is None else self.weights

    def count_margins(self, scorer: Scorer, histograms: Iterable[tuple[int, Any]]) -> None:
        """Add columns of margins, each to the histogram that is paired with its number."""
        margins = scorer.margins(self.scores)
        for column, histogram in histograms:
            histogram.add(margins[:, column], self._positives(column), self.weights)

    def _positives(self, column: int) -> Array:
        """Which rows have the class that a column of scores stands for."""
        if self.truth.ndim == 2:
            return self.truth[:, column]
        hits: Array = self.truth == (1 if self.scores.shape[1] == 1 else column)
        return hits


def tile_bytes(n_columns: int, n_rows: int) -> int:
    return _COPIES * 8 * min(TILE_SCORES, n_columns * n_rows)


def scored_tiles(scorer: Scorer, chunk: Chunk, n_columns: int) -> Iterator[Tile]:
    for run, scores in scorer.tiles(chunk.rows, n_columns):
        yield Tile(scores, chunk.labels[run], None if chunk.weights is None else chunk.weights[run])


@dataclass(frozen=True)
class MarginHistograms:
    """Reduces chunks to histograms of margins. `empty` has, by column, what makes a new one."""

    scorer: Scorer
    n_columns: int
    empty: Mapping[int, Callable[[], Any]]

    def start(self) -> list[Any]:
        return [make() for make in self.empty.values()]

    def add(self, histograms: list[Any], chunk: Chunk) -> list[Any]:
        for tile in scored_tiles(self.scorer, chunk, self.n_columns):
            tile.count_margins(self.scorer, zip(self.empty, histograms, strict=True))
        return histograms
