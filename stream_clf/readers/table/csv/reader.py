"""A CSV or TSV file as a table, by what its first rows show: syntax, titles, header, decimals."""

import codecs
import functools
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stream_clf.data.labels.classes import LabelParser, combined_map, meaning
from stream_clf.engine.mapping import prefetched
from stream_clf.errors import DataError, RowError
from stream_clf.features.encoding.batch import NOT_UTF8, STRING, Batch
from stream_clf.features.encoding.kinds.date import are_dates
from stream_clf.features.encoding.kinds.number import marks_shown, numbers_in
from stream_clf.features.encoding.labels import listed_labels
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.readers.base import FIRST_ROWS, Streaming
from stream_clf.readers.blocks import Span
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.table.base import (
    HEAD_BYTES,
    Request,
    Table,
    TextRows,
    check_width,
    divide_among_workers,
    folded,
    tidied,
    with_partitions,
)
from stream_clf.readers.table.csv.blocks import (
    LAYOUT_ROWS,
    CsvFile,
    Layout,
    arriving_pieces,
    await_layout,
)
from stream_clf.readers.table.csv.rows import Syntax
from stream_clf.readers.table.planning import (
    ColumnFinder,
    expected_names,
    missing_markers,
    wanted_columns,
)
from stream_clf.readers.table.reader import TableReader
from stream_clf.wording import counted, shown

DELIMITERS = ",;\t|"
_EXCEL_HINT = re.compile(r"sep=([,;|\t])(\r\n?|\n)")
_QUOTED_WORDS = re.compile(r'(?<![^\r\n,;|])"[^"\r\n,;|\\]*"(?![^\r\n,;|])')
NO_DELIMITER = "\x1f"
_DIALECT_CHARACTERS = 16_000
_BLOCK_BYTES = 2**16
_LEAST_ROWS, _LAYOUT_CELLS = 5, 50_000
_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_NEEDS_POINT = re.compile(r"-?(?![1-9]\d{0,2}\.\d{3}$)\d+\.")  # in 1.250 it could group thousands
_CODE = re.compile(r"[!-~]+")  # in scripts without spaces, prose is one word too
_TITLE_ROWS = 30
_LONGEST_NAME = 60
_MANY_CELLS = 20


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
            layout, head = await_layout(text, open_file, 1 if columns_known else FIRST_ROWS)
            if layout is not None:
                self._first = self._first or layout.table
                above = head[: layout.span.start] + b"\n" if columns_known else b""
                pieces = prefetched(arriving_pieces(text, layout, open_file, above))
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
        source, span, text = _detect_syntax(file, options, tabs, fallback, names, lone_text)
        head, spans = _read_head(source, span, missing_markers(options, recipe))
        if not head.rows:
            return None
        start = _find_start(head, options.header, names, options.skip_rows is None, expect_header)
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
        if start.header and rows.line > spans[start.row].line + 1:  # empty rows may lie between
            rows = next(source.blocks(spans[start.row], 1, HEAD_BYTES)).following
        is_plain_header = start.header and not (start.doubtful or short)
        if is_plain_header and width > 1 and len(numbers_in(cells)) < width:
            line = replace(spans[start.row], stop=spans[first].start)
            tidy = next(replace(source, width=width).blocks(line)).rows.text
            source = replace(source, header=tidy[:-1].tobytes())
        table = Table(
            origin=file.name,
            names=list(map(tidied, cells)),
            named=start.header,
            n_trailing=max(width - head.used_width(start.row), 0),
            delimiter=chr(source.syntax.delimiter),
            has_index=start.header and width > 1 and cells[0] in ("", "Unnamed: 0"),
        )
        columns, finder = dict(enumerate(head.columns(first))), ColumnFinder(table, options)
        places = None if recipe is None else _places_in(finder, recipe)
        numeric = [columns.get(p, []) for p in _find_numeric(finder, recipe, places)]
        table.decimal = options.decimal or _decimal_mark_after(recipe, numeric)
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
        if recipe is not None and lone_text and options.delimiter is None:
            if width > 1 and not (start.header or wanted_columns(options, None)):
                self._refuse_split_prose(table, head, text, recipe)
            # The first rows of a stream depend on how they arrive, so they must not decide it.
            if table.delimiter == fallback and width == 1 < len(head.rows) and not self.stream:
                _refuse_hidden_columns(table, head)
        # A row of empty cells needs its prediction, or all later ones would shift.
        is_predicted = self.stream is not None or not self.labelled
        if recipe is not None and places is not None and options.label is None:
            is_predicted |= not (recipe.label in places and columns.get(places[recipe.label]))
        syntax = source.syntax._replace(
            keeps_blanks=width == 1 or is_predicted,
            doubts_short_rows=not head.has_short_rows(first, width),
        )
        source = replace(source, syntax=syntax, width=width, decimal=table.decimal)
        return Layout(table, source, rows)

    def _refuse_split_prose(self, table: Table, head: "Head", text: str, recipe: Recipe) -> None:
        """Refuse a delimiter that could be punctuation, unless it sets labels or ids apart."""
        mark, names = table.delimiter, recipe.columns
        if mark == "\t":
            return
        may_gain_classes = self.stream is not None and self.labelled
        classes = None if self.like is None or may_gain_classes else self.like.classes
        separates = _look_like_columns(head, text, mark, names.index(recipe.sources[0]))
        # The last words of texts can look like labels, but are no classes.
        if separates and classes is not None and recipe.label and len(table.names) == len(names):
            mapping = combined_map(recipe.label_map, self.options.label_map)
            spelling = replace(recipe.spelling(optional=True), mapping=mapping, kind="text")
            separates = _are_classes(head.columns(0)[names.index(recipe.label)], classes, spelling)
        if not separates:
            raise _lone_text_error(table, f"{mark!r} may be part of the text")


