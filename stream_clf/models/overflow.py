"""The refusal of values so large that a model's sums would overflow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.schema import Schema
from stream_clf.errors import DataError
from stream_clf.kernels.checks import find_oddities
from stream_clf.kernels.columns import values_of
from stream_clf.kernels.rows import Csr, Rows

LARGEST_VALUE = 1e150  # a hundred million of its squares still have a finite sum


@dataclass(frozen=True)
class SizeCheck:
    """Names the first feature with a value above the limit."""

    limit: float = LARGEST_VALUE
    title: str = "the model"
    names: Sequence[str] | None = None
    first_index: int | None = None  # of a file of index:value pairs

    @classmethod
    def of(cls, method: Any, schema: Schema) -> Self:
        first_index = None if schema.recipe is None else schema.recipe.first_index
        return cls(method.largest_value, method.title, schema.feature_names, first_index)

    def check_weights(self, chunk: Chunk) -> None:
        most = 0.0 if chunk.weights is None else chunk.weights.max(initial=0)
        if most > LARGEST_VALUE:
            raise DataError(
                f"A row has the weight {most}, which is too large: sums would overflow. Replace "
                "it, or divide all weights by one number."
            )

    def faults(self, chunk: Chunk, first: int = 0) -> Iterator[tuple[int, str]]:
        """Each row that is refused, with the reason. They are found by bisection."""
        try:
            self.check(chunk.rows)
            self.check_weights(chunk)
        except DataError as error:
            half = chunk.n_rows // 2
            if not half:
                yield first, str(error)
                return
            yield from self.faults(chunk.sliced(0, half), first)
            yield from self.faults(chunk.sliced(half, chunk.n_rows), first + half)

    def check(self, rows: Rows) -> None:
        values = values_of(rows)
        if values.dtype != np.float64 or self.limit == np.inf or not find_oddities(values).huge:
            return
        above = np.abs(values) > self.limit
        if above.any():
            k = int(above.argmax())
            column = int(rows.indices[k]) if isinstance(rows, Csr) else k % rows.shape[1]
            raise DataError(
                f"The value {values.flat[k]} of {self.name(column)} is too large for "
                f"{self.title}, whose sums may overflow beyond {self.limit:g}. Replace the value "
                "or drop its row. If it is a real measurement, give the feature in larger units."
            )

    def name(self, column: int) -> str:
        if self.names is not None:
            return f"the feature {self.names[column]!r}"
        if self.first_index is not None:
            return f"feature {column + self.first_index}"
        return f"column {column} (counted from 0)"
