"""From files, pipes and iterators to a live `Source`."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stream_clf.data.columns import Columns
from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.classes import union
from stream_clf.engine.stop import Stopped
from stream_clf.errors import DataError
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.kernels.rows import Csr
from stream_clf.readers import registry
from stream_clf.readers.base import Labelled
from stream_clf.readers.live.base import FIRST_ROWS, Arrival, Event, Source
from stream_clf.readers.live.csv import open_live_table
from stream_clf.readers.live.sparse import SparseSource
from stream_clf.readers.live.tables import TableSource
from stream_clf.readers.live.text import LiveText
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.sources import spooled
from stream_clf.readers.table.frames import frame_table
from stream_clf.readers.table.reader import TableReader
from stream_clf.readers.table.source import Table


def of_files(files: Sequence[RawFile], cleanup: contextlib.ExitStack, **terms: Any) -> Source:
    """`terms` are the fields of the source."""
    options, stop, like = terms["options"], terms["stop"], terms.get("like")
    terms["origin"], labelled = files[0].name, terms.get("labelled", True)
    with stop.at_once():
        if not (text := registry.is_text(files, options)):
            files = [spooled(file.pipe, cleanup) if file.pipe else file for file in files]
    if not text:
        reader = registry.reader_for(None, files, options, labelled, like)
        if isinstance(reader, TableReader):
            return TableSource(tables=lambda *a: filter(None, reader.open_tables(*a)), **terms)
        return ChunkSource(chunks=reader.chunks(), known=lambda: reader.columns, **terms)

    def opened() -> Generator[LiveText]:
        for file in itertools.takewhile(lambda _: not stop.requested or not first, files):
            with contextlib.closing(LiveText(file, options.encoding, stop)) as text:
                yield text

    first = None
    texts = cleanup.enter_context(contextlib.closing(opened()))
    first, decoded = next(texts), replace(options, encoding=None)
    if (name := registry.named_format(files, options)) is None:
        head, _ = first.first_lines(FIRST_ROWS if like is None else 1, FIRST_ROWS)
        name = registry.format_of([first.as_file(head or b"\n,")], decoded)
    if name in registry.SPARSE_TEXT:
        return SparseSource(format=name, first=first, others=texts, **terms)
    tables = functools.partial(
        _text_tables, itertools.chain([first], texts), replace(decoded, format=name), like
    )
    return TableSource(tables=tables, **terms)


def _text_tables(
    texts: Iterable[LiveText],
    options: ReadOptions,
    like: Columns | None,
    recipe: Recipe | None,
    names: list[str],
) -> Iterator[Table]:
    def open_table(file: RawFile) -> Any:
        reader: Any = registry.reader_for(None, [file], options, True, like)
        return reader.open_file(file, recipe, names, named)

    named, prompt = recipe is None or recipe.named, recipe is not None
    for text in texts:
        if table := open_live_table(text, open_table, prompt):
            if not prompt:  # later files are like the first
                names, named, prompt = table.names if table.named else names, table.named, True
            yield table


def of_frames(frames: Iterable[Any], **terms: Any) -> Source:
    options: ReadOptions = terms["options"]
    registry.reader_for(None, [], options, True, terms.get("like"))  # it checks the options

    def tables(recipe: Recipe | None, names: list[str]) -> Iterator[Table]:
        waiting = iter(frames)
        with contextlib.suppress(Stopped, StopIteration):
            for number in itertools.count(1):
                with terms["stop"].at_once():
                    frame = next(waiting)
                yield frame_table(frame, f"Frame {number:,}", options.chunk_rows)

    return TableSource(tables=tables, **terms)


def of_dataset(data: Dataset, **terms: Any) -> Source:
    def chunks() -> Generator[Labelled]:
        with data.mapped(_itself, "learn") as loaded:
            yield from ((chunk, data.classes) for chunk in loaded)

    terms["origin"] = data.schema.origin
    return ChunkSource(chunks=chunks(), known=lambda: Columns.of(data.schema), **terms)


def _itself(chunk: Any) -> Any:
    return chunk


@dataclass(kw_only=True)
class ChunkSource(Source):
    """Rows that are parsed already. `known` gives their columns once the first have been read."""

    chunks: Generator[Labelled]
    known: Callable[[], Columns]

    def begin(self) -> None:
        self._first = list(itertools.islice(self.chunks, 1))
        self.columns, self.grows = self.known(), False
        self.sparse = any(isinstance(chunk.rows, Csr) for chunk, _ in self._first)
        if self.columns.multilabel:
            raise DataError(
                f"{self.origin} has several labels a row, and a stream has one. Use fit --resume "
                "(partial_fit)."
            )
        self.first_classes = union(classes for _, classes in self._first if classes is not None)

    def events(self) -> Iterator[Event]:
        with contextlib.closing(self.chunks):
            for chunk, classes in itertools.chain(self._first, self.chunks):
                if self.stop.requested:
                    return
                yield Arrival(chunk, classes, f"{self.origin}, row", np.asarray(chunk.ids + 1))
