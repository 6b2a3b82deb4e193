"""The exact linear SVM for one problem: the choice of a method, and of its start.

Narrow rows take the working set, and wide ones dual ascent. Where very large values spoil either,
the fit follows ever sharper smooth hinges, whose duality gaps bound that of the SVM.
"""

import functools
from dataclasses import dataclass

import numpy as np

from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.engine.plan import Plan
from stream_clf.kernels.dual_losses import DualHinge
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.column_statistics import ColumnStatistics, column_statistics, sample_of
from stream_clf.solvers.smooth.duality import PROVED
from stream_clf.solvers.solution import Solution
from stream_clf.solvers.stacks.solve import Stacking
from stream_clf.solvers.stacks.state import Goal
from stream_clf.solvers.svm.certificate import DualProblem, DualState, hard_margin_c
from stream_clf.solvers.svm.smooth_hinges import rounded_start, soft_path
from stream_clf.solvers.svm.working_set import update_working_set

_MOST_NARROW = 1024  # columns


@dataclass(frozen=True)
class MaxMargin:
    """`copies` problems like this one are solved at once, and share the memory."""

    n_rows: int
    n_features: int
    row_bytes: float
    C: float
    fit_intercept: bool
    tol: float
    max_iter: int
    copies: int = 1
    n_lanes: int | str = "auto"

    def stacking(self) -> Stacking | None:
        """Dual ascent takes all that is not narrow."""
        if self._narrow():
            return None
        goal = Goal(self.tol, self.tol, self.max_iter, hard=bool(np.isinf(self.C)))
        return Stacking(DualHinge(), goal, self.fit_intercept, self.n_lanes)

    def adopt(self, solution: Solution) -> Solution:
        return solution

    def footprint(self) -> Footprint:
        """The memory of one narrow problem. Only the dual values grow with the rows."""
        if not self._narrow():
            return Footprint()
        return Footprint(3 * 8 * self.n_rows) + self._narrow_footprint()

    def solve(self, start: Array | None, checkpoint: Checkpoint, spent: int = 0) -> Plan[Solution]:
        """The interior-point method. It starts from dual values of 0, whatever came before."""
        hard, solver = np.isinf(self.C), "interior-point"
        statistics = yield from column_statistics(self.n_features, 2, sample_of(self.n_rows))
        class_weights = statistics.class_weights
        if not (class_weights.all() if self.fit_intercept else class_weights.any()):
            return Solution.constant(1.0, solver, class_weights, statistics)
        centre = statistics.mean() if self.fit_intercept else np.zeros(self.n_features)
        C = hard_margin_c(statistics, centre) if hard else self.C
        svm = DualProblem(C, hard, centre, self.fit_intercept, self.tol, self.max_iter)
        advance = functools.partial(update_working_set, svm, self._working_rows())
        state = yield from checkpoint.iterate(self._start(svm, statistics, checkpoint), advance)
        if state.outcome == "stalled" and not hard and not state.gap <= PROVED:
            state = yield from soft_path(svm, state, checkpoint / "soft")
        # Where the optimum is w = 0, what is left of it is rounding, and so would the margin be.
        w = state.w * (np.abs(state.w) @ statistics.max_abs(centre) > 1e-7)
        theta = np.append(state.intercept - centre @ w, w)[:, None]
        how = state.history, state.outcome, state.gap, solver
        return Solution(theta, *how, class_weights, statistics, support=state.duals > 0)

    def _start(
        self, svm: DualProblem, statistics: ColumnStatistics, checkpoint: Checkpoint
    ) -> Plan[DualState]:
        state = DualState.zero(self.n_rows, self.n_features)
        if not svm.hard and self.n_rows > self._working_rows():
            weight = self._working_rows() * statistics.row_weight
            state = yield from rounded_start(svm, state, weight, checkpoint / "rounded")
        return state

    def _narrow(self) -> bool:
        room = model_allowance() - self.copies * 3 * 8 * self.n_rows
        fits = self.copies * self._narrow_footprint().least <= room
        return self.n_features <= _MOST_NARROW and fits

    def _working_rows(self) -> int:
        """Enough for the rows on the margin, which are at most about as many as the columns.

        A step takes rows x columns^2, and may cost as much as factoring the widest problem.
        """
        affordable = min(_MOST_NARROW**3 // self.n_features**2, 20_000 // min(self.copies, 4))
        return max(affordable, 4 * self.n_features)

    def _narrow_footprint(self) -> Footprint:
        rows = int(min(self._working_rows(), self.n_rows) * (self.row_bytes + 32))
        gram = 8 * (self.n_features + 1) ** 2
        return Footprint(4 * gram + 2 * rows, max(2 * gram, 3 * rows))
