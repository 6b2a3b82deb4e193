"""From the sample's fit of each class to its curves on all rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stream_clf.engine.plan import Plan
from stream_clf.engine.threads import TaskThreads
from stream_clf.kernels.rows import Array, Rows
from stream_clf.solvers.additive.design import Design
from stream_clf.solvers.additive.passes import ClassDescent, LossSumming, converge
from stream_clf.solvers.additive.quasi_newton import QuasiNewton
from stream_clf.solvers.additive.sample import StratifiedSample
from stream_clf.solvers.additive.smoothing import SampleFit, SampleProblem
from stream_clf.solvers.additive.structure import Structure

_LEAST_VISIBLE = 16  # over its rows, the variance of an effect that a sample can just detect


class Solution(NamedTuple):
    """The tables with means of 0 after the intercept, their errors, and each term's deviation."""

    values: Array
    errors: Array
    importances: Array
    n_iter: int
    converged: bool


def solve_in_memory(
    found: Structure,
    sample: StratifiedSample,
    positives: Sequence[int],
    tol: float,
    max_iter: int,
    threads: TaskThreads,
) -> list[Solution]:
    """For a sample that has all rows."""
    inner = threads if len(positives) == 1 else TaskThreads(1)

    def solve(number: int) -> Solution:
        problem = _problem(found, sample, positives[number], inner)
        solver, hessian = problem.newton(found.estimates[number], tol)
        solver.factor(hessian)
        solver.propose()
        n_iter = problem.descend(solver, max_iter)
        return _solution(solver, problem, found.design_effects[number], n_iter)

    return threads.map(solve, range(len(positives)))


def solve_in_passes(
    found: Structure,
    sample: StratifiedSample,
    positives: Sequence[int],
    tol: float,
    max_iter: int,
    threads: TaskThreads,
    values_of: Callable[[Rows], Array],
    unit: float,
) -> Plan[list[Solution]]:
    """Start from the sample's fits. `unit` is the weight of one observation."""
    design, descents = found.design, {}
    least_sizes = _least_sizes(design) / sample.weights.sum()
    for positive, (start, sizes), in_sample in zip(
        positives, found.estimates, found.design_effects, strict=True
    ):
        problem = _problem(found, sample, positive, threads)
        own, start = problem.positive, start.copy()
        if own.any() and not own.all():  # the classes were drawn at unequal rates
            rates = [
                problem.weights[side].sum() / sample.weights[side].sum() for side in (own, ~own)
            ]
            start[0] += np.log(rates[0] / rates[1])
        # The sample has only a share of each row's companions in its group.
        effects = 1 + (in_sample - 1) * sample.n_rows / len(own)
        sizes = np.maximum(sizes, least_sizes) * design.by_component(in_sample / effects)
        descents[positive] = ClassDescent(*problem.newton(SampleFit(start, sizes), tol), effects)
    n_iter = yield from converge(descents, LossSumming(values_of, design, unit), max_iter)
    solutions = []
    for positive in positives:
        descent, problem = descents.pop(positive), _problem(found, sample, positive, threads)
        descent.factor()
        solutions.append(_solution(descent.solver, problem, descent.design_effects, n_iter))
    return solutions


def _least_sizes(design: Design) -> Array:
    """All rows may show what the sample cannot, so logistic regression's terms are never shut out.

    Those are lines, flags and levels. Each keeps the largest size that the sample could overlook.
    """
    n_coefficients = (design.components > 0).sum(axis=1)
    plain = (n_coefficients == 1) | (design.components @ (design.levels | design.bounded) > 0)
    is_curve = design.by_component([len(term) == 1 for term in design.tables.terms])
    return np.asarray(_LEAST_VISIBLE * np.sqrt(n_coefficients) * (plain & is_curve))


def _problem(
    found: Structure, sample: StratifiedSample, positive: int, threads: TaskThreads
) -> SampleProblem:
    own = sample.targets == positive
    return SampleProblem(found.design, found.rows, own, sample.scaled_weights, threads)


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
