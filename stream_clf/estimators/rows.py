"""From the X, y and sample_weight that users pass, to the `Dataset` that a model takes."""

import functools
import itertools
import operator
import sys
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stream_clf.arguments import expand_patterns
from stream_clf.data.arrays import as_dataset, with_labels
from stream_clf.data.dask_frames import can_join, with_columns
from stream_clf.data.dataset import Dataset
from stream_clf.data.frames import (
    arrow_table,
    check_same_order,
    has_missing_values,
    is_dask_frame,
    is_frame,
    is_in_memory,
    is_pandas,
    numeric_columns,
    text_names,
)
from stream_clf.data.labels.classes import places_of
from stream_clf.data.partitioned import DeferredDataset, Partitioned
from stream_clf.data.schema import Columns
from stream_clf.errors import DataError, DataWarning
from stream_clf.features.encoding.batch import MISSING
from stream_clf.features.encoding.stored import table_recipe
from stream_clf.models.method import Fitted
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.steps.base import FittedStep

_TEXTS_LOOKED_AT = 100  # the first few may be missing


def dataset_for(
    model: Any, X: Any, y: Any = None, sample_weight: Any = None, *, labelled: bool = True
) -> Dataset:
    """The rows as a method, a fitted value or a fitted pipeline takes them.

    A raw frame goes through the recipe of a fitted model, and gets a new one for a method.
    Without `y`, its labels are in the column that the recipe names, unless not `labelled`.
    """
    first = model.parts[0] if isinstance(model, FittedPipeline) else model
    known = getattr(getattr(model, "classifier", model), "schema", None)
    if not (known and known.multilabel and getattr(y, "shape", ())[1:] == known.labels.shape):
        return _as_given(first, X, y, sample_weight, labelled)
    # A matrix, as `predict` gives. The columns of a frame may name its labels in another order.
    is_arrow = hasattr(type(y), "column_names")
    names = list(y.column_names if is_arrow else getattr(y, "columns", ()))
    places = places_of(known.labels, names)
    if places and known.labels.tolist() != list(range(len(places))):  # which are only positions
        in_order = [names[place] for place in places]
        y = y.select(in_order) if is_arrow else y[in_order]
    data = _as_given(first, X, y, sample_weight, labelled)
    return data.derived(data.loaders, classes=known.labels)


def _as_given(model: Any, X: Any, y: Any, sample_weight: Any, labelled: bool) -> Dataset:
    texts = _are_texts(X)
    has_names = isinstance(model, Fitted) and (texts or is_frame(X))
    like = Columns.of(model.schema) if has_names else None
    if not (texts or is_raw(X, like)):
        return as_dataset(X, y, sample_weight, takes_missing=takes_missing(model))
    check_same_order(X=X, y=y, sample_weight=sample_weight)
    columns = {"label": y, "weight": sample_weight}
    if not texts:
        return _encoded(X, columns, like, labelled, {})
    name = _text_column(X, like)
    frame = X.to_frame(name) if hasattr(X, "to_frame") else _table_of(name, X)
    return _encoded(frame, columns, like, False, {} if like else {"text": [name]})


def rows_to_predict(
    model: FittedPipeline | FittedStep, X: Any, kept: Sequence[str] = ()
) -> Dataset | Partitioned:
    """The rows after the model's feature steps. Those of a Dask frame are not read yet."""
    rows = _partitioned(model, X)
    if rows is None:
        return transformed(model, X, kept)
    with warnings.catch_warnings(action="ignore"):  # about the made-up row
        return rows.then(functools.partial(transformed, model, kept=kept))


def transformed(model: FittedPipeline | FittedStep, X: Any, kept: Sequence[str] = ()) -> Dataset:
    """The columns of a frame that are `kept` for the output need not be features."""
    if kept and is_frame(X) and is_in_memory(X) and not table_recipe(_columns(model).recipe):
        X = X if is_pandas(X) else arrow_table(X)
        names = X.columns if is_pandas(X) else X.column_names
        features = _columns(model).feature_names or ()
        others = set(expand_patterns(kept, list(map(str, names)))).difference(features)
        wanted = [name for name in names if name not in others]
        X = X[wanted] if is_pandas(X) else X.select(wanted)
    return model.transform(dataset_for(model, X, labelled=False))


def lazily_transformed(step: FittedStep, X: Any) -> Any:
    """What a step gives for a Dask frame, or for the step before it on one. Otherwise None."""
    if _partitioned(step, X) is None:
        return None
    rows = rows_to_predict(step, X)
    assert isinstance(rows, Partitioned)
    if isinstance(X, Dataset) or X.ndim == 1 or is_raw(X, _columns(step)):
        return DeferredDataset.over(rows)
    array = rows.per_row(operator.attrgetter("rows"), np.empty((0, step.width)), "transform")
    array.partitioned = rows
    return array


