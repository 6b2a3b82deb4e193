"""Shrinking and inverting covariance matrices. Rank is judged whatever the columns' units.

Sums of products square the condition number. One row of huge values, or two columns that nearly
repeat each other, can so leave directions that float64 resolves in the rows but not in the matrix.
A square root that was made from the rows themselves, by QR, keeps them.
"""

from dataclasses import dataclass

import numpy as np

from stream_clf.kernels.rows import Array
from stream_clf.stats.moments import ratio

# An eigenvalue of a correlation matrix above this is known to about six digits.
RESOLVED = 1e-9
_MOST_GAIN = 20  # the factor by which small eigenvalues may magnify a rounding error
EPSILON = float(np.finfo(float).eps)


class LostDigits(ArithmeticError):
    """The matrix has lost directions that matter, so its `root` is needed."""


@dataclass(frozen=True)
class Covariance:
    """A matrix, and perhaps a root of it with any number of rows: `root.T @ root` is the matrix."""

    matrix: Array
    root: Array | None = None

    def times(self, factor: float) -> "Covariance":
        root = None if self.root is None else np.sqrt(factor) * self.root
        return Covariance(factor * self.matrix, root)

    def plus(self, other: "Covariance") -> "Covariance":
        if self.root is None or other.root is None:
            return Covariance(self.matrix + other.matrix)
        return Covariance(self.matrix + other.matrix, np.vstack([self.root, other.root]))

    def plus_diagonal(self, diagonal: Array | float) -> "Covariance":
        matrix, diagonal = self.matrix.copy(), np.broadcast_to(diagonal, len(self.matrix))
        matrix[np.diag_indices_from(matrix)] += diagonal
        if self.root is None:
            return Covariance(matrix)
        return Covariance(matrix, np.vstack([self.root, np.diag(np.sqrt(diagonal))]))

    def shrunk(self, amount: float, target: Array | float) -> "Covariance":
        """(1 - amount) covariance + amount diag(target)"""
        return self.times(1 - amount).plus_diagonal(amount * target) if amount else self

    def of_columns(self, columns: Array) -> "Covariance":
        root = None if self.root is None else self.root[:, columns]
        return Covariance(self.matrix[np.ix_(columns, columns)], root)

    def whitener(
        self, means: Array, gaps: Array | None = None, tol: float = 0.0, most_rank: float = np.inf
    ) -> tuple[Array, float]:
        """W with W^T covariance W = I, and the log determinant if W is square.

        It leaves out the directions in which the rows vary by no more than their rounding, which
        grows with the size of their `means`, or by no more than `tol` of the columns' deviations.
        So W W^T is a pseudo-inverse that does not depend on units.

        Without a root it raises `LostDigits` if it cannot resolve a direction that might matter:
        one of at most `most_rank`, in which a row of `gaps` has a part, if those are given.
        """
        if self.root is None:
            correlation, scales = _correlation(self.matrix)
            least = max(tol**2, RESOLVED)
            if (whiten := _invert_factor(correlation, least)) is not None:
                whiten *= scales[:, None]
                return whiten, float(-2 * np.log(whiten.diagonal()).sum())
            values, vectors = np.linalg.eigh(correlation)
            kept = values > least
            unresolved = tol**2 < RESOLVED and kept.sum() < min(np.count_nonzero(scales), most_rank)
            if unresolved and (
                gaps is None or _reaches_beyond(gaps * scales, values, vectors, kept)
            ):
                raise LostDigits
        else:
            deviations = np.sqrt(np.diag(self.matrix))
            rounding = 4 * EPSILON * np.sqrt(len(means)) * np.hypot(deviations, means)
            scales = ratio(deviations > 0, rounding + tol * deviations)
            _, lengths, axes = np.linalg.svd(self.root * scales, full_matrices=False)
            values, vectors, kept = lengths**2, axes.T, lengths > 1
        log_determinant = np.log(values[kept]).sum() - 2 * np.log(scales[scales > 0]).sum()
        return vectors[:, kept] * scales[:, None] / np.sqrt(values[kept]), float(log_determinant)


def _invert_factor(matrix: Array, least: float) -> Array | None:
    """The inverse of the Cholesky factor, if it proves that all eigenvalues are above `least`.

    Its squared entries sum to the trace of the matrix's inverse, which is at least 1 / the smallest
    eigenvalue. It takes an eighth of the time of eigenvectors.
    """
    from scipy.linalg import lapack

    factor, failed = lapack.dpotrf(matrix)
    if failed or not len(matrix):
        return None
    inverse: Array = lapack.dtrtri(factor, overwrite_c=1)[0]
    return inverse if least * np.einsum("ij,ij->", inverse, inverse) < 1 else None


def _reaches_beyond(gaps: Array, values: Array, vectors: Array, kept: Array) -> bool:
    """Whether gaps between means may have more than rounding outside the kept eigenvectors.

    Means are first powers, and keep their digits. Where columns repeat each other exactly, as the
    levels of a category do, they have nothing there.
    """
    parts = gaps @ vectors
    error = 8 * EPSILON - min(values.min(), 0)  # an eigenvalue below 0 shows how large it is
    # Small eigenvalues magnify the error, and may leave the test too weak to rely on.
    gain = 1 + np.linalg.norm(parts[:, kept] / values[kept], axis=1, keepdims=True)
    return bool(gain.max() > _MOST_GAIN or (np.abs(parts[:, ~kept]) > error * gain).any())


def root_of(matrix: Array) -> Array:
    """A root of a matrix, without the directions that are only its rounding."""
    correlation, scales = _correlation(matrix)
    values, vectors = np.linalg.eigh(correlation)
    kept = values > len(matrix) * EPSILON * values.max()
    return ratio(vectors[:, kept].T * np.sqrt(values[kept])[:, None], scales)


def stacked_root(root: Array, rows: Array, block: int = 32) -> Array:
    """The triangular factor in the QR decomposition of a triangular `root` above more rows."""
    from scipy.linalg import lapack

    return lapack.dtpqrt(0, min(block, len(root)), root, rows)[0] if len(rows) else root


def oas_amount(covariance: Array, n_rows: float) -> float:
    """The oracle approximating shrinkage of the correlation matrix towards the identity.

    Chen, Wiesel, Eldar and Hero (2010), equation 23, without its terms in 2 / columns.
    """
    correlation, scales = _correlation(covariance)
    width, squares = np.count_nonzero(scales), float(np.vdot(correlation, correlation))
    bottom = (n_rows + 1) * (squares - width)
    return 1.0 if bottom <= squares + width**2 else float((squares + width**2) / bottom)


def _correlation(covariance: Array) -> tuple[Array, Array]:
    """The correlations, and 1 / sd. Both are 0 for a constant column."""
    deviations = np.sqrt(np.maximum(np.diag(covariance), 0.0))
    scales = ratio(np.ones(len(covariance)), deviations)
    correlation = covariance * scales
    correlation *= scales[:, None]
    return correlation, scales
