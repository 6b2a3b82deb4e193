"""Column statistics for the solvers: each column's mean and range, and each class's weight."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Pass, Plan, Viewed
from stream_clf.engine.row_orders import AnyOrder, Sample
from stream_clf.kernels.gradients import add_extents, add_log_sizes
from stream_clf.kernels.rows import Array

LEAST_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class ColumnStatistics:
    """Rows without weight are left out."""

    class_rows: Array
    class_weights: Array
    sums: Array
    lows: Array
    highs: Array
    stored: Array
    logs: Array  # sum weight log |x|^2 and sum weight, over the rows that are not 0
    stride: int = 1  # each row stands for this many

    def merge(self, other: Self) -> "ColumnStatistics":
        return ColumnStatistics(
            self.class_rows + other.class_rows,
            self.class_weights + other.class_weights,
            self.sums + other.sums,
            np.minimum(self.lows, other.lows),
            np.maximum(self.highs, other.highs),
            self.stored + other.stored,
            self.logs + other.logs,
        )

    @property
    def total_weight(self) -> float:
        return float(self.class_weights.sum() * self.stride)

    @property
    def row_weight(self) -> float:
        """The weight of an average row."""
        return float(self.class_weights.sum() / max(self.class_rows.sum(), 1))

    @property
    def typical_square(self) -> float:
        """The geometric mean of |x|^2, which one far row hardly moves."""
        return float(np.exp(self.logs[0] / self.logs[1])) if self.logs[1] else 0.0

    def mean(self) -> Array:
        """The column means. That of a constant column is exact, so centring gives zeros."""
        mean: Array = np.clip(self.sums / (self.class_weights.sum() or 1.0), *self._range())
        return mean

    def max_abs(self, centre: Array | float) -> Array:
        """The largest absolute value of each column, after `centre` is subtracted."""
        low, high = self._range()
        largest: Array = np.maximum(high - centre, centre - low)
        return largest

    def stored_shares(self) -> Array:
        """The share of the rows that store a value in each column."""
        shares: Array = self.stored / max(self.class_rows.sum(), 1)
        return shares

    def usual_square(self) -> float:
        """About what |x|^2 would be if all columns were like the median one."""
        sizes = self.max_abs(0.0)
        median = np.median(sizes[sizes > 0]) if sizes.any() else 0.0
        return float(self.stored_shares().sum() * median**2)

    def over_penalised(self, penalty: float) -> list[int]:
        """The columns whose scale is so far below the others' that the penalty holds them at 0."""
        low, high = self._range()
        spread = high - low
        information = self.total_weight * spread**2 / 16  # the most that they could carry
        small = (spread > 0) & (spread < 1e-3 * spread.max()) & (information < penalty)
        return list(np.flatnonzero(small).tolist())

    def hard_margin_c(self, centre: Array) -> float:
        """A C that binds only at a margin below a millionth of the narrowest column's extent."""
        max_abs = self.max_abs(centre)
        narrowest = max_abs[max_abs > 0].min() if max_abs.any() else 1.0
        return float(1e12 / (narrowest**2 * self.row_weight))

    def _range(self) -> tuple[Array, Array]:
        has_zeros = self.stored_shares() < 1
        low = np.where(has_zeros, np.minimum(self.lows, 0), self.lows)
        return low, np.where(has_zeros, np.maximum(self.highs, 0), self.highs)


def sample_of(n_rows: int, wanted: int = 0) -> Sample | AnyOrder:
    """A sample of at least about this many rows, unless that is a good part of them all."""
    stride = n_rows // max(wanted, LEAST_SAMPLE_ROWS)
    return Sample(stride) if stride >= 4 else AnyOrder()


def column_statistics(
    n_features: int, n_classes: int, order: Sample | AnyOrder
) -> Plan[ColumnStatistics]:
    """Those of all rows, if a sample misses a class."""
    found: ColumnStatistics = yield Pass(
        StatisticsOf(n_features, n_classes), "column statistics", order
    )
    if order.stride > 1 and not found.class_rows.all():
        return (yield from column_statistics(n_features, n_classes, AnyOrder()))
    return replace(found, stride=order.stride)


def thinned_statistics(n_features: int, thinning: int) -> Viewed:
    """The reducer for one of so many rows of any pass, taken as one class."""
    return Viewed(StatisticsOf(n_features, 1), functools.partial(_thin_rows, thinning))


def _thin_rows(thinning: int, chunk: Chunk) -> Chunk:
    some = chunk.take(np.flatnonzero(chunk.ids % thinning == 0))
    return replace(some, targets=np.zeros(some.n_rows, np.int32))


@dataclass(frozen=True)
class StatisticsOf:
    n_features: int
    n_classes: int

    def start(self) -> ColumnStatistics:
        classes, width = self.n_classes, self.n_features
        extremes = np.full(width, np.inf), np.full(width, -np.inf)
        by_class = np.zeros(classes), np.zeros(classes)
        return ColumnStatistics(*by_class, np.zeros(width), *extremes, np.zeros(width), np.zeros(2))

    def add(self, summary: ColumnStatistics, chunk: Chunk) -> ColumnStatistics:
        weights = chunk.row_weights
        summary.class_rows[:] += np.bincount(chunk.labels, weights > 0, self.n_classes)
        summary.class_weights[:] += np.bincount(chunk.labels, weights, self.n_classes)
        by_column = summary.sums, summary.lows, summary.highs, summary.stored
        add_extents(chunk.rows, weights, *by_column, summary.logs)
        return summary


@dataclass(frozen=True)
class LogSizesOf:
    """Sums log |x| over each column's non-zeros (row 0), and counts them (row 1)."""

    n_features: int

    def start(self) -> Array:
        return np.zeros((2, self.n_features))

    def add(self, summary: Array, chunk: Chunk) -> Array:
        add_log_sizes(chunk.rows, chunk.row_weights, *summary)
        return summary
