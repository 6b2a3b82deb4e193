"""A table: its names, its first rows, and the pieces that tasks read, of text or of any other."""

import functools
import json
import re
import unicodedata
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.engine.config import active_client
from stream_clf.engine.mapping import map_in_order
from stream_clf.errors import DataError, RowError
from stream_clf.features.encoding.batch import STRING, Batch
from stream_clf.features.encoding.kinds.base import Unseen
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.kernels.rows import Array
from stream_clf.readers.base import Reader
from stream_clf.readers.blocks import Block, Span, TextFile
from stream_clf.readers.rawfile import RawFile
from stream_clf.wording import abridged, counted

R = TypeVar("R")

MAX_COLUMNS = 100_000
HEAD_ROWS, HEAD_BYTES = 1000, 2**20
INTERVAL = "pandas.interval"  # the name of an Arrow extension type


@dataclass(frozen=True)
class Request:
    """The columns to read: positions from 0, by the names that they get in a `Batch`.

    Those in `numeric` should hold only numbers and `missing` markers. `kept` and `crosses` are as
    in `Batch`. `decimal` is the decimal mark that the user has named.
    """

    columns: Mapping[str, int]
    kept: Mapping[str, int] = field(default_factory=dict)
    numeric: frozenset[str] = frozenset()
    missing: Sequence[str] = ()
    crosses: Mapping[str, Sequence[str]] = field(default_factory=dict)
    decimal: str | None = None

    @classmethod
    def of_all(cls, n_columns: int) -> "Request":
        """Every column, with its position for a name."""
        return cls({str(position): position for position in range(n_columns)})

    @property
    def positions(self) -> list[int]:
        return sorted({*self.columns.values(), *self.kept.values()})

    def batch(
        self,
        arrays: Sequence[pa.Array],
        origin: str,
        unit: str,
        places: Array,
        decimal: str | None = None,
        irregular: Counter[str] | None = None,
    ) -> Batch:
        """A batch of the Arrow arrays that were read for `positions`."""
        read = dict(zip(self.positions, map(plain_array, arrays), strict=True))
        columns = {name: read[position] for name, position in self.columns.items()}
        kept = {name: read[position] for name, position in self.kept.items()}
        decimal = decimal or self.decimal
        return Batch(
            columns, kept, origin, unit, places, decimal, irregular or Counter(), self.crosses
        )


def plain_array(array: pa.Array) -> pa.Array:
    """One array, of a type that all of Arrow's functions take."""
    kind = array.type
    if pa.types.is_string_view(kind):
        array = array.cast(STRING)
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_dictionary(kind):
        return plain_array(array.dictionary).take(array.indices)
    extension = getattr(kind, "extension_name", None)
    if extension == INTERVAL:
        return spelled_intervals(array.storage, kind.__arrow_ext_serialize__())
    if extension == "arrow.uuid":
        keys = array.storage.dictionary_encode()
        texts = [str(uuid.UUID(bytes=key)) for key in keys.dictionary.to_pylist()]
        return pa.array(texts, STRING).take(keys.indices)
    return array


def spelled_intervals(edges: pa.Array, metadata: bytes) -> pa.Array:
    """pandas's intervals as it shows them, such as (0, 3]. Arrow holds only their edges."""
    brackets = {"left": "[)", "right": "(]", "both": "[]", "neither": "()"}
    opening, closing = list(brackets[json.loads(metadata)["closed"]])
    left, right = (edge.dictionary_encode() for edge in edges.flatten())
    starts = pa.array([f"{opening}{edge}" for edge in left.dictionary.to_pylist()], STRING)
    ends = pa.array([f"{edge}{closing}" for edge in right.dictionary.to_pylist()], STRING)
    comma = pa.scalar(", ", STRING)
    return pc.binary_join_element_wise(starts.take(left.indices), ends.take(right.indices), comma)


Read: TypeAlias = Callable[[Request], Iterable[Batch]]


class Piece(NamedTuple):
    """The rows that one task reads. The `cost` of a table is the sum of its pieces' costs."""

    cost: int
    batches: Read


# Among the pieces of a stream are the errors of bad lines, and None while the input is idle.
Found: TypeAlias = Piece | RowError | None


