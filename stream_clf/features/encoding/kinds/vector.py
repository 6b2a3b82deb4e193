"""A column of vectors, with a feature for each position."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.chunk import MAX_FEATURES
from stream_clf.data.schema import InputColumn
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import Batch, is_list, is_vector
from stream_clf.features.encoding.kinds.base import (
    ColumnProfile,
    Encoding,
    Entries,
    Input,
    Learning,
    Unseen,
)
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.wording import counted


@dataclass(frozen=True)
class Vector(Input):
    """A column whose cells each hold `size` numbers. Most of a `sparse` one's are 0."""

    role = "vector"
    takes = staticmethod(is_vector)
    is_numbered = True

    size: int
    sparse: bool = False

    @classmethod
    def draft(cls, samples: Mapping[str, pa.Array], learning: Learning) -> list[Self]:
        return [cls(name, *_measure_vectors(learning.head, name)) for name in samples]

    def needs_profile(self, learning: Learning) -> bool:
        return False

    def from_profile(self, profile: ColumnProfile, learning: Learning) -> Self:
        learning.notes.append(f"Column {self.name!r}: vector of {counted(self.size, 'number')}.")
        return self

    def read(self, batch: Batch, encoding: Encoding) -> Entries:
        name, size = self.name, self.size
        sizes, lengths, indices, lists = _lists(batch, name)
        rows = np.arange(batch.n_rows).repeat(lengths)

        def refuse(faulty: Array, fault: str) -> None:
            if len(faulty):
                flags = np.bincount(faulty, minlength=batch.n_rows) > 0
                remedy = "Correct or remove the row, or train with --drop for the column."
                raise batch.error(name, flags, f"{fault}. {with_option_names(remedy)}")

        wrong = np.flatnonzero(sizes != size)
        if len(wrong):
            refuse(wrong, f"the vector has {sizes[wrong[0]]:,} numbers, and must have {size:,}")
        values = _numbers(lists.flatten(), np.nan, np.float64)
        refuse(rows[~np.isfinite(values)], "a number of the vector is missing or infinite")
        positions = np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]
        if indices is not None:
            n_indices = _numbers(pc.list_value_length(indices), 0, np.int64)
            indexed = (n_indices > 0) | (lengths != sizes)
            lacking = indexed & (n_indices != lengths)
            refuse(np.flatnonzero(lacking), "an index or a value is lacking")
            positions[indexed[rows]] = _numbers(indices.flatten(), -1, np.int64)
            misplaced = (positions < 0) | (positions >= size)
            misplaced[1:] |= (rows[1:] == rows[:-1]) & (positions[1:] <= positions[:-1])
            refuse(rows[misplaced], f"the indices must rise, from 0 to at most {size - 1:,}")
        return Entries(rows, positions, values)

    def encode(
        self, values: Entries, features: range, encoding: Encoding, unseen: Unseen
    ) -> list[Entries]:
        divided = values.values / (encoding.divide or 1)
        return [Entries(values.rows, values.columns + features.start, divided)]

    def estimate_bytes(self, batch: Batch) -> int:
        return int(batch.columns[self.name].nbytes) + 10 * batch.n_rows

    @property
    def width(self) -> int:
        return self.size

    def feature_names(self) -> list[str]:
        return [f"{self.name}[{position}]" for position in range(self.size)]

    @property
    def n_entries(self) -> int | None:
        return None if self.sparse else self.size

    def model_columns(self, start: int, stop: int) -> list[InputColumn]:
        if self.sparse:  # models treat it as they do counts of words
            return [InputColumn.of_terms(self.name, start, stop)]
        return super().model_columns(start, stop)

    def is_consistent(self) -> bool:
        return self.size > 0


def _measure_vectors(head: Batch, name: str) -> tuple[int, bool]:
    """The size of the first, and whether the first rows list under half their values."""
    sizes, lengths, _, _ = _lists(head, name)
    if not len(sizes) or not 0 < sizes[0] <= MAX_FEATURES:
        raise DataError(
            f"Column {name!r} of {head.origin} does not begin with a vector of 1 to "
            f"{MAX_FEATURES:,} numbers. Fill it in, or leave it out with "
            f"{with_option_names('--drop')}."
        )
    return int(sizes[0]), bool(2 * lengths.sum() < sizes.sum())


def _lists(batch: Batch, name: str) -> tuple[Array, Array, pa.Array | None, pa.Array]:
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


def _numbers(cells: pa.Array, null: float, dtype: type) -> Array:
    numbers: Array = cells.cast(pa.from_numpy_dtype(dtype), safe=False).fill_null(null).to_numpy()
    return numbers
