"""Least squares on labels of -1 and 1."""

from typing import Any

import numpy as np
import scipy.linalg

from stream_clf.arguments import check_number
from stream_clf.data.schema import Schema
from stream_clf.kernels.rows import Array
from stream_clf.models.class_weights import check_class_weight, class_factors
from stream_clf.models.lda import COVARIANCE_REMEDY
from stream_clf.models.one_pass import OnePassLinear, SizedReducer, Underdetermined
from stream_clf.stats.covariance import whitener
from stream_clf.stats.scatter import Scatter, ScatterOf

_SINGULAR = 1e-11


class RidgeClassifier(OnePassLinear):
    """Least squares against 1 for a class and -1 for the rest. Offers no probabilities.

    Minimises `sum(weight * (target - x . w - b)^2) + alpha * |w|^2`, from the scatter of one pass.

    Parameters
    ----------
    alpha : float
        The penalty. 0 is ordinary least squares, and copes with redundant columns.
    fit_intercept : bool
    class_weight : dict or "balanced", optional
        Multiplies the weights of a class's rows. The model then keeps a scatter for each class.

    Attributes
    ----------
    coef_, intercept_ : ndarray
    """

    _memory_remedy = COVARIANCE_REMEDY
    _summary_settings = ("class_weight",)

    def __init__(
        self, alpha: float = 1.0, *, fit_intercept: bool = True, class_weight: Any = None
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight

    def _check_parameters(self) -> None:
        check_number("alpha", self.alpha)
        check_class_weight(self)

    def _check_task(self, schema: Schema) -> None:
        super()._check_task(schema)
        class_factors(self.class_weight, schema.labels, np.ones(len(schema.labels)))

    def _offers_probabilities(self) -> bool:
        return False

    def _has_separate_boundaries(self) -> bool:
        return True

    def _reducer(self, schema: Schema) -> SizedReducer:
        return ScatterOf(schema.n_features, len(schema.labels), pooled=self.class_weight is None)

    def _finalise(self, summary: Scatter) -> None:
        factors = class_factors(self.class_weight, self.classes_, summary.weights)
        weights, means = factors * summary.weights, summary.moments.means
        if not weights.any():
            raise Underdetermined("All weights are zero. Give some class with rows a class_weight.")
        shares = weights / weights.sum()
        centre = shares @ means
        if self.fit_intercept:
            spread = summary.moments.spread()
            means = spread - shares @ spread
        gram = np.tensordot(factors[: len(summary.matrices)], summary.matrices, 1)
        gram += means.T * weights @ means
        sums = means * weights[:, None]
        coef = self._solve(gram, (2 * sums - sums.sum(axis=0)).T).T
        intercept = 2 * shares - 1 - coef @ centre if self.fit_intercept else np.zeros(len(coef))
        intercept[summary.weights == 0] = -np.inf
        if len(coef) == 2:  # the two problems mirror each other
            coef, intercept = coef / 2, intercept / 2
        self._set_scores(np.ascontiguousarray(coef), intercept)
        self._warn_of_swamping(
            self.alpha / weights.sum(), summary.moments, "The penalty alpha", 100
        )

    def _solve(self, gram: Array, right: Array) -> Array:
        # The penalty bounds the eigenvalues on the correlation scale from below.
        definite = self.alpha > _SINGULAR * len(gram) * np.diag(gram).max()
        gram[np.diag_indices_from(gram)] += self.alpha
        if definite:
            solution: Array = scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram), right)
        else:
            whiten, _ = whitener(gram, _SINGULAR)
            solution = whiten @ (whiten.T @ right)
        return solution
