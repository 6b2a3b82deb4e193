"""The SVM by Newton's method on ever sharper approximations of the hinge.

That gives a start for the working set. It also solves and proves problems whose dual values float64
cannot hold accurately enough, because columns or rows of very large values multiply their errors.
"""

import functools
from dataclasses import replace

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Listing, Plan, summarise
from stream_clf.kernels.losses import Loss, RoundedHinge, SoftHinge
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.smooth.design import scores_of
from stream_clf.solvers.smooth.newton import Newton
from stream_clf.solvers.smooth.objective import Objective, RowLoss
from stream_clf.solvers.smooth.row_terms import RowTerms
from stream_clf.solvers.svm.certificate import DualProblem, DualState
from stream_clf.stats.covariance import EPSILON

_SHARPER = 4.0
_WIDTHS = [_SHARPER**-power for power in range(12)]


def rounded_start(
    svm: DualProblem, state: DualState, weight: float, checkpoint: Checkpoint
) -> Plan[DualState]:
    """Sharpen the rounded hinge until the rows in its bend fit a working set of this `weight`."""
    theta = np.zeros((len(state.w) + 1, 1))
    for width in _WIDTHS:
        # At 0 every margin is 0, which a bend of width 2 reaches with room to spare.
        loss = RoundedHinge(2 * width)
        newton = replace(_newton(svm, loss), tol=1e-3 * width**2, max_iter=20, proves=False)
        found = yield from newton.minimise(theta, checkpoint / width)
        theta, state = found.point.theta, replace(state, passes=state.passes + found.passes)
        weight_in_bend = found.step.hessian.lengths[0] ** 2 * 2 * loss.width
        if weight_in_bend <= weight / 4:
            break
    state, _ = yield from _with_duals(svm, state, loss, theta)
    return state


def soft_path(svm: DualProblem, state: DualState, checkpoint: Checkpoint) -> Plan[DualState]:
    """Improve on a state that has stalled, if possible."""
    theta, passes = np.zeros((len(state.w) + 1, 1)), state.passes
    upper, lower = np.inf, 0.0
    for width in _WIDTHS:
        newton = _newton(svm, SoftHinge(width))
        found = yield from newton.minimise(theta, checkpoint / width)
        theta, passes = found.point.theta, passes + found.passes
        lower = max(lower, hinge_lower_bound(found.point.value - found.gap, upper, _SHARPER))
        upper = found.point.value
        if upper - lower <= svm.tol * upper:
            break
    new, hinge = yield from _with_duals(svm, replace(state, passes=passes), SoftHinge(width), theta)
    primal = float(new.w @ new.w / 2 + svm.C * hinge)
    gap = max(1 - svm.C * lower / primal, 0.0)
    if state.gap <= gap:
        return state
    history = [*state.history, {"passes": new.passes, "objective": primal, "gap": gap}]
    return replace(
        new, gap=gap, history=history, outcome="converged" if gap <= svm.tol else "stalled"
    )


def hinge_lower_bound(least: float, upper: float, sharper: float) -> float:
    """From a lower bound at one width, and an `upper` one at a width `sharper` times as large.

    The soft problem's minimum is convex in the width, and at width 0 it is the SVM's. So there it
    is above the line through those two bounds.
    """
    return least - (upper - least) / (sharper - 1)


def _newton(svm: DualProblem, loss: Loss) -> Newton:
    """Newton's method for the SVM's objective divided by C, with this loss for the hinge."""
    columns = np.arange(len(svm.centre))
    l2 = np.append(0.0, np.full(len(columns), 1 / svm.C))
    free = np.arange(len(l2)) >= (not svm.fit_intercept)
    objective = Objective(RowLoss(loss), l2, 0.0, free)
    return Newton(objective, columns, svm.centre, svm.tol / 10, svm.max_iter)


def _with_duals(
    svm: DualProblem, state: DualState, loss: Loss, theta: Array
) -> Plan[tuple[DualState, float]]:
    """The state at `theta`, with the dual values that the loss implies; and the total hinge."""
    found = yield from summarise(Listing(functools.partial(_slopes, loss, theta)), "dual values")
    duals, w = np.zeros(len(state.duals)), theta[1:, 0]
    for ids, slopes, _ in found:
        duals[ids] = svm.C * slopes
    intercept = float(theta[0, 0] + svm.centre @ w)
    state = replace(state, duals=duals, w=w, intercept=intercept, passes=state.passes + 1)
    return state, sum(hinge for _, _, hinge in found)


def _slopes(loss: Loss, theta: Array, chunk: Chunk) -> tuple[Array, Array, float]:
    """The ids of the rows with a slope, its size, and the total hinge loss."""
    scores = scores_of(chunk.rows, theta, precise=isinstance(loss, SoftHinge))
    weights = chunk.row_weights
    slopes = np.abs(RowTerms.of(loss, scores, chunk.labels, weights).slopes[:, 0])
    some = np.flatnonzero(slopes > EPSILON * weights)
    hinge = weights @ np.maximum(1 - scores[:, 0] * (2.0 * chunk.labels - 1), 0)
    return chunk.ids[some], slopes[some], float(hinge)
