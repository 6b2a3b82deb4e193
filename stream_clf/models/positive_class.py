"""Which of two classes is the positive one: that of thresholds, F1 and reasons."""

from typing import TypeVar

import numpy as np

from stream_clf.data.labels.classes import meaning
from stream_clf.data.schema import Schema
from stream_clf.engine.plan import Plan, alongside
from stream_clf.engine.row_orders import AnyOrder
from stream_clf.kernels.rows import Array
from stream_clf.solvers.problems import ClassWeightsOf

T = TypeVar("T")

_AFFIRMING = {"yes", "y", "t", "positive", "pos"}  # each sorts after its opposite


def positive_class(classes: Array, weights: Array) -> int:
    """Its position. Of two names that do not say, it is the rarer. Else it is the second."""
    # In float32, the order of the sums cannot break a tie.
    return int(_is_the_second(classes) or np.float32(weights[1]) <= np.float32(weights[0]))


def with_positive_class(plan: Plan[T], schema: Schema) -> Plan[tuple[T, int]]:
    """The plan's result, and the `positive_class`."""
    if schema.classes is None or schema.multilabel or _is_the_second(schema.classes):
        return (yield from plan), 1
    result, weights = yield from alongside(plan, lambda _: ClassWeightsOf(2), AnyOrder())
    return result, positive_class(schema.classes, weights)


def _is_the_second(classes: Array) -> bool:
    """Whether the classes alone say so."""
    second = meaning(classes[1].item()) if len(classes) == 2 else None
    return not isinstance(second, str) or second.lower() in _AFFIRMING
