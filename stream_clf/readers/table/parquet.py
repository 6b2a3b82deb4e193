"""A Parquet file as a table."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stream_clf.chunk import CHUNK_BYTES
from stream_clf.data.frames import UNNAMED_INDEX
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import STRING, Batch
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.flags import spelled
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.table.names import folded, tidied
from stream_clf.readers.table.reader import TableReader
from stream_clf.readers.table.source import (
    HEAD_ROWS,
    INTERVAL,
    Piece,
    Request,
    Table,
    spelled_intervals,
)


@dataclass(frozen=True)
class RowGroups:
    """`cost` rows, from row `first`. After `fields` come the columns that the path gives."""

    file: RawFile
    fields: Sequence[str]
    constants: Sequence[str]
    groups: Sequence[int]
    first: int
    cost: int
    batch_rows: int

    def batches(self, request: Request) -> Iterator[Batch]:
        n_fields, row = len(self.fields), self.first
        fields = [self.fields[p] for p in request.positions if p < n_fields]
        constants = [self.constants[p - n_fields] for p in request.positions if p >= n_fields]
        with _opened(self.file) as file:
            for rows in file.iter_batches(self.batch_rows, self.groups, fields, use_threads=False):
                arrays = [_column(rows, name) for name in fields]
                arrays += [pa.repeat(pa.scalar(text, STRING), len(rows)) for text in constants]
                for array in arrays:  # kernels trust that text is UTF-8
                    array.validate(full=True)
                yield request.batch(arrays, self.file.name, "row", np.arange(len(rows)) + row + 1)
                row += len(rows)


@dataclass(kw_only=True)
class ParquetTable(Table):
    runs: list[RowGroups]

    def head(self, request: Request) -> Batch:
        if not self.runs:
            return request.no_rows(self.origin)
        return next(replace(self.runs[0], batch_rows=HEAD_ROWS).batches(request))

    def pieces(self) -> Iterator[Piece]:
        yield from self.runs


class ParquetReader(TableReader):
    def open_tables(self, recipe: Recipe | None, names: list[str]) -> list[ParquetTable]:
        """Folders named `key=value` give a column, if the value varies or the key is expected."""
        paths = [_partitions(file) for file in self.files]
        own = [] if recipe is None else [recipe.label, *recipe.split_by]
        wanted = {folded(name) for name in [*names, *own] if name}
        keys = [
            key
            for key in paths[0]
            if folded(key) in wanted or len({path.get(key) for path in paths}) > 1
        ]
        return [
            _open(file, {key: path.get(key, "") for key in keys}, self.options.chunk_rows)
            for file, path in zip(self.files, paths, strict=True)
        ]


def _column(rows: Any, name: str) -> Any:
    """In a process that has not loaded pandas's types, only a field's metadata tells them."""
    metadata = rows.field(name).metadata or {}
    if metadata.get(b"ARROW:extension:name") == INTERVAL.encode():
        return spelled_intervals(rows.column(name), metadata[b"ARROW:extension:metadata"])
    return rows.column(name)


def _partitions(file: RawFile) -> dict[str, str]:
    path = str(file.location).replace(os.sep, "/")
    folders = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        unquote(key): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
        for key, equals, value in folders
        if equals
    }


def _open(file: RawFile, partitions: Mapping[str, str], chunk_rows: int | None) -> ParquetTable:
    with _opened(file) as parquet:
        fields = [
            field for field in parquet.schema_arrow if not UNNAMED_INDEX.fullmatch(field.name)
        ]
        groups = list(map(parquet.metadata.row_group, range(parquet.num_row_groups)))
        categories = _categories(parquet.schema_arrow)
    names = [field.name for field in fields]
    if len(set(names)) < len(names):
        raise DataError(f"{file.name} has several columns of one name. Rename them.")
    constants = {key: value for key, value in partitions.items() if key not in names}
    runs, run, first, n_rows, size = [], [], 0, 0, 0
    for number, group in enumerate(groups):  # small groups share a task
        run.append(number)
        n_rows += group.num_rows
        size += max(group.total_byte_size, 8 * len(names) * group.num_rows)
        if n_rows and (size >= CHUNK_BYTES or number == len(groups) - 1):
            batch_rows = chunk_rows or -(-n_rows // max(size // CHUNK_BYTES, 1))
            values = list(constants.values())
            runs.append(RowGroups(file, names, values, run, first, n_rows, min(batch_rows, n_rows)))
            run, first, n_rows, size = [], first + n_rows, 0, 0
    return ParquetTable(
        origin=file.name,
        names=[tidied(name) for name in (*names, *constants)],
        categories=frozenset(p for p, name in enumerate(names) if name in categories),
        cost=first,
        runs=runs,
    )


def _categories(schema: Any) -> set[str]:
    """Only pandas's own note tells that a column of integers was categorical."""
    described = (schema.pandas_metadata or {}).get("columns", [])
    names = {column["name"] for column in described if column.get("pandas_type") == "categorical"}
    return names | {field.name for field in schema if pa.types.is_dictionary(field.type)}


@contextlib.contextmanager
def _opened(file: RawFile) -> Iterator[Any]:
    with file.open() as stream:
        try:
            yield pq.ParquetFile(
                stream, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
            )
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if getattr(error, "errno", None) is not None:  # the system's fault, not the data's
                raise
            raise DataError(
                f"{file.name} is damaged, or is not Parquet ({str(error)!r:.200}). Fetch it again, "
                f"or check {spelled('--format')}."
            ) from None
