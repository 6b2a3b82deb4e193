"""The scans that let every other kernel trust its rows."""

import weakref
from typing import NamedTuple

import numpy as np

from stream_clf.kernels.compiler import kernel
from stream_clf.kernels.rows import Array, Rows, column, count, span, value

BEYOND_DIGITS = 1e14  # in a sum with such a value, float64 keeps nothing of ordinary ones


class Oddities(NamedTuple):
    """Whether any value is negative, and whether any is NaN or above `BEYOND_DIGITS` in size."""

    negative: bool
    huge: bool


_oddities: dict[int, Oddities] = {}  # by the id of an array, for as long as that lives


def find_oddities(values: Array, afresh: bool = False) -> Oddities:
    """Of a chunk's values, which never change. So one scan serves all the checks of a fit."""
    if values.dtype.kind != "f":
        return Oddities(False, False)
    key = id(values)
    if key not in _oddities:
        weakref.finalize(values, _oddities.pop, key, None)
    if afresh or key not in _oddities:
        _oddities[key] = Oddities(*_scan_values(values.reshape(-1)))
    return _oddities[key]


@kernel
def _scan_values(values: Array) -> tuple[bool, bool]:
    limit = values.dtype.type(BEYOND_DIGITS)
    negative, huge = False, False
    for k in range(len(values)):
        negative |= values[k] < values.dtype.type(0)
        huge |= not np.abs(values[k]) <= limit
    return negative, huge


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
