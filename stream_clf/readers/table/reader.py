"""Tables to chunks: a pass that learns the recipe, unless there is one, and a pass that encodes."""

import functools
import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

import numpy as np
import pyarrow.compute as pc

from stream_clf.chunk import CHUNK_BYTES, checked
from stream_clf.data.labels.classes import LabelParser, combined_map, listed
from stream_clf.engine.mapping import fit_block_bytes, map_in_order
from stream_clf.engine.progress import progress_bar
from stream_clf.errors import DataError, RowError
from stream_clf.features.encoding.batch import Batch, is_list
from stream_clf.features.encoding.encoder import Encoder
from stream_clf.features.encoding.kinds.base import Unseen
from stream_clf.features.encoding.labels import first_label_type, labelled_rows
from stream_clf.features.encoding.recipe import Recipe, columns_of, sources_of
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.readers.base import Arrivals, Consumer, Reader, Streaming
from stream_clf.readers.blocks import group_small
from stream_clf.readers.registry import varying_keys
from stream_clf.readers.table import planning
from stream_clf.readers.table.arriving import table_arrivals
from stream_clf.readers.table.base import (
    Piece,
    Request,
    Table,
    concatenate,
    folded,
    report_counts,
    with_partitions,
)
from stream_clf.readers.table.learning import Profile, Profiler, is_multilabel, learnt_recipe
from stream_clf.readers.table.planning import missing_markers, report_match
from stream_clf.wording import first_of

T = TypeVar("T")
Task: TypeAlias = Callable[[Iterable[Batch]], T]

TASK_BYTES = 100 * 2**20
_SHARED_BYTES = 2**20  # of a batch of small files


class TableReader(Reader):
    """A format of tables is a subclass that implements `open_tables`."""

    tables: list[Table]

    @abstractmethod
    def open_tables(self, recipe: Recipe | None) -> Sequence[Table | None]:
        """A table for each file, or None if it is empty."""

    def arriving_tables(self, stream: Streaming, recipe: Recipe | None) -> Iterator[Table]:
        """The tables of a stream. A format of lines yields them as `stream.texts` arrive."""
        return filter(None, self._partitioned_tables(recipe))

    def partition_keys(self, recipe: Recipe | None) -> list[str]:
        """A `key=value` folder gives a column if it is wanted, or varies and the recipe is new."""
        keys = dict.fromkeys(key for file in self.files for key in file.partitions)
        wanted = planning.wanted_columns(self.options, recipe) if keys else set()
        varying = varying_keys(self.files) if keys and recipe is None else []
        return [key for key in keys if key in varying or folded(key) in wanted]

    def _partitioned_tables(self, recipe: Recipe | None) -> Sequence[Table | None]:
        tables, keys = self.open_tables(recipe), self.partition_keys(recipe)
        if not keys:
            return tables
        return [t and with_partitions(t, f, keys) for t, f in zip(tables, self.files, strict=True)]

    @property
    def divisor(self) -> None:
        """None, as the encoder divides: that applies to a table's numbers but not its counts."""

    def map(self, consume: Consumer[T]) -> Generator[T]:
        yield from self._encode(self._recipe, consume)

    def arrivals(self, stream: Streaming) -> Arrivals:
        self.stream, known = stream, self._known_recipe()
        settle = functools.partial(self._settle, known)
        return table_arrivals(self, stream, self.arriving_tables(stream, known), known, settle)

    @functools.cached_property
    def _recipe(self) -> Recipe:
        """It is learnt only once, as an iterator of frames can be opened only once."""
        known = self._known_recipe()
        return self._settle(known, self._partitioned_tables(known))

    def _known_recipe(self) -> Recipe | None:
        return None if self.like is None else planning.recipe_of(self.like, self.options)

    def _settle(self, known: Recipe | None, opened: Sequence[Table | None]) -> Recipe:
        """Set `tables` and `columns`. The recipe has this read's ways of spelling."""
        self.tables = [table for table in opened if table is not None]
        if empty := [f.name for f, table in zip(self.files, opened, strict=False) if not table]:
            if not self.tables:
                raise DataError(f"{empty[0]} is empty. Check the step that wrote it.")
            self.warnings.append(f"These files are empty: {listed(empty)}.")
        self.notes += [note for table in self.tables[:3] for note in table.notes]
        self.warnings += [warning for table in self.tables for warning in table.warnings]
        like, recipe = self.like, known or learnt_recipe(self, self.tables, self.profile)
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
        may_share = self.options.chunk_rows is None and len(self.files) > 1
        pieces = _gather_pieces(zip(self.tables, requests, strict=True), may_share)
        return map_in_order(functools.partial(_read, task), pieces, name, TASK_BYTES)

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
        numbers = [draft.number_format for draft in profiler.drafts.values() if draft.number_format]
        missing = profiler.spelling.missing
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
            planning.plan_table(table, recipe, self.options, self.labelled, training)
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


def _gather_pieces(
    tables: Iterable[tuple[Table, Request]], may_share: bool
) -> Iterator[tuple[Request, Piece]]:
    """Each piece with its request. Small files share one, as any batch costs milliseconds."""
    most = fit_block_bytes(_SHARED_BYTES) if may_share else 0
    for run in group_small(tables, lambda pair: pair[0].cost or math.inf, most):
        pieces = ((request, p) for table, request in run for p in table.pieces())
        good = ((request, piece) for request, piece in pieces if isinstance(piece, Piece))
        if len(run) == 1:
            yield from good
        else:
            cost = sum(table.cost or 0 for table, _ in run)
            yield Request({}), Piece(cost, functools.partial(_read_small_files, list(good)))


def _read_small_files(pieces: Sequence[tuple[Request, Piece]], _: Request) -> Iterator[Batch]:
    """Each file is read by its own request, as its columns may be in another order."""

    def layout(batch: Batch) -> object:
        columns = [*batch.columns.items(), *batch.kept.items()]
        return batch.decimal, [(name, cells.type) for name, cells in columns]

    batches = [batch for request, piece in pieces for batch in piece.batches(request)]
    for alike in (list(run) for _, run in itertools.groupby(batches, layout)):
        if len(alike) == 1:
            yield alike[0]
            continue
        yield from (batch.slice(0, 0) for batch in alike if +batch.irregular)  # reported by file
        starts = np.cumsum([0, *(batch.places.max(initial=0) for batch in alike[:-1])])
        rows, origins = concatenate(alike), [batch.origin for batch in alike]
        places = rows.places + np.repeat(starts, [batch.n_rows for batch in alike])
        rows = replace(rows, origin=first_of(rows.origin, len(alike)), places=places)
        yield _JoinedBatch(**vars(rows), origins=origins, starts=starts)


@dataclass(frozen=True, kw_only=True)
class _JoinedBatch(Batch):
    """The lines of `origins[i]` are numbered on from `starts[i]`."""

    origins: Sequence[str]
    starts: Array

    def error(self, name: str, rows: Array, fault: str) -> RowError:
        file = np.searchsorted(self.starts, self.places[np.argmax(rows)]) - 1
        own = replace(self, origin=self.origins[file], places=self.places - self.starts[file])
        return Batch.error(own, name, rows, fault)

    def last_rows(self) -> dict[str, int]:
        files = self.starts.searchsorted(self.places) - 1
        ends = np.flatnonzero(np.diff(files, append=len(self.origins)))
        return {self.origins[files[row]]: row for row in ends.tolist()}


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
