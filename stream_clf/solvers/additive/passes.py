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


def converge(
    solvers: dict[int, QuasiNewton],
    design_effects: dict[int, Array],
    summing: LossSumming,
    max_iter: int,
) -> Plan[int]:
    """The solvers of the classes share passes. Returns the number of those."""
    slow: list[int] = []
    n_served = HESSIANS_IN_A_PASS if len(summing.design.bases) <= _MOST_TERMS else 0
    for iteration in range(max_iter):
        left = {k: solver for k, solver in solvers.items() if not solver.converged}
        if not left:
            return iteration
        served = [k for k in slow if k in left][:n_served]
        requests = [
            Request(
                k, solver.design.expand(solver.trial), solver.hessian.scope if k in served else None
            )
            for k, solver in left.items()
        ]
        is_early = iteration < _EARLY_PASSES
        with_diagonal = is_early or bool(served)
        measured = yield Pass(
            replace(summing, requests=requests, with_diagonal=with_diagonal), "gradient"
        )
        slow = []
        for k, solver in left.items():
            (sums, hessian), promised = measured.pop(0), solver.promised
            sums = sums if with_diagonal else sums._replace(diagonal=solver.sums.diagonal)
            if iteration == 0:
                solver.sums = sums
            elif not solver.accept(sums):
                hessian, promised = None, 0
                if not solver.damp():
                    slow.append(k)
                    continue
            solver.factor(hessian)
            solver.propose()
            if is_early:
                solver.widen_levels(design_effects[k])
            solver.keep_one_matrix(factored=not is_early)
            if _LEAST_PROGRESS * solver.promised > promised:
                slow.append(k)
    return max_iter
