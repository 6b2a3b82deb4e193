"""Which columns trees get, as a sample of the training rows tells.

A category becomes the mean label of its level. With few levels that only gives them an order. With
many, a row's own label would show in it, so each fold of the rows gets the means of the others, and
the level's size says how far to trust them. Whole numbers count as a category too if rows with
equal ones have more alike labels than their neighbours do, and so may a pair of categories.
"""

import heapq
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from stream_clf.engine.threads import task_threads
from stream_clf.kernels.forest import MOST_CUTS
from stream_clf.kernels.rows import Array
from stream_clf.solvers.thresholds import NEGLIGIBLE, SIGNIFICANT
from stream_clf.solvers.trees.binning import (
    Binning,
    LevelColumns,
    NumberColumn,
    cuts_for,
    level_keys,
)

N_FOLDS = 8
_COARSE_CUTS = 30  # finer ones would let a tree tell the folds of one level apart
_MOST_PAIRS = 10  # among as many categories


@dataclass(frozen=True)
class LabelledSample:
    """`values` has a row for each input, and `bits` one for each binary digit of the class."""

    values: Array
    bits: Array
    weights: Array
    folds: Array

    @classmethod
    def of(
        cls, values: Array, targets: Array, weights: Array, folds: Array, n_classes: int
    ) -> "LabelledSample":
        bits = (targets >> np.arange((n_classes - 1).bit_length())[:, None]) & 1
        return cls(values, bits - np.average(bits, 1, weights, keepdims=True), weights, folds)


