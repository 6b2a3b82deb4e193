"""Tables that arrive. The first rows give a recipe, bad rows are set apart, and levels grow."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from stream_clf.chunk import CHUNK_BYTES
from stream_clf.data.labels.classes import label_type, union
from stream_clf.data.schema import Columns
from stream_clf.engine.budget import model_allowance
from stream_clf.errors import BudgetError, DataError, RowError
from stream_clf.features.encoding.batch import STRING, Batch
from stream_clf.features.encoding.encoder import Cells, Encoder
from stream_clf.features.encoding.growing import GrowingEncoder
from stream_clf.features.encoding.kinds.base import Unseen
from stream_clf.features.encoding.labels import first_label_type, is_slip
from stream_clf.features.encoding.recipe import Recipe, columns_of
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.readers.base import FIRST_ROWS, Arrival, Arrivals, Reader, Streaming, parse_ahead
from stream_clf.readers.table.base import Found, Piece, Request, Table, concatenate, report_counts
from stream_clf.readers.table.learning import MAX_WORDS
from stream_clf.readers.table.planning import ColumnFinder, Plan, plan_table, report_match

MAX_LEVELS = 100_000  # of a category that grows, unless the options say otherwise
_STRING_COPIES = 8  # that saving makes of each level: in the recipe, the names and their JSON


Pieces: TypeAlias = Iterable[tuple[Table, Found]]


def table_arrivals(
    reader: Reader,
    stream: Streaming,
    tables: Iterable[Table],
    known: Recipe | None,
    settle: Callable[[list[Table]], Recipe],
) -> Arrivals:
    """`settle` gives the recipe of the first rows, and sets the reader's columns."""
    # The next table may be long in coming, so a None follows each.
    pieces = ((t, piece) for t in tables for piece in itertools.chain(t.pieces(), [None]))
    heads, all_pieces = _read_heads(pieces, FIRST_ROWS if known is None else 1, stream)
    recipe = _settle_on_good_rows(reader, heads, settle)
    if recipe.multilabel and reader.labelled:
        raise stream.several_labels_error()
    texts = [label for label in stream.declared or () if isinstance(label, str)]
    declares_text = label_type(texts, False) == "text"
    if known is None and declares_text and recipe.label_type not in (None, "text", "boolean"):
        recipe = replace(recipe, label_type="text")
        reader.columns = columns_of(recipe)
    stream.grows &= reader.columns.recipe is not None
    encoder = ArrivalEncoder(reader, stream, recipe, heads[0].table)
    classes = encoder.first_classes([head.table for head in heads] if known is None else [])
    events = (
        encoder.encode(event) if isinstance(event, Parsed) else event
        for event in parse_ahead(encoder.parse, encoder.tasks(all_pieces))
    )
    sparse = stream.grows or recipe.sparse
    return Arrivals(events, sparse, classes, (), encoder.grown_columns, encoder.report_counts)


class _Head(NamedTuple):
    """The first rows of a table, with all its columns."""

    whole: Table
    rows: Batch

    @property
    def table(self) -> Table:
        return replace(self.whole, read_head=self._select)

    def _select(self, request: Request) -> Iterator[Batch]:
        rows = self.rows
        arrays = [rows.columns[str(position)] for position in request.positions]
        yield request.batch(arrays, rows.origin, rows.unit, rows.places, rows.decimal)


