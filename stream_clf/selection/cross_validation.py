"""k-fold cross-validation of a grid of settings, in shared passes."""

import functools
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from stream_clf.data.dataset import Dataset
from stream_clf.data.schema import Schema
from stream_clf.data.splits import (
    Split,
    Splits,
    describe_split,
    folds,
    numbered_rows,
    splitting_footprint,
)
from stream_clf.display import Result, Table, frame, json_data
from stream_clf.engine.budget import model_allowance
from stream_clf.engine.plan import Plan, Several, merge, summarise, together, viewed
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array
from stream_clf.models.auto import resolved
from stream_clf.models.decisions import with_positive_class
from stream_clf.models.far_values import FarCheck
from stream_clf.models.one_pass.base import OnePassMethod, SizedReducer
from stream_clf.models.pipeline import FittedPipeline, PipelineMethod
from stream_clf.models.profiling import with_profile
from stream_clf.selection.evaluation import rounded
from stream_clf.selection.scoring import SCORINGS
from stream_clf.selection.trials import Trial, TrialRunner, prepare
from stream_clf.stats.covariance import LostDigits
from stream_clf.wording import counted, format_settings


@dataclass(repr=False, eq=False)
class CrossValidation(Result):
    """The result of `cross_validate`.

    Attributes
    ----------
    scoring, random_state : str, int
        As they were passed.
    n_rows : int
        The number of rows in the data.
    params : list of dict
        The settings of each candidate.
    scores : ndarray of shape (n_candidates, n_folds)
        NaN where the fit failed or the metric is undefined.
    mean, std : ndarray of shape (n_candidates,)
        Over the folds, without those in which the metric is undefined for every candidate.
    notes : list of list of str
        For each candidate, its warnings, and why a score is missing.
    best_index, best_params, best_score : int, dict, float
        The position, settings and mean score of the best candidate. A tie goes to the first.
    best_model : classifier or sklearn.pipeline.Pipeline
        That candidate, fitted on all rows. None without `refit`.
    n_passes : int
        The reads of the data, with those of the refit.
    split : str
        How the folds were chosen: "random", "time", "order", "group", "time and group" or "order
        and group".
    n_rows_left_out : list of int
        For each fold, how many rows it drops so that it tests on later rows and splits no group.
    """

    scoring: str
    n_rows: int
    random_state: int
    params: list[dict[str, Any]]
    scores: Array
    notes: list[list[str]]
    n_passes: int
    split: str
    n_rows_left_out: list[int]
    _folds_of: Callable[[Array], Array]
    best_model: Any = None
    mean: Array = field(init=False)
    std: Array = field(init=False)
    best_index: int = field(init=False)
    best_params: dict[str, Any] = field(init=False)
    best_score: float = field(init=False)

    def __post_init__(self) -> None:
        usable = self.scores[:, ~np.isnan(self.scores).all(axis=0)]
        if not usable.size or np.isnan(usable).any(axis=1).all():
            reason = next((notes[0] for notes in self.notes if notes), "")
            raise DataError(f"No candidate has a score ({self.scoring}). {reason}")
        self.mean = usable.mean(axis=1)
        with np.errstate(invalid="ignore"):  # a log loss can be infinite
            self.std = usable.std(axis=1)
        order = np.argsort(-self.mean if SCORINGS[self.scoring].higher_is_better else self.mean)
        self.best_score = float(self.mean[order[0]])
        self.best_index = int(np.argmax(self.mean == self.best_score))
        self.best_params = self.params[self.best_index]

    def folds(self, rows: Any = None) -> Array:
        """The fold in which each row was tested, or -1 if it never was.

        With `time` or `group`, this reads the data again.

        Parameters
        ----------
        rows : array-like of int, optional
            Row numbers. By default all rows.
        """
        return self._folds_of(np.arange(self.n_rows) if rows is None else np.asarray(rows))

    def to_dict(self) -> dict[str, Any]:
        """The results as strict JSON data."""
        columns = zip(self.params, self.mean, self.std, self.scores, self.notes, strict=True)
        keys = "params", "mean", "std", "scores", "notes"
        names = "scoring", "n_rows", "random_state", "n_passes", "best_params", "best_score"
        content = {name: getattr(self, name) for name in names}
        content |= {"split": self.split, "n_rows_left_out": self.n_rows_left_out}
        content["n_folds"] = self.scores.shape[1]
        content["candidates"] = [dict(zip(keys, row, strict=True)) for row in columns]
        return dict(json_data(content))

    def to_frame(self) -> Any:
        """A pandas DataFrame of the candidates: `param_*`, `mean`, `std`, `fold_*` and `notes`."""
        keys = self._grid_keys()
        columns: dict[str, Any] = {f"param_{k}": [p.get(k) for p in self.params] for k in keys}
        columns |= {"mean": self.mean, "std": self.std}
        columns |= {f"fold_{number}": scores for number, scores in enumerate(self.scores.T)}
        return frame(columns | {"notes": [" ".join(notes) for notes in self.notes]})

    def _grid_keys(self) -> list[str]:
        return list(dict.fromkeys(key for params in self.params for key in params))

    def tables(self) -> list[Table]:
        keys, rows = self._grid_keys(), []
        notes = [f"Split {describe_split(self.split, self.n_rows_left_out)}."]
        for number, (params, scores) in enumerate(zip(self.params, self.scores, strict=True)):
            figures = self.mean[number], self.std[number], scores.min(), scores.max()
            best = "best" if number == self.best_index and len(self.params) > 1 else ""
            rows.append([*(params.get(key, "") for key in keys), *map(rounded, figures), best])
            prefix = f"With {format_settings(params)}: " if params else ""
            notes += [prefix + note for note in self.notes[number]]
        work = f"{counted(self.scores.shape[1], 'fold')} of {counted(self.n_rows, 'row')}"
        title = f"{SCORINGS[self.scoring].title} in {work}, {counted(self.n_passes, 'pass')}"
        header = [*keys, "mean", "std", "lowest", "highest", ""]
        return [Table(title, header, rows, notes, "<" * len(keys) + ">")]


