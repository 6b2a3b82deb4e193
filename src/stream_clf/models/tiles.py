"""Scoring a chunk a few rows at a time, since its scores can be far larger than its rows."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stream_clf.chunk import Chunk, as_rows, frozen
from stream_clf.kernels.rows import Array, Csr, Rows
from stream_clf.metrics.histogram import FixedHistogram, ScoreHistogram
from stream_clf.models.scorer import Scorer

_TILE_SCORES = 2**18
_COPIES = 8  # of a tile's scores: probabilities, margins and what lies between


class Tile(NamedTuple):
    """The scores, labels and weights of some rows."""

    scores: Array
    truth: Array
    weights: Array | None

    @property
    def row_weights(self) -> Array:
        return np.ones(len(self.truth)) if self.weights is None else self.weights

    def count_margins(
        self, scorer: Scorer, histograms: Iterable[tuple[int, ScoreHistogram | FixedHistogram]]
    ) -> None:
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
    return _COPIES * 8 * min(_TILE_SCORES, n_columns * n_rows)


def scored_tiles(scorer: Scorer, chunk: Chunk, n_columns: int) -> Iterator[Tile]:
    step = max(_TILE_SCORES // n_columns, 1)
    for start in range(0, chunk.n_rows, step):
        span = slice(start, start + step)
        rows = chunk.rows if step >= chunk.n_rows else _between(chunk.rows, start, start + step)
        weights = None if chunk.weights is None else chunk.weights[span]
        yield Tile(scorer.scores(rows), chunk.labels[span], weights)


def _between(rows: Rows, start: int, stop: int) -> Rows:
    if isinstance(rows, Csr):
        return frozen(as_rows(rows._replace(indptr=rows.indptr[start : stop + 1])))
    return rows[start:stop]
