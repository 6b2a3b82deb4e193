"""Naive Bayes for counts of words."""

from typing import Any

from stream_clf.arguments import check_choice
from stream_clf.kernels.rows import Array
from stream_clf.models.counts import CountingNB, finite, log_shares


class MultinomialNB(CountingNB):
    """Naive Bayes for counts: each class draws its words from one distribution.

    `P(word j | class k) = (N_kj + alpha) / (N_k + alpha * n_features)`, from one pass. For hashed
    columns, only the occupied buckets count as features.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,)
        The Dirichlet pseudo-count of the MAP estimate. 0 is maximum likelihood.
    fit_prior : bool
        False makes the classes equally likely.
    class_prior : array-like of shape (n_classes,), optional
        Fixed priors, in the order of `classes_`.
    prior_from : {"rows", "tokens"}
        Whether a class's prior is its share of the rows, or of all counted words.

    Attributes
    ----------
    class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    coef_, intercept_ : ndarray
        The same model as a linear one.
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        prior_from: str = "rows",
    ) -> None:
        self.alpha = alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.prior_from = prior_from

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("prior_from", self.prior_from, ("rows", "tokens"))

    def _prior_weights(self) -> Array:
        return self.class_count_ if self.prior_from == "rows" else self.feature_count_.sum(axis=1)

    def _estimate(self, alpha: Array, used: Array) -> tuple[Array, Array]:
        counts = self.feature_count_ + alpha
        self.feature_log_prob_ = log_shares(counts, counts.sum(axis=1, keepdims=True), used)
        return finite(self.feature_log_prob_), self.class_log_prior_
