"""Newton's method (iteratively reweighted least squares), in as few passes as it can.

A Hessian costs far more than a gradient, so one is reused while it gives fast progress. The last
point always has its own, for the duality gap and the standard errors. Where rounding gets in the
way, the method goes on precisely: with compensated sums, and QR in place of a Gram matrix.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stream_clf.engine.plan import Plan, immediately, together
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.outcome import History, Outcome
from stream_clf.solvers.smooth.curvature import QR_NOISE, Curvature
from stream_clf.solvers.smooth.duality import (
    after_short_step,
    allowed_gap,
    gap_within_step,
    proved_gap,
)
from stream_clf.solvers.smooth.hessian import exact_curvature
from stream_clf.solvers.smooth.line_search import backtrack
from stream_clf.solvers.smooth.objective import Objective, Point
from stream_clf.solvers.smooth.step import Step, newton_step
from stream_clf.solvers.thresholds import NEGLIGIBLE, PATIENCE
from stream_clf.stats.covariance import EPSILON


@dataclass(frozen=True)
class NewtonState:
    """A point, and the step from it.

    Attributes
    ----------
    fresh
        The step is from the point's own Hessian.
    earlier
        The objective and the decrement of each point before, since the precision last changed.
    gap
        The proved distance from the minimum over all terms, once there is an outcome.
    relaxed
        The proof, and the step, leave out rows whose loss is negligible.
    """

    point: Point
    step: Step
    fresh: bool
    earlier: list[tuple[float, float]]
    passes: int
    history: History
    gap: float = np.inf
    relaxed: bool = False
    outcome: Outcome | None = None

    @property
    def precise(self) -> bool:
        return self.step.hessian.is_root


@dataclass(frozen=True)
class Newton:
    """Moves the intercept and the weights of `columns`, for an objective without a centre.

    It stops when the promised decrease is below `tol` times the objective and, if it `proves`, a
    duality gap bears that out. If Hessians are `cheap`, it takes one in each pass, and a step more
    than `tol` asks for. The first Hessian is measured about `centre`, which has every column.
    """

    objective: Objective
    columns: Array
    centre: Array
    tol: float
    max_iter: int
    cheap: bool = False
    proves: bool = True

    def minimise(
        self, theta: Array, checkpoint: Checkpoint, guide: Step | None = None
    ) -> Plan[NewtonState]:
        """`guide` has a Hessian to begin with, such as that of a sample."""
        return checkpoint.iterate(self._start(theta, guide), self._advance)

    def go_on_from(self, point: Point, checkpoint: Checkpoint) -> Plan[NewtonState]:
        """Like `minimise`. For the intercepts alone, the point may have its Hessian already."""
        if len(self.columns) or point.curvature is None:
            return self.minimise(point.theta, checkpoint)
        state = NewtonState(point, newton_step(self.objective, point), True, [], 0, [])
        return checkpoint.iterate(immediately(state), self._advance)

    def _start(self, theta: Array, guide: Step | None) -> Plan[NewtonState]:
        theta = self.objective.normalised(theta)
        curvature = exact_curvature(self.columns, self.centre[self.columns], theta.shape[1], False)
        point = yield from self.objective.at(theta, None if guide else curvature)
        if point.worse_than_zero and theta.any():
            state = yield from self._start(np.zeros_like(theta), None)
            return replace(state, passes=state.passes + 1)
        step = newton_step(self.objective, point, guide)
        return NewtonState(replace(point, curvature=None), step, not guide, [], 1, [])

    def _advance(self, state: NewtonState) -> Plan[NewtonState]:
        if self.objective.separates(state.point):
            return replace(state, outcome="separated")
        if state.fresh:
            if state.step.inaccurate and self._can_refine(state):
                return (yield from self._raise_precision(state))
            if len(state.history) >= self.max_iter:
                return (yield from self._end_fit(state, "max_iter"))
            if self._is_stuck(state):
                return (yield from self._handle_stall(state))
            if self._has_settled(state):
                tested = yield from self._try_proof(state)
                if tested.outcome or tested.point is not state.point:
                    return tested
                state = tested
        return (yield from self._take_step(state))

    def _take_step(self, state: NewtonState) -> Plan[NewtonState]:
        start, step = state.point, state.step
        objective = self.objective.with_precision(state.precise)
        # A Hessian is reused while each step leaves a negligible share of the decrement.
        rate = NEGLIGIBLE / 2
        if state.earlier:
            rate = step.decrement / (state.earlier[-1][1] or np.inf)
        # The rate tends to worsen, and a Hessian too soon costs more than a gradient too many. So
        # the whole of the next decrement must be within `tol`, though half of it would end the fit.
        finishing = step.decrement * rate <= self.tol * start.value
        last = len(state.history) + 1 >= self.max_iter
        refresh = self.cheap or rate > NEGLIGIBLE or finishing or last
        point, passes = yield from backtrack(
            objective,
            start,
            lambda length: objective.normalised(start.theta + length * step.change),
            -step.decrement,
            self._curvature(step, state.precise) if refresh else None,
        )
        state = replace(state, passes=state.passes + passes)
        if point is not None:
            return self._accept_point(state, point)
        if state.fresh:
            return (yield from self._handle_stall(state))
        return (yield from self._measure_point(state, start.theta, state.precise))

    def _accept_point(self, state: NewtonState, point: Point) -> NewtonState:
        step = newton_step(self.objective, point, state.step)
        earlier = [*state.earlier, (state.point.value, state.step.decrement)]
        entry = {"passes": state.passes, "objective": point.value, "gap": step.decrement / 2}
        fresh, point = point.curvature is not None, replace(point, curvature=None)
        return NewtonState(point, step, fresh, earlier, state.passes, [*state.history, entry])

    def _measure_point(self, state: NewtonState, theta: Array, precise: bool) -> Plan[NewtonState]:
        objective = self.objective.with_precision(precise)
        point = yield from objective.at(theta, self._curvature(state.step, precise))
        return self._accept_point(replace(state, passes=state.passes + 1), point)

    def _raise_precision(self, state: NewtonState) -> Plan[NewtonState]:
        """Measure the same point again, precisely."""
        refined = yield from self._measure_point(state, state.point.theta, precise=True)
        return replace(refined, earlier=[], history=state.history)

    def _handle_stall(self, state: NewtonState) -> Plan[NewtonState]:
        if self._can_refine(state):
            return self._raise_precision(state)
        return self._end_fit(state, "stalled")

    def _end_fit(self, state: NewtonState, outcome: Outcome) -> Plan[NewtonState]:
        """Stop here, with whatever can be proved. If no step helps, that may be enough."""
        if self.proves and (outcome == "stalled" or self._has_settled(state)):
            tested = yield from self._try_proof(state)
            if tested.outcome:
                return tested
            state = replace(state, passes=tested.passes)
        return replace(state, outcome=outcome)

    def _try_proof(self, state: NewtonState) -> Plan[NewtonState]:
        """Try to prove that the point is optimal. This may find a better point instead.

        Rows with infeasible dual values are left out, and the step is made again. If the other
        rows have nothing to gain either, the bound holds. Else those rows were hiding the gain.
        """
        if not self.proves:
            return replace(state, outcome="converged")
        start, allowed = state.point, allowed_gap(self.tol, state.point)
        objective = whole = self.objective.with_precision(state.precise)
        point, step = start, state.step
        short = after_short_step(whole, start, step, self.tol)
        if short and short[1] <= allowed:
            return _accept_proof(state, *short)
        while (left_out := start.value - point.value) <= allowed:
            provable = left_out + gap_within_step(objective, point, step) <= allowed
            if not provable and step.decrement <= allowed and self._can_refine(state):
                return (yield from self._raise_precision(state))
            if not provable and point is start:
                break
            theta = whole.normalised(start.theta + step.change)
            plans: list[Plan[Any]] = [proved_gap(objective, point, step), whole.at(theta)]
            gap, after = yield from together(plans)
            state = replace(state, passes=state.passes + 1)
            if provable and gap is not None:
                state = replace(state, step=step, relaxed=point is not start)
                return _accept_proof(state, after, left_out + gap)
            if after.value < start.value - allowed:
                return (yield from self._measure_point(state, theta, state.precise))
            if not provable:
                break
            relaxed = (*objective.row_loss.relaxed, step.change)
            objective = replace(whole, row_loss=replace(whole.row_loss, relaxed=relaxed))
            before = point
            point = yield from objective.at(start.theta, self._curvature(step, state.precise))
            state = replace(state, passes=state.passes + 1)
            if np.array_equal(point.gradient, before.gradient):
                break
            step = newton_step(objective, point)
        return state

    def _has_settled(self, state: NewtonState) -> bool:
        decrement, value = state.step.decrement, state.point.value
        if self.cheap and decrement > EPSILON * value:
            decrement = max(decrement, state.earlier[-1][1] if state.earlier else np.inf)
        return decrement / 2 <= max(self.tol, EPSILON) * value

    @staticmethod
    def _is_stuck(state: NewtonState) -> bool:
        record = np.array([*state.earlier, (state.point.value, state.step.decrement)])
        return bool(record.argmin(axis=0).max() < len(record) - PATIENCE)

    def _can_refine(self, state: NewtonState) -> bool:
        return not state.precise and len(self.columns) > 0

    def _curvature(self, step: Step, precise: bool) -> Curvature:
        """A far row drags the plain mean away from the others, so the centre follows curvature."""
        centre = step.hessian.mean() if self.objective.free[0] else step.hessian.centre
        return exact_curvature(self.columns, centre, step.change.shape[1], precise)


def _accept_proof(state: NewtonState, after: Point, gap: float) -> NewtonState:
    """The proved state, moved by its last step unless that does harm beyond rounding."""
    point = after if after.value <= state.point.value * (1 + QR_NOISE) else state.point
    gap = max(gap + point.value - state.point.value, 0.0)
    entry = {"passes": state.passes, "objective": point.value, "gap": gap}
    history = [*state.history[:-1], entry]
    return replace(state, point=point, gap=gap, history=history, outcome="converged")
