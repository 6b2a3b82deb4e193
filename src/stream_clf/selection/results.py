"""The arguments and the results that `cross_validate` and `compare` have in common."""

import math
from typing import Any

import numpy as np

from stream_clf.data.arrays import as_dataset
from stream_clf.data.dataset import Dataset
from stream_clf.selection.evaluation import METRICS


def labelled_dataset(data: Any) -> Dataset:
    if isinstance(data, tuple) and len(data) in (2, 3):
        data = as_dataset(*data)
    if not isinstance(data, Dataset):
        raise TypeError("data must be a Dataset, or a tuple (X, y) or (X, y, sample_weight).")
    data.schema.labels  # noqa: B018 (it raises if there are none)
    return data


def check_scoring(scoring: str) -> None:
    known = [name for name in METRICS if "cost" not in name]  # costs need a loss matrix
    if scoring not in known:
        raise ValueError(f"scoring must be one of {', '.join(known)}, not {scoring!r}.")


def plain(value: Any) -> Any:
    """Strict JSON data. NaN becomes None; infinities, and objects among settings, become text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, int | float | str) else repr(value)
