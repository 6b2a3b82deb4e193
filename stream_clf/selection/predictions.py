"""Writing a model's predictions, for a dataset or straight from a reader."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from stream_clf.chunk import CHUNK_BYTES, Chunk
from stream_clf.data.dataset import Dataset
from stream_clf.data.loaders import Chain
from stream_clf.data.schema import Schema
from stream_clf.engine.loader import Step
from stream_clf.kernels.rows import Array, Csr
from stream_clf.location import PathLike, StorageOptions
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.steps.base import StepMethod
from stream_clf.readers.base import pieces
from stream_clf.selection.output import Output, Piece
from stream_clf.selection.tabulate import Tabulate


def write_table(
    tabulate: Tabulate, rows: Dataset, path: PathLike, storage_options: StorageOptions
) -> None:
    output = Output(path, storage_options)
    rows = rows.cut_for_results(output.number_bytes * tabulate.row_numbers)
    with output.opened() as write, rows.mapped(output.encoder(tabulate), "predict") as results:
        for piece in results:
            write(piece)


@dataclass(frozen=True)
class Predicting:
    """Turns a chunk into pieces of the output, in the task of the reader that parsed it."""

    schema: Schema
    steps: Sequence[tuple[StepMethod, Step]]
    encode: Callable[[Chunk], Piece]
    result_bytes: int  # of a row

    @classmethod
    def of(cls, model: FittedPipeline, tabulate: Tabulate, output: Output) -> "Predicting":
        schema = replace(model.input_schema, feature_names=None, recipe=None, inputs=())
        steps = [(step.method, step.chunk_map()) for step in model.steps]
        size = output.number_bytes * tabulate.row_numbers
        return cls(schema, steps, output.encoder(tabulate), size)

    def __call__(self, chunk: Chunk, classes: Array | None = None) -> list[Piece]:
        sparse, sizes = isinstance(chunk.rows, Csr), [1, self.result_bytes]
        schema = replace(self.schema, sparse=sparse, row_bytes=chunk.rows.nbytes / chunk.n_rows)
        for method, _ in self.steps:
            schema = method.output_schema(schema)
            sizes.append(int(schema.row_bytes))
        chain = Chain([step for _, step in self.steps])
        return [self.encode(chain(p)) for p in pieces(chunk, CHUNK_BYTES // max(sizes) + 1)]
