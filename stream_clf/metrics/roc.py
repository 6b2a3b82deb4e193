"""The public accumulator of scores."""

from typing import Any, Self

from stream_clf.errors import DataError
from stream_clf.kernels.counting import NEGATIVE, POSITIVE
from stream_clf.kernels.rows import Array
from stream_clf.metrics.histogram import MOST_BINS, ScoreHistogram
from stream_clf.metrics.inputs import Scale, check_scale, label_column, score_column, weight_column
from stream_clf.metrics.ranking import Ranking


class RocHistogram(Ranking):
    """ROC AUC, average precision, curves and thresholds of many scores, in constant memory.

    Results are exact up to 262,144 distinct scores. Beyond that, close scores share a bin, and
    `auc_bounds` says how much that can matter. They do not depend on how rows are batched.

    Parameters
    ----------
    pos_label : int, bool or str
        The positive class. Every other label is negative.
    scale : {"margin", "probability"}
        With "probability" the scores must lie in [0, 1], and bins are spaced evenly in the logit,
        so that scores close to 1 stay apart.

    Examples
    --------
    >>> RocHistogram().update([0, 0, 1, 1], [-2.0, 0.5, 0.1, 3.0]).auc()
    0.75
    """

    def __init__(self, pos_label: Any = 1, scale: Scale = "margin") -> None:
        check_scale(scale)
        self.pos_label = pos_label
        self.scale = scale
        self._histogram = ScoreHistogram(scale)
        super().__init__(self._histogram.bins())

    def __repr__(self) -> str:
        return f"RocHistogram(pos_label={self.pos_label!r}, scale={self.scale!r})"

    def update(self, y_true: Any, y_score: Any, sample_weight: Any = None) -> Self:
        """Add a batch of rows, in place. A batch that is refused adds nothing.

        Parameters
        ----------
        y_true : array-like of shape (n_rows,)
            The label of each row.
        y_score : array-like of shape (n_rows,)
            Higher for the positive class. Infinities are allowed, and NaN is not.
        sample_weight : array-like of shape (n_rows,), optional
            A weight for each row. By default all are 1.
        """
        labels = label_column(y_true, "y_true")
        scores = score_column(y_score, self.scale, len(labels))
        weights = weight_column(sample_weight, len(labels))
        if len(labels) and (labels.dtype.kind == "U") != isinstance(self.pos_label, str):
            raise DataError(
                f"y_true holds labels such as {labels[0].item()!r}, and pos_label is "
                f"{self.pos_label!r}. Name the positive class with RocHistogram(pos_label=...)."
            )
        for start in range(0, len(labels), MOST_BINS):
            rows = slice(start, start + MOST_BINS)
            positive = labels[rows] == self.pos_label
            self._histogram.add(scores[rows], positive, None if weights is None else weights[rows])
        return self

    def merge(self, other: Self) -> "RocHistogram":
        """A new histogram of the rows of both.

        Parameters
        ----------
        other : RocHistogram
            With the same `pos_label` and `scale`.
        """
        if (self.pos_label, self.scale) != (other.pos_label, other.scale):
            raise ValueError(f"{self!r} and {other!r} differ, so they cannot be merged.")
        merged = RocHistogram(self.pos_label, self.scale)
        merged._histogram = self._histogram.merge(other._histogram)
        return merged

    def _bins(self) -> Array:
        bins, positive = self._histogram.bins(), f"the class {self.pos_label!r} (pos_label)"
        if not bins[:, POSITIVE].any():
            raise DataError(f"No row is of {positive}, so there is nothing to rank.")
        if not bins[:, NEGATIVE].any():
            raise DataError(f"All rows are of {positive}, so there is nothing to rank.")
        return bins
