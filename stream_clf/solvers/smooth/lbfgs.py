"""Preconditioned L-BFGS (Nocedal), and with an L1 term OWL-QN (Andrew and Gao).

The first guess of the Hessian is measured from the data: its diagonal, or the block of each
score. So the columns' units do not affect the method.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import scipy

from stream_clf.engine.plan import Plan
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.column_statistics import ColumnStatistics
from stream_clf.solvers.outcome import History, Outcome
from stream_clf.solvers.smooth.curvature import GRAM_NOISE, Blocks, Curvature, Diagonal
from stream_clf.solvers.smooth.hessian import exact_curvature
from stream_clf.solvers.smooth.line_search import backtrack
from stream_clf.solvers.smooth.objective import Objective, Point
from stream_clf.solvers.smooth.preconditioners import InverseBlocks, InverseDiagonal
from stream_clf.solvers.smooth.step import Step
from stream_clf.solvers.thresholds import NEGLIGIBLE
from stream_clf.stats.covariance import EPSILON

NEAR = 100  # a gap within this factor of a proof closes in a few iterations
_Pair: TypeAlias = tuple[Array, Array]


@dataclass(frozen=True)
class LbfgsState:
    """`pairs` are the latest changes of theta and of the gradient, flattened.

    Near the end, the point has the Hessian of the intercepts.
    """

    point: Point
    preconditioner: InverseDiagonal | InverseBlocks
    pairs: list[_Pair]
    passes: int
    history: History
    outcome: Outcome | None = None


@dataclass(frozen=True)
class Lbfgs:
    """Stops at a point that `is_ready`, once the promised decrease is below `tol` of the objective.

    Attributes
    ----------
    objective
        It must have a centre.
    memory
        How many steps it remembers.
    block_rows
        Each block is measured on about this many rows, which may be infinite. None takes the
        diagonal instead.
    newton_step
        An earlier one, about the same centre, whose factor preconditions its terms.
    """

    objective: Objective
    tol: float
    max_iter: int
    memory: int
    block_rows: float | None
    statistics: ColumnStatistics
    newton_step: Step | None = None
    is_ready: Callable[[Point], bool] = lambda point: True

    def minimise(self, theta: Array, checkpoint: Checkpoint) -> Plan[LbfgsState]:
        return checkpoint.iterate(self._start(theta), self._advance)

    @property
    def _centre(self) -> Array:
        assert self.objective.centre is not None
        return self.objective.centre

    @functools.cached_property
    def _max_abs(self) -> Array:
        return self.statistics.max_abs(self._centre)

    @functools.cached_property
    def _mean(self) -> Array:
        """The columns' means, or zeros if the intercept centres the columns."""
        return np.zeros_like(self._centre) if self.objective.free[0] else self.statistics.mean()

    def _start(self, theta: Array) -> Plan[LbfgsState]:
        curvature = self._curvature(self.statistics.total_weight / 2, theta, not theta.any())
        point = yield from self.objective.at(theta, curvature)
        if point.worse_than_zero and theta.any():
            state = yield from self._start(np.zeros_like(theta))
            return replace(state, passes=state.passes + 1)
        preconditioner = self._preconditioner(point, curvature)
        return LbfgsState(replace(point, curvature=None), preconditioner, [], 1, [])

    def _advance(self, state: LbfgsState) -> Plan[LbfgsState]:
        start, history = state.point, state.history
        steepest = self.objective.steepest(start)
        direction = self._direction(state, steepest)
        slope = float(np.vdot(steepest, direction))
        if self.objective.separates(start):
            return replace(state, pairs=[], outcome="separated")
        settled = -slope / 2 <= self.tol * start.value and self.is_ready(start)
        if settled or -slope <= EPSILON * start.value:
            return replace(state, pairs=[], outcome="converged")
        if len(history) >= self.max_iter:
            return replace(state, pairs=[], outcome="max_iter")

        def trial(length: float) -> Array:
            theta = start.theta + length * direction
            if self.objective.l1:  # a weight that would change its sign stops at 0
                theta[1:][theta[1:] * start.theta[1:] < 0] = 0.0
            return theta

        # The curvature changes ever less, so it is measured in iterations 3, 7, 15, 31 and so on.
        due = bool(history) and (len(history) + 2).bit_count() == 1
        curvature = self._curvature(start.loss, start.theta) if due else None
        # What the proof needs of the last point costs little, and saves it a pass.
        finishing = -slope <= NEAR * self.tol * start.value and self.objective.free[0]
        if finishing and not due and direction.shape[1] <= len(direction):
            curvature = exact_curvature(np.arange(0), np.zeros(0), direction.shape[1], False)
        point, passes = yield from backtrack(self.objective, start, trial, slope, curvature)
        passes += state.passes
        if point is None:
            outcome: Outcome | None = None if state.pairs else "stalled"
            return replace(state, pairs=[], passes=passes, outcome=outcome)
        pair = (point.theta - start.theta).ravel(), (point.gradient - start.gradient).ravel()
        if state.pairs and not self.objective.l1:  # where the weights that move change each time
            pair = _conjugated(pair, state.pairs[-1])
        return LbfgsState(
            replace(point, curvature=None) if due else point,
            self._preconditioner(point, curvature) if due else state.preconditioner,
            [*state.pairs, pair][-self.memory :],
            passes,
            [*history, {"passes": passes, "objective": point.value, "gap": -slope / 2}],
        )

    def _curvature(self, loss: float, theta: Array, identical: bool = False) -> Curvature:
        """The curvature to measure near a point. The rows' curvatures sum to about loss / 2."""
        if self.block_rows is None:
            return Diagonal(self._centre, bool((np.abs(self._centre) > self._max_abs / 4).any()))
        return Blocks(self._centre, loss / (2 * theta.shape[1] * self.block_rows), identical)

    def _preconditioner(
        self, point: Point, curvature: Curvature | None
    ) -> InverseDiagonal | InverseBlocks:
        assert point.curvature is not None
        objective, free = self.objective, self.objective.free.copy()
        if self.newton_step:
            free[self.newton_step.hessian.terms] = False
        if isinstance(curvature, Blocks):
            # A draw can miss a rare column altogether, so each is given a share of one row.
            row = curvature.threshold * np.append(1.0, self._max_abs) ** 2
            ridge = objective.l2 + NEGLIGIBLE * row
            # Among aliased columns the loss is flat and an L1 term is not, so an exact inverse
            # would send the step to infinity.
            damping = NEGLIGIBLE if objective.l1 else GRAM_NOISE**2
            return InverseBlocks.of(point.curvature, ridge, damping, free)
        return InverseDiagonal.of(point.curvature + objective.l2[:, None], free, self._mean)

    def _precondition(self, state: LbfgsState, vector: Array) -> Array:
        """A shift of all classes changes no probability, so softmax must not step that way."""
        matrix: Array = vector.reshape(state.point.theta.shape)
        solved = state.preconditioner.solve(matrix)
        if self.newton_step:
            terms, factor = self.newton_step.hessian.terms, self.newton_step.factor
            solved[terms] = factor.solve(matrix[terms].ravel()).reshape(len(terms), -1)
        if matrix.shape[1] > 1 and not self.objective.l1:
            solved -= (solved @ np.full(matrix.shape[1], 1 / matrix.shape[1]))[:, None]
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
            scipy.linalg.blas.daxpy(y, vector, a=-factors[-1])
        vector = precondition(vector)
        if curved:
            _, y, sy = curved[-1]
            vector *= sy / (y @ precondition(y))
        for s, y, sy in curved:
            scipy.linalg.blas.daxpy(s, vector, a=factors.pop() - y @ vector / sy)
        direction = vector.reshape(shape)
        if self.objective.l1:  # a weight leaves 0 only downhill
            direction[1:][(state.point.theta[1:] == 0) & (direction[1:] * steepest[1:] > 0)] = 0.0
        return direction


def _conjugated(pair: _Pair, previous: _Pair) -> _Pair:
    """Without its part along the previous step, where the objective is nearly quadratic.

    Exact line searches would make the steps conjugate, so that a new pair spoils no older one. This
    does the same without their passes (Vlcek and Luksan, 2013).
    """
    (s, y), (old_s, old_y) = pair, previous
    curvature, old_curvature = s @ y, old_s @ old_y
    overlap, mirrored = s @ old_y, old_s @ y  # a quadratic makes them equal
    scale = curvature * old_curvature
    is_quadratic = (
        min(curvature, old_curvature) > 0 and (overlap - mirrored) ** 2 < NEGLIGIBLE * scale
    )
    if not (is_quadratic and 0 < overlap * mirrored < (1 - NEGLIGIBLE) * scale):
        return pair
    return s - overlap / old_curvature * old_s, y - mirrored / old_curvature * old_y
