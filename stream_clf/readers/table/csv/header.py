"""Where the table begins among the first rows of a CSV file, and whether it has a header."""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from stream_clf.errors import DataError
from stream_clf.features.encoding.numbers import numbers_in
from stream_clf.flags import with_option_names
from stream_clf.readers.table.csv.head import Head
from stream_clf.readers.table.names import folded
from stream_clf.wording import shown

_TITLE_ROWS = 30
_LONGEST_NAME = 60


class Start(NamedTuple):
    """The table begins at this `row` of the head. A `doubtful` header could be a row of data."""

    row: int
    header: bool
    doubtful: bool = False


def find_start(
    head: Head, header: bool | None, names: Collection[str], titles: bool, expect_header: bool
) -> Start:
    """The result of the first rule that applies.

    `header` is the user's choice, and `expect_header` decides where the rows do not. With
    `titles`, other rows may stand above the table.
    """
    rows = range(min(len(head.rows), _TITLE_ROWS if titles else 1))
    first = next((row for row in rows if not _is_title(head, row)), 0)
    if header is False:
        return Start(first, False)
    if (named := _row_with_names(head, rows, names)) is not None:
        return Start(named, True)
    # Titles of several cells are skipped only above a row that is plainly a header.
    full = next((row for row in rows if 2 * _n_filled(head.rows[row]) > head.usual_width), 0)
    if full > first and not numbers_in(head.rows[full]) and _words_above_numbers(head, full):
        return Start(full, True)
    return Start(first, True) if header else _guess_header(head, first, expect_header)


def _is_title(head: Head, row: int) -> bool:
    """A title is one cell alone, or one that a spreadsheet has padded with separators."""
    cells, width = head.rows[row], head.usual_width
    if len(cells) == 1:
        return width > 1
    if not cells[0] or _n_filled(cells) > 1:
        return False
    blank_line_follows = row + 1 < len(head.rows) and head.lines[row + 1] > head.lines[row] + 1
    return blank_line_follows or (width > 2 and bool(_words_above_numbers(head, row)))


def _row_with_names(head: Head, rows: range, names: Collection[str]) -> int | None:
    """The row that holds most of the expected names, if that is at least half of them."""
    wanted = set(map(folded, names))
    if len(wanted) > 1 and wanted <= set(map(folded, head.rows[0])):
        return 0
    hits = [len(wanted.intersection(map(folded, head.rows[row]))) for row in rows]
    row = max(rows, key=lambda row: (hits[row], len(head.rows[row]) > 1))
    if not wanted or 2 * hits[row] < len(wanted):
        return None
    # A level may be spelled like its column, so a row below the first needs more evidence.
    below_titles = all(_n_filled(above) < _n_filled(head.rows[row]) for above in head.rows[:row])
    return row if below_titles or _words_above_numbers(head, row) else None


def _guess_header(head: Head, row: int, expect_header: bool) -> Start:
    cells, words = head.rows[row], _words_above_numbers(head, row)
    numbers = numbers_in(cells)
    if words and (len(words) > len(numbers) or _counts_up(numbers, 2)):
        return Start(row, True)
    if words:
        raise DataError(
            f"{head.origin}, line {head.lines[row]}: the row has numbers, like data, and "
            f"{shown(words[0])} above a column of numbers, like a header. Say which it is with "
            f"{with_option_names('--header or --no-header')}."
        )
    if numbers:  # pandas names columns 0, 1, 2, ...
        plausible = numbers[0] == "0" and _counts_up(numbers, 3)
    else:
        columns = head.columns(row + 1)
        repeats = any(cell in below for cell, below in zip(cells, columns, strict=False))
        plausible = not repeats and max(map(len, cells)) <= _LONGEST_NAME
    header = expect_header and plausible
    return Start(row, header, doubtful=header)


def _words_above_numbers(head: Head, row: int) -> list[str]:
    """The cells of a row that are not numbers, and stand above columns of numbers."""
    return [
        cell
        for cell, below in zip(head.rows[row], head.columns(row + 1), strict=False)
        if cell
        and cell not in head.missing
        and not numbers_in([cell])
        and _is_mostly_numbers(below)
    ]


def _n_filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _counts_up(numbers: Sequence[str], least: int) -> bool:
    if len(numbers) < least or not all(cell.isdecimal() and len(cell) < 10 for cell in numbers):
        return False
    return all(int(b) - int(a) == 1 for a, b in itertools.pairwise(numbers))


def _is_mostly_numbers(cells: Sequence[str]) -> bool:
    return 2 * len(numbers_in(cells)) > len(cells)
