"""Writing a model's predictions, for a dataset or straight from a reader."""

import functools
import itertools
from collections.abc import Callable, Sequence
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
from stream_clf.engine.loader import Step
from stream_clf.engine.mapping import map_delayed
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array, Csr
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.steps.base import StepMethod
from stream_clf.readers.base import pieces
from stream_clf.selection.folders import Folder
from stream_clf.selection.output import Output
from stream_clf.selection.tabulate import Tabulate


def write_table(tabulate: Tabulate, rows: Dataset, output: Output | Folder) -> None:
    rows = rows.cut_for_results(output.number_bytes * tabulate.row_numbers)
    encode: Callable[[Chunk], Any] = output.encoder(tabulate)
    with output.opened() as write, rows.mapped(encode, "predict") as results:
        for piece in results:
            write(piece)


def write_partitions(tabulate: Tabulate, rows: Partitioned, output: Output | Folder) -> None:
    """The task that has a partition predicts its rows, and takes the columns to keep from it."""
    task, frame = functools.partial(_of_partition, tabulate, rows.prepare, output), rows.frame
    at_once, n_pieces = isinstance(output, Folder) and count_shuffles(frame) > 0, 0
    with (
        output.opened() as write,
        closing(map_delayed(task, partitions_of(frame), "predict", at_once)) as results,
    ):
        for piece in itertools.chain.from_iterable(results):
            write(piece)
            n_pieces += 1
        if not n_pieces:
            raise DataError("The frame has no rows. Check the steps that made it.")


def _of_partition(
    tabulate: Tabulate, prepare: Preparation, output: Output | Folder, number: int, frame: Any
) -> list[Any]:
    if not len(frame):
        return []
    with prepare.in_task(number, frame) as rows:
        tabulate = tabulate.keeping(frame)
        rows = rows.cut_for_results(output.number_bytes * tabulate.row_numbers)
        if isinstance(output, Folder):  # a part for each partition
            with rows.mapped(tabulate, "predict") as tables:
                return [output.save(tables)]
        with rows.mapped(output.encoder(tabulate), "predict") as results:
            return list(results)


@dataclass(frozen=True)
class Predicting:
    """Turns a chunk into pieces of the output, in the task of the reader that parsed it."""

    schema: Schema
    steps: Sequence[tuple[StepMethod, Step]]
    encode: Callable[[Chunk], Any]
    result_bytes: int  # of a row

    @classmethod
    def of(cls, model: FittedPipeline, tabulate: Tabulate, output: Output | Folder) -> "Predicting":
        schema = replace(model.input_schema, feature_names=None, recipe=None, inputs=())
        steps = [(step.method, step.chunk_map()) for step in model.steps]
        size = output.number_bytes * tabulate.row_numbers
        return cls(schema, steps, output.encoder(tabulate), size)

    def __call__(self, chunk: Chunk, classes: Array | None = None) -> list[Any]:
        sparse, sizes = isinstance(chunk.rows, Csr), [1, self.result_bytes]
        schema = replace(self.schema, sparse=sparse, row_bytes=chunk.rows.nbytes / chunk.n_rows)
        for method, _ in self.steps:
            schema = method.output_schema(schema)
            sizes.append(int(schema.row_bytes))
        chain = Chain([step for _, step in self.steps])
        return [self.encode(chain(p)) for p in pieces(chunk, CHUNK_BYTES // max(sizes) + 1)]