@dataclass(kw_only=True)
class Table:
    """One file, or a frame.

    Attributes
    ----------
    names, named
        A distinct name for each column, and whether they come from the data.
    n_trailing
        How many of the last columns have no name, and no value in the first rows.
    categories
        The columns whose type says that they are categories.
    has_index
        Whether the first column looks like a saved index.
    delimiter, decimal
        Those of a CSV file. It has no decimal mark if its first rows show none.
    cost
        The work of reading it, if that is known. That of a file is in bytes, without compression.
    pieces, read_head
        Give all its rows, and its first rows in a batch that does not depend on the memory budget.
    """

    origin: str
    names: list[str]
    named: bool = True
    n_trailing: int = 0
    categories: frozenset[int] = frozenset()
    has_index: bool = False
    delimiter: str | None = None
    decimal: str | None = None
    cost: int | None = None
    pieces: Callable[[], Iterable[Found]] = list
    read_head: Read = lambda request: ()
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_width(len(self.names), self.origin)
        seen: set[str] = set()
        for position, name in enumerate(self.names):
            new = name or f"column_{position + 1}"
            while new in seen:
                new += f"_{position + 1}"
            if name and new != name:
                self.warnings.append(
                    f"{self.origin} has several columns named {name!r}. Column {position + 1} is "
                    f"called {new!r} here."
                )
            self.names[position] = new
            seen.add(new)

    @property
    def n_columns(self) -> int:
        """Without the empty ones at the end."""
        return len(self.names) - self.n_trailing

    def head(self, request: Request) -> Batch:
        """Up to `HEAD_ROWS` first rows."""
        for batch in self.read_head(request):
            if batch.n_rows:
                return batch.slice(0, HEAD_ROWS)
        empty = [pa.array([], STRING)] * len(request.positions)
        return request.batch(empty, self.origin, "row", np.zeros(0, np.int64))


class TableFile(TextFile[R]):
    """A format of text tables says how it is cut, and how a block is parsed."""

    def batches(self, block: Block[R], request: Request) -> Iterator[Batch]:
        raise NotImplementedError

    def piece(self, block: Block[R]) -> Piece:
        return Piece(block.cost, functools.partial(self.batches, block))

    def read_span(
        self, span: Span, chunk_rows: int | None, block_bytes: int | None, request: Request
    ) -> Iterator[Batch]:
        for block in self.blocks(span, chunk_rows, block_bytes):
            yield from self.batches(block, request)


@dataclass
class TextRows(Generic[R]):
    """The rows in a span of a file. Workers read its `shares` for themselves, if it has any."""

    source: TableFile[R]
    span: Span
    chunk_rows: int | None
    shares: Sequence[Span] = ()

    @property
    def cost(self) -> int | None:
        """The size of the text, if that is known."""
        file = self.source.file
        return None if self.source.encoding or file.compressed else file.size

    def fill(self, table: Table) -> Table:
        """Make these the rows of the table."""
        table.cost, table.pieces = self.cost, self.pieces
        table.read_head = functools.partial(self.source.read_span, self.span, None, HEAD_BYTES)
        return table

    def pieces(self) -> Iterator[Piece]:
        if not self.shares:
            yield from map(self.source.piece, self.source.blocks(self.span, self.chunk_rows))
        for span in self.shares:
            cost = (span.stop or span.start) - span.start
            yield Piece(cost, functools.partial(self.source.read_span, span, self.chunk_rows, None))

    def divide(self) -> list[Span]:
        """Cut it between rows. Only a scan from the start finds them, and their line numbers."""
        spans, rest = [], self.span
        for block in self.source.blocks(self.span, self.chunk_rows) if self.cost else ():
            if block.following.start - rest.start >= self.source.block_bytes // 2:
                spans.append(replace(rest, stop=block.following.start))
                rest = block.following
        return [*spans, rest]


def divide_among_workers(texts: Sequence[TextRows[R]]) -> None:
    """On a cluster, divide the files into spans, so that no rows pass through the client."""
    if active_client() is not None:
        for text, spans in zip(texts, map_in_order(TextRows.divide, texts, "index"), strict=True):
            text.shares = spans


def with_partitions(table: Table, file: RawFile, keys: Sequence[str]) -> Table:
    """The table with a column for each of the `keys`, except those that the file itself has."""
    own = set(map(folded, table.names)) if keys else set()
    added = [key for key in keys if folded(key) not in own]
    values = {tidied(key): pa.scalar(file.partitions.get(key, ""), STRING) for key in added}
    return with_constants(table, values)


