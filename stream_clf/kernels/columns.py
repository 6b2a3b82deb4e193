"""Work on the stored values of rows, or on some of their columns."""

from collections.abc import Iterator

import numpy as np

from stream_clf.kernels.compiler import kernel
from stream_clf.kernels.products import tiles
from stream_clf.kernels.rows import Array, Csr, Rows, column, count, span, value


def values_of(rows: Rows) -> Array:
    """All of dense rows; the non-zeros of sparse ones."""
    return rows.values if isinstance(rows, Csr) else rows


def with_values(rows: Rows, values: Array) -> Rows:
    """The same layout with other `values_of`."""
    return rows._replace(values=values) if isinstance(rows, Csr) else values


def take_columns(rows: Rows, columns: Array) -> Rows:
    """These columns, which are in ascending order, in the same layout."""
    n_rows, width = rows.shape
    if len(columns) == width:
        return rows
    if not len(columns):
        return np.empty((n_rows, 0))
    if not isinstance(rows, Csr):
        return rows.take(columns, axis=1)
    values, indices, indptr = map(np.empty_like, rows[:3])
    taken = Csr(values, indices, indptr, len(columns))
    _copy_columns(rows, _positions(columns, width), taken)
    stored = indptr[-1]
    return taken._replace(values=values[:stored], indices=indices[:stored])


def dense_tiles(rows: Rows, columns: Array | None = None) -> Iterator[tuple[slice, Array]]:
    """Some columns, or all, as float64 in runs of rows that fit the cache."""
    n_rows, width = rows.shape
    columns = np.arange(width) if columns is None else columns
    runs = tiles(np.broadcast_to(0.0, (n_rows, len(columns))))
    if not isinstance(rows, Csr):
        wanted = slice(None) if len(columns) == width else columns
        for run in runs:
            yield run, np.ascontiguousarray(rows[run][:, wanted], dtype=np.float64)
        return
    positions = _positions(columns, width)
    for run in runs:
        tile = np.zeros((min(run.stop, n_rows) - run.start, len(columns)))
        _spread(rows, run.start, positions, tile)
        yield run, tile


def _positions(columns: Array, width: int) -> Array:
    """For each column, its place among `columns`, or -1."""
    positions = np.full(width, -1, np.int32)
    positions[columns] = np.arange(len(columns))
    return positions


@kernel
def _copy_columns(rows: Csr, positions: Array, out: Csr) -> None:
    stored = out.indptr[0] = 0
    for i in range(count(rows)):
        start, stop = span(rows, i)
        for k in range(start, stop):
            position = positions[column(rows, k)]
            if position >= 0:
                out.values[stored], out.indices[stored] = rows.values[k], position
                stored += 1
        out.indptr[i + 1] = stored


@kernel
def _spread(rows: Csr, first: int, positions: Array, tile: Array) -> None:
    for n in range(len(tile)):
        start, stop = span(rows, first + n)
        for k in range(start, stop):
            position = positions[column(rows, k)]
            if position >= 0:
                tile[n, position] = value(rows, first + n, k)
