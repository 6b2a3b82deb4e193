"""Solving with a positive semi-definite matrix whose columns may be aliased."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.linalg import lapack

from stream_clf.kernels.rows import Array


@dataclass(frozen=True)
class Cholesky:
    """The factor of a matrix on the correlation scale, so that units do not matter.

    Only the `kept` rows and columns take part: solutions are 0 in the others.
    """

    # A column is aliased if the earlier ones explain all but this share of its variance.
    ALIASED: ClassVar[float] = 1e-11

    kept: Array
    scale: Array
    upper: Array

    @classmethod
    def of(cls, matrix: Array, free: Array, aliased: float | Array = ALIASED) -> "Cholesky":
        kept = np.flatnonzero(free & (matrix.diagonal() > 0))
        aliased = np.broadcast_to(aliased, len(matrix))[kept]
        scale = matrix.diagonal()[kept] ** -0.5
        correlation = matrix if len(kept) == len(matrix) else matrix[np.ix_(kept, kept)]
        correlation = correlation * scale * scale[:, None]
        upper, failed = lapack.dpotrf(correlation.T)
        if failed or (upper.diagonal() ** 2 <= aliased).any():
            upper, independent = _skipping_aliased(correlation, aliased)
            kept, scale = kept[independent], scale[independent]
        return cls(kept, scale, upper)

    def solve(self, right: Array) -> Array:
        """For one right-hand side, or for each column of a matrix."""
        scale = self.scale.reshape(-1, *[1] * (right.ndim - 1))
        solution = np.zeros(right.shape)
        if len(self.kept):
            solution[self.kept] = scale * lapack.dpotrs(self.upper, scale * right[self.kept])[0]
        return solution


def _skipping_aliased(matrix: Array, aliased: Array) -> tuple[Array, Array]:
    """Factor column by column, without pivoting: of two twins the later one is always left out."""
    upper = np.zeros_like(matrix)
    independent: list[int] = []
    for j in range(len(matrix)):
        done = upper[: len(independent)]
        residual = matrix[j, j:] - done[:, j] @ done[:, j:]
        if residual[0] > aliased[j]:
            upper[len(independent), j:] = residual / np.sqrt(residual[0])
            independent.append(j)
    return np.asfortranarray(upper[: len(independent), independent]), np.array(independent, int)
