"""Tables with a row on each line and no header, whose columns are found by a pass."""

import codecs
import functools
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.engine.mapping import fit_block_bytes, map_in_order
from stream_clf.errors import DataError, RowError
from stream_clf.features.encoding.batch import NOT_UTF8, STRING, Batch
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.readers.base import FIRST_ROWS, Streaming
from stream_clf.readers.blocks import LINE_END, Cut, Span, TextFile, cut_blocks
from stream_clf.readers.table.arriving import ArrivedTable
from stream_clf.readers.table.base import Piece, Request, Table, check_width, folded
from stream_clf.readers.table.partitions import Partitions
from stream_clf.readers.table.reader import TableReader
from stream_clf.readers.table.text import FileRange, TextTable, divide_among_workers

BLOCK_BYTES = 4 * 2**20
MAX_LINE_BYTES = 16 * 2**20
_MOST_PARTS = 20  # for each MB of a block whose lines cannot be parsed together
_TASK_BYTES = 100 * 2**20

# From an array of lines to columns. A ValueError says what is wrong, if there is only one line.
Parse: TypeAlias = Callable[[pa.Array], dict[str, pa.Array]]
Types: TypeAlias = dict[str, pa.DataType]


@dataclass(frozen=True)
class ParsedLines:
    """Parsed lines, as a piece of a table with these `types`. A column that they lack is empty."""

    columns: Mapping[str, pa.Array]
    origin: str
    places: Array
    n_blank: int
    types: Types | None = None
    cost: int = 0

    @property
    def own_types(self) -> Types:
        return {name: cells.type for name, cells in self.columns.items()}

    def batches(self, request: Request) -> Iterator[Batch]:
        fields = list((self.types or {}).items())
        nulls = functools.cache(lambda kind: pa.nulls(len(self.places), kind))
        arrays = []
        for name, kind in (fields[position] for position in request.positions):
            cells = self.columns.get(name)
            if cells is None or cells.null_count == len(cells):
                cells = nulls(STRING if pa.types.is_null(kind) else kind)
            elif pa.types.is_list(kind) and not pa.types.is_nested(cells.type):
                ends = np.append(0, cells.is_valid().to_numpy(zero_copy_only=False).cumsum())
                cells = pa.ListArray.from_arrays(ends, cells.drop_null())
            elif _is_untyped(cells.type) and pa.types.is_list(kind):
                cells = cells.cast(kind)
            arrays.append(cells)
        blank = Counter(blank=self.n_blank)
        yield request.batch(arrays, self.origin, "line", self.places, irregular=blank)


@dataclass(frozen=True)
class LinesFile(TextFile["Lines"]):
    """A file of a table with these `types`, which are None until the columns are found."""

    parse: Parse
    types: Types | None = None

    @property
    def block_bytes(self) -> int:
        return fit_block_bytes(BLOCK_BYTES)

    @property
    def most_row_bytes(self) -> int:
        return MAX_LINE_BYTES

    def long_row_error(self, line: int) -> RowError:
        return RowError(f"{self.file.name}, line {line}: {_too_long()}")

    def cut(
        self, data: bytes, at: int, final: bool, span: Span, most_rows: int | None
    ) -> Cut["Lines"]:
        ends = islice(LINE_END.finditer(data, at), most_rows - 1, None) if most_rows else iter(())
        last = next(ends, None)
        if last is not None:
            end = last.end()
        elif final:
            end = len(data)
        else:
            end = max(data.rfind(b"\n", at) + 1, data.rfind(b"\r", at, -1) + 1, at)
        text = data[at:end]
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        # Files that were joined keep their byte order marks.
        text = text.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
        if text and not text.endswith(b"\n"):
            text += b"\n"
        following = Span(span.start + end - at, span.line + text.count(b"\n"))
        return Cut(Lines(self, text, span.line, end - at, following), needs_more=last is None)


