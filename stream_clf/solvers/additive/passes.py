"""The coefficients of all rows, where they are more than the sample.

Most passes sum only the gradient, and the Hessian is the sample's. Where that makes slow progress,
as at a sharp boundary, a pass sums the true one. It has even the surest rows, since they alone may
bound a step in some direction.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Pass, Plan, merge
from stream_clf.engine.threads import TaskThreads, raise_if_abandoned
from stream_clf.kernels.additive import Located
from stream_clf.kernels.rows import Array, Rows
from stream_clf.solvers.additive.design import Design, LossSums, logistic_terms
from stream_clf.solvers.additive.hessian import Hessian, sum_hessian
from stream_clf.solvers.additive.quasi_newton import HISTORY, SHRINK, UPDATES, QuasiNewton
from stream_clf.solvers.problems import SURE_SCORE
from stream_clf.solvers.smooth.row_terms import score_tiles
from stream_clf.solvers.thresholds import NEGLIGIBLE, SIDE_BY_SIDE
from stream_clf.stats.moments import ratio


class Request(NamedTuple):
    """A class, its tables, and the core of its Hessian if that is wanted."""

    positive: int
    values: Array
    core: Array | None


class Measured(NamedTuple):
    """A class's sums over each entry of the tables, and its Hessian's. What is not summed is 0."""

    loss: float = 0.0
    residuals: Array = np.zeros(())
    curvatures: Array = np.zeros(())
    matrix: Array = np.zeros(())
    summed: Array = np.zeros(())


@dataclass(frozen=True)
class LossSumming:
    """The reducer. `unit` is the weight of one observation."""

    values_of: Callable[[Rows], Array]
    design: Design
    unit: float
    requests: Sequence[Request] = ()
    with_diagonal: bool = True

    def start(self) -> list[Measured]:
        return [Measured() for _ in self.requests]

    def add(self, summary: list[Measured], chunk: Chunk) -> list[Measured]:
        tables = self.design.tables
        for tile in score_tiles(chunk, len(tables.axes) // 2):  # an input has two axes
            rows = tables.locate(self.values_of(tile.rows))
            for number, request in enumerate(self.requests):
                raise_if_abandoned()
                summary[number] = merge(summary[number], self._measure(tile, rows, request))
        return summary

    def _measure(self, tile: Chunk, rows: Located, request: Request) -> Measured:
        tables, weights = self.design.tables, tile.row_weights / self.unit
        positive, values, core = request
        scores = tables.effects(rows, values)
        loss, residuals, curvatures = logistic_terms(scores, tile.labels == positive, weights)
        found = Measured(loss, tables.sums(rows, residuals))
        if not self.with_diagonal:
            return found
        # A surely wrong row has a slope but no curvature, so it would ask for an endless step.
        curvatures = np.maximum(curvatures, ratio(residuals**2, weights) / SURE_SCORE)
        found = found._replace(curvatures=tables.sums(rows, curvatures))
        if core is None:
            return found
        hessian = sum_hessian(self.design, core, rows, curvatures, TaskThreads(1))
        return found._replace(matrix=hessian.matrix, summed=hessian.summed)


class ClassDescent:
    """One class's solver between passes. To halve the memory, it holds only one large matrix.

    The early passes revise the diagonal and the variances of levels, so then that is the `hessian`,
    which is factored anew. Later it is the solver's factor, until a fresh Hessian replaces that.
    """

    def __init__(self, solver: QuasiNewton, hessian: Hessian, design_effects: Array) -> None:
        self.solver, self.core, self.design_effects = solver, hessian.core, design_effects
        self.hessian: Hessian | None = hessian
        self.is_slow = False

    def advance(self, iteration: int, found: Measured) -> None:
        """Set the next trial, given what a pass measured at the last one."""
        solver, promised, design = self.solver, self.solver.promised, self.solver.design
        diagonal = solver.sums.diagonal
        if found.curvatures.ndim:
            diagonal = design.project(found.curvatures, 2)
        sums = LossSums(found.loss, design.project(found.residuals), diagonal)
        if iteration == 0:  # the sample's sums give way to those of all rows
            solver.start(sums, self.core)
        elif solver.accept(sums):
            if found.matrix.ndim:
                self.hessian = Hessian(self.core, found.matrix, found.summed)
                solver.history.clear()
        elif self.hessian and not self.hessian.damping:  # it is too flat where it has few rows
            self.hessian, promised = self.hessian._replace(damping=NEGLIGIBLE), 0
        else:  # the next trial is the solver's shorter step
            self.is_slow = True
            return
        self.factor()
        solver.propose()
        self.is_slow = solver.promised > SHRINK * promised
        if iteration < UPDATES:
            solver.widen_levels(self.design_effects)
            del solver.posterior
        else:
            self.hessian = None

    def factor(self) -> None:
        if self.hessian:
            self.solver.factor(self.hessian)


def converge(descents: dict[int, ClassDescent], summing: LossSumming, max_iter: int) -> Plan[int]:
    """The classes share passes. Returns the number of those."""
    design = summing.design
    # A Hessian costs a gradient for every two terms, and may cost as much as a whole history.
    n_served = SIDE_BY_SIDE if len(design.bases) / 2 <= HISTORY else 0
    for iteration in range(max_iter):
        left = {k: own for k, own in descents.items() if not own.solver.converged}
        if not left:
            return iteration
        served = [k for k, own in left.items() if own.is_slow][:n_served]
        requests = [
            Request(k, design.expand(own.solver.trial), own.core if k in served else None)
            for k, own in left.items()
        ]
        with_diagonal = iteration < UPDATES or bool(served)
        reducer = replace(summing, requests=requests, with_diagonal=with_diagonal)
        measured = yield Pass(reducer, "gradient")
        # The objective is that of all classes, or one with little loss would be polished for long.
        total = sum(own.solver.sums.loss for own in descents.values())
        for own in left.values():
            own.solver.other_losses = total - own.solver.sums.loss
            own.advance(iteration, measured.pop(0))
    return max_iter
