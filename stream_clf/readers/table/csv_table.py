"""A CSV or TSV file as a table."""

import codecs
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from stream_clf.engine.passes import stream
from stream_clf.engine.workers import active_client
from stream_clf.features.encoding.batch import Batch, shown
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.kernels.csv_rows import Syntax
from stream_clf.readers.job import Job, ReadOptions
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.table.csv_blocks import (
    CsvFile,
    Span,
    Stretch,
    decoded,
    not_utf8,
    utf8_reader,
)
from stream_clf.readers.table.csv_head import Head
from stream_clf.readers.table.names import missing_markers, tidied
from stream_clf.readers.table.source import HEAD_ROWS, Piece, Request, Table, check_width
from stream_clf.wording import counted

_DELIMITERS = ",;\t|"
_EXCEL_HINT = re.compile(r"sep=([,;|\t])(\r\n?|\n)")
_NO_DELIMITER = "\x1f"
_DIALECT_CHARACTERS = 16_000
_HEAD_BYTES = 2**20
_LAYOUT_ROWS, _LAYOUT_CELLS = 200, 50_000


@dataclass(kw_only=True)
class CsvTable(Table):
    source: CsvFile
    span: Span
    chunk_rows: int | None
    stretches: list[Stretch] | None = None

    def head(self, request: Request) -> Batch:
        blocks = self.source.blocks(self.span, block_bytes=_HEAD_BYTES)
        block = next((block for block in blocks if len(block.text)), None)
        if block is None:
            return request.no_rows(self.origin)
        return next(block.batches(request)).slice(0, HEAD_ROWS)

    def pieces(self) -> Iterator[Piece]:
        yield from self.stretches or self.source.blocks(self.span, self.chunk_rows)


def open_tables(job: Job, recipe: Recipe | None, names: Collection[str]) -> list[CsvTable | None]:
    """A table for each file that is not empty. `names` are those that a header would hold."""
    tables: list[CsvTable | None] = []
    usual = recipe is None or recipe.named
    for file in job.files:
        table = _open(file, job, recipe, names, usual)
        if table is not None and recipe is None and not any(tables):  # later files are like it
            names, usual = table.names if table.named else names, table.named
        tables.append(table)
    if active_client() is not None:
        _leave_to_workers([table for table in tables if table is not None])
    return tables


def _leave_to_workers(tables: Sequence[CsvTable]) -> None:
    """Divide files into spans, so that no rows pass through the client."""
    for table in tables:
        table.stretches = [Stretch(table.source, table.span, table.chunk_rows, 0)]
    seekable = [table for table in tables if table.cost is not None]
    wholes = [stretch for table in seekable for stretch in table.stretches or ()]
    for table, stretches in zip(seekable, stream(Stretch.divided, wholes, "index"), strict=True):
        table.stretches = stretches


