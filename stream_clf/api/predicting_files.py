"""Predictions for files and pipes, with no store between."""

import contextlib
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import Any

from stream_clf.data.columns import Columns
from stream_clf.engine.stop import Stop
from stream_clf.errors import RowError
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.readers import registry, sources
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.rawfile import RawFile
from stream_clf.selection.output import Output, Piece
from stream_clf.selection.predictions import Predicting, write_table
from stream_clf.selection.tabulate import Tabulate


def predict_files(
    model: FittedPipeline,
    tabulate: Tabulate,
    paths: Sequence[str],
    output: Output,
    read_options: dict[str, Any],
    note: Callable[[str], None],
    warn: Callable[[str], None],
) -> int:
    """Returns the number of rows. Text from a pipe is answered as it arrives."""
    given, storage, like = ReadOptions(**read_options), output.storage_options, model.columns
    # Raw files carry only what `keep` names, perhaps by position. A store may carry more.
    of_raw, n_rows = replace(tabulate, keep=None), 0
    with (
        sources.opened(paths, given, storage, spool=False) as (files, options),
        contextlib.ExitStack() as cleanup,
    ):
        reader: Any
        if any(file.pipe for file in files) and registry.is_text(files, options):
            from stream_clf.readers.live.opening import of_files

            output = replace(output, live=True)
            reader = of_files(
                files, cleanup, options=options, stop=Stop(), like=like, labelled=False
            )
            results = _as_they_arrive(reader, Predicting.of(model, of_raw, output, None))
        else:
            files = [sources.spooled(file.pipe, cleanup) if file.pipe else file for file in files]
            if _needs_store(files, options, like):
                from stream_clf.api.reading import read_files

                reader = read_files(None, files, options, None, like, labelled=False)
                table = tabulate if reader.data.store else of_raw
                write_table(table, model.transform(reader.data), output.path, storage)
                results, n_rows = None, reader.data.n_rows
            else:
                reader = registry.reader_for(None, files, options, False, like)
                results = reader.map(Predicting.of(model, of_raw, output, reader.divisor))
        if results is not None:
            with output.opened() as write, contextlib.closing(results):
                for piece in (piece for pieces in results for piece in pieces):
                    write(piece)
                    n_rows += piece.n_rows
    for messages, tell in (reader.notes, note), (reader.warnings, warn):
        for message in messages:
            tell(message)
    return n_rows


def _needs_store(files: Sequence[RawFile], options: ReadOptions, like: Columns) -> bool:
    """For a model of arrays, only the whole of a sparse file tells where its indices begin."""
    if any(sources.is_zarr(file.location) for file in files):
        return True
    unsettled = like.recipe is None and options.zero_based is None
    return unsettled and registry.format_of(files, options) in registry.SPARSE_TEXT


def _as_they_arrive(source: Any, predicting: Predicting) -> Generator[list[Piece]]:
    source.begin()
    for event in source.events():
        if isinstance(event, RowError):
            raise event
        if event is not None:
            yield predicting(event.chunk)
    source.finish()