def find_binning(
    sample: LabelledSample, is_category: Sequence[bool], monotone: Collection[int], n_bins: int
) -> Binning:
    """`n_bins` is for all inputs together."""
    values, threads = sample.values, task_threads(1)
    numbers = [j for j, category in enumerate(is_category) if not category]
    most = int(np.clip(n_bins // len(is_category), _COARSE_CUTS, MOST_CUTS))
    # Cuts are placed well by as many rows in a bin as there are bins.
    thinned = values[:, :: -(-values.shape[1] // MOST_CUTS**2)]
    columns = threads.map(lambda j: NumberColumn(j, cuts_for(thinned[j], most)), numbers)
    free = [j for j in numbers if j not in monotone]
    bits = sample.bits * sample.weights
    ids = itertools.compress(free, threads.map(lambda j: _is_id(values[j], bits), free))
    categories = [*(j for j, category in enumerate(is_category) if category), *ids]
    singles = [_Levels.of(sample, (j,)) for j in categories]
    chosen = [*singles, *_best_pairs(sample, singles)]
    return Binning(columns, [levels.columns() for levels in chosen])


@dataclass(frozen=True)
class _Levels:
    """The place of each row of the sample among the `keys`, counted from 1, or 0 if it has none."""

    sample: LabelledSample
    inputs: tuple[int, ...]
    stride: float
    keys: Array
    places: Array

    @classmethod
    def of(cls, sample: LabelledSample, inputs: tuple[int, ...]) -> "_Levels":
        last = sample.values[inputs[-1]]
        stride = 2 * float(np.abs(last[~np.isnan(last)]).max(initial=0)) + 1
        keys = level_keys(sample.values, inputs, stride)
        present, places = np.isfinite(keys), np.zeros(len(keys), np.int64)
        distinct, found = np.unique(keys[present], return_inverse=True)
        places[present] = found + 1
        return cls(sample, inputs, stride, distinct, places)

    @property
    def are_few(self) -> bool:
        """Whether one row's label is a negligible share of a typical level's mean."""
        return len(self.keys) <= min(MOST_CUTS, max(NEGLIGIBLE * len(self.places), 2))

    def columns(self) -> LevelColumns:
        sizes, means = self._out_of_fold()
        if self.are_few:
            order = np.argsort(_main_direction(means[:, -1]), kind="stable")
            bins = np.argsort(order)[None, None]
            return LevelColumns(self.inputs, self.stride, self.keys, bins.astype(np.uint8))
        # A row is one of its level, so the size that compares with a new row's is one less.
        others = np.maximum(sizes[-1] - (np.arange(N_FOLDS + 1) < N_FOLDS)[:, None], 0)
        columns = [
            cuts_for(table[self.sample.folds, self.places], _COARSE_CUTS).searchsorted(table) + 1
            for table in (*means, others)
        ]
        return LevelColumns(self.inputs, self.stride, self.keys, np.array(columns, np.uint8))

    def residuals(self) -> Array:
        """What the means of the other folds leave unexplained."""
        sample, (_, means) = self.sample, self._out_of_fold()
        return np.asarray(sample.weights * (sample.bits - means[:, sample.folds, self.places]))

    def _out_of_fold(self) -> tuple[Array, Array]:
        """The sizes and the means by fold and place. The last fold leaves no row out."""
        shape = N_FOLDS + 1, len(self.keys) + 1
        cells = self.sample.folds * shape[1] + self.places

        def sums_of(terms: Array) -> Array:
            sums = np.bincount(cells, terms, shape[0] * shape[1]).reshape(shape)
            return np.asarray(sums.sum(axis=0) - sums, np.float32)

        sizes, bits = sums_of(self.sample.weights), self.sample.weights * self.sample.bits
        # Empirical Bayes: the prior weighs (variance within levels) / (that between them) rows.
        correlation = min(max(_likeness(self.places, bits)[0], NEGLIGIBLE), 1 - NEGLIGIBLE)
        prior_rows = (1 - correlation) / correlation
        return sizes, np.array([sums_of(own) / (sizes + prior_rows) for own in bits])


def _main_direction(means: Array) -> Array:
    directions = means if len(means) == 1 else np.linalg.svd(means, full_matrices=False)[2]
    return np.asarray(directions[0])


def _is_id(values: Array, bits: Array) -> bool:
    present = ~np.isnan(values)
    values, bits = values[present], bits[:, present]
    if not (values == np.floor(values)).all():
        return False
    distinct, places = np.unique(values, return_inverse=True)
    if len(distinct) <= _COARSE_CUTS:
        return False
    near = places * _COARSE_CUTS // len(distinct)
    means = np.array([np.bincount(near, own) for own in bits]) / np.bincount(near)
    return _evidence_of_likeness(places, bits - means[:, near]) > 0


def _best_pairs(sample: LabelledSample, singles: list[_Levels]) -> list[_Levels]:
    """Trees find the pairs of few levels by themselves. Single rows cannot be divided."""
    singles = [levels for levels in singles if 2 * len(levels.keys) <= len(levels.places)]
    if all(levels.are_few for levels in singles):
        return []
    residuals = {levels.inputs[0]: levels.residuals() for levels in singles}
    singles = sorted(singles, key=lambda levels: np.square(residuals[levels.inputs[0]]).sum())
    found = []
    for first, second in itertools.combinations(singles[:_MOST_PAIRS], 2):
        if first.are_few and second.are_few:
            continue
        pair = _Levels.of(sample, first.inputs + second.inputs)
        if len(pair.keys) > max(len(first.keys), len(second.keys)):
            evidence = _evidence_of_likeness(pair.places, residuals[pair.inputs[0]])
            found.append((evidence, pair))
            found = heapq.nlargest(_MOST_PAIRS, found, key=lambda scored: scored[0])
    return [pair for evidence, pair in found if evidence]


def _evidence_of_likeness(places: Array, residuals: Array) -> float:
    correlation, evidence = _likeness(places, residuals)
    return evidence if correlation > NEGLIGIBLE and evidence > SIGNIFICANT else 0.0


def _likeness(places: Array, residuals: Array) -> tuple[float, float]:
    """The sum of r_i . r_j over pairs of rows in one place: as a correlation, and as a z-score."""
    squares = np.square(residuals).sum(axis=0)
    by_place, sizes = np.bincount(places, squares), np.bincount(places)
    products = sum(np.square(np.bincount(places, own)) for own in residuals) - by_place
    variances = 2 * (np.square(by_place) - np.bincount(places, np.square(squares))) / len(residuals)
    # Each row counts alike, however many others share its place.
    shares = 1 / np.maximum(sizes - 1, 1)
    total, error = shares @ products, np.sqrt(max(float(np.square(shares) @ variances), 1e-300))
    return float(total / (by_place[sizes > 1].sum() or 1)), float(total / error)
