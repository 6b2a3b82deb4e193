"""The SVM on wide data: shuffled epochs of dual coordinate ascent."""

from dataclasses import dataclass, replace

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Pass, Plan
from stream_clf.engine.walks import Shuffled
from stream_clf.kernels.dual import ascend
from stream_clf.kernels.rows import Array
from stream_clf.solvers.duality import Certifying, DualState, Svm


def ascend_epoch(svm: Svm, stiffness: float, state: DualState) -> Plan[DualState]:
    """One epoch, and a pass for the duality gap if the epoch suggests that it is small."""
    reducer = _Ascending(svm.C, stiffness, state)
    epoch: _Epoch = yield Pass(reducer, "dual epoch", Shuffled(0, len(state.history)))
    dual = float(epoch.duals.sum() - epoch.w @ epoch.w / 2)
    guess = epoch.gap / max(abs(dual) + epoch.gap, 1e-300)
    # The multiplier step: the intercept keeps what the constraint has pushed it by, twice over.
    intercept = epoch.intercept + stiffness * epoch.imbalance
    new = DualState(epoch.duals, epoch.w, epoch.intercept, guess, state.passes + 1, state.history)
    primal, last = dual + epoch.gap, len(state.history) + 1 >= svm.max_iter
    # Rows were measured before their steps, so the true gap is lower by about an epoch's gain.
    expected = guess * min(1.0, guess / max(state.gap, 1e-300))
    if expected <= svm.tol or last or (svm.hard and len(state.history) % 5 == 4):
        certifying = Certifying(svm, new)
        primal, gap = certifying.objectives((yield Pass(certifying, "duality gap")))
        outcome = "converged" if gap <= svm.tol else "max_iter" if last else None
        new = replace(new, gap=gap if outcome else guess, passes=new.passes + 1, outcome=outcome)  # type: ignore[arg-type]
    entry = {"passes": new.passes, "objective": primal, "gap": new.gap}
    intercept = new.intercept if new.outcome else intercept
    return replace(new, intercept=intercept, history=[*state.history, entry])


@dataclass
class _Epoch:
    duals: Array
    w: Array
    intercept: float
    gap: float = 0.0
    imbalance: float = 0.0  # sum a y


@dataclass(frozen=True)
class _Ascending:
    C: float
    stiffness: float
    state: DualState

    def start(self) -> _Epoch:
        return _Epoch(self.state.duals.copy(), self.state.w.copy(), self.state.intercept)

    def add(self, summary: _Epoch, chunk: Chunk) -> _Epoch:
        ids, bounds = chunk.ids, self.C * chunk.row_weights
        duals = summary.duals[ids]
        summary.intercept, gap = ascend(
            chunk.rows, chunk.labels, bounds, duals, summary.w, summary.intercept, self.stiffness
        )
        summary.duals[ids] = duals
        summary.gap += gap
        summary.imbalance += float(duals @ (2.0 * chunk.labels - 1))
        return summary
