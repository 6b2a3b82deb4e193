"""The first rows of live tables, which are held in memory to learn a recipe from."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from stream_clf.errors import RowError
from stream_clf.features.encoding.batch import STRING, Batch
from stream_clf.readers.table.base import Piece, Request, Table


@dataclass(kw_only=True)
class ArrivedTable(Table):
    """Among its pieces are the errors of bad lines, and None while the input is idle."""

    found: Iterable[Piece | RowError | None]

    def pieces(self) -> Iterator[Any]:
        yield from self.found


@dataclass(kw_only=True)
class HeadTable(Table):
    """The first rows of a table, with all its columns."""

    rows: Batch

    def head(self, request: Request) -> Batch:
        rows = self.rows
        arrays = [rows.columns[str(position)] for position in request.positions]
        return request.batch(arrays, rows.origin, rows.unit, rows.places, rows.decimal)


def _up_to_error(pieces: Iterator[tuple[Table, Any]]) -> Iterator[tuple[Any, Any]]:
    """Yield an error as a last piece without a table, so that the rows before it are not lost."""
    try:
        for pair in pieces:  # noqa: UP028 (`yield from` would close them with this generator)
            yield pair
    except Exception as error:
        yield None, error


def read_heads(
    pieces: Iterator[tuple[Table, Any]], n_rows: int, skips: bool
) -> tuple[list[tuple[Any, Any]], list[HeadTable]]:
    """The pieces that hold the first `n_rows` rows, and those rows as tables."""
    held: list[tuple[Table, Any]] = []
    found: list[tuple[Table, Batch]] = []
    for table, piece in _up_to_error(pieces):
        if piece is not None:
            held.append((table, piece))
        if table is None or (isinstance(piece, RowError) and not skips):
            break
        if piece is None or isinstance(piece, RowError):
            continue
        for batch in piece.batches(Request.of_all(len(table.names))):
            if batch.n_rows:
                found.append((table, batch.slice(0, n_rows)))
            if (n_rows := n_rows - batch.n_rows) <= 0:
                break
        if n_rows <= 0:
            break
    heads = []
    for _, group in itertools.groupby(found, lambda pair: (id(pair[0]), _types(pair[1]))):
        [table, *_], batches = zip(*group, strict=True)
        columns = {n: _joined([b.columns[n] for b in batches]) for n in batches[0].columns}
        rows = replace(batches[0], columns=columns, places=np.hstack([b.places for b in batches]))
        heads.append(HeadTable(**table.attributes(), rows=rows))
    return held, heads


def _types(batch: Batch) -> list[Any]:
    """The types of the columns. Batches of JSON Lines may differ in them, and then stay apart."""
    kinds = (cells.type for cells in batch.columns.values())
    return [STRING if kind == pa.large_binary() else kind for kind in kinds]


def _joined(parts: list[Any]) -> Any:
    """Concatenate arrays. If some are bytes, because they are not UTF-8, all become bytes."""
    if len({part.type for part in parts}) > 1:
        parts = [part.cast(pa.large_binary()) for part in parts]
    return pa.concat_arrays(parts)
