"""The naive Bayes classifiers."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from numpy.typing import ArrayLike

from stream_clf.estimators.classifier import Classifier
from stream_clf.estimators.one_pass import OnePassClassifier


def _tags_of_counts(self: Any) -> Any:
    tags = Classifier.__sklearn_tags__(self)
    tags.classifier_tags.poor_score = True  # on data that is not counts
    return tags


@dataclass(eq=False, repr=False)
class GaussianNB(OnePassClassifier):
    """Naive Bayes in which each feature is normal within each class.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), optional
        Fixed priors, in the order of `classes_`. By default the classes' shares.
    var_smoothing : float
        This share of the largest variance of any column is added to all variances. That is done
        after the last merge, so `partial_fit` and `merge` equal `fit`.

    Attributes
    ----------
    class_count_, class_prior_ : ndarray of shape (n_classes,)
        The total weight of each class, and its prior.
    theta_, var_ : ndarray of shape (n_classes, n_features)
        The means, and the variances with `epsilon_` added.
    epsilon_ : float
        The amount that `var_smoothing` added to each variance.
    """

    _: KW_ONLY
    priors: ArrayLike | None = None
    var_smoothing: float = 1e-9


@dataclass(eq=False, repr=False)
class MultinomialNB(OnePassClassifier):
    """Naive Bayes for counts: each class draws its words from one distribution.

    `P(word j | class k) = (N_kj + alpha) / (N_k + alpha * n_features)`, from one pass. For hashed
    columns, only the occupied buckets count as features.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,)
        The pseudo-count that is added to each count (Laplace smoothing). 0 is maximum likelihood.
    fit_prior : bool
        False makes the classes equally likely.
    class_prior : array-like of shape (n_classes,), optional
        Fixed priors, in the order of `classes_`.
    prior_from : {"rows", "tokens"}
        Whether a class's prior is its share of the rows, or of all counted words.

    Attributes
    ----------
    class_count_, class_log_prior_ : ndarray of shape (n_classes,)
        The total weight of each class, and the logarithm of its prior.
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        `N_kj`, the count of each word in each class, and `log P(word j | class k)`.
    coef_, intercept_ : ndarray
        The same model as a linear one.
    """

    _: KW_ONLY
    alpha: ArrayLike = 1.0
    fit_prior: bool = True
    class_prior: ArrayLike | None = None
    prior_from: str = "rows"

    __sklearn_tags__ = _tags_of_counts


@dataclass(eq=False, repr=False)
class BernoulliNB(OnePassClassifier):
    """Naive Bayes for features that are present or absent. An absence is evidence too.

    `P(x_j = 1 | class k) = (N_kj + alpha) / (n_k + 2 * alpha)`, from one pass.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,)
        The pseudo-count of each outcome. 0 is maximum likelihood.
    binarize : float or None
        A value above this threshold counts as 1. It must be at least 0. None takes values from 0 to
        1 as they are.
    fit_prior : bool
        False makes the classes equally likely.
    class_prior : array-like of shape (n_classes,), optional
        Fixed priors, in the order of `classes_`.

    Attributes
    ----------
    class_count_, class_log_prior_ : ndarray of shape (n_classes,)
        The total weight of each class, and the logarithm of its prior.
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        `N_kj`, the weight of each class's rows that have the feature, and
        `log P(x_j = 1 | class k)`.
    coef_, intercept_ : ndarray
        The same model as a linear one of the binarised rows.
    """

    _: KW_ONLY
    alpha: ArrayLike = 1.0
    binarize: float | None = 0.0
    fit_prior: bool = True
    class_prior: ArrayLike | None = None

    __sklearn_tags__ = _tags_of_counts


@dataclass(eq=False, repr=False)
class ComplementNB(OnePassClassifier):
    """Naive Bayes for counts that suits classes of very different sizes.

    It chooses the class whose complement explains a row worst. The weight of word j for class k is
    `-log P(word j | not class k)` (Rennie et al., 2003).

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,)
        The pseudo-count of each word. 0 is maximum likelihood.
    fit_prior : bool
        False makes `class_log_prior_` uniform. As in scikit-learn, predictions do not use it.
    class_prior : array-like of shape (n_classes,), optional
        Fixed priors for `class_log_prior_`, in the order of `classes_`.
    norm : bool
        Divide each class's weights by their sum.

    Attributes
    ----------
    class_count_, class_log_prior_ : ndarray of shape (n_classes,)
        The total weight of each class, and the logarithm of its prior.
    feature_all_ : ndarray of shape (n_features,)
        The count of each word over all classes.
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The count of each word in each class, and its weight for the class.
    coef_, intercept_ : ndarray
        The same model as a linear one.
    """

    _: KW_ONLY
    alpha: ArrayLike = 1.0
    fit_prior: bool = True
    class_prior: ArrayLike | None = None
    norm: bool = False

    __sklearn_tags__ = _tags_of_counts
