"""The classifiers that learn a row at a time, and can go on learning."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from numpy.typing import ArrayLike

from stream_clf.estimators import iterative
from stream_clf.estimators.classifier import Classifier
from stream_clf.location import PathLike
from stream_clf.models.settings import ClassWeight, Seed


@dataclass(eq=False, repr=False)
class OnlineClassifier(Classifier):
    """`SGDLogisticRegression`, `PegasosSVM` and `Perceptron` also have this method."""

    _: KW_ONLY
    max_iter: int = 10
    tol: float | None = 1e-3
    shuffle: bool = True
    average: bool = True
    fit_intercept: bool = True
    class_weight: ClassWeight = None
    multi_class: str = "ovr"
    parallel: str | None = None
    n_shards: int = 4
    n_lanes: int | str = "auto"
    random_state: Seed = 0

    fit = iterative.fit

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: ArrayLike | None = None,
        sample_weight: Any = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Continue learning, with one epoch over these rows.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)
            The rows, in any container that `fit` takes.
        y : array-like, optional
            The labels, unless `X` holds them.
        sample_weight : array-like of shape (n_rows,), optional
            A weight for each row, as for `fit`.
        checkpoint : str or path, optional
            A file from which a killed call continues, as for `fit`.
        classes : array-like, optional
            All the labels that will ever come. The first call needs it if its rows lack some of
            them.

        Returns
        -------
        self
        """
        return self._partial_fit(X, y, classes, sample_weight, checkpoint)


@dataclass(eq=False, repr=False)
class DynamicLogisticRegression(Classifier):
    """Logistic regression for a stream whose pattern may change. It gradually forgets old rows.

    It takes one pass, and needs neither scaled columns nor a learning rate. Like a Kalman filter,
    it keeps a Gaussian distribution over the weights, and learns the rows in their order. More than
    two classes are learnt one-vs-rest.

    Parameters
    ----------
    drift : float or "auto", default="auto"
        How fast it forgets: the variance that the intercept gains with each row. Each weight gains
        a tenth of that. 0 never forgets. "auto" runs drifts from 0 to 0.1 side by side, and follows
        the one that has lately predicted best.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The weights and the intercept after the last row, in the columns' own units.
    low_, high_ : ndarray of shape (n_features,)
        Values are clipped to these bounds, so that no outlier decides a score.
    n_rows_seen_ : int
        The number of rows learnt, over all calls.
    """

    drift: float | str = "auto"

    def partial_fit(
        self, X: Any, y: Any = None, classes: ArrayLike | None = None, sample_weight: Any = None
    ) -> Self:
        """Continue learning with these rows. New labels become new classes.

        Parameters
        ----------
        X : Dataset or array-like of shape (n_rows, n_features)
            The rows, in any container that `fit` takes.
        y : array-like, optional
            The labels, unless `X` holds them.
        sample_weight : array-like of shape (n_rows,), optional
            A weight for each row, as for `fit`.
        classes : array-like, optional
            Labels to expect. Others are refused in this call.

        Returns
        -------
        self
        """
        return self._partial_fit(X, y, classes, sample_weight)


@dataclass(eq=False, repr=False)
class SGDLogisticRegression(OnlineClassifier):
    """Logistic regression by stochastic gradient descent.

    It minimises `mean(log(1 + exp(-margin))) + alpha * |w|^2 / 2`, a row at a time. Each column has
    its own step size, so the columns need no scaling. An array is penalised in its own units.

    Parameters
    ----------
    alpha : float, default=1e-4
        The strength of the L2 penalty.
    max_iter : int, default=10
        The most epochs.
    tol : float or None, default=1e-3
        Stop when an epoch changes the objective by less than this share. None runs every epoch.
    shuffle : bool, default=True
        Shuffle the rows in blocks from the whole dataset, so that sorted labels do no harm.
    average : bool, default=True
        Use a weighted mean of the weights after each step, instead of the last weights.
    fit_intercept : bool, default=True
        Whether the model has an intercept `b`.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row by that of its label. "balanced" gives each class the same
        total.
    multi_class : {"ovr", "ovo"}, default="ovr"
        How to learn more than two classes: one-vs-rest or one-vs-one.
    parallel : "average", optional
        Split each epoch into shards that are learnt in parallel, and average their models.
    n_shards : int, default=4
        The number of those shards.
    n_lanes : int or "auto", default="auto"
        How many cores a shuffled epoch can use, unless it is `parallel`. This changes the model,
        and the number of threads does not. "auto" is 2 for 100,000 or more wide sparse rows, and
        otherwise 1.
    random_state : int or RandomState or None, default=0
        The seed of the shuffle.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The weights `w` and the intercept `b`. Two classes have one row. Otherwise there is a row
        for each class, label or pair of classes.
    progressive_loss_, progressive_error_ : float
        The mean loss and the error rate in the first epoch of the latest call, with each row scored
        before it was learnt.
    converged_ : bool
        Whether `tol` was met. A fit that has levelled off short of it does not warn.
    n_iter_, n_passes_ : int
        The epochs over all calls, and the reads of the data in the latest call.
    history_ : list of dict
        For each epoch, running means: "objective", "loss", and the share of "mistakes".
    """

    alpha: float = 1e-4


