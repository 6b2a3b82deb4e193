"""What the Hessian at the optimum says about each parameter."""

from dataclasses import dataclass

import numpy as np

from stream_clf.kernels.rows import Array
from stream_clf.solvers.cholesky import Cholesky


@dataclass(frozen=True)
class Inference:
    """The arrays are shaped like theta, in the columns' own units.

    For softmax they describe each class's difference from the first. They are None where the
    fit measured no Hessian, or had an L1 term. With `n_groups`, the errors are clustered.
    """

    log_likelihood: float
    n_parameters: int
    std_err: Array | None = None
    aliased: Array | None = None
    separated: Array | None = None
    n_groups: int | None = None


def standard_errors(factor: Cholesky, centre: Array, n_scores: int) -> Array:
    size = len(centre) + 1
    covariance = factor.solve(np.eye(size * n_scores)).reshape(size, n_scores, size, n_scores)
    intercept = np.append(1.0, -centre)
    errors = np.zeros((size, n_scores))
    for k in range(n_scores > 1, n_scores):
        block = covariance[:, k, :, k]
        if k > 0:
            block = block + covariance[:, 0, :, 0] - covariance[:, k, :, 0] - covariance[:, 0, :, k]
        variances = np.append(intercept @ block @ intercept, block.diagonal()[1:])
        errors[:, k] = np.sqrt(np.maximum(variances, 0))
    return errors
