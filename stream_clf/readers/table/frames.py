"""A frame, query or iterator of any library as a table. No such library is imported."""

import contextlib
import functools
import itertools
import math
import sys
import uuid
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from stream_clf.chunk import CHUNK_BYTES
from stream_clf.data.frames import (
    UNNAMED_INDEX,
    exportable,
    has_arrow_stream,
    index_columns,
    is_dask_frame,
    is_in_memory,
    is_pandas,
)
from stream_clf.engine.budget import holding_allowance
from stream_clf.engine.mapping import fit_block_bytes, map_delayed
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import STRING, Batch
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.location import TemporaryFolder
from stream_clf.readers.table.base import (
    HEAD_ROWS,
    Piece,
    Request,
    Table,
    folded,
    plain_array,
    tidied,
    with_constants,
)
from stream_clf.readers.table.planning import wanted_columns
from stream_clf.readers.table.reader import TableReader, Task

T = TypeVar("T")

ORIGIN = "The frame"


class FrameReader(TableReader):
    def open_tables(self, recipe: Recipe | None) -> list[Table]:
        wanted = wanted_columns(self.options, recipe)
        tables = list(frame_tables(self.frame, ORIGIN, self.options.chunk_rows, wanted))
        if not tables:
            raise DataError(f"{ORIGIN} has no rows. If it is an iterator, it may be used up.")
        # A column that first comes in a later batch is missing in the rows before it.
        names = {folded(name): name for table in tables for name in table.names}
        for number, table in enumerate(tables):
            for name in table.names:
                names.pop(folded(name), None)
            tables[number] = with_constants(table, dict.fromkeys(names.values(), pa.scalar(None)))
        return tables

    def map_pieces(
        self, task: Task[T], requests: Sequence[Request], name: str
    ) -> Generator[tuple[int, T]]:
        if not is_dask_frame(self.frame):
            return super().map_pieces(task, requests, name)
        read = functools.partial(_read_partition, task, requests[0], self.options.chunk_rows)
        return map_delayed(read, self.frame.to_delayed(), name)


@dataclass(frozen=True)
class Slice:
    """`cost` rows, from row `first`: a pandas frame, an Arrow table, or the path of one."""

    rows: Any
    origin: str
    first: int
    cost: int
    keepalive: TemporaryFolder | None = None

    def loaded(self) -> Any:
        if not isinstance(self.rows, str):
            return self.rows
        with pa.OSFile(self.rows) as file:
            return pa.ipc.open_stream(file).read_all()

    def batches(self, request: Request) -> Iterator[Batch]:
        rows = self.loaded()
        arrays = [
            as_arrow(rows.iloc[:, position]) if is_pandas(rows) else rows.column(position)
            for position in request.positions
        ]
        yield request.batch(arrays, self.origin, "row", np.arange(self.cost) + self.first + 1)

    @property
    def piece(self) -> Piece:
        return Piece(self.cost, self.batches)

    def saved(self, folder: TemporaryFolder) -> "Slice":
        file = folder.location / uuid.uuid4().hex
        with file.writing(), pa.ipc.new_stream(file.url, self.rows.schema) as writer:
            writer.write(self.rows)
        return replace(self, rows=file.url, keepalive=folder)

    def __reduce__(self) -> tuple[object, ...]:
        rows = self.loaded()  # a worker may not see our disk
        if isinstance(rows, pa.Table):  # whose slices are pickled with all their columns' rows
            columns = [pa.concat_arrays([plain_array(column)]) for column in rows.columns]
            rows = pa.table(columns, rows.column_names)
        return Slice, (rows, self.origin, self.first, self.cost)


def frame_tables(
    frame: Any, origin: str, chunk_rows: int | None, wanted: set[str] | None = None
) -> Iterator[Table]:
    """One table, or for rows that come in batches, one for each run of equal columns and types.

    A saved index is a column only if it is `wanted`. By default, one with a name is.
    """
    if (is_pandas(frame) or is_dask_frame(frame)) and frame.ndim != 2:
        raise DataError("This is a series, not a frame. Pass series.to_frame().")
    if is_dask_frame(frame):
        yield _dask_table(frame, origin, chunk_rows)
    elif is_in_memory(frame):
        rows = frame if is_pandas(frame) else _drop_index(pa.table(exportable(frame)), wanted)
        yield _table(rows, origin, list(slices_of(rows, origin, chunk_rows)))
    else:
        batches = (_drop_index(rows, wanted) for rows in arrow_tables(frame))
        yield from _stored(batches, origin, chunk_rows)


