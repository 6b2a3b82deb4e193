"""What an estimator's methods compute of each chunk, from a scorer."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from stream_clf.chunk import Chunk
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
class Hits:
    """Sums the weight of the rows that are decided right, and that of all rows."""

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
    lengths: Array  # |w_k|, or |w_k - w_l| where the classes compete

    @classmethod
    def of(cls, scorer: LinearScorer, joint: bool) -> "Distances":
        normals = scorer.weights.T
        if joint:
            return cls(scorer, np.array([np.linalg.norm(normals - w, axis=1) for w in normals]))
        return cls(scorer, np.linalg.norm(normals, axis=1))

    def __call__(self, chunk: Chunk) -> Array:
        scores, lengths = self.scorer.scores(chunk.rows), self.lengths
        if lengths.ndim == 2:
            ranked = np.argsort(-scores, axis=1, kind="stable")
            own = np.arange(scores.shape[1])
            rival = np.where(own == ranked[:, :1], ranked[:, 1:2], ranked[:, :1])
            scores, lengths = scores - np.take_along_axis(scores, rival, 1), lengths[own, rival]
        with np.errstate(divide="ignore", invalid="ignore"):  # w = 0 has its boundary at infinity
            distances = np.where(scores == 0, 0.0, scores / lengths)
        return distances[:, 0] if distances.shape[1] == 1 else distances
