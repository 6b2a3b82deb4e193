"""A pandas or Dask frame as a table. pandas itself is never imported."""

import functools
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from stream_clf.chunk import CHUNK_BYTES
from stream_clf.engine.delayed import stream_delayed
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import STRING, Batch
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.readers.table.names import tidied
from stream_clf.readers.table.reader import TableReader, Task
from stream_clf.readers.table.source import HEAD_ROWS, Piece, Request, Table

T = TypeVar("T")


class FrameReader(TableReader):
    def open_tables(self, recipe: Recipe | None, names: list[str]) -> list[Table]:
        return [frame_table(self.frame, "The frame", self.options.chunk_rows)]

    def map_pieces(
        self, task: Task[T], requests: Sequence[Request], name: str
    ) -> Generator[tuple[int, T]]:
        if not _is_lazy(self.frame):
            return super().map_pieces(task, requests, name)
        read = functools.partial(_read_partition, task, requests[0], self.options.chunk_rows)
        return stream_delayed(read, self.frame.to_delayed(), name)


@dataclass(kw_only=True)
class FrameTable(Table):
    frame: Any
    chunk_rows: int | None

    def head(self, request: Request) -> Batch:
        frame = self.frame
        if _is_lazy(frame):
            frame = frame.partitions[0].map_partitions(lambda rows: rows.iloc[:HEAD_ROWS]).compute()
        return next(Slice(frame.iloc[:HEAD_ROWS], self.origin, 0).batches(request))

    def pieces(self) -> Iterator[Piece]:
        for part in self.frame.partitions if _is_lazy(self.frame) else [self.frame]:
            yield from _slices(
                part.compute() if _is_lazy(part) else part, self.origin, self.chunk_rows
            )


def frame_table(frame: Any, origin: str, chunk_rows: int | None) -> Table:
    if isinstance(frame, pa.RecordBatch | pa.Table):
        frame = frame.to_pandas()
    if getattr(frame, "ndim", None) != 2 or not hasattr(frame, "iloc"):
        remedy = "Pass series.to_frame()" if hasattr(frame, "to_frame") else "Pass a pandas frame"
        raise DataError(f"This is a {type(frame).__name__.lower()}, not a frame. {remedy}.")
    types = enumerate(frame.dtypes)
    return FrameTable(
        origin=origin,
        names=[tidied(str(name)) for name in frame.columns],
        categories=frozenset(position for position, kind in types if kind.name == "category"),
        cost=frame.npartitions if _is_lazy(frame) else len(frame),
        frame=frame,
        chunk_rows=chunk_rows,
    )


@dataclass(frozen=True)
class Slice:
    """Rows of a pandas frame, from row `first`."""

    rows: Any
    origin: str
    first: int

    @property
    def cost(self) -> int:
        return len(self.rows)

    def batches(self, request: Request) -> Iterator[Batch]:
        arrays = [_as_arrow(self.rows.iloc[:, position]) for position in request.positions]
        yield request.batch(arrays, self.origin, "row", np.arange(self.cost) + self.first + 1)


def _slices(frame: Any, origin: str, chunk_rows: int | None) -> Iterator[Slice]:
    step = chunk_rows or _rows_per_batch(frame)
    for start in range(0, len(frame), step):
        yield Slice(frame.iloc[start : start + step], origin, start)


def _read_partition(
    task: Task[T], request: Request, chunk_rows: int | None, number: int, frame: Any
) -> tuple[int, T]:
    slices = _slices(frame, f"Partition {number} of the frame", chunk_rows)
    return 1, task(batch for rows in slices for batch in rows.batches(request))


def _is_lazy(frame: Any) -> bool:
    return hasattr(frame, "npartitions")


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
