"""Tables with a row on each line and no header, whose columns are found by a pass."""

import functools
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.data.labels.classes import listed
from stream_clf.engine.mapping import fit_block_bytes, map_in_order
from stream_clf.errors import DataError, RowError
from stream_clf.features.encoding.batch import NOT_UTF8, STRING, Batch
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.readers.base import FIRST_ROWS, Streaming
from stream_clf.readers.blocks import Block, LineFile, Span
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.table.base import (
    Found,
    Piece,
    Request,
    Table,
    TableFile,
    TextRows,
    check_width,
    divide_among_workers,
    folded,
    with_partitions,
)
from stream_clf.readers.table.planning import ROLES, ColumnFinder
from stream_clf.readers.table.reader import TASK_BYTES, TableReader

BLOCK_BYTES = 4 * 2**20
MAX_LINE_BYTES = 16 * 2**20
_MOST_PARTS = 20  # for each MB of a block whose lines cannot be parsed together

# From an array of lines to columns. A ValueError says what is wrong, if there is only one line.
Parse: TypeAlias = Callable[[pa.Array], dict[str, pa.Array]]
Types: TypeAlias = dict[str, pa.DataType]


@dataclass(frozen=True)
class LinesFile(LineFile, TableFile[bytes]):
    """A file of a table with these `types`. Until they are found, a batch has its own columns."""

    parse: Parse
    types: Types

    def batches(self, block: Block[bytes], request: Request) -> Iterator[Batch]:
        for number, rows in enumerate(self.parse_block(block)):
            if isinstance(rows, RowError):
                raise rows
            if number == _MOST_PARTS * (1 + len(block.rows) // 10**6):
                raise DataError(
                    f"{rows.origin}: the lines up to line {rows.places[0]} differ too much to be "
                    "rows of one table. Give a key a list, an object or a single value in all of "
                    "them. If they have thousands of different keys, write svmlight lines."
                )
            yield from _select(rows, self.types, request) if self.types else [rows]

    def parse_block(self, block: Block[bytes]) -> Iterator[Batch | RowError]:
        ends = np.flatnonzero(np.frombuffer(block.rows, np.uint8) == ord("\n")) + 1
        buffers = [None, pa.py_buffer(np.append(0, ends)), pa.py_buffer(block.rows)]
        lines = pa.Array.from_buffers(STRING, len(ends), buffers)
        filled = ~pc.ascii_is_space(lines).to_numpy(zero_copy_only=False)
        if filled.any():
            places = np.flatnonzero(filled) + block.span.line
            yield from self._bisect(lines.filter(filled), places, len(lines) - len(places))

    def _bisect(self, lines: pa.Array, places: Array, n_blank: int) -> Iterator[Batch | RowError]:
        """Find a bad line, or separate lines that cannot be parsed together."""
        try:
            self._check(lines)
            columns = self.parse(lines)
        except ValueError as error:
            fault = self.error(places[0], error)
        else:
            yield Batch(columns, {}, self.file.name, "line", places, None, Counter(blank=n_blank))
            return
        if len(lines) == 1:
            yield fault
            return
        half = len(lines) // 2
        yield from self._bisect(lines[:half], places[:half], n_blank)
        yield from self._bisect(lines[half:], places[half:], 0)

    def _check(self, lines: pa.Array) -> None:
        if pc.max(pc.binary_length(lines)).as_py() > self.most_row_bytes:
            raise ValueError(self.long_row_fault)
        try:
            lines.validate(full=True)
        except pa.ArrowInvalid:
            raise ValueError(f"this {with_option_names(NOT_UTF8)}") from None


class LinesReader(TableReader):
    """A format with a row on each line is a subclass that implements `parser`.

    A first pass finds the columns of files, so that none is lost for coming late.
    """

    @abstractmethod
    def parser(self, recipe: Recipe | None) -> Parse: ...

    def _source(self, file: RawFile, recipe: Recipe | None, types: Types) -> LinesFile:
        sizes = fit_block_bytes(BLOCK_BYTES), MAX_LINE_BYTES
        return LinesFile(file, self.options.encoding, *sizes, self.parser(recipe), types)

    def open_tables(self, recipe: Recipe | None) -> list[Table | None]:
        types: Types = {}
        sources = [self._source(file, recipe, types) for file in self.files]
        texts = [TextRows(source, Span(), self.options.chunk_rows) for source in sources]
        divide_among_workers(texts)
        found: Types = {}
        filled, pieces = set(), (piece for text in texts for piece in text.pieces())
        with closing(map_in_order(_find_types, pieces, "columns", TASK_BYTES)) as results:
            for origin, more in results:
                _add_types(found, more, origin)
                filled |= {origin} if more else set()
        types |= _with_absent(found, recipe, self.partition_keys(recipe))
        return [
            text.fill(Table(origin=file.name, names=list(types))) if file.name in filled else None
            for text, file in zip(texts, self.files, strict=True)
        ]

    def arriving_tables(self, stream: Streaming, recipe: Recipe | None) -> Iterator[Table]:
        """A table for each block, as any line may bring a column. While idle, they are empty."""
        keys, seen = self.partition_keys(recipe), dict[str, pa.DataType]()
        for text in stream.texts:
            source, origin = self._source(text.file, recipe, {}), text.file.name
            if recipe is None and not seen:  # the first table settles the columns
                text.first_lines(FIRST_ROWS, FIRST_ROWS)
            for block in source.cut_pieces(text.pieces(), Span()):
                found = list(source.parse_block(block)) if isinstance(block, Block) else [block]
                settled = recipe is not None or bool(seen)
                for rows in found:
                    if isinstance(rows, Batch):
                        _add_types(seen, _types_of(rows), origin)
                if seen and not settled:
                    seen |= self._awaited_columns([*seen, *keys], origin)
                types = _with_absent(seen, recipe, keys)
                pieces = [_as_piece(rows, types, settled) for rows in found]
                if seen or any(pieces):
                    table = Table(origin=origin, names=list(types), pieces=pieces.copy)
                    yield with_partitions(table, text.file, keys)

    def _awaited_columns(self, known: list[str], origin: str) -> Types:
        """The columns that options give a role, though the first rows of a stream lack them."""
        finder = ColumnFinder(Table(origin=origin, names=known), self.options)
        named = (column for option in ROLES for column in finder.named[option])
        awaited = [str(column) for column in named if finder.find(column) is None]
        if awaited:
            self.warnings.append(f"The first rows of {origin} lack {listed(awaited)} as yet.")
        return dict.fromkeys(awaited, pa.null())


def _as_piece(rows: Batch | RowError | None, types: Types, settled: bool) -> Found:
    """Once the columns are `settled`, a list in one line does not make lists of the others."""
    if not isinstance(rows, Batch):
        return rows
    if settled:
        types = types | {n: kind for n, kind in _types_of(rows).items() if not _is_untyped(kind)}
    return Piece(0, functools.partial(_select, rows, types))


def _select(rows: Batch, types: Types, request: Request) -> Iterator[Batch]:
    """Parsed lines as rows of a table with these `types`. A column that they lack is empty."""
    fields, arrays = list(types.items()), []
    nulls = functools.cache(lambda kind: pa.nulls(rows.n_rows, kind))
    wanted = dict(fields[position] for position in request.positions)
    unread = {folded(name): name for name in rows.columns if name not in wanted}
    for name, kind in (fields[position] for position in request.positions):
        cells = rows.columns.get(name)
        if unread and (twin := unread.get(folded(name))):
            _refuse_twin(rows, name, twin)
        if cells is None or cells.null_count == len(cells):
            cells = nulls(STRING if pa.types.is_null(kind) else kind)
        elif pa.types.is_list(kind) and not pa.types.is_nested(cells.type):
            ends = np.append(0, cells.is_valid().to_numpy(zero_copy_only=False).cumsum())
            cells = pa.ListArray.from_arrays(ends, cells.drop_null())
        elif _is_untyped(cells.type) and pa.types.is_list(kind):
            cells = cells.cast(kind)
        arrays.append(cells)
    yield request.batch(arrays, rows.origin, "line", rows.places, irregular=rows.irregular)


def _refuse_twin(rows: Batch, name: str, twin: str) -> None:
    """A value under another spelling of its key would count as missing."""
    absent = rows.columns.get(name, pa.nulls(rows.n_rows)).is_null()
    moved = np.asarray(pc.and_(absent, rows.columns[twin].is_valid()))
    if moved.any():
        raise rows.error(twin, moved, f"other lines call it {name!r}. Spell the key alike in all.")


def _types_of(rows: Batch) -> Types:
    return {name: cells.type for name, cells in rows.columns.items()}


def _find_types(piece: Piece) -> tuple[str, Types]:
    origin, types = "", dict[str, pa.DataType]()
    for rows in piece.batches(Request({})):
        origin = rows.origin
        _add_types(types, _types_of(rows), origin)
    return origin, types


def _add_types(types: Types, more: Types, origin: str) -> None:
    """Merge `more` into `types`. A column keeps its first type other than null, but a list wins."""
    for name, kind in more.items():
        known = types.setdefault(name, kind)
        is_list = pa.types.is_list(kind) and not pa.types.is_nested(known)
        if is_list or (_is_untyped(known) and not pa.types.is_null(kind)):
            types[name] = kind
    check_width(len(types), origin)


def _with_absent(types: Types, recipe: Recipe | None, folders: list[str]) -> Types:
    """With the recipe's columns that no line has, as writers may leave out keys without a value.

    If all of them are absent, these are other data, and none is added.
    """
    if recipe is None or not recipe.named or types.keys().isdisjoint(recipe.sources):
        return dict(types)
    folds = set(map(folded, [*types, *folders]))
    return types | {name: pa.null() for name in recipe.sources if folded(name) not in folds}


def _is_untyped(kind: pa.DataType) -> bool:
    return bool(pa.types.is_null(kind.value_type if pa.types.is_list(kind) else kind))
