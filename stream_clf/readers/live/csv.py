"""CSV text as a table whose pieces are the rows that have arrived."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stream_clf.engine.mapping import prefetched
from stream_clf.errors import DataError, RowError
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.readers.live.base import FIRST_ROWS
from stream_clf.readers.live.text import LINE_END, LiveText
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.table.base import Table
from stream_clf.readers.table.csv.blocks import Span
from stream_clf.readers.table.csv.head import LAYOUT_ROWS
from stream_clf.readers.table.csv.reader import CsvReader, CsvTable
from stream_clf.readers.table.partitions import Partitions

_MOST_HEAD_LINES = 8 * FIRST_ROWS


@dataclass(kw_only=True)
class LiveCsvTable(CsvTable):
    """Its pieces are blocks of rows, the errors of bad lines, and None while the input is idle."""

    text: LiveText
    open_table: Callable[[RawFile], CsvTable | None]
    first_text: bytes

    def pieces(self) -> Iterator[Any]:
        return prefetched(self._cut())

    def _cut(self) -> Iterator[Any]:
        data, span = b"", self.span
        for piece in self.text.pieces(span.start):
            if piece is None:
                yield None
                continue
            data, at, needs_more = data + piece, 0, False
            if self.first_text:
                self._settle_decimal(piece)
            final = not piece and self.text.complete
            while not needs_more:
                rest = np.frombuffer(data, np.uint8)[at:]
                block, needs_more, fault = self.source.cut(rest, final, span)
                if block.cost:
                    yield block
                at += block.cost
                if not fault:
                    span = block.following
                    continue
                yield fault
                # An open quote is met lines later, but only the line that it is in is given up.
                end = LINE_END.search(data, at)
                n_lines = len(LINE_END.findall(data, at - block.cost, at))
                at, span = end.end() if end else len(data), Span(0, span.line + n_lines + 1)
            data = data[at:]

    def _settle_decimal(self, piece: bytes) -> None:
        """Look for the decimal mark in as many rows as a file's reader would."""
        self.first_text += piece
        lines = self.first_text.splitlines(keepends=True)
        marks = rb"\d\.\d" if self.delimiter == "," else rb"\d[.,]\d"
        if self.source.decimal is None and re.search(marks, piece):
            whole = b"".join(line for line in lines[:FIRST_ROWS] if line.endswith((b"\n", b"\r")))
            with contextlib.suppress(DataError):
                if table := self.open_table(self.text.as_file(whole)):
                    self.source = replace(self.source, decimal=table.decimal)
        if len(lines) > LAYOUT_ROWS:
            self.first_text = b""


def csv_tables(
    texts: Iterable[LiveText], reader: CsvReader, recipe: Recipe | None, names: list[str]
) -> Iterator[Table]:
    """A table for each text that is not empty."""

    def open_table(file: RawFile) -> CsvTable | None:
        return reader.open_file(file, recipe, names, named)

    named, columns_known = recipe is None or recipe.named, recipe is not None
    partitions = Partitions(reader.files, reader.options, recipe)
    for text in texts:
        if table := _live_table(text, open_table, columns_known):
            if not columns_known:  # later files are like the first
                names, named = table.names if table.named else names, table.named
                columns_known = True
            yield partitions.added(table, text.file)


def _live_table(
    text: LiveText, open_table: Callable[[RawFile], CsvTable | None], columns_known: bool
) -> LiveCsvTable | None:
    """Detect the layout from the first lines. If the columns are known, one row is enough."""
    least = 1 if columns_known else FIRST_ROWS
    while True:
        head, more = text.first_lines(least, max(least, FIRST_ROWS))
        try:
            table = open_table(text.as_file(_before_bad_bytes(head)))
            if not more or (table and head[table.span.start :].strip()):
                break
        except RowError:  # the lines may end within quotes
            if not more or least >= _MOST_HEAD_LINES:
                raise
        n_lines = len(LINE_END.findall(head))
        least = n_lines + 1 if n_lines < FIRST_ROWS else 2 * n_lines
    if table is None:
        return None
    above = head[: table.span.start] + b"\n" if columns_known else b""
    table.source = replace(table.source, file=text.file)  # to let the head go
    return LiveCsvTable(**vars(table), text=text, open_table=open_table, first_text=above)


def _before_bad_bytes(head: bytes) -> bytes:
    """Cut the head before a line that is not UTF-8, unless that is one of the first two."""
    try:
        head.decode()
    except UnicodeDecodeError as error:
        if head.count(b"\n", 0, error.start) > 1:
            return head[: head.rfind(b"\n", 0, error.start) + 1]
    return head
