"""The first rows of a CSV file, and the decimal mark that their numbers show."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from stream_clf.features.encoding.batch import STRING
from stream_clf.features.encoding.numbers import marks_shown, numbers_in
from stream_clf.readers.blocks import Span
from stream_clf.readers.table.base import Request, check_width
from stream_clf.readers.table.csv.blocks import CsvFile

_BLOCK_BYTES = 2**16
_LEAST_ROWS, LAYOUT_ROWS, _LAYOUT_CELLS = 5, 200, 50_000
_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_NEEDS_POINT = re.compile(r"\.(?![0-9]{3}$)")  # before three digits it could group thousands


@dataclass(frozen=True)
class Head:
    """The trimmed cells of the first rows that are not blank, and the line of each."""

    origin: str
    rows: Sequence[Sequence[str]]
    lines: Sequence[int]
    missing: Collection[str]

    @cached_property
    def usual_width(self) -> int:
        widths = Counter(map(len, self.rows))
        return max(widths, key=lambda width: (widths[width], width))

    def columns(self, first: int) -> list[list[str]]:
        """The cells of each column from row `first` on, without the missing ones."""
        columns = itertools.zip_longest(*self.rows[first:], fillvalue="")
        return [[cell for cell in cells if cell and cell not in self.missing] for cells in columns]

    def width(self, first: int, header: bool) -> int:
        """The length of the header. Without one, a length that only a few rows exceed."""
        widths = sorted(map(len, self.rows[first:]))
        return len(self.rows[first]) if header else widths[-1 - len(widths) // 20]

    def lacks_first_name(self, row: int) -> bool:
        """R writes no field above its row names, which are distinct."""
        width, below = len(self.rows[row]), self.rows[row + 1 :]
        return (
            width > 1
            and {len(cells) for cells in below} == {width + 1}
            and any(cells[-1] for cells in below)
            and len({cells[0] for cells in below}) == len(below)
        )

    def has_short_rows(self, first: int, width: int) -> bool:
        """Whether the writer leaves out empty fields. A comment or a last row does not show it."""
        return any(len(row) < width and not row[0].startswith("#") for row in self.rows[first:-1])

    def used_width(self, first: int) -> int:
        """The position, from 1, of the last column that is not empty from row `first` on."""
        ends = (n for row in self.rows[first:] for n, cell in enumerate(row, 1) if cell)
        return max(ends, default=0)


def read_head(source: CsvFile, span: Span, missing: Sequence[str]) -> tuple[Head, list[Span]]:
    """The first rows, and the span that begins at each of them and after the last."""
    spans: list[Span] = []
    widths: list[int] = []
    after = span
    for block in source.blocks(span, chunk_rows=_LEAST_ROWS, block_bytes=_BLOCK_BYTES):
        after = block.following
        spans += map(Span, block.found.starts.tolist(), block.found.lines.tolist())
        widths += block.found.fields.tolist()
        if len(spans) >= LAYOUT_ROWS or (len(spans) >= _LEAST_ROWS and sum(widths) > _LAYOUT_CELLS):
            break
    rows: list[list[str]] = []
    if widths:
        check_width(max(widths), source.file.name)
        request = Request.of_all(max(widths))
        for block in replace(source, width=max(widths)).blocks(replace(span, stop=after.start)):
            batch = next(block.batches(request))
            columns = [batch.strings(name).to_pylist() for name in batch.columns]
            rows += ([cell.strip() for cell in row] for row in zip(*columns, strict=True))
    rows = [row[:width] for row, width in zip(rows, widths, strict=True)]
    lines = [start.line for start in spans]
    return Head(source.file.name, rows, lines, set(missing)), [*spans, after]


def decimal_mark(columns: Iterable[Sequence[str]]) -> str | None:
    """The decimal mark that the columns of numbers need, or None if they need neither or both."""
    cells = [c for column in columns if len(numbers_in(column)) == len(column) for c in column]
    if all(map(_PLAIN.fullmatch, cells)) and any(map(_NEEDS_POINT.search, cells)):
        return "."  # Arrow would compile the long patterns again for each file
    marks = marks_shown(pa.array(cells, STRING))
    return marks.pop() if len(marks) == 1 else None
