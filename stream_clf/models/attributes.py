"""Fitted values to and from scikit-learn's attributes, whose names end in an underscore."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from stream_clf.data.recipe import stored_recipe
from stream_clf.data.schema import Schema
from stream_clf.models.classifier import FittedClassifier, IncrementalMethod
from stream_clf.models.method import Fitted

# The attributes that describe the training data, and their fields of `Schema`.
_OF_COLUMNS = {"n_features_in_": "n_features", "recipe_": "recipe"}
_OF_LABELS = {"classes_": "classes", "multilabel_": "multilabel", "label_view_": "label_view"}
DESCRIBING = (*_OF_COLUMNS, *_OF_LABELS, "feature_names_in_")


def describing_attributes(fitted: Fitted) -> dict[str, Any]:
    """The attributes that do not depend on the kind of model."""
    described = _OF_COLUMNS | (_OF_LABELS if isinstance(fitted, FittedClassifier) else {})
    attributes = {name: getattr(fitted.schema, field) for name, field in described.items()}
    if fitted.schema.recipe is not None:
        attributes["recipe_"] = fitted.schema.recipe.to_json()
    if (names := fitted.schema.feature_names) is not None:
        attributes["feature_names_in_"] = np.array(names, dtype=object)
    if isinstance(fitted, FittedClassifier) and fitted.thresholds is not None:
        attributes["thresholds_"] = fitted.thresholds
    return attributes


def attributes_of(fitted: Fitted) -> dict[str, Any]:
    rows_seen = ["n_rows_seen"] if isinstance(fitted.method, IncrementalMethod) else []
    names = *fitted.shown_names(), "n_passes", *rows_seen
    shown = {f"{name}_": getattr(fitted, name) for name in names}
    return fitted.extras | describing_attributes(fitted) | shown


def schema_from(attributes: Mapping[str, Any], schema: Schema) -> Schema:
    """The schema with all that the attributes say of it."""
    described = (_OF_COLUMNS | _OF_LABELS).items()
    changes = {field: attributes[name] for name, field in described if name in attributes}
    if "recipe" in changes:
        changes["recipe"] = stored_recipe(changes["recipe"])
    return replace(schema, feature_names=attributes.get("feature_names_in_"), **changes)


def fields_from(attributes: Mapping[str, Any], kind: Any) -> dict[str, Any]:
    """The fields of a kind of `Fitted` that the attributes give."""
    return {f.name: attributes[f"{f.name}_"] for f in fields(kind) if f"{f.name}_" in attributes}
