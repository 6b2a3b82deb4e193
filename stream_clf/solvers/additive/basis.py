"""The functions that a term's table is a sum of, and the prior variances of their coefficients.

A curve is a straight line plus cosines over its knots. Cosines are the eigenvectors of every
penalty on differences, so the prior is diagonal: the variance of order k is a mixture of 1 / k^4
(smooth), 1 / k^2 (rough) and 1 (spikes). A surface has products of two such bases, each centred, so
that it holds only what the curves cannot.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_clf.kernels.rows import Array
from stream_clf.solvers.additive.tables import Axis
from stream_clf.stats.moments import ratio

PAIR_KNOTS = 12  # on each axis of a surface; those of a category are its commonest levels


class Basis(NamedTuple):
    """`matrix` has a row for each entry of the table, and a column for each coefficient.

    `components` has a row for each part of the prior. The `bounded` coefficients are not negative.
    """

    matrix: Array | None  # None is the identity
    components: Array
    bounded: Array


def knots_for(values: Array, weights: Array, most: int) -> Array:
    """Knots at even steps of the mean of three shares: of rows, of distinct values and of range."""
    present = ~np.isnan(values)
    distinct, places = np.unique(values[present], return_inverse=True)
    if len(distinct) <= most:
        return distinct
    mass = np.bincount(places, weights[present])
    by_rows = (mass.cumsum() - mass / 2) / mass.sum()
    shares = by_rows + np.linspace(0, 1, len(distinct)) + _share_of_range(distinct, mass)
    steps = np.interp(np.linspace(shares[0], shares[-1], most), shares, np.arange(len(shares)))
    picks: Array = np.unique(np.round(steps + 1e-6).astype(int))  # no tie is left to rounding
    return np.asarray(distinct[picks])


def _share_of_range(knots: Array, mass: Array) -> Array:
    """Of n observations, the log(n) at either end have no say in the range."""
    below, outliers = mass.cumsum(), np.log1p(mass.sum())
    first, last = np.minimum(below.searchsorted([outliers, below[-1] - outliers]), len(knots) - 1)
    low, high = knots[[first, last] if first < last else [0, -1]] / 2
    return np.asarray((np.clip(knots / 2, low, high) - low) / (high - low))


def curve_basis(axis: Axis, mass: Array, direction: int) -> Basis:
    """`mass` is the weight of the rows in each cell. A `direction` makes the curve monotone."""
    if axis.levels:
        # In the second component each level has an equal share, so a rare one can stand out.
        shapes = [np.ones(axis.size), 1 / np.maximum(mass, 1)][: 1 + (axis.size > 1)]
        return _normalised(None, shapes, mass / mass.sum(), np.zeros(axis.size, bool))
    n = len(axis.knots)
    if direction:
        steps = direction * np.tri(n, max(n - 1, 0), -1)
        parts = [(_centred(steps, mass), [np.ones(steps.shape[1])])]
    else:
        line = _share_of_range(axis.knots, mass[1:])[:, None] if n > 2 else np.zeros((n, 0))
        waves, orders = _cosines(n)
        powers = [orders**-4.0, orders**-2.0, np.ones(len(orders))][: max(n - 1, 0)]
        parts = [(_centred(line, mass), [np.ones(line.shape[1])]), (_centred(waves, mass), powers)]
    parts.append((np.eye(axis.size, int(mass[0] > 0)), [np.ones(int(mass[0] > 0))]))
    matrix, components, start = np.hstack([own for own, _ in parts]), [], 0
    for own, shapes in parts:
        after = matrix.shape[1] - start - own.shape[1]
        components += [np.pad(shape, (start, after)) for shape in shapes if len(shape)]
        start += own.shape[1]
    bounded = np.arange(matrix.shape[1]) < (n - 1) * bool(direction)
    return _normalised(matrix, components, mass @ matrix**2 / mass.sum(), bounded)


class MarginalBasis(NamedTuple):
    """What an axis gives a surface: centred functions, their orders and their mean squares."""

    matrix: Array
    orders: Array
    squares: Array
    levels: bool


def marginal_basis(axis: Axis, mass: Array) -> MarginalBasis:
    present = np.flatnonzero(mass > 0) if axis.levels else np.arange(int(mass[0] > 0))
    if axis.levels and len(present) <= 2:
        present = present[:-1]  # two levels have one contrast
    flags = np.eye(axis.size)[:, present] - mass[present] / mass.sum()
    if axis.levels:
        flags[mass == 0] = 0  # a new level has the mean effect
    waves, orders = _cosines(0 if axis.levels else len(axis.knots))
    waves = np.zeros((axis.size, 0)) if axis.levels else _centred(waves, mass)
    matrix, orders = np.hstack([flags, waves]), np.append(np.ones(len(present)), orders)
    return MarginalBasis(matrix, orders, mass @ matrix**2 / mass.sum(), axis.levels)


def surface_orders(first: MarginalBasis, second: MarginalBasis) -> tuple[tuple[Array, ...], Array]:
    """Which functions of the two marginals are multiplied, and the order of each product.

    The smoothest are kept, about half as many as a full surface has, and those that tie with them.
    """
    orders = np.outer(first.orders, second.orders)
    smoothest = np.sort(orders, axis=None)[: math.comb(PAIR_KNOTS - 1, 2)]
    kept = np.nonzero(orders <= smoothest.max(initial=0))
    return kept, orders[kept]


def surface_basis(first: MarginalBasis, second: MarginalBasis) -> Basis:
    (left, right), orders = surface_orders(first, second)
    matrix = first.matrix[:, None, left] * second.matrix[None, :, right]
    components = (
        [orders**-4.0, orders**-2.0, orders**-1.0] if orders.max(initial=0) > 1 else [orders]
    )
    squares = first.squares[left] * second.squares[right]
    matrix = matrix.reshape(len(first.matrix) * len(second.matrix), len(orders))
    return _normalised(matrix, components, squares, np.zeros(len(orders), bool))


def _cosines(n_knots: int) -> tuple[Array, Array]:
    orders = np.arange(1.0, n_knots)
    return np.cos(np.pi * np.outer(np.arange(n_knots) + 0.5, orders) / max(n_knots, 1)), orders


def _centred(at_knots: Array, mass: Array) -> Array:
    """The functions with a mean of 0 over the knots, below a row of zeros for missing values."""
    mean = ratio(mass[1:] @ at_knots, mass[1:].sum())
    return np.vstack([np.zeros(at_knots.shape[1]), at_knots - mean])


def _normalised(
    matrix: Array | None, components: list[Array], squares: Array, bounded: Array
) -> Basis:
    """A component of size 1 gives the scores a variance of 1."""
    shapes = np.reshape(components, (len(components), len(squares)))
    return Basis(matrix, ratio(shapes, (shapes @ squares)[:, None]), bounded)
