"""Giving a fitted model probabilities, or better ones."""

import copy
from typing import Any

from sklearn.pipeline import Pipeline

from stream_clf.data.arrays import as_dataset
from stream_clf.models.base import Classifier
from stream_clf.models.calibrated import CalibratedClassifier
from stream_clf.models.pipeline import prepared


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
    model = copy.deepcopy(model)
    classifier, data = prepared(model, as_dataset(X, y, sample_weight))
    return _ending_in(CalibratedClassifier(classifier).fit(data), model)


def _ending_in(classifier: Classifier, model: Any) -> Any:
    if not isinstance(model, Pipeline):
        return classifier
    *steps, (name, last) = model.steps
    return Pipeline([*steps, (name, _ending_in(classifier, last))])
