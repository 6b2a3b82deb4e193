"""Fitting and evaluating many models in shared passes."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from stream_clf.data.dataset import Dataset
from stream_clf.data.loaders import Chain
from stream_clf.data.schema import Schema
from stream_clf.data.splits import Split
from stream_clf.engine.budget import Footprint
from stream_clf.engine.loader import Step
from stream_clf.engine.plan import Done, Plan, Several, advance, summarise, together, viewed
from stream_clf.engine.row_orders import is_full_read
from stream_clf.errors import DataError
from stream_clf.models.class_weights import with_class_weights
from stream_clf.models.classifier import ClassifierMethod, FittedClassifier
from stream_clf.models.decisions import DecisionRule
from stream_clf.models.far_values import FarCheck
from stream_clf.models.fitting import plan_of
from stream_clf.models.linear.exact import ExactMethod, Variant
from stream_clf.models.one_pass.base import OnePassMethod, SizedReducer
from stream_clf.models.pipeline import FittedPipeline, PipelineMethod
from stream_clf.models.profiling import with_profile
from stream_clf.models.steps.base import FittedStep, cut_for_growth
from stream_clf.selection.attempts import Attempting
from stream_clf.selection.evaluation import Evaluation
from stream_clf.selection.evaluator import Evaluator
from stream_clf.selection.scoring import SCORINGS
from stream_clf.selection.stacking import scored_together
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.stats.covariance import LostDigits

T = TypeVar("T")

# Gives the summary of a split's training rows without a pass.
KnownSummaries: TypeAlias = Callable[[SizedReducer, Split], Any]


@dataclass(eq=False)
class Trial:
    """A model to fit on one side of a split and evaluate on the other, and the outcome."""

    method: PipelineMethod
    split: Split
    fault: DataError | None = None
    by_reference: bool = False  # the model refers to its training rows, and holds none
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
            notes.append(
                self.evaluation.undefined.get(
                    SCORINGS[metric].attribute, f"{metric} does not suit this task."
                )
            )
        return list(dict.fromkeys(notes + self.warnings))


def _grouped(trials: Iterable[Trial], key: Callable[[Trial], T]) -> dict[T, list[Trial]]:
    groups: dict[T, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(key(trial), []).append(trial)
    return groups


def _has_fixed_c(method: ClassifierMethod) -> bool:
    return isinstance(method, ExactMethod) and not method.chooses_c


def by_rows(trials: Iterable[Trial]) -> list[list[Trial]]:
    return list(_grouped(trials, lambda trial: trial.rows_key).values())


@dataclass(frozen=True, eq=False)
class TrialGroup:
    """Trials of one exact method, whose problems share stacks. `schema` is that after the steps."""

    trials: list[Trial]
    schema: Schema

    @classmethod
    def among(cls, trials: Iterable[Trial], schema: Schema) -> list["TrialGroup"]:
        exact = (trial for trial in trials if _has_fixed_c(trial.method.classifier))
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
    for group in by_rows(trials):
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

    def stacked(self, trials: Iterable[Trial]) -> list[TrialGroup]:
        return [] if self.keeps_models else TrialGroup.among(trials, self.data.schema)

    def plan(self, batch: list[Trial]) -> Plan[Any]:
        across = [stacked for stacked in self.stacked(batch) if stacked.spans_folds]
        found = yield from together(list(map(self._fit_stacked, across)))
        known = {trial: rule for rules in found for trial, rule in rules.items()}
        yield from together([self._run(group, known, len(batch)) for group in by_rows(batch)])

    def _fit_stacked(self, stacked: TrialGroup) -> Plan[dict[Trial, DecisionRule]]:
        method, schema, rules = stacked.method, stacked.schema, dict[Trial, DecisionRule]()
        plan = method.solve(schema, stacked.variants(), None, Checkpoint())
        scaled = method.standardised(with_class_weights(plan, method, schema), schema)
        checked = FarCheck.of(method, schema).applied(scaled)
        found, numbers = (yield from self._recorded(checked, stacked.trials)) or ((), None)
        for trial, solutions in zip(stacked.trials, found, strict=False):
            own: Any = trial.method.classifier
            with _recording([trial]):
                rules[trial] = DecisionRule.of(
                    own.finalise(solutions, schema).in_own_units(numbers)
                )
        return rules

    def _run(
        self, trials: list[Trial], known: dict[Trial, DecisionRule], sharing: int
    ) -> Plan[None]:
        """Trials that see the same rows: each chunk is cut and transformed once for them all."""
        split, schema = trials[0].split, self.data.schema
        steps: list[FittedStep] = []
        maps: list[Step] = []
        for method in trials[0].method.steps:
            steps.append((yield from viewed(plan_of(method, schema), Chain([split.train, *maps]))))
            maps.append(steps[-1].chunk_map())
            schema = steps[-1].schema_after(schema)
        train = Chain([split.train, *maps])
        rules = {trial: known[trial] for trial in trials if trial in known}
        trials = [trial for trial in trials if trial not in known and trial.fault is None]
        groups = self.stacked(trials)
        trials = [trial for trial in trials if not any(trial in each.trials for each in groups)]

        def keep(trial: Trial, fitted: FittedClassifier) -> None:
            rules[trial] = DecisionRule.of(fitted)
            if self.keeps_models:
                fitted = replace(fitted, n_passes=trial.n_passes, positive=self.positive)
                trial.fitted = FittedPipeline(tuple(steps), fitted)

        def fit_alone(trial: Trial) -> Plan[None]:
            if fitted := (yield from self._fit(trial, schema, train)):
                keep(trial, fitted)

        def fit_stacked(stacked: TrialGroup) -> Plan[None]:
            rules.update((yield from self._fit_stacked(replace(stacked, schema=schema))))

        def fit_from_one_summary(reducer: SizedReducer, sharers: list[Trial]) -> Plan[None]:
            if self.known is not None and not steps:
                summary = self.known(reducer, split)
            else:
                check = FarCheck.of(sharers[0].method.classifier, schema)
                plan = check.applied(summarise(reducer, "statistics"))
                summary = yield from self._recorded(plan, sharers)
            unresolved = []
            for trial in sharers if summary is not None else ():
                method: Any = trial.method.classifier
                try:
                    with _recording([trial]):
                        keep(trial, method.finalise(summary, schema))
                except LostDigits:
                    unresolved.append(trial)
            yield from together(list(map(fit_alone, unresolved)))

        fits = [
            fit_alone(key) if isinstance(key, Trial) else fit_from_one_summary(key, sharers)
            for key, sharers in _grouped(trials, lambda t: t.reducer(schema) or t).items()
        ]
        fits += map(fit_stacked, groups)
        yield from viewed(together(fits), train if maps else split.train_in_place)
        evaluations = scored_together(rules, functools.partial(self._evaluate, sharing=sharing))
        testing = viewed(evaluations, Chain([split.test, *maps]))
        if not self.keeps_models:
            yield from testing
            return
        profiling = with_profile(summarise(Several([]), "profile"), self.data.schema)
        _, (_, profile) = yield from together([testing, viewed(profiling, split.train_in_place)])
        for trial in rules:
            trial.fitted = trial.fitted and trial.fitted.with_profile(profile)

    def _fit(self, trial: Trial, schema: Schema, train: Step) -> Plan[FittedClassifier | None]:
        method: Any = trial.method.classifier
        if trial.by_reference:
            rows = Dataset(tuple(loader.then(train) for loader in self.data.loaders), schema)
            return trial.method.classifier.fit_by_reference(rows)
        if method.settings().get("random_state", 0) is None:  # equal shuffles share their reads
            method = replace(method, random_state=trial.split.seed)
        return (yield from self._recorded(plan_of(method, schema), [trial]))

    def _evaluate(self, trial: Trial, rule: DecisionRule, sharing: int) -> Plan[None]:
        rule = rule.about(rule.classes[self.positive]) if rule.is_binary else rule
        evaluator = Evaluator.of(
            rule, self.data.n_rows, metric=self.metric, sharing=sharing, details=self.details
        )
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