def _detect_syntax(
    file: RawFile,
    options: ReadOptions,
    tabs: bool,
    fallback: str | None,
    names: Collection[str],
    lone_text: bool,
) -> tuple[CsvFile, Span, str]:
    """The file with its syntax, the span of its rows, and their first text.

    The delimiter is the user's, or else that of Excel's `sep=` line, or else a tab if `tabs`
    are expected and found, or else `fallback`. Without any of these it is detected. There is
    none below the only one of the expected `names`, and spaces do not separate a `lone_text`.
    """
    is_utf8 = codecs.lookup(options.encoding or "utf-8").name in ("utf-8", "utf-8-sig")
    encoding = None if is_utf8 else options.encoding
    span, text = _beginning(file, encoding, options.skip_rows or 0)
    delimiter = options.delimiter
    if hint := _EXCEL_HINT.match(text):
        span, text = Span(span.start + hint.end(), span.line + 1), text[hint.end() :]
        delimiter = delimiter or hint[1]
    line, below, *_ = *re.split("[\r\n]+", text.lstrip(), maxsplit=2), ""
    wanted = set(map(folded, names))
    if not delimiter and wanted == _fields(line, "\n") and not wanted < _fields(below, DELIMITERS):
        delimiter = NO_DELIMITER
    if not delimiter and tabs and "\t" in text:
        delimiter = "\t"
    syntax = _syntax(text, delimiter or fallback, options)
    has_name = wanted & _fields(line, " ")
    if lone_text and syntax.delimiter == ord(" ") and not (delimiter or fallback or has_name):
        syntax = syntax._replace(delimiter=ord(NO_DELIMITER))
    formulas = bool(re.search(r'="[^"]*"', text))
    return replace(CsvFile.of(file, encoding, syntax), formulas=formulas), span, text


def _fields(line: str, delimiters: str) -> set[str]:
    return {folded(field).strip('"') for field in re.split(f"[{delimiters}]", line)}


def _beginning(file: RawFile, encoding: str | None, skip_rows: int) -> tuple[Span, str]:
    """What follows the byte-order mark and the skipped lines, and the first text of it."""
    start, line = 0, 1
    with file.open(encoding) as stream:
        data = stream.read(HEAD_BYTES)
        if data.startswith(codecs.BOM_UTF8):
            start, data = 3, data[3:]
        while line <= skip_rows and data:
            data += stream.read(HEAD_BYTES) if len(data) < HEAD_BYTES // 2 else b""
            end = re.search(rb"\r\n?|\n", data)
            size = end.end() if end else len(data) - 1 or 1
            start, data, line = start + size, data[size:], line + bool(end)
    try:  # the text may end in mid-character
        text = codecs.utf_8_decode(data[: 4 * _DIALECT_CHARACTERS], "strict", False)[0]
    except UnicodeDecodeError as error:
        line += data.count(b"\n", 0, error.start)
        raise DataError(f"{file.name}, near line {line}, {with_option_names(NOT_UTF8)}") from None
    if 3 * text.count("\0") > len(text):  # UTF-16 without a mark is valid UTF-8
        raise DataError(f"{file.name} {with_option_names(NOT_UTF8)}")
    if len(text) > _DIALECT_CHARACTERS:
        text = text[:_DIALECT_CHARACTERS]
        text = text[: max(text.rfind("\n"), text.rfind("\r")) + 1] or text
    return Span(start, line), text