def cross_validate(
    methods: Sequence[PipelineMethod],
    params: list[dict[str, Any]],
    data: Dataset,
    n_folds: Any,
    scoring: str,
    seed: Any,
    refit: bool,
    ordered: bool,
) -> CrossValidation:
    """`params` describes each of the methods. `best_model` is a `FittedPipeline`."""
    data.schema.labels  # noqa: B018 (it raises if there are none)
    if not isinstance(n_folds, numbers.Integral) or int(n_folds) < 2:
        raise ValueError(f"cv must be a number of folds, at least 2, not {n_folds!r}.")
    if not isinstance(seed, numbers.Integral):
        raise ValueError(f"random_state must be a whole number, not {seed!r}.")
    methods, n_folds, seed = list(methods), int(n_folds), int(seed)
    for number, method in enumerate(methods):
        methods[number], data = resolved(method, data)
        classifier = methods[number].classifier
        if SCORINGS[scoring].source == "probabilities" and not classifier.has_probabilities:
            raise ValueError(f"{scoring} needs probabilities, and {classifier.title} has none.")
    with data.passes(splitting_footprint(data.schema, n_folds), keep=False) as splitting:
        splits = splitting.run(folds(data.schema, n_folds, seed, ordered))
    trials = [[Trial(method, split) for split in splits.each] for method in methods]
    needs_groups = any(method.classifier.splits_rows for method in methods)
    rows = data if needs_groups else replace(data, schema=data.schema.ungrouped())
    runnable, rows = prepare([trial for row in trials for trial in row], rows)
    if not runnable and trials[0][0].fault:
        raise trials[0][0].fault

    statistics = _FoldStatistics(runnable, splits.each, data.schema)
    runner = TrialRunner(rows, scoring, statistics.without if statistics.nbytes else None)
    batches, footprint = runner.in_batches(runnable, statistics.nbytes)
    with rows.passes(replace(footprint, task=max(footprint.task, statistics.nbytes))) as passes:
        plan = FarCheck.of(methods[0].classifier, data.schema).applied(statistics.plan())
        runner = replace(runner, positive=passes.run(with_positive_class(plan, data.schema))[1])
        for batch in batches:
            passes.run(runner.plan(batch))
    scores = np.array([[trial.score(scoring) for trial in row] for row in trials])
    notes = [list(dict.fromkeys(n for t in row for n in t.notes(scoring))) for row in trials]
    result = CrossValidation(
        scoring=scoring,
        n_rows=data.n_rows,
        random_state=seed,
        params=params,
        scores=scores,
        notes=notes,
        n_passes=splitting.n_passes + passes.n_passes,
        split=splits.kind,
        n_rows_left_out=splits.n_left_out,
        _folds_of=functools.partial(_folds_of, splits, None if splits.each[0].by_number else data),
    )
    if refit:
        result.best_model = statistics.finalise(methods[result.best_index], runner.positive)
    if refit and result.best_model is None:
        result.best_model = best = methods[result.best_index].fit(data)
        result.n_passes += sum(part.n_passes for part in best.parts)
    return result


