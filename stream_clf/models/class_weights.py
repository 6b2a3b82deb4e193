"""`class_weight`: a factor for the rows of each class, for any method that has the setting."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from stream_clf.data.labels.classes import listed, positions
from stream_clf.data.schema import Schema
from stream_clf.engine.plan import Plan, summarise, viewed
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array
from stream_clf.models.settings import ClassWeight, check_setting
from stream_clf.solvers.problems import ClassWeightsOf, Reweighted
from stream_clf.stats.moments import ratio

T = TypeVar("T")


def with_class_weights(plan: Plan[T], method: Any, schema: Schema) -> Plan[T]:
    """The plan, with each row's weight multiplied by the `class_weight` of its class."""
    if getattr(method, "class_weight", None) is not None and not method.weighs_classes(schema):
        factors = yield from find_factors(method, schema)
        plan = viewed(plan, Reweighted(factors))
    return (yield from plan)


def find_factors(method: Any, schema: Schema) -> Plan[Array]:
    """A factor for each class; if multilabel, for the absence and the presence of each label."""
    check_setting(f"class_weight of {method.title}", method.class_weight, ClassWeight)
    sums = np.ones(len(schema.labels) + 1)
    if method.class_weight == "balanced":
        sums = yield from summarise(ClassWeightsOf(len(schema.labels)), "class weights")
    classes, totals = schema.labels, sums[:-1]
    if schema.multilabel:
        classes, totals = np.array([0, 1]), np.column_stack([sums[-1] - totals, totals])
        keys = list(method.class_weight) if isinstance(method.class_weight, Mapping) else [0]
        if (positions(keys, classes) < 0).any():  # even beside both, as they might name labels
            raise DataError(
                "With several labels a row, class_weight weighs the absence and the presence of "
                'every label. Use the keys 0 and 1, or "balanced".'
            )
    return class_factors(method.class_weight, classes, totals)


def class_factors(class_weight: ClassWeight, classes: Array, totals: Array) -> Array:
    """Shaped like `totals`, whose last axis holds the weight of each of the `classes`."""
    if class_weight is None:
        return np.ones(totals.shape)
    if isinstance(class_weight, Mapping):
        return np.ones(totals.shape) * _named(class_weight, classes)
    n_present = np.count_nonzero(totals, axis=-1, keepdims=True)
    return ratio(np.ones(totals.shape) * totals.sum(axis=-1, keepdims=True), totals * n_present)


def _named(class_weight: Mapping[Any, float], classes: Array) -> Array:
    """A label that is no class is a mistake, unless every class is named too."""
    found = positions(list(class_weight), classes)
    if (found < 0).any() and np.count_nonzero(found >= 0) < len(classes):
        raise DataError(
            f"class_weight names {list(class_weight)[int(np.argmin(found))]!r}, which is not "
            f"among the classes {listed(classes)}."
        )
    factors = np.ones(len(classes))
    for position, factor in zip(found, class_weight.values(), strict=True):
        if position >= 0:
            factors[position] = factor
    return factors
