"""The `Pipeline` that our functions return. Importing it takes a third of a second."""

from collections.abc import Mapping
from typing import Any

from sklearn import pipeline
from sklearn.utils.metaestimators import available_if

from stream_clf.estimators.classifier import Classifier
from stream_clf.estimators.one_row import label_of, probabilities_of, serves_probabilities
from stream_clf.estimators.parts import flattened, parts_of
from stream_clf.estimators.steps import FeatureStep


def _has_probabilities(model: "Pipeline") -> bool:
    return serves_probabilities(model) or hasattr(model.steps[-1][1], "predict_proba")


class Pipeline(pipeline.Pipeline):
    """scikit-learn's `Pipeline`, with the methods for one row."""

    def predict_one(self, row: Mapping[str, Any]) -> Any:
        """The label of a dict of raw values, after the feature steps."""
        return label_of(self, self._parts(), row)

    @available_if(_has_probabilities)
    def predict_proba_one(self, row: Mapping[str, Any]) -> dict[Any, float]:
        """The probability of each label for a dict of raw values, after the feature steps."""
        return probabilities_of(self, self._parts(), row)

    @property
    def thresholds_(self) -> Any:
        """Those of the classifier, after `stream_clf.tune_thresholds`."""
        return flattened(self)[-1].thresholds_

    def _parts(self) -> list[Any]:
        parts = flattened(self)
        ours = all(isinstance(step, FeatureStep) for step in parts[:-1])
        # `parts_of` is slower, and names what is wrong.
        return parts if ours and isinstance(parts[-1], Classifier) else parts_of(self)
