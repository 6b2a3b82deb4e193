"""Several cores in one shuffled epoch: lanes learn side by side, and are joined after each round.

A row's lane and round follow from its position in the epoch alone. So the threads, the executor
and the slices that `memory` cuts from a buffer never change the result.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, Protocol, TypeVar

import numpy as np

from stream_clf.chunk import Chunk, gather_view
from stream_clf.engine.plan import Pass, Plan
from stream_clf.engine.row_orders import Shuffled
from stream_clf.engine.threads import TaskThreads

S = TypeVar("S")
L = TypeVar("L")

_MOST_BLOCK_ROWS = 1024  # lanes take turns at blocks, so that any slice of a round occupies all
_LEAST_ROWS_FOR_LANES = 100_000


class LaneLearner(Protocol[S, L]):
    """An epoch that can be split. It is pickled to reach workers, and so are its lanes."""

    def start(self) -> S:
        """A new summary, from which the epoch starts."""

    def fork(self, summary: S, n_lanes: int) -> list[L]:
        """The lanes of a round."""

    def learn(self, summary: S, lane: L, chunk: Chunk) -> None:
        """Change the lane in place. Of the summary, it may change only these rows' entries."""

    def join(self, summary: S, lanes: list[L]) -> S:
        """The summary after a round. In the last, lanes may have had fewer rows, or none."""


def count_lanes(n_lanes: int | str, n_rows: int) -> int:
    """What the setting `n_lanes` means for this data. On few rows, joining costs what it gains."""
    if n_lanes == "auto":
        return 2 if n_rows >= _LEAST_ROWS_FOR_LANES else 1
    # A lane without rows would still shorten the steps of the others.
    return min(int(n_lanes), max(n_rows // _MOST_BLOCK_ROWS, 1))


@dataclass(frozen=True)
class Lanes:
    """`count` lanes, each of which learns about `rows` rows in a round."""

    count: int
    rows: int
    threads: TaskThreads

    def epoch(self, learner: LaneLearner[S, L], name: str, order: Shuffled) -> Plan[S]:
        """The plan of one pass. Lanes are not merged, so the order must have one shard."""
        current: _Round[S, L] = yield Pass(_Rounds(self, learner), name, order)
        # Not in `finish`: on a cluster an epoch is several tasks, and one may end within a round.
        return learner.join(current.summary, current.lanes) if current.lanes else current.summary


@dataclass
class _Round(Generic[S, L]):
    summary: S
    lanes: list[L]  # empty between rounds
    position: int = 0  # in the round


@dataclass(frozen=True)
class _Rounds(Generic[S, L]):
    lanes: Lanes
    learner: LaneLearner[S, L]

    def start(self) -> _Round[S, L]:
        return _Round(self.learner.start(), [])

    def add(self, current: _Round[S, L], chunk: Chunk) -> _Round[S, L]:
        round_rows = self.lanes.count * (self.lanes.rows // self._block_rows * self._block_rows)
        ends = range(round_rows - current.position, chunk.n_rows, round_rows)
        for start, stop in pairwise([0, *ends, chunk.n_rows]):
            current.lanes = current.lanes or self.learner.fork(current.summary, self.lanes.count)
            self._learn_in_lanes(current, chunk, start, stop)
            current.position += stop - start
            if current.position == round_rows:
                current = _Round(self.learner.join(current.summary, current.lanes), [])
        return current

    @property
    def _block_rows(self) -> int:
        return min(self.lanes.rows, _MOST_BLOCK_ROWS)

    def _learn_in_lanes(self, current: _Round[S, L], chunk: Chunk, start: int, stop: int) -> None:
        count, size, zero = self.lanes.count, self._block_rows, start - current.position

        def learn(number: int) -> None:
            firsts = np.arange(zero + number * size, stop, count * size)
            picks = np.add.outer(firsts, np.arange(size)).ravel()
            picks = picks[slice(*np.searchsorted(picks, [start, stop]))]
            if len(picks):
                own = chunk if len(picks) == chunk.n_rows else gather_view([(chunk, picks)])
                self.learner.learn(current.summary, current.lanes[number], own)

        self.lanes.threads.each(learn, range(count))
