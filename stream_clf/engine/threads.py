"""Threads inside one task, for a sequential pass whose work on a chunk falls into parts."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import TypeVar

from stream_clf.engine.blas import serial_blas
from stream_clf.engine.config import active_client, settings

A = TypeVar("A")
T = TypeVar("T")

_pool: ContextVar[ThreadPoolExecutor] = ContextVar("pool")
_abandoned: ContextVar[tuple[Callable[[], bool], ...]] = ContextVar("abandoned", default=())


@contextlib.contextmanager
def abandoned_if(test: Callable[[], bool]) -> Iterator[None]:
    """For work on another thread, which no signal interrupts and whose owner waits for it."""
    token = _abandoned.set((*_abandoned.get(), test))
    try:
        yield
    finally:
        _abandoned.reset(token)


def raise_if_abandoned() -> None:
    if any(test() for test in _abandoned.get()):
        raise CancelledError


@contextlib.contextmanager
def task_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """The other threads of the calling task. Nested calls get the pool of the outermost.

    So loading and lanes take turns on them. One thread too many would hold up a lane, and with
    it all that wait for the round to end.
    """
    if shared := _pool.get(None):
        yield shared
        return
    with ThreadPoolExecutor(max(threads, 1), "stream-clf") as pool:
        token = _pool.set(pool)
        try:
            yield pool
        finally:
            _pool.reset(token)


@dataclass(frozen=True)
class TaskThreads:
    count: int

    def map(self, function: Callable[[A], T], items: Sequence[A]) -> list[T]:
        """The function of every item. The calls come in any order."""
        n_others = min(self.count, len(items)) - 1
        waiting, results = iter(range(len(items))), dict[int, T]()  # which threads can share

        def work() -> None:
            for number in waiting:
                raise_if_abandoned()
                results[number] = function(items[number])

        if n_others <= 0:
            work()
            return list(results.values())
        # This thread works too, and does it all if the others are busy.
        failed = threading.Event()
        with task_pool(self.count - 1) as pool, abandoned_if(failed.is_set):
            others = [pool.submit(copy_context().run, serial_blas()(work)) for _ in range(n_others)]
            try:
                work()
                wait([other for other in others if not other.cancel()])
            finally:
                failed.set()  # too late to matter, unless this thread was interrupted
                started = wait([other for other in others if not other.cancel()]).done
        for other in started:
            other.result()
        return [results[number] for number in range(len(items))]


def task_threads(n_tasks: int) -> TaskThreads:
    """What each of a pass's concurrent tasks may use. Only a lone local task has idle cores."""
    return TaskThreads(1 if n_tasks > 1 or active_client() else settings().threads)
