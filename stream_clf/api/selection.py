"""Choosing among settings and among models."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline, make_pipeline

from stream_clf.data.dataset import Dataset
from stream_clf.data.splits import seed_of
from stream_clf.estimators.conversion import method_of
from stream_clf.estimators.parts import parts_of
from stream_clf.estimators.pipelines import (
    chained,
    fitted_pipeline_of,
    model_of,
    pipeline_method_of,
    servable,
    set_fitted_parts,
)
from stream_clf.estimators.rows import dataset_for
from stream_clf.models.auto import resolved
from stream_clf.models.out_of_fold import out_of_fold, tuned_on
from stream_clf.models.pipeline import PipelineMethod
from stream_clf.models.registry import classifier_named, classifier_names
from stream_clf.selection import comparison, cross_validation
from stream_clf.selection.comparison import Comparison
from stream_clf.selection.cross_validation import CrossValidation
from stream_clf.selection.scoring import check_scoring


def cross_validate(
    model: Any,
    data: Any,
    cv: int = 5,
    param_grid: Any = None,
    *,
    scoring: str = "accuracy",
    random_state: int = 0,
    refit: bool = True,
    ordered: bool = False,
) -> CrossValidation:
    """Score a model, or each point of a grid, on k folds, and return a `CrossValidation`.

    All folds and points share each read. One-pass models take two passes, the refit included.
    Fitted feature steps take more, as do candidates that exceed the memory budget together.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        It is left unchanged. Feature steps are fitted without the test fold; the recipe of a
        store is shared by all folds.
    data : Dataset or tuple
        The labelled rows. A tuple is `(X, y)` or `(X, y, sample_weight)`.
    cv : int
        The number of folds. Each row draws its fold at random, so the folds are about equal in
        size, and not stratified. If the data was read with `time`, each fold trains on all rows
        before a period and tests on that period. With `group`, no group is both trained on and
        tested.
    param_grid : dict or list of dict, optional
        The settings to try, as for `GridSearchCV`. In a Pipeline, a name without `step__` is the
        classifier's.
    scoring : str
        The metric to rank by, such as "macro_f1" or "log_loss".
    random_state : int
        Draws the folds, which do not depend on the chunking. It also seeds models whose
        `random_state` is None.
    refit : bool
        Fit the best candidate on all rows.
    ordered : bool
        Treat the order of the rows as time. A `time` column takes precedence.
    """
    check_scoring(scoring)
    data = _labelled_dataset(data, [model])
    params = list(ParameterGrid(param_grid or {}))
    models = [_with_params(model, settings) for settings in params]
    methods = list(map(pipeline_method_of, models))
    result = cross_validation.cross_validate(
        methods, params, data, cv, scoring, random_state, refit, ordered
    )
    if refit:
        result.best_model = set_fitted_parts(servable(models[result.best_index]), result.best_model)
    return result


def compare(
    data: Any,
    *,
    holdout: float = 0.2,
    scoring: str = "accuracy",
    random_state: int = 0,
    models: Sequence[str] | Mapping[str, Any] | None = None,
    steps: Sequence[Any] = (),
    ordered: bool = False,
) -> Comparison:
    """Return a `Comparison` of the models that suit the data, ranked on held-out rows.

    Parameters
    ----------
    data : Dataset or tuple
        The labelled rows. A tuple is `(X, y)` or `(X, y, sample_weight)`.
    holdout : float
        The share of rows to test on. They are the same rows that `Dataset.split` holds out.
    random_state : int
        Chooses the held-out rows, and seeds the models.
    ordered : bool
        Test on the last rows. A `time` column takes precedence.
    scoring : str
        The metric to rank by, such as "macro_f1" or "log_loss".
    models : list of str or dict, optional
        A list of names such as "lda", or a dict of classifiers and pipelines under names of your
        own. By default all models with their default settings (QDA with `shrinkage="oas"`), except
        those that would take far longer than the rest.
    steps : list of transformers, optional
        Steps from `stream_clf.features` to put before every model. They are fitted once, without
        the held-out rows.
    """
    check_scoring(scoring)
    if models is not None and (isinstance(models, str) or not len(models)):
        raise ValueError(f"models must be a list of names or a dict of models, not {models!r}.")
    named = models
    if not isinstance(named, Mapping):
        entries = map(classifier_named, named or classifier_names())
        named = {entry.name: entry.estimator_class(**entry.compared_with) for entry in entries}
    whole = {name: make_pipeline(*steps, _with_params(model, {})) for name, model in named.items()}
    data = _labelled_dataset(data, whole.values())
    methods = {name: pipeline_method_of(model) for name, model in whole.items()}
    result = comparison.compare(
        methods, data, holdout, scoring, random_state, models is None, ordered
    )
    best = chained(clone(parts_of(whole[result.ranking[0].name])))
    result.best_model = set_fitted_parts(best, result.best_model)
    return result


def tune_thresholds(model: Any, data: Any, cv: int | str = 3, *, random_state: int = 0) -> Any:
    """Fit a model with the threshold of the best F1 for each label, chosen on held-out rows.

    A rare label's threshold leans on the one that is best for all labels together. If every row
    has a label, then a row that reaches no threshold gets the one that comes nearest.

    Parameters
    ----------
    model : classifier or sklearn.pipeline.Pipeline
        For two classes, or for several labels a row. It is left unchanged, and need not be fitted.
    data : Dataset or tuple
        The labelled rows. A tuple is `(X, y)` or `(X, y, sample_weight)`.
    cv : int or "prefit"
        The number of folds, which heed `time` and `group`. Once 100,000 rows are scored, the other
        folds are skipped. "prefit" keeps a fitted model as it is, and takes the data for held out.
    random_state : int
        Draws the folds.

    Returns
    -------
    classifier or sklearn.pipeline.Pipeline
        A new model, fitted on all rows. Its `thresholds_` are probabilities if it has any, and else
        margins. They are saved with it, and every way of predicting uses them.
    """
    if isinstance(cv, str) and cv == "prefit":  # a y in its place gets the error about `data`
        fitted = fitted_pipeline_of(model)
        rows = data if isinstance(data, tuple) else (data,)
        return model_of(copy.deepcopy(tuned_on(fitted, dataset_for(fitted, *rows))))
    method, data = resolved(pipeline_method_of(model), _labelled_dataset(data, [model]))
    classifier = out_of_fold(method.classifier, n_folds=cv, tunes=True, seed=seed_of(random_state))
    return model_of(PipelineMethod(method.steps, classifier).fit(data))


def _labelled_dataset(data: Any, models: Iterable[Any]) -> Dataset:
    if isinstance(data, tuple) and len(data) in (2, 3):
        first_parts = [method_of(parts_of(model)[0]) for model in models]
        strictest = min(first_parts, key=lambda method: getattr(method, "takes_missing", False))
        data = dataset_for(strictest, *data)
    if not isinstance(data, Dataset):
        raise TypeError("data must be a Dataset, or a tuple (X, y) or (X, y, sample_weight).")
    return data


def _with_params(model: Any, settings: dict[str, Any]) -> Any:
    parts_of(model)  # refuses what is not ours, before `clone` does so less clearly
    candidate, settings = clone(model), clone(settings, safe=False)
    if isinstance(candidate, Pipeline):
        known, last = candidate.get_params(), candidate.steps[-1][0]
        settings = {
            name if name in known or "__" in name else f"{last}__{name}": value
            for name, value in settings.items()
        }
    return candidate.set_params(**settings)
