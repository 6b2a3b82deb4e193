"""Checks of the types and values in the JSON of a stored recipe."""

import math
from dataclasses import fields
from numbers import Integral, Real
from types import UnionType
from typing import Any, get_args, get_origin

from stream_clf.data.recipe import MAX_CHAR_NGRAMS as MAX_CHAR_NGRAMS
from stream_clf.data.recipe import MAX_HASH_BITS as MAX_HASH_BITS
from stream_clf.data.recipe import MAX_NGRAMS as MAX_NGRAMS
from stream_clf.errors import DataError

_KEY_TYPES: dict[str, Any] = {
    "n_features": int,
    "zero_based": bool,
    "hash_bits": int,
    "divide": float,
    "steps": list[str],
    "steps_digest": str,
}


def check_keys(recipe: dict[str, Any], required: list[str]) -> None:
    for key, hint in _KEY_TYPES.items():
        if not _has_type(recipe.get(key), hint if key in required else hint | None):
            raise damaged_recipe(f"its {key} is missing or of the wrong type")
    for key, limit in ("divide", math.inf), ("hash_bits", MAX_HASH_BITS + 1):
        if recipe.get(key) is not None and not 0 < recipe[key] < limit:
            raise damaged_recipe(f"{key} is out of range")


def from_fields(cls: Any, content: dict[str, Any], *ignored: str) -> Any:
    """A dataclass from JSON data, in which each field must have its declared type."""
    value = cls(**{name: item for name, item in content.items() if name not in ignored})
    for declared in fields(cls):
        if not _has_type(getattr(value, declared.name), declared.type):
            raise TypeError(f"{declared.name} is of the wrong type")
    return value


def _has_type(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return any(_has_type(value, argument) for argument in arguments)
    if origin is None:
        return isinstance(value, {float: Real, int: Integral}.get(hint, hint))
    if not isinstance(value, origin):
        return False
    items = value.values() if origin is dict else value
    return all(issubclass(kind, arguments[-1]) for kind in set(map(type, items)))


def damaged_recipe(reason: str) -> DataError:
    return DataError(
        f"The recipe is damaged, or from a newer release ({reason}). Upgrade stream_clf, or make "
        "the store or model again."
    )
