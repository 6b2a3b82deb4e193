"""How the columns of a table become features. It is kept as JSON, in stores and models."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from stream_clf.data.labels.classes import LabelParser
from stream_clf.data.recipe import (
    STEP_KEYS,
    TABLE,
    StoredRecipe,
    check_keys,
    damaged_recipe,
    has_type,
)
from stream_clf.data.schema import Columns, InputColumn, Schema
from stream_clf.features.encoding.batch import MISSING
from stream_clf.features.encoding.kinds.base import Input, Legend, NumberFormat
from stream_clf.features.encoding.kinds.category import Category
from stream_clf.features.encoding.kinds.date import ORDERS, TIME_TYPES, Date
from stream_clf.features.encoding.kinds.number import Number
from stream_clf.features.encoding.kinds.text import Text
from stream_clf.features.encoding.kinds.vector import Vector

KINDS: dict[str, type[Input]] = {kind.role: kind for kind in (Number, Category, Text, Date, Vector)}
_MOST_NUMBERED = 2**16  # more names of buckets or of a vector's places would outweigh the model
# Written only where they are used, so that other recipes stay equal to those of earlier releases.
_ADDED_KEYS = {
    "time",
    "time_type",
    "group",
    "multilabel",
    "label_separator",
    "canonical",
    "date_order",
}


@dataclass(frozen=True)
class Recipe:
    """Features come in the order of `inputs`, and hash buckets after them.

    Attributes
    ----------
    columns, named
        All the columns of the training table, and whether it had names for them.
    label_type
        "integer", "text" or "boolean".
    delimiter
        Only of a file with nothing but texts and no header, where nothing else would tell a
        separator from the punctuation of a text.
    time, time_type, group
        The columns that splits obey. A time is a "number" or a "date".
    multilabel, label_separator
        Whether the label's cells are lists, and the mark between their labels if it was named.
    canonical
        The columns whose typed times or fractions are put in their canonical form. In all others, a
        duration is a count of its own unit, and a level is spelled at its own resolution.
    date_order
        Of dates such as 03/04/2021, if the user named it or the `time` column showed it.
    """

    inputs: list[Input]
    columns: list[str]
    named: bool = True
    label: str | None = None
    label_type: str | None = None
    label_map: dict[str, str] = field(default_factory=dict)
    weight: str | None = None
    missing: list[str] = field(default_factory=lambda: list(MISSING))
    divide: float | None = None
    hash_bits: int | None = None
    delimiter: str | None = None
    time: str | None = None
    time_type: str | None = None
    group: str | None = None
    multilabel: bool = False
    label_separator: str | None = None
    canonical: list[str] = field(default_factory=list)
    date_order: str | None = None

    def spelling(self, optional: bool = False) -> LabelParser:
        kind, lists = self.label_type or "text", (self.multilabel, self.label_separator)
        return LabelParser(self.label_map, self.missing, kind, optional, *lists)

    def to_json(self) -> dict[str, Any]:
        inputs = [
            {"role": column.role, **_written(column, column.added_keys)} for column in self.inputs
        ]
        return {"kind": TABLE, **_written(self, _ADDED_KEYS), "inputs": inputs}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Recipe":
        """The recipe that `to_json` wrote, with its types checked. Feature steps are left out."""
        try:
            inputs = [
                _from_fields(KINDS[entry["role"]], entry, "role") for entry in content["inputs"]
            ]
            recipe: Recipe = _from_fields(cls, {**content, "inputs": inputs}, "kind", *STEP_KEYS)
            _check_table(recipe)
        except (KeyError, TypeError, ValueError) as error:
            raise damaged_recipe(repr(error)) from None
        check_keys(content)
        return recipe

    @property
    def crosses(self) -> dict[str, list[str]]:
        return {column.name: column.sources for column in self.inputs if len(column.sources) > 1}

    @property
    def sources(self) -> list[str]:
        """The columns of the table that the inputs are made from."""
        return sources_of([column.name for column in self.inputs], self.crosses)

    @property
    def numbers(self) -> list[NumberFormat]:
        return [column.number_format for column in self.inputs if column.number_format]

    @property
    def is_lone_text(self) -> bool:
        """Whether its only input may hold any mark that could pass for a delimiter."""
        return len(self.inputs) == 1 and self.inputs[0].term_rules is not None

    @property
    def split_by(self) -> list[str]:
        """The columns of the time and the group."""
        return [name for name in (self.time, self.group) if name is not None]

    @property
    def starts(self) -> list[int]:
        """The first feature of each input, and then the first hash bucket."""
        return [0, *itertools.accumulate(column.width for column in self.inputs)]

    @property
    def n_features(self) -> int:
        return self.starts[-1] + (1 << self.hash_bits if self.hash_bits else 0)

    @property
    def sparse(self) -> bool:
        """Whether CSR, at 10 bytes an entry and 8 a row, is smaller than dense float64."""
        entries = [column.n_entries for column in self.inputs]
        if self.hash_bits or None in entries:
            return True
        return 10 * sum(filter(None, entries)) + 8 < 8 * self.n_features

    @property
    def reference_columns(self) -> tuple[int, ...]:
        return tuple(
            start + feature
            for start, column in zip(self.starts, self.inputs, strict=False)
            for feature in column.reference_features
        )

    def feature_names(self) -> list[str] | None:
        n_numbered = sum(column.width for column in self.inputs if column.is_numbered)
        if max(1 << (self.hash_bits or 0), n_numbered) > _MOST_NUMBERED:
            return None
        if self.is_lone_text:
            names = self.inputs[0].strings
        else:
            names = [name for column in self.inputs for name in column.feature_names()]
        return names + [f"hash_{bucket}" for bucket in range(self.n_features - len(names))]


def _written(value: object, added_keys: Collection[str]) -> dict[str, Any]:
    return {key: item for key, item in vars(value).items() if item or key not in added_keys}


def sources_of(inputs: Iterable[str], crosses: Mapping[str, Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(source for name in inputs for source in crosses.get(name, [name])))


def columns_of(recipe: Recipe, stored: StoredRecipe | None = None) -> Columns:
    """The features that a recipe makes. `stored` is its stored form, if that is at hand."""
    return Columns(
        recipe.n_features,
        recipe.multilabel,
        feature_names=recipe.feature_names(),
        recipe=stored or StoredRecipe(recipe.to_json()),
        reference_columns=recipe.reference_columns,
        hashed=recipe.hash_bits is not None,
    )


def legends_of(columns: Iterable[InputColumn], schema: Schema) -> Iterator[Legend]:
    """Where terms are counted, a row with none is missing."""
    recipe = Recipe.from_json(schema.recipe.to_json()) if schema.recipe and schema.inputs else None
    inputs = {own.name: own for own in recipe.inputs} if recipe else {}
    for column in columns:
        if recipe is None or column.terms:
            yield Legend(column.name, gap=0.0 if column.terms else math.nan)
        else:
            yield inputs[column.source].legend(column, recipe.divide)


def describe_inputs(summary: Mapping[str, Any] | None) -> list[tuple[str, str, str]]:
    """The name, the role and the details of each column in the `summary` of a stored recipe."""
    described = []
    for column in summary.get("inputs", ()) if summary else ():
        kind = KINDS.get(column["role"], Input)
        hashed = kind.has_strings and summary and summary["hash_bits"]
        details = "hashed" if hashed else kind.describe_fields(column)
        described.append((column["name"], column["role"], details))
    return described


def _check_table(recipe: Recipe) -> None:
    names = [column.name for column in recipe.inputs]
    names += filter(None, [recipe.label, recipe.weight])
    known = {*sources_of(names, recipe.crosses), *recipe.split_by} <= set(recipe.columns)
    if not recipe.inputs or len(set(names)) < len(names) or not known:
        raise ValueError("the inputs are not distinct columns of the table")
    if recipe.label_type not in (None, "integer", "text", "boolean"):
        raise ValueError("label_type is unknown")
    if recipe.time_type not in (TIME_TYPES if recipe.time else (None,)):
        raise ValueError("time_type is unknown")
    if recipe.date_order not in (None, *ORDERS):
        raise ValueError("date_order is unknown")
    if recipe.delimiter is not None and len(recipe.delimiter) != 1:
        raise ValueError("delimiter is not one character")
    for column in recipe.inputs:
        is_hashed = recipe.hash_bits and column.has_strings
        if not column.is_consistent() or (is_hashed and column.width):
            raise ValueError(f"the input {column.name!r} is inconsistent")


def _from_fields(cls: Any, content: dict[str, Any], *ignored: str) -> Any:
    """A dataclass from JSON data, in which each field must have its declared type."""
    value = cls(**{name: item for name, item in content.items() if name not in ignored})
    for declared in fields(cls):
        if not has_type(getattr(value, declared.name), declared.type):
            raise TypeError(f"{declared.name} is of the wrong type")
    return value
