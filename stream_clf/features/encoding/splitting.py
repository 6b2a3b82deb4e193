"""The time and the group of each row, which splits obey."""

import contextlib
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from stream_clf.chunk import GROUP, TIME
from stream_clf.data.labels.spelling import NUMBER
from stream_clf.errors import RowError
from stream_clf.features.encoding.batch import MISSING_LEVEL, Batch, is_numeric, string_buffers
from stream_clf.features.encoding.cells import hash_strings
from stream_clf.features.encoding.dates import instants, instants_by_order, is_dated
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.flags import either, with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.wording import shown

_SEED = 0x4BF29CE484222325  # stores hold the hashes of groups, so it must stay


def time_type(head: Batch, name: str, missing: Sequence[str]) -> str:
    """The type is "number" if most of the first times are numbers, and otherwise "date"."""
    if is_dated(kind := head.columns[name].type) or is_numeric(kind):
        return "number" if is_numeric(kind) else "date"
    values, codes = head.levels(name, missing)
    n_numbers = pc.match_substring_regex(values, f"^({NUMBER}|-?\\d+,\\d+)$").take(codes).true_count
    n_present = pc.not_equal(values, MISSING_LEVEL).take(codes).true_count
    return "number" if 2 * n_numbers > n_present else "date"


def order_of_times(head: Batch, name: str, missing: Sequence[str]) -> str | None:
    """The order of day and month, if the first rows show it. Encoding holds all rows to it."""
    with contextlib.suppress(RowError):
        orders = list(instants_by_order(head, name, missing, None))
        return orders[0] if len(orders) == 1 else None
    return None


def split_keys(batch: Batch, recipe: Recipe) -> dict[str, Array]:
    """The extras `TIME` and `GROUP`, where the recipe has them."""
    keys = {}
    if (name := recipe.time) is not None:
        if recipe.time_type == "number":
            keys[TIME] = batch.numbers(name, recipe.missing)
        else:
            keys[TIME] = instants(batch, name, recipe.missing, recipe.date_order)
        _require(batch, name, np.isnan(keys[TIME]), "time")
    if (name := recipe.group) is not None:
        levels, codes = batch.levels(name, recipe.missing)
        absent = pc.equal(levels, MISSING_LEVEL).to_numpy(zero_copy_only=False)
        _require(batch, name, absent[codes], "group")
        hash_strings(*string_buffers(levels), _SEED, 64, hashes := np.empty(len(levels), np.int64))
        keys[GROUP] = hashes[codes]
    return keys


def _require(batch: Batch, name: str, absent: Array, option: str) -> None:
    if absent.any():
        fault = (
            f"the {option} is missing, and {with_option_names(f'--{option}')} needs one in each "
            "row. Fill it in or remove the row."
        )
        if text := batch.strings(name)[int(np.argmax(absent))].as_py().strip():
            fault += f" If {shown(text)} is a value, train with " + either(
                "--missing ''.", "missing=''."
            )
        raise batch.error(name, absent, fault)
