"""The loops of the additive model. A row is a cell and a fraction on each axis, never expanded.

An axis has cell 0 for what is missing, and then one for each knot or level. A number lies between
its cell and the next. A term is a table over two axes, of which a curve's second has a single cell.
All tables lie in one vector, and a row touches at most four entries of each.
"""

import inspect
from typing import NamedTuple

import numpy as np

from stream_clf.kernels.compiler import exact_kernel, helper, kernel
from stream_clf.kernels.rows import Array, Rows, column, count, span, value

NUMBER, MISSING = -1, -2  # the roles of features that are not levels
_ONE = np.uint64(1)


class Located(NamedTuple):
    """Arrays with a row for each axis, and a column for each row of data."""

    cells: Array
    fractions: Array

    def take(self, picks: Array) -> "Located":
        return Located(self.cells.take(picks, axis=1), self.fractions.take(picks, axis=1))


# A row of `terms`. A step leads from a cell to the next, and is 0 on an axis of levels.
FIRST, SECOND, START, STRIDE, FIRST_STEP, SECOND_STEP = range(6)


@exact_kernel
def input_values(rows: Rows, owners: Array, roles: Array, out: Array) -> None:
    """Set `out[owners[j], i]` to feature j's number, to its level, or to NaN if it marks a gap."""
    for i in range(count(rows)):
        for k in range(*span(rows, i)):
            x, j = value(rows, i, k), column(rows, k)
            if x != 0.0:
                out[owners[j], i] = (
                    x if roles[j] == NUMBER else np.nan if roles[j] == MISSING else roles[j]
                )


@exact_kernel
def locate(values: Array, knots: Array, levels: bool, cells: Array, fractions: Array) -> None:
    """Beyond the outer knots a number stays at them. A level that is no knot is in cell 0."""
    last = len(knots) - 1
    for i in range(len(values)):
        x, low, size = values[i], np.uint64(0), np.uint64(len(knots) - (not levels))
        while size > _ONE:
            half = size >> _ONE
            low, size = low + half * np.uint64(knots[low + half] <= x), size - half
        cells[i], fractions[i] = 0, 0.0
        if last >= 0 and levels:
            cells[i] = (low + _ONE) * np.uint64(knots[low] == x)
        elif last >= 1 and x == x:
            left, right = knots[low] / 2, knots[low + _ONE] / 2  # halves cannot overflow
            cells[i], fractions[i] = low + _ONE, min(max((x / 2 - left) / (right - left), 0.0), 1.0)


@helper
def _unpacked(term: Array) -> tuple[np.uint64, ...]:
    first, second, start = term[FIRST], term[SECOND], term[START]
    return first, second, start, term[STRIDE], term[FIRST_STEP], term[SECOND_STEP]


@helper
def _spread(
    out: Array, at: np.uint64, down: np.uint64, right: np.uint64, f: float, g: float, x: float
) -> None:
    """Add x to the corners of a cell, by their nearness."""
    if down and right:
        near, far = x - x * f, x * f
        out[at] += near - near * g
        out[at + right] += near * g
        out[at + down] += far - far * g
        out[at + down + right] += far * g
    elif down or right:
        far = x * (f + g)  # the other is 0
        out[at] += x - far
        out[at + down + right] += far
    else:
        out[at] += x


@exact_kernel
def add_effects(rows: Located, terms: Array, tables: Array, scores: Array) -> None:
    """scores += the terms' values at each row"""
    cells, fractions = rows
    for t in range(len(terms)):
        a, b, start, stride, down, right = _unpacked(terms[t])
        for i in range(np.uint64(len(scores))):
            at = start + np.uint64(cells[a, i]) * stride + np.uint64(cells[b, i])
            f, g = np.float64(fractions[a, i]), np.float64(fractions[b, i])
            near = tables[at] + g * (tables[at + right] - tables[at])
            far = tables[at + down] + g * (tables[at + down + right] - tables[at + down])
            scores[i] += near + f * (far - near)


# The same loops, for use within a kernel.
_input_values, _locate, _add_effects = (
    helper(inspect.unwrap(loop)) for loop in (input_values, locate, add_effects)
)


@exact_kernel
def add_scores(
    rows: Rows,
    features: Array,
    axes: Array,
    knots: Array,
    terms: Array,
    tables: Array,
    cells: Array,
    work: Array,
) -> None:
    """From features to scores in one call, since calls take far longer than a few rows do.

    `features` holds the owners and the roles. An axis is its input, the start and the end of its
    knots, and whether they are levels. `work` has a row for each score, then one of fractions
    for each row of `cells`, and then the blanks of each input.
    """
    first, last = len(tables), len(tables) + len(cells)
    fractions, values = work[first:last], work[last:]
    _input_values(rows, features[0], features[1], values)
    for a in range(len(axes)):
        own = knots[axes[a, 1] : axes[a, 2]]
        _locate(values[axes[a, 0]], own, axes[a, 3] != 0, cells[a], fractions[a])
    for k in range(first):
        _add_effects(Located(cells, fractions), terms, tables[k], work[k])


@exact_kernel
def add_to_tables(rows: Located, terms: Array, weights: Array, tables: Array) -> None:
    """The transpose of `add_effects`."""
    cells, fractions = rows
    for t in range(len(terms)):
        a, b, start, stride, down, right = _unpacked(terms[t])
        for i in range(np.uint64(len(weights))):
            at = start + np.uint64(cells[a, i]) * stride + np.uint64(cells[b, i])
            f, g = np.float64(fractions[a, i]), np.float64(fractions[b, i])
            _spread(tables, at, down, right, f, g, weights[i])


@kernel
def expand_rows(
    rows: Located, first: int, term: Array, functions: Array, scales: Array, left: int, out: Array
) -> None:
    """From column `left` of `out`, write a term's functions at the rows from `first`, scaled."""
    cells, fractions = rows
    a, b, _, stride, down, right = _unpacked(term)
    for n in range(len(scales)):
        i = np.uint64(first + n)
        at = np.uint64(cells[a, i]) * stride + np.uint64(cells[b, i])
        far, g = scales[n] * fractions[a, i], fractions[b, i]
        near = scales[n] - far
        for j in range(np.uint64(functions.shape[1])):
            out[n, np.uint64(left) + j] = near * (
                (1 - g) * functions[at, j] + g * functions[at + right, j]
            ) + far * ((1 - g) * functions[at + down, j] + g * functions[at + down + right, j])


@exact_kernel
def add_products(
    rows: Located, own: Array, other: Array, weights: Array, width: int, out: Array
) -> None:
    """Sum the products of two terms' entries. `out` has `width` for each of the first's."""
    cells, fractions = rows
    a, b, _, stride, down, right = _unpacked(own)
    c, d, _, other_stride, other_down, other_right = _unpacked(other)
    size = np.uint64(width)
    down, right = down * size, right * size
    for i in range(np.uint64(len(weights))):
        at = (np.uint64(cells[a, i]) * stride + np.uint64(cells[b, i])) * size
        at += np.uint64(cells[c, i]) * other_stride + np.uint64(cells[d, i])
        f, g = np.float64(fractions[a, i]), np.float64(fractions[b, i])
        p, q = np.float64(fractions[c, i]), np.float64(fractions[d, i])
        near, far = weights[i] - weights[i] * f, weights[i] * f
        _spread(out, at, other_down, other_right, p, q, near - near * g)
        if right:
            _spread(out, at + right, other_down, other_right, p, q, near * g)
        if down:
            _spread(out, at + down, other_down, other_right, p, q, far - far * g)
        if down and right:
            _spread(out, at + down + right, other_down, other_right, p, q, far * g)
