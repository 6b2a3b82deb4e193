"""One form for each type of time, whatever its resolution and zone.

A duration is a number of seconds. A time of day, and an instant that serves as a level, a group or
a label, is its shortest text in ISO 8601 and UTC, as a CSV file would have it. A period is its
first instant.
"""

from collections.abc import Collection
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.features.encoding.batch import STRING, Batch
from stream_clf.features.encoding.dates import is_dated, seconds_of


def make_canonical(batch: Batch, names: Collection[str]) -> Batch:
    """The batch, with these columns in their canonical forms."""
    changed = {
        name: _canonical_form(batch.columns[name]) for name in names if name in batch.columns
    }
    return replace(batch, columns={**batch.columns, **changed}) if changed else batch


def canonical_columns(head: Batch, as_levels: Collection[str]) -> list[str]:
    """The columns that need it. Instants that are not read `as_levels` become seconds anyway."""
    return [
        name
        for name, cells in head.columns.items()
        if _is_time(cells.type) and (name in as_levels or not is_dated(cells.type))
    ]


def _is_time(arrow_type: pa.DataType) -> bool:
    return _is_period(arrow_type) or bool(pa.types.is_temporal(arrow_type))


def _is_period(arrow_type: pa.DataType) -> bool:
    return getattr(arrow_type, "extension_name", None) == "pandas.period"


def _canonical_form(cells: pa.Array) -> pa.Array:
    if _is_period(cells.type):
        cells = pa.array(cells.to_pandas().dt.to_timestamp())
    if pa.types.is_duration(cells.type):
        return pa.array(seconds_of(cells), from_pandas=True)
    if pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.timestamp(cells.type.unit))
    elif not pa.types.is_time(cells.type):
        return cells
    distinct = cells.dictionary_encode()
    texts = pc.replace_substring_regex(distinct.dictionary.cast(STRING), r"(\.\d*?)0+$", r"\1")
    return pc.replace_substring_regex(texts, r"( 00:00:00\.?|\.)$", "").take(distinct.indices)
