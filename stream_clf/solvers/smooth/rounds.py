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
from stream_clf.solvers.smooth.lbfgs import Lbfgs, LbfgsState
from stream_clf.solvers.smooth.newton import Newton, NewtonState
from stream_clf.solvers.smooth.objective import Point

MOST_ITERATIONS = 200  # a method that takes longer hands over to another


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
        """`theta` is in the columns' own units. A result without an outcome is not yet final."""
        theta, least = self.newton.objective.normalised(theta), np.inf
        while True:
            checkpoint /= "round"
            descended = yield from self._descend(theta, checkpoint / "lbfgs")
            found = self._judge_descent(descended)
            if found.outcome is None:
                proof = yield from self._prove(descended, checkpoint / "newton")
                found = self._judge_proof(proof, least)
            if found.outcome:
                return found
            theta, least = found.point.theta, found.point.value
            self._precondition_by(proof)

    def _descend(self, theta: Array, checkpoint: Checkpoint) -> Plan[LbfgsState]:
        """L-BFGS works about the centre."""
        most = min(self._left, MOST_ITERATIONS) if self.exact.can_prove else self._left
        lbfgs = replace(self.lbfgs, max_iter=most, is_ready=self.exact.is_ready)
        state = yield from lbfgs.minimise(in_own_units(theta, -self.newton.centre), checkpoint)
        self._record(state)
        return state

    def _judge_descent(self, state: LbfgsState) -> Minimum:
        """It is final if Newton's method has nothing to add."""
        objective, point = self.newton.objective, _uncentred(state.point, self.newton.centre)
        gap = point.value  # the gradient bounds nothing where there is an intercept
        if not objective.free[0]:
            gap = gradient_gap(objective, point, np.arange(1, len(point.theta)))
        proved = state.outcome == "converged" and gap <= allowed_gap(self.lbfgs.tol, point)
        spent = state.outcome == "max_iter" and not self._left
        outcome = state.outcome
        if not (outcome == "separated" or spent or (proved and not self.newton.cheap)):
            outcome = None if self.exact.can_prove else "unproved"
        point = replace(point, theta=objective.normalised(point.theta))
        return Minimum(point, self.history, outcome, gap)

    def _prove(self, descended: LbfgsState, checkpoint: Checkpoint) -> Plan[NewtonState]:
        if not self.newton.cheap:
            columns = self.exact.choose(descended.point, descended.outcome == "converged")
            self.newton = replace(self.newton, columns=columns)
            self.exact = replace(self.exact, taken=columns)
        point = _uncentred(descended.point, self.newton.centre)
        state = yield from replace(self.newton, max_iter=self._left).go_on_from(point, checkpoint)
        self._record(state)
        return state

    def _judge_proof(self, proof: NewtonState, least: float) -> Minimum:
        """Another round may help while each goes below the `least` value of those before."""
        found = Minimum(proof.point, self.history, proof.outcome, proof.gap)
        if len(self.newton.columns) == len(self.newton.centre):
            return replace(found, newton=proof)
        if proof.gap <= allowed_gap(self.lbfgs.tol, proof.point):
            return found
        if not self._left:
            return replace(found, outcome="max_iter")
        return replace(found, outcome="stalled" if proof.point.value >= least else None)

    def _precondition_by(self, proof: NewtonState) -> None:
        """L-BFGS takes over the centre, the precision and the factor of Newton's method."""
        centre = self.newton.centre.copy()
        centre[self.newton.columns] = proof.step.hessian.centre
        objective = replace(self.newton.objective.with_precision(proof.precise), centre=centre)
        self.lbfgs = replace(self.lbfgs, objective=objective, exact=proof.step, warm=True)
        self.newton = replace(self.newton, centre=centre)

    def _record(self, state: LbfgsState | NewtonState) -> None:
        self.history = (self.history + later(state.history, self.passes))[-self.max_iter :]
        self.passes += state.passes

    @property
    def _left(self) -> int:
        return self.max_iter - len(self.history)


def _uncentred(point: Point, centre: Array) -> Point:
    gradient = point.gradient + np.outer(np.append(0, centre), point.gradient[0])
    return replace(point, theta=in_own_units(point.theta, centre), gradient=gradient)
