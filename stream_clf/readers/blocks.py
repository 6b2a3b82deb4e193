"""From bytes to blocks of whole rows, for a file and for text that is still arriving."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from stream_clf.errors import RowError
from stream_clf.readers.rawfile import RawFile

LINE_END = re.compile(rb"\r\n|\r(?=[^\n])|\n")  # a last CR may be half of a CRLF
_LARGEST_BLOCK_BYTES = 256 * 2**20  # even where `chunk_rows` asks for more


@dataclass(frozen=True)
class Span:
    """Bytes [start, stop) of a file as UTF-8. They begin a row, in line `line`."""

    start: int = 0
    line: int = 1
    stop: int | None = None


class Bytes(NamedTuple):
    """The next bytes of a text, and whether it ends with them."""

    data: bytes
    final: bool = False


class WholeRows(Protocol):
    """A block: `cost` bytes of the text, and the span that follows them."""

    @property
    def cost(self) -> int: ...

    @property
    def following(self) -> Span: ...


B = TypeVar("B", bound=WholeRows, covariant=True)


class Cut(NamedTuple, Generic[B]):
    """A text's first block, whether more text would lengthen it, and the next row's error."""

    block: B
    needs_more: bool = True
    fault: RowError | None = None


@dataclass(frozen=True)
class TextFile(Generic[B]):
    """A file, and how its rows are written. A format says where its last whole row ends."""

    file: RawFile
    encoding: str | None

    @property
    def block_bytes(self) -> int:
        raise NotImplementedError

    @property
    def most_row_bytes(self) -> int:
        raise NotImplementedError

    def cut(self, data: bytes, at: int, final: bool, span: Span, most_rows: int | None) -> Cut[B]:
        """The whole rows from `data[at]` on, where `span` begins."""
        raise NotImplementedError

    def long_row_error(self, line: int) -> RowError:
        raise NotImplementedError

    def blocks(
        self, span: Span, chunk_rows: int | None = None, block_bytes: int | None = None
    ) -> Iterator[B]:
        """Read blocks of `chunk_rows` rows, or else of about `block_bytes`. A bad row ends it."""
        pieces = self._read(span, block_bytes or self.block_bytes)
        for block in cut_blocks(self, pieces, span, chunk_rows):
            if isinstance(block, RowError):
                raise block
            if block is not None:
                yield block

    def _read(self, span: Span, step: int) -> Iterator[Bytes]:
        left, final = math.inf if span.stop is None else span.stop - span.start, False
        with self.file.open(self.encoding) as stream:
            stream.seek(span.start) if stream.seekable() else stream.read(span.start)
            while not final:
                data = stream.read(int(min(step, left)))
                left, final = left - len(data), len(data) < step
                yield Bytes(data, final)


def cut_blocks(
    text: TextFile[B], pieces: Iterable[Bytes | None], span: Span, chunk_rows: int | None = None
) -> Iterator[B | RowError | None]:
    """The blocks among the pieces of a text, and the error of each line that is given up.

    None says that the input is idle, and passes through.
    """
    rest, fresh, skipping = b"", list[bytes](), False
    for piece in pieces:
        final = piece is not None and piece.final
        if piece is not None:
            fresh.append(piece.data)
            if not final and sum(map(len, fresh)) < len(rest):
                continue  # or a long row would be scanned again for each piece
        data, at = b"".join([rest, *fresh]) if rest else b"".join(fresh), 0
        while fresh:
            if skipping:
                end = LINE_END.search(data, at)
                if end is None:
                    at = max(at, len(data) - 1)
                    break
                at, skipping = end.end(), False
            block, needs_more, fault = text.cut(data, at, final, span, chunk_rows)
            may_grow = needs_more and not final
            if may_grow and len(data) - at - block.cost > text.most_row_bytes:
                fault = text.long_row_error(block.following.line)
            elif may_grow and chunk_rows and len(data) - at < _LARGEST_BLOCK_BYTES:
                break
            if block.cost:
                yield block
            at, span = at + block.cost, block.following
            if fault is not None:
                yield fault
                span, skipping = Span(span.start, span.line + 1), True
            elif needs_more:
                break
        rest, fresh = data[at:], []
        if piece is None:
            yield None
