"""Rough means and deviations of columns, from a few rows, to compare the weights of columns."""

from collections.abc import Sequence

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.kernels.columns import take_columns
from stream_clf.kernels.rows import Array, Csr, Rows
from stream_clf.stats.moments import Moments, MomentsOf


def spreads_of_moments(moments: Moments) -> Array:
    """A row of means and a row of standard deviations."""
    pooled = moments.pooled()
    return np.vstack([pooled.means, np.sqrt(pooled.variances)])


def spreads_of(parts: Sequence[Rows]) -> Array:
    """Like `spreads_of_moments`. Only the columns that occur take room on the way."""
    spreads = np.zeros((2, parts[0].shape[1]))
    used = np.zeros(spreads.shape[1], bool)
    for rows in parts:
        used[rows.indices if isinstance(rows, Csr) else slice(None)] = True
    moments = (reducer := MomentsOf(len(columns := np.flatnonzero(used)))).start()
    with np.errstate(all="ignore"):
        for rows in parts:
            moments = reducer.add(moments, Chunk(take_columns(rows, columns)))
        spreads[:, columns] = np.nan_to_num(spreads_of_moments(moments))
    return spreads
