"""Writing a dataset as svmlight text, for the demo and the benchmarks."""

import functools

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.dataset import Dataset
from stream_clf.kernels.rows import Array, Csr
from stream_clf.location import Location, PathLike
from stream_clf.synthetic.printing import MOST_PAIR_BYTES, print_rows

_MOST_LABEL_BYTES = len("-9223372036854775807,")


def write_svmlight(data: Dataset, path: PathLike) -> int:
    """Write rows with integer labels: one-based, to seven digits. Returns the file's size."""
    printer = functools.partial(_text_of, data.schema.labels.astype(np.int64))
    with Location.of(path).replacing() as file, data.mapped(printer, "write text") as blocks:
        return sum(file.write(block.data) for block in blocks)


def _text_of(classes: Array, chunk: Chunk) -> Array:
    rows, codes, ends = chunk.rows, chunk.labels, np.arange(chunk.n_rows + 1)
    if codes.ndim == 2:
        owners, codes = np.nonzero(codes)
        ends = owners.searchsorted(ends)
    n_values = len(rows.values) if isinstance(rows, Csr) else rows.size
    room = MOST_PAIR_BYTES * n_values + _MOST_LABEL_BYTES * len(codes) + chunk.n_rows
    text = np.empty(room, np.uint8)
    return text[: print_rows(rows, classes[codes], ends, text)]
