"""Adding columns of one value to a table, such as those of its folders named `key=value`."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from stream_clf.features.encoding.batch import STRING, Batch
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.table.base import Found, Piece, Read, Request, Table, folded, tidied


def with_partitions(table: Table, file: RawFile, keys: Sequence[str]) -> Table:
    """The table with a column for each of the `keys`, except those that the file itself has."""
    own = set(map(folded, table.names)) if keys else set()
    added = [key for key in keys if folded(key) not in own]
    values = {tidied(key): pa.scalar(file.partitions.get(key, ""), STRING) for key in added}
    return with_constants(table, values)


def with_constants(table: Table, values: Mapping[str, pa.Scalar]) -> Table:
    if not values:
        return table
    at = table.n_columns
    read = functools.partial(_read_with_constants, at, list(values.values()))

    def pieces() -> Iterator[Found]:
        for piece in table.pieces():
            if isinstance(piece, Piece):
                piece = Piece(piece.cost, functools.partial(read, piece.batches))
            yield piece

    names = [*table.names[:at], *values, *table.names[at:]]
    head = functools.partial(read, table.read_head)
    return replace(table, names=names, pieces=pieces, read_head=head)


def _read_with_constants(
    at: int, values: Sequence[pa.Scalar], read: Read, request: Request
) -> Iterator[Batch]:
    """The batches of a table that has a column of each value, from position `at` on."""

    def in_file(positions: Mapping[str, int]) -> dict[str, int]:
        own = {name: p for name, p in positions.items() if not at <= p < at + len(values)}
        return {name: p if p < at else p - len(values) for name, p in own.items()}

    def filled(found: Mapping[str, pa.Array], positions: Mapping[str, int]) -> dict[str, pa.Array]:
        return {
            name: found[name] if name in found else pa.repeat(values[p - at], batch.n_rows)
            for name, p in positions.items()
        }

    columns = in_file(request.columns) or {"": 0}  # one at least, to count the rows
    crossed = {name for pair in request.crosses.values() for name in pair}
    numeric = (request.numeric - crossed).intersection(columns)
    own = replace(request, columns=columns, kept=in_file(request.kept), numeric=numeric, crosses={})
    for batch in read(own):
        cells, kept = filled(batch.columns, request.columns), filled(batch.kept, request.kept)
        yield replace(batch, columns=cells, kept=kept, crosses=request.crosses)
