"""Rows that are copies of others, as after oversampling or a file that was added twice.

A copy is no further evidence, and across a hold-out it shows a row's own label. But equal rows of a
few coarse columns are separate observations. Here `values` has a row for each column.
"""

import numpy as np

from stream_clf.kernels.rows import Array
from stream_clf.solvers.thresholds import NEGLIGIBLE
from stream_clf.stats.moments import ratio


def hash_rows(values: Array) -> Array:
    """A number that equal rows share. Adding 0 makes -0 the same as 0."""
    hashes = np.zeros(values.shape[1], np.int64)
    for column in values:
        bits = (column + 0.0).view(np.int64)
        hashes = (hashes ^ bits ^ (bits >> 32)) * 0x2545F4914F6CDD1D
        hashes ^= hashes >> 29
    return hashes & (2**62 - 1)


def find_originals(values: Array, hashes: Array, targets: Array) -> Array:
    """For each row, the position of the row that it copies, or else its own."""
    positions = np.arange(len(targets))
    _, firsts, cases, repeats = np.unique(hashes, True, True, True)
    labels = targets[firsts]
    usual = np.exp(ratio(np.bincount(labels, np.log(repeats)), np.bincount(labels)))
    # What comes far more often than is usual in its class is a common case.
    copied = (repeats > 1) & (NEGLIGIBLE * repeats <= usual[labels])
    if not copied.any():
        return positions
    copied[copied] = _expected_repeats(values, firsts, firsts[copied]) < NEGLIGIBLE
    # Rows that are equal by chance would often differ in their labels.
    mixed = np.bincount(cases, targets != labels[cases]) > 0
    if np.sum(copied & mixed) > NEGLIGIBLE * copied.sum():
        return positions
    return np.where((copied & ~mixed)[cases], firsts[cases], positions)


def lists_counts(hashes: Array, targets: Array, weights: Array) -> bool:
    """A table of counts lists a case once for each label. Of drawn rows, at most half are so."""
    cases = np.unique(hashes, return_inverse=True)[1]
    n_classes = targets.max() + 1
    outcomes, repeats = np.unique(cases * n_classes + targets, return_counts=True)
    owners = outcomes // n_classes
    n_rows, n_labels = np.bincount(cases), np.bincount(owners)
    even = (n_labels > 1) & (np.bincount(owners, repeats**2) * n_labels == n_rows**2)
    is_usual = even.sum() > 0.75 * (n_rows > 1).sum()  # midway between the two
    return bool(is_usual and weights @ even[cases] > NEGLIGIBLE * weights.sum())


def _expected_repeats(values: Array, distinct: Array, wanted: Array) -> Array:
    """How often each wanted row would be among the distinct ones, were the columns independent."""
    expected = np.full(len(wanted), float(len(distinct)))
    for column in values:
        ranked, own = np.sort(column[distinct]), column[wanted]
        n_equal = ranked.searchsorted(own, "right") - ranked.searchsorted(own)
        expected *= n_equal / len(distinct)
    return expected
