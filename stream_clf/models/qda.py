"""Gaussian classes, each with a covariance of its own."""

from typing import Any

import numpy as np

from stream_clf.arguments import check_number
from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import Schema
from stream_clf.kernels.rows import Array
from stream_clf.models.lda import COVARIANCE_REMEDY, SWAMPING
from stream_clf.models.one_pass import OnePassClassifier, SizedReducer, Underdetermined, log_of
from stream_clf.models.one_pass_scorers import QuadraticScorer
from stream_clf.models.ranges import check_priors, check_shrinkage
from stream_clf.models.scorer import Scorer
from stream_clf.stats.covariance import oas_amount, shrunk, whitener
from stream_clf.stats.moments import ratio
from stream_clf.stats.scatter import Scatter, ScatterOf

_SINGULAR = 1e-11  # an eigenvalue of a correlation matrix that rounding alone could have made


class QuadraticDiscriminantAnalysis(OnePassClassifier):
    """Gaussian classes, each with its scatter over its weight as its covariance.

    Without regularisation, one level of each one-hot category of a table is left out, since the
    others determine it.

    Parameters
    ----------
    shrinkage : float, "oas" or None
        A number mixes in this share of the class's mean variance times the identity. "oas"
        shrinks the correlations towards 0 by an amount taken from the class's rows, whatever the
        columns' units.
    reg_param : float
        Then each covariance becomes `(1 - reg_param) * covariance + reg_param * identity`.
    priors : array-like of shape (n_classes,), optional
        Fixed priors, in the order of `classes_`.

    Attributes
    ----------
    means_ : ndarray of shape (n_classes, n_features)
    priors_, shrinkage_ : ndarray of shape (n_classes,)
    covariance_ : ndarray of shape (n_classes, n_features, n_features)
        After regularisation.
    """

    _memory_remedy = COVARIANCE_REMEDY

    def __init__(
        self, *, shrinkage: float | str | None = None, reg_param: float = 0.0, priors: Any = None
    ) -> None:
        self.shrinkage = shrinkage
        self.reg_param = reg_param
        self.priors = priors

    def _check_parameters(self) -> None:
        check_shrinkage(self.shrinkage)
        check_number("reg_param", self.reg_param, most=1)
        check_priors("priors", self.priors)

    def _reducer(self, schema: Schema) -> SizedReducer:
        return ScatterOf(schema.n_features, len(schema.labels), pooled=False)

    def _finalise(self, summary: Scatter) -> None:
        self.means_ = summary.moments.means
        self.priors_ = self._priors(self.priors, summary.weights)
        self._set_covariances(summary)
        redundant = () if self.shrinkage or self.reg_param else self._reference_columns_
        self._columns_ = columns = np.setdiff1d(np.arange(self.n_features_in_), redundant)
        self._whiteners_ = np.zeros((len(self.classes_), len(columns), len(columns)))
        self._offsets_ = log_of(self.priors_)
        for label in np.flatnonzero(summary.weights).tolist():
            covariance = self.covariance_[label][np.ix_(columns, columns)]
            whiten, log_determinant = whitener(covariance, _SINGULAR)
            if whiten.shape[1] < len(columns):
                raise self._singular(label, summary.weights[label], covariance, whiten.shape[1])
            self._whiteners_[label] = whiten
            self._offsets_[label] -= log_determinant / 2

    def _set_covariances(self, summary: Scatter) -> None:
        self.covariance_ = ratio(summary.matrices, summary.weights[:, None, None])
        self.shrinkage_ = np.zeros(len(self.classes_))
        overall = summary.moments.pooled().variances[0]
        for label in np.flatnonzero(summary.weights):
            covariance = self.covariance_[label]
            own = np.diag(covariance)
            if self.shrinkage == "oas":
                amount = oas_amount(covariance, summary.weights[label])
                # A column that is constant in this class borrows its scale from all rows. If it
                # is constant there too, any variance will do that is the same for every class.
                target = np.where(own > 0, own, np.where(overall > 0, overall, 1 / amount))
            else:
                amount, target = float(self.shrinkage or 0), own.mean()
            self.shrinkage_[label] = amount
            covariance[:] = shrunk(shrunk(covariance, amount, target), self.reg_param, 1.0)
        if self.shrinkage != "oas":
            within = summary.moments.squares.sum(axis=0).mean() / summary.weights.sum()
            self._warn_of_swamping(
                self.shrinkage_.max() * within, summary.moments, "shrinkage", SWAMPING
            )
        self._warn_of_swamping(self.reg_param, summary.moments, "reg_param", SWAMPING)

    def _singular(self, label: int, weight: float, covariance: Array, rank: int) -> Underdetermined:
        constant = self._columns_[np.diag(covariance) <= 0]
        if len(constant) and weight > 1:
            cause = f"{self._column_name(constant[0])} is constant in it"
        elif weight <= len(covariance):
            cause = f"it has only {weight:g} sample(s)"
        else:
            cause = "some columns are linear combinations of others in it"
        return Underdetermined(
            f"The covariance of class {listed(self.classes_[[label]])} is singular, of rank {rank} "
            f'in {len(covariance)} features: {cause}. Set shrinkage="oas", raise reg_param or '
            "shrinkage, or use LDA."
        )

    def _fitted_scorer(self) -> Scorer:
        return QuadraticScorer(
            link="logit",
            columns=self._columns_,
            means=self.means_[:, self._columns_],
            whiteners=self._whiteners_,
            offsets=self._offsets_,
        )
