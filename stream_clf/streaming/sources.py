"""Opening files, pipes, frames or stores for a model that takes their rows in order."""

import contextlib
import io
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from stream_clf.data.dataset import Dataset
from stream_clf.data.schema import Columns
from stream_clf.engine.stop import Stopped
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.location import Location, StorageOptions
from stream_clf.readers import registry, sources
from stream_clf.readers.base import FIRST_ROWS, Consumer, Reader, Streaming
from stream_clf.readers.opening import open_files
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.rawfile import Pipe, RawFile
from stream_clf.readers.table.base import Table
from stream_clf.readers.table.frames import FrameReader, frame_tables
from stream_clf.store.read import as_one, stores_among

T = TypeVar("T")


def open_reader(
    source: object,
    options: ReadOptions,
    like: Columns | None,
    stream: Streaming,
    storage: StorageOptions,
    check_inputs: Callable[[Sequence[Location]], None],
    cleanup: contextlib.ExitStack,
    labelled: bool = True,
) -> Reader:
    """`check_inputs` is called before any row is read."""
    if isinstance(source, io.TextIOBase):
        raise TypeError('Open the file for bytes, with "rb". For sys.stdin, pass "-".')
    if isinstance(source, io.IOBase):
        name = str(getattr(source, "name", "")) or "The stream"
        check_inputs([Location(name)])
        file = RawFile(Location(name), name, Pipe(source))  # type: ignore[arg-type]
        return open_files([file], options, like, labelled, stream, cleanup)
    frames = _frames_in(source)
    if frames is not None:
        check_inputs([])
        registry.check_options("frame", [], options)
        return ArrivingFrames("frame", [], options, like, frames)
    with stream.stop.at_once():  # opening a named pipe waits for its writer
        opening = sources.opened(source, options, storage, False, labelled, check_inputs)
        files, own = cleanup.enter_context(opening)
    stores = [source] if isinstance(source, Dataset) else stores_among(files)
    if not stores:
        return open_files(files, own, like, labelled, stream, cleanup)
    data = as_one(stores, like, options, to_write=False)
    stream.origin = data.schema.origin
    return DatasetReader("store", [], options, frame=data)


def _frames_in(source: object) -> Iterable[object] | None:
    """None for paths and datasets."""
    if hasattr(source, "columns"):
        return [source]
    if isinstance(source, list | tuple):
        if source and isinstance(source[0], Mapping):  # a dict for each row: one frame
            return [source]
        return source if source and hasattr(source[0], "columns") else None
    return source if isinstance(source, Iterable) and not isinstance(source, str) else None


class ArrivingFrames(FrameReader):
    """Its `frame` is an iterable of frames, or of a dict for each row."""

    def arriving_tables(self, stream: Streaming, recipe: Recipe | None) -> Iterator[Table]:
        waiting = iter(self.frame)
        with contextlib.suppress(Stopped, StopIteration):
            for number in itertools.count(1):
                with stream.stop.at_once():
                    frame = next(waiting)
                    if isinstance(frame, Mapping):
                        # The first rows wait for the recipe anyway. Later ones must not wait.
                        n_more = FIRST_ROWS - 1 if number == 1 and recipe is None else 0
                        frame = [frame, *itertools.islice(waiting, n_more)]
                yield from frame_tables(frame, f"Frame {number:,}", self.options.chunk_rows)


class DatasetReader(Reader):
    """Its `frame` is a `Dataset`, whose rows are parsed already."""

    def map(self, consume: Consumer[T]) -> Generator[T]:
        data: Dataset = self.frame
        self.columns = Columns.of(data.schema)
        classes = data.classes
        with data.mapped(lambda chunk: consume(chunk, classes), "learn") as results:
            yield from results
