"""The state of dynamic logistic regression, which may gain columns and classes as it learns."""

import math
from dataclasses import dataclass, replace

import numpy as np

from stream_clf.chunk import Chunk, frozen, sliced_rows
from stream_clf.kernels import dynamic, scaling
from stream_clf.kernels.addresses import aligned_zeros
from stream_clf.kernels.columns import values_of
from stream_clf.kernels.rows import Array, Csr, Rows
from stream_clf.kernels.vectors import WIDTH
from stream_clf.solvers.smooth.row_terms import TILE_SCORES
from stream_clf.stats.moments import place, ratio

MOST_IN_BLOCK = 64  # centred columns; a row takes time for each pair of them

# The drift and the prior variance of each filter. No single pair suits all streams: text with many
# words needs a narrow prior, and text with few a wide one.
_FILTERS = [
    (0.0, 0.05),
    (0.0, 0.5),
    (0.0, 5.0),
    (1e-5, 0.2),
    (1e-4, 0.5),
    (1e-3, 0.5),
    (1e-2, 0.5),
    (1e-1, 0.5),
]
_BLOCK_PRIOR, _INTERCEPT_PRIOR = 1.0, 4.0
_DRIFT_OF_WEIGHTS = 0.1  # as a share of the intercept's


def filter_settings(drift: float | str, repeats: float = 1.0) -> Array:
    """The `settings` of the kernel. Its drifts are shares of the way back to the prior."""
    drifts, variances = np.transpose(_FILTERS)
    drifts = drifts if drift == "auto" else np.full(WIDTH, drift)
    priors = np.array(np.broadcast_arrays(_INTERCEPT_PRIOR, _BLOCK_PRIOR, variances))
    gains = np.outer([1, _DRIFT_OF_WEIGHTS, _DRIFT_OF_WEIGHTS], drifts)
    return np.vstack([priors, np.minimum(gains / priors, 1), np.full(WIDTH, repeats - 1)])


def bytes_for_filters(n_features: int, n_centred: int, n_problems: int) -> int:
    size = _block_size(n_centred)
    return n_problems * 8 * WIDTH * (n_features + size * (size + 1)) + 16 * n_features


def _block_size(n_centred: int) -> int:
    return 1 + n_centred * (n_centred <= MOST_IN_BLOCK)


