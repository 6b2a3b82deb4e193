"""From the sample's fit of each class to its curves on all rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_clf.engine.plan import Plan
from stream_clf.engine.threads import TaskThreads
from stream_clf.kernels.rows import Array
from stream_clf.solvers.additive.design import Design
from stream_clf.solvers.additive.passes import ClassDescent, LossSumming, converge
from stream_clf.solvers.additive.quasi_newton import QuasiNewton
from stream_clf.solvers.additive.sample import StratifiedSample
from stream_clf.solvers.additive.smoothing import SampleFit, SampleProblem
from stream_clf.solvers.additive.structure import Structure
from stream_clf.solvers.thresholds import SIGNIFICANT


class Solution(NamedTuple):
    """The tables with means of 0 after the intercept, their errors, and each term's deviation."""

    values: Array
    errors: Array
    importances: Array
    n_iter: int
    converged: bool


@dataclass(frozen=True)
class Finishing:
    found: Structure
    sample: StratifiedSample
    tol: float
    max_iter: int

    def in_memory(self, threads: TaskThreads) -> list[Solution]:
        """For a sample that has all rows."""
        estimates = self.found.estimates
        inner = threads if len(estimates) == 1 else TaskThreads(1)

        def solve(positive: int) -> Solution:
            problem = self._problem(positive, inner)
            solver, hessian = problem.newton(estimates[positive], self.tol)
            solver.factor(hessian)
            solver.propose()
            n_iter = problem.descend(solver, self.max_iter)
            return _solution(solver, problem, self.found.design_effects[positive], n_iter)

        return threads.map(solve, list(estimates))

    def in_passes(self, summing: LossSumming, threads: TaskThreads) -> Plan[list[Solution]]:
        descents = {positive: self._start(positive, threads) for positive in self.found.estimates}
        n_iter = yield from converge(descents, summing, self.max_iter)
        solutions = []
        for positive in self.found.estimates:
            descent, problem = descents.pop(positive), self._problem(positive, threads)
            descent.factor()
            solutions.append(_solution(descent.solver, problem, descent.design_effects, n_iter))
        return solutions

    def _start(self, positive: int, threads: TaskThreads) -> ClassDescent:
        """The sample's fit, corrected for how the sample differs from all rows."""
        sample, design = self.sample, self.found.design
        problem = self._problem(positive, threads)
        start, sizes = self.found.estimates[positive]
        own, start = problem.positive, start.copy()
        if own.any() and not own.all():  # the classes were drawn at unequal rates
            for side, sign in (own, 1), (~own, -1):
                start[0] += sign * np.log(problem.weights[side].sum() / sample.weights[side].sum())
        # The sample has only a share of each row's companions in its group.
        in_sample = self.found.design_effects[positive]
        effects = 1 + (in_sample - 1) * sample.n_rows / len(own)
        sizes = np.maximum(sizes, _least_sizes(design) / sample.weights.sum())
        sizes *= design.by_component(in_sample / effects)
        return ClassDescent(*problem.newton(SampleFit(start, sizes), self.tol), effects)

    def _problem(self, positive: int, threads: TaskThreads) -> SampleProblem:
        own, weights = self.sample.targets == positive, self.sample.scaled_weights
        return SampleProblem(self.found.design, self.found.rows, own, weights, threads)


def _least_sizes(design: Design) -> Array:
    """All rows may show what the sample cannot, so logistic regression's terms are never shut out.

    Those are lines, flags and levels. Each keeps the largest size that the sample could overlook.
    """
    n_coefficients = (design.components > 0).sum(axis=1)
    plain = (n_coefficients == 1) | (design.components @ (design.levels | design.bounded) > 0)
    is_curve = design.by_component([len(term) == 1 for term in design.tables.terms])
    return np.asarray(SIGNIFICANT**2 * np.sqrt(n_coefficients) * (plain & is_curve))


def _solution(
    solver: QuasiNewton, problem: SampleProblem, design_effects: Array, n_iter: int
) -> Solution:
    design, rows, shares = problem.design, problem.rows, problem.weights / problem.weights.sum()
    tables, values = design.tables, design.expand(solver.result)
    errors, masses = np.zeros(len(values)), tables.sums(rows, shares)
    importances = np.zeros(len(tables.terms))
    # A term that is shrunk to nothing is not known any better than the mean score is.
    least_error = (solver.sums.diagonal[0] + 1) ** -0.5
    for term, entries in list(enumerate(tables.runs))[1:]:
        mass, is_curve = masses[entries], len(tables.terms[term]) == 1
        mean = mass @ values[entries]
        # What no row has shown, such as a new level, has the mean effect.
        unseen = (mass == 0) & (values[entries] == 0) & is_curve
        values[entries] -= mean * ~unseen
        values[0] += mean
        squares = tables.effects(rows, values, slice(term, term + 1)) ** 2
        importances[term] = np.sqrt(shares @ squares)
        if is_curve:
            own = solver.posterior.standard_errors(
                design.runs[term], design.bases[term].matrix, mass
            )
            errors[entries] = own.clip(least_error) * np.sqrt(design_effects[term])
    return Solution(values, errors, importances, n_iter, solver.converged)
