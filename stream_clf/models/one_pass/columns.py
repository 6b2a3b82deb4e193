"""What class moments say about single columns."""

import warnings

import numpy as np

from stream_clf.data.schema import Schema
from stream_clf.errors import DataWarning
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.models.units import Numbers
from stream_clf.stats.moments import Moments, ratio

_DOMINANT = 30  # times the standard deviation of the median column


def column_name(schema: Schema, column: int) -> str:
    """The column as a message names it."""
    unnamed = schema.feature_names is None
    return f"column {column} (counted from 0)" if unnamed else repr(schema.name_of(column))


def standardised_gaps(moments: Moments) -> Array:
    """The mean of each class less that of the rest, in standard deviations."""
    total, weights = moments.weights.sum(), moments.weights[:, None]
    gaps = ratio(moments.centred_means() * total * (weights > 0), total - weights)
    return ratio(gaps, np.sqrt(moments.pooled().variances))


def warn_of_swamping(
    schema: Schema,
    moments: Moments,
    cause: str,
    added: float,
    times: float,
    least_share: float = 0.002,
) -> None:
    """Warn of columns whose variance is below `added / times`, so that the model ignores them.

    A column counts only if the classes explain at least `least_share` of its variance.
    """
    if Numbers.of(schema):
        return
    variances = moments.pooled().variances[0]
    swamped = (variances > 0) & (added > times * variances)
    if least_share and swamped.any():
        total = moments.weights.sum()
        between = moments.weights @ moments.centred_means() ** 2 / total
        by_chance = len(moments.weights) / total
        swamped &= between >= max(least_share, 3 * by_chance) * variances
    if swamped.any():
        warnings.warn(
            f"{cause} swamps {np.count_nonzero(swamped):,} column(s) of small scale, such as "
            f"{column_name(schema, int(np.argmax(swamped)))}, so the model all but ignores them. "
            f"Standardise the columns ({with_option_names('--standardize')}), or lower it.",
            DataWarning,
            stacklevel=2,
        )


def warn_of_dominant_column(title: str, schema: Schema, moments: Moments) -> None:
    """For models that go by Euclidean distance, which one column of large scale decides alone."""
    if Numbers.of(schema):
        return
    variances = moments.pooled().variances[0]
    column, varying = int(variances.argmax()), np.sort(variances[variances > 0])
    if not len(varying) or varying[-1] < varying.sum() / 2:  # as among words or pixels
        return
    if varying[-1] > _DOMINANT**2 * varying[(len(varying) - 1) // 2]:
        warnings.warn(
            f"{column_name(schema, column)} is on a far larger scale than most columns, so {title} "
            "all but ignores the others. Standardise the columns "
            f"({with_option_names('--standardize')}).",
            DataWarning,
            stacklevel=2,
        )
