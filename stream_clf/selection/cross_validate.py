"""k-fold cross-validation of a grid of settings, in shared passes."""

import functools
import numbers
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from stream_clf.data.draws import draws
from stream_clf.engine.budget import model_allowance
from stream_clf.engine.plan import Plan, Several, merge, summarise, together, viewed
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array
from stream_clf.models.one_pass import OnePassClassifier, SizedReducer
from stream_clf.models.pipeline import split_model
from stream_clf.selection.arguments import check_scoring, labelled_dataset
from stream_clf.selection.evaluation import METRICS, figure
from stream_clf.selection.plain import plain
from stream_clf.selection.trials import Bench, Trial
from stream_clf.selection.views import Split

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
        return {name: plain(value) for name, value in content.items()}

    def __repr__(self) -> str:
        title, n_folds = METRICS[self.scoring].title, self.scores.shape[1]
        lines = [f"{title} in {n_folds} folds of {self.n_rows:,} rows, {self.n_passes} passes"]
        for index, params in enumerate(self.params):
            mark = "*" if index == self.best_index else " "
            lines.append(f"{mark} {figure(self.mean[index])} +- {figure(self.std[index])} {params}")
            lines += [f"    {note}" for note in self.notes[index]]
        return "\n".join(lines)


def cross_validate(
    model: Any,
    data: Any,
    cv: int = 5,
    param_grid: Any = None,
    *,
    scoring: str = "accuracy",
    random_state: int = 0,
    refit: bool = True,
) -> CrossValidation:
    """Score a model, or each point of a grid, on k folds. All folds and points share each read.

    One-pass models take two passes in all, the refit included. Fitted feature steps take more,
    as do candidates that exceed the memory budget together.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        It is left unchanged. Feature steps are fitted without the test fold; the recipe of a
        store is shared by all folds.
    data : Dataset, or a tuple (X, y) or (X, y, sample_weight)
    cv : int
        The number of folds. Each row draws its fold, so they are about equal, and not stratified.
    param_grid : dict of lists, or a list of those, optional
        As for `GridSearchCV`. In a Pipeline, a name without `step__` is the classifier's.
    scoring : str
        A figure of `evaluate`, such as "accuracy", "macro_f1", "roc_auc" or "log_loss".
    random_state : int
        A row's fold depends on this seed and its number alone, not on the chunking. It also seeds
        models whose `random_state` is None.
    refit : bool
        Fit the best candidate on all rows.

    Returns
    -------
    CrossValidation
    """
    check_scoring(scoring)
    data = labelled_dataset(data)
    splits = _splits(cv, random_state, data.n_rows)
    params = list(ParameterGrid(param_grid or {}))
    candidates = [_with_params(model, settings) for settings in params]
    trials = [
        [Trial(steps, classifier, split) for split in splits]
        for steps, classifier in _sharing_steps(candidates)
    ]
    if METRICS[scoring].source == "probabilities":
        for classifier in (row[0].classifier for row in trials):
            if not classifier._offers_probabilities():
                name = type(classifier).__name__
                raise ValueError(f"{scoring} needs probabilities, and {name} has none.")
    bench = Bench(data, [trial for row in trials for trial in row], scoring)
    if not bench.trials and (refusal := trials[0][0].fault):
        raise refusal

    statistics = _FoldStatistics(bench, splits)
    batches, footprint = bench.batches(statistics.nbytes)
    footprint = replace(footprint, task=max(footprint.task, statistics.nbytes))
    with bench.data.passes(footprint) as passes:
        passes.run(statistics.plan())
        for batch in batches:
            passes.run(bench.plan(batch))
    scores = np.array([[trial.score(scoring) for trial in row] for row in trials])
    notes = [list(dict.fromkeys(n for t in row for n in t.notes(scoring))) for row in trials]
    result = CrossValidation(
        scoring, data.n_rows, int(random_state), params, scores, notes, passes.n_passes
    )
    if refit:
        result.best_model = best = candidates[result.best_index]
        if not statistics.conclude(best):
            steps, classifier = split_model(best.fit(data))
            result.n_passes += sum(part.n_passes_ for part in (*steps, classifier))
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


def _with_params(model: Any, settings: dict[str, Any]) -> Any:
    split_model(model)
    candidate, settings = clone(model), clone(settings, safe=False)
    if isinstance(candidate, Pipeline):
        known, last = candidate.get_params(), candidate.steps[-1][0]
        settings = {
            name if name in known or "__" in name else f"{last}__{name}": value
            for name, value in settings.items()
        }
    return candidate.set_params(**settings)


def _sharing_steps(candidates: list[Any]) -> list[tuple[tuple[Any, ...], Any]]:
    """The steps and the classifier of each. Equal steps are one and the same tuple."""
    shared: dict[str, tuple[Any, ...]] = {}
    parts = []
    for steps, classifier in map(split_model, candidates):
        key = repr([(type(step), plain(step.get_params())) for step in steps])
        parts.append((shared.setdefault(key, tuple(steps)), classifier))
    return parts


class _FoldStatistics:
    """The summaries of one-pass models by fold. Merged, they give every training set's."""

    def __init__(self, bench: Bench, splits: list[Split]) -> None:
        self._schema, self._splits = bench.data.schema, splits
        reducers = (bench.reducer(trial) for trial in bench.trials if not trial.steps)
        self._reducers = list(dict.fromkeys(filter(None, reducers)))
        self.nbytes = len(splits) * sum(reducer.nbytes for reducer in self._reducers)
        if 2 * self.nbytes > model_allowance():  # then each training set is summarised by itself
            self._reducers, self.nbytes = [], 0
        if self._reducers:
            bench.known = self._without

    def plan(self) -> Plan[None]:
        if self._reducers:
            reducer = Several(self._reducers)
            self._by_fold = yield from together(
                [viewed(summarise(reducer, "fold statistics"), s.test) for s in self._splits]
            )

    def _without(self, reducer: SizedReducer, left_out: Split | None) -> Any:
        place = self._reducers.index(reducer)
        folds = zip(self._splits, self._by_fold, strict=True)
        return functools.reduce(merge, [fold[place] for split, fold in folds if split != left_out])

    def conclude(self, model: Any) -> bool:
        """Fit a model on all rows without a pass, if its summary is here."""
        steps, classifier = split_model(model)
        if steps or not self._reducers or not isinstance(classifier, OnePassClassifier):
            return False
        classifier._remember(self._schema)
        classifier._conclude(self._without(classifier._reducer(self._schema), None))
        classifier.n_passes_ = 1
        return True
