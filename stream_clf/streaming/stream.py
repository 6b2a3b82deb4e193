"""The loop that scores each row, writes its prediction, learns it, and saves the model."""

import contextlib
import contextvars
import functools
import io
import math
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stream_clf.chunk import Chunk, to_matrix
from stream_clf.data.labels.classes import joined, listed, positions
from stream_clf.data.loaders import Chain
from stream_clf.data.schema import Schema
from stream_clf.engine.stop import Stop, Stopped
from stream_clf.errors import DataError, DataWarning, RowError
from stream_clf.flags import with_option_names
from stream_clf.kernels.columns import values_of, with_values
from stream_clf.kernels.rows import Array
from stream_clf.location import Location, PathLike, StorageOptions
from stream_clf.models.classifier import IncrementalMethod
from stream_clf.models.overflow import SizeCheck
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.positive_class import positive_class
from stream_clf.models.profile import merge_profiles
from stream_clf.models.profiling import RunningProfile
from stream_clf.models.scorer import TILE_SCORES
from stream_clf.readers.base import FIRST_ROWS, Arrival, Arrivals, Reader, Streaming
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.registry import format_by_extension
from stream_clf.selection.evaluation import Evaluation
from stream_clf.selection.output import Output, Piece
from stream_clf.selection.tabulate import Tabulate
from stream_clf.store.read import schema_of
from stream_clf.streaming.labels import NEW, UNLABELLED, Labelling, declared_classes
from stream_clf.streaming.learners import (
    LiveModel,
    check_method,
    gains_columns,
    live_model,
    untrained,
)
from stream_clf.streaming.sources import open_reader
from stream_clf.streaming.validation import ProgressiveValidation
from stream_clf.wording import counted

