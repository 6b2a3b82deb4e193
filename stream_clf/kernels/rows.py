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

from stream_clf.kernels.addresses import prefetch_item
from stream_clf.kernels.compiler import either, helper, implemented

Array: TypeAlias = NDArray[Any]

_GROUP = np.uint64(4)  # values of a sparse row; larger groups leave longer remainders
_VALUES_AHEAD = np.uint64(512)  # are summed in about the time that memory takes to deliver one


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


def by_layout(dense: Any, sparse: Any) -> Any:
    return either(lambda rows, *_: isinstance(rows, types.Array), dense, sparse)


def _has_indices(rows: Any) -> bool:
    return not isinstance(rows, types.Array) and rows.types[1] != types.none


count = by_layout(lambda rows: rows.shape[0], lambda rows: len(rows.indptr) - 1)
span = by_layout(
    lambda rows, i: (np.uint64(0), np.uint64(rows.shape[1])),
    lambda rows, i: (np.uint64(rows.indptr[i]), np.uint64(rows.indptr[i + 1])),
)
column = either(
    lambda rows, k: _has_indices(rows),
    lambda rows, k: np.uint64(rows.indices[k]),
    lambda rows, k: k,
)
value = by_layout(
    lambda rows, i, k: np.float64(rows[np.uint64(i), k]),
    lambda rows, i, k: np.float64(rows.values[k]),
)


def sum_terms(rows: Rows, i: int, terms: Any, given: Any, zero: Any) -> tuple[Any, Any]:
    """The sums of both results of the helper `terms(x, j, given)` over the values of a row."""
    first, second = zero
    start, stop = span(rows, i)
    for k in range(start, stop):
        a, b = terms(value(rows, i, k), column(rows, k), given)
        first, second = first + a, second + b
    return first, second


def _sum_sparse_terms(rows: Csr, i: int, terms: Any, given: Any, zero: Any) -> tuple[Any, Any]:
    """Vectorised, it would gather the weights, which takes longer than loading them one by one.

    So its sums may not be reordered. They go in groups, which do not wait for each other.
    """
    first, second = zero
    start, stop = span(rows, i)
    while start + _GROUP <= stop:
        prefetch_item(rows.values, start + _VALUES_AHEAD)
        prefetch_item(rows.indices, start + _VALUES_AHEAD)
        of_first, of_second = zero
        for n in range(_GROUP):
            a, b = terms(value(rows, i, start + n), column(rows, start + n), given)
            of_first, of_second = of_first + a, of_second + b
        first, second, start = first + of_first, second + of_second, start + _GROUP
    for k in range(start, stop):
        a, b = terms(value(rows, i, k), column(rows, k), given)
        first, second = first + a, second + b
    return first, second


# Each layout has its own options, and so its own implementation.
implemented(sum_terms, lambda rows, *_: None if _has_indices(rows) else sum_terms)
implemented(
    sum_terms,
    lambda rows, *_: _sum_sparse_terms if _has_indices(rows) else None,
    fastmath={"contract"},
)


@helper
def _product_and_square(x: float, j: int, w: Array) -> tuple[float, float]:
    return x * w[j], x * x


@helper
def dot(rows: Rows, i: int, w: Array) -> float:
    """x_i . w. The compiler drops the unused square."""
    return float(sum_terms(rows, i, _product_and_square, w, (0.0, 0.0))[0])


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
