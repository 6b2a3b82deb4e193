"""Products of rows with a float64 matrix that has a column per score, and sums of rows."""

import numpy as np

from stream_clf.kernels.addresses import address, prefetch, prefetch_row
from stream_clf.kernels.compiler import helper, kernel
from stream_clf.kernels.rows import Array, Csr, Rows, add_row, column, count, dot, span, value
from stream_clf.kernels.vectors import STACK, absolute, double, get, most, put, zero_like

_TILE_BYTES = 256 * 1024  # a float64 tile and its partner stay in the L2 cache
_LEAST_TILE_ROWS = 128
CACHED_BYTES = 8 * 2**20  # larger weights are fetched ahead of their use
_VALUES_AHEAD = np.uint64(12)
# A stack does less work for each value, so it waits even for the shared cache.
CACHED_STACK_BYTES, _STACK_VALUES_AHEAD = 2**20, np.uint64(32)


def product(rows: Rows, weights: Array) -> Array:
    """rows @ weights, in float64, for `weights` of shape (features, scores)."""
    n_rows, width = rows.shape
    if len(weights) != width:
        raise ValueError(f"{width} columns cannot be multiplied by {len(weights)} weights")
    out = np.empty((n_rows, weights.shape[1]))
    if _fits_a_vector(rows, out):  # float32 weights stay so, and take half of the cache
        _dots(rows, *for_kernel(np.ascontiguousarray(weights), out))
        return out
    weights = np.ascontiguousarray(weights, dtype=np.float64)
    if isinstance(rows, Csr):
        _wide_dots(rows, weights, out)
    else:
        for tile in tiles(rows):
            np.matmul(rows[tile].astype(np.float64, copy=False), weights, out=out[tile])
    return out


def add_transposed_product(rows: Rows, factors: Array, out: Array) -> None:
    """out += rows.T @ factors, for `factors` of shape (rows, scores)."""
    factors = np.ascontiguousarray(factors, dtype=np.float64)
    if _fits_a_vector(rows, factors):
        _add_rows(rows, *for_kernel(factors, out))
    elif isinstance(rows, Csr):
        _add_wide_rows(rows, factors, out)
    else:
        for tile in tiles(rows):
            out += rows[tile].astype(np.float64, copy=False).T @ factors[tile]


def dots(a: Array, b: Array) -> Array:
    """For a stack or a single problem: the product of each column of a with that of b."""
    out = np.empty((1, a.shape[1]))
    _sum_products(*for_kernel(np.ascontiguousarray(a), np.ascontiguousarray(b), out))
    return out[0]  # type: ignore[no-any-return]


def _fits_a_vector(rows: Rows, scores: Array) -> bool:
    return scores.shape[1] == 1 or (scores.shape[1] == STACK and isinstance(rows, Csr))


def for_kernel(*arrays: Array) -> list[Array]:
    """`get` and `put` take the arrays of a single problem without their last axis."""
    return [array[:, 0] if array.shape[1] == 1 else array for array in arrays]


