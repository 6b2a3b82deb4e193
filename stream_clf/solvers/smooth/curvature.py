"""Cheap measures of the loss's Hessian, which precondition L-BFGS.

Each is over the rows of theta: the intercept, then the centred columns. A `Curvature` is summed
like a reducer, from chunks that come with the loss's curvature in each row.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from stream_clf.chunk import Chunk, concatenated
from stream_clf.data.splits import draws
from stream_clf.kernels.gradients import add_moments, add_squares
from stream_clf.kernels.gram import add_gram
from stream_clf.kernels.rows import Array, Rows
from stream_clf.solvers.smooth.row_terms import RowCurvature

# The share of its length that rounding can leave of an aliased column, in each kind of factor.
GRAM_NOISE = 3e-6
QR_NOISE = 1e-14
GRAM_ROWS = 1024  # fewer rows would not repay adding their Gram matrix to the sum


class Curvature(Protocol):
    def start(self, n_scores: int) -> Any: ...

    def add(self, sums: Any, chunk: Chunk, rows: RowCurvature) -> None: ...

    def flush(self, sums: Any) -> None:
        """Add what `add` has put off."""
        return

    def result(self, sums: Any, n_scores: int, scale: int) -> Any:
        """The curvature, with each row counted `scale` times."""


@dataclass(frozen=True)
class Diagonal(Curvature):
    """The Hessian's diagonal, shaped like theta. If not `centred`, it costs half as much."""

    centre: Array
    centred: bool

    def start(self, n_scores: int) -> Array:
        return np.zeros((len(self.centre) + 1, n_scores))

    def add(self, sums: Array, chunk: Chunk, rows: RowCurvature) -> None:
        factors = rows.of_scores()
        sums[0] += factors.sum(axis=0)
        if factors.shape[1] == 1:
            factors, sums = factors.ravel(), sums.ravel()
        add_squares(chunk.rows, factors, self.centre if self.centred else None, sums[1:])

    def result(self, sums: Array, n_scores: int, scale: int) -> Array:
        shift = np.outer(self.centred * self.centre**2, sums[0])
        # Rounding can leave nothing of a column that lies far from 0.
        diagonal: Array = np.vstack([sums[0], np.maximum(sums[1:] + shift, QR_NOISE * shift)])
        return scale * diagonal


class Grams(NamedTuple):
    """Moments and Gram matrices, one for each of several weightings c of the rows."""

    moments: Array  # sum c (1, x)
    squares: Array  # sum c (x - centre)(x - centre)^T
    max_abs: Array  # of each column

    @classmethod
    def empty(cls, width: int, count: int) -> "Grams":
        return cls(np.zeros((count, width + 1)), np.zeros((count, width, width)), np.zeros(width))

    def merge(self, other: "Grams") -> "Grams":
        max_abs = np.maximum(self.max_abs, other.max_abs)
        return Grams(self.moments + other.moments, self.squares + other.squares, max_abs)

    def add(self, number: int, rows: Rows, weighting: Array, centre: Array, dtype: Any) -> None:
        self.moments[number, 0] += weighting.sum()
        if len(centre):
            add_moments(rows, weighting, self.moments[number, 1:], self.max_abs)
            add_gram(rows, weighting, centre, self.squares[number], dtype)

    def blocks(self, centre: Array) -> Array:
        count, size = self.moments.shape
        blocks = np.empty((count, size, size))
        blocks[:, 1:, 1:] = self.squares
        centred = self.moments - np.outer(self.moments[:, 0], np.append(0, centre))
        blocks[:, 0, :] = blocks[:, :, 0] = centred
        return blocks


class _Batches(NamedTuple):
    grams: Grams
    waiting: list[list[Chunk]]  # for each score, drawn rows whose weights are their curvatures


@dataclass(frozen=True)
class Blocks(Curvature):
    """The block of each score, of shape (scores, rows of theta, rows of theta).

    A row of curvature below `threshold` is drawn with the chance curvature / threshold, and
    then counts as `threshold`. So the many rows that the model is sure of cost next to nothing.
    If the scores are `identical`, as at theta = 0, only the first one's block is measured.
    """

    centre: Array
    threshold: float
    identical: bool = False

    def start(self, n_scores: int) -> _Batches:
        count = 1 if self.identical else n_scores
        return _Batches(Grams.empty(len(self.centre), count), [[] for _ in range(count)])

    def add(self, sums: _Batches, chunk: Chunk, rows: RowCurvature) -> None:
        cutoffs = self.threshold * draws(chunk.ids, -1)
        for waiting, curvatures in zip(sums.waiting, rows.of_scores().T, strict=False):
            picks = np.flatnonzero(curvatures > cutoffs)
            weights = np.maximum(curvatures[picks], self.threshold)
            waiting.append(replace(chunk.take(picks), weights=weights))
        self.flush(sums, GRAM_ROWS)

    def flush(self, sums: _Batches, least: int = 0) -> None:
        for score, waiting in enumerate(sums.waiting):
            if waiting and sum(chunk.n_rows for chunk in waiting) >= least:
                batch = concatenated(waiting)
                dtype = np.float32 if self.threshold else np.float64  # a draw is far rougher anyway
                sums.grams.add(score, batch.rows, batch.row_weights, self.centre, dtype)
                waiting.clear()

    def result(self, sums: _Batches, n_scores: int, scale: int) -> Array:
        return scale * sums.grams.blocks(self.centre)
