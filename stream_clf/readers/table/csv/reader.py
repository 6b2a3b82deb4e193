"""A CSV or TSV file as a table."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from stream_clf.engine.mapping import map_in_order
from stream_clf.engine.workers import active_client
from stream_clf.features.encoding.batch import STRING, Batch
from stream_clf.features.encoding.inputs import Text
from stream_clf.features.encoding.learning.diagnostics import of_point
from stream_clf.features.encoding.numbers import numbers_in
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.flags import with_option_names
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.table.base import HEAD_ROWS, Piece, Request, Table
from stream_clf.readers.table.csv.blocks import CsvFile, FileRange, Span
from stream_clf.readers.table.csv.dialect import DELIMITERS, HEAD_BYTES, detect
from stream_clf.readers.table.csv.head import Head, decimal_mark, read_head
from stream_clf.readers.table.csv.header import Start, find_start
from stream_clf.readers.table.names import folded, missing_markers, tidied
from stream_clf.readers.table.reader import TableReader
from stream_clf.wording import counted, shown


@dataclass(kw_only=True)
class CsvTable(Table):
    source: CsvFile
    span: Span
    chunk_rows: int | None
    ranges: list[FileRange] | None = None

    def head(self, request: Request) -> Batch:
        blocks = self.source.blocks(self.span, block_bytes=HEAD_BYTES)
        block = next((block for block in blocks if len(block.text)), None)
        if block is None:
            return request.no_rows(self.origin)
        return next(block.batches(request)).slice(0, HEAD_ROWS)

    def pieces(self) -> Iterator[Piece]:
        yield from self.ranges or self.source.blocks(self.span, self.chunk_rows)


class CsvReader(TableReader):
    def open_tables(self, recipe: Recipe | None, names: list[str]) -> list[CsvTable | None]:
        tables: list[CsvTable | None] = []
        expect_header = recipe is None or recipe.named
        for file in self.files:
            table = self.open_file(file, recipe, names, expect_header)
            if table is not None and recipe is None and not any(tables):  # later files are like it
                names, expect_header = table.names if table.named else names, table.named
            tables.append(table)
        if active_client() is not None:
            _divide_among_workers(
                [table for table in tables if table and not table.source.file.pipe]
            )
        return tables

    def open_file(
        self, file: RawFile, recipe: Recipe | None, names: Collection[str], expect_header: bool
    ) -> CsvTable | None:
        options, fallback = self.options, recipe.delimiter if recipe else None
        lone_text = recipe is not None and [type(c) for c in recipe.inputs] == [Text]
        tabs = self.format == "tsv"
        source, span, assumed = detect(file, options, tabs, fallback, names, lone_text)
        head, spans = read_head(source, span, missing_markers(options, recipe))
        if not head.rows:
            return None
        start = find_start(head, options.header, names, options.skip_rows is None, expect_header)
        width, first = head.width(start.row, start.header), start.row + start.header
        cells = head.rows[start.row] if start.header else [""] * width
        short = start.header and head.lacks_first_name(start.row)
        if short:
            cells, width = ["", *cells], width + 1
        if start.header and width == 1:  # where a blank line is an empty cell
            source = replace(source, syntax=source.syntax._replace(keeps_blanks=True))
        elif start.header and not (start.doubtful or short or len(numbers_in(cells)) == width):
            line = replace(spans[start.row], stop=spans[first].start)
            tidy = next(replace(source, width=width).blocks(line)).text
            source = replace(source, header=tidy[:-1].tobytes())
        rows = spans[first] if first else span
        if source.syntax.keeps_blanks:  # they may come first, too
            rows = next(source.blocks(spans[start.row], 1, HEAD_BYTES)).following
        decimal = options.decimal or _file_decimal_mark(cells, head.columns(first), recipe, options)
        table = CsvTable(
            origin=file.name,
            names=list(map(tidied, cells)),
            named=start.header,
            n_trailing=max(width - head.used_width(start.row), 0),
            delimiter=chr(source.syntax.delimiter),
            decimal=decimal,
            cost=None if source.encoding or file.compressed else file.size,
            source=replace(source, width=width, decimal=decimal),
            span=rows,
            chunk_rows=options.chunk_rows,
            has_index=start.header and width > 1 and cells[0] in ("", "Unnamed: 0"),
        )
        if recipe and not (decimal or any(number.decimal for number in recipe.numbers)):
            for name, column in _numeric(cells, head.columns(first), recipe):
                table.warnings += of_point(
                    f"{file.name}, column {name!r}", pa.array(column, STRING)
                )
        if short:
            table.warnings.append(
                f"{file.name}: the header is one field short, so the first column is taken for "
                "row names, as R writes them. If another name is missing, add it."
            )
        table.notes.append(_described(table, head, start))
        table.warnings += _guess_warnings(table, head, start, assumed)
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
        others = {folded(str(c)) for c in (*options.categorical, *options.text, options.label)}
        return decimal_mark(
            column
            for position, (name, column) in enumerate(zip(names, columns, strict=False), 1)
            if others.isdisjoint([folded(name), str(position)])
        )
    if {".", ","} <= {number.decimal for number in recipe.numbers}:
        return None
    return decimal_mark(column for _, column in _numeric(names, columns, recipe))


def _divide_among_workers(tables: Sequence[CsvTable]) -> None:
    """Divide files into spans, so that no rows pass through the client."""
    for table in tables:
        table.ranges = [FileRange(table.source, table.span, table.chunk_rows, 0)]
    seekable = [table for table in tables if table.cost is not None]
    wholes = [whole for table in seekable for whole in table.ranges or ()]
    for table, ranges in zip(
        seekable, map_in_order(FileRange.divided, wholes, "index"), strict=True
    ):
        table.ranges = ranges


def _described(table: CsvTable, head: Head, start: Start) -> str:
    words = counted(table.n_columns, "column")
    if table.source.width > 1:
        words += f" separated by {table.delimiter!r}"
    if table.decimal == ",":
        words += ", decimal commas"
    header = f"a header in line {head.lines[start.row]}" if start.header else "no header"
    return f"{table.origin}: {words}, {header}."


def _guess_warnings(
    table: CsvTable, head: Head, start: Start, assumed_delimiter: bool
) -> Iterator[str]:
    """A warning for each guess that could be wrong."""
    if start.row:
        yield (
            f"{table.origin}: skipped {counted(start.row, 'line')} above the table, beginning "
            f"{shown(' '.join(head.rows[0]).strip())}. To choose the lines to skip, pass "
            f"{with_option_names('--skip-rows')}."
        )
    if assumed_delimiter and table.source.width == 1 < len(head.rows):
        for other in DELIMITERS:
            if all(re.match(rf"\S+{re.escape(other)}", row[0]) for row in head.rows):
                yield (
                    f"{table.origin}: each line is taken as one text, though all begin with a word "
                    f"and {other!r}. If that separates columns, pass "
                    f"{with_option_names('--delimiter')}."
                )
    if start.doubtful:
        yield (
            f"{table.origin}: line {head.lines[start.row]} is taken as a header, though it could "
            f"be a row. Say which it is with {with_option_names('--header or --no-header')}."
        )
