"""Fitting and evaluating many models in shared passes."""

import contextlib
import functools
import operator
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from stream_clf.data.dataset import Dataset
from stream_clf.data.loaders import Chain
from stream_clf.data.schema import Schema
from stream_clf.data.splits import Split
from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.engine.loader import Step
from stream_clf.engine.plan import Done, Plan, Summing, advance, summarise, together, viewed
from stream_clf.engine.row_orders import is_full_read
from stream_clf.errors import DataError
from stream_clf.models.class_weights import with_class_weights
from stream_clf.models.classifier import FittedClassifier
from stream_clf.models.decisions import DecisionRule
from stream_clf.models.far_values import FarCheck
from stream_clf.models.fitting import plan_of
from stream_clf.models.linear.exact import ExactMethod
from stream_clf.models.linear.variants import Variant
from stream_clf.models.one_pass.base import OnePassMethod, SizedReducer
from stream_clf.models.pipeline import FittedPipeline, PipelineMethod
from stream_clf.models.profiling import with_profile
from stream_clf.models.steps.base import FittedStep, cut_for_growth
from stream_clf.selection.attempts import Attempting
from stream_clf.selection.evaluation import Evaluation
from stream_clf.selection.evaluator import Evaluator, least_summary_bytes
from stream_clf.selection.scoring import SCORINGS
from stream_clf.selection.stacking import scored_together
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.stats.covariance import LostDigits

T = TypeVar("T")

_SUMMARIES_ALIVE = 3  # a batch leaves room for this many copies of its summaries

# Gives the summary of a split's training rows without a pass.
KnownSummaries: TypeAlias = Callable[[SizedReducer, Split], Any]


@dataclass(eq=False)
class Trial:
    """A model to fit on one side of a split and evaluate on the other, and the outcome."""

    method: PipelineMethod
    split: Split
    fault: DataError | None = None
    by_reference: bool = False  # the model refers to its training rows, and holds none
    rule: DecisionRule | None = None  # from the fit until the evaluation
    fitted: FittedPipeline | None = None
    evaluation: Evaluation | None = None
    warnings: list[str] = field(default_factory=list)
    n_passes: int = 0

    @property
    def rows_key(self) -> Hashable:
        """Equal for trials whose classifiers see the same rows, after the same steps."""
        return repr([(type(step), step.settings()) for step in self.method.steps]), self.split

    def reducer(self, schema: Schema) -> SizedReducer | None:
        """The classifier's reducer for rows of this schema, or None unless it is one-pass."""
        classifier = self.method.classifier
        return classifier.reducer(schema) if isinstance(classifier, OnePassMethod) else None

    @property
    def stack_key(self) -> Hashable:
        """Equal for trials that differ only in C, and in the fold if nothing is learnt first."""
        settings = self.method.classifier.settings() | {"C": None}
        own_rows = self.method.steps or settings.get("class_weight") == "balanced"
        return self.method.classifier.title, repr(settings), self.rows_key if own_rows else None

    def score(self, metric: str) -> float:
        """NaN if there is none."""
        value = None if self.evaluation is None else self.evaluation.value_of(metric)
        return np.nan if value is None else float(value)

    def notes(self, metric: str) -> list[str]:
        """Why there is no score, if so, and then the warnings."""
        notes = [] if self.fault is None else [str(self.fault)]
        if self.evaluation is not None and np.isnan(self.score(metric)):
            reason = self.evaluation.undefined.get(SCORINGS[metric].attribute)
            notes.append(f"{metric} does not suit this task." if reason is None else reason)
        return list(dict.fromkeys(notes + self.warnings))


