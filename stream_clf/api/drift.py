"""The public function that compares new rows with a model's training rows."""

from typing import Any

from stream_clf.data.arrays import as_dataset
from stream_clf.data.frames import is_frame
from stream_clf.estimators.assembling import fitted_and_rows
from stream_clf.estimators.rows import dataset_for
from stream_clf.selection.drift import Drift, measure_drift, require_profile


def drift(model: Any, data: Any) -> Drift:
    """Find the input columns in which new rows differ from the model's training rows.

    It takes one pass, and needs no labels. A column has drifted if its population stability index
    is above 0.1, and more than the sampling noise of both sides can explain.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        A fitted stream_clf classifier, alone or after steps from `stream_clf.features`.
    data : Dataset or array-like of shape (n_rows, n_features)
        The rows, in any container that `predict` takes. An array may hold NaN.

    Returns
    -------
    Drift
        With `drifted`, the names of the columns by their effect on the predictions, and
        `to_frame()` and `to_dict()` for the figures of every column.
    """
    fitted, data = fitted_and_rows(model, data)
    profile = require_profile(fitted)
    is_array = len(getattr(data, "shape", ())) == 2 and not is_frame(data)
    if is_array or fitted.input_schema.recipe is None:
        return measure_drift(fitted, profile, as_dataset(data, None, None, takes_missing=True))
    return measure_drift(fitted, profile, dataset_for(fitted, data, labelled=False))
