"""How scores become decisions: as the model would, by a threshold, or by least expected loss."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from stream_clf.flags import either, with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.metrics.inputs import loss_array
from stream_clf.models.classifier import FittedClassifier
from stream_clf.models.scorer import Scorer


@dataclass(frozen=True)
class DecisionRule:
    """A scorer, and the way to decide from its scores.

    A threshold is a probability if the scorer has them, and else a margin. It takes precedence
    over the losses, which then are only used to compute the cost.
    """

    scorer: Scorer
    classes: Array
    threshold: float | None = None
    losses: Array | None = None

    @classmethod
    def of(cls, fitted: FittedClassifier) -> "DecisionRule":
        """The model's own rule."""
        return cls(fitted.scorer(), fitted.classes)

    def adjusted(
        self, threshold: float | None = None, loss_matrix: ArrayLike | None = None
    ) -> "DecisionRule":
        """The rule with a user's settings, or a ValueError."""
        rule = self
        if loss_matrix is not None:
            if self.scorer.multilabel:
                raise ValueError(
                    with_option_names(
                        "A loss matrix chooses one class a row, and this model is multilabel. Use "
                        "--threshold."
                    )
                )
            rule = replace(rule, losses=loss_array(loss_matrix, len(self.classes)))
        if threshold is not None:
            checked = _checked_threshold(float(threshold), self.scorer, len(self.classes))
            rule = replace(rule, threshold=checked)
        return rule

    def for_predicting(
        self, threshold: float | None = None, loss_matrix: ArrayLike | None = None
    ) -> "DecisionRule":
        """Like `adjusted`, but no cost is reported, so a loss matrix must be able to decide."""
        if loss_matrix is not None and threshold is not None:
            raise ValueError("A threshold and a loss matrix both say how to decide. Pass one.")
        rule = self.adjusted(threshold, loss_matrix)
        if loss_matrix is not None:
            require_probabilities(self.scorer, "A loss matrix")
        return rule

    @property
    def n_columns(self) -> int:
        """The number of columns of the scores."""
        return 1 if self.is_binary else len(self.classes)

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2 and not self.scorer.multilabel

    @property
    def effective_threshold(self) -> float | None:
        """The one given, or the probability at which both decisions have the same expected loss."""
        if self.threshold is not None or self.losses is None:
            return self.threshold
        if not (self.is_binary and self.scorer.has_probabilities):
            return None
        false_alarm, miss = self.losses[0, 1] - self.losses[0, 0], -np.diff(self.losses[1])[0]
        return float(false_alarm / (false_alarm + miss)) if min(false_alarm, miss) > 0 else None

    def decide(self, scores: Array) -> Array:
        """Positions in the classes, or an indicator matrix if multilabel."""
        scorer = self.scorer
        if self.threshold is not None:
            values = scorer.probabilities(scores) if scorer.has_probabilities else scores
            if scorer.multilabel:
                return (values >= self.threshold).view(np.uint8)
            return (values[:, -1] >= self.threshold).astype(np.int32)
        if self.losses is not None and scorer.has_probabilities:
            cheapest: Array = (scorer.probabilities(scores) @ self.losses).argmin(axis=1)
            return cheapest
        return scorer.decide(scores)


def require_probabilities(scorer: Scorer, needed_by: str) -> None:
    if not scorer.has_probabilities:
        raise ValueError(
            f"{needed_by} needs probabilities, and this model has none. Give it some with "
            f"{with_option_names('fit --calibrate')}, or use its margins "
            f"({either('--scores', 'decision_function')}, {with_option_names('--threshold')})."
        )


def _checked_threshold(threshold: float, scorer: Scorer, n_classes: int) -> float:
    if n_classes != 2 and not scorer.multilabel:
        raise ValueError(
            f"A threshold parts two classes, and there are {n_classes:,}. Use "
            f"{with_option_names('--loss-matrix')}."
        )
    if math.isnan(threshold):
        raise ValueError("threshold must be a number, not NaN.")
    # Infinity is what a histogram gives for "call no row positive".
    if scorer.has_probabilities and not (0 <= threshold <= 1 or threshold == math.inf):
        raise ValueError(
            f"This model has probabilities, so threshold must lie between 0 and 1, not {threshold}."
        )
    return threshold
