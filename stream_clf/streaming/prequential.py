"""Scoring each row and then learning it, while classes and columns may grow."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stream_clf.chunk import Chunk, to_matrix
from stream_clf.data.labels.classes import (
    joined,
    label_type,
    listed,
    plain_labels,
    positions,
    typed,
    union,
)
from stream_clf.data.loaders import Chain
from stream_clf.data.schema import Columns
from stream_clf.errors import DataError, DataWarning, RowError
from stream_clf.features.encoding.labels import is_slip
from stream_clf.flags import with_option_names
from stream_clf.kernels.columns import values_of, with_values
from stream_clf.kernels.rows import Array
from stream_clf.models.classifier import FittedClassifier, IncrementalMethod
from stream_clf.models.decisions import positive_class
from stream_clf.models.overflow import SizeCheck
from stream_clf.models.pipeline import FittedPipeline
from stream_clf.models.profiling import RunningProfile
from stream_clf.models.scorer import TILE_SCORES
from stream_clf.readers.base import FIRST_ROWS, Arrival, Arrivals, Streaming
from stream_clf.selection.tabulate import Tabulate
from stream_clf.store.read import schema_of
from stream_clf.streaming.learners import live_model
from stream_clf.streaming.validation import ProgressiveValidation

_MOST_CLASSES = 1000  # that a stream may grow to
_MOST_NAMED_FAULTS = 5
_UNLABELLED, _NEW = -1, -2  # targets that are no position in the model's classes
_NEEDS_COUNTS = "takes counts, and a value is negative. Use another model."


@dataclass(kw_only=True)
class LearningSettings:
    """What to learn, and from which rows.

    Attributes
    ----------
    earlier
        The model to go on from, whose steps stay frozen.
    classes
        All the labels, if the user has named them. The model remembers that.
    positive
        The label that becomes 1, against all others as 0.
    """

    method: IncrementalMethod
    earlier: FittedPipeline | None = None
    classes: Sequence[object] | None = None
    skips: bool = False
    positive: object = None
    half_life: float | None = None
    warn: Callable[[str], None] = lambda message: warnings.warn(message, DataWarning, stacklevel=2)


class Prequential:
    """A model as it takes the rows of a stream.

    Attributes
    ----------
    n_rows, n_skipped
        The rows that were scored, and the bad ones that were not.
    changed
        It is set whenever the model takes a row.
    write
        If it is set, it gets the scores of each run of rows, and the table to make of them.
    """

    write: Callable[[Tabulate, Chunk], None] | None = None

    def __init__(
        self, settings: LearningSettings, columns: Columns, stream: Streaming, first: Arrivals
    ) -> None:
        self._settings, self._stream, earlier = settings, stream, settings.earlier
        self._label = columns.recipe.label if columns.recipe else None
        found = first.first_classes if earlier is None else earlier.classifier.classes
        declared = _declared_classes(stream.declared, found, columns)
        if earlier is None:
            start = self._begin(found if declared is None else declared, columns, first)
        else:
            start = self._resume(earlier.classifier)
        given = {"half_life_": settings.half_life, "classes_declared_": declared is not None}
        self._extras = start.extras | {key: value for key, value in given.items() if value}
        self._start, self._steps = start, earlier.steps if earlier else ()
        self._transform = Chain([step.chunk_map() for step in self._steps])
        grown_columns = first.current_columns if stream.grows else None
        self._model = live_model(start, self._extras.get("half_life_"), grown_columns)
        if declared is not None and earlier is not None and not start.schema.label_view:
            classes = settings.method.classes_after(start, declared, declared)
            if len(classes) > len(start.classes):
                self._model.add_classes(classes)
        self._limit_width()
        self._shown = self._model.schema.labels  # the classes that have a column in the predictions
        self._sample, self.validation = RunningProfile(), ProgressiveValidation(self._model.rule)
        self.n_rows, self.n_skipped, self.changed = 0, 0, earlier is not None

    def _begin(self, classes: Array, columns: Columns, first: Arrivals) -> FittedClassifier:
        method, positive = self._settings.method, self._settings.positive
        source, view = self._stream.origin, {}
        if positive is not None:
            if len(classes) and positions([positive], classes)[0] < 0:
                self._settings.warn(
                    f"--positive names {positive!r}, and the first labels are {listed(classes)}."
                )
            classes, view = np.array([0, 1]), {"positive": positive}
        if not len(classes):
            raise DataError(
                f"The first {FIRST_ROWS:,} rows of {source} have no labels. Name their "
                f"column with {with_option_names('--label')}, or if they come later, declare them "
                f"with {with_option_names('--classes')}."
            )
        schema = schema_of(columns, first.sparse, classes, f"The beginning of {source}")
        schema = replace(schema, n_rows=FIRST_ROWS, label_view=view)
        method.check(schema)
        method.classes_after(None, classes, None)
        return method.untrained(schema, first.first_rows)

    def _resume(self, start: FittedClassifier) -> FittedClassifier:
        method, positive = self._settings.method, self._settings.positive
        method.check(start.schema)
        if start.schema.multilabel:
            remedy = with_option_names("Use fit --resume.")
            raise DataError(f"The model is multilabel, and a stream is not. {remedy}")
        if positive is not None and str(positive) != str(start.schema.label_view.get("positive")):
            raise ValueError("--positive is not what the model was fitted with. Leave it out.")
        return replace(start, method=method)

    def _limit_width(self) -> None:
        self._stream.most_width = min(self._stream.most_width, self._model.most_width)

    def take(self, arrival: Arrival) -> None:
        model, start, whole = self._model, 0, arrival.chunk
        if arrival.moves is not None:
            model.move_columns(arrival.moves, whole.rows.shape[1], arrival.inputs)
        while start < whole.n_rows:
            schema = model.schema
            widest = max(len(schema.labels), schema.n_features // 8 if self._steps else 0)
            tile = self._transform(whole.sliced(start, start + max(TILE_SCORES // widest, 1)))
            start += self._take_tile(arrival._replace(chunk=tile, places=arrival.places[start:]))
        if arrival.moves is not None:  # only now, so that the rows that were read are not lost
            model.require_memory(model.schema)

    def skip_or_raise(self, fault: RowError) -> None:
        if not self._settings.skips:
            option = with_option_names("--skip-bad-lines")
            raise DataError(f"{fault} To skip such lines, pass {option}.")
        if self.n_skipped < _MOST_NAMED_FAULTS:
            self._settings.warn(f"Skipped: {fault}")
        self.n_skipped += int(np.count_nonzero(fault.rows))

    def _take_tile(self, tile: Arrival) -> int:
        """Returns how many rows it took, which is all unless the classes change."""
        chunk, done = tile.chunk, 0
        targets, faults = self._find_targets(tile), self._find_faults(chunk)
        for stop in sorted({*faults, *np.flatnonzero(targets == _NEW).tolist()}):
            self._learn(chunk.sliced(done, stop), targets[done:stop])
            done, fault = stop + 1, faults.get(stop)
            if fault is None:
                row = chunk.sliced(stop, done)
                label = np.asarray(tile.classes)[row.labels]
                is_cut = self._stream.may_be_cut(tile.origin, tile.places[stop:done]).any()
                fault = self._refusal_of(label, bool(is_cut))
                if fault is None:
                    self._learn_new_class(row, label)
                    return done
            self.skip_or_raise(tile.error(stop, fault))
        self._learn(chunk.sliced(done, chunk.n_rows), targets[done:])
        return chunk.n_rows

    def _find_targets(self, tile: Arrival) -> Array:
        found, view = tile.classes, self._start.schema.label_view
        if found is None or tile.chunk.targets is None:
            return np.full(tile.chunk.n_rows, _UNLABELLED, np.int32)
        if "positive" in view:
            position = positions([view["positive"]], found)
            lookup = (np.arange(len(found)) == position).astype(np.int32)
        else:
            lookup = positions(found, self._model.schema.labels)
            lookup[lookup < 0] = _NEW
        if "only" in view:
            lookup[positions(found, np.array(view["only"])) < 0] = _UNLABELLED
        targets: Array = np.append(lookup, np.int32(_UNLABELLED))[tile.chunk.targets]
        return targets

    def _find_faults(self, chunk: Chunk) -> dict[int, str]:
        """Why the model cannot take a row, by its position in the chunk."""
        method = self._settings.method
        faults = dict(SizeCheck.of(method, self._model.schema).faults(chunk))
        if method.needs_counts and (negative := values_of(chunk.rows) < 0).any():
            rows = to_matrix(with_values(chunk.rows, negative)).nonzero()[0].tolist()
            faults |= dict.fromkeys(rows, f"{method.title} {_NEEDS_COUNTS}")
        return faults

    def _refusal_of(self, label: Array, may_be_cut: bool) -> str | None:
        """Why a new label cannot become a class."""
        classes = self._model.schema.labels
        if label.tolist() == [self._label]:
            remedy = "If the line repeats the header, remove it, or name the files one by one."
        elif self._extras.get("classes_declared_") or not self._model.gains_classes:
            remedy = "Declare them all first with --classes, or translate it with --label-map."
        elif is_slip(str(label[0]), classes.astype(str).tolist(), is_last=may_be_cut):
            remedy = (
                "It looks like a total, a slip or a cut line. Translate it with --label-map, or "
                "if it is a class, declare all with --classes."
            )
        elif len(classes) >= _MOST_CLASSES:
            remedy = f"A stream may grow to {_MOST_CLASSES:,}. Check --label."
        else:
            return None
        fault = f"the label {listed(label)} is not among the classes {listed(classes)}"
        return f"{fault}. {with_option_names(remedy)}"

    def _learn(self, chunk: Chunk, targets: Array) -> None:
        if not chunk.n_rows:
            return
        labelled = targets >= 0
        scores = self._score_and_learn(chunk, targets * labelled, chunk.row_weights * labelled)
        if labelled.any():
            scored = Chunk(scores, targets, chunk.weights)
            known = scored if labelled.all() else scored.take(np.flatnonzero(labelled))
            self.validation.add(self._model.rule, known)
        self._write_scores(scores, chunk)

    def _learn_new_class(self, row: Chunk, label: Array) -> None:
        """Score the row before adding its class, so that its label cannot affect its score."""
        model = self._model
        old, classes = model.rule, joined(model.schema.labels, label)
        scores = self._score_and_learn(row, np.zeros(1, np.int32), np.zeros(1))
        self._write_scores(scores, row)
        model.add_classes(classes)
        self._limit_width()
        target, self.changed = positions(label, classes), True
        model.learn(replace(row, targets=target))
        self.validation.add_new_class(model.rule, old, Chunk(scores, target, row.weights))
        message = f"Row {self.n_rows:,} has a new class, {listed(label)}."
        if self.write is not None:
            message += with_option_names(" It has no column in the predictions: see --classes.")
        self._settings.warn(message)

    def _score_and_learn(self, chunk: Chunk, targets: Array, weights: Array) -> Array:
        chunk = replace(chunk, targets=targets, weights=weights)
        scores = self._model.learn(chunk)
        if not self._steps:
            self._sample.add(chunk, self._model.schema)
        self.n_rows, self.changed = self.n_rows + chunk.n_rows, True
        return scores

    def _write_scores(self, scores: Array, rows: Chunk) -> None:
        if self.write is not None:
            rule = self._model.rule
            proba, grown = rule.scorer.has_probabilities, len(self._shown) < len(rule.classes)
            tabulate = Tabulate(rule, proba, not proba, None, self._shown if grown else None)
            self.write(tabulate, Chunk(scores, extras=rows.extras))

    def positive_class(self) -> int | None:
        """That of a resumed model stays, so that its thresholds keep their meaning."""
        start, classes = self._start, self._model.schema.labels
        if len(classes) != 2:
            return None
        if self._settings.earlier is not None and len(start.classes) == 2:
            return start.positive
        weights = self.validation.class_weights.copy()
        weights[positions(start.classes, classes)] += start.n_rows_seen
        return positive_class(classes, weights)

    def fitted(self) -> FittedPipeline:
        """The model as it stands. Learning may go on."""
        start = self._start
        fitted = replace(
            self._model.fitted().deciding_like(start),
            n_rows_seen=start.n_rows_seen + self.n_rows,
            extras=self._extras,
            profile=start.profile_after(self._sample.profile()),
            positive=self.positive_class(),
        )
        return replace(self._settings.earlier or FittedPipeline((), fitted), classifier=fitted)


def _declared_classes(
    given: Sequence[object] | None, found: Array, columns: Columns
) -> Array | None:
    """The `given` classes, converted to the type of the stream's labels."""
    if given is None:
        return None
    labels = plain_labels(given).reshape(-1)
    texts, kind = list(map(str, labels.tolist())), columns.recipe and columns.recipe.label_type
    if not kind and labels.dtype.kind == "U":
        kind = label_type(texts, False) if found.dtype.kind != "U" else "text"
    if kind:
        suffix = ".0" if labels.dtype.kind == "f" else ""
        known = [typed(text.removesuffix(suffix), kind) for text in texts]
        if None in known:
            raise DataError(
                f"The class {texts[known.index(None)]!r} is declared, but the labels are {kind}s. "
                "Spell it as they are, or translate them with "
                f"{with_option_names('--label-map OLD=NEW')}."
            )
        labels = np.array(known)
    return union([labels])