def _read_heads(pieces: Pieces, n_rows: int, stream: Streaming) -> tuple[list[_Head], Pieces]:
    """The first `n_rows` rows, and all the pieces again."""
    held, found, failures = list[tuple[Table, Found]](), list[_Head](), list[Exception]()
    try:
        for table, piece in pieces:
            held += [] if piece is None else [(table, piece)]
            request = Request.of_all(len(table.names))
            for batch in piece.batches(request) if isinstance(piece, Piece) else ():
                found += [_Head(table, batch.slice(0, n_rows))] if batch.n_rows else []
                n_rows -= batch.n_rows
                if n_rows <= 0:
                    break
            if n_rows <= 0 or (isinstance(piece, RowError) and not stream.skips):
                break
    except Exception as error:  # it is raised after the rows before it have been learnt
        failures.append(error)
    if not found:
        raise stream.no_rows_error([*(piece for _, piece in held), *failures])

    def layout(head: _Head) -> object:
        """Batches of JSON Lines may differ in their types, and then stay apart."""
        kinds = (cells.type for cells in head.rows.columns.values())
        return id(head.whole), [STRING if kind == pa.large_binary() else kind for kind in kinds]

    def all_pieces() -> Pieces:
        yield from held
        if failures:
            raise failures[0]
        yield from pieces

    runs = (list(run) for _, run in itertools.groupby(found, layout))
    return [_Head(run[0].whole, concatenate([h.rows for h in run])) for run in runs], all_pieces()


def _settle_on_good_rows(
    reader: Reader, heads: list[_Head], settle: Callable[[list[Table]], Recipe]
) -> Recipe:
    """Bad rows are taken out of the `heads` here, and are reported later as events."""
    n_notes, n_warnings = len(reader.notes), len(reader.warnings)
    while True:
        try:
            return settle([head.table for head in heads])
        except RowError as error:
            places = [(head.whole.origin, head.rows.n_rows) for head in heads]
            place = error.origin, len(error.rows)
            if place not in places or sum(n for _, n in places) == error.rows.sum():
                raise
            at = places.index(place)
            heads[at] = heads[at]._replace(rows=heads[at].rows.where(~error.rows))
            del reader.notes[n_notes:], reader.warnings[n_warnings:]


class Parsed(NamedTuple):
    """The cells of good rows, and their batch, which now tells only where they came from."""

    cells: Cells
    batch: Batch


