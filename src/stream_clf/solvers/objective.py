"""Data, a loss and a penalty, evaluated in one pass.

    F = sum_i weight_i loss(scores_i) + l2 |w|^2 / 2 + l1 |w|_1,   scores = b + (x - centre) w

The parameters `theta` have a column per score: b in row 0, then w in the columns' own units.
Centring is done by algebra, so sparse rows stay sparse.
"""

import itertools
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Pass, Plan
from stream_clf.engine.walks import AnyOrder, Sample
from stream_clf.kernels.gradients import add_margin_loss, add_squares, softmax_loss
from stream_clf.kernels.gram import add_gram
from stream_clf.kernels.losses import Loss
from stream_clf.kernels.products import add_transposed_product, float_tiles, product
from stream_clf.kernels.rows import Array, Rows

# "hessian" is all of it, over theta.ravel(). "pooled" is its block for one score, averaged over
# the scores. "diagonal" is shaped like theta.
Curvature: TypeAlias = Literal["hessian", "pooled", "diagonal"]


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
        name = "gradient" if curvature in (None, "diagonal") else "gradient and Hessian"
        sums: _Sums = yield Pass(reducer, name, self.sample or AnyOrder())
        scale = self.sample.stride if self.sample else 1
        gradient, loss = sums.gradient, scale * float(sums.loss[0])
        gradient[1:] -= np.outer(self.centre, gradient[0])
        pull = self.l2[:, None] * theta
        value = loss + 0.5 * float(np.vdot(pull, theta)) + self.l1_term(theta)
        measured = scale * reducer.curvature_of(sums) if curvature else None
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
    """Curvature is summed under several weightings c of the rows: see `_Summing._weightings`."""

    loss: Array
    gradient: Array
    moments: Array | None  # sum c (1, x), a column per weighting
    squares: Array | None  # sum c (x - centre)(x - centre)^T; or its diagonal, less centre^2 sum c


@dataclass(frozen=True)
class _Summing:
    loss: Loss | None
    w: Array
    intercept: Array
    centre: Array
    curvature: Curvature | None

    def start(self) -> _Sums:
        width, n_scores = self.w.shape
        loss, gradient = np.zeros(1), np.zeros((width + 1, n_scores))
        if self.curvature is None:
            return _Sums(loss, gradient, None, None)
        count = {"hessian": len(self._pairs()) or 1, "pooled": 1, "diagonal": n_scores}[
            self.curvature
        ]
        shape = (width, count) if self.curvature == "diagonal" else (count, width, width)
        return _Sums(loss, gradient, np.zeros((width + 1, count)), np.zeros(shape))

    def add(self, summary: _Sums, chunk: Chunk) -> _Sums:
        if self.loss is None:
            probabilities = self._add_softmax(summary, chunk)
            if self.curvature:
                factors = self._weightings(probabilities) * chunk.row_weights[:, None]
        else:
            factors = np.empty((chunk.n_rows, 1))
            parameters = self.loss, self.w.ravel(), float(self.intercept[0])
            outputs = summary.gradient.ravel(), factors.ravel()
            summary.loss[0] += add_margin_loss(
                chunk.rows, chunk.labels, chunk.row_weights, *parameters, *outputs
            )
        if self.curvature:
            self._add_curvature(summary, chunk.rows, factors)
        return summary

    def _add_softmax(self, summary: _Sums, chunk: Chunk) -> Array:
        probabilities, weights = [], chunk.row_weights
        for tile, rows in float_tiles(chunk.rows):
            scores = product(rows, self.w)
            scores += self.intercept
            residuals = np.empty_like(scores)
            summary.loss[0] += softmax_loss(scores, chunk.labels[tile], weights[tile], residuals)
            summary.gradient[0] += residuals.sum(axis=0)
            add_transposed_product(rows, residuals, summary.gradient[1:])
            probabilities.append(scores)
        return np.concatenate(probabilities)

    def _pairs(self) -> list[tuple[int, int]]:
        return list(itertools.combinations(range(self.w.shape[1]), 2))

    def _weightings(self, p: Array) -> Array:
        """In the scores, softmax has the Hessian sum over k < l of p_k p_l (e_k - e_l)^2."""
        if self.curvature == "hessian":
            first, second = np.transpose(self._pairs())
            products: Array = p[:, first] * p[:, second]
            return products
        variances: Array = p * (1 - p)
        return variances.mean(axis=1, keepdims=True) if self.curvature == "pooled" else variances

    def _add_curvature(self, summary: _Sums, rows: Rows, factors: Array) -> None:
        assert summary.moments is not None and summary.squares is not None
        summary.moments[0] += factors.sum(axis=0)
        if self.curvature == "diagonal":
            add_squares(rows, factors, self.centre, summary.squares)
            return
        add_transposed_product(rows, factors, summary.moments[1:])
        for weighting, gram in zip(np.ascontiguousarray(factors.T), summary.squares, strict=True):
            add_gram(rows, weighting, self.centre, gram)

    def curvature_of(self, sums: _Sums) -> Array:
        assert sums.moments is not None and sums.squares is not None
        totals = sums.moments[0]
        if self.curvature == "diagonal":
            shift = np.outer(self.centre**2, totals)
            # Rounding can leave nothing of a column that lies far from 0.
            return np.vstack([totals, np.maximum(sums.squares + shift, 1e-14 * shift)])
        size, n_scores = len(self.w) + 1, self.w.shape[1]
        blocks = np.empty((len(totals), size, size))
        blocks[:, 1:, 1:] = sums.squares
        centred = (sums.moments - np.outer(np.append(0, self.centre), totals)).T
        blocks[:, 0, :] = blocks[:, :, 0] = centred
        if self.curvature == "pooled" or n_scores == 1:
            block: Array = blocks[0]
            return block
        hessian = np.zeros((size, n_scores, size, n_scores))
        for (first, second), block in zip(self._pairs(), blocks, strict=True):
            hessian[:, first, :, second] = hessian[:, second, :, first] = -block
            hessian[:, first, :, first] += block
            hessian[:, second, :, second] += block
        return hessian.reshape(size * n_scores, -1)
