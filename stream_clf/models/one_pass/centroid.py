"""The class whose mean is nearest."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from stream_clf.data.schema import Schema
from stream_clf.kernels.rows import Array
from stream_clf.models.linear.base import FittedLinear, linear_fields
from stream_clf.models.method import immutable
from stream_clf.models.one_pass.base import (
    FittedOnePass,
    OnePassMethod,
    SizedReducer,
    Unready,
    log_of,
    priors_of,
)
from stream_clf.models.settings import NonNegative, Priors
from stream_clf.models.units import scales_of, warn_of_dominant
from stream_clf.stats.moments import Moments, MomentsOf, ratio


@immutable
class FittedCentroid(FittedOnePass, FittedLinear):
    shown = ("centroids", "class_prior", "within_class_std_dev")

    centroids: Array
    class_prior: Array
    within_class_std_dev: Array


@immutable
class CentroidMethod(OnePassMethod):
    link = None
    saves = (FittedCentroid, Unready, Moments)
    summary_copies = 3

    shrink_threshold: NonNegative | None = None
    priors: Priors | Literal["uniform", "empirical"] = "uniform"

    def reducer(self, schema: Schema) -> SizedReducer:
        return MomentsOf(schema.n_features, len(schema.labels))

    def estimate(self, summarised: FittedOnePass) -> FittedCentroid:
        moments: Moments = summarised.summary
        weights, present = moments.weights, moments.weights > 0
        given: ArrayLike | None = self.priors
        if isinstance(given, str):
            given = present if given == "uniform" else None
        priors = priors_of(given, weights)
        variances = ratio(moments.squares.sum(axis=0), max(weights.sum() - present.sum(), 0))
        deviations, scales = np.sqrt(variances), scales_of(summarised.schema, moments)

        # Centroids are taken from their centre, or a large mean would drown the scores in rounding.
        centre, spread = moments.pooled().means[0], moments.centred_means() * present[:, None]
        if self.shrink_threshold:
            sizes = np.sqrt(ratio(weights.sum() - weights, weights * weights.sum()))
            floors = np.median(deviations / scales) * scales
            cuts = self.shrink_threshold * np.outer(sizes, deviations + floors)
            spread = np.sign(spread) * np.maximum(np.abs(spread) - cuts, 0.0)
        if np.allclose(priors[present], 1 / present.sum()):
            coef, offsets = spread / scales**2, log_of(present.astype(float))
            warn_of_dominant(self.title, summarised.schema, moments.spreads(centred=True))
        else:
            coef, offsets = spread / np.where(variances > 0, variances, scales**2), log_of(priors)
        return FittedCentroid(
            **vars(summarised),
            **linear_fields(coef, offsets - (coef * spread).sum(axis=1) / 2 - coef @ centre),
            centroids=centre + spread if self.shrink_threshold else moments.means,
            class_prior=priors,
            within_class_std_dev=deviations,
        )
