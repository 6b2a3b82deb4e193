"""Runs of rows from many chunks, in a new order, read where they lie.

Memory is too slow to copy every row once an epoch, and numba cannot take a varying number of
arrays cheaply. So one call of a kernel turns the runs into the address of each row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numba import types

from stream_clf.kernels.addresses import address, memcpy, pointer, prefetch
from stream_clf.kernels.compiler import either, helper, kernel
from stream_clf.kernels.rows import Array, Csr, Rows

_LENGTH, _VALUES, _INDICES = range(3)  # the columns of `places`: a row's length, and two addresses
ROWS_AHEAD = 4
_MOST_PREFETCHED_BYTES = 1024  # on a longer row the processor finds the stride itself


class Table(NamedTuple):
    """What kernels take. Row i is the one that `places[order[i]]` points to.

    `values` and `indices` are empty, and give the types. Dense rows have no `indices`.
    """

    places: Array
    order: Array
    values: Array
    indices: Array | None = None


class Located(NamedTuple):
    """Rows, and where they lie. Finding that takes longer than using it, so a chunk keeps it.

    `layout` is the width, the address of `indptr` or 0, and each array's with its item size.
    """

    rows: Rows
    dtypes: tuple[np.dtype[Any], ...]
    layout: tuple[int, ...]

    @classmethod
    def of(cls, rows: Rows) -> "Located":
        if isinstance(rows, Csr):
            rows = rows._replace(indptr=np.ascontiguousarray(rows.indptr, np.int64))
        arrays = rows[:2] if isinstance(rows, Csr) else (rows,)
        if not all(array.flags.c_contiguous for array in arrays):
            raise ValueError("The rows of a chunk must be contiguous.")
        memory = [(array.ctypes.data, array.itemsize) for array in arrays]
        pointers = rows.indptr.ctypes.data if isinstance(rows, Csr) else 0
        layout = rows.shape[1], pointers, *memory[0], *memory[-1]
        return cls(rows, tuple(array.dtype for array in arrays), layout)


@dataclass(frozen=True)
class Scattered:
    """A table, with the rows that it points into: they must outlive every use of it."""

    table: Table
    width: int
    sources: Sequence[Rows]
    is_picked: bool = False  # until then, its order is 0, 1, 2 and so on

    @classmethod
    def of(cls, rows: "Rows | Scattered") -> "Scattered":
        if isinstance(rows, Scattered):
            return rows
        return cls.joining([(Located.of(rows), range(rows.shape[0]))])

    @classmethod
    def joining(cls, runs: Sequence[tuple[Located, range]]) -> "Scattered":
        """These runs of rows, one after another."""
        found = {rows.dtypes for rows, _ in runs}
        dtypes = tuple(np.result_type(*column) for column in zip(*found, strict=True))
        if len(found) > 1:
            runs = [_widened(*run, dtypes) for run in runs]
        places = np.empty((sum(len(run) for _, run in runs), 3), np.int64)
        _locate(np.array([(run.start, run.stop, *rows.layout) for rows, run in runs]), places)
        order = np.arange(len(places), dtype=np.uint32)
        table = Table(places, order, *(np.empty(0, dtype) for dtype in dtypes))
        return cls(table, runs[0][0].rows.shape[1], [rows.rows for rows, _ in runs])

    def __reduce__(self) -> NoReturn:
        raise TypeError("Addresses mean nothing in a copy or in another process: pack the rows.")

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.table.order), self.width

    def picked(self, picks: Array) -> "Scattered":
        if len(picks) and not 0 <= picks.min() <= picks.max() < self.shape[0]:
            raise IndexError("A row outside its chunk was picked.")
        order = self.table.order.take(picks) if self.is_picked else picks.astype(np.uint32)
        return Scattered(self.table._replace(order=order), self.width, self.sources, True)

    def packed(self) -> Rows:
        """A copy as ordinary rows."""
        places, order, values, indices = self.table
        indptr = np.zeros(len(order) + 1, np.int64)
        np.cumsum(places[order, _LENGTH], out=indptr[1:])

        def copied(which: int, like: Array) -> Array:
            out = np.empty(indptr[-1], like.dtype)
            _copy(places, order, which, out.itemsize, out.ctypes.data)
            return out

        if indices is None:
            return copied(_VALUES, values).reshape(self.shape)
        return Csr(copied(_VALUES, values), copied(_INDICES, indices), indptr, self.width)


def _widened(located: Located, run: range, dtypes: Sequence[Any]) -> tuple[Located, range]:
    rows = Scattered.joining([(located, run)]).packed()
    if isinstance(rows, Csr):
        values, indices = map(np.asarray, rows[:2], dtypes)
        return Located.of(Csr(values, indices, rows.indptr, rows.width)), range(len(run))
    return Located.of(np.asarray(rows, dtypes[0])), range(len(run))


@kernel
def _locate(layouts: Array, places: Array) -> None:
    i = np.uint64(0)
    for run in range(len(layouts)):
        first, stop, width, pointers, values, value_size, indices, index_size = layouts[run]
        indptr = pointer(pointers, layouts)
        for row in range(first, stop):
            start = indptr[row] if pointers else row * width
            places[i, _LENGTH] = indptr[row + 1] - start if pointers else width
            places[i, _VALUES] = values + value_size * start
            places[i, _INDICES] = indices + index_size * start
            i += np.uint64(1)


@kernel
def _copy(places: Array, order: Array, which: int, itemsize: int, target: int) -> None:
    """It moves bytes, and so is compiled once for all types and layouts."""
    for row in order:
        memcpy(target, places[row, which], itemsize * places[row, _LENGTH])
        target += itemsize * places[row, _LENGTH]


@helper
def locate(table: Any, i: int) -> Csr:
    """Row i, as row 0 of a `Csr` of pointers, without indices if dense."""
    places, row = table.places, table.order[np.uint64(i)]
    values = pointer(places[row, _VALUES], table.values)
    indices = _pointer_if_any(places[row, _INDICES], table.indices)
    return Csr(values, indices, (0, places[row, _LENGTH]), 0)  # type: ignore[arg-type]


@helper
def visit(table: Any, i: int) -> Csr:
    """Like `locate`, and it starts loading later rows, which makes an epoch three times as fast."""
    places, last = table.places, len(table.order) - 1
    prefetch(address(places, np.uint64(table.order[min(i + 4 * ROWS_AHEAD, last)]), 0), 1)
    later = table.order[np.uint64(min(i + ROWS_AHEAD, last))]
    _prefetch_items(places[later, _VALUES], places[later, _LENGTH], table.values)
    _prefetch_items(places[later, _INDICES], places[later, _LENGTH], table.indices)
    return locate(table, i)


def _unless_none(function: Any, otherwise: Any) -> Any:
    """Dense rows have no indices, so there the last argument is None."""
    return either(lambda *args: args[-1] != types.none, function, otherwise)


_pointer_if_any = _unless_none(lambda at, like: pointer(at, like), lambda at, like: None)
_prefetch_items = _unless_none(
    lambda at, count, like: prefetch(at, min(like.itemsize * count, _MOST_PREFETCHED_BYTES)),
    lambda at, count, like: None,
)
