"""The prior probability of each class."""

import math
from typing import Any

import numpy as np

from stream_clf.kernels.rows import Array
from stream_clf.models.one_pass.base import Underdetermined


def check_priors(name: str, value: Any) -> None:
    priors = np.asarray([1.0] if value is None else value)
    usable = priors.ndim == 1 and priors.dtype.kind in "iuf" and (priors >= 0).all()
    if not usable or not 0 < priors.sum() < math.inf:
        raise ValueError(f"{name} must be a list of numbers of at least 0, not {value!r}.")


def priors_of(given: Any, weights: Array, name: str = "priors") -> Array:
    """The given priors, or else the classes' shares; 0 for a class without rows."""
    priors = weights if given is None else np.asarray(given, dtype=float)
    if priors.shape != weights.shape:
        raise ValueError(
            f"{name} must hold a number for each of {len(weights)} classes, not {given!r}."
        )
    priors = np.where(weights > 0, priors, 0.0)
    if not priors.any():
        raise Underdetermined(f"No class that has rows has a prior above 0. Change {name}.")
    shares: Array = priors / priors.sum()
    return shares


def log_of(shares: Array) -> Array:
    """The logarithm, -inf at 0."""
    with np.errstate(divide="ignore"):
        logs: Array = np.log(shares)
    return logs
