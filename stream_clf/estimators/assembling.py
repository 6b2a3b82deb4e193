"""Putting estimators together as the model that a user gets: a classifier, or a `Pipeline`."""

from collections.abc import Iterator, Sequence
from typing import Any

from stream_clf.data.dataset import Dataset
from stream_clf.estimators.conversion import (
    estimator_of,
)
from stream_clf.estimators.pipelines import fitted_pipeline_of, flattened, is_our_step, is_pipeline
from stream_clf.models.pipeline import USED, FittedPipeline, Layout


def split_foreign_steps(model: Any) -> tuple[list[Any], Any]:
    """The steps up to the last one from another library, and the model that follows them."""
    parts = flattened(model)
    foreign = [n for n, step in enumerate(parts[:-1]) if not is_our_step(step)]
    return (parts[: foreign[-1] + 1], chained(parts[foreign[-1] + 1 :])) if foreign else ([], model)


def fitted_and_rows(model: Any, X: Any) -> tuple[FittedPipeline, Any]:
    """The fitted model and its input. Rows in memory first go through other libraries' steps."""
    steps, rest = split_foreign_steps(model)
    if isinstance(X, Dataset) or hasattr(X, "__dask_graph__") or hasattr(type(X), "chunks"):
        return fitted_pipeline_of(model), X
    for step in steps:
        X = step.transform(X)
    return fitted_pipeline_of(rest), X


def model_of(fitted: FittedPipeline) -> Any:
    """A new classifier or `Pipeline` with the attributes of the fitted one."""
    parts = list(map(estimator_of, [*fitted.steps, fitted.classifier]))
    return chained(parts) if fitted.layout is None else _laid_out(fitted.layout, iter(parts))


def chained(parts: Sequence[Any]) -> Any:
    """The reverse of `parts_of`."""
    if len(parts) == 1:
        return parts[0]
    from sklearn.pipeline import make_pipeline

    return servable(make_pipeline(*parts))


def servable(model: Any) -> Any:
    """The model, with a plain scikit-learn `Pipeline` replaced by one that has `predict_one`."""
    if not is_pipeline(model):
        return model
    from stream_clf.estimators.served_pipeline import Pipeline

    return Pipeline(**model.get_params(deep=False)) if type(model) is Pipeline.__base__ else model


def _laid_out(layout: Layout | str | None, parts: Iterator[Any]) -> Any:
    from stream_clf.estimators.served_pipeline import Pipeline

    if not isinstance(layout, list):
        return next(parts) if layout == USED else layout
    return Pipeline([(name, _laid_out(part, parts)) for name, part in layout])
