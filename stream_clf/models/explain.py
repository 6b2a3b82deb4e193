"""What a fitted model has learnt, by the names of its features."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from stream_clf.kernels.rows import Array
from stream_clf.models.pipeline import FittedPipeline


def top_features(model: FittedPipeline, n: int = 10) -> dict[Any, list[tuple[str, float]]] | None:
    """For each label, the `n` features that most separate its class from the others.

    They are (name, weight) pairs: those that speak for the class, strongest first, and if there
    is room those that speak against it. None for a model without `class_contrasts`.
    """
    classifier = model.uncalibrated
    if (weights := classifier.class_contrasts()) is None:
        return None
    name_of: Callable[[int], str] = model.input_schema.name_of
    for step in model.steps:  # the names are not listed, as there may be billions
        name_of = functools.partial(step.name_out, name_in=name_of)
    return {
        label: [(name_of(column), float(row[column])) for column in _strongest(row, n)]
        for label, row in zip(classifier.classes.tolist(), weights, strict=True)
    }


def _strongest(weights: Array, n: int) -> list[int]:
    order = np.argsort(-weights, kind="stable")
    positive = [int(column) for column in order[:n] if weights[column] > 0]
    return positive + [int(c) for c in order[::-1][: n - len(positive)] if weights[c] < 0]
