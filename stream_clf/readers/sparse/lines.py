"""Text files as blocks of whole lines, which tasks can parse side by side."""

import codecs
import io
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stream_clf.engine.config import settings
from stream_clf.engine.workers import active_client
from stream_clf.kernels.rows import Array
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.sparse.decimals import NEWLINE, PADDING

BLOCK_BYTES = 16 * 2**20  # of text, which makes a chunk of about 8 MB
LEAST_BLOCK_BYTES = 2**20
MOST_LINE_BYTES = 64 * 2**20
_USUAL_LINE_BYTES = 2**16
_USUAL_COMPRESSION = 4
_MOST_UNBROKEN_BYTES = 16 * 2**20  # of a file that one thread reads to its end, even after Ctrl-C


class Block(NamedTuple):
    """Whole lines in `text[:size]`, padded for the parsers. If `overlong`, the last is cut."""

    text: Array
    size: int
    overlong: bool
    first: bool  # of its file

    def blocks(self) -> Iterator["Block"]:
        yield self


@dataclass(frozen=True)
class ByteRange:
    """The lines of an uncompressed file that begin in [start, stop)."""

    file: RawFile
    start: int
    stop: int

    def blocks(self) -> Iterator[Block]:
        with self.file.open() as file:
            stream: Any = file if self.file.location.is_local else io.BufferedReader(file)
            stream.seek(max(self.start - 1, 0))
            if self.start:
                stream.readline(self.stop - self.start + 1)  # the end of an earlier range's line
            if (size := self.stop - stream.tell()) > 0:
                yield read_block(stream, size, self.start == 0)


@dataclass(frozen=True)
class WholeFile:
    """A file that can be read only from its beginning."""

    file: RawFile
    encoding: str | None
    block_bytes: int

    def blocks(self) -> Iterator[Block]:
        with self.file.open(self.encoding) as file:
            stream = io.BufferedReader(file)  # type: ignore[type-var]
            first = True
            while (block := read_block(stream, self.block_bytes, first)).size:
                yield block
                first = False


Span: TypeAlias = Block | ByteRange | WholeFile


def spans_of(
    files: Sequence[RawFile], encoding: str | None
) -> tuple[Iterator[tuple[int, int, Span]], int | None]:
    """Work for tasks, as (number of the file, its stored bytes, span), and all bytes if known.

    Tasks read for themselves, except from pipes, and on this machine from compressed files that are
    few or large: one thread then reads and decompresses, and the others parse.
    """
    sizes = [file.size or 0 for file in files]
    whole = [encoding is not None or not file.splittable for file in files]
    text_bytes = sum(
        n * (_USUAL_COMPRESSION if w else 1) for n, w in zip(sizes, whole, strict=True)
    )
    step = min(BLOCK_BYTES, max(text_bytes // 16, LEAST_BLOCK_BYTES))  # work for every thread
    unsplit = list(itertools.compress(sizes, whole))
    few_or_large = bool(unsplit) and (
        len(unsplit) < max(settings().threads, 2) or max(unsplit) > _MOST_UNBROKEN_BYTES
    )
    read_here = any(file.pipe for file in files) or (few_or_large and active_client() is None)

    def spans() -> Iterator[tuple[int, int, Span]]:
        for number, (file, size) in enumerate(zip(files, sizes, strict=True)):
            if not whole[number]:
                for start in range(0, size, step):
                    stop = min(start + step, size)
                    yield number, stop - start, ByteRange(file, start, stop)
            elif read_here:
                yield from ((number, 0, b) for b in WholeFile(file, encoding, step).blocks())
            else:
                yield number, size, WholeFile(file, encoding, step)

    return spans(), None if read_here else sum(sizes)


def read_block(stream: Any, size: int, first: bool) -> Block:
    """`size` bytes, and the rest of the line that they end in."""
    text = np.empty(size + _USUAL_LINE_BYTES + 1 + PADDING, np.uint8)
    size = stream.readinto(text[:size].data)
    rest = stream.readline(MOST_LINE_BYTES) if size and text[size - 1] != NEWLINE else b""
    if len(rest) > _USUAL_LINE_BYTES:
        text = np.concatenate([text[:size], np.empty(len(rest) + 1 + PADDING, np.uint8)])
    text[size : size + len(rest)] = np.frombuffer(rest, np.uint8)
    size += len(rest)
    text[size : size + 1 + PADDING] = NEWLINE
    if first and text[:3].tobytes() == codecs.BOM_UTF8:
        text[:3] = ord(" ")
    return Block(text, size, len(rest) >= MOST_LINE_BYTES and not rest.endswith(b"\n"), first)
