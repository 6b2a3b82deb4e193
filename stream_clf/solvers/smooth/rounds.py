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

ROUND_ITERATIONS = 200  # L-BFGS that takes longer hands over to Newton's method


@dataclass(frozen=True)
class Minimum:
    """`point` is in the columns' own units. `newton` is the last state, if it covers all terms."""

    point: Point
    history: History
    outcome: Outcome | None
    gap: float
    newton: NewtonState | None = None


@dataclass
class _Log:
    """The iterations of both methods, which share `max_iter`."""

    max_iter: int
    history: History = field(default_factory=list)
    passes: int = 0

    @property
    def iterations_left(self) -> int:
        return self.max_iter - len(self.history)

    def add(self, state: LbfgsState | NewtonState) -> None:
        self.history = (self.history + later(state.history, self.passes))[-self.max_iter :]
        self.passes += state.passes


def minimise_and_prove(
    lbfgs: Lbfgs, newton: Newton, most_columns: int, theta: Array, checkpoint: Checkpoint
) -> Plan[Minimum]:
    """`theta` is in the columns' own units. A `cheap` Newton's method always takes them all."""
    objective, log, least = newton.objective, _Log(lbfgs.max_iter), np.inf
    exact, theta = ExactColumns(objective, lbfgs.tol, most_columns), objective.normalised(theta)
    while True:
        checkpoint /= "round"
        length = ROUND_ITERATIONS if exact.can_prove else log.max_iter
        lbfgs = replace(lbfgs, max_iter=min(log.iterations_left, length), is_ready=exact.is_ready)
        centred = in_own_units(theta, -newton.centre)
        descended = yield from lbfgs.minimise(centred, checkpoint / "lbfgs")
        log.add(descended)
        point = _uncentred(descended.point, newton.centre)
        gap = point.value  # the gradient bounds nothing where there is an intercept
        if not objective.free[0]:
            gap = gradient_gap(objective, point, np.arange(1, len(theta)))
        proved = gap <= allowed_gap(lbfgs.tol, point) and not newton.cheap
        if outcome := _final_outcome(descended.outcome, proved, exact.can_prove, log):
            point = replace(point, theta=objective.normalised(point.theta))
            return Minimum(point, log.history, outcome, gap)

        if not newton.cheap:
            columns = exact.choose(descended.point, descended.outcome == "converged")
            newton, exact = replace(newton, columns=columns), replace(exact, taken=columns)
        newton = replace(newton, max_iter=log.iterations_left)
        proof = yield from newton.go_on_from(point, checkpoint / "newton")
        log.add(proof)
        found = Minimum(proof.point, log.history, proof.outcome, proof.gap)
        if len(newton.columns) == len(newton.centre):
            return replace(found, newton=proof)
        if proof.gap <= allowed_gap(lbfgs.tol, proof.point):
            return found
        if not log.iterations_left or proof.point.value >= least:
            return replace(found, outcome="stalled" if log.iterations_left else "max_iter")

        theta, least = proof.point.theta, proof.point.value
        lbfgs, newton = _prepare_next_round(lbfgs, newton, proof)


def _final_outcome(
    of_lbfgs: Outcome | None, proved: bool, can_prove: bool, log: _Log
) -> Outcome | None:
    """The outcome, if Newton's method has nothing to add."""
    if of_lbfgs == "separated" or (of_lbfgs == "max_iter" and not log.iterations_left):
        return of_lbfgs
    if of_lbfgs == "converged" and proved:
        return "converged"
    return None if can_prove else "unproved"


def _prepare_next_round(lbfgs: Lbfgs, newton: Newton, proof: NewtonState) -> tuple[Lbfgs, Newton]:
    """L-BFGS takes over the centre, the precision and the factor of Newton's method."""
    centre = newton.centre.copy()
    centre[newton.columns] = proof.step.hessian.centre
    objective = replace(newton.objective.with_precision(proof.precise), centre=centre)
    lbfgs = replace(lbfgs, objective=objective, exact=proof.step, warm=True)
    return lbfgs, replace(newton, centre=centre)


def _uncentred(point: Point, centre: Array) -> Point:
    gradient = point.gradient + np.outer(np.append(0, centre), point.gradient[0])
    return replace(point, theta=in_own_units(point.theta, centre), gradient=gradient)
