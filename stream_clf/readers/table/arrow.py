"""An Arrow IPC file or stream as a table. Feather is such a file."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from stream_clf.features.encoding.batch import Batch
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.table.base import HEAD_ROWS, Request, Table
from stream_clf.readers.table.batches import arrow_tables
from stream_clf.readers.table.frames import Slice, slices_of
from stream_clf.readers.table.planning import wanted_columns
from stream_clf.readers.table.reader import TableReader
from stream_clf.readers.table.schemas import column_of, describe_file, ignore_empty_schemas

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
