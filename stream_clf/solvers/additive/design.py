"""From coefficients to tables and back: the scores, the gradient and the Hessian of rows."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from stream_clf.engine.threads import TaskThreads
from stream_clf.kernels.additive import Located, add_products
from stream_clf.kernels.rows import Array
from stream_clf.solvers.additive.basis import Basis
from stream_clf.solvers.additive.tables import Tables, consecutive_runs


def logistic_terms(scores: Array, positive: Array, weights: Array) -> tuple[float, Array, Array]:
    """The loss, and each row's residual and curvature."""
    loss = weights @ np.logaddexp(0, np.where(positive, -scores, scores))
    p = scipy.special.expit(scores)
    return float(loss), weights * (positive - p), weights * p * (1 - p)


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
    def components(self) -> Array:
        return np.asarray(scipy.linalg.block_diag(*(basis.components for basis in self.bases)))

    @functools.cached_property
    def bounded(self) -> Array:
        return np.concatenate([basis.bounded for basis in self.bases])

    def expand(self, coefficients: Array) -> Array:
        """The tables that these coefficients give."""
        parts = zip(self.bases, self.runs, strict=True)
        return np.concatenate(
            [
                coefficients[run] if b.matrix is None else b.matrix @ coefficients[run]
                for b, run in parts
            ]
        )

    def project(self, tables: Array) -> Array:
        """The transpose of `expand`."""
        return np.concatenate(
            [self._projected(t, tables[run]) for t, run in enumerate(self.tables.runs)]
        )

    def _projected(self, term: int, by_entry: Array) -> Array:
        matrix = self.bases[term].matrix
        return by_entry if matrix is None else matrix.T @ by_entry

    def add_hessian(
        self, rows: Located, curvatures: Array, threads: TaskThreads, hessian: Array
    ) -> Array:
        """Each block is summed over two tables, which stay in cache, and then projected."""
        layout = self.tables.layout.copy()
        sizes = [run.stop - run.start for run in self.tables.runs]

        def fill(own: int) -> None:
            for other in range(own + 1):
                block = np.zeros((sizes[own], sizes[other]))
                add_products(
                    rows, layout[own], layout[other], curvatures, sizes[other], block.ravel()
                )
                block = self._projected(other, self._projected(own, block).T)
                hessian[self.runs[other], self.runs[own]] += block
                if other < own:
                    hessian[self.runs[own], self.runs[other]] += block.T

        threads.map(fill, range(len(sizes))[::-1])
        return hessian
