"""Judging a fitted model, or any library's scores, in one pass."""

from typing import Any

from stream_clf.data.arrays import as_dataset
from stream_clf.data.dataset import Dataset
from stream_clf.engine.budget import require
from stream_clf.metrics.inputs import Scale, check_scale
from stream_clf.selection.evaluation import METRICS, Evaluation
from stream_clf.selection.figures import PROBABILITY_FIGURES
from stream_clf.selection.given_scores import (
    GivenMargins,
    GivenProbabilities,
    scores_dataset,
    with_score_classes,
)
from stream_clf.selection.judge import Judge
from stream_clf.selection.rule import Rule


def evaluate(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    threshold: float | None = None,
    loss_matrix: Any = None,
) -> Evaluation:
    """Every metric of a model on labelled rows.

    It takes one pass, and more only if the bounds of the AUC are then more than 1e-4 apart.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted one of ours, alone or after steps from `stream_clf.features`.
    X, y, sample_weight
        As for `fit`.
    threshold : float, optional
        Call a row positive if its probability is at least this; its margin, if the model has no
        probabilities. For two classes and multilabel models.
    loss_matrix : array-like of shape (n_classes, n_classes), optional
        Rows are the truth and columns the decision, in the order of `classes_`. The cost is
        reported, and without a threshold each row gets the class of least expected loss.

    Returns
    -------
    Evaluation
        With attributes such as `accuracy`, `roc_auc` and `confusion`, and `to_dict()`.
    """
    from stream_clf.models.pipeline import prepared  # `evaluate_scores` needs no scikit-learn

    classifier, data = prepared(model, as_dataset(X, y, sample_weight))
    rule = Rule.of(classifier._scorer(), classifier.classes_, threshold, loss_matrix)
    data = classifier._labelled(data)
    return _run(Judge.of(rule, data.n_rows), data)


def evaluate_scores(
    y_true: Any,
    scores: Any,
    sample_weight: Any = None,
    *,
    scale: Scale = "margin",
    pos_label: Any = None,
    classes: Any = None,
    threshold: float | None = None,
    loss_matrix: Any = None,
) -> Evaluation:
    """Like `evaluate`, for the scores of any model. Arrays may be NumPy, Dask or zarr.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,), or an indicator matrix
    scores : array-like of shape (n_rows,) or (n_rows, n_classes)
        For two classes, the score of the positive one. Infinities are allowed, and NaN is not.
    sample_weight : array-like of shape (n_rows,), optional
    scale : {"margin", "probability"}
        Margins are positive above 0. Probabilities are so above 0.5, and also get a log loss, a
        Brier score and a calibration curve.
    pos_label : int, bool or str, optional
        The positive class, against all others. By default the second of two sorted labels.
    classes : array-like, optional
        The label of each column. By default the sorted labels of `y_true`.
    threshold, loss_matrix
        As for `evaluate`. The threshold is on the scale of the scores.

    Returns
    -------
    Evaluation
    """
    check_scale(scale)
    data = scores_dataset(y_true, scores, sample_weight, scale)
    data = with_score_classes(data, pos_label, classes)
    multilabel = data.schema.multilabel
    scorer = GivenMargins(multilabel=multilabel)
    if scale == "probability":
        scorer = GivenProbabilities(link="logit", multilabel=multilabel)
    rule = Rule.of(scorer, data.schema.labels, threshold, loss_matrix)
    result = _run(Judge.of(rule, data.n_rows, scale=scale), data)
    if scale == "margin":
        reason = "The scores are margins. If they are probabilities, pass scale='probability'."
        result.undefined.update(dict.fromkeys(PROBABILITY_FIGURES, reason))
        lowest, highest = result._score_range
        if threshold is None and (rule.is_binary or multilabel) and 0 <= lowest <= highest <= 1:
            _withhold_decisions(result)
    return result


def _run(judge: Judge, data: Dataset) -> Evaluation:
    what = f"Evaluating {len(judge.rule.classes):,} classes"
    require(judge.footprint, what, "Use fewer classes")
    with data.passes(judge.footprint, keep=False) as passes:
        return passes.run(judge.plan())


def _withhold_decisions(result: Evaluation) -> None:
    """Probabilities that were taken for margins would all be positive: give no such figures."""
    reason = "All scores lie in [0, 1]. Pass scale='probability', or a threshold."
    names = [name for name, metric in METRICS.items() if metric.source == "decisions"]
    for name in [*names, "confusion"]:
        if getattr(result, name) is not None:
            setattr(result, name, None)
            result.baseline.pop(name, None)
            result.undefined[name] = reason
    for name in ("precision", "recall", "f1"):
        del result.per_class[name]
