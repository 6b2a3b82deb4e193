"""Tables with a row on each line and no header, whose columns are found by a pass."""

import codecs
import functools
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.engine.mapping import map_in_order
from stream_clf.errors import DataError, RowError
from stream_clf.features.encoding.batch import NOT_UTF8, STRING, Batch
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.table.base import HEAD_ROWS, Request, Table, check_width
from stream_clf.readers.table.names import folded
from stream_clf.readers.table.reader import TableReader

BLOCK_BYTES = 4 * 2**20
MAX_LINE_BYTES = 16 * 2**20
_MOST_PARTS = 20  # of a block whose lines cannot be parsed together
_TASK_BYTES = 100 * 2**20

# From an array of lines to columns. A ValueError says what is wrong, if there is only one line.
Parse: TypeAlias = Callable[[Any], dict[str, Any]]
Types: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class ParsedLines:
    """Parsed lines, as a piece of a table with these `types`. A column that they lack is empty."""

    columns: Mapping[str, Any]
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
class Lines:
    """Whole lines, from line number `first`. Each ends in a line feed."""

    text: bytes
    origin: str
    first: int
    parse: Parse
    types: Types | None = None

    @property
    def cost(self) -> int:
        return len(self.text)

    def parsed(self) -> Iterator[ParsedLines | RowError]:
        ends = np.flatnonzero(np.frombuffer(self.text, np.uint8) == ord("\n")) + 1
        buffers = [None, pa.py_buffer(np.append(0, ends)), pa.py_buffer(self.text)]
        lines = pa.Array.from_buffers(STRING, len(ends), buffers)
        filled = ~pc.ascii_is_space(lines).to_numpy(zero_copy_only=False)
        if filled.any():
            places = np.flatnonzero(filled) + self.first
            yield from self._halved(lines.filter(filled), places, len(lines) - len(places))

    def _halved(self, lines: Any, places: Array, n_blank: int) -> Iterator[ParsedLines | RowError]:
        """Bisect to find a bad line, or to separate lines that cannot be parsed together."""
        try:
            columns = self.parse(_valid(lines))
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
            if number == _MOST_PARTS:
                raise DataError(
                    f"{self.origin}: the lines up to line {found.places[0]} differ too much to be "
                    "rows of one table. Give a key a list, an object or a single value in all of "
                    "them. If they have thousands of different keys, write svmlight lines."
                )
            yield found

    def batches(self, request: Request) -> Iterator[Batch]:
        for rows in self.rows():
            yield from replace(rows, types=self.types).batches(request)


def _valid(lines: Any) -> Any:
    try:
        lines.validate(full=True)
    except pa.ArrowInvalid:
        raise ValueError(f"this {with_option_names(NOT_UTF8)}") from None
    return lines


def cut(pieces: Iterable[bytes | None], origin: str, parse: Parse) -> Iterator[Lines | None]:
    """The whole lines among the pieces of a text. None passes through."""
    rest, first, after_return = b"", 1, False
    for piece in pieces:
        if not piece:
            yield None
            continue
        text = rest + (piece.removeprefix(b"\n") if after_return else piece)
        after_return = piece.endswith(b"\r")
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        end = text.rfind(b"\n") + 1
        if (text.find(b"\n") if end else len(text)) > MAX_LINE_BYTES:
            raise DataError(
                f"{origin}, line {first}: the line is longer than the limit of "
                f"{MAX_LINE_BYTES >> 20} MB. Write each row on a line of its own."
            )
        text, rest = text[:end], text[end:]
        if text:  # files that were joined keep their byte order marks
            text = text.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
            yield Lines(text, origin, first, parse)
            first += text.count(b"\n")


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


def _is_untyped(kind: Any) -> bool:
    return bool(pa.types.is_null(kind.value_type if pa.types.is_list(kind) else kind))


def _types_in(lines: Lines) -> tuple[str, Types]:
    types: Types = {}
    for rows in lines.rows():
        add_types(types, rows.own_types, lines.origin)
    return lines.origin, types


@dataclass(kw_only=True)
class LinesTable(Table):
    blocks: Callable[[], Iterator[Lines]]
    types: Types

    def head(self, request: Request) -> Batch:
        batch = next((batch for lines in self.pieces() for batch in lines.batches(request)), None)
        return request.no_rows(self.origin) if batch is None else batch.slice(0, HEAD_ROWS)

    def pieces(self) -> Iterator[Lines]:
        return (replace(lines, types=self.types) for lines in self.blocks())


class LinesReader(TableReader):
    """A first pass finds the columns, so that none is lost for coming late."""

    @abstractmethod
    def parser(self, recipe: Recipe | None) -> Parse: ...

    def open_tables(self, recipe: Recipe | None, names: list[str]) -> list[Table | None]:
        parse, filled = self.parser(recipe), set()
        types: Types = {}
        blocks = (lines for file in self.files for lines in self._blocks(file, parse))
        with closing(map_in_order(_types_in, blocks, "columns", _TASK_BYTES)) as found:
            for origin, more in found:
                add_types(types, more, origin)
                filled |= {origin} if more else set()
        add_absent(types, recipe, [key for file in self.files for key in file.partitions])
        return [
            LinesTable(
                origin=file.name,
                names=list(types),
                cost=None if self.options.encoding or file.compressed else file.size,
                blocks=functools.partial(self._blocks, file, parse),
                types=types,
            )
            if file.name in filled
            else None
            for file in self.files
        ]

    def _blocks(self, file: RawFile, parse: Parse) -> Iterator[Lines]:
        with file.open(self.options.encoding) as text:
            pieces = chain(iter(functools.partial(text.read, BLOCK_BYTES), b""), [b"\n"])
            for lines in filter(None, cut(pieces, file.name, parse)):
                yield from _at_most(lines, self.options.chunk_rows)


def _at_most(lines: Lines, n_lines: int | None) -> Iterator[Lines]:
    if n_lines is None:
        yield lines
        return
    ends = np.flatnonzero(np.frombuffer(lines.text, np.uint8) == ord("\n")) + 1
    edges = [0, *ends[n_lines - 1 : -1 : n_lines].tolist(), len(lines.text)]
    for number, (start, stop) in enumerate(pairwise(edges)):
        yield replace(lines, text=lines.text[start:stop], first=lines.first + number * n_lines)
