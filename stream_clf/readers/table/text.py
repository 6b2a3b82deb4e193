"""A text file as a table, whose blocks are read here or by the workers of a cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from stream_clf.engine.mapping import map_in_order
from stream_clf.engine.workers import active_client
from stream_clf.features.encoding.batch import Batch
from stream_clf.readers.blocks import Span, TextFile, WholeRows
from stream_clf.readers.table.base import HEAD_ROWS, Piece, Request, Table

HEAD_BYTES = 2**20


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
