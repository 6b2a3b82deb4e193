"""Least squares on labels of -1 and 1."""

import functools

import numpy as np
import scipy.linalg

from stream_clf.data.schema import Schema
from stream_clf.kernels.rows import Array
from stream_clf.models.class_weights import class_factors
from stream_clf.models.linear.base import FittedLinear, linear_fields
from stream_clf.models.method import immutable
from stream_clf.models.one_pass.base import FittedOnePass, Underdetermined, Unready
from stream_clf.models.one_pass.covariance import CovarianceMethod
from stream_clf.models.settings import ClassWeight, NonNegative, Seed
from stream_clf.models.units import find_swamped, scales_of, warn_of_swamped
from stream_clf.stats.covariance import RESOLVED, Covariance
from stream_clf.stats.moments import Moments
from stream_clf.stats.scatter import Scatter, ScatterOf


@immutable
class FittedRidge(FittedOnePass, FittedLinear):
    @property
    def has_separate_boundaries(self) -> bool:
        return True


@immutable
class RidgeMethod(CovarianceMethod):
    link = None
    saves = (FittedRidge, Unready, Scatter, Moments)
    summary_settings = ("class_weight",)
    unshared_settings = ("random_state",)

    alpha: NonNegative = 1.0
    fit_intercept: bool = True
    class_weight: ClassWeight = None
    random_state: Seed = 0

    def check(self, schema: Schema) -> None:
        super().check(schema)
        class_factors(self.class_weight, schema.labels, np.ones(len(schema.labels)))

    def weighs_classes(self, schema: Schema) -> bool:
        return True  # after the last merge, so that "balanced" counts all the rows

    def reducer(self, schema: Schema) -> ScatterOf:
        return ScatterOf(schema.n_features, len(schema.labels), pooled=self.class_weight is None)

    def estimate(self, summarised: FittedOnePass) -> FittedRidge:
        scatter, schema = summarised.summary, summarised.schema
        factors = class_factors(self.class_weight, schema.labels, scatter.weights)
        weights, means = factors * scatter.weights, scatter.moments.means
        if not weights.any():
            raise Underdetermined("All weights are zero. Give some class with rows a class_weight.")
        shares = weights / weights.sum()
        centre = shares @ means
        if self.fit_intercept:
            spread = scatter.moments.centred_means()
            means = spread - shares @ spread
        within = (
            scatter.within(k).times(factors[k] / weights.sum())
            for k in range(len(scatter.matrices))
        )
        between = means * np.sqrt(shares)[:, None]
        total = functools.reduce(Covariance.plus, within, Covariance(between.T @ between, between))
        sums, penalty = means * shares[:, None], self.alpha / weights.sum()
        penalties = penalty * scales_of(schema, scatter.moments) ** 2
        coef = _solve(total, penalties, 2 * sums - sums.sum(axis=0), scatter.typical_means)
        intercept = 2 * shares - 1 - coef @ centre if self.fit_intercept else np.zeros(len(coef))
        intercept[scatter.weights == 0] = -np.inf
        if len(coef) == 2:  # the two problems mirror each other
            coef, intercept = coef / 2, intercept / 2
        warn_of_swamped("The penalty alpha", schema, find_swamped(scatter.moments, penalty / 100))
        return FittedRidge(
            **vars(summarised), **linear_fields(np.ascontiguousarray(coef), intercept)
        )


def _solve(covariance: Covariance, penalties: Array, rights: Array, means: Array) -> Array:
    """For each row of `rights`, the w with (covariance + diag(penalties)) w = right."""
    penalised = covariance.plus_diagonal(penalties)
    # The penalties bound the eigenvalues on the correlation scale from below.
    if (penalties > RESOLVED * np.diag(covariance.matrix)).all():
        solution = scipy.linalg.cho_solve(scipy.linalg.cho_factor(penalised.matrix), rights.T)
        return np.asarray(solution.T)
    whiten, _ = penalised.whitener(means, rights)
    return np.asarray(rights @ whiten @ whiten.T)
