"""The columns of the raw table, or of the array, as one number each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import InputColumn, Schema
from stream_clf.kernels.additive import MISSING, NUMBER, input_values
from stream_clf.kernels.rows import Array, Rows


def inputs_of(schema: Schema) -> Sequence[InputColumn]:
    """Without a recipe, each feature is a number."""
    names = map(schema.name_of, range(schema.n_features))
    return schema.inputs or [InputColumn.of_number(name, j, j + 1) for j, name in enumerate(names)]


@dataclass(frozen=True)
class InputValues:
    """Gives a row for each input: its number, or the number of its level, and NaN for neither."""

    owners: Array
    roles: Array
    blanks: Array  # what an input is if none of its features is set

    @classmethod
    def of(cls, inputs: Sequence[InputColumn]) -> "InputValues":
        widths = [column.stop - column.start for column in inputs]
        roles = [
            np.arange(width) if column.n_levels else [NUMBER, MISSING][:width]
            for column, width in zip(inputs, widths, strict=True)
        ]
        blanks = np.array([np.nan if column.n_levels else 0.0 for column in inputs])
        return cls(np.arange(len(inputs)).repeat(widths), np.concatenate(roles).astype(int), blanks)

    def __call__(self, rows: Rows) -> Array:
        values = self.blanks[:, None].repeat(rows.shape[0], axis=1)
        input_values(rows, self.owners.copy(), self.roles.copy(), values)
        return values


def position_of(column: Any, inputs: Sequence[InputColumn], setting: str) -> int:
    """The position among the inputs of a column, given by its name or its position from 0."""
    names = [own.name for own in inputs]
    if column in names or str(column) in names:
        return names.index(str(column))
    if isinstance(column, int | np.integer) and 0 <= column < len(names):
        return int(column)
    raise ValueError(f"{setting} names {column!r}, and the columns are {listed(names, 30)}.")
