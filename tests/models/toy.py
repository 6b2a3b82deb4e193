"""A whole model in one file: the class whose weighted sum of rows points most like a row."""

from dataclasses import dataclass
from typing import Any

from stream_clf.engine.plan import Pass
from stream_clf.estimators.classifier import Classifier
from stream_clf.models.classifier import ClassifierMethod
from stream_clf.models.linear.base import FittedLinear, linear_fields
from stream_clf.models.method import immutable
from stream_clf.models.registry import register
from stream_clf.stats.moments import MomentsOf


@immutable
class SumsMethod(ClassifierMethod):
    saves = (FittedLinear,)

    bias: float = 0.0
    class_weight: Any = None

    def fit(self, schema, start, checkpoint):
        moments = yield Pass(MomentsOf(schema.n_features, len(schema.labels)), "sums")
        sums = moments.means * moments.weights[:, None]
        fields = linear_fields(sums, self.bias * moments.weights)
        return FittedLinear(method=self, schema=schema, **fields)


@dataclass(eq=False, repr=False)
class SumsClassifier(Classifier):
    bias: float = 0.0
    class_weight: Any = None


def install():
    register("sums", SumsMethod, SumsClassifier)
