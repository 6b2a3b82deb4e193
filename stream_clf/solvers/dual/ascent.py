"""Shuffled epochs of dual coordinate ascent, in lanes.

Shrinking skips rows far from an SVM's margin for some epochs. The pass for the duality gap reads
all rows, at a mean of the epoch's weights, which is nearer the optimum than the last weights.
"""

from dataclasses import dataclass, replace

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.budget import Footprint
from stream_clf.engine.lanes import Lanes, count_lanes
from stream_clf.engine.plan import Pass, Plan
from stream_clf.engine.row_orders import Shuffled
from stream_clf.engine.threads import task_threads
from stream_clf.kernels.dual import PROGRESS, ascend
from stream_clf.kernels.rows import Array
from stream_clf.kernels.scattered import Scattered
from stream_clf.solvers.column_statistics import ColumnStatistics
from stream_clf.solvers.dual.certificate import Certifying, DualProblem, DualState

_ROUNDS = 12  # in an epoch, if the limits below allow
_LEAST_LANE_ROWS, _MOST_LANE_ROWS = 8192, 32_768  # in a round
_SLOWING = 1.5  # an epoch tends to shrink the gap by this much less than the one before
_COLUMNS_PER_ROW = 8  # joining this many weights costs little beside learning a row


def ascent_footprint(n_rows: int, n_features: int, n_lanes: int | str) -> Footprint:
    """The dual values and skips before and after an epoch are all that grows with the rows."""
    vector = 8 * n_features
    model = 3 * 9 * n_rows + (8 + count_lanes(n_lanes, n_rows)) * vector
    return Footprint(model, 4 * vector, shuffles=True)


