"""Conversion between a user's model, which is a classifier or a `Pipeline`, and our pipelines."""

from collections.abc import Iterator, Sequence
from typing import Any

from stream_clf.data.dataset import Dataset
from stream_clf.estimators.conversion import (
    estimator_of,
    fitted_of,
    is_ours,
    method_of,
    ready_fitted_of,
    set_fitted,
)
from stream_clf.estimators.parts import chosen_by, flattened, is_our_step, is_pipeline, parts_of
from stream_clf.models.pipeline import USED, FittedPipeline, Layout, PipelineMethod


def refuse_subclass(model: Any, verb: str) -> None:
    """A file cannot hold the code of a user's subclass. `verb` is "saved" or "exported"."""
    classifier = parts_of(model)[-1]
    while is_ours(classifier) and hasattr(classifier, "estimator"):
        classifier = classifier.estimator
    if not is_ours(classifier):
        name = type(classifier).__name__
        raise TypeError(f"A {name} cannot be {verb}: it would act as the class that it extends.")


def pipeline_method_of(model: Any) -> PipelineMethod:
    *steps, classifier = map(method_of, parts_of(model))
    return PipelineMethod(tuple(steps), classifier)


def fitted_pipeline_of(model: Any) -> FittedPipeline:
    *steps, classifier = parts_of(model)
    layout = _layout(model) if is_pipeline(model) else None
    fitted = fitted_of(classifier)
    return FittedPipeline(tuple(map(ready_fitted_of, steps)), fitted, layout)


def set_fitted_parts(model: Any, fitted: FittedPipeline) -> Any:
    """`set_fitted` for each step of the model, and for its classifier."""
    *steps, classifier = parts_of(model)
    for step, value in zip(steps, fitted.steps, strict=False):
        set_fitted(step, value)
    if hasattr(classifier, "_adopt"):  # it may have chosen steps of its own
        own = FittedPipeline(fitted.steps[len(steps) :], fitted.classifier)
        classifier._adopt(own)  # noqa: SLF001
    else:
        set_fitted(classifier, fitted.classifier)
    return model


def _layout(model: Any) -> Any:
    model = chosen_by(model)
    if not is_pipeline(model):
        return model if model in (None, "passthrough") else USED
    return [(name, _layout(step)) for name, step in model.steps]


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
    parts = list(map(estimator_of, fitted.parts))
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
