"""The loop that scores each row, writes its prediction, learns it, and saves the model."""

import contextlib
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stream_clf.chunk import Chunk, to_matrix
from stream_clf.data.labels.classes import joined, listed, positions
from stream_clf.data.loaders import Chain
from stream_clf.data.schema import Schema
from stream_clf.errors import DataError, DataWarning, RowError
from stream_clf.flags import with_option_names
from stream_clf.kernels.columns import values_of, with_values
from stream_clf.kernels.rows import Array
from stream_clf.models.classifier import IncrementalMethod
from stream_clf.models.linear.dynamic import DynamicMethod
from stream_clf.models.overflow import SizeCheck
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.scorer import TILE_SCORES
from stream_clf.readers.live.base import FIRST_ROWS, Arrival, Source
from stream_clf.selection.evaluation import Evaluation
from stream_clf.selection.output import Output
from stream_clf.selection.rule import DecisionRule
from stream_clf.selection.tabulate import Tabulate
from stream_clf.store.read import schema_of
from stream_clf.streaming.labels import NEW, UNLABELLED, Labelling, declared_classes
from stream_clf.streaming.learners import LiveDynamic, LiveModel, live_model
from stream_clf.streaming.validation import PrecomputedScorer, ProgressiveValidation
from stream_clf.wording import counted

_MOST_NAMED_FAULTS = 5
_NEEDS_COUNTS = "takes counts, and a value is negative. Use another model."


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=2)


