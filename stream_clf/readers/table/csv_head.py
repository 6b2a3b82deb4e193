"""What the first rows of a CSV file say: where the table begins, its header, its decimal mark."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import NUMBER, STYLED_NUMBER, shown
from stream_clf.readers.table.names import folded

_TITLE_ROWS = 30
_LONGEST_NAME = 60
_NUMERIC = re.compile(f"{NUMBER}|{STYLED_NUMBER}", re.ASCII)
_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?", re.ASCII)
_POINT = re.compile(r"[+-]?\d*\.\d+([eE][+-]?\d+)?", re.ASCII)
_SMALL_INTEGER = re.compile(r"[+-]?\d{1,3}", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}", re.ASCII)


@dataclass(frozen=True)
class Start:
    """The table begins at row `row` of the head. `doubtful` if little says that it is a header."""

    row: int
    header: bool
    doubtful: bool = False


@dataclass(frozen=True)
class Head:
    """The trimmed cells of the first rows that are not blank, and the line of each."""

    origin: str
    rows: Sequence[Sequence[str]]
    lines: Sequence[int]
    missing: Collection[str]

    @cached_property
    def _usual_width(self) -> int:
        widths = Counter(map(len, self.rows))
        return max(widths, key=lambda width: (widths[width], width))

    def start(
        self, header: bool | None, names: Collection[str], titles: bool, usual: bool
    ) -> Start:
        """Find the table.

        `header` is the user's word, and `usual` the answer where the rows give none. A row that
        holds the expected `names` is a header. With `titles`, other rows may stand above it.
        """
        candidates = self.rows[: _TITLE_ROWS if titles else 1]
        if header is not False and (wanted := {folded(name) for name in names}):
            hits = [len(wanted.intersection(map(folded, row))) for row in candidates]
            row = hits.index(max(hits))
            # A level may be spelled like its column, so rows below the first must look the part.
            if 2 * hits[row] >= len(wanted) and (row == 0 or self._follows_titles(row)):
                return Start(row, True)
        bare = thin = 0
        if titles:
            width = self._usual_width
            bare = next((k for k in range(len(candidates)) if not self._is_title(k)), 0)
            thin = _leading(
                [2 * _filled(row) <= width and _filled(row) < width for row in candidates]
            )
        if header is False:
            return Start(bare, False)
        if thin > bare and not self._count_numbers(thin) and self._numbers_below(thin):
            return Start(thin, True)
        return Start(bare, True) if header else self._judged(bare, usual)

    def _is_title(self, row: int) -> bool:
        """One cell alone, or one that a spreadsheet has padded with separators."""
        cells, width = self.rows[row], self._usual_width
        if len(cells) == 1:
            return width > 1
        if not cells[0] or _filled(cells) > 1:
            return False
        set_off = row + 1 < len(self.rows) and self.lines[row + 1] > self.lines[row] + 1
        return set_off or (width > 2 and bool(self._numbers_below(row)))

    def _follows_titles(self, row: int) -> bool:
        filled = _filled(self.rows[row])
        return all(_filled(above) < filled for above in self.rows[:row]) or bool(
            self._numbers_below(row)
        )

    def _count_numbers(self, row: int) -> int:
        return sum(bool(_NUMERIC.fullmatch(cell)) for cell in self.rows[row])

    def _columns(self, row: int) -> list[list[str]]:
        """The cells below a row, less the missing."""
        columns = itertools.zip_longest(*self.rows[row + 1 :], fillvalue="")
        return [[cell for cell in cells if cell and cell not in self.missing] for cells in columns]

    def _numbers_below(self, row: int) -> list[str]:
        """The cells of a row that are words, and stand above columns of numbers."""
        return [
            cell
            for cell, below in zip(self.rows[row], self._columns(row), strict=False)
            if cell and cell not in self.missing and not _NUMERIC.fullmatch(cell)
            if 2 * sum(bool(_NUMERIC.fullmatch(other)) for other in below) > len(below)
        ]

    def _judged(self, row: int, usual: bool) -> Start:
        cells, words = self.rows[row], self._numbers_below(row)
        numbers = [cell for cell in cells if _NUMERIC.fullmatch(cell)]
        if words and (len(words) > len(numbers) or _counts_up(numbers, 2)):
            return Start(row, True)
        if words:
            raise DataError(
                f"{self.origin}, line {self.lines[row]}: the row has numbers, like data, and "
                f"{shown(words[0])} above a column of numbers, like a header. Say which it is "
                "with --header or --no-header."
            )
        if numbers:  # pandas names columns 0, 1, 2, ...
            named = usual and numbers[0] == "0" and _counts_up(numbers, 3)
            return Start(row, named, doubtful=named)
        columns = self._columns(row)
        repeats = any(cell in below for cell, below in zip(cells, columns, strict=False))
        header = usual and not repeats and max(map(len, cells)) <= _LONGEST_NAME
        return Start(row, header, doubtful=header)

    def width(self, start: Start) -> int:
        """A header's length. Without one, a length that only a few rows exceed."""
        if start.header:
            return len(self.rows[start.row])
        widths = sorted(map(len, self.rows[start.row :]))
        return widths[-1 - len(widths) // 20]

    def spare(self, start: Start) -> int:
        """How many of the last columns are empty, header and all."""
        used = 0
        for row in self.rows[start.row :]:
            used = max(used, len(row) - _leading([not cell for cell in reversed(row)], len(row)))
        return max(self.width(start) - used, 0)

    def decimal(self, start: Start) -> str:
        """A comma only if some number needs it, and none needs a point: 1,234 could be either."""
        commas = points = False
        for cells in self._columns(start.row + start.header - 1):
            if 2 * sum(bool(_NUMERIC.fullmatch(cell)) for cell in cells) > len(cells):
                telling = [cell for cell in cells if not _THOUSANDS.fullmatch(cell)]
                commas |= any(map(_COMMA.fullmatch, telling))
                points |= any(map(_POINT.fullmatch, telling))
        return "," if commas and not points else "."

    def grouped(self, start: Start) -> tuple[int, str] | None:
        """A column and a cell like 1.250, where all the column's other numbers are below 1000."""
        for position, cells in enumerate(self._columns(start.row + start.header - 1)):
            others = [cell for cell in cells if not _SMALL_INTEGER.fullmatch(cell)]
            if 0 < len(others) < len(cells) and all(
                "." in cell and _THOUSANDS.fullmatch(cell) for cell in others
            ):
                return position, others[0]
        return None


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _leading(flags: list[bool], if_all: int = 0) -> int:
    return flags.index(False) if False in flags else if_all


def _counts_up(numbers: Sequence[str], least: int) -> bool:
    if len(numbers) < least or not all(cell.isdecimal() and len(cell) < 10 for cell in numbers):
        return False
    return all(int(b) - int(a) == 1 for a, b in itertools.pairwise(numbers))
