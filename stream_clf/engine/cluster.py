"""Passes on a cluster, whose workers keep runs of chunks as futures."""

import weakref
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from typing import Any, TypeAlias

from stream_clf.chunk import Chunk
from stream_clf.engine.blas import serial_blas
from stream_clf.engine.budget import spread_within
from stream_clf.engine.config import settings
from stream_clf.engine.derived import scan_derived
from stream_clf.engine.dividing import divide, reunite
from stream_clf.engine.executor import Cluster, drain, results_in_order
from stream_clf.engine.graph import call_on_chunk, unique
from stream_clf.engine.layout import Layout
from stream_clf.engine.loader import Loader
from stream_clf.engine.plan import Reducer
from stream_clf.engine.row_orders import Columns, Derived
from stream_clf.engine.tasks import Batch, ChunkCache, scan
from stream_clf.errors import ClusterError
from stream_clf.kernels.rows import Array

_KEPT_SHARE = 0.4  # of a worker's memory limit; Dask starts to spill at 0.6
_WORKER_BASE_BYTES = 150 * 2**20  # allowance for the interpreter and its libraries
_BATCHES_PER_TASK = 32  # in a sequential pass: the most that runs on after the client has gone
_MOST_LOADERS_A_PASS = 1024  # more than these are sent once, and not with every pass
_MERGED_BYTES = 16 * 2**20  # what one task may gather; each level of merges costs a round trip
_MOST_MERGED = 64

_Sources: TypeAlias = tuple[dict[int, Loader], Array | None]  # loaders, and the layout's edges
_Inputs: TypeAlias = Sequence[tuple[Hashable, Any]]  # keys of the user's graph, with their values
_Kept: TypeAlias = dict[int, Chunk]  # of a run


