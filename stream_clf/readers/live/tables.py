"""Tables as a live source."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from stream_clf.chunk import CHUNK_BYTES
from stream_clf.data.columns import Columns
from stream_clf.data.labels.classes import union
from stream_clf.data.labels.spelling import label_type
from stream_clf.errors import RowError
from stream_clf.features.encoding.batch import Batch
from stream_clf.features.encoding.encoder import Cells, Encoder, Unseen
from stream_clf.features.encoding.growing import GrowingEncoder
from stream_clf.features.encoding.labels import first_label_type
from stream_clf.features.encoding.recipe import Recipe, columns_of
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.readers.live.base import FIRST_ROWS, Arrival, Event, Source, parsed_ahead
from stream_clf.readers.live.heads import HeadReader, HeadTable, read_heads
from stream_clf.readers.table import planning
from stream_clf.readers.table.base import Request, Table
from stream_clf.readers.table.learning import MAX_WORDS
from stream_clf.readers.table.messages import report_match, report_rows, unseen_warnings
from stream_clf.readers.table.names import ColumnFinder

MAX_LEVELS = 100_000  # of a category that grows, unless the options say otherwise


@dataclass(kw_only=True)
class TableSource(Source):
    """`tables` takes a recipe and the names to expect, as `TableReader.open_tables` does.

    Among the pieces of these tables may be the errors of bad lines, and None for idle input.
    """

    tables: Callable[[Recipe | None, list[str]], Iterator[Table]]
    _unseen: Unseen = field(default_factory=Unseen)
    _irregular: Counter[tuple[str, str]] = field(default_factory=Counter)

    def begin(self) -> None:
        known = None if self.like is None else planning.recipe_of(self.like, self.options)
        tables = self.tables(known, planning.expected_names(self.options, known))
        # The next table may be long in coming, so a None follows each.
        pieces = ((t, piece) for t in tables for piece in itertools.chain(t.pieces(), [None]))
        held, heads = read_heads(pieces, FIRST_ROWS if known is None else 1, self.skips)
        if not heads:
            raise self.no_rows(piece for _, piece in held)
        self._pieces: Iterator[tuple[Any, Any]] = itertools.chain(held, pieces)
        self._recipe = recipe = self._settled(heads)
        if recipe.multilabel and self.labelled:
            raise self.several_labels()
        request, label, weight = self._request(heads[0].table)
        self._label, self._weight = label or recipe.label, weight or recipe.weight
        head = heads[0].head(request)
        if label is not None and recipe.label_type is None:
            recipe = replace(recipe, label_type=first_label_type(head, label, recipe.spelling()))
        recipe = replace(recipe, time=None, group=None)  # a stream is never split
        self.grows &= self.columns.recipe is not None
        self.sparse = self.grows or recipe.sparse
        limits = {
            "category": self.options.max_levels or MAX_LEVELS,
            "text": self.options.max_words or MAX_WORDS,
        }
        names = (self._label, self._weight) if self.labelled else (None, None)
        self._encoder = (
            GrowingEncoder(recipe, *names, limits)
            if self.grows
            else Encoder(recipe, *names, optional_labels=True)
        )
        if known is None:
            events = (
                event for own in heads for event in self._parse((self._request(own.table)[0], own))
            )
            found = (event[0].classes for event in events if isinstance(event, tuple))
            self.first_classes = union(classes for classes in found if classes is not None)

    def _settled(self, heads: list[HeadTable]) -> Recipe:
        """The recipe of the first rows. Bad rows are left out here, and reported by `events`."""
        while True:
            reader = HeadReader("csv", [], self.options, self.like, labelled=self.labelled)
            reader.heads, reader.grows = heads, self.grows
            try:
                recipe = reader.settle_recipe()
            except RowError as error:
                n_before = sum(head.rows.n_rows for head in heads)
                at_fault = (h for h in heads if h.origin == error.origin)
                head = next((h for h in at_fault if h.rows.n_rows == len(error.rows)), None)
                if head is None or n_before == error.rows.sum():
                    raise
                head.rows = head.rows.where(~error.rows)
                continue
            self.columns = reader.columns
            texts = [label for label in self.declared or () if isinstance(label, str)]
            if (
                self.like is None
                and recipe.label
                and label_type(texts, False) == "text" != recipe.label_type != "boolean"
            ):
                self.columns = columns_of(recipe := replace(recipe, label_type="text"))
            self.notes += reader.notes
            self.warnings += reader.warnings
            return recipe

    def _request(self, table: Table) -> tuple[Request, str | None, str | None]:
        by_position = self.like is None and not table.named
        options = self.options
        if (
            options.label == self._recipe.label is not None
            and ColumnFinder(table).find(str(options.label)) is None
            and table.named
        ):
            options = replace(options, label=None, weight=None)  # its rows have no labels yet
        request, label, weight = planning.request_for(
            table, self._recipe, options, self.labelled, by_position
        )
        return replace(request, missing=self._recipe.missing), label, weight

    def events(self) -> Iterator[Event]:
        full: set[str] = set()
        for event in parsed_ahead(self._parse, self._requested()):
            if not isinstance(event, tuple):
                yield event
                continue
            (cells, batch), encoder = event, self._encoder
            self._irregular.update({(batch.origin, k): n for k, n in batch.irregular.items()})
            known = cells.classes, f"{batch.origin}, {batch.unit}", batch.places
            if not isinstance(encoder, GrowingEncoder):
                yield Arrival(encoder.chunk(cells, self._unseen), *known)
                continue
            chunk, moves = encoder.encode_growing(cells)
            self._warn_of_limits(encoder, full)
            yield Arrival(chunk, *known, moves, () if moves is None else encoder.inputs())

    def _requested(self) -> Iterator[tuple[Request, Any] | None]:
        table, request, reported = None, Request({}), set[tuple[str, ...]]()
        for own, piece in self._pieces:
            if own is None:
                raise piece
            if own is not table:
                request, label, _ = self._request(table := own)
                if (names := tuple(own.names)) not in reported:
                    reported.add(names)
                    self._report_table(own, request, label)
            yield None if piece is None else (request, piece)

    def _report_table(self, table: Table, request: Request, label: str | None) -> None:
        if self.like is not None:
            report_match(table, self._recipe, request, self)
        if self.labelled and label is None:
            self.warnings.append(f"{table.origin} has no label column, so no such row is learnt.")

    def _parse(self, task: tuple[Request, Any]) -> list[tuple[Cells, Batch] | RowError]:
        request, piece = task
        if isinstance(piece, RowError):
            return [piece]
        events: list[tuple[Cells, Batch] | RowError] = []
        for batch in piece.batches(request):
            if self.labelled:
                batch = self._with_label_and_weight(batch)
            size = self._encoder.estimated_bytes(batch)
            step = max(batch.n_rows // max(size // (2 * CHUNK_BYTES), 1), 1)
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

    def _good_rows(self, batch: Batch) -> list[tuple[Cells, Batch] | RowError]:
        """The good rows, and then the errors. Without `skips`, it stops at the first bad row."""
        faults: list[RowError] = []
        while batch.n_rows:
            try:
                cells = self._encoder.cells(batch)
            except RowError as error:
                faults = [*faults, error] if self.skips else [error]
                first = int(np.argmax(error.rows))
                batch = batch.where(~error.rows) if self.skips else batch.slice(0, first)
            else:
                return [(cells, replace(batch, columns={}, kept={})), *faults]
        return [*faults]

    def _warn_of_limits(self, encoder: GrowingEncoder, full: set[str]) -> None:
        for column in encoder.full:
            if column.name not in full:
                full.add(column.name)
                noun = "word" if column.role == "text" else "level"
                self.warnings.append(
                    f"Column {column.name!r} has reached its limit of {noun}s, and new ones are "
                    f"not learnt. For more, raise {with_option_names(f'--max-{noun}s')} or use "
                    f"{with_option_names('--hash-bits')}."
                )

    def current_columns(self, means: Array) -> tuple[Columns, Array]:
        if not isinstance(self._encoder, GrowingEncoder):
            return super().current_columns(means)
        recipe = self._encoder.recipe(Recipe.from_json(self.columns.recipe or {}), means)
        return columns_of(recipe), self._encoder.positions()

    def finish(self) -> None:
        report_rows(self._irregular, self)
        self.warnings += unseen_warnings(self._unseen, self._recipe)
