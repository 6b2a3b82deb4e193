"""The SVM on rows in memory, exactly: Mehrotra's predictor-corrector method.

Each step solves a system of the size of w, so neither the columns' scales nor C slow it down
(Ferris and Munson, Interior-point methods for massive support vector machines).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_clf.kernels.gram import add_gram
from stream_clf.kernels.products import add_transposed_product, product
from stream_clf.kernels.rows import Array, Rows
from stream_clf.solvers.cholesky import Cholesky
from stream_clf.solvers.smooth.duality import PROVED
from stream_clf.solvers.thresholds import MOST_ITERATIONS


class _Variables(NamedTuple):
    """theta = (b, w). The others are positive; in the end dual * excess = room * slack = 0."""

    theta: Array
    dual: Array
    room: Array  # bound - dual
    excess: Array  # of the margin over 1
    slack: Array

    def moved(self, step: "_Variables", length: float) -> "_Variables":
        return _Variables(*(now + length * change for now, change in zip(self, step, strict=True)))

    def longest(self, step: "_Variables") -> float:
        """The length of the step at which a variable reaches 0."""
        fastest = max((-change / now).max() for now, change in zip(self[1:], step[1:], strict=True))
        return float(1 / max(fastest, 1e-9))

    def complementarity(self) -> float:
        return float(self.dual @ self.excess + self.room @ self.slack)


@dataclass(frozen=True)
class Subproblem:
    """Minimise |w|^2 / 2 - fixed . (b, w) + sum_i bounds_i hinge(signs_i (b + w . (x_i - centre))).

    `fixed` is sum a y (1, x - centre) over the other rows, whose dual values stay fixed.
    """

    rows: Rows
    signs: Array
    bounds: Array
    centre: Array
    fixed: Array
    fit_intercept: bool

    def solve(self) -> tuple[Array, Array]:
        """theta = (b, w), and the rows' dual values."""
        ones = np.ones(len(self.signs))
        point = _Variables(np.zeros(len(self.fixed)), self.bounds / 2, self.bounds / 2, ones, ones)
        best, least = point, np.inf
        for _ in range(MOST_ITERATIONS):
            residuals = self._residuals(point)
            w = point.theta[1:]
            size = w @ w / 2 + self.bounds @ point.slack + 1e-9 * point.dual.sum()
            error = max(point.complementarity() / size, np.abs(residuals[1]).max())
            if error < least or least > PROVED:
                best, least = point, error
            # The error sums products of pairs, so its root is how well it tells which one is 0.
            if error < PROVED**2 or not error < 1e3 * least:  # done, or rounding has taken over
                break
            point = self._take_step(point, residuals)
        # Of each pair, the one that is relatively smaller is 0.
        typical = best.dual.max()
        duals = np.where(best.room < best.slack * typical, self.bounds, best.dual)
        return best.theta, np.where(best.dual < best.excess * typical, 0.0, duals)

    def _take_step(self, point: _Variables, residuals: tuple[Array, Array]) -> _Variables:
        _, dual, room, excess, slack = point
        weights = 1 / (excess / dual + slack / room)
        factor = self._factor(weights)

        def direction(low: Array, high: Array) -> _Variables:
            """Newton's step towards dual * excess + low = room * slack + high = 0."""
            drive = high / room - low / dual - residuals[1]
            theta = factor.solve(self._transposed(weights * drive) - residuals[0])
            change = weights * (drive - self._margins(theta))
            excess_change = -(low + excess * change) / dual
            return _Variables(theta, change, -change, excess_change, (slack * change - high) / room)

        guess = direction(dual * excess, room * slack)
        now = point.complementarity()
        hoped = point.moved(guess, min(1.0, point.longest(guess))).complementarity()
        target = (hoped / now) ** 3 * now / (2 * len(dual))
        step = direction(
            dual * excess + guess.dual * guess.excess - target,
            room * slack + guess.room * guess.slack - target,
        )
        return point.moved(step, min(1.0, 0.99 * point.longest(step)))

    def _residuals(self, point: _Variables) -> tuple[Array, Array]:
        stationarity = np.append(0.0, point.theta[1:]) - self.fixed - self._transposed(point.dual)
        return stationarity, self._margins(point.theta) - 1 + point.slack - point.excess

    def _margins(self, theta: Array) -> Array:
        scores = product(self.rows, theta[1:, None])[:, 0] + (theta[0] - self.centre @ theta[1:])
        margins: Array = self.signs * scores
        return margins

    def _transposed(self, factors: Array) -> Array:
        return self._moments(factors * self.signs)

    def _moments(self, factors: Array) -> Array:
        """sum factors (1, x - centre)"""
        total = factors.sum()
        moments = np.append(total, -total * self.centre)
        add_transposed_product(self.rows, factors[:, None], moments[1:, None])
        return moments

    def _factor(self, weights: Array) -> Cholesky:
        width = len(self.centre)
        gram, matrix = np.eye(width), np.empty((width + 1, width + 1))
        add_gram(self.rows, weights, self.centre, gram)
        matrix[1:, 1:] = gram
        matrix[0] = matrix[:, 0] = self._moments(weights)
        matrix.flat[:: width + 2] *= 1 + 1e-14  # definite in spite of rounding
        free = np.append(self.fit_intercept, np.ones(width, bool))
        return Cholesky.of(matrix, free, np.zeros(width + 1))
