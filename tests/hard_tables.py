"""Seeded tables with the troubles of real ones: codes for "missing", times, twins and odd units."""

import os
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

CODES = [-9999, 9999, 999_999, 99_999_999, -99_999_999, 2**31 - 1, 1e10, 1e12]


def seeds(few):
    """A few, or as many as STREAM_CLF_DRAWS says."""
    return range(int(os.environ.get("STREAM_CLF_DRAWS", few)))


@dataclass(frozen=True)
class HardTable:
    """`X` is dense. `rows` is what a model gets: the same values, dense or sparse."""

    X: np.ndarray
    y: np.ndarray
    troubles: list[str]
    sparse: bool

    @property
    def rows(self):
        return sp.csr_array(self.X) if self.sparse else self.X


def hard_table(seed, n_classes=2, n_rows=None):
    """Noisy labels from a linear rule on plain columns, which then get one to three troubles."""
    random = np.random.default_rng(seed)
    n_rows, width = n_rows or int(random.integers(150, 500)), int(random.integers(4, 8))
    sparse = bool(random.integers(2))
    X = random.normal(size=(n_rows, width))
    if sparse:
        X *= random.random(X.shape) < 0.6
    scores = X @ random.normal(0, 0.7, (width, n_classes))
    y = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    y[:n_classes] = np.arange(n_classes)
    chosen = np.sort(random.choice(len(_TROUBLES), random.integers(1, 4), replace=False))
    for number in chosen:
        X = _TROUBLES[number](X, random)
    return HardTable(X, y, [_TROUBLES[number].__name__[1:] for number in chosen], sparse)


def _scales(X, random):
    return X * 10.0 ** random.integers(-6, 10, X.shape[1])


def _twins(X, random):
    """The second column is seen only as a small difference from the first."""
    first, second = random.choice(X.shape[1], 2, replace=False)
    size = 10.0 ** random.integers(-9, -2) * X[:, first].std() / X[:, second].std()
    X[:, second] = X[:, first] + size * X[:, second]
    return X


def _times(X, random):
    """A column becomes the time between a start and an end, in seconds or milliseconds."""
    column, unit = random.integers(X.shape[1]), random.choice([1, 1000])
    span = random.choice([86_400, 3e7, 3e8])
    start = (unit * (1.7e9 + random.uniform(0, span, len(X)))).round()
    length = (unit * (300 + 60 * X[:, column] / X[:, column].std())).round()
    X[:, column] = start + length
    return np.column_stack([start, X, length] if random.random() < 0.2 else [start, X])


def _rare_levels(X, random):
    """A category in one-hot columns, of which some have only a few rows."""
    levels = random.integers(2, size=len(X))
    for level in range(2, random.integers(3, 6)):
        levels[random.choice(len(X), random.integers(1, 8))] = level
    return np.column_stack([X, np.eye(levels.max() + 1)[levels]])


def _coded_cells(X, random):
    count = random.integers(1, 5)
    cells = random.integers(len(X), size=count), random.integers(X.shape[1], size=count)
    X[cells] = random.choice(CODES, count)
    return X


def _coded_columns(X, random):
    """One or two columns are missing in a share of the rows: the same rows, or each its own."""
    code, share, together = random.choice(CODES), random.uniform(0.02, 0.4), random.integers(2)
    missing = random.random(len(X)) < share
    for column in random.choice(X.shape[1], random.integers(1, 3), replace=False):
        X[missing if together else random.random(len(X)) < share, column] = code
    return X


def _coded_rows(X, random):
    X[random.choice(len(X), random.integers(1, 4))] = random.choice(CODES)
    return X


# In this order, so that a code is the same number whatever the unit of its column.
_TROUBLES = [_scales, _twins, _times, _rare_levels, _coded_cells, _coded_columns, _coded_rows]
