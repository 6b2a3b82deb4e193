"""Writing a model's predictions. The task that makes a chunk also makes its piece of the output."""

import functools
import itertools
import math
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from stream_clf.chunk import CHUNK_BYTES, Chunk
from stream_clf.data.dask_frames import partitions_of
from stream_clf.data.dataset import Dataset, result_room
from stream_clf.data.loaders import Chain
from stream_clf.data.partitioned import Partitioned, Preparation
from stream_clf.data.row_order import count_shuffles
from stream_clf.data.schema import Schema
from stream_clf.engine.config import settings
from stream_clf.engine.mapping import map_delayed, map_in_order
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array, Csr
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.steps.base import StepMethod
from stream_clf.readers.base import Reader
from stream_clf.selection.folders import Folder
from stream_clf.selection.output import Output
from stream_clf.selection.tabulate import Tabulate


def write_table(
    model: FittedPipeline,
    rows: Dataset | Partitioned | Reader,
    tabulate: Tabulate,
    output: Output | Folder,
) -> int:
    """Returns the number of rows. Only a reader's have yet to go through the model's steps."""
    if isinstance(rows, Dataset):
        batches = _map_dataset(tabulate, output, rows)
    elif isinstance(rows, Partitioned):
        batches = _map_partitions(tabulate, output, rows)
    else:
        batches = _map_reader(tabulate, output, rows, model)
    n_rows = 0
    with output.opened() as write, closing(batches):
        for piece in itertools.chain.from_iterable(batches):
            write(piece)
            n_rows += piece.n_rows
        if not n_rows and isinstance(rows, Partitioned):
            raise DataError("The frame has no rows. Check the steps that made it.")
    return n_rows


def _map_dataset(
    tabulate: Tabulate, output: Output | Folder, rows: Dataset
) -> Generator[list[Any]]:
    rows = rows.cut_for_results(output.number_bytes * tabulate.row_numbers)
    encode = functools.partial(output.encode, tabulate)
    with rows.mapped(encode, "predict") as results:
        yield from ([piece] for piece in results)


def _map_partitions(
    tabulate: Tabulate, output: Output | Folder, rows: Partitioned
) -> Generator[list[Any]]:
    task = functools.partial(_of_partition, tabulate, output, rows.prepare, result_room())
    at_once = isinstance(output, Folder) and count_shuffles(rows.frame) > 0
    with closing(map_delayed(task, partitions_of(rows.frame), "predict", at_once)) as results:
        for number, result in enumerate(results):
            if isinstance(result, list):
                yield result
                continue
            with rows.prepare.applied(number, result, settings().threads) as data:
                yield from _map_dataset(tabulate.keeping(result), output, data)


def _of_partition(
    tabulate: Tabulate,
    output: Output | Folder,
    prepare: Preparation,
    room: int,
    number: int,
    frame: Any,
) -> Any:
    """The pieces of a partition, or the partition itself if they would outgrow it and `room`."""
    if not len(frame):
        return []
    row_bytes = output.number_bytes * tabulate.row_numbers
    if isinstance(output, Output) and len(frame) * row_bytes > max(room, sys.getsizeof(frame)):
        return frame
    with prepare.applied(number, frame) as rows:
        tabulate = tabulate.keeping(frame)
        if isinstance(output, Output):
            return [piece for [piece] in _map_dataset(tabulate, output, rows)]
        rows = rows.cut_for_results(row_bytes)
        with rows.mapped(tabulate, "predict") as tables:
            return [output.save(tables)]


def _map_reader(
    tabulate: Tabulate, output: Output | Folder, reader: Reader, model: FittedPipeline
) -> Generator[list[Any]]:
    tabulate = replace(tabulate, keep=None)  # the reader has chosen them, perhaps by position
    task = _OfParsed(
        replace(model.input_schema, feature_names=None, recipe=None, inputs=()),
        [step.method for step in model.steps],
        Chain([step.chunk_map() for step in model.steps]),
        functools.partial(output.encode, tabulate),
        output.number_bytes * tabulate.row_numbers + 1,
        math.inf if isinstance(output, Folder) else result_room(),
    )
    with closing(reader.map_finished(task)) as results:
        for encoded, waiting in results:
            yield encoded
            if waiting:
                with closing(map_in_order(task.predict, waiting, "predict")) as later:
                    yield from ([piece] for piece in later)


@dataclass(frozen=True)
class _OfParsed:
    """Cuts a reader's chunk into parts that stay small after each step, and predicts them.

    Short rows of many classes grow a thousandfold. So once the results fill the task's `room`, it
    hands back the other parts as they are.
    """

    schema: Schema
    methods: Sequence[StepMethod]
    steps: Chain
    encode: Callable[[Chunk], object]
    result_bytes: int  # of a row
    room: float

    def __call__(self, chunk: Chunk, classes: Array | None) -> tuple[list[object], list[Chunk]]:
        row_bytes = chunk.rows.nbytes / chunk.n_rows
        schema = replace(self.schema, sparse=isinstance(chunk.rows, Csr), row_bytes=row_bytes)
        widest = self.result_bytes
        for method in self.methods:
            schema = method.output_schema(schema)
            widest = max(widest, int(schema.row_bytes))
        part_rows = CHUNK_BYTES // widest + 1
        parts = list(chunk.pieces(part_rows))
        n_now = math.ceil(min(self.room / (part_rows * self.result_bytes), len(parts)))
        return list(map(self.predict, parts[:n_now])), parts[n_now:]

    def predict(self, part: Chunk) -> object:
        return self.encode(self.steps(part))
