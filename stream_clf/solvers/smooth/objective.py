"""Data, a loss and a penalty, evaluated in one pass.

    F = sum_i weight_i loss(scores_i) + l2 |w|^2 / 2 + l1 |w|_1,   scores = b + (x - centre) w

The parameters `theta` have a column per score: b in row 0, then w in the columns' own units.
Centring is done by algebra, so sparse rows stay sparse.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from stream_clf.chunk import Chunk, frozen, sliced_rows
from stream_clf.engine.plan import Pass, Plan
from stream_clf.engine.row_orders import AnyOrder, Sample
from stream_clf.kernels.gradients import CACHED_ROWS, add_margin_terms
from stream_clf.kernels.losses import Loss
from stream_clf.kernels.products import tiles
from stream_clf.kernels.rows import Array, Csr, Rows
from stream_clf.solvers.smooth.curvature import Curvature
from stream_clf.solvers.smooth.design import RowSum, in_own_units, scores_of
from stream_clf.solvers.smooth.row_terms import RowCurvature, RowTerms, score_tiles

NO_LOSS = 1e-4  # a total loss below this share of an average row's weight counts as none


@dataclass(frozen=True)
class Point:
    """F at `theta`. The gradient leaves out the L1 term, and the curvature both penalties.

    It is `worse_than_zero` if F is far above its value at 0, which is then the better start.
    """

    theta: Array
    value: float
    loss: float
    gradient: Array
    curvature: Any
    worse_than_zero: bool


@dataclass(frozen=True)
class RowLoss:
    """The loss of each row: that of a binary margin, or for None that of softmax.

    Attributes
    ----------
    precise
        Sums are compensated, for columns that cancel each other.
    relaxed
        Changes of theta. Rows to which one of them gives an infeasible dual value are left out,
        which can only lower the loss.
    """

    loss: Loss | None
    precise: bool = False
    relaxed: tuple[Array, ...] = ()

    def scores(self, rows: Rows, theta: Array) -> Array:
        return scores_of(rows, theta, self.precise)

    def terms(self, rows: Rows, labels: Array, weights: Array, theta: Array) -> RowTerms:
        terms = RowTerms.of(self.loss, self.scores(rows, theta), labels, weights)
        for change in self.relaxed:
            terms = terms.without(terms.infeasible(self.scores(rows, change)))
        return terms


@dataclass(frozen=True)
class Objective:
    """`l2` and `free` have an entry for each row of theta, which is held at 0 where not free.

    A sample's sums are scaled up to stand for all rows. `row_weight` is that of an average row.
    """

    row_loss: RowLoss
    l2: Array
    l1: float
    free: Array
    centre: Array | None = None
    order: Sample | AnyOrder = AnyOrder()  # noqa: RUF009
    row_weight: float = 1.0

    @property
    def unpenalised(self) -> bool:
        return not (self.l1 or self.l2.any())

    def with_precision(self, precise: bool) -> "Objective":
        return replace(self, row_loss=replace(self.row_loss, precise=precise))

    def at(self, theta: Array, curvature: Curvature | None = None) -> Plan[Point]:
        reducer = _Summing(self.row_loss, self.own_units(theta), curvature)
        name = "gradient and Hessian" if curvature else "gradient"
        sums: _Sums = yield Pass(reducer, name, self.order)
        scale = self.order.stride
        gradient, (loss, weight) = sums.gradient.total(), (scale * sums.totals).tolist()
        if self.centre is not None:
            gradient[1:] -= np.outer(self.centre, gradient[0])
        of_l2 = self.l2[:, None] * theta
        value = loss + 0.5 * float(np.vdot(of_l2, theta)) + self.l1_term(theta)
        gradient = (scale * gradient + of_l2) * self.free[:, None]
        measured = curvature and curvature.result(sums.curvature, theta.shape[1], scale)
        worse_than_zero = not value <= 2 * weight * np.log(max(theta.shape[1], 2))
        return Point(theta, value, loss, gradient, measured, worse_than_zero)

    def separates(self, point: Point) -> bool:
        """Whether there is no penalty, and too little loss for any row to be on the wrong side."""
        return self.unpenalised and point.loss < NO_LOSS * self.row_weight

    def own_units(self, theta: Array) -> Array:
        return theta if self.centre is None else in_own_units(theta, self.centre)

    def normalised(self, theta: Array) -> Array:
        """A shift of all classes changes no probability, so make them sum to 0 where L1 allows."""
        if theta.shape[1] == 1:
            return theta
        shift = theta.mean(axis=1, keepdims=True)
        shift[1:] *= not self.l1
        normalised: Array = theta - shift
        return normalised

    def l1_term(self, theta: Array) -> float:
        return self.l1 * float(np.abs(theta[1:]).sum()) if self.l1 else 0.0

    def steepest(self, point: Point) -> Array:
        """The subgradient of least norm: the gradient, where there is no L1 term."""
        if not self.l1:
            return point.gradient
        slopes = least_subgradient(point.gradient[1:], point.theta[1:], self.l1)
        return np.vstack([point.gradient[:1], slopes])


def least_subgradient(gradient: Array, w: Array, l1: Array | float) -> Array:
    """Of a function with this gradient, plus l1 |w|."""
    return np.where(w == 0, shrunk(gradient, l1), gradient + l1 * np.sign(w))


def shrunk(values: Array, amount: Array | float) -> Array:
    """Moved towards 0 by up to this amount."""
    moved: Array = values - np.clip(values, -amount, amount)
    return moved


class _Sums(NamedTuple):
    totals: Array  # the loss and the weight
    gradient: RowSum
    curvature: Any


@dataclass(frozen=True)
class _Summing:
    row_loss: RowLoss
    theta: Array  # for rows that are not centred
    curvature: Curvature | None

    def start(self) -> _Sums:
        curvature = self.curvature and self.curvature.start(self.theta.shape[1])
        return _Sums(np.zeros(2), RowSum.zeros(self.theta.shape, self.row_loss.precise), curvature)

    def add(self, summary: _Sums, chunk: Chunk) -> _Sums:
        for tile in score_tiles(chunk, self.theta.shape[1]):
            by_row = RowCurvature(np.empty((tile.n_rows, self.theta.shape[1])), tile.row_weights)
            loss = self._add_tile(tile, summary.gradient, by_row)
            summary.totals[:] += loss, by_row.weights.sum()
            if self.curvature:
                self.curvature.add(summary.curvature, tile, by_row)
        return summary

    def _add_tile(self, tile: Chunk, gradient: RowSum, by_row: RowCurvature) -> float:
        row_loss, labels, weights = self.row_loss, tile.labels, by_row.weights
        if row_loss.loss is not None and not (row_loss.precise or row_loss.relaxed):
            vectors = self.theta.ravel(), gradient.sums.ravel(), by_row.values.ravel()
            scratch = np.empty(CACHED_ROWS)
            return add_margin_terms(row_loss.loss, tile.rows, labels, weights, *vectors, scratch)
        # The scores of a run stay in the cache, and so do dense rows, as float64 for both products.
        loss = 0.0
        wider = not isinstance(tile.rows, Csr) and tile.rows.shape[1] > self.theta.shape[1]
        for run in tiles(tile.rows if wider else by_row.values):
            rows = frozen(sliced_rows(tile.rows, run.start, run.stop))
            rows = rows if isinstance(rows, Csr) else rows.astype(np.float64, copy=False)
            terms = row_loss.terms(rows, labels[run], weights[run], self.theta)
            gradient.add(rows, terms.slopes)
            by_row.values[run] = terms.curvature.values
            loss += terms.value
        return loss

    def finish(self, summary: _Sums) -> _Sums:
        if self.curvature:
            self.curvature.flush(summary.curvature)
        return summary
