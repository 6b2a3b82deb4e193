"""The state of the narrow SVM's solver, and the pass that certifies it.

    primal   |w|^2 / 2 + sum_i C weight_i hinge(y_i (w . (x_i - centre) + b))
    dual     sum a - |sum a y (x - centre)|^2 / 2,   0 <= a_i <= C weight_i,   sum a y = 0

Any feasible dual value is below the optimum, and any primal value above it. Unlike the proof of a
stack, this one is about a centre, and its sums by class also serve the next working set.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.kernels.products import add_by_group, product
from stream_clf.kernels.rows import Array
from stream_clf.solvers.column_statistics import ColumnStatistics
from stream_clf.solvers.outcome import History, Outcome


@dataclass(frozen=True)
class DualState:
    """`duals` has an entry for each row of the dataset. `gap` is relative to the primal value."""

    duals: Array
    w: Array
    intercept: float  # at the centre
    gap: float
    passes: int
    history: History
    outcome: Outcome | None = None

    @classmethod
    def zero(cls, n_rows: int, n_features: int) -> "DualState":
        return cls(np.zeros(n_rows), np.zeros(n_features), 0.0, 1.0, 0, [])


@dataclass(frozen=True)
class DualProblem:
    """For the `hard` margin, C is so large that no separable data reaches it."""

    C: float
    hard: bool
    centre: Array
    fit_intercept: bool
    tol: float
    max_iter: int


def hard_margin_c(statistics: ColumnStatistics, centre: Array) -> float:
    """A C that binds only if the margin is below a millionth of the narrowest column's extent."""
    max_abs = statistics.max_abs(centre)
    narrowest = max_abs[max_abs > 0].min() if max_abs.any() else 1.0
    return float(1e12 / (narrowest**2 * statistics.row_weight))


class GapSums(NamedTuple):
    """Sums over rows. The last two have an entry for the negative and the positive class."""

    loss: Array
    worst: "_Largest"  # of the rows' hinge losses
    duals: Array
    row_sums: Array  # sum a x


@dataclass(frozen=True)
class _Largest:
    value: float

    def merge(self, other: "_Largest") -> "_Largest":
        return _Largest(max(self.value, other.value))


@dataclass(frozen=True)
class Certifying:
    """Measures both objectives of a state."""

    problem: DualProblem
    state: DualState

    def start(self) -> GapSums:
        by_class = np.zeros(2), np.zeros((2, len(self.state.w)))
        return GapSums(np.zeros(1), _Largest(0.0), *by_class)

    def margins(self, chunk: Chunk) -> Array:
        w, centre = self.state.w, self.problem.centre
        scores = product(chunk.rows, w[:, None])[:, 0] + (self.state.intercept - centre @ w)
        margins: Array = scores * (2.0 * chunk.labels - 1)
        return margins

    def add_margins(self, summary: GapSums, chunk: Chunk, margins: Array) -> GapSums:
        weights, duals = chunk.row_weights, self.state.duals[chunk.ids]
        slack = np.maximum(1 - margins, 0) * (weights > 0)
        summary.loss[0] += weights @ slack
        add_by_group(chunk.rows, duals, chunk.labels, summary.duals, summary.row_sums)
        return summary._replace(worst=summary.worst.merge(_Largest(float(slack.max()))))

    def objectives(self, sums: GapSums) -> tuple[float, float]:
        """The primal value, and its relative gap to a feasible dual value."""
        problem, w = self.problem, self.state.w
        primal = w @ w / 2 + problem.C * sums.loss[0]
        if problem.hard and sums.worst.value < 1:  # scale w up until no row is inside the margin
            primal = min(primal, w @ w / 2 / (1 - sums.worst.value) ** 2)
        shares = np.ones(2)
        if problem.fit_intercept:  # scale the heavier class down, so that sum a y = 0
            shares = sums.duals.min() / np.maximum(sums.duals, 1e-300)
        dual_w = (shares * [-1, 1]) @ (sums.row_sums - np.outer(sums.duals, problem.centre))
        dual = shares @ sums.duals - dual_w @ dual_w / 2
        return float(primal), float(max(primal - dual, 0) / max(primal, 1e-300))
