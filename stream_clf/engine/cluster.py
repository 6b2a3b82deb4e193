"""Running a pass on the cluster of the active `distributed.Client`.

Everything is a task that the scheduler can run again: nothing is scattered, and nothing is
pinned to a worker. So a worker's death costs time and no more.
"""

import functools
import itertools
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from stream_clf.chunk import Chunk
from stream_clf.engine.blas import serial_blas
from stream_clf.engine.budget import spread_within
from stream_clf.engine.config import settings
from stream_clf.engine.derived import scan_derived
from stream_clf.engine.dividing import divide, reunite
from stream_clf.engine.graph import apply, merge_tree, unique
from stream_clf.engine.layout import Layout
from stream_clf.engine.loader import Loader
from stream_clf.engine.mapping import drain, windowed
from stream_clf.engine.plan import Reducer
from stream_clf.engine.row_orders import Columns, Derived
from stream_clf.engine.tasks import Batch, ChunkCache, scan
from stream_clf.engine.workers import ready_workers
from stream_clf.errors import ClusterError
from stream_clf.flags import carried
from stream_clf.kernels.rows import Array

_KEPT_SHARE = 0.4  # of a worker's memory limit; Dask starts to spill at 0.6
_WORKER_BASE_BYTES = 150 * 2**20  # allowance for the interpreter and its libraries
_BATCHES_PER_TASK = 32  # in a sequential pass: the most that runs on after the client has gone
_MOST_LOADERS_A_PASS = 1024  # more than these are sent once, and not with every pass
_MERGED_BYTES = 16 * 2**20  # what one task may gather; each level of merges costs a round trip
_MOST_MERGED = 64


