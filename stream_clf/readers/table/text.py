"""A text file as a table. Large files are divided among workers, and small ones share a task."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pyarrow as pa

from stream_clf.engine.mapping import map_in_order
from stream_clf.engine.workers import active_client
from stream_clf.errors import RowError
from stream_clf.features.encoding.batch import Batch
from stream_clf.kernels.rows import Array
from stream_clf.readers.blocks import Span, TextFile, WholeRows
from stream_clf.readers.table.base import HEAD_ROWS, Piece, Request, Table
from stream_clf.wording import first_of

HEAD_BYTES = 2**20
_SMALL_BYTES, _SHARED_BYTES = 2**15, 2**18


class TableBlock(WholeRows, Piece, Protocol):
    """Whole rows, which can be parsed into batches."""


@dataclass(frozen=True)
class FileRange:
    """A span that a worker reads for itself."""

    source: TextFile[TableBlock]
    span: Span
    chunk_rows: int | None
    cost: int

    def blocks(self) -> Iterator[TableBlock]:
        return self.source.blocks(self.span, self.chunk_rows)

    def batches(self, request: Request) -> Iterator[Batch]:
        for block in self.blocks():
            yield from block.batches(request)

    def divided(self) -> list["FileRange"]:
        """Cut it between rows. Only a scan from the start finds them, and their line numbers."""
        ranges, rest = [], self.span
        for block in self.blocks():
            size = block.following.start - rest.start
            if size >= self.source.block_bytes // 2:
                span = replace(rest, stop=block.following.start)
                ranges.append(replace(self, span=span, cost=size))
                rest = block.following
        return [*ranges, replace(self, span=rest)]


@dataclass(kw_only=True)
class TextTable(Table):
    source: TextFile[TableBlock]
    span: Span
    chunk_rows: int | None
    ranges: Sequence[FileRange] = ()

    def head(self, request: Request) -> Batch:
        for block in self.source.blocks(self.span, block_bytes=HEAD_BYTES):
            for batch in block.batches(request):
                if batch.n_rows:
                    return batch.slice(0, HEAD_ROWS)
        return request.no_rows(self.origin)

    def pieces(self) -> Iterator[Piece]:
        if self.ranges:
            yield from (replace(own, source=self.source) for own in self.ranges)
        else:
            yield from self.source.blocks(self.span, self.chunk_rows)


def divide_among_workers(tables: Sequence[TextTable]) -> None:
    """On a cluster, divide the files into spans, so that no rows pass through the client."""
    if active_client() is None:
        return
    for table in tables:
        if not table.source.file.pipe:
            table.ranges = [FileRange(table.source, table.span, table.chunk_rows, 0)]
    seekable = [table for table in tables if table.cost is not None]
    divided = map_in_order(FileRange.divided, [table.ranges[0] for table in seekable], "index")
    for table, ranges in zip(seekable, divided, strict=True):
        table.ranges = ranges


def gather_pieces(
    tables: Iterable[tuple[Table, Request]], share: bool
) -> Iterator[tuple[Request, Piece]]:
    """Each piece with its request. With `share`, a run of small CSV files is one piece.

    A batch costs milliseconds, however small it is.
    """
    waiting: list[tuple[Request, Piece]] = []
    size = 0
    for table, request in tables:
        is_small = share and table.delimiter is not None and 0 < (table.cost or 0) < _SMALL_BYTES
        if waiting and (size >= _SHARED_BYTES or not is_small):
            yield request, _SmallFiles(waiting, size)
            waiting, size = [], 0
        pieces = ((request, piece) for piece in table.pieces())
        if is_small:
            waiting += pieces
            size += table.cost or 0
        else:
            yield from pieces
    if waiting:
        yield waiting[0][0], _SmallFiles(waiting, size)


@dataclass(frozen=True)
class _SmallFiles:
    pieces: Sequence[tuple[Request, Piece]]
    cost: int

    def batches(self, request: Request) -> Iterator[Batch]:
        """Each file is read by its own request, as its columns may be in another order."""
        batches = [batch for own, piece in self.pieces for batch in piece.batches(own)]
        for _, run in itertools.groupby(batches, _layout_of):
            alike = list(run)
            if len(alike) == 1:
                yield alike[0]
                continue
            # Irregular lines are reported by file.
            yield from (batch.slice(0, 0) for batch in alike if +batch.irregular)
            yield _join(alike)


@dataclass(frozen=True, kw_only=True)
class _JoinedBatch(Batch):
    """The lines of `origins[i]` are numbered on from `starts[i]`."""

    origins: Sequence[str]
    starts: Array

    def error(self, name: str, rows: Array, fault: str) -> RowError:
        file = np.searchsorted(self.starts, self.places[np.argmax(rows)]) - 1
        own = replace(self, origin=self.origins[file], places=self.places - self.starts[file])
        return Batch.error(own, name, rows, fault)


def _layout_of(batch: Batch) -> object:
    columns = [*batch.columns.items(), *batch.kept.items()]
    return batch.decimal, [(name, cells.type) for name, cells in columns]


def _join(batches: Sequence[Batch]) -> Batch:
    first = batches[0]
    starts = np.cumsum([0, *(batch.places.max(initial=0) for batch in batches[:-1])])
    places = [batch.places + start for batch, start in zip(batches, starts, strict=True)]
    return _JoinedBatch(
        columns=_concatenate([batch.columns for batch in batches]),
        kept=_concatenate([batch.kept for batch in batches]),
        origin=first_of(first.origin, len(batches)),
        unit=first.unit,
        places=np.concatenate(places),
        decimal=first.decimal,
        crosses=first.crosses,
        origins=[batch.origin for batch in batches],
        starts=starts,
    )


def _concatenate(tables: Sequence[Mapping[str, pa.Array]]) -> dict[str, pa.Array]:
    return {name: pa.concat_arrays([table[name] for table in tables]) for name in tables[0]}
