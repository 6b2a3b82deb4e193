"""Samples rows in the first pass of a linear fit, for the mean and deviation of each column."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream_clf.chunk import CHUNK_BYTES, Chunk
from stream_clf.data.schema import Schema
from stream_clf.data.splits import draws
from stream_clf.engine.plan import Listing, Plan, alongside
from stream_clf.engine.row_orders import RowOrder, Sample
from stream_clf.kernels.columns import take_columns
from stream_clf.kernels.rows import Array, Csr, Rows
from stream_clf.models.linear.iterative import FittedIterative
from stream_clf.stats.moments import MomentsOf

ENOUGH_ROWS = 2000
_SEED = 2**41  # differs from the seeds of users' splits


def with_spreads(
    plan: Plan[FittedIterative], schema: Schema, start: object
) -> Plan[FittedIterative]:
    """The plan, with `spreads` in its result. Those of `start` stay if the new rows are few."""
    earlier = getattr(start, "spreads", None)
    if earlier is not None and schema.n_rows < ENOUGH_ROWS:
        return replace((yield from plan), spreads=earlier)
    share = min(ENOUGH_ROWS, CHUNK_BYTES / max(schema.row_bytes, 1)) / max(schema.n_rows, 1)

    def sampler(order: RowOrder) -> Listing[Rows]:
        return Listing(functools.partial(_thinned, share * getattr(order, "stride", 1)))

    fitted, parts = yield from alongside(plan, sampler, Sample(max(int(1 / share), 1)))
    sample = [rows for rows in parts if rows.shape[0]]
    if not sample:
        return replace(fitted, spreads=earlier)
    spreads = spreads_of(sample)
    if start is None:
        fitted.method.check_spreads(schema, spreads)
    return replace(fitted, spreads=spreads)


def spreads_of(parts: Sequence[Rows]) -> Array:
    """Like `Moments.spreads`. Only the columns that occur take room on the way."""
    spreads = np.zeros((2, parts[0].shape[1]))
    used = np.zeros(spreads.shape[1], bool)
    for rows in parts:
        used[rows.indices if isinstance(rows, Csr) else slice(None)] = True
    columns = np.flatnonzero(used)
    reducer, chunks = MomentsOf(len(columns)), (Chunk(take_columns(x, columns)) for x in parts)
    with np.errstate(all="ignore"):
        moments = functools.reduce(reducer.add, chunks, reducer.start())
        spreads[:, columns] = np.nan_to_num(moments.spreads())
    return spreads


def _thinned(share: float, chunk: Chunk) -> Rows:
    drawn = (draws(chunk.ids, _SEED) < share) & (chunk.row_weights > 0)
    return chunk.take(np.flatnonzero(drawn)).rows
