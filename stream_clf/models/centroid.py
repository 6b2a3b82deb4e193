"""The class whose mean is nearest."""

from typing import Any

import numpy as np

from stream_clf.arguments import check_choice, check_number
from stream_clf.data.schema import Schema
from stream_clf.kernels.rows import Array
from stream_clf.models.one_pass import OnePassLinear, SizedReducer, log_of
from stream_clf.models.ranges import check_priors
from stream_clf.stats.moments import Moments, MomentsOf, ratio


class NearestCentroid(OnePassLinear):
    """Chooses the class whose mean is nearest, which is a linear rule. Offers no probabilities.

    Parameters
    ----------
    shrink_threshold : float, optional
        Move each centroid towards the overall mean by this many standard errors in each column,
        which removes noisy columns (Tibshirani et al., 2002).
    priors : "uniform", "empirical" or array-like of shape (n_classes,)
        Equal priors use the Euclidean distance. As in scikit-learn, unequal ones measure it in
        standard deviations within classes, and subtract twice the log prior from its square.

    Attributes
    ----------
    centroids_ : ndarray of shape (n_classes, n_features)
    class_prior_ : ndarray of shape (n_classes,)
    within_class_std_dev_ : ndarray of shape (n_features,)
    coef_, intercept_ : ndarray
    """

    _copies = 3

    def __init__(self, *, shrink_threshold: float | None = None, priors: Any = "uniform") -> None:
        self.shrink_threshold = shrink_threshold
        self.priors = priors

    def _check_parameters(self) -> None:
        if self.shrink_threshold is not None:
            check_number("shrink_threshold", self.shrink_threshold)
        if isinstance(self.priors, str):
            check_choice("priors", self.priors, ("uniform", "empirical"))
        else:
            check_priors("priors", self.priors)

    def _offers_probabilities(self) -> bool:
        return False

    def _reducer(self, schema: Schema) -> SizedReducer:
        return MomentsOf(schema.n_features, len(schema.labels))

    def _finalise(self, summary: Moments) -> None:
        weights, present = summary.weights, summary.weights > 0
        priors = self.priors
        if isinstance(priors, str):
            priors = present if priors == "uniform" else None
        self.class_prior_ = self._priors(priors, weights)
        variances = ratio(summary.squares.sum(axis=0), max(weights.sum() - present.sum(), 0))
        self.within_class_std_dev_ = np.sqrt(variances)

        # Centroids are taken from their centre, or a large mean would drown the scores in rounding.
        centre, spread = summary.pooled().means[0], summary.spread() * present[:, None]
        if self.shrink_threshold:
            spread = self._shrunk(spread, weights)
        self.centroids_ = centre + spread if self.shrink_threshold else summary.means
        if np.allclose(self.class_prior_[present], 1 / present.sum()):
            coef, offsets = spread, log_of(present.astype(float))
        else:
            coef = spread / np.where(variances > 0, variances, 1.0)
            offsets = log_of(self.class_prior_)
        self._set_scores(coef, offsets - (coef * spread).sum(axis=1) / 2 - coef @ centre)

    def _shrunk(self, spread: Array, weights: Array) -> Array:
        deviations = self.within_class_std_dev_
        sizes = np.sqrt(ratio(weights.sum() - weights, weights * weights.sum()))
        cuts = self.shrink_threshold * np.outer(sizes, deviations + np.median(deviations))
        soft: Array = np.sign(spread) * np.maximum(np.abs(spread) - cuts, 0.0)
        return soft
