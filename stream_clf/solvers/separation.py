"""Separation: without a penalty, the maximum likelihood may lie at infinity.

It is complete if a hyperplane puts every row on the side of its class, and quasi-complete if some
rows lie on that plane. Losses are compared with `row_weight`, the weight of an average row.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from stream_clf.data.labels.classes import listed
from stream_clf.engine.plan import Plan
from stream_clf.kernels.rows import Array
from stream_clf.solvers.cholesky import Cholesky
from stream_clf.solvers.inference import in_own_units

if TYPE_CHECKING:
    from stream_clf.solvers.likelihood import Estimate
    from stream_clf.solvers.smooth.newton import Newton, NewtonState

MOVING = 0.03  # a step that changes some score by more has not settled
NO_GAIN = 1e-4  # in units of one row's weight
# One far outlier looks like separation until it is fitted to about 1 / its distance.
_NO_GAIN_IF_CHEAP = 1e-9
# Separation drains a column's variance, and so magnifies the rounding in the share of it that the
# other columns leave unexplained.
_STILL_ALIASED = 1e-5
_UNBOUNDED_VARIANCE = 1e4  # of a score that only separated rows inform


def is_complete(loss: float, row_weight: float) -> bool:
    """Whether the loss is too small for any row to be on the wrong side."""
    return loss < 0.01 * row_weight


def nothing_to_gain(loss: float, row_weight: float) -> bool:
    """Whether a solver without a Hessian should stop, and report complete separation."""
    return loss < NO_GAIN * row_weight


def diverges(newton: "Newton", old: "NewtonState", new: "NewtonState") -> bool:
    """Whether Newton steps keep moving some score while they gain next to nothing."""
    no_gain = (_NO_GAIN_IF_CHEAP if newton.cheap else NO_GAIN) * newton.row_weight
    return new.movement > 0.7 * old.movement and old.gap <= no_gain


def refactored(earlier: Cholesky, hessian: Array, free: Array) -> Cholesky:
    """The factor of the next Hessian, in which an aliased column needs more to come back."""
    thresholds = np.full(len(hessian), _STILL_ALIASED)
    thresholds[earlier.kept] = Cholesky.ALIASED
    return Cholesky.of(hessian, free, thresholds)


def diagnose(
    newton: "Newton", state: "NewtonState", theta: Array, errors: Array
) -> Plan[tuple[Array, Array, Array]]:
    """Of an unpenalised fit: `theta` with its aliased terms at 0, those, and the separated ones."""
    objective, factor = newton.objective, state.factor
    assert factor is not None and newton.max_abs is not None
    aliased = objective.free.copy()
    aliased.flat[factor.kept] = False
    separated = np.zeros_like(aliased)
    if state.outcome == "separated":
        moves = np.abs(in_own_units(state.step, objective.centre)) * newton.max_abs[:, None]
        separated = moves > 0.01 * state.movement / len(moves)
        if is_complete(state.point.loss, newton.row_weight):
            separated = objective.free.copy()
    if theta[aliased].any():
        # Move their effect to the columns that they repeat. If that changes the loss, they only
        # look aliased, because the rows in which they differ are predicted perfectly.
        moved = factor.solve(state.hessian @ (theta * aliased).ravel()).reshape(theta.shape)
        point = yield from objective.at(theta * ~aliased + moved)
        if point.loss <= state.point.loss * (1 + 1e-9):
            theta = point.theta
        else:
            separated |= aliased & (theta != 0)
            aliased &= ~separated
    if state.outcome == "separated" or separated.any():
        # A level that diverges along with its reference level does not move, but has no bound.
        variances = (errors * newton.max_abs[:, None]) ** 2 * newton.row_weight
        separated[1:] |= variances[1:] > _UNBOUNDED_VARIANCE
    return theta, aliased, separated


def describe(estimates: Sequence["Estimate"], term_names: Callable[[], Array]) -> str:
    """What follows "the classes are perfectly separated": the kind, and the terms that do it."""
    separated = [estimate for estimate in estimates if estimate.outcome == "separated"]
    if all(is_complete(-e.inference.log_likelihood, e.statistics.row_weight) for e in separated):
        return " (complete separation)"
    masks = [e.inference.separated for e in separated if e.inference.separated is not None]
    if not masks or not (terms := np.hstack(masks).any(axis=1)).any():
        return ""
    return f" in some rows (quasi-complete separation), by {listed(term_names()[terms])}"
