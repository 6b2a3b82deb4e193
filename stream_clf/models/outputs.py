"""The functions of a chunk behind `predict`, `score`, `signed_distance` and their like."""

import functools
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from stream_clf.arguments import check_integer
from stream_clf.chunk import Chunk
from stream_clf.data.dataset import Dataset
from stream_clf.data.partitioned import Partitioned
from stream_clf.engine.budget import model_allowance
from stream_clf.kernels.rows import Array
from stream_clf.models.decisions import DecisionRule
from stream_clf.models.scorer import LinearScorer

OutputKind: TypeAlias = Literal[
    "predict", "decision_function", "predict_proba", "predict_log_proba"
]


@dataclass(frozen=True)
class Output:
    """One of an estimator's methods, as a function of a chunk."""

    rule: DecisionRule
    kind: OutputKind

    def __call__(self, chunk: Chunk) -> Array:
        return self.rule.scorer.per_row(self.of, chunk.rows, self.rule.n_columns)

    def of(self, scores: Array) -> Array:
        rule, scorer = self.rule, self.rule.scorer
        match self.kind:
            case "predict" if scorer.multilabel:
                return rule.decide(scores).astype(np.int64)
            case "predict":
                return rule.classes.take(rule.decide(scores))
            case "decision_function":
                return scores[:, 0] if rule.is_binary else scores
            case "predict_log_proba":
                return scorer.log_probabilities(scores)
            case "predict_proba":
                return scorer.probabilities(scores)

    def for_rows(self, data: Dataset | Partitioned) -> Any:
        """A NumPy array, or a lazy one if the rows are lazy."""
        return data.per_row(self, self.of(np.empty((0, self.rule.n_columns))), "predict")


@dataclass(frozen=True)
class BestLabels:
    """For each row, the positions of its `k` best classes, and then their scores."""

    rule: DecisionRule
    k: int

    def __post_init__(self) -> None:
        check_integer("The number of best labels", self.k, 1, len(self.rule.classes))

    def __call__(self, chunk: Chunk) -> Array:
        return self.rule.scorer.per_row(self._of, chunk.rows, self.rule.n_columns)

    def _of(self, scores: Array) -> Array:
        return np.hstack(self.rule.best_labels(scores, self.k))

    def for_rows(self, data: Dataset | Partitioned) -> tuple[Any, Any]:
        """The labels and the scores. Lazy ones share their tasks."""
        both, classes = data.per_row(self, np.empty((0, 2 * self.k)), "top"), self.rule.classes
        places, scores = both[:, : self.k], both[:, self.k :]
        labels_at = functools.partial(_labels_at, classes)
        if isinstance(data, Partitioned):
            return places.then(labels_at), scores
        if data.lazy:
            return places.map_blocks(labels_at, dtype=classes.dtype), scores
        return labels_at(places), scores.copy()


def _labels_at(classes: Array, places: Array) -> Array:
    return classes.take(places.astype(int))


@dataclass(frozen=True)
class CorrectWeight:
    """Sums the weight of the rows that are predicted right, and that of all rows."""

    rule: DecisionRule
    truth: Array  # the model's position of each class of the data, or -1

    def start(self) -> Array:
        return np.zeros(2)

    def add(self, summary: Array, chunk: Chunk) -> Array:
        decisions = self.rule.scorer.per_row(self.rule.decide, chunk.rows, self.rule.n_columns)
        if self.rule.scorer.multilabel:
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
