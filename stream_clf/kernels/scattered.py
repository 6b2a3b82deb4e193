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
    def joining(cls, parts: Sequence[tuple[Any, Array]], order: Array | None = None) -> "Scattered":
        """The picked rows of each part, one after another, or pick `order[n]` as row n."""
        if isinstance(parts[0][0], Scattered):
            [(scattered, picks)] = parts
            return scattered.picked(picks if order is None else picks[order])  # type: ignore[no-any-return]
        found = [[array.dtype for array in _arrays(rows)] for rows, _ in parts]
        dtypes = [np.result_type(*set(column)) for column in zip(*found, strict=True)]
        parts = [
            part if own == dtypes else _widened(*part, dtypes)
            for part, own in zip(parts, found, strict=True)
        ]
        table = Table(_places(parts, order), *(np.empty(0, dtype) for dtype in dtypes))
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


def _places(parts: Sequence[tuple[Rows, Array]], order: Array | None) -> Array:
    """One kernel call serves all parts: a call for each would cost more than its work."""
    pointers = [
        np.ascontiguousarray(rows.indptr, np.int64) if isinstance(rows, Csr) else None
        for rows, _ in parts
    ]
    layouts = np.array([_layout(part[0], own) for part, own in zip(parts, pointers, strict=True)])
    picks = np.concatenate([picks for _, picks in parts], dtype=np.int64)
    owners = np.arange(len(parts), dtype=np.uint32).repeat([len(picks) for _, picks in parts])
    order = np.arange(len(picks)) if order is None else order
    places = np.empty((3, len(order)), np.int64)
    if not _locate(layouts, owners, picks, order, places):
        raise IndexError("A row outside its chunk was picked.")
    return places


def _layout(rows: Rows, indptr: Array | None) -> tuple[int, ...]:
    """The shape, the address of `indptr` or 0, and the address and item size of each array."""
    values, indices = rows[:2] if isinstance(rows, Csr) else (rows, rows)
    if not (values.flags.c_contiguous and indices.flags.c_contiguous):
        raise ValueError("The rows of a chunk must be contiguous.")
    memory = values.ctypes.data, values.itemsize, indices.ctypes.data, indices.itemsize
    return *rows.shape, 0 if indptr is None else indptr.ctypes.data, *memory


@kernel
def _locate(layouts: Array, owners: Array, picks: Array, order: Array, places: Array) -> bool:
    """Fill `places`, or return False at a pick that is no row. `owners` has each pick's part."""
    for i in range(len(order)):
        if not 0 <= order[i] < len(picks):
            return False
        pick = np.uint64(order[i])
        row, layout = picks[pick], layouts[owners[pick]]
        if not 0 <= row < layout[0]:
            return False
        start, length = row * layout[1], layout[1]
        if layout[2]:
            indptr = pointer(layout[2], layouts)
            start, length = indptr[row], indptr[row + 1] - indptr[row]
        places[_LENGTH, i] = length
        places[_VALUES, i] = layout[3] + layout[4] * start
        places[_INDICES, i] = layout[5] + layout[6] * start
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
