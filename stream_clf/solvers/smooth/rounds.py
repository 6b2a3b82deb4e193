"""L-BFGS, with Newton's method on a few columns to prove its result.

The gradient alone bounds the gap in columns that the penalty keeps well-conditioned. It says
nothing of the intercept, and next to nothing of columns with large values. So Newton's method
takes those, and its step gives the dual values. On ordinary data that is the intercept alone, and
one round is enough. Otherwise L-BFGS goes on, with Newton's factor as part of its preconditioner.
"""

from dataclasses import dataclass, replace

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

_ROUND_ITERATIONS = 200  # L-BFGS that takes longer hands over to Newton's method


@dataclass(frozen=True)
class Solution:
    """`point` is in the columns' own units. `newton` is the last state, if it covers all terms."""

    point: Point
    history: History
    outcome: Outcome | None
    gap: float
    newton: NewtonState | None = None


def lbfgs_rounds(
    lbfgs: Lbfgs, newton: Newton, theta: Array, checkpoint: Checkpoint
) -> Plan[Solution]:
    """Newton's method always takes `newton.columns`. `theta` is in the columns' own units."""
    history: History = []
    passes, value, max_iter = 0, np.inf, lbfgs.max_iter
    lbfgs = replace(lbfgs, objective=replace(newton.objective, centre=newton.centre))
    theta = newton.objective.normalised(theta)
    while True:
        checkpoint /= "round"
        length = _ROUND_ITERATIONS if _provable(lbfgs) else max_iter
        lbfgs = replace(lbfgs, max_iter=min(max_iter - len(history), length))
        centred = np.vstack([theta[0] + newton.centre @ theta[1:], theta[1:]])
        state = yield from lbfgs.minimise(centred, checkpoint / "lbfgs")
        history, passes = history + later(state.history, passes), passes + state.passes
        point = _uncentred(state.point, newton.centre)
        gap = point.value if lbfgs.objective.free[0] else lbfgs.gradient_gap(point, whole=True)
        if outcome := _outcome_alone(lbfgs, state, gap, len(history) >= max_iter, newton.cheap):
            point = replace(point, theta=newton.objective.normalised(point.theta))
            return Solution(point, history, outcome, gap)

        columns = _exact_columns(lbfgs, state, newton.columns)
        newton = replace(newton, columns=columns, max_iter=max_iter - len(history))
        if len(columns) or point.curvature is None:
            found = yield from newton.minimise(point.theta, checkpoint / "newton")
        else:
            found = yield from newton.resume(point, checkpoint / "newton")
        history, passes = history + later(found.history, passes), passes + found.passes
        solution = Solution(found.point, history[-max_iter:], found.outcome, found.gap)
        if len(columns) == len(newton.centre):
            return replace(solution, newton=found)
        if found.gap <= allowed_gap(lbfgs.tol, found.point):
            return solution
        if len(history) >= max_iter:
            return replace(solution, outcome="max_iter")
        if found.point.value >= value:
            return replace(solution, outcome="stalled")

        theta, value, centre = found.point.theta, found.point.value, newton.centre.copy()
        centre[columns] = found.step.hessian.centre
        row_loss = replace(newton.objective.row_loss, precise=found.precise)
        objective = replace(newton.objective, centre=centre, row_loss=row_loss)
        lbfgs = replace(lbfgs, objective=objective, exact=found.step, warm=True)
        newton = replace(newton, centre=centre)


def _outcome_alone(
    lbfgs: Lbfgs, state: LbfgsState, gap: float, exhausted: bool, wants_hessian: bool
) -> Outcome | None:
    """The outcome, if Newton's method has nothing to add."""
    if state.outcome == "separated" or (state.outcome == "max_iter" and exhausted):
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
