"""Growing one tree on a sample, best leaf first, from histograms of one-byte bins.

Each row has a cell: `len(half)` first derivatives g of its loss, and as many second ones h. A cell
is added to a histogram as one vector. A leaf is worth sum(G^2 / (H + l2)) over its sums G and H.
Only the smaller side of a split is counted, as the larger one is the parent less that.
"""

from typing import NamedTuple

import numpy as np

from stream_clf.kernels.addresses import address, prefetch
from stream_clf.kernels.compiler import helper, kernel
from stream_clf.kernels.forest import COLUMN, CUT, PARENT, SHIFT, slopes
from stream_clf.kernels.rows import Array
from stream_clf.kernels.vectors import STACK, read_run, total, write_run

# The fields of a leaf in `Growth.places`: its best split, its rows in `order`, and its histogram.
FIRST, STOP, SLOT, N_PLACES = range(4, 8)
# And in `Growth.numbers`: that split's gain and values, and the bounds that keep a tree monotone.
GAIN, LEFT, RIGHT, LOW, HIGH, N_NUMBERS = range(6)
_AHEAD = 16  # rows on their way from memory


def cell_width(n_scores: int) -> int:
    """A cell is at most a cache line. Further classes share its places."""
    return min(2 << (n_scores - 1).bit_length(), STACK)


class Growth(NamedTuple):
    """What a tree grows from, and the space that it grows in.

    Attributes
    ----------
    columns, starts, directions
        The columns that it may split; where the bins of each begin in a histogram; and 1 or -1 if
        the score may only rise or fall with it.
    l2, least
        The penalty on a leaf's value, and the least sum of h in a leaf.
    """

    rows: Array
    cells: Array
    half: tuple[int, ...]
    columns: Array
    starts: Array
    directions: Array
    l2: float
    least: float
    order: Array
    spare: Array
    histograms: Array
    places: Array
    numbers: Array


