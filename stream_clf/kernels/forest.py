"""Trees as lists of splits, and the loops over all rows that boosting needs.

Split s of a tree sends those rows of the leaf `PARENT` whose bin is above `CUT` to the new leaf
s + 1. Bin 0 holds what is missing; a `SHIFT` of 1 wraps it round to 255, above every cut. With bins
stored column by column, a split is then one loop over bytes, with no branch.

Scores and probabilities have a row for each class, or one row for two classes. The loops round
exactly as written, so a row's result does not depend on its place in a chunk.
"""

import numpy as np

from stream_clf.kernels.compiler import exact_kernel, helper
from stream_clf.kernels.rows import Array
from stream_clf.kernels.vectors import STACK, count_below, exp, get

PARENT, COLUMN, CUT, SHIFT = range(4)
MOST_LEAVES, MOST_CUTS = 256, 254  # the number of a leaf is one byte, and so is a bin
TILE_ROWS = 2048  # their leaves and the columns of a tree stay in the cache
_LARGEST_SCORE = 30.0  # beyond it a float32 probability is 0 or 1 for every purpose


@exact_kernel
def find_bins(values: Array, inputs: Array, cuts: Array, first: int, bins: Array) -> None:
    """bins[j, first + i] is 1 plus the number of `cuts[j]` below `values[inputs[j], i]`.

    NaN is in bin 0. `cuts[j]` has 16 rows of 16, filled up with infinity, and then a row with the
    last of each. So a search is two comparisons of vectors.
    """
    for column in range(len(inputs)):
        numbers, own, out = values[inputs[column]], cuts[column], bins[column, first:]
        lasts = get(own, STACK)
        for i in range(len(numbers)):
            x = numbers[i]
            row = count_below(lasts, x)
            out[i] = (STACK * row + count_below(get(own, row), x) + 1) * (x == x)


@helper
def _apply_split(bins: Array, first: int, split: Array, number: int, leaves: Array) -> None:
    parent, new = np.uint8(split[PARENT]), np.uint8(number + 1)
    cut, shift, column = np.uint8(split[CUT]), np.uint8(split[SHIFT]), bins[split[COLUMN], first:]
    for i in range(len(leaves)):
        moves = (leaves[i] == parent) & (np.uint8(column[i] - shift) > cut)
        leaves[i] = new if moves else leaves[i]


@exact_kernel
def add_trees(
    bins: Array, splits: Array, starts: Array, values: Array, scores: Array, tile: Array
) -> None:
    """Tree t has the splits `starts[t]:starts[t + 1]`, and its leaves begin at `starts[t] + t`."""
    for first in range(0, scores.shape[1], len(tile)):
        leaves = tile[: scores.shape[1] - first]
        for t in range(len(starts) - 1):
            for i in range(len(leaves)):
                leaves[i] = 0
            for s in range(starts[t], starts[t + 1]):
                _apply_split(bins, first, splits[s], s - starts[t], leaves)
            for k in range(len(scores)):
                own, table = scores[k, first:], values[k, starts[t] + t :]
                for i in range(len(leaves)):
                    own[i] += table[leaves[i]]


@exact_kernel
def add_path_changes(
    bins: Array, splits: Array, starts: Array, changes: Array, shares: Array, tile: Array
) -> None:
    """Add to `shares[column, i]` the `changes[s, side]` of each split s on row i's way."""
    for first in range(0, shares.shape[1], len(tile)):
        leaves = tile[: shares.shape[1] - first]
        for t in range(len(starts) - 1):
            for i in range(len(leaves)):
                leaves[i] = 0
            for s in range(starts[t], starts[t + 1]):
                _apply_split(bins, first, splits[s], s - starts[t], leaves)
                parent, new = np.uint8(splits[s, PARENT]), np.uint8(s - starts[t] + 1)
                own, stays, moves = shares[splits[s, COLUMN], first:], changes[s, 0], changes[s, 1]
                for i in range(len(leaves)):
                    own[i] += stays * (leaves[i] == parent) + moves * (leaves[i] == new)


