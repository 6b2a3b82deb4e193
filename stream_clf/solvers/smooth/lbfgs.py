"""Preconditioned L-BFGS (Nocedal), and with an L1 term OWL-QN (Andrew and Gao).

The first guess of the Hessian is measured from the data: its diagonal, or the block of each
score. That makes the method blind to the columns' units.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.blas import daxpy

from stream_clf.engine.plan import Plan
from stream_clf.kernels.rows import Array
from stream_clf.solvers import separation
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.column_statistics import ColumnStatistics
from stream_clf.solvers.outcome import History, Outcome
from stream_clf.solvers.smooth.curvature import Blocks, Curvature, Diagonal
from stream_clf.solvers.smooth.line_search import backtrack
from stream_clf.solvers.smooth.objective import Objective, Point
from stream_clf.solvers.smooth.preconditioners import InverseBlocks, InverseDiagonal

_MEASURED_AT = frozenset({7, 24, 60, 150, 400})  # iterations; curvature settles as they go
_FIRST_MEASURED_AT = 3  # after a cold start


@dataclass(frozen=True)
class LbfgsState:
    """`pairs` are the latest changes of theta and of the gradient, flattened."""

    point: Point
    preconditioner: InverseDiagonal | InverseBlocks
    pairs: list[tuple[Array, Array]]
    passes: int
    history: History
    outcome: Outcome | None = None


@dataclass(frozen=True)
class Lbfgs:
    """Stops when the promised decrease and the last one are below `tol` times the objective.

    It remembers `memory` steps. Each block is measured on about `block_rows` rows, which may be
    infinite; None takes the diagonal instead. A `warm` start has about the optimum's curvature.
    """

    objective: Objective
    tol: float
    max_iter: int
    memory: int
    block_rows: float | None
    statistics: ColumnStatistics
    warm: bool = False

    def minimise(self, theta: Array, checkpoint: Checkpoint) -> Plan[LbfgsState]:
        return checkpoint.iterate(self._start(theta), self._advance)

    @functools.cached_property
    def _max_abs(self) -> Array:
        return self.statistics.max_abs(self.objective.centre)

    @functools.cached_property
    def _mean(self) -> Array:
        """Of the centred columns: 0, unless there is no intercept."""
        mean: Array = self.statistics.mean() - self.objective.centre
        return mean

    def _start(self, theta: Array) -> Plan[LbfgsState]:
        curvature = self._curvature(self.statistics.total_weight / 2, identical=not theta.any())
        point = yield from self.objective.at(theta, curvature)
        return LbfgsState(
            replace(point, curvature=None), self._preconditioner(point, curvature), [], 1, []
        )

    def _advance(self, state: LbfgsState) -> Plan[LbfgsState]:
        start, history = state.point, state.history
        steepest = self.objective.steepest(start)
        direction = self._direction(state, steepest)
        slope = float(np.vdot(steepest, direction))
        # The model of the Hessian may miss flat directions, so real progress counts too.
        gain = history[-2]["objective"] - start.value if len(history) > 1 else np.inf
        allowed = max(self.tol, 1e-15) * start.value
        row_weight = self.statistics.row_weight
        if self.objective.unpenalised and separation.nothing_to_gain(start.loss, row_weight):
            return replace(state, outcome="separated")
        if -slope <= 1e-16 * start.value or max(gain, -slope) <= allowed:
            return replace(state, outcome="converged")
        if len(history) >= self.max_iter:
            return replace(state, outcome="max_iter")

        def trial(length: float) -> Array:
            theta = start.theta + length * direction
            if self.objective.l1:  # a weight that would change its sign stops at 0
                theta[1:][theta[1:] * start.theta[1:] < 0] = 0.0
            return theta

        iteration = len(history) + 1
        due = iteration in _MEASURED_AT or (iteration == _FIRST_MEASURED_AT and not self.warm)
        curvature = self._curvature(start.loss) if due else None
        point, passes = yield from backtrack(self.objective, start, trial, slope, curvature)
        passes += state.passes
        if point is None:
            ended: Outcome = "converged" if -slope <= allowed else "stalled"
            return replace(state, pairs=[], passes=passes, outcome=None if state.pairs else ended)
        pair = (point.theta - start.theta).ravel(), (point.gradient - start.gradient).ravel()
        return LbfgsState(
            replace(point, curvature=None),
            self._preconditioner(point, curvature) if curvature else state.preconditioner,
            [*state.pairs, pair][-self.memory :],
            passes,
            [*history, {"passes": passes, "objective": point.value, "gap": -slope / 2}],
        )

    def _curvature(self, loss: float, identical: bool = False) -> Curvature:
        """What to measure near a point with this loss, of which curvature sums to about half."""
        if self.block_rows is None:
            return Diagonal(bool((np.abs(self.objective.centre) > self._max_abs / 4).any()))
        return Blocks(loss / (2 * self.objective.free.shape[1] * self.block_rows), identical)

    def _preconditioner(
        self, point: Point, curvature: Curvature
    ) -> InverseDiagonal | InverseBlocks:
        assert point.curvature is not None
        objective = self.objective
        free = objective.free.sum(axis=1) > 0
        # A step past all rows leaves the unpenalised intercept no curvature, though at the optimum
        # it has about a tenth of the penalty. Its inverse would then drown all the others.
        least = objective.l2.copy()
        least[0] += 1e-3 * (point.value - point.loss) / objective.free.shape[1]
        if isinstance(curvature, Blocks):
            ridge = least + self._unseen_curvature(point.curvature, curvature.threshold)
            # Among aliased columns the loss is flat and an L1 term is not, so an exact inverse
            # would send the step to infinity.
            damping = 0.03 if objective.l1 else 1e-9
            return InverseBlocks.of(point.curvature, ridge, damping, free)
        return InverseDiagonal.of(point.curvature + least[:, None], free, self._mean)

    def _unseen_curvature(self, blocks: Array, threshold: float) -> Array:
        """Part of a row for each column, since a draw can miss a rare one altogether.

        A column that did vary gets little, or one far outlier would freeze its weight.
        """
        row = 0.1 * threshold * np.append(1.0, self._max_abs) ** 2
        squares = np.einsum("sjj->sj", blocks)
        spread = squares - blocks[:, 0] ** 2 / np.maximum(blocks[:, 0, :1], 1e-300)
        unseen: Array = np.where(spread > 1e-6 * squares, np.minimum(row, 0.01 * spread), row)
        return unseen

    def _precondition(self, state: LbfgsState, vector: Array) -> Array:
        """A shift of all classes changes no probability, so softmax must not step that way."""
        matrix: Array = vector.reshape(state.point.theta.shape)
        if matrix.shape[1] == 1 or self.objective.l1:
            return state.preconditioner.solve(matrix)
        if self.objective.free[:, 0].any():
            solved = state.preconditioner.solve(matrix)
            solved -= (solved @ np.full(matrix.shape[1], 1 / matrix.shape[1]))[:, None]
            return solved
        # The first class is held at 0: its gradient is minus that of the others.
        solved = state.preconditioner.solve(np.column_stack([-matrix.sum(axis=1), matrix[:, 1:]]))
        solved -= solved[:, :1].copy()
        return solved

    def _direction(self, state: LbfgsState, steepest: Array) -> Array:
        """The two-loop recursion. With an L1 term, among the weights that may move."""
        shape, pairs = steepest.shape, state.pairs
        if self.objective.l1:
            moving = (state.point.theta != 0) | (steepest != 0)
            pairs = [(s * moving.ravel(), y * moving.ravel()) for s, y in pairs]

        def precondition(vector: Array) -> Array:
            solved = self._precondition(state, vector)
            if self.objective.l1:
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