class ArrivalEncoder:
    """Any thread may `parse`. Only `encode` depends on the order of the rows."""

    def __init__(self, reader: Reader, stream: Streaming, recipe: Recipe, first: Table) -> None:
        self._reader, self._recipe, self._stream = reader, recipe, stream
        request, label, weight = self.plan(first)
        recipe = replace(recipe, time=None, group=None)  # a stream is never split
        if label is not None and recipe.label_type is None:
            kind = first_label_type(first.head(request), label, recipe.spelling())
            recipe = replace(recipe, label_type=kind)
        self._label = label = label or recipe.label if reader.labelled else None
        self._weight = weight = weight or recipe.weight if reader.labelled else None
        self._unseen = Unseen()
        self._full: set[str] = set()
        limits = {
            "max_levels": reader.options.max_levels or MAX_LEVELS,
            "max_words": reader.options.max_words or MAX_WORDS,
        }
        self._encoder = (
            GrowingEncoder(recipe, label, weight, limits)
            if stream.grows
            else Encoder(recipe, label, weight, optional_labels=True)
        )

    def plan(self, table: Table) -> Plan:
        reader, label = self._reader, self._recipe.label
        options, by_position = reader.options, reader.like is None and not table.named
        if (
            table.named
            and label
            and options.label == label
            and ColumnFinder(table).find(label) is None
        ):
            options = replace(options, label=None, weight=None)  # its rows have no labels yet
        return plan_table(table, self._recipe, options, reader.labelled, by_position)

    def first_classes(self, tables: list[Table]) -> Array:
        """Those of the first rows. A label that seems cut off is left to be refused in its turn."""
        labels, are_cut = [], []
        for table in tables:
            for rows in self.parse_batch(table.head(self.plan(table).request)):
                if isinstance(rows, Parsed) and rows.cells.classes is not None:
                    targets, places = rows.cells.chunk.labels, rows.batch.places
                    labels.append(rows.cells.classes[targets[targets >= 0]])
                    are_cut.append(self._stream.may_be_cut(rows.batch.origin, places[targets >= 0]))
        certain = union(own[~cut] for own, cut in zip(labels, are_cut, strict=True))
        found, names = union(labels), certain.astype(str).tolist()
        is_kept = [own in names or not is_slip(own, names, True) for own in found.astype(str)]
        return np.compress(is_kept, found)

    def tasks(self, pieces: Pieces) -> Iterator[tuple[Request, Piece | RowError] | None]:
        """Each piece with what to read of it. New columns are reported once."""
        reader, last, names, layouts = self._reader, None, set[str](), set[tuple[bool, bool]]()
        for table, piece in pieces:
            if table is not last:
                request, label, _ = self.plan(table)
                layout = table.named, label is None
                if layout not in layouts or not names.issuperset(table.names):
                    if reader.like is not None or last is not None:
                        report_match(table, self._recipe, request, reader, reader.labelled, names)
                    if reader.labelled and label is None:
                        reader.warnings.append(
                            f"{table.origin} has no label column, so no such row is learnt."
                        )
                    names.update(table.names)
                    layouts.add(layout)
                last = table
            yield None if piece is None else (request, piece)

    def encode(self, rows: Parsed) -> Arrival:
        (cells, batch), encoder = rows, self._encoder
        self._unseen.count_lines(batch)
        where = batch.origin, batch.unit, batch.places
        if not isinstance(encoder, GrowingEncoder):
            return Arrival(encoder.chunk(cells, self._unseen), cells.classes, *where)
        _require_room_for_strings(encoder)
        chunk, moves = encoder.encode_growing(cells)
        self._warn_of_limits(encoder)
        inputs = () if moves is None else encoder.inputs()
        return Arrival(chunk, cells.classes, *where, moves, inputs)

    def parse(self, task: tuple[Request, Piece | RowError]) -> list[Parsed | RowError]:
        request, piece = task
        if isinstance(piece, RowError):
            return [piece]
        return [event for batch in piece.batches(request) for event in self.parse_batch(batch)]

    def parse_batch(self, batch: Batch) -> list[Parsed | RowError]:
        if self._reader.labelled:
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
                faults = [*faults, error] if self._stream.skips else [error]
                first = int(np.argmax(error.rows))
                batch = batch.where(~error.rows) if self._stream.skips else batch.slice(0, first)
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
        if self._stream.skips or not any(isinstance(event, RowError) for event in events):
            events += self._good_rows(_without_empty_lists(batch.slice(half, batch.n_rows)))
        return events

    def _warn_of_limits(self, encoder: GrowingEncoder) -> None:
        for column in encoder.full:
            if column.name not in self._full:
                self._full.add(column.name)
                nouns = column.limit_option.removeprefix("max_")
                self._reader.warnings.append(
                    f"Column {column.name!r} has reached its limit of {nouns}, and new ones are "
                    f"not learnt. For more, raise {with_option_names(f'--max-{nouns}')} or use "
                    f"{with_option_names('--hash-bits')}."
                )

    def grown_columns(self, means: Array) -> tuple[Columns, Array]:
        first = self._reader.columns
        assert isinstance(self._encoder, GrowingEncoder) and first.recipe is not None
        recipe = self._encoder.recipe(Recipe.from_json(first.recipe.to_json()), means)
        return columns_of(recipe), self._encoder.positions()

    def report_counts(self) -> None:
        report_counts(self._unseen, self._recipe, self._reader)


def _require_room_for_strings(encoder: GrowingEncoder) -> None:
    new_bytes = Counter({name: known.new_bytes for name, known in encoder.known.items()})
    if _STRING_COPIES * new_bytes.total() > model_allowance():
        name = new_bytes.most_common(1)[0][0]
        raise BudgetError(
            f"The new levels or words of column {name!r} have outgrown the memory budget. Use "
            f"{with_option_names('--hash-bits')}, or raise {with_option_names('--memory')}."
        )


def _without_empty_lists(batch: Batch) -> Batch:
    """A column with no value has no type of its own."""
    blank = pa.nulls(batch.n_rows, STRING)
    columns = {n: blank if c.null_count == len(c) else c for n, c in batch.columns.items()}
    return replace(batch, columns=columns)
