"""Writing a model's predictions. The task that makes a chunk also makes its piece of the output."""

import functools
import itertools
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from stream_clf.chunk import CHUNK_BYTES, Chunk
from stream_clf.data.dask_frames import partitions_of
from stream_clf.data.dataset import Dataset
from stream_clf.data.loaders import Chain
from stream_clf.data.partitioned import Partitioned, Preparation
from stream_clf.data.row_order import count_shuffles
from stream_clf.data.schema import Schema
from stream_clf.engine.mapping import map_delayed
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array, Csr
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.steps.base import StepMethod
from stream_clf.readers.base import Reader, pieces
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
        task = functools.partial(_of_partition, tabulate, output, rows.prepare)
        at_once = isinstance(output, Folder) and count_shuffles(rows.frame) > 0
        batches = map_delayed(task, partitions_of(rows.frame), "predict", at_once)
    else:
        batches = rows.map_finished(_OfParsed.of(model, tabulate, output))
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


def _of_partition(
    tabulate: Tabulate, output: Output | Folder, prepare: Preparation, number: int, frame: Any
) -> list[Any]:
    """The task that has a partition predicts its rows, and takes the columns to keep from it."""
    if not len(frame):
        return []
    with prepare.in_task(number, frame) as rows:
        tabulate = tabulate.keeping(frame)
        if isinstance(output, Output):
            return [piece for [piece] in _map_dataset(tabulate, output, rows)]
        rows = rows.cut_for_results(output.number_bytes * tabulate.row_numbers)
        with rows.mapped(tabulate, "predict") as tables:
            return [output.save(tables)]


@dataclass(frozen=True)
class _OfParsed:
    """Cuts a reader's chunk into pieces that stay small after each step, and encodes them."""

    schema: Schema
    methods: Sequence[StepMethod]
    steps: Chain
    encode: Callable[[Chunk], object]
    result_bytes: int  # of a row

    @classmethod
    def of(cls, model: FittedPipeline, tabulate: Tabulate, output: Output | Folder) -> "_OfParsed":
        # The reader keeps only the columns that `keep` names, perhaps by position.
        tabulate = replace(tabulate, keep=None)
        return cls(
            replace(model.input_schema, feature_names=None, recipe=None, inputs=()),
            [step.method for step in model.steps],
            Chain([step.chunk_map() for step in model.steps]),
            functools.partial(output.encode, tabulate),
            output.number_bytes * tabulate.row_numbers,
        )

    def __call__(self, chunk: Chunk, classes: Array | None) -> list[Any]:
        row_bytes = chunk.rows.nbytes / chunk.n_rows
        schema = replace(self.schema, sparse=isinstance(chunk.rows, Csr), row_bytes=row_bytes)
        widest = max(self.result_bytes, 1)
        for method in self.methods:
            schema = method.output_schema(schema)
            widest = max(widest, int(schema.row_bytes))
        parts = pieces(chunk, CHUNK_BYTES // widest + 1)
        return [self.encode(self.steps(part)) for part in parts]