def _folds_of(splits: Splits, data: Dataset | None, ids: Array) -> Array:
    wanted, order = np.unique(ids, return_inverse=True)
    if data is None:
        found = [splits.tested_in(numbered_rows(wanted))]
    else:
        if len(wanted) and not 0 <= wanted[0] <= wanted[-1] < data.n_rows:
            raise ValueError(f"rows must be numbers from 0 to {data.n_rows - 1:,}.")
        cuts = wanted.searchsorted([loader.offset for loader in data.loaders[1:]])
        with data.mapped(splits.tested_in, "folds") as blocks:
            parts = zip(data.loaders, np.split(wanted, cuts), blocks, strict=True)
            found = [block[own - loader.offset] for loader, own, block in parts]
    numbers: Array = np.concatenate(found)[order]
    return numbers


class _FoldStatistics:
    """The summaries of one-pass models for each fold. They merge into those of training sets."""

    def __init__(self, trials: list[Trial], splits: list[Split], schema: Schema) -> None:
        self._schema, self._splits = schema, splits
        reducers = (trial.reducer(schema) for trial in trials if not trial.method.steps)
        self._reducers = list(dict.fromkeys(filter(None, reducers)))
        self.nbytes = len(splits) * sum(reducer.nbytes for reducer in self._reducers)
        # A forward (time-ordered) fold trains on earlier rows, not on all the other folds.
        if splits[0].forward or 2 * self.nbytes > model_allowance():
            # Each training set is then summarised by itself.
            self._reducers, self.nbytes = [], 0

    def plan(self) -> Plan[None]:
        if self._reducers:
            reducer = Several(self._reducers)
            folds = [viewed(summarise(reducer, "fold statistics"), s.test) for s in self._splits]
            self._by_fold, self._profile = yield from with_profile(together(folds), self._schema)

    def without(self, reducer: SizedReducer, left_out: Split | None) -> Any:
        place = self._reducers.index(reducer)
        folds = zip(self._splits, self._by_fold, strict=True)
        return functools.reduce(merge, [fold[place] for split, fold in folds if split != left_out])

    def finalise(self, method: PipelineMethod, positive: int) -> FittedPipeline | None:
        """The model of all rows, without a pass, if its summary is here."""
        classifier, schema = method.classifier, self._schema
        if method.steps or not self._reducers or not isinstance(classifier, OnePassMethod):
            return None
        try:
            fitted = classifier.finalise(self.without(classifier.reducer(schema), None), schema)
        except LostDigits:
            return None
        fitted = replace(fitted, n_passes=1, profile=self._profile, positive=positive)
        return FittedPipeline((), replace(fitted, n_rows_seen=schema.n_rows))
