"""Where tasks run: on this machine's threads, or on the active `distributed.Client`'s cluster.

`open_executor` decides that. Either kind gives results in order, with a bounded number under way,
and merges summaries in the same tree.
"""

import contextlib
import itertools
import weakref
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, TypeVar

from stream_clf.engine.blas import serial_blas
from stream_clf.engine.config import active_client
from stream_clf.engine.graph import Upstream, call, constant, merge_tree, unique
from stream_clf.engine.plan import merge_in_pairs
from stream_clf.engine.workers import ready_workers
from stream_clf.flags import carried

A = TypeVar("A")
T = TypeVar("T")


def open_executor(threads: int, upstream: Upstream | None = None) -> "Threads | Cluster":
    """The cluster if there is one, and else so many threads. The caller closes it."""
    client = active_client()
    return Threads(threads) if client is None else Cluster(client, upstream or Upstream())


class Threads:
    """With a `count` of 0, the calling thread does the work."""

    def __init__(self, count: int) -> None:
        self.count, self.pool = count, ThreadPoolExecutor(max(count, 1), "stream-clf")

    def map(self, function: Callable[[A], T], items: Iterable[A], name: str = "") -> Generator[T]:
        return map_in_pool(self.pool, function, items, self.count)

    def reduce(self, task: Callable[[A], T], items: Sequence[A]) -> Any:
        """The merge of all `task(item)`."""
        if len(items) == 1:
            return task(items[0])
        with contextlib.closing(self.map(task, items)) as summaries:
            return merge_in_pairs(summaries)

    def compute(self, delayed: Sequence[Any]) -> Iterable[Any]:
        import dask

        return list(dask.compute(*delayed, scheduler=self.pool))

    def close(self) -> None:
        self.pool.shutdown(cancel_futures=True)


class Cluster:
    """It has `count` threads. Its tasks may depend on the keys of `upstream`.

    Everything is a task that the scheduler can run again: nothing is scattered, and nothing is
    pinned to a worker. So a worker's death costs time and no more.
    """

    def __init__(self, client: Any, upstream: Upstream) -> None:
        self._client, self._upstream, self.workers = client, upstream, ready_workers(client)
        self.count: int = sum(worker["nthreads"] for worker in self.workers.values())
        self._futures = weakref.WeakSet[Any]()  # a traceback may hold on to any
        self._numbers = itertools.count()

    def map(self, function: Callable[[A], T], items: Iterable[A], name: str) -> Generator[T]:
        shared = self.send(function)
        futures = (self.submit(unique(name), call, [(shared, item)])[0] for item in items)
        return results_in_order(futures, 2 * self.count, drain)

    def compute(self, delayed: Sequence[Any]) -> Iterable[Any]:
        return results_in_order(self._client.compute(delayed), len(delayed), drain)

    def send(self, value: object, name: str = "parameters") -> Any:
        """A future that each worker fetches once, however many tasks it runs."""
        future = self._client.submit(constant(value), key=unique(name))
        self._futures.add(future)
        return future

    def submit(
        self,
        group: str,
        task: Callable[..., Any],
        arguments: Iterable[Sequence[Any]],
        worker: str | None = None,
    ) -> list[Any]:
        """A future of `task(*each)` for each of the arguments. `group` is a `unique` name."""
        graph = self._tasks(group, task, arguments)
        return self._run(graph, list(graph), worker)

    def reduce(
        self,
        name: str,
        task: Callable[..., Any],
        shared: object,
        arguments: Iterable[Sequence[Any]],
        levels: int,
    ) -> Any:
        """A future of the merge of all `task(shared, *each)`, with so many `levels` to a task."""
        from dask.task_spec import Task, TaskRef

        name, key = unique(name), unique("parameters")
        graph = self._tasks(name, task, [(TaskRef(key), *each) for each in arguments])
        root = merge_tree(graph, name, levels)
        return self._run(graph | {key: Task(key, constant(shared))}, [root], None)[0]

    def close(self) -> None:
        for future in list(self._futures):
            future.release()

    def _tasks(
        self, group: str, task: Callable[..., Any], arguments: Iterable[Sequence[Any]]
    ) -> dict[Hashable, Any]:
        from dask.task_spec import Task

        tasks = (Task((group, next(self._numbers)), carried(task), *each) for each in arguments)
        return {own.key: own for own in tasks}

    def _run(
        self, graph: dict[Hashable, Any], keys: list[Hashable], worker: str | None
    ) -> list[Any]:
        """Futures for the keys, with the part of the user's graph that they depend on."""
        from dask.optimization import cull

        upstream = self._upstream
        roots = [key for task in graph.values() for key in task.dependencies if key in upstream]
        needed = cull(upstream, roots)[0] if roots else {}
        placement = {} if worker is None else {"workers": [worker], "allow_other_workers": True}
        options = {"sync": False, "retries": upstream.retries, "fifo_timeout": "100 ms"}
        futures = list(self._client.get(needed | graph, keys, **options, **placement))
        self._futures.update(futures)
        return futures


def map_in_pool(
    pool: Executor, function: Callable[[A], T], items: Iterable[A], ahead: int
) -> Generator[T]:
    """An item of None says that no other is ready. It is passed on, after the results before it."""
    if ahead == 0:
        yield from map(function, items)
        return
    serial = serial_blas()(function)
    futures = (None if item is None else pool.submit(serial, item) for item in items)
    yield from results_in_order(futures, ahead, _cancel)


def results_in_order(
    futures: Iterable[Any], window: int, abandon: Callable[[Sequence[Any]], None]
) -> Generator[Any]:
    """Futures are taken from the iterable only while at most `window` are under way.

    `abandon` gets those that are left after an error, or when the generator is closed.
    """
    pending: deque[Any] = deque()

    def first() -> Any:
        result = pending[0].result()  # a future that fails stays, and is abandoned with the rest
        pending.popleft()
        return result

    try:
        for future in futures:
            if future is not None:
                pending.append(future)
            while len(pending) > (0 if future is None else window):
                yield first()
            if future is None:
                yield None
        while pending:
            yield first()
    finally:
        abandon(pending)


def _cancel(futures: Sequence[Any]) -> None:
    for future in futures:
        future.cancel()


def drain(futures: Sequence[Any]) -> None:
    """Wait for tasks on a cluster. Cancelling does not stop one, and it may be writing files."""
    try:
        for future in futures:
            with contextlib.suppress(Exception):  # the error that ended the work is the one to show
                future.exception()
    finally:
        for future in futures:
            future.release()