@dataclass(frozen=True)
class Lines:
    """Whole lines, from line number `first`. Each ends in a line feed."""

    source: LinesFile
    text: bytes
    first: int
    cost: int
    following: Span

    @property
    def origin(self) -> str:
        return self.source.file.name

    def parsed(self) -> Iterator[ParsedLines | RowError]:
        ends = np.flatnonzero(np.frombuffer(self.text, np.uint8) == ord("\n")) + 1
        buffers = [None, pa.py_buffer(np.append(0, ends)), pa.py_buffer(self.text)]
        lines = pa.Array.from_buffers(STRING, len(ends), buffers)
        filled = ~pc.ascii_is_space(lines).to_numpy(zero_copy_only=False)
        if filled.any():
            places = np.flatnonzero(filled) + self.first
            yield from self._halved(lines.filter(filled), places, len(lines) - len(places))

    def _halved(
        self, lines: pa.Array, places: Array, n_blank: int
    ) -> Iterator[ParsedLines | RowError]:
        """Bisect to find a bad line, or to separate lines that cannot be parsed together."""
        try:
            columns = self.source.parse(_valid(lines))
            found: ParsedLines | RowError = ParsedLines(columns, self.origin, places, n_blank)
        except ValueError as error:
            found = RowError(f"{self.origin}, line {places[0]}: {error}")
        if isinstance(found, ParsedLines) or len(lines) == 1:
            yield found
            return
        half = len(lines) // 2
        yield from self._halved(lines[:half], places[:half], n_blank)
        yield from self._halved(lines[half:], places[half:], 0)

    def rows(self) -> Iterator[ParsedLines]:
        for number, found in enumerate(self.parsed()):
            if isinstance(found, RowError):
                raise found
            if number == _MOST_PARTS * (1 + len(self.text) // 10**6):
                raise DataError(
                    f"{self.origin}: the lines up to line {found.places[0]} differ too much to be "
                    "rows of one table. Give a key a list, an object or a single value in all of "
                    "them. If they have thousands of different keys, write svmlight lines."
                )
            yield found

    def batches(self, request: Request) -> Iterator[Batch]:
        for rows in self.rows():
            yield from replace(rows, types=self.source.types).batches(request)


def _too_long() -> str:
    limit = f"{MAX_LINE_BYTES >> 20} MB"
    return f"the line is longer than the limit of {limit}. Write each row on a line of its own."


def _valid(lines: pa.Array) -> pa.Array:
    if pc.max(pc.binary_length(lines)).as_py() > MAX_LINE_BYTES:
        raise ValueError(_too_long())
    try:
        lines.validate(full=True)
    except pa.ArrowInvalid:
        raise ValueError(f"this {with_option_names(NOT_UTF8)}") from None
    return lines


def add_types(types: Types, more: Types, origin: str) -> None:
    """Merge `more` into `types`. A column keeps its first type other than null, but a list wins."""
    for name, kind in more.items():
        known = types.setdefault(name, kind)
        listed = pa.types.is_list(kind) and not pa.types.is_nested(known)
        if listed or (_is_untyped(known) and not pa.types.is_null(kind)):
            types[name] = kind
    check_width(len(types), origin)


def add_absent(types: Types, recipe: Recipe | None, folders: list[str]) -> None:
    """Add the recipe's columns that no line has, as writers may leave out keys without a value.

    If all of them are absent, these are other data, and none is added.
    """
    if recipe is not None and recipe.named and not types.keys().isdisjoint(recipe.sources):
        folds = set(map(folded, [*types, *folders]))
        types |= {name: pa.null() for name in recipe.sources if folded(name) not in folds}


def _is_untyped(kind: pa.DataType) -> bool:
    return bool(pa.types.is_null(kind.value_type if pa.types.is_list(kind) else kind))


def _types_in(piece: Piece) -> tuple[str, Types]:
    origin, types = "", dict[str, pa.DataType]()
    for lines in piece.blocks() if isinstance(piece, FileRange) else [piece]:
        assert isinstance(lines, Lines)
        origin = lines.origin
        for rows in lines.rows():
            add_types(types, rows.own_types, origin)
    return origin, types


class LinesReader(TableReader):
    """A format with a row on each line is a subclass that implements `parser`.

    A first pass finds the columns of files, so that none is lost for coming late.
    """

    @abstractmethod
    def parser(self, recipe: Recipe | None) -> Parse: ...

    def open_tables(self, recipe: Recipe | None, names: list[str]) -> list[Table | None]:
        parse, encoding = self.parser(recipe), self.options.encoding
        sources = [LinesFile(file, encoding, parse) for file in self.files]
        tables = [
            TextTable(
                origin=source.file.name,
                names=[],
                cost=None if encoding or source.file.compressed else source.file.size,
                source=source,
                span=Span(),
                chunk_rows=self.options.chunk_rows,
            )
            for source in sources
        ]
        divide_among_workers(tables)
        types: Types = {}
        filled, pieces = set(), (piece for table in tables for piece in table.pieces())
        with closing(map_in_order(_types_in, pieces, "columns", _TASK_BYTES)) as found:
            for origin, more in found:
                add_types(types, more, origin)
                filled |= {origin} if more else set()
        add_absent(types, recipe, [key for file in self.files for key in file.partitions])
        return [
            replace(table, names=list(types), source=replace(source, types=types))
            if table.origin in filled
            else None
            for table, source in zip(tables, sources, strict=True)
        ]

    def arriving_tables(
        self, stream: Streaming, recipe: Recipe | None, names: list[str]
    ) -> Iterator[Table]:
        """A table for each block, as any line may bring a column. While idle, they are empty."""
        parse, partitions = self.parser(recipe), Partitions(self.files, self.options, recipe)
        types: Types = {}
        for text in stream.texts:
            origin = text.file.name
            if recipe is None and not types:  # the first table settles the columns
                text.first_lines(FIRST_ROWS, FIRST_ROWS)
            for block in cut_blocks(LinesFile(text.file, None, parse), text.pieces(), Span()):
                found = list(block.parsed()) if isinstance(block, Lines) else [block]
                settled = recipe is not None or bool(types)
                for rows in found:
                    if isinstance(rows, ParsedLines):
                        add_types(types, rows.own_types, origin)
                own = dict(types)
                add_absent(own, recipe, partitions.keys)
                pieces = [
                    _with_types(rows, own, settled) if isinstance(rows, ParsedLines) else rows
                    for rows in found
                ]
                if types or any(pieces):
                    table = ArrivedTable(origin=origin, names=list(own), found=pieces)
                    yield partitions.added(table, text.file)


def _with_types(rows: ParsedLines, types: Types, settled: bool) -> ParsedLines:
    """Once the columns are `settled`, a list in one line does not make lists of the others."""
    if settled:
        types = types | {n: kind for n, kind in rows.own_types.items() if not _is_untyped(kind)}
    return replace(rows, types=types)
