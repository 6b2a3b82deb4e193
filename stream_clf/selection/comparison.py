"""Every model that suits the data, fitted in shared passes and ranked on held-out rows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from stream_clf.data.dataset import Dataset
from stream_clf.data.schema import Schema
from stream_clf.data.splits import describe_split, hold_out, splitting_footprint
from stream_clf.display import Result, Table, facts_table, frame, json_data
from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.engine.plan import immediately
from stream_clf.errors import DataError
from stream_clf.models.auto import resolved
from stream_clf.models.decisions import with_positive_class
from stream_clf.models.pipeline import PipelineMethod
from stream_clf.models.tabular import TableMethod
from stream_clf.selection.evaluation import Evaluation, rounded
from stream_clf.selection.evaluator import least_summary_bytes
from stream_clf.selection.scoring import SCORINGS
from stream_clf.selection.trials import Trial, TrialRunner, prepare
from stream_clf.wording import counted, format_settings

_SHOWN_METRICS = "accuracy", "f1", "micro_f1", "macro_f1", "roc_auc", "log_loss"


class Entry(NamedTuple):
    """A ranked model: its `params` where they are not the defaults, and its warnings."""

    name: str
    score: float
    params: dict[str, Any]
    evaluation: Evaluation
    notes: list[str]


@dataclass(repr=False, eq=False)
class Comparison(Result):
    """The result of `compare`.

    Attributes
    ----------
    scoring, holdout, random_state : str, float, int
        As they were passed.
    n_rows : int
        The number of rows in the data.
    ranking : list of tuple
        Best first. Each has `name`, `score`, `params`, `evaluation` and `notes`. The evaluations
        have no `confusion` or `rankings` if those of all models would take half the memory budget.
    left_out : dict
        By name, why a model is not ranked.
    best_model : classifier or sklearn.pipeline.Pipeline
        The first of the ranking, as it was fitted without the held-out rows.
    n_passes : int
        The number of times that the data was read.
    split : str
        How the held-out rows were chosen: "random", "time", "order", "group", "time and group" or
        "order and group".
    n_rows_left_out : int
        How many rows were dropped so that the test rows are the latest and no group is split.
    """

    scoring: str
    n_rows: int
    holdout: float
    random_state: int
    ranking: list[Entry]
    left_out: dict[str, str]
    best_model: Any
    n_passes: int
    split: str
    n_rows_left_out: int

    def to_dict(self) -> dict[str, Any]:
        """The results as strict JSON data, with the headline metrics of each model."""
        first = self.ranking[0].evaluation
        content = {name: value for name, value in vars(self).items() if name != "best_model"}
        content.update(n_test_rows=first.n_rows, baseline=_baseline(first.baseline, self.scoring))
        content["ranking"] = [entry._asdict() for entry in self.ranking]
        for entry in content["ranking"]:
            own = entry.pop("evaluation")
            entry["metrics"] = {name: own.value_of(name) for name in own.headlines()}
        return dict(json_data(content))

    def to_frame(self) -> Any:
        """A pandas DataFrame of the ranked models: the main metrics, `params` and `notes`."""
        columns: dict[str, Any] = {"model": [entry.name for entry in self.ranking]}
        for name in self._metric_names():
            columns[name] = np.array([e.evaluation.value_of(name) for e in self.ranking], float)
        columns["params"] = [entry.params for entry in self.ranking]
        columns["notes"] = [" ".join(entry.notes) for entry in self.ranking]
        return frame(columns, "model")

    def _metric_names(self) -> list[str]:
        """The `scoring` metric, and then the main ones."""
        names = [name for entry in self.ranking for name in entry.evaluation.headlines()]
        return list(dict.fromkeys([self.scoring, *names]))

    def tables(self) -> list[Table]:
        names = [name for name in self._metric_names() if name in (self.scoring, *_SHOWN_METRICS)]
        rows, baseline = [], dict[str, float]()
        for rank, entry in enumerate(self.ranking, 1):
            settings = {key: value for key, value in entry.params.items() if key != "random_state"}
            figures = [rounded(entry.evaluation.value_of(name)) for name in names]
            model = f"{entry.name} {format_settings(settings)}" if settings else entry.name
            rows.append([rank, model, *figures])
            baseline |= entry.evaluation.baseline
        rows.append(["", "constant guess", *(rounded(_baseline(baseline, name)) for name in names)])
        tested = counted(self.ranking[0].evaluation.n_rows, "held-out row")
        passes = counted(self.n_passes, "pass")
        title = f"{counted(len(self.ranking), 'model')} ranked on {tested}, {passes}"
        header = ["", "", *(SCORINGS[name].title for name in names)]
        split = f"Split {describe_split(self.split, self.n_rows_left_out)}."
        notes = [(entry.name, note) for entry in self.ranking for note in entry.notes]
        tables = [
            Table(title, header, rows, [split], "><>"),
            facts_table("Left out", self.left_out.items()),
            facts_table("Notes", notes),
        ]
        return [table for table in tables if table.rows]


def compare(
    methods: Mapping[str, PipelineMethod],
    data: Dataset,
    holdout: float,
    scoring: str,
    seed: int,
    skip_slow: bool,
    ordered: bool,
    on_score: Callable[[str, float], None] = lambda name, score: None,
) -> Comparison:
    """`best_model` is a `FittedPipeline`. `on_score` is told each score as soon as it is known."""
    data.schema.labels  # noqa: B018 (it raises if there are none)
    with data.passes(splitting_footprint(data.schema, 1), keep=False) as splitting:
        splits = splitting.run(hold_out(data.schema, holdout, seed, ordered))
    trials = {}
    for name, method in methods.items():
        method, data = resolved(method, data)
        fault = _why_left_out(method, data.schema, scoring, holdout, skip_slow)
        trials[name] = Trial(method, splits.each[0], fault)

    def rank(name: str) -> float:
        return trials[name].score(scoring) * (-1 if SCORINGS[scoring].higher_is_better else 1)

    def ranked() -> list[str]:
        return sorted((name for name in trials if not math.isnan(rank(name))), key=rank)

    runnable, data = prepare(list(trials.values()), data)
    # The evaluations of all models stay until the end, beside the models of each later batch.
    kept = len(runnable) * least_summary_bytes(data.schema, None, details=True)
    runner = TrialRunner(data, None, keeps_models=True, details=2 * kept <= model_allowance())
    batches, footprint = list[list[Trial]](), Footprint()
    for alike in _by_speed(runnable):
        more, needed = runner.in_batches(alike)
        batches += more
        footprint |= needed
    with data.passes(footprint) as passes:
        _, positive = passes.run(with_positive_class(immediately(None), data.schema))
        for batch in batches:
            passes.run(replace(runner, positive=positive).plan(batch))
            for name in (name for name in ranked() if trials[name] in batch):
                on_score(name, trials[name].score(scoring))
            for name in trials.keys() - ranked()[:1]:
                trials[name].fitted = None  # the next batch needs the room
    order = ranked()
    left_out = {name: t.notes(scoring)[0] for name, t in trials.items() if name not in order}
    if not order:
        raise DataError(f"No model could be ranked. {next(iter(left_out.values()))}")
    return Comparison(
        scoring=scoring,
        n_rows=data.n_rows,
        holdout=holdout,
        random_state=seed,
        ranking=[_entry(name, trials[name], scoring) for name in order],
        left_out=left_out,
        best_model=trials[order[0]].fitted,
        n_passes=splitting.n_passes + passes.n_passes,
        split=splits.kind,
        n_rows_left_out=splits.n_left_out[0],
    )


def _by_speed(trials: list[Trial]) -> list[list[Trial]]:
    """The trials that share their passes, and then singly those that work between passes."""
    slow = [trial for trial in trials if isinstance(trial.method.classifier, TableMethod)]
    slow.sort(key=lambda trial: not trial.method.classifier.reads_once)  # trees are quicker
    return [[trial for trial in trials if trial not in slow], *([trial] for trial in slow)]


def _baseline(by_attribute: Mapping[str, float], scoring: str) -> float | None:
    metric = SCORINGS[scoring]
    value = None if metric.by_support else by_attribute.get(metric.attribute)
    return None if value is None else metric.sign * value


def _why_left_out(
    method: PipelineMethod, schema: Schema, scoring: str, holdout: float, skip_slow: bool
) -> DataError | None:
    if SCORINGS[scoring].source == "probabilities" and not method.classifier.has_probabilities:
        return DataError(f"It has no probabilities, which {scoring} needs.")
    if skip_slow and not schema.multilabel:  # else their own refusal says more
        reason = method.classifier.why_too_slow(method.schemas(schema)[-1], holdout)
        if reason is not None:
            return DataError(f"{reason} Name it among the models to run it anyway.")
    return None


def _entry(name: str, trial: Trial, scoring: str) -> Entry:
    assert trial.evaluation is not None
    classifier = trial.method.classifier
    settings = getattr(classifier, "inner", classifier).chosen_settings()
    return Entry(name, trial.score(scoring), settings, trial.evaluation, trial.notes(scoring))
