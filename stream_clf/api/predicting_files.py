"""Predictions for files and pipes, with no store between."""

import contextlib
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import Any

from stream_clf.engine.stop import Stop
from stream_clf.errors import RowError
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.readers import registry, sources
from stream_clf.readers.folders import is_zarr
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.rawfile import RawFile
from stream_clf.selection.output import Output, Piece
from stream_clf.selection.predictions import Predicting, write_table
from stream_clf.selection.tabulate import Tabulate

_Outcome = tuple[int, list[str], list[str]]  # the number of rows, the notes and the warnings


def predict_files(
    model: FittedPipeline,
    tabulate: Tabulate,
    paths: Sequence[str],
    output: Output,
    read_options: dict[str, Any],
) -> _Outcome:
    """Write predictions for files or stores. Lines from a pipe are answered as they arrive."""
    given, storage = ReadOptions(**read_options), output.storage_options
    with (
        sources.opened(paths, given, storage, spool=False) as (files, options),
        contextlib.ExitStack() as cleanup,
    ):
        predict = _predictor_for(model, files, options)
        if predict is not _as_they_arrive:
            files = [sources.spooled(file.pipe, cleanup) if file.pipe else file for file in files]
        # Raw files carry only what `keep` names, perhaps by position. A store may carry more.
        keep = tabulate.keep if is_zarr(files[0].location) else None
        return predict(model, replace(tabulate, keep=keep), files, options, output)


def _predictor_for(
    model: FittedPipeline, files: list[RawFile], options: ReadOptions
) -> Callable[..., _Outcome]:
    if any(is_zarr(file.location) for file in files):
        return _from_a_store
    piped = any(file.pipe for file in files)
    name = (registry.format_by_first_line if piped else registry.format_of)(files, options)
    # For a model of arrays, only the whole of a sparse file tells where its indices begin.
    if name in registry.SPARSE_TEXT and model.columns.recipe is None and options.zero_based is None:
        return _from_a_store
    return _as_they_arrive if piped and name in registry.TEXT else _in_parallel


def _from_a_store(
    model: FittedPipeline,
    table: Tabulate,
    files: list[RawFile],
    options: ReadOptions,
    output: Output,
) -> _Outcome:
    from stream_clf.api.reading import read_files

    read = read_files(None, files, options, None, model.columns, labelled=False)
    write_table(table, model.transform(read.data), output.path, output.storage_options)
    return read.data.n_rows, read.notes, read.warnings


def _in_parallel(
    model: FittedPipeline,
    table: Tabulate,
    files: list[RawFile],
    options: ReadOptions,
    output: Output,
) -> _Outcome:
    reader = registry.reader_for(None, files, options, False, model.columns)
    results = reader.map(Predicting.of(model, table, output, reader.divisor))
    return _written(results, output), reader.notes, reader.warnings


def _as_they_arrive(
    model: FittedPipeline,
    table: Tabulate,
    files: list[RawFile],
    options: ReadOptions,
    output: Output,
) -> _Outcome:
    from stream_clf.readers.live.base import SourceSettings
    from stream_clf.readers.live.opening import of_files

    def results() -> Generator[list[Piece]]:
        predicting = Predicting.of(model, table, output, None)
        source.begin()
        for event in source.events():
            if isinstance(event, RowError):
                raise event
            if event is not None:
                yield predicting(event.chunk)
        source.finish()

    with contextlib.ExitStack() as cleanup:
        source = of_files(
            files,
            SourceSettings(options=options, stop=Stop(), like=model.columns, labelled=False),
            cleanup,
        )
        return _written(results(), output), source.notes, source.warnings


def _written(results: Generator[list[Piece]], output: Output) -> int:
    n_rows = 0
    with output.opened() as write, contextlib.closing(results):
        for piece in (piece for pieces in results for piece in pieces):
            write(piece)
            n_rows += piece.n_rows
    return n_rows
