"""The safeguard of a step. Each trial costs a pass, so the first is the whole step."""

from collections.abc import Callable

import numpy as np

from stream_clf.engine.plan import Plan
from stream_clf.kernels.rows import Array
from stream_clf.solvers.smooth.curvature import Curvature
from stream_clf.solvers.smooth.objective import Objective, Point

_MOST_TRIALS = 30
_SUFFICIENT = 1e-4  # of the promised decrease (Armijo)
_ROUNDING = 1e-7  # of the value, at worst: columns far from 0 cancel in the scores


def backtrack(
    objective: Objective,
    start: Point,
    trial: Callable[[float], Array],
    slope: float,
    curvature: Curvature | None,
) -> Plan[tuple[Point | None, int]]:
    """Shorten `trial(1)` until the objective falls. Returns the point or None, and the passes."""
    length = 1.0
    for passes in range(1, _MOST_TRIALS + 1):
        point = yield from objective.at(trial(length), curvature)
        rise, promised = point.value - start.value, length * slope
        if rise <= _SUFFICIENT * promised:
            return point, passes
        # Near the optimum values drown in rounding, and slopes do not (Hager and Zhang).
        end_slope = np.vdot(objective.steepest(point), point.theta - start.theta)
        if abs(rise) <= _ROUNDING * start.value and end_slope <= -0.8 * promised:
            return point, passes
        # The minimum of the parabola through what is known.
        shrink = -0.5 * promised / (rise - promised) if np.isfinite(rise) else 0.0
        length *= min(max(shrink, 0.02), 0.5)
    return None, _MOST_TRIALS
