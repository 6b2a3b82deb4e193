"""A CSV or TSV file as a table."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from stream_clf.arguments import expand_patterns
from stream_clf.engine.mapping import prefetched
from stream_clf.errors import DataError, RowError
from stream_clf.features.encoding.kinds.number import numbers_in
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.flags import with_option_names
from stream_clf.readers.base import FIRST_ROWS, Streaming
from stream_clf.readers.blocks import Block, Bytes, Span
from stream_clf.readers.live_text import LiveText
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.table.base import (
    HEAD_BYTES,
    Found,
    Table,
    TextRows,
    divide_among_workers,
    folded,
    tidied,
)
from stream_clf.readers.table.constants import with_partitions
from stream_clf.readers.table.csv.blocks import CsvFile
from stream_clf.readers.table.csv.head import (
    DELIMITERS,
    LAYOUT_ROWS,
    Head,
    Start,
    decimal_mark,
    detect,
    find_start,
    read_head,
)
from stream_clf.readers.table.planning import expected_names, missing_markers
from stream_clf.readers.table.reader import TableReader
from stream_clf.wording import counted, shown

_MOST_HEAD_LINES = 8 * FIRST_ROWS


class Layout(NamedTuple):
    """A file as a table, and its rows, which begin where `span` does."""

    table: Table
    source: CsvFile
    span: Span


OpenFile: TypeAlias = Callable[[RawFile], Layout | None]


class CsvReader(TableReader):
    _first: Table | None = None  # later files are expected to be like it

    def open_tables(self, recipe: Recipe | None) -> list[Table | None]:
        tables: list[Table | None] = []
        texts = []
        for file in self.files:
            layout = self._open_file(recipe, file)
            if layout is not None:
                self._first = self._first or layout.table
                texts.append(TextRows(layout.source, layout.span, self.options.chunk_rows))
            tables.append(texts[-1].fill(layout.table) if layout else None)
        divide_among_workers(texts)
        return tables

    def arriving_tables(self, stream: Streaming, recipe: Recipe | None) -> Iterator[Table]:
        keys, open_file = self.partition_keys(recipe), functools.partial(self._open_file, recipe)
        for text in stream.texts:
            columns_known = recipe is not None or self._first is not None
            layout, head = _await_layout(text, open_file, 1 if columns_known else FIRST_ROWS)
            if layout is not None:
                self._first = self._first or layout.table
                above = head[: layout.span.start] + b"\n" if columns_known else b""
                pieces = prefetched(_arriving_pieces(text, layout, open_file, above))
                yield with_partitions(
                    replace(layout.table, pieces=pieces.__iter__), text.file, keys
                )

    def _open_file(self, recipe: Recipe | None, file: RawFile) -> Layout | None:
        names, expect_header = expected_names(self.options, recipe), recipe is None or recipe.named
        if recipe is None and self._first is not None:
            expect_header = self._first.named
            names = self._first.names if expect_header else names
        options, fallback = self.options, recipe.delimiter if recipe else None
        lone_text = recipe is not None and recipe.is_lone_text
        tabs = self.format == "tsv"
        source, span, assumed = detect(file, options, tabs, fallback, names, lone_text)
        head, spans = read_head(source, span, missing_markers(options, recipe))
        if not head.rows:
            return None
        start = find_start(head, options.header, names, options.skip_rows is None, expect_header)
        if start.doubtful and not names:  # expected names would have settled it
            raise DataError(
                f"{file.name}, line {head.lines[start.row]}: this could be a header or a row. Say "
                f"which it is with {with_option_names('--header or --no-header')}."
            )
        width, first = head.width(start.row, start.header), start.row + start.header
        cells = head.rows[start.row] if start.header else [""] * width
        short = start.header and head.lacks_first_name(start.row)
        if short:
            cells, width = ["", *cells], width + 1
        rows = spans[first] if first else span
        if start.header and width == 1:  # where a blank line is an empty cell, even the first
            source = replace(source, syntax=source.syntax._replace(keeps_blanks=True))
            rows = next(source.blocks(spans[start.row], 1, HEAD_BYTES)).following
        elif start.header and not (start.doubtful or short or len(numbers_in(cells)) == width):
            line = replace(spans[start.row], stop=spans[first].start)
            tidy = next(replace(source, width=width).blocks(line)).rows.text
            source = replace(source, header=tidy[:-1].tobytes())
        decimal = options.decimal or _file_decimal_mark(cells, head.columns(first), recipe, options)
        syntax = source.syntax._replace(doubts_short_rows=not head.has_short_rows(first, width))
        table = Table(
            origin=file.name,
            names=list(map(tidied, cells)),
            named=start.header,
            n_trailing=max(width - head.used_width(start.row), 0),
            delimiter=chr(source.syntax.delimiter),
            decimal=decimal,
            has_index=start.header and width > 1 and cells[0] in ("", "Unnamed: 0"),
        )
        if short:
            table.warnings.append(
                f"{file.name}: the header is one field short, so the first column is taken for "
                "row names, as R writes them. If another name is missing, add it."
            )
        table.notes.append(_describe(table, head, start))
        if start.row:
            table.warnings.append(
                f"{file.name}: skipped {counted(start.row, 'line')} above the table, beginning "
                f"{shown(' '.join(head.rows[0]).strip())}. To choose the lines to skip, pass "
                f"{with_option_names('--skip-rows')}."
            )
        # The first rows of a stream depend on how they arrive, so they must not decide it.
        if assumed and width == 1 < len(head.rows) and not self.stream:
            _refuse_hidden_columns(table, head)
        return Layout(table, replace(source, syntax=syntax, width=width, decimal=decimal), rows)


def _file_decimal_mark(
    names: Sequence[str], columns: list[list[str]], recipe: Recipe | None, options: ReadOptions
) -> str | None:
    """The decimal mark of the whole file. There is none if the columns of training differed."""
    if recipe is None:
        named = [str(c) for c in (*options.categorical, *options.text, options.label)]
        others = set(map(folded, expand_patterns(named, names)))
        return decimal_mark(
            column
            for position, (name, column) in enumerate(zip(names, columns, strict=False), 1)
            if others.isdisjoint([folded(name), str(position)])
        )
    if {".", ","} <= {number.decimal for number in recipe.numbers}:
        return None
    numeric = {number.name for number in recipe.numbers} | {recipe.weight, recipe.time}
    others = {folded(name) for name in recipe.columns if name not in numeric}
    pairs = zip(names, columns, strict=False)
    return decimal_mark(column for name, column in pairs if folded(name) not in others)


def _await_layout(text: LiveText, open_file: OpenFile, least: int) -> tuple[Layout | None, bytes]:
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


def _arriving_pieces(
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


def _describe(table: Table, head: Head, start: Start) -> str:
    words = counted(table.n_columns, "column")
    if len(table.names) > 1:
        words += f" separated by {table.delimiter!r}"
    if table.decimal == ",":
        words += ", decimal commas"
    header = f"a header in line {head.lines[start.row]}" if start.header else "no header"
    return f"{table.origin}: {words}, {header}."


def _refuse_hidden_columns(table: Table, head: Head) -> None:
    """Refuse lines that are taken as one text each, if they all begin as columns would."""
    for other in DELIMITERS:
        if all(re.match(rf"\S+{re.escape(other)}", row[0]) for row in head.rows):
            raise DataError(
                f"{table.origin}: every line begins with a word and {other!r}. If that separates "
                f"columns, name it with {with_option_names('--delimiter')}. If each line is one "
                "text, name a character that no line has."
            )
