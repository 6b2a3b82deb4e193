"""From bytes to blocks of whole rows, for a file and for text that is still arriving."""

import codecs
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple, TypeVar

from stream_clf.errors import RowError
from stream_clf.readers.rawfile import RawFile

R = TypeVar("R")
T = TypeVar("T")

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


class Block(NamedTuple, Generic[R]):
    """The whole rows from where `span` begins to where `following` does.

    `needs_more` says that more text would lengthen it, and `fault` is the error of the next row.
    """

    rows: R
    span: Span
    following: Span
    needs_more: bool = True
    fault: RowError | None = None

    @property
    def cost(self) -> int:
        return self.following.start - self.span.start


@dataclass(frozen=True)
class TextFile(Generic[R]):
    """A file, and how its rows are written. A format says where its last whole row ends."""

    long_row_remedy: ClassVar[str] = "Write each row on a line of its own."

    file: RawFile
    encoding: str | None
    block_bytes: int
    most_row_bytes: int

    def cut(self, data: bytes, at: int, final: bool, span: Span, most_rows: int | None) -> Block[R]:
        """The whole rows from `data[at]` on, where `span` begins."""
        raise NotImplementedError

    @property
    def long_row_fault(self) -> str:
        limit = f"{self.most_row_bytes >> 20} MB"
        return f"the row is longer than the limit of {limit}. {self.long_row_remedy}"

    def error(self, line: int, fault: object) -> RowError:
        return RowError(f"{self.file.name}, line {line}: {fault}")

    def blocks(
        self, span: Span, chunk_rows: int | None = None, block_bytes: int | None = None
    ) -> Iterator[Block[R]]:
        """Read blocks of `chunk_rows` rows, or else of about `block_bytes`. A bad row ends it."""
        pieces = self._read(span, block_bytes or self.block_bytes)
        for block in self.cut_pieces(pieces, span, chunk_rows):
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

    def cut_pieces(
        self, pieces: Iterable[Bytes | None], span: Span, chunk_rows: int | None = None
    ) -> Iterator[Block[R] | RowError | None]:
        """The blocks among the pieces of the text, and the error of each line that is given up.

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
                block = self.cut(data, at, final, span, chunk_rows)
                may_grow, fault = block.needs_more and not final, block.fault
                if may_grow and len(data) - at - block.cost > self.most_row_bytes:
                    fault = self.error(block.following.line, self.long_row_fault)
                elif may_grow and chunk_rows and len(data) - at < _LARGEST_BLOCK_BYTES:
                    break
                if block.cost:
                    yield block
                at, span = at + block.cost, block.following
                if fault is not None:
                    yield fault
                    span, skipping = Span(span.start, span.line + 1), True
                elif block.needs_more:
                    break
            rest, fresh = data[at:], []
            if piece is None:
                yield None


class LineFile(TextFile[bytes]):
    """A row on each line. In a block, each line ends in a line feed."""

    def cut(
        self, data: bytes, at: int, final: bool, span: Span, most_rows: int | None
    ) -> Block[bytes]:
        last = None
        if most_rows:
            last = next(itertools.islice(LINE_END.finditer(data, at), most_rows - 1, None), None)
        if last is not None:
            end = last.end()
        elif final:
            end = len(data)
        else:
            end = max(data.rfind(b"\n", at) + 1, at)
            end = max(data.rfind(b"\r", end, -1) + 1, end)
        text = with_line_feeds(data[at:end])
        following = Span(span.start + end - at, span.line + text.count(b"\n"))
        return Block(text, span, following, needs_more=last is None)


def with_line_feeds(text: bytes) -> bytes:
    """Lines that all end alike, without the byte order marks of files that were joined."""
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if codecs.BOM_UTF8[:1] in text:  # one byte is found much sooner than four
        text = text.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
    return text + b"\n" if text and not text.endswith(b"\n") else text


def group_small(items: Iterable[T], size: Callable[[T], float], most: int) -> Iterator[list[T]]:
    """Runs of items whose sizes add up to at most `most`. A larger item is a run by itself."""
    run, total = list[T](), 0.0
    for item in items:
        own = size(item)
        if run and total + own > most:
            yield run
            run, total = [], 0
        run.append(item)
        total += own
        if total >= most:
            yield run
            run, total = [], 0
    if run:
        yield run
