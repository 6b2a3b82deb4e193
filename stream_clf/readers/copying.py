"""Writing rows that are parsed already to a store."""

import functools
from dataclasses import dataclass, replace
from typing import Any

from stream_clf.data.columns import Columns
from stream_clf.data.dataset import Dataset
from stream_clf.errors import DataError
from stream_clf.location import Location
from stream_clf.readers.cutting import write_parts
from stream_clf.readers.shuffle import write_shuffled
from stream_clf.store.parts import Part, PartSink, PartSource
from stream_clf.store.read import open_store
from stream_clf.store.write import StoreWriter


@dataclass(frozen=True)
class Target:
    """A store to write, and how. See `convert`."""

    store: Location
    append: bool = False
    shuffle: bool = False
    random_state: int = 0
    compress: bool = False


def copied(data: Dataset, target: Target, chunk_rows: int | None = None) -> Dataset:
    with StoreWriter(target.store, target.append, target.compress) as writer:
        writer.check_columns(Columns.of(data.schema), data.schema.origin)
        data, sink = as_stored(data, writer.sink)
        classes = data.classes
        if target.shuffle and data.graph:
            raise DataError("Write the rows of a Dask array with write_dataset, and shuffle that.")
        parts: list[Part]
        if target.shuffle:
            parts = write_shuffled(data, sink, target.random_state, chunk_rows)
        else:
            write = functools.partial(write_parts, sink, data.classes, chunk_rows)
            with data.mapped(write, "write") as written:
                parts = [part for some in written for part in some]
        dtype = None if classes is None or classes.dtype.kind == "U" else classes.dtype.name
        writer.commit(parts, Columns.of(data.schema), dtype)
    return open_store(target.store)


def as_stored(data: Dataset, sink: PartSink) -> tuple[Dataset, PartSink]:
    """Rows to copy, and a sink for them. A common divisor is passed on, so bytes stay bytes."""
    sources: list[Any] = [loader.source for loader in data.loaders]
    divisors = {s.part.divisor if isinstance(s, PartSource) else None for s in sources}
    if len(divisors) != 1 or None in divisors:
        return data, sink
    loaders = []
    for loader, source in zip(data.loaders, sources, strict=True):
        part = replace(source.part, divisor=None)
        loaders.append(replace(loader, source=replace(source, part=part), nbytes=part.nbytes))
    return data.derived(loaders), replace(sink, divisor=divisors.pop())
