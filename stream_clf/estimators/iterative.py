"""The linear classifiers that a solver takes to their optimum."""

from dataclasses import KW_ONLY
from typing import Any, TypeVar

import numpy as np

from stream_clf.estimators.classifier import Classifier, with_parameters
from stream_clf.estimators.conversion import fitted_of, method_of, show
from stream_clf.estimators.rows import dataset_for
from stream_clf.location import PathLike
from stream_clf.models import fitting
from stream_clf.models.linear.base import Coefficients
from stream_clf.models.linear.summary import Summary

E = TypeVar("E", bound=Classifier)


def fit(
    self: E, X: Any, y: Any = None, sample_weight: Any = None, checkpoint: PathLike | None = None
) -> E:
    """Learn from the data, starting afresh.

    Parameters
    ----------
    X : Dataset or array-like of shape (n_rows, n_features)
        NumPy, SciPy sparse, zarr, Dask, or a frame, whose raw columns get a recipe.
    y : array-like of shape (n_rows,) or (n_rows, n_labels), optional
        Integers, booleans or strings, or an indicator matrix. A Dataset has its own.
    sample_weight : array-like of shape (n_rows,), optional
        Frequencies: a weight of 2 counts as the row twice.
    checkpoint : str or path, optional
        A file that holds the solver's state while the fit runs. If the fit is killed, the
        same call continues it. It costs one pass, to recognise the data.

    Returns
    -------
    self
    """
    start, method = None, method_of(self)
    if getattr(self, "warm_start", False) and hasattr(self, "coef_"):
        start = Coefficients(np.asarray(self.coef_, float), np.asarray(self.intercept_, float))
    data = dataset_for(method, X, y, sample_weight)
    return show(self, fitting.fit(method, data, start, checkpoint))


@with_parameters
class LikelihoodClassifier(Classifier):
    """A classifier whose method is a `LikelihoodMethod`."""

    C: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.0
    solver: str = "auto"
    tol: float = 1e-8
    max_iter: int = 1000
    fit_intercept: bool = True
    class_weight: Any = None
    multi_class: str = "auto"
    warm_start: bool = False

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


@with_parameters
class LogisticRegression(LikelihoodClassifier):
    """P(y = 1 | x) = 1 / (1 + exp(-(w . x + b))), and softmax for three classes or more.

    Parameters
    ----------
    C : float, default=1.0
        The objective is `C * sum(weight * loss) + penalty`. `inf` is maximum likelihood.
    l1_ratio : float, default=0.0
        The penalty is `l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2`. It spares the intercept.
    solver : {"auto", "irls", "lbfgs"}, default="auto"
        Newton's method, or preconditioned L-BFGS. "auto" takes Newton's up to about 2,000
        parameters. Standard errors need it. For wider binary problems with an L2 penalty, "auto"
        takes dual coordinate ascent where that is quicker, and a number for each row fits `memory`.
    tol : float, default=1e-8
        Stop when the objective is estimated to be within this share of its minimum, and a duality
        gap proves that it is within this share or 1e-6, whichever is larger.
    max_iter : int, default=1000
        The most iterations. Each takes one pass, rarely more.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row, by its label.
    multi_class : {"auto", "multinomial", "ovr", "ovo"}, default="auto"
        "auto" is softmax, or one-vs-rest for multilabel targets. "ovo" gives no probabilities.
    warm_start : bool, default=False
        Start from the last fit's coefficients.
    n_lanes : int or "auto", default="auto"
        How many cores an epoch of dual ascent can use. "auto" is 2 from 100,000 rows, and else 1.
        More lanes need more epochs. The threads never change the result.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        One row for two classes; else one for each class, label or pair.
    solver_ : {"irls", "lbfgs", "dual-ascent"}
        The solver that finished the fit; with several problems, the first one's.
    converged_ : bool
        Whether that proof succeeded.
    duality_gap_ : float or None
        The proved distance from the minimum, as a share of the objective; the largest of any
        problem. It is 1 if nothing was proved, and None without a penalty.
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
    """P(y = 1 | x) = Phi(w . x + b), with the normal tails exact at any margin.

    Parameters
    ----------
    C, l1_ratio, solver, tol, max_iter, fit_intercept, class_weight, warm_start
        As for `LogisticRegression`, whose attributes it has too.
    multi_class : {"auto", "ovr", "ovo"}, default="auto"
        "auto" is one-vs-rest. "ovo" gives no probabilities.

    Examples
    --------
    >>> import stream_clf as sc
    >>> model = sc.ProbitRegression(C=float("inf")).fit([[0], [0], [0], [1], [1]], [0, 0, 1, 0, 1])
    >>> model.predict_proba([[0], [1]])[:, 1].round(4)
    array([0.3333, 0.5   ])
    """


@with_parameters
class LinearSVM(Classifier):
    """Minimises `C * sum(weight * hinge) + |w|^2 / 2`, with a free intercept, to a proven gap.

    Up to about 1,000 columns it solves exactly for the rows near the margin, whatever their scale.
    Wider data takes dual coordinate ascent. It holds a dual value for each row and problem.

    Parameters
    ----------
    C : float, default=1.0
        `inf` is the hard margin. A warning says if the classes cannot be separated.
    tol : float, default=1e-4
        Stop when the duality gap is below this share of the objective.
    max_iter : int, default=1000
        The most epochs, or rounds of the working set.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row, by its label.
    multi_class : {"ovr", "ovo"}, default="ovr"
    n_lanes : int or "auto", default="auto"
        As for `LogisticRegression`.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        One row for two classes; else one for each class, label or pair.
    margin_ : float or ndarray
        `2 / |w|`, for each problem if there are several.
    support_ : ndarray
        The numbers of the rows that are support vectors, of any problem.
    duality_gap_ : float
        As a share of the objective; the largest of any problem.
    solver_ : {"interior-point", "dual-ascent"}
    converged_, n_iter_, n_passes_, history_
        As for `LogisticRegression`.

    Examples
    --------
    >>> import stream_clf as sc
    >>> model = sc.LinearSVM(C=float("inf")).fit([[0], [1], [4], [9]], [0, 0, 1, 1])
    >>> round(model.margin_, 6), model.support_
    (3.0, array([1, 2]))
    """

    C: float = 1.0
    _: KW_ONLY
    tol: float = 1e-4
    max_iter: int = 1000
    fit_intercept: bool = True
    class_weight: Any = None
    multi_class: str = "ovr"
    n_lanes: int | str = "auto"

    fit = fit
