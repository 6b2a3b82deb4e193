"""Least squares, LDA and QDA in rational arithmetic, which loses no digit of any table."""

import math
from fractions import Fraction

import numpy as np
import scipy.sparse as sp


def rational(values):
    values = values.toarray() if sp.issparse(values) else np.asarray(values)
    return np.vectorize(Fraction, otypes=[object])(values.astype(float))


def solve(matrix, right):
    """A solution by Gauss-Jordan elimination, with 0 for redundant columns; and the determinant."""
    table, determinant = np.column_stack([matrix, right]), Fraction(1)
    for j in range(len(matrix)):
        determinant *= table[j, j]
        if table[j, j]:
            pivot = table[j] / table[j, j]
            table = table - np.outer(table[:, j], pivot)
            table[j] = pivot
    return table[:, len(matrix) :], determinant


class LeastSquares:
    """The problem of a `RidgeClassifier`, for labels 0 and 1."""

    def __init__(self, X, y, alpha):
        self.design = rational(np.c_[np.ones(len(y)), X])
        self.targets = rational(2.0 * y - 1)
        self.penalty = rational(np.diag([0, *[alpha] * X.shape[1]]))
        gram = self.design.T @ self.design + self.penalty
        self.best = solve(gram, self.design.T @ self.targets)[0][:, 0]

    def objective(self, theta):
        return ((self.design @ theta - self.targets) ** 2).sum() + theta @ self.penalty @ theta

    def excess(self, model):
        """How far the model's objective lies above the least, as a share of that."""
        found = rational(np.append(model.intercept_, model.coef_))
        return float(self.objective(found) / self.objective(self.best) - 1)

    def is_within_float64(self):
        """Whether the optimum's scores keep three digits when its weights are rounded."""
        sizes = np.abs(self.design.astype(float)) @ np.abs(self.best.astype(float))
        return np.finfo(float).eps * sizes.max() < 1e-3


def gaussian_margins(X, y, pooled):
    """The log odds of class 1 for each row, by LDA if `pooled` and else by QDA."""
    rows = rational(X)
    means = [rows[y == k].sum(axis=0) / int((y == k).sum()) for k in (0, 1)]
    scatters = [(rows[y == k] - means[k]).T @ (rows[y == k] - means[k]) for k in (0, 1)]
    distances, offset = [], math.log(y.mean() / (1 - y.mean()))
    for k, sign in (0, 1), (1, -1):
        covariance = sum(scatters) / len(y) if pooled else scatters[k] / int((y == k).sum())
        inverse, determinant = solve(covariance, rational(np.eye(len(covariance))))
        distances.append(((rows - means[k]) @ inverse * (rows - means[k])).sum(axis=1))
        if not pooled:
            offset += sign * math.log(determinant) / 2
    return ((distances[0] - distances[1]) / 2).astype(float) + offset
