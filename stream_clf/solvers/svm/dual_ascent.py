"""The SVM on wide data: shuffled epochs of dual coordinate ascent.

Shrinking skips rows far from the margin for some epochs. The pass for the duality gap reads all.
"""

from dataclasses import dataclass, replace

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Pass, Plan
from stream_clf.engine.row_orders import Shuffled
from stream_clf.kernels.dual import PROGRESS, ascend
from stream_clf.kernels.rows import Array
from stream_clf.kernels.scattered import Scattered
from stream_clf.solvers.svm.duality import Certifying, DualState, Svm


def ascend_epoch(svm: Svm, rho: float, state: DualState) -> Plan[DualState]:
    """One epoch, and a pass for the duality gap if the epoch suggests that it is small."""
    reducer = _Ascending(svm.C, rho, state)
    epoch: _Epoch = yield Pass(reducer, "dual epoch", Shuffled(0, len(state.history)))
    now = epoch.progress[0]
    dual = float(epoch.duals.sum() - epoch.w @ epoch.w / 2)
    guess = float(now["gap"] / max(abs(dual) + now["gap"], 1e-300))
    new = replace(state, duals=epoch.duals, skips=epoch.skips, w=epoch.w, gap=guess)
    new = replace(new, intercept=float(now["intercept"]), passes=state.passes + 1)
    # The multiplier step: the intercept keeps what the constraint has pushed it by, twice over.
    intercept = new.intercept + rho * epoch.imbalance
    primal, last = dual + float(now["gap"]), len(state.history) + 1 >= svm.max_iter
    # Rows were measured before their steps, so the true gap is lower by about an epoch's gain.
    expected = guess * min(1.0, 1.5 * guess / max(state.gap, 1e-300))
    if expected <= svm.tol or last or (svm.hard and len(state.history) % 5 == 4):
        certifying = Certifying(svm, new)
        primal, gap = certifying.objectives((yield Pass(certifying, "duality gap")))
        outcome = "converged" if gap <= svm.tol else "max_iter" if last else None
        new = replace(new, gap=gap if outcome else guess, passes=new.passes + 1, outcome=outcome)  # type: ignore[arg-type]
        if expected <= svm.tol:
            new = replace(new, skips=None)  # if the guess was wrong, a skipped row may be why
    entry = {"passes": new.passes, "objective": primal, "gap": new.gap}
    intercept = new.intercept if new.outcome else intercept
    return replace(new, intercept=intercept, history=[*state.history, entry])


@dataclass
class _Epoch:
    duals: Array
    skips: Array
    w: Array
    progress: Array
    imbalance: float = 0.0  # sum a y


@dataclass(frozen=True)
class _Ascending:
    C: float
    rho: float
    state: DualState

    def start(self) -> _Epoch:
        state, progress = self.state, np.zeros(1, PROGRESS)
        progress["intercept"] = state.intercept
        skips = np.zeros(len(state.duals), np.uint8) if state.skips is None else state.skips.copy()
        return _Epoch(state.duals.copy(), skips, state.w.copy(), progress)

    def add(self, summary: _Epoch, chunk: Chunk) -> _Epoch:
        ids = chunk.ids
        skips = summary.skips[ids]
        active = np.flatnonzero(skips == 0)
        summary.skips[ids] = skips - (skips > 0)
        rows, own = Scattered.of(chunk.rows).picked(active), ids[active]
        data = rows.table, chunk.labels[active], self.C * chunk.row_weights[active]
        duals, skips = summary.duals[own], skips[active]
        ascend(*data, duals, skips, summary.w, self.rho, summary.progress)
        summary.duals[own], summary.skips[own] = duals, skips
        if self.rho:
            summary.imbalance += float(summary.duals[ids] @ (2.0 * chunk.labels - 1))
        return summary
