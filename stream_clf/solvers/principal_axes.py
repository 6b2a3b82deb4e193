"""The leading eigenvectors of the scatter of wide rows, without that matrix.

This is the block Lanczos method with thick restarts. A pass multiplies some vectors by the scatter.
The best axes within all vectors so far leave residuals, and those are the next vectors. A block has
as many as there are axes to find, so that none is missed where eigenvalues repeat.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Plan, summarise
from stream_clf.features.scaling import Scaling
from stream_clf.kernels.rows import Array
from stream_clf.solvers.smooth.design import RowSum, scores_of
from stream_clf.solvers.smooth.row_terms import score_tiles
from stream_clf.solvers.thresholds import DISPARITY, MOST_ITERATIONS, PATIENCE
from stream_clf.stats.covariance import EPSILON, RESOLVED
from stream_clf.stats.moments import Moments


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
        """Than the whole eigenproblem. The factors are rough, and suppose forty passes."""
        return 350 * self.count * (n_values + 5 * self.width * self.count) < self.width**3

    def find(self, schema: Schema, moments: Moments, divisors: Array) -> Plan[tuple[Array, Array]]:
        """The eigenvalues, largest first, and a row for each axis, of (x - mean) / divisors.

        Sums are corrected for the means, which loses digits where those are large. Such columns are
        centred in the rows instead. They have few zeros, so sparse rows stay sparse.
        """
        [mean], [[coarse], [fine]] = moments.means, moments.split_means()
        origin = mean * (mean**2 > DISPARITY * moments.variances[0])
        plan = self._iterate(coarse - origin + fine, divisors, moments.weights[0])
        return Scaling(np.ones(self.width), origin).applied(plan, schema) if origin.any() else plan

    def _iterate(self, mean: Array, divisors: Array, weight: float) -> Plan[tuple[Array, Array]]:
        basis, images = np.empty((2, self._most_vectors, self.width))
        projected = np.zeros((self._most_vectors,) * 2)  # the lower triangle of basis @ images.T
        size, uncentred = 0, weight * np.square(mean / divisors).sum()
        worst = []  # the longest residual of each pass
        start = np.random.default_rng(0).normal(size=(self.count, self.width))
        block = np.linalg.qr(start.T)[0].T
        for _ in range(5 * MOST_ITERATIONS):  # pure noise, the slowest case, may take hundreds
            added, size = slice(size, size + len(block)), size + len(block)
            basis[added] = block
            images[added] = (yield from _times_scatter(block / divisors, mean)) / divisors
            projected[added, :size] = images[added] @ basis[:size].T
            values, mixes = np.linalg.eigh(projected[:size, :size])
            values, mixes = values[::-1], mixes.T[::-1].copy()
            squares = values[: self.count].clip(0)
            residuals = _outside(basis[:size], mixes[: self.count] @ images[:size])
            lengths = np.linalg.norm(residuals, axis=1)
            unsettled = lengths > RESOLVED * squares
            block = _orthonormalise(residuals[unsettled] / lengths[unsettled, None])
            block = _orthonormalise(_outside(basis[:size], block))  # the first magnifies rounding
            # Beside a far larger axis, the residuals may stop falling at the rounding of a product.
            worst.append(lengths.max(where=unsettled, initial=0))
            rounding = 64 * EPSILON * np.sqrt(squares[0] * (squares[0] + uncentred))
            is_stuck = worst[-1] < rounding and len(worst) - np.argmin(worst) > PATIENCE
            if is_stuck or not len(block):
                break
            if size + len(block) > len(basis):
                half = len(basis) // 2
                for vectors in basis, images:
                    vectors[:half] = mixes[:half] @ vectors[:size]
                size, projected[:half, :half], mixes = half, np.diag(values[:half]), np.eye(half)
        else:
            from sklearn.exceptions import ConvergenceWarning

            warnings.warn("The components of PCA did not settle.", ConvergenceWarning, stacklevel=2)
        return squares, mixes[: self.count] @ basis[:size]


def _outside(basis: Array, vectors: Array) -> Array:
    return np.asarray(vectors - vectors @ basis.T @ basis)


def _orthonormalise(block: Array) -> Array:
    """Of rows no longer than 1. A QR decomposition would take several times as long."""
    values, vectors = np.linalg.eigh(block @ block.T)
    kept = values > RESOLVED
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])).T @ block)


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
