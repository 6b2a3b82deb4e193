"""Rosenblatt's perceptron."""

import math
from typing import Any

from stream_clf.kernels.losses import Hinge
from stream_clf.kernels.online import Rule
from stream_clf.models.online import OnlineClassifier


class Perceptron(OnlineClassifier):
    """On each mistake, `w += eta0 * y * x` and `b += eta0 * y`.

    Parameters
    ----------
    eta0 : float, default=1.0
    tol : float or None, default=0.0
        Stop after an epoch with at most this share of mistakes. None runs every epoch.
    average : bool, default=False
        Return the mean of the iterates, which is steadier where the classes overlap.
    max_iter, shuffle, fit_intercept, class_weight, multi_class, parallel, n_shards, random_state
        As for `SGDLogisticRegression`, whose attributes it has too.
    """

    _loss = Hinge(0.0)
    _unsettled = (
        "it still made mistakes, so the classes may not be separable. Raise max_iter, use "
        "average=True with tol=None, or fit PegasosSVM."
    )

    def __init__(
        self,
        eta0: float = 1.0,
        *,
        max_iter: int = 10,
        tol: float | None = 0.0,
        shuffle: bool = True,
        average: bool = False,
        fit_intercept: bool = True,
        class_weight: Any = None,
        multi_class: str = "ovr",
        parallel: str | None = None,
        n_shards: int = 4,
        random_state: Any = 0,
    ) -> None:
        self.eta0 = eta0
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.average = average
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.multi_class = multi_class
        self.parallel = parallel
        self.n_shards = n_shards
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._check("eta0", "above 0", lambda rate: 0 < rate < math.inf)

    def _rule(self) -> Rule:
        return Rule(0.0, float(self.eta0), bool(self.fit_intercept), bool(self.average), math.inf)
