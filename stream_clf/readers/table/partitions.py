"""The columns that folders named `key=value` give to the tables in them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from stream_clf.features.encoding.batch import STRING, Batch
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.registry import varying_keys
from stream_clf.readers.table.base import Piece, Request, Table, folded, tidied
from stream_clf.readers.table.planning import wanted_columns


class Partitions:
    """A key gives a column if it is wanted, or if its value varies and the recipe is new."""

    def __init__(self, files: Sequence[RawFile], options: ReadOptions, recipe: Recipe | None):
        keys = dict.fromkeys(key for file in files for key in file.partitions)
        wanted = wanted_columns(options, recipe) if keys else set()
        varying = varying_keys(files) if recipe is None else []
        self.keys = [key for key in keys if key in varying or folded(key) in wanted]

    def added(self, table: Table, file: RawFile) -> Table:
        """The table with the columns of its folders, except those that the file itself has."""
        own = set(map(folded, table.names)) if self.keys else set()
        keys = [key for key in self.keys if folded(key) not in own]
        if not keys:
            return table
        at = table.n_columns
        constants = _Constants(at, [file.partitions.get(key, "") for key in keys])

        def read_head(request: Request) -> Iterator[Batch]:
            yield constants.added(table.head(constants.inner(request)), request)

        def read_pieces() -> Iterator[Piece]:
            for piece in table.pieces():  # a live table has faults and None among them
                yield _PartitionPiece(piece, constants) if hasattr(piece, "batches") else piece

        names = [*table.names[:at], *map(tidied, keys), *table.names[at:]]
        plain = Table(**table.attributes())
        return replace(plain, names=names, read_head=read_head, read_pieces=read_pieces)


@dataclass(frozen=True)
class _Constants:
    """Columns of one value each, from position `at` on."""

    at: int
    values: Sequence[str]

    def inner(self, request: Request) -> Request:
        """The request for the file's own columns. It must read at least one, to count the rows."""
        columns, kept = self._own(request.columns), self._own(request.kept)
        crossed = {name for pair in request.crosses.values() for name in pair}
        numeric = (request.numeric - crossed).intersection(columns)
        return replace(request, columns=columns or {"": 0}, kept=kept, numeric=numeric, crosses={})

    def _own(self, positions: Mapping[str, int]) -> dict[str, int]:
        n = len(self.values)
        own = {name: p for name, p in positions.items() if not 0 <= p - self.at < n}
        return {name: p if p < self.at else p - n for name, p in own.items()}

    def added(self, batch: Batch, request: Request) -> Batch:
        def filled(
            read: Mapping[str, pa.Array], positions: Mapping[str, int]
        ) -> dict[str, pa.Array]:
            return {
                name: read[name]
                if name in read
                else pa.repeat(pa.scalar(self.values[p - self.at], STRING), batch.n_rows)
                for name, p in positions.items()
            }

        columns, kept = filled(batch.columns, request.columns), filled(batch.kept, request.kept)
        return replace(batch, columns=columns, kept=kept, crosses=request.crosses)


@dataclass(frozen=True)
class _PartitionPiece:
    piece: Piece
    constants: _Constants

    @property
    def cost(self) -> int:
        return self.piece.cost

    def batches(self, request: Request) -> Iterator[Batch]:
        for batch in self.piece.batches(self.constants.inner(request)):
            yield self.constants.added(batch, request)