@kernel
def fill_cells(
    p: Array, targets: Array, weights: Array, groups: Array, signs: Array, cells: Array
) -> float:
    """Class k adds to the place `groups[k]`. If classes share one, `signs` make it a projection.

    Returns the sum of all second derivatives.
    """
    half, h_all = np.uint64(cells.shape[1] // 2), 0.0
    for i in range(len(cells)):
        for j in range(cells.shape[1]):
            cells[i, j] = 0
        for k in range(len(p)):
            g, h = slopes(p, targets, k, i)
            cells[i, groups[k]] += weights[i] * signs[k] * g
            cells[i, half + groups[k]] += weights[i] * h
            h_all += weights[i] * h
    return h_all


@kernel
def grow_tree(growth: Growth, splits: Array, leaves: Array) -> int:
    """Fill `splits`, and `leaves` with the leaf of each row. Returns the number of splits."""
    places, numbers, order = growth.places, growth.numbers, growth.order
    for i in range(len(order)):
        order[i] = i
    places[0, FIRST], places[0, STOP], places[0, SLOT] = 0, len(order), 0
    numbers[0, LOW], numbers[0, HIGH] = -np.inf, np.inf
    _count(growth, 0)
    _find_split(growth, 0)
    n_splits = 0
    while n_splits < len(splits):
        old, new = 0, n_splits + 1
        for leaf in range(1, new):
            old = leaf if numbers[leaf, GAIN] > numbers[old, GAIN] else old
        if numbers[old, GAIN] <= 0:
            break
        split, best = splits[n_splits], places[old]
        split[PARENT], split[COLUMN] = old, growth.columns[best[COLUMN]]
        split[CUT], split[SHIFT] = best[CUT], best[SHIFT]
        _divide_rows(growth, split, new)
        _divide_bounds(growth, old, new)
        n_splits += 1
        if n_splits < len(splits):
            _divide_histogram(growth, old, new)
            for leaf in (old, new):
                _find_split(growth, leaf)
    for leaf in range(n_splits + 1):
        for n in range(places[leaf, FIRST], places[leaf, STOP]):
            leaves[order[n]] = leaf
    return n_splits


@helper
def _count(growth: Growth, leaf: int) -> None:
    rows, cells, columns, starts = growth.rows, growth.cells, growth.columns, growth.starts
    whole, histogram = growth.half + growth.half, growth.histograms[growth.places[leaf, SLOT]]
    own = growth.order[growth.places[leaf, FIRST] : growth.places[leaf, STOP]]
    for j in range(len(histogram)):
        histogram[j] = 0
    for n in range(len(own)):
        coming = np.uint64(own[np.uint64(min(n + _AHEAD, len(own) - 1))])
        prefetch(address(rows, coming, 0), rows.shape[1])
        prefetch(address(cells, coming, 0), 1)
        row, cell = rows[own[n]], read_run(cells, own[n], whole)
        for c in range(len(columns)):
            at = starts[c] + row[columns[c]]
            write_run(histogram, at, whole, read_run(histogram, at, whole) + cell)


@helper
def _divide_rows(growth: Growth, split: Array, new: int) -> None:
    """Each side keeps its order, so that its rows are read from first to last."""
    places, old, rows, spare = growth.places, split[PARENT], growth.rows, growth.spare
    own = growth.order[places[old, FIRST] : places[old, STOP]]
    column, cut, shift = np.uint64(split[COLUMN]), np.uint8(split[CUT]), np.uint8(split[SHIFT])
    n_stay = n_move = np.uint64(0)
    for n in range(len(own)):
        i = own[n]
        moves = np.uint64(np.uint8(rows[i, column] - shift) > cut)
        own[n_stay], spare[n_move] = i, i
        n_stay, n_move = n_stay + np.uint64(1) - moves, n_move + moves
    for n in range(np.int64(n_move)):
        own[n_stay + np.uint64(n)] = spare[n]
    places[new, STOP] = places[old, STOP]
    places[new, FIRST] = places[old, STOP] = places[old, FIRST] + np.int64(n_stay)


@helper
def _divide_bounds(growth: Growth, old: int, new: int) -> None:
    """On a monotone column, the two sides stay on their own sides of the value between them."""
    numbers, direction = growth.numbers, growth.directions[growth.places[old, COLUMN]]
    low, high = numbers[old, LOW], numbers[old, HIGH]
    numbers[new, LOW], numbers[new, HIGH] = low, high
    if direction:
        lower, upper = (old, new) if direction > 0 else (new, old)
        middle = min(max((numbers[old, LEFT] + numbers[old, RIGHT]) / 2, low), high)
        numbers[lower, HIGH] = numbers[upper, LOW] = middle


@helper
def _divide_histogram(growth: Growth, old: int, new: int) -> None:
    places = growth.places
    fewer_move = places[new, STOP] - places[new, FIRST] < places[old, STOP] - places[old, FIRST]
    small, large = (new, old) if fewer_move else (old, new)
    places[large, SLOT], places[small, SLOT] = places[old, SLOT], new
    _count(growth, small)
    rest, part = growth.histograms[places[large, SLOT]], growth.histograms[new]
    for j in range(len(rest)):
        rest[j] -= part[j]


@helper
def _find_split(growth: Growth, leaf: int) -> None:
    histogram, half = growth.histograms[growth.places[leaf, SLOT]], growth.half
    place, number, starts = growth.places[leaf], growth.numbers[leaf], growth.starts
    l2, least = growth.l2, growth.least
    g_all = h_all = zero = read_run(histogram, 0, half) * 0.0
    for b in range(np.int64(starts[1])):
        g_all = g_all + read_run(histogram, 2 * b, half)
        h_all = h_all + read_run(histogram, 2 * b + 1, half)
    unsplit = best = total(g_all * g_all / (h_all + l2))
    for c in range(len(growth.columns) if total(h_all) >= 2 * least else 0):
        first, stop = np.int64(starts[c]), np.int64(starts[c + 1])
        has_missing = total(read_run(histogram, 2 * first + 1, half)) > least / 1000
        for shift in range(1 + has_missing):
            g = h = zero
            for b in range(first + shift, stop - 1 + shift):
                g = g + read_run(histogram, 2 * b, half)
                h = h + read_run(histogram, 2 * b + 1, half)
                g_rest, below, above = g_all - g, h + l2, h_all - h + l2
                worth = total((g * g * above + g_rest * g_rest * below) / (below * above))
                if worth <= best or min(total(h), total(h_all - h)) < least:
                    continue
                left, right = -total(g / below), -total(g_rest / above)
                if growth.directions[c] * (right - left) < 0:
                    continue
                # If no value is missing here, one that comes later goes with most rows.
                moved = shift or (not has_missing and b > first and total(above - below) > 0)
                place[COLUMN], place[CUT], place[SHIFT] = c, b - first - (moved > 0), moved > 0
                best, number[LEFT], number[RIGHT] = worth, left, right
    number[GAIN] = best - unsplit


@kernel
def sum_by_leaf(p: Array, targets: Array, weights: Array, leaves: Array, sums: Array) -> None:
    """Add each row's g, h and weight to `sums[k, leaf]`, for each score k."""
    for k in range(len(p)):
        own = sums[k]
        for i in range(len(leaves)):
            g, h = slopes(p, targets, k, i)
            own[leaves[i], 0] += weights[i] * g
            own[leaves[i], 1] += weights[i] * h
            own[leaves[i], 2] += weights[i]


@kernel
def add_leaf_values(leaves: Array, values: Array, scores: Array) -> None:
    for k in range(len(scores)):
        own, table = scores[k], values[k]
        for i in range(len(leaves)):
            own[i] += table[leaves[i]]
