"""Several cores in one shuffled epoch: lanes learn side by side, and are joined after each round.

Lanes take turns row by row, so near-duplicates reach them all, as their mean assumes. A round is a
piece of a buffer, or several buffers. So a row's lane and round follow from its position in the
epoch alone: threads, executors and the slices that `memory` cuts never change the result.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Pass, Plan
from stream_clf.engine.row_orders import Shuffled
from stream_clf.engine.threads import TaskThreads, task_threads
from stream_clf.kernels.rows import Array

S = TypeVar("S")
L = TypeVar("L")

_LEAST_LANE_ROWS = 1024
_LEAST_ROUND_ROWS = 8192  # of a lane, so that handing out the work costs little beside it
_WEIGHTS_PER_ROW = 8  # joining this many weights costs little beside learning a row
_LEAST_ROWS_FOR_LANES = 100_000


class LaneLearner(Protocol[S, L]):
    """An epoch that can be split. It is pickled to reach workers, and so are its lanes."""

    def start(self) -> S:
        """A new summary, from which the epoch starts."""

    def fork(self, summary: S, n_lanes: int) -> list[L]:
        """The lanes of a round."""

    def learner_of(self, summary: S, chunk: Chunk) -> Callable[[L, range], None]:
        """What has a lane learn some rows of the chunk, in place.

        Of the summary, it may change only the entries of those rows.
        """

    def join(self, summary: S, lanes: list[L]) -> S:
        """The summary after a round. If a view drops rows, the last round's lanes may have none."""


def count_lanes(n_lanes: int | str, n_rows: int) -> int:
    """What the setting `n_lanes` means for this data. On few rows, joining costs what it gains."""
    if n_lanes == "auto":
        return 2 if n_rows >= _LEAST_ROWS_FOR_LANES else 1
    # A lane without rows would still shorten the steps of the others.
    return min(int(n_lanes), max(n_rows // _LEAST_LANE_ROWS, 1))


@dataclass(frozen=True)
class Lanes:
    """`count` lanes, each of which learns about `rows` rows in a round."""

    count: int
    rows: int
    threads: TaskThreads

    @classmethod
    def for_active_rows(cls, n_lanes: int | str, n_rows: int, n_active: int, size: int) -> "Lanes":
        """For a model of so many weights, and an epoch that skips all but some of the rows.

        Lanes shorten each other's steps, so each needs a round of rows that are not skipped.
        """
        count = min(count_lanes(n_lanes, n_active), max(n_active // _LEAST_ROUND_ROWS, 1))
        # Rounds should be many and long, so take the geometric mean of the extremes.
        balanced = math.isqrt(_LEAST_LANE_ROWS * n_active)
        rows = max(balanced, size // _WEIGHTS_PER_ROW, _LEAST_ROUND_ROWS)
        return cls(count, rows * n_rows // max(n_active, 1), task_threads(1))

    def epoch(self, learner: LaneLearner[S, L], name: str, order: Shuffled, n_rows: int) -> Plan[S]:
        """The plan of one pass. Lanes are not merged, so the order must have one shard."""
        sizes = order.buffer_sizes(n_rows)
        rounds_per_buffer = sizes.mean() / (self.count * self.rows)
        pieces = max(round(rounds_per_buffer), 1)
        ends = np.diff(np.outer(sizes, np.arange(pieces + 1)) // pieces).cumsum()
        ends = ends[::-1][:: max(round(1 / rounds_per_buffer), 1)][::-1]
        reducer = _Rounds(self, learner, ends)
        current: _Round[S, L] = yield Pass(reducer, name, order)
        # Not in `finish`: on a cluster an epoch is several tasks, and one may end within a round.
        return learner.join(current.summary, current.lanes) if current.lanes else current.summary


@dataclass
class _Round(Generic[S, L]):
    summary: S
    lanes: list[L]  # empty between rounds
    position: int = 0  # in the epoch


@dataclass(frozen=True)
class _Rounds(Generic[S, L]):
    lanes: Lanes
    learner: LaneLearner[S, L]
    ends: Array  # of each round, as positions in the epoch

    def start(self) -> _Round[S, L]:
        return _Round(self.learner.start(), [])

    def add(self, current: _Round[S, L], chunk: Chunk) -> _Round[S, L]:
        learn, zero = self.learner.learner_of(current.summary, chunk), current.position
        while current.position < zero + chunk.n_rows:
            end = int(self.ends[self.ends.searchsorted(current.position, side="right")])
            stop = min(end, zero + chunk.n_rows)
            current.lanes = current.lanes or self.learner.fork(current.summary, self.lanes.count)
            self._learn(learn, current, range(current.position - zero, stop - zero))
            current.position = stop
            if stop == end:
                current = _Round(self.learner.join(current.summary, current.lanes), [], stop)
        return current

    def _learn(self, learn: Callable[[L, range], None], current: _Round[S, L], rows: range) -> None:
        count = self.lanes.count

        def learn_lane(number: int) -> None:
            own = rows[(number - current.position) % count :: count]
            if own:
                learn(current.lanes[number], own)

        self.lanes.threads.map(learn_lane, range(count))
