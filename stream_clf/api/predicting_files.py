"""Predictions for files and pipes, with no store between."""

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from stream_clf.engine.stop import Stop
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.readers import registry, sources
from stream_clf.readers.base import Streaming
from stream_clf.readers.folders import is_zarr
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.rawfile import RawFile
from stream_clf.selection.output import Output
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
        stored, piped = any(is_zarr(f.location) for f in files), any(f.pipe for f in files)
        # Raw files carry only what `keep` names, perhaps by position. A store may carry more.
        table = tabulate if stored else replace(tabulate, keep=None)
        detect = registry.format_by_first_line if piped else registry.format_of
        name = None if stored else detect(files, options)
        # For a model of arrays, only the whole of a sparse file tells where its indices begin.
        base_unknown = model.columns.recipe is None and options.zero_based is None
        if name is None or (name in registry.SPARSE_TEXT and base_unknown):
            return _predict_stored(model, table, _spool(files, cleanup), options, output)
        if piped and registry.FORMATS[name].lines:
            from stream_clf.readers.opening import open_files

            stream = Streaming(stop=Stop())
            reader = open_files(files, options, model.columns, False, stream, cleanup)
            results = reader.map_arrivals(Predicting.of(model, table, output, None), stream)
        else:
            files = _spool(files, cleanup)
            reader = registry.reader_for(None, files, options, False, model.columns)
            results = reader.map(Predicting.of(model, table, output, reader.divisor))
        n_rows = 0
        with output.opened() as write, contextlib.closing(results):
            for piece in itertools.chain.from_iterable(results):
                write(piece)
                n_rows += piece.n_rows
        return n_rows, reader.notes, reader.warnings


def _spool(files: list[RawFile], cleanup: contextlib.ExitStack) -> list[RawFile]:
    return [sources.spooled(file.pipe, cleanup) if file.pipe else file for file in files]


def _predict_stored(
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
