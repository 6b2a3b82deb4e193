"""Centring, which keeps dual ascent fast on columns that lie far from 0.

A step of dual ascent is as short as |x|^2 is large, and what all rows share only adds to that. An
intercept takes up any shift of a column, so the centred problem has the same weights.
"""

from dataclasses import replace

import numpy as np

from stream_clf.data.schema import Schema
from stream_clf.engine.plan import Pass, Plan
from stream_clf.features.scaling import Scaling
from stream_clf.solvers.column_statistics import ColumnStatistics, sample_of, thinned_statistics
from stream_clf.solvers.smooth.design import in_own_units
from stream_clf.solvers.solution import Solution
from stream_clf.solvers.thresholds import DISPARITY


def find_centring(
    statistics: ColumnStatistics, schema: Schema
) -> Plan[tuple[Scaling, ColumnStatistics] | None]:
    """The view and the statistics of its rows, if it shortens them enough to repay their copy.

    It takes the columns in which it shortens every value. So a year that is 0 where it is missing
    stays, or those rows would become far longer than the others.
    """
    means, square = statistics.mean(), statistics.typical_square
    origin = means * (statistics.max_abs(means) < 0.9 * np.abs(means))
    # Damping needs no copy, and copes the better, the more columns share the shift.
    shift = origin @ origin
    wanted = square / min(1 + shift / max(np.square(origin).max(), 1e-300), DISPARITY)
    if not square - shift < wanted:
        return None
    centring = Scaling(np.ones(len(origin)), origin)
    centred = yield from centring.applied(_measure(schema), schema)
    return (centring, centred) if centred.typical_square < wanted else None


def _measure(schema: Schema) -> Plan[ColumnStatistics]:
    sample = sample_of(schema.n_rows)
    found: ColumnStatistics = yield Pass(
        thinned_statistics(schema.n_features, 1), "column statistics", sample
    )
    return replace(found, stride=sample.stride)


@np.errstate(all="ignore")  # what has overflowed is dropped later
def uncentred(solution: Solution, centring: Scaling) -> Solution:
    """The intercept may now be large, and so needs float64."""
    return replace(solution, theta=in_own_units(solution.theta.astype(float), centring.origin))