class ClusterExecutor:
    """Keeps runs of chunks on the workers as futures, and brings the tasks to them."""

    kept_bytes = 0  # on this machine

    def __init__(self, client: Any, layout: Layout, keep: bool, summary_bytes: int) -> None:
        self._client, self._layout = client, layout
        workers = ready_workers(client)
        self._threads = {address: worker["nthreads"] for address, worker in workers.items()}
        self._rooms = {
            address: int(_KEPT_SHARE * (worker["memory_limit"] or settings().memory))
            - _WORKER_BASE_BYTES
            for address, worker in workers.items()
        }
        self._taken = dict.fromkeys(workers, 0)
        self._sizes = {run: sum(layout.loaders[i].nbytes for i in run) for run in layout.runs}
        sizes = list(self._sizes.values())
        self._fits_one_worker = sum(sizes) <= min(self._rooms.values())
        room = sum(max(room, 0) for room in self._rooms.values())
        chosen = spread_within(sizes, room) if keep else frozenset()
        self._keep = {
            index: run
            for number, run in enumerate(layout.runs)
            # An array of the client's is sent once, whether or not there is room.
            if number in chosen or (keep and layout.loaders[run[0]].in_memory)
            for index in run
        }
        self._kept: dict[range, Any] = {}
        self._derived = weakref.WeakKeyDictionary[object, list[Any]]()
        self._futures: weakref.WeakSet[Any] = weakref.WeakSet()  # a traceback may hold on to any
        many = len(layout.loaders) > _MOST_LOADERS_A_PASS
        self._shares_loaders = keep and many and not layout.graph
        self._shared_loaders: Any = None
        gathered = min(max(_MERGED_BYTES // max(summary_bytes, 1), 2), _MOST_MERGED)
        self._merge_levels = gathered.bit_length() - 1

    def reduce(self, reducer: Reducer[Any], runs: Sequence[Sequence[Batch]], name: str) -> Any:
        arguments = [(None, *pair, 0) for pair in zip(runs, self._caches(runs), strict=True)]
        return self._merged(scan, reducer, arguments, name)

    def reduce_derived(self, reducer: Any, order: Derived, name: str) -> Any:
        """The columns are the results of tasks, so Dask spills them, and makes lost ones again."""
        from dask.task_spec import Task

        if order.identity not in self._derived:
            runs, make, own = self._layout.runs, self._send(order.make), unique("derive columns")
            graph = {
                (own, run.start): Task((own, run.start), _derive, make, run, cache)
                for run, cache in zip(runs, self._caches(runs), strict=True)
            }
            self._derived[order.identity] = self._submit(graph, list(graph))
        parts = [(columns,) for columns in self._derived[order.identity]]
        return self._merged(scan_derived, reducer, parts, name)

    def _merged(
        self,
        task: Callable[..., Any],
        reducer: Any,
        arguments: Sequence[tuple[Any, ...]],
        name: str,
    ) -> Any:
        """The merge of `task(reducer, *each)` for each of the arguments."""
        from dask.task_spec import Task, TaskRef

        name, parameters = unique(name), unique("parameters")
        graph: dict[Any, Any] = {
            (name, number): Task((name, number), task, TaskRef(parameters), *each)
            for number, each in enumerate(arguments)
        }
        root = merge_tree(graph, name, self._merge_levels)
        graph[parameters] = Task(parameters, functools.partial(_identity, reducer))
        return _result(self._submit(graph, [root])[0])

    def fold(self, reducer: Reducer[Any], batches: Sequence[Batch], name: str) -> Any:
        """Chains of tasks, submitted a link at a time, since Dask would load all inputs at once.

        Reducers that share the pass are divided among the workers, each of which reads all rows.
        """
        from dask.task_spec import Task
        from distributed import wait

        name, n_threads = unique(name), sum(self._threads.values())
        parts = divide(reducer, 1 if self._layout.graph else n_threads)
        # A lone chain goes where the rows are.
        workers: list[str | None] = list(self._threads) if len(parts) > 1 else [None]
        parameters = list(map(self._send, parts))
        summaries: list[Any] = [None] * len(parts)
        length = 1 if self._layout.graph else _BATCHES_PER_TASK
        for start in range(0, len(batches), length):
            if start and wait(summaries) and any(s.status == "error" for s in summaries):
                break
            some = batches[start : start + length]
            [cache] = self._caches([some], together=self._fits_one_worker)
            for n, earlier in enumerate(summaries):
                key = (name, n, start)
                task = Task(key, scan, parameters[n], earlier, some, cache, 1)
                [summaries[n]] = self._submit({key: task}, [key], workers[n % len(workers)])
        return reunite(reducer, parts, list(map(_result, summaries)))

    def map(self, function: Callable[[Chunk], Any], name: str) -> Iterator[Any]:
        from dask.task_spec import Task, TaskRef

        name, parameters = unique(name), self._send(function)

        def submit(loaders: Sequence[Loader]) -> list[Any]:
            graph = {
                (name, loader.offset): Task(
                    (name, loader.offset), apply, parameters, loader, *map(TaskRef, loader.inputs)
                )
                for loader in loaders
            }
            return self._submit(graph, list(graph))

        loaders, window = self._layout.loaders, 4 * sum(self._threads.values())
        if self._layout.graph.one_graph_at_a_time:
            return windowed(_identity, submit(loaders), len(loaders), drain)
        return windowed(lambda loader: submit([loader])[0], loaders, window, drain)

    def close(self) -> None:
        for future in list(self._futures):
            future.release()
        self._kept, self._shared_loaders = {}, None

    def _send(self, parameters: Any, name: str = "parameters") -> Any:
        """A future that each worker fetches once, however many tasks it runs."""
        wrapped = functools.partial(_identity, parameters)
        self._futures.add(future := self._client.submit(wrapped, key=unique(name)))
        return future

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
                if self._shared_loaders is None:
                    everything = dict(enumerate(layout.loaders)), layout.edges
                    self._shared_loaders = self._send(everything, "list chunks")
                caches.append(Task(None, _shared_cache, self._shared_loaders, kept))
            else:
                edges = layout.edges if shuffled else None
                caches.append(Task(None, _cache, *self._loaders(others), edges, kept))
        return caches

    def _chunks_of(self, run: Sequence[Batch]) -> Iterator[int]:
        for batch in run:
            yield from [batch] if isinstance(batch, int) else batch.chunks(self._layout.edges)

    def _loaders(self, indices: Sequence[int]) -> tuple[Any, Any]:
        """Task arguments: the loaders by number, and the values of their inputs."""
        from dask.task_spec import DataNode, List, TaskRef

        loaders = {index: self._layout.loaders[index] for index in indices}
        return DataNode(None, loaders), List(*map(TaskRef, _input_keys(loaders)))

    def _load(self, runs: set[range], together: bool) -> None:
        from dask.task_spec import Task
        from distributed import wait

        name = unique("load chunks")
        by_worker: dict[str | None, list[range]] = {}
        for run in sorted(runs - self._kept.keys(), key=lambda run: run.start):
            by_worker.setdefault(self._worker_for(run, together), []).append(run)
        for worker, new in by_worker.items():
            graph = {
                (name, run.start): Task(
                    (name, run.start), _load, *self._loaders(run), self._sizes[run]
                )
                for run in new
            }
            self._kept.update(zip(new, self._submit(graph, list(graph), worker), strict=True))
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
            return taken > self._rooms[address], taken / self._threads[address]

        worker = min(self._taken, key=load)
        self._taken[worker] += self._sizes[run]
        return worker

    def _submit(
        self, graph: dict[Any, Any], keys: list[Hashable], worker: str | None = None
    ) -> list[Any]:
        """Futures for the keys, with the part of the user's graph that they depend on."""
        from dask.optimization import cull
        from dask.task_spec import Task

        upstream = self._layout.graph
        roots = [key for task in graph.values() for key in task.dependencies if key in upstream]
        needed = cull(upstream, roots)[0] if roots else {}
        graph = {key: Task(key, carried(task.func), *task.args) for key, task in graph.items()}
        placement = {} if worker is None else {"workers": [worker], "allow_other_workers": True}
        options = {"sync": False, "retries": upstream.retries, **placement}
        futures = list(self._client.get({**needed, **graph}, keys, **options))
        self._futures.update(futures)
        return futures


@dataclass(frozen=True)
class _Kept:
    """The loaded chunks of a run."""

    chunks: dict[int, Chunk]
    nbytes: int

    def __sizeof__(self) -> int:
        return self.nbytes  # or Dask would take them for small, and move them to the parameters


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


def _identity(value: Any) -> Any:
    return value


def _input_keys(loaders: dict[int, Loader]) -> list[Hashable]:
    return list(itertools.chain.from_iterable(loader.inputs for loader in loaders.values()))


def _cache(
    loaders: dict[int, Loader],
    inputs: Sequence[Any],
    edges: Array | None = None,
    kept: Sequence[_Kept] = (),
) -> ChunkCache:
    values = dict(zip(_input_keys(loaders), inputs, strict=True))
    chunks = {index: chunk for run in kept for index, chunk in run.chunks.items()}
    return ChunkCache(loaders, edges, values.__getitem__, chunks)


def _shared_cache(shared: tuple[dict[int, Loader], Array], kept: Sequence[_Kept]) -> ChunkCache:
    cache = _cache({}, (), kept=kept)
    cache.loaders, cache.edges = shared
    return cache


@serial_blas()
def _derive(make: Callable[[Chunk], Columns], run: range, cache: ChunkCache) -> list[Columns]:
    return [make(cache.get(index)) for index in run]


@serial_blas()
def _load(loaders: dict[int, Loader], inputs: Sequence[Any], nbytes: int) -> _Kept:
    cache = _cache(loaders, inputs)
    return _Kept({index: cache.get(index) for index in loaders}, nbytes)
