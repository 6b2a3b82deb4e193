"""Sparse text as blocks of whole lines, which tasks can parse side by side."""

import bisect
import codecs
import functools
import io
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stream_clf.engine.config import active_client, settings
from stream_clf.errors import RowError
from stream_clf.kernels.rows import Array
from stream_clf.readers.blocks import LineFile, Span, group_small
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


class Origin(NamedTuple):
    """A block begins in this `line` of the first file, which is 0 until earlier lines are counted.

    Small files share a block. Each then begins at its line of the block in `starts`, from 0.
    """

    names: Sequence[str]
    line: int
    starts: Sequence[int] = (0,)

    def error(self, line: int, message: str) -> RowError:
        file = bisect.bisect(self.starts, line) - 1
        number = self.line + line - self.starts[file]
        return RowError(f"{self.names[file]}, line {number}: {message}")

    def files_of(self, lines: Array) -> list[str]:
        """The files that have any of these sorted lines of the block."""
        counts = np.diff(lines.searchsorted(self.starts), append=len(lines))
        return list(itertools.compress(self.names, counts))


class Block(NamedTuple):
    """Whole lines in `text[:size]`, padded for the parsers. If `overlong`, the last is cut."""

    text: Array
    size: int
    origin: Origin
    overlong: bool = False

    @classmethod
    def of(cls, lines: bytes, origin: Origin) -> "Block":
        padded = bytearray().join([lines, b"\n" * (1 + PADDING)])
        return cls(np.frombuffer(padded, np.uint8), len(lines), origin)

    @property
    def lines(self) -> bytes:
        return self.text[: self.size].tobytes()

    @property
    def header(self) -> Header | None:
        if self.origin.line != 1:
            return None
        head = self.text[: min(self.size + 1, _HEAD_BYTES)].tobytes()
        if match := _SIZES.match(head):
            sizes = int(match[1]), int(match[2]), int(match[3])
            return Header(0, sizes, match.end(), match[0].count(b"\n"))
        match = _BASE_COMMENT.match(head)
        return Header(int(match[1] == b"one")) if match else None

    def around(self, line: int) -> tuple["Block", "Block"]:
        """The lines before this one, and those after it."""
        *before, _, after = (self.lines + b"\n").split(b"\n", line + 1)
        later = self.origin._replace(line=self.origin.line + line + 1)
        return Block.of(b"\n".join(before), self.origin), Block.of(after[:-1], later)


def read_in_order(files: Iterable[RawFile], encoding: str | None, step: int) -> Iterator[Block]:
    """Blocks of about `step` bytes that know their lines."""
    for file in files:
        for block in LineFile(file, encoding, step, MOST_LINE_BYTES).blocks(Span()):
            yield Block.of(block.rows, Origin([file.name], block.span.line))


class Work(NamedTuple):
    """What one task reads, and how many stored bytes that is."""

    cost: int
    blocks: Callable[[], Iterable[Block]]


def divide_work(
    files: Sequence[RawFile], encoding: str | None
) -> tuple[Iterator[Work], int | None]:
    """The work of each task, and the sum of their costs if it is known.

    Tasks read for themselves, except on this machine from compressed files that are few or large:
    one thread then reads and decompresses, and the others parse.
    """
    sizes = [file.size for file in files]
    whole = [encoding is not None or not file.splittable for file in files]
    unsplit = list(itertools.compress(sizes, whole))
    text_bytes = sum(sizes) + (_USUAL_COMPRESSION - 1) * sum(unsplit)
    step = min(BLOCK_BYTES, max(text_bytes // 16, LEAST_BLOCK_BYTES))  # work for every thread
    are_few = 0 < len(unsplit) < max(settings().threads, 2)
    is_large = max(unsplit, default=0) > _MOST_UNBROKEN_BYTES
    read_here = (are_few or is_large) and active_client() is None
    read_files = functools.partial(_read_files, encoding, step)

    def tasks() -> Iterator[Work]:
        for numbers in group_small(range(len(files)), sizes.__getitem__, step):
            run, size = [files[n] for n in numbers], sum(sizes[n] for n in numbers)
            if len(run) == 1 and not whole[numbers[0]]:
                for start in range(0, size, step):
                    length = min(step, size - start)
                    yield Work(length, functools.partial(_read_range, run[0], start, length))
            elif read_here:
                yield from (Work(0, functools.partial(iter, [block])) for block in read_files(run))
            else:
                yield Work(size, functools.partial(read_files, run))

    return tasks(), None if read_here else sum(sizes)


def _read_range(file: RawFile, start: int, length: int) -> Iterator[Block]:
    """The lines of an uncompressed file that begin in these bytes."""
    with file.open() as opened:
        stream = opened if file.location.is_local else io.BufferedReader(opened)
        stream.seek(max(start - 1, 0))
        if start:
            stream.readline(length + 1)  # the end of an earlier range's line
        size = start + length - stream.tell()
        if size > 0:
            yield read_block(stream, size, Origin([file.name], int(start == 0)))


def _read_files(encoding: str | None, step: int, files: Sequence[RawFile]) -> Iterator[Block]:
    """Small files share a block, as each block costs a part of the store."""

    def room_taken(block: Block) -> float:
        is_small = block.origin.line == 1 and block.size < LEAST_BLOCK_BYTES
        return block.size if is_small and block.header is None else math.inf

    blocks = (block for file in files for block in _read_file(file, encoding, step))
    for run in group_small(blocks, room_taken, step):
        if len(run) == 1:
            yield run[0]
            continue
        texts = [block.lines.removesuffix(b"\n") + b"\n" for block in run]
        starts = itertools.accumulate((text.count(b"\n") for text in texts[:-1]), initial=0)
        names = [block.origin.names[0] for block in run]
        yield Block.of(b"".join(texts), Origin(names, 1, list(starts)))


def _read_file(file: RawFile, encoding: str | None, step: int) -> Iterator[Block]:
    with file.open(encoding) as stream:
        origin = Origin([file.name], 1)
        while (block := read_block(stream, step, origin)).size:
            is_small = block.size < LEAST_BLOCK_BYTES  # a copy frees the room that it does not need
            yield Block.of(block.lines, origin) if is_small and not block.overlong else block
            origin = Origin([file.name], 0)


def read_block(stream: io.BufferedIOBase, size: int, origin: Origin) -> Block:
    """`size` bytes, and the rest of the line that they end in."""
    text = np.empty(size + _USUAL_LINE_BYTES + 1 + PADDING, np.uint8)
    size = stream.readinto(text[:size].data)
    rest = stream.readline(MOST_LINE_BYTES) if size and text[size - 1] != NEWLINE else b""
    if len(rest) > _USUAL_LINE_BYTES:
        text = np.concatenate([text[:size], np.empty(len(rest) + 1 + PADDING, np.uint8)])
    text[size : size + len(rest)] = np.frombuffer(rest, np.uint8)
    size += len(rest)
    text[size : size + 1 + PADDING] = NEWLINE
    if origin.line == 1 and text[:3].tobytes() == codecs.BOM_UTF8:
        text[:3] = ord(" ")
    overlong = len(rest) >= MOST_LINE_BYTES and not rest.endswith(b"\n")
    return Block(text, size, origin, overlong)
