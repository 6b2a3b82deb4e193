"""Newton's method (iteratively reweighted least squares), in as few passes as it can.

A Hessian costs far more than a gradient, so one is reused while it gives fast progress. The last
point always has its own, for the standard errors. With an L1 term each step solves a lasso on
the quadratic model (Lee, Sun and Saunders, proximal Newton).
"""

from dataclasses import dataclass, replace

import numpy as np

from stream_clf.engine.plan import Plan
from stream_clf.kernels.gradients import descend_lasso
from stream_clf.kernels.rows import Array
from stream_clf.solvers import separation
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.cholesky import Cholesky
from stream_clf.solvers.outcome import History, Outcome
from stream_clf.solvers.smooth.curvature import Hessian
from stream_clf.solvers.smooth.line_search import backtrack
from stream_clf.solvers.smooth.objective import Objective, Point

_FAST = 0.05  # a reused Hessian must shrink the gap at least this much in each step
_HELD_BACK = 0.5  # a Newton step moves the score of such a row by about 1
_LASSO_WORK = 2 * 10**9


@dataclass(frozen=True)
class NewtonState:
    """A point, and the step from it.

    `hessian` includes the L2 term, and is the point's own if `point.curvature` is set. `gap` is
    the decrease that the step promises, and `rate` its ratio to the one before. `movement`
    bounds how far the step moves any score.
    """

    point: Point
    hessian: Array
    factor: Cholesky | None
    step: Array
    gap: float
    rate: float
    movement: float
    passes: int
    history: History
    outcome: Outcome | None = None


@dataclass(frozen=True)
class Newton:
    """Stops when the promised decrease is below `tol` times the objective.

    Attributes
    ----------
    cheap
        Hessians cost little: take one in each pass, and a step more than `tol` asks for.
    max_abs
        For each row of theta, the largest absolute value that multiplies it. With it, scores
        must settle too, and an optimum at infinity is detected.
    """

    objective: Objective
    tol: float
    max_iter: int
    cheap: bool
    max_abs: Array | None = None
    row_weight: float = 1.0

    def minimise(
        self, theta: Array, checkpoint: Checkpoint, hessian: Array | None = None
    ) -> Plan[NewtonState]:
        """`hessian` is an estimate to begin with, such as that of a sample."""
        return checkpoint.iterate(self._start(theta, hessian), self._advance)

    def _start(self, theta: Array, hessian: Array | None) -> Plan[NewtonState]:
        point = yield from self.objective.at(theta, Hessian() if hessian is None else None)
        hessian = self._penalised(point) if hessian is None else hessian
        factor = self._factor(hessian)
        step, gap = self._step(point, hessian, factor)
        return NewtonState(point, hessian, factor, step, gap, _FAST / 5, np.inf, 1, [])

    def _advance(self, state: NewtonState) -> Plan[NewtonState]:
        start = state.point
        finishing = state.gap * state.rate <= self.tol * start.value
        if (
            state.history and state.gap > separation.NO_GAIN * self.row_weight
        ):  # scores must settle too
            finishing &= state.movement * state.rate**0.5 <= separation.MOVING
        last = len(state.history) + 1 >= self.max_iter
        refresh = self.cheap or state.rate > _FAST or finishing or last
        point, passes = yield from backtrack(
            self.objective,
            start,
            lambda length: start.theta + length * state.step,
            -2 * state.gap,
            Hessian() if refresh else None,
        )
        passes += state.passes
        if point is None:
            if start.curvature is not None:
                small = state.gap <= self.tol * start.value
                return replace(state, passes=passes, outcome="converged" if small else "stalled")
            point, passes = (yield from self.objective.at(start.theta, Hessian())), passes + 1
        hessian, factor = state.hessian, state.factor
        if point.curvature is not None:
            hessian = self._penalised(point)
            factor = self._factor(hessian, factor)
        step, gap = self._step(point, hessian, factor)
        rate = gap / state.gap if state.gap > 0 else 0.0
        movement = self._movement(step)
        history = [*state.history, {"passes": passes, "objective": point.value, "gap": gap}]
        new = NewtonState(point, hessian, factor, step, gap, rate, movement, passes, history)
        return replace(new, outcome=self._outcome(state, new) or ("max_iter" if last else None))

    def _movement(self, step: Array) -> float:
        if self.max_abs is None:
            return 0.0
        if self.objective.unpenalised:
            return float((self.max_abs @ np.abs(step)).max())
        # The optimum is finite, so only heed a column whose far value still holds its weight back:
        # that row's curvature hides all that the others have to gain.
        farthest = float((self.max_abs[:, None] * np.abs(step))[1:].max())
        return farthest if farthest > _HELD_BACK else 0.0

    def _outcome(self, old: NewtonState, new: NewtonState) -> Outcome | None:
        if new.point.curvature is None:
            return None
        exact = new.gap <= 1e-16 * new.point.value
        if new.movement > separation.MOVING and not self.objective.unpenalised:
            return "converged" if exact else None
        if new.movement > separation.MOVING:
            return "separated" if separation.diverges(self, old, new) else None
        gap = max(new.gap, old.gap) if self.cheap else new.gap
        allowed = max(self.tol, 1e-15) * new.point.value
        return "converged" if gap <= allowed or exact else None

    def _penalised(self, point: Point) -> Array:
        assert point.curvature is not None
        return point.curvature + np.diag(np.repeat(self.objective.l2, point.theta.shape[1]))

    def _factor(self, hessian: Array, earlier: Cholesky | None = None) -> Cholesky | None:
        free = self.objective.free.ravel()
        if earlier is not None and self.objective.unpenalised:
            return separation.refactored(earlier, hessian, free)
        return None if self.objective.l1 else Cholesky.of(hessian, free)

    def _step(self, point: Point, hessian: Array, factor: Cholesky | None) -> tuple[Array, float]:
        theta, objective = point.theta, self.objective
        if factor is not None:
            step = -factor.solve(point.gradient.ravel()).reshape(theta.shape)
        else:
            l1 = np.where(objective.free, objective.l1, np.inf)
            l1[0, objective.free[0]] = 0.0
            target, sweeps = theta.flatten(), max(100, _LASSO_WORK // hessian.size)
            descend_lasso(hessian, l1.ravel(), target, point.gradient.flatten(), min(sweeps, 10**5))
            step = target.reshape(theta.shape) - theta
        l1_change = objective.l1_term(theta + step) - objective.l1_term(theta)
        return step, max(-0.5 * (float(np.vdot(point.gradient, step)) + l1_change), 0.0)
