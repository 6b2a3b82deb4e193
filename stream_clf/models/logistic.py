"""Logistic and softmax regression."""

from stream_clf.kernels.losses import Logistic
from stream_clf.models.likelihood import LikelihoodClassifier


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
        parameters. Standard errors need it.
    tol : float, default=1e-8
        Stop when the objective is estimated to be within this share of its minimum.
    max_iter : int, default=1000
        The most iterations. Each takes one pass, rarely more.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row, by its label.
    multi_class : {"auto", "multinomial", "ovr", "ovo"}, default="auto"
        "auto" is softmax, or one-vs-rest for multilabel targets. "ovo" gives no probabilities.
    warm_start : bool, default=False
        Start from the last fit's coefficients.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        One row for two classes; else one for each class, label or pair.
    converged_ : bool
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

    _loss = Logistic()
    _link = "logit"
    _multi_classes = ("auto", "multinomial", "ovr", "ovo")