def _drop_index(rows: pa.Table, wanted: set[str] | None) -> pa.Table:
    if wanted is None:
        return rows.drop_columns(list(filter(UNNAMED_INDEX.fullmatch, rows.column_names)))
    return rows.drop_columns(unwanted_index(rows.schema, wanted))


def _dask_table(frame: Any, origin: str, chunk_rows: int | None) -> Table:
    def read_head(request: Request) -> Iterator[Batch]:
        for part in frame.partitions:  # a filter may have emptied the first
            rows = part.map_partitions(_first_rows).compute()
            yield from Slice(rows, origin, 0, len(rows)).batches(request)

    def pieces() -> Iterator[Piece]:
        for part in frame.partitions:
            yield from (rows.piece for rows in slices_of(part.compute(), origin, chunk_rows))

    table = _describe(frame, origin)
    return replace(table, cost=frame.npartitions, pieces=pieces, read_head=read_head)


def _stored(batches: Iterator[pa.Table], origin: str, chunk_rows: int | None) -> Iterator[Table]:
    """Tables of rows that can be read only once. Those that do not fit in memory go to disk."""
    room, n_rows, folder = holding_allowance(), 0, functools.cache(TemporaryFolder)
    for _, run in itertools.groupby(filter(len, batches), lambda rows: rows.schema):
        slices, head = list[Slice](), None
        for rows in run:
            if head is None:
                head = rows.take(np.arange(min(len(rows), HEAD_ROWS)))  # a copy, to free the rest
            room -= rows.nbytes
            more = slices_of(rows, origin, chunk_rows, n_rows)
            slices += more if room >= 0 else (piece.saved(folder()) for piece in more)
            n_rows += len(rows)
        yield _table(head, origin, slices)


def _table(rows: Any, origin: str, slices: list[Slice]) -> Table:
    head = _first_rows(rows)
    table = _describe(rows, origin)
    table.cost = sum(piece.cost for piece in slices)
    table.pieces = [own.piece for own in slices].copy
    table.read_head = Slice(head, origin, slices[0].first if slices else 0, len(head)).batches
    return table


def _describe(frame: Any, origin: str) -> Table:
    if isinstance(frame, pa.Table):
        names, declared = frame.column_names, [*map(pa.types.is_dictionary, frame.schema.types)]
    else:
        names, declared = frame.columns, [kind.name == "category" for kind in frame.dtypes]
    categories = frozenset(itertools.compress(itertools.count(), declared))
    return Table(origin=origin, names=[tidied(str(n)) for n in names], categories=categories)


def _first_rows(frame: Any) -> Any:
    return getattr(frame, "iloc", frame)[:HEAD_ROWS]


def slices_of(frame: Any, origin: str, chunk_rows: int | None, first: int = 0) -> Iterator[Slice]:
    step = chunk_rows or _rows_per_batch(frame)
    for start in range(0, len(frame), step):
        rows = getattr(frame, "iloc", frame)[start : start + step]
        yield Slice(rows, origin, first + start, len(rows))


def _read_partition(
    task: Task[T], request: Request, chunk_rows: int | None, number: int, frame: Any
) -> tuple[int, T]:
    slices = slices_of(frame, f"Partition {number} of the frame", chunk_rows)
    return 1, task(batch for rows in slices for batch in rows.batches(request))