_MOST_NAMED_FAULTS = 5
_STALL_SECONDS = 1.0  # well within the time between a service manager's SIGTERM and its SIGKILL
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
    classes
        All the labels, if the user has named them. The model remembers that.
    positive
        The label that becomes 1, against all others as 0.
    save
        It gets the model every `save_seconds`, if there are new rows, and however the run ends.
    watch
        It is called after each event, and while the input is idle.
    conclude
        It gets the result, before a signal that ended the input takes its usual course.
    n_rows, n_skipped
        The rows that were scored, and the bad ones that were not.
    saved
        The model that `save` last got.
    """

    method: IncrementalMethod
    earlier: FittedPipeline | None = None
    classes: Sequence[object] | None = None
    skips: bool = False
    positive: object = None
    half_life: float | None = None
    predictions: PathLike | None = None
    storage: StorageOptions = None
    save: Callable[[FittedPipeline], None]
    save_seconds: float = np.inf
    note: Callable[[str], None] = lambda message: None
    warn: Callable[[str], None] = _warn
    watch: Callable[["Stream"], None] = lambda stream: None
    conclude: Callable[[Evaluation], None] = lambda result: None
    n_rows: int = 0
    n_skipped: int = 0
    saved: FittedPipeline | None = None
    validation: ProgressiveValidation = field(init=False)
    _reader: Reader = field(init=False)
    _streaming: Streaming = field(init=False)
    _output: Output | None = field(init=False, default=None)
    _write: Callable[[Piece], None] = field(init=False)
    _model: LiveModel = field(init=False)
    _map: Chain = field(init=False)  # the frozen steps
    _labelling: Labelling = field(init=False)
    _shown: Array = field(init=False)  # the classes that have a column in the predictions
    _sample: RunningProfile = field(init=False, default_factory=RunningProfile)
    _declared: bool = field(init=False)
    _unsaved: bool = field(init=False)
    _saved_at: float = field(init=False)
    _draft_bytes: int = field(init=False, default=0)

    def run(
        self, source: object, options: ReadOptions, other_outputs: Sequence[PathLike | None]
    ) -> Evaluation:
        """While it runs, a signal only ends the input. Its usual handler runs afterwards."""
        method, earlier = self.method, self.earlier
        check_method(method, self.half_life)
        like = earlier.columns if earlier else None
        check = functools.partial(self._check_outputs, other_outputs)
        grows = gains_columns(method) and not (earlier and earlier.steps)
        declared = None if self.classes is None else list(self.classes)
        with Stop() as stop, contextlib.suppress(Stopped), contextlib.ExitStack() as cleanup:
            self._streaming = Streaming(stop=stop, skips=self.skips, grows=grows, declared=declared)
            self._saved_at = time.monotonic()
            if earlier is None:
                self._streaming.while_buffering = functools.partial(self._save_draft, options)
            self._reader = open_reader(
                source, options, like, self._streaming, self.storage, check, cleanup
            )
            result = self._take_all(self._reader.arrivals(self._streaming))
            self.conclude(result)
            return result
        raise KeyboardInterrupt  # a signal came before the first row, and its handler did not raise

    def _check_outputs(self, others: Sequence[PathLike | None], inputs: Sequence[Location]) -> None:
        taken = {os.path.realpath(file.url) for file in inputs}
        for output in self.predictions, *others:
            if output is None or output == "-":
                continue
            if (path := os.path.realpath(output)) in taken:
                raise ValueError(
                    f"The output {output} is also an input, or named twice. Name another file."
                )
            taken.add(path)
        if self.predictions is not None:
            self._output = Output(self.predictions, self.storage, live=True)

    def _save_draft(self, options: ReadOptions, lines: bytes) -> None:
        """Save a model of the first lines. The run itself still waits for all its first rows."""
        due = time.monotonic() >= self._saved_at + max(self.save_seconds, _STALL_SECONDS)
        if not due or len(lines) == self._draft_bytes:
            return
        draft = Stream(
            method=self.method,
            classes=self.classes,
            skips=self.skips,
            positive=self.positive,
            half_life=self.half_life,
            save=self.save,
            warn=lambda message: None,
        )
        name = options.format or format_by_extension(self._streaming.origin)
        # The rows may be too few yet. A signal has reached this run too, which ends on it.
        with contextlib.suppress(ValueError, KeyboardInterrupt):
            draft.run(io.BytesIO(lines), replace(options, encoding=None, format=name), [])
        self._draft_bytes, self._saved_at = len(lines), time.monotonic()

    def _take_all(self, arrivals: Arrivals) -> Evaluation:
        self._pass_on_messages()
        self._begin(arrivals)
        self._unsaved, self._saved_at = self.earlier is not None, time.monotonic()
        self._streaming.stop.while_waiting = self._housekeeping
        with contextlib.ExitStack() as stack:
            if self._output is not None:
                self._write = stack.enter_context(_watched(self._output, self._save))
            stack.callback(self._finish, arrivals)
            for event in arrivals.events:
                if isinstance(event, RowError):
                    self._skip_or_raise(event)
                elif event is not None:
                    self._take(event)
                self._housekeeping()
            self._save()  # if the last batch fails here, `_finish` saves the model without it
        return self.validation.evaluation(self._positive_class())

    def _housekeeping(self) -> None:
        self._pass_on_messages()
        if time.monotonic() >= self._saved_at + self.save_seconds:
            self._save()
        self.watch(self)

    def _begin(self, arrivals: Arrivals) -> None:
        reader, stream = self._reader, self._streaming
        method, earlier = self.method, self.earlier
        view = {} if self.positive is None else {"positive": self.positive}
        found = arrivals.first_classes if earlier is None else earlier.classifier.classes
        recipe = reader.columns.recipe
        kind = recipe.label_type if recipe else None
        declared = (
            None if stream.declared is None else declared_classes(stream.declared, found, kind)
        )
        if earlier is None:
            schema = self._first_schema(
                found if declared is None else declared, view, arrivals.sparse
            )
            start = untrained(method, schema, arrivals.first_rows)
        else:
            start = replace(earlier.classifier, method=method)
            view = self._check_earlier(start.schema, view)
            self.half_life = self.half_life or start.extras.get("half_life_")
        self._model = live_model(
            start, self.half_life, arrivals.current_columns if stream.grows else None
        )
        steps = earlier.steps if earlier else ()
        self._map = Chain([step.chunk_map() for step in steps])
        closed = None
        if declared is not None and earlier is not None and not view:
            classes = method.classes_after(start, declared, declared)
            if len(classes) > len(start.classes):
                self._model.add_classes(classes)
        self._declared = declared is not None or bool(start.extras.get("classes_declared_"))
        if self._declared or not self._model.gains_classes:
            closed = with_option_names(
                "Declare them all at the start with --classes, or translate it with --label-map."
            )
        self._labelling = Labelling(view, closed, recipe.label if recipe else None)
        self._shown = self._model.schema.labels
        self.validation = ProgressiveValidation(self._model.rule)
        self._limit_width()

    def _limit_width(self) -> None:
        self._streaming.most_width = min(self._streaming.most_width, self._model.most_width)

    def _first_schema(self, classes: Array, view: dict[str, object], sparse: bool) -> Schema:
        source = self._streaming.origin
        if view:
            if len(classes) and positions([self.positive], classes)[0] < 0:
                self.warn(
                    f"--positive names {self.positive!r}, and the first labels are "
                    f"{listed(classes)}."
                )
            classes = np.array([0, 1])
        if not len(classes):
            raise DataError(
                f"The first {FIRST_ROWS:,} rows of {source} have no labels. Name their "
                f"column with {with_option_names('--label')}, or if they come later, declare them "
                f"with {with_option_names('--classes')}."
            )
        origin = f"The beginning of {source}"
        schema = schema_of(self._reader.columns, sparse, classes, origin, label_view=view)
        schema = replace(schema, n_rows=FIRST_ROWS)
        self.method.check(schema)
        self.method.classes_after(None, classes, None)
        return schema

    def _check_earlier(self, schema: Schema, view: dict[str, object]) -> dict[str, object]:
        self.method.check(schema)
        if schema.multilabel:
            raise DataError(
                with_option_names("The model is multilabel, and a stream is not. Use fit --resume.")
            )
        if view and str(view["positive"]) != str(schema.label_view.get("positive")):
            raise ValueError("--positive is not what the model was fitted with. Leave it out.")
        return schema.label_view

    def _take(self, arrival: Arrival) -> None:
        if arrival.moves is not None:
            self._model.move_columns(arrival.moves, arrival.chunk.rows.shape[1], arrival.inputs)
        start, whole = 0, arrival.chunk
        while start < whole.n_rows:
            schema = self._model.schema
            has_steps = self.earlier is not None and self.earlier.steps
            widest = max(len(schema.labels), schema.n_features // 8 if has_steps else 0)
            tile = self._map(whole.sliced(start, start + max(TILE_SCORES // widest, 1)))
            start += self._take_tile(arrival._replace(chunk=tile, places=arrival.places[start:]))
        if arrival.moves is not None:  # only now, so that the rows that were read are not lost
            self._model.require_memory(self._model.schema)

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
            done = stop + 1
            if done > chunk.n_rows:
                break
            row, fault = chunk.sliced(stop, done), faults.get(stop)
            if fault is None:
                label = np.asarray(tile.classes)[row.labels]
                fault = self._labelling.refusal(label, classes)
                if fault is None:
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
                self._model.rule, scored if labelled.all() else scored.take(labelled.nonzero()[0])
            )

    def _learn_new_class(self, row: Chunk, label: Array) -> None:
        """Score the row before adding its class, so that its label cannot affect its score."""
        old, classes = self._model.rule, joined(self._model.schema.labels, label)
        scored = self._score_and_learn(row, np.zeros(1, np.int32), np.zeros(1))
        self._model.add_classes(classes)
        self._limit_width()
        target = positions(label, classes)
        self._model.learn(replace(row, targets=target))
        self._unsaved = True
        scored = replace(scored, targets=target, weights=row.weights)
        self.validation.add_new_class(
            old, self._model.rule, positions(old.classes, classes), scored
        )
        message = f"Row {self.n_rows:,} has a new class, {listed(label)}."
        if self.predictions is not None:
            message += with_option_names(" It has no column in the predictions: see --classes.")
        self.warn(message)

    def _score_and_learn(self, chunk: Chunk, targets: Array, weights: Array) -> Chunk:
        """The scores, as the rows of a chunk."""
        chunk = replace(chunk, targets=targets, weights=weights)
        scores = self._model.learn(chunk)
        if not (self.earlier and self.earlier.steps):
            self._sample.add(chunk, self._model.schema)
        scored, rule = Chunk(scores, extras=chunk.extras), self._model.rule
        self.n_rows, self._unsaved = self.n_rows + chunk.n_rows, True
        if self._output is not None:
            proba, grown = rule.scorer.has_probabilities, len(self._shown) < len(rule.classes)
            tabulate = Tabulate(rule, proba, not proba, None, self._shown if grown else None)
            self._write(self._output.encoder(tabulate)(scored))
        return scored

    def _skip_or_raise(self, fault: RowError) -> None:
        if not self.skips:
            raise DataError(
                f"{fault} To skip such lines, pass {with_option_names('--skip-bad-lines')}."
            )
        if self.n_skipped < _MOST_NAMED_FAULTS:
            self.warn(f"Skipped: {fault}")
        self.n_skipped += int(np.count_nonzero(fault.rows))

    def _save(self) -> None:
        if self._unsaved:
            seen_before = self.earlier.classifier.n_rows_seen if self.earlier else 0
            fitted = replace(self._model.fitted(), n_rows_seen=seen_before + self.n_rows)
            model = self.earlier or FittedPipeline((), fitted)
            remembered = {"half_life_": self.half_life} if self.half_life else {}
            if self._declared:
                remembered["classes_declared_"] = True
            start = model.classifier
            fitted = replace(fitted, extras=start.extras | remembered).deciding_like(start)
            profile = self._sample.profile()
            if seen_before:
                profile = merge_profiles(start.profile, profile) if profile else start.profile
            fitted = replace(fitted, profile=profile, positive=self._positive_class())
            model = replace(model, classifier=fitted)
            self.save(model)
            self.saved = model
        self._unsaved, self._saved_at = False, time.monotonic()

    def _positive_class(self) -> int | None:
        """That of a resumed model stays, so that its thresholds keep their meaning."""
        classes, weights = self._model.schema.labels, self.validation.class_weights.copy()
        if len(classes) != 2:
            return None
        if self.earlier is not None:
            start = self.earlier.classifier
            if len(start.classes) == 2:
                return start.positive
            weights[positions(start.classes, classes)] += start.n_rows_seen
        return positive_class(classes, weights)

    def _finish(self, arrivals: Arrivals) -> None:
        self._save()
        arrivals.report_counts()
        self._pass_on_messages()
        if self.n_skipped:
            self.warn(f"Skipped {counted(self.n_skipped, 'bad line')} in all.")

    def _pass_on_messages(self) -> None:
        for messages, tell in (self._reader.notes, self.note), (self._reader.warnings, self.warn):
            while messages:
                tell(messages.pop(0))


@contextlib.contextmanager
def _watched(output: Output, on_stall: Callable[[], None]) -> Iterator[Callable[[Piece], None]]:
    """The function that writes a piece. If its reader stalls, a thread calls `on_stall`."""
    deadline, lock, over = math.inf, threading.Lock(), threading.Event()

    def watch() -> None:
        while not over.wait(_STALL_SECONDS / 4):
            with lock:
                if time.monotonic() > deadline:
                    on_stall()

    def write_watched(piece: Piece) -> None:
        nonlocal deadline
        deadline = time.monotonic() + _STALL_SECONDS
        try:
            write(piece)
        finally:
            with lock:  # the model must not change during `on_stall`
                deadline = math.inf

    with output.opened() as write:
        threading.Thread(target=contextvars.copy_context().run, args=[watch], daemon=True).start()
        try:
            yield write_watched
        finally:
            over.set()


def _negative_rows(chunk: Chunk) -> list[int]:
    flags = values_of(chunk.rows) < 0
    return to_matrix(with_values(chunk.rows, flags)).nonzero()[0].tolist() if flags.any() else []
