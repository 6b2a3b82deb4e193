"""Files of Arrow's typed columns as tables: Parquet, and IPC files and streams."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stream_clf.chunk import CHUNK_BYTES
from stream_clf.data.labels.classes import listed
from stream_clf.engine.mapping import fit_block_bytes
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import Batch
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.flags import with_option_names
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.table.base import (
    HEAD_ROWS,
    INTERVAL,
    Piece,
    Request,
    Table,
    spelled_intervals,
    tidied,
)
from stream_clf.readers.table.frames import arrow_tables, slices_of, unwanted_index
from stream_clf.readers.table.planning import wanted_columns
from stream_clf.readers.table.reader import TableReader

_MAPPED_BYTES = 64 * 2**20  # larger batches are left on disk


class ArrowReader(TableReader):
    def open_tables(self, recipe: Recipe | None) -> list[Table]:
        """A file without rows has arbitrary columns, so it takes those of the first full one."""
        wanted = wanted_columns(self.options, recipe)
        open_table = _parquet_table if self.format == "parquet" else _ipc_table
        tables = [open_table(file, wanted, self.options.chunk_rows) for file in self.files]
        first = next((table for table in tables if table.cost != 0), None)
        if first is None:
            return tables
        empty = replace(first, cost=0, pieces=list, notes=[], warnings=[])
        return [empty if table.cost == 0 else table for table in tables]


def _parquet_table(file: RawFile, wanted: set[str], chunk_rows: int | None) -> Table:
    with _open_parquet(file) as parquet:
        groups = list(map(parquet.metadata.row_group, range(parquet.num_row_groups)))
        fields, table = _describe(parquet.schema_arrow, file.name, wanted)
    read = functools.partial(_read_row_groups, file, fields)
    block_bytes = fit_block_bytes(CHUNK_BYTES)
    pieces, run, first, n_rows, size = [], [], 0, 0, 0
    for number, group in enumerate(groups):  # small groups share a task
        run.append(number)
        n_rows += group.num_rows
        size += max(group.total_byte_size, 8 * len(fields) * group.num_rows)
        if n_rows and (size >= block_bytes or number == len(groups) - 1):
            step = min(chunk_rows or -(-n_rows // max(size // block_bytes, 1)), n_rows)
            pieces.append(Piece(size, functools.partial(read, run, first, step)))
            run, first, n_rows, size = [], first + n_rows, 0, 0
    head = functools.partial(read, range(len(groups)), 0, HEAD_ROWS)
    cost = sum(piece.cost for piece in pieces)
    return replace(table, cost=cost, pieces=pieces.copy, read_head=head)


def _read_row_groups(
    file: RawFile, fields: list[str], groups: Sequence[int], first: int, step: int, request: Request
) -> Iterator[Batch]:
    """Batches of `step` rows. The groups begin at row `first`, counted from 0."""
    wanted = [fields[position] for position in request.positions]
    with _open_parquet(file) as parquet:
        for rows in parquet.iter_batches(step, groups, wanted, use_threads=False):
            places, first = np.arange(len(rows)) + first + 1, first + len(rows)
            yield request.batch(_columns(rows, wanted), file.name, "row", places)


@contextlib.contextmanager
def _open_parquet(file: RawFile) -> Iterator[pq.ParquetFile]:
    with file.open_as("Parquet") as stream:
        yield pq.ParquetFile(
            stream,
            buffer_size=2**20,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # nanoseconds would wrap round after the year 2262
        )


def _ipc_table(file: RawFile, wanted: set[str], chunk_rows: int | None) -> Table:
    with _open_ipc(file) as (schema, batches):
        fields, table = _describe(schema, file.name, wanted)
        has_rows = any(map(len, batches))

    def pieces(most_rows: int | None = chunk_rows) -> Iterator[Piece]:
        first, names = 0, list(map(str, range(len(fields))))
        with _open_ipc(file) as (_, batches):
            selected = (pa.record_batch(_columns(batch, fields), names) for batch in batches)
            for rows in arrow_tables(selected):
                yield from (own.piece for own in slices_of(rows, file.name, most_rows, first))
                first += len(rows)

    def read_head(request: Request) -> Iterator[Batch]:
        for piece in pieces(HEAD_ROWS):
            yield from piece.batches(request)

    return replace(table, cost=None if has_rows else 0, pieces=pieces, read_head=read_head)


@contextlib.contextmanager
def _open_ipc(file: RawFile) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    """The schema and the record batches."""
    with file.open_as("Arrow IPC") as stream:
        if not file.head().startswith(b"ARROW1"):
            reader = pa.ipc.open_stream(stream)
            yield reader.schema, iter(reader)
            return
        reader = pa.ipc.open_file(stream)
        mappable = file.location.is_local and file.splittable
        if mappable and file.size > _MAPPED_BYTES * reader.num_record_batches:
            reader = pa.ipc.open_file(pa.memory_map(file.location.url))
        yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))


def _describe(schema: pa.Schema, origin: str, wanted: set[str]) -> tuple[list[str], Table]:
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


def _columns(rows: pa.RecordBatch, names: list[str]) -> list[pa.Array]:
    """Columns, with intervals as text. Unless pandas is loaded, only metadata marks those."""
    rows.validate(full=True)  # kernels trust the offsets, and that text is UTF-8
    columns = []
    for name in names:
        cells, metadata = rows.column(name), rows.field(name).metadata or {}
        if metadata.get(b"ARROW:extension:name") == INTERVAL.encode():
            cells = spelled_intervals(cells, metadata[b"ARROW:extension:metadata"])
        columns.append(cells)
    return columns
