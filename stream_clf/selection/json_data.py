"""Results as strict JSON data."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np


def json_data(value: Any, infinite: Callable[[float], Any] = str) -> Any:
    """NaN becomes None. Infinities, by default, and objects among settings become text."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "biuU" or (value.dtype.kind == "f" and np.isfinite(value).all()):
            return value.tolist()
        value = value.tolist()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {str(key): json_data(item, infinite) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_data(item, infinite) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else infinite(value)
    return value if value is None or isinstance(value, int | float | str) else repr(value)
