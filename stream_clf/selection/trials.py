"""Fitting and judging many models in shared passes, in batches that fit the memory budget."""

import dataclasses
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from stream_clf.data.dataset import Dataset
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.engine.loader import Step
from stream_clf.engine.plan import Pass, Plan, summarise, together, viewed
from stream_clf.engine.row_orders import Sample
from stream_clf.errors import DataError
from stream_clf.features.base import cut_to_grow
from stream_clf.models.base import Classifier
from stream_clf.models.neighbor_rows import StreamedRows
from stream_clf.models.neighbors import KNeighborsClassifier
from stream_clf.models.one_pass import OnePassClassifier, SizedReducer
from stream_clf.models.scorer import LinearScorer, Scorer
from stream_clf.selection.evaluation import Evaluation
from stream_clf.selection.judge import Judge
from stream_clf.selection.rule import Rule
from stream_clf.selection.views import Attempting, Chain, Scored, SomeColumns, Split

T = TypeVar("T")

SUMMARIES_ALIVE = 3  # a batch leaves room for this many copies of its summaries
_STACKED_SCORES = 16  # linear models are scored in one product, up to this many columns


@dataclass(eq=False)
class Trial:
    """A model to fit on one side of a split and judge on the other, and how that went.

    Trials with the same split and the very same `steps` tuple share the fitted steps.
    """

    steps: tuple[Any, ...]
    classifier: Classifier
    split: Split
    evaluation: Evaluation | None = None
    fault: DataError | None = None
    warnings: list[str] = field(default_factory=list)
    n_passes: int = 0
    fitted: list[Any] | None = None  # the steps and the classifier, if they are kept
    scorer: Scorer | None = None

    def score(self, metric: str) -> float:
        """NaN if there is none."""
        value = getattr(self.evaluation, metric, None)
        return np.nan if value is None else float(value)

    def notes(self, metric: str) -> list[str]:
        """Why there is no score, if so, and then the warnings."""
        notes = [] if self.fault is None else [str(self.fault)]
        if self.evaluation is not None and np.isnan(self.score(metric)):
            notes.append(
                self.evaluation.undefined.get(metric, f"{metric} does not suit this task.")
            )
        return list(dict.fromkeys(notes + self.warnings))


def schemas(steps: Sequence[Any], schema: Schema) -> list[Schema]:
    """What each step will be given, and last what the classifier will."""
    found = [schema]
    for step in steps:
        found.append(step._output_schema(found[-1]))
    return found


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


