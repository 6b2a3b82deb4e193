"""Evaluating the scores of any library's model. It needs no scikit-learn."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream_clf.metrics.inputs import Scale, check_scale
from stream_clf.models.decisions import DecisionRule
from stream_clf.models.scorer import GivenScores
from stream_clf.selection.evaluation import Evaluation
from stream_clf.selection.evaluator import Evaluator
from stream_clf.selection.given_scores import (
    GivenMargins,
    GivenProbabilities,
    scores_dataset,
    with_score_classes,
)


def evaluate_scores(
    y_true: Any,
    scores: Any,
    sample_weight: Any = None,
    *,
    scale: Scale = "margin",
    pos_label: object = None,
    classes: ArrayLike | None = None,
    threshold: float | None = None,
    loss_matrix: ArrayLike | None = None,
) -> Evaluation:
    """Compute an `Evaluation` from any model's scores, in NumPy, Dask or zarr arrays.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,) or (n_rows, n_labels)
        The label of each row, or an indicator matrix for multilabel data.
    scores : array-like of shape (n_rows,) or (n_rows, n_classes)
        For two classes, the score of the positive one. Infinities are allowed, and NaN is not.
    sample_weight : array-like of shape (n_rows,), optional
        A weight for each row. By default all are 1.
    scale : {"margin", "probability"}
        What the scores are. A row is called positive above a margin of 0, or a probability of 0.5.
        Probabilities also get a log loss, a Brier score and a calibration curve.
    pos_label : int or bool or str, optional
        The positive class, against all others. By default the second of two sorted labels.
    classes : array-like, optional
        The label of each column. By default the sorted labels of `y_true`. A frame with these
        labels for names may have them in any order.
    threshold : float, optional
        Call a row positive if its score is at least this.
    loss_matrix : array-like of shape (n_classes, n_classes), optional
        The loss of each outcome, as for `evaluate`.
    """
    check_scale(scale)
    data = scores_dataset(y_true, scores, sample_weight, scale, classes)
    data = with_score_classes(data, pos_label, classes, np.shape(scores)[1:] == (2,))
    multilabel = data.schema.multilabel
    scorer: GivenScores = GivenMargins(multilabel=multilabel)
    if scale == "probability":
        scorer = GivenProbabilities(link="logit", multilabel=multilabel)
    rule = DecisionRule(scorer, data.schema.labels).adjusted(threshold, loss_matrix)
    return Evaluator.of(rule, data.n_rows).run(data)
