"""Squared distances: to the means of Gaussians, and to the nearest training rows."""

import numpy as np

from stream_clf.kernels.compiler import exact_kernel, helper, kernel
from stream_clf.kernels.rows import (
    Array,
    Csr,
    Rows,
    add_row,
    by_layout,
    column,
    count,
    span,
    squared_norm,
    value,
)
from stream_clf.kernels.vectors import WIDTH, Vector, filled, load, total

_PLACES = np.eye(WIDTH)


@kernel
def add_diagonal_distances(rows: Array, means: Array, precisions: Array, out: Array) -> None:
    """out[i, c] += sum_j precisions[c, j] (x_ij - means[c, j])^2"""
    for i in range(count(rows)):
        start, stop = span(rows, i)
        for c in range(len(means)):
            mean, precision, distance = means[c], precisions[c], 0.0
            for k in range(start, stop):
                gap = value(rows, i, k) - mean[k]
                distance += gap * gap * precision[k]
            out[i, c] += distance


@kernel
def squared_norms(rows: Rows, out: Array) -> None:
    for i in range(count(rows)):
        out[i] = squared_norm(rows, i)


@kernel
def sparse_dots(queries: Csr, first: int, transposed: Csr, out: Array) -> None:
    """out += queries[first : first + len(out)] @ transposed"""
    for n in range(len(out)):
        start, stop = span(queries, first + n)
        for k in range(start, stop):
            add_row(transposed, queries.indices[k], value(queries, first + n, k), out[n])


@helper
def _distance(left: Rows, i: int, right: Rows, j: int) -> float:
    """Column c is summed in place c % WIDTH of a vector, so dense and sparse rows round alike."""
    (a, left_stop), (b, right_stop) = span(left, i), span(right, j)
    squares, n_summed = _sum_whole_vectors(left, i, right, j)
    a, b, one = a + n_summed, b + n_summed, np.uint64(1)
    while a < left_stop or b < right_stop:
        in_left = a < left_stop and (b == right_stop or column(left, a) <= column(right, b))
        in_right = b < right_stop and (a == left_stop or column(right, b) <= column(left, a))
        gap, own = 0.0, column(left, a) if in_left else column(right, b)
        if in_left:
            gap = value(left, i, a)
            a += one
        if in_right:
            gap -= value(right, j, b)
            b += one
        gaps = gap * load(_PLACES, own % np.uint64(WIDTH))
        squares = squares + gaps * gaps
    return float(total(squares))


def _sum_dense_vectors(left: Array, i: int, right: Array, j: int) -> tuple[Vector, np.uint64]:
    squares, n_vectors = filled(0.0), left.shape[1] // WIDTH
    for n in range(n_vectors):
        gaps = load(left[i], n) - load(right[j], n)
        squares = squares + gaps * gaps
    return squares, np.uint64(n_vectors * WIDTH)


_sum_whole_vectors = by_layout(_sum_dense_vectors, lambda *_: (filled(0.0), np.uint64(0)))


@exact_kernel
def keep_nearest(
    queries: Rows,
    rows: Rows,
    first_query: int,
    first_row: int,
    dots: Array,
    query_floors: Array,
    row_floors: Array,
    tags: Array,
    slack: float,
    nearest: Array,
) -> None:
    """Enter rows in the queries' sorted lists of (squared distance, *tags).

    `dots` is a tile of products. With the floors of the squared norms it bounds each distance
    from below, and only rows that might enter are measured. Of equals, the earlier row wins,
    and distances are equal if they differ by less than the share `slack`.
    """
    last, block = nearest.shape[1] - 1, 64
    for q in range(first_query, first_query + len(dots)):
        best, products, floor = nearest[q], dots[q - first_query], query_floors[q]
        for left in range(0, len(products), block):
            some = products[left : left + block]
            floors = row_floors[first_row + left :]
            limit, n_candidates = best[last, 0], 0
            for n in range(len(some)):  # free of branches, so that it vectorises
                n_candidates += not (floor + floors[n] - 2.0 * some[n] > limit)
            for n in range(len(some) if n_candidates else 0):
                if floor + floors[n] - 2.0 * some[n] > best[last, 0]:
                    continue
                row = first_row + left + n
                distance = _distance(queries, q, rows, row)
                if distance * (1.0 + slack) < best[last, 0]:
                    _insert(best, distance, slack, tags[row])


@helper
def _insert(best: Array, distance: float, slack: float, tag: Array) -> None:
    at = len(best) - 1
    while at > 0 and best[at - 1, 0] > distance * (1.0 + slack):
        for field in range(best.shape[1]):
            best[at, field] = best[at - 1, field]
        at -= 1
    best[at, 0] = distance
    for field in range(len(tag)):
        best[at, 1 + field] = tag[field]
