"""Data, a loss and a penalty, evaluated in one pass.

    F = sum_i weight_i loss(scores_i) + l2 |w|^2 / 2 + l1 |w|_1,   scores = b + (x - centre) w

The parameters `theta` have a column per score: b in row 0, then w in the columns' own units.
Centring is done by algebra, so sparse rows stay sparse.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Pass, Plan
from stream_clf.engine.row_orders import AnyOrder, Sample
from stream_clf.kernels.gradients import add_margin_terms, softmax_loss
from stream_clf.kernels.losses import Loss
from stream_clf.kernels.products import add_transposed_product, cached_tiles, product
from stream_clf.kernels.rows import Array
from stream_clf.solvers.inference import in_own_units
from stream_clf.solvers.smooth.curvature import Curvature, RowCurvature

_BLOCK_ROWS = 512


@dataclass(frozen=True)
class Point:
    """F at `theta`. The gradient leaves out the L1 term, and the curvature both penalties."""

    theta: Array
    value: float
    loss: float
    gradient: Array
    curvature: Array | None


@dataclass(frozen=True)
class Objective:
    """`loss` is that of a binary margin, or None for softmax.

    `l2` has an entry for each row of theta. `free` is False where theta is held at 0. On a
    `sample`, sums are scaled up to stand for all rows.
    """

    loss: Loss | None
    centre: Array
    l2: Array
    l1: float
    free: Array
    sample: Sample | None = None

    @property
    def unpenalised(self) -> bool:
        return not (self.l1 or self.l2.any())

    def at(self, theta: Array, curvature: Curvature | None = None) -> Plan[Point]:
        reducer = _Summing(self.loss, in_own_units(theta, self.centre), self.centre, curvature)
        name = "gradient and Hessian" if curvature else "gradient"
        sums: _Sums = yield Pass(reducer, name, self.sample or AnyOrder())
        scale = self.sample.stride if self.sample else 1
        gradient, loss = sums.gradient, scale * float(sums.loss[0])
        gradient[1:] -= np.outer(self.centre, gradient[0])
        pull = self.l2[:, None] * theta
        value = loss + 0.5 * float(np.vdot(pull, theta)) + self.l1_term(theta)
        measured = None
        if curvature:
            measured = curvature.result(sums.curvature, self.centre, theta.shape[1])
            measured *= scale
        return Point(theta, value, loss, (scale * gradient + pull) * self.free, measured)

    def l1_term(self, theta: Array) -> float:
        return self.l1 * float(np.abs(theta[1:]).sum()) if self.l1 else 0.0

    def steepest(self, point: Point) -> Array:
        """The subgradient of least norm: the gradient, where there is no L1 term."""
        if not self.l1:
            return point.gradient
        w, slope = point.theta[1:], point.gradient[1:]
        shrunk = slope - np.clip(slope, -self.l1, self.l1)
        return np.vstack(
            [point.gradient[:1], np.where(w == 0, shrunk, slope + self.l1 * np.sign(w))]
        )


class _Sums(NamedTuple):
    loss: Array
    gradient: Array
    curvature: Any


@dataclass(frozen=True)
class _Summing:
    loss: Loss | None
    theta: Array  # for rows that are not centred
    centre: Array
    curvature: Curvature | None

    def start(self) -> _Sums:
        size, n_scores = self.theta.shape
        curvature = self.curvature and self.curvature.start(size - 1, n_scores)
        return _Sums(np.zeros(1), np.zeros((size, n_scores)), curvature)

    def add(self, summary: _Sums, chunk: Chunk) -> _Sums:
        weights, by_row = chunk.row_weights, np.empty((chunk.n_rows, self.theta.shape[1]))
        if self.loss is not None:
            vectors = self.theta.ravel(), summary.gradient.ravel(), by_row.ravel()
            data = chunk.rows, chunk.labels, weights
            summary.loss[0] += add_margin_terms(self.loss, *data, *vectors, np.empty(_BLOCK_ROWS))
        else:
            for tile, rows in cached_tiles(chunk.rows):
                scores = np.add(product(rows, self.theta[1:]), self.theta[0], out=by_row[tile])
                slopes = np.empty_like(scores)
                summary.loss[0] += softmax_loss(scores, chunk.labels[tile], weights[tile], slopes)
                summary.gradient[0] += slopes.sum(axis=0)
                add_transposed_product(rows, slopes, summary.gradient[1:])
        if self.curvature:
            self.curvature.add(summary.curvature, chunk, RowCurvature(by_row, weights), self.centre)
        return summary

    def finish(self, summary: _Sums) -> _Sums:
        if self.curvature:
            self.curvature.flush(summary.curvature, self.centre)
        return summary
