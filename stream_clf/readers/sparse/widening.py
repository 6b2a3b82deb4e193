"""The columns of a stream of sparse rows, which grow as higher indices come."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Csr
from stream_clf.readers.base import Arrival, Event, Streaming, divided
from stream_clf.readers.sparse.blocks import beyond, placed


@dataclass
class Widening:
    """The rows have room for `capacity`, so that they seldom move.

    Unless `may_drop`, a labelled row with an index that can get no column ends the run.
    """

    stream: Streaming
    base: int
    width: int
    capacity: int
    divisor: float | None
    may_drop: bool
    n_dropped: int = 0

    def place_all(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if not isinstance(event, Arrival):
                yield event
                continue
            rows = event.chunk.rows
            assert isinstance(rows, Csr)
            dropped = beyond(rows, self.base, self.limit)
            losing = rows.indptr.searchsorted(dropped, side="right") - 1
            losing = losing[event.chunk.labels[losing] >= 0]
            if len(losing) and not self.may_drop:
                yield self._place(event._replace(chunk=event.chunk.sliced(0, losing[0])))
                remedy = with_option_names(
                    "Give a new model more with --n-features, or drop such values with "
                    "--skip-bad-lines."
                )
                fault = f"an index is beyond the width of {self.limit:,}. {remedy}"
                raise event.error(losing[0], fault)
            self.n_dropped += len(dropped)
            yield self._place(event)

    def _place(self, arrival: Arrival) -> Arrival:
        """Turn the indices as they are written into columns, and widen the rows if need be."""
        chunk, rows, moves = arrival.chunk, arrival.chunk.rows, None
        assert isinstance(rows, Csr)
        if self.stream.grows and rows.width - self.base > self.width:
            indices = rows.indices[np.repeat(chunk.labels >= 0, np.diff(rows.indptr))]
            largest = int(indices.max(initial=0, where=indices < self.limit + self.base))
            self.width = max(self.width, largest + 1 - self.base)
        if self.width > self.capacity:
            moves = np.arange(self.capacity)
            self.capacity = max(self.width, min(self.capacity * 3 // 2, self.limit))
        chunk = chunk.with_rows(placed(rows, self.base, self.width)._replace(width=self.capacity))
        return arrival._replace(chunk=divided(chunk, self.divisor, self.stream.origin), moves=moves)

    @property
    def limit(self) -> int:
        return self.stream.most_width if self.stream.grows else self.width
