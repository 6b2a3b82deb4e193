"""The weighted sum of each column, by class or pooled: the counts of naive Bayes."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from stream_clf.chunk import Chunk, frozen, to_matrix
from stream_clf.errors import DataError
from stream_clf.kernels.checks import find_oddities
from stream_clf.kernels.columns import take_columns, values_of, with_values
from stream_clf.kernels.compiler import kernel
from stream_clf.kernels.products import add_by_group, add_by_label
from stream_clf.kernels.rows import Array, Rows, column, count, span, value
from stream_clf.stats.moments import groups_of, place


@dataclass(frozen=True, eq=False)
class Sums:
    """`powers` has two rows for a table's numbers: the sums of their squares and fractions."""

    weights: Array  # (classes,)
    sums: Array  # (classes, columns)
    powers: Array | None = field(default=None, kw_only=True)  # not in files before version 3

    def merge(self, other: Self) -> Self:
        powers = None if self.powers is None or other.powers is None else self.powers + other.powers
        weights, sums = self.weights + other.weights, self.sums + other.sums
        return replace(self, weights=weights, sums=sums, powers=powers)

    def scaled(self, factor: float) -> Self:
        powers = None if self.powers is None else factor * self.powers
        return replace(self, weights=factor * self.weights, sums=factor * self.sums, powers=powers)

    def placed(self, positions: Array, n_classes: int) -> Self:
        weights = place(self.weights, positions, n_classes)
        return replace(self, weights=weights, sums=place(self.sums, positions, n_classes))


@dataclass(frozen=True, eq=False)
class LabelSums(Sums):
    """The sums of the rows that have each label, and those of all rows."""

    whole: Sums

    def merge(self, other: Self) -> Self:
        return replace(super().merge(other), whole=self.whole.merge(other.whole))

    def scaled(self, factor: float) -> Self:
        return replace(super().scaled(factor), whole=self.whole.scaled(factor))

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
    numbers: tuple[int, ...] = field(default=(), kw_only=True)  # the columns that get `powers`

    @property
    def nbytes(self) -> int:
        return 8 * self.n_features * (self.n_classes or 1)

    def start(self) -> Sums:
        n_groups = self.n_classes or 1
        arrays = np.zeros(n_groups), np.zeros((n_groups, self.n_features))
        powers = np.zeros((2, len(self.numbers))) if self.numbers else None
        if self.multilabel:
            return LabelSums(*arrays, SumsOf(self.n_features).start(), powers=powers)
        return Sums(*arrays, powers=powers)

    def add(self, summary: Sums, chunk: Chunk) -> Sums:
        counts, weights = self.counts(chunk), chunk.row_weights
        grouped, n_groups = summary, self.n_classes
        if summary.powers is not None:
            numbers = frozen(take_columns(counts, np.array(self.numbers)))
            _add_powers(numbers, weights, *summary.powers)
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


@kernel
def _add_powers(rows: Rows, weights: Array, squares: Array, fractions: Array) -> None:
    for i in range(count(rows)):
        start, stop = span(rows, i)
        for k in range(start, stop):
            j, x = column(rows, k), np.float64(value(rows, i, k))
            squares[j] += weights[i] * x * x
            fractions[j] += weights[i] * (x - np.floor(x))


def flags(rows: Rows, threshold: float) -> Rows:
    """1 where a value is above the threshold, which is not negative."""
    above = values_of(rows) > (np.float64(threshold) if threshold else 0)  # 0 needs no widening
    return frozen(with_values(rows, above.view(np.uint8)))


def require_counts(chunk: Chunk, remedy: str) -> None:
    values = values_of(chunk.rows)
    if find_oddities(values).negative:
        raise DataError(
            f"Negative values in data cannot be counts, but {_first(chunk, values < 0)}. "
            f"{remedy}. Standardising dense columns makes such values."
        )


def _first(chunk: Chunk, faults: Array) -> str:
    rows, columns = to_matrix(with_values(chunk.rows, faults)).nonzero()
    where = f"row {chunk.ids[rows[0]]}, column {columns[0]} (counted from 0)"
    return f"{where} holds {values_of(chunk.rows)[faults][0]:g}"
