"""The step to the minimum of the quadratic model, with the penalty.

With an L1 term that is a lasso (Lee, Sun and Saunders, proximal Newton).
"""

from dataclasses import dataclass

import numpy as np

from stream_clf.kernels.gradients import descend_lasso
from stream_clf.kernels.rows import Array
from stream_clf.solvers.cholesky import Cholesky
from stream_clf.solvers.smooth.curvature import GRAM_NOISE
from stream_clf.solvers.smooth.hessian import Hessian
from stream_clf.solvers.smooth.objective import Objective, Point, least_subgradient, shrunk
from stream_clf.stats.covariance import EPSILON


@dataclass(frozen=True)
class Step:
    """A `change` of theta, in the terms that the Hessian covers.

    Attributes
    ----------
    hessian, factor
        With the L2 term. With an L1 term the factor covers the weights that are not 0.
    decrement
        Minus the slope along the step, which is about twice the decrease that it promises.
    curvature
        The second derivative along the step.
    implied
        The loss's gradient in those terms after the step, according to the model.
    inaccurate
        The step goes in a direction whose curvature is not far above rounding error.
    """

    change: Array
    hessian: Hessian
    factor: Cholesky
    decrement: float
    curvature: float
    implied: Array
    inaccurate: bool


def newton_step(objective: Objective, point: Point, earlier: Step | None = None) -> Step:
    """The step from the point's own Hessian, or if it has none, from that of an `earlier` step."""
    n_scores, factor = point.theta.shape[1], None
    if point.curvature is None:
        assert earlier is not None
        hessian, factor = earlier.hessian, earlier.factor
    else:
        hessian = point.curvature.plus(np.repeat(objective.l2[point.curvature.terms], n_scores))
    terms = hessian.terms
    theta, gradient = point.theta[terms].ravel(), hessian.centred(point.gradient)
    l1 = np.repeat(objective.l1 * (terms > 0), n_scores)
    l2, free = objective.l2[terms].repeat(n_scores), objective.free[terms].repeat(n_scores)
    if n_scores > 1:  # without a penalty only differences count, so the first class stays put
        free[::n_scores] &= (l1 + l2)[::n_scores] > 0

    if objective.l1:
        step, factor = _lasso(hessian, gradient, theta, l1, free)
    else:
        factorise = hessian.factor if objective.unpenalised else hessian.damped_factor
        factor = factor or factorise(free)
        step = -factor.solve(gradient)
    decrement = max(-float(gradient @ step + l1 @ (np.abs(theta + step) - np.abs(theta))), 0.0)

    # What is left of the subgradient is 0 in exact arithmetic, unless the factor missed something.
    slopes = _slopes_after(step, hessian, factor, gradient, l1 * np.sign(theta + step))
    missed = least_subgradient(slopes, theta + step, l1) * free
    missed[factor.kept] = -(factor.damping**2 * step)[factor.kept]
    missed = shrunk(missed, _gradient_noise(objective, hessian, factor))
    subgradient = np.where(theta + step == 0, np.clip(slopes, -l1, l1), -l1 * np.sign(theta + step))
    implied = (subgradient + missed - l2 * (theta + step)).reshape(-1, n_scores)

    rounding = float(np.square(hessian.noise * step).sum())
    inaccurate = 100 * rounding > decrement + EPSILON * point.value
    change = hessian.uncentred(step, point.theta)
    return Step(change, hessian, factor, decrement, hessian.square(step), implied, inaccurate)


def _slopes_after(
    step: Array, hessian: Hessian, factor: Cholesky, gradient: Array, of_l1: Array
) -> Array:
    """The model's gradient after the step, less what the rounding of the step itself adds."""
    slopes = gradient + hessian.times(step)
    refined: Array = slopes - hessian.times(factor.solve(slopes + of_l1))
    return refined


def _gradient_noise(objective: Objective, hessian: Hessian, factor: Cholesky) -> Array:
    """How much the gradient would change if every value of X were rounded again.

    A plain sum adds an error that grows with the number of rows.
    """
    weight = objective.row_weight**0.5 if hessian.is_root else hessian.lengths[0]
    noise: Array = 8 * EPSILON * weight * hessian.uncentred_lengths
    noise[factor.aliased] = noise @ np.abs(factor.null)
    return noise


def _lasso(
    hessian: Hessian, gradient: Array, theta: Array, l1: Array, free: Array
) -> tuple[Array, Cholesky]:
    """An active-set method, which nearly parallel columns do not slow (Osborne and others).

    Coordinate descent first finds most of the weights that are 0, for the cost of a factorisation.
    """
    target = theta.copy()
    if not hessian.is_root:
        descend_lasso(hessian.matrix, np.where(free, l1, np.inf), target, gradient.copy())
    step, signs = target - theta, np.sign(target) * (l1 > 0)
    seen = set()
    while True:
        active = free & ((signs != 0) | (l1 == 0))
        factor = hessian.damped_factor(active)
        move = -factor.solve(gradient + l1 * signs + hessian.times(step))
        if _follow(move, factor, theta, step, signs):
            continue
        slopes = _slopes_after(step, hessian, factor, gradient, l1 * signs)
        entering = free & ~active & (np.abs(slopes) > l1)
        if not entering.any() or signs.tobytes() in seen:  # only rounding can lead in a circle
            return step, factor
        seen.add(signs.tobytes())
        signs[entering] = -np.sign(slopes[entering])


def _follow(move: Array, factor: Cholesky, theta: Array, step: Array, signs: Array) -> bool:
    """Add `move` to `step`, holding each weight that reaches 0 there. Returns whether any did.

    A held weight is a constraint, which bends the rest of the move and needs no new factor.
    """
    held = np.empty((0, len(move)))
    stopped: list[int] = []
    while True:
        shrinking = np.flatnonzero(move * signs < 0)
        lengths = np.abs((theta + step)[shrinking] / move[shrinking])
        if lengths.min(initial=np.inf) > 1:
            step += move
            return bool(stopped)
        length, j = lengths.min(), shrinking[lengths.argmin()]
        step += length * move
        step[j], signs[j] = -theta[j], 0.0
        stopped.append(int(j))
        alone = factor.solve(1.0 * (np.arange(len(move)) == j))
        response = alone - held[:, j] @ held
        if not response[j] > GRAM_NOISE * alone[j]:  # rounding has taken over
            return True
        held = np.vstack([held, response / np.sqrt(response[j])])
        move = (1 - length) * (move - response * move[j] / response[j])
        move[stopped] = 0.0
