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
from stream_clf.kernels.addresses import aligned_copy
from stream_clf.kernels.products import dots
from stream_clf.kernels.rows import Array
from stream_clf.solvers.column_statistics import LogSizesOf, sample_of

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
        heavy = np.flatnonzero(self.squares > caps.min() / 3)
        reciprocals = self.reciprocals[heavy, None]
        move = w[heavy] - centres[heavy]
        lag = move * np.maximum(1 / (caps * reciprocals) - 1, 0)  # v - w
        lag_gap = dots(lag, lag) / 2
        if number:
            excess = dots(lag, move) / (_BALANCE * dual_move + 1e-300) + lag_gap / (gap + 1e-300)
            factors = np.cbrt(excess).clip(1 / 3, 3) ** min(1, _FREE_EPOCHS / number)
            caps = np.minimum(caps * factors, self.squares.max())
        moved = aligned_copy(w)
        moved[heavy] += lag * np.minimum(caps * reciprocals, 1)
        return moved, caps, lag_gap
