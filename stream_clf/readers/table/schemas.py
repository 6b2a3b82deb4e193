"""The columns of an Arrow schema, with what pandas has noted in it."""

from typing import Any

import pyarrow as pa

from stream_clf.data.frames import UNNAMED_INDEX
from stream_clf.data.labels.classes import listed
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.readers.table.base import INTERVAL, spelled_intervals
from stream_clf.readers.table.names import folded, tidied


def columns_in(schema: Any, origin: str, wanted: set[str]) -> tuple[list[str], dict[str, Any]]:
    """The fields to read, and the attributes of their `Table`. A saved index must be `wanted`."""
    if len(set(schema.names)) < len(schema.names):
        raise DataError(f"{origin} has several columns of one name. Rename them.")
    noted = schema.pandas_metadata or {}
    index = [
        name
        for position, name in enumerate(schema.names, 1)
        if (name in noted.get("index_columns", []) or UNNAMED_INDEX.fullmatch(name))
        and folded(name) not in wanted
        and (str(position) not in wanted or UNNAMED_INDEX.fullmatch(name))
    ]
    fields = [name for name in schema.names if name not in index]
    # Only pandas's own note tells that a column of integers was categorical.
    categories = {
        c["name"] for c in noted.get("columns", []) if c.get("pandas_type") == "categorical"
    }
    categories |= {field.name for field in schema if pa.types.is_dictionary(field.type)}
    note = (
        f"{origin}: the saved index {listed(index)} is no feature. To learn from it, name it with "
        f"{with_option_names('--numeric')} or {with_option_names('--categorical')}."
    )
    return fields, {
        "origin": origin,
        "names": list(map(tidied, fields)),
        "categories": frozenset(p for p, name in enumerate(fields) if name in categories),
        "notes": [note] if index else [],
    }


def column_of(rows: Any, name: str) -> Any:
    """A column, with intervals as text. Unless pandas is loaded, only metadata marks them."""
    metadata = rows.field(name).metadata or {}
    if metadata.get(b"ARROW:extension:name") == INTERVAL.encode():
        return spelled_intervals(rows.column(name), metadata[b"ARROW:extension:metadata"])
    return rows.column(name)
