"""Recognising pandas, Dask and Arrow-compatible frames, and wrapping numeric ones as containers."""

import functools
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_clf.data.containers import Container
from stream_clf.data.dask_frames import is_dask_frame
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array

# The columns in which pandas and Dask save an index that has no name.
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_ARROW_FLOAT32 = {"bool", "int8", "uint8", "int16", "uint16", "halffloat", "float"}  # lossless


class MixedFrame(Container):
    """Columns of several types, which become float64 a piece at a time."""

    in_memory = False

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return np.dtype(np.float64)

    def _reader(self, start: int, stop: int) -> Callable[[], Array]:
        return functools.partial(self.array.iloc[start:stop].to_numpy, self.dtype, na_value=np.nan)


class _ArrowFrame(Container):
    """An Arrow table, whose columns are put side by side a piece at a time."""

    in_memory = False

    @property
    def dtype(self) -> np.dtype[np.generic]:
        kinds = {str(kind) for kind in self.array.schema.types}
        return np.dtype(np.float32 if kinds <= _ARROW_FLOAT32 else np.float64)

    def _reader(self, start: int, stop: int) -> Callable[[], Array]:
        return _ArrowRows(self.array.slice(start, stop - start), self.dtype)


@dataclass(frozen=True)
class _ArrowRows:
    table: Any
    dtype: np.dtype[np.generic]

    def __call__(self) -> Array:
        """A null becomes NaN, which the checks of a chunk then locate."""
        columns = [column.cast(self.dtype.name, safe=False) for column in self.table.columns]
        return np.column_stack([column.to_numpy() for column in columns])

    def __reduce__(self) -> tuple[object, ...]:
        return functools.partial, (np.asarray, self())  # Arrow would pickle whole columns


# A frame's columns are also its attributes, so these look at its type.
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
    return table.column_names if all(map(_is_numeric, table.schema.types)) else None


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


def column_names(frame: Any) -> list[str] | None:
    return text_names(frame.columns) if frame.ndim == 2 else None


def text_names(names: Iterable[object]) -> list[str] | None:
    """Names that are all numbers are positions, as in scikit-learn. That gives None."""
    names = list(names)
    return list(map(str, names)) if any(isinstance(name, str) for name in names) else None


def is_mixed(frame: Any, role: str) -> bool:
    """Whether the columns of X, which must be numeric, lack one NumPy type."""
    if role != "X" or frame.ndim != 2 or not len(frame.columns):
        return False
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise _not_numeric(name, dtype)
    return len(set(frame.dtypes)) > 1 or not isinstance(frame.dtypes.iloc[0], np.dtype)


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


def arrow_frame(frame: Any) -> Container:
    table = arrow_table(frame)
    for column in table.schema:
        if not _is_numeric(column.type):
            raise _not_numeric(column.name, column.type)
    return _ArrowFrame(table, table.column_names)


def _is_numeric(kind: Any) -> bool:
    from pyarrow import types

    tests = types.is_boolean, types.is_integer, types.is_floating, types.is_decimal
    return any(test(kind) for test in tests)


def _not_numeric(name: object, dtype: object) -> DataError:
    return DataError(
        f"Column {name!r} of X is {dtype}, not numeric. Write a raw frame to a store with "
        "stream_clf.convert(frame, store, label=...)."
    )
