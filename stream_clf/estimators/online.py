"""The classifiers that learn a row at a time, and can go on learning."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self, TypeVar

from stream_clf.estimators import iterative
from stream_clf.estimators.classifier import Classifier, with_parameters
from stream_clf.estimators.conversion import fitted_of, method_of, show
from stream_clf.estimators.rows import dataset_for
from stream_clf.location import PathLike
from stream_clf.models import fitting

E = TypeVar("E", bound=Classifier)


@with_parameters
class OnlineClassifier(Classifier):
    """A classifier whose method is an `OnlineMethod`."""

    _: KW_ONLY
    max_iter: int = 10
    tol: float | None = 1e-3
    shuffle: bool = True
    average: bool = True
    fit_intercept: bool = True
    class_weight: Any = None
    multi_class: str = "ovr"
    parallel: str | None = None
    n_shards: int = 4
    n_lanes: int | str = "auto"
    random_state: Any = 0

    fit = iterative.fit

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        sample_weight: Any = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Learn one epoch of more data, from exactly where the model stands.

        Parameters
        ----------
        X, y, sample_weight, checkpoint
            As for `fit`.
        classes : array-like, optional
            All the labels that will ever come. Needed in the first call, if it lacks some.

        Returns
        -------
        self
        """
        return _learn_more(self, (X, y, sample_weight), classes, checkpoint)


@with_parameters
class DynamicLogisticRegression(Classifier):
    """Logistic regression for a stream: one pass, raw columns, no learning rate, and it forgets.

    It keeps a Gaussian belief about the weights, as a Kalman filter does, and learns the rows in
    their order. More than two classes are learnt each against the rest.

    Parameters
    ----------
    drift : float or "auto", default="auto"
        The variance that the intercept gains with each row; each weight gains a tenth of it. 0
        never forgets. "auto" runs drifts from 0 to 0.1 side by side, and follows the best of late.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        As they stand after the last row, in the columns' own units.
    low_, high_ : ndarray of shape (n_features,)
        Values are clipped to these bounds, so that no wild one decides a score.
    n_rows_seen_ : int
    """

    drift: float | str = "auto"

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn more rows, from exactly where the model stands.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. New labels become new classes.
        classes : array-like, optional
            Labels to expect. Others are refused in this call.

        Returns
        -------
        self
        """
        return _learn_more(self, (X, y, sample_weight), classes)


def _learn_more(
    model: E, rows: tuple[Any, Any, Any], classes: Any, checkpoint: PathLike | None = None
) -> E:
    start = fitted_of(model) if model.__sklearn_is_fitted__() else None
    data = dataset_for(start, *rows)
    fitted = fitting.partial_fit(method_of(model), data, start, classes, checkpoint)
    return show(model, fitted if start is None else replace(fitted, extras=start.extras))


@with_parameters
class SGDLogisticRegression(OnlineClassifier):
    """Minimises `mean(log(1 + exp(-margin))) + alpha * |w|^2 / 2`, a row at a time.

    Each column has its own step, so columns need no scaling. The penalty is in their own units.

    Parameters
    ----------
    alpha : float, default=1e-4
    max_iter : int, default=10
        The most epochs.
    tol : float or None, default=1e-3
        Stop when an epoch changes the objective by less than this share. None runs every epoch.
    shuffle : bool, default=True
        Mix blocks from the whole dataset, so that sorted labels do no harm.
    average : bool, default=True
        Return a weighted mean of the iterates, not the last.
    fit_intercept : bool, default=True
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row, by its label.
    multi_class : {"ovr", "ovo"}, default="ovr"
    parallel : "average", optional
        Learn `n_shards` shards of each epoch at once, and take the mean of their models.
    n_shards : int, default=4
    n_lanes : int or "auto", default="auto"
        How many cores a shuffled epoch can use, unless it is `parallel`. It changes the model;
        threads do not. "auto" takes 2 for this model on 100,000 or more wide sparse rows, else 1.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    coef_, intercept_ : ndarray
        One row for two classes; else one for each class, label or pair.
    progressive_loss_, progressive_error_ : float
        In the first epoch of the latest call, of each row before it was learnt from.
    converged_ : bool
        Whether `tol` was met. A fit that has levelled off short of it does not warn.
    n_iter_, n_passes_ : int
        Epochs in all, and reads of the data in the latest call.
    history_ : list of dict
        For each epoch, running means: "objective", "loss", and the share of "mistakes".
    """

    alpha: float = 1e-4


@with_parameters
class PegasosSVM(OnlineClassifier):
    """Minimises `mean(max(0, 1 - margin)) + alpha * |w|^2 / 2`, a row at a time.

    Each column has its own step, so columns need no scaling. The penalty is in their own units.

    Parameters
    ----------
    alpha : float, default=1e-4
    projection : bool, default=False
        Keep the result's `|w|` within `1 / sqrt(alpha)`, where the optimum lies.
    max_iter, tol, shuffle, average, fit_intercept, class_weight, multi_class
    parallel, n_shards, n_lanes, random_state
        As for `SGDLogisticRegression`, whose attributes it has too.
    """

    alpha: float = 1e-4
    _: KW_ONLY
    projection: bool = False


@with_parameters
class Perceptron(OnlineClassifier):
    """On each mistake, `w += eta0 * y * x` and `b += eta0 * y`.

    Parameters
    ----------
    eta0 : float, default=1.0
    tol : float or None, default=0.0
        Stop after an epoch with at most this share of mistakes. None runs every epoch.
    average : bool, default=False
        Return the mean of the iterates, which is steadier where the classes overlap.
    max_iter, shuffle, fit_intercept, class_weight, multi_class
    parallel, n_shards, n_lanes, random_state
        As for `SGDLogisticRegression`, whose attributes it has too.
    """

    eta0: float = 1.0
    _: KW_ONLY
    tol: float | None = 0.0
    average: bool = False
