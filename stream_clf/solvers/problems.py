"""Many classes, or many labels, as binary problems."""

import functools
import itertools
from dataclasses import dataclass, replace

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.kernels.rows import Array

SURE_SCORE = 20.0  # the intercept of a problem whose rows are all of one class


@dataclass(frozen=True)
class Problems:
    """One problem for two classes; else one for each class or label, or for each pair.

    `label_weights[p]` multiplies the weights of problem p's negative and positive rows.
    """

    n_classes: int
    multilabel: bool = False
    one_vs_one: bool = False
    label_weights: Array | None = None

    def __len__(self) -> int:
        if self.multilabel:
            return self.n_classes
        if self.one_vs_one or self.n_classes == 2:
            return self.n_classes * (self.n_classes - 1) // 2
        return self.n_classes

    @functools.cached_property
    def codes(self) -> Array:
        """The sign of each class (rows) in each problem (columns), and 0 where it has no part."""
        if not (self.one_vs_one or self.n_classes == 2):
            return 2 * np.eye(self.n_classes, dtype=np.int8) - 1
        codes = np.zeros((self.n_classes, len(self)), np.int8)
        for problem, pair in enumerate(itertools.combinations(range(self.n_classes), 2)):
            codes[pair, problem] = -1, 1
        return codes

    @property
    def sign_weights(self) -> Array:
        """`label_weights`, with the ones spelled out."""
        return np.ones((len(self), 2)) if self.label_weights is None else self.label_weights

    def signs(self, targets: Array, problems: Array | None = None) -> Array:
        """The sign of each row in each problem, or in these."""
        if not self.multilabel:
            codes = self.codes if problems is None else self.codes[:, problems]
            return codes.take(targets, axis=0)
        chosen = targets if problems is None else targets.take(problems, axis=1)
        signs: Array = 2 * chosen.view(np.int8) - 1
        return signs

    def view(self, problem: int, chunk: Chunk) -> Chunk:
        """The rows of one problem, with targets 0 and 1."""
        if self.multilabel:
            targets, weights = chunk.labels[:, problem].astype(np.int32), chunk.weights
            if self.label_weights is not None:
                weights = chunk.row_weights * self.label_weights[problem, targets]
            return replace(chunk, targets=targets, weights=weights)
        if self.n_classes == 2:
            return chunk
        if self.one_vs_one:
            chunk = chunk.take(np.flatnonzero(self.codes[chunk.labels, problem]))
        return replace(chunk, targets=(self.codes[chunk.labels, problem] > 0).astype(np.int32))


@dataclass(frozen=True)
class Reweighted:
    """The step that multiplies each row's weight by that of its class."""

    class_weights: Array

    def __call__(self, chunk: Chunk) -> Chunk:
        return replace(chunk, weights=chunk.row_weights * self.class_weights[chunk.labels])


@dataclass(frozen=True)
class ClassWeightsOf:
    """Sums the weight of each class or label, and last that of all rows."""

    n_classes: int

    def start(self) -> Array:
        return np.zeros(self.n_classes + 1)

    def add(self, summary: Array, chunk: Chunk) -> Array:
        targets, weights = chunk.labels, chunk.row_weights
        if targets.ndim == 1:
            summary[:-1] += np.bincount(targets, weights, self.n_classes)
        else:
            summary[:-1] += weights @ targets
        summary[-1] += weights.sum()
        return summary
