"""Rows of many chunks in a new order, read where they lie.

Memory is too slow to copy every row once an epoch, and numba cannot take a varying number of
arrays cheaply. So a shuffle is a table of addresses.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numba import types

from stream_clf.kernels.addresses import memcpy, pointer, prefetch
from stream_clf.kernels.compiler import either, helper, kernel
from stream_clf.kernels.rows import Array, Csr, Rows

_LENGTH, _VALUES, _INDICES = range(3)  # the rows of `places`: each row's length, and two addresses
_ROWS_AHEAD = 4
_MOST_PREFETCHED_BYTES = 1024  # on a longer row the processor finds the stride itself


class Table(NamedTuple):
    """What kernels take. `values` and `indices` are empty, and give the types; None if dense."""

    places: Array
    values: Array
    indices: Array | None = None


@dataclass(frozen=True)
class Scattered:
    """A table, with the rows that it points into: they must outlive every use of it."""

    table: Table
    width: int
    sources: Sequence[Rows]

    @classmethod
    def of(cls, rows: "Rows | Scattered") -> "Scattered":
        if isinstance(rows, Scattered):
            return rows
        return cls.joining([(rows, np.arange(rows.shape[0]))])

    @classmethod
    def joining(cls, parts: Sequence[tuple[Any, Array]]) -> "Scattered":
        """The picked rows of each part, one after another."""
        if isinstance(parts[0][0], Scattered):
            [(scattered, picks)] = parts
            return scattered.picked(picks)  # type: ignore[no-any-return]
        found = [[array.dtype for array in _arrays(rows)] for rows, _ in parts]
        dtypes = [np.result_type(*set(column)) for column in zip(*found, strict=True)]
        parts = [
            part if own == dtypes else _widened(*part, dtypes)
            for part, own in zip(parts, found, strict=True)
        ]
        table = Table(_places(parts), *(np.empty(0, dtype) for dtype in dtypes))
        return cls(table, parts[0][0].shape[1], [rows for rows, _ in parts])

    def __reduce__(self) -> NoReturn:
        raise TypeError("Addresses mean nothing in a copy or in another process: pack the rows.")

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.places.shape[1], self.width

    def picked(self, picks: Array) -> "Scattered":
        return replace(self, table=self.table._replace(places=self.table.places.take(picks, 1)))

    def packed(self) -> Rows:
        """A copy as ordinary rows."""
        places, values, indices = self.table
        indptr = np.zeros(places.shape[1] + 1, np.int64)
        np.cumsum(places[_LENGTH], out=indptr[1:])

        def copied(which: int, like: Array) -> Array:
            out = np.empty(indptr[-1], like.dtype)
            _copy(places, which, out.itemsize, out.ctypes.data)
            return out

        if indices is None:
            return copied(_VALUES, values).reshape(self.shape)
        return Csr(copied(_VALUES, values), copied(_INDICES, indices), indptr, self.width)


def _arrays(rows: Rows) -> tuple[Array, ...]:
    return rows[:2] if isinstance(rows, Csr) else (rows,)


def _widened(rows: Rows, picks: Array, dtypes: Sequence[Any]) -> tuple[Rows, Array]:
    rows = Scattered.joining([(rows, picks)]).packed()
    values, *indices = map(np.asarray, _arrays(rows), dtypes)
    wide = rows._replace(values=values, indices=indices[0]) if isinstance(rows, Csr) else values
    return wide, np.arange(len(picks))


def _places(parts: Sequence[tuple[Rows, Array]]) -> Array:
    places, at = np.empty((3, sum(len(picks) for _, picks in parts)), np.int64), 0
    for rows, picks in parts:
        arrays = _arrays(rows)
        if not all(array.flags.c_contiguous for array in arrays):
            raise ValueError("The rows of a chunk must be contiguous.")
        values, indices, indptr = arrays[0], arrays[-1], getattr(rows, "indptr", None)
        memory = values.ctypes.data, values.itemsize, indices.ctypes.data, indices.itemsize
        if not _locate(indptr, rows.shape[0], rows.shape[1], picks, *memory, places, at):
            raise IndexError(f"A row outside the {rows.shape[0]} of a chunk was picked.")
        at += len(picks)
    return places


@kernel
def _locate(
    indptr: Array | None,
    n_rows: int,
    width: int,
    picks: Array,
    values: int,
    value_size: int,
    indices: int,
    index_size: int,
    places: Array,
    at: int,
) -> bool:
    """Fill `places` from column `at`, or return False at a pick that is no row."""
    for i in range(len(picks)):
        row = picks[i]
        if not 0 <= row < n_rows:
            return False
        start, length = row * width, width
        if indptr is not None:
            start, length = indptr[row], indptr[row + 1] - indptr[row]
        places[_LENGTH, at + i] = length
        places[_VALUES, at + i] = values + value_size * start
        places[_INDICES, at + i] = indices + index_size * start
    return True


@kernel
def _copy(places: Array, which: int, itemsize: int, target: int) -> None:
    """It moves bytes, and so is compiled once for all types and layouts."""
    for i in range(places.shape[1]):
        memcpy(target, places[which, i], itemsize * places[_LENGTH, i])
        target += itemsize * places[_LENGTH, i]


@helper
def visit(table: Any, i: int) -> Csr:
    """Row i, as row 0 of a `Csr` of pointers, without indices if dense. Visit rows in order."""
    values = _row_pointer(table.places, i, _VALUES, table.values)
    indices = _row_pointer(table.places, i, _INDICES, table.indices)
    return Csr(values, indices, (0, table.places[_LENGTH, i]), 0)  # type: ignore[arg-type]


def _prefetching_pointer(places: Array, i: int, which: int, like: Array) -> Any:
    """Start loading a later row too, or waiting for memory would triple the time of an epoch."""
    later = min(i + _ROWS_AHEAD, places.shape[1] - 1)
    size = min(like.itemsize * places[_LENGTH, later], _MOST_PREFETCHED_BYTES)
    prefetch(places[which, later], size)
    return pointer(places[which, i], like)


_row_pointer = either(
    lambda *args: args[-1] != types.none, _prefetching_pointer, lambda *args: None
)
