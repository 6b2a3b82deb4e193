"""Terms as tables of values over axes. That is all that scoring needs."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from stream_clf.kernels import additive
from stream_clf.kernels.additive import Located
from stream_clf.kernels.rows import Array


def consecutive_runs(sizes: Iterable[int]) -> list[slice]:
    ends = list(itertools.accumulate(sizes, initial=0))
    return list(map(slice, ends, ends[1:]))


@dataclass(frozen=True)
class Axis:
    """The knots of an input, or the numbers of the `levels` that have a cell of their own."""

    input: int
    knots: Array
    levels: bool

    @property
    def size(self) -> int:
        return len(self.knots) + 1


@dataclass(frozen=True)
class Tables:
    """A term lists one or two of the axes, by their numbers."""

    axes: Sequence[Axis]
    terms: Sequence[tuple[int, ...]]

    def shape(self, term: int) -> tuple[int, ...]:
        return tuple(self.axes[axis].size for axis in self.terms[term])

    @functools.cached_property
    def runs(self) -> list[slice]:
        """Each term's part of a vector of all tables."""
        return consecutive_runs(math.prod(self.shape(t)) for t in range(len(self.terms)))

    @property
    def size(self) -> int:
        return self.runs[-1].stop if self.runs else 0

    @functools.cached_property
    def layout(self) -> Array:
        """The `terms` of the kernels. After the axes comes one with a single cell."""
        spans = [not axis.levels and len(axis.knots) > 1 for axis in self.axes] + [False]
        sizes, rows = [axis.size for axis in self.axes] + [1], []
        for term, run in zip(self.terms, self.runs, strict=True):
            a, b = (*term, len(self.axes))[:2]
            rows.append((a, b, run.start, sizes[b], sizes[b] * spans[a], spans[b]))
        return np.array(rows, np.uint64).reshape(-1, 6)

    def locate(self, values: Array) -> Located:
        """`values` has a row for each input."""
        shape = len(self.axes) + 1, values.shape[1]
        rows = Located(np.zeros(shape, np.uint32), np.zeros(shape))
        for axis, cells, fractions in zip(self.axes, *rows, strict=False):
            additive.locate(values[axis.input], axis.knots.copy(), axis.levels, cells, fractions)
        return rows

    def effects(self, rows: Located, tables: Array, terms: slice = slice(None)) -> Array:
        """The sum of some terms at each row."""
        scores = np.zeros(rows.cells.shape[1])
        additive.add_effects(rows, self.layout[terms].copy(), np.array(tables), scores)
        return scores

    def sums(self, rows: Located, weights: Array) -> Array:
        """The weights, shared among the entries that each row touches."""
        tables = np.zeros(self.size)
        additive.add_to_tables(rows, self.layout.copy(), np.array(weights), tables)
        return tables
