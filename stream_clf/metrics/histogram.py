"""Summaries that count scores into bins: first without knowing their range, then more finely.

A score's bin is given by the leading bits of its float64. Only occupied bins are kept, and as
few low bits are dropped as keep their number within the capacity. That number of bits depends on
the set of scores alone, so the bins are the same for any chunking and any order of merges.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stream_clf.kernels.counting import (
    HIGH,
    LOW,
    NEGATIVE,
    POSITIVE,
    count_between,
    hash_scores,
    interleave_bins,
    pack_bins,
    pool_bins,
)
from stream_clf.kernels.rows import Array
from stream_clf.metrics.inputs import Scale, read_only

SUMMARIES_IN_BUDGET = 5  # running, waiting to be merged, and the result of a merge
MOST_BINS = 2**18
_MOST_BINS_OF_MANY = 2**17  # for each of several columns
FEWEST_BINS = 2**8
_GROWTH = 4  # of a table that has filled up; each step costs a sort of the bins
BYTES_PER_BIN = 96  # 32 in the sorted list, and 64 in the half-empty hash table


def capacity_within(room: int, n_columns: int, n_rows: int) -> int:
    """The most bins that each of several histograms can have in `room` bytes."""
    capacity = MOST_BINS if n_columns == 1 else _MOST_BINS_OF_MANY
    while capacity > FEWEST_BINS and histogram_bytes(capacity, n_columns, n_rows) > room:
        capacity //= 2
    return capacity


def histogram_bytes(capacity: int, n_columns: int, n_rows: int) -> int:
    """Includes the scratch space of a merge, which one column at a time needs."""
    return (n_columns + 1) * BYTES_PER_BIN * min(capacity, 2 * _GROWTH * n_rows)


class ScoreHistogram:
    """At most `capacity` bins, a power of two, of scores that have been checked.

    Probabilities above one half are binned by their distance to 1. That spaces the bins evenly in
    the logit, and unlike a computed logit it never rounds two scores into one.
    """

    def __init__(self, scale: Scale = "margin", capacity: int = MOST_BINS) -> None:
        self._reflect_at = 0.5 if scale == "probability" else math.inf
        self._capacity = capacity
        self._shift = 0
        self._sorted: Array = np.empty((0, 4))
        self._table: Array | None = None  # what was added since `_sorted` was made
        self._room = 0

    def add(self, scores: Array, positive: Array, weights: Array | None) -> None:
        rows = read_only(scores), read_only(positive, bool), read_only(weights)
        while n_rows := len(rows[0]):
            if self._table is None:
                wanted = n_rows + _GROWTH * len(self._sorted)
                self._room = min(self._capacity, 1 << wanted.bit_length())
                self._table = np.zeros((2 * self._room, 4))
            done, self._room = hash_scores(
                *rows, self._shift, self._reflect_at, self._table, self._room
            )
            if done < n_rows:
                self._flush()
            rows = rows[0][done:], rows[1][done:], rows[2][done:]

    def merge(self, other: Self) -> "ScoreHistogram":
        merged = ScoreHistogram(capacity=min(self._capacity, other._capacity))
        merged._sorted, more = self.bins(), other.bins()
        merged._reflect_at, merged._shift = self._reflect_at, max(self._shift, other._shift)
        merged._merge_bins(more)
        return merged

    def bins(self) -> Array:
        """The occupied bins, from the lowest scores to the highest."""
        self._flush()
        return self._sorted

    def __getstate__(self) -> dict[str, Any]:
        self._flush()
        return vars(self)

    def _flush(self) -> None:
        if self._table is not None:
            recent = self._table[: pack_bins(self._table)]
            recent = recent.take(recent[:, LOW].argsort(), axis=0)
            self._table = None
            self._merge_bins(recent)

    def _merge_bins(self, more: Array) -> None:
        bins = np.empty((len(self._sorted) + len(more), 4))
        changes = np.empty(len(bins), np.uint64)
        interleave_bins(read_only(self._sorted), read_only(more), self._reflect_at, bins, changes)
        if (excess := len(bins) - self._capacity) > 0:
            # The `excess` closest pairs of neighbours must fall together.
            widest = int(np.partition(changes, excess - 1)[excess - 1])
            self._shift = max(self._shift, widest.bit_length())
        self._sorted = bins[: pool_bins(bins, changes, self._shift)].copy()


@dataclass(frozen=True)
class FixedHistogram:
    """Bins that begin at given scores, for reading the same scores again."""

    starts: Array
    table: Array

    @classmethod
    def empty(cls, starts: Array) -> "FixedHistogram":
        return cls(starts, np.tile([np.inf, -np.inf, 0.0, 0.0], (len(starts), 1)))

    def add(self, scores: Array, positive: Array, weights: Array | None) -> None:
        rows = read_only(scores), read_only(positive, bool), read_only(weights)
        count_between(*rows, read_only(self.starts), self.table, np.empty(64, np.uint64))

    def merge(self, other: "FixedHistogram") -> "FixedHistogram":
        table = np.maximum(self.table, other.table)
        table[:, LOW] = np.minimum(self.table[:, LOW], other.table[:, LOW])
        table[:, NEGATIVE:] = self.table[:, NEGATIVE:] + other.table[:, NEGATIVE:]
        return FixedHistogram(self.starts, table)

    def bins(self) -> Array:
        occupied: Array = self.table[self.table[:, LOW] <= self.table[:, HIGH]]
        return occupied


def split_starts(bins: Array, uncertainty: Array, n_cuts: int) -> Array:
    """The starts of the bins, and about `n_cuts` more inside those that leave the AUC uncertain.

    Cutting a bin into k pieces divides its uncertainty by about k, so the total is least with k in
    proportion to the root of the uncertainty.
    """
    roots = np.sqrt(uncertainty)
    pieces = 1 + (n_cuts * roots / roots.sum()).astype(np.int64)
    parent = np.repeat(np.arange(len(bins)), pieces)
    piece = np.arange(len(parent)) - (pieces.cumsum() - pieces)[parent]
    # The scores of a bin have one sign, so their bits are in order too, even at infinity.
    low, high = bins[parent, LOW].view(np.int64), bins[parent, HIGH].view(np.int64)
    steps = np.round((high - low) * (piece / pieces[parent])).astype(np.int64)
    return np.unique((low + steps).view(np.float64))


def pool_negatives(bins: Array) -> Array:
    """Join neighbours that hold no positive row. The AUC and the average precision stay."""
    has_positives = bins[:, POSITIVE] > 0
    first = np.flatnonzero(np.append(True, has_positives[1:] | has_positives[:-1]))
    highs = np.maximum.reduceat(bins[:, HIGH], first)
    return np.column_stack([bins[first, LOW], highs, np.add.reduceat(bins[:, NEGATIVE:], first)])
