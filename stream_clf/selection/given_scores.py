"""Scores from another library as the rows of a `Dataset`, and what each scale means."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream_clf.chunk import Chunk
from stream_clf.data.arrays import classes_of, targets_of
from stream_clf.data.containers import Container, Pieces, containers, cut_together
from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.choice import with_classes
from stream_clf.data.labels.classes import Recode, listed, places_of, positions
from stream_clf.data.schema import Schema
from stream_clf.engine.loader import Loader
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array
from stream_clf.metrics.inputs import Scale, checked_scores, weight_column
from stream_clf.models.scorer import GivenScores

_SCORES_IN_CHUNK = 2**18
_SUM_TOLERANCE = 1e-3  # of a row of probabilities, which may have been rounded


@dataclass(frozen=True, kw_only=True)
class GivenMargins(GivenScores):
    scores_may_be_probabilities = True


@dataclass(frozen=True, kw_only=True)
class GivenProbabilities(GivenScores):
    scores_are_probabilities = True

    def decide(self, scores: Array) -> Array:
        return super().decide(scores - 0.5 if self.multilabel or scores.shape[1] == 1 else scores)

    def probabilities(self, scores: Array) -> Array:
        binary = scores.shape[1] == 1 and not self.multilabel
        return np.hstack([1 - scores, scores]) if binary else scores

    def margins(self, scores: Array) -> Array:
        return scores


def scores_dataset(
    y_true: Any, scores: Any, sample_weight: Any, scale: Scale, named: ArrayLike | None
) -> Dataset:
    """The classes are those that occur in `y_true`. Two probabilities become one, the second.

    A frame whose columns have the names of the classes, or those `named`, may have any order.
    """
    given = containers(scores=scores, y_true=y_true, sample_weight=sample_weight)
    values, labels = given["scores"], given["y_true"]
    weights = None if sample_weight is None else given["sample_weight"]
    multilabel = len(labels.shape) == 2 and labels.shape[1] > 1
    width = _checked_width(values, labels, weights, multilabel)
    if width == 2 and not multilabel and scale == "margin":
        raise DataError(
            "For two classes, pass one margin a row: the second column minus the first. If the "
            "columns are probabilities, pass scale='probability'."
        )
    classes = np.arange(width) if multilabel else classes_of(labels)
    wanted = (labels.names or ()) if multilabel else classes
    order = places_of(wanted if named is None else np.ravel(named), values.names or ())
    edges = values.edges(max(_SCORES_IN_CHUNK // width, 1))
    cuts, graph = cut_together([values, labels, weights], edges)
    loaders = []
    for (start, stop), pieces in zip(pairwise(edges.tolist()), cuts, strict=True):
        source, n_rows = _ScoreSource(pieces, classes, scale, start, order), stop - start
        loaders.append(Loader(source, n_rows, n_rows * (8 * width + 12), inputs=pieces.inputs))
    n_columns = 1 if width == 2 and not multilabel else width
    schema = Schema(values.shape[0], n_columns, False, classes, multilabel, origin="y_true")
    return Dataset.of(loaders, schema, graph=graph)


def _checked_width(
    values: Container, labels: Container, weights: Container | None, multilabel: bool
) -> int:
    shape = values.shape
    if values.sparse or len(shape) not in (1, 2) or 0 in shape:
        raise DataError(
            f"scores must be a dense array with a score, or a row of scores, for each of one or "
            f"more rows. Its shape is {shape}."
        )
    if labels.shape not in ([shape] if multilabel else [shape[:1], (shape[0], 1)]):
        raise DataError(
            f"scores has the shape {shape} and y_true {labels.shape}. Pass one label for each "
            "row of scores, or an indicator matrix of their shape."
        )
    if weights is not None and weights.shape != shape[:1]:
        raise DataError(
            f"scores has the shape {shape} and sample_weight {weights.shape}. Pass one a row."
        )
    return shape[1] if len(shape) == 2 else 1


def with_score_classes(
    data: Dataset, pos_label: object, classes: ArrayLike | None, has_two_columns: bool
) -> Dataset:
    """Make the classes those that the columns stand for; for one column, negative and positive."""
    found, n_columns = data.schema.labels, data.n_features
    if pos_label is not None:
        # Two columns may be in the order of the labels, or have the positive one last.
        is_doubtful = has_two_columns and len(found) == 2 and positions([pos_label], found)[0] == 0
        if classes is not None or n_columns > 1 or is_doubtful:
            raise ValueError(
                "pos_label goes with one score a row, that of its class, and without classes."
            )
        return _against_rest(data, pos_label)
    if classes is None:
        classes = _completed(found) if n_columns == 1 else found
    classes = np.asarray(classes)
    if len(np.unique(classes)) != len(classes):
        raise ValueError(f"classes must be distinct labels, not {listed(classes)}.")
    if len(classes) != max(n_columns, 2):
        remedy = "the positive one with pos_label" if n_columns == 1 else "them all with classes"
        raise DataError(
            f"The scores are for {max(n_columns, 2):,} classes, and the labels are "
            f"{listed(classes)}. Name {remedy}."
        )
    if data.schema.multilabel:
        return data.derived(data.loaders, classes=classes)
    return with_classes(data, classes)


def _completed(found: Array) -> Array:
    """Add the missing class if the only label is -1, 0 or 1."""
    if len(found) == 1 and found.dtype.kind != "U" and found[0] in (-1, 0, 1):
        return np.array([min(int(found[0]), 0), 1], dtype=found.dtype)
    return found


def _against_rest(data: Dataset, pos_label: object) -> Dataset:
    found = data.schema.labels
    positive = np.arange(len(found)) == positions([pos_label], found)[0]
    if len(found) > 1 and not positive.any():
        raise DataError(f"y_true has no label {pos_label!r}. Its labels are {listed(found)}.")
    if len(found) == 2:
        classes = found[positive.argsort()]
    else:
        classes = np.array([f"not {pos_label}", str(pos_label)])
    return data.then(Recode(positive.astype(np.int32), 2), classes=classes)


@dataclass(frozen=True)
class _ScoreSource:
    pieces: Pieces  # of the scores, the labels and perhaps the weights
    classes: Array
    scale: Scale
    offset: int
    order: list[int] | None  # of the columns

    def __call__(self, inputs: Sequence[Any], picks: Array | None) -> Chunk:
        block, labels, weights = self.pieces.values(inputs)
        scores = checked_scores(np.asarray(block).reshape(len(block), -1), self.scale, self.offset)
        scores = scores if self.order is None else scores[:, self.order]
        targets = targets_of(labels, self.classes, self.offset)
        if self.scale == "probability" and targets.ndim == 1 and scores.shape[1] > 1:
            self._check_sums(scores.sum(axis=1))
            scores = scores[:, 1:] if scores.shape[1] == 2 else scores
        checked = weight_column(weights, len(scores), self.offset)
        chunk = Chunk(scores, targets, None if checked is None else checked.astype(np.float64))
        return chunk if picks is None else chunk.take(picks)

    def _check_sums(self, sums: Array) -> None:
        wrong = np.flatnonzero(np.abs(sums - 1) > _SUM_TOLERANCE)
        if len(wrong):
            raise DataError(
                f"The probabilities of row {self.offset + wrong[0]} (counted from 0) sum to "
                f"{sums[wrong[0]]:.6g}. Normalise them, or pass scale='margin'."
            )
