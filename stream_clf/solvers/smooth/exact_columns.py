"""The columns that Newton's method must take, to prove a result of L-BFGS.

The gradient alone bounds the gap in columns that the penalty keeps well-conditioned. It says
nothing of the intercept, and next to nothing of columns with large values. Those must be exact.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from stream_clf.kernels.rows import Array
from stream_clf.solvers.smooth.duality import allowed_gap, duality_gap
from stream_clf.solvers.smooth.lbfgs import NEAR
from stream_clf.solvers.smooth.objective import Objective, Point


@dataclass(frozen=True)
class ExactColumns:
    """There is room for `most`. `taken` are those of the last round, or None in the first."""

    objective: Objective
    tol: float
    most: int
    taken: Array | None = None

    @property
    def can_prove(self) -> bool:
        """Whether there is room for the intercepts, and without a penalty for all columns."""
        return self._all_fit if self.objective.unpenalised else self.most >= 0

    def is_ready(self, point: Point) -> bool:
        """Whether L-BFGS should stop here: its gradient is a proof, or a few columns spoil it."""
        gap, allowed = gradient_gap(self.objective, point, self._others), self._allowed(point)
        if gap <= allowed or self.objective.unpenalised:
            return True
        if gap <= NEAR * allowed:  # a few more iterations cost less than a Hessian
            return False
        squares = np.sort(self._squared_slopes(point))[::-1]
        few_to_blame = NEAR**2 * squares[max(self._spare, 0) :].sum() < squares.sum()
        return few_to_blame or self._count_needed(point) <= self._spare

    def choose(self, point: Point, converged: bool) -> Array:
        """The columns for the next round: the worst besides those taken, or all if they fit."""
        count = self._count_needed(point) if converged else len(self._others)
        if self._all_fit and (count or self.taken is not None):
            return np.arange(len(point.theta) - 1)
        worst_first = self._others[np.argsort(-self._squared_slopes(point))] - 1
        added = worst_first[: min(count, self._spare)]
        return np.sort(added if self.taken is None else np.append(self.taken, added))

    def _count_needed(self, point: Point) -> int:
        """How many of the worst other columns keep the gap from a proof."""
        objective = self.objective
        if objective.unpenalised:
            return len(self._others)
        if gradient_gap(objective, point, self._others) <= allowed_gap(self.tol, point):
            return 0
        squares = self._squared_slopes(point)
        if not objective.l2.any():  # a lasso's gap is linear in the gradient, so all of it counts
            return int(np.count_nonzero(squares))
        shares = (squares / (2 * objective.l2[self._others]))[np.argsort(-squares)]
        return int(np.count_nonzero(np.cumsum(shares[::-1]) > self._allowed(point)))

    def _allowed(self, point: Point) -> float:
        """Newton's step in the intercept changes the gradient, which needs some room."""
        return allowed_gap(self.tol, point) / (2 if self.objective.free[0] else 1)

    def _squared_slopes(self, point: Point) -> Array:
        return np.asarray(np.square(self.objective.steepest(point)[self._others]).sum(axis=1))

    @property
    def _all_fit(self) -> bool:
        return self.most >= len(self.objective.free) - 1

    @property
    def _spare(self) -> int:
        """How many more the next round may take: all if they fit, or else as many again.

        A few bad columns keep all the others from their optimum, so the worst are tried first.
        """
        n_taken = len(self.objective.free) - 1 - len(self._others)
        spare = self.most - n_taken
        if self._all_fit or spare <= 0:
            return spare
        return min(spare, max(math.isqrt(self.most), n_taken))

    @functools.cached_property
    def _others(self) -> Array:
        """The rows of theta that are not exact."""
        terms = np.arange(1, len(self.objective.free))
        return terms if self.taken is None else np.delete(terms, self.taken)


def gradient_gap(objective: Objective, point: Point, terms: Array) -> float:
    """The duality gap of the rows' own slopes, when only these rows of theta may move."""
    gradient = point.gradient[terms] - objective.l2[terms, None] * point.theta[terms]
    return duality_gap(objective, point, terms, gradient)
