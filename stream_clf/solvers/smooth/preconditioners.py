"""Cheap inverses of an approximate Hessian, which L-BFGS then corrects."""

from dataclasses import dataclass

import numpy as np

from stream_clf.kernels.rows import Array
from stream_clf.solvers.cholesky import Cholesky


@dataclass(frozen=True)
class InverseDiagonal:
    """For each score, the inverse of D + total * mean mean^T, by Sherman and Morrison's formula.

    The second term matters without an intercept: rows that all point one way, as documents do,
    give the Hessian one eigenvalue far above its diagonal.
    """

    inverse: Array
    spike: Array | None

    @classmethod
    def of(cls, diagonal: Array, free: Array, mean: Array) -> "InverseDiagonal":
        usable = free[:, None] & (diagonal > 1e-300)
        inverse = np.divide(1.0, diagonal, out=np.zeros_like(diagonal), where=usable)
        if not mean.any():
            return cls(inverse, None)
        spike, total = inverse * np.append(0.0, mean)[:, None], diagonal[0]
        return cls(inverse, spike * np.sqrt(total / (1 + total * (mean @ spike[1:]))))

    def solve(self, right: Array) -> Array:
        solution: Array = self.inverse * right
        if self.spike is not None:
            solution -= self.spike * np.einsum("js,js->s", self.spike, right)
        return solution


@dataclass(frozen=True)
class InverseBlocks:
    """A factor for each score, or one for all."""

    factors: list[Cholesky]

    @classmethod
    def of(cls, blocks: Array, ridge: Array, damping: float, free: Array) -> "InverseBlocks":
        """Raises the diagonal of `blocks` in place, by `ridge` and by the share `damping`."""
        diagonals = np.einsum("sjj->sj", blocks)
        diagonals += ridge + damping * diagonals
        return cls([Cholesky.of(block, free, np.zeros(len(free))) for block in blocks])

    def solve(self, right: Array) -> Array:
        if len(self.factors) == 1:
            return self.factors[0].solve(right)
        return np.column_stack([f.solve(r) for f, r in zip(self.factors, right.T, strict=True)])
