"""From the X, y and sample_weight that users pass, to the `Dataset` that a model takes."""

import warnings
from dataclasses import replace
from typing import Any

from stream_clf.data.arrays import as_dataset, with_labels
from stream_clf.data.columns import Columns
from stream_clf.data.dask_frames import is_dask_frame
from stream_clf.data.dataset import Dataset
from stream_clf.data.frames import has_gaps, is_frame, numeric_columns, text_names
from stream_clf.engine.zipping import is_shuffled
from stream_clf.errors import DataError, DataWarning
from stream_clf.features.encoding.recipe import KIND, Recipe
from stream_clf.models.method import Fitted
from stream_clf.models.pipeline import FittedPipeline


def dataset_for(
    model: Any, X: Any, y: Any = None, sample_weight: Any = None, *, labelled: bool = True
) -> Dataset:
    """The rows as a method, a fitted value or a fitted pipeline takes them.

    A raw frame goes through the recipe of a fitted model, and gets a new one for a method.
    Without `y`, its labels are in the column that the recipe names, unless not `labelled`.
    """
    if isinstance(model, FittedPipeline):
        model = (*model.steps, model.classifier)[0]
    like = Columns.of(model.schema) if isinstance(model, Fitted) and is_frame(X) else None
    if is_raw(X, like):
        return _encoded(X, {"label": y, "weight": sample_weight}, like, labelled)
    method = getattr(model, "method", model)
    while isinstance(inner := getattr(method, "estimator", None), Fitted):
        method = inner.method
    return as_dataset(X, y, sample_weight, takes_missing=getattr(method, "takes_missing", False))


def is_raw(frame: Any, like: Columns | None = None) -> bool:
    """Whether it is a frame whose columns are those of a table, and not features already."""
    if not is_frame(frame):
        return False
    if (columns := numeric_columns(frame)) is None:
        return True
    if (names := text_names(columns)) is None:
        return False  # without names it is an array
    if like is None:
        return has_gaps(frame)
    if like.recipe is None or like.recipe["kind"] != KIND or "steps" in like.recipe:
        return False
    recipe, features = Recipe.from_json(like.recipe), like.feature_names
    if features == recipe.sources:  # the recipe may leave nothing to do
        return names != features or recipe.divide not in (None, 1) or has_gaps(frame)
    return features is None or not set(features) <= set(names)


def _encoded(frame: Any, answers: dict[str, Any], like: Columns | None, labelled: bool) -> Dataset:
    """`answers` are the labels and the weights, by the reader's options for their columns."""
    from stream_clf.readers.options import ReadOptions  # models of arrays never need a reader
    from stream_clf.readers.registry import reader_for
    from stream_clf.store.temporary import temporary_dataset

    labelled, options = labelled and answers["label"] is None, dict[str, Any]()
    if any(column is not None for column in answers.values()) and _has_no_fixed_order(frame):
        frame, options = _with_columns(frame, answers)
        labelled, answers = True, {}
    reader = reader_for(frame, [], ReadOptions(**options), labelled, like)
    data = replace(temporary_dataset(reader), lazy=is_dask_frame(frame))
    for message in reader.warnings:
        warnings.warn(message, DataWarning, stacklevel=4)
    return with_labels(data, *answers.values())


def _has_no_fixed_order(frame: Any) -> bool:
    return is_dask_frame(frame) and is_shuffled(frame.index.to_dask_array())


def _with_columns(frame: Any, answers: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Only as columns of a shuffled frame do the labels and weights stay with their rows."""
    given = {f"({option})": column for option, column in answers.items() if column is not None}
    if not all(map(is_dask_frame, given.values())):
        raise DataError(
            "X comes from a Dask shuffle or merge, whose order of rows may change from run to "
            "run. Pass y and sample_weight as columns of that Dask frame, or persist it first."
        )
    return frame.assign(**given), {name.strip("()"): name for name in given}
