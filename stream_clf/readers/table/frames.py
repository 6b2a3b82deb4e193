"""A pandas or Dask frame as a table. pandas itself is never imported."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from stream_clf.chunk import CHUNK_BYTES
from stream_clf.engine.config import settings
from stream_clf.engine.graph import unique
from stream_clf.engine.workers import active_client, ready_workers
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import STRING, Batch
from stream_clf.readers.table.names import tidied
from stream_clf.readers.table.source import HEAD_ROWS, Piece, Request, Table

T = TypeVar("T")


@dataclass(frozen=True)
class Slice:
    """Rows of a pandas frame, from row `first`."""

    frame: Any
    origin: str
    first: int
    chunk_rows: int | None
    cost: int

    def batches(self, request: Request) -> Iterator[Batch]:
        step = self.chunk_rows or _rows_per_batch(self.frame)
        for start in range(0, len(self.frame), step):
            rows = self.frame.iloc[start : start + step]
            arrays = [_as_arrow(rows.iloc[:, position]) for position in request.positions]
            places = np.arange(len(rows)) + self.first + start + 1
            yield request.batch(arrays, self.origin, "row", places)


def _rows_per_batch(frame: Any) -> int:
    sample = frame.iloc[:: max(len(frame) // 100, 1)]
    size = max(int(sample.memory_usage(index=False, deep=True).sum()), 8 * sample.size, 1)
    return max(CHUNK_BYTES * len(sample) // size, 1)


def _as_arrow(column: Any) -> Any:
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # objects of several types
        return pa.array(column.map(str).to_numpy(object), STRING, mask=column.isna().to_numpy())


@dataclass(kw_only=True)
class FrameTable(Table):
    frame: Any
    chunk_rows: int | None

    def head(self, request: Request) -> Batch:
        rows = self._first_rows()
        arrays = [_as_arrow(rows.iloc[:, position]) for position in request.positions]
        return request.batch(arrays, self.origin, "row", np.arange(len(rows)) + 1)

    def _first_rows(self) -> Any:
        return self.frame.iloc[:HEAD_ROWS]

    def pieces(self) -> Iterator[Piece]:
        step = self.chunk_rows or _rows_per_batch(self.frame)
        for start in range(0, len(self.frame), step):
            rows = self.frame.iloc[start : start + step]
            yield Slice(rows, self.origin, start, step, len(rows))


@dataclass(kw_only=True)
class DaskTable(FrameTable):
    """Its partitions stay Dask tasks, so that they are made and read on the same worker."""

    def _first_rows(self) -> Any:
        return self.frame.partitions[0].map_partitions(_first_rows).compute()

    def map(self, function: Callable[[Piece], T], name: str) -> Iterator[T]:
        """`function` of each partition, in order and a few at a time."""
        import dask

        client = active_client()
        slots = settings().threads
        if client is not None:
            slots = sum(worker["nthreads"] for worker in ready_workers(client).values())
        shared = dask.delayed(_Opaque(function), name=unique("parameters"), traverse=False)
        tasks = (
            dask.delayed(_apply)(shared, rows, number, self.chunk_rows, dask_key_name=unique(name))
            for number, rows in enumerate(self.frame.to_delayed())
        )
        while some := list(itertools.islice(tasks, 4 * slots)):
            yield from dask.compute(*some, **({} if client else {"num_workers": slots}))


class _Opaque:
    """Keeps Dask from taking a function's arguments apart."""

    def __init__(self, function: Callable[[Piece], Any]) -> None:
        self.function = function


def _first_rows(frame: Any) -> Any:
    return frame.iloc[:HEAD_ROWS]


def _apply(shared: _Opaque, rows: Any, number: int, chunk_rows: int | None) -> Any:
    return shared.function(Slice(rows, f"Partition {number} of the frame", 0, chunk_rows, 1))


def open_table(frame: Any, chunk_rows: int | None) -> FrameTable:
    if frame.ndim != 2:
        raise DataError("This is a series, not a frame. Pass series.to_frame().")
    lazy = hasattr(frame, "npartitions")
    return (DaskTable if lazy else FrameTable)(
        origin="The frame",
        names=[tidied(str(name)) for name in frame.columns],
        categories=frozenset(p for p, kind in enumerate(frame.dtypes) if kind.name == "category"),
        cost=frame.npartitions if lazy else len(frame),
        frame=frame,
        chunk_rows=chunk_rows,
    )
