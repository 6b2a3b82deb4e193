"""Passes on this machine's threads."""

import functools
import weakref
from collections.abc import Callable, Generator, Sequence
from typing import Any

from stream_clf.chunk import Chunk, bytes_in_place, gather_runs
from stream_clf.engine.blas import serial_blas
from stream_clf.engine.budget import spread_within
from stream_clf.engine.config import settings
from stream_clf.engine.dask_blocks import DaskBlocks
from stream_clf.engine.derived import DerivedStore, scan_derived
from stream_clf.engine.executor import Threads
from stream_clf.engine.layout import Layout
from stream_clf.engine.mapping import map_on_threads
from stream_clf.engine.plan import Reducer
from stream_clf.engine.row_orders import Derived
from stream_clf.engine.tasks import Batch, ChunkCache, scan
from stream_clf.engine.threads import task_pool


class LocalChunks:
    """Chunks, if it `keeps` them, and derived columns share `room`."""

    def __init__(
        self,
        threads: Threads,
        layout: Layout,
        keeps: bool,
        room: int,
        on_rows: Callable[[int], None],
    ) -> None:
        loaders, self._threads, self._runs = layout.loaders, threads, layout.runs
        self._derived = weakref.WeakKeyDictionary[object, DerivedStore]()
        costs = [0 if loader.in_memory else loader.nbytes for loader in loaders]
        keep = spread_within(costs, room if keeps else 0)
        self.kept_bytes = sum(costs[index] for index in keep)
        self._spare_bytes = room - self.kept_bytes
        fetch = DaskBlocks(layout.graph, loaders, threads.pool)
        self._cache = ChunkCache(
            dict(enumerate(loaders)), layout.edges, fetch, keep=keep, on_rows=on_rows
        )

    def reduce(self, reducer: Reducer[Any], runs: Sequence[Sequence[Batch]], name: str) -> Any:
        if len(runs) == 1:
            return self.fold(reducer, runs[0], name)
        cache = self._cache
        self._prepare(runs[0][0])
        # Mapping a chunk is mostly waiting, so each task then has the next one read meanwhile.
        waits = any(each.maps_runs for n, each in cache.loaders.items() if n not in cache.kept)
        ahead = int(waits and self._threads.count > 1 and isinstance(runs[0][0], int))
        return self._threads.reduce(lambda run: scan(reducer, run, cache, ahead), runs)

    def reduce_derived(self, reducer: Any, order: Derived, name: str) -> Any:
        if order.identity not in self._derived:
            sizes = [loader.n_rows * order.row_bytes for loader in self._cache.loaders.values()]
            taken = sum(store.kept_bytes for store in self._derived.values())
            self._derived[order.identity] = DerivedStore(sizes, self._spare_bytes - taken)
        store = self._derived[order.identity]
        parts = [store.each(order, run, self._cache) for run in self._runs]
        return self._threads.reduce(functools.partial(scan_derived, reducer), parts)

    def fold(self, reducer: Reducer[Any], batches: Sequence[Batch], name: str) -> Any:
        self._prepare(batches[0])
        ahead = min(self._threads.count - 1, len(batches) - 1, 2)
        with task_pool(settings().threads - 1):
            return scan(reducer, batches, self._cache, ahead)

    def map(self, function: Callable[[Chunk], Any], name: str) -> Generator[Any]:
        """It has threads of its own, so that no call outlives the generator."""
        indices, count = self._cache.loaders, self._threads.count
        ahead = count if min(count, len(indices)) > 1 else 0
        return map_on_threads(lambda index: function(self._cache.get(index)), indices, ahead)

    def _prepare(self, first: Batch) -> None:
        """A shuffle buffer needs many chunks at once, so load those to be kept on all threads."""
        cache = self._cache
        if isinstance(first, int) or cache.joined is not None or len(cache.keep) <= 1:
            return
        list(self._threads.pool.map(serial_blas()(cache.get), cache.keep - cache.kept.keys()))
        if len(cache.kept) == len(cache.loaders):
            chunks = [cache.kept[index] for index in cache.loaders]
            alike = len({chunk.located.dtypes for chunk in chunks}) == 1  # or they would be copied
            if alike and sum(map(bytes_in_place, chunks)) <= self._spare_bytes:
                joined = gather_runs([(chunk, range(chunk.n_rows)) for chunk in chunks])
                cache.joined = joined.numbered(0, None)

    def close(self) -> None:
        self._cache.stopped = True  # after an error or Ctrl-C, tasks stop at their next chunk
        self._threads.close()
        self._cache.kept.clear()
        self._derived.clear()
        self._cache.joined = None
