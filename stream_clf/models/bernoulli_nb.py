"""Naive Bayes for features that are present or absent."""

from typing import Any

import numpy as np

from stream_clf.arguments import check_number
from stream_clf.data.schema import Schema
from stream_clf.kernels.rows import Array
from stream_clf.models.counts import CountingNB, finite, log_shares
from stream_clf.models.one_pass import SizedReducer
from stream_clf.models.one_pass_scorers import FlagScorer
from stream_clf.models.scorer import LinearScorer
from stream_clf.stats.sums import FlagsOf


class BernoulliNB(CountingNB):
    """Naive Bayes in which each feature is a coin, so that its absence is evidence too.

    `P(x_j = 1 | class k) = (N_kj + alpha) / (n_k + 2 * alpha)`, from one pass.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,)
        The pseudo-count of each outcome. 0 is maximum likelihood.
    binarize : float or None
        A value above this, itself at least 0, counts as 1. None takes values from 0 to 1 as given.
    fit_prior : bool
        False makes the classes equally likely.
    class_prior : array-like of shape (n_classes,), optional
        Fixed priors, in the order of `classes_`.

    Attributes
    ----------
    class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    coef_, intercept_ : ndarray
        The same model as a linear one of the binarised rows.
    """

    _summary_settings = ("binarize",)
    _copies = 5

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        self.alpha = alpha
        self.binarize = binarize
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.binarize is not None:
            check_number("binarize", self.binarize)

    def _reducer(self, schema: Schema) -> SizedReducer:
        return FlagsOf(schema.n_features, len(schema.labels), self.binarize)

    def _estimate(self, alpha: Array, used: Array) -> tuple[Array, Array]:
        rows, present = self.class_count_[:, None], self.feature_count_
        self.feature_log_prob_ = log_shares(present + alpha, rows + 2 * alpha, used)
        absent = finite(log_shares(np.maximum(rows - present, 0) + alpha, rows + 2 * alpha, used))
        return finite(self.feature_log_prob_) - absent, self.class_log_prior_ + absent.sum(axis=1)

    def _linear_scorer(self, **kinds: Any) -> LinearScorer:
        plain, threshold = super()._linear_scorer(**kinds), self._summarised_with_["binarize"]
        if threshold is None:
            return plain
        return FlagScorer(**vars(plain), threshold=threshold)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = False
        return tags
