"""Objectives in extended precision, and their minima by Newton's method with QR steps.

Nothing here comes from stream_clf. Corners (the hinge, and |w|) are rounded, less at each stage.
"""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import erfcx, expit, log_ndtr, logsumexp, softmax

LONG = np.longdouble


def _rounded_abs(x, radius):
    length = np.hypot(x, radius)
    return x / length, radius**2 / length**3


def _logistic(margins, radius):
    return -expit(-margins), expit(margins) * expit(-margins)


def _probit(margins, radius):
    ratio = np.sqrt(2 / np.pi) / erfcx(-margins / np.sqrt(2))
    return -ratio, np.clip(ratio * (ratio + margins), 0, 1)


def _hinge(margins, radius):
    length = np.hypot(1 - margins, radius)
    tail = radius**2 / (2 * length * (length + np.abs(1 - margins)))
    return -np.where(margins > 1, tail, 1 - tail), radius**2 / length**3 / 2


_DERIVATIVES = {"logistic": _logistic, "probit": _probit, "hinge": _hinge}
_LOSSES = {
    "logistic": lambda margins: np.logaddexp(0, -margins),
    "probit": lambda margins: -log_ndtr(margins),
    "hinge": lambda margins: np.maximum(1 - margins, 0),
}


@dataclass
class Problem:
    """sum loss + l2 |w|^2 / 2 + l1 |w|_1, where theta has the intercepts in its first row."""

    X: np.ndarray
    y: np.ndarray
    loss: str
    l2: float
    l1: float = 0.0

    def __post_init__(self):
        self.design = np.column_stack([np.ones(len(self.y)), self.X]).astype(LONG)
        self.n_scores = self.y.max() + 1 if self.loss == "softmax" else 1
        self.signs = 2.0 * self.y[:, None] - 1
        self.truth = self.y[:, None] == np.arange(self.n_scores)

    def value(self, theta):
        scores = self._scores(theta)
        if self.loss == "softmax":
            losses = logsumexp(scores, axis=1)
        else:
            losses = _LOSSES[self.loss](self.signs * scores)
        w = theta[1:]
        return float(losses.sum() + self.l2 * (w**2).sum() / 2 + self.l1 * np.abs(w).sum())

    def excess(self, model):
        """How far a fitted model's objective is above the least that is found here, as a share."""
        theta = np.vstack([model.intercept_, model.coef_.T])
        return self.value(theta) / self.minimum() - 1

    def is_separated(self, model):
        """Whether some direction is held only by rows that the model predicts perfectly."""
        theta = np.vstack([model.intercept_, model.coef_.T])
        design, scores = self.design.astype(float), self._scores(theta)
        sizes = [np.median(np.abs(column[column != 0])) for column in design.T if column.any()]
        design = design[:, design.any(axis=0)] / sizes
        design /= np.linalg.norm(design, axis=1, keepdims=True)
        unsure = np.abs(scores[:, 0]) < (4 if self.loss == "probit" else 10)
        if self.loss == "softmax":
            rows, rivals = np.nonzero(~self.truth)
            signs = self.truth[rows] * 1.0 - np.eye(self.n_scores)[rivals]
            design = np.einsum("ij,ik->ijk", design[rows], signs).reshape(len(rows), -1)
            unsure = scores[rows, rivals] > -10
        rank = functools.partial(np.linalg.matrix_rank, rtol=1e-14)
        return rank(design[unsure]) < rank(design)

    def minimum(self):
        theta, least = np.zeros((self.design.shape[1], self.n_scores), LONG), np.inf
        for radius in [1, 1e-2, 1e-4, 1e-6] if self.l1 or self.loss == "hinge" else [1]:
            for _ in range(100):
                step = self._step(theta, radius)
                change = self._scores(step)
                length, slope = self._search(theta, step, radius)
                theta = theta + length * step
                # Only what float64 can hold counts, since that is what a model keeps.
                least = min(least, self.value(theta.astype(float)))
                moved = np.abs(change) * (self._slopes(self._scores(theta), radius) != 0)
                if not length or (-slope < 1e-9 * least and moved.max() < 0.01):
                    break
        return least

    def _scores(self, theta):
        scores = self.design @ theta
        if self.loss == "softmax":
            scores -= scores[self.truth][:, None]
        return scores.astype(float)

    def _slopes(self, scores, radius):
        if self.loss != "softmax":
            return self.signs * _DERIVATIVES[self.loss](self.signs * scores, radius)[0]
        rivals = softmax(scores, axis=1) * ~self.truth
        return rivals - self.truth * rivals.sum(axis=1, keepdims=True)

    def _penalty(self, theta, radius):
        slopes, curvatures = _rounded_abs(theta, radius)
        slopes, curvatures = self.l2 * theta + self.l1 * slopes, self.l2 + self.l1 * curvatures
        slopes[0] = curvatures[0] = 0
        return slopes, curvatures

    def _step(self, theta, radius):
        scores, design = self._scores(theta), self.design.astype(float)
        slopes, curvatures = self._penalty(theta, radius)
        gradient = self.design.T @ self._slopes(scores, radius) + slopes
        if self.loss == "softmax":
            p, unit = softmax(scores, axis=1), np.eye(self.n_scores)
            pairs = [(a, b) for a in range(self.n_scores) for b in range(a)]
            parts = [(p[:, [a]] * p[:, [b]], unit[a] - unit[b]) for a, b in pairs]
        else:
            parts = [(_DERIVATIVES[self.loss](self.signs * scores, radius)[1], 1.0)]
        root = np.vstack([np.kron(np.sqrt(weights) * design, sign) for weights, sign in parts])
        # A floor at the level of rounding keeps aliased directions still.
        floor = 1e-28 * (root**2).sum(axis=0) + 1e-200
        upper = np.linalg.qr(
            np.vstack([root, np.diag(np.sqrt(curvatures.ravel() + floor))]).astype(float), "r"
        )
        half = solve_triangular(upper, gradient.ravel().astype(float), trans="T")
        return -solve_triangular(upper, half).reshape(theta.shape).astype(LONG)

    def _search(self, theta, step, radius):
        """The length, up to 1, at which the slope along the step is 0; and the slope at 0."""
        scores, change = self._scores(theta), self._scores(step)

        def slope(length):
            of_rows = np.vdot(self._slopes(scores + length * change, radius), change)
            return of_rows + np.vdot(self._penalty(theta + length * step, radius)[0], step)

        first, low, high = slope(0), 1e-60, 1.0
        if not first < 0:
            return 0, 0
        if slope(1) <= -first / 10:
            return 1, first
        for _ in range(60):
            middle = np.sqrt(low * high)
            if (found := slope(middle)) > 0:
                high = middle
            else:
                low = middle
                if found > first / 10:
                    break
        return low, first
