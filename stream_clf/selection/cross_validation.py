"""k-fold cross-validation of a grid of settings, in shared passes."""

import functools
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from stream_clf.data.dataset import Dataset
from stream_clf.data.draws import draws
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import model_allowance
from stream_clf.engine.plan import Plan, Several, merge, summarise, together, viewed
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array
from stream_clf.models.one_pass.base import OnePassMethod, SizedReducer
from stream_clf.models.pipeline import FittedPipeline, PipelineMethod
from stream_clf.selection.batches import in_batches
from stream_clf.selection.evaluation import METRICS, figure
from stream_clf.selection.json_data import json_data
from stream_clf.selection.trials import Trial, TrialRunner, prepare
from stream_clf.selection.views import Split
from stream_clf.stats.covariance import LostDigits

_SURELY_ENOUGH_ROWS = 100  # for each fold, so that the chance of an empty one is nil


@dataclass(repr=False, eq=False)
class CrossValidation:
    """The result of `cross_validate`.

    Attributes
    ----------
    scoring, n_rows, random_state
        What was asked for.
    params : list of dict
        The settings of each candidate.
    scores : ndarray of shape (n_candidates, n_folds)
        NaN where the fit failed or the metric is undefined.
    mean, std : ndarray of shape (n_candidates,)
        Over the folds, without those in which the metric is undefined for every candidate.
    notes : list of list of str
        For each candidate, its warnings, and why a score is missing.
    best_index, best_params, best_score
        Of the candidate with the best mean; of equals, the first.
    best_model : classifier or sklearn.pipeline.Pipeline
        That candidate, fitted on all rows. None without `refit`.
    n_passes : int
        The reads of the data, with those of the refit.
    """

    scoring: str
    n_rows: int
    random_state: int
    params: list[dict[str, Any]]
    scores: Array
    notes: list[list[str]]
    n_passes: int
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
        order = np.argsort(-self.mean if METRICS[self.scoring].higher_is_better else self.mean)
        self.best_score = float(self.mean[order[0]])
        self.best_index = int(np.argmax(self.mean == self.best_score))
        self.best_params = self.params[self.best_index]

    def folds(self, rows: Any = None) -> Array:
        """The fold in which each row was tested.

        Parameters
        ----------
        rows : array-like of int, optional
            Row numbers. By default all rows.

        Returns
        -------
        ndarray of int
        """
        ids = np.arange(self.n_rows) if rows is None else np.asarray(rows)
        return _folds(ids, self.scores.shape[1], self.random_state)

    def to_dict(self) -> dict[str, Any]:
        """The figures as strict JSON data."""
        columns = zip(self.params, self.mean, self.std, self.scores, self.notes, strict=True)
        keys = "params", "mean", "std", "scores", "notes"
        names = "scoring", "n_rows", "random_state", "n_passes", "best_params", "best_score"
        content = {name: getattr(self, name) for name in names}
        content["n_folds"] = self.scores.shape[1]
        content["candidates"] = [dict(zip(keys, row, strict=True)) for row in columns]
        return {name: json_data(value) for name, value in content.items()}

    def __repr__(self) -> str:
        title, n_folds = METRICS[self.scoring].title, self.scores.shape[1]
        lines = [f"{title} in {n_folds} folds of {self.n_rows:,} rows, {self.n_passes} passes"]
        for index, params in enumerate(self.params):
            mark = "*" if index == self.best_index else " "
            lines.append(f"{mark} {figure(self.mean[index])} +- {figure(self.std[index])} {params}")
            lines += [f"    {note}" for note in self.notes[index]]
        return "\n".join(lines)


