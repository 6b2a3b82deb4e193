"""From raw columns to features: the recipe as a graph."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from stream_clf.data.labels.classes import NUMBER
from stream_clf.data.recipe import DENSE, INDEXED, TABLE, StoredRecipe
from stream_clf.data.schema import Schema
from stream_clf.errors import DataError
from stream_clf.exporting.graph import Budget, Node, Value, apply, clip, find, one_hot, take
from stream_clf.features.encoding.batch import MISSING_LEVEL, STRING, Batch
from stream_clf.features.encoding.kinds.category import Category
from stream_clf.features.encoding.kinds.date import CALENDAR, DAY, TREND_LIMITS, Date
from stream_clf.features.encoding.kinds.number import Number, missing_numbers
from stream_clf.features.encoding.recipe import Recipe

_PAIR = re.compile(r"((?:[^\\:]|\\.)*):(.*)", re.S)  # a level of a cross
_EXACT_DIGITS = 15  # that a double holds
_RAW_TYPES = {"number": "number", "date": "seconds"}
_REMEDIES = {
    "text": "Fit without it, or as a category.",
    "vector": "Fit on a column for each number.",
}


class Inputs:
    """The raw `columns`, the `features` made of them, and the columns `required` to be there."""

    def __init__(self, schema: Schema, budget: Budget) -> None:
        stored = schema.recipe or StoredRecipe({"kind": DENSE})
        recipe = Recipe.from_json(stored.to_json()) if stored.kind == TABLE else None
        _check(stored, recipe)
        budget.check(schema.n_features, 0)
        self.is_table = recipe is not None
        self.is_array = recipe is None and schema.feature_names is None
        self._divide = stored.divide or 1
        if recipe is None:
            names = map(schema.name_of, range(schema.n_features))
            self.columns = self.required = [Node("number", [], name, budget) for name in names]
            self.features = [column / self._divide for column in self.columns]
            return
        types = _raw_types(recipe)
        self._raw = {n: Node(types.get(n, "text"), [], n, budget) for n in recipe.sources}
        self._missing, self._canonical = recipe.missing, recipe.canonical
        self.columns, self.required, self.features = list(self._raw.values()), [], []
        for column in recipe.inputs:
            if isinstance(column, Category):
                self.features += one_hot(self._level(column), column.width)
            elif isinstance(column, Date):
                self.features += self._date(column)
            elif isinstance(column, Number):
                self._raw[column.name].doubtful = _doubtful_text(column)
                value = self._number(column.name)
                if column.mean is None:
                    self.required.append(value)
                self.features += _filled(value, column, self._divide)

    def zeros(self) -> Node:
        first = self.columns[0]
        if first.op == "text":
            return Node("code", [first], ({}, 0))
        return Node("if_missing", [first, 0.0, 0.0])

    def _number(self, name: str) -> Value:
        value = self._raw[name]
        for marker in missing_numbers(*self._missing):
            value = apply("if_equal", value, marker, np.nan, value)
        return value

    def _date(self, column: Date) -> list[Value]:
        raw = self._raw[column.name]
        trend = (raw - column.origin) / column.unit
        if column.clipped:  # min and max would lose a missing value
            trend = apply("if_missing", raw, trend, clip(trend, *TREND_LIMITS))
        features = _filled(trend, column, 1)
        seconds = apply("floor", apply("if_missing", raw, 0, raw))
        for part, levels in column.parts.items():
            places = np.full(CALENDAR[part].stop, len(levels))
            places[levels] = np.arange(len(levels))
            code = apply("if_missing", raw, len(levels), take(_calendar(seconds, part), places))
            features += one_hot(code, len(levels))
        return features

    def _level(self, column: Category) -> Node:
        if not column.cross:
            return self._code(column.name, column.levels, column.synonyms)
        pairs = _source_levels(column)
        left, right = (_numbered(sorted({pair[side] for pair in pairs})) for side in (0, 1))
        first, second = map(self._code, column.cross, (list(left), list(right)), ({}, {}))
        stride = len(right) + 1
        keys = {float(left[a] * stride + right[b]): k for k, (a, b) in enumerate(pairs)}
        return find(first * stride + second, keys, len(pairs))

    def _code(self, name: str, levels: list[str], synonyms: dict[str, str]) -> Node:
        """The position among the levels, or their count for any other value."""
        raw, places, other = self._raw[name], _numbered(levels), len(levels)
        places |= {word: places[level] for word, level in synonyms.items()}
        if raw.op == "seconds":
            raise DataError(f"A cross of the date {name!r} cannot be exported. Fit without it.")
        if raw.op == "text" and name in self._canonical:  # each database spells them its own way
            raise DataError(
                f"The levels of {name!r} are times or decimals, which cannot be exported. Fit on "
                "them as text."
            )
        if raw.op == "number":
            value = self._number(name)
            keys = {float(level): k for level, k in places.items() if re.fullmatch(NUMBER, level)}
            code = find(apply("if_missing", value, 0, value), keys, other)
            return Node("if_missing", [value, float(places.get(MISSING_LEVEL, other)), code])
        # The reader itself says which level each likely spelling is.
        spellings = ["", *self._missing, *places, "true", "TRUE", "false", "FALSE"]
        spellings += [f"{level}.0" for level in levels]
        spellings += [unicodedata.normalize("NFD", level) for level in levels]
        batch = Batch({name: pa.array(spellings, STRING)}, {}, "", "row", np.arange(len(spellings)))
        tidied, codes = batch.levels(name, self._missing)
        read_as = zip(spellings, tidied.take(codes).to_pylist(), strict=True)
        mapping = {spelling: places[level] for spelling, level in read_as if level in places}
        return Node("code", [raw], (mapping, other))


def _check(stored: StoredRecipe, recipe: Recipe | None) -> None:
    for column in recipe.inputs if recipe else ():
        if not isinstance(column, Number | Category | Date):
            remedy = _REMEDIES.get(column.role, "Fit without it.")
            raise DataError(
                f"The {column.role} column {column.name!r} cannot be exported. {remedy}"
            )
    if stored.hash_bits:
        raise DataError("Hashed features cannot be exported. Fit on a table, without hashing.")
    if stored.kind not in (TABLE, DENSE, INDEXED):
        raise DataError(f"The format {stored.kind!r} cannot be exported. Fit on a table.")
    if stored.steps:
        raise DataError(
            f"The model was fitted after {', '.join(stored.steps)}, which it does not hold. "
            "Export a Pipeline of the steps and the model."
        )


def _raw_types(recipe: Recipe) -> dict[str, str]:
    """A database writes the decimal 1.5 as 1.500, so canonical levels are compared as numbers."""
    types = dict.fromkeys(recipe.canonical, "number")
    for column in recipe.inputs:
        for levels in _source_levels(column) if isinstance(column, Category) else ():
            for source, level in zip(column.sources, levels, strict=True):
                is_exact = re.fullmatch(NUMBER, level) and len(level) <= _EXACT_DIGITS
                if not is_exact and level != MISSING_LEVEL:
                    types[source] = "text"
    return types | {c.name: _RAW_TYPES[c.role] for c in recipe.inputs if c.role in _RAW_TYPES}


def _doubtful_text(column: Number) -> str:
    if column.unit == "%":  # 0.12 could be 12%
        return "_%"
    if column.decimal == ",":  # 4.512 is 4512
        return "%.%"
    return "%.___" if column.whole and not column.decimal else ""  # 1.250 could be 1250


def _source_levels(column: Category) -> list[tuple[str, ...]]:
    """Each level, as those of the columns that it is made from."""
    if not column.cross:
        return [(level,) for level in column.levels]
    matches = filter(None, map(_PAIR.fullmatch, column.levels))
    return [(re.sub(r"\\(.)", r"\1", match[1]), match[2]) for match in matches]


def _numbered(levels: Sequence[str]) -> dict[str, int]:
    return {level: k for k, level in enumerate(levels)}


def _filled(value: Value, column: Number | Date, divide: float) -> list[Value]:
    filled = apply("if_missing", value, column.mean or 0, value) / divide
    return [filled, apply("if_missing", value, 1, 0)] if column.indicator else [filled]


def _calendar(seconds: Value, part: str) -> Value:
    """By arithmetic, which no dialect or time zone of a session changes."""

    def whole(x: Value, unit: int) -> Value:
        return apply("floor", x / unit)

    def rest(x: Value, unit: int) -> Value:
        return x - whole(x, unit) * unit

    if part == "hour":
        return rest(whole(seconds, 3600), 24)
    if part == "weekday":
        return rest(whole(seconds, DAY) + 3, 7)  # 1970 began on a Thursday
    # Years start on 1 March here, so that a leap day comes last. They repeat after 146,097 days.
    day = rest(whole(seconds, DAY) + 719_468, 146_097)
    year = whole(day - whole(day, 1460) + whole(day, 36_524) - whole(day, 146_096), 365)
    day = day - (year * 365 + whole(year, 4) - whole(year, 100))
    return rest(whole(day * 5 + 2, 153) + 2, 12) + 1
