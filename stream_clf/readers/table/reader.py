"""Tables to chunks: a pass that learns the recipe, unless there is one, and a pass that encodes."""

import functools
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TypeAlias, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.chunk import CHUNK_BYTES, checked
from stream_clf.data.labels.classes import listed
from stream_clf.data.labels.spelling import Spelling, combined_map, label_type, typed
from stream_clf.engine.passes import stream
from stream_clf.engine.progress import progress_bar
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import Batch
from stream_clf.features.encoding.encoder import Encoder, Unseen
from stream_clf.features.encoding.labels import doubt_of_lists, labelled_rows, listed_labels
from stream_clf.features.encoding.learn import Learner
from stream_clf.features.encoding.profile import Profile, Profiler
from stream_clf.features.encoding.recipe import (
    Category,
    Number,
    Recipe,
    Text,
    columns_of,
    sources_of,
)
from stream_clf.features.encoding.splitting import time_type
from stream_clf.features.encoding.vectors import is_list
from stream_clf.flags import spelled
from stream_clf.readers.base import Consumer, Reader
from stream_clf.readers.table import planning
from stream_clf.readers.table.messages import (
    idle_options,
    report_match,
    report_percentages,
    report_rows,
    report_unseen,
)
from stream_clf.readers.table.names import Finder, missing_markers
from stream_clf.readers.table.source import Piece, Request, Table

T = TypeVar("T")
Task: TypeAlias = Callable[[Iterable[Batch]], T]

MAX_LEVELS, MAX_WORDS = 1000, 1_000_000  # unless the options say otherwise
_TASK_BYTES = 100 * 2**20


