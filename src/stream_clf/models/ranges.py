"""The values that settings may take."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stream_clf.data.labels import listed, positions
from stream_clf.kernels.rows import Array
from stream_clf.stats.moments import ratio


def check_number(name: str, value: Any, most: float = math.inf) -> None:
    if not (isinstance(value, numbers.Real) and math.isfinite(value) and 0 <= float(value) <= most):
        bounds = "of at least 0" if most == math.inf else f"from 0 to {most}"
        raise ValueError(f"{name} must be a finite number {bounds}, not {value!r}.")


def check_count(name: str, value: Any) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")


def check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {listed(choices)}, not {value!r}.")


def check_shrinkage(value: Any) -> None:
    if isinstance(value, str) and value != "oas":
        raise ValueError(f'shrinkage must be a number from 0 to 1, "oas" or None, not {value!r}.')
    if value not in (None, "oas"):
        check_number("shrinkage", value, most=1)


def check_priors(name: str, value: Any) -> None:
    priors = np.asarray([1.0] if value is None else value)
    usable = priors.ndim == 1 and priors.dtype.kind in "iuf" and (priors >= 0).all()
    if not usable or not 0 < priors.sum() < math.inf:
        raise ValueError(f"{name} must be a list of numbers of at least 0, not {value!r}.")


def class_factors(class_weight: Any, classes: Array, weights: Array) -> Array:
    """What `class_weight` multiplies each class by, given the classes' total weights."""
    factors = np.ones(len(classes))
    if class_weight is None:
        return factors
    if not isinstance(class_weight, Mapping):
        if not isinstance(class_weight, str) or class_weight != "balanced":
            raise ValueError(f'class_weight must be a dict or "balanced", not {class_weight!r}.')
        return ratio(factors * weights.sum(), weights * np.count_nonzero(weights))
    found = positions(list(class_weight), classes)
    if (found < 0).any() and (found >= 0).sum() < len(classes):
        unknown = list(class_weight)[int(np.argmin(found))]
        raise ValueError(f"class_weight names {unknown!r}, but the classes are {listed(classes)}.")
    for position, factor in zip(found, class_weight.values(), strict=True):
        check_number("A class_weight", factor)
        if position >= 0:
            factors[position] = factor
    return factors
