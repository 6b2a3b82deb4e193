"""The refusal of values so large that a model's sums would overflow."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.schema import Schema
from stream_clf.engine.plan import Pass, Plan, Viewed, relayed
from stream_clf.engine.row_orders import Sample
from stream_clf.errors import DataError
from stream_clf.kernels.columns import values_of
from stream_clf.kernels.compiler import kernel
from stream_clf.kernels.rows import Array, Csr, span, value
from stream_clf.kernels.scattered import Scattered, visit

T = TypeVar("T")

LARGEST_VALUE = 1e150  # a hundred million of its squares still have a finite sum


@dataclass(frozen=True)
class SizeCheck:
    """A step that passes chunks on, or names the first feature with a value above the limit."""

    limit: float = LARGEST_VALUE
    title: str = "the model"
    names: Any = None
    first_index: int | None = None  # of a file of index:value pairs

    @classmethod
    def of(cls, method: Any, schema: Schema) -> "SizeCheck":
        recipe = schema.recipe or {}
        indexed = "zero_based" in recipe and "steps" not in recipe
        first_index = 1 - recipe["zero_based"] if indexed else None
        return cls(method.largest_value, method.title, schema.feature_names, first_index)

    def __call__(self, chunk: Chunk) -> Chunk:
        self.check(chunk.rows)
        if chunk.weights is not None and (most := chunk.weights.max(initial=0)) > LARGEST_VALUE:
            raise DataError(
                f"A row has the weight {most}, which is too large: sums would overflow. Replace "
                "it, or divide all weights by one number."
            )
        return chunk

    def check(self, rows: Any) -> None:
        scattered = isinstance(rows, Scattered)
        values = rows.table.values if scattered else values_of(rows)
        if values.dtype != np.float64 or self.limit == np.inf:
            return
        if scattered:
            if _any_above(rows.table, self.limit):
                self.check(rows.packed())
        elif may_exceed(values, self.limit) and (above := np.abs(values) > self.limit).any():
            k = int(above.argmax())
            column = int(rows.indices[k]) if isinstance(rows, Csr) else k % rows.shape[1]
            raise DataError(
                f"The value {values.flat[k]} of {self._name(column)} is too large for "
                f"{self.title}, whose sums may overflow beyond {self.limit:g}. Replace the value "
                "or drop its row. If it is a real measurement, give the feature in larger units."
            )

    def _name(self, column: int) -> str:
        if self.names is not None:
            return f"the feature {self.names[column]!r}"
        if self.first_index is not None:
            return f"feature {column + self.first_index}"
        return f"feature {column} (counted from 0)"


def may_exceed(values: Array, limit: float = LARGEST_VALUE) -> bool:
    """False only if no value does. The sum of squares is the quickest scan, and never warns."""
    return not float(np.vdot(values, values)) ** 0.5 <= limit


def size_checked(plan: Plan[T], check: SizeCheck) -> Plan[T]:
    """The plan, with its rows checked up to the end of its first full pass."""
    seen_all = False

    def relay(request: Pass) -> Pass:
        nonlocal seen_all
        if seen_all:
            return request
        seen_all = not isinstance(request.order, Sample)
        return replace(request, reducer=Viewed(request.reducer, check))

    return relayed(plan, relay)


@kernel
def _any_above(table: Any, limit: float) -> bool:
    found = 0
    for i in range(table.places.shape[1]):
        row = visit(table, i)
        start, stop = span(row, 0)
        for k in range(start, stop):
            found |= abs(value(row, 0, k)) > limit
    return found != 0
