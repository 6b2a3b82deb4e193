"""What `class_weight` multiplies the rows of each class by."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_clf.arguments import check_number
from stream_clf.data.labels.classes import listed, positions
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array
from stream_clf.stats.moments import ratio


def check_class_weight(model: Any) -> None:
    class_weight, name = model.class_weight, f"class_weight of {type(model).__name__}"
    if isinstance(class_weight, Mapping):
        for factor in class_weight.values():
            check_number(f"Each {name}", factor)
    elif not isinstance(class_weight, str | None) or class_weight not in (None, "balanced"):
        raise ValueError(f'{name} must be a dict or "balanced", not {class_weight!r}.')


def class_factors(class_weight: Any, classes: Array, totals: Array) -> Array:
    """Shaped like `totals`, whose last axis holds the weight of each of the `classes`."""
    if class_weight is None:
        return np.ones(totals.shape)
    if isinstance(class_weight, Mapping):
        return np.ones(totals.shape) * _named(class_weight, classes)
    n_present = np.count_nonzero(totals, axis=-1, keepdims=True)
    return ratio(np.ones(totals.shape) * totals.sum(axis=-1, keepdims=True), totals * n_present)


def _named(class_weight: Mapping[Any, Any], classes: Array) -> Array:
    """A label that is no class is a mistake, unless every class is named too."""
    found = positions(list(class_weight), classes)
    if (found < 0).any() and np.count_nonzero(found >= 0) < len(classes):
        raise DataError(
            f"class_weight names {list(class_weight)[int(np.argmin(found))]!r}, which is not "
            f"among the classes {listed(classes)}."
        )
    factors = np.ones(len(classes))
    for position, factor in zip(found, class_weight.values(), strict=True):
        if position >= 0:
            factors[position] = factor
    return factors
