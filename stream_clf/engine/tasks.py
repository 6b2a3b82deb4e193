"""What runs inside a Dask task. Chunks are loaded here, because Dask reads ahead without bound."""

import contextlib
import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np

from stream_clf.chunk import Chunk, gather_runs
from stream_clf.engine.blas import serial_blas
from stream_clf.engine.executor import map_in_pool
from stream_clf.engine.loader import Loader
from stream_clf.engine.plan import Reducer, finished
from stream_clf.engine.row_orders import Buffer
from stream_clf.engine.threads import abandoned_if, task_pool
from stream_clf.kernels.rows import Array

T = TypeVar("T")

# What a task loads at a time: the number of a whole chunk, or a shuffle buffer.
Batch: TypeAlias = int | Buffer

_LEAST_MAPPED_ROWS = 512  # a copy of shorter runs costs less than mapping each


@dataclass
class ChunkCache:
    """Where a task gets its chunks: those that are kept, and loaders for the others."""

    loaders: Mapping[int, Loader]
    edges: Array | None  # the row numbers where chunks meet; only buffers need them
    fetch: Callable[[Hashable], Any]  # the value of a key of the user's Dask graph
    kept: dict[int, Chunk] = field(default_factory=dict)
    keep: frozenset[int] = frozenset()
    on_rows: Callable[[int], None] = lambda n_rows: None  # told of the rows added to a summary
    stopped: bool = False
    joined: Chunk | None = None  # all rows, if they are kept: then a shuffle only picks from them

    def get(self, batch: Batch) -> Chunk:
        if self.stopped:
            raise CancelledError
        if isinstance(batch, int):
            return self._whole(batch)
        if self.joined is not None:
            return self.joined.in_place(batch.ids())
        assert self.edges is not None
        by_chunk, order = batch.runs(self.edges)
        return gather_runs([run for each in by_chunk.items() for run in self._runs(*each)], order)

    def _whole(self, index: int) -> Chunk:
        if index in self.kept:
            return self.kept[index]
        chunk = self._load(index, None)
        if index in self.keep:
            self.kept[index] = chunk
        return chunk

    def _runs(self, index: int, runs: list[range]) -> list[tuple[Chunk, range]]:
        """These rows of a chunk. Unless it is kept, no others are held."""
        if index in self.kept or index in self.keep:
            return [(self._whole(index), run) for run in runs]
        picks = [np.arange(run.start, run.stop) for run in runs]
        long = sum(map(len, runs)) > _LEAST_MAPPED_ROWS * (len(runs) - 1)
        if not (long and self.loaders[index].maps_runs):
            picks = [np.concatenate(picks)]
        return [(self._load(index, own), range(len(own))) for own in picks]

    def _load(self, index: int, picks: Array | None) -> Chunk:
        loader = self.loaders[index]
        return loader.load([self.fetch(key) for key in loader.inputs], picks)


def scan(
    reducer: Reducer[T],
    batches: Sequence[Batch],
    cache: ChunkCache,
    ahead: int = 0,
    earlier: T | None = None,
) -> T:
    """Add some chunks to a summary, loading at most `ahead` of them in advance."""
    # Dask may hold on to `earlier`, and run this task on it again.
    summary = reducer.start() if earlier is None else copy.deepcopy(earlier)
    with (
        serial_blas(),
        abandoned_if(lambda: cache.stopped),
        task_pool(ahead) as pool,
        contextlib.closing(map_in_pool(pool, cache.get, batches, ahead)) as chunks,
    ):
        for chunk in chunks:
            summary = reducer.add(summary, chunk)
            cache.on_rows(chunk.n_rows)
            del chunk  # or it would outlive the loading of the next
        return finished(reducer, summary)
