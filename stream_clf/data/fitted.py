"""What a fitted estimator or feature step remembers of its data, and requires of later data."""

from typing import Any

import numpy as np

from stream_clf.data.schema import Schema
from stream_clf.errors import DataError


def remember_columns(estimator: Any, schema: Schema) -> None:
    estimator.n_features_in_ = schema.n_features
    estimator.recipe_ = schema.recipe
    if schema.feature_names is not None:
        estimator.feature_names_in_ = np.array(schema.feature_names, dtype=object)


def check_columns(estimator: Any, schema: Schema) -> None:
    """Refuse columns that do not mean what those of the training data did."""
    name, origin = type(estimator).__name__, schema.origin
    remedy = "Read the raw files again with --like MODEL (like=model)."
    if fault := other_steps(schema.recipe, estimator.recipe_):
        raise DataError(f"{origin} and the data of this {name} {fault}")
    if not same_recipe(estimator.recipe_, schema.recipe):
        raise DataError(f"{origin} was made with another recipe than this {name}'s data. {remedy}")
    if schema.n_features != estimator.n_features_in_:
        raise DataError(
            f"{origin} has {schema.n_features} features, but {name} is expecting "
            f"{estimator.n_features_in_} features as input. "
            + ("Pass the columns that it was fitted on." if schema.recipe is None else remedy)
        )
    known = getattr(estimator, "feature_names_in_", None)
    if known is None or schema.feature_names is None:
        return
    for position, (old, new) in enumerate(zip(known, schema.feature_names, strict=True)):
        if old != new:
            raise DataError(
                f"Column {position} of {origin} is {new!r}, where {name} was fitted on {old!r}. "
                "Put the columns in the order of feature_names_in_."
            )


def same_recipe(a: dict[str, Any] | None, b: dict[str, Any] | None) -> bool:
    """Arrays have no recipe, and are taken on trust."""
    return a is None or b is None or a is b or a == b


def other_steps(a: dict[str, Any] | None, b: dict[str, Any] | None) -> str | None:
    """If the feature steps after two recipes differ, the end of a message that says so."""
    if a is None or b is None or a.get("steps_digest") == b.get("steps_digest"):
        return None
    names = steps_of(a), steps_of(b)
    how = f"{names[0]}, fitted differently" if names[0] == names[1] else "; ".join(names)
    return (
        f"went through different feature steps ({how}). Apply the very same fitted steps to both, "
        "or keep them with the model in a Pipeline."
    )


def steps_of(recipe: dict[str, Any] | None) -> str:
    """For messages."""
    return " and ".join((recipe or {}).get("steps", ["none"]))


def fitted_attributes(estimator: Any) -> dict[str, Any]:
    """All that fitting has set. By scikit-learn's rule their names end in an underscore."""
    return {name: value for name, value in vars(estimator).items() if name.endswith("_")}


def adopt(estimator: Any, fitted: Any) -> None:
    """Replace all that an estimator has learnt. Fits work on a clone, so they can fail."""
    for name in fitted_attributes(estimator):
        delattr(estimator, name)
    vars(estimator).update(fitted_attributes(fitted))
