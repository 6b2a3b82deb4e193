"""A bounded sample of each class, which depends on the rows' numbers alone."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stream_clf.chunk import GROUP, Chunk
from stream_clf.data.splits import draws
from stream_clf.kernels.rows import Array, Rows
from stream_clf.solvers.smooth.row_terms import score_tiles


@dataclass(frozen=True)
class StratifiedSample:
    """Of each class, the `most` rows with the lowest draws. `values` has a row for each input.

    So has `extremes`: its least and its greatest value in all rows, and NaN if any row lacks one.
    """

    most: int
    class_weights: Array  # of all rows
    n_rows: int
    extremes: Array
    ids: Array
    groups: Array
    targets: Array
    weights: Array
    values: Array

    @property
    def by_row(self) -> tuple[Array, ...]:
        return self.ids, self.groups, self.targets, self.weights, self.values

    def merge(self, other: "StratifiedSample") -> "StratifiedSample":
        columns = map(np.hstack, zip(self.by_row, other.by_row, strict=True))
        totals = self.class_weights + other.class_weights, self.n_rows + other.n_rows
        extremes = _extremes(np.hstack([self.extremes, other.extremes]))
        joined = StratifiedSample(self.most, *totals, extremes, *columns)
        return joined.take(_least(joined.ids, joined.targets, self.most))

    def take(self, picks: Array) -> "StratifiedSample":
        columns = (column.take(picks, -1) for column in self.by_row)
        return StratifiedSample(self.most, self.class_weights, self.n_rows, self.extremes, *columns)

    @property
    def is_whole(self) -> bool:
        return len(self.ids) == self.n_rows

    @functools.cached_property
    def group_numbers(self) -> Array:
        return np.unique(self.groups, return_inverse=True)[1]

    @property
    def scaled_weights(self) -> Array:
        """The weights that make the sample stand for all rows."""
        own = np.bincount(self.targets, self.weights, len(self.class_weights))
        return np.asarray(self.weights / own[self.targets] * self.class_weights[self.targets])

    def weights_against(self, own: Array) -> Array:
        """The weights for `own` rows against the rest, whose classes keep their true shares."""
        if self.is_whole or own.all():
            return self.weights
        scaled = self.scaled_weights
        return np.where(own, self.weights, scaled * self.weights[~own].sum() / scaled[~own].sum())


def _extremes(values: Array) -> Array:
    reductions = (np.fmin, np.fmax, np.minimum) if values.size else ()
    return np.array([own.reduce(values, axis=1) for own in reductions]).reshape(-1, len(values)).T


def _draws(ids: Array) -> Array:
    return draws(ids, 0, "sample")


def _least(ids: Array, targets: Array, most: int) -> Array:
    kept = np.ones(len(ids), bool)
    for full in np.flatnonzero(np.bincount(targets) > most):
        own = np.flatnonzero(targets == full)
        kept[own[_draws(ids[own]).argpartition(most)[most:]]] = False
    return np.flatnonzero(kept)


@dataclass(frozen=True)
class StratifiedSampling:
    """The reducer. Rows without weight do not count."""

    values_of: Callable[[Rows], Array]
    n_inputs: int
    n_classes: int
    most: int

    def start(self) -> StratifiedSample:
        nothing = np.zeros((self.n_inputs, 0))
        columns = *np.zeros((3, 0), np.int64), np.zeros(0), nothing
        return StratifiedSample(self.most, np.zeros(self.n_classes), 0, nothing, *columns)

    def add(self, summary: StratifiedSample, chunk: Chunk) -> StratifiedSample:
        weights, limits = chunk.row_weights, np.zeros(self.n_classes)
        np.maximum.at(limits, summary.targets, _draws(summary.ids))
        limits[np.bincount(summary.targets, minlength=self.n_classes) < self.most] = 1
        picks = np.flatnonzero((weights > 0) & (_draws(chunk.ids) < limits[chunk.labels]))
        some = chunk.take(picks[_least(chunk.ids[picks], chunk.labels[picks], self.most)])
        totals = np.bincount(chunk.labels, weights, self.n_classes), int(np.count_nonzero(weights))
        groups = some.extras.get(GROUP, some.ids)
        columns = some.ids, groups, some.labels, some.row_weights, self.values_of(some.rows)
        extremes = np.hstack(
            [summary.extremes, *map(self._extremes_of, score_tiles(chunk, self.n_inputs))]
        )
        return summary.merge(StratifiedSample(self.most, *totals, extremes, *columns))

    def _extremes_of(self, tile: Chunk) -> Array:
        values, counted = self.values_of(tile.rows), tile.row_weights > 0
        return _extremes(values if counted.all() else values[:, counted])
