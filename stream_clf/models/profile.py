"""What a model remembers of its input columns: a few order statistics of each, from a sample."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from stream_clf.kernels.rows import Array

N_POINTS = 200


@dataclass(frozen=True, eq=False)
class InputProfile:
    """Each column is sorted by itself, so no row can be read from it.

    Attributes
    ----------
    points
        For each column, values at evenly spaced ranks. NaN, for missing, comes last.
    limits
        A row of the sample's least values, and one of its greatest.
    n_rows
        About how many rows it stands for.
    n_sampled
        The size of a random sample that is as noisy.
    """

    points: Array
    limits: Array
    n_rows: int
    n_sampled: float

    @classmethod
    def of(cls, values: Array, n_rows: int) -> "InputProfile | None":
        """From a row of values for each column, which it sorts in place."""
        if not values.size:
            return None
        values.sort()
        limits = np.array([values[:, 0], np.fmax.reduce(values, axis=1)])
        size = values.shape[1]
        return cls(_thinned(values, min(size, N_POINTS), 0.5), limits, n_rows, float(size))

    def fits(self, n_columns: int) -> bool:
        shaped = self.points.shape[:-1] == (n_columns,) and self.limits.shape == (2, n_columns)
        sizes = self.points.size, self.n_rows, self.n_sampled
        return shaped and isinstance(self.n_rows, Integral) and min(sizes) > 0


def merge_profiles(first: InputProfile | None, second: InputProfile | None) -> InputProfile | None:
    """Each gives points by its share of the rows, rounded at random so that single rows count."""
    if first is None or second is None or not second.fits(len(first.points)):
        return None
    both, n_rows = (first, second), first.n_rows + second.n_rows
    shares = np.array([first.n_rows, second.n_rows]) / n_rows
    size = min(N_POINTS, *(own.points.shape[1] * n_rows // own.n_rows for own in both))
    rounding, *offsets = np.random.default_rng(n_rows).random(3)
    n_second = min(int(size * shares[1] + rounding), second.points.shape[1])
    parts = map(_thinned, (first.points, second.points), (size - n_second, n_second), offsets)
    points = np.sort(np.hstack(list(parts)))
    variance = shares**2 @ [1 / own.n_sampled for own in both]
    if size < n_rows:  # thinning moves a rank by a point or so, if it changes anything
        variance += min(2 * shares.min(), 8 / size) / size
    low, high = np.fmin(first.limits, second.limits)[0], np.fmax(first.limits, second.limits)[1]
    return InputProfile(points, np.array([low, high]), n_rows, float(1 / variance))


def _thinned(values: Array, size: int, offset: float) -> Array:
    ranks = (np.arange(size) + offset) * values.shape[1] / max(size, 1)
    return np.asarray(values.take(ranks.astype(int), axis=1))
