"""The exact linear SVM for one problem: the choice of a method, and of its start.

Narrow rows take the working set, and wide ones dual ascent. Where very large values spoil either,
the fit follows ever sharper smooth hinges, whose duality gaps bound that of the SVM.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.engine.plan import Plan, immediately
from stream_clf.kernels.dual_losses import DualHinge
from stream_clf.kernels.losses import SoftHinge
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.column_statistics import ColumnStatistics, column_statistics, sample_of
from stream_clf.solvers.likelihood.fit import Likelihood
from stream_clf.solvers.smooth.duality import PROVED
from stream_clf.solvers.solution import Solution
from stream_clf.solvers.stacks.solve import StackSettings
from stream_clf.solvers.stacks.state import Goal
from stream_clf.solvers.svm.smooth_hinges import follow_soft_hinges, start_from_rounded_hinges
from stream_clf.solvers.svm.working_set import DualState, WorkingSet
from stream_clf.solvers.thresholds import MOST_NARROW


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

    def stack_settings(self) -> StackSettings | None:
        """Dual ascent takes all that is not narrow."""
        if self._narrow():
            return None
        loss, goal = DualHinge.within(self.tol), Goal(self.tol, self.tol, self.max_iter)
        return StackSettings(loss, goal, self.fit_intercept, self.n_lanes, hard=math.isinf(self.C))

    def adopt(self, solution: Solution) -> Solution:
        return solution

    def footprint(self) -> Footprint:
        """The memory of one problem by itself. Only the dual values grow with the rows."""
        own = self._narrow_footprint() if self._narrow() else self._smooth().footprint()
        return Footprint(3 * 8 * self.n_rows) + own

    def solve(self, start: Array | None, checkpoint: Checkpoint, spent: int = 0) -> Plan[Solution]:
        """Wide rows come here only if the stacks could not solve them."""
        statistics = yield from column_statistics(self.n_features, 2, sample_of(self.n_rows))
        class_weights, smooth = statistics.class_weights, self._smooth()
        solver = "interior-point" if self._narrow() else "lbfgs"
        if not (class_weights.all() if self.fit_intercept else class_weights.any()):
            return Solution.constant(1.0, solver, class_weights, statistics)
        if not self._narrow():
            smooth = replace(smooth, max_iter=max(self.max_iter - spent, 0))
            return (yield from follow_soft_hinges(smooth, statistics, start, checkpoint / "soft"))
        solution = yield from self._solve_narrow(statistics, checkpoint)
        if solution.outcome == "stalled" and np.isfinite(self.C) and not solution.gap <= PROVED:
            soft = yield from follow_soft_hinges(smooth, statistics, None, checkpoint / "soft")
            if not solution.gap <= soft.gap:
                return replace(soft.after(solution), solver=solver)
        return solution

    def _solve_narrow(self, statistics: ColumnStatistics, checkpoint: Checkpoint) -> Plan[Solution]:
        hard, size = bool(np.isinf(self.C)), self._working_rows()
        centre = statistics.mean() if self.fit_intercept else np.zeros(self.n_features)
        C = statistics.hard_margin_c(centre) if hard else self.C
        svm = WorkingSet(C, hard, centre, self.fit_intercept, self.tol, self.max_iter, size)
        if hard or self.n_rows <= size:
            start = immediately(DualState(np.zeros(self.n_rows), np.zeros(len(centre)), 0.0, 0, []))
        else:
            start = start_from_rounded_hinges(
                self._smooth(), statistics, size, checkpoint / "start"
            )
        state = yield from checkpoint.iterate(start, svm.advance)
        # Where the optimum is w = 0, what is left of it is rounding, and so would the margin be.
        w = state.w * (np.abs(state.w) @ statistics.max_abs(centre) > 1e-7)
        theta = np.append(state.intercept - centre @ w, w)[:, None]
        how = state.history, state.outcome, state.history[-1]["gap"], "interior-point"
        return Solution(theta, *how, statistics.class_weights, statistics, support=state.duals > 0)

    def _smooth(self) -> Likelihood:
        """The objective divided by C, with a smooth hinge. L-BFGS minds no column's scale."""
        return Likelihood(
            loss=SoftHinge(1.0),
            n_rows=self.n_rows,
            n_features=self.n_features,
            l2=1 / self.C,
            fit_intercept=self.fit_intercept,
            solver="irls" if self._narrow() else "lbfgs",
            tol=self.tol,
            max_iter=self.max_iter,
            copies=self.copies,
        )

    def _narrow(self) -> bool:
        room = model_allowance() - self.copies * 3 * 8 * self.n_rows
        fits = self.copies * self._narrow_footprint().least <= room
        return self.n_features <= MOST_NARROW and fits

    def _working_rows(self) -> int:
        """Enough for the rows on the margin, which are at most about as many as the columns.

        A step takes rows x columns^2, and may cost as much as factoring the widest problem.
        """
        affordable = min(MOST_NARROW**3 // self.n_features**2, 20_000 // min(self.copies, 4))
        return max(affordable, 4 * self.n_features)

    def _narrow_footprint(self) -> Footprint:
        rows = int(min(self._working_rows(), self.n_rows) * (self.row_bytes + 32))
        gram = 8 * (self.n_features + 1) ** 2
        return Footprint(4 * gram + 2 * rows, max(2 * gram, 3 * rows))
