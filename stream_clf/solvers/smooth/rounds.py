"""L-BFGS, with Newton's method on a few columns to prove its result.

In a round, L-BFGS descends. Newton's method then takes the `ExactColumns`, and its step gives the
dual values of a proof. On ordinary data that is the intercept alone, and one round is enough.
Otherwise L-BFGS goes on, with Newton's factor as part of its preconditioner.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from stream_clf.engine.plan import Plan
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.outcome import History, Outcome, later
from stream_clf.solvers.smooth.design import in_own_units
from stream_clf.solvers.smooth.duality import allowed_gap
from stream_clf.solvers.smooth.exact_columns import ExactColumns, gradient_gap
from stream_clf.solvers.smooth.lbfgs import NEAR, Lbfgs, LbfgsState
from stream_clf.solvers.smooth.newton import Newton, NewtonState
from stream_clf.solvers.smooth.objective import Point
from stream_clf.solvers.thresholds import MOST_ITERATIONS


@dataclass(frozen=True)
class Minimum:
    """`point` is in the columns' own units. `newton` is the last state, if it covers all terms."""

    point: Point
    history: History
    outcome: Outcome | None
    gap: float
    newton: NewtonState | None = None


@dataclass
class Rounds:
    """The methods change from round to round, and share `max_iter`.

    A `cheap` Newton's method takes all columns, proved or not, for the standard errors.
    """

    lbfgs: Lbfgs
    newton: Newton
    exact: ExactColumns
    max_iter: int
    history: History = field(default_factory=list)
    passes: int = 0

    def minimise(self, theta: Array, checkpoint: Checkpoint) -> Plan[Minimum]:
        """`theta` is in the columns' own units."""
        theta, previous_value = self.newton.objective.normalised(theta), np.inf
        while True:
            descended = yield from self._descend(theta, checkpoint / "lbfgs")
            point = _uncentred(descended.point, self.newton.centre)
            if found := self._judge_descent(descended.outcome, point):
                return found
            self._choose_columns(descended)
            # A fit that resumes with other memory may choose others, and then no later state holds.
            checkpoint /= hash(tuple(self.newton.columns.tolist()))
            newton = replace(self.newton, max_iter=self._left)
            proof = yield from newton.go_on_from(point, checkpoint / "newton")
            self._record(proof)
            if found := self._judge_proof(proof, previous_value):
                return found
            theta, previous_value = proof.point.theta, proof.point.value
            self._precondition_by(proof)

    def _descend(self, theta: Array, checkpoint: Checkpoint) -> Plan[LbfgsState]:
        """L-BFGS works about the centre."""
        most = min(self._left, MOST_ITERATIONS) if self.exact.can_prove else self._left
        lbfgs = replace(self.lbfgs, max_iter=most, is_ready=self.exact.is_ready)
        state = yield from lbfgs.minimise(in_own_units(theta, -self.newton.centre), checkpoint)
        self._record(state)
        return state

    def _judge_descent(self, outcome: Outcome | None, point: Point) -> Minimum | None:
        """The result, if Newton's method has nothing to add."""
        objective = self.newton.objective
        gap = point.value  # the gradient bounds nothing where there is an intercept
        if not objective.free[0]:
            gap = gradient_gap(objective, point, np.arange(1, len(point.theta)))
        proved = outcome == "converged" and gap <= allowed_gap(self.newton.tol, point)
        point = replace(point, theta=objective.normalised(point.theta))
        found = Minimum(point, self.history, outcome, gap)
        if outcome == "separated" or (outcome == "max_iter" and not self._left):
            return found
        if proved and not self.newton.cheap:
            return found
        return None if self.exact.can_prove else replace(found, outcome="unproved")

    def _choose_columns(self, descended: LbfgsState) -> None:
        if not self.newton.cheap:
            columns = self.exact.choose(descended.point, descended.outcome == "converged")
            if len(columns) == len(self.newton.columns):
                # If this proof fails, the two methods undo each other, and L-BFGS must go further.
                self.lbfgs = replace(self.lbfgs, tol=self.lbfgs.tol / NEAR)
            self.newton = replace(self.newton, columns=columns)
            self.exact = replace(self.exact, taken=columns)

    def _judge_proof(self, proof: NewtonState, previous_value: float) -> Minimum | None:
        """The result, unless another round may help, as it may while each lowers the objective."""
        found = Minimum(proof.point, self.history, proof.outcome, proof.gap)
        if len(self.newton.columns) == len(self.newton.centre):
            return replace(found, newton=proof)
        if proof.gap <= allowed_gap(self.newton.tol, proof.point):
            return found
        if not self._left:
            return replace(found, outcome="max_iter")
        return replace(found, outcome="stalled") if proof.point.value >= previous_value else None

    def _precondition_by(self, proof: NewtonState) -> None:
        """L-BFGS takes over the centre, the precision and the factor of Newton's method."""
        centre = self.newton.centre.copy()
        centre[self.newton.columns] = proof.step.hessian.centre
        objective = replace(self.newton.objective.with_precision(proof.precise), centre=centre)
        self.lbfgs = replace(self.lbfgs, objective=objective, newton_step=proof.step)
        self.newton = replace(self.newton, centre=centre)

    def _record(self, state: LbfgsState | NewtonState) -> None:
        history = self.history + later(state.history, self.passes)
        self.history = history[max(len(history) - self.max_iter, 0) :]  # a proof may add a step
        self.passes += state.passes

    @property
    def _left(self) -> int:
        return self.max_iter - len(self.history)


def _uncentred(point: Point, centre: Array) -> Point:
    gradient = point.gradient + np.outer(np.append(0, centre), point.gradient[0])
    return replace(point, theta=in_own_units(point.theta, centre), gradient=gradient)