class TableReader(Reader):
    """A format of tables is a subclass that implements `open_tables`."""

    tables: list[Table]
    optional_labels = grows = False  # as in a stream

    @abstractmethod
    def open_tables(self, recipe: Recipe | None, names: list[str]) -> Sequence[Table | None]:
        """A table for each file, or None if it is empty. `names` are columns that are expected."""

    @property
    def divisor(self) -> None:
        """The encoder divides, since that applies to a table's numbers and not to its counts."""

    def map(self, consume: Consumer[T]) -> Generator[T]:
        yield from self._encode(self.settle_recipe(), consume)

    def settle_recipe(self) -> Recipe:
        """Open the tables, and set `columns`. The recipe has this read's markers and label map."""
        like = self.like
        recipe = None if like is None else planning.recipe_of(like, self.options)
        self._open(recipe)
        recipe = recipe or self._learn()
        if like is not None and like.recipe is None:
            self.columns = replace(like, multilabel=False)
        else:
            self.columns = columns_of(recipe, None if like is None else like.recipe)
        if mark := self.options.decimal:
            marked = (
                replace(c, decimal=mark) if isinstance(c, Number) else c for c in recipe.inputs
            )
            recipe = replace(recipe, inputs=list(marked))
        return replace(
            recipe,
            missing=missing_markers(self.options, recipe),
            label_map=combined_map(recipe.label_map, self.options.label_map),
        )

    def map_pieces(
        self, task: Task[T], requests: Sequence[Request], name: str
    ) -> Generator[tuple[int, T]]:
        """The cost of each piece of each table, and the task's result for it, in order."""
        pieces = (
            (request, piece)
            for table, request in zip(self.tables, requests, strict=True)
            for piece in table.pieces()
        )
        return stream(functools.partial(_read, task), pieces, name, _TASK_BYTES)

    def _pass(
        self,
        task: Task[T],
        requests: Sequence[Request],
        name: str,
        label: str | None,
        spelling: Spelling,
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

    def _open(self, recipe: Recipe | None) -> None:
        opened = self.open_tables(recipe, planning.expected_names(self.options, recipe))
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
            return DataError(f"No row of {first.origin} has a label. Check {spelled('--label')}.")
        header = ", only a header" if first.delimiter and first.named else ""
        return DataError(f"{first.origin} has no rows{header}. Check the step that made it.")

    def _profile(
        self,
        places: Sequence[dict[str, int]],
        crosses: dict[str, list[str]],
        label: str | None,
        profiler: Profiler,
    ) -> Profile:
        """One pass over all rows. `places` has the positions of the columns in each table."""
        crosses = {name: pair for name, pair in crosses.items() if name in profiler.roles}
        names = [*sources_of(profiler.roles, crosses), *filter(None, [label])]
        if not names:
            return Profile()
        numbers = [profiler.numbers[n] for n, role in profiler.roles.items() if role == "number"]
        request = Request({}, {}, frozenset(), profiler.spelling.missing, crosses)
        requests = [
            replace(request, columns={n: own[n] for n in names}, numeric=planning.plain(t, numbers))
            for t, own in zip(self.tables, places, strict=True)
        ]
        with closing(
            self._pass(profiler, requests, "profile", label, profiler.spelling)
        ) as profiles:
            whole = profiler.combine(profiles)
        if not whole.n_rows:
            raise self._no_rows()
        return whole

    def _learn(self) -> Recipe:
        options, tables, first = self.options, self.tables, self.tables[0]
        roles, label, weight = planning.declared_roles(first, options)
        missing, label_map = missing_markers(options, None), combined_map({}, options.label_map)
        columns = list(first.names)
        if planning.leaves_index(first, options):
            self.warnings.append(
                f"The first column of {first.origin} has no name, like a saved index, and is left "
                f"out. Name column 1 with {spelled('--drop')} to confirm it, or with "
                f"{spelled('--numeric')} or {spelled('--categorical')} to use it."
            )
        trailing = columns[len(columns) - first.n_trailing :]
        if any(len(table.names) < len(columns) for table in tables):  # only some end in a separator
            columns = columns[: len(columns) - first.n_trailing]
        features = {name: roles[name] for name in columns if name in roles}
        crosses = planning.declared_crosses(first, options)
        features |= dict.fromkeys(crosses, "category")
        needed = [*sources_of(features, crosses), *filter(None, [label])]
        splits = planning.declared_splits(first, options)
        needed += splits.values()
        places = [Finder(t).matched(columns, first.named, needed, [], (), {}) for t in tables]
        head = first.head(Request(places[0]))
        lists = self._lists_labels(head, label), options.label_separator
        learner = Learner(
            functools.partial(self._profile, places, crosses, label),
            Spelling(label_map, missing, "text", self.optional_labels, *lists),
            planning.text_rules(options),
            options.min_count,
            options.max_levels or MAX_LEVELS,
            options.max_words or MAX_WORDS,
            hashed=options.hash_bits is not None,
            trailing=trailing,
            grows=self.grows,
            streamed=self.optional_labels,
            decimal=options.decimal,
        )
        inputs = [
            replace(c, cross=crosses.get(c.name, [])) if isinstance(c, Category) else c
            for c in learner.inputs(head, features, label)
        ]
        if not inputs:
            raise DataError(
                " ".join([f"No column of {first.origin} is left to learn from.", *learner.warnings])
                + f" Note that {Finder(first).described()}"
            )
        self.notes += learner.notes
        self.warnings += learner.warnings
        used = {*sources_of([column.name for column in inputs], crosses), label, weight}
        used |= {*splits.values()}
        while trailing and trailing[-1] not in used and trailing[-1] in columns:
            columns = columns[: columns.index(trailing.pop())]
        kind = None
        if label is not None:
            kind = label_type(learner.labels, pa.types.is_boolean(head.columns[label].type))
            shown = {typed(text, kind) if kind == "integer" else text for text in learner.labels}
            classes = listed(sorted(shown)) or "yet to come"
            role = "lists of labels" if lists[0] else "the label"
            self.notes.append(f"Column {label!r}: {role}, with classes {classes}.")
            if options.multilabel is None and not lists[0]:
                self.warnings += filter(None, [doubt_of_lists(label, learner.labels)])
        hashed = any(isinstance(column, Category | Text) for column in inputs)
        if options.hash_bits and not hashed:
            self.warnings.append(
                spelled("All the columns are numbers or dates, so --hash-bits has no effect.")
            )
        self.warnings += idle_options(options, learner.roles)
        lone_text = len(inputs) == 1 and isinstance(inputs[0], Text)
        return Recipe(
            inputs,
            columns,
            first.named,
            label,
            kind,
            label_map,
            weight,
            missing,
            options.divide,
            options.hash_bits if hashed else None,
            first.delimiter if lone_text and not first.named else None,
            splits.get("time"),
            time_type(head, splits["time"], missing) if "time" in splits else None,
            splits.get("group"),
            *lists,
        )

    def _lists_labels(self, head: Batch, label: str | None) -> bool:
        if label is None or self.options.multilabel is not None:
            return label is not None and bool(self.options.multilabel)
        return self.options.label_separator is not None or is_list(head.columns[label].type)

    def _encode(self, recipe: Recipe, consume: Consumer[T]) -> Generator[T]:
        requests, label, weight = self._requests(recipe)
        if label is not None and self.like is not None:
            head = self.tables[0].head(Request({label: requests[0].columns[label]}))
            asked_for = self.options.label is not None or self.options.skip_unlabelled
            if head.n_rows and not asked_for and _is_blank(head, label):
                self.warnings.append(f"The label column {label!r} begins empty, and is not read.")
                label = None
            elif recipe.label_type is None:
                lists = self._lists_labels(head, label), self.options.label_separator
                recipe = replace(recipe, multilabel=lists[0], label_separator=lists[1])
                texts = filter(None, listed_labels(head, label, recipe.spelling(True))[0])
                kind = label_type(list(texts), pa.types.is_boolean(head.columns[label].type))
                recipe = replace(recipe, label_type=kind)
        self.columns = replace(self.columns, multilabel=recipe.multilabel and label is not None)
        if not self._can_split(recipe, requests, label):
            recipe = replace(recipe, time=None, group=None)
        encoder, whole_batches = Encoder(recipe, label, weight), self.options.chunk_rows is not None
        task = functools.partial(_encode_batches, encoder, consume, whole_batches)
        requests = [replace(request, missing=recipe.missing) for request in requests]
        unseen, irregular, n_chunks = Unseen(), Counter[tuple[str, str]](), 0
        with closing(self._pass(task, requests, "convert", label, recipe.spelling())) as finished:
            for results, more_unseen, more_irregular in finished:
                unseen.update(more_unseen)
                irregular.update(more_irregular)
                n_chunks += len(results)
                yield from results
        if not n_chunks:
            raise self._no_rows()
        report_rows(irregular, self)
        if self.like is not None:
            report_unseen(unseen, recipe, self)
            report_percentages(self.tables[0], recipe, requests[0], self)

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


def _read(task: Task[T], item: tuple[Request, Piece]) -> tuple[int, T]:
    request, piece = item
    return piece.cost, task(piece.batches(request))


def _labelled_only(task: Task[T], label: str, spelling: Spelling, batches: Iterable[Batch]) -> T:
    return task(labelled_rows(batches, label, spelling))


def _encode_batches(
    encoder: Encoder, consume: Consumer[T], whole_batches: bool, batches: Iterable[Batch]
) -> tuple[list[T], Unseen, Counter[tuple[str, str]]]:
    """The consumer's results, the unseen values, and the irregular lines by file and kind."""
    results, unseen, irregular = [], Unseen(), Counter[tuple[str, str]]()
    for batch in batches:
        irregular.update({(batch.origin, kind): n for kind, n in batch.irregular.items()})
        if not batch.n_rows:
            continue
        size = 0 if whole_batches else encoder.estimated_bytes(batch)
        step = -(-batch.n_rows // max(round(size / CHUNK_BYTES), 1))
        for start in range(0, batch.n_rows, step):
            rows = batch if step == batch.n_rows else batch.slice(start, start + step)
            chunk, classes = encoder.encode(rows, unseen)
            results.append(consume(checked(chunk, batch.origin), classes))
    return results, unseen, irregular


def _is_blank(head: Batch, name: str) -> bool:
    if is_list((cells := head.columns[name]).type):
        return bool(cells.null_count == len(cells))
    return bool(pc.all(pc.equal(head.spellings(name)[0], "")).as_py())
