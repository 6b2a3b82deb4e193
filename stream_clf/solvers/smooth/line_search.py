"""A backtracking line search. Each trial costs a pass, so the first is the whole step."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Listed, Pass, Plan
from stream_clf.kernels.rows import Array
from stream_clf.solvers.smooth.curvature import Curvature
from stream_clf.solvers.smooth.duality import PROVED
from stream_clf.solvers.smooth.objective import Objective, Point, RowLoss
from stream_clf.solvers.smooth.row_terms import RowTerms, score_tiles
from stream_clf.solvers.thresholds import NEGLIGIBLE
from stream_clf.stats.covariance import EPSILON


def backtrack(
    objective: Objective,
    start: Point,
    trial: Callable[[float], Array],
    slope: float,
    curvature: Curvature | None,
) -> Plan[tuple[Point | None, int]]:
    """Shorten `trial(1)` until the objective falls. Returns the point or None, and the passes.

    It gives up when a shortened step fails that promised less than float64 can show.
    """
    length, passes = 1.0, 0
    while True:
        point = yield from objective.at(trial(length), curvature)
        rise, promised, passes = point.value - start.value, length * slope, passes + 1
        if rise <= 0:
            return point, passes
        # Near the optimum values are lost in rounding, but slopes are not (Hager and Zhang).
        change = point.theta - start.theta
        end_slope = np.vdot(objective.steepest(point), change)
        if abs(rise) <= PROVED * start.value and end_slope <= -0.8 * promised:
            return point, passes
        if length < 1 and not EPSILON * start.value < -promised < np.inf:
            return None, passes
        # The minimum of the parabola through what is known.
        shrink = -0.5 * promised / (rise - promised) if np.isfinite(rise) else 0.0
        if shrink < NEGLIGIBLE or passes > 1:  # a parabola fits the objective badly
            line = objective.own_units(start.theta), objective.own_units(change)
            reducer = _Bisecting(objective.row_loss, *line, -promised)
            shortest = min((yield Pass(reducer, "line search", objective.order)))
            passes += 1
            if shortest < 1:
                length *= shortest
                continue
        length *= min(max(shrink, NEGLIGIBLE), 0.5)


@dataclass(frozen=True)
class _Bisecting:
    """Finds where along a line the slope of some tile has grown by the whole line's `descent`.

    The objective is convex, so its minimum comes before that. A far row has no curvature until the
    line meets it, and then stops the line within a few units of its score, which halving the step
    would take dozens of passes to find.
    """

    row_loss: RowLoss
    theta: Array
    change: Array
    descent: float

    def start(self) -> Listed[float]:
        return Listed([1.0])

    def add(self, summary: Listed[float], chunk: Chunk) -> Listed[float]:
        for tile in score_tiles(chunk, self.theta.shape[1]):
            summary[0] = self._bisect(tile, summary[0])
        return summary

    def _bisect(self, tile: Chunk, high: float) -> float:
        scores, change = (self.row_loss.scores(tile.rows, x) for x in (self.theta, self.change))
        data = tile.labels, tile.row_weights

        def slopes(length: float) -> Array:
            return RowTerms.of(self.row_loss.loss, scores + length * change, *data).slopes

        first = slopes(0.0)
        if np.vdot(slopes(high) - first, change) <= self.descent:
            return high
        low = 1e-100
        while low < (middle := (low * high) ** 0.5) < high:
            passed = np.vdot(slopes(middle) - first, change) > self.descent
            low, high = (low, middle) if passed else (middle, high)
        return low