@exact_kernel
def find_path_changes(
    splits: Array, starts: Array, means: Array, covers: Array, changes: Array
) -> None:
    """How the mean score changes on each side of each split.

    `means` and `covers` begin as the leaves' values and weights. Leaves are joined from the last
    split to the first, which leaves each tree's mean in the place of its first leaf.
    """
    for t in range(len(starts) - 1):
        for s in range(starts[t + 1] - 1, starts[t] - 1, -1):
            stays, moves = starts[t] + t + splits[s, PARENT], s + t + 1
            cover = covers[stays] + covers[moves]
            mean = means[stays] + (means[moves] - means[stays]) * covers[moves] / max(cover, 1e-30)
            changes[s, 0], changes[s, 1] = means[stays] - mean, means[moves] - mean
            means[stays], covers[stays] = mean, cover


@exact_kernel
def find_probabilities(scores: Array, p: Array, scratch: Array) -> None:
    """The sigmoid of one row of scores, or else their softmax. `scratch` has a number a row."""
    if len(scores) == 1:
        own, out = scores[0], p[0]
        for i in range(len(own)):
            out[i] = 1.0 / (1.0 + exp(min(-np.float64(own[i]), _LARGEST_SCORE)))
        return
    for i in range(len(scratch)):
        scratch[i] = scores[0, i]
    for k in range(1, len(scores)):
        for i in range(len(scratch)):
            scratch[i] = max(scratch[i], scores[k, i])
    for k in range(len(scores)):
        own, out = scores[k], p[k]
        for i in range(len(own)):
            out[i] = exp(max(np.float64(own[i] - scratch[i]), -_LARGEST_SCORE))
    for i in range(len(scratch)):
        scratch[i] = 0
    for k in range(len(p)):
        for i in range(len(scratch)):
            scratch[i] += p[k, i]
    for k in range(len(scores)):
        out = p[k]
        for i in range(len(out)):
            out[i] /= scratch[i]


@helper
def slopes(p: Array, targets: Array, k: int, i: int) -> tuple[np.float32, np.float32]:
    """The first and second derivatives of row i's log loss by its score k."""
    own = p[k, i]
    return own - np.float32(targets[i] == k + (len(p) == 1)), own * (np.float32(1) - own)


@exact_kernel
def find_worth(p: Array, targets: Array, weights: Array, worth: Array) -> None:
    """weight * sqrt(g^2 + h^2 / 4). Chances in this proportion give sums of the least variance."""
    for i in range(len(worth)):
        worth[i] = 0
    for k in range(len(p)):
        for i in range(len(worth)):
            g, h = slopes(p, targets, k, i)
            worth[i] += g * g + np.float32(0.25) * h * h
    for i in range(len(worth)):
        worth[i] = weights[i] * np.sqrt(worth[i])


@exact_kernel
def draw_rows(
    worth: Array, draws: Array, salt: int, scale: float, least: float, picks: Array, chances: Array
) -> int:
    """List the rows whose draw, hashed with `salt`, is below `scale * worth` or below `least`."""
    count = np.uint64(0)
    for i in range(len(worth)):
        mixed = (np.uint64(draws[i]) + np.uint64(salt)) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
        chance = min(max(scale * worth[i], least), 1.0)
        picks[count], chances[count] = i, chance
        count += np.uint64((np.int64(mixed >> np.uint64(32)) < chance * 2**32) & (worth[i] > 0))
    return int(count)


@exact_kernel
def gather_rows(bins: Array, picks: Array, rows: Array) -> None:
    """rows = bins[:, picks].T, in tiles that stay in the cache."""
    for first in range(0, len(picks), 256):
        some, out = picks[first : first + 256], rows[first:]
        for c in range(len(bins)):
            column = bins[c]
            for i in range(len(some)):
                out[i, c] = column[some[i]]
