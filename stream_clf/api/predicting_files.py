"""Predictions for files and pipes, with no store between."""

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from stream_clf.engine.stop import Stop
from stream_clf.location import StorageOptions
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.readers import sources
from stream_clf.readers.base import Streaming
from stream_clf.readers.opening import open_files
from stream_clf.readers.options import ReadOptions
from stream_clf.selection.folders import Folder
from stream_clf.selection.output import Output
from stream_clf.selection.predictions import Predicting, write_table
from stream_clf.selection.tabulate import Tabulate
from stream_clf.store.read import as_one, stores_among


def predict_files(
    model: FittedPipeline,
    tabulate: Tabulate,
    paths: Sequence[str],
    output: Output | Folder,
    read_options: dict[str, Any],
    storage: StorageOptions,
) -> tuple[int, list[str], list[str]]:
    """Write predictions for files or stores. Returns the number of rows, notes and warnings."""
    given = ReadOptions(**read_options)
    with (
        sources.opened(paths, given, storage, spool=False, labelled=False) as (files, options),
        contextlib.ExitStack() as cleanup,
    ):
        if stores := stores_among(files):
            data = as_one(stores, model.columns, options, to_write=False)
            write_table(tabulate, model.transform(data), output)
            return data.n_rows, [], []
        stream = Streaming(stop=Stop())
        reader = open_files(files, options, model.columns, False, stream, cleanup)
        # The reader keeps only the columns that `keep` names, perhaps by position.
        predict = Predicting.of(model, replace(tabulate, keep=None), output)
        n_rows = 0
        with output.opened() as write, contextlib.closing(reader.map_finished(predict)) as results:
            for piece in itertools.chain.from_iterable(results):
                write(piece)
                n_rows += piece.n_rows
        return n_rows, reader.notes, reader.warnings
