"""Which of two classes is the positive one: that of thresholds, F1 and reasons."""

from typing import TypeVar

import numpy as np

from stream_clf.data.labels.spelling import meaning
from stream_clf.data.schema import Schema
from stream_clf.engine.plan import Plan, alongside
from stream_clf.engine.row_orders import AnyOrder
from stream_clf.solvers.problems import ClassWeightsOf

T = TypeVar("T")

_AFFIRMING = {"yes", "y", "t", "positive", "pos"}  # each sorts after its opposite


def with_positive_class(plan: Plan[T], schema: Schema) -> Plan[tuple[T, int]]:
    """The plan's result, and the position of the positive class.

    Of two names that do not say, it is the rarer. Else it is the second.
    """
    if schema.classes is None or schema.multilabel or len(schema.classes) != 2:
        return (yield from plan), 1
    second = meaning(schema.classes[1].item())
    if not isinstance(second, str) or second.lower() in _AFFIRMING:
        return (yield from plan), 1
    result, weights = yield from alongside(plan, lambda _: ClassWeightsOf(2), AnyOrder())
    # In float32, the order of the sums cannot break a tie.
    return result, int(np.float32(weights[1]) <= np.float32(weights[0]))
