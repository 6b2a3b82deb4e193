"""CSV text that arrives. It is judged as a file is, as soon as it has rows."""

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

from stream_clf.errors import DataError, RowError
from stream_clf.readers.base import FIRST_ROWS
from stream_clf.readers.blocks import Block, Bytes
from stream_clf.readers.live_text import LiveText
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.table.base import Found
from stream_clf.readers.table.csv.blocks import LAYOUT_ROWS, Layout

OpenFile: TypeAlias = Callable[[RawFile], Layout | None]

_MOST_HEAD_LINES = 8 * FIRST_ROWS


def await_layout(text: LiveText, open_file: OpenFile, least: int) -> tuple[Layout | None, bytes]:
    """What `least` or more first lines show, with at least one row, and those lines."""
    while True:
        head, more = text.first_lines(least, max(least, FIRST_ROWS))
        try:
            layout = open_file(text.as_file(_before_bad_bytes(head)))
            if not more or (layout and head[layout.span.start :].strip()):
                return layout, head
        except RowError:  # the lines may end within quotes
            if not more or least >= _MOST_HEAD_LINES:
                raise
        n_lines = len(head.splitlines())
        least = n_lines + 1 if n_lines < FIRST_ROWS else 2 * n_lines


def _before_bad_bytes(head: bytes) -> bytes:
    """Cut the head before a line that is not UTF-8, unless that is one of the first two."""
    try:
        head.decode()
    except UnicodeDecodeError as error:
        if head.count(b"\n", 0, error.start) > 1:
            return head[: head.rfind(b"\n", 0, error.start) + 1]
    return head


def arriving_pieces(
    text: LiveText, layout: Layout, open_file: OpenFile, above: bytes
) -> Iterator[Found]:
    """With the text `above` the rows, the decimal mark is sought in as many rows as in a file."""
    source = replace(layout.source, file=text.file)
    marks = rb"\d\.\d" if layout.table.delimiter == "," else rb"\d[.,]\d"

    def watch_decimal_mark(head: bytes) -> Iterator[Bytes | None]:
        nonlocal source
        for piece in text.pieces(layout.span.start):
            if head and piece is not None and source.decimal is None:
                unfinished = head[head.rfind(b"\n") + 1 :]
                head += piece.data
                lines = head.splitlines(keepends=True)
                ends_line = b"\n" in piece.data or b"\r" in piece.data
                if ends_line and re.search(marks, unfinished + piece.data):
                    whole = (row for row in lines[:FIRST_ROWS] if row.endswith((b"\n", b"\r")))
                    with contextlib.suppress(DataError):
                        longer = open_file(text.as_file(b"".join(whole)))
                        source = replace(source, decimal=longer.table.decimal if longer else None)
                head = head if len(lines) <= LAYOUT_ROWS else b""
            yield piece

    for block in source.cut_pieces(watch_decimal_mark(above), layout.span):
        yield source.piece(block) if isinstance(block, Block) else block
