"""Data, a loss and a penalty, evaluated in one pass.

    F = sum_i weight_i loss(scores_i) + l2 |w|^2 / 2 + l1 |w|_1,   scores = b + (x - centre) w

The parameters `theta` have a column per score: b in row 0, then w in the columns' own units.
Centring is done by algebra, so sparse rows stay sparse.
"""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Pass, Plan
from stream_clf.engine.walks import AnyOrder, Sample
from stream_clf.kernels.gradients import margin_loss, softmax_loss
from stream_clf.kernels.losses import Loss
from stream_clf.kernels.products import add_transposed_product, cached_tiles, product
from stream_clf.kernels.rows import Array
from stream_clf.solvers.curvature import Curvature, RowCurvature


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

    def at(self, theta: Array, curvature: Curvature | None = None) -> Plan[Point]:
        w = theta[1:]
        reducer = _Summing(self.loss, w, theta[0] - self.centre @ w, self.centre, curvature)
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
    w: Array
    intercept: Array
    centre: Array
    curvature: Curvature | None

    def start(self) -> _Sums:
        width, n_scores = self.w.shape
        curvature = self.curvature and self.curvature.start(width, n_scores)
        return _Sums(np.zeros(1), np.zeros((width + 1, n_scores)), curvature)

    def add(self, summary: _Sums, chunk: Chunk) -> _Sums:
        weights, curvatures = chunk.row_weights, []
        loss = softmax_loss if self.loss is None else functools.partial(margin_loss, self.loss)
        # Scores for many rows, then their gradient: w and the gradient need not share the cache.
        for tile, rows in cached_tiles(chunk.rows, len(self.intercept)):
            scores = product(rows, self.w)
            scores += self.intercept
            slopes = np.empty_like(scores)
            summary.loss[0] += loss(scores, chunk.labels[tile], weights[tile], slopes)
            summary.gradient[0] += slopes.sum(axis=0)
            add_transposed_product(rows, slopes, summary.gradient[1:])
            curvatures.append(scores)
        if self.curvature:
            by_row = RowCurvature(np.concatenate(curvatures), weights)
            self.curvature.add(summary.curvature, chunk, by_row, self.centre)
        return summary

    def finish(self, summary: _Sums) -> _Sums:
        if self.curvature:
            self.curvature.flush(summary.curvature, self.centre)
        return summary