class ClusterChunks:
    """Brings the tasks to the chunks. Those that fit the workers stay there, if it `keeps` any."""

    kept_bytes = 0  # on this machine

    def __init__(self, cluster: Cluster, layout: Layout, keeps: bool, summary_bytes: int) -> None:
        self._cluster, self._layout = cluster, layout
        self._rooms = {
            address: int(_KEPT_SHARE * (worker["memory_limit"] or settings().memory))
            - _WORKER_BASE_BYTES
            for address, worker in cluster.workers.items()
        }
        self._taken = dict.fromkeys(cluster.workers, 0)
        self._sizes = {run: sum(layout.loaders[i].nbytes for i in run) for run in layout.runs}
        sizes = list(self._sizes.values())
        self._fits_one_worker = sum(sizes) <= min(self._rooms.values())
        chosen = spread_within(sizes, sum(max(room, 0) for room in self._rooms.values()))
        self._keep = {
            index: run
            for number, run in enumerate(layout.runs if keeps else [])
            # An array of the client's is sent once, whether or not there is room.
            if number in chosen or layout.loaders[run[0]].in_memory
            for index in run
        }
        self._kept: dict[range, Any] = {}
        self._derived = weakref.WeakKeyDictionary[object, list[Any]]()
        many = len(layout.loaders) > _MOST_LOADERS_A_PASS
        self._shares_loaders = keeps and many and not layout.graph
        self._shared: Any = None
        gathered = min(max(_MERGED_BYTES // max(summary_bytes, 1), 2), _MOST_MERGED)
        self._levels = gathered.bit_length() - 1

    def reduce(self, reducer: Reducer[Any], runs: Sequence[Sequence[Batch]], name: str) -> Any:
        arguments = zip(runs, self._caches(runs), strict=True)
        return _result(self._cluster.reduce(name, scan, reducer, arguments, self._levels))

    def reduce_derived(self, reducer: Any, order: Derived, name: str) -> Any:
        """The columns are the results of tasks, so Dask spills them, and makes lost ones again."""
        cluster, runs = self._cluster, self._layout.runs
        if order.identity not in self._derived:
            make = cluster.send(order.make)
            parts = [(make, *pair) for pair in zip(runs, self._caches(runs), strict=True)]
            self._derived[order.identity] = cluster.submit(unique("derive columns"), _derive, parts)
        columns = zip(self._derived[order.identity], strict=True)
        return _result(cluster.reduce(name, scan_derived, reducer, columns, self._levels))

    def fold(self, reducer: Reducer[Any], batches: Sequence[Batch], name: str) -> Any:
        """Chains of tasks, submitted a link at a time, since Dask would load all inputs at once.

        Reducers that share the pass are divided among the workers, each of which reads all rows.
        """
        from distributed import wait

        cluster, name = self._cluster, unique(name)
        parts = divide(reducer, 1 if self._layout.graph else cluster.count)
        # A lone chain goes where the rows are.
        workers: list[str | None] = list(cluster.workers) if len(parts) > 1 else [None]
        parameters = list(map(cluster.send, parts))
        summaries: list[Any] = [None] * len(parts)
        length = 1 if self._layout.graph else _BATCHES_PER_TASK
        for start in range(0, len(batches), length):
            if start and wait(summaries) and any(s.status == "error" for s in summaries):
                break
            some = batches[start : start + length]
            [cache] = self._caches([some], together=self._fits_one_worker)
            for n, earlier in enumerate(summaries):
                link = parameters[n], some, cache, 1, earlier
                [summaries[n]] = cluster.submit(name, scan, [link], workers[n % len(workers)])
        return reunite(list(map(_result, summaries)))

    def map(self, function: Callable[[Chunk], Any], name: str) -> Generator[Any]:
        from dask.task_spec import TaskRef

        cluster, name, shared = self._cluster, unique(name), self._cluster.send(function)
        calls = [(shared, each, *map(TaskRef, each.inputs)) for each in self._layout.loaders]
        if self._layout.graph.one_graph_at_a_time:
            return results_in_order(cluster.submit(name, call_on_chunk, calls), len(calls), drain)
        futures = (cluster.submit(name, call_on_chunk, [each])[0] for each in calls)
        return results_in_order(futures, 4 * cluster.count, drain)

    def close(self) -> None:
        self._cluster.close()

    def _caches(self, runs: Sequence[Sequence[Batch]], together: bool = False) -> list[Any]:
        """For each run, the task that gives its `ChunkCache`. Starts loading what is to be kept."""
        from dask.task_spec import List, Task

        layout = self._layout
        shuffled = not isinstance(runs[0][0], int)
        wanted = [sorted(set(self._chunks_of(run))) for run in runs]
        # A shuffle buffer reads from all runs, so it would pull all kept chunks to one worker.
        keep = self._keep if not shuffled or self._fits_one_worker else {}
        needed = [{keep[index] for index in indices if index in keep} for indices in wanted]
        self._load(set().union(*needed), together)
        caches = []
        for indices, kept_runs in zip(wanted, needed, strict=True):
            kept = List(*(self._kept[run] for run in kept_runs))
            others = [index for index in indices if index not in keep]
            if others and self._shares_loaders:
                if self._shared is None:
                    everything = dict(enumerate(layout.loaders)), layout.edges
                    self._shared = self._cluster.send(everything, "list chunks")
                caches.append(Task(None, _cache, self._shared, (), kept))
            else:
                caches.append(Task(None, _cache, *self._sources(others, shuffled), kept))
        return caches

    def _chunks_of(self, run: Sequence[Batch]) -> Iterator[int]:
        for batch in run:
            yield from [batch] if isinstance(batch, int) else batch.chunks(self._layout.edges)

    def _sources(self, indices: Sequence[int], with_edges: bool = False) -> tuple[Any, Any]:
        """The first two arguments of `_cache`, for these chunks."""
        from dask.task_spec import DataNode, List, TaskRef

        loaders = {index: self._layout.loaders[index] for index in indices}
        inputs = (List(key, TaskRef(key)) for loader in loaders.values() for key in loader.inputs)
        return DataNode(None, (loaders, self._layout.edges if with_edges else None)), List(*inputs)

    def _load(self, runs: set[range], together: bool) -> None:
        from distributed import wait

        name = unique("load chunks")
        by_worker: dict[str | None, list[range]] = {}
        for run in sorted(runs - self._kept.keys(), key=lambda run: run.start):
            by_worker.setdefault(self._worker_for(run, together), []).append(run)
        for worker, new in by_worker.items():
            futures = self._cluster.submit(name, _load, map(self._sources, new), worker)
            self._kept.update(zip(new, futures, strict=True))
        if self._layout.graph.one_graph_at_a_time:
            wait([self._kept[run] for run in runs])

    def _worker_for(self, run: range, together: bool) -> str | None:
        """The worker that should keep a run. Every pass waits for the one that keeps most."""
        if self._layout.graph:
            return None  # wherever the user's blocks are
        if together:
            return min(self._taken)

        def load(address: str) -> tuple[bool, float]:
            taken = self._taken[address] + self._sizes[run]
            return taken > self._rooms[address], taken / self._cluster.workers[address]["nthreads"]

        worker = min(self._taken, key=load)
        self._taken[worker] += self._sizes[run]
        return worker


def _result(future: Any) -> Any:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker as error:
        raise ClusterError(
            f"The task {error.task} was running on {error.allowed_failures + 1} workers as they "
            "died, which most often means too little memory. See their logs; give them more "
            "memory, or fewer threads."
        ) from None


def _cache(sources: _Sources, inputs: _Inputs, kept: Sequence[_Kept]) -> ChunkCache:
    chunks = {index: chunk for run in kept for index, chunk in run.items()}
    return ChunkCache(*sources, dict(inputs).__getitem__, chunks)


@serial_blas()
def _derive(make: Callable[[Chunk], Columns], run: range, cache: ChunkCache) -> list[Columns]:
    return [make(cache.get(index)) for index in run]


@serial_blas()
def _load(sources: _Sources, inputs: _Inputs) -> _Kept:
    cache = _cache(sources, inputs, [])
    return {index: cache.get(index) for index in cache.loaders}
