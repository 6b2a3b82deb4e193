"""A bounded sample of each class, which depends on the rows' numbers alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.draws import draws
from stream_clf.kernels.rows import Array, Rows

_SEED = 2**40  # apart from those of users' splits


@dataclass(frozen=True)
class StratifiedSample:
    """Of each class, the `most` rows with the lowest draws. `values` has a row for each input."""

    most: int
    class_weights: Array  # of all rows
    n_rows: int
    ids: Array
    targets: Array
    weights: Array
    values: Array

    def merge(self, other: "StratifiedSample") -> "StratifiedSample":
        own, theirs = ([s.ids, s.targets, s.weights, s.values] for s in (self, other))
        columns = (np.concatenate(pair, axis=-1) for pair in zip(own, theirs, strict=True))
        totals = self.class_weights + other.class_weights, self.n_rows + other.n_rows
        joined = StratifiedSample(self.most, *totals, *columns)
        return joined.take(_least(joined.ids, joined.targets, self.most))

    def take(self, picks: Array) -> "StratifiedSample":
        names = "ids", "targets", "weights", "values"
        return replace(self, **{name: getattr(self, name).take(picks, -1) for name in names})

    @property
    def is_whole(self) -> bool:
        return len(self.ids) == self.n_rows

    @property
    def scaled_weights(self) -> Array:
        """The weights that make the sample stand for all rows."""
        own = np.bincount(self.targets, self.weights, len(self.class_weights))
        return np.asarray(self.weights * self.class_weights[self.targets] / own[self.targets])

    def weights_against(self, own: Array) -> Array:
        """The weights for `own` rows against the rest, whose classes keep their true shares."""
        if self.is_whole or own.all():
            return self.weights
        scaled = self.scaled_weights
        return np.where(own, self.weights, scaled * self.weights[~own].sum() / scaled[~own].sum())


def _least(ids: Array, targets: Array, most: int) -> Array:
    kept = np.ones(len(ids), bool)
    for full in np.flatnonzero(np.bincount(targets) > most):
        own = np.flatnonzero(targets == full)
        kept[own[draws(ids[own], _SEED).argpartition(most)[most:]]] = False
    return np.flatnonzero(kept)


@dataclass(frozen=True)
class StratifiedSampling:
    """The reducer. Rows without weight do not count."""

    values_of: Callable[[Rows], Array]
    n_inputs: int
    n_classes: int
    most: int

    def start(self) -> StratifiedSample:
        columns = np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0)
        return StratifiedSample(
            self.most, np.zeros(self.n_classes), 0, *columns, np.zeros((self.n_inputs, 0))
        )

    def add(self, summary: StratifiedSample, chunk: Chunk) -> StratifiedSample:
        weights, limits = chunk.row_weights, np.zeros(self.n_classes)
        np.maximum.at(limits, summary.targets, draws(summary.ids, _SEED))
        limits[np.bincount(summary.targets, minlength=self.n_classes) < self.most] = 1
        picks = np.flatnonzero((weights > 0) & (draws(chunk.ids, _SEED) < limits[chunk.labels]))
        some = chunk.take(picks[_least(chunk.ids[picks], chunk.labels[picks], self.most)])
        totals = np.bincount(chunk.labels, weights, self.n_classes), int(np.count_nonzero(weights))
        columns = some.ids, some.labels, some.row_weights, self.values_of(some.rows)
        return summary.merge(StratifiedSample(self.most, *totals, *columns))
