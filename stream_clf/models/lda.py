"""Gaussian classes that share one covariance."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from stream_clf.arguments import check_integer, check_number
from stream_clf.data.schema import Schema
from stream_clf.engine.loader import Step
from stream_clf.errors import DataWarning
from stream_clf.features.base import Transforms, as_float64
from stream_clf.features.maps import Project
from stream_clf.kernels.rows import Array
from stream_clf.models.one_pass import OnePassLinear, SizedReducer, log_of
from stream_clf.models.ranges import check_priors, check_shrinkage
from stream_clf.stats.covariance import oas_amount, shrunk, whitener
from stream_clf.stats.moments import ratio
from stream_clf.stats.scatter import Scatter, ScatterOf

SWAMPING = 1e4  # shrinkage is meant to mute quiet columns, so only a gross mismatch is reported
COVARIANCE_REMEDY = (
    "A covariance grows with the square of the width. Use fewer features, or naive Bayes or "
    "logistic regression"
)


class LinearDiscriminantAnalysis(Transforms, OnePassLinear):
    """Gaussian classes with one covariance, and Fisher's projection as `transform`.

    The covariance is the scatter within classes over the total weight. If it is singular, the
    directions in which no class varies are left out.

    Parameters
    ----------
    shrinkage : float, "oas" or None
        A number mixes in this share of the mean variance times the identity. "oas" shrinks the
        correlations towards 0 by an amount taken from the data, whatever the columns' units.
    priors : array-like of shape (n_classes,), optional
        Fixed priors, in the order of `classes_`. They do not change the covariance.
    n_components : int, optional
        The columns that `transform` gives. At most, and by default, min(n_classes - 1, n_features).
    tol : float
        Singular values of the standardised rows up to this count as 0.

    Attributes
    ----------
    coef_, intercept_ : ndarray
    means_ : ndarray of shape (n_classes, n_features)
    priors_ : ndarray of shape (n_classes,)
    covariance_ : ndarray of shape (n_features, n_features)
        After shrinkage.
    shrinkage_ : float
    xbar_, scalings_ : ndarray
        `transform(X)` is `(X - xbar_) @ scalings_`.
    explained_variance_ratio_ : ndarray of shape (n_components,)
    """

    _memory_remedy = COVARIANCE_REMEDY

    def __init__(
        self,
        *,
        shrinkage: float | str | None = None,
        priors: Any = None,
        n_components: int | None = None,
        tol: float = 1e-4,
    ) -> None:
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.tol = tol

    def _check_parameters(self) -> None:
        check_shrinkage(self.shrinkage)
        check_priors("priors", self.priors)
        check_number("tol", self.tol)
        if self.n_components is not None:
            check_integer("n_components", self.n_components)

    def _check_task(self, schema: Schema) -> None:
        super()._check_task(schema)
        self._n_components(schema.n_features, len(schema.labels))

    def _n_components(self, n_features: int, n_classes: int) -> int:
        most = min(n_classes - 1, n_features)
        if (self.n_components or most) > most:
            raise ValueError(
                f"n_components cannot be larger than min(n_features, n_classes - 1) = {most}."
            )
        return self.n_components or most

    def _reducer(self, schema: Schema) -> SizedReducer:
        return ScatterOf(schema.n_features, len(schema.labels), pooled=True)

    def _finalise(self, summary: Scatter) -> None:
        self.means_ = summary.moments.means
        self.priors_ = self._priors(self.priors, summary.weights)
        self.xbar_ = self.priors_ @ self.means_
        self.covariance_ = self._covariance(summary)
        # Means are taken from their centre, or a large one would drown the scores in rounding.
        spread = summary.moments.spread()
        spread = np.where(summary.weights[:, None] > 0, spread - self.priors_ @ spread, 0.0)
        whiten, _ = whitener(self.covariance_, self.tol**2)
        whitened = spread @ whiten
        coef = whitened @ whiten.T
        offsets = log_of(self.priors_) - (whitened**2).sum(axis=1) / 2
        self._set_scores(coef, offsets - coef @ self.xbar_)
        self._set_projection(whiten, whitened)
        for column in np.flatnonzero((np.diag(self.covariance_) == 0) & spread.any(axis=0))[:1]:
            warnings.warn(
                f"{self._column_name(column)} differs between classes and varies within none, so "
                "LDA leaves it out. Check that it is not the label; to use it, set shrinkage.",
                DataWarning,
                stacklevel=2,
            )

    def _covariance(self, summary: Scatter) -> Array:
        total = summary.weights.sum()
        covariance = summary.matrices[0] / total
        target = np.diag(covariance)
        if self.shrinkage == "oas":
            self.shrinkage_ = oas_amount(covariance, total)
            target = np.where(target > 0, target, summary.moments.pooled().variances[0])
        else:
            self.shrinkage_, target = float(self.shrinkage or 0), target.mean()
            self._warn_of_swamping(self.shrinkage_ * target, summary.moments, "shrinkage", SWAMPING)
        return shrunk(covariance, self.shrinkage_, target)

    def _set_projection(self, whiten: Array, whitened: Array) -> None:
        """The principal axes of the whitened means. Beyond their rank, columns are 0."""
        wanted = self._n_components(self.n_features_in_, len(self.classes_))
        left, lengths, axes = np.linalg.svd(
            whitened * np.sqrt(self.priors_)[:, None], full_matrices=False
        )
        found = min(wanted, np.count_nonzero(lengths > self.tol * lengths.max(initial=0)))
        signs = np.where(left[np.flatnonzero(self.priors_)[-1], :found] < 0, -1, 1)
        self.scalings_ = np.zeros((self.n_features_in_, wanted))
        self.scalings_[:, :found] = whiten @ axes[:found].T * signs  # the last class lies above 0
        self.explained_variance_ratio_ = np.zeros(wanted)
        self.explained_variance_ratio_[:found] = ratio(lengths[:found] ** 2, lengths @ lengths)

    def _step(self) -> Step:
        self._require_ready()
        return Project(self.scalings_.copy(), self.xbar_ @ self.scalings_)

    def _learnt(self) -> tuple[Any, ...]:
        return self.scalings_, self.xbar_

    def _width_out(self) -> int:
        return int(self.scalings_.shape[1])

    def _name_out(self, column: int, name_in: Any) -> str:
        return f"lineardiscriminantanalysis{column}"

    def _output_schema(self, schema: Schema) -> Schema:
        if self.__sklearn_is_fitted__():
            width = self._width_out()
        else:
            width = self._n_components(schema.n_features, len(schema.labels))
        plain = replace(schema, feature_names=None, reference_columns=(), hashed=False)
        return as_float64(replace(plain, n_features=width, sparse=False))
