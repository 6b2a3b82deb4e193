"""Naive Bayes for real values."""

from typing import Any

import numpy as np

from stream_clf.arguments import check_number
from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import Schema
from stream_clf.models.one_pass import OnePassClassifier, SizedReducer, Underdetermined, log_of
from stream_clf.models.one_pass_scorers import DiagonalScorer
from stream_clf.models.ranges import check_priors
from stream_clf.models.scorer import Scorer
from stream_clf.stats.moments import Moments, MomentsOf, ratio


class GaussianNB(OnePassClassifier):
    """Naive Bayes in which each feature is normal within each class.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), optional
        Fixed priors, in the order of `classes_`. By default the classes' shares.
    var_smoothing : float
        This share of the largest variance of any column is added to all variances. That is done
        after the last merge, so `partial_fit` and `merge` equal `fit`.

    Attributes
    ----------
    class_count_, class_prior_ : ndarray of shape (n_classes,)
    theta_, var_ : ndarray of shape (n_classes, n_features)
        The means, and the variances with `epsilon_` added.
    epsilon_ : float
    """

    _copies = 3

    def __init__(self, *, priors: Any = None, var_smoothing: float = 1e-9) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing

    def _check_parameters(self) -> None:
        check_priors("priors", self.priors)
        check_number("var_smoothing", self.var_smoothing)

    def _reducer(self, schema: Schema) -> SizedReducer:
        return MomentsOf(schema.n_features, len(schema.labels))

    def _finalise(self, summary: Moments) -> None:
        overall = summary.pooled().variances[0]
        self.class_count_ = summary.weights
        self.class_prior_ = self._priors(self.priors, summary.weights)
        self.epsilon_ = float(self.var_smoothing * overall.max())
        self.theta_, self.var_ = summary.means, summary.variances + self.epsilon_
        # A column that never varies says the same of every class.
        self._used_ = (summary.weights[:, None] > 0) & (overall > 0)
        for label, column in np.argwhere(self._used_ & (self.var_ == 0))[:1]:
            raise Underdetermined(
                f"Class {listed(self.classes_[[label]])} has no variance in "
                f"{self._column_name(column)}. Set var_smoothing above 0."
            )
        self._warn_of_swamping(self.epsilon_, summary, "The variance floor var_smoothing", 100, 0.0)

    def _fitted_scorer(self) -> Scorer:
        log_volumes = np.log(np.where(self._used_, 2 * np.pi * self.var_, 1.0)).sum(axis=1)
        return DiagonalScorer(
            link="logit",
            means=self.theta_.copy(),
            precisions=ratio(self._used_, self.var_),
            offsets=log_of(self.class_prior_) - log_volumes / 2,
        )
