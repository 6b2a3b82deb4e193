"""Filling a store, lasting or temporary: with the chunks of a reader, or those of a dataset."""

import functools
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

from stream_clf.data.columns import Columns
from stream_clf.data.dask_frames import is_dask_frame
from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.classes import positions, recode, union
from stream_clf.data.loaders import in_memory
from stream_clf.engine.budget import holding_allowance
from stream_clf.engine.workers import active_client
from stream_clf.errors import DataError
from stream_clf.kernels.columns import values_of
from stream_clf.kernels.rows import Csr
from stream_clf.location import Location, TemporaryFolder
from stream_clf.readers.base import ReadAgain, Reader
from stream_clf.store.manifest import Manifest
from stream_clf.store.parts import Part, PartSource, PartWriter
from stream_clf.store.read import dataset_of, open_store, schema_of
from stream_clf.store.shuffle import write_shuffled
from stream_clf.store.write import StoreWriter
from stream_clf.wording import first_of


@dataclass(frozen=True)
class Target:
    """A store to write, and how. See `convert`."""

    store: Location
    append: bool = False
    shuffle: bool = False
    random_state: int = 0
    compress: bool = False


def store_reader(
    reader_like: Callable[[Columns | None], Reader], target: Target, like: Columns | None
) -> Reader:
    """Write all that a reader yields, and return the reader. An append keeps the recipe."""
    with StoreWriter(target.store, target.append, target.compress) as store:
        reader = reader_like(like or (store.base.columns if store.base else None))
        writer = store.parts.scratch() if target.shuffle else store.parts
        writer = replace(writer, divisor=reader.divisor)
        parts = _write_parts(reader, writer)
        if target.shuffle and parts:
            parsed = dataset_of(target.store, Manifest(0, reader.columns, parts, None))
            parts = _write_dataset(parsed, store.parts, target, reader.options.chunk_rows)
        store.commit(parts, reader.columns)
    return reader


def store_dataset(data: Dataset, target: Target, chunk_rows: int | None = None) -> Dataset:
    with StoreWriter(target.store, target.append, target.compress) as store:
        columns, classes = Columns.of(data.schema), data.classes
        store.check_columns(columns, data.schema.origin)
        parts = _write_dataset(data, store.parts, target, chunk_rows)
        dtype = None if classes is None or classes.dtype.kind == "U" else classes.dtype.name
        store.commit(parts, columns, dtype)
    return open_store(target.store)


def _write_parts(reader: Reader, writer: PartWriter) -> list[Part]:
    while True:
        with suppress(ReadAgain), closing(reader.map(writer.write)) as written:
            return list(written)


def _write_dataset(
    data: Dataset, writer: PartWriter, target: Target, chunk_rows: int | None
) -> list[Part]:
    data, writer = _undivided(data, writer)
    if target.shuffle and data.graph:
        raise DataError("Write the rows of a Dask array with write_dataset, and shuffle that.")
    if target.shuffle:
        return write_shuffled(data, writer, target.random_state, chunk_rows)
    write = functools.partial(writer.write_cut, data.classes, chunk_rows)
    with data.mapped(write, "write") as written:
        return [part for some in written for part in some]


def _undivided(data: Dataset, writer: PartWriter) -> tuple[Dataset, PartWriter]:
    """Rows to copy, and their writer. It takes over a common divisor, so bytes stay bytes."""
    sources: list[Any] = [loader.source for loader in data.loaders]
    divisors = {s.part.divisor if isinstance(s, PartSource) else None for s in sources}
    if len(divisors) != 1 or None in divisors:
        return data, writer
    loaders = []
    for loader, source in zip(data.loaders, sources, strict=True):
        part = replace(source.part, divisor=None)
        loaders.append(replace(loader, source=replace(source, part=part), nbytes=part.nbytes))
    return data.derived(loaders), replace(writer, divisor=divisors.pop())


def temporary_dataset(reader: Reader) -> Dataset:
    """All that a reader yields: in memory if it is a small frame, and else in a temporary store."""
    files = reader.files
    if files:
        return _stored(reader, first_of(files[0].name, len(files)))
    on_workers = is_dask_frame(reader.frame) and active_client() is not None
    data = (None if on_workers else _in_memory(reader, "The frame")) or _stored(reader, "The frame")
    reader.notes[:], reader.warnings[:] = map(dict.fromkeys, (reader.notes, reader.warnings))
    return data


def _stored(reader: Reader, origin: str) -> Dataset:
    folder = TemporaryFolder()
    try:
        store_reader(lambda like: reader, Target(folder.location), reader.like)
    except BaseException:  # a traceback would keep the folder alive
        folder.remove()
        raise
    return open_store(folder.location, folder, origin)


def _in_memory(reader: Reader, origin: str) -> Dataset | None:
    """None as soon as the chunks prove too large."""
    room, read = holding_allowance(), []
    with closing(reader.chunks()) as chunks:
        for chunk, labels in chunks:
            if (room := room - sys.getsizeof(chunk)) < 0:
                return None
            read.append((chunk, labels))
    found = [labels for _, labels in read if labels is not None]
    classes, loaders = union(found) if found else None, []
    for chunk, labels in read:
        if classes is not None and labels is not None:
            lookup = positions(labels, classes)
            chunk = replace(chunk, targets=recode(chunk.labels, lookup, len(classes)))
        loaders.append(in_memory(chunk, sys.getsizeof(chunk)))
    rows = read[0][0].rows
    schema = schema_of(
        reader.columns, isinstance(rows, Csr), classes, origin, dtype=values_of(rows).dtype.name
    )
    return Dataset.of(loaders, schema)
