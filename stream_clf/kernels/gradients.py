"""The loops of Newton's method and L-BFGS: losses, derivatives, column ranges and the lasso."""

import math

import numpy as np

from stream_clf.kernels.compiler import kernel
from stream_clf.kernels.losses import Loss, terms
from stream_clf.kernels.rows import Array, Rows, add_row, column, count, dot, span, value
from stream_clf.kernels.vectors import exp

CACHED_ROWS = 512  # for the scratch space of `add_margin_terms`


@kernel
def add_margin_terms(
    loss: Loss,
    rows: Rows,
    targets: Array,
    weights: Array,
    theta: Array,
    gradient: Array,
    curvatures: Array,
    factors: Array,
) -> float:
    """Add to the gradient in theta = (b, w), and write each row's curvature. Returns the loss.

    It takes as many rows at a time as the scratch space `factors` holds: they stay in the cache
    for their second use, while w and the gradient take turns in it.
    """
    total, of_intercept, intercept, w, of_w = 0.0, 0.0, theta[0], theta[1:], gradient[1:]
    for first in range(0, count(rows), len(factors)):
        size = min(len(factors), count(rows) - first)
        for n in range(size):
            factors[n] = dot(rows, first + n, w)
        for n in range(np.uint64(size)):
            i = np.uint64(first) + n
            sign = 2.0 * targets[i] - 1.0
            cost, slope, curvature = terms(loss, sign * (intercept + factors[n]))
            total += weights[i] * cost
            curvatures[i], factors[n] = weights[i] * curvature, weights[i] * sign * slope
            of_intercept += factors[n]
        for n in range(size):
            if factors[n] != 0.0:
                add_row(rows, first + n, factors[n], of_w)
    gradient[0] += of_intercept
    return total


@kernel
def sum_losses(loss: Loss, margins: Array, weights: Array, out: Array) -> None:
    """out[p] += sum_i weights[i, p] loss(margins[i, p])"""
    for i in range(len(margins)):
        for p in range(len(out)):
            out[p] += weights[i, p] * terms(loss, margins[i, p])[0]


@kernel
def margin_loss(
    loss: Loss, scores: Array, targets: Array, weights: Array, slopes: Array, curvatures: Array
) -> float:
    """Write each row's weighted derivatives in its one score. Returns the loss."""
    total = 0.0
    for i in range(len(scores)):
        sign = 2.0 * targets[i] - 1.0
        cost, slope, curvature = terms(loss, sign * scores[i, 0])
        total += weights[i] * cost
        slopes[i, 0], curvatures[i, 0] = weights[i] * sign * slope, weights[i] * curvature
    return total


@kernel
def softmax_loss(scores: Array, targets: Array, weights: Array, slopes: Array, p: Array) -> float:
    """Write the probabilities p, and the slopes weight * (p - truth). Returns the loss."""
    total = 0.0
    n_classes = np.uint64(scores.shape[1])
    for i in range(len(scores)):
        top = scores[i, 0]
        for k in range(n_classes):
            top = max(top, scores[i, k])
        for k in range(n_classes):
            p[i, k] = scores[i, k] - top
        total -= weights[i] * p[i, targets[i]]
    cells = p.reshape(-1)  # one loop over all rows vectorises, however few the classes
    for n in range(len(cells)):
        cells[n] = exp(cells[n])
    for i in range(len(scores)):
        # Where p is near 1, 1 - p would have no digits left. So the rivals are summed apart.
        own, rivals, weight = p[i, targets[i]], 0.0, weights[i]
        p[i, targets[i]] = 0.0
        for k in range(n_classes):
            rivals += p[i, k]
        p[i, targets[i]], share = own, 1.0 / (own + rivals)
        total += weight * (math.log1p(rivals) if own == 1.0 else math.log(own + rivals))
        for k in range(n_classes):
            p[i, k] *= share
            slopes[i, k] = weight * p[i, k]
        slopes[i, targets[i]] = -weight * rivals * share
    return total


@kernel
def add_squares(rows: Rows, factors: Array, centre: Array | None, out: Array) -> None:
    """out[j, s] += sum_i factors[i, s] x_ij (x_ij - 2 centre_j), which is 0 where x_ij is.

    For one score, `factors` and `out` may have one dimension, which is faster.
    """
    for i in range(count(rows)):
        start, stop = span(rows, i)
        for k in range(start, stop):
            x, j = value(rows, i, k), column(rows, k)
            square = x * x if centre is None else x * (x - 2.0 * centre[j])
            if out.ndim == 1:
                out[j] += square * factors[i]
            else:
                for score in range(factors.shape[1]):
                    out[j, score] += square * factors[i, score]


@kernel
def add_moments(rows: Rows, weights: Array, sums: Array, max_abs: Array) -> None:
    """Add each column's weighted sum, and note its largest size in any row."""
    for i in range(count(rows)):
        weight = weights[i]
        start, stop = span(rows, i)
        for k in range(start, stop):
            x, j = value(rows, i, k), column(rows, k)
            sums[j] += weight * x
            max_abs[j] = abs(x) if abs(x) > max_abs[j] else max_abs[j]


@kernel
def add_extents(
    rows: Rows, weights: Array, sums: Array, lows: Array, highs: Array, stored: Array, logs: Array
) -> None:
    """Add each column's weighted sum, range and count of values: see `ColumnStatistics`."""
    for i in range(count(rows)):
        weight, square = weights[i], 0.0
        if weight > 0.0:
            start, stop = span(rows, i)
            for k in range(start, stop):
                x, j = value(rows, i, k), column(rows, k)
                sums[j] += weight * x
                square += x * x
                stored[j] += 1
            for k in range(start, stop):  # with fewer outputs, each loop vectorises
                x, j = value(rows, i, k), column(rows, k)
                lows[j] = x if x < lows[j] else lows[j]
                highs[j] = x if x > highs[j] else highs[j]
            if square > 0.0:
                logs[0] += weight * math.log(square)
                logs[1] += weight


@kernel
def add_log_sizes(rows: Rows, weights: Array, logs: Array, counts: Array) -> None:
    """Sum log |x| over the non-zeros of each column, in the rows with weight, and count them."""
    for i in range(count(rows)):
        start, stop = span(rows, i)
        for k in range(start, stop):
            x, j = value(rows, i, k), column(rows, k)
            if x != 0.0 and weights[i] > 0.0:
                logs[j] += math.log(abs(x))
                counts[j] += 1.0


@kernel
def descend_lasso(hessian: Array, l1: Array, x: Array, gradient: Array) -> None:
    """Minimise a quadratic plus sum(l1 |x|) by coordinate descent. Updates x and its gradient.

    It makes at most as many sweeps as there are coordinates, and holds those whose l1 is infinite.
    """
    first = 0.0
    for sweep in range(len(x)):
        progress = 0.0
        for j in range(len(x)):
            if hessian[j, j] > 0.0 and l1[j] < math.inf:
                linear = x[j] * hessian[j, j] - gradient[j]
                step = np.sign(linear) * max(abs(linear) - l1[j], 0.0) / hessian[j, j] - x[j]
                if step != 0.0:
                    x[j] += step
                    progress += step * step * hessian[j, j]
                    for k in range(len(x)):
                        gradient[k] += step * hessian[j, k]
        first = progress if sweep == 0 else first
        if progress <= 1e-14 * first:
            return
