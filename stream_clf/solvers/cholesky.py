"""Solving with a positive semi-definite matrix whose columns may be aliased."""

import functools
from dataclasses import dataclass

import numpy as np
import scipy

from stream_clf.kernels.rows import Array


@dataclass(frozen=True)
class Cholesky:
    """The factor of a matrix, with its columns scaled so that units do not matter.

    Only the `kept` columns take part: solutions are 0 in the others. A column is `aliased` if what
    the earlier ones leave of it is within their `noise` and its own, so of two twins the later one
    is. For each of those, `null` has the combination of columns that gives 0.
    """

    kept: Array
    scale: Array
    upper: Array
    aliased: Array
    null: Array
    damping: Array | float = 0.0  # its square was added to the diagonal

    @classmethod
    def of(cls, gram: Array, free: Array, noise: Array, whole: bool = False) -> "Cholesky":
        """From the matrix A^T A. If it must be `whole`, aliasing raises a `LinAlgError`."""
        columns = np.flatnonzero(free & (gram.diagonal() > noise**2))
        scale = gram.diagonal()[columns] ** -0.5
        correlation = gram if len(columns) == len(gram) else gram[np.ix_(columns, columns)]
        correlation = correlation * scale * scale[:, None]
        upper, failed = scipy.linalg.lapack.dpotrf(correlation.T)
        independent, noise = np.arange(len(columns)), noise[columns] * scale
        if failed or _within_noise(upper, noise):
            if whole:
                raise np.linalg.LinAlgError
            upper, independent = _eliminate(correlation, noise)
        return cls._of_echelon(upper, independent, columns, scale, free)

    @classmethod
    def of_root(cls, root: Array, free: Array, noise: Array, whole: bool = False) -> "Cholesky":
        """From A itself, which has twice the digits."""
        columns = np.flatnonzero(free & (np.linalg.norm(root, axis=0) > noise))
        scale, independent = 1 / noise[columns], np.arange(len(columns))
        upper = np.asarray(np.linalg.qr(root[:, columns] * scale, mode="r"))
        if _within_noise(upper, np.ones(len(columns))):
            if whole:
                raise np.linalg.LinAlgError
            upper, independent = _reflect(upper)
        return cls._of_echelon(upper, independent, columns, scale, free)

    @classmethod
    def _of_echelon(
        cls, upper: Array, independent: Array, columns: Array, scale: Array, free: Array
    ) -> "Cholesky":
        kept = columns[independent]
        aliased = np.flatnonzero(free & (np.bincount(kept, minlength=len(free)) == 0))
        null = np.zeros((len(free), len(aliased)))
        null[aliased, np.arange(len(aliased))] = 1.0
        if len(kept) < len(columns):
            dependent = np.delete(np.arange(len(columns)), independent)
            upper, rest = np.asfortranarray(upper[:, independent]), upper[:, dependent]
            slopes = scipy.linalg.solve_triangular(upper, rest)
            slopes = slopes * scale[independent, None] / scale[dependent]
            null[np.ix_(kept, np.searchsorted(aliased, columns[dependent]))] = -slopes
        return cls(kept, scale[independent], np.asfortranarray(upper), aliased, null)

    def solve(self, right: Array) -> Array:
        """For one right-hand side, or for each column of a matrix."""
        scale = self.scale.reshape(-1, *[1] * (right.ndim - 1))
        solution = np.zeros(right.shape)
        if len(self.kept):
            scaled = scale * right[self.kept]
            if right.ndim == 1:  # LAPACK's solver would first copy the triangle
                solve = functools.partial(scipy.linalg.blas.dtrsv, self.upper)
                scaled = solve(solve(scaled, trans=1))
            else:
                scaled, _ = scipy.linalg.lapack.dpotrs(self.upper, scaled)
            solution[self.kept] = scale * scaled
        return solution


def _within_noise(upper: Array, noise: Array) -> bool:
    if not noise.any():
        return False
    inverse, singular = scipy.linalg.lapack.dtrtri(upper)
    return bool(singular) or not (np.einsum("ij,ij,i->j", inverse, inverse, noise**2) < 1).all()


class _Pivots:
    """The columns that are kept so far, and the inverse of their triangle."""

    def __init__(self, noise: Array) -> None:
        self.columns: list[int] = []
        self._noise, self._inverse = noise, np.zeros((len(noise), len(noise)))

    def admit(self, column: int, above: Array, pivot: float) -> bool:
        """A column inherits the noise of those that explain it, as end - start does of both."""
        rank = len(self.columns)
        null = np.append(-self._inverse[:rank, :rank] @ above, 1.0)
        if abs(pivot) <= np.linalg.norm(null * self._noise[[*self.columns, column]]):
            return False
        self._inverse[: rank + 1, rank] = null / pivot
        self.columns.append(column)
        return True


def _eliminate(matrix: Array, noise: Array) -> tuple[Array, Array]:
    """Cholesky's method without pivoting, in which an aliased column gets no row."""
    upper, pivots = np.zeros_like(matrix), _Pivots(noise)
    for j in range(len(matrix)):
        done = upper[: len(pivots.columns)]
        residual = matrix[j, j:] - done[:, j] @ done[:, j:]
        pivot = np.sqrt(max(residual[0], 0.0))
        if pivots.admit(j, done[:, j], pivot):
            upper[len(done), j:] = residual / pivot
    return upper[: len(pivots.columns)], np.array(pivots.columns, int)


def _reflect(upper: Array) -> tuple[Array, Array]:
    """The same for a triangular root whose columns have noise 1, by Householder's reflections."""
    pivots = _Pivots(np.ones(len(upper)))
    for j in range(len(upper)):
        rank = len(pivots.columns)
        below = upper[rank : j + 1, j:]
        normal = below[:, 0].copy()
        pivot = -np.copysign(np.linalg.norm(normal), normal[0])
        if pivots.admit(j, upper[:rank, j], pivot):
            normal[0] -= pivot
            below -= np.outer(2 * normal / (normal @ normal), normal @ below)
        upper[len(pivots.columns) : j + 1, j] = 0.0
    return upper[: len(pivots.columns)], np.array(pivots.columns, int)
