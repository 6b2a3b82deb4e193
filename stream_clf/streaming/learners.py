"""A model while it learns from a stream. It changes in place, where a `Fitted` never does."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stream_clf.arguments import check_that
from stream_clf.chunk import CHUNK_BYTES, MAX_FEATURES, Chunk, concatenated
from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.classes import Recode, positions
from stream_clf.data.loaders import in_memory
from stream_clf.data.schema import Columns, InputColumn, Schema
from stream_clf.engine.budget import model_allowance, require
from stream_clf.engine.threads import TaskThreads
from stream_clf.features.encoding.stored import input_columns
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array, Rows
from stream_clf.models import fitting
from stream_clf.models.class_weights import class_factors
from stream_clf.models.classifier import (
    ClassifierMethod,
    FittedClassifier,
    IncrementalMethod,
    n_scores,
)
from stream_clf.models.decisions import DecisionRule
from stream_clf.models.far_values import FarCheck
from stream_clf.models.linear.dynamic import FittedDynamic, OneClassScorer, word_runs
from stream_clf.models.linear.online import FittedOnline
from stream_clf.models.linear.running_units import RunningUnits
from stream_clf.models.one_pass.base import OnePassMethod, Unready
from stream_clf.models.profiling import ENOUGH_ROWS, spreads_of
from stream_clf.models.scorer import GivenScores, Scorer, VotingScorer
from stream_clf.solvers.online.epochs import Epochs
from stream_clf.solvers.online.learning import Learning

_FIRST_ROWS = 256
_MOST_BATCH_ROWS = 1000
_BATCHES = 8  # a batch has at most 1/8 of the rows so far, and of a half-life


class LiveModel:
    """What a stream needs of a model."""

    gains_classes = True
    most_width = MAX_FEATURES  # that it has memory for
    scorer: Scorer

    def __init__(self, start: FittedClassifier) -> None:
        self.method, self.schema = start.method, start.schema
        can_predict = start.n_rows_seen and not isinstance(start, Unready)
        self._own_rule = DecisionRule.of(start) if can_predict else None

    @property
    def rule(self) -> DecisionRule:
        """For rows that are scores. It is the first model's own, until a new class comes."""
        own, classes = self._own_rule, self.schema.labels
        if own is None or len(own.classes) < len(classes):
            return DecisionRule(self.given_scores, classes)
        return replace(own, scorer=self.given_scores)

    @property
    def given_scores(self) -> Scorer:
        """The scorer of rows that are the scores of `learn` already."""
        return GivenScores(link=self.scorer.link, one_vs_rest=self.scorer.one_vs_rest)

    def learn(self, chunk: Chunk) -> Array:
        """The scores of each row before it is learnt. A row of weight 0 is only scored."""
        raise NotImplementedError

    def add_classes(self, classes: Array) -> None:
        """Go on with these classes, which include the present ones."""
        raise NotImplementedError

    def move_columns(self, moves: Array, width: int, inputs: tuple[InputColumn, ...]) -> None:
        """Go on with wider rows, if the method `gains_columns`. See `Arrival`."""
        raise NotImplementedError

    def require_memory(self, schema: Schema) -> None:
        size = f"{schema.n_features:,} features and {len(schema.labels):,} classes"
        require(self.method.footprint(schema), f"Growing to {size}", self.method.memory_remedy)

    def fitted(self) -> FittedClassifier:
        """The model as it stands. Learning may go on."""
        raise NotImplementedError


