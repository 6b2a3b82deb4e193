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
        dealt: _Dealt[S, L] = yield Pass(_Dealing(self, learner), name, order)
        # Not in `finish`: on a cluster an epoch is several tasks, and one may end within a round.
        return learner.join(dealt.summary, dealt.lanes) if dealt.lanes else dealt.summary


@dataclass
class _Dealt(Generic[S, L]):
    summary: S
    lanes: list[L]  # empty between rounds
    position: int = 0  # in the round


@dataclass(frozen=True)
class _Dealing(Generic[S, L]):
    lanes: Lanes
    learner: LaneLearner[S, L]

    def start(self) -> _Dealt[S, L]:
        return _Dealt(self.learner.start(), [])

    def add(self, dealt: _Dealt[S, L], chunk: Chunk) -> _Dealt[S, L]:
        round_rows = self.lanes.count * (self.lanes.rows // self._block_rows * self._block_rows)
        ends = range(round_rows - dealt.position, chunk.n_rows, round_rows)
        for start, stop in pairwise([0, *ends, chunk.n_rows]):
            dealt.lanes = dealt.lanes or self.learner.fork(dealt.summary, self.lanes.count)
            self._deal(dealt, chunk, start, stop)
            dealt.position += stop - start
            if dealt.position == round_rows:
                dealt = _Dealt(self.learner.join(dealt.summary, dealt.lanes), [])
        return dealt

    @property
    def _block_rows(self) -> int:
        return min(self.lanes.rows, _MOST_BLOCK_ROWS)

    def _deal(self, dealt: _Dealt[S, L], chunk: Chunk, start: int, stop: int) -> None:
        count, size, zero = self.lanes.count, self._block_rows, start - dealt.position

        def learn(number: int) -> None:
            firsts = np.arange(zero + number * size, stop, count * size)
            picks = np.add.outer(firsts, np.arange(size)).ravel()
            picks = picks[slice(*np.searchsorted(picks, [start, stop]))]
            if len(picks):
                own = chunk if len(picks) == chunk.n_rows else gather_view([(chunk, picks)])
                self.learner.learn(dealt.summary, dealt.lanes[number], own)

        self.lanes.threads.each(learn, range(count))
