"""The values that shrinkage and priors may take."""

import math
from typing import Any

import numpy as np

from stream_clf.arguments import check_number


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
