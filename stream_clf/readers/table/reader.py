"""Tables to chunks: a pass that learns the recipe, unless there is one, and a pass that encodes."""

import functools
import itertools
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import pyarrow.compute as pc

from stream_clf.chunk import CHUNK_BYTES, checked
from stream_clf.data.columns import Columns
from stream_clf.data.labels.classes import listed, union
from stream_clf.data.labels.spelling import LabelParser, combined_map, label_type
from stream_clf.engine.mapping import map_in_order
from stream_clf.engine.progress import progress_bar
from stream_clf.errors import DataError, RowError
from stream_clf.features.encoding.batch import Batch, is_list
from stream_clf.features.encoding.encoder import Encoder, Unseen
from stream_clf.features.encoding.labels import first_label_type, labelled_rows
from stream_clf.features.encoding.learning.passes import Profile, Profiler
from stream_clf.features.encoding.recipe import Recipe, columns_of, sources_of
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.readers.base import FIRST_ROWS, Arrivals, Consumer, Reader, Streaming, parse_ahead
from stream_clf.readers.table import planning
from stream_clf.readers.table.arriving import ArrivalEncoder, HeadTable, Parsed, read_heads
from stream_clf.readers.table.base import Piece, Request, Table, report_counts
from stream_clf.readers.table.learning import is_multilabel, learnt_recipe
from stream_clf.readers.table.partitions import Partitions
from stream_clf.readers.table.planning import ColumnFinder, missing_markers, report_match
from stream_clf.readers.table.text import gather_pieces

T = TypeVar("T")
Task: TypeAlias = Callable[[Iterable[Batch]], T]

_TASK_BYTES = 100 * 2**20


