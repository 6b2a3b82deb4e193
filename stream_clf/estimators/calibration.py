"""A fitted classifier with probabilities that were learnt from other rows."""

from dataclasses import dataclass
from typing import Any, Self

from stream_clf.estimators.classifier import Classifier
from stream_clf.estimators.conversion import ready_fitted_of, set_fitted
from stream_clf.estimators.rows import dataset_for
from stream_clf.models.calibration import calibrated


@dataclass(eq=False, repr=False)
class CalibratedClassifier(Classifier):
    """What `stream_clf.calibrate` returns. It has the methods of every model.

    Parameters
    ----------
    estimator : classifier
        The fitted model whose scores are calibrated. `fit` never changes it.

    Attributes
    ----------
    slope_, offset_ : ndarray of shape (1,) or (n_classes,)
        The probability of a class is the sigmoid of `slope_ * margin + offset_`. Those of more
        than two classes are then divided by their sum, unless the model is multilabel.
    """

    estimator: Classifier

    def __sklearn_clone__(self) -> Self:
        return type(self)(self.estimator)  # which stays fitted

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the sigmoids again, as `stream_clf.calibrate` does with the same arguments."""
        inner = ready_fitted_of(self.estimator)
        return set_fitted(self, calibrated(inner, dataset_for(inner, X, y, sample_weight)))
