"""Probit regression."""

from stream_clf.kernels.losses import Probit
from stream_clf.models.likelihood import LikelihoodClassifier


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

    _loss = Probit()
    _link = "probit"
