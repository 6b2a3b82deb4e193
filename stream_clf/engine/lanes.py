"""Several cores in one shuffled epoch: lanes learn side by side, and are joined after each round.

Each buffer is cut into equal pieces, and each piece into a part for every lane. A round is one
piece, or several. So a row's lane and round follow from its position in the epoch alone: threads,
executors and the slices that `memory` cuts from a buffer never change the result.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Pass, Plan
from stream_clf.engine.row_orders import Shuffled
from stream_clf.engine.threads import TaskThreads
from stream_clf.kernels.rows import Array

S = TypeVar("S")
L = TypeVar("L")

_LEAST_LANE_ROWS = 1024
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
    """`count` lanes, each of which learns about `rows` rows in a round.

    A lane's part of a piece is consecutive rows, unless lanes `alternate` row by row. That gives
    all of them the same near-duplicates, but suits no learner that writes a value for each row.
    """

    count: int
    rows: int
    threads: TaskThreads
    alternate: bool = False

    def epoch(self, learner: LaneLearner[S, L], name: str, order: Shuffled, n_rows: int) -> Plan[S]:
        """The plan of one pass. Lanes are not merged, so the order must have one shard."""
        sizes = order.buffer_sizes(n_rows)
        rounds_per_buffer = sizes.mean() / (self.count * self.rows)
        pieces = max(round(rounds_per_buffer), 1)
        edges = np.append(0, np.diff(np.outer(sizes, np.arange(pieces + 1)) // pieces).cumsum())
        reducer = _Rounds(self, learner, edges, max(round(1 / rounds_per_buffer), 1))
        current: _Round[S, L] = yield Pass(reducer, name, order)
        # Not in `finish`: on a cluster an epoch is several tasks, and one may end within a round.
        return learner.join(current.summary, current.lanes) if current.lanes else current.summary

    def part_of(self, piece: range, lane: int) -> range:
        if self.alternate:
            return piece[lane :: self.count]
        return piece[len(piece) * lane // self.count : len(piece) * (lane + 1) // self.count]


@dataclass
class _Round(Generic[S, L]):
    summary: S
    lanes: list[L]  # empty between rounds
    position: int = 0  # in the epoch


@dataclass(frozen=True)
class _Rounds(Generic[S, L]):
    """Piece p is the positions from `edges[p]` to `edges[p + 1]`."""

    lanes: Lanes
    learner: LaneLearner[S, L]
    edges: Array
    pieces_per_round: int

    def start(self) -> _Round[S, L]:
        return _Round(self.learner.start(), [])

    def add(self, current: _Round[S, L], chunk: Chunk) -> _Round[S, L]:
        learn, zero = self.learner.learner_of(current.summary, chunk), current.position
        while current.position < zero + chunk.n_rows:
            piece = int(self.edges.searchsorted(current.position, side="right")) - 1
            first = piece - piece % self.pieces_per_round
            edges = self.edges[first : first + self.pieces_per_round + 1]
            current.lanes = current.lanes or self.learner.fork(current.summary, self.lanes.count)
            self._learn(learn, current.lanes, (edges - zero).tolist(), chunk.n_rows)
            current.position = min(int(edges[-1]), zero + chunk.n_rows)
            if current.position == edges[-1]:
                summary = self.learner.join(current.summary, current.lanes)
                current = _Round(summary, [], current.position)
        return current

    def _learn(
        self, learn: Callable[[L, range], None], lanes: list[L], edges: list[int], n_rows: int
    ) -> None:
        """The edges are counted from the chunk's first row, and may lie outside it."""

        def learn_lane(number: int) -> None:
            for piece in map(range, edges, edges[1:]):
                part = self.lanes.part_of(piece, number)
                rows = part[bisect_left(part, 0) : bisect_left(part, n_rows)]
                if rows:
                    learn(lanes[number], rows)

        self.lanes.threads.map(learn_lane, range(len(lanes)))
