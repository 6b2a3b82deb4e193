"""Products that are as accurate as if they were summed in twice the precision of float64.

Each operation's rounding error is itself a float, so it can be summed on the side (Ogita, Rump and
Oishi, Accurate sum and dot product). Nothing here may be reordered.
"""

from stream_clf.kernels.compiler import exact_kernel, helper
from stream_clf.kernels.rows import Array, Rows, column, count, span, value


@helper
def _halves(x: float) -> tuple[float, float]:
    """Two floats of 26 bits that sum to x, so that their products are exact (Dekker)."""
    scaled = (2.0**27 + 1.0) * x
    high = scaled - (scaled - x)
    return high, x - high


@helper
def _multiply_add(a: float, b: float, total: float) -> tuple[float, float]:
    """a * b + total, and its rounding error."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    error = (((a_high * b_high - product) + a_high * b_low) + a_low * b_high) + a_low * b_low
    result = total + product
    added = result - total
    return result, error + ((total - (result - added)) + (product - added))


@exact_kernel
def compensated_scores(rows: Rows, theta: Array, out: Array) -> None:
    """out = theta[0] + rows @ theta[1:]"""
    w = theta[1:]
    for i in range(count(rows)):
        start, stop = span(rows, i)
        for score in range(theta.shape[1]):
            total, errors = theta[0, score], 0.0
            for k in range(start, stop):
                total, error = _multiply_add(value(rows, i, k), w[column(rows, k), score], total)
                errors += error
            out[i, score] = total + errors


@exact_kernel
def add_compensated_moments(rows: Rows, factors: Array, sums: Array, errors: Array) -> None:
    """sums + errors += (1, rows).T @ factors"""
    of_w, errors_of_w = sums[1:], errors[1:]
    for i in range(count(rows)):
        start, stop = span(rows, i)
        for score in range(factors.shape[1]):
            factor = factors[i, score]
            if factor != 0.0:
                sums[0, score], error = _multiply_add(1.0, factor, sums[0, score])
                errors[0, score] += error
                for k in range(start, stop):
                    j = column(rows, k)
                    of_w[j, score], error = _multiply_add(value(rows, i, k), factor, of_w[j, score])
                    errors_of_w[j, score] += error
