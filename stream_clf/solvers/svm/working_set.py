"""The SVM on narrow data: a pass finds the rows near the margin, which are solved exactly.

    primal   |w|^2 / 2 + sum_i C weight_i hinge(y_i (w . (x_i - centre) + b))
    dual     sum a - |sum a y (x - centre)|^2 / 2,   0 <= a_i <= C weight_i,   sum a y = 0

The other rows keep their dual values, so every round is a feasible step up the dual. Any feasible
dual value is below the optimum, and any primal value above it. The same pass measures both.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stream_clf.chunk import Chunk, frozen
from stream_clf.engine.plan import Listed, Pass, Plan
from stream_clf.engine.row_orders import uniform
from stream_clf.kernels.products import add_by_group, add_transposed_product, product
from stream_clf.kernels.rows import Array, Csr
from stream_clf.solvers.outcome import History, Outcome
from stream_clf.solvers.svm.interior_point import Subproblem
from stream_clf.solvers.thresholds import PATIENCE
from stream_clf.stats.sample import BottomK


@dataclass(frozen=True)
class DualState:
    """`duals` has an entry for each row of the dataset."""

    duals: Array
    w: Array
    intercept: float  # at the centre
    passes: int
    history: History
    outcome: Outcome | None = None


class _Sums(NamedTuple):
    """`duals` and `row_sums` have an entry for the negative and the positive class."""

    loss: Array
    worst: Listed[float]  # the largest hinge loss that each task met
    duals: Array
    row_sums: Array  # sum a x
    chosen: BottomK


@dataclass(frozen=True)
class WorkingSet:
    """Solves `size` rows at a time. For the `hard` margin, no separable data reaches C."""

    C: float
    hard: bool
    centre: Array
    fit_intercept: bool
    tol: float
    max_iter: int
    size: int

    def advance(self, state: DualState) -> Plan[DualState]:
        """One round: measure the gap, choose rows and, if need be, solve for them."""
        sums: _Sums = yield Pass(_Choosing(self, state), "working set")
        primal, gap = self._measure_gap(state.w, sums)
        history = [*state.history, {"passes": state.passes + 1, "objective": primal, "gap": gap}]
        state = replace(state, passes=state.passes + 1, history=history)
        if outcome := self._outcome([entry["gap"] for entry in history]):
            return replace(state, outcome=outcome)

        chosen, duals = sums.chosen.rows(), state.duals.copy()
        subproblem = self._subproblem(chosen, duals[chosen.ids], sums)
        theta, solved = subproblem.solve()
        duals[chosen.ids] = solved
        state = replace(state, duals=duals, w=theta[1:], intercept=float(theta[0]))
        if self.hard and (solved >= subproblem.bounds).any():  # no plane separates even these rows
            return replace(state, outcome="not separable")
        return state

    def _subproblem(self, chosen: Chunk, duals: Array, sums: _Sums) -> Subproblem:
        rows, centre, signs = chosen.rows, self.centre, 2.0 * chosen.labels - 1
        own = signs * duals
        fixed = np.append(
            sums.duals[1] - sums.duals[0] - own.sum(), sums.row_sums[1] - sums.row_sums[0]
        )
        add_transposed_product(rows, -own[:, None], fixed[1:, None])
        fixed[1:] -= fixed[0] * centre
        if not isinstance(rows, Csr):  # centring by algebra would cost digits
            rows, centre = frozen(rows - centre), 0 * centre
        bounds = self.C * chosen.row_weights
        return Subproblem(rows, signs, bounds, centre, fixed, self.fit_intercept)

    def _measure_gap(self, w: Array, sums: _Sums) -> tuple[float, float]:
        """The primal value, and its relative gap to a feasible dual value."""
        primal, worst = w @ w / 2 + self.C * sums.loss[0], max(sums.worst)
        if self.hard and worst < 1:  # scale w up until no row is inside the margin
            primal = min(primal, w @ w / 2 / (1 - worst) ** 2)
        shares = np.ones(2)
        if self.fit_intercept:  # scale the heavier class down, so that sum a y = 0
            shares = sums.duals.min() / np.maximum(sums.duals, 1e-300)
        dual_w = (shares * [-1, 1]) @ (sums.row_sums - np.outer(sums.duals, self.centre))
        dual = shares @ sums.duals - dual_w @ dual_w / 2
        return float(primal), float(max(primal - dual, 0) / max(primal, 1e-300))

    def _outcome(self, gaps: list[float]) -> Outcome | None:
        if len(gaps) > 1 and gaps[-1] <= self.tol:  # after at least one exact solve
            return "converged"
        if len(gaps) > self.max_iter:
            return "max_iter"
        # The hard margin's gap says nothing until all rows are on their side.
        patience = PATIENCE * (4 if self.hard and min(gaps) > 0.5 else 1)
        return "stalled" if len(gaps) > patience + int(np.argmin(gaps)) else None


@dataclass(frozen=True)
class _Choosing:
    svm: WorkingSet
    state: DualState

    def start(self) -> _Sums:
        by_class = np.zeros(2), np.zeros((2, len(self.state.w)))
        return _Sums(np.zeros(1), Listed([0.0]), *by_class, BottomK(self.svm.size))

    def add(self, sums: _Sums, chunk: Chunk) -> _Sums:
        state, weights, ids = self.state, chunk.row_weights, chunk.ids
        intercept, duals = state.intercept - self.svm.centre @ state.w, state.duals[ids]
        scores = product(chunk.rows, state.w[:, None])[:, 0] + intercept
        shortfalls = 1 - scores * (2.0 * chunk.labels - 1)
        losses = np.maximum(shortfalls, 0) * (weights > 0)
        sums.loss[0] += weights @ losses
        sums.worst[0] = max(sums.worst[0], float(losses.max()))
        add_by_group(chunk.rows, duals, chunk.labels, sums.duals, sums.row_sums)
        # Rows between their bounds come first. Then those on the wrong side of the margin for
        # their bound, by how far; then the others, by how near. Ties fall at random.
        keys = np.where(duals > 0, shortfalls, -shortfalls)
        keys = np.where((duals > 0) & (duals < self.svm.C * weights), -1e3 - np.abs(keys), keys)
        keys -= 1e-7 * uniform(ids, len(state.history))
        return sums._replace(chosen=sums.chosen.joined(chunk, np.where(weights > 0, keys, np.inf)))
