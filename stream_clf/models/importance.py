"""The features and terms that matter most to a fitted model, by name."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_clf.kernels.rows import Array
from stream_clf.models.additive.fitted import FittedAdditive, Term
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.trees.fitted import FittedTrees


class Feature(NamedTuple):
    """`effect` is the weight times the feature's standard deviation, so it has no unit."""

    name: str
    weight: float
    effect: float


def feature_namer(model: FittedPipeline) -> Callable[[int], str]:
    """A function that names a feature of the classifier. A list might need billions of names."""
    name_of: Callable[[int], str] = model.input_schema.name_of
    for step in model.steps:
        name_of = functools.partial(step.name_out, name_in=name_of)
    return name_of


def top_features(model: FittedPipeline, n: int = 10) -> dict[object, list[Feature]] | None:
    """For each label, the `n` features that most separate its class from the others.

    Those that favour the class come first, strongest first. If there is room, those that count
    against it follow. None for a model without `class_contrasts`.
    """
    classifier = model.uncalibrated
    weights = classifier.class_contrasts()
    if weights is None:
        return None
    spreads, name_of, found = classifier.column_spreads(), feature_namer(model), {}
    for label, row in zip(classifier.classes.tolist(), weights, strict=True):
        effects = row if spreads is None else row * spreads[1]
        found[label] = [
            Feature(name_of(j), float(row[j]), float(effects[j])) for j in _strongest(effects, n)
        ]
    return found


def _strongest(weights: Array, n: int) -> list[int]:
    order = np.argsort(-weights, kind="stable")
    positive = [int(column) for column in order[:n] if weights[column] > 0]
    return positive + [int(c) for c in order[::-1][: n - len(positive)] if weights[c] < 0]


def ranked_terms(model: FittedPipeline) -> list[Term]:
    """The terms of an additive model, the most important first. Other models have none."""
    fitted = model.uncalibrated
    if not isinstance(fitted, FittedAdditive):
        return []
    return list(map(fitted.term, np.argsort(-fitted.term_importances, kind="stable").tolist()))


def ranked_inputs(model: FittedPipeline) -> dict[str, float]:
    """The `feature_importances_` of trees by name, the largest first. Other models have none."""
    fitted = model.uncalibrated
    if not isinstance(fitted, FittedTrees):
        return {}
    pairs = zip(fitted.input_names, fitted.feature_importances.tolist(), strict=True)
    return dict(sorted(pairs, key=lambda pair: -pair[1]))


def for_one_class(term: Term, classes: Array) -> tuple[Term, object]:
    """The term for the class whose score it moves most, and that class."""
    if len(classes) == 2:
        return term, classes[1]
    effects = term.effect.reshape(-1, len(classes))
    k = int(np.ptp(effects, axis=0).argmax()) if effects.size else 0
    arrays = {name: own[..., k] for name, own in vars(term).items() if name != "x" and np.ndim(own)}
    return Term(**vars(term) | arrays), classes[k]


def strongest_levels(term: Term, n: int) -> Array:
    """The positions of the `n` levels of most effect, from the lowest effect to the highest."""
    strongest = np.argsort(-np.abs(term.effect))[:n]
    return strongest[np.argsort(term.effect[strongest])]


def point_labels(points: Array) -> list[str]:
    """The knots or levels of a term, as text."""
    if points.dtype.kind == "f":
        return [f"{point:.4g}" for point in points]
    return list(map(str, points.astype("datetime64[D]") if points.dtype.kind == "M" else points))
