"""Standardising a table's numbers while its rows arrive.

The scales are those of the rows so far, without their far values.
"""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stream_clf.chunk import Chunk, concatenated
from stream_clf.kernels.columns import values_of, with_values
from stream_clf.kernels.rows import Csr
from stream_clf.models.far_values import drop_far_rows
from stream_clf.models.linear.online import FittedOnline
from stream_clf.models.units import Numbers
from stream_clf.stats.moments import Moments, MomentsOf

_FIRST_ROWS = 1024  # are judged together, since a few rows cannot show that a value is far
_BLOCK_VALUES = 2**17
_FARTHEST = 30.0  # deviations, at which numbers are clipped


class RunningUnits:
    """The `moments` are those of earlier rows, without the rows that hold far values.

    They are revised after 1, 2, 4, ... rows and then after each block, however the rows arrive.
    """

    def __init__(self, start: FittedOnline, numbers: Numbers, moments: Moments) -> None:
        self._scaling_of = functools.partial(numbers.scaling, centres=start.method.fit_intercept)
        self._numbers, self._settled, self._block = numbers, moments, list[Chunk]()
        self._n_rows = 0
        self._block_rows = max(_BLOCK_VALUES >> len(numbers.columns).bit_length(), _FIRST_ROWS)
        self._limits = np.full(start.schema.n_features, np.inf)
        self._limits[numbers.columns] = _FARTHEST if start.method.fit_intercept else np.inf
        self.moments, self._scaling = moments, self._scaling_of(moments)

    @classmethod
    def of(cls, start: FittedOnline) -> "RunningUnits | None":
        numbers, moments = Numbers.of(start.schema), start.moments_so_far()
        return None if numbers is None or moments is None else cls(start, numbers, moments)

    def standardise(self, chunk: Chunk) -> Iterator[Chunk]:
        """The rows in runs, each of which must be learnt before the next is asked for."""
        start, weighted = 0, np.flatnonzero(chunk.row_weights > 0)
        while start < chunk.n_rows:
            length = min(2 ** self._n_rows.bit_length(), self._block_rows)
            room = length - self._n_rows % length
            taken, weighted = weighted[:room], weighted[room:]
            stop = int(taken[-1]) + 1 if len(taken) == room else chunk.n_rows
            yield self._clipped(self._scaling(chunk.sliced(start, stop)))
            if len(taken):
                self._block.append(self._numbers(replace(chunk, extras={}).take(taken)))
                self._n_rows += len(taken)
            if len(taken) == room:
                self._revise()
            start = stop

    def _clipped(self, chunk: Chunk) -> Chunk:
        rows = chunk.rows
        limits = self._limits[rows.indices] if isinstance(rows, Csr) else self._limits
        return chunk.with_rows(with_values(rows, values_of(rows).clip(-limits, limits)))

    def _revise(self) -> None:
        block, reducer = concatenated(self._block), MomentsOf(len(self._numbers.columns))
        self.moments = self._settled.merge(reducer.add(reducer.start(), drop_far_rows(block)))
        self._scaling, self._block = self._scaling_of(self.moments), [block]
        if self._n_rows >= _FIRST_ROWS:
            self._settled, self._block = self.moments, []