def _syntax(text: str, delimiter: str | None, options: ReadOptions) -> Syntax:
    candidates = delimiter or [d for d in DELIMITERS if d in text] or " "
    dialect = None
    if text.strip() and delimiter != NO_DELIMITER and not _is_plain(text, candidates):
        import clevercsv

        without_nulls = text.replace("\0", " ")  # which clevercsv refuses
        dialect = clevercsv.Detector().detect(without_nulls, list(candidates))
    quote, escape = (dialect.quotechar, dialect.escapechar) if dialect else ("", "")
    if delimiter is None:  # undecided, as on one row: then the commonest
        delimiter = dialect.delimiter if dialect else max(candidates, key=text.count)
    # The first quote may come late. Between tabs it is as often just a character, so there
    # it cannot join lines unless the first rows show quoting.
    multiline = bool(quote or options.quote) or delimiter != "\t"
    if options.quote is not None:
        quote = options.quote
    elif quote != "'":
        quote = '"'
    return Syntax(
        ord(delimiter or NO_DELIMITER),
        ord(quote) if quote else -1,
        ord(escape) if escape == "\\" and quote else -1,
        multiline,
        doubts_quotes=options.quote is None,
        shows_quoting=_shows_quoting(text, delimiter or NO_DELIMITER),
    )


def _shows_quoting(text: str, delimiter: str) -> bool:
    """Whether a writer chose the quotes: around the first name, a delimiter or another quote."""
    if '"' not in text:
        return False
    mark = re.escape(delimiter)
    needed = rf'(^|{mark})"[^"\r\n]*({mark}|"")([^"\r\n]|"")*"({mark}|\r?$)'
    return bool(re.match(r'"[^"\r\n]*"', text) or re.search(needed, text, re.MULTILINE))


def _is_plain(text: str, candidates: Sequence[str]) -> bool:
    """Whether there is nothing to detect. Importing clevercsv takes a tenth of a small job."""
    first, *others = candidates
    if first != "\t":  # R and pyarrow quote all text, and only between tabs does that matter
        text = _QUOTED_WORDS.sub("", text)
    if others or first == " " or any(quote in text for quote in "\"'"):
        return False
    return len({line.count(first) for line in text.splitlines()}) == 1


@dataclass(frozen=True)
class Head:
    """The trimmed cells of the first rows that are not blank, and the line of each."""

    origin: str
    rows: Sequence[Sequence[str]]
    lines: Sequence[int]
    missing: Collection[str]

    @functools.cached_property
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


