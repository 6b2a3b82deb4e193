"""Updates of the cells of `stats.moments.Moments`. Nothing here may be reordered."""

from stream_clf.kernels.compiler import exact_kernel, helper
from stream_clf.kernels.rows import Array, Csr, column, count, span, value

# A cell describes the stored values of one column in one class. Their mean is ORIGIN + OFFSET,
# where ORIGIN is one of them, so a large mean costs the differences no digits.
WEIGHT, ORIGIN, OFFSET, SQUARES = range(4)


@helper
def _absorb(cell: Array, weight: float, origin: float, offset: float, squares: float) -> None:
    """Add a group of values to a cell (Chan, Golub and LeVeque)."""
    before = cell[WEIGHT]
    if before == 0.0:
        cell[ORIGIN] = origin
    gap = (origin - cell[ORIGIN]) + (offset - cell[OFFSET])
    cell[WEIGHT] = before + weight
    step = gap * (weight / (before + weight))
    cell[OFFSET] += step
    cell[SQUARES] += squares + before * gap * step


@exact_kernel
def add_sparse_moments(
    rows: Csr, weights: Array, groups: Array, totals: Array, cells: Array
) -> None:
    """A full column's weight is summed just as `totals` is, so the two stay exactly equal."""
    for i in range(count(rows)):
        if weights[i] > 0.0:
            totals[groups[i]] += weights[i]
            own = cells[groups[i]]
            start, stop = span(rows, i)
            for k in range(start, stop):
                _absorb(own[column(rows, k)], weights[i], value(rows, i, k), 0.0, 0.0)


@exact_kernel
def add_dense_moments(
    rows: Array,
    weights: Array,
    groups: Array,
    class_weights: Array,
    sums: Array,
    totals: Array,
    cells: Array,
) -> None:
    """Sum about each class's heaviest row, which cannot be far from the class's mean.

    `class_weights` (classes, 2) and `sums` (classes, 3, columns) are zeroed scratch space. The
    first gets each class's total weight and its largest.
    """
    for i in range(count(rows)):
        seen = class_weights[groups[i]]
        seen[0] += weights[i]
        if weights[i] > seen[1]:
            seen[1] = weights[i]
            for j in range(rows.shape[1]):
                sums[groups[i], 0, j] = rows[i, j]
    for i in range(count(rows)):
        weight, own = weights[i], sums[groups[i]]
        origin, first, second = own[0], own[1], own[2]
        start, stop = span(rows, i)
        for k in range(start, stop):
            gap = value(rows, i, k) - origin[k]
            first[k] += weight * gap
            second[k] += weight * gap * gap
    for group in range(len(totals)):
        weight, own = class_weights[group, 0], sums[group]
        if weight > 0.0:
            totals[group] += weight
            for j in range(rows.shape[1]):
                offset = own[1, j] / weight
                squares = max(own[2, j] - offset * own[1, j], 0.0)
                _absorb(cells[group, j], weight, own[0, j], offset, squares)


@exact_kernel
def merge_cells(more: Array, cells: Array) -> None:
    """Add each of a flat list of cells to its partner."""
    for j in range(len(cells)):
        other = more[j]
        if other[WEIGHT] > 0.0:
            _absorb(cells[j], other[WEIGHT], other[ORIGIN], other[OFFSET], other[SQUARES])
