"""An Arrow IPC file or stream as a table. Feather is such a file."""

import contextlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from stream_clf.features.encoding.batch import Batch
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.table.base import HEAD_ROWS, Request, Table
from stream_clf.readers.table.batches import arrow_tables
from stream_clf.readers.table.frames import Slice, slices_of
from stream_clf.readers.table.planning import wanted_columns
from stream_clf.readers.table.reader import TableReader
from stream_clf.readers.table.schemas import column_of, columns_in

_MAPPED_BYTES = 64 * 2**20  # larger batches are left on disk


@dataclass(kw_only=True)
class ArrowTable(Table):
    file: RawFile
    fields: list[str]
    chunk_rows: int | None

    def head(self, request: Request) -> Batch:
        with contextlib.closing(self._slices(HEAD_ROWS)) as slices:
            first = next(slices, None)
        return next(first.batches(request)) if first else request.no_rows(self.origin)

    def pieces(self) -> Generator[Slice]:
        return self._slices(self.chunk_rows)

    def _slices(self, chunk_rows: int | None) -> Generator[Slice]:
        first = 0
        with _opened(self.file) as (_, batches):
            for rows in arrow_tables(map(self._chosen, batches)):
                yield from slices_of(rows, self.origin, chunk_rows, first)
                first += len(rows)

    def _chosen(self, batch: Any) -> Any:
        batch.validate(full=True)  # kernels trust the offsets, and that text is UTF-8
        columns = [column_of(batch, name) for name in self.fields]
        return pa.record_batch(columns, list(map(str, range(len(columns)))))


class ArrowReader(TableReader):
    def open_tables(self, recipe: Recipe | None, names: list[str]) -> list[Table]:
        tables, wanted = list[Table](), wanted_columns(self.options, recipe)
        for file in self.files:
            with _opened(file) as (schema, _):
                fields, described = columns_in(schema, file.name, wanted)
            chunk_rows = self.options.chunk_rows
            tables.append(ArrowTable(**described, file=file, fields=fields, chunk_rows=chunk_rows))
        return tables


@contextlib.contextmanager
def _opened(file: RawFile) -> Iterator[tuple[Any, Iterator[Any]]]:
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
