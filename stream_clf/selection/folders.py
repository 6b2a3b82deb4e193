"""Tables of predictions to a folder of Parquet parts or to a zarr group, written by the tasks."""

import contextlib
import functools
import itertools
import json
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from stream_clf.chunk import Chunk
from stream_clf.engine.mapping import map_in_order
from stream_clf.errors import DataError
from stream_clf.location import Location, PathLike, StorageOptions, make_parent
from stream_clf.selection.output import Output, as_cells
from stream_clf.selection.tabulate import Tabulate

_PART = "part-{:08d}.sclf.parquet"  # a name that no other program gives its files
_PARTS = r"part-\d+\.sclf\.parquet"
_MARK = "stream_clf_predictions"  # the attribute of a group that lists its arrays


class Part(NamedTuple):
    """A Parquet file that a task has written."""

    file: Location
    n_rows: int
    schema: pa.Schema
    with_nulls: frozenset[str]


def output_at(path: PathLike, storage_options: StorageOptions) -> "Output | Folder":
    location, name = Location.of(path, storage_options), os.fspath(path)
    if name == "-":
        return Output(path)
    if location.is_local:
        location = Location(os.path.realpath(location.url))
        exists = os.path.isdir(location.url)
    else:
        with location.connected() as (filesystem, inner):
            exists = filesystem.isdir(inner)
    as_zarr = name.lower().rstrip("/").endswith(".zarr")
    if as_zarr or exists or name.endswith(("/", os.sep)):
        return Folder(location, as_zarr)
    return Output(path, storage_options)


@dataclass(frozen=True)
class Folder:
    """It is put together in a hidden folder beside `location`, and then takes that one's place."""

    location: Location
    as_zarr: bool
    token: str = field(default_factory=lambda: uuid.uuid4().hex[:8])
    number_bytes = 8

    @property
    def _staging(self) -> Location:
        return self._beside("partial")

    def _beside(self, suffix: str) -> Location:
        parent, _, name = self.location.url.rstrip("/").rpartition("/")
        if parent.endswith(":/"):
            raise ValueError(f"{self.location} is a whole bucket. Name a folder in it.")
        return Location(f"{parent}/.{name}.{self.token}.{suffix}", self.location.options)

    def encode(self, tabulate: Tabulate, chunk: Chunk) -> Part:
        return self.save([tabulate(chunk)])

    def save(self, tables: Iterable[pa.Table]) -> Part:
        """Write one part. Its name is new, as a task that was lost may still be writing its own."""
        from pyarrow.parquet import ParquetWriter

        if not (self._staging / "begun").exists():
            raise DataError(
                f"A worker cannot see the folder of {self.location}. Write to a shared file "
                "system, or to a URL."
            )
        file, tables = self._staging / uuid.uuid4().hex, iter(tables)
        first, n_rows, with_nulls = next(tables), 0, set[str]()
        with file.replacing() as stream, ParquetWriter(stream, first.schema) as writer:
            for table in itertools.chain([first], tables):
                writer.write_table(table)
                n_rows += len(table)
                with_nulls.update(name for name in table.column_names if table[name].null_count)
        return Part(file, n_rows, first.schema, frozenset(with_nulls))

    @contextlib.contextmanager
    def opened(self) -> Iterator[Callable[[Part], None]]:
        """The function that takes the next part."""
        self._check_replaceable()
        new, parts = self._staging / "new", list[Part]()
        schemas: dict[pa.Schema, pa.Schema] = {}

        def take(part: Part) -> None:
            shared = schemas.setdefault(part.schema, part.schema)  # or each would hold a copy
            parts.append(part._replace(schema=shared))

        try:
            (self._staging / "begun").write(b"")
            yield take
            schema = pa.unify_schemas(list(schemas), promote_options="permissive")
            if self.as_zarr:
                _write_group(new, parts, schema)
            else:
                place = functools.partial(self._place, new, schema)
                list(map_in_order(place, enumerate(parts), "write"))
            self._check_replaceable()
            self._replace_by(new)
        finally:
            self._staging.remove()

    def _replace_by(self, new: Location) -> None:
        """Earlier predictions are put back if the new ones cannot take their place."""
        old = self._beside("old")
        if self.location.exists():
            _move(self.location, old)
        try:
            _move(new, self.location)
        except BaseException:
            self.location.remove()
            if old.exists():
                _move(old, self.location)
            raise
        old.remove()

    def _place(self, folder: Location, schema: pa.Schema, numbered: tuple[int, Part]) -> None:
        """Give a part its name, and the types of the others."""
        from pyarrow.parquet import ParquetFile

        number, part = numbered
        if (final := folder / _PART.format(number)).exists():  # this task has run before
            return
        if part.schema != schema:
            with part.file.open() as file:
                batches = ParquetFile(file).iter_batches()
                part = self.save(pa.table(batch).cast(schema) for batch in batches)
        _move(part.file, final)

    def _check_replaceable(self) -> None:
        with self.location.connected() as (filesystem, path):
            files = [file[len(path.rstrip("/")) + 1 :] for file in filesystem.find(path)]
        ours = _PARTS
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            arrays = json.loads((self.location / "zarr.json").read())["attributes"][_MARK]
            ours = rf"zarr\.json|({'|'.join(map(re.escape, arrays))})/(zarr\.json|c/\d+)"
        if others := [file for file in files if not re.fullmatch(ours, file)]:
            fault = "is a file"
            if others[0]:
                fault = f"holds {others[0]}, which is no earlier prediction"
            raise DataError(
                f"{self.location} {fault}, so it is left alone. Choose another path, or remove it "
                "yourself."
            )