def _open(
    file: RawFile, job: Job, recipe: Recipe | None, names: Collection[str], usual: bool
) -> CsvTable | None:
    options = job.options
    is_utf8 = codecs.lookup(options.encoding or "utf-8").name in ("utf-8", "utf-8-sig")
    encoding = None if is_utf8 else options.encoding
    span, text = _beginning(file, encoding, options.skip_rows or 0)
    delimiter = options.delimiter
    if hint := _EXCEL_HINT.match(text):
        span, text = Span(span.start + hint.end(), span.line + 1), text[hint.end() :]
        delimiter = delimiter or hint[1]
    if not delimiter and job.format == "tsv" and "\t" in text:
        delimiter = "\t"
    if assumed := not delimiter and recipe is not None and recipe.delimiter:
        delimiter = assumed
    source = CsvFile(file, encoding, _syntax(text, delimiter, options))
    head, offsets = _head(source, span, missing_markers(options, recipe))
    if not head.rows:
        return None
    start = head.start(options.header, names, options.skip_rows is None, usual)
    width, first = head.width(start), start.row + start.header
    source = replace(source, width=width, decimal=options.decimal or head.decimal(start))
    table = CsvTable(
        origin=file.name,
        names=[tidied(name) for name in head.rows[start.row]] if start.header else [""] * width,
        named=start.header,
        spare=head.spare(start),
        delimiter=chr(source.syntax.delimiter),
        cost=None if encoding or file.compressed else file.size,
        source=source,
        span=offsets[first] if start.header or start.row else span,
        chunk_rows=options.chunk_rows,
    )
    header = f"a header in line {head.lines[start.row]}" if start.header else "no header"
    table.notes.append(f"{file.name}: {_described(source, table.spare)}, {header}.")
    if start.row:
        table.warnings.append(
            f"{file.name}: skipped {counted(start.row, 'line')} above the table, beginning "
            f"{shown(' '.join(head.rows[0]).strip())}. To choose the lines to skip, pass "
            "--skip-rows."
        )
    if options.decimal is None and source.decimal == "." and (grouped := head.grouped(start)):
        table.warnings.append(
            f"{file.name}, column {table.names[grouped[0]]!r}: the point in {grouped[1]} is taken "
            "as the decimal mark. If it separates thousands, remove it; if not, pass --decimal ."
        )
    if assumed and width == 1 < len(head.rows):
        table.warnings += [
            f"{file.name}: each line is taken as one text, though all begin with a word and "
            f"{other!r}. If that separates columns, pass --delimiter."
            for other in _DELIMITERS
            if all(re.match(rf"\S+{re.escape(other)}", row[0]) for row in head.rows)
        ]
    if start.doubtful:
        table.warnings.append(
            f"{file.name}: line {head.lines[start.row]} is taken as a header, though it could be "
            "a row. Say which it is with --header or --no-header."
        )
    return table


def _beginning(file: RawFile, encoding: str | None, skip_rows: int) -> tuple[Span, str]:
    """What follows the byte-order mark and the skipped lines, and the first text of it."""
    start, line = 0, 1
    with utf8_reader(file, encoding) as read:
        data = read(_HEAD_BYTES)
        if data.startswith(codecs.BOM_UTF8):
            start, data = 3, data[3:]
        while line <= skip_rows and data:
            data += read(_HEAD_BYTES) if len(data) < _HEAD_BYTES // 2 else b""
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
    import clevercsv

    text = text.replace("\0", " ")  # which clevercsv refuses
    candidates = delimiter or [d for d in _DELIMITERS if d in text] or " "
    dialect = clevercsv.Detector().detect(text, list(candidates)) if text.strip() else None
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
        ord(delimiter or _NO_DELIMITER),
        ord(quote) if quote else -1,
        ord(escape) if escape == "\\" and quote else -1,
        multiline,
    )


def _head(source: CsvFile, span: Span, missing: Sequence[str]) -> tuple[Head, list[Span]]:
    """The first rows, and the span that begins at each of them and after the last."""
    spans: list[Span] = []
    widths: list[int] = []
    after = span
    for block in source.blocks(span, chunk_rows=1, block_bytes=_HEAD_BYTES // 16):
        after = block.following
        spans += map(Span, block.found.starts.tolist(), block.found.lines.tolist())
        widths += block.found.fields.tolist()
        if len(spans) == _LAYOUT_ROWS or (len(spans) > 4 and sum(widths) > _LAYOUT_CELLS):
            break
    rows: list[list[str]] = []
    if widths:
        check_width(max(widths), source.file.name)
        request = Request({str(position): position for position in range(max(widths))})
        for block in replace(source, width=max(widths)).blocks(replace(span, stop=after.start)):
            columns = [cells.to_pylist() for cells in next(block.batches(request)).columns.values()]
            rows += ([cell.strip() for cell in row] for row in zip(*columns, strict=True))
    rows = [row[:width] for row, width in zip(rows, widths, strict=True)]
    lines = [start.line for start in spans]
    return Head(source.file.name, rows, lines, set(missing)), [*spans, after]


def _described(source: CsvFile, spare: int) -> str:
    words = counted(source.width - spare, "column")
    if source.width > 1:
        words += f" separated by {chr(source.syntax.delimiter)!r}"
    return words + (", decimal commas" if source.decimal == "," else "")
