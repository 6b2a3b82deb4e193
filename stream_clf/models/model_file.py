"""Fitted values to and from the model file. Their stored names and fields are the format."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_clf import archive
from stream_clf.chunk import MAX_FEATURES
from stream_clf.data.recipe import stored_recipe
from stream_clf.data.schema import Schema
from stream_clf.errors import DataError
from stream_clf.features.encoding.stored import check_recipe, input_columns
from stream_clf.flags import with_option_names
from stream_clf.location import Location
from stream_clf.models import registry, version1
from stream_clf.models.method import Fitted, Method, check_part
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.profiling import InputProfile

FORMAT_VERSION = 3
# What a model must know of its training data. Its size and its path are left out.
_SCHEMA_FIELDS = (
    "n_features",
    "sparse",
    "classes",
    "multilabel",
    "recipe",
    "reference_columns",
    "hashed",
    "label_view",
)
# The names in files that differ from those in the code. A renaming adds its entry here.
_STORED_CLASSES = {"OnlineState": "Learner"}
_STORED_FIELDS = {"Learner": {"weights": "v", "weight_sums": "a"}}  # by stored class


def stored_name(kind: type) -> str:
    return _STORED_CLASSES.get(kind.__name__, kind.__name__)


def write_model(file: Location, model: FittedPipeline) -> None:
    archive.write(file, "model", FORMAT_VERSION, model.with_profile(model.profile), _Writer())


def read_model(file: Location) -> FittedPipeline:
    """The model in a file of any version, with all its parts checked against each other."""
    reader = _Reader(file)
    readers: dict[int, archive.Rebuild] = {1: version1.Reader(reader), 2: reader, 3: reader}
    model: FittedPipeline = archive.read(file, "model", readers, _whole)
    return model


def _whole(content: Any) -> FittedPipeline:
    model = content if isinstance(content, FittedPipeline) else FittedPipeline((), content)
    model.verify()
    return model


class _Writer:
    """Takes objects apart. A method comes first in its `Fitted`, and says what else may follow."""

    def __init__(self) -> None:
        self._allowed: set[type] = {FittedPipeline, InputProfile}

    def __call__(self, value: Any) -> tuple[str, Mapping[str, Any]]:
        if isinstance(value, Method):
            return registry.entry_of(type(value)).name, value.settings()
        if isinstance(value, Schema):
            names = None if value.feature_names is None else list(value.feature_names)
            fields = {name: getattr(value, name) for name in _SCHEMA_FIELDS}
            recipe = value.recipe and value.recipe.to_json()
            return "Schema", fields | {"feature_names": names, "recipe": recipe}
        if isinstance(value, np.random.RandomState | np.random.Generator):
            return "None", {}  # fitting has drawn a seed from it, and that is saved
        if isinstance(value, Fitted):
            self._allowed.update(value.method.saves)
        if hasattr(value, "why_unsaved"):
            raise DataError(with_option_names(value.why_unsaved))
        name = stored_name(type(value))
        if type(value) not in self._allowed:
            raise TypeError(
                f"A model that holds a {name} cannot be saved. Use plain values instead."
            )
        own = (field.name for field in dataclasses.fields(value))
        stored = _STORED_FIELDS.get(name, {})
        return name, {stored.get(field, field): getattr(value, field) for field in own}


class _Reader:
    """Makes objects, of no other types than those that the file's methods save."""

    def __init__(self, file: Location) -> None:
        self._file = file
        self._allowed: dict[str, Any] = {"FittedPipeline": FittedPipeline, "None": lambda: None}
        self._allowed["InputProfile"] = InputProfile

    def __call__(self, name: str, fields: dict[str, Any]) -> Any:
        if name == "Schema":
            return _read_schema(fields)
        if name in registry.ENTRIES:
            method = registry.ENTRIES[name].method_class(**fields)
            self._allowed |= {stored_name(kind): kind for kind in method.saves}
            return method
        in_code = {stored: field for field, stored in _STORED_FIELDS.get(name, {}).items()}
        value = self._allowed[name](**{in_code.get(key, key): item for key, item in fields.items()})
        if isinstance(value, Fitted):
            check_part("The method", type(value) in value.method.saves)
            check_part("n_passes_", type(value.n_passes) is int)
            check_part("n_rows_seen_", type(getattr(value, "n_rows_seen", 0)) is int)
            profile = value.profile
            check_part("The profile", profile is None or profile.fits(len(profile.points)))
            names = (re.fullmatch(r"[^\W_]\w*_", name) for name in value.extras)
            check_part("An attribute", isinstance(value.extras, dict) and all(names))
            with np.errstate(all="ignore"):
                value.verify()
        return value.beside(self._file) if hasattr(value, "beside") else value


def _read_schema(fields: dict[str, Any]) -> Schema:
    content = fields.pop("recipe", None)
    schema = Schema(n_rows=0, **fields)
    width, names, classes = schema.n_features, schema.feature_names, schema.classes
    check_part("n_features_in_", type(width) is int and 1 <= width <= MAX_FEATURES)
    if names is not None:
        check_part("feature_names_in_", type(names) is list and len(names) == width)
    if classes is not None:
        check_part("classes_", isinstance(classes, np.ndarray) and classes.ndim == 1)
        if classes.dtype.kind == "U":  # NumPy does not check what it is given
            classes.tobytes().decode("utf-32-le", "surrogatepass")
        check_part("classes_", np.array_equal(np.unique(classes).tolist(), classes))
    flags = schema.sparse, schema.multilabel, schema.hashed
    check_part("A flag", all(type(flag) is bool for flag in flags))
    check_part("label_view_", isinstance(schema.label_view, dict))
    references = schema.reference_columns
    check_part("A reference level", all(type(j) is int and 0 <= j < width for j in references))
    check_recipe(content, width)
    recipe = stored_recipe(content)
    return dataclasses.replace(schema, recipe=recipe, inputs=input_columns(recipe))
