"""The functions of a chunk behind `predict`, `score`, `signed_distance` and their like."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.budget import model_allowance
from stream_clf.kernels.rows import Array
from stream_clf.models.scorer import LinearScorer, Scorer


@dataclass(frozen=True)
class Output:
    """One of an estimator's methods, as a function of a chunk."""

    scorer: Scorer
    kind: Literal["labels", "scores", "probabilities", "log_probabilities"]
    classes: Array

    def __call__(self, chunk: Chunk) -> Array:
        return self.scorer.per_row(self.of, chunk.rows, len(self.classes))

    def of(self, scores: Array) -> Array:
        scorer = self.scorer
        match self.kind:
            case "labels" if scorer.multilabel:
                return scorer.decide(scores).astype(np.int64)
            case "labels":
                return self.classes.take(scorer.decide(scores))
            case "scores":
                return scores[:, 0] if scores.shape[1] == 1 and not scorer.multilabel else scores
            case "log_probabilities":
                return scorer.log_probabilities(scores)
            case "probabilities":
                return scorer.probabilities(scores)

    @property
    def meta(self) -> Array:
        """The result for no rows."""
        binary = len(self.classes) == 2 and not self.scorer.multilabel
        return self.of(np.empty((0, 1 if binary else len(self.classes))))


@dataclass(frozen=True)
class CorrectWeight:
    """Sums the weight of the rows that are predicted right, and that of all rows."""

    scorer: Scorer
    truth: Array  # the model's position of each class of the data, or -1
    n_classes: int  # of the model

    def start(self) -> Array:
        return np.zeros(2)

    def add(self, summary: Array, chunk: Chunk) -> Array:
        decisions = self.scorer.per_row(self.scorer.decide, chunk.rows, self.n_classes)
        if self.scorer.multilabel:
            right = (decisions == chunk.labels).all(axis=1)
        else:
            right = decisions == self.truth[chunk.labels]
        summary += chunk.row_weights @ right, chunk.row_weights.sum()
        return summary


@dataclass(frozen=True)
class Distances:
    """Signed distances to a linear model's boundaries, as a function of a chunk."""

    scorer: LinearScorer
    joint: bool  # the classes compete, so the boundary of k and l has the normal w_k - w_l
    lengths: Array | None  # of all normals, unless those of all pairs are too many to hold

    @classmethod
    def of(cls, scorer: LinearScorer, joint: bool) -> "Distances":
        normals = scorer.weights.T
        if not joint:
            return cls(scorer, joint, np.linalg.norm(normals, axis=1))
        fits = 8 * len(normals) ** 2 <= model_allowance() // 8
        return cls(scorer, joint, _distances(normals, normals) if fits else None)

    def __call__(self, chunk: Chunk) -> Array:
        return self.scorer.per_row(self._of_scores, chunk.rows, len(self.scorer.intercept))

    def _of_scores(self, scores: Array) -> Array:
        lengths = self.lengths
        if self.joint:
            # The rival of the best class is the second best, and that of any other is the best.
            rows = np.arange(len(scores))
            best, second = np.argsort(-scores, axis=1, kind="stable")[:, :2].T
            lead = scores[rows, best] - scores[rows, second]
            scores, lengths = scores - scores[rows, best, None], self._lengths_from(best)
            scores[rows, best], lengths[rows, best] = lead, lengths[rows, second]
        with np.errstate(divide="ignore", invalid="ignore"):  # w = 0 has its boundary at infinity
            distances = np.where(scores == 0, 0.0, scores / lengths)
        return distances[:, 0] if distances.shape[1] == 1 else distances

    def _lengths_from(self, classes: Array) -> Array:
        """|w_k - w_l|, with a row for each k of `classes`."""
        if self.lengths is not None:
            return self.lengths.take(classes, axis=0)
        normals, (distinct, places) = self.scorer.weights.T, np.unique(classes, return_inverse=True)
        return _distances(normals[distinct], normals).take(places, axis=0)


def _distances(some: Array, others: Array) -> Array:
    from scipy.spatial.distance import cdist

    distances: Array = cdist(some, others)
    return distances
