"""The arguments that `cross_validate` and `compare` have in common."""

from typing import Any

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
