"""Dense and CSR rows behind one interface, so that each loop is written once.

    start, stop = span(rows, i)
    for k in range(start, stop):
        total += value(rows, i, k) * w[column(rows, k)]

Positions are unsigned, which spares numba its test for negative indices.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from stream_clf.kernels.compiler import helper, kernel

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
    """A function for kernels that is `dense` or `sparse`, by the type of its first argument."""

    def either(*args: Any) -> Any:
        return (sparse if isinstance(args[0], Csr) else dense)(*args)

    @overload(either, jit_options={"forceinline": True}, strict=False)
    def _choose(*args: Any) -> Any:
        return dense if isinstance(args[0], types.Array) else sparse

    return either


def _copy_dense(source: Any, i: int, target: Any, slot: int) -> None:
    copied, row = target[slot], source[i]
    for k in range(len(row)):
        copied[k] = row[k]


def _copy_sparse(source: Any, i: int, target: Any, slot: int) -> None:
    (start, stop), at = span(source, i), span(target, slot)[0]
    for k in range(stop - start):  # two loops, because each alone vectorises
        target.values[at + k] = source.values[start + k]
    for k in range(stop - start):
        target.indices[at + k] = source.indices[start + k]


count = _by_layout(lambda rows: rows.shape[0], lambda rows: len(rows.indptr) - 1)
span = _by_layout(
    lambda rows, i: (np.uint64(0), np.uint64(rows.shape[1])),
    lambda rows, i: (np.uint64(rows.indptr[i]), np.uint64(rows.indptr[i + 1])),
)
column = _by_layout(lambda rows, k: k, lambda rows, k: np.uint64(rows.indices[k]))
value = _by_layout(
    lambda rows, i, k: np.float64(rows[np.uint64(i), k]),
    lambda rows, i, k: np.float64(rows.values[k]),
)
_copy = _by_layout(_copy_dense, _copy_sparse)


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
def squared_norm(rows: Rows, i: int) -> float:
    """|x_i|^2"""
    start, stop = span(rows, i)
    total = 0.0
    for k in range(start, stop):
        total += value(rows, i, k) ** 2
    return total


@kernel
def copy_rows(source: Rows, picks: Array, target: Rows, slots: Array) -> None:
    """target[slots] = source[picks]. A sparse target's `indptr` is already set."""
    for n in range(len(picks)):
        _copy(source, picks[n], target, slots[n])
