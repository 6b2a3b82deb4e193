"""The base of the models that see a table's own columns, and not its one-hot features."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np

from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import Schema
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.models.additive.inputs import inputs_of, position_of
from stream_clf.models.classifier import ClassifierMethod
from stream_clf.models.method import immutable
from stream_clf.models.settings import ClassWeight, Rule

MOST_INPUTS = 1000
_DIRECTIONS = Rule(
    "a dict that gives columns 1 (rising) or -1",
    lambda x: isinstance(x, Mapping) and all(sign in (-1, 0, 1) for sign in x.values()),
)


@immutable
class TableMethod(ClassifierMethod):
    takes_missing = True
    largest_value = np.inf  # only a number's place among knots or cuts counts

    monotone: Annotated[Mapping[Any, int], _DIRECTIONS] | None = None
    class_weight: ClassWeight = None

    def check(self, schema: Schema) -> None:
        texts = [column.name for column in schema.inputs if column.terms]
        if schema.hashed or texts:
            raise DataError(
                f"{self.title} learns from each column by itself, and cannot take "
                + (
                    f"the text in {listed(texts)}. Leave it out with {with_option_names('--drop')}"
                    if texts
                    else with_option_names("hashed ones. Leave --hash-bits out")
                )
                + ", or use a linear model such as logistic."
            )
        n_inputs = len(schema.inputs) or schema.n_features
        if n_inputs > MOST_INPUTS:
            raise DataError(
                f"{schema.origin} has {n_inputs:,} columns, and {self.title} takes "
                f"{MOST_INPUTS:,}. For words, use a linear model such as logistic. Otherwise "
                f"reduce them with {with_option_names('--pca')}."
            )
        super().check(schema)
        self.directions(schema)

    def directions(self, schema: Schema) -> dict[int, int]:
        """`monotone`, by the positions of the inputs."""
        inputs, named = inputs_of(schema), (self.monotone or {}).items()
        found = {position_of(column, inputs, "monotone"): sign for column, sign in named if sign}
        if found and len(schema.labels) > 2:
            raise ValueError(
                with_option_names(
                    "monotone needs two classes. Choose one against the rest (--positive)."
                )
            )
        if levels := [inputs[j].name for j in found if inputs[j].n_levels]:
            raise ValueError(
                f"monotone names {listed(levels)}, whose levels have no order. Leave it out, or if "
                f"they are numbers, read it with {with_option_names('--numeric')}."
            )
        return found
