"""Tables that arrive. The first rows give a recipe, bad rows are set apart, and levels grow."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from stream_clf.chunk import CHUNK_BYTES
from stream_clf.data.columns import Columns
from stream_clf.engine.budget import model_allowance
from stream_clf.errors import BudgetError, DataError, RowError
from stream_clf.features.encoding.batch import STRING, Batch
from stream_clf.features.encoding.encoder import Cells, Encoder, Unseen
from stream_clf.features.encoding.growing import GrowingEncoder
from stream_clf.features.encoding.recipe import Recipe, columns_of
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.readers.base import Arrival, Reader, Streaming
from stream_clf.readers.table.base import Piece, Request, Table, report_counts
from stream_clf.readers.table.learning import MAX_WORDS

MAX_LEVELS = 100_000  # of a category that grows, unless the options say otherwise
_STRING_COPIES = 8  # that saving makes of each level: in the recipe, the names and their JSON


@dataclass(kw_only=True)
class ArrivedTable(Table):
    """Among its pieces are the errors of bad lines, and None while the input is idle."""

    found: Iterable[Piece | RowError | None]

    def pieces(self) -> Iterator[Any]:
        yield from self.found


@dataclass(kw_only=True)
class HeadTable(Table):
    """The first rows of a table, with all its columns."""

    rows: Batch

    def head(self, request: Request) -> Batch:
        rows = self.rows
        arrays = [rows.columns[str(position)] for position in request.positions]
        return request.batch(arrays, rows.origin, rows.unit, rows.places, rows.decimal)


def _up_to_error(pieces: Iterator[tuple[Table, Any]]) -> Iterator[tuple[Any, Any]]:
    """Yield an error as a last piece without a table, so that the rows before it are not lost."""
    try:
        for pair in pieces:  # noqa: UP028 (`yield from` would close them with this generator)
            yield pair
    except Exception as error:
        yield None, error


def read_heads(
    pieces: Iterator[tuple[Table, Any]], n_rows: int, skips: bool
) -> tuple[list[tuple[Any, Any]], list[HeadTable]]:
    """The pieces that hold the first `n_rows` rows, and those rows as tables."""
    held: list[tuple[Table, Any]] = []
    found: list[tuple[Table, Batch]] = []
    for table, piece in _up_to_error(pieces):
        if piece is not None:
            held.append((table, piece))
        if table is None or (isinstance(piece, RowError) and not skips):
            break
        if piece is None or isinstance(piece, RowError):
            continue
        for batch in piece.batches(Request.of_all(len(table.names))):
            if batch.n_rows:
                found.append((table, batch.slice(0, n_rows)))
            if (n_rows := n_rows - batch.n_rows) <= 0:
                break
        if n_rows <= 0:
            break
    heads = []
    for _, group in itertools.groupby(found, lambda pair: (id(pair[0]), _types(pair[1]))):
        [table, *_], batches = zip(*group, strict=True)
        columns = {n: _joined([b.columns[n] for b in batches]) for n in batches[0].columns}
        rows = replace(batches[0], columns=columns, places=np.hstack([b.places for b in batches]))
        heads.append(HeadTable(**table.attributes(), rows=rows))
    return held, heads


def _types(batch: Batch) -> list[pa.DataType]:
    """The types of the columns. Batches of JSON Lines may differ in them, and then stay apart."""
    kinds = (cells.type for cells in batch.columns.values())
    return [STRING if kind == pa.large_binary() else kind for kind in kinds]


def _joined(parts: list[pa.Array]) -> pa.Array:
    """Concatenate arrays. If some are bytes, because they are not UTF-8, all become bytes."""
    if len({part.type for part in parts}) > 1:
        parts = [part.cast(pa.large_binary()) for part in parts]
    return pa.concat_arrays(parts)


class Parsed(NamedTuple):
    """The cells of good rows, and their batch, which now tells only where they came from."""

    cells: Cells
    batch: Batch


class ArrivalEncoder:
    """Any thread may `parse`. Only `encode` depends on the order of the rows."""

    def __init__(
        self,
        reader: Reader,
        stream: Streaming,
        recipe: Recipe,
        label: str | None,
        weight: str | None,
    ) -> None:
        self._messages, self._recipe, self._skips = reader, recipe, stream.skips
        self._labelled, self._label, self._weight = reader.labelled, label, weight
        self._unseen = Unseen()
        self._full: set[str] = set()
        self._n_strings, self._string_bytes = Counter[str](), Counter[str]()
        limits = {
            "category": reader.options.max_levels or MAX_LEVELS,
            "text": reader.options.max_words or MAX_WORDS,
        }
        self._encoder = (
            GrowingEncoder(recipe, label, weight, limits)
            if stream.grows
            else Encoder(recipe, label, weight, optional_labels=True)
        )

    def encode(self, rows: Parsed) -> Arrival:
        (cells, batch), encoder = rows, self._encoder
        self._unseen.count_lines(batch)
        where = f"{batch.origin}, {batch.unit}"
        if not isinstance(encoder, GrowingEncoder):
            return Arrival(encoder.chunk(cells, self._unseen), cells.classes, where, batch.places)
        self._require_room_for_strings()
        chunk, moves = encoder.encode_growing(cells)
        self._count_new_strings(cells)
        self._warn_of_limits(encoder)
        inputs = () if moves is None else encoder.inputs()
        return Arrival(chunk, cells.classes, where, batch.places, moves, inputs)

    def parse(self, task: tuple[Request, Piece | RowError]) -> list[Parsed | RowError]:
        request, piece = task
        if isinstance(piece, RowError):
            return [piece]
        return [event for batch in piece.batches(request) for event in self.parse_batch(batch)]

    def parse_batch(self, batch: Batch) -> list[Parsed | RowError]:
        if self._labelled:
            batch = self._with_label_and_weight(batch)
        size = self._encoder.estimated_bytes(batch)
        step = max(batch.n_rows // max(size // (2 * CHUNK_BYTES), 1), 1)
        events: list[Parsed | RowError] = []
        for start in range(0, batch.n_rows, step):
            events += self._good_rows(batch.slice(start, start + step))
            batch = replace(batch, irregular=Counter())
        return events

    def _with_label_and_weight(self, batch: Batch) -> Batch:
        """Add empty labels and weights of 1, if the table lacks those columns."""
        blanks = {self._label: pa.nulls(batch.n_rows, pa.string())}
        blanks[self._weight] = pa.array(np.ones(batch.n_rows))
        named = {name: cells for name, cells in blanks.items() if name is not None}
        return replace(batch, columns={**named, **batch.columns})

    def _good_rows(self, batch: Batch) -> list[Parsed | RowError]:
        """The good rows, and then the errors. Without `skips`, it stops at the first bad row."""
        faults: list[RowError] = []
        while batch.n_rows:
            try:
                cells = self._encoder.cells(batch)
            except RowError as error:
                faults = [*faults, error] if self._skips else [error]
                first = int(np.argmax(error.rows))
                batch = batch.where(~error.rows) if self._skips else batch.slice(0, first)
            except DataError as error:
                if not any(pa.types.is_nested(cells.type) for cells in batch.columns.values()):
                    raise
                return [*self._isolate_lists(batch, error), *faults]
            else:
                return [Parsed(cells, replace(batch, columns={}, kept={})), *faults]
        return [*faults]

    def _isolate_lists(self, batch: Batch, error: DataError) -> list[Parsed | RowError]:
        """Bisect to find the rows that have a list where a single value belongs."""
        if batch.n_rows == 1:
            return [RowError(f"{batch.origin}, {batch.unit} {batch.places[0]}: {error}")]
        half = batch.n_rows // 2
        events = self._good_rows(_without_empty_lists(batch.slice(0, half)))
        if self._skips or not any(isinstance(event, RowError) for event in events):
            events += self._good_rows(_without_empty_lists(batch.slice(half, batch.n_rows)))
        return events

    def _count_new_strings(self, cells: Cells) -> None:
        for column, own in zip(self._recipe.inputs, cells.inputs, strict=True):
            if column.has_strings and len(own.unknown):
                places = own.places[own.unknown]
                new = np.unique(own.codes[places >= self._n_strings[column.name]])
                self._string_bytes[column.name] += own.distinct.take(new).nbytes
                self._n_strings[column.name] = max(self._n_strings[column.name], places.max() + 1)

    def _require_room_for_strings(self) -> None:
        if _STRING_COPIES * self._string_bytes.total() > model_allowance():
            name = self._string_bytes.most_common(1)[0][0]
            raise BudgetError(
                f"The new levels or words of column {name!r} have outgrown the memory budget. Use "
                f"{with_option_names('--hash-bits')}, or raise {with_option_names('--memory')}."
            )

    def _warn_of_limits(self, encoder: GrowingEncoder) -> None:
        for column in encoder.full:
            if column.name not in self._full:
                self._full.add(column.name)
                noun = "word" if column.role == "text" else "level"
                self._messages.warnings.append(
                    f"Column {column.name!r} has reached its limit of {noun}s, and new ones are "
                    f"not learnt. For more, raise {with_option_names(f'--max-{noun}s')} or use "
                    f"{with_option_names('--hash-bits')}."
                )

    def grown_columns(self, first: Columns, means: Array) -> tuple[Columns, Array]:
        assert isinstance(self._encoder, GrowingEncoder) and first.recipe is not None
        recipe = self._encoder.recipe(Recipe.from_json(first.recipe.to_json()), means)
        return columns_of(recipe), self._encoder.positions()

    def report_counts(self) -> None:
        report_counts(self._unseen, self._recipe, self._messages)


def _without_empty_lists(batch: Batch) -> Batch:
    """A column with no value has no type of its own."""
    blank = pa.nulls(batch.n_rows, STRING)
    columns = {n: blank if c.null_count == len(c) else c for n, c in batch.columns.items()}
    return replace(batch, columns=columns)