class TableReader(Reader):
    """A format of tables is a subclass that implements `open_tables`."""

    tables: list[Table]
    stream: Streaming | None = None  # if more rows will follow those in `tables`

    @abstractmethod
    def open_tables(self, recipe: Recipe | None, names: list[str]) -> Sequence[Table | None]:
        """A table for each file, or None if it is empty. `names` are columns that are expected."""

    def partitioned_tables(self, recipe: Recipe | None, names: list[str]) -> Sequence[Table | None]:
        """The tables of `open_tables`, with the columns that their folders give."""
        tables = self.open_tables(recipe, names)
        if not any(file.partitions for file in self.files):
            return tables
        partitions = Partitions(self.files, self.options, recipe)
        return [t and partitions.added(t, f) for t, f in zip(tables, self.files, strict=True)]

    @property
    def divisor(self) -> None:
        """None, as the encoder divides: that applies to a table's numbers but not its counts."""

    def map(self, consume: Consumer[T]) -> Generator[T]:
        yield from self._encode(self.settle_recipe(), consume)

    def settle_recipe(self) -> Recipe:
        """Open the tables, and set `columns`. The recipe has this read's ways of spelling."""
        known = self._known_recipe()
        self._open(self.partitioned_tables(known, planning.expected_names(self.options, known)))
        return self._settle(known)

    def _known_recipe(self) -> Recipe | None:
        return None if self.like is None else planning.recipe_of(self.like, self.options)

    def _settle(self, known: Recipe | None) -> Recipe:
        like, recipe = (
            self.like,
            known or learnt_recipe(self, self.tables, self.profile, self.stream),
        )
        if like is not None and like.recipe is None:
            self.columns = replace(like, multilabel=False)
        else:
            self.columns = columns_of(recipe, None if like is None else like.recipe)
        return replace(
            recipe,
            missing=missing_markers(self.options, recipe),
            label_map=combined_map(recipe.label_map, self.options.label_map),
            date_order=self.options.date_order or recipe.date_order,
        )

    def map_pieces(
        self, task: Task[T], requests: Sequence[Request], name: str
    ) -> Generator[tuple[int, T]]:
        """The cost of each piece of each table, and the task's result for it, in order."""
        if self.stream:  # its first rows are in memory
            heads = zip(self.tables, requests, strict=True)
            return ((0, task([table.head(request)])) for table, request in heads)
        tables = zip(self.tables, requests, strict=True)
        pieces = gather_pieces(tables, share=self.options.chunk_rows is None)
        return map_in_order(functools.partial(_read, task), pieces, name, _TASK_BYTES)

    def _pass(
        self,
        task: Task[T],
        requests: Sequence[Request],
        name: str,
        label: str | None,
        spelling: LabelParser,
    ) -> Generator[T]:
        if label is not None and self.options.skip_unlabelled:
            task = functools.partial(_labelled_only, task, label, spelling)
        costs = [table.cost for table in self.tables]
        with (
            progress_bar(name, None if None in costs else sum(filter(None, costs))) as advance,
            closing(self.map_pieces(task, requests, name)) as results,
        ):
            for cost, result in results:
                advance(cost)
                yield result

    def _open(self, opened: Sequence[Table | None]) -> None:
        self.tables = [table for table in opened if table is not None]
        if empty := [f.name for f, table in zip(self.files, opened, strict=False) if not table]:
            if not self.tables:
                raise DataError(f"{empty[0]} is empty. Check the step that wrote it.")
            self.warnings.append(f"These files are empty: {listed(empty)}.")
        self.notes += [note for table in self.tables[:3] for note in table.notes]
        self.warnings += [warning for table in self.tables for warning in table.warnings]

    def _no_rows(self) -> DataError:
        first = self.tables[0]
        if self.options.skip_unlabelled:
            return DataError(
                f"No row of {first.origin} has a label. Check {with_option_names('--label')}."
            )
        header = ", only a header" if first.delimiter and first.named else ""
        return DataError(f"{first.origin} has no rows{header}. Check the step that made it.")

    def profile(
        self,
        places: Sequence[dict[str, int]],
        crosses: dict[str, list[str]],
        label: str | None,
        profiler: Profiler,
    ) -> Profile:
        """One pass over all rows. `places` has the positions of the columns in each table."""
        crosses = {name: pair for name, pair in crosses.items() if name in profiler.drafts}
        names = [*sources_of(profiler.drafts, crosses), *filter(None, [label])]
        if not names:
            return Profile()
        numbers, missing = profiler.numbers, profiler.spelling.missing
        request = Request({}, missing=missing, crosses=crosses, decimal=self.options.decimal)
        requests = []
        for table, positions in zip(self.tables, places, strict=True):
            columns = {name: positions[name] for name in names}
            numeric = planning.plain_numbers(table, numbers)
            requests.append(replace(request, columns=columns, numeric=numeric))
        with closing(
            self._pass(profiler, requests, "profile", label, profiler.spelling)
        ) as profiles:
            whole = profiler.combine(profiles)
        if not whole.n_rows:
            raise self._no_rows()
        return whole

    def _encode(self, recipe: Recipe, consume: Consumer[T]) -> Generator[T]:
        requests, label, weight = self._requests(recipe)
        if label is not None and self.like is not None:
            head = self.tables[0].head(Request({label: requests[0].columns[label]}))
            asked_for = self.options.label is not None or self.options.skip_unlabelled
            if head.n_rows and not asked_for and _is_blank(head, label):
                self.warnings.append(f"The label column {label!r} begins empty, and is not read.")
                label = None
            elif recipe.label_type is None:
                recipe = replace(
                    recipe,
                    multilabel=is_multilabel(head, label, self.options),
                    label_separator=self.options.label_separator,
                )
                kind = first_label_type(head, label, recipe.spelling())
                recipe = replace(recipe, label_type=kind)
        self.columns = replace(self.columns, multilabel=recipe.multilabel and label is not None)
        if not self._can_split(recipe, requests, label):
            recipe = replace(recipe, time=None, group=None)
        encoder, whole_batches = Encoder(recipe, label, weight), self.options.chunk_rows is not None
        task = functools.partial(_encode_batches, encoder, consume, whole_batches)
        requests = [replace(request, missing=recipe.missing) for request in requests]
        unseen, n_chunks = Unseen(), 0
        with closing(self._pass(task, requests, "convert", label, recipe.spelling())) as finished:
            for results, more_unseen in finished:
                unseen.update(more_unseen)
                n_chunks += len(results)
                yield from results
        if not n_chunks:
            raise self._no_rows()
        if self.like is None:  # the pooled levels of training are no surprise
            unseen = Unseen(irregular=unseen.irregular)
        report_counts(unseen, recipe, self)

    def _can_split(self, recipe: Recipe, requests: Sequence[Request], label: str | None) -> bool:
        """Whether the time and the group are read. Rows to predict or judge need neither."""
        if not self.labelled or (label is None and recipe.label is not None):
            return False
        return all(name in request.columns for request in requests for name in recipe.split_by)

    def _requests(self, recipe: Recipe) -> tuple[list[Request], str | None, str | None]:
        """What to read from each table, and the names of the label and the weight in all."""
        first, training = self.tables[0], self.like is None
        plans = [
            planning.request_for(table, recipe, self.options, self.labelled, training)
            for table in self.tables
        ]
        _, label, weight = plans[0]
        for table, (request, *own) in zip(self.tables, plans, strict=True):
            if own != [label, weight]:
                raise DataError(
                    f"Only one of {first.origin} and {table.origin} has the "
                    f"{'label' if own[0] != label else 'weight'} column. Read them one at a time."
                )
            if not training or table is not first:
                report_match(table, recipe, request, self, training)
        return [request for request, _, _ in plans], label, weight

    def arriving_tables(
        self, stream: Streaming, recipe: Recipe | None, names: list[str]
    ) -> Iterator[Table]:
        """The tables of a stream. A format of lines yields them as `stream.texts` arrive."""
        return filter(None, self.partitioned_tables(recipe, names))

    def arrivals(self, stream: Streaming) -> Arrivals:
        self.stream, known = stream, self._known_recipe()
        tables = self.arriving_tables(stream, known, planning.expected_names(self.options, known))
        # The next table may be long in coming, so a None follows each.
        pieces = ((t, piece) for t in tables for piece in itertools.chain(t.pieces(), [None]))
        held, heads = read_heads(pieces, FIRST_ROWS if known is None else 1, stream.skips)
        if not heads:
            raise stream.no_rows_error(piece for _, piece in held)
        recipe = self._settle_on_heads(known, heads)
        if recipe.multilabel and self.labelled:
            raise stream.several_labels_error()
        texts = [label for label in stream.declared or () if isinstance(label, str)]
        declares_text = label_type(texts, False) == "text"
        if known is None and declares_text and recipe.label_type not in (None, "text", "boolean"):
            recipe = replace(recipe, label_type="text")
            self.columns = columns_of(recipe)
        request, label, weight = self._arriving_request(heads[0], recipe)
        typed = replace(recipe, time=None, group=None)  # a stream is never split
        if label is not None and recipe.label_type is None:
            kind = first_label_type(heads[0].head(request), label, recipe.spelling())
            typed = replace(typed, label_type=kind)
        label = label or recipe.label if self.labelled else None
        weight = weight or recipe.weight if self.labelled else None
        stream.grows &= self.columns.recipe is not None
        self._arriving = encoder = ArrivalEncoder(self, stream, typed, label, weight)
        first_classes = []
        for head in heads if known is None else ():
            for rows in encoder.parse_batch(head.head(self._arriving_request(head, recipe)[0])):
                if isinstance(rows, Parsed) and rows.cells.classes is not None:
                    first_classes.append(rows.cells.classes)
        tasks = self._arriving_tasks(itertools.chain(held, pieces), recipe)
        events = (
            encoder.encode(event) if isinstance(event, Parsed) else event
            for event in parse_ahead(encoder.parse, tasks)
        )
        return Arrivals(events, stream.grows or recipe.sparse, union(first_classes))

    def _settle_on_heads(self, known: Recipe | None, heads: list[HeadTable]) -> Recipe:
        """The recipe of the first rows. Bad ones are left out here, and reported as events."""
        self._open(heads)
        n_notes, n_warnings = len(self.notes), len(self.warnings)
        while True:
            try:
                return self._settle(known)
            except RowError as error:
                at_fault = (h for h in heads if h.origin == error.origin)
                head = next((h for h in at_fault if h.rows.n_rows == len(error.rows)), None)
                if head is None or sum(h.rows.n_rows for h in heads) == error.rows.sum():
                    raise
                head.rows = head.rows.where(~error.rows)
                del self.notes[n_notes:], self.warnings[n_warnings:]

    def _arriving_request(
        self, table: Table, recipe: Recipe
    ) -> tuple[Request, str | None, str | None]:
        options, by_position = self.options, self.like is None and not table.named
        named_label = table.named and recipe.label is not None and options.label == recipe.label
        if named_label and ColumnFinder(table).find(str(options.label)) is None:
            options = replace(options, label=None, weight=None)  # its rows have no labels yet
        request, label, weight = planning.request_for(
            table, recipe, options, self.labelled, by_position
        )
        return replace(request, missing=recipe.missing), label, weight

    def _arriving_tasks(
        self, pieces: Iterator[tuple[Table | None, Any]], recipe: Recipe
    ) -> Iterator[tuple[Request, Piece | RowError] | None]:
        """Each piece with what to read of it. New columns are reported once."""
        last, request, reported = None, Request({}), set[tuple[str, ...]]()
        for table, piece in pieces:
            if table is None:
                raise piece
            if table is not last:
                request, label, _ = self._arriving_request(table, recipe)
                if tuple(table.names) not in reported:
                    if self.like is not None or last is not None:
                        report_match(table, recipe, request, self, training=self.like is None)
                    if self.labelled and label is None:
                        self.warnings.append(
                            f"{table.origin} has no label column, so no such row is learnt."
                        )
                    reported.add(tuple(table.names))
                last = table
            yield None if piece is None else (request, piece)

    def current_columns(self, means: Array) -> tuple[Columns, Array]:
        return self._arriving.grown_columns(self.columns, means)

    def report_counts(self) -> None:
        self._arriving.report_counts()