def _move(source: Location, target: Location) -> None:
    if source.is_local:
        os.makedirs(os.path.dirname(target.url), exist_ok=True)
        os.rename(source.url, target.url)
        return
    with source.connected() as (filesystem, path):
        # File by file, since `mv` would put a folder inside the empty one that a server has kept.
        files, to = filesystem.find(path), target.resolve()[1]
        moved = [to + file.removeprefix(path) for file in files]
        for file in moved:
            make_parent(filesystem, file)
        if files:
            filesystem.mv(files, moved)


def _write_group(folder: Location, parts: Sequence[Part], schema: pa.Schema) -> None:
    """Chunks of zarr have one length and parts do not, so each task gathers one chunk's rows."""
    import zarr

    edges = np.cumsum([0, *(part.n_rows for part in parts)])
    n_rows, step = int(edges[-1]), max(part.n_rows for part in parts)
    with_nulls = frozenset[str]().union(*(part.with_nulls for part in parts))
    names = [name.replace("/", "%2F").replace("\\", "%5C") for name in schema.names]
    options = dict(folder.options) if folder.options and not folder.is_local else None
    group = zarr.create_group(folder.url, storage_options=options, attributes={_MARK: names})
    arrays = {
        column.name: group.create_array(
            name,
            shape=(n_rows,),
            chunks=(step,),
            dtype=_zarr_type(column.type, column.name in with_nulls),
            dimension_names=["row"],
        )
        for name, column in zip(names, schema, strict=True)
    }
    chunks = []
    for start in range(0, n_rows, step):
        first, last = edges.searchsorted(start, "right") - 1, edges.searchsorted(start + step)
        files = [part.file for part in parts[int(first) : int(last)]]
        chunks.append((start, start - int(edges[first]), files))
    list(map_in_order(functools.partial(_write_chunk, arrays, schema, step), chunks, "write"))


def _zarr_type(kind: pa.DataType, has_nulls: bool) -> Any:
    """Integers with gaps become text, since floats would round long keys."""
    if pa.types.is_timestamp(kind):
        return f"datetime64[{kind.unit}]"
    exact = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
    if pa.types.is_floating(kind) or (exact and not has_nulls):
        return kind.to_pandas_dtype()
    return str


def _write_chunk(
    arrays: dict[str, Any], schema: pa.Schema, step: int, chunk: tuple[int, int, list[Location]]
) -> None:
    from pyarrow.parquet import read_table

    start, skipped, files = chunk
    tables = [read_table(pa.BufferReader(file.read())).cast(schema) for file in files]
    rows = pa.concat_tables(tables).slice(skipped, step)
    for name, array in arrays.items():
        column = rows[name].combine_chunks()
        if array.dtype.kind == "T":
            column = as_cells(column).cast(pa.string()).fill_null("")
        array[start : start + len(rows)] = column.to_numpy(zero_copy_only=False)
