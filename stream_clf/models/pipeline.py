"""A model as feature steps and a classifier, whether or not it is a scikit-learn `Pipeline`."""

import sys
from collections.abc import Sequence
from typing import Any

from stream_clf.data.dataset import Dataset
from stream_clf.models.base import Classifier
from stream_clf.models.calibrated import CalibratedClassifier


def split_model(model: Any) -> tuple[list[Any], Classifier]:
    """The feature steps, in order, and the classifier that ends them."""
    *steps, classifier = _flat(model)
    if not isinstance(classifier, Classifier):
        raise TypeError(
            f"A stream_clf classifier, or a Pipeline that ends in one, is needed, not "
            f"{type(classifier).__name__}. Judge other models with stream_clf.evaluate_scores."
        )
    for step in steps:
        if not type(step).__module__.startswith("stream_clf."):
            raise TypeError(
                f"The step {type(step).__name__} cannot run a chunk at a time. Use the steps in "
                "stream_clf.features, or transform the data first."
            )
    return steps, classifier


def chained(steps: Sequence[Any], classifier: Any) -> Any:
    """The reverse of `split_model`."""
    if not steps:
        return classifier
    from sklearn.pipeline import make_pipeline

    return make_pipeline(*steps, classifier)


def is_pipeline(model: Any) -> bool:
    """Asks without importing `Pipeline`, which takes a third of a second."""
    module = sys.modules.get("sklearn.pipeline")
    return module is not None and isinstance(model, module.Pipeline)


def learner_of(model: Any) -> Any:
    """The classifier, from behind feature steps and calibration."""
    classifier = split_model(model)[1]
    while isinstance(classifier, CalibratedClassifier):
        classifier = classifier.estimator
    return classifier


def _flat(model: Any) -> list[Any]:
    if not is_pipeline(model):
        return [model]
    return [
        part for _, step in model.steps if step not in (None, "passthrough") for part in _flat(step)
    ]


def prepared(model: Any, data: Dataset) -> tuple[Classifier, Dataset]:
    """The fitted classifier, and the data, lazily, as the classifier takes it."""
    steps, classifier = split_model(model)
    for step in steps:
        data = step.transform(data)
    return classifier, classifier._rows(data)
