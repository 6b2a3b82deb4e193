"""All that can be read from sorted bins of scores: AUC, average precision, curves, thresholds."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stream_clf.errors import DataError, DataWarning
from stream_clf.kernels.counting import HIGH, LOW, NEGATIVE, POSITIVE
from stream_clf.kernels.rows import Array
from stream_clf.metrics.inputs import loss_array

AUC_TOLERANCE = 1e-4
_ROUNDING = 1e-12  # bounds that are not exact are widened by this much


class OperatingPoint(NamedTuple):
    """What follows from calling a row positive when its score is at least `threshold`.

    The threshold lies between two scores, and is infinite if no row is to be called positive.
    `precision` is then None.
    """

    threshold: float
    precision: float | None
    recall: float
    f1: float
    false_positives: float
    false_negatives: float


class Ranking:
    """How well scores put positive rows above negative ones.

    The sorted `bins` hold both. `as_thresholds` turns their scores into a threshold's units.
    With `positive_first`, the positive rows are those of the first of two classes.
    """

    def __init__(
        self,
        bins: Array,
        as_thresholds: Callable[[Array], Array] = np.asarray,
        positive_first: bool = False,
    ) -> None:
        self._given_bins, self._as_thresholds = bins, as_thresholds
        self._positive_first = positive_first

    def _bins(self) -> Array:
        return self._given_bins

    def auc(self) -> float:
        """The area under the ROC curve: the middle of `auc_bounds`.

        Warns with a `DataWarning` if the bounds are more than 1e-4 apart, and raises `DataError`
        unless there are both positive and negative rows.
        """
        area, uncertainty = auc_and_uncertainty(self._bins())
        if uncertainty > AUC_TOLERANCE:
            message = (
                f"The AUC is only known to within {uncertainty / 2:.2g}, because many distinct "
                "scores share a bin. Use scale='probability' for probabilities, or "
                "stream_clf.evaluate_scores, which reads the scores again."
            )
            warnings.warn(message, DataWarning, stacklevel=2)
        return area

    def auc_bounds(self) -> tuple[float, float]:
        """Two numbers that enclose the exact AUC. They are equal where it is known exactly."""
        return bounds(*auc_and_uncertainty(self._bins()))

    def average_precision(self) -> float:
        """The mean, over positive rows, of the precision at their score."""
        return average_precision(self._bins())

    def roc_curve(self) -> tuple[Array, Array, Array]:
        """False positive rates, true positive rates and thresholds, from the highest down."""
        bins = self._bins()
        false, true = _accepted(bins)
        thresholds = np.append(np.inf, self._as_thresholds(bins[::-1, LOW]))
        return false / false[-1], true / true[-1], thresholds

    def precision_recall_curve(self) -> tuple[Array, Array, Array]:
        """Precisions, recalls and thresholds, from the lowest up, as scikit-learn has them.

        The last point, precision 1 at recall 0, has no threshold. Join the points by steps:
        straight lines overstate the precision between them.
        """
        bins = self._bins()
        false, true = (weights[:0:-1] for weights in _accepted(bins))
        precision, recall = np.append(true / (true + false), 1.0), np.append(true / true[0], 0.0)
        return precision, recall, self._as_thresholds(bins[:, LOW].copy())

    def threshold_for_cost(self, loss_matrix: ArrayLike) -> OperatingPoint:
        """The threshold with the least total loss on these rows.

        Parameters
        ----------
        loss_matrix : array-like of shape (2, 2)
            Rows are the truth and columns the decision, in the order of a model's two classes.
            Otherwise the negative class comes first.
        """
        losses = loss_array(loss_matrix, 2)
        losses = losses[::-1, ::-1] if self._positive_first else losses
        false, true = _accepted(self._bins())
        extra = losses[:, 1] - losses[:, 0]  # of calling a row positive
        return self._point(int(np.argmin(extra[0] * false + extra[1] * true)))

    def threshold_for_precision(self, least: float) -> OperatingPoint:
        """The threshold with the most recall among those with at least this precision.

        Parameters
        ----------
        least : float
            The lowest precision to accept, up to 1.
        """
        _check_share(least, "precision")
        false, true = (weights[1:] for weights in _accepted(self._bins()))
        precision = true / (true + false)
        if precision.max() < least:
            raise DataError(
                f"No threshold reaches a precision of {least}. Ask for {precision.max():.6g}, the "
                "best there is, or less."
            )
        return self._point(1 + int(np.argmax(np.where(precision >= least, true, -1.0))))

    def threshold_for_recall(self, least: float) -> OperatingPoint:
        """The threshold with the most precision among those with at least this recall.

        Parameters
        ----------
        least : float
            The lowest recall to accept, up to 1.
        """
        _check_share(least, "recall")
        false, true = (weights[1:] for weights in _accepted(self._bins()))
        precision = np.where(true / true[-1] >= least, true / (true + false), -1.0)
        return self._point(len(precision) - int(np.argmax(precision[::-1])))

    def threshold_for_f1(self) -> OperatingPoint:
        """The threshold with the best F1."""
        false, true = _accepted(self._bins())
        return self._point(int(np.argmax(true / (true + false + true[-1]))))

    def _point(self, n_accepted: int) -> OperatingPoint:
        """The result of calling the highest `n_accepted` bins positive."""
        bins = self._bins()
        false, true = _accepted(bins)
        wrong, found, total = float(false[n_accepted]), float(true[n_accepted]), float(true[-1])
        threshold = np.inf
        if n_accepted:
            above = float(bins[-n_accepted, LOW])
            below = float(bins[-n_accepted - 1, HIGH]) if n_accepted < len(bins) else above
            # Halfway, so that rounding in a later calculation of a score cannot carry it across.
            middle = below / 2 + above / 2
            [threshold] = self._as_thresholds(np.array([middle if middle > below else above]))
        precision = found / (found + wrong) if n_accepted else None
        f1 = 2 * found / (found + wrong + total)
        return OperatingPoint(float(threshold), precision, found / total, f1, wrong, total - found)


def mirrored(bins: Array) -> Array:
    """The bins of minus the scores, with the other class as the positive one."""
    return np.asarray(bins[::-1, [HIGH, LOW, POSITIVE, NEGATIVE]] * [-1, -1, 1, 1])


def _check_share(least: float, name: str) -> None:
    if not 0 <= least <= 1:
        raise ValueError(f"The least {name} must lie between 0 and 1, not {least}.")


def _accepted(bins: Array) -> tuple[Array, Array]:
    """The negative and the positive weight in the highest 0, 1, 2, ... bins."""
    false, true = (np.append(0.0, bins[::-1, side].cumsum()) for side in (NEGATIVE, POSITIVE))
    return false, true


def bin_uncertainties(bins: Array) -> Array:
    """For each bin, the share of all positive-negative pairs whose order it hides."""
    negative, positive = bins[:, NEGATIVE], bins[:, POSITIVE]
    if not (negative.any() and positive.any()):
        return np.zeros(len(bins))
    pairs = (negative / negative.sum()) * (positive / positive.sum())
    return np.where(bins[:, LOW] < bins[:, HIGH], pairs, 0.0)  # equal scores are a known tie


def auc_and_uncertainty(bins: Array) -> tuple[float, float]:
    """The AUC if every bin were a tie, and the width of the range that the true one lies in."""
    negative, positive = bins[:, NEGATIVE], bins[:, POSITIVE]
    at_or_below = negative.cumsum()
    beaten = (at_or_below - negative / 2) / at_or_below[-1]
    return float((positive * beaten).sum() / positive.sum()), float(bin_uncertainties(bins).sum())


def bounds(area: float, uncertainty: float) -> tuple[float, float]:
    margin = uncertainty / 2 + _ROUNDING if uncertainty else 0.0
    return max(area - margin, 0.0), min(area + margin, 1.0)


def average_precision(bins: Array) -> float:
    false, true = _accepted(bins)
    bins, seen = bins[::-1], false + true
    positive, weight = bins[:, POSITIVE], bins[:, POSITIVE] + bins[:, NEGATIVE]
    precision = true[1:] / seen[1:]
    # A bin of several scores counts as evenly mixed. Its mean precision is the integral over t
    # in [0, 1] of (true + t positive) / (seen + t weight).
    mixed = np.flatnonzero((bins[:, LOW] < bins[:, HIGH]) & (seen[:-1] > 0))
    own, growth = positive[mixed] / weight[mixed], weight[mixed] / seen[mixed]
    precision[mixed] = own + (true[mixed] / seen[mixed] - own) * np.log1p(growth) / growth
    return float((positive * precision).sum() / positive.sum())
