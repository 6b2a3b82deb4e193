"""Every model that suits the data, fitted in shared passes and ranked on held-out rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sklearn.pipeline import make_pipeline

from stream_clf.data.schema import Schema
from stream_clf.errors import DataError
from stream_clf.features.base import values_per_row
from stream_clf.models.catalog import MODELS, model_class
from stream_clf.models.pipeline import chained, split_model
from stream_clf.selection.arguments import check_scoring, labelled_dataset
from stream_clf.selection.evaluation import METRICS, Evaluation, figure
from stream_clf.selection.plain import plain
from stream_clf.selection.trials import Bench, Trial, schemas
from stream_clf.selection.views import Split

_SETTINGS = {"qda": {"shrinkage": "oas"}}  # without it one constant column would rule QDA out
_MOST_NEIGHBOUR_PRODUCTS = 1e12
_MOST_COVARIANCE_COLUMNS = 4000


class Entry(NamedTuple):
    """A ranked model: its `params` where they are not the defaults, and its warnings."""

    name: str
    score: float
    params: dict[str, Any]
    evaluation: Evaluation
    notes: list[str]


@dataclass(repr=False, eq=False)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    scoring, n_rows, holdout, random_state
        What was asked for.
    ranking : list of tuple
        Best first. Each has `name`, `score`, `params`, `evaluation` and `notes`.
    left_out : dict
        By name, why a model is not ranked.
    best_model : classifier or sklearn.pipeline.Pipeline
        The first of the ranking, as it was fitted without the held-out rows.
    n_passes : int
    """

    scoring: str
    n_rows: int
    holdout: float
    random_state: int
    ranking: list[Entry]
    left_out: dict[str, str]
    best_model: Any
    n_passes: int

    def to_dict(self) -> dict[str, Any]:
        """The figures as strict JSON data, with the headline metrics of each model."""
        first = self.ranking[0].evaluation
        content = {name: value for name, value in vars(self).items() if name != "best_model"}
        content.update(n_test_rows=first.n_rows, baseline=first.baseline.get(self.scoring))
        content["ranking"] = [
            {
                "name": entry.name,
                "score": entry.score,
                "params": entry.params,
                "metrics": {line.name: line.value for line in entry.evaluation.headlines()},
                "notes": entry.notes,
            }
            for entry in self.ranking
        ]
        return {name: plain(value) for name, value in content.items()}

    def __repr__(self) -> str:
        title, n_test = METRICS[self.scoring].title, self.ranking[0].evaluation.n_rows
        lines = [f"{title} on {n_test:,} held-out rows, {self.n_passes} passes"]
        lines += [f"{entry.name:<16}{figure(entry.score)}" for entry in self.ranking]
        lines += [f"{name:<16}left out. {reason}" for name, reason in self.left_out.items()]
        return "\n".join(lines)


def compare(
    data: Any,
    *,
    holdout: float = 0.2,
    scoring: str = "accuracy",
    random_state: int = 0,
    models: Sequence[str] | Mapping[str, Any] | None = None,
    steps: Sequence[Any] = (),
) -> Comparison:
    """Fit every model that suits the data, in shared passes, and rank them on held-out rows.

    Parameters
    ----------
    data : Dataset, or a tuple (X, y) or (X, y, sample_weight)
    holdout, random_state
        They choose the same rows as `Dataset.split`. The seed also seeds the models.
    scoring : str
        A figure of `evaluate`, such as "accuracy", "macro_f1", "roc_auc" or "log_loss".
    models : list of str or dict, optional
        Names such as "lda", or classifiers and pipelines by names of your own. By default all
        models with their default settings (QDA with `shrinkage="oas"`), less those that would
        take far longer than the rest.
    steps : list of transformers, optional
        Steps from `stream_clf.features` to put before every model. They are fitted once, without
        the held-out rows.

    Returns
    -------
    Comparison
    """
    check_scoring(scoring)
    if not 0 < holdout < 1:
        raise ValueError(f"holdout must lie between 0 and 1, not {holdout}.")
    data, split, shared = labelled_dataset(data), Split(0, holdout, random_state), tuple(steps)
    trials = {}
    for name, model in _candidates(models).items():
        own, classifier = split_model(make_pipeline(*shared, model))
        trials[name] = Trial(shared if len(own) == len(shared) else tuple(own), classifier, split)
    schema = schemas(shared, data.schema)[-1]
    for name, trial in trials.items():
        if (
            METRICS[scoring].source == "probabilities"
            and not trial.classifier._offers_probabilities()
        ):
            trial.fault = DataError(f"It has no probabilities, which {scoring} needs.")
        elif models is None and (reason := _too_slow(name, schema, holdout)):
            trial.fault = DataError(f"{reason} Name it among the models to run it anyway.")

    def rank(trial: Trial) -> float:
        return trial.score(scoring) * (-1 if METRICS[scoring].higher_is_better else 1)

    def ranked() -> list[str]:
        scored = [name for name, trial in trials.items() if not math.isnan(rank(trial))]
        return sorted(scored, key=lambda name: rank(trials[name]))

    bench = Bench(data, list(trials.values()), None, surveying=True)
    batches, footprint = bench.batches()
    with bench.data.passes(footprint) as passes:
        for batch in batches:
            passes.run(bench.plan(batch))
            for name in trials.keys() - ranked()[:1]:
                trials[name].fitted = None  # the next batch needs the room
    order = ranked()
    left_out = {name: t.notes(scoring)[0] for name, t in trials.items() if name not in order}
    if not order:
        raise DataError(f"No model could be ranked. {next(iter(left_out.values()))}")
    *fitted_steps, best = trials[order[0]].fitted or []
    return Comparison(
        scoring,
        data.n_rows,
        holdout,
        random_state,
        [_entry(name, trials[name], scoring) for name in order],
        left_out,
        chained(fitted_steps, best),
        passes.n_passes,
    )


def _candidates(models: Sequence[str] | Mapping[str, Any] | None) -> Mapping[str, Any]:
    if models is not None and (isinstance(models, str) or not len(models)):
        raise ValueError(f"models must be a list of names or a dict of models, not {models!r}.")
    if isinstance(models, Mapping):
        return models
    return {name: model_class(name)(**_SETTINGS.get(name, {})) for name in models or MODELS}


def _too_slow(name: str, schema: Schema, holdout: float) -> str | None:
    if schema.multilabel:
        return None  # these models have a better reason to refuse
    if name in ("lda", "qda", "least-squares") and schema.n_features > _MOST_COVARIANCE_COLUMNS:
        return f"It would hold and invert a covariance of {schema.n_features:,} features."
    pairs = schema.n_rows**2 * holdout * (1 - holdout)
    # Beside its products, a pair costs about as much as 32 of them.
    if name == "knn" and pairs * (values_per_row(schema) + 32) > _MOST_NEIGHBOUR_PRODUCTS:
        return f"It would measure about {pairs:.1e} pairs of rows."
    return None


def _entry(name: str, trial: Trial, scoring: str) -> Entry:
    assert trial.evaluation is not None
    defaults = type(trial.classifier)().get_params()
    params = {
        key: value
        for key, value in trial.classifier.get_params().items()
        if plain(value) != plain(defaults[key])
    }
    return Entry(name, trial.score(scoring), params, trial.evaluation, trial.notes(scoring))
