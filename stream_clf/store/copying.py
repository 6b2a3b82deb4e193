"""Filling a store: with the chunks of a reader, or with those of a dataset."""

import functools
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stream_clf.chunk import CHUNK_BYTES
from stream_clf.data.columns import Columns
from stream_clf.data.dataset import Dataset
from stream_clf.engine.mapping import map_in_order
from stream_clf.errors import DataError
from stream_clf.location import Location
from stream_clf.readers.base import Consumer, Labelled, Reader
from stream_clf.store.manifest import Manifest
from stream_clf.store.parts import Part, PartSource, PartWriter
from stream_clf.store.read import dataset_of, open_store
from stream_clf.store.shuffle import write_shuffled
from stream_clf.store.write import StoreWriter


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
        with closing(reader.map(writer.write)) as written:
            parts = list(written)
        _correct(parts, reader.corrections, writer)
        if target.shuffle and parts:
            in_order = parts
            parsed = dataset_of(target.store, Manifest(0, reader.columns, parts, None))
            parts = _write_dataset(parsed, store.parts, target, reader.options.chunk_rows)
            for part in in_order:
                writer.discard(part)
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


def _correct(
    parts: list[Part], corrections: dict[int, Consumer[Labelled]], writer: PartWriter
) -> None:
    """Replace the parts that a reader made before it knew their final columns."""
    tasks = [(parts[position], correction) for position, correction in corrections.items()]
    rewrite = functools.partial(_rewrite, writer)
    with closing(map_in_order(rewrite, tasks, "renumber", 8 * CHUNK_BYTES)) as results:
        for position, part in zip(corrections, results, strict=False):
            writer.discard(parts[position])
            parts[position] = part


def _rewrite(writer: PartWriter, task: tuple[Part, Consumer[Labelled]]) -> Part:
    part, correction = task
    chunk = writer.read(replace(part, divisor=None), 2**31)  # any index is in range
    return writer.write(*correction(chunk, None if part.labels is None else np.array(part.labels)))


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
