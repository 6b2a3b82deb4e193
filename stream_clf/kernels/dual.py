"""Coordinate ascent on the dual of the hinge-loss SVM (Hsieh and others, 2008)."""

import math

import numpy as np

from stream_clf.kernels.compiler import kernel
from stream_clf.kernels.rows import Array, add_row, dot_and_square
from stream_clf.kernels.scattered import Table, visit

# What an epoch carries from row to row. The gap is the sum of the rows' shares of the duality gap
# as they stood before their steps. A free row's last step put it on the margin, so its shortfall
# shows how far scores drift in an epoch.
PROGRESS = np.dtype([(name, np.float64) for name in ("intercept", "gap", "free", "drifts")])

_LEAST_FREE = 30  # rows, before their drift is believed
_SAFE_DRIFTS = 3.0  # shrinking skips a row for one epoch per such distance from the margin
_MOST_SKIPS = 10


@kernel
def ascend(
    table: Table,
    targets: Array,
    bounds: Array,
    duals: Array,
    skips: Array,
    w: Array,
    rho: float,
    progress: Array,
) -> None:
    """Maximise over each row's dual value in turn, keeping w = sum a y x.

    The intercept moves by `rho` times each change of sum a y: that is the augmented
    Lagrangian of the constraint sum a y = 0. `skips` gets the epochs that may skip each row.
    """
    now = progress[0]
    for i in range(len(duals)):
        row, sign = visit(table, i), 2.0 * targets[i] - 1.0
        product, square = dot_and_square(row, 0, w)
        shortfall = 1.0 - sign * (product + now.intercept)
        if 0.0 < duals[i] < bounds[i]:
            now.free += 1.0
            now.drifts += shortfall * shortfall
        room = bounds[i] - duals[i] if shortfall > 0.0 else -duals[i]
        if room != 0.0:
            now.gap += room * shortfall
            step = shortfall / (square + rho + 1e-300)
            if abs(step) >= abs(room):
                step, duals[i] = room, bounds[i] if shortfall > 0.0 else 0.0
            else:
                duals[i] += step
            add_row(row, 0, sign * step, w)
            now.intercept += sign * step * rho
        elif now.free >= _LEAST_FREE:
            safe = _SAFE_DRIFTS * math.sqrt(now.drifts / now.free) + 1e-300
            skips[i] = min(abs(shortfall) / safe, _MOST_SKIPS)
