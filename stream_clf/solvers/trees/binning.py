"""From the values of the inputs to the one-byte columns that trees split."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from stream_clf.kernels.additive import locate
from stream_clf.kernels.forest import find_bins
from stream_clf.kernels.rows import Array
from stream_clf.kernels.vectors import STACK
from stream_clf.solvers.additive.basis import knots_for


@dataclass(frozen=True, eq=False)
class NumberColumn:
    """Its bin is 1 plus the number of `cuts` below the input's value, or 0 if that is missing."""

    input: int
    cuts: Array


@dataclass(frozen=True, eq=False)
class LevelColumns:
    """Columns that are looked up by the level of one input, or by the pair of levels of two.

    Attributes
    ----------
    stride
        The key of a pair is `first * stride + second`.
    bins
        Of shape (columns, folds, 1 + keys). Place 0 is for a key that is not listed. A training row
        reads the table of its fold, which knows nothing of its label. Other rows read the last.
    """

    inputs: tuple[int, ...]
    stride: float
    keys: Array
    bins: Array

    def places(self, values: Array) -> Array:
        places, unused = np.empty(values.shape[1], np.uint32), np.empty(values.shape[1])
        locate(level_keys(values, self.inputs, self.stride), self.keys, True, places, unused)
        return places


def level_keys(values: Array, inputs: tuple[int, ...], stride: float) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        keys: Array = values[inputs[-1]] + (values[inputs[0]] * stride if inputs[1:] else 0)
    return keys


@dataclass(frozen=True, eq=False)
class Binning:
    """The columns of the numbers come first."""

    numbers: list[NumberColumn]
    levels: list[LevelColumns]

    @functools.cached_property
    def sizes(self) -> Array:
        """The number of bins in each column."""
        of_levels = (int(column.max()) + 1 for own in self.levels for column in own.bins)
        return np.array([*(len(number.cuts) + 2 for number in self.numbers), *of_levels], np.int64)

    @property
    def n_cuts(self) -> int:
        return sum(len(number.cuts) for number in self.numbers)

    @property
    def inputs(self) -> list[tuple[int, ...]]:
        """Those that each column is made from."""
        of_levels = [own.inputs for own in self.levels for _ in own.bins]
        return [(number.input,) for number in self.numbers] + of_levels

    def fill(self, values: Array, folds: Array | None, bins: Array, first: int = 0) -> None:
        """Write the bins of these rows from the row `first` on. A fold of -1 is none."""
        find_bins(values, *self._packed, first, bins)
        column, run = len(self.numbers), slice(first, first + values.shape[1])
        for own in self.levels:
            fold = -1 if folds is None or own.bins.shape[1] == 1 else folds
            bins[column : column + len(own.bins), run] = own.bins[:, fold, own.places(values)]
            column += len(own.bins)

    def without_folds(self) -> "Binning":
        levels = [replace(own, bins=own.bins[:, -1:].copy()) for own in self.levels]
        return Binning(self.numbers, levels)

    @functools.cached_property
    def _packed(self) -> tuple[Array, Array]:
        cuts = np.full((len(self.numbers), STACK * (STACK + 1)), np.inf)
        for row, number in zip(cuts, self.numbers, strict=True):
            row[: len(number.cuts)] = number.cuts
        rows = cuts.reshape(-1, STACK + 1, STACK)
        rows[:, -1] = rows[:, :-1, -1]
        return np.array([number.input for number in self.numbers], np.int64), rows


def cuts_for(values: Array, most: int) -> Array:
    """Cuts between knots, and two that set apart whatever lies beyond these values."""
    knots = knots_for(values, np.ones(len(values)), most - 1)
    between = knots[:-1] / 2 + knots[1:] / 2
    return np.unique(np.concatenate([np.nextafter(knots[:1], -np.inf), between, knots[-1:]]))
