"""The columns of an earlier store or model, which new data must have too."""

import os
from importlib import import_module
from typing import Any

from stream_clf.data.dataset import Dataset
from stream_clf.data.fitted import same_recipe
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
        like = import_module("stream_clf").load(like, storage_options=options)  # a higher layer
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


def _end_of(model: Any, end: int) -> Any:
    while hasattr(model, "steps"):
        model = [step for _, step in model.steps if step not in (None, "passthrough")][end]
    return model


def check_stored(data: Dataset, like: Columns, other: str) -> None:
    """Refuse parsed rows whose columns are not those of `like`, which `other` names."""
    own = Columns.of(data.schema)
    names = own.feature_names, like.feature_names
    if not same_recipe(own.recipe, like.recipe):
        fault = f"was made with another recipe than {other}"
    elif own.n_features != like.n_features:
        fault = f"has {own.n_features:,} features, and {other} has {like.n_features:,}"
    elif None not in names and names[0] != names[1]:
        fault = f"has other column names than {other}, or another order of them"
    else:
        return
    raise DataError(
        f"{data.schema.origin} {fault}. Convert its raw files again with --like STORE_OR_MODEL "
        "(like=)."
    )
