"""Following a recipe that takes in new levels and terms as they come."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.schema import InputColumn
from stream_clf.features.encoding.encoder import Cells, Encoder
from stream_clf.features.encoding.kinds.base import Input, Unseen
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.kernels.rows import Array


class GrowingEncoder(Encoder):
    """Its rows are sparse, and have NaN for a missing number, which the model fills in.

    Each input has spare columns, so that the others seldom need to move. Strings are entered in the
    order of the labelled rows, so batch boundaries change nothing. `limits` has the most strings
    by the name of the option.
    """

    _fills_gaps = False

    def __init__(
        self, recipe: Recipe, label: str | None, weight: str | None, limits: Mapping[str, int]
    ) -> None:
        super().__init__(recipe, label, weight, optional_labels=True)
        self._limits, self._sparse, self._index = limits, True, np.uint32
        self.known = self._encoding.vocabularies  # made before threads could make two of them

    def encode_growing(self, cells: Cells) -> tuple[Chunk, Array | None]:
        """The chunk; and if columns have moved, the new place of each earlier one."""
        targets, inputs = cells.chunk.targets, list(cells.inputs)
        for number, (column, own) in enumerate(zip(self._recipe.inputs, cells.inputs, strict=True)):
            if column.has_strings and len(own.unknown):
                rows = own.unknown if own.rows is None else own.rows[own.unknown]
                order = rows.argsort(kind="stable")
                labelled = (
                    np.zeros(len(rows), bool) if targets is None else targets[rows[order]] >= 0
                )
                known, limit = self.known[column.name], self._limits[column.limit_option]
                own.places[own.unknown[order]] = known.enter(
                    own.distinct, own.codes[order], labelled, limit
                )
                left = own.places[own.unknown] < 0
                inputs[number] = own._replace(unknown=own.unknown[left], codes=own.codes[left])
        moves = self._make_room()
        return self.chunk(cells._replace(inputs=inputs), Unseen()), moves

    @property
    def full(self) -> list[Input]:
        """The inputs that have reached their limit."""
        inputs = (column for column in self._recipe.inputs if column.has_strings)
        return [c for c in inputs if len(self.known[c.name]) >= self._limits[c.limit_option]]

    def inputs(self) -> tuple[InputColumn, ...]:
        """The columns of the rows that each input has, where nothing is hashed."""
        runs = zip(self._recipe.inputs, itertools.pairwise(self._starts), strict=True)
        return tuple(piece for column, run in runs for piece in column.model_columns(*run))

    def positions(self) -> Array:
        """The column of the rows for each feature of `recipe`."""
        return self._spread(self._widths())

    def recipe(self, base: Recipe, means: Array) -> Recipe:
        """The `base` with all strings so far. `means` has a value for each column of the rows."""
        inputs: list[Input] = []
        for column, start in zip(base.inputs, self._starts, strict=False):
            strings = self.known[column.name].strings().to_pylist() if column.has_strings else []
            inputs.append(column.after_stream(strings, means[start:], base.divide))
        return replace(base, inputs=inputs)

    def _widths(self) -> list[int]:
        return [
            len(self.known[c.name]) + _n_pooled(c) if c.name in self.known else c.width
            for c in self._recipe.inputs
        ]

    def _make_room(self) -> Array | None:
        rooms, widths = np.diff(self._starts).tolist(), self._widths()
        if all(width <= room for width, room in zip(widths, rooms, strict=True)):
            return None
        # Every input that is over half full gets more, as each move copies the whole model.
        wanted = [
            max(room, width, min(2 * width, self._limits.get(column.limit_option, 0)))
            for column, width, room in zip(self._recipe.inputs, widths, rooms, strict=True)
        ]
        self._starts = [0, *itertools.accumulate(wanted)]
        self._width = self._starts[-1]
        return self._spread(rooms)

    def _spread(self, widths: list[int]) -> Array:
        """The columns in use: the first of each input, its last if it pools, and the buckets."""
        runs = []
        for column, width, (start, stop) in zip(
            self._recipe.inputs, widths, itertools.pairwise(self._starts), strict=True
        ):
            pooled = _n_pooled(column)
            runs += [np.arange(start, start + width - pooled), np.arange(stop - pooled, stop)]
        return np.concatenate([*runs, np.arange(self._starts[-1], self._width)])


def _n_pooled(column: Input) -> int:
    """How many of its last features stand for all other strings."""
    return column.width - len(column.strings) if column.has_strings else 0
