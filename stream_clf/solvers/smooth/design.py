"""Products with the design matrix (1, x), at float64's precision or at twice that."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_clf.kernels.compensated import add_compensated_moments, compensated_scores
from stream_clf.kernels.products import add_transposed_product, product
from stream_clf.kernels.rows import Array, Rows


def scores_of(rows: Rows, theta: Array, precise: bool = False) -> Array:
    """`theta` has a column per score: the intercept, then the weights."""
    if precise:
        scores = np.empty((rows.shape[0], theta.shape[1]))
        compensated_scores(rows, np.ascontiguousarray(theta), scores)
    else:
        scores = product(rows, theta[1:])
        scores += theta[0]
    return scores


def in_own_units(theta: Array, centre: Array) -> Array:
    """Move the intercepts from the centre to the origin."""
    own = theta.copy()
    own[0] -= centre @ theta[1:]
    return own


@dataclass(frozen=True)
class RowSum:
    """sum_i outer((1, x_i), factors_i). If it is precise, `errors` is what rounding took off."""

    sums: Array
    errors: Array | None

    @classmethod
    def zeros(cls, shape: tuple[int, ...], precise: bool = False) -> Self:
        return cls(np.zeros(shape), np.zeros(shape) if precise else None)

    def add(self, rows: Rows, factors: Array) -> None:
        if self.errors is None:
            self.sums[0] += factors.sum(axis=0)
            add_transposed_product(rows, factors, self.sums[1:])
        else:
            add_compensated_moments(rows, np.ascontiguousarray(factors), self.sums, self.errors)

    def merge(self, other: Self) -> "RowSum":
        sums = self.sums + other.sums
        if self.errors is None or other.errors is None:
            return RowSum(sums, None)
        added = sums - self.sums
        error = (self.sums - (sums - added)) + (other.sums - added)
        return RowSum(sums, self.errors + other.errors + error)

    def total(self) -> Array:
        return self.sums if self.errors is None else self.sums + self.errors
