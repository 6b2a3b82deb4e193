"""Running methods and fitted values on a `Dataset`."""

import importlib
from dataclasses import replace
from typing import Any

from stream_clf.data.dataset import Dataset
from stream_clf.data.labels.choice import with_classes, with_label_view
from stream_clf.data.labels.classes import plain_labels, union
from stream_clf.data.schema import Schema, check_columns
from stream_clf.engine.plan import Plan
from stream_clf.location import Location, PathLike
from stream_clf.models.classifier import ClassifierMethod, FittedClassifier, IncrementalMethod
from stream_clf.models.decisions import with_positive_class
from stream_clf.models.far_values import FarCheck
from stream_clf.models.method import Fitted, Method
from stream_clf.models.profiling import with_profile
from stream_clf.models.units import Numbers
from stream_clf.solvers.checkpoint import Checkpoint, checkpointed


def plan_of(
    method: Method, schema: Schema, start: Any = None, file: PathLike | Location | None = None
) -> Plan[Any]:
    """The whole fit, with its checks and class weights, and with a checkpoint in `file`."""
    # SciPy's BLAS must be loaded before threads are limited. Predicting starts faster without it.
    importlib.import_module("scipy.linalg")
    method.check(schema)

    def plan_with(checkpoint: Checkpoint) -> Plan[Any]:
        chosen = yield from method.settled(schema)
        plan = chosen.whole_fit(schema, start, checkpoint)
        if not isinstance(method, ClassifierMethod):
            return (yield from plan)
        fitted, positive = yield from with_positive_class(plan, schema)
        if fitted.positive is None:
            fitted = replace(fitted, positive=positive)
        return fitted if chosen is method else replace(fitted, method=method)

    check = FarCheck.of(method, schema)
    if file is None:
        return check.applied(plan_with(Checkpoint()))
    settings = {name: repr(value) for name, value in method.settings().items()}
    settings |= {"model": method.title, "classes": repr(schema.labels.tolist())}
    if Numbers.of(schema):
        settings["units"] = "standardised"
    return check.applied(checkpointed(plan_with, Location.of(file), settings))


def fit(
    method: Method,
    data: Dataset,
    start: Any = None,
    checkpoint: PathLike | Location | None = None,
    *,
    profiles: bool = True,
) -> Any:
    """The `Fitted` of these rows."""
    if isinstance(method, ClassifierMethod) and method.refers_to(data):
        return method.fit_by_reference(data)
    plan = plan_of(method, data.schema, start, checkpoint)
    with data.passes(method.footprint(data.schema), keep=method.rereads(data.schema)) as passes:
        if profiles:
            fitted, profile = passes.run(with_profile(plan, data.schema))
        else:
            fitted, profile = passes.run(plan), None
    fitted = replace(fitted, n_passes=passes.n_passes, profile=profile)
    if not isinstance(method, IncrementalMethod):
        return fitted
    if start is None:
        return replace(fitted, n_rows_seen=data.n_rows)
    n_rows = start.n_rows_seen + data.n_rows
    return replace(fitted, n_rows_seen=n_rows, profile=start.profile_after(profile))


def partial_fit(
    method: IncrementalMethod,
    data: Dataset,
    start: FittedClassifier | None,
    classes: Any = None,
    checkpoint: PathLike | Location | None = None,
) -> Any:
    """The `Fitted` that has learnt these rows on top of `start`. `classes` declares all labels."""
    declared = None if classes is None else union([plain_labels(classes).reshape(-1)])
    if start is not None:
        data = viewed_like(start, data)
    multilabel = (start or data).schema.multilabel
    if declared is not None and not multilabel:
        data = with_classes(data, declared)
    found = data.schema.labels
    data = with_classes(data, method.classes_after(start, found, declared), multilabel)
    method.check(data.schema)
    start = start or method.untrained(data.schema)
    fitted = replace(fit(method, data, start, checkpoint), extras=start.extras)
    return fitted.deciding_like(start) if start.n_rows_seen else fitted


def check_rows(fitted: Fitted, data: Dataset) -> Dataset:
    """The data, once it is sure that its columns are those of the training data."""
    check_columns(fitted.schema, data.schema, fitted.method.title)
    return data


def viewed_like(fitted: FittedClassifier, data: Dataset) -> Dataset:
    """New rows, with the choice of labels (`--classes`, `--positive`) that training had."""
    return with_label_view(check_rows(fitted, data), fitted.schema.label_view, strict=False)


def labelled_like(fitted: FittedClassifier, data: Dataset) -> Dataset:
    """Like `viewed_like`, with targets that are positions in the model's classes."""
    return with_classes(viewed_like(fitted, data), fitted.classes, fitted.schema.multilabel)
