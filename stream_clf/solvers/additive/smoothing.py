"""One binary problem on rows in memory, with the smoothness of each term from its evidence."""

import functools
from typing import NamedTuple

import numpy as np

from stream_clf.engine.threads import TaskThreads
from stream_clf.kernels.additive import Located
from stream_clf.kernels.rows import Array
from stream_clf.solvers.additive.design import Design, LossSums, logistic_terms
from stream_clf.solvers.additive.hessian import Hessian, choose_core, sum_hessian
from stream_clf.solvers.additive.quasi_newton import QuasiNewton, information_of, prior_variances
from stream_clf.solvers.thresholds import LEAST_GAIN, NEGLIGIBLE, PATIENCE
from stream_clf.stats.moments import ratio


class SampleFit(NamedTuple):
    """The coefficients on the sample, and the sizes of the prior's components."""

    coefficients: Array
    sizes: Array


class SampleProblem(NamedTuple):
    design: Design
    rows: Located
    positive: Array
    weights: Array
    threads: TaskThreads

    def terms(self, coefficients: Array) -> tuple[float, Array, Array]:
        scores = self.design.scores(self.rows, coefficients)
        return logistic_terms(scores, self.positive, self.weights)

    def sums(self, loss: float, residuals: Array, curvatures: Array) -> LossSums:
        design = self.design
        by_entry = functools.partial(design.tables.sums, self.rows)
        descent, diagonal = self.threads.map(by_entry, [residuals, curvatures])
        return LossSums(loss, design.project(descent), design.project(diagonal, 2))

    def newton(self, estimate: SampleFit, tol: float) -> tuple[QuasiNewton, Hessian]:
        """A solver that starts at the estimate, and the Hessian there."""
        design, (point, sizes) = self.design, estimate
        loss, residuals, curvatures = self.terms(point)
        sums = self.sums(loss, residuals, curvatures)
        information = information_of(prior_variances(design, sizes), sums.diagonal)
        information += (point != 0) & ~design.levels
        core = choose_core(design, information)
        # Rows that are classified with certainty add next to nothing, and most rows may be such.
        slopes = ratio(curvatures, self.weights)
        typical = slopes @ curvatures / (curvatures.sum() or 1)
        unsure = np.flatnonzero(slopes > NEGLIGIBLE * typical)
        rows = self.rows.take(unsure)
        solver = QuasiNewton(design, sizes, point, tol)
        solver.start(sums, core)
        return solver, sum_hessian(design, core, rows, curvatures[unsure], self.threads)

    def descend(self, solver: QuasiNewton, most_steps: int) -> int:
        """Returns the number of steps."""
        for n_steps in range(1, most_steps + 1):
            if solver.accept(self.sums(*self.terms(solver.trial))):
                solver.propose()
            if solver.converged:
                return n_steps
        return most_steps

    def smooth(self, earlier: SampleFit | None, effects: Array) -> SampleFit:
        """A round updates the sizes, and then the coefficients. `earlier` may have fewer terms."""
        estimate = self._start(earlier, effects)
        for _ in range(PATIENCE):
            solver, hessian = self.newton(estimate, LEAST_GAIN)
            before = solver.sums.loss
            solver.smooth(hessian, effects)
            self.descend(solver, PATIENCE)
            estimate, loss = SampleFit(solver.point, solver.sizes), solver.sums.loss
            del solver, hessian  # before the next ones are made
            if abs(before - loss) <= 2 * LEAST_GAIN * loss:
                break
        return estimate

    def _start(self, earlier: SampleFit | None, effects: Array) -> SampleFit:
        """New components begin at an equal share of a variance of 1 for the scores."""
        design = self.design
        point, sizes = np.zeros(design.size), 1 / design.by_component(effects * len(effects))
        if earlier:
            point[: len(earlier.coefficients)] = earlier.coefficients
            sizes[: len(earlier.sizes)] = earlier.sizes
        else:  # at even odds a rare class shows no effect, and all would be shrunk
            own, rest = (self.weights[side].sum() + 1 for side in (self.positive, ~self.positive))
            point[0] = np.log(own / rest)
        return SampleFit(point, sizes)
