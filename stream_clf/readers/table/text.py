"""A text file as a table. On a cluster, large files are divided among the workers."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from stream_clf.engine.mapping import map_in_order
from stream_clf.engine.workers import active_client
from stream_clf.features.encoding.batch import Batch
from stream_clf.readers.blocks import Block, Span, TextFile
from stream_clf.readers.table.base import Piece, Request, Table

R = TypeVar("R")

HEAD_BYTES = 2**20


class TableFile(TextFile[R]):
    """A format of text tables says how it is cut, and how a block is parsed."""

    def batches(self, block: Block[R], request: Request) -> Iterator[Batch]:
        raise NotImplementedError

    def piece(self, block: Block[R]) -> Piece:
        return Piece(block.cost, functools.partial(self.batches, block))

    def read_span(
        self, span: Span, chunk_rows: int | None, block_bytes: int | None, request: Request
    ) -> Iterator[Batch]:
        for block in self.blocks(span, chunk_rows, block_bytes):
            yield from self.batches(block, request)


@dataclass
class TextRows(Generic[R]):
    """The rows in a span of a file. Workers read its `shares` for themselves, if it has any."""

    source: TableFile[R]
    span: Span
    chunk_rows: int | None
    shares: Sequence[Span] = ()

    @property
    def cost(self) -> int | None:
        """The size of the text, if that is known."""
        file = self.source.file
        return None if self.source.encoding or file.compressed else file.size

    def fill(self, table: Table) -> Table:
        """Make these the rows of the table."""
        table.cost, table.pieces = self.cost, self.pieces
        table.read_head = functools.partial(self.source.read_span, self.span, None, HEAD_BYTES)
        return table

    def pieces(self) -> Iterator[Piece]:
        if not self.shares:
            yield from map(self.source.piece, self.source.blocks(self.span, self.chunk_rows))
        for span in self.shares:
            cost = (span.stop or span.start) - span.start
            yield Piece(cost, functools.partial(self.source.read_span, span, self.chunk_rows, None))

    def divide(self) -> list[Span]:
        """Cut it between rows. Only a scan from the start finds them, and their line numbers."""
        spans, rest = [], self.span
        for block in self.source.blocks(self.span, self.chunk_rows) if self.cost else ():
            if block.following.start - rest.start >= self.source.block_bytes // 2:
                spans.append(replace(rest, stop=block.following.start))
                rest = block.following
        return [*spans, rest]


def divide_among_workers(texts: Sequence[TextRows[R]]) -> None:
    """On a cluster, divide the files into spans, so that no rows pass through the client."""
    if active_client() is not None:
        stored = [text for text in texts if not text.source.file.pipe]
        for text, spans in zip(stored, map_in_order(TextRows.divide, stored, "index"), strict=True):
            text.shares = spans
