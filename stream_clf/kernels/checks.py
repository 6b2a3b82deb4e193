"""The scans that let every other kernel trust its rows."""

import numpy as np

from stream_clf.kernels.compiler import kernel
from stream_clf.kernels.rows import Array, Rows, column, count, span, value


@kernel
def all_finite(values: Array) -> bool:
    """Whether a flat array is free of NaN and infinity."""
    faults = 0
    for k in range(len(values)):
        faults |= not np.isfinite(values[k])
    return faults == 0


@kernel
def largest_below(rows: Rows, weights: Array, ceilings: Array, out: Array) -> None:
    """The largest size below its ceiling in each column, among rows with weight."""
    for i in range(count(rows)):
        if weights[i] > 0.0:
            start, stop = span(rows, i)
            for k in range(start, stop):
                j, size = column(rows, k), abs(value(rows, i, k))
                size = size if size < ceilings[j] else 0.0
                out[j] = size if size > out[j] else out[j]


@kernel
def inspect_indices(indices: Array, indptr: Array) -> tuple[int, bool]:
    """The largest of some unsigned CSR indices, and whether each row's strictly increase."""
    largest = indices[0]
    descents = 0
    for k in range(len(indices) - 1):
        largest = max(largest, indices[k + 1])
        descents += indices[k + 1] <= indices[k]
    for i in range(1, len(indptr) - 1):  # a descent between two rows is no fault
        k = indptr[i]
        if indptr[i - 1] < k < len(indices):
            descents -= indices[k] <= indices[k - 1]
    return largest, descents == 0
