"""Columns of a frame beside its predictions, in the types that they have."""

from dataclasses import dataclass, fields, replace
from typing import Any

import pyarrow as pa

from stream_clf.arguments import expand_patterns
from stream_clf.chunk import Chunk
from stream_clf.data.frames import exportable, is_frame, is_in_memory, is_pandas
from stream_clf.data.labels.classes import listed
from stream_clf.errors import DataError
from stream_clf.readers.table.base import plain_array
from stream_clf.readers.table.frames import as_arrow
from stream_clf.selection.tabulate import Tabulate


@dataclass(frozen=True)
class _Keeping(Tabulate):
    columns: tuple[tuple[str, pa.Array], ...] = ()

    def __call__(self, chunk: Chunk) -> pa.Table:
        table = super().__call__(chunk)
        for name, values in self.columns:
            if name in table.column_names:
                raise DataError(
                    f"The output would have two columns named {name!r}. Keep it once, or rename "
                    "it in the frame."
                )
            table = table.append_column(name, values.slice(chunk.offset, chunk.n_rows))
        return table


def keeping(tabulate: Tabulate, frame: Any) -> Tabulate:
    """If this is a frame in memory, a `Tabulate` that takes its kept columns from there."""
    if not tabulate.keep or not (is_pandas(frame) or (is_frame(frame) and is_in_memory(frame))):
        return tabulate
    if is_pandas(frame):
        levels = {name: frame.index.get_level_values(name) for name in frame.index.names if name}
        found = levels | dict((frame.to_frame() if frame.ndim == 1 else frame).items())
    else:
        table = pa.table(exportable(frame))
        found = dict(zip(table.column_names, table.columns, strict=True))
    columns = []
    for name in expand_patterns(tabulate.keep, list(map(str, found))):
        if name not in found:
            raise DataError(
                f"The frame has no column {name!r} to keep; it has {listed(list(map(str, found)))}."
            )
        values = plain_array(as_arrow(found[name]) if is_pandas(frame) else found[name])
        is_text = values.type in (pa.large_string(), pa.null())
        columns.append((str(name), values.cast(pa.string()) if is_text else values))
    settings = {field.name: getattr(tabulate, field.name) for field in fields(tabulate)}
    return replace(_Keeping(**settings), keep=(), columns=tuple(columns))
