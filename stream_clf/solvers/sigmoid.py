"""Platt scaling: logistic regression on one column, the margins in a histogram."""

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Pass, advance, finished
from stream_clf.kernels.counting import HIGH, LOW, NEGATIVE, POSITIVE
from stream_clf.kernels.losses import Logistic
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.smooth.newton import Newton
from stream_clf.solvers.smooth.objective import Objective, RowLoss


def fit_sigmoid(bins: Array) -> tuple[float, float, float, float]:
    """The slope, the intercept, and what stands in for a margin of -inf and of +inf."""
    margins = bins[:, LOW] / 2 + bins[:, HIGH] / 2
    finite = margins[np.isfinite(margins)]
    low, high = float(finite.min(initial=0)) - 1, float(finite.max(initial=0)) + 1
    margins = np.clip(margins, low, high)
    negative, positive = bins[:, NEGATIVE], bins[:, POSITIVE]
    weights = negative + positive
    # Platt's targets stop short of 0 and 1, so that the fit is finite even if classes separate.
    targets = negative / (negative.sum() + 2) + positive * (1 - 1 / (positive.sum() + 2))
    centre = weights @ margins / weights.sum()
    # A bin is two rows, one of each class, which share its weight.
    chunk = Chunk(
        np.tile(margins - centre, 2)[:, None],
        np.repeat(np.array([0, 1], np.int32), len(bins)),
        np.append(weights - targets, targets),
    )
    free = np.array([True, len(bins) > 1])
    objective = Objective(RowLoss(Logistic()), np.zeros(2), 0.0, free, row_weight=targets.min())
    newton = Newton(objective, np.arange(1), np.zeros(1), tol=1e-14, max_iter=100, cheap=True)
    plan = newton.minimise(np.zeros((2, 1)), Checkpoint())
    request = advance(plan)
    while isinstance(request, Pass):
        reducer = request.reducer
        request = advance(plan, finished(reducer, reducer.add(reducer.start(), chunk)))
    intercept, slope = request.result.point.theta[:, 0]
    return float(slope), float(intercept - slope * centre), low, high
