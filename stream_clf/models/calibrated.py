"""A fitted classifier with probabilities that were learnt from other rows."""

from typing import Any, Self

import numpy as np

from stream_clf.data.arrays import as_dataset
from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.engine.plan import Pass, Plan
from stream_clf.errors import DataError
from stream_clf.kernels.counting import NEGATIVE
from stream_clf.metrics.histogram import SUMMARIES_IN_BUDGET, capacity_within, histogram_bytes
from stream_clf.models.base import Classifier
from stream_clf.models.platt import MarginHistograms, PlattScorer, fit_sigmoid
from stream_clf.models.tiles import tile_bytes

_MOST_BINS = 2**14  # ample for two parameters
_INHERITED = "n_features_in_ feature_names_in_ recipe_ classes_ multilabel_ label_view_"


class CalibratedClassifier(Classifier):
    """What `stream_clf.calibrate` returns. `fit` changes the sigmoids, and never the estimator.

    Parameters
    ----------
    estimator : classifier
        A fitted one.

    Attributes
    ----------
    slope_, offset_ : ndarray of shape (1,) or (n_classes,)
        The probability of a class is the sigmoid of `slope_ * margin + offset_`. Those of more
        than two classes are then divided by their sum, unless the model is multilabel.
    """

    _takes_multilabel = True
    _reads_once = True
    _memory_remedy = "Use fewer classes"

    def __init__(self, estimator: Classifier) -> None:
        self.estimator = estimator

    def __sklearn_clone__(self) -> Self:
        return type(self)(self.estimator)  # which stays fitted

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the sigmoids, in one pass over rows that the estimator was not fitted on."""
        return super().fit(self.estimator._labelled(as_dataset(X, y, sample_weight)))

    def _remember(self, schema: Schema) -> None:
        for name in vars(self.estimator).keys() & _INHERITED.split():
            setattr(self, name, getattr(self.estimator, name))

    def _reducer(self, schema: Schema) -> MarginHistograms:
        n_columns = 1 if len(schema.labels) == 2 and not schema.multilabel else len(schema.labels)
        room = model_allowance() // SUMMARIES_IN_BUDGET
        capacity = min(capacity_within(room, n_columns, schema.n_rows), _MOST_BINS)
        return MarginHistograms(self.estimator._scorer(), n_columns, capacity)

    def _footprint(self, schema: Schema) -> Footprint:
        reducer = self._reducer(schema)
        size = reducer.n_columns, schema.n_rows
        return Footprint(task=histogram_bytes(reducer.capacity, *size) + tile_bytes(*size))

    def _learn(self, schema: Schema) -> Plan[None]:
        histograms = yield Pass(self._reducer(schema), "calibrate")
        columns = [histogram.bins() for histogram in histograms]
        if not any(bins[:, NEGATIVE:].any(axis=0).all() for bins in columns):
            raise DataError(
                f"{schema.origin} has rows of only one class, so it cannot calibrate a model. "
                f"Use rows of all of {listed(self.classes_)}."
            )
        fits = np.array([fit_sigmoid(bins) for bins in columns]).T
        self.slope_, self.offset_, self._limits_ = fits[0], fits[1], fits[2:]

    def _scorer(self) -> PlattScorer:
        return PlattScorer(
            link="logit",
            one_vs_rest=True,
            multilabel=self.multilabel_,
            inner=self.estimator._scorer(),
            slope=self.slope_,
            intercept=self.offset_,
            limits=self._limits_,
        )
