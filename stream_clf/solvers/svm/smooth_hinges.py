"""The SVM by way of ever sharper smooth hinges, each of which is minimised from the last.

Rounded hinges give a start for the working set. Soft ones solve and prove what dual values cannot:
rows or columns of very large values multiply their errors, and shorten the steps of dual ascent.
"""

import functools
from dataclasses import replace

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Listing, Plan, summarise
from stream_clf.kernels.losses import Loss, RoundedHinge, SoftHinge
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.column_statistics import ColumnStatistics
from stream_clf.solvers.likelihood.fit import Likelihood
from stream_clf.solvers.outcome import History, Outcome
from stream_clf.solvers.smooth.design import scores_of
from stream_clf.solvers.smooth.row_terms import RowTerms
from stream_clf.solvers.solution import Solution
from stream_clf.solvers.svm.working_set import DualState
from stream_clf.stats.covariance import EPSILON

_WIDTHS = [4.0**-power for power in range(12)]


def start_from_rounded_hinges(
    smooth: Likelihood, statistics: ColumnStatistics, n_working: int, checkpoint: Checkpoint
) -> Plan[DualState]:
    """Sharpen the hinge until the rows in its bend fit a working set of so many."""
    theta, passes = np.zeros((smooth.n_features + 1, 1)), 0
    for width in _WIDTHS:
        # At 0 every margin is 0, which a bend of width 2 reaches with room to spare.
        loss = RoundedHinge(2 * width)
        newton = replace(smooth, loss=loss, tol=1e-3 * width**2, max_iter=20).newton(statistics)
        found = yield from replace(newton, proves=False).minimise(theta, checkpoint / width)
        theta, passes = found.point.theta, passes + found.passes
        weight_in_bend = found.step.hessian.lengths[0] ** 2 * 2 * loss.width
        if weight_in_bend <= n_working * statistics.row_weight / 4:
            break
    slopes, _ = yield from _measure_rows(loss, theta, smooth.n_rows)
    intercept = float(theta[0, 0] + newton.centre @ theta[1:, 0])
    return DualState(slopes / smooth.l2, theta[1:, 0], intercept, passes + 1, [])


def follow_soft_hinges(
    smooth: Likelihood, statistics: ColumnStatistics, theta: Array | None, checkpoint: Checkpoint
) -> Plan[Solution]:
    """`smooth` has the SVM's objective divided by C, but for its loss.

    The soft problem's minimum is convex in the width, and at width 0 it is the SVM's. So there it
    is above the line through a lower bound at one width and an upper one at the width before.
    """
    history: History = []
    upper, lower, passes, left = np.inf, 0.0, 0.0, smooth.max_iter
    outcome: Outcome | None = "stalled"
    for width in _WIDTHS:
        soft = replace(smooth, loss=SoftHinge(width), tol=smooth.tol / 10, max_iter=left)
        found = yield from soft.minimise(statistics, theta, checkpoint / width)
        theta, least = found.point.theta, found.point.value - found.gap
        upper, lower = found.point.value, max(lower, least - (upper - least) / 3)
        slopes, hinge = yield from _measure_rows(SoftHinge(width), theta, smooth.n_rows)
        primal = smooth.l2 * float(np.vdot(theta[1:], theta[1:])) / 2 + hinge
        gap = max(1 - lower / primal, 0.0) if primal else 0.0
        passes += 1 + max((entry["passes"] for entry in found.history), default=1)
        history.append({"passes": passes, "objective": primal / smooth.l2, "gap": gap})
        left -= max(len(found.history), 1)
        if gap <= smooth.tol or left <= 0 or found.outcome == "unproved":
            outcome = (
                "converged" if gap <= smooth.tol else found.outcome if left > 0 else "max_iter"
            )
            break
    assert theta is not None
    how = history, outcome, gap, "lbfgs"
    return Solution(theta, *how, statistics.class_weights, statistics, support=slopes > 0)


def _measure_rows(loss: Loss, theta: Array, n_rows: int) -> Plan[tuple[Array, float]]:
    """The size of each row's slope, and the total hinge loss."""
    found = yield from summarise(Listing(functools.partial(_slopes, loss, theta)), "dual values")
    slopes = np.zeros(n_rows)
    for ids, own, _ in found:
        slopes[ids] = own
    return slopes, sum(hinge for _, _, hinge in found)


def _slopes(loss: Loss, theta: Array, chunk: Chunk) -> tuple[Array, Array, float]:
    """The ids of the rows with a slope, its size, and the total hinge loss."""
    scores = scores_of(chunk.rows, theta, precise=isinstance(loss, SoftHinge))
    weights = chunk.row_weights
    slopes = np.abs(RowTerms.of(loss, scores, chunk.labels, weights).slopes[:, 0])
    some = np.flatnonzero(slopes > EPSILON * weights)
    hinge = weights @ np.maximum(1 - scores[:, 0] * (2.0 * chunk.labels - 1), 0)
    return chunk.ids[some], slopes[some], float(hinge)