@dataclass(frozen=True)
class Ascent:
    """Stops once the gap is proved to be within `tol`.

    A proof within `proved` is enough, if the epoch's own estimate of the gap is within `tol`.
    """

    problem: DualProblem
    statistics: ColumnStatistics
    n_lanes: int | str
    proved: float

    def advance(self, state: DualState) -> Plan[DualState]:
        """One epoch, and a pass for the duality gap if the epoch suggests that it is small."""
        problem, rho, number = self.problem, self._rho(), len(state.history)
        learner = _Ascending(problem, rho, state)
        epoch = yield from self._lanes(state).epoch(learner, "dual epoch", Shuffled(0, number))
        w, intercept = epoch.theta[:-1], float(epoch.theta[-1])
        primal = epoch.loss + w @ w / 2
        if problem.is_svm:  # skipped rows have a loss too
            primal = abs(epoch.duals.sum() - w @ w / 2) + epoch.gap
        estimated_gap = float(epoch.gap / max(primal, 1e-300))
        # The multiplier step b <- b + rho sum(a y). The epoch's intercept holds that term once, as
        # the penalty's part, so the next epoch starts with it twice.
        push = state.push + intercept - state.intercept
        new = replace(
            state, duals=epoch.duals, skips=epoch.skips, w=w, gap=estimated_gap, push=push
        )
        new = replace(new, intercept=intercept + push, passes=state.passes + 1)
        # Rows were measured before their steps, so the true gap is lower by about an epoch's gain.
        expected = estimated_gap * min(1.0, _SLOWING * estimated_gap / max(state.gap, 1e-300))
        # The logistic certificate loses about |sum a y| in making the dual values feasible.
        balanced = problem.is_svm or abs(push) <= rho * max(problem.tol, self.proved) * primal
        near = expected <= problem.tol and balanced
        last = number + 1 >= problem.max_iter
        if near or last or (problem.hard and number % 5 == 4):
            new = replace(new, passes=new.passes + 1)
            result = replace(new, w=epoch.mean[:-1], intercept=float(epoch.mean[-1]))
            certifying = Certifying(problem, result)
            sums = yield Pass(certifying, "duality gap")
            primal, gap = certifying.objectives(sums)
            converged = gap <= problem.tol or (near and gap <= self.proved)
            if converged or last:
                new = replace(result, gap=gap, outcome="converged" if converged else "max_iter")
            elif near:
                new = replace(new, skips=None)  # a skipped row may have misled the estimate
        entry = {"passes": new.passes, "objective": float(primal), "gap": new.gap}
        return replace(new, history=[*state.history, entry])

    def _lanes(self, state: DualState) -> Lanes:
        """Lanes shorten each other's steps, so each needs a round of rows that are not skipped."""
        n_rows = len(state.duals)
        skipped = 0 if state.skips is None else int(np.count_nonzero(state.skips))
        active = n_rows - skipped
        count = min(count_lanes(self.n_lanes, active), max(active // _LEAST_LANE_ROWS, 1))
        rows = min(n_rows // (_ROUNDS * count), _MOST_LANE_ROWS)
        rows = max(rows, _LEAST_LANE_ROWS, len(state.w) // _COLUMNS_PER_ROW)
        return Lanes(count, rows, task_threads(1))

    def _rho(self) -> float:
        """The penalty parameter of the augmented Lagrangian for sum a y = 0.

        With it the intercept steps like a column with a tenth of a typical |x|^2. At a small C the
        dual values are too small to move it that way. It then steps more, by the weight of the rows
        that pull at it: for the logistic loss, about that of the rarer class.
        """
        problem, statistics = self.problem, self.statistics
        if not problem.fit_intercept:
            return 0.0
        rarer = float(statistics.class_weights.min()) * statistics.stride
        weight = statistics.total_weight if problem.is_svm else rarer
        return max(0.1 * statistics.typical_square, 10 / (problem.C * weight))


@dataclass
class _Lane:
    theta: Array
    progress: Array


@dataclass
class _Epoch:
    """`theta` is the weights, then the intercept. In its `mean`, round k has weight k."""

    duals: Array
    skips: Array
    theta: Array
    mean: Array
    progress: list[Array]  # of each lane
    rounds: int = 0

    @property
    def loss(self) -> float:
        return float(sum(lane["loss"][0] for lane in self.progress))

    @property
    def gap(self) -> float:
        return float(sum(lane["gap"][0] for lane in self.progress))


@dataclass(frozen=True)
class _Ascending:
    problem: DualProblem
    rho: float
    state: DualState

    def start(self) -> _Epoch:
        state, theta = self.state, np.append(self.state.w, self.state.intercept)
        skips = np.zeros(len(state.duals), np.uint8) if state.skips is None else state.skips.copy()
        return _Epoch(state.duals.copy(), skips, theta, theta.copy(), [])

    def fork(self, summary: _Epoch, n_lanes: int) -> list[_Lane]:
        # Spare records keep the lanes' sums on different cache lines.
        summary.progress = summary.progress or [np.zeros(8, PROGRESS) for _ in range(n_lanes)]
        return [_Lane(summary.theta.copy(), own) for own in summary.progress]

    def learn(self, summary: _Epoch, lane: _Lane, chunk: Chunk) -> None:
        rows, ids = Scattered.of(chunk.rows), chunk.ids
        labels, weights = chunk.labels, chunk.row_weights
        if self.problem.is_svm and (skips := summary.skips[ids]).any():
            summary.skips[ids] = skips - (skips > 0)
            active = np.flatnonzero(skips == 0)
            rows, ids = rows.picked(active), ids[active]
            labels, weights = labels[active], weights[active]
        data = rows.table, ids, labels, self.problem.C * weights, summary.duals, summary.skips
        n_lanes = float(len(summary.progress))
        ascend(self.problem.loss, *data, lane.theta, self.rho, n_lanes, lane.progress)

    def join(self, summary: _Epoch, lanes: list[_Lane]) -> _Epoch:
        summary.theta, summary.progress = lanes[0].theta, [lane.progress for lane in lanes]
        for lane in lanes[1:]:
            summary.theta += lane.theta
        summary.theta *= 1 / len(lanes)
        summary.rounds += 1
        summary.mean += 2 / (summary.rounds + 1) * (summary.theta - summary.mean)
        return summary
