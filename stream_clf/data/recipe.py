"""A recipe as stores and models keep it: how raw files became a dataset's features.

Its JSON is a file format. Only this module reads its keys, and `features.encoding.recipe` those of
a table's columns.
"""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from types import UnionType
from typing import Any, Self, get_args, get_origin

from stream_clf.errors import DataError
from stream_clf.flags import with_option_names

# The kinds of recipe: for tables, for svmlight and Vowpal Wabbit text, and for IDX and .npy.
TABLE, INDEXED, HASHED, DENSE = "table", "indexed", "hashed names", "dense"
BASE_IN_DOUBT = "base_in_doubt"  # a key that says how the first index was found, not what it is
MAX_HASH_BITS, MAX_NGRAMS, MAX_CHAR_NGRAMS = 30, 5, 10
STEP_KEYS = {"steps", "steps_digest"}
_REQUIRED_KEYS = {
    INDEXED: ["n_features", "zero_based"],
    HASHED: ["hash_bits"],
    DENSE: ["n_features"],
}
_KEY_TYPES: dict[str, Any] = {
    "n_features": int,
    "zero_based": bool,
    "hash_bits": int,
    "divide": float,
    "steps": list[str],
    "steps_digest": str,
}


class StoredRecipe:
    """Equal recipes mean equal features. A registered format may have a `kind` of its own."""

    def __init__(self, content: Mapping[str, Any]) -> None:
        self._content = content = dict(content)
        self.kind: str = content.get("kind", "")
        self.zero_based: bool | None = content.get("zero_based")
        self.hash_bits: int | None = content.get("hash_bits")
        self.divide: float | None = content.get("divide")
        self.label: str | None = content.get("label")
        self.label_type: str | None = content.get("label_type")
        self.time: str | None = content.get("time")
        self.group: str | None = content.get("group")
        self.steps: list[str] = content.get("steps") or []
        self.steps_digest: str = content.get("steps_digest", "")

    def __eq__(self, other: object) -> bool:
        alike = {BASE_IN_DOUBT: None}
        return isinstance(other, StoredRecipe) and self._content | alike == other._content | alike

    def to_json(self) -> dict[str, Any]:
        return self._content

    def setting(self, option: str) -> object:
        """The value that an option of reading had."""
        return self._content.get(option)

    def widened(self, n_features: int) -> Self:
        return type(self)({**self._content, "n_features": n_features})

    def after_step(self, title: str, digest: str) -> Self:
        return type(self)({**self._content, "steps": [*self.steps, title], "steps_digest": digest})

    def ungrouped(self) -> Self:
        return type(self)({key: item for key, item in self._content.items() if key != "group"})

    @property
    def step_names(self) -> str:
        """For messages."""
        return " and ".join(self.steps or ["none"])

    @property
    def first_index(self) -> int | None:
        """The number that a file of index:value pairs gives the first feature."""
        return None if self.zero_based is None or self.steps else int(not self.zero_based)

    @property
    def input_names(self) -> list[str]:
        return [column["name"] for column in self._content.get("inputs", ())]

    @property
    def may_be_fasttext(self) -> bool:
        """Of tables, only a lone named text that is cut by the current rules can be."""
        if self.kind != TABLE:
            return True
        composed = [column.get("composed") for column in self._content["inputs"]]
        return bool(self._content["named"]) and composed == [True]

    def summary(self) -> dict[str, Any]:
        """JSON data in which each list of levels or words is replaced by its length."""
        if self.kind != TABLE:
            return dict(self._content)
        inputs = [
            {key: len(item) if isinstance(item, list) else item for key, item in column.items()}
            for column in self._content["inputs"]
        ]
        keys = ["kind", "label", "weight", "divide", "hash_bits", "steps"]
        keys += [key for key in ("time", "group") if key in self._content]
        return {**{key: self._content.get(key) for key in keys}, "inputs": inputs}


def stored_recipe(content: Mapping[str, object] | None) -> StoredRecipe | None:
    """Arrays have no recipe."""
    return None if content is None else StoredRecipe(content)


def unknown_base(origin: str) -> DataError:
    return DataError(
        f"The earlier data were arrays, and {origin} does not show whether the first column is "
        f"index 0 or 1. Pass {with_option_names('--zero-based or --one-based')}."
    )


def describe_recipe(summary: Mapping[str, Any] | None) -> str | None:
    """A line of text for a `summary`."""
    if summary is None:
        return None
    recipe = StoredRecipe(summary)
    terms = [recipe.kind]
    if recipe.zero_based is not None:
        terms.append(f"counted from {int(not recipe.zero_based)}")
    named = "label", "weight", "time", "group"
    terms += [f"{key} {summary[key]!r}" for key in named if summary.get(key)]
    if recipe.divide:
        terms.append(f"divided by {recipe.divide:g}")
    if recipe.hash_bits:
        terms.append(f"{recipe.hash_bits} hash bits")
    return ", ".join([*terms, *(f"then {step}" for step in recipe.steps)])


def check_keys(recipe: dict[str, Any]) -> None:
    """Refuse a malformed recipe. A registered format may have its own kind, so any is allowed."""
    if not isinstance(recipe, dict) or not isinstance(recipe.get("kind"), str):
        raise damaged_recipe("it has no kind")
    required = {*_REQUIRED_KEYS.get(recipe["kind"], ())}
    if STEP_KEYS & recipe.keys():
        required |= STEP_KEYS
    for key, hint in _KEY_TYPES.items():
        if not has_type(recipe.get(key), hint if key in required else hint | None):
            raise damaged_recipe(f"its {key} is missing or of the wrong type")
    for key, limit in ("divide", math.inf), ("hash_bits", MAX_HASH_BITS + 1):
        if recipe.get(key) is not None and not 0 < recipe[key] < limit:
            raise damaged_recipe(f"{key} is out of range")


def has_type(value: Any, hint: Any) -> bool:
    if type(value) is hint:
        return True
    if isinstance(hint, UnionType):
        return type(value) in hint.__args__ or any(has_type(value, own) for own in hint.__args__)
    origin = get_origin(hint)
    if origin is None:
        return isinstance(value, {float: Real, int: Integral}.get(hint, hint))
    if not isinstance(value, origin):
        return False
    items = value.values() if origin is dict else value
    return all(issubclass(kind, get_args(hint)[-1]) for kind in set(map(type, items)))


def damaged_recipe(reason: str) -> DataError:
    return DataError(
        f"The recipe is damaged, or from a newer release ({reason}). Upgrade stream_clf, or make "
        "the store or model again."
    )
