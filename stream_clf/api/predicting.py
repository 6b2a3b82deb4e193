"""Using a fitted model on rows: to be judged, to decide, to write predictions, to be calibrated."""

import copy
from collections.abc import Sequence
from typing import Any

from stream_clf.estimators.calibration import CalibratedClassifier
from stream_clf.estimators.pipelines import own_end, parts_of, with_rows
from stream_clf.estimators.rows import dataset_for
from stream_clf.location import PathLike, StorageOptions
from stream_clf.selection import evaluator, predictions
from stream_clf.selection.evaluation import Evaluation
from stream_clf.selection.rule import DecisionRule
from stream_clf.selection.tabulate import Tabulate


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
        A fitted one of ours, alone or after steps from `stream_clf.features`. For rows in
        memory, the steps may be any library's.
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
    fitted, X = with_rows(model, X)
    rule = DecisionRule.of(
        fitted.classifier.scorer(), fitted.classifier.classes, threshold, loss_matrix
    )
    return evaluator.evaluate(fitted, dataset_for(fitted, X, y, sample_weight), rule)


def decide(model: Any, X: Any, loss_matrix: Any) -> Any:
    """For each row, the class whose expected loss is least. A tie goes to the first.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted one of ours that has probabilities. `calibrate` gives them to the others.
    X : Dataset or array-like of shape (n_rows, n_features)
    loss_matrix : array-like of shape (n_classes, n_classes)
        Rows are the truth and columns the decision, in the order of `classes_`.

    Returns
    -------
    array of shape (n_rows,)
        Labels. Lazy where `predict` is.
    """
    fitted, X = with_rows(model, X)
    rule = DecisionRule.for_predicting(fitted.classifier, loss_matrix=loss_matrix)
    return fitted.transform(dataset_for(fitted, X, labelled=False)).per_row(
        rule, rule.classes[:0], "decide"
    )


def write_predictions(
    model: Any,
    data: Any,
    path: PathLike,
    *,
    proba: bool = False,
    scores: bool = False,
    keep: str | Sequence[str] | None = None,
    explain: int = 0,
    threshold: float | None = None,
    loss_matrix: Any = None,
    storage_options: StorageOptions = None,
) -> None:
    """Write one row of output for each row of data, in order, a chunk at a time.

    The first column is `prediction`. In CSV, text that a spreadsheet would run as a formula gets
    an apostrophe in front.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted one of ours.
    data : Dataset or array-like of shape (n_rows, n_features)
    path : str or path
        A file, an fsspec URL, or "-" for standard output. It is Parquet if it ends in `.parquet`,
        and otherwise CSV; `.tsv` has tabs, and a further `.gz` or `.zst` compresses. A file that
        is there is replaced only by a complete one.
    proba : bool
        Add a column `proba_LABEL` for each class.
    scores : bool
        Add `decision_function`: the column `score`, or `score_LABEL` for each class.
    keep : str or list of str, optional
        The pass-through columns of the data to add. By default all that it was opened with.
    explain : int
        Add the names and the shares of this many of the largest parts of each score: `reason_1`,
        `share_1` and so on. Of more than two classes, the score is that of the predicted one.
    threshold, loss_matrix : optional
        How to decide, as for `evaluate`. Pass at most one.
    storage_options : dict, optional
        For fsspec, such as credentials.
    """
    fitted, data = with_rows(model, data)
    rule = DecisionRule.for_predicting(fitted.classifier, threshold, loss_matrix)
    table = Tabulate(rule, proba, scores, [keep] if isinstance(keep, str) else keep)
    predictions.write_table(
        table.explaining(fitted, explain),
        fitted.transform(dataset_for(fitted, data, labelled=False)),
        path,
        storage_options,
    )


def calibrate(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """Fit a sigmoid to a model's margins (Platt scaling), in one pass.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted one of ours. It is copied, and stays as it is.
    X, y, sample_weight
        As for `fit`. Use rows that the model was not fitted on.

    Returns
    -------
    classifier or sklearn.pipeline.Pipeline
        A model with `predict_proba`, which predicts the likeliest class.
    """
    fitted, X = with_rows(model, X)
    data = fitted.transform(dataset_for(fitted, X, y, sample_weight))
    model = copy.deepcopy(model)
    return _ending_in(CalibratedClassifier(parts_of(own_end(model)[1])[-1]).fit(data), model)


def _ending_in(classifier: Any, model: Any) -> Any:
    if not hasattr(model, "steps"):
        return classifier
    *steps, (name, last) = model.steps
    return type(model)([*steps, (name, _ending_in(classifier, last))])
