"""The linear classifiers that a solver takes to their optimum."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar

import numpy as np

from stream_clf.estimators.classifier import Classifier
from stream_clf.estimators.conversion import fitted_of, method_of, set_fitted
from stream_clf.estimators.rows import dataset_for
from stream_clf.location import PathLike
from stream_clf.models import fitting
from stream_clf.models.linear.base import Coefficients
from stream_clf.models.linear.summary import Summary
from stream_clf.models.settings import ClassWeight, Seed

E = TypeVar("E", bound=Classifier)


def fit(
    self: E, X: Any, y: Any = None, sample_weight: Any = None, checkpoint: PathLike | None = None
) -> E:
    """Learn from the data, starting afresh, and optionally with a checkpoint.

    This is the `fit` of logistic and probit regression, `LinearSVM` and the online models.

    Parameters
    ----------
    X : Dataset or array-like of shape (n_rows, n_features)
        The rows, in any container that other models take.
    y : array-like of shape (n_rows,) or (n_rows, n_labels), optional
        The labels, or an indicator matrix for multilabel data. A Dataset has its own.
    sample_weight : array-like of shape (n_rows,), optional
        A weight for each row. A weight of 2 counts as the row twice.
    checkpoint : str or path, optional
        A file that holds the solver's state while the fit runs. If the fit is killed, the same
        call continues it. It costs one pass, to recognise the data.

    Returns
    -------
    self
    """
    start, method = None, method_of(self)
    if getattr(self, "warm_start", False) and hasattr(self, "coef_"):
        start = Coefficients(np.asarray(self.coef_, float), np.asarray(self.intercept_, float))
    data = dataset_for(method, X, y, sample_weight)
    return set_fitted(self, fitting.fit(method, data, start, checkpoint))


@dataclass(eq=False, repr=False)
class LikelihoodClassifier(Classifier):
    """`LogisticRegression` and `ProbitRegression` also have this method."""

    C: float | str = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.0
    solver: str = "auto"
    tol: float = 1e-8
    max_iter: int = 1000
    fit_intercept: bool = True
    class_weight: ClassWeight = None
    multi_class: str = "auto"
    warm_start: bool = False
    random_state: Seed = 0

    fit = fit

    def summary(self) -> Summary:
        """The table of coefficients, with standard errors, tests and intervals.

        Returns
        -------
        Summary
            Print it, or read its arrays `coef`, `std_err`, `z`, `p`, `low`, `high` and
            `odds_ratio`, which follow `terms`: the intercept first. With several classes they have
            a column for each. Softmax shows each class against the first.
        """
        return Summary.of(fitted_of(self))


@dataclass(eq=False, repr=False)
class LogisticRegression(LikelihoodClassifier):
    """Logistic regression, solved to its optimum. Three or more classes use the softmax.

    The model is `P(y = 1 | x) = 1 / (1 + exp(-(w . x + b)))`.

    Parameters
    ----------
    C : float or "auto", default=1.0
        The inverse strength of the penalty: the objective is `C * sum(weight * loss) + penalty`.
        `inf` gives maximum likelihood. "auto" chooses it by cross-validation.
    l1_ratio : float, default=0.0
        The penalty is `l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2`. The intercept has none.
    solver : {"auto", "irls", "lbfgs"}, default="auto"
        "irls" is Newton's method, which standard errors need, and "lbfgs" is preconditioned L-BFGS.
        "auto" takes Newton's method up to about 2,000 parameters. For wider binary problems with an
        L2 penalty, and for many, it takes dual coordinate ascent, if that is quicker and a number
        for each row fits in `memory`.
    tol : float, default=1e-8
        Stop when the objective is estimated to be within this share of its minimum, and a duality
        gap proves that it is within this share or 1e-6, whichever is larger.
    max_iter : int, default=1000
        The most iterations. Each takes one pass, rarely more.
    fit_intercept : bool, default=True
        Whether the model has an intercept `b`.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row by that of its label. "balanced" gives each class the same
        total.
    multi_class : {"auto", "multinomial", "ovr", "ovo"}, default="auto"
        How to learn more than two classes: by softmax, one-vs-rest or one-vs-one. "auto" is
        softmax, or one-vs-rest for multilabel targets. "ovo" gives no probabilities.
    warm_start : bool, default=False
        Start from the last fit's coefficients.
    n_lanes : int or "auto", default="auto"
        How many cores an epoch of dual ascent can use. "auto" is 2 from 100,000 rows on, and
        otherwise 1. More lanes need more epochs. The number of threads never changes the result.
    random_state : int, default=0
        Draws the folds of `C="auto"`. The optimum does not depend on it.

    Attributes
    ----------
    C_ : float
        The C of the fit.
    coef_, intercept_ : ndarray
        The weights `w` and the intercept `b`. Two classes have one row. Otherwise there is a row
        for each class, label or pair of classes.
    solver_ : {"irls", "lbfgs", "dual-ascent"}
        The solver that finished the fit. With several binary problems, it is that of the first.
    converged_ : bool
        Whether the fit met `tol`.
    duality_gap_ : float or None
        A proved bound on the distance from the minimum, as a share of the objective. With several
        binary problems, it is the largest. It is 1 if nothing was proved, and None without a
        penalty.
    n_iter_, n_passes_ : int
        Iterations, and full reads of the data.
    history_ : list of dict
        For each iteration: "passes", "objective" (divided by C) and the estimated "gap".

    Examples
    --------
    >>> import stream_clf as sc
    >>> X, y = [[0], [0], [0], [1], [1]], [0, 0, 1, 0, 1]
    >>> model = sc.LogisticRegression(C=float("inf")).fit(X, y)
    >>> model.summary().odds_ratio.round(6)
    array([0.5, 2. ])
    """

    _: KW_ONLY
    n_lanes: int | str = "auto"


class ProbitRegression(LikelihoodClassifier):
    """Probit regression, solved to its optimum.

    The model is `P(y = 1 | x) = Phi(w . x + b)`, where Phi is the normal distribution function. It
    stays accurate far out in the tails. The attributes are those of `LogisticRegression`.

    Parameters
    ----------
    C : float or "auto", default=1.0
        The inverse strength of the penalty, as for `LogisticRegression`.
    l1_ratio : float, default=0.0
        The share of the L1 norm in the penalty, as for `LogisticRegression`.
    solver : {"auto", "irls", "lbfgs"}, default="auto"
        Newton's method ("irls") or L-BFGS. "auto" chooses by the number of parameters.
    tol : float, default=1e-8
        The relative distance from the minimum at which to stop, as for `LogisticRegression`.
    max_iter : int, default=1000
        The most iterations.
    fit_intercept : bool, default=True
        Whether the model has an intercept `b`.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row by that of its label. "balanced" gives each class the same
        total.
    warm_start : bool, default=False
        Start from the last fit's coefficients.
    random_state : int, default=0
        Draws the folds of `C="auto"`.
    multi_class : {"auto", "ovr", "ovo"}, default="auto"
        One-vs-rest or one-vs-one. "auto" is one-vs-rest. "ovo" gives no probabilities.

    Examples
    --------
    >>> import stream_clf as sc
    >>> model = sc.ProbitRegression(C=float("inf")).fit([[0], [0], [0], [1], [1]], [0, 0, 1, 0, 1])
    >>> model.predict_proba([[0], [1]])[:, 1].round(4)
    array([0.3333, 0.5   ])
    """


@dataclass(eq=False, repr=False)
class LinearSVM(Classifier):
    """A linear support vector machine, solved to its optimum. It has no probabilities.

    It minimises `C * sum(weight * loss) + |w|^2 / 2`, and the intercept has no penalty. Up to about
    1,000 columns it solves exactly for the rows near the margin, whatever the columns' scales.
    Wider data takes dual coordinate ascent. The hinge holds a number for each row in memory.

    Parameters
    ----------
    C : float or "auto", default=1.0
        The inverse strength of the penalty. `inf` gives the hard margin, with a warning if the
        classes cannot be separated. "auto" chooses it by cross-validation.
    loss : {"hinge", "squared_hinge"}, default="hinge"
        `max(0, 1 - margin)`, or its square. The square is LIBLINEAR's default. It is smooth, and so
        is solved as logistic regression is: in fewer passes, and in any memory.
    tol : float, default=1e-4
        Stop when the duality gap is below this share of the objective.
    max_iter : int, default=1000
        The most epochs of dual ascent, or rounds of the exact solver.
    fit_intercept : bool, default=True
        Whether the model has an intercept `b`.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row by that of its label. "balanced" gives each class the same
        total.
    multi_class : {"ovr", "ovo"}, default="ovr"
        How to learn more than two classes: one-vs-rest or one-vs-one.
    n_lanes : int or "auto", default="auto"
        How many cores an epoch of dual ascent can use, as for `LogisticRegression`.
    random_state : int, default=0
        Draws the folds of `C="auto"`. The optimum does not depend on it.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The weights `w` and the intercept `b`. Two classes have one row. Otherwise there is a row
        for each class, label or pair of classes.
    margin_ : float or ndarray
        The width of the margin, `2 / |w|`, for each binary problem.
    support_ : ndarray
        The positions of the rows that are support vectors in any binary problem.
    duality_gap_ : float
        A proved bound on the distance from the minimum, as for `LogisticRegression`.
    solver_ : {"interior-point", "dual-ascent", "irls", "lbfgs"}
        The solver that finished the fit.
    C_, converged_, n_iter_, n_passes_, history_
        As for `LogisticRegression`.

    Examples
    --------
    >>> import stream_clf as sc
    >>> model = sc.LinearSVM(C=float("inf")).fit([[0], [1], [4], [9]], [0, 0, 1, 1])
    >>> round(model.margin_, 6), model.support_
    (3.0, array([1, 2]))
    """

    C: float | str = 1.0
    _: KW_ONLY
    loss: str = "hinge"
    tol: float = 1e-4
    max_iter: int = 1000
    fit_intercept: bool = True
    class_weight: ClassWeight = None
    multi_class: str = "ovr"
    n_lanes: int | str = "auto"
    random_state: Seed = 0

    fit = fit
