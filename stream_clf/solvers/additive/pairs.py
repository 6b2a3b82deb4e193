"""Which pairs of inputs the residuals show to interact."""

from collections.abc import Mapping, Sequence

import numpy as np

from stream_clf.engine.threads import TaskThreads
from stream_clf.kernels.rows import Array
from stream_clf.solvers.additive.basis import MarginalBasis, surface_basis, surface_orders
from stream_clf.solvers.additive.design import Design
from stream_clf.solvers.additive.smoothing import SampleProblem
from stream_clf.solvers.additive.tables import Tables


def with_pairs(
    design: Design, pairs: Sequence[tuple[int, int]], marginals: Mapping[int, MarginalBasis]
) -> Design:
    tables = Tables(design.tables.axes, [*design.tables.terms, *pairs])
    surfaces = [surface_basis(marginals[a], marginals[b]) for a, b in pairs]
    return Design(tables, [*design.bases, *surfaces])


def pair_evidence(
    problem: SampleProblem,
    coefficients: Array,
    marginals: Mapping[int, MarginalBasis],
    pairs: Sequence[tuple[int, int]],
    design_effects: Array,
    threads: TaskThreads,
) -> Array:
    """The log Bayes factor, or 0, of adding each pair, as if its functions were orthogonal."""
    _, residuals, curvatures = problem.terms(coefficients)
    sizes = np.exp(-np.arange(np.log(2 + problem.weights.sum())))  # down to what one row tells

    def weigh(number: int) -> float:
        tables = Tables(problem.design.tables.axes, [pairs[number]])
        first, second = (marginals[axis] for axis in pairs[number])
        residual, mass = (
            tables.sums(problem.rows, x).reshape(tables.shape(0)) / design_effects[number]
            for x in (residuals, curvatures)
        )
        kept, orders = surface_orders(first, second)
        spread = orders**-2.0 @ np.outer(first.squares, second.squares)[kept]
        if not spread:
            return 0.0
        slopes = (first.matrix.T @ residual @ second.matrix)[kept]
        variances = np.outer(sizes, orders**-2.0 / spread)
        gains = variances * (first.matrix.T**2 @ mass @ second.matrix**2)[kept]
        factors = slopes**2 * variances / (1 + gains) - np.log1p(gains)
        return float(factors.sum(axis=1).max(initial=0) / 2)

    return np.array(threads.map(weigh, range(len(pairs))))
