"""How well the first few labels of each row are chosen: precision, recall and nDCG at k."""

from typing import Any, Self

import numpy as np

from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array
from stream_clf.kernels.top import find_best_columns
from stream_clf.metrics.inputs import checked_scores, read_only, weight_column

RANKS = 1, 3, 5
_DISCOUNTS = 1 / np.log2(np.arange(max(RANKS)) + 2)


def best_columns(scores: Array, k: int) -> Array:
    """For each row, the columns of its `k` highest scores, the best first."""
    best = np.empty((len(scores), k), np.int64)
    find_best_columns(read_only(scores), best)
    return best


class TopLabels:
    """Precision, recall and nDCG of each row's 1, 3 and 5 best labels, built a batch at a time.

    Each is a mean over rows. A row without labels scores 0, and tied labels rank in their order.

    Examples
    --------
    >>> from stream_clf.metrics import TopLabels
    >>> top = TopLabels().update([[1, 0, 1], [0, 1, 0]], [[0.9, 0.5, 0.1], [0.9, 0.5, 0.1]])
    >>> top.precision_at[1], top.recall_at[3]
    (0.5, 1.0)
    """

    def __init__(self) -> None:
        self._sums, self._weight = np.zeros((3, len(RANKS))), 0.0

    def update(self, y_true: Any, scores: Any, sample_weight: Any = None) -> Self:
        """Add a batch of rows.

        Parameters
        ----------
        y_true : array-like of shape (n_rows, n_labels) or (n_rows,)
            An indicator matrix, or the column of each row's one class.
        scores : array-like of shape (n_rows, n_labels)
            Higher is better.
        sample_weight : array-like of shape (n_rows,), optional
            A weight for each row. By default all are 1.
        """
        truth, scores = np.asarray(y_true), checked_scores(np.asarray(scores), "margin")
        if scores.ndim != 2 or truth.shape not in (scores.shape, scores.shape[:1]):
            raise DataError(
                f"scores has the shape {scores.shape} and y_true {truth.shape}. Pass a column of "
                "scores for each label, and an indicator matrix of that shape."
            )
        is_whole = truth.dtype.kind in "biu" or (truth.dtype.kind == "f" and not (truth % 1).any())
        most = 1 if truth.ndim == 2 else scores.shape[1] - 1
        if not (is_whole and truth.min(initial=0) >= 0 and truth.max(initial=0) <= most):
            raise DataError("y_true must hold 0 and 1, or for each row the number of a column.")
        weights = weight_column(sample_weight, len(truth))
        weights = np.ones(len(truth)) if weights is None else weights
        best = best_columns(scores, min(max(RANKS), scores.shape[1]))
        if truth.ndim == 1:
            hits, n_true = best == truth[:, None], np.ones(len(truth), int)
        else:
            hits = np.take_along_axis(truth, best, axis=1)
            n_true = np.maximum(np.count_nonzero(truth, axis=1), 1)
        ideal_gains = np.append(0, _DISCOUNTS.cumsum())
        for place, k in enumerate(RANKS):
            first = hits[:, :k].astype(float)
            found, gain = first.sum(axis=1), first @ _DISCOUNTS[: first.shape[1]]
            by_row = found / k, found / n_true, gain / ideal_gains[np.minimum(n_true, k)]
            self._sums[:, place] += [weights @ values for values in by_row]
        self._weight += float(weights.sum())
        return self

    def merge(self, other: "TopLabels") -> "TopLabels":
        """A new accumulator with the rows of both.

        Parameters
        ----------
        other : TopLabels
            It stays as it is.
        """
        both = TopLabels()
        both._sums, both._weight = self._sums + other._sums, self._weight + other._weight  # noqa: SLF001
        return both

    @property
    def precision_at(self) -> dict[int, float]:
        """By k, the share of the first k labels that are right."""
        return self._means(0)

    @property
    def recall_at(self) -> dict[int, float]:
        """By k, the share of the right labels that are among the first k."""
        return self._means(1)

    @property
    def ndcg_at(self) -> dict[int, float]:
        """By k, the sum of 1 / log2(1 + rank) over the right labels, as a share of the best sum."""
        return self._means(2)

    def _means(self, metric: int) -> dict[int, float]:
        if not self._weight:
            return {}
        return dict(zip(RANKS, (self._sums[metric] / self._weight).tolist(), strict=True))
