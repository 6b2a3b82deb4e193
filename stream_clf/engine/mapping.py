"""Mapping a function over items, with results in order and a bounded number of calls under way."""

import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, TypeVar

from stream_clf.engine.blas import serial_blas
from stream_clf.engine.config import settings
from stream_clf.engine.graph import unique
from stream_clf.engine.workers import active_client, ready_workers
from stream_clf.flags import carried

A = TypeVar("A")
T = TypeVar("T")

# A block grows some twelvefold while it is parsed and encoded. Two tasks run, and more blocks wait.
_BLOCKS_IN_MEMORY = 64
_LEAST_BLOCK_BYTES = 2**18  # smaller ones cost more time than they save memory


def fit_block_bytes(wanted: int) -> int:
    """The bytes of raw input for one task: those `wanted`, unless the memory budget is small."""
    return min(wanted, max(settings().memory // _BLOCKS_IN_MEMORY, _LEAST_BLOCK_BYTES))


def map_in_order(
    function: Callable[[A], T], items: Iterable[A], name: str, task_bytes: int = 1
) -> Generator[T]:
    """`function(item)` for work that is not yet in chunks, such as the blocks of a raw file.

    Results come in order. Items are taken from the iterable only as results are used. No more
    threads run than the memory budget has room for, at `task_bytes` each.
    """
    client = active_client()
    if client is None:
        threads = min(settings().threads, max(2, settings().memory // task_bytes))
        with serial_blas():
            yield from map_on_threads(function, items, threads)
        return
    threads = _threads_of(client)
    shared = client.submit(
        functools.partial(functools.partial, carried(function)), key=unique("parameters")
    )
    try:
        yield from windowed(
            lambda item: client.submit(functools.partial(_call, item), shared, key=unique(name)),
            items,
            2 * threads,
            drain,
        )
    finally:
        shared.release()  # a traceback would hold on to it


@serial_blas()
def _call(item: A, function: Callable[[A], T]) -> T:
    return function(item)


def map_delayed(
    function: Callable[[int, Any], T], values: Sequence[Any], name: str, at_once: bool = False
) -> Generator[T]:
    """`function(number, value)` for Dask's delayed values, such as the partitions of a frame.

    Results come in order. Each call is a Dask task, so a value is used on the worker that
    computes it. Only calls that are made `at_once` are sure to share a run of their source.
    """
    import dask

    client = active_client()
    threads = settings().threads if client is None else _threads_of(client)
    shared = shared_function(function)
    tasks = (
        dask.delayed(apply_shared)(shared, number, value, dask_key_name=unique(name))
        for number, value in enumerate(values)
    )
    while some := list(itertools.islice(tasks, None if at_once else 4 * threads)):
        if client is None:
            with ThreadPoolExecutor(threads, "stream-clf") as pool:  # which no task outlives
                results = dask.compute(*some, scheduler=pool)
            yield from results
        else:
            yield from windowed(lambda future: future, client.compute(some), len(some), drain)


def shared_function(function: Callable[[int, Any], Any]) -> Any:
    """A delayed value for `apply_shared`, which is sent to each worker once."""
    import dask

    return dask.delayed(_Opaque(carried(function)), name=unique("parameters"), traverse=False)


def _threads_of(client: Any) -> int:
    return sum(worker["nthreads"] for worker in ready_workers(client).values())


class _Opaque:
    """Keeps Dask from taking a function's arguments apart."""

    def __init__(self, function: Callable[[int, Any], Any]) -> None:
        self.function = function


@serial_blas()
def apply_shared(shared: _Opaque, number: int, value: Any) -> Any:
    return shared.function(number, value)


def map_on_threads(function: Callable[[A], T], items: Iterable[A], threads: int) -> Any:
    """A generator of `function(item)`, in order, with at most `threads` results in advance."""
    with ThreadPoolExecutor(max(threads, 1), "stream-clf") as pool:
        yield from map_in_pool(pool, function, items, threads)


def prefetched(items: Iterator[T]) -> Iterator[T]:
    """The same items. A thread makes the next one while the caller uses the current one."""
    end: Any = object()
    with contextlib.closing(
        map_on_threads(lambda _: next(items, end), itertools.count(), 1)
    ) as made:
        yield from itertools.takewhile(lambda item: item is not end, made)


def map_in_pool(pool: Executor, function: Callable[[A], T], items: Iterable[A], ahead: int) -> Any:
    if ahead == 0:
        yield from map(function, items)
        return
    serial = serial_blas()(function)
    yield from windowed(lambda item: pool.submit(serial, item), items, ahead, _cancel)


def windowed(
    submit: Callable[[A], Any],
    items: Iterable[A],
    window: int,
    abandon: Callable[[Sequence[Any]], None],
) -> Iterator[Any]:
    """The results of futures in order, with a bounded number under way.

    `abandon` gets the futures that are left after an error, or when the generator is closed.
    An item of None says that no other is ready. It is passed on, after the results before it.
    """
    pending: deque[Any] = deque()

    def first() -> Any:
        result = pending[0].result()  # a future that fails stays, and is abandoned with the rest
        pending.popleft()
        return result

    try:
        for item in items:
            if item is not None:
                pending.append(submit(item))
            while len(pending) > (0 if item is None else window):
                yield first()
            if item is None:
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
