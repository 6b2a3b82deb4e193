"""Squares and products of columns."""

import math
from collections.abc import Callable
from dataclasses import replace

from stream_clf.chunk import MAX_FEATURES
from stream_clf.data.schema import Schema
from stream_clf.engine.loader import Step
from stream_clf.engine.plan import Plan, immediately
from stream_clf.errors import DataError
from stream_clf.features.maps import add_quadratic_terms, quadratic_width
from stream_clf.models.method import immutable
from stream_clf.models.steps.base import FittedStep, StepMethod, as_float64, values_per_row
from stream_clf.solvers.checkpoint import Checkpoint

_MOST_NAMES = 100_000  # beyond this, names are worked out only when they are asked for


@immutable
class FittedQuadratic(FittedStep):
    @property
    def width(self) -> int:
        return quadratic_width(self.schema.n_features)

    def chunk_map(self) -> Step:
        return add_quadratic_terms

    def name_out(self, column: int, name_in: Callable[[int], str]) -> str:
        return _name(column, self.schema.n_features, name_in)

    def verify(self) -> None:
        self.method.check(self.schema)


@immutable
class QuadraticMethod(StepMethod):
    saves = (FittedQuadratic,)

    def check(self, schema: Schema) -> None:
        if (wider := quadratic_width(schema.n_features)) > MAX_FEATURES:
            raise DataError(
                f"The {schema.n_features:,} columns of {schema.origin} have {wider:,} quadratic "
                f"features, and the limit is {MAX_FEATURES:,}. Use fewer columns."
            )

    def output_schema(self, schema: Schema) -> Schema:
        width, wider, names = schema.n_features, quadratic_width(schema.n_features), None
        if schema.feature_names is not None and wider <= _MOST_NAMES:
            names = [_name(column, width, schema.name_of) for column in range(wider)]
        n_values = quadratic_width(math.ceil(values_per_row(schema)))
        return as_float64(replace(schema, n_features=wider, feature_names=names), n_values)

    def fit(self, schema: Schema, start: None, checkpoint: Checkpoint) -> Plan[FittedQuadratic]:
        return immediately(FittedQuadratic(method=self, schema=schema))


def _name(column: int, width: int, name_in: Callable[[int], str]) -> str:
    if column < width:
        return name_in(column)
    # Counted from the end, the products form a triangle with rows of 1, 2, 3, ...
    back = quadratic_width(width) - 1 - column
    row = (math.isqrt(8 * back + 1) - 1) // 2
    a, b = width - 1 - row, width - 1 - (back - row * (row + 1) // 2)
    return f"{name_in(a)}^2" if a == b else f"{name_in(a)} {name_in(b)}"
