"""What `predict`, `score`, `signed_distance` and their like compute from the scores of rows."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from stream_clf.arguments import check_integer
from stream_clf.chunk import Chunk
from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.choice import with_classes
from stream_clf.data.labels.classes import positions
from stream_clf.data.partitioned import Partitioned
from stream_clf.engine.budget import model_allowance
from stream_clf.engine.plan import Summing
from stream_clf.kernels.rows import Array
from stream_clf.models.classifier import FittedClassifier
from stream_clf.models.decisions import DecisionRule
from stream_clf.models.linear.base import FittedLinear
from stream_clf.models.method import require_weight
from stream_clf.models.scorer import Scorer

OutputKind: TypeAlias = Literal[
    "predict", "decision_function", "predict_proba", "predict_log_proba"
]


@dataclass(frozen=True)
class _FromScores:
    """A function of the scores, as a function of a chunk."""

    scorer: Scorer
    n_columns: int
    function: Callable[[Array], Array]

    def __call__(self, chunk: Chunk) -> Array:
        tiles = self.scorer.tiles(chunk.rows, self.n_columns)
        first, *rest = (self.function(scores) for _, scores in tiles)
        return np.concatenate([first, *rest]) if rest else first

    def for_rows(self, data: Dataset | Partitioned, name: str) -> Any:
        """A NumPy array, or a lazy one if the rows are lazy."""
        return data.per_row(self, self.function(np.empty((0, self.n_columns))), name)


def predict_rows(rule: DecisionRule, kind: OutputKind, data: Dataset | Partitioned) -> Any:
    output = functools.partial(_output, rule, kind)
    return _FromScores(rule.scorer, rule.n_columns, output).for_rows(data, "predict")


def _output(rule: DecisionRule, kind: OutputKind, scores: Array) -> Array:
    match kind:
        case "predict" if rule.scorer.multilabel:
            return rule.decide(scores).astype(np.int64)
        case "predict":
            return rule.classes.take(rule.decide(scores))
        case "decision_function":
            return scores[:, 0] if rule.is_binary else scores
        case "predict_log_proba":
            return rule.scorer.log_probabilities(scores)
        case "predict_proba":
            return rule.scorer.probabilities(scores)


def find_best_labels(rule: DecisionRule, k: int, data: Dataset | Partitioned) -> tuple[Any, Any]:
    """Each row's `k` best labels, and their scores. Lazy ones share their tasks."""
    check_integer("The number of best labels", k, 1, len(rule.classes))
    best = functools.partial(_places_and_scores, rule, k)
    both = _FromScores(rule.scorer, rule.n_columns, best).for_rows(data, "top")
    places, scores = both[:, :k], both[:, k:]
    labels_at = functools.partial(_labels_at, rule.classes)
    if isinstance(data, Partitioned):
        return places.then(labels_at), scores
    if data.lazy:
        return places.map_blocks(labels_at, dtype=rule.classes.dtype), scores
    return labels_at(places), scores.copy()


def _places_and_scores(rule: DecisionRule, k: int, scores: Array) -> Array:
    return np.hstack(rule.best_labels(scores, k))


def _labels_at(classes: Array, places: Array) -> Array:
    return classes.take(places.astype(int))


def measure_accuracy(fitted: FittedClassifier, data: Dataset) -> float:
    rule = DecisionRule.of(fitted).with_labels(data.schema.labels)
    if fitted.schema.multilabel or data.schema.multilabel:
        data = with_classes(data, rule.classes, fitted.schema.multilabel)
    truth = positions(data.schema.labels, fitted.classes)
    weigh = functools.partial(_weigh_correct, rule, truth)
    right, total = data.reduce(Summing(weigh, (0.0, 0.0)), "score")
    require_weight(total, data.schema)
    return float(right / total)


def _weigh_correct(rule: DecisionRule, truth: Array, chunk: Chunk) -> tuple[float, float]:
    """The weight of the rows that are predicted right, and that of all rows."""
    decisions = _FromScores(rule.scorer, rule.n_columns, rule.decide)(chunk)
    if rule.scorer.multilabel:
        right = (decisions == chunk.labels).all(axis=1)
    else:
        right = decisions == truth[chunk.labels]
    return chunk.row_weights @ right, chunk.row_weights.sum()


def measure_distances(fitted: FittedLinear, data: Dataset | Partitioned) -> Any:
    """The signed distance of each row to each boundary."""
    scorer = fitted.linear_scorer()
    normals = scorer.weights.T
    if len(normals) == 1 or fitted.has_separate_boundaries:
        measure = functools.partial(_divide_scores, np.linalg.norm(normals, axis=1))
    else:
        fits = 8 * len(normals) ** 2 <= model_allowance() // 8
        lengths = _lengths(normals, normals) if fits else None
        measure = functools.partial(_distances_to_rivals, normals, lengths)
    return _FromScores(scorer, len(normals), measure).for_rows(data, "distance")


def _distances_to_rivals(normals: Array, all_lengths: Array | None, scores: Array) -> Array:
    """The boundary of the classes k and l has the normal w_k - w_l.

    The rival of the best class is the second best, and that of any other is the best.
    """
    rows = np.arange(len(scores))
    best, second = np.argsort(-scores, axis=1, kind="stable")[:, :2].T
    if all_lengths is None:  # the pairs are too many to hold
        distinct, places = np.unique(best, return_inverse=True)
        lengths = _lengths(normals[distinct], normals)[places]
    else:
        lengths = all_lengths[best]
    leads = scores - scores[rows, best, None]
    leads[rows, best] = -leads[rows, second]
    lengths[rows, best] = lengths[rows, second]
    return _divide_scores(lengths, leads)


def _divide_scores(lengths: Array, scores: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):  # w = 0 has its boundary at infinity
        distances = np.where(scores == 0, 0.0, scores / lengths)
    return distances[:, 0] if distances.shape[1] == 1 else distances


def _lengths(some: Array, others: Array) -> Array:
    from scipy.spatial.distance import cdist

    return np.asarray(cdist(some, others))