class LiveDynamic(LiveModel):
    """`columns` is a reader's `current_columns`. The schema has the rows' spare columns too."""

    def __init__(
        self, start: FittedDynamic, columns: Callable[[Array], tuple[Columns, Array]] | None
    ) -> None:
        super().__init__(start)
        start.verify()
        self._filters, self._columns = start.filters.copied(), columns
        self._settings = self.method.filter_settings(self.schema)

    @property
    def given_scores(self) -> Scorer:
        kind = OneClassScorer if len(self.schema.labels) == 1 else GivenScores
        return kind(link="logit", one_vs_rest=True)

    def learn(self, chunk: Chunk) -> Array:
        data = chunk.rows, chunk.labels, chunk.row_weights
        return self._filters.learn(*data, self._settings, word_runs(self.schema, self._filters))

    def add_classes(self, classes: Array) -> None:
        old = self.schema.labels
        schema = replace(self.schema, classes=classes)
        self.require_memory(schema)
        self.schema = schema
        self._filters = self._filters.with_classes(positions(old, classes), len(classes))

    @property
    def most_width(self) -> int:  # type: ignore[override]
        widths = (replace(self.schema, n_features=width) for width in (2**20, 2**21))
        narrow, wide = (self.method.footprint(schema).least for schema in widths)
        return int((model_allowance() - 2 * narrow + wide) / (wide - narrow) * 2**20) - 1

    def move_columns(self, moves: Array, width: int, inputs: tuple[InputColumn, ...]) -> None:
        self._filters = self._filters.with_columns(slice(None), moves, width)
        self.schema = replace(self.schema, n_features=width, inputs=inputs)

    def fitted(self) -> FittedClassifier:
        if self._columns is None:
            return self.method.fitted_from(self.schema, self._filters.copied())  # type: ignore[no-any-return]
        now, places = self._columns(self._filters.centres_and_scales()[0])
        filters = self._filters.with_columns(places, slice(None), len(places))
        now = replace(now, classes=self.schema.classes)
        schema = replace(self.schema, **vars(now), inputs=input_columns(now.recipe))
        return self.method.fitted_from(schema, filters)  # type: ignore[no-any-return]


class LiveOnline(LiveModel):
    """All the rows are one epoch, in their order."""

    gains_classes = False

    def __init__(self, start: FittedOnline) -> None:
        super().__init__(start)
        method, classes = self.method, start.classes
        method.check_start(start)
        self._start, self.scorer = start, start.scorer()
        self._factors = class_factors(method.class_weight, classes, np.ones(len(classes)))
        task = method.loss, method.rule(), start.problems, TaskThreads(1), model_allowance()
        self._learning = Learning(start.learner, *task)
        self._learner, self._some_rows = self._learning.start(), list[Rows]()
        self._units = RunningUnits.of(start)

    def learn(self, chunk: Chunk) -> Array:
        if (room := ENOUGH_ROWS - sum(rows.shape[0] for rows in self._some_rows)) > 0:
            self._some_rows.append(chunk.take(np.arange(min(room, chunk.n_rows))).rows)
        runs = self._units.standardise(chunk) if self._units and chunk.n_rows else [chunk]
        return np.vstack(list(map(self._learn, runs)))

    def _learn(self, chunk: Chunk) -> Array:
        chunk = replace(chunk, weights=chunk.row_weights * self._factors[chunk.labels])
        scores = np.empty((chunk.n_rows, len(self._learning.problems)))
        self._learner = self._learning.add(self._learner, chunk, scores)
        return self.scorer.votes(scores) if isinstance(self.scorer, VotingScorer) else scores

    def fitted(self) -> FittedClassifier:
        learner = copy.deepcopy(self._learner)
        history = learner.added_to(self._start.history, self._learning.rule.alpha)
        epochs = Epochs(learner, self._start.seed, history)
        spreads = self._start.spreads
        if spreads is None and self._some_rows:
            spreads = spreads_of(self._some_rows)
        fitted: FittedOnline = self.method.fitted_from(self.schema, epochs, history[-1])
        moments = self._units.moments if self._units else None
        return replace(fitted.in_own_units(moments), spreads=spreads)


