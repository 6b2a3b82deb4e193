"""The steps and the classifier of a user's model, which may be a nested `Pipeline`."""

import sys
from typing import Any

from stream_clf.estimators.classifier import Classifier
from stream_clf.estimators.conversion import is_ours, method_of
from stream_clf.models.steps.base import StepMethod


def parts_of(model: Any) -> list[Any]:
    """The feature steps, in order, and last the classifier."""
    *steps, classifier = flattened(model) or [model]
    if not isinstance(classifier, Classifier):
        raise TypeError(
            f"A stream_clf classifier, or a Pipeline that ends in one, is needed, not "
            f"{type(classifier).__name__}. Judge other models with stream_clf.evaluate_scores. "
            "If it is a search such as GridSearchCV, pass its best_estimator_."
        )
    for step in steps:
        if not is_our_step(step):
            raise TypeError(
                f"The step {type(step).__name__} cannot run a chunk at a time. Use the steps in "
                "stream_clf.features, or transform the data first."
            )
    return [*steps, classifier]


def is_our_step(step: Any) -> bool:
    return is_ours(step) and isinstance(method_of(step), StepMethod)


def is_pipeline(model: Any) -> bool:
    """This avoids importing `Pipeline`, which takes a third of a second."""
    module = sys.modules.get("sklearn.pipeline")
    return module is not None and isinstance(model, module.Pipeline)


def flattened(model: Any) -> list[Any]:
    model = chosen_by(model)
    if not is_pipeline(model):
        return [] if isinstance(model, str | None) else [model]  # or "passthrough"
    return [part for _, step in model.steps for part in flattened(step)]


def chosen_by(model: Any) -> Any:
    """The model that a fitted `AutoClassifier` stands for, or else the model itself."""
    return vars(model).get("best_model_", model) if isinstance(model, Classifier) else model
