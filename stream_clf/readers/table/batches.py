"""Rows that come in batches, as Arrow tables: streams, queries, iterators and lists of dicts."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa

from stream_clf.chunk import CHUNK_BYTES
from stream_clf.data.frames import exportable, has_arrow_stream, is_pandas
from stream_clf.engine.mapping import fit_block_bytes
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import STRING
from stream_clf.readers.table.base import HEAD_ROWS, plain_array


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


def _keys(rows: Iterable[Any]) -> dict[Any, None]:
    return dict.fromkeys(itertools.chain.from_iterable(rows))


def _of_dicts(rows: Iterator[Any], keys: dict[Any, None]) -> Iterator[pa.Table]:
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
    return pa.array([None if _is_missing(value) else str(value) for value in column], STRING)


def _has_times(values: Iterable[object]) -> bool:
    return any(isinstance(value, datetime) and not _is_missing(value) for value in values)


def _is_missing(value: object) -> bool:
    """None, or what does not equal itself: NaN, NaT and pandas's NA."""
    return value is None or str(value == value) in ("False", "<NA>")
