"""One binary problem on rows in memory, with the smoothness of each term from its evidence."""

from typing import NamedTuple

import numpy as np

from stream_clf.engine.threads import TaskThreads
from stream_clf.kernels.additive import Located
from stream_clf.kernels.rows import Array
from stream_clf.solvers.additive.design import Design, LossSums, logistic_terms
from stream_clf.solvers.additive.hessian import Hessian, choose_scope, flops_a_row, sum_hessian
from stream_clf.solvers.additive.quasi_newton import QuasiNewton, information_of, prior_variances

_FIRST_SIZE = 0.03  # the variance that a component gives the scores
_MOST_ROUNDS, _MOST_STEPS = 8, 8  # Hessians, and steps with each
_MOST_WORK = 5e11  # the operations of those Hessians, which take a few seconds
_SETTLED = 2e-3  # the change of the loss in a round, as a share


class SampleFit(NamedTuple):
    """The coefficients on the sample, and the sizes of the prior's components."""

    coefficients: Array
    sizes: Array

    def extended(self, design: Design, effects: Array) -> "SampleFit":
        """The same fit, as a start for a design with more terms."""
        sizes = _FIRST_SIZE / design.by_component(effects)
        sizes[: len(self.sizes)] = self.sizes
        n_new = design.size - len(self.coefficients)
        return SampleFit(np.pad(self.coefficients, (0, n_new)), sizes)


NO_FIT = SampleFit(np.zeros(0), np.zeros(0))


class SampleProblem(NamedTuple):
    design: Design
    rows: Located
    positive: Array
    weights: Array
    threads: TaskThreads

    def terms(self, coefficients: Array) -> tuple[float, Array, Array]:
        scores = self.design.scores(self.rows, coefficients)
        return logistic_terms(scores, self.positive, self.weights)

    def sums(self, coefficients: Array) -> LossSums:
        return self.design.sums(self.rows, *self.terms(coefficients))

    def newton(self, estimate: SampleFit, tol: float) -> tuple[QuasiNewton, Hessian]:
        """A solver that starts at the estimate, and the Hessian there."""
        design, (point, sizes) = self.design, estimate
        loss, residuals, curvatures = self.terms(point)
        sums = design.sums(self.rows, loss, residuals, curvatures)
        information = information_of(prior_variances(design, sizes), sums.diagonal)
        information += (point != 0) & ~design.levels
        scope = choose_scope(design, information, self.weights, curvatures)
        hessian = sum_hessian(
            design, scope, self.rows, self.weights, curvatures, sums.diagonal, self.threads
        )
        solver = QuasiNewton(design, sizes, point, tol)
        solver.start(sums, scope.core)
        return solver, hessian

    def descend(self, solver: QuasiNewton, most_steps: int) -> int:
        """Returns the number of steps."""
        for n_steps in range(1, most_steps + 1):
            if solver.accept(self.sums(solver.trial)):
                solver.propose()
            if solver.converged:
                return n_steps
        return most_steps

    def smooth(self, estimate: SampleFit, effects: Array) -> SampleFit:
        """A round updates the sizes, and then the coefficients."""
        if estimate is NO_FIT:  # at even odds a rare class shows no effect, and all would be shrunk
            own, rest = (self.weights[side].sum() + 1 for side in (self.positive, ~self.positive))
            estimate = estimate._replace(coefficients=np.log([own / rest]))
        estimate = estimate.extended(self.design, effects)
        work = 0.0
        for _ in range(_MOST_ROUNDS):
            solver, hessian = self.newton(estimate, _SETTLED / 2)
            before = solver.sums.loss
            solver.smooth(hessian, effects)
            self.descend(solver, _MOST_STEPS)
            estimate, loss = SampleFit(solver.point, solver.sizes), solver.sums.loss
            work += len(self.weights) * flops_a_row(len(self.design.bases), len(hessian.core))
            del solver, hessian  # before the next ones are made
            if abs(before - loss) <= _SETTLED * loss or work > _MOST_WORK:
                break
        return estimate
