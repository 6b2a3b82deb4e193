"""From coefficients to tables and back: the scores, the gradient and the Hessian of rows."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from stream_clf.kernels.additive import Located
from stream_clf.kernels.rows import Array
from stream_clf.solvers.additive.basis import Basis
from stream_clf.solvers.additive.tables import Tables, consecutive_runs


def logistic_terms(scores: Array, positive: Array, weights: Array) -> tuple[float, Array, Array]:
    """The loss, and each row's residual and curvature."""
    loss = weights @ np.logaddexp(0, np.where(positive, -scores, scores))
    p = scipy.special.expit(scores)
    return float(loss), weights * (positive - p), weights * p * (1 - p)


class LossSums(NamedTuple):
    """The loss, its negative gradient, and a bound on the diagonal of its Hessian.

    That is as if a row lay on the knots around it: exact for levels, and otherwise too large.
    """

    loss: float
    descent: Array
    diagonal: Array


@dataclass(frozen=True)
class Design:
    """The first term is the intercept, on an axis with one cell."""

    tables: Tables
    bases: Sequence[Basis]

    @functools.cached_property
    def runs(self) -> list[slice]:
        """Each term's coefficients."""
        return consecutive_runs(len(basis.bounded) for basis in self.bases)

    @property
    def size(self) -> int:
        return self.runs[-1].stop  # type: ignore[no-any-return]

    @functools.cached_property
    def components(self) -> scipy.sparse.csr_array:
        blocks = [scipy.sparse.coo_array(basis.components) for basis in self.bases]
        return scipy.sparse.block_diag(blocks, "csr")

    @functools.cached_property
    def bounded(self) -> Array:
        return np.concatenate([basis.bounded for basis in self.bases])

    @functools.cached_property
    def levels(self) -> Array:
        """Which coefficients are the effects of levels. The intercept is one."""
        return np.concatenate([np.full(len(b.bounded), b.matrix is None) for b in self.bases])

    def by_component(self, by_term: Sequence[float] | Array) -> Array:
        return np.repeat(by_term, [len(basis.components) for basis in self.bases])

    def expand(self, coefficients: Array) -> Array:
        """The tables that these coefficients give."""
        parts = zip(self.bases, self.runs, strict=True)
        return np.concatenate(
            [
                coefficients[run] if b.matrix is None else b.matrix @ coefficients[run]
                for b, run in parts
            ]
        )

    def project(self, tables: Array, power: int = 1) -> Array:
        """The transpose of `expand`, with each function raised to a power."""
        parts = zip(self.bases, self.tables.runs, strict=True)
        return np.concatenate(
            [tables[run] if b.matrix is None else tables[run] @ b.matrix**power for b, run in parts]
        )

    def scores(self, rows: Located, coefficients: Array) -> Array:
        return self.tables.effects(rows, self.expand(coefficients))
