"""Columns of vectors: Arrow's lists of numbers, and Spark's structs with dense or sparse rows."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.chunk import MAX_FEATURES
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import Batch, is_numeric
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array

SPARK_FIELDS = "type", "size", "indices", "values"


def is_list(kind: Any) -> bool:
    return hasattr(kind, "value_field")


def is_vector(kind: Any) -> bool:
    kind = getattr(kind, "storage_type", kind)  # as of a tensor
    if pa.types.is_struct(kind):
        return {field.name for field in kind} == {*SPARK_FIELDS}
    return is_list(kind) and (is_numeric(kind.value_type) or pa.types.is_boolean(kind.value_type))


def measure_vectors(head: Batch, name: str) -> tuple[int, bool]:
    """The size of the first, and whether the first rows list under half their values."""
    sizes, lengths, _, _ = _lists(head, name)
    if not len(sizes) or not 0 < sizes[0] <= MAX_FEATURES:
        raise DataError(
            f"Column {name!r} of {head.origin} does not begin with a vector of 1 to "
            f"{MAX_FEATURES:,} numbers. Fill it in, or leave it out with "
            f"{with_option_names('--drop')}."
        )
    return int(sizes[0]), bool(2 * lengths.sum() < sizes.sum())


def read_vectors(batch: Batch, name: str, size: int) -> tuple[Array, Array, Array]:
    """The row, the position and the value of each number that is listed, in order."""
    sizes, lengths, indices, lists = _lists(batch, name)
    rows = np.arange(batch.n_rows).repeat(lengths)

    def refuse(faulty: Array, fault: str) -> None:
        if len(faulty):
            flags = np.bincount(faulty, minlength=batch.n_rows) > 0
            remedy = with_option_names(
                "Correct or remove the row, or train with --drop for the column."
            )
            raise batch.error(name, flags, f"{fault}. {remedy}")

    if len(wrong := np.flatnonzero(sizes != size)):
        refuse(wrong, f"the vector has {sizes[wrong[0]]:,} numbers, and must have {size:,}")
    values = _numbers(lists.flatten(), np.nan, np.float64)
    refuse(rows[~np.isfinite(values)], "a number of the vector is missing or infinite")
    positions = np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]
    if indices is not None:
        n_indices = _numbers(pc.list_value_length(indices), 0, np.int64)
        indexed = (n_indices > 0) | (lengths != sizes)
        refuse(np.flatnonzero(indexed & (n_indices != lengths)), "an index or a value is lacking")
        positions[indexed[rows]] = _numbers(indices.flatten(), -1, np.int64)
        misplaced = (positions < 0) | (positions >= size)
        misplaced[1:] |= (rows[1:] == rows[:-1]) & (positions[1:] <= positions[:-1])
        refuse(rows[misplaced], f"the indices must rise, from 0 to at most {size - 1:,}")
    return rows, positions, values


def _lists(batch: Batch, name: str) -> tuple[Array, Array, Any, Any]:
    """Of each row: the size, the number of listed values, their indices if any, and the values."""
    cells = batch.columns[name]
    if not is_vector(cells.type):
        raise DataError(
            f"Column {name!r} of {batch.origin} holds {cells.type}, and the training data had "
            "vectors there. Give it lists of numbers, as Parquet, Arrow and JSON Lines can hold."
        )
    values = getattr(cells, "storage", cells)
    if not pa.types.is_struct(values.type):
        lengths = _numbers(pc.list_value_length(values), 0, np.int64)
        return lengths, lengths, None, values
    size, indices, values = (pc.struct_field(values, key) for key in ("size", "indices", "values"))
    lengths = _numbers(pc.list_value_length(values), 0, np.int64)
    sizes = _numbers(size, -1, np.int64)  # a dense row has none
    indices = indices if is_list(indices.type) else indices.cast(pa.list_(pa.int32()))
    return np.where(sizes < 0, lengths, sizes), lengths, indices, values


def _numbers(cells: Any, null: float, dtype: type) -> Array:
    numbers: Array = cells.cast(pa.from_numpy_dtype(dtype), safe=False).fill_null(null).to_numpy()
    return numbers
