"""Threads inside one task, for a sequential pass whose work on a chunk falls into parts."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import TypeVar

from stream_clf.engine.blas import serial_blas
from stream_clf.engine.config import settings
from stream_clf.engine.workers import active_client

A = TypeVar("A")
T = TypeVar("T")

_pool: ContextVar[ThreadPoolExecutor] = ContextVar("pool")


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
        if n_others <= 0:
            return list(map(function, items))
        waiting, results = iter(range(len(items))), dict[int, T]()  # which threads can share

        def work() -> None:
            for number in waiting:
                results[number] = function(items[number])

        # This thread works too, and does it all if the others are busy.
        with task_pool(self.count - 1) as pool:
            others = [pool.submit(copy_context().run, serial_blas()(work)) for _ in range(n_others)]
            try:
                work()
            finally:
                started = wait([other for other in others if not other.cancel()]).done
        for other in started:
            other.result()
        return [results[number] for number in range(len(items))]


def task_threads(n_tasks: int) -> TaskThreads:
    """What each of a pass's concurrent tasks may use. Only a lone local task has idle cores."""
    return TaskThreads(1 if n_tasks > 1 or active_client() else settings().threads)