def _grouped(trials: Iterable[Trial], key: Callable[[Trial], T]) -> dict[T, list[Trial]]:
    groups: dict[T, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(key(trial), []).append(trial)
    return groups


def _by_rows(trials: Iterable[Trial]) -> list[list[Trial]]:
    return list(_grouped(trials, lambda trial: trial.rows_key).values())


@dataclass(frozen=True, eq=False)
class TrialGroup:
    """Trials of one exact method, whose problems share stacks. `schema` is that after the steps."""

    trials: list[Trial]
    schema: Schema

    @classmethod
    def among(cls, trials: Iterable[Trial], schema: Schema) -> list["TrialGroup"]:
        methods = {trial: trial.method.classifier for trial in trials}
        exact = (t for t, m in methods.items() if isinstance(m, ExactMethod) and not m.chooses_c)
        groups = _grouped(exact, lambda trial: trial.stack_key).values()
        found = [cls(group, group[0].method.schemas(schema)[-1]) for group in groups]
        return [each for each in found if len(each.trials) > 1 and each.gains()]

    @property
    def method(self) -> ExactMethod:
        assert isinstance(self.trials[0].method.classifier, ExactMethod)
        return self.trials[0].method.classifier

    @property
    def spans_folds(self) -> bool:
        """Then it sees all rows, and each problem leaves out those of its fold."""
        return len({trial.split for trial in self.trials}) > 1

    def variants(self) -> list[Variant]:
        masks = {t.split: t.split.trains_on if self.spans_folds else None for t in self.trials}
        return [Variant(t.method.classifier.settings()["C"], masks[t.split]) for t in self.trials]

    def footprint(self) -> Footprint:
        return self.method.each_problem(self.schema, self.variants()).footprint()

    def gains(self) -> bool:
        variants = self.variants()
        finite = all(np.inf > variant.C for variant in variants)
        return finite and self.method.stacks(self.schema, variants)


def prepare(trials: Sequence[Trial], data: Dataset) -> tuple[list[Trial], Dataset]:
    """The trials that pass their checks, and the data in chunks small enough for their steps."""
    widest = data.schema.row_bytes
    for group in _by_rows(trials):
        *inputs, schema = group[0].method.schemas(data.schema)
        widest = max(widest, schema.row_bytes, *(given.row_bytes for given in inputs))
        rows = replace(data, schema=schema, store=None)
        for trial in (trial for trial in group if trial.fault is None):
            with _recording([trial]):
                for step, given in zip(trial.method.steps, inputs, strict=True):
                    step.check(given)
                trial.by_reference = trial.method.classifier.refers_to(rows)
                if not trial.by_reference:
                    trial.method.classifier.check(schema)
    runnable = [trial for trial in trials if trial.fault is None]
    return runnable, cut_for_growth(data, widest / data.schema.row_bytes)


@dataclass(frozen=True)
class TrialRunner:
    """Makes the plan of a batch of trials.

    Attributes
    ----------
    metric
        The only metric to compute, or None for all.
    known
        Gives one-pass models without steps their summaries, so that they need no pass.
    keeps_models
        Keep each fitted model, and go on when one refuses rows in the middle of a pass.
    details
        Keep the confusion matrix and the curves of each evaluation.
    positive
        The position of the positive class, which is the same for all trials.
    """

    data: Dataset
    metric: str | None
    known: KnownSummaries | None = None
    keeps_models: bool = False
    details: bool = False
    positive: int = 1

    def _stacked(self, trials: Iterable[Trial]) -> list[TrialGroup]:
        return [] if self.keeps_models else TrialGroup.among(trials, self.data.schema)

    def in_batches(
        self, trials: Sequence[Trial], taken: int = 0
    ) -> tuple[list[list[Trial]], Footprint]:
        """Batches that fit the budget beside `taken` bytes, and a footprint that covers each."""
        batches: list[list[Trial]] = []
        counted: set[Hashable] = set()
        total = most = Footprint(model=taken)
        groups = {trial: group for group in self._stacked(trials) for trial in group.trials}
        units = (groups.get(trial, trial) for alike in _by_rows(trials) for trial in alike)
        for unit in dict.fromkeys(units):  # trials that share stacks must be in one batch
            members = unit.trials if isinstance(unit, TrialGroup) else [unit]
            costs = self._costs(unit, members)
            total = sum((costs[key] for key in costs.keys() - counted), total)
            if not batches or total.model + _SUMMARIES_ALIVE * total.task > model_allowance():
                batches.append([])
                counted.clear()
                total = sum(costs.values(), Footprint(model=taken))
            batches[-1] += members
            counted.update(costs)
            most |= total
        return batches, most

    def _costs(self, unit: Trial | TrialGroup, members: list[Trial]) -> dict[Hashable, Footprint]:
        """The parts of the memory that a unit needs. A part that units share has the same key."""
        trial = members[0]
        *inputs, schema = trial.method.schemas(self.data.schema)
        steps = zip(trial.method.steps, inputs, strict=True)
        of_metrics = Footprint(task=least_summary_bytes(schema, self.metric, self.details))
        costs: dict[Hashable, Footprint] = {
            trial.rows_key: sum((step.footprint(given) for step, given in steps), Footprint()),
            (unit, "metrics"): of_metrics * len(members),
        }
        if isinstance(unit, TrialGroup):
            return costs | {unit: unit.footprint()}
        if trial.by_reference:
            return costs
        footprint, reducer = trial.method.classifier.footprint(schema), trial.reducer(schema)
        if reducer is None or self.keeps_models:
            return costs | {trial: footprint}
        # Models are computed from the summary one at a time, and only their scorers are kept.
        costs[reducer] = Footprint(model=footprint.model)
        costs[trial] = Footprint(model=reducer.nbytes)
        if trial.method.steps or self.known is None:
            costs[reducer, trial.rows_key] = Footprint(task=footprint.task)
        return costs

    def plan(self, batch: list[Trial]) -> Plan[None]:
        across = [group for group in self._stacked(batch) if group.spans_folds]
        yield from together(list(map(self._fit_stacked, across)))
        yield from together([self._run(alike, len(batch)) for alike in _by_rows(batch)])

    def _run(self, trials: list[Trial], sharing: int) -> Plan[None]:
        """Trials that see the same rows: each chunk is cut and transformed once for them all."""
        split, schema = trials[0].split, self.data.schema
        steps: list[FittedStep] = []
        maps: list[Step] = []
        for method in trials[0].method.steps:
            steps.append((yield from viewed(plan_of(method, schema), Chain([split.train, *maps]))))
            maps.append(steps[-1].chunk_map())
            schema = steps[-1].schema_after(schema)
        train = Chain([split.train, *maps])
        waiting = [trial for trial in trials if trial.rule is None and trial.fault is None]
        groups = self._stacked(waiting)
        others = (trial for trial in waiting if not any(trial in each.trials for each in groups))
        fits = []
        for key, sharers in _grouped(others, lambda t: t.reducer(schema) or t).items():
            if isinstance(key, Trial):
                fits.append(self._fit(key, schema, train))
            else:
                fits.append(self._fit_from_summary(key, sharers, schema, train))
        fits += (self._fit_stacked(replace(group, schema=schema)) for group in groups)
        yield from viewed(together(fits), train if maps else split.train_in_place)
        rules = {trial: trial.rule for trial in trials if trial.rule is not None}
        evaluations = scored_together(rules, functools.partial(self._evaluate, sharing=sharing))
        testing = viewed(evaluations, Chain([split.test, *maps]))
        if not self.keeps_models:
            yield from testing
            return
        counting = summarise(Summing(operator.attrgetter("n_rows"), 0), "profile")
        profiling = viewed(with_profile(counting, self.data.schema), split.train_in_place)
        _, (n_rows, profile) = yield from together([testing, profiling])
        for trial in trials:
            if trial.fitted is not None:
                classifier = replace(trial.fitted.classifier, n_rows_seen=n_rows)
                trial.fitted = FittedPipeline(tuple(steps), classifier).with_profile(profile)

    def _keep(self, trial: Trial, fitted: FittedClassifier) -> None:
        trial.rule = DecisionRule.of(fitted)
        if self.keeps_models:
            fitted = replace(fitted, n_passes=trial.n_passes, positive=self.positive)
            trial.fitted = FittedPipeline((), fitted)

    def _fit(self, trial: Trial, schema: Schema, train: Step) -> Plan[None]:
        method: Any = trial.method.classifier
        if method.settings().get("random_state", 0) is None:  # equal shuffles share their reads
            method = replace(method, random_state=trial.split.seed)
        if trial.by_reference:
            rows = Dataset(tuple(loader.then(train) for loader in self.data.loaders), schema)
            self._keep(trial, method.fit_by_reference(rows))
        elif fitted := (yield from self._recorded(plan_of(method, schema), [trial])):
            self._keep(trial, fitted)

    def _fit_from_summary(
        self, reducer: SizedReducer, trials: list[Trial], schema: Schema, train: Step
    ) -> Plan[None]:
        if self.known is not None and not trials[0].method.steps:
            summary = self.known(reducer, trials[0].split)
        else:
            check = FarCheck.of(trials[0].method.classifier, schema)
            plan = check.applied(summarise(reducer, "statistics"))
            summary = yield from self._recorded(plan, trials)
        refits = []
        for trial in trials if summary is not None else ():
            method: Any = trial.method.classifier
            try:
                with _recording([trial]):
                    self._keep(trial, method.finalise(summary, schema))
            except LostDigits:
                refits.append(self._fit(trial, schema, train))
        yield from together(refits)

    def _fit_stacked(self, group: TrialGroup) -> Plan[None]:
        method, schema = group.method, group.schema
        plan = method.solve(schema, group.variants(), None, Checkpoint())
        scaled = method.standardised(with_class_weights(plan, method, schema), schema)
        checked = FarCheck.of(method, schema).applied(scaled)
        found, numbers = (yield from self._recorded(checked, group.trials)) or ((), None)
        for trial, solutions in zip(group.trials, found, strict=False):
            own: Any = trial.method.classifier
            with _recording([trial]):
                self._keep(trial, own.finalise(solutions, schema).in_own_units(numbers))

    def _evaluate(self, trial: Trial, rule: DecisionRule, sharing: int) -> Plan[None]:
        rule = rule.about(rule.classes[self.positive]) if rule.is_binary else rule
        evaluator = Evaluator.of(rule, self.data.n_rows, self.metric, sharing, self.details)
        trial.rule = None
        trial.evaluation = yield from self._recorded(evaluator.plan(), [trial])

    def _recorded(self, plan: Plan[T], trials: list[Trial]) -> Plan[T | None]:
        """Record a plan's warnings, passes and `DataError` in its trials. Other plans go on."""
        answer = None
        while True:
            with _recording(trials):
                state = advance(plan, answer.result() if self.keeps_models and answer else answer)
            if trials[0].fault is not None:
                return None
            if isinstance(state, Done):
                return state.result
            for trial in trials:
                trial.n_passes += is_full_read(state.order)
            if self.keeps_models:
                state = replace(state, reducer=Attempting(state.reducer))
            answer = yield state


@contextlib.contextmanager
def _recording(trials: Sequence[Trial]) -> Iterator[None]:
    """Catch warnings and a `DataError`, and record them in the trials."""
    fault = None
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            yield
        except DataError as error:
            fault = error.with_traceback(None)
    for trial in trials:
        trial.warnings += [str(warning.message) for warning in caught]
        trial.fault = trial.fault or fault
