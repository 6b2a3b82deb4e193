"""Warnings for columns whose scale makes a model ignore them, or ignore the others.

A table's numbers are standardised, so it gets none. An array keeps scikit-learn's objective.
"""

import warnings
from collections.abc import Iterable

import numpy as np

from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import Schema
from stream_clf.errors import DataWarning
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.models.units import Numbers
from stream_clf.stats.moments import Moments


def find_swamped(moments: Moments, least_variance: float, least_share: float = 0.002) -> Array:
    """The columns below that variance, of which the classes explain at least `least_share`."""
    variances = moments.pooled().variances[0]
    swamped = (variances > 0) & (variances < least_variance)
    if least_share and swamped.any():
        total = moments.weights.sum()
        between = moments.weights @ moments.centred_means() ** 2 / total
        by_chance = len(moments.weights) / total
        swamped &= between >= max(least_share, 3 * by_chance) * variances
    return np.flatnonzero(swamped)


def warn_of_swamped(cause: str, schema: Schema, columns: Iterable[int]) -> None:
    if names := [schema.name_of(column) for column in columns]:
        _warn(f"{cause} swamps {listed(names)}, whose scale is tiny. Weaken it, or", schema)


def warn_of_dominant(title: str, schema: Schema, spreads: Array, times: float = 30) -> None:
    """Warn of a column that makes up most of a row, at so many `times` the median deviation.

    Sizes are measured from the origin at which the columns have these means and deviations.
    """
    sizes, deviations = np.hypot(*spreads), np.sort(spreads[1][spreads[1] > 0])
    column = int(sizes.argmax())
    if not len(deviations) or sizes[column] <= times * deviations[(len(deviations) - 1) // 2]:
        return
    if np.linalg.norm(sizes / sizes[column]) ** 2 <= 2:  # not so among words or pixels
        larger = f"{schema.name_of(column)!r} is on a far larger scale than most columns"
        _warn(f"{larger}, so {title} all but ignores the others. Rescale it, or", schema)


def _warn(start: str, schema: Schema) -> None:
    if not Numbers.of(schema):
        remedy = f"standardise the columns ({with_option_names('--standardize')})."
        warnings.warn(f"{start} {remedy}", DataWarning, stacklevel=2)
