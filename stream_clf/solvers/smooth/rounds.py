"""L-BFGS, with Newton's method on a few columns to prove its result.

The gradient alone bounds the gap in columns that the penalty keeps well-conditioned. It says
nothing of the intercept, and next to nothing of columns with large values. So Newton's method
takes those, and its step gives the dual values. On ordinary data that is the intercept alone, and
one round is enough. Otherwise L-BFGS goes on, with Newton's factor as part of its preconditioner.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from stream_clf.engine.plan import Plan
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.outcome import History, Outcome, later
from stream_clf.solvers.smooth.design import in_own_units
from stream_clf.solvers.smooth.duality import allowed_gap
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


def minimise_and_prove(
    lbfgs: Lbfgs, newton: Newton, theta: Array, checkpoint: Checkpoint
) -> Plan[Minimum]:
    """Newton's method always takes `newton.columns`. `theta` is in the columns' own units."""
    log, least = _Log(lbfgs.max_iter), np.inf
    lbfgs = replace(lbfgs, objective=replace(newton.objective, centre=newton.centre))
    theta = newton.objective.normalised(theta)
    while True:
        checkpoint /= "round"
        descended = yield from _descend(lbfgs, theta, log, checkpoint / "lbfgs")
        point = _uncentred(descended.point, newton.centre)
        gap = point.value if lbfgs.objective.free[0] else lbfgs.gradient_gap(point, whole=True)
        outcome = _outcome_of_lbfgs(lbfgs, descended, gap, log, newton.cheap)
        if outcome:
            point = replace(point, theta=newton.objective.normalised(point.theta))
            return Minimum(point, log.history, outcome, gap)

        newton = replace(newton, columns=_exact_columns(lbfgs, descended, newton.columns))
        proof = yield from _prove(newton, point, log, checkpoint / "newton")
        is_whole = len(newton.columns) == len(newton.centre)
        if is_whole or proof.gap <= allowed_gap(lbfgs.tol, proof.point):
            whole = proof if is_whole else None
            return Minimum(proof.point, log.history, proof.outcome, proof.gap, whole)
        if not log.iterations_left or proof.point.value >= least:
            outcome = "stalled" if log.iterations_left else "max_iter"
            return Minimum(proof.point, log.history, outcome, proof.gap)

        theta, least = proof.point.theta, proof.point.value
        lbfgs, newton = _prepare_next_round(lbfgs, newton, proof)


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


def _descend(lbfgs: Lbfgs, theta: Array, log: _Log, checkpoint: Checkpoint) -> Plan[LbfgsState]:
    """A round of L-BFGS, which works about the centre."""
    length = ROUND_ITERATIONS if _provable(lbfgs) else log.max_iter
    lbfgs = replace(lbfgs, max_iter=min(log.iterations_left, length))
    centred = np.vstack([theta[0] + lbfgs.objective.centre @ theta[1:], theta[1:]])
    state = yield from lbfgs.minimise(centred, checkpoint)
    log.add(state)
    return state


def _prove(newton: Newton, point: Point, log: _Log, checkpoint: Checkpoint) -> Plan[NewtonState]:
    """A round of Newton's method. For the intercepts alone, L-BFGS may have their Hessian."""
    newton = replace(newton, max_iter=log.iterations_left)
    if len(newton.columns) or point.curvature is None:
        state = yield from newton.minimise(point.theta, checkpoint)
    else:
        state = yield from newton.resume(point, checkpoint)
    log.add(state)
    return state


def _prepare_next_round(lbfgs: Lbfgs, newton: Newton, proof: NewtonState) -> tuple[Lbfgs, Newton]:
    """L-BFGS takes over the centre, the precision and the factor of Newton's method."""
    centre = newton.centre.copy()
    centre[newton.columns] = proof.step.hessian.centre
    row_loss = replace(newton.objective.row_loss, precise=proof.precise)
    objective = replace(newton.objective, centre=centre, row_loss=row_loss)
    lbfgs = replace(lbfgs, objective=objective, exact=proof.step, warm=True)
    return lbfgs, replace(newton, centre=centre)


def _outcome_of_lbfgs(
    lbfgs: Lbfgs, state: LbfgsState, gap: float, log: _Log, wants_hessian: bool
) -> Outcome | None:
    """The outcome, if Newton's method has nothing to add."""
    if state.outcome == "separated" or (state.outcome == "max_iter" and not log.iterations_left):
        return state.outcome
    proved = state.outcome == "converged" and gap <= allowed_gap(lbfgs.tol, state.point)
    if proved and not wants_hessian:
        return "converged"
    return None if _provable(lbfgs) else "unproved"


def _provable(lbfgs: Lbfgs) -> bool:
    """Whether there is room for the intercepts' Hessian, and without a penalty for all of it."""
    objective = lbfgs.objective
    return lbfgs.most_columns >= (len(objective.free) - 1 if objective.unpenalised else 0)


def _exact_columns(lbfgs: Lbfgs, state: LbfgsState, earlier: Array) -> Array:
    """The columns for Newton's method: those that spoil the bound, or then all, if all fit."""
    ranked, needed = lbfgs.unproved_columns(state.point)
    failed = state.outcome != "converged"
    if lbfgs.most_columns >= len(state.point.theta) - 1 and (needed or failed or lbfgs.exact):
        needed = len(ranked)
    elif failed or needed > lbfgs.spare_columns:
        needed = lbfgs.spare_columns
    added = ranked[:needed][~np.isin(ranked[:needed], earlier)]
    return np.sort(np.append(earlier, added)[: lbfgs.most_columns])


def _uncentred(point: Point, centre: Array) -> Point:
    gradient = point.gradient + np.outer(np.append(0, centre), point.gradient[0])
    return replace(point, theta=in_own_units(point.theta, centre), gradient=gradient)
