"""Raw data as a `Dataset` that lasts only as long as it is used."""

import sys
from contextlib import closing
from dataclasses import replace

from stream_clf.data.dask_frames import is_dask_frame
from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.classes import positions, recode, union
from stream_clf.data.loaders import in_memory
from stream_clf.engine.budget import holding_allowance
from stream_clf.engine.workers import active_client
from stream_clf.kernels.columns import values_of
from stream_clf.kernels.rows import Csr
from stream_clf.readers.base import Reader
from stream_clf.readers.temporary import TemporaryFolder
from stream_clf.store.copying import Target, store_reader
from stream_clf.store.read import open_store, schema_of


def temporary_dataset(reader: Reader) -> Dataset:
    """All that a reader yields: in memory if it is a small frame, and else in a temporary store."""
    files = reader.files
    if files:
        more = f" (and {len(files) - 1:,} more)" if len(files) > 1 else ""
        return _stored(reader, files[0].name + more)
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
