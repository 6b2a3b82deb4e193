"""Column statistics for the solvers: each column's mean and range, and each class's weight."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Pass, Plan, Viewed, summarise
from stream_clf.engine.row_orders import RowOrder, Sample
from stream_clf.kernels.gradients import add_extents
from stream_clf.kernels.rows import Array
from stream_clf.solvers.online.column_steps import SAMPLE_ROWS

_LEAST_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class ColumnStatistics:
    """Rows without weight are left out."""

    class_rows: Array
    class_weights: Array
    sums: Array
    lows: Array
    highs: Array
    stored: Array
    squares: Array  # sum weight |x|^2; then sum weight log |x|^2 and sum weight, where x is not 0
    stride: int = 1  # each row stands for this many

    def merge(self, other: Self) -> "ColumnStatistics":
        return ColumnStatistics(
            self.class_rows + other.class_rows,
            self.class_weights + other.class_weights,
            self.sums + other.sums,
            np.minimum(self.lows, other.lows),
            np.maximum(self.highs, other.highs),
            self.stored + other.stored,
            self.squares + other.squares,
        )

    @property
    def total_weight(self) -> float:
        return float(self.class_weights.sum() * self.stride)

    @property
    def row_weight(self) -> float:
        """The weight of an average row."""
        return float(self.class_weights.sum() / max(self.class_rows.sum(), 1))

    @property
    def mean_square(self) -> float:
        """The mean of |x|^2."""
        return float(self.squares[0] / (self.class_weights.sum() or 1.0))

    @property
    def typical_square(self) -> float:
        """The geometric mean of |x|^2, which one far row hardly moves."""
        return float(np.exp(self.squares[1] / self.squares[2])) if self.squares[2] else 0.0

    def mean(self) -> Array:
        """The column means. That of a constant column is exact, so centring gives zeros."""
        mean: Array = np.clip(self.sums / (self.class_weights.sum() or 1.0), *self._range())
        return mean

    def max_abs(self, centre: Array) -> Array:
        """The largest absolute value of each column, after `centre` is subtracted."""
        low, high = self._range()
        largest: Array = np.maximum(high - centre, centre - low)
        return largest

    def over_penalised(self, penalty: float) -> list[int]:
        """The columns whose scale is so far below the others' that the penalty holds them at 0."""
        low, high = self._range()
        spread = high - low
        information = self.total_weight * spread**2 / 16  # the most that they could carry
        small = (spread > 0) & (spread < 1e-3 * spread.max()) & (information < penalty)
        return list(np.flatnonzero(small).tolist())

    def dominant(self) -> int | None:
        """The largest column, if it makes |x| a hundred times the spread of the median column."""
        low, high = self._range()
        spreads, sizes = (high - low)[high > low], np.maximum(high, -low)
        size = min(np.sqrt(self.mean_square), sizes.max())
        return int(sizes.argmax()) if len(spreads) and size > 100 * np.median(spreads) else None

    def _range(self) -> tuple[Array, Array]:
        has_zeros = self.stored < max(self.class_rows.sum(), 1)
        low = np.where(has_zeros, np.minimum(self.lows, 0), self.lows)
        return low, np.where(has_zeros, np.maximum(self.highs, 0), self.highs)


def column_statistics(
    n_features: int, n_classes: int, sample: Sample | None
) -> Plan[ColumnStatistics]:
    """The statistics of the sample, or of all rows if there is none or it misses a class."""
    reducer = StatisticsOf(n_features, n_classes)
    if sample:
        statistics: ColumnStatistics = yield Pass(reducer, "column statistics", sample)
        if statistics.class_rows.all():
            return replace(statistics, stride=sample.stride)
    return (yield from summarise(reducer, "column statistics"))


def first_rows_statistics(n_features: int, order: RowOrder) -> Plan[ColumnStatistics]:
    """The statistics of the first rows of each chunk in this order, taken as one class."""
    statistics: ColumnStatistics = yield Pass(
        Viewed(StatisticsOf(n_features, 1), _first_rows), "column statistics", order
    )
    return statistics


def _first_rows(chunk: Chunk) -> Chunk:
    return as_one_class(chunk, np.arange(min(chunk.n_rows, SAMPLE_ROWS)))


def as_one_class(chunk: Chunk, picks: Array) -> Chunk:
    some = chunk.take(picks)
    return replace(some, targets=np.zeros(some.n_rows, np.int32))


def sample_of(n_rows: int, wanted: int = 0) -> Sample | None:
    """A sample of at least about this many rows, unless that is a good part of them all."""
    wanted = max(wanted, _LEAST_SAMPLE_ROWS)
    return Sample(n_rows // wanted) if n_rows >= 4 * wanted else None


@dataclass(frozen=True)
class StatisticsOf:
    n_features: int
    n_classes: int

    def start(self) -> ColumnStatistics:
        classes, width = self.n_classes, self.n_features
        extremes = np.full(width, np.inf), np.full(width, -np.inf)
        by_class = np.zeros(classes), np.zeros(classes)
        return ColumnStatistics(*by_class, np.zeros(width), *extremes, np.zeros(width), np.zeros(3))

    def add(self, summary: ColumnStatistics, chunk: Chunk) -> ColumnStatistics:
        weights = chunk.row_weights
        summary.class_rows[:] += np.bincount(chunk.labels, weights > 0, self.n_classes)
        summary.class_weights[:] += np.bincount(chunk.labels, weights, self.n_classes)
        by_column = summary.sums, summary.lows, summary.highs, summary.stored
        add_extents(chunk.rows, weights, *by_column, summary.squares)
        return summary
