"""Counting scores into bins, and decisions into a confusion matrix.

A bin is a row of four floats: its lowest score, its highest score, and the weights of its negative
and positive rows. Scores share a bin when their keys agree above the lowest `shift` bits.
Empty `weights` stand for all ones.
"""

import numpy as np

from stream_clf.kernels.addresses import prefetch
from stream_clf.kernels.compiler import exact_kernel, helper
from stream_clf.kernels.rows import Array

LOW, HIGH, NEGATIVE, POSITIVE = range(4)
_FIBONACCI_HASH = np.uint64(0x9E3779B97F4A7C15)  # 2^64 / phi spreads runs of keys evenly
_AHEAD = 48  # rows whose slots are on their way from memory


@helper
def _key(score: float, reflect_at: float) -> np.uint64:
    """The bits of a score. Above `reflect_at`, those of its distance to 1, which is exact.

    The distance is negated, so that a probability of 1 has the key of -0.0, and not that of 0.
    """
    return np.float64(-(1.0 - score) if score > reflect_at else score).view(np.uint64)


@helper
def _is_empty(bins: Array, slot: np.uint64) -> bool:
    return bins[slot, NEGATIVE] + bins[slot, POSITIVE] == 0.0  # type: ignore[no-any-return]


@helper
def _add_to_bin(bins: Array, slot: np.uint64, score: float, positive: bool, weight: float) -> None:
    bins[slot, LOW] = min(bins[slot, LOW], score)
    bins[slot, HIGH] = max(bins[slot, HIGH], score)
    bins[slot, np.uint64(NEGATIVE + positive)] += weight


@exact_kernel
def hash_scores(
    scores: Array,
    positive: Array,
    weights: Array,
    shift: int,
    reflect_at: float,
    table: Array,
    room: int,
) -> tuple[int, int]:
    """Count scores into a hash table of bins, until one needs a new bin and `room` is used up.

    The table's length is a power of two. Returns the number of rows done and the room left.
    """
    drop, mask = np.uint64(shift), np.uint64(len(table) - 1)
    spare_bits = np.uint64(64 - round(np.log2(len(table))))
    for i in range(len(scores)):
        coming = _key(scores[np.uint64(min(i + _AHEAD, len(scores) - 1))], reflect_at) >> drop
        address = table[(coming * _FIBONACCI_HASH) >> spare_bits].ctypes.data
        prefetch(address, 64)  # the next slot too, in case that one is taken
        weight = weights[i] if len(weights) else 1.0
        if weight == 0.0:
            continue
        score = scores[i] + 0.0  # -0.0 becomes 0.0
        prefix = _key(score, reflect_at) >> drop
        slot = (prefix * _FIBONACCI_HASH) >> spare_bits
        while not _is_empty(table, slot) and _key(table[slot, LOW], reflect_at) >> drop != prefix:
            slot = (slot + np.uint64(1)) & mask
        if _is_empty(table, slot):
            if room == 0:
                return i, room
            room -= 1
            table[slot, LOW] = table[slot, HIGH] = score
        _add_to_bin(table, slot, score, positive[i], weight)
    return len(scores), room


@exact_kernel
def pack_bins(table: Array) -> int:
    """Move the occupied bins to the front, and return their number."""
    n = 0
    for slot in range(len(table)):
        occupied = not _is_empty(table, np.uint64(slot))
        for field in range(4):
            table[n, field] = table[slot, field]
        n += occupied
    return n


@exact_kernel
def interleave_bins(
    left: Array, right: Array, reflect_at: float, out: Array, changes: Array
) -> None:
    """Merge two sorted lists. `changes[n]` has the bits where key n differs from the one before."""
    i = j = 0
    previous = np.uint64(0)
    for n in range(len(out)):
        from_left = j == len(right) or (i < len(left) and left[i, LOW] <= right[j, LOW])
        for field in range(4):
            out[n, field] = left[i, field] if from_left else right[j, field]
        i += from_left
        j += not from_left
        key = _key(out[n, LOW], reflect_at)
        changes[n] = key ^ previous if n else ~np.uint64(0)
        previous = key


@exact_kernel
def pool_bins(bins: Array, changes: Array, shift: int) -> int:
    """Join neighbours whose keys agree above `shift`, in place. Returns how many bins remain."""
    last = -1
    for n in range(len(bins)):
        if changes[n] >> np.uint64(shift):
            last += 1
            for field in range(4):
                bins[last, field] = bins[n, field]
        else:
            bins[last, HIGH] = max(bins[last, HIGH], bins[n, HIGH])
            bins[last, NEGATIVE] += bins[n, NEGATIVE]
            bins[last, POSITIVE] += bins[n, POSITIVE]
    return last + 1


@exact_kernel
def count_between(
    scores: Array, positive: Array, weights: Array, starts: Array, bins: Array, slots: Array
) -> None:
    """Count each score into the last bin that starts at or below it, or else the first.

    As many searches as there are `slots` advance together, so that none waits for its last read.
    """
    for first in range(0, len(scores), len(slots)):
        some, span = scores[first : first + len(slots)], np.uint64(len(starts))
        for i in range(len(some)):
            slots[i] = 0
        while span > 1:
            half = span >> np.uint64(1)
            for i in range(len(some)):
                slots[i] += half * np.uint64(starts[slots[i] + half] <= some[i])
            span -= half
        for i in range(len(some)):
            weight = weights[first + i] if len(weights) else 1.0
            if weight != 0.0:
                _add_to_bin(bins, slots[i], some[i] + 0.0, positive[first + i], weight)


@exact_kernel
def count_classes_between(
    scores: Array, truth: Array, weights: Array, starts: Array, firsts: Array, bins: Array
) -> None:
    """`count_between` for each column k of `scores`, whose bins are `firsts[k]:firsts[k + 1]`."""
    for k in range(scores.shape[1]):
        for i in range(len(scores)):
            slot, span = np.uint64(firsts[k]), np.uint64(firsts[k + 1] - firsts[k])
            while span > 1:
                half = span >> np.uint64(1)
                slot += half * np.uint64(starts[slot + half] <= scores[i, k])
                span -= half
            if weights[i] != 0.0:
                _add_to_bin(bins, slot, scores[i, k] + 0.0, truth[i] == k, weights[i])


@exact_kernel
def count_pairs(truth: Array, decisions: Array, weights: Array, counts: Array) -> None:
    """counts[truth, decisions] += weights"""
    for i in range(len(truth)):
        counts[np.uint32(truth[i]), np.uint32(decisions[i])] += weights[i] if len(weights) else 1.0


@exact_kernel
def count_totals(truth: Array, decisions: Array, weights: Array, totals: Array) -> None:
    """The diagonal, the row sums and the column sums of what `count_pairs` would count."""
    for i in range(len(truth)):
        weight = weights[i] if len(weights) else 1.0
        totals[0, np.uint32(truth[i])] += weight * (truth[i] == decisions[i])
        totals[1, np.uint32(truth[i])] += weight
        totals[2, np.uint32(decisions[i])] += weight
