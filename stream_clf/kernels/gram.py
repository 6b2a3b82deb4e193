"""Weighted, centred Gram matrices: the scatter of LDA and the Hessian of a linear model."""

from typing import Any

import numpy as np

from stream_clf.kernels.addresses import aligned_zeros, prefetch
from stream_clf.kernels.compiler import exact_kernel, helper, kernel
from stream_clf.kernels.rows import Array, Csr, Rows, column, span, value
from stream_clf.kernels.vectors import WIDTH, filled, load, store

_TILE_BYTES = 512 * 1024
_LEAST_TILE_ROWS = 512  # so that adding a tile's product to `out` costs little beside making it
_MOST_SPARSE = 0.3  # the share of non-zeros above which BLAS on tiles is faster
_MOST_NARROW = 160  # columns; up to here BLAS spends much of its time on copying its operands
_BLOCK_ROWS = 6  # so many vectors of sums, and their operands, fill the registers of AVX2
_NARROW_TILE_BYTES = 32 * 1024  # within the L1 cache


def add_gram(
    rows: Rows, weights: Array, centre: Array, out: Array, dtype: Any = np.float64
) -> None:
    """out += sum_i weights[i] (x_i - centre)(x_i - centre)^T, for a symmetric float64 `out`.

    Weights are not negative. Dense rows are centred in float64, then multiplied in `dtype`.
    Takes as much scratch space as `out`.
    """
    groups = np.zeros(rows.shape[0], np.int32)
    add_scatter(rows, np.flatnonzero(weights), weights, groups, centre[None], out, dtype)


