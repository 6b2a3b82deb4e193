"""A CSV or TSV file as a table."""

import contextlib
import functools
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from stream_clf.arguments import expand_patterns
from stream_clf.engine.mapping import prefetched
from stream_clf.errors import DataError, RowError
from stream_clf.features.encoding.numbers import numbers_in
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.flags import with_option_names
from stream_clf.readers.base import FIRST_ROWS, Streaming
from stream_clf.readers.blocks import Bytes, cut_blocks
from stream_clf.readers.live_text import LiveText
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.table.arriving import ArrivedTable
from stream_clf.readers.table.base import Table, folded, tidied
from stream_clf.readers.table.csv.blocks import Block, CsvFile
from stream_clf.readers.table.csv.dialect import DELIMITERS, detect
from stream_clf.readers.table.csv.head import (
    LAYOUT_ROWS,
    Head,
    Start,
    decimal_mark,
    find_start,
    read_head,
)
from stream_clf.readers.table.partitions import Partitions
from stream_clf.readers.table.planning import missing_markers
from stream_clf.readers.table.reader import TableReader
from stream_clf.readers.table.text import HEAD_BYTES, TextTable, divide_among_workers
from stream_clf.wording import counted, shown

_MOST_HEAD_LINES = 8 * FIRST_ROWS


@dataclass(kw_only=True)
class CsvTable(TextTable):
    source: CsvFile


OpenTable: TypeAlias = Callable[[RawFile], CsvTable | None]


class CsvReader(TableReader):
    def open_tables(self, recipe: Recipe | None, names: list[str]) -> list[CsvTable | None]:
        tables: list[CsvTable | None] = []
        expect_header = recipe is None or recipe.named
        for file in self.files:
            table = self.open_file(file, recipe, names, expect_header)
            if table is not None and recipe is None and not any(tables):  # later files are like it
                names, expect_header = table.names if table.named else names, table.named
            tables.append(table)
        divide_among_workers([table for table in tables if table])
        return tables

    def arriving_tables(
        self, stream: Streaming, recipe: Recipe | None, names: list[str]
    ) -> Iterator[Table]:
        expect_header, columns_known = recipe is None or recipe.named, recipe is not None
        partitions = Partitions(self.files, self.options, recipe)
        for text in stream.texts:
            open_table = functools.partial(
                self.open_file, recipe=recipe, names=names, expect_header=expect_header
            )
            table, head = _await_layout(text, open_table, 1 if columns_known else FIRST_ROWS)
            if table is None:
                continue
            above = head[: table.span.start] + b"\n" if columns_known else b""
            blocks = prefetched(_arriving_blocks(text, table, open_table, above))
            if not columns_known:  # later files are like the first
                names, expect_header = table.names if table.named else names, table.named
                columns_known = True
            yield partitions.added(ArrivedTable(**table.attributes(), found=blocks), text.file)

    def open_file(
        self, file: RawFile, recipe: Recipe | None, names: Collection[str], expect_header: bool
    ) -> CsvTable | None:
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
            tidy = next(replace(source, width=width).blocks(line)).text
            source = replace(source, header=tidy[:-1].tobytes())
        decimal = options.decimal or _file_decimal_mark(cells, head.columns(first), recipe, options)
        syntax = source.syntax._replace(doubts_short_rows=not head.has_short_rows(first, width))
        table = CsvTable(
            origin=file.name,
            names=list(map(tidied, cells)),
            named=start.header,
            n_trailing=max(width - head.used_width(start.row), 0),
            delimiter=chr(source.syntax.delimiter),
            decimal=decimal,
            cost=None if source.encoding or file.compressed else file.size,
            source=replace(source, syntax=syntax, width=width, decimal=decimal),
            span=rows,
            chunk_rows=options.chunk_rows,
            has_index=start.header and width > 1 and cells[0] in ("", "Unnamed: 0"),
        )
        if short:
            table.warnings.append(
                f"{file.name}: the header is one field short, so the first column is taken for "
                "row names, as R writes them. If another name is missing, add it."
            )
        table.notes.append(_described(table, head, start))
        if start.row:
            table.warnings.append(
                f"{file.name}: skipped {counted(start.row, 'line')} above the table, beginning "
                f"{shown(' '.join(head.rows[0]).strip())}. To choose the lines to skip, pass "
                f"{with_option_names('--skip-rows')}."
            )
        # The first rows of a stream depend on how they arrive, so they must not decide it.
        if assumed and width == 1 < len(head.rows) and not self.stream:
            _refuse_hidden_columns(table, head)
        return table


def _numeric(
    names: Sequence[str], columns: list[list[str]], recipe: Recipe
) -> list[tuple[str, list[str]]]:
    """The columns that the recipe may take as numbers."""
    others = set(recipe.columns) - {n.name for n in recipe.numbers} - {recipe.weight, recipe.time}
    others = set(map(folded, others))
    return [pair for pair in zip(names, columns, strict=False) if folded(pair[0]) not in others]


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
    return decimal_mark(column for _, column in _numeric(names, columns, recipe))


def _await_layout(
    text: LiveText, open_table: OpenTable, least: int
) -> tuple[CsvTable | None, bytes]:
    """The table that `least` or more first lines show, with at least one row, and those lines."""
    while True:
        head, more = text.first_lines(least, max(least, FIRST_ROWS))
        try:
            table = open_table(text.as_file(_before_bad_bytes(head)))
            if not more or (table and head[table.span.start :].strip()):
                return table, head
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


def _arriving_blocks(
    text: LiveText, table: CsvTable, open_table: OpenTable, above: bytes
) -> Iterator[Block | RowError | None]:
    """With the text `above` the rows, the decimal mark is sought in as many rows as in a file."""
    source = replace(table.source, file=text.file)
    marks = rb"\d\.\d" if table.delimiter == "," else rb"\d[.,]\d"

    def watch_decimal_mark(head: bytes) -> Iterator[Bytes | None]:
        nonlocal source
        for piece in text.pieces(table.span.start):
            if head and piece is not None and source.decimal is None:
                unfinished = head[head.rfind(b"\n") + 1 :]
                head += piece.data
                lines = head.splitlines(keepends=True)
                ends_line = b"\n" in piece.data or b"\r" in piece.data
                if ends_line and re.search(marks, unfinished + piece.data):
                    whole = (row for row in lines[:FIRST_ROWS] if row.endswith((b"\n", b"\r")))
                    with contextlib.suppress(DataError):
                        longer = open_table(text.as_file(b"".join(whole)))
                        source = replace(source, decimal=longer.decimal if longer else None)
                head = head if len(lines) <= LAYOUT_ROWS else b""
            yield piece

    for block in cut_blocks(source, watch_decimal_mark(above), table.span):
        yield replace(block, source=source) if isinstance(block, Block) else block


def _described(table: CsvTable, head: Head, start: Start) -> str:
    words = counted(table.n_columns, "column")
    if table.source.width > 1:
        words += f" separated by {table.delimiter!r}"
    if table.decimal == ",":
        words += ", decimal commas"
    header = f"a header in line {head.lines[start.row]}" if start.header else "no header"
    return f"{table.origin}: {words}, {header}."


def _refuse_hidden_columns(table: CsvTable, head: Head) -> None:
    """Refuse lines that are taken as one text each, if they all begin as columns would."""
    for other in DELIMITERS:
        if all(re.match(rf"\S+{re.escape(other)}", row[0]) for row in head.rows):
            raise DataError(
                f"{table.origin}: every line begins with a word and {other!r}. If that separates "
                f"columns, name it with {with_option_names('--delimiter')}. If each line is one "
                "text, name a character that no line has."
            )
