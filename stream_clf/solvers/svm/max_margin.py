"""The exact linear SVM for one problem: the choice of a method, and of its start."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.engine.plan import Plan
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.column_statistics import ColumnStatistics, column_statistics, sample_of
from stream_clf.solvers.dual.ascent import Ascent, ascent_footprint
from stream_clf.solvers.dual.certificate import DualProblem, DualState
from stream_clf.solvers.outcome import History, Outcome
from stream_clf.solvers.smooth.duality import PROVED
from stream_clf.solvers.svm.smooth_hinges import rounded_start, soft_path
from stream_clf.solvers.svm.working_set import exchange

_MOST_NARROW = 1024  # columns
_WORKING_SET_WORK = 10**9  # rows x columns^2 in each interior-point step


@dataclass(frozen=True)
class Separator:
    """`theta` is one column: the intercept, then the weights."""

    theta: Array
    history: History
    outcome: Outcome | None
    statistics: ColumnStatistics
    support: Array
    gap: float
    solver: str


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

    def footprint(self) -> Footprint:
        """The memory of one problem. Only the dual values grow with the rows."""
        if self._narrow():
            return Footprint(3 * 8 * self.n_rows) + self._narrow_footprint()
        return ascent_footprint(self.n_rows, self.n_features, self.n_lanes)

    def solve(self, start: Array | None, checkpoint: Checkpoint) -> Plan[Separator]:
        """The solver always starts from dual values of 0, so `start` is ignored."""
        narrow, hard = self._narrow(), np.isinf(self.C)
        solver = "interior-point" if narrow else "dual-ascent"
        statistics = yield from column_statistics(self.n_features, 2, sample_of(self.n_rows))
        theta = np.zeros((self.n_features + 1, 1))
        if not statistics.class_rows.all() and (
            self.fit_intercept or not statistics.class_rows.any()
        ):
            theta[0] = 1.0 if statistics.class_rows[1] else -1.0
            return Separator(theta, [], "converged", statistics, np.empty(0, np.int64), 0.0, solver)
        centre = statistics.mean() if narrow and self.fit_intercept else np.zeros(self.n_features)
        C = _hard_margin_c(statistics, centre) if hard else self.C
        svm = DualProblem(C, hard, centre, self.fit_intercept, self.tol, self.max_iter)
        advance: Callable[[DualState], Plan[DualState]]
        if narrow:
            advance = functools.partial(exchange, svm, self._working_rows())
        else:
            advance = Ascent(svm, statistics, self.n_lanes, self.tol).advance
        state = yield from checkpoint.iterate(
            self._start(svm, narrow, statistics, checkpoint), advance
        )
        if state.outcome == "stalled" and not hard and not state.gap <= PROVED:
            state = yield from soft_path(svm, state, checkpoint / "soft")
        # Where the optimum is w = 0, what is left of it is rounding, and so would the margin be.
        w = state.w * (np.abs(state.w) @ statistics.max_abs(centre) > 1e-7 or not narrow)
        theta[:, 0] = np.append(state.intercept - centre @ w, w)
        support = np.flatnonzero(state.duals)
        return Separator(
            theta, state.history, state.outcome, statistics, support, state.gap, solver
        )

    def _start(
        self, svm: DualProblem, narrow: bool, statistics: ColumnStatistics, checkpoint: Checkpoint
    ) -> Plan[DualState]:
        state = DualState.zero(self.n_rows, self.n_features)
        if narrow and not svm.hard and self.n_rows > self._working_rows():
            weight = self._working_rows() * statistics.row_weight
            state = yield from rounded_start(svm, state, weight, checkpoint / "rounded")
        return state

    def _narrow(self) -> bool:
        room = model_allowance() - self.copies * 3 * 8 * self.n_rows
        fits = self.copies * self._narrow_footprint().least <= room
        return self.n_features <= _MOST_NARROW and fits

    def _working_rows(self) -> int:
        """Enough for the rows on the margin, which are at most about as many as the columns."""
        affordable = min(_WORKING_SET_WORK // self.n_features**2, 20_000 // min(self.copies, 4))
        return max(affordable, 4 * self.n_features)

    def _narrow_footprint(self) -> Footprint:
        rows = int(min(self._working_rows(), self.n_rows) * (self.row_bytes + 32))
        gram = 8 * (self.n_features + 1) ** 2
        return Footprint(4 * gram + 2 * rows, max(2 * gram, 3 * rows))


def _hard_margin_c(statistics: ColumnStatistics, centre: Array) -> float:
    """A C that binds only if the margin is below a millionth of the narrowest column's extent."""
    max_abs = statistics.max_abs(centre)
    narrowest = max_abs[max_abs > 0].min() if max_abs.any() else 1.0
    return float(1e12 / (narrowest**2 * statistics.row_weight))