@dataclass(eq=False, repr=False)
class PegasosSVM(OnlineClassifier):
    """A linear support vector machine by stochastic gradient descent. It has no probabilities.

    It minimises `mean(max(0, 1 - margin)) + alpha * |w|^2 / 2`, a row at a time. Each column has
    its own step size, so the columns need no scaling. An array is penalised in its own units.
    The attributes are those of `SGDLogisticRegression`.

    Parameters
    ----------
    alpha : float, default=1e-4
        The strength of the L2 penalty.
    projection : bool, default=False
        Keep the result's `|w|` within `1 / sqrt(alpha)`, where the optimum lies.
    max_iter : int, default=10
        The most epochs.
    tol : float or None, default=1e-3
        Stop when an epoch changes the objective by less than this share. None runs every epoch.
    average : bool, default=True
        Use a weighted mean of the weights after each step, instead of the last weights.
    shuffle : bool, default=True
        Shuffle the rows in each epoch.
    fit_intercept : bool, default=True
        Whether the model has an intercept `b`.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row by that of its label. "balanced" gives each class the same
        total.
    multi_class : {"ovr", "ovo"}, default="ovr"
        How to learn more than two classes: one-vs-rest or one-vs-one.
    parallel : "average", optional
        Split each epoch into shards that are learnt in parallel, and average their models.
    n_shards : int, default=4
        The number of those shards.
    n_lanes : int or "auto", default="auto"
        How many cores a shuffled epoch can use, as for `SGDLogisticRegression`.
    random_state : int or RandomState or None, default=0
        The seed of the shuffle.
    """

    alpha: float = 1e-4
    _: KW_ONLY
    projection: bool = False


@dataclass(eq=False, repr=False)
class Perceptron(OnlineClassifier):
    """The perceptron, which learns only from its mistakes. It has no probabilities.

    On each mistake, `w += eta0 * y * x` and `b += eta0 * y`. The attributes are those of
    `SGDLogisticRegression`.

    Parameters
    ----------
    eta0 : float, default=1.0
        The learning rate.
    tol : float or None, default=0.0
        Stop after an epoch with at most this share of mistakes. None runs every epoch.
    average : bool, default=False
        Use the mean of the weights after each step, which is steadier where the classes overlap.
    max_iter : int, default=10
        The most epochs.
    shuffle : bool, default=True
        Shuffle the rows in each epoch.
    fit_intercept : bool, default=True
        Whether the model has an intercept `b`.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row by that of its label. "balanced" gives each class the same
        total.
    multi_class : {"ovr", "ovo"}, default="ovr"
        How to learn more than two classes: one-vs-rest or one-vs-one.
    parallel : "average", optional
        Split each epoch into shards that are learnt in parallel, and average their models.
    n_shards : int, default=4
        The number of those shards.
    n_lanes : int or "auto", default="auto"
        How many cores a shuffled epoch can use, as for `SGDLogisticRegression`.
    random_state : int or RandomState or None, default=0
        The seed of the shuffle.
    """

    eta0: float = 1.0
    _: KW_ONLY
    tol: float | None = 0.0
    average: bool = False
