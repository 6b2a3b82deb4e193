"""Putting the features of all the inputs side by side, as dense or sparse rows."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stream_clf.kernels.addresses import address, prefetch
from stream_clf.kernels.compiler import kernel
from stream_clf.kernels.rows import Array, Csr

_AHEAD = np.uint64(16)  # rows


class Entries(NamedTuple):
    """Values of a sparse matrix. Within each row the columns rise."""

    rows: Array
    columns: Array
    values: Array


class Column(NamedTuple):
    """At most one value in each row. Either field may be one for all rows."""

    columns: Array | int
    values: Array | float


@dataclass(frozen=True)
class Matrix:
    """The shape and types of rows that are made of `Entries` and `Column` parts, in order."""

    n_rows: int
    width: int
    dtype: type[np.generic]
    index: type[np.generic]

    def dense(self, parts: list[Entries | Column]) -> Array:
        # Filled by column and turned once, which is kinder to the cache than strided writes.
        dense, all_rows = np.zeros((self.width, self.n_rows), self.dtype), np.arange(self.n_rows)
        for part in parts:
            if isinstance(part, Entries):
                dense[part.columns, part.rows] = part.values
            elif isinstance(part.columns, int):
                dense[part.columns] = part.values
            else:
                dense[part.columns, all_rows] = part.values
        return np.ascontiguousarray(dense.T)

    def sparse(self, parts: list[Any]) -> Csr:
        entries: list[Entries] = []
        for single, group in itertools.groupby(parts, lambda part: isinstance(part, Column)):
            if not single:
                entries += group
                continue
            rows = self._side_by_side(columns := list(group))
            if len(columns) == len(parts):
                return rows
            row_numbers = np.arange(self.n_rows).repeat(np.diff(rows.indptr))
            entries.append(
                Entries(row_numbers, rows.indices.astype(np.int64), rows.values.astype(float))
            )
        return self._joined(entries)

    def _side_by_side(self, parts: list[Column]) -> Csr:
        types = self.dtype, self.index
        values, columns = (np.empty((len(parts), self.n_rows), kind) for kind in types)
        for number, part in enumerate(parts):
            columns[number], values[number] = part
        room = np.empty(values.size + 1, types[0]), np.empty(values.size + 1, types[1])
        join_columns(
            columns, values, out := Csr(*room, np.zeros(self.n_rows + 1, np.int64), self.width)
        )
        return out._replace(
            values=out.values[: out.indptr[-1]], indices=out.indices[: out.indptr[-1]]
        )

    def _joined(self, entries: list[Entries]) -> Csr:
        indptr = np.zeros(self.n_rows + 1, np.int64)
        for rows, _, _ in entries:
            indptr[1:] += np.bincount(rows, minlength=self.n_rows)
        np.cumsum(indptr, out=indptr)
        values = np.empty(indptr[-1], self.dtype)
        indices = np.empty(indptr[-1], self.index)
        cursors = indptr[:-1].copy()
        for some in entries:
            append_entries(*some, cursors, indices, values)
        return Csr(values, indices, indptr, self.width)


@kernel
def append_entries(
    rows: Array, columns: Array, values: Array, cursors: Array, indices: Array, data: Array
) -> None:
    """Put each entry at the cursor of its CSR row, and move the cursor on."""
    for k in range(len(rows)):
        at = cursors[rows[k]]
        indices[at] = columns[k]
        data[at] = values[k]
        cursors[rows[k]] = at + 1


@kernel
def join_columns(columns: Array, values: Array, out: Csr) -> None:
    """Row `i` of `out` gets each `values[:, i]` that is not 0, in its one of `columns[:, i]`."""
    data, indices, indptr, _ = out
    size = np.uint64(0)
    for i in range(np.uint64(values.shape[1])):
        if i % np.uint64(8) == 0:  # there are too many runs for the processor to follow
            for n in range(np.uint64(len(values))):
                prefetch(address(values, n, i + _AHEAD), 1)
                prefetch(address(columns, n, i + _AHEAD), 1)
        for n in range(np.uint64(len(values))):
            indices[size], data[size] = columns[n, i], values[n, i]
            size += np.uint64(values[n, i] != 0.0)
        indptr[i + np.uint64(1)] = size
