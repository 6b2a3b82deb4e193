"""The vector arithmetic of L-BFGS for a stack. Every row of every array is one vector."""

from stream_clf.kernels.compiler import helper, kernel
from stream_clf.kernels.rows import Array
from stream_clf.kernels.vectors import Vector, double, get, if_positive, put, single, zero_like


@kernel
def remember_step(
    trial: Array,
    trial_gradient: Array,
    better: Array,
    theta: Array,
    gradient: Array,
    change: Array,
    growth: Array,
    inverse: Array,
) -> None:
    """Write the step to the trial, and 1 / (change . growth). Move there where it is `better`.

    A step without curvature is written as zeros, and so has no effect.
    """
    curvature = zero_like(theta)
    for j in range(len(theta)):
        moved, grown = get(trial, j) - get(theta, j), get(trial_gradient, j) - get(gradient, j)
        curvature = curvature + moved * grown
    inverse_curvature = if_positive(curvature, 1.0 / curvature, 0.0)
    put(inverse, 0, inverse_curvature)
    for j in range(len(theta)):
        for old, new, out in (theta, trial, change), (gradient, trial_gradient, growth):
            put(out, j, if_positive(inverse_curvature, get(new, j) - get(old, j), 0.0))
            put(old, j, if_positive(get(better, 0), get(new, j), get(old, j)))


@kernel
def find_direction(
    gradient: Array,
    changes: Array,
    growths: Array,
    inverses: Array,
    newest_first: Array,
    penalties: Array,
    squares: Array,
    curvature: Array,
    factors: Array,
    out: Array,
) -> None:
    """The two-loop recursion, from the diagonal `penalties + outer(squares, curvature)`."""
    for j in range(len(out)):
        put(out, j, 0.0 - get(gradient, j))
    for n in newest_first:
        put(factors, n, _dot(changes[n], out) * get(inverses, n))
        _add_multiple(out, growths[n], 0.0 - get(factors, n))
    scale = zero_like(gradient)
    for n in newest_first[:1]:
        for j in range(len(out)):
            growth = double(get(growths[n], j))
            scale = scale + growth * growth / (penalties[j] + squares[j] * get(curvature, 0))
        scale = scale * get(inverses, n)
    scale = if_positive(scale, scale, 1.0)
    for j in range(len(out)):
        put(out, j, get(out, j) / (scale * (penalties[j] + squares[j] * get(curvature, 0))))
    for n in newest_first[::-1]:
        _add_multiple(out, changes[n], get(factors, n) - _dot(growths[n], out) * get(inverses, n))


@helper
def _dot(a: Array, b: Array) -> Vector:
    total = zero_like(a)
    for j in range(len(a)):
        total = total + get(a, j) * get(b, j)
    return total


@helper
def _add_multiple(out: Array, a: Array, factor: Vector) -> None:
    for j in range(len(out)):
        put(out, j, get(out, j) + single(factor) * get(a, j))
