"""Counts of decisions against the truth, and the metrics that follow from them."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from stream_clf.arguments import check_choice
from stream_clf.errors import DataError
from stream_clf.kernels.counting import count_pairs, count_totals
from stream_clf.kernels.rows import Array
from stream_clf.metrics.inputs import label_column, loss_array, read_only, weight_column

Average: TypeAlias = Literal["micro", "macro"] | None
_MOST_CLASSES = 20_000  # 3.2 GB of counts


class ClassTotals(NamedTuple):
    """For each class, the weight of its true positives, of its rows, and of its predictions."""

    hits: Array
    support: Array
    predicted: Array

    @classmethod
    def of(cls, counts: Array) -> "ClassTotals":
        return cls(counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0))

    def occurring(self) -> "ClassTotals":
        """Without the classes that are neither true nor predicted anywhere."""
        return ClassTotals(*(totals[self.support + self.predicted > 0] for totals in self))

    def precision(self, average: Average = None) -> Any:
        return _ratio(self.hits, self.predicted, average)

    def recall(self, average: Average = None) -> Any:
        return _ratio(self.hits, self.support, average)

    def f1(self, average: Average = None) -> Any:
        return _ratio(self.hits, (self.support + self.predicted) / 2, average)

    def balanced_accuracy(self) -> float:
        return float(np.nanmean(self.recall()))

    def matthews_correlation(self) -> float:
        """0 if the truth or the prediction is constant. In shares, which cannot overflow."""
        if min(np.count_nonzero(self.support), np.count_nonzero(self.predicted)) < 2:
            return 0.0
        hits, true, predicted = (totals / self.support.sum() for totals in self)
        spread = (true @ (1 - true)) * (predicted @ (1 - predicted))
        return float((hits.sum() - true @ predicted) / np.sqrt(spread)) if spread > 0 else 0.0


def _ratio(part: Array, whole: Array, average: Average) -> Any:
    """0 / 0 is NaN for one class, and 0 in an average."""
    check_choice("average", average, (None, "micro", "macro"))
    if average == "micro":
        part, whole = part.sum(keepdims=True), whole.sum(keepdims=True)
    ratios = np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)
    return ratios if average is None else float(np.nan_to_num(ratios).mean())


def add_pairs(counts: Array, truth: Array, decisions: Array, weights: Array | None) -> None:
    """Count positions in the classes into a float64 matrix."""
    positions = read_only(truth, np.int32), read_only(decisions, np.int32)
    count_pairs(*positions, read_only(weights), counts)


def add_totals(totals: Array, truth: Array, decisions: Array, weights: Array | None) -> None:
    """Like `add_pairs`, into the three rows of `ClassTotals`."""
    positions = read_only(truth, np.int32), read_only(decisions, np.int32)
    count_totals(*positions, read_only(weights), totals)


@dataclass
class LabelCounts:
    """Decisions on multilabel rows."""

    totals: Array  # the three rows of `ClassTotals`
    all_right: float = 0.0  # the weight of rows with every label right
    unlabelled: float = 0.0  # and of rows that have no label

    @classmethod
    def empty(cls, n_labels: int) -> "LabelCounts":
        return cls(np.zeros((3, n_labels)))

    def add(self, truth: Array, decisions: Array, weights: Array) -> None:
        self.totals += [weights @ marks for marks in (truth & decisions, truth, decisions)]
        self.all_right += float(weights @ (truth == decisions).all(axis=1))
        self.unlabelled += float(weights @ ~truth.any(axis=1))

    def merge(self, other: "LabelCounts") -> "LabelCounts":
        rows = self.all_right + other.all_right, self.unlabelled + other.unlabelled
        return LabelCounts(self.totals + other.totals, *rows)


class ConfusionMatrix:
    """Counts of predicted labels against true ones, built a batch at a time.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The sorted labels seen so far, true or predicted.
    counts : ndarray of shape (n_classes, n_classes)
        Rows are the truth and columns the prediction. int64, or float64 once weights are given.

    Examples
    --------
    >>> ConfusionMatrix().update(["a", "b", "b"], ["a", "b", "a"]).counts
    array([[1, 0],
           [1, 1]])
    """

    def __init__(self) -> None:
        self.classes: Array = np.empty(0, np.int64)
        self.counts: Array = np.zeros((0, 0), np.int64)

    def __repr__(self) -> str:
        return f"<ConfusionMatrix of {len(self.classes):,} classes>"

    def update(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Self:
        """Add a batch of rows, in place. A batch that is refused adds nothing.

        Parameters
        ----------
        y_true : array-like of shape (n_rows,)
            The true labels: integers, booleans or strings.
        y_pred : array-like of shape (n_rows,)
            The predicted labels.
        sample_weight : array-like of shape (n_rows,), optional
            A weight for each row. By default all are 1.
        """
        truth = label_column(y_true, "y_true")
        predicted = label_column(y_pred, "y_pred", len(truth))
        weights = weight_column(sample_weight, len(truth))
        batch = ConfusionMatrix()
        batch.classes = classes = _union(np.unique(truth), np.unique(predicted))
        counts = np.zeros((len(classes), len(classes)))
        add_pairs(counts, classes.searchsorted(truth), classes.searchsorted(predicted), weights)
        batch.counts = counts.astype(np.int64) if weights is None else counts
        vars(self).update(vars(self.merge(batch)))
        return self

    def merge(self, other: "ConfusionMatrix") -> "ConfusionMatrix":
        """A new matrix of the rows of both.

        Parameters
        ----------
        other : ConfusionMatrix
            Its classes may differ.
        """
        merged = ConfusionMatrix()
        merged.classes = _union(self.classes, other.classes)
        dtype = np.result_type(self.counts, other.counts)
        merged.counts = np.zeros((len(merged.classes), len(merged.classes)), dtype)
        for part in (self, other):
            places = merged.classes.searchsorted(part.classes)
            merged.counts[np.ix_(places, places)] += part.counts
        return merged

    def accuracy(self) -> float:
        """The share of rows that are predicted right."""
        return float(self._totals().recall("micro"))

    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have rows."""
        return self._totals().balanced_accuracy()

    def precision(self, average: Average = None) -> Any:
        """The precision of each class, NaN where undefined; or its average.

        Parameters
        ----------
        average : str, optional
            "macro" is the mean over the classes, and "micro" pools their counts.
        """
        return self._totals().precision(average)

    def recall(self, average: Average = None) -> Any:
        """The recall of each class, NaN where undefined; or its average.

        Parameters
        ----------
        average : str, optional
            "macro" is the mean over the classes, and "micro" pools their counts.
        """
        return self._totals().recall(average)

    def f1(self, average: Average = None) -> Any:
        """The F1 of each class, NaN where undefined; or its average.

        Parameters
        ----------
        average : str, optional
            "macro" is the mean over the classes, and "micro" pools their counts.
        """
        return self._totals().f1(average)

    def matthews_correlation(self) -> float:
        """The correlation of prediction and truth; 0 if either is constant."""
        return self._totals().matthews_correlation()

    def cost(self, loss_matrix: Any) -> float:
        """The total loss of the predictions.

        Parameters
        ----------
        loss_matrix : array-like of shape (n_classes, n_classes)
            The loss of each outcome. Rows are the truth and columns the prediction.
        """
        return float((self.counts * loss_array(loss_matrix, len(self.classes))).sum())

    def _totals(self) -> ClassTotals:
        if not self.counts.any():
            raise DataError("The confusion matrix has no rows with any weight. Call update first.")
        return ClassTotals.of(self.counts.astype(np.float64))


def _union(left: Array, right: Array) -> Array:
    if not (len(left) and len(right)):
        return left if len(left) else right
    if (left.dtype.kind == "U") != (right.dtype.kind == "U"):
        raise DataError(
            f"Some labels are text and others are numbers: {left[0].item()!r} and "
            f"{right[0].item()!r}. Spell them one way."
        )
    classes = np.union1d(left, right)
    if classes.dtype.kind == "f" and (fractions := classes[classes != classes.round()]).size:
        raise DataError(
            f"{fractions[0]} is not a label. Pass predicted labels here, and scores to "
            "RocHistogram."
        )
    if len(classes) > _MOST_CLASSES:
        raise DataError(
            f"There are {len(classes):,} distinct labels, and a confusion matrix takes at most "
            f"{_MOST_CLASSES:,}. Check that these are labels, and not ids."
        )
    return classes
