"""The scorers of one-pass models that are not linear in the rows."""

import functools
from dataclasses import dataclass

import numpy as np

from stream_clf.chunk import frozen
from stream_clf.kernels.columns import dense_tiles
from stream_clf.kernels.distances import add_diagonal_distances
from stream_clf.kernels.products import product
from stream_clf.kernels.rows import Array, Csr, Rows
from stream_clf.models.overflow import SizeCheck
from stream_clf.models.scorer import LinearScorer, Scorer, as_margin
from stream_clf.stats.sums import flags

# Expanding (x - mean)^2 cancels about four digits where the mean is this many variances, squared.
_FAR_FROM_ZERO = 1e4


@dataclass(frozen=True, kw_only=True)
class FlagScorer(LinearScorer):
    """Linear in the `flags` of the rows."""

    threshold: float

    def features(self, rows: Rows) -> tuple[Rows, Array]:
        return super().features(flags(rows, self.threshold))


@dataclass(frozen=True, kw_only=True)
class GaussianScorer(Scorer):
    """scores = offsets - (squared Mahalanobis distance to each class's mean) / 2"""

    means: Array  # (classes, features)
    offsets: Array

    def distances(self, rows: Rows) -> Array:
        raise NotImplementedError

    def scores(self, rows: Rows) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            distances = self.distances(rows)
        if not np.isfinite(distances).all():
            SizeCheck().check(rows)
        # A distance that overflows is as far as a number can say.
        distances = np.fmin(distances, np.finfo(float).max)
        return as_margin(self.offsets - distances / 2)


@dataclass(frozen=True, kw_only=True)
class DiagonalScorer(GaussianScorer):
    precisions: Array  # (classes, features)

    def distances(self, rows: Rows) -> Array:
        if not isinstance(rows, Csr):
            out: Array = np.zeros((len(rows), len(self.means)))
            add_diagonal_distances(rows, self.means, self.precisions, out)
            return out
        far, squared, linear, constant = self._expansion
        squares = frozen(rows._replace(values=np.square(rows.values, dtype=np.float64)))
        out = product(squares, squared)
        out += product(rows, linear) + constant
        if len(far):
            means, precisions = self.means.take(far, 1), self.precisions.take(far, 1)
            for run, tile in dense_tiles(rows, far):
                add_diagonal_distances(tile, means, precisions, out[run])
        return out

    @functools.cached_property
    def _expansion(self) -> tuple[Array, Array, Array, Array]:
        """The columns that must be centred, and for the rest the factors of x^2, x and 1."""
        at_zero = self.means**2 * self.precisions
        far = (at_zero > _FAR_FROM_ZERO).any(axis=0)
        squared = np.ascontiguousarray(np.where(far, 0.0, self.precisions).T)
        linear = np.ascontiguousarray(-2 * self.means.T * squared)
        return np.flatnonzero(far), squared, linear, at_zero[:, ~far].sum(axis=1)


@dataclass(frozen=True, kw_only=True)
class QuadraticScorer(GaussianScorer):
    columns: Array  # those that `means` and `whiteners` cover
    whiteners: Array  # (classes, columns, columns)

    def distances(self, rows: Rows) -> Array:
        out = np.empty((rows.shape[0], len(self.means)))
        for run, tile in dense_tiles(rows, self.columns):  # whitened rows are dense in any case
            for label, (mean, whitener) in enumerate(zip(self.means, self.whiteners, strict=True)):
                whitened = (tile - mean) @ whitener
                out[run, label] = np.einsum("ij,ij->i", whitened, whitened)
        return out
