"""Opening the recipe of a store or a model. Only a table's needs Arrow, which loads slowly."""

import itertools
from typing import TYPE_CHECKING, Any

from stream_clf.data.recipe import (
    HASHED,
    TABLE,
    StoredRecipe,
    check_keys,
    damaged_recipe,
)
from stream_clf.data.schema import InputColumn

if TYPE_CHECKING:
    from stream_clf.features.encoding.recipe import Recipe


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
    """Refuse a stored recipe that is malformed, or that does not make `n_features` features."""
    if recipe is None:
        return
    check_keys(recipe)
    if recipe["kind"] == TABLE:
        width = _parsed(recipe).n_features
    elif recipe["kind"] == HASHED:
        width = 1 << recipe["hash_bits"]
    else:
        width = recipe.get("n_features", n_features)
    if width != n_features and "steps" not in recipe:
        raise damaged_recipe(f"it makes {width} features, and {n_features} are expected")
