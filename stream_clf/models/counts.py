"""What the naive Bayes models of counts share."""

from typing import Any

import numpy as np

from stream_clf.data.schema import Schema
from stream_clf.kernels.rows import Array
from stream_clf.models.one_pass import OnePassLinear, SizedReducer, log_of
from stream_clf.models.ranges import check_priors
from stream_clf.stats.sums import Sums, SumsOf

# Stands for log 0 in `coef_`, where 0 * -inf would be NaN. A class that has never seen a word
# gets probability 0, and if every class has missed some, those that missed fewest compete.
LOG_ZERO = -1e5


class CountingNB(OnePassLinear):
    """A subclass gives `_estimate`, which turns counts into linear scores."""

    alpha: Any
    fit_prior: bool
    class_prior: Any

    _memory_remedy = "Use a smaller vocabulary, or fewer hash bits"

    def _check_parameters(self) -> None:
        alpha = np.asarray(self.alpha)
        if alpha.dtype.kind not in "iuf" or not (np.isfinite(alpha) & (alpha >= 0)).all():
            raise ValueError(f"alpha must be a finite number of at least 0, not {self.alpha!r}.")
        check_priors("class_prior", self.class_prior)

    def _check_task(self, schema: Schema) -> None:
        super()._check_task(schema)
        if np.shape(self.alpha) not in ((), (schema.n_features,)):
            raise ValueError(f"alpha must be one number, or one for each of {schema.n_features}.")

    def _reducer(self, schema: Schema) -> SizedReducer:
        return SumsOf(schema.n_features, len(schema.labels))

    def _finalise(self, summary: Sums) -> None:
        self.class_count_, self.feature_count_ = summary.weights, summary.sums
        weights = self._prior_weights() if self.fit_prior else np.sign(summary.weights)
        if self.class_prior is not None:
            weights = summary.weights
        self.class_log_prior_ = log_of(self._priors(self.class_prior, weights, "class_prior"))
        # Smoothing a million empty buckets would drown the counts in the occupied ones.
        used = self.feature_count_.any(axis=0) if self._hashed_ else True
        used = np.broadcast_to(used, self.n_features_in_)
        self._set_scores(*self._estimate(np.where(used, self.alpha, 0.0), used))

    def _prior_weights(self) -> Array:
        return self.class_count_

    def _estimate(self, alpha: Array, used: Array) -> tuple[Array, Array]:
        """Set `feature_log_prob_`, which is 0 where not `used`. Return each class's w and b."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True  # on data that is not counts
        return tags


def log_shares(counts: Array, totals: Array, used: Array) -> Array:
    """log(counts / totals) in the place of `counts`: -inf for 0 / 0, and 0 where not `used`."""
    counts /= np.where(totals > 0, totals, 1.0)
    with np.errstate(divide="ignore"):
        np.log(counts, out=counts)
    counts[:, ~used] = 0.0
    return counts


def finite(logs: Array) -> Array:
    """The logarithms with `LOG_ZERO` for -inf. Not a copy, if there is none."""
    return logs if logs.min() > LOG_ZERO else np.maximum(logs, LOG_ZERO)
