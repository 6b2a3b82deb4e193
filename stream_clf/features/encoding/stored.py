"""Checking the recipe of a store or a model. Only a table's needs Arrow, which loads slowly."""

import itertools
import math
from numbers import Integral, Real
from types import UnionType
from typing import TYPE_CHECKING, Any, get_args, get_origin

from stream_clf.data.recipe import DENSE, HASHED, INDEXED, MAX_HASH_BITS, TABLE, StoredRecipe
from stream_clf.data.schema import InputColumn
from stream_clf.errors import DataError

if TYPE_CHECKING:
    from stream_clf.features.encoding.recipe import Recipe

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


def table_recipe(stored: StoredRecipe | None) -> "Recipe | None":
    """The recipe, if it is that of a table and no feature steps follow it."""
    if stored is None or stored.kind != TABLE or stored.steps:
        return None
    return _parsed(stored.to_json())


def _parsed(content: dict[str, Any]) -> "Recipe":
    from stream_clf.features.encoding.recipe import Recipe

    return Recipe.from_json(content)


def input_columns(recipe: StoredRecipe | None) -> tuple[InputColumn, ...]:
    """The features of each column of a table. After feature steps they are not known."""
    table = table_recipe(recipe)
    if table is None:
        return ()
    starts = table.starts
    buckets = starts[-1], table.n_features
    return tuple(
        piece
        for column, own in zip(table.inputs, itertools.pairwise(starts), strict=True)
        for piece in column.model_columns(*(own if column.width else buckets))
    )


def check_recipe(recipe: dict[str, Any] | None, n_features: int) -> None:
    """Refuse a stored recipe that is malformed, or that does not make `n_features` features.

    A registered format may have its own kind of recipe, so an unknown kind is no error here.
    """
    if recipe is None:
        return
    if not isinstance(recipe, dict) or not isinstance(kind := recipe.get("kind"), str):
        raise damaged_recipe("it has no kind")
    required = [*_REQUIRED_KEYS.get(kind, ()), *(STEP_KEYS if STEP_KEYS & recipe.keys() else ())]
    check_keys(recipe, required)
    if kind == TABLE:
        width = _parsed(recipe).n_features
    else:
        width = 1 << recipe["hash_bits"] if kind == HASHED else recipe.get("n_features", n_features)
    if width != n_features and "steps" not in recipe:
        raise damaged_recipe(f"it makes {width} features, and {n_features} are expected")


def check_keys(recipe: dict[str, Any], required: list[str]) -> None:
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
