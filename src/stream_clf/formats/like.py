"""The columns of an earlier store or model, which new data must have too."""

import os
from types import SimpleNamespace
from typing import Any

from stream_clf import archive
from stream_clf.data.dataset import Dataset
from stream_clf.data.fitted import other_steps, steps_of
from stream_clf.errors import DataError
from stream_clf.formats.sources import is_zarr
from stream_clf.formats.store.manifest import Columns
from stream_clf.formats.store.read import open_manifest
from stream_clf.location import Location, StorageOptions


def columns_of(like: Any, options: StorageOptions) -> Columns:
    """Those of a dataset, a fitted model or pipeline, or the path of a store or a model file."""
    if isinstance(like, Dataset):
        return Columns.of(like.schema)
    if isinstance(like, str | os.PathLike):
        location = Location.of(like, options)
        if not location.exists():
            raise DataError(f"There is no store or model at {location}. Check --like (like=).")
        if is_zarr(location):
            return open_manifest(location).columns
        like = archive.read(location, "model", archive.MODEL_VERSION, _attributes)
    first, last = _end_of(like, 0), _end_of(like, -1)
    if not hasattr(first, "n_features_in_"):
        raise TypeError(
            "like must be a Dataset, a fitted model, or the path of a store or a model file. "
            f"This {type(like).__name__} is none of them, or is not fitted yet."
        )
    names = getattr(first, "feature_names_in_", None)
    return Columns(
        int(first.n_features_in_),
        bool(getattr(last, "multilabel_", False)),
        None if names is None else list(names),
        getattr(first, "recipe_", None),
    )


def _attributes(name: str, fields: dict[str, Any]) -> Any:
    """What a saved object has learnt. Making the estimator itself would import scikit-learn."""
    return SimpleNamespace(**fields.get("learnt", fields))


def _end_of(model: Any, end: int) -> Any:
    while hasattr(model, "steps"):
        model = [step for _, step in model.steps if step not in (None, "passthrough")][end]
    return model


def check_readable(like: Columns | None) -> None:
    """A recipe names the feature steps that followed it, but cannot repeat them."""
    if like is not None and "steps" in (like.recipe or {}):
        raise DataError(
            f"The earlier rows went through {steps_of(like.recipe)}, which reading a file cannot "
            "repeat. Read it like the untransformed data and apply the same fitted steps, or fit "
            "and save the steps with the model as a Pipeline."
        )


def check_stored(data: Dataset, like: Columns, other: str) -> None:
    """Refuse parsed rows whose columns are not those of `like`, which `other` names."""
    if fault := other_steps(data.schema.recipe, like.recipe):
        raise DataError(f"{data.schema.origin} and {other} {fault}")
    if fault := Columns.of(data.schema).mismatch(like, other):
        raise DataError(
            f"{data.schema.origin} {fault}. Convert its raw files again with --like "
            "STORE_OR_MODEL (like=)."
        )
