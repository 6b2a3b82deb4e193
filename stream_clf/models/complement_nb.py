"""Naive Bayes from the words of the other classes."""

from typing import Any

import numpy as np

from stream_clf.kernels.rows import Array
from stream_clf.models.counts import CountingNB, finite, log_shares
from stream_clf.stats.moments import ratio


class ComplementNB(CountingNB):
    """Chooses the class whose complement explains a row worst. Suits skewed classes.

    The weight of word j for class k is `-log P(word j | not class k)` (Rennie et al., 2003).

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,)
        The pseudo-count of each word. 0 is maximum likelihood.
    fit_prior, class_prior
        They set `class_log_prior_`. As in scikit-learn, predictions do not use it.
    norm : bool
        Divide each class's weights by their sum.

    Attributes
    ----------
    class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_all_ : ndarray of shape (n_features,)
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    coef_, intercept_ : ndarray
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        norm: bool = False,
    ) -> None:
        self.alpha = alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.norm = norm

    def _estimate(self, alpha: Array, used: Array) -> tuple[Array, Array]:
        self.feature_all_ = self.feature_count_.sum(axis=0)
        counts = self.feature_all_ - self.feature_count_ + alpha
        weights = -finite(log_shares(counts, counts.sum(axis=1, keepdims=True), used))
        if self.norm:
            weights = ratio(weights, weights.sum(axis=1, keepdims=True))
        self.feature_log_prob_ = weights
        return weights, np.where(self.class_count_ > 0, 0.0, -np.inf)
