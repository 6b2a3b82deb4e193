"""Naive Bayes for real values."""

import numpy as np

from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import Schema
from stream_clf.kernels.rows import Array
from stream_clf.models.method import array, immutable
from stream_clf.models.one_pass.base import (
    FittedOnePass,
    OnePassMethod,
    Underdetermined,
    Unready,
    column_name,
    log_of,
    priors_of,
)
from stream_clf.models.one_pass.scorers import DiagonalScorer
from stream_clf.models.scorer import Scorer
from stream_clf.models.settings import NonNegative, Priors
from stream_clf.models.units import find_swamped, scales_of, warn_of_swamped
from stream_clf.stats.moments import Moments, MomentsOf, ratio


@immutable
class FittedGaussian(FittedOnePass):
    shown = ("class_count", "class_prior", "theta", "var", "epsilon")

    summary: Moments
    class_prior: Array = array("classes")
    theta: Array = array("classes", "features")
    var: Array = array("classes", "features")
    used: Array = array("classes", "features", dtype=np.bool_)
    epsilon: float

    @property
    def class_count(self) -> Array:
        return self.summary.weights

    def scorer(self) -> Scorer:
        log_volumes = np.log(np.where(self.used, 2 * np.pi * self.var, 1.0)).sum(axis=1)
        return DiagonalScorer(
            link="logit",
            means=self.theta.copy(),
            precisions=ratio(self.used, self.var),
            offsets=log_of(self.class_prior) - log_volumes / 2,
        )

    def class_contrasts(self) -> Array:
        return self.summary.standardised_gaps()


@immutable
class GaussianMethod(OnePassMethod):
    saves = (FittedGaussian, Unready, Moments)
    summary_copies = 3

    priors: Priors | None = None
    var_smoothing: NonNegative = 1e-9

    def reducer(self, schema: Schema) -> MomentsOf:
        return MomentsOf(schema.n_features, len(schema.labels))

    def estimate(self, summarised: FittedOnePass) -> FittedGaussian:
        moments, schema = summarised.summary, summarised.schema
        overall, priors = moments.pooled().variances[0], priors_of(self.priors, moments.weights)
        units = scales_of(schema, moments) ** 2
        epsilon = float(self.var_smoothing * (overall / units).max())
        variances = moments.variances + epsilon * units
        # A column that never varies says the same of every class.
        used = (moments.weights[:, None] > 0) & (overall > 0)
        for label, column in np.argwhere(used & (variances == 0))[:1]:
            raise Underdetermined(
                f"Class {listed(schema.labels[[label]])} has no variance in "
                f"{column_name(schema, column)}. Set var_smoothing above 0."
            )
        swamped = find_swamped(moments, epsilon / 100, 0.0)
        warn_of_swamped("The variance floor var_smoothing", schema, swamped)
        return FittedGaussian(
            **vars(summarised),
            class_prior=priors,
            theta=moments.means,
            var=variances,
            used=used,
            epsilon=epsilon,
        )
