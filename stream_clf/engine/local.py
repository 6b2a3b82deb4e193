"""Running a pass on this machine's threads."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from stream_clf.chunk import Chunk
from stream_clf.engine.blas import serial_blas
from stream_clf.engine.budget import spread_within
from stream_clf.engine.config import settings
from stream_clf.engine.graph import merge_tree
from stream_clf.engine.layout import Layout
from stream_clf.engine.loader import Loader
from stream_clf.engine.mapping import map_on_threads
from stream_clf.engine.plan import Reducer
from stream_clf.engine.tasks import Batch, ChunkCache, scan
from stream_clf.engine.threads import task_pool

# A task of the user's graph that feeds more chunks than this is computed once, and held.
_MOST_REPEATS = 4


class LocalExecutor:
    """Keeps as many chunks as fit in `room` bytes, and runs graphs on Dask's threads."""

    def __init__(self, layout: Layout, room: int, on_rows: Callable[[int], None]) -> None:
        loaders = layout.loaders
        costs = [0 if loader.in_memory else loader.nbytes for loader in loaders]
        keep = spread_within(costs, room)
        self.kept_bytes = sum(costs[index] for index in keep)
        self._threads = layout.threads
        self._pool = ThreadPoolExecutor(layout.threads, "stream-clf")
        fetch = _Inputs(layout.graph, loaders, self._pool)
        self._cache = ChunkCache(
            dict(enumerate(loaders)), layout.edges, fetch, keep=keep, on_rows=on_rows
        )

    def reduce(self, reducer: Reducer[Any], runs: Sequence[Sequence[Batch]], name: str) -> Any:
        if len(runs) == 1:
            return self.fold(reducer, runs[0], name)
        import dask.threaded
        from dask.task_spec import Task

        self._prepare(runs[0][0])
        ahead = int(self._threads > 1 and isinstance(runs[0][0], int) and self._waits_for_disk)
        graph: dict[Any, Any] = {
            (name, number): Task((name, number), scan, reducer, None, run, self._cache, ahead)
            for number, run in enumerate(runs)
        }
        return dask.threaded.get(graph, merge_tree(graph, name), pool=self._pool, callbacks=[])

    def fold(self, reducer: Reducer[Any], batches: Sequence[Batch], name: str) -> Any:
        self._prepare(batches[0])
        ahead = min(self._threads - 1, len(batches) - 1, 2)
        with task_pool(settings().threads - 1):
            return scan(reducer, None, batches, self._cache, ahead)

    def map(self, function: Callable[[Chunk], Any], name: str) -> Iterator[Any]:
        indices = self._cache.loaders
        threads = self._threads if min(self._threads, len(indices)) > 1 else 0
        yield from map_on_threads(lambda index: function(self._cache.get(index)), indices, threads)

    @property
    def _waits_for_disk(self) -> bool:
        """Mapping a chunk is mostly waiting, so each task then has the next one read meanwhile."""
        cache = self._cache
        return any(each.maps_runs for n, each in cache.loaders.items() if n not in cache.kept)

    def _prepare(self, first: Batch) -> None:
        """A shuffle buffer needs many chunks at once, so load those to be kept on all threads."""
        if not isinstance(first, int) and len(self._cache.keep) > 1:
            missing = self._cache.keep - self._cache.kept.keys()
            list(self._pool.map(serial_blas()(self._cache.get), missing))

    def close(self) -> None:
        self._cache.stopped = True  # after an error or Ctrl-C, tasks stop at their next chunk
        self._pool.shutdown(cancel_futures=True)
        self._cache.kept.clear()


class _Inputs:
    """Computes a block of a user's Dask array inside the task that needs it."""

    def __init__(self, graph: Mapping[Any, Any], loaders: Sequence[Loader], pool: Any) -> None:
        self._graph = dict(graph)
        if not graph:
            return
        from dask.task_spec import DataNode

        # What many blocks depend on, such as the mean in X - X.mean(0), is not computed for each.
        blocks = list(dict.fromkeys(key for loader in loaders for key in loader.inputs))
        fed = self._blocks_fed(blocks)
        shared = [key for key in fed if len(fed[key]) > _MOST_REPEATS]
        if not shared:
            return
        values = self._computed(shared, pool)
        n_rows = sum(loader.n_rows for loader in loaders)

        def is_statistic(key: Hashable) -> bool:
            """It serves every block and is made from every block, yet cannot hold their rows."""
            length = max(getattr(values[key], "shape", [n_rows]), default=0)
            if len(fed[key]) < len(blocks) or length > n_rows / 2:
                return False
            origins = {next(iter(fed[k])) for k in self._ancestry([key], set()) if len(fed[k]) == 1}
            return len(origins) == len(blocks)

        # Another run may order rows differently, so the sources of held rows are held as well.
        sources = self._ancestry([k for k in shared if not is_statistic(k)], set()) | set(shared)
        if (held := self._ancestry(blocks, sources) & sources) - values.keys():
            values.clear()
            values = self._computed(list(held), pool)
        self._graph.update({key: DataNode(key, value) for key, value in values.items()})

    def _blocks_fed(self, blocks: Sequence[Hashable]) -> dict[Hashable, set[Hashable]]:
        """For each task, the blocks that would run it if those that feed too many were held."""
        from dask.core import get_dependencies, toposort

        keys = self._ancestry(blocks, set())
        inputs = {key: get_dependencies(self._graph, key) - {key} for key in keys}
        fed = {key: set[Hashable]() for key in keys} | {block: {block} for block in blocks}
        for key in reversed(toposort(inputs, dependencies=inputs)):
            if len(fed[key]) <= _MOST_REPEATS:
                for source in inputs[key]:
                    fed[source] |= fed[key]
        return fed

    def _computed(self, keys: list[Hashable], pool: Any) -> dict[Hashable, Any]:
        import dask.threaded

        needed = {key: self._graph[key] for key in self._ancestry(keys, set())}
        return dict(zip(keys, dask.threaded.get(needed, keys, pool=pool), strict=True))

    def __call__(self, key: Hashable) -> Any:
        import dask.core

        return dask.core.get({k: self._graph[k] for k in self._ancestry([key], set())}, [key])[0]

    def _ancestry(self, keys: Sequence[Hashable], leaves: set[Hashable]) -> set[Hashable]:
        """The keys and all that they depend on, without looking behind `leaves`."""
        from dask.core import get_dependencies

        found, stack = set(keys), list(keys)
        while stack:
            if (key := stack.pop()) not in leaves:
                new = get_dependencies(self._graph, key) - found
                found |= new
                stack.extend(new)
        return found
