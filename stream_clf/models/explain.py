"""What a fitted model has learnt, by the names of its features."""

import functools
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from stream_clf.kernels.rows import Array
from stream_clf.models.base import Classifier
from stream_clf.models.linear import LinearClassifier
from stream_clf.models.one_pass import OnePassClassifier
from stream_clf.models.pipeline import learner_of, split_model
from stream_clf.stats.moments import Moments, ratio


def top_features(model: Any, n: int = 10) -> dict[Any, list[tuple[str, float]]] | None:
    """The features that most separate each class from the others.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
    n : int
        The most features for each class.

    Returns
    -------
    dict or None
        For each label, (name, weight) pairs: those that speak for the class, strongest first,
        and if there is room those that speak against it. For a linear model the weight is the
        class's coefficient against the rest, so it depends on the feature's unit. For GaussianNB
        and QDA it is the gap between the means of the class and the rest, in standard deviations.
        None for a model without such weights.
    """
    steps, classifier = split_model(model)[0], learner_of(model)
    check_is_fitted(classifier)
    if (weights := _weights(classifier)) is None:
        return None
    name_of = _namer([*steps, classifier])
    return {
        label: [(name_of(column), float(row[column])) for column in _strongest(row, n)]
        for label, row in zip(classifier.classes_.tolist(), weights, strict=True)
    }


def _weights(model: Classifier) -> Array | None:
    """A row for each class."""
    if isinstance(model, OnePassClassifier) and model._fault_ is not None:
        return None
    if isinstance(model, LinearClassifier):
        return _against_the_rest(model)
    summary = getattr(model, "_summary_", None)
    moments = getattr(summary, "moments", summary)
    if not isinstance(moments, Moments):
        return None
    total, weights = moments.weights.sum(), moments.weights[:, None]
    gaps = ratio(moments.spread() * total * (weights > 0), total - weights)
    return ratio(gaps, np.sqrt(moments.pooled().variances))


def _against_the_rest(model: LinearClassifier) -> Array:
    coef, n_classes = model.coef_, len(model.classes_)
    if model.multilabel_:
        return coef
    if n_classes == 2:
        return np.vstack([-coef, coef])
    if getattr(model, "multi_class_", None) == "ovo":
        weights = np.zeros((n_classes, coef.shape[1]))
        for row, (first, second) in zip(coef, combinations(range(n_classes), 2), strict=True):
            weights[first] -= row
            weights[second] += row
        return weights / (n_classes - 1)
    if model._has_separate_boundaries():
        return coef
    present = np.isfinite(model.intercept_)[:, None]  # a class without rows has no say
    others = ratio(coef.sum(axis=0, where=present) - coef, present.sum() - 1)
    return np.where(present, coef - others, 0.0)


def _strongest(weights: Array, n: int) -> list[int]:
    order = np.argsort(-weights, kind="stable")
    positive = [int(column) for column in order[:n] if weights[column] > 0]
    return positive + [int(c) for c in order[::-1][: n - len(positive)] if weights[c] < 0]


def _namer(chain: list[Any]) -> Callable[[int], str]:
    """Names columns of the last estimator's input, without listing them all."""
    names = getattr(chain[0], "feature_names_in_", None)
    name_of: Callable[[int], str] = "x{}".format if names is None else names.__getitem__
    for step in chain[:-1]:
        name_of = functools.partial(step._name_out, name_in=name_of)
    return name_of
