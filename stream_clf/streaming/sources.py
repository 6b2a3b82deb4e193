"""Opening files, pipes, frames or stores for a model that learns them in order."""

import contextlib
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from stream_clf.data.columns import Columns
from stream_clf.data.dataset import Dataset
from stream_clf.location import Location, PathLike, StorageOptions
from stream_clf.readers import opening, sources
from stream_clf.readers.base import Reader, Streaming
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.pipe import Pipe
from stream_clf.readers.rawfile import RawFile
from stream_clf.store.read import as_one, stores_among


def open_reader(
    source: Any,
    options: ReadOptions,
    like: Columns | None,
    stream: Streaming,
    storage: StorageOptions,
    outputs: Sequence[PathLike | None],
    cleanup: contextlib.ExitStack,
) -> Reader:
    if isinstance(source, io.TextIOBase):
        raise TypeError('Open the file for bytes, with "rb". For sys.stdin, pass "-".')
    if isinstance(source, io.IOBase):
        name = str(getattr(source, "name", "")) or "The stream"
        _check_outputs([Location(name)], outputs)
        file = RawFile(Location(name), name, Pipe(source, name))  # type: ignore[arg-type]
        return opening.open_files([file], options, like, True, stream, cleanup)
    frames = _frames_in(source)
    if frames is not None:
        return opening.open_frames(frames, options, like)
    with stream.stop.at_once():  # opening a named pipe waits for its writer
        files, own = cleanup.enter_context(sources.opened(source, options, storage, spool=False))
    _check_outputs([file.stored for file in files], outputs)
    stores = [source] if isinstance(source, Dataset) else stores_among(files)
    if not stores:
        return opening.open_files(files, own, like, True, stream, cleanup)
    data = as_one(stores, like, options, to_write=False)
    stream.origin = data.schema.origin
    return opening.DatasetReader("store", [], options, frame=data)


def _frames_in(source: Any) -> Iterable[Any] | None:
    """None for paths and datasets."""
    if hasattr(source, "columns"):
        return [source]
    if isinstance(source, list | tuple):
        if source and isinstance(source[0], Mapping):  # a dict for each row: one frame
            return [source]
        return source if source and hasattr(source[0], "columns") else None
    return source if isinstance(source, Iterable) and not isinstance(source, str) else None


def _check_outputs(inputs: Sequence[Location], outputs: Sequence[PathLike | None]) -> None:
    taken = {os.path.realpath(file.url) for file in inputs}
    for output in outputs:
        if output in (None, "-"):
            continue
        if (path := os.path.realpath(output or "")) in taken:
            raise ValueError(
                f"The output {output} is also an input, or named twice. Name another file."
            )
        taken.add(path)
