"""Dense and CSR rows behind one interface, so that each loop is written once.

    start, stop = span(rows, i)
    for k in range(start, stop):
        total += value(rows, i, k) * w[column(rows, k)]

Positions are unsigned, which spares numba its test for negative indices.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba import types
from numpy.typing import NDArray

from stream_clf.kernels.compiler import either, helper

Array: TypeAlias = NDArray[Any]


class Csr(NamedTuple):
    """Sparse rows. Unlike SciPy's, the indices may be as narrow as uint16."""

    values: Array
    indices: Array
    indptr: Array
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.width

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.indices.nbytes + self.indptr.nbytes


Rows: TypeAlias = Array | Csr


def _by_layout(dense: Any, sparse: Any) -> Any:
    return either(lambda rows, *_: isinstance(rows, types.Array), dense, sparse)


count = _by_layout(lambda rows: rows.shape[0], lambda rows: len(rows.indptr) - 1)
span = _by_layout(
    lambda rows, i: (np.uint64(0), np.uint64(rows.shape[1])),
    lambda rows, i: (np.uint64(rows.indptr[i]), np.uint64(rows.indptr[i + 1])),
)
column = either(
    lambda rows, k: isinstance(rows, types.Array) or rows.types[1] == types.none,  # no indices
    lambda rows, k: k,
    lambda rows, k: np.uint64(rows.indices[k]),
)
value = _by_layout(
    lambda rows, i, k: np.float64(rows[np.uint64(i), k]),
    lambda rows, i, k: np.float64(rows.values[k]),
)


@helper
def dot(rows: Rows, i: int, w: Array) -> float:
    """x_i . w"""
    start, stop = span(rows, i)
    total = 0.0
    for k in range(start, stop):
        total += value(rows, i, k) * w[column(rows, k)]
    return total


@helper
def add_row(rows: Rows, i: int, factor: float, out: Array) -> None:
    """out += factor * x_i"""
    start, stop = span(rows, i)
    for k in range(start, stop):
        out[column(rows, k)] += factor * value(rows, i, k)


@helper
def add_row_twice(rows: Rows, i: int, factor: float, out: Array, other: float, more: Array) -> None:
    """out += factor * x_i and more += other * x_i, in two thirds of the time of two loops."""
    start, stop = span(rows, i)
    for k in range(start, stop):
        x, j = value(rows, i, k), column(rows, k)
        out[j] += factor * x
        more[j] += other * x


@helper
def squared_norm(rows: Rows, i: int) -> float:
    """|x_i|^2"""
    start, stop = span(rows, i)
    total = 0.0
    for k in range(start, stop):
        total += value(rows, i, k) ** 2
    return total
