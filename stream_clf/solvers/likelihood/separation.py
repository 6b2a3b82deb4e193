"""Separation: without a penalty, the maximum likelihood may lie at infinity.

It is complete if a hyperplane puts every row on the side of its class, and quasi-complete if some
rows lie on that plane. Then the other rows end with next to no loss, and without them the Hessian
is singular in the direction that separates them. Aliased columns make it singular too, but change
no row's score.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.labels.classes import listed
from stream_clf.engine.plan import Plan, summarise, viewed
from stream_clf.kernels.columns import dense_tiles
from stream_clf.kernels.rows import Array
from stream_clf.solvers.cholesky import Cholesky
from stream_clf.solvers.column_statistics import LogSizesOf
from stream_clf.solvers.outcome import Outcome
from stream_clf.solvers.smooth.curvature import GRAM_NOISE
from stream_clf.solvers.smooth.duality import PROVED
from stream_clf.solvers.smooth.hessian import Hessian, exact_curvature
from stream_clf.solvers.smooth.newton import NewtonState
from stream_clf.solvers.smooth.objective import NO_LOSS, Objective, Point
from stream_clf.solvers.solution import Solution


class Diagnosis(NamedTuple):
    """`theta` has its aliased terms at 0. The masks are shaped like it."""

    theta: Array
    aliased: Array
    separated: Array
    outcome: Outcome | None


def diagnose(objective: Objective, state: NewtonState) -> Plan[Diagnosis]:
    """Find out why an unpenalised fit's last Hessian is singular, if it is."""
    hessian, factor, theta = state.step.hessian, state.step.factor, state.point.theta
    objective = objective.with_precision(state.precise)
    free, singular = _mask(theta, factor.kept, factor.aliased), _mask(theta, factor.aliased)
    suspect = singular.any() and (state.relaxed or state.precise)
    if state.outcome != "separated" and not suspect:
        moved = yield from _without_aliased(objective, state.point, hessian, factor)
        if moved is not None:
            return Diagnosis(moved, singular, _mask(theta), state.outcome)

    # At 0 every row has curvature, so only truly aliased columns make the Hessian singular.
    design = yield from _equilibrated_hessian(objective, hessian, np.zeros_like(theta))
    of_design = design.factor(free.ravel())
    aliased = _mask(theta, of_design.aliased)
    moved = yield from _without_aliased(objective, state.point, design, of_design)
    theta = theta if moved is None else moved
    if state.outcome == "separated":
        return Diagnosis(theta, aliased, free & ~aliased, "separated")
    separated, lengths = _mask(theta), design.uncentred_lengths.reshape(theta.shape)
    for direction in hessian.factor((free & ~aliased).ravel()).null.T:
        effects = np.abs(hessian.uncentred(direction, theta)) * lengths
        separated |= effects > GRAM_NOISE * effects.max()
    if not separated.any() or state.outcome == "max_iter":
        return Diagnosis(theta, aliased, _mask(theta), state.outcome)
    if state.precise and not state.relaxed:
        scaled = yield from _equilibrated_hessian(objective, hessian, state.point.theta)
        if not len(scaled.factor((free & ~aliased).ravel()).aliased):
            # Far rows hid a direction in which the others may have something to gain.
            return Diagnosis(theta, aliased, _mask(theta), "stalled")
    return Diagnosis(theta, aliased, separated, "separated")


def _equilibrated_hessian(objective: Objective, like: Hessian, theta: Array) -> Plan[Hessian]:
    """Scaling rows changes no rank, so where digits are short, far rows are first scaled down."""
    centre = like.centre * (not like.is_root)
    curvature = exact_curvature(like.columns, centre, theta.shape[1], like.is_root)
    plan = objective.at(theta, curvature)
    if like.is_root:
        logs, counts = yield from summarise(LogSizesOf(len(theta) - 1), "column statistics")
        plan = viewed(plan, functools.partial(_equilibrated, np.exp(logs / np.maximum(counts, 1))))
    hessian: Hessian = (yield from plan).curvature
    return hessian


def _equilibrated(sizes: Array, chunk: Chunk) -> Chunk:
    squares = [np.square(tile / sizes).sum(axis=1) for _, tile in dense_tiles(chunk.rows)]
    return replace(chunk, weights=chunk.row_weights / (1 + np.concatenate(squares)))


def _mask(theta: Array, *positions: Array) -> Array:
    mask = np.zeros(theta.shape, bool)
    for each in positions:
        mask.flat[each] = True
    return mask


def _without_aliased(
    objective: Objective, point: Point, hessian: Hessian, factor: Cholesky
) -> Plan[Array | None]:
    """Move the effect of aliased terms to the terms that they repeat, unless that costs loss."""
    theta = point.theta - point.theta[:, :1] * (point.theta.shape[1] > 1)
    amounts = theta.flat[factor.aliased]
    if not amounts.any():
        return point.theta
    moved = objective.normalised(theta - hessian.uncentred(factor.null @ amounts, theta))
    return moved if (yield from objective.at(moved)).loss <= point.loss * (1 + PROVED) else None


def describe(estimates: Sequence[Solution], term_names: Callable[[], Array]) -> str:
    """What follows "the classes are perfectly separated": the kind, and the terms that do it."""
    separated = [estimate for estimate in estimates if estimate.outcome == "separated"]
    if all(-e.inference.log_likelihood < NO_LOSS * e.statistics.row_weight for e in separated):
        return " (complete separation)"
    masks = [e.inference.separated for e in separated if e.inference.separated is not None]
    if not masks or not (terms := np.hstack(masks).any(axis=1)).any():
        return ""
    return f" in some rows (quasi-complete separation), by {listed(term_names()[terms])}"
