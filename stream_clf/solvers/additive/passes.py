"""The coefficients of all rows, where they are more than the sample.

Most passes sum only the gradient, and the Hessian is the sample's. Where that makes slow progress,
as at a sharp boundary, a pass sums the true one.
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
from stream_clf.solvers.additive.hessian import Hessian, Scope, sum_hessian
from stream_clf.solvers.additive.quasi_newton import QuasiNewton
from stream_clf.solvers.additive.sample import tiles_of
from stream_clf.stats.moments import ratio

HESSIANS_IN_A_PASS = 2
_MOST_TERMS = 40  # for a Hessian, whose cost over that of a gradient grows with them
_LONGEST_STEP = 16  # of one row, in log odds
_DAMPING = 0.01  # of a Hessian whose step has failed
_EARLY_PASSES = 3  # which revise the diagonal and the variances of levels
_LEAST_PROGRESS = 4  # the factor by which each step must shrink the promised decrease

Measurement = tuple[LossSums, Hessian | None]
Measured = list[Measurement]


class Request(NamedTuple):
    """A class, its tables, and the scope of its Hessian if that is wanted."""

    positive: int
    values: Array
    scope: Scope | None


@dataclass(frozen=True)
class LossSumming:
    """The reducer. `unit` is the weight of one observation."""

    values_of: Callable[[Rows], Array]
    design: Design
    unit: float
    requests: Sequence[Request] = ()
    with_diagonal: bool = True

    def start(self) -> Measured:
        nothing = np.zeros(self.design.size)

        def no_hessian(scope: Scope) -> Hessian:
            size = len(scope.core)
            return Hessian(scope, np.zeros((size, size)), np.zeros(size), nothing)

        return [
            (LossSums(0.0, nothing, nothing), None if scope is None else no_hessian(scope))
            for *_, scope in self.requests
        ]

    def add(self, summary: Measured, chunk: Chunk) -> Measured:
        tables = self.design.tables
        for tile in tiles_of(chunk, len(tables.axes) // 2):
            rows = tables.locate(self.values_of(tile.rows))
            for number, request in enumerate(self.requests):
                raise_if_abandoned()
                summary[number] = merge(summary[number], self._measure(tile, rows, request))
        return summary

    def _measure(self, tile: Chunk, rows: Located, request: Request) -> Measurement:
        design, weights = self.design, tile.row_weights / self.unit
        positive, values, scope = request
        scores = design.tables.effects(rows, values)
        loss, residuals, curvatures = logistic_terms(scores, tile.labels == positive, weights)
        if not self.with_diagonal:
            return design.sums(rows, loss, residuals, None), None
        # A surely wrong row has a slope but no curvature, so it would ask for an endless step.
        curvatures = np.maximum(curvatures, ratio(residuals**2, weights) / _LONGEST_STEP)
        sums = design.sums(rows, loss, residuals, curvatures)
        if scope is None:
            return sums, None
        alone = TaskThreads(1)
        return sums, sum_hessian(design, scope, rows, weights, curvatures, sums.diagonal, alone)


class ClassDescent:
    """One class's solver between passes. To halve the memory, it holds only one large matrix.

    In the early passes that is the `hessian`, which is factored anew with each diagonal. Later it
    is the solver's factor, until a fresh Hessian replaces that.
    """

    def __init__(self, solver: QuasiNewton, hessian: Hessian, design_effects: Array) -> None:
        self.solver, self.scope, self.design_effects = solver, hessian.scope, design_effects
        self.hessian: Hessian | None = hessian
        self.is_slow = False

    def advance(self, iteration: int, sums: LossSums, fresh: Hessian | None) -> None:
        """Set the next trial, given what a pass measured at the last one."""
        solver, promised = self.solver, self.solver.promised
        if not sums.diagonal.any():  # it was not summed
            sums = sums._replace(diagonal=solver.sums.diagonal)
        if iteration == 0:  # the sample's sums give way to those of all rows
            solver.start(sums, self.scope.core)
        elif solver.accept(sums):
            if fresh:
                self.hessian = fresh
                solver.history.clear()
        elif self.hessian and not self.hessian.damping:  # it is too flat where it has few rows
            self.hessian, promised = replace(self.hessian, damping=_DAMPING), 0
        else:  # the next trial is the solver's shorter step
            self.is_slow = True
            return
        self.factor()
        solver.propose()
        self.is_slow = _LEAST_PROGRESS * solver.promised > promised
        if iteration < _EARLY_PASSES:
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
    n_served = HESSIANS_IN_A_PASS if len(design.bases) <= _MOST_TERMS else 0
    for iteration in range(max_iter):
        left = {k: own for k, own in descents.items() if not own.solver.converged}
        if not left:
            return iteration
        served = [k for k, own in left.items() if own.is_slow][:n_served]
        requests = [
            Request(k, design.expand(own.solver.trial), own.scope if k in served else None)
            for k, own in left.items()
        ]
        with_diagonal = iteration < _EARLY_PASSES or bool(served)
        reducer = replace(summing, requests=requests, with_diagonal=with_diagonal)
        measured = yield Pass(reducer, "gradient")
        # The objective is that of all classes, or one with little loss would be polished for long.
        total = sum(own.solver.sums.loss for own in descents.values())
        for own in left.values():
            own.solver.other_losses = total - own.solver.sums.loss
            own.advance(iteration, *measured.pop(0))
    return max_iter
