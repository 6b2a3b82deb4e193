"""Frames as containers: pandas, and whatever can show itself as an Arrow table."""

import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_clf.data.containers import Container
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array

# The columns in which pandas and Dask save an index that has no name.
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_ARROW_FLOAT32 = {"bool", "int8", "uint8", "int16", "uint16", "halffloat", "float"}  # lose nothing


class MixedFrame(Container):
    """Columns of several types, which become float64 a piece at a time."""

    in_memory = False

    @property
    def dtype(self) -> Any:
        return np.dtype(np.float64)

    def _reader(self, start: int, stop: int) -> Callable[[], Any]:
        return functools.partial(self.array.iloc[start:stop].to_numpy, self.dtype, na_value=np.nan)


class _ArrowFrame(Container):
    """An Arrow table, whose columns are put side by side a piece at a time."""

    in_memory = False

    @property
    def dtype(self) -> Any:
        kinds = {str(kind) for kind in self.array.schema.types}
        return np.dtype(np.float32 if kinds <= _ARROW_FLOAT32 else np.float64)

    def _reader(self, start: int, stop: int) -> Callable[[], Any]:
        return _ArrowRows(self.array.slice(start, stop - start), self.dtype)


@dataclass(frozen=True)
class _ArrowRows:
    table: Any
    dtype: Any

    def __call__(self) -> Array:
        """A null becomes NaN, which the checks of a chunk then locate."""
        columns = [column.cast(self.dtype.name, safe=False) for column in self.table.columns]
        return np.column_stack([column.to_numpy() for column in columns])

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, (np.asarray, self())  # Arrow would pickle whole columns


def column_names(frame: Any) -> list[str] | None:
    return text_names(frame.columns) if frame.ndim == 2 else None


def text_names(names: Iterable[Any]) -> list[str] | None:
    """Names that are all numbers are positions, as in scikit-learn. Any others are heeded."""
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


def arrow_frame(frame: Any) -> Container:
    """Any frame that can show itself as an Arrow table, as those of polars can."""
    import pyarrow as pa

    table, types = pa.table(frame), pa.types
    table = table.drop_columns(list(filter(UNNAMED_INDEX.fullmatch, table.column_names)))
    numeric = types.is_boolean, types.is_integer, types.is_floating, types.is_decimal
    for column in table.schema:
        if not any(test(column.type) for test in numeric):
            raise _not_numeric(column.name, column.type)
    return _ArrowFrame(table, table.column_names)


def _not_numeric(name: Any, dtype: Any) -> DataError:
    return DataError(
        f"Column {name!r} of X is {dtype}, not numeric. Encode the frame with "
        "stream_clf.open_dataset(frame, label=...), or for a fitted model with like=model."
    )
