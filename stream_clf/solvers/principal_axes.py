"""The leading eigenvectors of the scatter of wide rows, without that matrix.

This is the block Lanczos method with thick restarts. A pass multiplies some vectors by the scatter.
The best axes within all vectors so far leave residuals, and those are the next vectors. A block has
as many as there are axes to find, so that none is missed where eigenvalues repeat.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Plan, summarise
from stream_clf.kernels.rows import Array
from stream_clf.solvers.smooth.design import RowSum, scores_of
from stream_clf.solvers.smooth.row_terms import score_tiles
from stream_clf.solvers.thresholds import MOST_ITERATIONS
from stream_clf.stats.covariance import EPSILON, RESOLVED


@dataclass(frozen=True)
class PrincipalAxes:
    """Finds `count` axes among `width` columns."""

    width: int
    count: int

    @property
    def _most_vectors(self) -> int:
        """A restart keeps the better half. Even for one axis, short runs would converge slowly."""
        return 6 * max(self.count, 8)

    def footprint(self) -> Footprint:
        """The vectors, their products, a restart's copy, and the blocks of a step."""
        block = 8 * self.width * self.count
        return Footprint(20 * self.width * self._most_vectors + 4 * block, block)

    def is_faster(self, n_values: float) -> bool:
        """Than the whole eigenproblem. The factors are measured, for about forty passes."""
        return 350 * self.count * (n_values + 5 * self.width * self.count) < self.width**3

    def find(self, mean: Array, divisors: Array, weight: float) -> Plan[tuple[Array, Array]]:
        """The eigenvalues, largest first, and a row for each axis, of (x - mean) / divisors."""
        basis, images = np.empty((2, self._most_vectors, self.width))
        projected = np.zeros((self._most_vectors,) * 2)  # the lower triangle of basis @ images.T
        size, uncentred = 0, weight * np.square(mean / divisors).sum()
        start = np.random.default_rng(0).normal(size=(self.count, self.width))
        block = _orthonormalise(start, basis[:0])
        for _ in range(5 * MOST_ITERATIONS):
            added, size = slice(size, size + len(block)), size + len(block)
            basis[added] = block
            images[added] = (yield from _times_scatter(block / divisors, mean)) / divisors
            projected[added, :size] = images[added] @ basis[:size].T
            values, mixes = np.linalg.eigh(projected[:size, :size])
            values, mixes = values[::-1], mixes.T[::-1].copy()
            squares, axes = values[: self.count].clip(0), mixes[: self.count] @ basis[:size]
            residuals = mixes[: self.count] @ images[:size] - squares[:, None] * axes
            rounding = 64 * EPSILON * np.sqrt(squares[0] * (squares[0] + uncentred))
            unsettled = np.linalg.norm(residuals, axis=1) > RESOLVED * squares + rounding
            block = _orthonormalise(residuals[unsettled], basis[:size])
            if not len(block):
                break
            if size + len(block) > len(basis):
                half = len(basis) // 2
                for vectors in basis, images:
                    vectors[:half] = mixes[:half] @ vectors[:size]
                size, projected[:half, :half] = half, np.diag(values[:half])
        else:
            from sklearn.exceptions import ConvergenceWarning

            warnings.warn("The components of PCA did not settle.", ConvergenceWarning, stacklevel=2)
        return squares, axes


def _orthonormalise(block: Array, basis: Array) -> Array:
    """What the block adds to the basis. A QR decomposition would take several times as long."""
    for _ in range(2):  # the second round removes the rounding of the first
        block = block / np.linalg.norm(block, axis=1, keepdims=True)
        block -= block @ basis.T @ basis
        values, vectors = np.linalg.eigh(block @ block.T)
        block = vectors.T[values > RESOLVED] @ block
    return np.asarray(block / np.linalg.norm(block, axis=1, keepdims=True))


def _times_scatter(vectors: Array, mean: Array) -> Plan[Array]:
    theta = np.vstack([-(vectors @ mean), vectors.T])
    sums = (yield from summarise(_Multiplying(theta), "principal components")).total()
    return np.asarray(sums[1:].T - np.outer(sums[0], mean))


@dataclass(frozen=True)
class _Multiplying:
    """Sums each row times its weighted scores."""

    theta: Array

    def start(self) -> RowSum:
        return RowSum.zeros(self.theta.shape)

    def add(self, summary: RowSum, chunk: Chunk) -> RowSum:
        for tile in score_tiles(chunk, self.theta.shape[1]):
            summary.add(tile.rows, scores_of(tile.rows, self.theta) * tile.row_weights[:, None])
        return summary
