"""Columns that dwarf the others, such as a price beside tf-idf, or the count of "the".

A step of dual ascent is as short as its row is long, so the other columns would hardly be learnt.
Instead, an epoch holds the weight of a long column near its last value c, by a proximal term:

    w = step * v + (1 - step) * c,   v = sum a y x

A row's length is then sum step * x^2. Many rows pull at such a weight, so it still settles in a few
epochs, and then w = c = v (Rockafellar, Monotone operators and the proximal point algorithm).
"""

import functools
from dataclasses import dataclass, replace

import numpy as np

from stream_clf.engine.plan import Pass, Plan
from stream_clf.kernels.addresses import aligned_copy
from stream_clf.kernels.rows import Array
from stream_clf.solvers.column_statistics import ColumnStatistics, LogSizesOf, sample_of
from stream_clf.solvers.thresholds import NEGLIGIBLE


@dataclass(frozen=True)
class LongColumns:
    """These `columns` are shortened to a typical x^2 of `cap`. `squares` has that of every one."""

    columns: Array
    squares: Array
    cap: float

    @functools.cached_property
    def steps(self) -> Array:
        steps = np.ones(len(self.squares))
        steps[self.columns] = np.minimum(self.cap / self.squares[self.columns], 1)
        return steps

    def for_costs(self, of_row: float, of_class: float) -> "LongColumns":
        """At a small C, steps are long anyway, and the proximal term might outweigh a class."""
        return replace(self, cap=max(self.cap, NEGLIGIBLE / of_row, 1 / of_class))

    def recentre(self, w: Array, centres: Array | float) -> tuple[Array, Array, Array]:
        """Hold the weights near their present values. Returns the new w and c, and |v - w|^2."""
        steps, own = self.steps[self.columns, None], w[self.columns]
        shifts = (1 - steps) * (own - centres)
        moved = aligned_copy(w)
        moved[self.columns] += shifts
        return moved, own, np.square(shifts / steps, dtype=float).sum(axis=0)

    def can_settle(self, statistics: ColumnStatistics) -> bool:
        """Not if a step is lost in rounding, or if one of them is nearly the intercept's twin."""
        is_level = statistics.max_abs(statistics.mean()) < np.abs(statistics.mean()) / 3
        return self.steps.min() > np.finfo(np.float32).eps and not is_level[self.columns].any()


def usual_square(statistics: ColumnStatistics) -> float:
    """How long a row would be if each of its values were the largest of a usual column."""
    sizes = statistics.max_abs(0.0)
    n_values = statistics.stored_shares().sum()
    return float(n_values * np.median(sizes[sizes > 0]) ** 2) if sizes.any() else 0.0


def find_long_columns(
    statistics: ColumnStatistics, usual: float, n_rows: int
) -> Plan[LongColumns | None]:
    """Shorten each common column to a negligible share of the `usual` square.

    Sizes are geometric means, so that a few far rows make no column long. They take a sample of
    their own, and so are measured only if some column could fill a row by itself.
    """
    shares = statistics.stored_shares()
    if not (np.sqrt(shares) * statistics.max_abs(0.0) > np.sqrt(usual)).any():
        return None
    sample = sample_of(n_rows)
    logs, counts = yield Pass(LogSizesOf(len(shares)), "column statistics", sample)
    squares = np.exp(2 * logs / np.maximum(counts, 1)) * counts * sample.stride / n_rows
    columns = np.flatnonzero((shares > NEGLIGIBLE) & (squares > NEGLIGIBLE * usual))
    return LongColumns(columns, squares, NEGLIGIBLE * usual) if len(columns) else None
