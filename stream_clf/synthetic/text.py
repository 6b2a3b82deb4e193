"""Writing a dataset as svmlight text, for `generate` and the benchmarks."""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from stream_clf.chunk import Chunk, to_matrix
from stream_clf.data.dataset import Dataset
from stream_clf.kernels.rows import Array
from stream_clf.location import Location, PathLike


def write_svmlight(data: Dataset, path: PathLike) -> int:
    """Write rows with integer labels: one-based, to seven digits. Returns the file's size."""
    printer = functools.partial(_text_of, data.schema.labels.astype(np.int64))
    with Location.of(path).replacing() as file, data.mapped(printer, "write text") as blocks:
        return sum(map(file.write, blocks))


def _text_of(classes: Array, chunk: Chunk) -> pa.Buffer:
    rows, codes, ends = csr_array(to_matrix(chunk.rows)), chunk.labels, np.arange(chunk.n_rows + 1)
    if codes.ndim == 2:
        owners, codes = np.nonzero(codes)
        ends = owners.searchsorted(ends)
    labels = _joined(_strings(classes[codes]), ends, ",")
    indices, values = _strings(rows.indices + 1), _strings(_seven_digits(rows.data))
    pairs = _joined(pc.binary_join_element_wise(indices, values, ":"), rows.indptr, " ")
    lines = pc.binary_join_element_wise(labels, " ", pairs, "\n", "")
    return _joined(lines, np.array([0, len(lines)]), "")[0].as_buffer()


def _seven_digits(values: Array) -> Array:
    """Arrow writes the shortest text that reads back as the same number, so round first."""
    scales = 10 ** (6 - np.floor(np.log10(np.abs(values, dtype=np.float64).clip(1e-300))))
    rounded: Array = (values * scales).round() / scales
    return rounded


def _strings(numbers: Array) -> pa.Array:
    return pa.array(numbers).cast(pa.string())


def _joined(strings: pa.Array, ends: Array, separator: str) -> pa.Array:
    """One string for each run `strings[ends[i]:ends[i + 1]]`."""
    return pc.binary_join(pa.ListArray.from_arrays(ends.astype(np.int32), strings), separator)
