"""What every model with linear scores shares."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from stream_clf.kernels.rows import Array
from stream_clf.models.classifier import FittedClassifier
from stream_clf.models.method import array, immutable
from stream_clf.models.scorer import LinearScorer, Scorer
from stream_clf.stats.moments import Moments, ratio


class Coefficients(NamedTuple):
    """All that a warm start needs."""

    coef: Array
    intercept: Array


@immutable
class FittedLinear(FittedClassifier):
    """scores = X @ coef.T + intercept"""

    shown: ClassVar[Sequence[str]] = ("coef", "intercept")

    coef: Array = array("scores", "features")
    intercept: Array = array("scores")

    @property
    def has_separate_boundaries(self) -> bool:
        """Whether each row of `coef` is a binary problem of its own."""
        return self.schema.multilabel

    def scorer(self) -> Scorer:
        return self.linear_scorer(link=self.method.link, multilabel=self.schema.multilabel)

    def linear_scorer(self, **traits: Any) -> LinearScorer:
        return LinearScorer(weights=self.coef.T.copy(), intercept=self.intercept.copy(), **traits)

    def column_spreads(self) -> Array | None:
        """From the summary of a one-pass model, if that holds moments."""
        summary = getattr(self, "summary", None)
        moments = getattr(summary, "moments", summary)
        return moments.spreads() if isinstance(moments, Moments) else None

    def class_contrasts(self) -> Array:
        """Each class's coefficients against the rest."""
        coef = self.coef
        if len(self.classes) == 2 and not self.schema.multilabel:
            return np.vstack([-coef, coef])
        if self.has_separate_boundaries:
            return coef
        present = np.isfinite(self.intercept)[:, None]  # leaves out classes without rows
        others = ratio(coef.sum(axis=0, where=present) - coef, present.sum() - 1)
        return np.where(present, coef - others, 0.0)


def linear_fields(coef: Array, intercept: Array) -> dict[str, Any]:
    """The fields of a `FittedLinear`, from a row for each class. Two classes share one."""
    if len(coef) == 2:
        coef, intercept = coef[1:] - coef[:1], intercept[1:] - intercept[:1]
    return {"coef": coef, "intercept": intercept}
