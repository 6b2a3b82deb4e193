"""The weighted sum of each column, by class or pooled: the counts of naive Bayes."""

from dataclasses import dataclass, field

import numpy as np

from stream_clf.chunk import Chunk, frozen, to_matrix
from stream_clf.errors import DataError
from stream_clf.kernels.columns import values_of, with_values
from stream_clf.kernels.products import add_by_group, add_by_label
from stream_clf.kernels.rows import Array, Rows
from stream_clf.stats.moments import groups_of, place


@dataclass(frozen=True, eq=False)
class Sums:
    weights: Array  # (classes,)
    sums: Array  # (classes, columns)

    def merge(self, other: "Sums") -> "Sums":
        return Sums(self.weights + other.weights, self.sums + other.sums)

    def scaled(self, factor: float) -> "Sums":
        return Sums(factor * self.weights, factor * self.sums)

    def placed(self, positions: Array, n_classes: int) -> "Sums":
        return Sums(
            place(self.weights, positions, n_classes), place(self.sums, positions, n_classes)
        )


@dataclass(frozen=True, eq=False)
class LabelSums(Sums):
    """The sums of the rows that have each label, and those of all rows."""

    whole: Sums

    def merge(self, other: "LabelSums") -> "LabelSums":  # type: ignore[override]
        return LabelSums(**vars(super().merge(other)), whole=self.whole.merge(other.whole))

    def scaled(self, factor: float) -> "LabelSums":
        return LabelSums(**vars(super().scaled(factor)), whole=self.whole.scaled(factor))

    def placed(self, positions: Array, n_classes: int) -> "LabelSums":
        return LabelSums(**vars(super().placed(positions, n_classes)), whole=self.whole)

    def against_rest(self, label: int) -> Sums:
        """Two classes: the rows without the label, and those with it."""
        weight, sums = self.weights[label : label + 1], self.sums[label : label + 1]
        rest = np.maximum(self.whole.weights - weight, 0), np.maximum(self.whole.sums - sums, 0)
        return Sums(np.append(rest[0], weight), np.vstack([rest[1], sums]))


@dataclass(frozen=True)
class SumsOf:
    """The reducer of `Sums` of counts, which are not negative. It pools without `n_classes`."""

    n_features: int
    n_classes: int | None = None
    multilabel: bool = field(default=False, kw_only=True)

    @property
    def nbytes(self) -> int:
        return 8 * self.n_features * (self.n_classes or 1)

    def start(self) -> Sums:
        n_groups = self.n_classes or 1
        arrays = np.zeros(n_groups), np.zeros((n_groups, self.n_features))
        return (
            LabelSums(*arrays, SumsOf(self.n_features).start())
            if self.multilabel
            else Sums(*arrays)
        )

    def add(self, summary: Sums, chunk: Chunk) -> Sums:
        counts, weights, grouped, n_groups = (
            self.counts(chunk),
            chunk.row_weights,
            summary,
            self.n_classes,
        )
        if isinstance(summary, LabelSums):
            add_by_label(counts, weights, chunk.labels, summary.weights, summary.sums)
            grouped, n_groups = summary.whole, None
        add_by_group(counts, weights, groups_of(chunk, n_groups), grouped.weights, grouped.sums)
        return summary

    def counts(self, chunk: Chunk) -> Rows:
        require_counts(chunk, "Use a model for real values, such as GaussianNB or LDA")
        return chunk.rows


@dataclass(frozen=True)
class FlagsOf(SumsOf):
    """Sums the `flags` of the rows, or with no threshold, rows that are flags already."""

    threshold: float | None = None

    def counts(self, chunk: Chunk) -> Rows:
        if self.threshold is not None:
            return flags(chunk.rows, self.threshold)
        values = values_of(chunk.rows)
        if values.min(initial=0) < 0 or values.max(initial=0) > 1:
            raise DataError(
                f"With binarize=None values must lie between 0 and 1, but "
                f"{_first(chunk, (values < 0) | (values > 1))}. Set binarize to a threshold."
            )
        return chunk.rows


def flags(rows: Rows, threshold: float) -> Rows:
    """1 where a value is above the threshold, which is not negative."""
    above = values_of(rows) > (np.float64(threshold) if threshold else 0)  # 0 needs no widening
    return frozen(with_values(rows, above.view(np.uint8)))


def require_counts(chunk: Chunk, remedy: str) -> None:
    values = values_of(chunk.rows)
    if values.min(initial=0) < 0:
        raise DataError(
            f"Negative values in data cannot be counts, but {_first(chunk, values < 0)}. "
            f"{remedy}. Standardising dense columns makes such values."
        )


def _first(chunk: Chunk, faults: Array) -> str:
    rows, columns = to_matrix(with_values(chunk.rows, faults)).nonzero()
    where = f"row {chunk.ids[rows[0]]}, column {columns[0]} (counted from 0)"
    return f"{where} holds {values_of(chunk.rows)[faults][0]:g}"
