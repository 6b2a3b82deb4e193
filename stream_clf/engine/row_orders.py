"""Which rows a pass reads, and in what order.

Samples and shuffles are defined on row numbers, so they do not depend on the chunking, the
container, the memory, the threads or the executor. `together` serves the order with the lowest
`priority` first, so that plans that lag behind catch up, and then share the full reads.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.kernels.compiler import helper, kernel
from stream_clf.kernels.rows import Array

BUFFER_ROWS = 2**16
_STRATA = 32
_RUNS_IN_BUFFER = 4096  # of 16 rows, in a full one; fewer rows stay in the cache anyway


@dataclass(frozen=True)
class AnyOrder:
    """Every row. Runs of chunks are summarised in parallel, and merged in a fixed tree."""

    priority = (3, 0)
    stride = 1


@dataclass(frozen=True)
class Sample:
    """One row, at a scattered place, of every `stride` rows. Summarised like `AnyOrder`."""

    stride: int
    priority = (0, 0)

    def picks(self, offset: int, n_rows: int) -> Array:
        """The sample's positions in the chunk that starts at row `offset`."""
        strata = np.arange(offset // self.stride, (offset + n_rows - 1) // self.stride + 1)
        positions = self._chosen(strata) - offset
        return positions[slice(*positions.searchsorted((0, n_rows)))]

    def holds(self, ids: Array) -> Array:
        """Whether each of these rows is in the sample."""
        strata = ids // self.stride
        low, high = strata.min(initial=2**62), strata.max(initial=0)
        if high - low >= len(ids):
            return np.asarray(self._chosen(strata) == ids)
        chosen = self._chosen(np.arange(low, high + 1))  # once for all the rows of a stratum
        return np.asarray(chosen.take(strata - low) == ids)

    def _chosen(self, strata: Array) -> Array:
        return np.asarray(strata * self.stride + (uniform(strata, 0) * self.stride).astype(int))


def one_in(stride: int) -> Sample | AnyOrder:
    """One row of every `stride`. Unlike `Sample(1)`, all rows are a full read."""
    return Sample(stride) if stride > 1 else AnyOrder()


@dataclass(frozen=True)
class InOrder:
    """Every row, first to last, into one summary that is never merged."""

    priority = (1, 0)


@dataclass(frozen=True)
class Shuffled:
    """Every row, in random order, through buffers of blocks drawn from the whole dataset.

    With several `shards`, the buffers are divided among summaries that are merged at the end.
    If it is `scrambled`, the rows of a run change their order too, which makes reading slower.
    """

    seed: int
    epoch: int
    shards: int = 1
    scrambled: bool = False

    @property
    def priority(self) -> tuple[int, int]:
        return 2, self.epoch

    def buffers(self, n_rows: int) -> list["Buffer"]:
        """Cut the rows into strata, and give each buffer one block of every stratum.

        So each buffer holds sorted labels in about their true proportions.
        """
        return [Buffer(*blocks, self) for blocks in zip(*_blocks(self, n_rows), strict=True)]

    def buffer_sizes(self, n_rows: int) -> Array:
        starts, stops = _blocks(self, n_rows)
        return np.asarray((stops - starts).sum(axis=1))


@dataclass(frozen=True)
class FirstBuffer:
    """The first buffer of a shuffle: a sample of blocks, which is quick to read but lumpy."""

    n_rows: int
    priority = (0, 1)

    @property
    def buffer(self) -> "Buffer":
        return Shuffled(0, 0).buffers(self.n_rows)[0]

    @property
    def stride(self) -> int:
        """How many rows each stands for."""
        return -(-self.n_rows // BUFFER_ROWS)


class _Identity:
    """What is derived lasts as long as this does."""


Columns: TypeAlias = dict[str, Array]


@dataclass(frozen=True)
class Derived:
    """Like `AnyOrder`, but the reducer gets the columns that `make` derives from each chunk.

    They are made once for all passes in this order. A reducer may replace some by others of the
    same shape, in one `update`. It must not rely on that: lost columns are made again.
    """

    make: Callable[[Chunk], Columns] = field(compare=False)
    row_bytes: int
    identity: _Identity = field(default_factory=_Identity)
    again: bool = field(default=False, compare=False)  # an earlier pass has read the data
    priority = (4, 0)


RowOrder: TypeAlias = AnyOrder | Sample | FirstBuffer | InOrder | Shuffled | Derived


def is_sample(order: RowOrder) -> bool:
    return isinstance(order, Sample | FirstBuffer)


def is_full_read(order: RowOrder) -> bool:
    """Whether it counts in `n_passes`."""
    return not (is_sample(order) or (isinstance(order, Derived) and order.again))


def is_sequential(order: RowOrder) -> bool:
    """Whether all rows go into one summary, in one task."""
    return isinstance(order, InOrder) or (isinstance(order, Shuffled) and order.shards == 1)


@dataclass(frozen=True)
class Buffer:
    """Blocks of rows, `starts[b]:stops[b]`, that are shuffled together.

    With `positions`, it stands for that slice of the shuffled order alone.
    """

    starts: Array
    stops: Array
    shuffle: Shuffled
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

    def runs(self, edges: Array) -> tuple[dict[int, list[range]], Array]:
        """The rows wanted of each chunk, and the order in which to take all those rows.

        `edges` are the row numbers where chunks meet.
        """
        order = self._shuffle(np.array([0]), np.array([self.n_rows]))
        if self.positions is None:
            return _by_chunk(self.starts, self.stops, edges), order
        wanted, order = np.unique(order[self.positions], return_inverse=True)
        ids = _ranges(self.starts, self.stops)[wanted]
        gaps = np.flatnonzero(np.diff(ids) > 1)
        return _by_chunk(ids[np.append(0, gaps + 1)], ids[np.append(gaps, -1)] + 1, edges), order

    def ids(self) -> Array:
        """The numbers of its rows, in their order."""
        return self._shuffle(self.starts, self.stops)[self.positions or ...]

    def chunks(self, edges: Array) -> list[int]:
        """The chunks that `runs` names. Only for a slice does finding them take a shuffle."""
        whole = self.positions is None
        return list(_by_chunk(self.starts, self.stops, edges) if whole else self.runs(edges)[0])

    def _shuffle(self, starts: Array, stops: Array) -> Array:
        """The numbers of these ranges, in permuted runs. Memory delivers runs twice as fast."""
        ends = np.cumsum(stops - starts)
        numbers, length = np.empty(ends[-1], np.int64), -(-int(ends[-1]) // _RUNS_IN_BUFFER)
        runs, within = _permutations(self.shuffle, -(-(len(numbers) // length) // _STRATA), length)
        _list_runs(runs, within, ends, stops - ends, numbers)
        return numbers


@kernel
def _list_runs(runs: Array, within: Array, ends: Array, shifts: Array, out: Array) -> None:
    """Position p, in the range that is the first to end after it, stands for p + its shift."""
    length, n_runs, done = len(within), len(out) // len(within), np.uint64(0)
    for run in runs:
        if run < n_runs:
            first = run * length
            own = _find_range(ends, first)
            for offset in within:
                position = first + offset
                shift = shifts[own if position < ends[own] else _find_range(ends, position)]
                out[done] = position + shift
                done += np.uint64(1)
    for position in range(n_runs * length, len(out)):  # what is left of a run stays last
        out[position] = position + shifts[_find_range(ends, position)]


@helper
def _find_range(ends: Array, position: int) -> np.uint64:
    count = np.uint64(0)
    for n in range(len(ends)):
        count += np.uint64(ends[n] <= position)
    return count


@functools.lru_cache(4)
def _blocks(shuffle: Shuffled, n_rows: int) -> tuple[Array, Array]:
    """Their starts and stops, with a row for each buffer."""
    n_buffers = min(shuffle.shards * -(-n_rows // (BUFFER_ROWS * shuffle.shards)), n_rows)
    n_strata = 1 if n_buffers == 1 else min(_STRATA, n_rows // n_buffers)
    edges = np.linspace(0, n_rows, n_strata * n_buffers + 1).astype(np.int64)
    random = np.random.default_rng([shuffle.seed, shuffle.epoch])
    blocks = _stratified(n_strata, n_buffers, random)
    return edges[blocks], edges[blocks + 1]


@functools.lru_cache(4)
def _permutations(shuffle: Shuffled, n_groups: int, length: int) -> tuple[Array, Array]:
    """Of the runs, and of the rows in a run. The buffers of an epoch share them.

    Runs are spread over the order as blocks are over buffers, so every part of it is mixed.
    """
    random = np.random.default_rng([shuffle.seed, shuffle.epoch, 1])
    runs = random.permuted(_stratified(_STRATA, n_groups, random), axis=1)
    return runs.ravel(), random.permutation(length) if shuffle.scrambled else np.arange(length)


def _by_chunk(starts: Array, stops: Array, edges: Array) -> dict[int, list[range]]:
    """Ranges of row numbers, cut where chunks meet, as positions in each chunk."""
    firsts, ends = edges.searchsorted(starts, side="right") - 1, edges.searchsorted(stops)
    chunks = _ranges(firsts, ends)
    lows = np.maximum(starts.repeat(ends - firsts) - edges[chunks], 0)
    highs = np.minimum(stops.repeat(ends - firsts), edges[chunks + 1]) - edges[chunks]
    by_chunk: dict[int, list[range]] = {}
    for chunk, run in zip(chunks.tolist(), map(range, lows.tolist(), highs.tolist()), strict=True):
        by_chunk.setdefault(chunk, []).append(run)
    return by_chunk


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
    numbers = np.empty(ids.shape)
    _draw(ids.astype(np.uint64).ravel(), np.uint64(seed % 2**64), numbers.ravel())
    return numbers


@kernel
def _draw(ids: Array, seed: np.uint64, out: Array) -> None:
    for i in range(len(ids)):
        out[i] = (_mix(ids[i] + _mix(seed)) >> np.uint64(11)) * 2.0**-53


@helper
def _mix(state: np.uint64) -> np.uint64:
    state = (state + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))
