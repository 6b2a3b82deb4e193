"""Choosing a model by the kind of data. It only names other methods, which load on demand."""

import functools
from typing import Any

import numpy as np

from stream_clf.chunk import Chunk, checked, packed
from stream_clf.data.dataset import Dataset
from stream_clf.data.schema import Schema
from stream_clf.data.splits import seed_of
from stream_clf.engine.plan import Listing, Pass, Plan
from stream_clf.engine.row_orders import FirstBuffer
from stream_clf.kernels.columns import values_of
from stream_clf.models.classifier import ClassifierMethod, FittedClassifier
from stream_clf.models.method import immutable
from stream_clf.models.out_of_fold import OutOfFoldMethod
from stream_clf.models.pipeline import PipelineMethod
from stream_clf.models.registry import ENTRIES
from stream_clf.models.steps.base import StepMethod
from stream_clf.models.tabular import MOST_INPUTS
from stream_clf.models.units import has_text

_MOST_DENSITY = 0.1  # of counts of words; pixels and the like are denser


@immutable
class AutoMethod(ClassifierMethod):
    """It is never fitted itself: `resolved` puts an ordinary method in its place."""

    saves = (FittedClassifier,)
    takes_multilabel = True
    takes_missing = True
    largest_value = np.inf  # its choice has a limit of its own
    takes_checkpoint = True  # if its choice does

    random_state: Any = 0


def resolved(method: PipelineMethod, data: Dataset) -> tuple[PipelineMethod, Dataset]:
    """The method that suits these rows, if it was left open. No label has a say in that."""
    if not isinstance(method.classifier, AutoMethod):
        return method, data
    schema, seed = method.schemas(data.schema)[-1], seed_of(method.classifier.random_state)
    schema.labels  # noqa: B018 (it raises if there are none)
    if _is_table(schema):
        return PipelineMethod(method.steps, _method("trees", random_state=seed)), data
    if data.store is None and data.schema.recipe is None:  # an array may have brought NaN
        data = data.then(functools.partial(checked, where=data.schema.origin))
    steps = method.steps or data.run(_choose_steps(schema))
    svm = _method("svm", C="auto", loss="squared_hinge", random_state=seed)
    classifier = OutOfFoldMethod(inner=svm, calibrates=True, tunes=schema.multilabel, seed=seed)
    return PipelineMethod(steps, classifier), data


def _method(name: str, **settings: object) -> Any:
    return ENTRIES[name].method_class(**settings)


def _is_table(schema: Schema) -> bool:
    has_words = schema.hashed or has_text(schema.inputs)
    n_columns = len(schema.inputs) or schema.n_features
    return not (has_words or schema.multilabel) and n_columns <= MOST_INPUTS


def _choose_steps(schema: Schema) -> Plan[tuple[StepMethod, ...]]:
    """Tf-idf for counts of words, and one scale for dense measurements, as a table's have."""
    tfidf = _method("tfidf", sublinear_tf=True)
    if schema.inputs:
        return (tfidf,) if has_text(schema.inputs) else ()
    found = yield Pass(Listing(_describe_values), "look at values", FirstBuffer(schema.n_rows))
    are_sparse, are_counts = np.all(found, axis=0)
    if are_counts:
        return (tfidf,) if are_sparse else ()
    return () if are_sparse else (_method("standardize"),)


def _describe_values(chunk: Chunk) -> tuple[bool, bool]:
    """Whether nearly all are 0, and whether all are counts."""
    rows = packed(chunk).rows
    values = values_of(rows)
    are_sparse = np.count_nonzero(values) <= _MOST_DENSITY * rows.shape[0] * rows.shape[1]
    return bool(are_sparse), bool(((values >= 0) & (values == np.floor(values))).all())