def cross_validate(
    methods: Sequence[PipelineMethod],
    params: list[dict[str, Any]],
    data: Dataset,
    n_folds: int,
    scoring: str,
    seed: int,
    refit: bool,
) -> CrossValidation:
    """`params` describes each of the methods. `best_model` is a `FittedPipeline`."""
    data.schema.labels  # noqa: B018 (it raises if there are none)
    splits = _splits(n_folds, seed, data.n_rows)
    for classifier in (method.classifier for method in methods):
        if METRICS[scoring].source == "probabilities" and not classifier.has_probabilities:
            raise ValueError(f"{scoring} needs probabilities, and {classifier.title} has none.")
    trials = [[Trial(method, split) for split in splits] for method in methods]
    runnable, rows = prepare([trial for row in trials for trial in row], data)
    if not runnable and (refusal := trials[0][0].fault):
        raise refusal

    statistics = _FoldStatistics(runnable, splits, data.schema)
    runner = TrialRunner(rows, scoring, statistics.without if statistics.nbytes else None)
    batches, footprint = in_batches(runnable, runner, statistics.nbytes)
    with rows.passes(replace(footprint, task=max(footprint.task, statistics.nbytes))) as passes:
        passes.run(statistics.plan())
        for batch in batches:
            passes.run(runner.plan(batch))
    scores = np.array([[trial.score(scoring) for trial in row] for row in trials])
    notes = [list(dict.fromkeys(n for t in row for n in t.notes(scoring))) for row in trials]
    result = CrossValidation(
        scoring, data.n_rows, int(seed), params, scores, notes, passes.n_passes
    )
    if refit:
        result.best_model = statistics.conclude(methods[result.best_index])
    if refit and result.best_model is None:
        result.best_model = best = methods[result.best_index].fit(data)
        result.n_passes += sum(part.n_passes for part in (*best.steps, best.classifier))
    return result


def _edges(n_folds: int) -> Array:
    return np.linspace(0, 1, n_folds + 1)


def _folds(ids: Array, n_folds: int, seed: int) -> Array:
    return _edges(n_folds).searchsorted(draws(ids, seed), side="right") - 1


def _splits(n_folds: Any, seed: Any, n_rows: int) -> list[Split]:
    if not isinstance(n_folds, numbers.Integral) or int(n_folds) < 2:
        raise ValueError(f"cv must be a number of folds, at least 2, not {n_folds!r}.")
    if not isinstance(seed, numbers.Integral):
        raise ValueError(f"random_state must be a whole number, not {seed!r}.")
    n_folds, seed = int(n_folds), int(seed)
    if n_folds > n_rows or (
        n_rows < _SURELY_ENOUGH_ROWS * n_folds
        and len(np.unique(_folds(np.arange(n_rows), n_folds, seed))) < n_folds
    ):
        raise DataError(f"{n_rows:,} rows leave some of {n_folds:,} folds empty. Use fewer folds.")
    return [Split(low, high, seed) for low, high in pairwise(_edges(n_folds).tolist())]


class _FoldStatistics:
    """The summaries of one-pass models by fold. Merged, they give every training set's."""

    def __init__(self, trials: list[Trial], splits: list[Split], schema: Schema) -> None:
        self._schema, self._splits = schema, splits
        reducers = (trial.reducer(schema) for trial in trials if not trial.method.steps)
        self._reducers = list(dict.fromkeys(filter(None, reducers)))
        self.nbytes = len(splits) * sum(reducer.nbytes for reducer in self._reducers)
        if 2 * self.nbytes > model_allowance():  # then each training set is summarised by itself
            self._reducers, self.nbytes = [], 0

    def plan(self) -> Plan[None]:
        if self._reducers:
            reducer = Several(self._reducers)
            self._by_fold = yield from together(
                [viewed(summarise(reducer, "fold statistics"), s.test) for s in self._splits]
            )

    def without(self, reducer: SizedReducer, left_out: Split | None) -> Any:
        place = self._reducers.index(reducer)
        folds = zip(self._splits, self._by_fold, strict=True)
        return functools.reduce(merge, [fold[place] for split, fold in folds if split != left_out])

    def conclude(self, method: PipelineMethod) -> FittedPipeline | None:
        """The model of all rows, without a pass, if its summary is here."""
        classifier, schema = method.classifier, self._schema
        if method.steps or not self._reducers or not isinstance(classifier, OnePassMethod):
            return None
        try:
            fitted = classifier.conclude(self.without(classifier.reducer(schema), None), schema)
        except LostDigits:
            return None
        return FittedPipeline((), replace(fitted, n_passes=1))
