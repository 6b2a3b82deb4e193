"""An Arrow IPC file or stream as a table, and what Parquet files share with it."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from stream_clf.data.labels.classes import listed
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import Batch
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.flags import with_option_names
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.table.base import (
    HEAD_ROWS,
    INTERVAL,
    Request,
    Table,
    spelled_intervals,
    tidied,
)
from stream_clf.readers.table.frames import Slice, arrow_tables, slices_of, unwanted_index
from stream_clf.readers.table.planning import wanted_columns
from stream_clf.readers.table.reader import TableReader

_MAPPED_BYTES = 64 * 2**20  # larger batches are left on disk


class ArrowReader(TableReader):
    def open_tables(self, recipe: Recipe | None, names: list[str]) -> list[Table]:
        wanted, chunk_rows = wanted_columns(self.options, recipe), self.options.chunk_rows
        return ignore_empty_schemas([_open_table(file, wanted, chunk_rows) for file in self.files])


def _open_table(file: RawFile, wanted: set[str], chunk_rows: int | None) -> Table:
    with _opened(file) as (schema, batches):
        fields, table = describe_file(schema, file.name, wanted)
        has_rows = any(map(len, batches))

    def read_slices(most_rows: int | None = chunk_rows) -> Iterator[Slice]:
        first = 0
        with _opened(file) as (_, batches):
            for rows in arrow_tables(_select(batch, fields) for batch in batches):
                yield from slices_of(rows, file.name, most_rows, first)
                first += len(rows)

    def read_head(request: Request) -> Iterator[Batch]:
        for rows in read_slices(HEAD_ROWS):
            yield from rows.batches(request)

    cost = None if has_rows else 0
    return replace(table, cost=cost, read_pieces=read_slices, read_head=read_head)


def _select(batch: pa.RecordBatch, fields: list[str]) -> pa.RecordBatch:
    batch.validate(full=True)  # kernels trust the offsets, and that text is UTF-8
    columns = [column_of(batch, name) for name in fields]
    return pa.record_batch(columns, list(map(str, range(len(columns)))))


@contextlib.contextmanager
def _opened(file: RawFile) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    """The schema and the record batches."""
    with file.open_as("Arrow IPC") as stream:
        if not file.head().startswith(b"ARROW1"):
            reader = pa.ipc.open_stream(stream)
            yield reader.schema, iter(reader)
            return
        reader = pa.ipc.open_file(stream)
        mappable = file.location.is_local and file.splittable
        if mappable and (file.size or 0) > _MAPPED_BYTES * reader.num_record_batches:
            reader = pa.ipc.open_file(pa.memory_map(file.location.url))
        yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))


def describe_file(schema: pa.Schema, origin: str, wanted: set[str]) -> tuple[list[str], Table]:
    """The fields to read from a file, and their table, as yet without rows."""
    if len(set(schema.names)) < len(schema.names):
        raise DataError(f"{origin} has several columns of one name. Rename them.")
    index = unwanted_index(schema, wanted)
    fields = [name for name in schema.names if name not in index]
    # Only pandas's own note tells that a column of integers was categorical.
    noted = (schema.pandas_metadata or {}).get("columns", [])
    categories = {column["name"] for column in noted if column.get("pandas_type") == "categorical"}
    categories |= {field.name for field in schema if pa.types.is_dictionary(field.type)}
    positions = frozenset(p for p, name in enumerate(fields) if name in categories)
    table = Table(origin=origin, names=list(map(tidied, fields)), categories=positions)
    if index:
        table.notes.append(
            f"{origin}: the saved index {listed(index)} is no feature. To learn from it, name it "
            f"with {with_option_names('--numeric')} or {with_option_names('--categorical')}."
        )
    return fields, table


def ignore_empty_schemas(tables: Sequence[Table]) -> list[Table]:
    """A file without rows takes the columns of the first with rows, as its own are arbitrary."""
    first = next((table for table in tables if table.cost != 0), None)
    if first is None:
        return list(tables)
    empty = replace(first, cost=0, read_pieces=list, notes=[], warnings=[])
    return [empty if table.cost == 0 else table for table in tables]


def column_of(rows: pa.RecordBatch, name: str) -> pa.Array:
    """A column, with intervals as text. Unless pandas is loaded, only metadata marks them."""
    metadata = rows.field(name).metadata or {}
    if metadata.get(b"ARROW:extension:name") == INTERVAL.encode():
        return spelled_intervals(rows.column(name), metadata[b"ARROW:extension:metadata"])
    return rows.column(name)
