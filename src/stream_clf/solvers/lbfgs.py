"""Preconditioned L-BFGS (Nocedal), and with an L1 term OWL-QN (Andrew and Gao).

The first guess of the Hessian is measured from the data: its diagonal, or one block that all
scores share. That makes the method blind to the columns' units.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.blas import daxpy

from stream_clf.engine.plan import Plan
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Slot
from stream_clf.solvers.cholesky import Cholesky
from stream_clf.solvers.line_search import backtrack
from stream_clf.solvers.objective import Curvature, Objective, Point
from stream_clf.solvers.outcome import History, Outcome

_MEASURED_AT = frozenset({2, 6, 16, 40, 100, 250})  # iterations; curvature settles as they go


@dataclass(frozen=True)
class Diagonal:
    """For each score, the inverse of D + total * mean mean^T, by Sherman and Morrison's formula.

    The second term matters without an intercept: rows that all point one way, as documents do,
    give the Hessian one eigenvalue far above its diagonal.
    """

    inverse: Array
    spike: Array | None

    @classmethod
    def of(cls, diagonal: Array, free: Array, mean: Array) -> "Diagonal":
        inverse = np.divide(free, diagonal, out=np.zeros_like(diagonal), where=diagonal > 1e-300)
        if not mean.any():
            return cls(inverse, None)
        spike, total = inverse * np.append(0.0, mean)[:, None], diagonal[0]
        return cls(inverse, spike * np.sqrt(total / (1 + total * (mean @ spike[1:]))))

    def solve(self, right: Array) -> Array:
        solution: Array = self.inverse * right
        if self.spike is not None:
            solution -= self.spike * np.einsum("js,js->s", self.spike, right)
        return solution


@dataclass(frozen=True)
class LbfgsState:
    """`pairs` are the latest changes of theta and of the gradient, flattened."""

    point: Point
    metric: Cholesky | Diagonal
    pairs: list[tuple[Array, Array]]
    passes: int
    history: History
    outcome: Outcome | None = None


@dataclass(frozen=True)
class Lbfgs:
    """Stops when the promised decrease and the last one are below `tol` times the objective.

    `floor` is a loss so low that every row must be classified right. It is given only where
    that puts the optimum at infinity. `mean` is the mean row, less the objective's centre.
    """

    objective: Objective
    tol: float
    max_iter: int
    curvature: Curvature
    memory: int
    mean: Array
    floor: float

    def minimise(self, theta: Array, slot: Slot) -> Plan[LbfgsState]:
        return slot.iterate(self._start(theta), self._advance)

    def _start(self, theta: Array) -> Plan[LbfgsState]:
        point = yield from self.objective.at(theta, self.curvature)
        return LbfgsState(replace(point, curvature=None), self._metric(point), [], 1, [])

    def _advance(self, state: LbfgsState) -> Plan[LbfgsState]:
        start, history = state.point, state.history
        steepest = self.objective.steepest(start)
        direction = self._direction(state, steepest)
        slope = float(np.vdot(steepest, direction))
        # The model of the Hessian may miss flat directions, so real progress counts too.
        gain = history[-2]["objective"] - start.value if len(history) > 1 else np.inf
        allowed = max(self.tol, 1e-15) * start.value
        if -slope <= 1e-16 * start.value or max(gain, -slope) <= allowed:
            return replace(state, outcome="converged")
        if start.loss < self.floor:
            return replace(state, outcome="separated")
        if len(history) >= self.max_iter:
            return replace(state, outcome="max_iter")

        def trial(length: float) -> Array:
            theta = start.theta + length * direction
            if self.objective.l1:  # a weight that would change its sign stops at 0
                theta[1:][theta[1:] * start.theta[1:] < 0] = 0.0
            return theta

        curvature = self.curvature if len(history) + 1 in _MEASURED_AT else None
        point, passes = yield from backtrack(self.objective, start, trial, slope, curvature)
        passes += state.passes
        if point is None:
            ended: Outcome = "converged" if -slope <= allowed else "stalled"
            return replace(state, pairs=[], passes=passes, outcome=None if state.pairs else ended)
        pair = (point.theta - start.theta).ravel(), (point.gradient - start.gradient).ravel()
        return LbfgsState(
            replace(point, curvature=None),
            self._metric(point) if curvature else state.metric,
            [*state.pairs, pair][-self.memory :],
            passes,
            [*history, {"passes": passes, "objective": point.value, "gap": -slope / 2}],
        )

    def _metric(self, point: Point) -> Cholesky | Diagonal:
        assert point.curvature is not None
        l2, free = self.objective.l2, self.objective.free
        if self.curvature == "pooled":
            block = point.curvature + np.diag(l2 + 1e-9 * point.curvature.diagonal())
            return Cholesky.of(block, free.sum(axis=1) > 0)
        return Diagonal.of(point.curvature + l2[:, None], free, self.mean)

    def _direction(self, state: LbfgsState, steepest: Array) -> Array:
        """The two-loop recursion. With an L1 term, among the weights that may move."""
        shape, pairs, moving = steepest.shape, state.pairs, self.objective.free
        if self.objective.l1:
            moving = (state.point.theta != 0) | (steepest != 0)
            pairs = [(s * moving.ravel(), y * moving.ravel()) for s, y in pairs]

        def precondition(vector: Array) -> Array:
            solved = state.metric.solve(vector.reshape(shape))
            solved *= moving
            return solved.ravel()

        curved = [(s, y, sy) for s, y in pairs if (sy := s @ y) > 0]
        vector, factors = -steepest.ravel(), []
        for s, y, sy in reversed(curved):
            factors.append(s @ vector / sy)
            daxpy(y, vector, a=-factors[-1])
        vector = precondition(vector)
        if curved:
            _, y, sy = curved[-1]
            vector *= sy / (y @ precondition(y))
        for s, y, sy in curved:
            daxpy(s, vector, a=factors.pop() - y @ vector / sy)
        direction = vector.reshape(shape)
        if self.objective.l1:  # a weight leaves 0 only downhill
            direction[1:][(state.point.theta[1:] == 0) & (direction[1:] * steepest[1:] > 0)] = 0.0
        return direction