class Bench:
    """Runs trials on one dataset.

    Parameters
    ----------
    metric
        The only one to work out, or None for all.
    surveying
        Keep the fitted models, and go on when one refuses rows in the middle of a pass.
    """

    def __init__(
        self, data: Dataset, trials: Sequence[Trial], metric: str | None, surveying: bool = False
    ) -> None:
        self._metric, self._surveying, self._schema = metric, surveying, data.schema
        # The training summary of a one-pass model without steps, where it is known without a pass.
        self.known: Callable[[SizedReducer, Split], Any] | None = None
        self._schemas = {
            id(trial.steps): schemas(trial.steps, data.schema)
            for trial, *_ in grouped(trials, lambda trial: id(trial.steps))
        }
        widest = max(schema.row_bytes for stages in self._schemas.values() for schema in stages)
        self.data = cut_to_grow(data, widest / data.schema.row_bytes)
        for trial in trials:
            try:
                if trial.fault is None:
                    self._check(trial)
            except DataError as error:
                trial.fault = error.with_traceback(None)
        self.trials = [trial for trial in trials if trial.fault is None]

    def _check(self, trial: Trial) -> None:
        *inputs, schema = self._schemas[id(trial.steps)]
        for step, given in zip(trial.steps, inputs, strict=True):
            clone(step)._plan(given)
        classifier = trial.classifier
        (classifier._check_labels if self._streams(trial) else classifier._check_task)(schema)

    def _streams(self, trial: Trial) -> bool:
        model, schema = trial.classifier, self._schemas[id(trial.steps)][-1]
        return isinstance(model, KNeighborsClassifier) and model._must_stream(schema, self.data)

    def reducer(self, trial: Trial) -> SizedReducer | None:
        """That of a one-pass model."""
        if not isinstance(trial.classifier, OnePassClassifier):
            return None
        return trial.classifier._reducer(self._schemas[id(trial.steps)][-1])

    def batches(self, taken: int = 0) -> tuple[list[list[Trial]], Footprint]:
        """The trials in batches, and room for any one of those. `taken` bytes are held already."""
        batches: list[list[Trial]] = []
        paid: set[Hashable] = set()
        total = most = Footprint(model=taken)
        for trial in (trial for group in grouped(self.trials, _shared_rows) for trial in group):
            costs = dict(self._costs(trial))
            more = sum((costs[key] for key in costs.keys() - paid), total)
            if not batches or more.model + SUMMARIES_ALIVE * more.task > model_allowance():
                batches.append([])
                paid, more = set(), sum(costs.values(), Footprint(model=taken))
            batches[-1].append(trial)
            paid, total = paid | costs.keys(), more
            sizes = max(most.model, total.model), max(most.task, total.task)
            most = Footprint(*sizes, most.shuffles or total.shuffles)
        return batches, most

    def _costs(self, trial: Trial) -> Iterator[tuple[Hashable, Footprint]]:
        """What a trial takes, by keys that are equal where trials share it."""
        *inputs, schema = self._schemas[id(trial.steps)]
        steps = zip(trial.steps, inputs, strict=True)
        yield _shared_rows(trial), sum((s._footprint(given) for s, given in steps), Footprint())
        n_classes = len(schema.labels)
        yield (trial, "confusion"), Footprint(task=8 * n_classes**2)
        if self._streams(trial):
            return
        footprint, reducer = trial.classifier._footprint(schema), self.reducer(trial)
        if reducer is None or self._surveying:
            yield trial, footprint
            return
        # One model is finalised at a time, and only its scorer stays.
        yield reducer, Footprint(model=footprint.model)
        yield trial, Footprint(model=reducer.nbytes)
        if trial.steps or self.known is None:
            yield (reducer, _shared_rows(trial)), Footprint(task=footprint.task)

    def plan(self, batch: list[Trial]) -> Plan[Any]:
        return together([self._group(group, len(batch)) for group in grouped(batch, _shared_rows)])

    def _group(self, trials: list[Trial], sharing: int) -> Plan[None]:
        """Trials that see the same rows: each chunk is cut and transformed once for them all."""
        split, schema, steps = trials[0].split, self._schema, clone(list(trials[0].steps))
        maps: list[Step] = []
        for step in steps:
            yield from viewed(step._plan(schema), Chain([split.train, *maps]))
            maps.append(step._step())
            schema = step._after(schema)
        train = Chain([split.train, *maps])
        sharers = grouped(trials, lambda trial: self.reducer(trial) or trial)
        fits = [self._guarded(self._fit(some, steps, schema, train), some) for some in sharers]
        yield from viewed(together(fits), train)
        judges = list(self._judges([trial for trial in trials if trial.scorer], sharing))
        yield from viewed(together(judges), Chain([split.test, *maps]))

    def _fit(
        self, trials: list[Trial], steps: list[Any], schema: Schema, train: Step
    ) -> Plan[None]:
        """One trial, or several one-pass models of the same summary."""
        reducer, summary = self.reducer(trials[0]), None
        if reducer is not None and self.known is not None and not steps:
            summary = self.known(reducer, trials[0].split)
        elif reducer is not None:
            summary = yield from summarise(reducer, "statistics")
        for trial in trials:
            model = clone(trial.classifier)
            if model.get_params().get("random_state", 0) is None:
                model.set_params(random_state=trial.split.seed)  # equal shuffles share their reads
            if reducer is not None:
                yield from _recorded(_concluding(model, schema, summary), trial)
            elif self._streams(trial):
                rows = StreamedRows(tuple(loader.then(train) for loader in self.data.loaders))
                model._refer(rows, schema)
            else:
                yield from _recorded(model._plan(schema), trial)
            if trial.fault is None:
                trial.scorer = model._scorer()
                model.n_passes_ = trial.n_passes if reducer is None else 1
                trial.fitted = [*steps, model] if self._surveying else None

    def _guarded(self, plan: Plan[None], trials: list[Trial]) -> Plan[None]:
        """When surveying, a reducer's refusal becomes the fault of its trials."""
        if not self._surveying:
            yield from plan
            return
        request = next(plan, None)
        while request is not None:
            attempt = yield dataclasses.replace(request, reducer=Attempting(request.reducer))
            if attempt.fault:
                for trial in trials:
                    trial.fault = DataError(attempt.fault)
                return
            request = _advance(plan, attempt.summary)

    def _judges(self, trials: list[Trial], sharing: int) -> Iterator[Plan[Any]]:
        classes = self._schema.labels
        n_scores = 1 if len(classes) == 2 and not self._schema.multilabel else len(classes)
        linear = [trial for trial in trials if type(trial.scorer) is LinearScorer]
        size = _STACKED_SCORES // n_scores

        def judged(trial: Trial, scorer: Scorer) -> Plan[None]:
            rule, n_rows = Rule(scorer, classes), self._schema.n_rows
            judge = Judge.of(rule, n_rows, metric=self._metric, sharing=sharing)
            trial.scorer = None
            trial.evaluation = yield from _recorded(judge.plan(), trial)

        stacks = [linear[n : n + size] for n in range(0, len(linear), size)] if size > 1 else []
        for stack in stacks:
            joint, parts = _stacked([trial.scorer for trial in stack], n_scores)
            yield viewed(together(list(map(judged, stack, parts))), Scored(joint))
        for trial in trials:
            if trial.scorer is not None and not (stacks and trial in linear):
                yield judged(trial, trial.scorer)