def tiles(rows: Rows) -> list[slice]:
    """Runs of dense rows that fit the cache as float64, yet are long enough for BLAS."""
    n_rows, width = rows.shape
    step = max(_LEAST_TILE_ROWS, _TILE_BYTES // (8 * max(width, 1)))
    return [slice(start, start + step) for start in range(0, n_rows, step)]


@helper
def wide_dot(rows: Rows, i: int, weights: Array, first: int, out: Array) -> None:
    """out = x_i @ weights[:, first : first + len(out)]"""
    left, n_scores = np.uint64(first), np.uint64(len(out))
    for score in range(n_scores):
        out[score] = 0.0
    start, stop = span(rows, i)
    one, four = np.uint64(1), np.uint64(4)
    fetched = start if weights.nbytes > CACHED_BYTES else stop
    while start + four <= stop:  # four values at a time share the loads and stores of `out`
        while fetched < stop and fetched < start + _VALUES_AHEAD:
            prefetch(address(weights, column(rows, fetched), left), out.nbytes)
            fetched += one
        k0, k1, k2, k3 = start, start + one, start + one + one, start + four - one
        x0, j0 = value(rows, i, k0), column(rows, k0)
        x1, j1 = value(rows, i, k1), column(rows, k1)
        x2, j2 = value(rows, i, k2), column(rows, k2)
        x3, j3 = value(rows, i, k3), column(rows, k3)
        for score in range(n_scores):
            p = left + score
            out[score] += (
                x0 * weights[j0, p]
                + x1 * weights[j1, p]
                + x2 * weights[j2, p]
                + x3 * weights[j3, p]
            )
        start += four
    for k in range(start, stop):
        x, j = value(rows, i, k), column(rows, k)
        for score in range(n_scores):
            out[score] += x * weights[j, left + score]


@helper
def add_wide_row(rows: Rows, i: int, factors: Array, first: int, out: Array) -> None:
    """out[:, first : first + len(factors)] += outer(x_i, factors)"""
    start, stop = span(rows, i)
    for k in range(start, stop):
        x, j = value(rows, i, k), column(rows, k)
        for score in range(np.uint64(len(factors))):
            out[j, np.uint64(first) + score] += x * factors[score]


@kernel
def add_by_group(rows: Rows, weights: Array, groups: Array, totals: Array, sums: Array) -> None:
    """sums[groups[i]] += weights[i] x_i, and totals[groups[i]] += weights[i]."""
    for i in range(count(rows)):
        if weights[i] != 0.0:
            totals[groups[i]] += weights[i]
            add_row(rows, i, weights[i], sums[groups[i]])


@kernel
def add_by_label(rows: Rows, weights: Array, marks: Array, totals: Array, sums: Array) -> None:
    """Like `add_by_group`, where a row is in each group that `marks` gives it."""
    for i in range(count(rows)):
        for label in range(marks.shape[1]):
            if marks[i, label] and weights[i] != 0.0:
                totals[label] += weights[i]
                add_row(rows, i, weights[i], sums[label])


@helper
def _fetch_ahead(rows: Rows, k: int, w: Array) -> None:
    """Start loading a stack's weights for a later value, which may be in another row."""
    if w.ndim == 2 and w.nbytes > CACHED_STACK_BYTES:  # numba drops the branch only if it sees ndim
        last = span(rows, count(rows) - 1)[1] - np.uint64(1)
        prefetch_row(w, column(rows, min(k + _STACK_VALUES_AHEAD, last)))


@kernel
def _dots(rows: Rows, w: Array, out: Array) -> None:
    for i in range(count(rows)):
        if w.ndim == 1:
            out[i] = dot(rows, i, w)
            continue
        start, stop = span(rows, i)
        total = zero_like(out)
        for k in range(start, stop):
            _fetch_ahead(rows, k, w)
            total = total + value(rows, i, k) * double(get(w, column(rows, k)))
        put(out, i, total)


@kernel
def _sum_products(a: Array, b: Array, out: Array) -> None:
    total = zero_like(out)
    for j in range(len(a)):
        total = total + double(get(a, j)) * get(b, j)
    put(out, 0, total)


@kernel
def _wide_dots(rows: Rows, weights: Array, out: Array) -> None:
    for i in range(count(rows)):
        wide_dot(rows, i, weights, 0, out[i])


@kernel
def _add_rows(rows: Rows, factors: Array, out: Array) -> None:
    for i in range(count(rows)):
        factor = get(factors, i)
        if most(absolute(factor)) != 0.0:
            start, stop = span(rows, i)
            for k in range(start, stop):
                _fetch_ahead(rows, k, out)
                j = column(rows, k)
                put(out, j, get(out, j) + value(rows, i, k) * factor)


@kernel
def _add_wide_rows(rows: Rows, factors: Array, out: Array) -> None:
    for i in range(count(rows)):
        add_wide_row(rows, i, factors[i], 0, out)
