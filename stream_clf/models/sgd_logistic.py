"""Logistic regression by stochastic gradient descent."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from stream_clf.kernels.losses import Logistic
from stream_clf.kernels.online import Rule
from stream_clf.models.online import OnlineClassifier
from stream_clf.models.scorer import LinearScorer, Scorer


class SGDLogisticRegression(OnlineClassifier):
    """Minimises `mean(log(1 + exp(-margin))) + alpha * |w|^2 / 2`, a row at a time.

    Steps are `1 / (alpha (t + t0))`, with `t0` from the size of the rows, and cannot diverge.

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
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    coef_, intercept_ : ndarray
        One row for two classes; else one for each class, label or pair.
    progressive_loss_, progressive_error_ : float
        In the first epoch of the latest call, of each row before it was learnt from.
    converged_ : bool
    n_iter_, n_passes_ : int
        Epochs in all, and reads of the data in the latest call.
    history_ : list of dict
        For each epoch, running means: "objective", "loss", and the share of "mistakes".
    """

    _loss = Logistic()
    _link = "logit"

    def __init__(
        self,
        alpha: float = 1e-4,
        *,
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
        self._check("alpha", "0 or more", lambda alpha: 0 <= alpha < math.inf)

    def _rule(self) -> Rule:
        return Rule(float(self.alpha), 0.0, bool(self.fit_intercept), bool(self.average), math.inf)

    def _scorer(self) -> Scorer:
        scorer, tallies = super()._scorer(), self._learner_.tallies
        if not isinstance(scorer, LinearScorer):
            return scorer
        # A declared class that has had no rows yet has probability 0.
        positive = tallies["positive_weight"]
        sure = np.select([positive == 0, positive == tallies["weight"]], [-np.inf, np.inf])
        return replace(scorer, intercept=scorer.intercept + sure)
