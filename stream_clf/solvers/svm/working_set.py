"""The SVM on narrow data: a pass finds the rows near the margin, which are solved exactly.

The other rows keep their dual values, so every round is a feasible step up the dual. On many
rows, Newton's method on ever less rounded hinges first brings those values close.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from stream_clf.chunk import Chunk, concatenated, frozen
from stream_clf.engine.plan import Pass, Plan
from stream_clf.engine.row_orders import uniform
from stream_clf.kernels.products import add_transposed_product
from stream_clf.kernels.rows import Array, Csr
from stream_clf.solvers.outcome import Outcome
from stream_clf.solvers.smooth.newton import PATIENCE
from stream_clf.solvers.svm.certificate import Certifying, DualProblem, DualState, GapSums
from stream_clf.solvers.svm.interior_point import Subproblem


def update_working_set(svm: DualProblem, size: int, state: DualState) -> Plan[DualState]:
    """One round: measure the gap, choose `size` rows and, if need be, solve for them."""
    certifying = Certifying(svm, state)
    sums, chosen = yield Pass(_Choosing(certifying, size), "working set")
    primal, gap = certifying.objectives(sums)
    history = [*state.history, {"passes": state.passes + 1, "objective": primal, "gap": gap}]
    state = replace(state, gap=gap, passes=state.passes + 1, history=history)
    if outcome := _outcome(svm, state):
        return replace(state, outcome=outcome)

    rows = concatenated(chosen.trimmed().chunks)
    signs, bounds = 2.0 * rows.labels - 1, svm.C * rows.row_weights
    own = signs * state.duals[rows.ids]
    fixed = np.append(
        sums.duals[1] - sums.duals[0] - own.sum(), sums.row_sums[1] - sums.row_sums[0]
    )
    add_transposed_product(rows.rows, -own[:, None], fixed[1:, None])
    fixed[1:] -= fixed[0] * svm.centre
    subproblem = Subproblem(rows.rows, signs, bounds, svm.centre, fixed, svm.fit_intercept)
    if not isinstance(rows.rows, Csr):  # centring by algebra would cost digits
        subproblem = replace(subproblem, rows=frozen(rows.rows - svm.centre), centre=0 * svm.centre)
    theta, solved = subproblem.solve()
    duals = state.duals.copy()
    duals[rows.ids] = solved
    state = replace(state, duals=duals, w=theta[1:], intercept=float(theta[0]))
    if svm.hard and (solved >= bounds).any():  # then no plane separates even these rows
        return replace(state, outcome="not separable")
    return state


def _outcome(svm: DualProblem, state: DualState) -> Outcome | None:
    gaps = [entry["gap"] for entry in state.history]
    if len(gaps) > 1 and state.gap <= svm.tol:  # after at least one exact solve
        return "converged"
    if len(gaps) > svm.max_iter:
        return "max_iter"
    # The hard margin's gap says nothing until all rows are on their side.
    patience = PATIENCE * (4 if svm.hard and min(gaps) > 0.5 else 1)
    return "stalled" if len(gaps) > patience + int(np.argmin(gaps)) else None


@dataclass(frozen=True)
class _Candidates:
    """The rows of highest priority so far. There may be up to twice `size` of them."""

    size: int
    chunks: list[Chunk]
    priorities: Array
    threshold: float = -np.inf

    def merge(self, other: Self) -> "_Candidates":
        priorities = np.append(self.priorities, other.priorities)
        threshold = max(self.threshold, other.threshold)
        both = _Candidates(self.size, self.chunks + other.chunks, priorities, threshold)
        return both.trimmed() if len(priorities) > 2 * self.size else both

    def trimmed(self) -> "_Candidates":
        if len(self.priorities) <= self.size:
            return self
        best = np.sort(np.argpartition(-self.priorities, self.size)[: self.size])
        rows = concatenated(self.chunks).take(best)
        return _Candidates(self.size, [rows], self.priorities[best], self.priorities[best].min())


class _Round(NamedTuple):
    sums: GapSums
    candidates: _Candidates


@dataclass(frozen=True)
class _Choosing:
    certifying: Certifying
    size: int

    def start(self) -> _Round:
        return _Round(self.certifying.start(), _Candidates(self.size, [], np.empty(0)))

    def add(self, summary: _Round, chunk: Chunk) -> _Round:
        margins, ids = self.certifying.margins(chunk), chunk.ids
        state, bounds = self.certifying.state, self.certifying.problem.C * chunk.row_weights
        duals = state.duals[ids]
        # Rows between their bounds come first. Then those on the wrong side of the margin for
        # their bound, by how far; then the others, by how near. Ties fall at random.
        priorities = np.where(duals > 0, margins - 1, 1 - margins)
        priorities = np.where((duals > 0) & (duals < bounds), 1e3 + np.abs(priorities), priorities)
        priorities += 1e-7 * uniform(ids, len(state.history))
        picks = np.flatnonzero((priorities > summary.candidates.threshold) & (bounds > 0))
        found = _Candidates(self.size, [chunk.take(picks)], priorities[picks]).trimmed()
        sums = self.certifying.add_margins(summary.sums, chunk, margins)
        return _Round(sums, summary.candidates.merge(found))
