"""The coefficients of all rows, at the smoothness that the sample gave.

Most passes sum only the gradient. The Hessian is the sample's, which BFGS corrects as passes go.
Where that makes slow progress, as with rare levels or sharp boundaries, a pass sums the true one.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy

from stream_clf.chunk import Chunk, frozen, sliced_rows
from stream_clf.engine.plan import Plan
from stream_clf.engine.threads import TaskThreads
from stream_clf.kernels.additive import Located
from stream_clf.kernels.rows import Array, Rows
from stream_clf.solvers.additive.design import Design, logistic_terms
from stream_clf.solvers.additive.posterior import Posterior, informed_by

HESSIANS_IN_A_PASS = 2
_LEAST_PROGRESS = 4  # the factor by which each step must shrink the promised decrease


def tile_rows(n_inputs: int) -> int:
    return 2**20 // n_inputs


class LossSums(NamedTuple):
    """For each problem: the loss, its negative gradient, and its Hessian or None."""

    losses: Array
    descents: Array
    hessians: list[Array | None]


@dataclass(frozen=True)
class LossSumming:
    """The reducer. Each problem has a class, its tables, and whether its Hessian is wanted."""

    values_of: Callable[[Rows], Array]
    design: Design
    problems: Sequence[tuple[int, Array, bool]]

    def start(self) -> LossSums:
        n, size = len(self.problems), self.design.size
        hessians = [np.zeros((size, size)) if wanted else None for *_, wanted in self.problems]
        return LossSums(np.zeros(n), np.zeros((n, size)), hessians)

    def add(self, summary: LossSums, chunk: Chunk) -> LossSums:
        step = tile_rows(len(self.design.tables.axes) // 2)
        for start in range(0, chunk.n_rows, step):
            run = slice(start, start + step)
            values = self.values_of(frozen(sliced_rows(chunk.rows, start, run.stop)))
            self.add_located(
                summary,
                self.design.tables.locate(values),
                chunk.labels[run],
                chunk.row_weights[run],
            )
        return summary

    def add_located(
        self, summary: LossSums, rows: Located, targets: Array, weights: Array
    ) -> LossSums:
        design, tables = self.design, self.design.tables
        for number, (positive, values, _) in enumerate(self.problems):
            scores = tables.effects(rows, values)
            loss, residuals, curvatures = logistic_terms(scores, targets == positive, weights)
            summary.losses[number] += loss
            summary.descents[number] += design.project(tables.sums(rows, residuals))
            if (hessian := summary.hessians[number]) is not None:
                design.add_hessian(rows, curvatures, TaskThreads(1), hessian)
        return summary


@dataclass
class QuasiNewton:
    """The problem of one class. `trial` is to be measured next, and `point` is the best so far."""

    positive: int
    design: Design
    variances: Array
    hessian: Array
    trial: Array
    tol: float
    converged: bool = False
    wants_hessian: bool = False
    point: Array = field(init=False)
    _descent: Array = field(init=False)
    _objective: float = np.inf
    _promised: float = np.inf

    def advance(self, loss: float, descent: Array, hessian: Array | None) -> None:
        """Accept or reject the trial, given the sums there, and choose the next one."""
        objective = loss + self.trial**2 @ (0.5 / self.variances)
        if objective > self._objective:
            # The minimum of the parabola through the promised decrease and this loss.
            length = max(self._promised / (objective - self._objective + 2 * self._promised), 0.1)
            self.trial = self.point + length * (self.trial - self.point)
            self._promised *= length
            self.converged, self.wants_hessian = self._promised <= self.tol * self._objective, True
            return
        if hessian is not None:
            self.hessian = hessian
        elif self._objective < np.inf:
            self._update_hessian(self.trial - self.point, self._descent - descent)
        self.point, self._descent, self._objective = self.trial, descent, objective
        self.trial = self.posterior().mode(descent + self.hessian @ self.point)
        step, earlier = self.trial - self.point, self._promised
        self._promised = (step @ self.hessian @ step + step**2 @ (1 / self.variances)) / 2
        self.converged = self._promised <= self.tol * objective
        self.wants_hessian = _LEAST_PROGRESS * self._promised > earlier

    def _update_hessian(self, step: Array, change: Array) -> None:
        expected = self.hessian @ step
        if min(step @ change, step @ expected) > 0:
            for vector, sign in (change, 1), (expected, -1):
                scipy.linalg.blas.dger(
                    sign / (step @ vector), vector, vector, a=self.hessian.T, overwrite_a=1
                )

    @property
    def result(self) -> Array:
        return self.trial if self.converged else self.point

    @functools.cached_property
    def _informed(self) -> Array:
        """The coefficients that may move, which include all levels: the sample may lack some.

        They are chosen once, or else the objective would change.
        """
        design = self.design
        levels = np.repeat(
            [b.matrix is None for b in design.bases], [len(b.bounded) for b in design.bases]
        )
        return np.asarray(informed_by(self.hessian, self.variances) | (self.trial != 0) | levels)

    def posterior(self) -> Posterior:
        return Posterior.of(self.hessian, self.variances, self.design.bounded, self._informed)


def converge(
    problems: Sequence[QuasiNewton],
    measure: Callable[[list[tuple[int, Array, bool]]], Plan[LossSums]],
    max_iter: int,
) -> Plan[int]:
    """Returns the number of measurements. `measure` takes the `problems` of a `LossSumming`."""
    for iteration in range(max_iter):
        if not (left := [problem for problem in problems if not problem.converged]):
            return iteration
        served = [p.positive for p in left if p.wants_hessian][:HESSIANS_IN_A_PASS]
        sums = yield from measure(
            [(p.positive, p.design.expand(p.trial), p.positive in served) for p in left]
        )
        for number, problem in enumerate(left):
            problem.advance(sums.losses[number], sums.descents[number], sums.hessians[number])
        del sums
    return max_iter
