"""The Hessian of the loss: a matrix among the coefficients that matter, and else a diagonal."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stream_clf.chunk import CHUNK_BYTES
from stream_clf.engine.threads import TaskThreads
from stream_clf.kernels.additive import Located, add_products, expand_rows
from stream_clf.kernels.rows import Array
from stream_clf.solvers.additive.design import Design
from stream_clf.solvers.additive.tables import Tables, consecutive_runs
from stream_clf.solvers.thresholds import SIDE_BY_SIDE

# Factoring takes cubic time. So curves, levels and surfaces each have this share of the core.
CORE_SHARE = 800  # coefficients
_COVERED = 1.5  # a matrix serves rows with up to this much more curvature
_FLOPS_A_CALL, _FLOPS_A_ROW = 2e6, 400  # what BLAS would do in the time that a block takes


class Hessian(NamedTuple):
    """The `matrix` of the `core` coefficients, from rows whose `LossSums.diagonal` was `summed`.

    It is used with a diagonal that may be of more rows, since that is cheap to sum. What the matrix
    cannot cover, such as a value that its rows lacked, is taken to be uncorrelated.
    """

    core: Array
    matrix: Array
    summed: Array
    damping: float = 0.0  # the least share of the diagonal that counts as uncovered

    def uncovered(self, diagonal: Array) -> Array:
        uncovered = diagonal.copy()
        uncovered[self.core] -= _COVERED * self.summed
        return np.maximum(uncovered, self.damping * diagonal)

    def times(self, vector: Array, diagonal: Array) -> Array:
        product: Array = self.uncovered(diagonal) * vector
        product[self.core] += self.matrix @ vector[self.core]
        return product


def choose_core(design: Design, information: Array) -> Array:
    """The coefficients with any information, but of the levels only those with the most."""
    in_core, levels = information > 0, np.flatnonzero(design.levels)
    if len(levels) > CORE_SHARE:
        in_core[levels] &= information[levels] > np.sort(information[levels])[-CORE_SHARE]
    return np.flatnonzero(in_core)


def sum_hessian(
    design: Design, core: Array, rows: Located, curvatures: Array, threads: TaskThreads
) -> Hessian:
    terms = _CoreTerms.of(design, np.isin(np.arange(design.size), core), rows)
    summed = design.project(design.tables.sums(rows, curvatures), 2)[core]
    return Hessian(core, terms.sum_products(curvatures, threads), summed)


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
        matrix, step = np.zeros((size, size)), CHUNK_BYTES // (8 * size)

        def multiply(start: int) -> Array:
            roots = np.sqrt(curvatures[start : start + step])
            tile = np.empty((len(roots), size))
            for term, own, run in zip(layout, functions, runs, strict=True):
                expand_rows(self.rows, start, term, own, roots, run.start, tile)
            return np.asarray(tile.T @ tile)

        starts = range(0, len(curvatures), step)
        for first in range(0, len(starts), SIDE_BY_SIDE):
            for product in threads.map(multiply, starts[first : first + SIDE_BY_SIDE]):
                matrix += product
        return matrix
