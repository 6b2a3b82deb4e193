"""Wide logistic regression with an L2 penalty, by dual ascent for as long as that is quick."""

from dataclasses import replace

import numpy as np

from stream_clf.engine.plan import Plan, immediately
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.column_statistics import ColumnStatistics
from stream_clf.solvers.dual.ascent import Ascent
from stream_clf.solvers.dual.certificate import DualState

_MOST_STIFFNESS = 4.0  # C |x|^2; well beyond it L-BFGS can take fewer passes
_PATIENCE = 4  # epochs in which the gap must halve


def suits_ascent(C: float, statistics: ColumnStatistics) -> bool:
    """An epoch gains a share of about 1 / (1 + C |x|^2 / 4), and knows nothing of column scales."""
    return C * statistics.row_weight * statistics.mean_square <= _MOST_STIFFNESS


def ascend_while_quick(ascent: Ascent, n_rows: int, checkpoint: Checkpoint) -> Plan[DualState]:
    """The outcome is "stalled" if another solver should go on from the result."""

    def advance(state: DualState) -> Plan[DualState]:
        state = yield from ascent.advance(state)
        if state.outcome or len(state.history) <= _PATIENCE:
            return state
        quick = state.gap < state.history[-1 - _PATIENCE]["gap"] / 2
        return state if quick else replace(state, outcome="stalled")

    start = DualState(np.zeros(n_rows), np.zeros_like(ascent.problem.centre), 0.0, 1.0, 0, [])
    return checkpoint.iterate(immediately(start), advance)
