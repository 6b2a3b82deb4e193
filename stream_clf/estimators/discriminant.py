"""The classifiers that are made from a covariance: LDA, QDA and least squares."""

from dataclasses import KW_ONLY
from typing import Any

from sklearn.base import TransformerMixin

from stream_clf.estimators import steps
from stream_clf.estimators.classifier import with_parameters
from stream_clf.estimators.one_pass import OnePassClassifier


@with_parameters
class LinearDiscriminantAnalysis(TransformerMixin, OnePassClassifier):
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
        Singular values of the standardised rows up to this count as 0. By default only those
        do that are within the rounding of float64.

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

    _: KW_ONLY
    shrinkage: float | str | None = None
    priors: Any = None
    n_components: int | None = None
    tol: float = 0.0

    transform = steps.transform
    get_feature_names_out = steps.get_feature_names_out


@with_parameters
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

    _: KW_ONLY
    shrinkage: float | str | None = None
    reg_param: float = 0.0
    priors: Any = None


@with_parameters
class RidgeClassifier(OnePassClassifier):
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

    alpha: float = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    class_weight: Any = None
