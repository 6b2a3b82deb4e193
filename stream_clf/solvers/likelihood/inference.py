"""Standard errors, from the Hessian H at the optimum.

Rows that are independent only between groups get clustered (sandwich) errors:

    V = G / (G - 1) * (N - 1) / (N - K) * H^-1 (sum_g s_g s_g^T) H^-1

s_g is the gradient of group g's loss. There are G groups, N rows and K parameters.
"""

import functools

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.groups import sum_by_group
from stream_clf.engine.plan import Plan
from stream_clf.kernels.columns import dense_tiles
from stream_clf.kernels.rows import Array
from stream_clf.solvers.smooth.newton import NewtonState
from stream_clf.solvers.smooth.objective import RowLoss


def standard_errors(state: NewtonState) -> Array:
    size, n_scores = state.point.theta.shape
    covariance = state.step.factor.solve(np.eye(size * n_scores))
    covariance = covariance.reshape(size, n_scores, size, n_scores)
    intercept, errors = np.append(1.0, -state.step.hessian.centre), np.zeros((size, n_scores))
    for k in range(n_scores > 1, n_scores):
        block = covariance[:, k, :, k]
        if k > 0:
            block = block + covariance[:, 0, :, 0] - covariance[:, k, :, 0] - covariance[:, 0, :, k]
        variances = np.append(intercept @ block @ intercept, block.diagonal()[1:])
        errors[:, k] = np.sqrt(np.maximum(variances, 0))
    return errors


def group_bytes(n_parameters: int) -> int:
    """A group's gradient, and its count of rows."""
    return 8 * (n_parameters + 1)


def clustered_errors(
    row_loss: RowLoss, state: NewtonState, n_parameters: int, room: int
) -> Plan[tuple[Array, int]]:
    """The errors, as `standard_errors` arranges them, and the number of groups."""
    theta, centre = state.point.theta, state.step.hessian.centre
    squares, n_groups, n_rows = np.zeros(theta.shape), 0, 0

    def add(_: Array, sums: Array) -> None:
        nonlocal n_groups, n_rows
        n_groups += int(np.count_nonzero(sums[:, 0]))
        n_rows += int(sums[:, 0].sum())
        # How far each group moves each parameter: H^-1 s_g.
        moves = state.step.factor.solve(sums[:, 1:].T).reshape(*theta.shape, -1)
        moves[0] -= np.tensordot(centre, moves[1:], 1)
        if theta.shape[1] > 1:
            moves -= moves[:, :1].copy()
        squares[:] += np.einsum("tsg,tsg->ts", moves, moves)

    gradients = functools.partial(_gradients, row_loss, theta, centre)
    yield from sum_by_group(gradients, group_bytes(theta.size), room, add, "clustered errors")
    if n_groups < 2 or n_rows <= n_parameters:
        return np.full(theta.shape, np.nan), n_groups
    correction = n_groups / (n_groups - 1) * (n_rows - 1) / (n_rows - n_parameters)
    return np.sqrt(correction * squares), n_groups


def _gradients(row_loss: RowLoss, theta: Array, centre: Array, chunk: Chunk) -> Array:
    """For each row, 1 if it has weight, and then its gradient about the centre."""
    weights, terms = chunk.row_weights, np.empty((chunk.n_rows, theta.size + 1))
    slopes = row_loss.terms(chunk.rows, chunk.labels, weights, theta).slopes
    terms[:, 0] = weights > 0
    for run, tile in dense_tiles(chunk.rows):
        design = np.column_stack([np.ones(len(tile)), tile - centre])
        terms[run, 1:] = (design[:, :, None] * slopes[run, None]).reshape(len(tile), -1)
    return terms