@dataclass(frozen=True)
class Filters:
    """The arrays of `kernels.scaling`, and for each problem those of `kernels.dynamic`.

    With up to two classes there is one problem, whose positive class is the last.
    """

    centred: Array
    moments: Array
    scales: Array
    class_weights: Array
    means: Array
    covariances: Array
    diagonals: Array
    mixtures: Array

    @classmethod
    def new(cls, n_features: int, centred: Array, n_classes: int) -> "Filters":
        n_problems, size = n_classes if n_classes > 2 else 1, _block_size(len(centred))
        priors = filter_settings(0)
        covariances = np.zeros((n_problems, size, size, WIDTH))
        covariances[:, range(size), range(size)] = priors[dynamic.BLOCK_PRIOR]
        covariances[:, 0, 0] = priors[dynamic.INTERCEPT_PRIOR]
        diagonals = aligned_zeros((n_problems, n_features, 2 * WIDTH), np.float32)
        diagonals[..., WIDTH:] = priors[dynamic.PRIOR]
        return cls(
            np.asarray(centred, np.int64),
            np.zeros((len(centred), scaling.MOMENTS)),
            np.zeros((n_features, 2)),
            np.zeros(n_classes),
            np.zeros((n_problems, size, WIDTH)),
            covariances,
            diagonals,
            np.zeros((n_problems, dynamic.MIXTURE_ROWS, WIDTH)),
        )

    def with_columns(self, old: Array | slice, new: Array | slice, width: int) -> "Filters":
        """A copy of this width, in which the `old` columns stand at `new`, and no others do."""
        places = np.empty(len(self.scales), np.int64)
        places[old] = np.arange(width)[new]
        blank = Filters.new(width, places[self.centred], len(self.class_weights))
        blank.scales[new], blank.diagonals[:, new] = self.scales[old], self.diagonals[:, old]
        wide = {name: getattr(blank, name) for name in ("centred", "scales", "diagonals")}
        narrow = {name: own.copy() for name, own in vars(self).items() if name not in wide}
        return Filters(**narrow, **wide)

    def copied(self) -> "Filters":
        return self.with_columns(slice(None), slice(None), len(self.scales))

    def with_classes(self, positions: Array, n_classes: int) -> "Filters":
        """The same among more classes, where class `c` stands at `positions[c]`."""
        wider = Filters.new(len(self.scales), self.centred, n_classes)
        wider.means[:, 0] = -math.log1p(self.class_weights.sum())  # a late class is a rare one
        # For each old class: its problem, and the sign that makes that class the positive one.
        sources = [(0, -1), (0, 1)][-len(positions) :] if len(positions) <= 2 else None
        for number, position in enumerate(positions):
            problem, sign = sources[number] if sources else (number, 1)
            if n_classes <= 2:
                position, sign = 0, sign if position == n_classes - 1 else -sign
            for name in ("means", "covariances", "diagonals", "mixtures"):
                getattr(wider, name)[position] = getattr(self, name)[problem]
            wider.means[position] *= sign
            wider.diagonals[position, :, :WIDTH] *= sign
        weights = place(self.class_weights, positions, n_classes)
        return replace(wider, moments=self.moments, scales=self.scales, class_weights=weights)

    def learn(
        self, rows: Rows, targets: Array, weights: Array, settings: Array, words: Array
    ) -> Array:
        """The scores of each row, before it is learnt in place."""
        n_rows, n_classes = len(weights), len(self.class_weights)
        scores, gains = np.empty((len(self.means), n_rows)), np.empty_like(self.means[0])
        row_length = values_of(rows).size // max(n_rows, 1) + len(self.centred) + 1
        step = max(TILE_SCORES // row_length, 1)
        for start in range(0, n_rows, step):
            run, some = slice(start, start + step), frozen(sliced_rows(rows, start, start + step))
            tile = self._standardised(some, weights[run], words)
            states = zip(self.means, self.covariances, self.diagonals, self.mixtures, strict=True)
            for problem, state in enumerate(states):
                positive = problem if n_classes > 2 else n_classes - 1
                signs = np.where(targets[run] == positive, 1.0, -1.0)
                data = *tile, signs, weights[run].copy()
                dynamic.learn(*data, settings, *state, gains, scores[problem, run])
        np.add.at(self.class_weights, targets, weights)  # in order, so that chunks change no bit
        return scores.T

    def _standardised(self, rows: Rows, weights: Array, words: Array) -> tuple[Array, Csr]:
        width, n_rows = len(self.scales), len(weights)
        room = values_of(rows).size + n_rows * len(self.centred)
        block = np.ones((n_rows, self.means.shape[1]))
        rest = Csr(np.empty(room), np.empty(room, np.uint32), np.zeros(n_rows + 1, np.int64), width)
        centred, words = (np.append(own, width).astype(np.uint64) for own in (self.centred, words))
        state, raw = (self.moments, self.scales), np.empty(len(self.centred))
        scaling.standardise(rows, weights.copy(), centred, words, *state, raw, block, rest)
        return block, rest

    def centres_and_scales(self) -> tuple[Array, Array]:
        """The scale of a column is 0 until its values have given one."""
        centres, scales = np.zeros(len(self.scales)), self.scales[:, scaling.SCALE].copy()
        centres[self.centred] = self.moments[:, scaling.MEAN]
        scales[self.centred] = np.sqrt(self.moments[:, scaling.VARIANCE])
        return centres, scales

    def parameters(self) -> tuple[Array, Array]:
        """The mixture's weights and intercepts, by problem and in the columns' own units."""
        shares = self.mixtures[:, dynamic.SHARES]
        coef = np.einsum("pjf,pf->pj", self.diagonals[..., :WIDTH], shares)
        block = np.einsum("pbf,pf->pb", self.means, shares)
        if block.shape[1] > 1:
            coef[:, self.centred] = block[:, 1:]
        centres, scales = self.centres_and_scales()
        coef = ratio(coef, scales)
        return coef, block[:, 0] - coef @ centres


@dataclass(frozen=True)
class Filtering:
    """The reducer of a pass in order."""

    filters: Filters
    settings: Array
    words: Array

    def start(self) -> Filters:
        return self.filters.copied()

    def add(self, summary: Filters, chunk: Chunk) -> Filters:
        summary.learn(chunk.rows, chunk.labels, chunk.row_weights, self.settings, self.words)
        return summary
