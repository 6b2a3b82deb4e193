"""Which pairs of inputs the residuals show to interact."""

from collections.abc import Mapping, Sequence

import numpy as np

from stream_clf.engine.threads import TaskThreads
from stream_clf.kernels.additive import Located
from stream_clf.kernels.rows import Array
from stream_clf.solvers.additive.basis import MarginalBasis, surface_orders
from stream_clf.solvers.additive.tables import Axis, Tables

_SIZES = np.geomspace(1e-4, 1, 9)


def pair_evidence(
    axes: Sequence[Axis],
    marginals: Mapping[int, MarginalBasis],
    pairs: Sequence[tuple[int, int]],
    rows: Located,
    residuals: Array,
    curvatures: Array,
    design_effects: Array,
    threads: TaskThreads,
) -> Array:
    """The log Bayes factor of adding each pair of axes, as if its functions were orthogonal."""
    evidence = np.zeros(len(pairs))

    def weigh(number: int) -> None:
        tables = Tables(axes, [pairs[number]])
        first, second = (marginals[axis] for axis in pairs[number])
        residual, mass = (
            tables.sums(rows, x).reshape(tables.shape(0)) for x in (residuals, curvatures)
        )
        kept, orders = surface_orders(first, second)
        residual, mass = residual / design_effects[number], mass / design_effects[number]
        slopes = (first.matrix.T @ residual @ second.matrix)[kept]
        information = (first.matrix.T**2 @ mass @ second.matrix**2)[kept]
        if spread := orders**-2.0 @ np.outer(first.squares, second.squares)[kept]:
            variances = np.outer(_SIZES, orders**-2.0 / spread)
            gains = variances * information
            factors = slopes**2 * variances / (1 + gains) - np.log1p(gains)
            evidence[number] = factors.sum(axis=1).max() / 2

    threads.map(weigh, range(len(pairs)))
    return evidence
