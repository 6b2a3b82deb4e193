"""The public functions that run a fitted model on rows."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream_clf.arguments import as_tuple
from stream_clf.chunk import CHUNK_BYTES
from stream_clf.data.arrays import as_dataset
from stream_clf.data.frames import is_dask_frame, is_frame, is_pandas
from stream_clf.estimators.calibration import CalibratedClassifier
from stream_clf.estimators.parts import chosen_by, flattened
from stream_clf.estimators.pipelines import fitted_and_rows, servable
from stream_clf.estimators.rows import dataset_for, rows_to_predict, transformed
from stream_clf.location import PathLike, StorageOptions
from stream_clf.models.decisions import DecisionRule, Threshold
from stream_clf.models.outputs import find_best_labels, predict_rows
from stream_clf.selection import evaluator
from stream_clf.selection.drift import Drift, measure_drift, require_profile
from stream_clf.selection.evaluation import Evaluation
from stream_clf.selection.folders import Folder, output_at
from stream_clf.selection.predictions import write_table
from stream_clf.selection.tabulate import Tabulate


def evaluate(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    threshold: Threshold | None = None,
    loss_matrix: ArrayLike | None = None,
    pos_label: object = None,
) -> Evaluation:
    """Compute an `Evaluation`: every metric of a model on labelled rows.

    It takes one pass, and more only if the bounds of the AUC are then more than 1e-4 apart.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted model.
    X : Dataset or array-like of shape (n_rows, n_features)
        The rows, as for `fit`.
    y : array-like, optional
        The labels, unless `X` holds them.
    sample_weight : array-like of shape (n_rows,), optional
        A weight for each row, as for `fit`.
    threshold : float or array-like or dict, optional
        Call a row positive if its probability is at least this. A model without probabilities
        compares its `decision_function` instead. For two classes and multilabel models. Labels
        can each have their own: in the order of `classes_`, or by name. By default the model's own.
    loss_matrix : array-like of shape (n_classes, n_classes), optional
        Rows are the truth and columns the decision, in the order of `classes_`. The cost is
        reported, and without a threshold each row gets the class of least expected loss.
    pos_label : str or int or bool, optional
        The one of two classes that the threshold, F1 and the curves are about. By default the
        second of numbers, booleans and no/yes, and of other names the rarer in training.
    """
    fitted, X = fitted_and_rows(model, X)
    rule = DecisionRule.of(fitted.classifier).about(pos_label).adjusted(threshold, loss_matrix)
    return evaluator.evaluate(fitted, dataset_for(fitted, X, y, sample_weight), rule)


def drift(model: Any, data: Any) -> Drift:
    """Find the input columns in which new rows differ from the model's training rows.

    It takes one pass, and needs no labels. A column has drifted if its population stability index
    is above 0.1, and more than the sampling noise of both sides can explain.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted model.
    data : Dataset or array-like of shape (n_rows, n_features)
        The rows, as for `fit`. An array may hold NaN.

    Returns
    -------
    Drift
        With `drifted`, the names of the columns by their effect on the predictions.
    """
    fitted, data = fitted_and_rows(model, data)
    profile = require_profile(fitted)
    is_array = len(getattr(data, "shape", ())) == 2 and not is_frame(data)
    if not is_array and fitted.input_schema.recipe is not None:
        return measure_drift(fitted, profile, dataset_for(fitted, data, labelled=False))
    # Few rows of a chunk are read, so cutting small data for the threads would cost more time.
    is_dense = isinstance(data, np.ndarray) or is_pandas(data)
    chunk_rows = CHUNK_BYTES // (8 * fitted.input_schema.n_features) + 1 if is_dense else None
    rows = as_dataset(data, chunk_rows=chunk_rows, takes_missing=True)
    return measure_drift(fitted, profile, rows)


def decide(model: Any, X: Any, loss_matrix: ArrayLike) -> Any:
    """Choose for each row the class with the least expected loss. A tie goes to the first.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted model with probabilities. `calibrate` gives them to one that has none.
    X : Dataset or array-like of shape (n_rows, n_features)
        The rows, as for `fit`.
    loss_matrix : array-like of shape (n_classes, n_classes)
        Rows are the truth and columns the decision, in the order of `classes_`.

    Returns
    -------
    array of shape (n_rows,)
        The labels. Like `predict`, it is a lazy Dask array for Dask, zarr and Dataset input.
    """
    fitted, X = fitted_and_rows(model, X)
    rule = DecisionRule.of(fitted.classifier).for_predicting(loss_matrix=loss_matrix)
    return predict_rows(rule, "predict", rows_to_predict(fitted, X))


def top_k(model: Any, X: Any, k: int) -> tuple[Any, Any]:
    """The `k` best labels of each row, the best first. A tie goes to the first class.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted model.
    X : Dataset or array-like of shape (n_rows, n_features)
        The rows, as for `fit`.
    k : int
        At most the number of classes.

    Returns
    -------
    labels : array of shape (n_rows, k)
        Like `predict`, both are lazy Dask arrays for Dask, zarr and Dataset input.
    scores : array of shape (n_rows, k)
        The probabilities of those labels, or their margins if the model has none.
    """
    fitted, X = fitted_and_rows(model, X)
    return find_best_labels(DecisionRule.of(fitted.classifier), k, rows_to_predict(fitted, X))


def write_predictions(
    model: Any,
    data: Any,
    path: PathLike,
    *,
    proba: bool = False,
    scores: bool = False,
    keep: str | Sequence[str] | None = None,
    explain: int = 0,
    top: int = 0,
    threshold: Threshold | None = None,
    loss_matrix: ArrayLike | None = None,
    pos_label: object = None,
    storage_options: StorageOptions = None,
) -> None:
    """Write one row of output for each row of data, in order, a chunk at a time.

    The first column is `prediction`. In CSV, text that a spreadsheet would run as a formula gets
    an apostrophe in front.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted model.
    data : Dataset or array-like of shape (n_rows, n_features)
        The rows, as for `fit`.
    path : str or path
        A file, an fsspec URL, or "-" for standard output. It is Parquet if it ends in `.parquet`,
        and otherwise CSV; `.tsv` has tabs, and a further `.gz` or `.zst` compresses. A folder, or a
        name that ends in `/`, gets Parquet parts, and `.zarr` a group with an array for each
        column; the workers write both. Earlier output is replaced only by complete output.
    proba : bool
        Add a column `proba_LABEL` for each class.
    scores : bool
        Add `decision_function`: the column `score`, or `score_LABEL` for each class.
    keep : str or list of str, optional
        Columns to copy to the output. Of a frame, any columns or its named index. Of a Dataset,
        those that it was read with as `keep`, and by default all of them.
    explain : int
        Add this many of the largest contributions to each score, as `explain` finds them: the
        columns `reason_1`, `share_1` and so on. With more than two classes, they explain the score
        of the predicted one, and with several labels that of the best.
    top : int
        Add this many of the best labels, as `top_k` finds them: `label_1`, `score_1` and so on.
    threshold : float or array-like or dict, optional
        Call a row positive from this probability on, as for `evaluate`.
    loss_matrix : array-like of shape (n_classes, n_classes), optional
        Predict the class with the least expected loss, as `decide` does. Pass this or `threshold`,
        not both.
    pos_label : str or int or bool, optional
        The one of two classes that the threshold and the reasons are about, as for `evaluate`.
    storage_options : dict, optional
        For fsspec, such as credentials.
    """
    fitted, X = fitted_and_rows(model, data)
    rule = DecisionRule.of(fitted.classifier).about(pos_label)
    rule = rule.for_predicting(threshold, loss_matrix)
    output = output_at(path, storage_options)
    keep = None if keep is None else list(map(str, as_tuple(keep)))
    table = Tabulate(rule, proba, scores, keep, top=top).explaining(fitted, explain)
    if is_dask_frame(X) and (keep or isinstance(output, Folder)):
        table.keeping(X._meta)  # noqa: SLF001  # a wrong name fails before any work
        rows = rows_to_predict(fitted, X, keep or ())
    else:
        table, rows = table.keeping(data), transformed(fitted, X, keep or ())
    write_table(fitted, rows, table, output)


def calibrate(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """Give a model calibrated probabilities, by Platt scaling of its scores. It takes one pass.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted model. It is copied, and stays as it is.
    X : Dataset or array-like of shape (n_rows, n_features)
        Rows that the model was not fitted on.
    y : array-like, optional
        The labels, unless `X` holds them.
    sample_weight : array-like of shape (n_rows,), optional
        A weight for each row, as for `fit`.

    Returns
    -------
    classifier or sklearn.pipeline.Pipeline
        A model with `predict_proba`, which predicts the likeliest class.
    """
    fitted, X = fitted_and_rows(model, X)
    data = fitted.transform(dataset_for(fitted, X, y, sample_weight))
    model = copy.deepcopy(chosen_by(model))
    return servable(_ending_in(CalibratedClassifier(flattened(model)[-1]).fit(data), model))


def _ending_in(classifier: Any, model: Any) -> Any:
    if not hasattr(model, "steps"):
        return classifier
    *steps, (name, last) = model.steps
    return type(model)([*steps, (name, _ending_in(classifier, last))])
