"""Sums of rows by class."""

from stream_clf.kernels.compiler import kernel
from stream_clf.kernels.rows import Array, Rows, add_row, count


@kernel
def add_by_group(rows: Rows, weights: Array, groups: Array, totals: Array, sums: Array) -> None:
    """sums[groups[i]] += weights[i] x_i, and totals[groups[i]] += weights[i]."""
    for i in range(count(rows)):
        if weights[i] != 0.0:
            totals[groups[i]] += weights[i]
            add_row(rows, i, weights[i], sums[groups[i]])
