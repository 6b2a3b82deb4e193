"""Each column's centre and step size, from the rows that an online learner has seen.

A column's step is 1 / (alpha t + start), where the start follows its variance and grows as sqrt(t).
Columns that most rows have are centred too, so years and prices need no scaling, and a sparse row
still costs about its non-zeros. A weight shrinks if its column turns out far larger than it seemed.
Rows like documents (wide, sparse, and of one scale) share one step, which is faster.

Rows are counted off in stages that double in length. A sample of one stage sets the steps of the
next, so they depend on the order of the rows alone, and the loop keeps no statistics.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stream_clf.engine.row_orders import Sample
from stream_clf.kernels.compiler import kernel
from stream_clf.kernels.online import LARGEST, Steps
from stream_clf.kernels.rows import Array, column, span, value
from stream_clf.kernels.scattered import Scattered, Table, visit
from stream_clf.solvers.thresholds import DISPARITY, SIGNIFICANT

# The order of these numbers, and of those of `Columns`, is part of the model format.
TOTALS = np.dtype(
    [
        (name, np.float64)
        for name in (
            "rows",  # that had weight
            "origin",  # the row from which stages are counted
            "alpha",  # when the steps were set
            "intercept",  # its step
            "sampled",  # rows, since the steps were set
            "count",  # of sampled non-zeros, while columns share a step
            "squares",
            "logs",
        )
    ]
)

NARROW = 4096  # wider rows may be words or hashes, which share a scale
_MOST_DENSITY = 0.1  # of such rows
_LONGEST_STAGE = 2**18
_SAMPLE_ROWS = 1024  # of a stage, which tell the columns' scales
_SHARED_SAMPLE_ROWS = 64  # of a stage, while columns share a step
_FIRST_STEP = 25.0  # over the mean |x|^2, in the units of the steps


class Columns(NamedTuple):
    """The last four describe the sample: its rows, and its non-zero values less their `means`.

    `means` and `deviations` are those of the non-zero values of the sample before.
    """

    starts: Array
    centres: Array
    means: Array
    deviations: Array
    rows: Array
    counts: Array
    sums: Array
    squares: Array


def blank_columns(n_features: int) -> Array:
    return np.zeros((len(Columns._fields), n_features))


def bytes_for_steps(n_features: int, n_problems: int) -> int:
    """The columns' numbers of two learners, and the scratch space for setting the steps anew."""
    return 8 * n_features * (3 * len(Columns._fields) + 2 * n_problems)


