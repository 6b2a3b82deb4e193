"""Sums of products about the class means: what covariances are made from."""

from dataclasses import dataclass, replace

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.kernels.columns import dense_tiles
from stream_clf.kernels.gram import add_scatter
from stream_clf.kernels.rows import Array
from stream_clf.stats.covariance import Covariance, root_of, stacked_root
from stream_clf.stats.moments import Moments, MomentsOf, place, ratio


@dataclass(frozen=True, eq=False)
class Scatter:
    """Class moments, and the scatter within each class, or if `pooled` only the sum of those.

    `roots` are upper triangular roots of the `matrices`, which keep more digits: see `Covariance`.
    """

    moments: Moments
    matrices: Array  # (classes or 1, columns, columns)
    pooled: bool
    roots: Array | None = None

    @property
    def weights(self) -> Array:
        return self.moments.weights

    @property
    def typical_means(self) -> Array:
        """The root mean square of the class means, which sets the size of a column's rounding."""
        return np.asarray(np.sqrt(self.weights @ self.moments.means**2 / self.weights.sum()))

    def within(self, group: int) -> Covariance:
        """The scatter of one class, or for group 0 of a pooled summary that of all."""
        return Covariance(self.matrices[group], None if self.roots is None else self.roots[group])

    def with_roots(self) -> "Scatter":
        """Add roots from the matrices. They gain no digits, but lose none in later merges."""
        if self.roots is not None:
            return self
        roots = [stacked_root(np.zeros_like(matrix), root_of(matrix)) for matrix in self.matrices]
        return replace(self, roots=np.array(roots))

    def merge(self, other: "Scatter") -> "Scatter":
        roots = None
        if self.roots is not None and other.roots is not None:
            roots = np.array(list(map(stacked_root, self.roots, other.roots)))
        summed = Scatter(self.moments, self.matrices + other.matrices, self.pooled, roots)
        return summed.joined(other.moments)

    def joined(self, moments: Moments) -> "Scatter":
        """Merge in the moments of rows whose own scatter is in `matrices` already."""
        both = ratio(self.weights * moments.weights, self.weights + moments.weights)
        gaps = self.moments.gaps(moments) * np.sqrt(both)[:, None]
        for group in [0] if self.pooled else np.flatnonzero(both):
            own = gaps if self.pooled else gaps[group, None]
            # Without the copy NumPy takes its symmetric product, which is slow for few rows.
            self.matrices[group] += own.T @ own.copy()
            if self.roots is not None:
                self.roots[group] = stacked_root(self.roots[group], own)
        return replace(self, moments=self.moments.merge(moments))

    def scaled(self, factor: float) -> "Scatter":
        roots = None if self.roots is None else np.sqrt(factor) * self.roots
        return Scatter(self.moments.scaled(factor), factor * self.matrices, self.pooled, roots)

    def placed(self, positions: Array, n_classes: int) -> "Scatter":
        moments = self.moments.placed(positions, n_classes)
        if self.pooled:
            return replace(self, moments=moments)
        roots = None if self.roots is None else place(self.roots, positions, n_classes)
        return Scatter(moments, place(self.matrices, positions, n_classes), self.pooled, roots)


@dataclass(frozen=True)
class ScatterOf:
    """The reducer of `Scatter`. Making its roots takes several times as long."""

    n_features: int
    n_classes: int
    pooled: bool
    roots: bool = False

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
        roots = np.zeros_like(matrices) if self.roots else None
        return Scatter(self._moments.start(), matrices, self.pooled, roots)

    def add(self, summary: Scatter, chunk: Chunk) -> Scatter:
        moments = self._moments.add(self._moments.start(), chunk)
        rows, weights, labels, means = chunk.rows, chunk.row_weights, chunk.labels, moments.means
        if summary.roots is not None:
            for run, tile in dense_tiles(rows):
                centred = (tile - means[labels[run]]) * np.sqrt(weights[run])[:, None]
                groups = labels[run] * (not self.pooled)
                for group in np.unique(groups):
                    summary.roots[group] = stacked_root(
                        summary.roots[group], centred[groups == group]
                    )
        if self.pooled:
            add_scatter(rows, np.arange(chunk.n_rows), weights, labels, means, summary.matrices[0])
            return summary.joined(moments)
        one_group = np.zeros_like(labels)
        for label in np.flatnonzero(moments.weights):
            picks, out = np.flatnonzero(labels == label), summary.matrices[label]
            add_scatter(rows, picks, weights, one_group, means[label, None], out)
        return summary.joined(moments)
