"""Which rows a pass reads, and in what order.

Samples and shuffles are defined on row numbers, so they do not depend on the chunking, the
container, the memory, the threads or the executor. `together` serves the order with the lowest
`priority` first, so that plans that lag behind catch up, and then share the full reads.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from stream_clf.kernels.rows import Array

BUFFER_ROWS = 2**16
_BLOCKS_IN_BUFFER = 64
_RUN_ROWS = 32
_WINDOW_ROWS = 4096


@dataclass(frozen=True)
class AnyOrder:
    """Every row. Runs of chunks are summarised in parallel, and merged in a fixed tree."""

    priority = (3, 0)


@dataclass(frozen=True)
class Sample:
    """One row, at a scattered place, of every `stride` rows. Summarised like `AnyOrder`."""

    stride: int
    priority = (0, 0)

    def picks(self, offset: int, n_rows: int) -> Array:
        """The sample's positions in the chunk that starts at row `offset`."""
        strata = np.arange(offset // self.stride, (offset + n_rows - 1) // self.stride + 1)
        positions = strata * self.stride + (uniform(strata, 0) * self.stride).astype(int) - offset
        picks: Array = positions[(positions >= 0) & (positions < n_rows)]
        return picks


@dataclass(frozen=True)
class InOrder:
    """Every row, first to last, into one summary that is never merged."""

    priority = (1, 0)


@dataclass(frozen=True)
class Shuffled:
    """Every row, in random order, through buffers of blocks drawn from the whole dataset.

    With several `shards`, the buffers are divided among summaries that are merged at the end.
    """

    seed: int
    epoch: int
    shards: int = 1

    @property
    def priority(self) -> tuple[int, int]:
        return 2, self.epoch

    def buffers(self, n_rows: int) -> list["Buffer"]:
        """Cut the rows into strata, and give each buffer one block of every stratum.

        So each buffer holds sorted labels in about their true proportions.
        """
        n_buffers = min(self.shards * -(-n_rows // (BUFFER_ROWS * self.shards)), n_rows)
        n_strata = 1 if n_buffers == 1 else min(_BLOCKS_IN_BUFFER, n_rows // n_buffers)
        edges = np.linspace(0, n_rows, n_strata * n_buffers + 1).astype(np.int64)
        random = np.random.default_rng([self.seed, self.epoch])
        return [
            Buffer(edges[blocks], edges[blocks + 1], (self.seed, self.epoch, number + 1))
            for number, blocks in enumerate(_stratified(n_strata, n_buffers, random))
        ]


RowOrder: TypeAlias = AnyOrder | Sample | InOrder | Shuffled


@dataclass(frozen=True)
class Buffer:
    """Blocks of rows, `starts[b]:stops[b]`, that are shuffled together.

    With `positions`, it stands for that slice of the shuffled order alone.
    """

    starts: Array
    stops: Array
    seed: tuple[int, ...]
    positions: slice | None = None

    @property
    def n_rows(self) -> int:
        return int((self.stops - self.starts).sum())

    def cut(self, most_rows: int) -> list["Buffer"]:
        """Buffers that give the same rows in the same order, and load fewer at a time."""
        if self.n_rows <= most_rows:
            return [self]
        starts = range(0, self.n_rows, most_rows)
        return [replace(self, positions=slice(start, start + most_rows)) for start in starts]

    def picks(self, edges: Array) -> tuple[dict[int, Array], Array]:
        """The positions wanted of each chunk, and the order in which to take all those picks.

        `edges` are the row numbers where chunks meet.
        """
        ids, order = _ranges(self.starts, self.stops), self._order()
        if self.positions is not None:
            wanted, order = np.unique(order[self.positions], return_inverse=True)
            ids = ids[wanted]
        chunks = self._chunks_of_blocks(edges)
        cuts = np.append(np.searchsorted(ids, edges[chunks]), len(ids))
        picks = ids - np.repeat(edges[chunks], np.diff(cuts))
        pieces = zip(chunks, pairwise(cuts.tolist()), strict=True)
        return {chunk: picks[start:stop] for chunk, (start, stop) in pieces if start < stop}, order

    def chunks(self, edges: Array) -> list[int]:
        """The chunks that `picks` names. Only for a slice does finding them take a shuffle."""
        if self.positions is None:
            return self._chunks_of_blocks(edges)
        return list(self.picks(edges)[0])

    def _chunks_of_blocks(self, edges: Array) -> list[int]:
        firsts = np.searchsorted(edges, self.starts, side="right") - 1
        ends = np.searchsorted(edges, self.stops)
        return list(np.unique(_ranges(firsts, ends)).tolist())

    def _order(self) -> Array:
        """Spread short runs of rows over windows, as blocks over buffers, and shuffle those.

        A window's rows lie on few pages, which makes reading them half again as fast.
        """
        random, n_rows = np.random.default_rng(self.seed), self.n_rows
        n_windows = -(-n_rows // _WINDOW_ROWS)
        runs = _stratified(-(-n_rows // (n_windows * _RUN_ROWS)), n_windows, random)
        windows = np.add.outer(_RUN_ROWS * runs, np.arange(_RUN_ROWS)).reshape(n_windows, -1)
        shuffled = windows.take(random.permutation(windows.shape[1]), axis=1)
        order: Array = shuffled[shuffled < n_rows]
        return order


def _ranges(starts: Array, stops: Array) -> Array:
    """The numbers of each range, one after another."""
    lengths = stops - starts
    numbers: Array = np.repeat(stops - lengths.cumsum(), lengths)
    numbers += np.arange(len(numbers))
    return numbers


def _stratified(n_strata: int, n_groups: int, random: np.random.Generator) -> Array:
    """A row for each group, with one item of every stratum of `n_groups` consecutive items."""
    return random.permuted(np.arange(n_strata * n_groups).reshape(n_strata, n_groups), axis=1).T


def uniform(ids: Array, seed: int) -> Array:
    """A number in [0, 1) for each row, from its number and the seed alone (SplitMix64)."""
    mixed = _mix(ids.astype(np.uint64) + _mix(np.array([seed % 2**64], np.uint64)))
    return (mixed >> np.uint64(11)) * 2.0**-53


def _mix(state: Array) -> Array:
    state = (state + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: Array = state ^ (state >> np.uint64(31))
    return mixed