@dataclass(frozen=True)
class ColumnSteps:
    """A view of a learner's arrays. Those of `columns` are empty while they share one step."""

    numbers: Array
    columns: Columns

    @functools.cached_property
    def totals(self) -> Any:
        return self.numbers.view(TOTALS)[0]

    @property
    def shared(self) -> bool:
        return not self.columns.starts.size

    def divisors(self, time: Array | float) -> Array:
        """v / w at this time, or at each problem's."""
        divisors: Array = self.totals["alpha"] * time + self.columns.starts[:, None]
        return divisors

    def stage(self) -> tuple[int, int]:
        """The length of the current stage, and how many of its rows are past."""
        rows = int(self.totals["rows"] - self.totals["origin"])
        least = _SHARED_SAMPLE_ROWS if self.shared else 1
        length = min(2 ** (max(rows, least).bit_length() - 1), _LONGEST_STAGE)
        return length, rows % length

    def picks(self, n_rows: int) -> Array:
        """Which of the next rows of this stage to observe."""
        length, past = self.stage()
        wanted = _SHARED_SAMPLE_ROWS if self.shared else _SAMPLE_ROWS
        return Sample(max(length // wanted, 1)).picks(past, n_rows)

    def observe(self, rows: Scattered) -> None:
        """Add rows to the sample."""
        self.totals["sampled"] += rows.shape[0]
        _add_to_sample(rows.table, self.numbers.view(TOTALS), self.columns)

    def can_share(self, width: int) -> bool:
        """Whether the rows are like documents: wide, sparse and of one scale."""
        totals = self.totals
        count = max(totals["count"], 1.0)
        sparse = totals["count"] <= _MOST_DENSITY * width * totals["sampled"]
        alike = totals["squares"] / count <= DISPARITY * np.exp(totals["logs"] / count)
        return bool(width > NARROW and sparse and alike)

    def update(self, alpha: float, centred: bool, share: float) -> None:
        """Set the steps from the sample, and begin another. A problem has `share` of the rows."""
        totals, columns = self.totals, self.columns
        columns.rows[:] += totals["sampled"]
        mean, count = columns.means, columns.counts
        divisors = np.maximum(count, 1)
        shifts, squares = columns.sums / divisors, columns.squares / divisors
        mean += shifts
        variances = squares - shifts**2
        variances *= variances > 1e-9 * squares + (1e-14 * mean) ** 2  # less is only rounding
        # A count has the standard error sqrt(count). Too few values are kept for the next stage.
        seen, known = count > 0, count >= SIGNIFICANT**2
        columns.deviations[seen] = np.sqrt(np.where(variances, variances, mean**2)[seen])

        # A sparse row can afford to have those columns centred that most rows have anyway.
        frequency = np.maximum(count, 0.5) / columns.rows
        common = centred & (frequency > 0.5) & known
        squares = columns.deviations**2 + mean**2 * (1 - frequency * common)
        # For a column not seen yet, too short a step does less harm than too long a one.
        unseen = squares == 0
        rare = squares[~unseen & ~common]
        squares[unseen] = np.quantile(rare, 0.9) if len(rare) else 1.0

        # As in AdaGrad, a step falls with the root of how often its column has a value.
        size = np.sqrt(frequency[seen]).sum() + 1
        slowing = np.sqrt(1 + share * totals["rows"] / size)
        start = size * slowing / (share * _FIRST_STEP)
        columns.starts[:] = start * squares * np.sqrt(frequency)
        columns.centres[:] = mean * frequency * common
        columns.sums[:], columns.squares[:] = 0.0, count * variances
        columns.rows[known] = columns.counts[known] = columns.squares[known] = 0.0
        totals["alpha"], totals["intercept"], totals["sampled"] = alpha, 1 / start, 0.0

    def advance(self, n_rows: float, n_seen: int) -> None:
        """Let the time of `n_rows` pass. Stages count only the rows that this learner has seen."""
        self.totals["rows"] += n_rows
        self.totals["origin"] += n_rows - n_seen

    def for_kernel(self, weights: Array, repeats: int) -> Steps:
        """The steps for the next rows, which have these weights."""
        times = self.totals["rows"] + repeats * np.cumsum(weights > 0)
        centres = self.columns.centres
        centred = np.append(np.flatnonzero(centres), len(centres)).astype(np.uint64)
        return Steps(self.columns.starts, centres, centred, self.totals["intercept"], times)


@kernel
def _add_to_sample(table: Table, totals: Array, columns: Columns) -> None:
    """The values are added in order, so chunks change no bit.

    No value of a sample of n lies over sqrt(n) deviations from its mean (Samuelson's inequality).
    New values are clipped there.
    """
    for i in range(len(table.order)):
        row = visit(table, i)
        start, stop = span(row, 0)
        for k in range(start, stop):
            x, j = min(max(value(row, 0, k), -LARGEST), LARGEST), column(row, k)
            if x != 0.0 and len(columns.means):
                x, limit = x - columns.means[j], math.sqrt(_SAMPLE_ROWS) * columns.deviations[j]
                x = min(max(x, -limit), limit) if limit else x
                columns.counts[j] += 1.0
                columns.sums[j] += x
                columns.squares[j] += x * x
            elif x != 0.0:
                totals[0].count += 1.0
                totals[0].squares += x * x
                totals[0].logs += 2.0 * math.log(abs(x))