@dataclass(kw_only=True)
class Stream:
    """One run of a model over a source.

    Attributes
    ----------
    earlier
        The model to go on from, whose steps stay frozen.
    positive
        The label that becomes 1, against all others as 0.
    save
        It gets the model every `save_seconds`, if there are new rows, and however the run ends.
    watch
        It is called after each event, and while the input is idle.
    n_rows, n_skipped
        The rows that were scored, and the bad ones that were not.
    saved
        The model that `save` last got.
    """

    source: Source
    method: IncrementalMethod
    earlier: FittedPipeline | None = None
    positive: Any = None
    half_life: float | None = None
    predictions: Output | None = None
    save: Callable[[FittedPipeline], None]
    save_seconds: float = np.inf
    note: Callable[[str], None] = lambda message: None
    warn: Callable[[str], None] = _warn
    watch: Callable[["Stream"], None] = lambda stream: None
    n_rows: int = 0
    n_skipped: int = 0
    saved: FittedPipeline | None = None
    validation: ProgressiveValidation = field(init=False)

    def run(self) -> Evaluation:
        self.source.begin()
        self._pass_on_messages()
        self._begin()
        self._unsaved, self._saved_at = self.earlier is not None, time.monotonic()
        self.source.stop.while_waiting = self._housekeeping
        with contextlib.ExitStack() as stack:
            if self.predictions is not None:
                self._write = stack.enter_context(self.predictions.opened())
            stack.callback(self._finish)
            for event in self.source.events():
                if isinstance(event, RowError):
                    self._skip_or_raise(event)
                elif event is not None:
                    self._take(event)
                self._housekeeping()
            self._save()  # if the last batch fails here, `_finish` saves the model without it
        return self.validation.evaluation()

    def _housekeeping(self) -> None:
        self._pass_on_messages()
        if time.monotonic() >= self._saved_at + self.save_seconds:
            self._save()
        self.watch(self)

    def _begin(self) -> None:
        source, method, earlier = self.source, self.method, self.earlier
        view = {} if self.positive is None else {"positive": self.positive}
        found = source.first_classes if earlier is None else earlier.classifier.classes
        kind = (recipe := source.columns.recipe or {}).get("label_type")
        declared = (
            None if source.declared is None else declared_classes(source.declared, found, kind)
        )
        if earlier is None:
            schema = self._first_schema(found if declared is None else declared, view)
            rows = (source.first_rows,) if isinstance(method, DynamicMethod) else ()
            start = method.untrained(schema, *rows)
        else:
            start = replace(earlier.classifier, method=method)
            view = self._check_earlier(start.schema, view)
            self.half_life = self.half_life or start.extras.get("half_life_")
        self._model: LiveModel = live_model(
            start, self.half_life, source.current_columns if source.grows else None
        )
        self._seen_before, self._steps = start.n_rows_seen, earlier.steps if earlier else ()
        self._map = Chain([step.chunk_map() for step in self._steps])
        closed = None
        if declared is not None and earlier is not None and not view:
            classes = method.classes_after(start, declared, declared)
            if len(classes) > len(start.classes):
                self._model.add_classes(classes)
        if declared is not None or not self._model.gains_classes:
            closed = with_option_names(
                "Declare them all at the start with --classes, or translate it with --label-map."
            )
        self._labelling = Labelling(view, closed, recipe.get("label"))
        self._shown = self._model.schema.labels
        self.validation = ProgressiveValidation(self._rule())
        self._limit_width()

    def _limit_width(self) -> None:
        if isinstance(self._model, LiveDynamic):
            self.source.most_width = min(self.source.most_width, self._model.most_width)

    def _first_schema(self, classes: Array, view: dict[str, Any]) -> Schema:
        source = self.source
        if view:
            if len(classes) and positions([self.positive], classes)[0] < 0:
                self.warn(
                    f"--positive names {self.positive!r}, and the first labels are "
                    f"{listed(classes)}."
                )
            classes = np.array([0, 1])
        if not len(classes):
            raise DataError(
                f"The first {FIRST_ROWS:,} rows of {source.origin} have no labels. Name their "
                f"column with {with_option_names('--label')}, or if they come later, declare them "
                f"with {with_option_names('--classes')}."
            )
        origin = f"The beginning of {source.origin}"
        schema = schema_of(source.columns, source.sparse, classes, origin, label_view=view)
        schema = replace(schema, n_rows=FIRST_ROWS)
        self.method.check(schema)
        self.method.classes_after(None, classes, None)
        return schema

    def _check_earlier(self, schema: Schema, view: dict[str, Any]) -> dict[str, Any]:
        self.method.check(schema)
        if schema.multilabel:
            raise DataError(
                with_option_names("The model is multilabel, and a stream is not. Use fit --resume.")
            )
        if view and str(view["positive"]) != str(schema.label_view.get("positive")):
            raise ValueError("--positive is not what the model was fitted with. Leave it out.")
        return schema.label_view

    def _rule(self) -> DecisionRule:
        return PrecomputedScorer.rule(self._model.scorer, self._model.schema.labels)

    def _take(self, arrival: Arrival) -> None:
        if arrival.moves is not None:
            assert isinstance(self._model, LiveDynamic)
            self._model.move_columns(arrival.moves, arrival.chunk.rows.shape[1], arrival.inputs)
        start, whole = 0, arrival.chunk
        while start < whole.n_rows:
            schema = self._model.schema
            widest = max(len(schema.labels), schema.n_features * bool(self._steps) // 8)
            tile = self._map(whole.sliced(start, start + max(TILE_SCORES // widest, 1)))
            start += self._take_tile(arrival._replace(chunk=tile, places=arrival.places[start:]))

    def _take_tile(self, tile: Arrival) -> int:
        """Returns how many rows it took, which is all unless the classes change."""
        chunk, classes, done = tile.chunk, self._model.schema.labels, 0
        targets = self._labelling.targets(tile.classes, chunk.targets, classes)
        targets = np.full(chunk.n_rows, UNLABELLED, np.int32) if targets is None else targets
        faults = self._value_faults(chunk)
        special = np.union1d([*faults], np.flatnonzero(targets == NEW)).astype(int)
        for stop in [*special, chunk.n_rows]:
            if stop > done:
                self._learn(chunk.sliced(done, stop), targets[done:stop])
            if (done := stop + 1) > chunk.n_rows:
                break
            row, fault = chunk.sliced(stop, done), faults.get(stop)
            if fault is None:
                label = np.asarray(tile.classes)[row.labels]
                if not (fault := self._labelling.refusal(label, classes) or ""):
                    self._learn_new_class(row, label)
                    return int(done)
            self._skip_or_raise(RowError(f"{tile.where} {tile.places[stop]}: {fault}"))
        return chunk.n_rows

    def _value_faults(self, chunk: Chunk) -> dict[int, str]:
        """Why the model cannot take a row, by its position in the chunk."""
        faults = dict(SizeCheck.of(self.method, self._model.schema).faults(chunk))
        if self.method.needs_counts:
            faults |= dict.fromkeys(_negative_rows(chunk), f"{self.method.title} {_NEEDS_COUNTS}")
        return faults

    def _learn(self, chunk: Chunk, targets: Array) -> None:
        labelled = targets >= 0
        scored = self._score_and_learn(chunk, targets * labelled, chunk.row_weights * labelled)
        if labelled.any():
            scored = replace(scored, targets=targets, weights=chunk.weights, extras={})
            self.validation.add(
                self._rule(), scored if labelled.all() else scored.take(labelled.nonzero()[0])
            )

    def _learn_new_class(self, row: Chunk, label: Array) -> None:
        """Score the row before adding its class, so that its label cannot affect its score."""
        old, classes = self._rule(), joined(self._model.schema.labels, label)
        scored = self._score_and_learn(row, np.zeros(1, np.int32), np.zeros(1))
        self._model.add_classes(classes)
        self._limit_width()
        target = positions(label, classes)
        self._model.learn(replace(row, targets=target))
        scored = replace(scored, targets=target, weights=row.weights)
        self.validation.add_new_class(old, self._rule(), positions(old.classes, classes), scored)
        message = f"Row {self.n_rows:,} has a new class, {listed(label)}."
        if self.predictions is not None:
            message += with_option_names(" It has no column in the predictions: see --classes.")
        self.warn(message)

    def _score_and_learn(self, chunk: Chunk, targets: Array, weights: Array) -> Chunk:
        """The scores, as the rows of a chunk."""
        scores = self._model.learn(replace(chunk, targets=targets, weights=weights))
        scored, rule = Chunk(scores, extras=chunk.extras), self._rule()
        self.n_rows, self._unsaved = self.n_rows + chunk.n_rows, True
        if self.predictions is not None:
            proba, grown = rule.scorer.has_probabilities, len(self._shown) < len(rule.classes)
            tabulate = Tabulate(rule, proba, not proba, None, self._shown if grown else None)
            self._write(self.predictions.encoder(tabulate)(scored))
        return scored

    def _skip_or_raise(self, fault: RowError) -> None:
        if not self.source.skips:
            raise DataError(
                f"{fault} To skip such lines, pass {with_option_names('--skip-bad-lines')}."
            )
        if self.n_skipped < _MOST_NAMED_FAULTS:
            self.warn(f"Skipped: {fault}")
        self.n_skipped += int(np.count_nonzero(fault.rows))

    def _save(self) -> None:
        if self._unsaved:
            fitted = replace(self._model.fitted(), n_rows_seen=self._seen_before + self.n_rows)
            model = self.earlier or FittedPipeline((), fitted)
            remembered = {"half_life_": self.half_life} if self.half_life else {}
            fitted = replace(fitted, extras=model.classifier.extras | remembered)
            self.save(model := replace(model, classifier=fitted))
            self.saved = model
        self._unsaved, self._saved_at = False, time.monotonic()

    def _finish(self) -> None:
        self._save()
        self.source.finish()
        self._pass_on_messages()
        if self.n_skipped:
            self.warn(f"Skipped {counted(self.n_skipped, 'bad line')} in all.")

    def _pass_on_messages(self) -> None:
        for messages, tell in (self.source.notes, self.note), (self.source.warnings, self.warn):
            while messages:
                tell(messages.pop(0))


def _negative_rows(chunk: Chunk) -> list[int]:
    flags = values_of(chunk.rows) < 0
    return to_matrix(with_values(chunk.rows, flags)).nonzero()[0].tolist() if flags.any() else []
