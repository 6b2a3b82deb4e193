"""The reader of a stream: of files or pipes, of an iterator of frames, or of a dataset."""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from stream_clf.chunk import Chunk
from stream_clf.data.columns import Columns
from stream_clf.data.dataset import Dataset
from stream_clf.engine.stop import Stop, Stopped
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.readers import registry
from stream_clf.readers.base import FIRST_ROWS, Consumer, Labelled, Reader, Streaming
from stream_clf.readers.live_text import LiveText
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.sources import spooled
from stream_clf.readers.table.base import Table
from stream_clf.readers.table.frames import frame_tables
from stream_clf.readers.table.reader import TableReader

T = TypeVar("T")


def open_files(
    files: Sequence[RawFile],
    options: ReadOptions,
    like: Columns | None,
    labelled: bool,
    stream: Streaming,
    cleanup: contextlib.ExitStack,
) -> Reader:
    """Text is read as it arrives, through `stream.texts`. Other pipes are copied to disk first."""
    stream.origin = files[0].name
    with stream.stop.at_once():
        if not registry.FORMATS[registry.format_by_first_line(files, options)].lines:
            files = [spooled(file.pipe, cleanup) if file.pipe else file for file in files]
            return registry.reader_for(None, files, options, labelled, like)
    texts = cleanup.enter_context(contextlib.closing(_texts(files, options.encoding, stream.stop)))
    first, decoded = next(texts), replace(options, encoding=None)
    first.while_waiting = stream.while_buffering
    stream.texts = itertools.chain([first], texts)
    name = registry.named_format(files, options)
    if name is None:
        head, _ = first.first_lines(FIRST_ROWS if like is None else 1, FIRST_ROWS)
        name = registry.format_of([first.as_file(head)], decoded, like) if head.strip() else "csv"
    return registry.reader_for(None, files, replace(decoded, format=name), labelled, like)


def _texts(files: Sequence[RawFile], encoding: str | None, stop: Stop) -> Generator[LiveText]:
    for file in files:
        with contextlib.closing(LiveText(file, encoding, stop)) as text:
            yield text
        if stop.requested:
            return


class ArrivingFrames(TableReader):
    """Its `frame` is an iterable of frames, or of a dict for each row."""

    def open_tables(self, recipe: Recipe | None, names: list[str]) -> list[Table]:
        raise NotImplementedError

    def arriving_tables(
        self, stream: Streaming, recipe: Recipe | None, names: list[str]
    ) -> Iterator[Table]:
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


def open_frames(frames: Iterable[object], options: ReadOptions, like: Columns | None) -> Reader:
    registry.check_options("frame", [], options)
    return ArrivingFrames("frame", [], options, like, frames)


class DatasetReader(Reader):
    """Its `frame` is a `Dataset`, whose rows are parsed already."""

    def map(self, consume: Consumer[T]) -> Generator[T]:
        return (consume(chunk, classes) for chunk, classes in self.chunks())

    def chunks(self) -> Generator[Labelled]:
        data: Dataset = self.frame
        self.columns = Columns.of(data.schema)
        with data.mapped(_itself, "learn") as loaded:
            yield from ((chunk, data.classes) for chunk in loaded)


def _itself(chunk: Chunk) -> Chunk:
    return chunk
