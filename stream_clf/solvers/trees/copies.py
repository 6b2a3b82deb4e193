"""Rows that are copies of others, as after oversampling or a file that was added twice.

A copy on the other side of a hold-out or a fold shows a row's own label to the trees.
"""

from collections.abc import Callable

import numpy as np

from stream_clf.chunk import Chunk, frozen, sliced_rows
from stream_clf.kernels.rows import Array, Rows

_LEAST_SHARE = 0.1  # of the rows that are copies, and of those that are not
_SELDOM = 0.01
_TILE_ROWS = 4096


def are_copied(values: Array, targets: Array) -> bool:
    """Whether many rows repeat others, labels included, where chance would seldom make two alike.

    Equal rows of a few coarse columns are separate observations, which a hold-out must share.
    """
    hashes, n_rows = _hash_rows(values), len(targets)
    n_distinct = np.count_nonzero(np.diff(np.sort(hashes))) + 1
    n_copies = n_rows - n_distinct
    if min(n_copies, n_distinct) < _LEAST_SHARE * n_rows:
        return False
    n_relabelled = len(np.unique(hashes + targets)) - n_distinct
    shares = (np.unique(column, return_counts=True)[1] / n_rows for column in values)
    n_alike_by_chance = n_rows * np.prod([share @ share for share in shares])
    return bool(n_relabelled <= _SELDOM * n_copies and n_alike_by_chance < _SELDOM)


def find_originals(values: Array) -> Array:
    """The position of the first of each set of equal rows."""
    return np.sort(np.unique(_hash_rows(values), return_index=True)[1])


def number_by_values(chunk: Chunk, values_of: Callable[[Rows], Array]) -> Chunk:
    """The chunk with one number for all copies of a row, which keeps them on one side."""
    starts = range(0, max(chunk.n_rows, 1), _TILE_ROWS)
    tiles = (frozen(sliced_rows(chunk.rows, start, start + _TILE_ROWS)) for start in starts)
    return chunk.numbered(0, np.concatenate([_hash_rows(values_of(rows)) for rows in tiles]))


def _hash_rows(values: Array) -> Array:
    """`values` has a row for each column. Adding 0 makes -0 the same as 0."""
    hashes = np.zeros(values.shape[1], np.int64)
    for column in values:
        bits = (column + 0.0).view(np.int64)
        hashes = (hashes ^ bits ^ (bits >> 32)) * 0x2545F4914F6CDD1D
        hashes ^= hashes >> 29
    return hashes & (2**62 - 1)
