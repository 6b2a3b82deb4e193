"""The Hessian of the loss: a matrix among the coefficients that matter, and else a diagonal."""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stream_clf.engine.threads import TaskThreads
from stream_clf.kernels.additive import Located, add_products, expand_rows
from stream_clf.kernels.rows import Array
from stream_clf.solvers.additive.design import Design
from stream_clf.solvers.additive.tables import Tables, consecutive_runs
from stream_clf.stats.moments import ratio

MOST_CORE_LEVELS = 1200  # since factoring takes cubic time
_TILE_VALUES = 2**20
_LEAST_CURVATURE = 0.01  # of a row in the matrix, as a share of the typical one
_COVERED = 1.5  # a matrix serves rows with up to this much more curvature
_FLOPS_A_CALL, _FLOPS_A_ROW = 2e6, 400  # what BLAS would do in the time that a block takes


class Scope(NamedTuple):
    """The `core` coefficients are in a Hessian's matrix, and rows with over this p (1 - p)."""

    core: Array
    least_slope: float


@dataclass(frozen=True)
class Hessian:
    """The `matrix` of the `core` coefficients, from rows whose `Design.diagonal` was `summed`.

    The `diagonal` may be of more rows, since it is cheap to sum. What the matrix cannot cover,
    such as a value that its rows lacked, is taken to be uncorrelated.
    """

    scope: Scope
    matrix: Array
    summed: Array
    diagonal: Array
    damping: float = 0.0  # the least share of the diagonal that counts as uncovered

    @property
    def core(self) -> Array:
        return self.scope.core

    @functools.cached_property
    def uncovered(self) -> Array:
        uncovered = self.diagonal.copy()
        uncovered[self.core] -= _COVERED * self.summed
        return np.maximum(uncovered, self.damping * self.diagonal)

    def merge(self, other: "Hessian") -> "Hessian":
        sums = self.matrix + other.matrix, self.summed + other.summed
        return Hessian(self.scope, *sums, self.diagonal + other.diagonal)

    def times(self, vector: Array) -> Array:
        product: Array = self.uncovered * vector
        product[self.core] += self.matrix @ vector[self.core]
        return product


def choose_scope(design: Design, information: Array, weights: Array, curvatures: Array) -> Scope:
    """The coefficients with any information, but of the levels only those with the most.

    Rows that are classified with certainty add next to nothing, and most rows may be such.
    """
    in_core, levels = information > 0, np.flatnonzero(design.levels)
    if len(levels) > MOST_CORE_LEVELS:
        in_core[levels] &= information[levels] > np.sort(information[levels])[-MOST_CORE_LEVELS]
    slopes = ratio(curvatures, weights)
    typical = slopes @ curvatures / (curvatures.sum() or 1)
    return Scope(np.flatnonzero(in_core), _LEAST_CURVATURE * typical)


def flops_a_row(n_terms: int, n_coefficients: int) -> float:
    return min(n_terms**2 / 2 * _FLOPS_A_ROW, n_coefficients**2)


def sum_hessian(
    design: Design,
    scope: Scope,
    rows: Located,
    weights: Array,
    curvatures: Array,
    diagonal: Array,
    threads: TaskThreads,
) -> Hessian:
    """`diagonal` is that of these curvatures."""
    kept = np.flatnonzero(curvatures > scope.least_slope * weights)
    rows, curvatures = rows.take(kept), curvatures[kept]
    terms = _CoreTerms.of(design, np.isin(np.arange(design.size), scope.core), rows)
    summed = design.diagonal(rows, curvatures)[scope.core]
    return Hessian(scope, terms.sum_products(curvatures, threads), summed, diagonal)


@dataclass(frozen=True)
class _CoreTerms:
    """The terms with coefficients in the core, and the functions of those. None is for levels."""

    tables: Tables
    rows: Located
    functions: list[Array | None]
    sizes: list[int]

    @classmethod
    def of(cls, design: Design, in_core: Array, rows: Located) -> "_CoreTerms":
        """Levels get a further axis, on which those outside the core share cell 0."""
        axes, terms, functions, sizes = list(design.tables.axes), [], [], []
        cells, fractions = (list(part[:-1]) for part in rows)
        for term, basis, run in zip(design.tables.terms, design.bases, design.runs, strict=True):
            own = in_core[run]
            if not own.any():
                continue
            if basis.matrix is None:
                axes.append(replace(axes[term[0]], knots=np.flatnonzero(own)))
                cells.append((own.cumsum(dtype=np.uint32) * own)[cells[term[0]]])
                fractions.append(rows.fractions[-1])
            terms.append((len(axes) - 1,) if basis.matrix is None else term)
            functions.append(None if basis.matrix is None else basis.matrix.compress(own, axis=1))
            sizes.append(int(own.sum()))
        rows = Located(
            np.array([*cells, rows.cells[-1]]), np.array([*fractions, rows.fractions[-1]])
        )
        return cls(Tables(axes, terms), rows, functions, sizes)

    def sum_products(self, curvatures: Array, threads: TaskThreads) -> Array:
        """By whichever way takes fewer operations. The two differ only in rounding."""
        n_rows, size, n_blocks = len(curvatures), sum(self.sizes), len(self.sizes) ** 2 / 2
        projections = self.tables.size**2 * size / len(self.sizes)
        by_blocks = n_blocks * (_FLOPS_A_CALL + n_rows * _FLOPS_A_ROW) + projections
        way = self._sum_blocks if by_blocks < n_rows * size**2 else self._sum_expanded
        return way(curvatures, threads)

    def _sum_blocks(self, curvatures: Array, threads: TaskThreads) -> Array:
        """For few terms with many functions: sum over two tables at a time, and then project."""
        layout, runs = self.tables.layout.copy(), consecutive_runs(self.sizes)
        entries = [run.stop - run.start for run in self.tables.runs]
        matrix = np.zeros((sum(self.sizes),) * 2)

        def project(term: int, by_entry: Array) -> Array:
            functions = self.functions[term]
            return by_entry[1:] if functions is None else functions.T @ by_entry

        def fill(own: int) -> None:
            for other in range(own + 1):
                block = np.zeros((entries[own], entries[other]))
                pair = layout[own], layout[other]
                add_products(self.rows, *pair, curvatures, entries[other], block.ravel())
                block = project(other, project(own, block).T)
                matrix[runs[other], runs[own]], matrix[runs[own], runs[other]] = block, block.T

        threads.map(fill, range(len(runs))[::-1])
        return matrix

    def _sum_expanded(self, curvatures: Array, threads: TaskThreads) -> Array:
        """For many terms with few functions, or few rows: evaluate the functions, and use BLAS."""
        functions = [
            np.eye(size + 1, size, -1) if own is None else own
            for own, size in zip(self.functions, self.sizes, strict=True)
        ]
        layout, runs = self.tables.layout.copy(), consecutive_runs(self.sizes)
        size = sum(self.sizes)
        matrix, step = np.zeros((size, size)), _TILE_VALUES // size

        def multiply(start: int) -> Array:
            roots = np.sqrt(curvatures[start : start + step])
            tile = np.empty((len(roots), size))
            for term, own, run in zip(layout, functions, runs, strict=True):
                expand_rows(self.rows, start, term, own, roots, run.start, tile)
            return np.asarray(tile.T @ tile)

        starts = range(0, len(curvatures), step)
        for first in range(0, len(starts), 2):  # two at a time, to bound the memory
            for product in threads.map(multiply, starts[first : first + 2]):
                matrix += product
        return matrix
