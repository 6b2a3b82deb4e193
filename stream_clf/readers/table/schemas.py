"""The columns of an Arrow schema, with what pandas has noted in it."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import pyarrow as pa

from stream_clf.data.frames import UNNAMED_INDEX, index_columns
from stream_clf.data.labels.classes import listed
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.readers.table.base import INTERVAL, Table, spelled_intervals
from stream_clf.readers.table.names import folded, tidied


def unwanted_index(schema: pa.Schema, wanted: Collection[str]) -> list[str]:
    """The columns of a saved index that are `wanted` neither by name nor by position."""
    index = index_columns(schema)
    return [
        name
        for position, name in enumerate(schema.names, 1)
        if name in index
        and folded(name) not in wanted
        and (str(position) not in wanted or UNNAMED_INDEX.fullmatch(name))
    ]


def describe_file(schema: pa.Schema, origin: str, wanted: set[str]) -> tuple[list[str], Table]:
    """The fields to read from a file, and their table, as yet without rows."""
    if len(set(schema.names)) < len(schema.names):
        raise DataError(f"{origin} has several columns of one name. Rename them.")
    index = unwanted_index(schema, wanted)
    fields = [name for name in schema.names if name not in index]
    # Only pandas's own note tells that a column of integers was categorical.
    noted = (schema.pandas_metadata or {}).get("columns", [])
    categories = {column["name"] for column in noted if column.get("pandas_type") == "categorical"}
    categories |= {field.name for field in schema if pa.types.is_dictionary(field.type)}
    positions = frozenset(p for p, name in enumerate(fields) if name in categories)
    table = Table(origin=origin, names=list(map(tidied, fields)), categories=positions)
    if index:
        table.notes.append(
            f"{origin}: the saved index {listed(index)} is no feature. To learn from it, name it "
            f"with {with_option_names('--numeric')} or {with_option_names('--categorical')}."
        )
    return fields, table


def ignore_empty_schemas(tables: Sequence[Table]) -> list[Table]:
    """A file without rows takes the columns of the first with rows, as its own are arbitrary."""
    first = next((table for table in tables if table.cost != 0), None)
    if first is None:
        return list(tables)
    empty = replace(first, cost=0, read_pieces=list, notes=[], warnings=[])
    return [empty if table.cost == 0 else table for table in tables]


def column_of(rows: pa.RecordBatch, name: str) -> pa.Array:
    """A column, with intervals as text. Unless pandas is loaded, only metadata marks them."""
    metadata = rows.field(name).metadata or {}
    if metadata.get(b"ARROW:extension:name") == INTERVAL.encode():
        return spelled_intervals(rows.column(name), metadata[b"ARROW:extension:metadata"])
    return rows.column(name)
