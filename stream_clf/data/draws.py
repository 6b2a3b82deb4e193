"""The random number that a user's `random_state` gives each row: for splits, folds and shuffles."""

from stream_clf.engine.row_orders import uniform
from stream_clf.kernels.rows import Array

# Solvers and synthetic data use small seeds. With the same seed, a split would depend on the label.
_SEED_MULTIPLIER = 0x9E3779B97F4A7C15


def draws(ids: Array, random_state: int) -> Array:
    """In [0, 1), from the row's number and the seed alone."""
    return uniform(ids, int(random_state) * _SEED_MULTIPLIER)