def add_scatter(
    rows: Rows,
    picks: Array,
    weights: Array,
    groups: Array,
    centres: Array,
    out: Array,
    dtype: Any = np.float64,
) -> None:
    """Like `add_gram`, over the picked rows, with row `i` centred on `centres[groups[i]]`."""
    width = rows.shape[1]
    if out.shape != (width, width) or centres.shape[1] != width:
        raise ValueError(f"{width} columns cannot make a Gram matrix of shape {out.shape}")
    weights = np.ascontiguousarray(weights, dtype=np.float64)
    centres = np.ascontiguousarray(centres, dtype=np.float64)
    if isinstance(rows, Csr) and rows.indptr[-1] <= _MOST_SPARSE * rows.shape[0] * width:
        _add_sparse_scatter(rows, picks, weights, groups, centres, out)
        return
    if not isinstance(rows, Csr) and width <= _MOST_NARROW and dtype == np.float64:
        padded = -(-(width + _BLOCK_ROWS - 1) // WIDTH) * WIDTH
        tile = aligned_zeros((_NARROW_TILE_BYTES // (8 * padded), padded), np.float64)
        upper = aligned_zeros((padded, padded), np.float64)
        _add_narrow_scatter(rows, picks, weights, groups, centres, tile, upper, out)
        return
    step = max(_LEAST_TILE_ROWS, _TILE_BYTES // (np.dtype(dtype).itemsize * width))
    buffer = np.empty((min(step, len(picks)), width), dtype)
    gram = np.empty((width, width), dtype)
    for start in range(0, len(picks), step):
        tile = buffer[: len(picks) - start]
        _centre_rows(rows, picks[start : start + step], weights, groups, centres, tile)
        out += np.matmul(tile.T, tile, out=gram)  # NumPy sees the symmetry, and calls syrk


def _add_sparse_scatter(
    rows: Csr, picks: Array, weights: Array, groups: Array, centres: Array, out: Array
) -> None:
    """Subtract the centre only in columns that are mostly non-zero; centre the rest by algebra.

    In the rest the squared mean is at most the variance, so nothing cancels.
    """
    totals = np.bincount(groups[picks], weights[picks], len(centres))
    stored = np.zeros(centres.shape)
    _weigh_stored(rows, picks, weights, groups, stored)
    full = stored > totals[:, None] / 2
    owners, columns = np.nonzero(full)
    indptr = np.searchsorted(owners, np.arange(len(centres) + 1))
    shifts = Csr(centres[full], columns.astype(np.uint32), indptr, rows.width)

    sums = np.zeros(centres.shape)
    scratch = np.empty(rows.width), np.empty(rows.width, np.uint32)
    _add_shifted_products(rows, picks, weights, groups, shifts, *scratch, sums, out)
    # sum w (z - r)(z - r)^T = sum w z z^T + C + C^T, with C = r (W r / 2 - sum w z)^T
    rest = np.where(full, 0.0, centres)
    _mirror(rest.T @ (totals[:, None] / 2 * rest - sums), out)


@helper
def _centre_row(rows: Rows, i: int, weight: float, centre: Array, out: Array) -> None:
    root = np.sqrt(weight)
    start, stop = span(rows, i)
    if stop - start < len(centre):  # a sparse row leaves out its zeros
        for j in range(len(centre)):
            out[j] = -root * centre[j]
    for k in range(start, stop):
        out[column(rows, k)] = root * (value(rows, i, k) - centre[column(rows, k)])


@exact_kernel
def _centre_rows(
    rows: Rows, picks: Array, weights: Array, groups: Array, centres: Array, tile: Array
) -> None:
    for n, i in enumerate(picks):
        _centre_row(rows, i, weights[i], centres[groups[i]], tile[n])


@exact_kernel
def _add_narrow_scatter(
    rows: Array,
    picks: Array,
    weights: Array,
    groups: Array,
    centres: Array,
    tile: Array,
    upper: Array,
    out: Array,
) -> None:
    """`tile` and `upper` are zeros, padded on the left to whole vectors and the highest block."""
    width, row_bytes = len(out), rows.strides[0]
    pad = len(upper) - width
    for first in range(0, len(picks), len(tile)):
        some = picks[first : first + len(tile)]
        for n, i in enumerate(some):
            _centre_row(rows, i, weights[i], centres[groups[i]], tile[n, pad:])
        later = first + len(tile)
        for left in range(pad - pad % WIDTH, len(upper), WIDTH):
            for bottom in range(left + WIDTH, pad, -_BLOCK_ROWS):
                if later < min(first + 2 * len(tile), len(picks)):  # the next tile loads meanwhile
                    prefetch(rows[picks[later]].ctypes.data, row_bytes)
                    later += 1
                _add_block(tile[: len(some)], upper, bottom - _BLOCK_ROWS, left)
    for a in range(width):
        for b in range(width):
            out[a, b] += upper[pad + min(a, b), pad + max(a, b)]


@helper
def _add_block(tile: Array, out: Array, top: int, left: int) -> None:
    """out += tile.T @ tile, in the block with this corner, whose sums stay in registers."""
    step, first, row = len(out) // WIDTH, left // WIDTH, np.uint64(top)
    a = b = c = d = e = f = filled(0.0)
    for n in range(len(tile)):
        vector, factors = load(tile, n * step + first), tile[n, row:]
        a, b = a + factors[0] * vector, b + factors[1] * vector
        c, d = c + factors[2] * vector, d + factors[3] * vector
        e, f = e + factors[4] * vector, f + factors[5] * vector
    for n, sums in enumerate((a, b, c, d, e, f)):
        at = (top + n) * step + first
        store(out, at, load(out, at) + sums)


@kernel
def _weigh_stored(rows: Csr, picks: Array, weights: Array, groups: Array, out: Array) -> None:
    for i in picks:
        start, stop = span(rows, i)
        for k in range(start, stop):
            out[groups[i], column(rows, k)] += weights[i]


@exact_kernel
def _add_shifted_products(
    rows: Csr,
    picks: Array,
    weights: Array,
    groups: Array,
    shifts: Csr,
    z: Array,
    columns: Array,
    sums: Array,
    out: Array,
) -> None:
    """With z = x_i - shift: sums += w z, and the upper triangle of out += w z z^T."""
    one = np.uint64(1)
    for i in picks:
        group = groups[i]
        k, stop = span(rows, i)
        s, end = span(shifts, group)
        length = np.uint64(0)
        while k < stop or s < end:  # merge two sorted lists of columns
            in_row = k < stop and (s == end or rows.indices[k] <= shifts.indices[s])
            in_shift = s < end and (k == stop or shifts.indices[s] <= rows.indices[k])
            z[length] = 0.0
            if in_row:
                columns[length], z[length] = rows.indices[k], value(rows, i, k)
                k += one
            if in_shift:
                columns[length] = shifts.indices[s]
                z[length] -= shifts.values[s]
                s += one
            length += one
        for a in range(length):
            factor, line = weights[i] * z[a], out[columns[a]]
            sums[group, columns[a]] += factor
            for b in range(a, length):
                line[columns[b]] += factor * z[b]


@kernel
def _mirror(correction: Array, out: Array) -> None:
    """out = its upper triangle, mirrored, + correction + correction.T; in blocks, for the cache."""
    width, block = len(out), 32
    for top in range(0, width, block):
        for left in range(top, width, block):
            for a in range(top, min(top + block, width)):
                for b in range(max(a, left), min(left + block, width)):
                    out[a, b] += correction[a, b] + correction[b, a]
                    out[b, a] = out[a, b]