def _read(task: Task[T], item: tuple[Request, Piece]) -> tuple[int, T]:
    request, piece = item
    return piece.cost, task(piece.batches(request))


def _labelled_only(task: Task[T], label: str, spelling: LabelParser, batches: Iterable[Batch]) -> T:
    return task(labelled_rows(batches, label, spelling))


def _encode_batches(
    encoder: Encoder, consume: Consumer[T], whole_batches: bool, batches: Iterable[Batch]
) -> tuple[list[T], Unseen]:
    """The consumer's results, and what was not as the recipe expects."""
    results, unseen = [], Unseen()
    for batch in batches:
        unseen.count_lines(batch)
        if not batch.n_rows:
            continue
        size = 0 if whole_batches else encoder.estimated_bytes(batch)
        step = -(-batch.n_rows // max(round(size / CHUNK_BYTES), 1))
        for start in range(0, batch.n_rows, step):
            rows = batch if step == batch.n_rows else batch.slice(start, start + step)
            chunk, classes = encoder.encode(rows, unseen)
            results.append(consume(checked(chunk, batch.origin), classes))
    return results, unseen


def _is_blank(head: Batch, name: str) -> bool:
    if is_list((cells := head.columns[name]).type):
        return bool(cells.null_count == len(cells))
    return bool(pc.all(pc.equal(head.spellings(name)[0], "")).as_py())
