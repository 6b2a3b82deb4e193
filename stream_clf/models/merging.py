"""Merging saved models, which may have feature steps."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

from stream_clf.errors import DataError
from stream_clf.models.one_pass import OnePassClassifier
from stream_clf.models.pipeline import chained, split_model


def merge_models(models: Sequence[Any]) -> Any:
    """The model of all their rows. Pipelines must have the same steps, fitted on the same rows."""
    (steps, first), *others = map(split_model, models)
    if not isinstance(first, OnePassClassifier):
        raise DataError(
            f"A {type(first).__name__} cannot merge: only models of one-pass statistics can, such "
            "as naive Bayes and LDA. Fit it on all the data at once."
        )
    for more, _ in others:
        if len(more) != len(steps) or not all(map(_same_map, steps, more)):
            names = [", ".join(type(s).__name__ for s in side) or "none" for side in (steps, more)]
            raise DataError(
                f"These models cannot merge: their feature steps ({names[0]}; {names[1]}) differ, "
                "or were fitted on different rows. Add rows to one of them with --resume."
            )
    merged = functools.reduce(lambda model, pair: model.merge(pair[1]), others, first)
    return chained(copy.deepcopy(steps), merged)


def _same_map(a: Any, b: Any) -> bool:
    if type(a) is not type(b) or a.n_features_in_ != b.n_features_in_:
        return False
    names = [getattr(step, "feature_names_in_", ()) for step in (a, b)]
    same_names = all(x == y for x, y in zip(*names, strict=False))
    return same_names and bool(a._digest() == b._digest())
