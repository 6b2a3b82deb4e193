"""Each row's loss, with its first and second derivatives in the row's scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.kernels.gradients import margin_loss, softmax_loss
from stream_clf.kernels.losses import Loss, Probit, SquaredHinge
from stream_clf.kernels.rows import Array

TILE_SCORES = 2**18  # numbers that a solver holds at a time for a run of rows


def score_tiles(chunk: Chunk, n_scores: int) -> Iterator[Chunk]:
    """The chunk in runs of rows whose scores take bounded memory."""
    return chunk.pieces(max(TILE_SCORES // n_scores, 1))


class RowCurvature(NamedTuple):
    """`values` are the rows' weighted curvatures, or for softmax their probabilities."""

    values: Array
    weights: Array

    def of_scores(self) -> Array:
        """The second derivative in each score."""
        p = self.values
        return p if p.shape[1] == 1 else p * (1 - p) * self.weights[:, None]

    def of_pairs(self) -> Iterator[Array]:
        """In the scores, softmax has the Hessian sum over k < l of p_k p_l (e_k - e_l)^2."""
        p = np.ascontiguousarray(self.values.T)
        if len(p) == 1:
            yield p[0]
        for k in range(len(p) - 1):
            yield from p[k + 1 :] * (p[k] * self.weights)


@dataclass(frozen=True)
class RowTerms:
    """The total `value` of the loss, and its weighted `slopes`. No `loss` means softmax.

    The slopes are the rows' dual values. A change of the scores implies new ones, to first order:
    see `solvers.smooth.duality`.
    """

    loss: Loss | None
    scores: Array
    labels: Array
    value: float
    slopes: Array
    curvature: RowCurvature

    @classmethod
    def of(cls, loss: Loss | None, scores: Array, labels: Array, weights: Array) -> "RowTerms":
        slopes, values = np.empty_like(scores), np.empty_like(scores)
        if loss is None:
            value = softmax_loss(scores, labels, weights, slopes, values)
        else:
            value = margin_loss(loss, scores, labels, weights, slopes, values)
        return cls(loss, scores, labels, value, slopes, RowCurvature(values, weights))

    def implied_slopes(self, change: Array) -> Array:
        values, weights = self.curvature
        if self.loss is None:
            change = self._log_change(change) * weights[:, None]
        implied: Array = self.slopes + values * change
        return implied

    def infeasible(self, change: Array) -> Array:
        """Where an implied dual value goes over half the way to a limit of its range.

        At the limit a probability is 0. Half the way is a margin that rounding cannot bridge.
        """
        values, weights = self.curvature
        if self.loss is None:
            return np.asarray((self._log_change(change) < -0.5) & (values * weights[:, None] > 0))
        size, growth = np.abs(self.slopes), np.sign(self.slopes) * values * change
        infeasible: Array = growth < -size / 2
        if not isinstance(self.loss, Probit | SquaredHinge):  # the others' slopes are at most 1
            infeasible |= (growth > (weights[:, None] - size) / 2) & (size + growth > size)
        return infeasible

    def without(self, dropped: Array) -> "RowTerms":
        """The terms without these rows, or for softmax without these wrong classes of a row."""
        scores, weights = self.scores, self.curvature.weights
        if self.loss is None:
            rivals = np.arange(scores.shape[1]) != self.labels[:, None]
            scores = np.where(dropped & rivals, -np.inf, scores)
        else:
            weights = weights * ~dropped[:, 0]
        return self.of(self.loss, scores, self.labels, weights)

    def _log_change(self, change: Array) -> Array:
        """The change of the log probabilities, taken from the likeliest class to keep digits."""
        p = self.curvature.values
        change = change - np.take_along_axis(change, p.argmax(axis=1)[:, None], axis=1)
        relative: Array = change - np.einsum("ik,ik->i", p, change)[:, None]
        return relative
