"""Running a pass on this machine's threads."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

from stream_clf.chunk import Chunk, bytes_in_place, gather_runs
from stream_clf.engine.blas import serial_blas
from stream_clf.engine.budget import spread_within
from stream_clf.engine.config import settings
from stream_clf.engine.dask_blocks import DaskBlocks
from stream_clf.engine.derived import DerivedStore, scan_derived
from stream_clf.engine.layout import Layout
from stream_clf.engine.mapping import map_in_pool, map_on_threads
from stream_clf.engine.plan import Reducer, merge_in_pairs
from stream_clf.engine.row_orders import Derived
from stream_clf.engine.tasks import Batch, ChunkCache, scan
from stream_clf.engine.threads import task_pool


class LocalExecutor:
    """Runs tasks on threads. Chunks, if it `keeps` them, and derived columns share `room`."""

    def __init__(
        self, layout: Layout, keeps: bool, room: int, on_rows: Callable[[int], None]
    ) -> None:
        loaders, self._runs, self._on_rows = layout.loaders, layout.runs, on_rows
        self._derived = weakref.WeakKeyDictionary[object, DerivedStore]()
        costs = [0 if loader.in_memory else loader.nbytes for loader in loaders]
        keep = spread_within(costs, room if keeps else 0)
        self.kept_bytes = sum(costs[index] for index in keep)
        self._threads, self._spare_bytes = layout.threads, room - self.kept_bytes
        self._pool = ThreadPoolExecutor(layout.threads, "stream-clf")
        fetch = DaskBlocks(layout.graph, loaders, self._pool)
        self._cache = ChunkCache(
            dict(enumerate(loaders)), layout.edges, fetch, keep=keep, on_rows=on_rows
        )

    def reduce(self, reducer: Reducer[Any], runs: Sequence[Sequence[Batch]], name: str) -> Any:
        if len(runs) == 1:
            return self.fold(reducer, runs[0], name)
        self._prepare(runs[0][0])
        ahead = int(self._threads > 1 and isinstance(runs[0][0], int) and self._waits_for_disk)
        task = functools.partial(scan, reducer, None, cache=self._cache, ahead=ahead)
        with contextlib.closing(map_in_pool(self._pool, task, runs, self._threads)) as summaries:
            return merge_in_pairs(summaries)

    def reduce_derived(self, reducer: Any, order: Derived, name: str) -> Any:
        cache = self._cache
        if order.identity not in self._derived:
            sizes = [loader.n_rows * order.row_bytes for loader in cache.loaders.values()]
            taken = sum(store.kept_bytes for store in self._derived.values())
            keep = spread_within(sizes, self._spare_bytes - taken)
            self._derived[order.identity] = DerivedStore(keep, sum(sizes[n] for n in keep))
        store = self._derived[order.identity]

        def counted(run: range) -> Iterator[int]:
            for index in run:
                if cache.stopped:
                    raise CancelledError
                yield index
                self._on_rows(cache.loaders[index].n_rows)

        def task(run: range) -> Any:
            return scan_derived(reducer, store.each(order, counted(run), cache.get))

        if len(self._runs) == 1:
            return task(self._runs[0])
        with contextlib.closing(map_in_pool(self._pool, task, self._runs, self._threads)) as found:
            return merge_in_pairs(found)

    def fold(self, reducer: Reducer[Any], batches: Sequence[Batch], name: str) -> Any:
        self._prepare(batches[0])
        ahead = min(self._threads - 1, len(batches) - 1, 2)
        with task_pool(settings().threads - 1):
            return scan(reducer, None, batches, self._cache, ahead)

    def map(self, function: Callable[[Chunk], Any], name: str) -> Iterator[Any]:
        indices = self._cache.loaders
        ahead = self._threads if min(self._threads, len(indices)) > 1 else 0
        yield from map_on_threads(lambda index: function(self._cache.get(index)), indices, ahead)

    @property
    def _waits_for_disk(self) -> bool:
        """Mapping a chunk is mostly waiting, so each task then has the next one read meanwhile."""
        cache = self._cache
        return any(each.maps_runs for n, each in cache.loaders.items() if n not in cache.kept)

    def _prepare(self, first: Batch) -> None:
        """A shuffle buffer needs many chunks at once, so load those to be kept on all threads."""
        cache = self._cache
        if isinstance(first, int) or cache.joined is not None or len(cache.keep) <= 1:
            return
        list(self._pool.map(serial_blas()(cache.get), cache.keep - cache.kept.keys()))
        if len(cache.kept) == len(cache.loaders):
            chunks = [cache.kept[index] for index in cache.loaders]
            alike = len({chunk.located.dtypes for chunk in chunks}) == 1  # or they would be copied
            if alike and sum(map(bytes_in_place, chunks)) <= self._spare_bytes:
                joined = gather_runs([(chunk, range(chunk.n_rows)) for chunk in chunks])
                cache.joined = joined.numbered(0, None)

    def close(self) -> None:
        self._cache.stopped = True  # after an error or Ctrl-C, tasks stop at their next chunk
        self._pool.shutdown(cancel_futures=True)
        self._cache.kept.clear()
        self._derived.clear()
        self._cache.joined = None