class LiveBatches(LiveModel):
    """Any other incremental model. It learns in batches whose sizes do not depend on timing."""

    def __init__(self, start: FittedClassifier, half_life: float | None) -> None:
        super().__init__(start)
        self._half_life, self._n_learnt = half_life, start.n_rows_seen
        self._waiting: list[Chunk] = []
        self._first: list[Chunk] = []  # the batches that are too small to show a far value
        self._n_before = start.n_rows_seen
        self._use(start, trained=getattr(start, "summary", start.n_rows_seen or None) is not None)

    def _use(self, model: FittedClassifier, trained: bool = True) -> None:
        self._model, self.schema = model, replace(self.schema, classes=model.classes)
        self._ready = trained and not isinstance(model, Unready)
        link = "logit" if self.method.has_probabilities else None
        self.scorer = model.scorer() if self._ready else Scorer(link=link)  # type: ignore[arg-type]

    def learn(self, chunk: Chunk) -> Array:
        scores, start = [], 0
        learnable = np.flatnonzero(chunk.row_weights > 0)
        while start < chunk.n_rows:
            room = self._batch_rows() - sum(part.n_rows for part in self._waiting)
            taken, learnable = learnable[:room], learnable[room:]
            stop = int(taken[-1]) + 1 if len(taken) == room else chunk.n_rows
            scores.append(self._scores(chunk.sliced(start, stop)))
            if len(taken):
                self._waiting.append(replace(chunk, extras={}).take(taken))
            if len(taken) == room:
                self._update(self.schema.labels)
            start = stop
        return np.vstack(scores)

    def _batch_rows(self) -> int:
        span = min(self._n_learnt, self._half_life or np.inf)
        return int(np.clip(span // _BATCHES, 1, _MOST_BATCH_ROWS))

    def _scores(self, chunk: Chunk) -> Array:
        """A model that cannot predict yet gives all classes the same score."""
        if not self._ready:
            return np.zeros((chunk.n_rows, n_scores(self.schema)))
        return self.scorer.scores(chunk.rows)

    def add_classes(self, classes: Array) -> None:
        recode = Recode(positions(self.schema.labels, classes), len(classes))
        self._waiting = list(map(recode, self._waiting)) or [self._no_weight()]
        self._update(classes)

    def _no_weight(self) -> Chunk:
        return Chunk(np.zeros((1, self.schema.n_features)), np.zeros(1, np.int32), np.zeros(1))

    def _update(self, classes: Array) -> None:
        waiting, self._waiting = self._waiting, []  # a batch that fails is not tried again
        with warnings.catch_warnings(action="ignore"):  # `fitted` repeats those that still apply
            self._use(self._after(waiting, classes))
        if self._n_learnt - self._n_before < _FIRST_ROWS:
            self._first += [part for part in waiting if part.row_weights.any()]
        elif self._first:
            first, self._first = concatenated(self._first), []
            FarCheck.of(self.method, self.schema).refuse_in(first)  # for its warnings, once
        self._n_learnt += sum(int(np.count_nonzero(part.row_weights)) for part in waiting)

    def _after(self, waiting: list[Chunk], classes: Array) -> FittedClassifier:
        rows, model = concatenated(waiting), self._model
        if self._first and rows.row_weights.any():
            so_far = concatenated([*self._first, rows]).numbered(0, None)
            FarCheck.of(self.method, self.schema).refuse_in(so_far)
        if self._half_life is not None:
            ages = np.arange(np.count_nonzero(rows.row_weights), -1, -1)
            before, *shares = 0.5 ** (ages / self._half_life)
            rows = replace(rows, weights=rows.row_weights * (shares or 1))
            if (summary := getattr(model, "summary", None)) is not None:
                model = replace(model, summary=summary.scaled(before))  # type: ignore[call-arg]
        rows = rows.numbered(self._n_learnt - self._n_before, None)  # as errors should name them
        loader = replace(in_memory(rows, min(rows.rows.nbytes + 1, CHUNK_BYTES)), keeps_ids=True)
        data = Dataset.of([loader], replace(self.schema, classes=classes), lazy=False)
        return fitting.fit(self.method, data, model, profiles=False)  # type: ignore[no-any-return]

    def fitted(self) -> FittedClassifier:
        waiting, self._waiting = self._waiting, []
        model = self._after(waiting or [self._no_weight()], self.schema.labels)
        self._waiting = waiting
        return model


def live_model(
    start: FittedClassifier,
    half_life: float | None,
    columns: Callable[[Array], tuple[Columns, Array]] | None,
) -> LiveModel:
    if isinstance(start, FittedDynamic):
        return LiveDynamic(start, columns)
    if isinstance(start, FittedOnline):
        return LiveOnline(start)
    return LiveBatches(start, half_life)


def check_method(method: ClassifierMethod, half_life: float | None) -> None:
    if not isinstance(method, IncrementalMethod):
        raise ValueError(
            f"A {method.title} needs all rows at once, and cannot learn from a stream. Use a "
            "model that has partial_fit, such as dynamic, sgd-logistic, multinomial-nb or lda."
        )
    method.check_settings()
    if half_life is None:
        return
    if not isinstance(method, OnePassMethod):
        raise ValueError(
            f"{with_option_names('--half-life')} is for one-pass models, such as naive Bayes and "
            f"LDA, and not for {method.title}. The dynamic model finds its own rate of forgetting."
        )
    check_that("half_life", half_life, "a number of rows, at least 1", lambda rows: rows >= 1)
