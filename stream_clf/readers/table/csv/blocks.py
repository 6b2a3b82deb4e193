"""CSV text as blocks of whole rows, and a block as Arrow arrays."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from stream_clf.engine.mapping import fit_block_bytes
from stream_clf.errors import DataError, RowError
from stream_clf.features.encoding.batch import NOT_UTF8, STRING, Batch
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.readers.blocks import Cut, Span, TextFile
from stream_clf.readers.table.base import Request
from stream_clf.readers.table.csv import rows
from stream_clf.readers.table.csv.rows import Found, Syntax
from stream_clf.wording import counted

BLOCK_BYTES = 8 * 2**20
MAX_ROW_BYTES = 64 * 2**20
_BLOCK_ROWS = 2**18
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


@dataclass(frozen=True)
class CsvFile(TextFile["Block"]):
    """A file and how it is written. Rows are padded to `width` fields, unless that is 0.

    Rows that equal `header` after `tidy_rows` are skipped. With `formulas`, ="007" is the text 007.
    """

    syntax: Syntax
    width: int = 0
    decimal: str | None = None
    header: bytes = b""
    formulas: bool = False

    @property
    def block_bytes(self) -> int:
        return fit_block_bytes(BLOCK_BYTES)

    @property
    def most_row_bytes(self) -> int:
        return MAX_ROW_BYTES

    def long_row_error(self, line: int) -> RowError:
        return RowError(
            f"{self.file.name}, line {line}: the row is longer than the limit of "
            f"{MAX_ROW_BYTES >> 20} MB. Look for a quote that is never closed, or for missing "
            "line ends."
        )

    def cut(
        self, data: bytes, at: int, final: bool, span: Span, most_rows: int | None
    ) -> Cut["Block"]:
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
            cause = self._describe_fault(outcome, int(found.fields[n_rows]))
            fault = RowError(f"{self.file.name}, line {next_line}: {cause}")
        starts, lines, fields = (column[:n_rows] for column in found)
        found = Found(starts + span.start, lines, fields)
        following = Span(span.start + used, next_line)
        block = Block(self, out[:n_bytes], found, counts, used, following)
        return Cut(block, outcome == rows.NEEDS_MORE, fault)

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


@dataclass(frozen=True)
class Block:
    """Rows of equal length that pyarrow can parse, and the rest of the file after them."""

    source: CsvFile
    text: Array
    found: Found
    counts: Array
    cost: int
    following: Span

    def batches(self, request: Request) -> Iterator[Batch]:
        crossed = (request.columns[name] for pair in request.crosses.values() for name in pair)
        source, as_written = self.source, {*request.kept.values(), *crossed}
        numeric = {request.columns[name] for name in request.numeric} - as_written
        points = source.decimal is None
        if numeric and rows.has_padding(self.text, source.syntax, points):
            padded = np.zeros(source.width, np.uint8)
            last = source.width if self.counts[rows.SPANNING] else max(numeric)
            rows.find_padding(self.text, source.syntax, points, last, padded)
            numeric -= set(np.flatnonzero(padded).tolist())
        try:
            arrays = self._parse(request, numeric, STRING)
        except pa.ArrowInvalid:  # as bytes, a batch can tell the cell at fault
            arrays = self._parse_bytes(request)
        if source.formulas:
            arrays = [
                a if a.type == pa.float64() else pc.replace_substring_regex(a, FORMULA, r"\1")
                for a in arrays
            ]
        irregular = Counter({name: int(self.counts[place]) for name, place in _IRREGULAR.items()})
        origin, lines = source.file.name, self.found.lines
        yield request.batch(arrays, origin, "line", lines, source.decimal, irregular)

    def _parse_bytes(self, request: Request) -> list[pa.Array]:
        try:
            return self._parse(request, set(), pa.large_binary())
        except pa.ArrowInvalid as error:
            raise DataError(
                f"{self.source.file.name} cannot be parsed from line {self.found.lines[0]} on "
                f"({error!r:.200}). Check {with_option_names('--delimiter')} and "
                f"{with_option_names('--quote')}."
            ) from None

    def _parse(self, request: Request, numeric: set[int], others: pa.DataType) -> list[pa.Array]:
        types = {str(p): pa.float64() if p in numeric else others for p in request.positions}
        if not len(self.text):
            return [pa.array([], kind) for kind in types.values()]
        syntax, markers = self.source.syntax, ["", *request.missing]
        table = csv.read_csv(
            pa.BufferReader(pa.py_buffer(self.text)),
            csv.ReadOptions(
                use_threads=False,
                block_size=max(2**20, 2 * int(self.counts[rows.LONGEST])),
                column_names=list(map(str, range(self.source.width))),
            ),
            csv.ParseOptions(
                delimiter=chr(syntax.delimiter),
                quote_char=syntax.quote >= 0 and chr(syntax.quote),
                escape_char=syntax.escape >= 0 and chr(syntax.escape),
                newlines_in_values=bool(self.counts[rows.SPANNING]),
                ignore_empty_lines=False,
            ),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[*markers, *(f" {marker}" for marker in markers)],
                decimal_point=self.source.decimal or ".",
            ),
        )
        return list(table.columns)


def decoded(text: bytes, origin: str, first_line: int) -> str:
    """UTF-8 that may end in mid-character."""
    try:
        return codecs.utf_8_decode(text, "strict", False)[0]
    except UnicodeDecodeError as error:
        line = first_line + text.count(b"\n", 0, error.start)
        raise not_utf8(f"{origin}, near line {line},") from None


def not_utf8(where: str) -> DataError:
    return DataError(f"{where} {with_option_names(NOT_UTF8)}")
