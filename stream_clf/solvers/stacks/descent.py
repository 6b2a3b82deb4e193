"""L-BFGS for a stack with a smooth loss. It keeps nothing for each row.

All problems take their passes together, so none can wait for a line search. A trial that fails
still tells the curvature, and the next one is shorter. The first guess of the Hessian is the
columns' variances, about their means.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np

from stream_clf.engine.plan import Plan
from stream_clf.kernels.addresses import aligned_zeros
from stream_clf.kernels.lbfgs import find_direction, remember_step
from stream_clf.kernels.products import dots
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.likelihood.choice import count_remembered
from stream_clf.solvers.stacks.stack import Measured, Stack
from stream_clf.solvers.stacks.state import Goal, StackState
from stream_clf.solvers.thresholds import MOST_ITERATIONS


@dataclass(frozen=True)
class Descended:
    """The best point so far. Row 0 of `theta` and of `gradient` is the intercept at the means.

    `changes` and `growths` are rings of the latest steps of those two. They are too large to copy,
    so an iteration changes the arrays in place, once it has had its passes.
    """

    theta: Array
    gradient: Array
    value: Array
    duals: Array
    changes: Array
    growths: Array
    inverses: Array  # of each step's change . growth
    length: Array  # of the next step
    n_steps: int = 0


@dataclass(frozen=True)
class Descent:
    """Ends as "stalled" where the problems that are left need a solver of their own."""

    stack: Stack
    goal: Goal
    means: Array  # 0 without an intercept
    squares: Array  # the mean square of each column about that

    def solve(self, state: StackState, checkpoint: Checkpoint) -> Plan[StackState]:
        return checkpoint.iterate(self._start(state), self._advance)

    def _start(self, state: StackState) -> Plan[StackState]:
        theta = np.vstack([state.intercept + self.means @ state.w, state.w])
        theta[:, ~np.isfinite(theta).all(axis=0)] = 0.0
        found, gradient = yield from self._measure(theta)
        count = count_remembered(theta.size)
        changes, growths = aligned_zeros((2, count, *theta.shape), np.float32)
        inverses, length = self.stack.zeros(count), np.ones(self.stack.width)
        point = Descended(
            theta, gradient, found.primal, found.duals, changes, growths, inverses, length
        )
        # Its first point is the last one of dual ascent, measured in one more pass.
        state = self._moved_to(replace(state, outcome=None, support=None, method="lbfgs"), point)
        return state.without_estimate()

    def _advance(self, state: StackState) -> Plan[StackState]:
        goal, point = self.goal, state.solver_state
        direction = self._find_direction(point)
        near = state.gaps[-1] <= goal.allowed
        if near.any():
            near &= -dots(point.gradient, direction) / 2 <= goal.tol * point.value
        exhausted = len(state.gaps) >= min(goal.max_iter, 2 * MOST_ITERATIONS)
        if near.all() or exhausted:
            w, intercept = self._model(point.theta)
            found = yield from self.stack.measure(w, intercept, None, point.duals, "duality gap")
            state = goal.judged(replace(state, near=near), found)
            if state.outcome or exhausted:
                ended = replace(state, w=w, intercept=intercept, solver_state=None)
                return replace(ended, outcome=state.outcome or "stalled")

        trial = self.stack.zeros(len(direction))
        np.add(point.theta, direction * point.length, out=trial)
        found, gradient = yield from self._measure(trial)
        better, slot = found.primal <= point.value, point.n_steps % len(point.changes)
        step = point.changes[slot], point.growths[slot], point.inverses[slot : slot + 1]
        remember_step(trial, gradient, 1.0 * better[None], point.theta, point.gradient, *step)
        point = replace(
            point,
            value=np.where(better, found.primal, point.value),
            duals=np.where(better, found.duals, point.duals),
            length=np.where(better, 1.0, point.length / 2),
            n_steps=point.n_steps + 1,
        )
        return self._moved_to(state, point)

    def _measure(self, theta: Array) -> Plan[tuple[Measured, Array]]:
        found = yield from self.stack.measure(*self._model(theta), None, None, "gradient")
        gradient = np.empty_like(theta)
        gradient[0] = (found.duals[0] - found.duals[1]) * self.stack.fit_intercept
        np.multiply(self.means[:, None], -gradient[0], out=gradient[1:])
        gradient[1:] += found.difference
        return found, gradient

    @np.errstate(all="ignore")  # a trial that overflows is no better, and so is dropped
    def _model(self, theta: Array) -> tuple[Array, Array]:
        return theta[1:], theta[0] - self.means @ theta[1:]

    @np.errstate(all="ignore")  # a problem that overflows goes on by itself
    def _moved_to(self, state: StackState, point: Descended) -> StackState:
        """With a penalty of |w|^2 / 2, half the squared gradient is about the gap."""
        gap = dots(point.gradient[1:], point.gradient[1:]) / 2
        state = state.recorded(point.value, gap / np.maximum(point.value, 1e-300))
        return replace(state, solver_state=point)

    def _find_direction(self, point: Descended) -> Array:
        """The rows' curvatures sum to about their dual values."""
        steps = np.arange(point.n_steps)[::-1][: len(point.changes)] % len(point.changes)
        rings = point.changes, point.growths, point.inverses, steps
        diagonal = *self._diagonal, np.maximum(point.duals.sum(axis=0, keepdims=True), 1e-300)
        factors = np.empty_like(point.inverses)
        direction: Array = np.empty_like(point.changes[0])
        find_direction(point.gradient, *rings, *diagonal, factors, direction)
        return direction

    @functools.cached_property
    def _diagonal(self) -> tuple[Array, Array]:
        """Each row of theta's penalty, and its share of the rows' curvature."""
        return np.append(0.0, np.ones(len(self.squares))), np.append(1.0, self.squares)
