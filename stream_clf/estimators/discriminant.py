"""The classifiers that are made from a covariance: LDA, QDA and least squares."""

from dataclasses import KW_ONLY, dataclass

from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin

from stream_clf.estimators import steps
from stream_clf.estimators.one_pass import OnePassClassifier
from stream_clf.models.settings import ClassWeight, Seed


@dataclass(eq=False, repr=False)
class LinearDiscriminantAnalysis(TransformerMixin, OnePassClassifier):
    """Gaussian classes with one covariance, and Fisher's projection as `transform`.

    The covariance is the scatter within classes over the total weight. A direction in which no
    class varies is left out, unless the classes differ in it: then it decides.

    Parameters
    ----------
    shrinkage : float or "oas", optional
        A number from 0 to 1 moves the covariance that far towards its mean variance times the
        identity. "oas" shrinks the correlations towards 0 by an amount that is estimated from the
        data, whatever the columns' units.
    priors : array-like of shape (n_classes,), optional
        Fixed priors, in the order of `classes_`. They do not change the covariance.
    n_components : int, optional
        The number of columns that `transform` gives. It is at most, and by default,
        `min(n_classes - 1, n_features)`.
    tol : float
        Singular values of the standardised rows up to this count as 0. By default only those within
        the rounding of float64 do.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The weights and intercepts of the linear scores.
    means_ : ndarray of shape (n_classes, n_features)
        The mean of each class.
    priors_ : ndarray of shape (n_classes,)
        The prior of each class.
    covariance_ : ndarray of shape (n_features, n_features)
        The covariance within classes, after shrinkage.
    shrinkage_ : float
        The amount of shrinkage that was applied.
    xbar_, scalings_ : ndarray
        `transform(X)` is `(X - xbar_) @ scalings_`.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each component's share of the variance between classes.
    """

    _: KW_ONLY
    shrinkage: float | str | None = None
    priors: ArrayLike | None = None
    n_components: int | None = None
    tol: float = 0.0

    transform = steps.transform
    get_feature_names_out = steps.get_feature_names_out


@dataclass(eq=False, repr=False)
class QuadraticDiscriminantAnalysis(OnePassClassifier):
    """Gaussian classes, each with a covariance of its own, so that the boundaries are curved.

    A class's covariance is its scatter divided by its total weight. Without regularisation, one
    level of each one-hot category of a table is left out, since the others determine it.

    Parameters
    ----------
    shrinkage : float or "oas", optional
        A number from 0 to 1 moves each covariance that far towards its mean variance times the
        identity. "oas" shrinks the correlations towards 0 by an amount that is estimated from the
        class's rows, whatever the columns' units.
    reg_param : float
        After shrinkage, each covariance becomes `(1 - reg_param) * covariance + reg_param * I`.
    priors : array-like of shape (n_classes,), optional
        Fixed priors, in the order of `classes_`.

    Attributes
    ----------
    means_ : ndarray of shape (n_classes, n_features)
        The mean of each class.
    priors_, shrinkage_ : ndarray of shape (n_classes,)
        The prior of each class, and the amount of shrinkage that was applied to it.
    covariance_ : ndarray of shape (n_classes, n_features, n_features)
        The covariance of each class, after regularisation.
    """

    _: KW_ONLY
    shrinkage: float | str | None = None
    reg_param: float = 0.0
    priors: ArrayLike | None = None


@dataclass(eq=False, repr=False)
class RidgeClassifier(OnePassClassifier):
    """Least squares with a target of 1 for a class and -1 for the rest. It has no probabilities.

    It minimises `sum(weight * (target - x . w - b)^2) + alpha * |w|^2`, in one pass.

    Parameters
    ----------
    alpha : float
        The strength of the L2 penalty. 0 is ordinary least squares, which allows redundant columns.
    fit_intercept : bool, default=True
        Whether the model has an intercept `b`.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row by that of its label. The model then keeps a scatter
        matrix for each class, which takes more memory.
    random_state : int, default=0
        It has no effect, as the fit is exact. Scripts written for scikit-learn pass it.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The weights `w` and the intercept `b`. Two classes have one row, and more have one each.
    """

    alpha: float = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    class_weight: ClassWeight = None
    random_state: Seed = 0