def _partitioned(model: FittedPipeline | FittedStep, X: Any) -> Partitioned | None:
    if not is_dask_frame(X):
        return X.partitioned if hasattr(type(X), "partitioned") else None
    import pandas as pd

    if X.ndim == 1:
        return Partitioned(X, pd.Series([""], name=X.name)) if _are_texts(X) else None
    like = _columns(model)
    raw_cell = None if table_recipe(like.recipe) else "0"  # only a recipe fills gaps
    cell = raw_cell if is_raw(X, like) else 0
    return Partitioned(X, pd.DataFrame([[cell] * len(X.columns)], columns=X.columns))


def _columns(model: FittedPipeline | FittedStep) -> Columns:
    return model.columns if isinstance(model, FittedPipeline) else Columns.of(model.schema)


def takes_missing(model: object) -> bool:
    """Whether a method or a fitted value takes NaN in an array."""
    method = getattr(model, "method", model)
    while isinstance(inner := getattr(method, "estimator", None), Fitted):
        method = inner.method
    return bool(getattr(method, "takes_missing", False))


def is_raw(frame: Any, like: Columns | None = None) -> bool:
    """Whether it is a frame whose columns are those of a table, and not features already."""
    if not is_frame(frame):
        return False
    if (columns := numeric_columns(frame)) is None:
        return True
    if (names := text_names(columns)) is None:
        return False  # without names it is an array
    if like is None:
        return has_missing_values(frame)
    recipe, features = table_recipe(like.recipe), like.feature_names
    if recipe is None:
        return False
    if features == recipe.sources:  # the recipe may leave nothing to do
        changes = recipe.divide not in (None, 1) or not set(recipe.missing) <= set(MISSING)
        return names != features or changes or has_missing_values(frame)
    return features is None or not set(features) <= set(names)


def _are_texts(X: Any) -> bool:
    """Whether it is a list, an array or a Series with a string for each row."""
    if isinstance(X, list | tuple):
        return _starts_with_texts(X)
    if hasattr(X, "to_pylist") and hasattr(X, "type"):  # a column of Arrow
        return _starts_with_texts(X[:_TEXTS_LOOKED_AT].to_pylist())
    if isinstance(X, Dataset) or len(getattr(X, "shape", ())) != 1:
        return False
    if getattr(X.dtype, "kind", "") in ("U", "T") or "str" in str(X.dtype).lower():
        return True
    return not hasattr(X, "dask") and _starts_with_texts(X)


def _starts_with_texts(values: Iterable[object]) -> bool:
    return any(isinstance(value, str) for value in itertools.islice(values, _TEXTS_LOOKED_AT))


def _text_column(texts: Any, like: Columns | None) -> str:
    """The name under which a model knows its texts."""
    if like is None:
        name = getattr(texts, "name", None)
        return name if name and isinstance(name, str) else "text"
    recipe = table_recipe(like.recipe)
    if recipe is None or len(recipe.sources) != 1:
        raise DataError(
            "X holds one text a row, and this model was not fitted on one column of text. Pass "
            "the columns that it was fitted on."
        )
    return recipe.sources[0]


def _table_of(name: str, texts: Any) -> Any:
    import pyarrow as pa

    if isinstance(texts, pa.Array | pa.ChunkedArray):
        return pa.table({name: texts})
    try:
        return pa.table({name: pa.array(texts, pa.large_string(), from_pandas=True)})
    except pa.ArrowTypeError as error:
        raise DataError(f"X must hold a string for each row: {error}.") from None


def _encoded(
    frame: Any,
    columns: dict[str, Any],
    like: Columns | None,
    labelled: bool,
    options: dict[str, Any],
) -> Dataset:
    """Read a raw frame. `columns` has the user's arrays under "label" and "weight", or None."""
    from stream_clf.readers.options import ReadOptions  # models of arrays never need a reader
    from stream_clf.readers.registry import reader_for
    from stream_clf.store.copying import temporary_dataset

    given = {option: column for option, column in columns.items() if column is not None}
    labelled = labelled and "label" not in given
    if given and can_join(frame, given.values()):
        options |= {option: f"({option})" for option in given}
        frame = with_columns(frame, {options[option]: given[option] for option in given})
        labelled, columns = True, {}
    reader = reader_for(frame, [], ReadOptions(**options), labelled, like)
    data = replace(temporary_dataset(reader), lazy=is_dask_frame(frame))
    warn = getattr(sys.modules.get("distributed"), "warn", warnings.warn)  # it reaches the client
    for message in reader.warnings:
        warn(message, DataWarning, stacklevel=4)
    return with_labels(data, *columns.values())
