"""Coordinate ascent on the dual of the hinge-loss SVM (Hsieh and others, 2008)."""

from stream_clf.kernels.compiler import kernel
from stream_clf.kernels.rows import Array, Rows, add_row, count, dot, squared_norm


@kernel
def ascend(
    rows: Rows,
    targets: Array,
    bounds: Array,
    duals: Array,
    w: Array,
    intercept: float,
    stiffness: float,
) -> tuple[float, float]:
    """Maximise over each row's dual value in turn, keeping w = sum a y x.

    The intercept moves by `stiffness` times each change of sum a y: that is the augmented
    Lagrangian of the constraint sum a y = 0. Returns it, and the rows' shares of the duality gap
    as they stood before their steps.
    """
    gap = 0.0
    for i in range(count(rows)):
        sign = 2.0 * targets[i] - 1.0
        shortfall = 1.0 - sign * (dot(rows, i, w) + intercept)
        room = bounds[i] - duals[i] if shortfall > 0.0 else -duals[i]
        if room != 0.0:
            gap += room * shortfall
            step = shortfall / (squared_norm(rows, i) + stiffness + 1e-300)
            if abs(step) >= abs(room):
                step, duals[i] = room, bounds[i] if shortfall > 0.0 else 0.0
            else:
                duals[i] += step
            add_row(rows, i, sign * step, w)
            intercept += sign * step * stiffness
    return intercept, gap
