"""The scores, labels and weights of a chunk, in tiles of rows whose scores take little memory."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.kernels.rows import Array
from stream_clf.models.scorer import TILE_SCORES, Scorer

_COPIES = 8  # of a tile's scores: probabilities, margins and what lies between
_LEAST_COUNTED_ROWS = 512  # with fewer, the call for each column costs more than its counting


class Tile(NamedTuple):
    """The scores, labels and weights of some rows."""

    scores: Array
    truth: Array
    weights: Array | None

    @property
    def row_weights(self) -> Array:
        return np.ones(len(self.truth)) if self.weights is None else self.weights


def tile_bytes(n_columns: int, n_rows: int, capacity: int = 0) -> int:
    """The scratch space of `scored_tiles`. It has a `capacity` if it is given histograms."""
    margins = n_columns * min(_counted_rows(n_columns, capacity), n_rows) if capacity else 0
    return 8 * (_COPIES * min(TILE_SCORES, n_columns * n_rows) + margins)


def scored_tiles(
    scorer: Scorer, chunk: Chunk, n_columns: int, histograms: Mapping[int, Any], capacity: int
) -> Iterator[Tile]:
    """The tiles of a chunk. On the way, columns of margins are counted into their `histograms`.

    A tile of thousands of classes has few rows, so the margins of several are counted together.
    """
    step = _counted_rows(n_columns, capacity)
    for start in range(0, chunk.n_rows, step):
        part = chunk.sliced(start, min(start + step, chunk.n_rows))
        truth, weights = part.labels, part.weights
        margins = np.empty((n_columns if histograms else 0, part.n_rows))
        for run, scores in scorer.tiles(part.rows, n_columns):
            yield Tile(scores, truth[run], None if weights is None else weights[run])
            if histograms:
                margins[:, run] = scorer.margins(scores).T
        for column, histogram in histograms.items():
            label = column if n_columns > 1 else 1
            positive = truth[:, column] if truth.ndim == 2 else truth == label
            histogram.add(margins[column], positive, weights)
        del margins  # before the next are allocated


def _counted_rows(n_columns: int, capacity: int) -> int:
    """Enough to be worth bringing a histogram of `capacity` bins into the cache."""
    return max(TILE_SCORES // n_columns, capacity // 2, _LEAST_COUNTED_ROWS)


@dataclass(frozen=True)
class MarginHistograms:
    """Reduces chunks to histograms of margins. `empty` has a factory for each column."""

    scorer: Scorer
    n_columns: int
    empty: Mapping[int, Callable[[], Any]]
    capacity: int

    def start(self) -> list[Any]:
        return [make() for make in self.empty.values()]

    def add(self, histograms: list[Any], chunk: Chunk) -> list[Any]:
        by_column = dict(zip(self.empty, histograms, strict=True))
        for _ in scored_tiles(self.scorer, chunk, self.n_columns, by_column, self.capacity):
            pass
        return histograms
