"""A Parquet file as a table."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.parquet as pq

from stream_clf.chunk import CHUNK_BYTES
from stream_clf.engine.mapping import fit_block_bytes
from stream_clf.features.encoding.batch import Batch
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.table.arrow import column_of, describe_file, ignore_empty_schemas
from stream_clf.readers.table.base import HEAD_ROWS, Request, Table
from stream_clf.readers.table.planning import wanted_columns
from stream_clf.readers.table.reader import TableReader


@dataclass(frozen=True)
class RowGroups:
    """`cost` rows, from row `first`."""

    file: RawFile
    fields: Sequence[str]
    groups: Sequence[int]
    first: int
    cost: int
    batch_rows: int

    def batches(self, request: Request) -> Iterator[Batch]:
        fields, row = [self.fields[p] for p in request.positions], self.first
        with _opened(self.file) as file:
            for rows in file.iter_batches(self.batch_rows, self.groups, fields, use_threads=False):
                arrays = [column_of(rows, name) for name in fields]
                for array in arrays:  # kernels trust that text is UTF-8
                    array.validate(full=True)
                yield request.batch(arrays, self.file.name, "row", np.arange(len(rows)) + row + 1)
                row += len(rows)


class ParquetReader(TableReader):
    def open_tables(self, recipe: Recipe | None, names: list[str]) -> list[Table]:
        wanted, chunk_rows = wanted_columns(self.options, recipe), self.options.chunk_rows
        return ignore_empty_schemas([_open_table(file, wanted, chunk_rows) for file in self.files])


def _open_table(file: RawFile, wanted: set[str], chunk_rows: int | None) -> Table:
    with _opened(file) as parquet:
        groups = list(map(parquet.metadata.row_group, range(parquet.num_row_groups)))
        names, table = describe_file(parquet.schema_arrow, file.name, wanted)
    block_bytes = fit_block_bytes(CHUNK_BYTES)
    runs, run, first, n_rows, size = [], [], 0, 0, 0
    for number, group in enumerate(groups):  # small groups share a task
        run.append(number)
        n_rows += group.num_rows
        size += max(group.total_byte_size, 8 * len(names) * group.num_rows)
        if n_rows and (size >= block_bytes or number == len(groups) - 1):
            batch_rows = chunk_rows or -(-n_rows // max(size // block_bytes, 1))
            runs.append(RowGroups(file, names, run, first, n_rows, min(batch_rows, n_rows)))
            run, first, n_rows, size = [], first + n_rows, 0, 0
    head = RowGroups(file, names, range(len(groups)), 0, first, HEAD_ROWS)
    return replace(table, cost=first, read_pieces=runs.copy, read_head=head.batches)


@contextlib.contextmanager
def _opened(file: RawFile) -> Iterator[pq.ParquetFile]:
    with file.open_as("Parquet") as stream:
        yield pq.ParquetFile(
            stream,
            buffer_size=2**20,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # nanoseconds would wrap round after the year 2262
        )
