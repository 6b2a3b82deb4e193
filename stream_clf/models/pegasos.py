"""Pegasos (Shalev-Shwartz, Singer and Srebro): the linear SVM, a row at a time."""

import math
from typing import Any

from stream_clf.kernels.losses import Hinge
from stream_clf.kernels.online import Rule
from stream_clf.models.online import OnlineClassifier


class PegasosSVM(OnlineClassifier):
    """Minimises `mean(max(0, 1 - margin)) + alpha * |w|^2 / 2`, a row at a time.

    Steps are `1 / (alpha (t + t0))`, with `t0` from the size of the rows, and cannot diverge.

    Parameters
    ----------
    alpha : float, default=1e-4
    projection : bool, default=False
        Keep `|w|` within `1 / sqrt(alpha)`, where the optimum lies.
    max_iter, tol, shuffle, average, fit_intercept, class_weight, multi_class
    parallel, n_shards, random_state
        As for `SGDLogisticRegression`, whose attributes it has too.
    """

    _loss = Hinge(1.0)

    def __init__(
        self,
        alpha: float = 1e-4,
        *,
        projection: bool = False,
        max_iter: int = 10,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        average: bool = True,
        fit_intercept: bool = True,
        class_weight: Any = None,
        multi_class: str = "ovr",
        parallel: str | None = None,
        n_shards: int = 4,
        random_state: Any = 0,
    ) -> None:
        self.alpha = alpha
        self.projection = projection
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
        self._check("alpha", "above 0", lambda alpha: 0 < alpha < math.inf)
        self._check_choice("projection", (True, False))

    def _rule(self) -> Rule:
        radius = float(self.alpha) ** -0.5 if self.projection else math.inf
        return Rule(float(self.alpha), 0.0, bool(self.fit_intercept), bool(self.average), radius)
