"""The additive model."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from stream_clf.estimators.classifier import Classifier
from stream_clf.estimators.conversion import ready_fitted_of
from stream_clf.models.additive.fitted import Term
from stream_clf.models.settings import ClassWeight


@dataclass(eq=False, repr=False)
class AdditiveClassifier(Classifier):
    """Logistic regression on a curve for each column, and on surfaces for some pairs of columns.

    The knots, the pairs and the smoothness of each term come from the data. NaN is a missing value.
    More than two classes are learnt each against the rest.

    Parameters
    ----------
    pairs : "auto" or int or list of pairs, default="auto"
        The pairs of columns that get a surface. "auto" takes those that explain enough of the
        residuals, and a number takes that many of the best. In a list, a column is a name or a
        position from 0.
    monotone : dict, optional
        By column, 1 if the score of `classes_[1]` may only rise with it, and -1 if it may only
        fall. Of "fraud" and "legit" that is "legit", whichever is the positive class. Such a column
        cannot be in a pair.
    class_weight : dict or "balanced", optional
        Multiplies the odds of each class. It moves the intercept, and no curve.
    tol : float, default=1e-5
        Stop when a step promises to lower the objective by less than this share.
    max_iter : int, default=100
        The most passes after the one that draws the sample.

    Attributes
    ----------
    term_names_ : list of str
        The columns, and then the pairs, as "a & b".
    term_importances_ : ndarray
        The standard deviation of each term's effect on the score.
    intercept_ : ndarray
        The mean score.
    converged_ : bool
        Whether the fit met `tol`.
    n_iter_, n_passes_ : int
        Iterations, and full reads of the data.
    """

    pairs: Any = "auto"
    monotone: Mapping[Any, int] | None = None
    _: KW_ONLY
    class_weight: ClassWeight = None
    tol: float = 1e-5
    max_iter: int = 100

    def term(self, *columns: Any) -> Term:
        """A column's curve with its standard errors, or a pair's surface.

        Parameters
        ----------
        *columns : str or int
            One column or two, or one of `term_names_`.

        Returns
        -------
        Term
            With `x`, `effect`, `std_err`, the 95% band `low` and `high`, and `missing`.
        """
        fitted = ready_fitted_of(self)
        both = columns[0] if len(columns) == 1 and isinstance(columns[0], tuple | list) else columns
        return fitted.term(fitted.find_term(both))  # type: ignore[no-any-return]
