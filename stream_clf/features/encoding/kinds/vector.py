"""A column of vectors, with a feature for each position."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from stream_clf.data.schema import InputColumn
from stream_clf.features.encoding.batch import Batch
from stream_clf.features.encoding.kinds.base import ColumnProfile, Encoding, Input, Learning, Unseen
from stream_clf.features.encoding.matrix import Entries
from stream_clf.features.encoding.vectors import is_vector, measure_vectors, read_vectors
from stream_clf.wording import counted


@dataclass(frozen=True)
class Vector(Input):
    """A column whose cells each hold `size` numbers. Most of a `sparse` one's are 0."""

    role = "vector"

    size: int
    sparse: bool = False

    @classmethod
    def takes(cls, arrow_type: pa.DataType) -> bool:
        return is_vector(arrow_type)

    @classmethod
    def draft(cls, samples: Mapping[str, pa.Array], learning: Learning) -> list[Self]:
        return [cls(name, *measure_vectors(learning.head, name)) for name in samples]

    def needs_profile(self, learning: Learning) -> bool:
        return False

    def from_profile(self, profile: ColumnProfile, learning: Learning) -> Self:
        learning.notes.append(f"Column {self.name!r}: vector of {counted(self.size, 'number')}.")
        return self

    def read(self, batch: Batch, encoding: Encoding) -> Entries:
        return Entries(*read_vectors(batch, self.name, self.size))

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
    def has_many_zeros(self) -> bool:
        return self.sparse

    @property
    def n_numbered(self) -> int:
        return self.size

    def model_columns(self, start: int, stop: int) -> list[InputColumn]:
        if self.sparse:  # models treat it as they do counts of words
            return [InputColumn(self.name, "text", start, stop)]
        return super().model_columns(start, stop)

    def is_consistent(self, hashed: bool) -> bool:
        return self.size > 0
