"""Sums of products about the class means: what covariances are made from."""

from dataclasses import dataclass

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.kernels.gram import add_scatter
from stream_clf.kernels.rows import Array
from stream_clf.stats.moments import Moments, MomentsOf, place, ratio


@dataclass(frozen=True, eq=False)
class Scatter:
    """Class moments, and the scatter within each class, or if `pooled` only the sum of those."""

    moments: Moments
    matrices: Array  # (classes or 1, columns, columns)
    pooled: bool

    @property
    def weights(self) -> Array:
        return self.moments.weights

    def merge(self, other: "Scatter") -> "Scatter":
        return Scatter(self.moments, self.matrices + other.matrices, self.pooled).joined(
            other.moments
        )

    def joined(self, moments: Moments) -> "Scatter":
        """Take in rows whose own scatter is in `matrices` already, and add what their means do."""
        both = ratio(self.weights * moments.weights, self.weights + moments.weights)
        gaps = self.moments.gaps(moments) * np.sqrt(both)[:, None]
        if self.pooled:
            self.matrices[0] += gaps.T @ gaps
        else:
            for label in np.flatnonzero(both):
                self.matrices[label] += np.outer(gaps[label], gaps[label])
        return Scatter(self.moments.merge(moments), self.matrices, self.pooled)

    def placed(self, positions: Array, n_classes: int) -> "Scatter":
        matrices = self.matrices if self.pooled else place(self.matrices, positions, n_classes)
        return Scatter(self.moments.placed(positions, n_classes), matrices, self.pooled)


@dataclass(frozen=True)
class ScatterOf:
    """The reducer of `Scatter`."""

    n_features: int
    n_classes: int
    pooled: bool

    @property
    def nbytes(self) -> int:
        """The size of a summary, and of the scratch matrix that adding to it takes."""
        return 8 * self.n_features**2 * (self._n_matrices + 1) + 3 * self._moments.nbytes

    @property
    def _n_matrices(self) -> int:
        return 1 if self.pooled else self.n_classes

    @property
    def _moments(self) -> MomentsOf:
        return MomentsOf(self.n_features, self.n_classes)

    def start(self) -> Scatter:
        matrices = np.zeros((self._n_matrices, self.n_features, self.n_features))
        return Scatter(self._moments.start(), matrices, self.pooled)

    def add(self, summary: Scatter, chunk: Chunk) -> Scatter:
        moments = self._moments.add(self._moments.start(), chunk)
        rows, weights, labels, means = chunk.rows, chunk.row_weights, chunk.labels, moments.means
        if self.pooled:
            add_scatter(rows, np.arange(chunk.n_rows), weights, labels, means, summary.matrices[0])
            return summary.joined(moments)
        one_group = np.zeros_like(labels)
        for label in np.flatnonzero(moments.weights):
            picks, out = np.flatnonzero(labels == label), summary.matrices[label]
            add_scatter(rows, picks, weights, one_group, means[label, None], out)
        return summary.joined(moments)
