"""Damping, which keeps dual ascent fast at a large C and beside columns of large values.

A step of dual ascent is as short as C |x|^2 is large. So an epoch holds the weights of the heavy
columns near their last values c, by a proximal term:

    w = step * v + (1 - step) * c,   v = sum a y x,   step = min(cap / mean x^2, 1)

A row's length is then only sum step * x^2. Many rows pull at such a weight, so it still settles in
a few epochs, and then w = c = v (Rockafellar, Monotone operators and the proximal point algorithm).

Too low a cap slows the weights, and too high a one the dual values. So after each epoch it moves
towards a balance of how far the two have moved, each in the norm of its own steps.
"""

import functools
from dataclasses import dataclass

import numpy as np

from stream_clf.engine.plan import Pass, Plan
from stream_clf.kernels.addresses import aligned_zeros
from stream_clf.kernels.compiler import helper, kernel
from stream_clf.kernels.products import for_kernel
from stream_clf.kernels.rows import Array
from stream_clf.kernels.vectors import Vector, double, get, larger, put, smaller, zero_like
from stream_clf.solvers.column_statistics import LogSizesOf, sample_of
from stream_clf.solvers.thresholds import NEGLIGIBLE

STIFFNESS = 8  # at first, the rows pull at a damped weight this much harder than its proximal term
_FREE_EPOCHS = 8  # in which a cap may change threefold
_BALANCE = 0.4  # the weights' move over the dual values'; above it, the weights swing


@dataclass(frozen=True)
class Damping:
    """`squares` has each column's mean x^2. Each place of a stack has a cap of its own."""

    squares: Array

    @classmethod
    def measure(cls, n_features: int, n_rows: int) -> Plan["Damping"]:
        """A column's size is a geometric mean, so that a few far rows make none heavy."""
        sample = sample_of(n_rows)
        logs, counts = yield Pass(LogSizesOf(n_features), "column statistics", sample)
        squares = np.exp(2 * logs / np.maximum(counts, 1)) * counts * sample.stride / n_rows
        if sample.stride > 1 and not counts.all():
            # The columns that the sample missed hold about as much as those that it saw once.
            squares[counts == 0] = squares[counts == 1].sum() / np.count_nonzero(counts == 0)
        return cls(squares)

    @functools.cached_property
    def reciprocals(self) -> Array:
        return np.asarray(1 / self.squares.clip(1e-38, 1e38), np.float32)

    @functools.cached_property
    def least_first_cap(self) -> float:
        """At a huge C few rows pull, and a cap far below the usual column would rise too slowly."""
        used = self.squares[self.squares > 0]
        return float(NEGLIGIBLE * np.median(used)) if len(used) else 0.0

    def row_squares(self, caps: Array) -> Array:
        """The mean of sum step * x^2."""
        return np.asarray(np.interp(caps, *self._squares_by_cap))

    @functools.cached_property
    def _squares_by_cap(self) -> tuple[Array, Array]:
        caps = np.append(0.0, np.sort(self.squares[self.squares > 0]))
        return caps, caps.cumsum() + caps * np.arange(len(caps))[::-1]

    def drift(self, caps: Array, n_rows: int) -> float:
        """The share of the objective that float32 weights would leave in the gap.

        Each row's move rounds w, and v is 1 / step times as far off.
        """
        rounding = float(np.finfo(np.float32).epsneg)
        return float(n_rows * (rounding * self.squares.max() / caps.min()) ** 2)

    def recentre(
        self, w: Array, centres: Array, caps: Array, dual_move: Array, gap: Array, number: int
    ) -> tuple[Array, Array, Array]:
        """Make w the centres, after this epoch. Returns the next w and caps, and |v - w|^2 / 2.

        A cap also rises while the weights' lag is the larger part of the gap. It changes less and
        less, since the method is only known to converge for a cap that settles.
        """
        sums = np.empty((2, len(caps)))
        _sum_lags(self.reciprocals, *for_kernel(caps[None], w, centres, sums))
        lag_gap, move, old_caps = sums[0] / 2, sums[1], caps
        if number:
            excess = move / (_BALANCE * dual_move + 1e-300) + lag_gap / (gap + 1e-300)
            factors = np.cbrt(excess).clip(1 / 3, 3) ** min(1, _FREE_EPOCHS / number)
            caps = np.minimum(caps * factors, self.squares.max())
        moved = aligned_zeros(w.shape, w.dtype.type)
        _catch_up(self.reciprocals, *for_kernel(np.array([old_caps, caps]), w, centres, moved))
        return moved, caps, lag_gap


@helper
def _lag(move: Vector, step: Vector) -> Vector:
    """v - w, where w has moved so far from its centre."""
    return move * larger(1.0 / step - 1.0, 0.0)


@kernel
def _sum_lags(reciprocals: Array, caps: Array, w: Array, centres: Array, out: Array) -> None:
    """|v - w|^2, and (v - w) . (w - c)"""
    squares = products = zero_like(out)
    for j in range(len(w)):
        move = double(get(w, j)) - get(centres, j)
        lag = _lag(move, get(caps, 0) * reciprocals[j])
        squares, products = squares + lag * lag, products + lag * move
    put(out, 0, squares)
    put(out, 1, products)


@kernel
def _catch_up(reciprocals: Array, caps: Array, w: Array, centres: Array, out: Array) -> None:
    """out = w + step * (v - w). `caps` has the old cap and the new."""
    for j in range(len(w)):
        lag = _lag(double(get(w, j)) - get(centres, j), get(caps, 0) * reciprocals[j])
        put(out, j, get(w, j) + lag * smaller(get(caps, 1) * reciprocals[j], 1.0))