def with_constants(table: Table, values: Mapping[str, pa.Scalar]) -> Table:
    if not values:
        return table
    at = table.n_columns
    read = functools.partial(_read_with_constants, at, list(values.values()))

    def pieces() -> Iterator[Found]:
        for piece in table.pieces():
            if isinstance(piece, Piece):
                piece = Piece(piece.cost, functools.partial(read, piece.batches))
            yield piece

    names = [*table.names[:at], *values, *table.names[at:]]
    head = functools.partial(read, table.read_head)
    return replace(table, names=names, pieces=pieces, read_head=head)


def _read_with_constants(
    at: int, values: Sequence[pa.Scalar], read: Read, request: Request
) -> Iterator[Batch]:
    """The batches of a table that has a column of each value, from position `at` on."""

    def in_file(positions: Mapping[str, int]) -> dict[str, int]:
        own = {name: p for name, p in positions.items() if not at <= p < at + len(values)}
        return {name: p if p < at else p - len(values) for name, p in own.items()}

    def filled(found: Mapping[str, pa.Array], positions: Mapping[str, int]) -> dict[str, pa.Array]:
        return {
            name: found[name] if name in found else pa.repeat(values[p - at], batch.n_rows)
            for name, p in positions.items()
        }

    columns = in_file(request.columns) or {"": 0}  # one at least, to count the rows
    crossed = {name for pair in request.crosses.values() for name in pair}
    numeric = (request.numeric - crossed).intersection(columns)
    own = replace(request, columns=columns, kept=in_file(request.kept), numeric=numeric, crosses={})
    for batch in read(own):
        cells, kept = filled(batch.columns, request.columns), filled(batch.kept, request.kept)
        yield replace(batch, columns=cells, kept=kept, crosses=request.crosses)


def concatenate(batches: Sequence[Batch]) -> Batch:
    """If a column is bytes in some batches, because it is not UTF-8, it becomes bytes in all."""

    def join(tables: list[Mapping[str, pa.Array]]) -> dict[str, pa.Array]:
        columns = {}
        for name in tables[0]:
            parts = [table[name] for table in tables]
            if len({part.type for part in parts}) > 1:
                parts = [part.cast(pa.large_binary()) for part in parts]
            columns[name] = pa.concat_arrays(parts)
        return columns

    columns, kept = join([b.columns for b in batches]), join([b.kept for b in batches])
    places = np.concatenate([batch.places for batch in batches])
    return replace(batches[0], columns=columns, kept=kept, places=places, irregular=Counter())


def check_width(n_columns: int, origin: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise DataError(
            f"{origin} has {n_columns:,} columns, and a table may have {MAX_COLUMNS:,}. Save wide "
            "numeric data as .npy or svmlight."
        )


def tidied(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


@functools.lru_cache(maxsize=4096)  # many files have the same names
def folded(name: str) -> str:
    """One spelling for "PassengerId", "passenger_id" and "Passenger ID"."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def report_counts(unseen: Unseen, recipe: Recipe, reader: Reader) -> None:
    """Add the messages about irregular lines, and about values that the recipe did not expect."""
    for (origin, kind), n in (+unseen.irregular).items():
        messages, words = {
            "blank": (reader.notes, f"skipped {counted(n, 'blank line')}"),
            "bare": (reader.warnings, f"skipped {counted(n, 'row')} of nothing but separators"),
            "unlabelled": (reader.warnings, f"left out {counted(n, 'row')} without a label"),
            "padded": (reader.warnings, f"padded {counted(n, 'short row')} with missing values"),
            "repeated": (reader.warnings, f"skipped {counted(n, 'repeat')} of the header"),
            "empty": (reader.warnings, f"took {counted(n, 'empty line')} as missing values"),
            "spanning": (reader.notes, f"{counted(n, 'row')} with line ends inside quotes"),
        }[kind]
        messages.append(f"{origin}: {words}.")
    found = list(filter(None, (column.describe_unseen(unseen) for column in recipe.inputs)))
    reader.warnings += abridged(found, "The same kinds of surprise in {:,} more columns.")
