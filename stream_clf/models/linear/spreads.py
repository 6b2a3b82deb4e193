"""Samples rows in the first pass of a linear fit, for the mean and deviation of each column."""

import functools
from dataclasses import replace

import numpy as np

from stream_clf.chunk import CHUNK_BYTES, Chunk
from stream_clf.data.draws import draws
from stream_clf.data.schema import Schema
from stream_clf.engine.plan import Listing, Pass, Plan, Several, advance
from stream_clf.kernels.rows import Rows
from stream_clf.models.linear.iterative import FittedIterative
from stream_clf.stats.spreads import spreads_of

ENOUGH_ROWS = 2000
_SEED = 2**41  # differs from the seeds of users' splits


def with_spreads(
    plan: Plan[FittedIterative], schema: Schema, start: object
) -> Plan[FittedIterative]:
    """The plan, with `spreads` in its result. Those of `start` stay if the new rows are few."""
    earlier = getattr(start, "spreads", None)
    state, sample = advance(plan), []
    if isinstance(state, Pass) and (earlier is None or schema.n_rows >= ENOUGH_ROWS):
        wanted = min(ENOUGH_ROWS, CHUNK_BYTES / max(schema.row_bytes, 1))
        share = wanted * getattr(state.order, "stride", 1) / max(schema.n_rows, 1)
        both = Several([state.reducer, Listing(functools.partial(_thinned, share))])
        answer, sample = yield replace(state, reducer=both)
        state = advance(plan, answer)
        del answer
    while isinstance(state, Pass):
        state = advance(plan, (yield state))
    sample = [rows for rows in sample if rows.shape[0]]
    return replace(state.result, spreads=spreads_of(sample) if sample else earlier)


def _thinned(share: float, chunk: Chunk) -> Rows:
    drawn = (draws(chunk.ids, _SEED) < share) & (chunk.row_weights > 0)
    return chunk.take(np.flatnonzero(drawn)).rows
