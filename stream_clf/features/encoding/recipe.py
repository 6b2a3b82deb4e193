"""How the columns of a table become features. It is kept as JSON, in stores and models."""

import itertools
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias

from stream_clf.errors import DataError

KIND = "table"
MISSING = ("?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N")
MAX_HASH_BITS = 30
_NAMED_HASH_BITS = 16  # past this the names of buckets would outweigh the model


@dataclass(frozen=True)
class Number:
    """`mean` stands in for a missing value, which without a mean is an error."""

    role: ClassVar[str] = "number"
    name: str
    mean: float | None
    indicator: bool = False

    @property
    def width(self) -> int:
        return 1 + self.indicator

    def feature_names(self) -> list[str]:
        return [self.name, f"{self.name}_missing"][: self.width]


@dataclass(frozen=True)
class Category:
    """A column for each level, and one for all others if `pooled`. Hashed, it has no levels."""

    role: ClassVar[str] = "category"
    name: str
    levels: list[str] = field(default_factory=list)
    pooled: bool = False
    commonest: int = 0

    @property
    def width(self) -> int:
        return len(self.levels) + self.pooled

    def feature_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in [*self.levels, "(other)"][: self.width]]


@dataclass(frozen=True)
class Text:
    """A column of counts for each term of the vocabulary. Hashed, it has no vocabulary."""

    role: ClassVar[str] = "text"
    name: str
    vocabulary: list[str] = field(default_factory=list)
    ngrams: int = 1

    @property
    def width(self) -> int:
        return len(self.vocabulary)

    def feature_names(self) -> list[str]:
        return [f"{self.name}:{term}" for term in self.vocabulary]


Input: TypeAlias = Number | Category | Text
_INPUTS = {"number": Number, "category": Category, "text": Text}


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

    def to_json(self) -> dict[str, Any]:
        inputs = [{"role": column.role, **vars(column)} for column in self.inputs]
        return {"kind": KIND, **vars(self), "inputs": inputs}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Recipe":
        try:
            inputs = [
                _INPUTS[entry["role"]](**_without(entry, "role")) for entry in content["inputs"]
            ]
            recipe = cls(**{**_without(content, "kind"), "inputs": inputs})
            if not 0 <= (recipe.hash_bits or 0) <= MAX_HASH_BITS:
                raise ValueError("hash_bits is out of range")
        except (KeyError, TypeError, ValueError) as error:
            raise DataError(
                f"The recipe is damaged, or from a newer release ({error!r}). Upgrade stream_clf, "
                "or make the store or model again."
            ) from None
        return recipe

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
        if self.hash_bits or any(isinstance(column, Text) for column in self.inputs):
            return True
        n_entries = sum(c.width if isinstance(c, Number) else 1 for c in self.inputs)
        return 10 * n_entries + 8 < 8 * self.n_features

    @property
    def reference_columns(self) -> tuple[int, ...]:
        return tuple(
            start + column.commonest
            for start, column in zip(self.starts, self.inputs, strict=False)
            if isinstance(column, Category) and column.levels
        )

    def feature_names(self) -> list[str] | None:
        if (self.hash_bits or 0) > _NAMED_HASH_BITS:
            return None
        match self.inputs:
            case [Text(vocabulary=vocabulary)]:
                names = list(vocabulary)
            case inputs:
                names = [name for column in inputs for name in column.feature_names()]
        return names + [f"hash_{bucket}" for bucket in range(self.n_features - len(names))]


def _without(entries: dict[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in entries.items() if name != key}
