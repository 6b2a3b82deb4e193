"""The columns of an earlier store or model, which new data must have too."""

import os
from typing import Any

from stream_clf.data.dataset import Dataset
from stream_clf.data.recipe import stored_recipe
from stream_clf.data.schema import Columns
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.location import Location, StorageOptions
from stream_clf.readers.sources import is_zarr
from stream_clf.store.read import open_manifest


def columns_of(like: Any, options: StorageOptions) -> Columns:
    """The columns of a dataset, a fitted model, or the path of a store or a model file."""
    if isinstance(like, Columns):
        return like
    if isinstance(like, Dataset):
        return Columns.of(like.schema)
    if isinstance(like, str | os.PathLike):
        location = Location.of(like, options)
        if not location.exists():
            raise DataError(
                f"There is no store or model at {location}. Check {with_option_names('--like')}."
            )
        if is_zarr(location):
            return open_manifest(location).columns
        from stream_clf.models.model_file import read_model

        return read_model(location).columns
    from stream_clf.estimators.parts import flattened

    parts = flattened(like) or [like]
    first, last = parts[0], parts[-1]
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
        stored_recipe(getattr(first, "recipe_", None)),
        classes=None if getattr(last, "label_view_", None) else getattr(last, "classes_", None),
    )
