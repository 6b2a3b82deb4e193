"""Recognising pandas, Dask and Arrow-compatible frames. No such library is imported."""

import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from stream_clf.errors import DataError

# The columns in which pandas and Dask save an index that has no name.
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


# A frame's columns are also its attributes, so these look at its type.
def is_dask_frame(frame: object) -> bool:
    return hasattr(type(frame), "to_dask_array")


def is_pandas(frame: object) -> bool:
    return hasattr(type(frame), "iloc") and not is_dask_frame(frame)


def has_arrow_stream(frame: object) -> bool:
    return hasattr(type(frame), "__arrow_c_stream__")


def is_in_memory(frame: object) -> bool:
    """False for a lazy query, which cannot both count and slice its rows."""
    sized = hasattr(type(frame), "slice") and hasattr(type(frame), "__len__")
    return is_pandas(frame) or (sized and has_arrow_stream(frame))


def is_frame(source: object) -> bool:
    """Whether it has columns, or is a list or an iterator of frames or of a dict for each row."""
    if isinstance(source, list | tuple):
        return bool(source) and (isinstance(source[0], Mapping) or is_frame(source[0]))
    if isinstance(source, Iterator):
        return not isinstance(source, io.IOBase)
    is_column = hasattr(type(source), "dtype") or hasattr(type(source), "type")
    return hasattr(type(source), "columns") or (has_arrow_stream(source) and not is_column)


def numeric_columns(frame: Any) -> list[object] | None:
    """The names of a frame's columns, if it could be taken for an array of numbers."""
    if is_pandas(frame) or is_dask_frame(frame):
        return list(frame.columns) if all(t.kind in "biuf" for t in frame.dtypes) else None
    if not is_in_memory(frame):
        return None
    table = arrow_table(frame)
    return table.column_names if all(map(is_number_type, table.schema.types)) else None


def has_missing_values(frame: Any) -> bool:
    """Whether numbers are missing from a frame. A Dask frame is not computed to find out."""
    if is_pandas(frame):
        return any(column.hasnans for _, column in frame.items())
    columns = [] if is_dask_frame(frame) else arrow_table(frame).columns
    return any(True in column.is_null(nan_is_null=True).unique().to_pylist() for column in columns)


def check_same_order(**arguments: Any) -> None:
    """Refuse pandas objects that have the same rows in different orders."""
    indexes = [(role, own.index) for role, own in arguments.items() if is_pandas(own)]
    for (role, first), (other, second) in itertools.combinations(indexes, 2):
        if first.nlevels != second.nlevels or len(first) != len(second) or first.equals(second):
            continue
        if first.isin(second).all() and second.isin(first).all():
            raise DataError(
                f"{role} and {other} have the same index in different orders, and rows are paired "
                f"by position. To pair them by index, pass {other}.loc[{role}.index]. To pair them "
                f"as they stand, pass {other}.to_numpy()."
            )


def text_names(names: Iterable[object]) -> list[str] | None:
    """Names that are all numbers are positions, as in scikit-learn. That gives None."""
    names = list(names)
    return list(map(str, names)) if any(isinstance(name, str) for name in names) else None


def arrow_table(frame: Any) -> Any:
    """A frame in memory as an Arrow table, which shares its buffers."""
    import pyarrow as pa

    table = pa.table(exportable(frame))
    return table.drop_columns(index_columns(table.schema))


def index_columns(schema: Any) -> list[str]:
    """The columns of an Arrow schema in which pandas or Dask saved an index."""
    noted = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in schema.names if name in noted or UNNAMED_INDEX.fullmatch(name)]


def exportable(frame: Any) -> Any:
    """Arrow lacks the 128-bit integers of polars, so they become text, as in a file."""
    if not hasattr(type(frame), "collect_schema"):
        return frame
    kinds = frame.collect_schema()
    wide = [name for name, kind in kinds.items() if str(kind) in ("Int128", "UInt128")]
    return frame.cast(dict.fromkeys(wide, str)) if wide else frame


def is_number_type(kind: Any) -> bool:
    from pyarrow import types

    tests = types.is_boolean, types.is_integer, types.is_floating, types.is_decimal
    return any(test(kind) for test in tests)