def _shared_rows(trial: Trial) -> Hashable:
    return id(trial.steps), trial.split


def _concluding(model: OnePassClassifier, schema: Schema, summary: Any) -> Plan[None]:
    model._remember(schema)
    model._conclude(summary)
    yield from ()


def _advance(plan: Plan[None], answer: Any) -> Pass | None:
    try:
        return plan.send(answer)
    except StopIteration:
        return None


def _recorded(plan: Plan[T], trial: Trial) -> Plan[T | None]:
    """Note a plan's warnings, refusal and passes in its trial, so that the others go on."""
    answer = None
    while True:
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                request = plan.send(answer)
            except StopIteration as finished:
                result: T = finished.value
                return result
            except DataError as error:
                trial.fault = error.with_traceback(None)
                return None
            finally:
                trial.warnings += [str(warning.message) for warning in caught]
        trial.n_passes += not isinstance(request.order, Sample)
        answer = yield request


def _stacked(scorers: Sequence[Any], n_scores: int) -> tuple[Scorer, list[Scorer]]:
    """One scorer with the columns of all, and for each a scorer that picks its own from those."""
    weights = np.hstack([scorer.weights for scorer in scorers])
    intercept = np.concatenate([scorer.intercept for scorer in scorers])
    # A full set of columns fills the vector registers, and is faster than half as many.
    spare = _STACKED_SCORES - len(intercept) if len(intercept) > 4 else 0
    joint = LinearScorer(
        weights=np.pad(weights, [(0, 0), (0, spare)]), intercept=np.pad(intercept, (0, spare))
    )
    kinds = [field.name for field in dataclasses.fields(Scorer)]
    return joint, [
        SomeColumns(
            columns=slice(n * n_scores, (n + 1) * n_scores),
            **{kind: getattr(scorer, kind) for kind in kinds},
        )
        for n, scorer in enumerate(scorers)
    ]