def _rows_per_batch(frame: Any) -> int:
    if len(frame) <= HEAD_ROWS:
        return HEAD_ROWS
    if is_pandas(frame):
        sample = frame.iloc[:: len(frame) // 100]
        size = int(sample.memory_usage(index=False, deep=True).sum())
    else:
        sample = _first_rows(frame)
        size = sum(plain_array(column).nbytes for column in sample.columns)
    size = max(size, 8 * math.prod(sample.shape), 1)
    return max(fit_block_bytes(CHUNK_BYTES) * len(sample) // size, 1)


def arrow_tables(source: object) -> Iterator[pa.Table]:
    """All the rows, read once. Small batches are joined, so that the first shows the types."""
    waiting: list[pa.Table] = []
    size, enough = 0, CHUNK_BYTES  # the first table's types must not depend on the memory budget
    for table in _batches(source):
        if waiting and (size >= enough or waiting[0].column_names != table.column_names):
            yield from _joined(waiting)
            waiting, size = [], 0
            enough = fit_block_bytes(CHUNK_BYTES)
        waiting.append(table)
        size += table.nbytes
    yield from _joined(waiting)


def _joined(tables: list[pa.Table]) -> list[pa.Table]:
    """Join tables if their types allow. Each inferred its own, such as integer or null."""
    try:
        return tables and [pa.concat_tables(tables, promote_options="permissive")]
    except pa.ArrowException:
        return tables


def _batches(source: Any) -> Iterator[pa.Table]:
    source = exportable(source)
    if hasattr(type(source), "collect_batches"):  # a query that can run a batch at a time
        source = source.collect_batches()
    if is_pandas(source):
        columns = [as_arrow(column) for _, column in source.items()]
        yield pa.table(columns, list(map(str, source.columns)))
    elif has_arrow_stream(source):
        for batch in pa.RecordBatchReader.from_stream(source):
            columns = list(map(_without_views, batch.columns))
            yield pa.table(columns, batch.schema.names, metadata=batch.schema.metadata)
    elif isinstance(source, Sequence | Iterator) and not isinstance(source, str | bytes):
        for are_rows, items in itertools.groupby(source, lambda item: isinstance(item, Mapping)):
            if are_rows and isinstance(source, Sequence):
                yield from _of_dicts(items, _keys(source))
            elif are_rows:  # a generator may fill one dict again and again
                yield from _of_dicts(map(dict, items), {})
            else:
                yield from itertools.chain.from_iterable(map(_batches, items))
    else:
        raise DataError(
            f"A batch of rows is a {type(source).__name__}. Pass frames, Arrow batches, or a dict "
            "for each row."
        )


def _without_views(column: pa.Array) -> pa.Array:
    """Copy a string view, which would keep alive all the buffers that it points into."""
    return plain_array(column) if pa.types.is_string_view(column.type) else column


def _keys(rows: Iterable[Mapping[object, object]]) -> dict[object, None]:
    return dict.fromkeys(itertools.chain.from_iterable(rows))


def _of_dicts(rows: Iterator[Any], keys: dict[object, None]) -> Iterator[pa.Table]:
    """A key that a row lacks is a missing value."""
    while some := list(itertools.islice(rows, 10 * HEAD_ROWS)):
        keys |= _keys(some)
        columns = [as_arrow([row.get(key) for row in some]) for key in keys]
        yield pa.table(columns, list(map(str, keys)))


def as_arrow(column: Any) -> pa.Array:
    """A pandas series or a list. Values of several types become text, as in a file."""
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    with contextlib.suppress(pa.ArrowException, OverflowError):
        array = pa.array(column, from_pandas=True)
        # After a date, Arrow would cut the time off a datetime.
        untyped = getattr(column, "dtype", object) == object  # noqa: E721
        if not (pa.types.is_date(array.type) and untyped and _has_times(column)):
            return array
    if (pandas := sys.modules.get("pandas")) and any(isinstance(x, pandas.Period) for x in column):
        with contextlib.suppress(TypeError, ValueError):  # if they are all of one frequency
            return pa.array(pandas.PeriodIndex(column).array)
    return pa.array([None if _is_missing(value) else str(value) for value in column], STRING)


def _has_times(values: Iterable[object]) -> bool:
    return any(isinstance(value, datetime) and not _is_missing(value) for value in values)


def _is_missing(value: object) -> bool:
    """None, or what does not equal itself: NaN, NaT and pandas's NA."""
    return value is None or str(value == value) in ("False", "<NA>")


def unwanted_index(schema: pa.Schema, wanted: Collection[str]) -> list[str]:
    """The columns of a saved index that are `wanted` neither by name nor by position."""
    index = index_columns(schema)
    return [
        name
        for position, name in enumerate(schema.names, 1)
        if name in index
        and folded(name) not in wanted
        and (str(position) not in wanted or UNNAMED_INDEX.fullmatch(name))
    ]
