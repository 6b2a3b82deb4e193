"""Coordinate ascent on the dual of the hinge loss (Hsieh and others, 2008) or the logistic loss.

A row's dual value a lies between 0 and its bound, C times its weight, and w = sum a y x.
"""

import math
from typing import Any

import numpy as np

from stream_clf.kernels.compiler import either, helper, kernel
from stream_clf.kernels.losses import Hinge, Logistic, Loss, terms
from stream_clf.kernels.rows import Array, Rows, add_row, count, dot, dot_and_square
from stream_clf.kernels.scattered import Table, visit

# What a lane carries from row to row. The loss and the gap are sums of the rows' shares as they
# stood before their steps. A free row's last step put it on the margin, so its shortfall shows how
# far scores drift in an epoch. With the logistic loss every row is free.
PROGRESS = np.dtype([(name, np.float64) for name in ("loss", "gap", "free", "drifts")])

_LEAST_FREE = 30  # rows, before their drift is believed
_SAFE_DRIFTS = 1.5  # shrinking skips a row for one epoch per such distance from the margin
_MOST_SKIPS = 10
_NEGLIGIBLE = 0.15  # of the mean row's share of the gap: such a row is not worth a logistic step
# Steps divided by the number of lanes are best if all lanes pull the same way, which they seldom
# do. Any divisor above half that number still raises the dual.
_DIVISOR_PER_LANE = 0.6


@kernel
def ascend(
    loss: Loss,
    table: Table,
    ids: Array,
    targets: Array,
    bounds: Array,
    duals: Array,
    skips: Array,
    theta: Array,
    rho: float,
    n_lanes: float,
    progress: Array,
) -> None:
    """Raise the dual by each row's value in turn. `theta` is the weights, then the intercept.

    The intercept moves by `rho` times each change of sum a y: that is the augmented Lagrangian
    of the constraint sum a y = 0. A lane moves theta as if all lanes took its steps, so the mean
    of their thetas belongs to the new dual values (CoCoA+, Ma and others, 2015).
    `duals` and `skips`, the epochs that may skip a row, are indexed by `ids`.
    """
    sums, intercept = progress[0], theta[-1]
    divisor = max(_DIVISOR_PER_LANE * n_lanes, 1.0)
    for i in range(len(ids)):
        row, sign, own = visit(table, i), 2.0 * targets[i] - 1.0, np.uint64(ids[i])
        old = duals[own]
        product, square = dot_and_square(row, 0, theta)
        margin, curvature = sign * (product + intercept), divisor * (square + rho)
        new, skip = _step(loss, margin, curvature, old, bounds[i], sums)
        if skip:  # it was 0, and a needless write would take the cache line from other lanes
            skips[own] = skip
        if new != old:
            duals[own], change = new, n_lanes * sign * (new - old)
            add_row(row, 0, change, theta)
            intercept += change * rho
    theta[-1] = intercept


def _hinge_step(
    loss: Loss, margin: float, curvature: float, dual: float, bound: float, sums: Any
) -> tuple[float, int]:
    """The best dual value, and the epochs that may skip the row."""
    shortfall = 1.0 - margin
    if 0.0 < dual < bound:
        sums.free += 1.0
        sums.drifts += shortfall * shortfall
    room = bound - dual if shortfall > 0.0 else -dual
    if room == 0.0 and sums.free >= _LEAST_FREE:
        safe = _SAFE_DRIFTS * math.sqrt(sums.drifts / sums.free) + 1e-300
        return dual, int(min(abs(shortfall) / safe, _MOST_SKIPS))
    sums.gap += room * shortfall
    return min(max(dual + shortfall / (curvature + 1e-300), 0.0), bound), 0


def _logistic_step(
    loss: Loss, margin: float, curvature: float, dual: float, bound: float, sums: Any
) -> tuple[float, int]:
    """A Newton step from a / bound to the probability of the wrong class.

    It takes the largest p (1 - p) between the two, so the curvature is never too low.
    """
    cost, slope, _ = terms(loss, margin)
    share, wanted = dual / (bound + 1e-300), -slope
    middle = (share + wanted) / 2.0
    sums.loss += bound * cost
    gap = bound * (wanted - share) ** 2 / (2.0 * middle * (1.0 - middle) + 1e-300)
    sums.gap += gap
    sums.free += 1.0
    if gap * sums.free < _NEGLIGIBLE * sums.gap:
        return dual, 0
    steepest = min(max(min(share, wanted), 0.5), max(share, wanted))
    damping = 1.0 + curvature * bound * steepest * (1.0 - steepest)
    return min(max(dual + (bound * wanted - dual) / damping, 0.0), bound), 0


_step = either(lambda loss, *_: loss.instance_class is Hinge, _hinge_step, _logistic_step)


@kernel
def add_logistic_sums(
    rows: Rows,
    targets: Array,
    bounds: Array,
    duals: Array,
    w: Array,
    intercept: float,
    gains: Array,
    totals: Array,
    row_sums: Array,
) -> float:
    """Sum bound * entropy(a / bound), a and a x by class. Return the sum of bound * loss."""
    loss = 0.0
    for i in range(count(rows)):
        target = targets[i]
        if bounds[i] > 0.0:
            margin = (2.0 * target - 1.0) * (dot(rows, i, w) + intercept)
            add_row(rows, i, duals[i], row_sums[target])
            share = duals[i] / bounds[i]
            loss += bounds[i] * terms(Logistic(), margin)[0]
            gains[target] -= bounds[i] * (_times_log(share) + _times_log(1.0 - share))
            totals[target] += duals[i]
    return loss


@helper
def _times_log(p: float) -> float:
    return p * math.log(p) if p > 0.0 else 0.0
