"""How a CSV file is written: where its text begins, and its delimiter and quotes."""

import codecs
import re
from collections.abc import Collection, Sequence

from stream_clf.readers.blocks import Span
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.table.base import folded
from stream_clf.readers.table.csv.blocks import CsvFile, decoded, not_utf8
from stream_clf.readers.table.csv.rows import Syntax
from stream_clf.readers.table.text import HEAD_BYTES

DELIMITERS = ",;\t|"
_EXCEL_HINT = re.compile(r"sep=([,;|\t])(\r\n?|\n)")
_QUOTED_NAMES = re.compile(r'\A("[^"\r\n,;|]*"[,;|]?)+')
NO_DELIMITER = "\x1f"
_DIALECT_CHARACTERS = 16_000


def detect(
    file: RawFile,
    options: ReadOptions,
    tabs: bool,
    fallback: str | None,
    names: Collection[str],
    lone_text: bool,
) -> tuple[CsvFile, Span, bool]:
    """The file with its syntax, the span of its rows, and whether `fallback` is the delimiter.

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
    source = CsvFile(file, encoding, syntax, formulas=bool(re.search(r'="[^"]*"', text)))
    return source, span, bool(fallback and not delimiter)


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
    text = decoded(data[: 4 * _DIALECT_CHARACTERS], file.name, line)
    if 3 * text.count("\0") > len(text):  # UTF-16 without a mark is valid UTF-8
        raise not_utf8(file.name)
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
    if first != "\t":  # R and pyarrow quote the names, and only between tabs does that matter
        text = _QUOTED_NAMES.sub(lambda names: names[0].replace('"', ""), text)
    if others or first == " " or any(quote in text for quote in "\"'"):
        return False
    return len({line.count(first) for line in text.splitlines()}) == 1
