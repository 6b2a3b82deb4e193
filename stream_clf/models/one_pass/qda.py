"""Gaussian classes, each with a covariance of its own."""

import numpy as np

from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import Schema
from stream_clf.kernels.rows import Array
from stream_clf.models.method import array, check_part, immutable
from stream_clf.models.one_pass.base import (
    FittedOnePass,
    Underdetermined,
    Unready,
    column_name,
    log_of,
    priors_of,
)
from stream_clf.models.one_pass.covariance import SWAMPING, CovarianceMethod, Shrinkage
from stream_clf.models.one_pass.scorers import QuadraticScorer
from stream_clf.models.scorer import Scorer
from stream_clf.models.settings import Priors, Share
from stream_clf.models.units import find_swamped, scales_of, warn_of_swamped
from stream_clf.stats.covariance import Covariance, oas_amount
from stream_clf.stats.moments import Moments
from stream_clf.stats.scatter import Scatter, ScatterOf


@immutable
class FittedQda(FittedOnePass):
    shown = ("means", "priors", "shrinkage", "covariance")

    summary: Scatter
    means: Array = array("classes", "features")
    priors: Array = array("classes")
    shrinkage: Array = array("classes")
    covariance: Array = array("classes", "features", "features")
    columns: Array = array("used", dtype=np.int64)  # those that the whiteners cover
    whiteners: Array = array("classes", "used", "used")
    offsets: Array = array("classes")

    def scorer(self) -> Scorer:
        return QuadraticScorer(
            link="logit",
            columns=self.columns,
            means=self.means[:, self.columns],
            whiteners=self.whiteners,
            offsets=self.offsets,
        )

    def class_contrasts(self) -> Array:
        return self.summary.moments.standardised_gaps()

    def verify(self) -> None:
        super().verify()
        possible = np.unique(self.columns.clip(0, self.schema.n_features - 1))
        check_part("columns_", np.array_equal(self.columns, possible))


@immutable
class QdaMethod(CovarianceMethod):
    saves = (FittedQda, Unready, Scatter, Moments)

    shrinkage: Shrinkage = None
    reg_param: Share = 0.0
    priors: Priors | None = None

    def reducer(self, schema: Schema) -> ScatterOf:
        return ScatterOf(schema.n_features, len(schema.labels), pooled=False)

    def estimate(self, summarised: FittedOnePass) -> FittedQda:
        scatter, schema = summarised.summary, summarised.schema
        moments, weights = scatter.moments, scatter.weights
        priors, means = priors_of(self.priors, weights), moments.means
        covariances, amounts = np.zeros_like(scatter.matrices), np.zeros(len(weights))
        overall, units = moments.pooled().variances[0], scales_of(schema, moments) ** 2
        redundant = () if self.shrinkage or self.reg_param else schema.reference_columns
        columns = np.setdiff1d(np.arange(schema.n_features), redundant)
        whiteners, offsets = np.zeros((len(priors), len(columns), len(columns))), log_of(priors)
        for label in np.flatnonzero(weights).tolist():
            covariance, amounts[label] = self._covariance(scatter, label, overall, units)
            covariances[label], covariance = covariance.matrix, covariance.of_columns(columns)
            constant = columns[np.diag(covariance.matrix) <= 0]
            # With a constant column it is singular in any case.
            most_rank = 0 if len(constant) else np.inf
            whiten, log_determinant = covariance.whitener(
                means[label, columns], most_rank=most_rank
            )
            if (rank := whiten.shape[1]) < len(columns):
                cause = _why_singular(schema, constant, weights[label], len(columns))
                raise Underdetermined(
                    f"The covariance of class {listed(schema.labels[[label]])} is singular, of "
                    f'rank {rank} in {len(columns)} features: {cause}. Set shrinkage="oas", raise '
                    "reg_param or shrinkage, or use LDA."
                )
            whiteners[label] = whiten
            offsets[label] -= log_determinant / 2
        if self.shrinkage != "oas":
            within = moments.squares.sum(axis=0).mean() / weights.sum()
            swamped = find_swamped(moments, amounts.max() * within / SWAMPING)
            warn_of_swamped("shrinkage", schema, swamped)
        warn_of_swamped("reg_param", schema, find_swamped(moments, self.reg_param / SWAMPING))
        return FittedQda(
            **vars(summarised),
            means=means,
            priors=priors,
            shrinkage=amounts,
            covariance=covariances,
            columns=columns,
            whiteners=whiteners,
            offsets=offsets,
        )

    def _covariance(
        self, scatter: Scatter, label: int, overall: Array, units: Array
    ) -> tuple[Covariance, float]:
        """The covariance of a class after regularisation, and the amount of shrinkage."""
        covariance = scatter.within(label).times(1 / scatter.weights[label])
        own = np.diag(covariance.matrix)
        if self.shrinkage == "oas":
            amount = oas_amount(covariance.matrix, scatter.weights[label])
            # A column that is constant in this class borrows its scale from all rows. If it is
            # constant there too, any variance will do that is the same for every class.
            target = np.where(own > 0, own, np.where(overall > 0, overall, units / amount))
        else:
            amount, target = float(self.shrinkage or 0), (own / units).mean() * units
        return covariance.shrunk(amount, target).shrunk(self.reg_param, units), amount


def _why_singular(schema: Schema, constant: Array, weight: float, width: int) -> str:
    if len(constant) and weight > 1:
        return f"{column_name(schema, constant[0])} is constant in it"
    if weight <= width:
        return f"it has only {weight:g} sample(s)"
    return "some columns are linear combinations of others in it"
