"""From files, pipes and iterators to a live `Source`."""

import contextlib
import functools
import itertools
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from stream_clf.data.columns import Columns
from stream_clf.data.dataset import Dataset
from stream_clf.engine.stop import Stopped
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.readers import registry
from stream_clf.readers.base import Labelled
from stream_clf.readers.live.base import FIRST_ROWS, Source, SourceSettings
from stream_clf.readers.live.chunks import ChunkSource
from stream_clf.readers.live.csv import csv_tables
from stream_clf.readers.live.lines import line_tables
from stream_clf.readers.live.sparse import SparseSource
from stream_clf.readers.live.tables import TableSource
from stream_clf.readers.live.text import LiveText
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.sources import spooled
from stream_clf.readers.table.base import Table
from stream_clf.readers.table.frames import frame_tables
from stream_clf.readers.table.reader import TableReader


def of_files(
    files: Sequence[RawFile], settings: SourceSettings, cleanup: contextlib.ExitStack
) -> Source:
    name, source = _of_files(files, settings, cleanup)
    registry.report_files(files, name, source.notes, source.warnings)
    return source


def _of_files(
    files: Sequence[RawFile], settings: SourceSettings, cleanup: contextlib.ExitStack
) -> tuple[str, Source]:
    options, like, labelled = settings.options, settings.like, settings.labelled
    fields = vars(replace(settings, origin=files[0].name))
    with settings.stop.at_once():
        if not (is_text := registry.format_by_first_line(files, options) in registry.TEXT):
            files = [spooled(file.pipe, cleanup) if file.pipe else file for file in files]
    if not is_text:
        reader = registry.reader_for(None, files, options, labelled, like)
        if isinstance(reader, TableReader):
            return reader.format, TableSource(
                tables=lambda *a: filter(None, reader.partitioned_tables(*a)), **fields
            )
        return reader.format, ChunkSource(
            chunks=reader.chunks(), known=lambda: reader.columns, **fields
        )
    texts = cleanup.enter_context(contextlib.closing(_texts(files, settings)))
    first, decoded = next(texts), replace(options, encoding=None)
    if (name := registry.named_format(files, options)) is None:
        head, _ = first.first_lines(FIRST_ROWS if like is None else 1, FIRST_ROWS)
        name = registry.format_of([first.as_file(head)], decoded, like) if head.strip() else "csv"
    if name in registry.SPARSE_TEXT:
        return name, SparseSource(format=name, first=first, others=texts, **fields)
    text_reader = registry.reader_for(None, files, replace(decoded, format=name), labelled, like)
    tables_of: Any = line_tables if name in registry.LINES else csv_tables
    tables = functools.partial(tables_of, itertools.chain([first], texts), text_reader)
    fields["options"] = text_reader.options  # a format may add defaults
    return name, TableSource(tables=tables, **fields)


def _texts(files: Sequence[RawFile], settings: SourceSettings) -> Generator[LiveText]:
    for file in files:
        with contextlib.closing(LiveText(file, settings.options.encoding, settings.stop)) as text:
            yield text
        if settings.stop.requested:
            return


def of_frames(frames: Iterable[Any], settings: SourceSettings) -> Source:
    options = settings.options
    registry.reader_for(None, [], options, True, settings.like)  # it checks the options

    def tables(recipe: Recipe | None, names: list[str]) -> Iterator[Table]:
        waiting = iter(frames)
        with contextlib.suppress(Stopped, StopIteration):
            for number in itertools.count(1):
                with settings.stop.at_once():
                    frame = next(waiting)
                    if isinstance(frame, Mapping):
                        # The first rows wait for the recipe anyway. Later ones must not wait.
                        n_more = FIRST_ROWS - 1 if number == 1 and recipe is None else 0
                        frame = [frame, *itertools.islice(waiting, n_more)]
                yield from frame_tables(frame, f"Frame {number:,}", options.chunk_rows)

    return TableSource(tables=tables, **vars(settings))


def of_dataset(data: Dataset, settings: SourceSettings) -> Source:
    def chunks() -> Generator[Labelled]:
        with data.mapped(_itself, "learn") as loaded:
            yield from ((chunk, data.classes) for chunk in loaded)

    fields = vars(replace(settings, origin=data.schema.origin))
    return ChunkSource(chunks=chunks(), known=lambda: Columns.of(data.schema), **fields)


def _itself(chunk: Any) -> Any:
    return chunk