def _read_head(source: CsvFile, span: Span, missing: Sequence[str]) -> tuple[Head, list[Span]]:
    """The first rows, and the span that begins at each of them and after the last."""
    spans: list[Span] = []
    widths: list[int] = []
    after = span
    for block in source.blocks(span, block_bytes=_BLOCK_BYTES):
        after = block.following
        starts, lines, fields = (own[: LAYOUT_ROWS + 1].tolist() for own in block.rows.found)
        spans += map(Span, starts, lines)
        widths += fields
        n_rows = min(max(_LAYOUT_CELLS // max([1, *widths]), _LEAST_ROWS), LAYOUT_ROWS)
        if len(spans) >= n_rows:
            after, spans, widths = [*spans, after][n_rows], spans[:n_rows], widths[:n_rows]
            break
    rows: list[list[str]] = []
    if widths:
        check_width(max(widths), source.file.name)
        padded, request = replace(source, width=max(widths)), Request.of_all(max(widths))
        for batch in padded.read_span(replace(span, stop=after.start), None, None, request):
            columns = [batch.strings(name).to_pylist() for name in batch.columns]
            rows += ([cell.strip() for cell in row] for row in zip(*columns, strict=True))
    rows = [row[:width] for row, width in zip(rows, widths, strict=True)]
    return Head(source.file.name, rows, [own.line for own in spans], set(missing)), [*spans, after]


def _decimal_mark_after(recipe: Recipe | None, columns: Sequence[Sequence[str]]) -> str | None:
    """The file's mark, unless it would change what a column of numbers such as 4.512 has meant."""
    mark = _decimal_mark(columns)
    if not (mark and recipe and {number.decimal for number in recipe.numbers} - {None, mark}):
        return mark
    marked = (cells for cells in columns if re.search("[.,]", "".join(cells)))
    return mark if all(_decimal_mark([cells]) for cells in marked) else None


def _decimal_mark(columns: Iterable[Sequence[str]]) -> str | None:
    """The decimal mark that the columns of numbers need, or None if they need neither or both."""
    marks, formatted = set[str](), list[str]()
    for column in columns:
        if all(map(_PLAIN.fullmatch, column)):  # Arrow compiles its long patterns for each call
            if any(map(_NEEDS_POINT.match, column)):
                marks.add(".")
        elif len(numbers_in(column)) == len(column):
            formatted += column
    if formatted:
        marks |= marks_shown(pa.array(formatted, STRING))
    return marks.pop() if len(marks) == 1 else None


class Start(NamedTuple):
    """The table begins at this `row` of the head. A `doubtful` header could be a row of data."""

    row: int
    header: bool
    doubtful: bool = False


def _find_start(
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
    if not wanted:
        return None
    if len(head.rows[0]) > 1 and wanted <= set(map(folded, head.rows[0])):
        return 0
    hits = [len(wanted.intersection(map(folded, head.rows[row]))) for row in rows]
    row = max(rows, key=lambda row: (hits[row], len(head.rows[row]) > 1))
    if 2 * hits[row] < len(wanted):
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
        if expect_header and plausible and any(map(_stands_apart, cells, columns)):
            return Start(row, True)
    header = expect_header and plausible
    return Start(row, header, doubtful=header)


def _stands_apart(cell: str, below: Sequence[str]) -> bool:
    """Whether a new value is a surprise: above dates, or above many cells that all repeat."""
    if len(below) >= _MANY_CELLS and min(Counter(below).values()) > 1:
        return True
    first, *others = are_dates(pa.array([cell, *below], STRING))
    return bool(others) and all(others) and not first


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


def _places_in(finder: ColumnFinder, recipe: Recipe) -> dict[str, int] | None:
    """Where the recipe's columns are. If that is in doubt, planning settles it or refuses."""
    try:
        return finder.matched_to(recipe, finder.found("keep", "drop"))
    except DataError:
        return None


def _find_numeric(
    finder: ColumnFinder, recipe: Recipe | None, places: dict[str, int] | None
) -> set[int]:
    """The columns that may show the file's decimal mark: none, if those of training differed.

    One that is not read as numbers has no say, as it may hold lists or versions.
    """
    if recipe is not None and {".", ","} <= {number.decimal for number in recipe.numbers}:
        return set()
    if recipe is None or places is None:
        others = finder.found("categorical", "text", "label", "group", "drop", "keep")
        return set(range(len(finder.table.names))) - others | finder.found("numeric", "weight")
    names = {number.name for number in recipe.numbers} | {recipe.weight, recipe.time}
    return {place for name, place in places.items() if name in names} | finder.found("weight")


def _describe(table: Table, head: Head, start: Start) -> str:
    words = counted(table.n_columns, "column")
    if len(table.names) > 1:
        words += f" separated by {table.delimiter!r}"
    if table.decimal == ",":
        words += ", decimal commas"
    header = f"a header in line {head.lines[start.row]}" if start.header else "no header"
    return f"{table.origin}: {words}, {header}."


def _are_classes(cells: Sequence[str], classes: Array, spelling: LabelParser) -> bool:
    """Whether at least half of the cells name one of these classes."""
    batch = Batch({"": pa.array(cells, STRING)}, {}, "", "line", np.arange(len(cells)))
    try:
        labels, codes, rows = listed_labels(batch, "", spelling)
    except RowError:
        return False
    known = set(map(meaning, classes.tolist()))
    is_known = np.array([meaning(label) in known for label in labels], bool)
    return 2 * len(set(rows[is_known[codes]])) >= len(cells)


def _look_like_columns(head: Head, text: str, mark: str | None, place: int) -> bool:
    """Beside the text at `place`, cells repeat, or are single words with no space before them."""
    others = [cells for position, cells in enumerate(head.columns(0)) if position != place]
    filled = (cells for cells in others if 2 * len(cells) > len(head.rows))
    repeat = any(2 * len(set(cells)) <= len(cells) for cells in filled)
    is_spaced = f"{mark} " in re.sub(r'"[^"]*"', "", text)
    is_even = len(set(map(len, head.rows))) == 1
    are_codes = all(map(_CODE.fullmatch, itertools.chain(*others)))
    return repeat or (are_codes and is_even and not is_spaced)


def _refuse_hidden_columns(table: Table, head: Head) -> None:
    """Refuse lines that are taken as one text each, if they all begin as columns would."""
    for other in DELIMITERS:
        if all(re.match(rf"\S+{re.escape(other)}", row[0]) for row in head.rows):
            raise _lone_text_error(table, f"every line begins with a word and {other!r}")


def _lone_text_error(table: Table, doubt: str) -> DataError:
    return DataError(
        f"{table.origin}: {doubt}. If it separates columns, name it with "
        f"{with_option_names('--delimiter')}. If each line is one text, name a character that no "
        "line has, such as tab."
    )
