"""Wide logistic regression with an L2 penalty, by dual ascent for as long as that is quick."""

from dataclasses import replace

from stream_clf.engine.plan import Plan, immediately
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.column_statistics import ColumnStatistics
from stream_clf.solvers.dual.ascent import Ascent
from stream_clf.solvers.dual.certificate import DualState

_LEAST_CURVATURE, _MOST_CURVATURE = 1 / 20, 1.0  # of a row, as a multiple of the penalty
_PATIENCE = 3  # epochs
_LEAST_GAIN = 5  # the gap must shrink by this factor in that time, as it would under L-BFGS


def suits_ascent(C: float, statistics: ColumnStatistics) -> bool:
    """A row's curvature is C |x|^2 p (1 - p), and an epoch gains a share of 1 / (1 + that).

    Where it is small the problem is so well conditioned that L-BFGS takes fewer passes.
    """
    scale = C * statistics.row_weight * statistics.mean_square
    shares = statistics.class_weights / (statistics.class_weights.sum() or 1.0)
    return bool(scale * shares.prod() >= _LEAST_CURVATURE and scale / 4 <= _MOST_CURVATURE)


def ascend_while_quick(ascent: Ascent, n_rows: int, checkpoint: Checkpoint) -> Plan[DualState]:
    """The outcome is "stalled" if another solver should go on from the result."""

    def advance(state: DualState) -> Plan[DualState]:
        state = yield from ascent.advance(state)
        if state.outcome or len(state.history) <= _PATIENCE:
            return state
        quick = state.gap < state.history[-1 - _PATIENCE]["gap"] / _LEAST_GAIN
        return state if quick else replace(state, outcome="stalled")

    start = DualState.zero(n_rows, len(ascent.problem.centre))
    return checkpoint.iterate(immediately(start), advance)
