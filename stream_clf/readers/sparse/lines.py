"""Sparse text as blocks of whole lines, which tasks can parse side by side."""

import codecs
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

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
_SIZES = re.compile(
    rb"(?:\s|#.*\n)*+(\d{1,18})[ \t]+(\d{1,18})[ \t]+(\d{1,18})[ \t\r]*(?=\n)", re.ASCII
)
_BASE_COMMENT = re.compile(rb"(?:\s*#.*\n)*?\s*# Column indices are (zero|one)-based")
_HEAD_BYTES = 4096


class Header(NamedTuple):
    """The first index, and the rows, features and labels of an extreme-classification file.

    scikit-learn's comment states only the first index. `end` is where parsing begins.
    """

    base: int
    sizes: tuple[int, int, int] | None = None
    end: int = 0
    n_lines: int = 0


class Block(NamedTuple):
    """Whole lines in `text[:size]`, padded for the parsers. If `overlong`, the last is cut."""

    text: Array
    size: int
    overlong: bool
    origin: str
    first: bool  # of its file
    cost: int = 0  # a block that was read here has no known share of its file

    @property
    def header(self) -> Header | None:
        head = self.text[: min(self.size + 1, _HEAD_BYTES)].tobytes() if self.first else b""
        if match := _SIZES.match(head):
            sizes = int(match[1]), int(match[2]), int(match[3])
            return Header(0, sizes, match.end(), match[0].count(b"\n"))
        match = _BASE_COMMENT.match(head)
        return Header(int(match[1] == b"one")) if match else None

    def blocks(self) -> Iterator["Block"]:
        yield self


@dataclass(frozen=True)
class ByteRange:
    """The lines of an uncompressed file that begin in the `cost` bytes from `start` on."""

    file: RawFile
    start: int
    cost: int

    def blocks(self) -> Iterator[Block]:
        with self.file.open() as file:
            stream = file if self.file.location.is_local else io.BufferedReader(file)
            stream.seek(max(self.start - 1, 0))
            if self.start:
                stream.readline(self.cost + 1)  # the end of an earlier range's line
            if (size := self.start + self.cost - stream.tell()) > 0:
                yield read_block(stream, size, self.file.name, self.start == 0)


@dataclass(frozen=True)
class WholeFile:
    """A file that can be read only from its beginning."""

    file: RawFile
    encoding: str | None
    block_bytes: int
    cost: int

    def blocks(self) -> Iterator[Block]:
        with self.file.open(self.encoding) as stream:
            first = True
            while (block := read_block(stream, self.block_bytes, self.file.name, first)).size:
                yield block
                first = False


Work: TypeAlias = Block | ByteRange | WholeFile


def divide_work(
    files: Sequence[RawFile], encoding: str | None
) -> tuple[Iterator[Work], int | None]:
    """The work of each task, and the sum of their costs if it is known.

    Tasks read for themselves, except on this machine from compressed files that are few or large:
    one thread then reads and decompresses, and the others parse.
    """
    sizes = [file.size for file in files]
    whole = [encoding is not None or not file.splittable for file in files]
    text_bytes = sum(
        n * (_USUAL_COMPRESSION if w else 1) for n, w in zip(sizes, whole, strict=True)
    )
    step = min(BLOCK_BYTES, max(text_bytes // 16, LEAST_BLOCK_BYTES))  # work for every thread
    unsplit = list(itertools.compress(sizes, whole))
    few_or_large = bool(unsplit) and (
        len(unsplit) < max(settings().threads, 2) or max(unsplit) > _MOST_UNBROKEN_BYTES
    )
    read_here = few_or_large and active_client() is None

    def tasks() -> Iterator[Work]:
        for file, size, is_whole in zip(files, sizes, whole, strict=True):
            if is_whole:
                task = WholeFile(file, encoding, step, size)
                yield from task.blocks() if read_here else [task]
            else:
                yield from (
                    ByteRange(file, at, min(step, size - at)) for at in range(0, size, step)
                )

    return tasks(), None if read_here else sum(sizes)


def read_block(stream: io.BufferedIOBase, size: int, origin: str, first: bool) -> Block:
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
    overlong = len(rest) >= MOST_LINE_BYTES and not rest.endswith(b"\n")
    return Block(text, size, overlong, origin, first)
