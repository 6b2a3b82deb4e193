"""CSV text, of a file or as it arrives, as blocks of whole rows, and a block as Arrow arrays."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from stream_clf.engine.mapping import fit_block_bytes
from stream_clf.errors import DataError, RowError
from stream_clf.features.encoding.batch import STRING, Batch
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.readers.base import FIRST_ROWS
from stream_clf.readers.blocks import Block, Bytes, Span
from stream_clf.readers.live_text import LiveText
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.table.base import Piece, Request, Table, TableFile
from stream_clf.readers.table.csv import rows
from stream_clf.readers.table.csv.rows import Found, Syntax
from stream_clf.wording import counted

BLOCK_BYTES = 8 * 2**20
MAX_ROW_BYTES = 64 * 2**20
LAYOUT_ROWS = 200  # that show the header and the decimal mark
_BLOCK_ROWS = 2**18
_MOST_HEAD_LINES = 8 * FIRST_ROWS
_IRREGULAR = {
    "blank": rows.BLANK,
    "bare": rows.BARE,
    "padded": rows.PADDED,
    "spanning": rows.SPANNING,
    "repeated": rows.REPEATED,
    "empty": rows.EMPTY,
}
_QUOTE_FAULTS = {
    rows.ROWS_IN_QUOTES: "a quote opens a field, and the lines inside it look like rows. If they "
    "are one value, name the quote with --quote. If they are rows, close it or pass --quote ''.",
    rows.OPEN_QUOTE: "a quote opens a field and is not closed at the end of one. Close it, or if "
    "quotes are ordinary characters in this file, pass --quote ''.",
}
# What psql and sqlcmd write after the rows, and the Ctrl-Z that ends a file of DOS.
_FOOTER = re.compile(rb"((?<=[\r\n])\(\d+ rows?( affected)?\)\s*)?(\x1a\s*)?\Z")
_FOOTER_BYTES = 64
FORMULA = r'^="([^"]*)"$'  # which keeps Excel from dropping leading zeros


class TidyRows(NamedTuple):
    """Rows of equal length that pyarrow can parse, and the counts of `tidy_rows`."""

    text: Array
    found: Found
    counts: Array


@dataclass(frozen=True)
class CsvFile(TableFile[TidyRows]):
    """A file and how it is written. Rows are padded to `width` fields, unless that is 0.

    Rows that equal `header` after `tidy_rows` are skipped. With `formulas`, ="007" is the text 007.
    """

    long_row_remedy = "Look for a quote that is never closed, or for missing line ends."

    syntax: Syntax
    width: int = 0
    decimal: str | None = None
    header: bytes = b""
    formulas: bool = False

    @classmethod
    def of(cls, file: RawFile, encoding: str | None, syntax: Syntax) -> Self:
        return cls(file, encoding, fit_block_bytes(BLOCK_BYTES), MAX_ROW_BYTES, syntax)

    def cut(
        self, data: bytes, at: int, final: bool, span: Span, most_rows: int | None
    ) -> Block[TidyRows]:
        text = np.frombuffer(data, np.uint8)[at:]
        if final and (footer := _FOOTER.search(text[-_FOOTER_BYTES:].tobytes())):
            text = text[: len(text) - len(footer[0])]
        size = len(text)
        out = np.empty(rows.room_for(size, self.width), np.uint8)
        found = Found(*np.empty((3, min(most_rows or _BLOCK_ROWS, size // 2 + 2)), np.int64))
        counts = np.zeros(rows.LONGEST + 1, np.int64)
        header = np.frombuffer(self.header, np.uint8)
        outcome, used, next_line, n_rows, n_bytes = rows.tidy_rows(
            text, final, span.line, self.syntax, self.width, header, out, found, counts
        )
        fault = None
        if outcome not in (rows.FULL, rows.NEEDS_MORE):
            fault = self.error(next_line, self._describe_fault(outcome, int(found.fields[n_rows])))
        starts, lines, fields = (column[:n_rows] for column in found)
        tidy = TidyRows(out[:n_bytes], Found(starts + span.start, lines, fields), counts)
        following = Span(span.start + used, next_line)
        return Block(tidy, span, following, outcome == rows.NEEDS_MORE, fault)

    def _describe_fault(self, outcome: int, n_fields: int) -> str:
        if outcome in _QUOTE_FAULTS:
            return with_option_names(_QUOTE_FAULTS[outcome])
        sizes = f"the row has {counted(n_fields, 'field')}, and the table {self.width:,}."
        if outcome == rows.SHORT_ROW:
            return f"{sizes} If it is a comment or cut short, remove it. If not, add the others."
        return (
            f"{sizes} Put quotes around values that hold {chr(self.syntax.delimiter)!r}, or check "
            + with_option_names("--delimiter and --skip-rows.")
        )

    def batches(self, block: Block[TidyRows], request: Request) -> Iterator[Batch]:
        text, found, counts = block.rows
        crossed = (request.columns[name] for pair in request.crosses.values() for name in pair)
        as_written = {*request.kept.values(), *crossed}
        numeric = {request.columns[name] for name in request.numeric} - as_written
        points = self.decimal is None
        if numeric and rows.has_padding(text, self.syntax, points):
            padded = np.zeros(self.width, np.uint8)
            last = self.width if counts[rows.SPANNING] else max(numeric)
            rows.find_padding(text, self.syntax, points, last, padded)
            numeric -= set(np.flatnonzero(padded).tolist())
        try:
            try:
                arrays = self._parse(block.rows, request, numeric, STRING)
            except pa.ArrowInvalid:  # as bytes, a batch can tell the cell at fault
                arrays = self._parse(block.rows, request, set(), pa.large_binary())
        except pa.ArrowInvalid as error:
            raise DataError(
                f"{self.file.name} cannot be parsed from line {found.lines[0]} on "
                f"({error!r:.200}). Check {with_option_names('--delimiter and --quote')}."
            ) from None
        if self.formulas:
            arrays = [
                a if a.type == pa.float64() else pc.replace_substring_regex(a, FORMULA, r"\1")
                for a in arrays
            ]
        irregular = Counter({name: int(counts[place]) for name, place in _IRREGULAR.items()})
        yield request.batch(arrays, self.file.name, "line", found.lines, self.decimal, irregular)

    def _parse(
        self, tidy: TidyRows, request: Request, numeric: set[int], others: pa.DataType
    ) -> list[pa.Array]:
        types = {str(p): pa.float64() if p in numeric else others for p in request.positions}
        if not len(tidy.text):
            return [pa.array([], kind) for kind in types.values()]
        syntax, markers = self.syntax, ["", *request.missing]
        table = csv.read_csv(
            pa.BufferReader(pa.py_buffer(tidy.text)),
            csv.ReadOptions(
                use_threads=False,
                block_size=max(2**20, 2 * int(tidy.counts[rows.LONGEST]), 2**13 * len(types)),
                column_names=list(map(str, range(self.width))),
            ),
            csv.ParseOptions(
                delimiter=chr(syntax.delimiter),
                quote_char=syntax.quote >= 0 and chr(syntax.quote),
                escape_char=syntax.escape >= 0 and chr(syntax.escape),
                newlines_in_values=bool(tidy.counts[rows.SPANNING]),
                ignore_empty_lines=False,
            ),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[*markers, *(f" {marker}" for marker in markers)],
                decimal_point=self.decimal or ".",
            ),
        )
        return list(table.columns)


class Layout(NamedTuple):
    """A file as a table, and its rows, which begin where `span` does."""

    table: Table
    source: CsvFile
    span: Span


OpenFile: TypeAlias = Callable[[RawFile], Layout | None]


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
) -> Iterator[Piece | RowError | None]:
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
