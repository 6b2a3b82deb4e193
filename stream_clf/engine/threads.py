"""Threads inside one task, for a sequential pass whose work on a chunk falls into parts."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from stream_clf.engine.blas import serial_blas
from stream_clf.engine.config import settings
from stream_clf.engine.workers import active_client

A = TypeVar("A")


@dataclass(frozen=True)
class TaskThreads:
    count: int

    def each(self, function: Callable[[A], None], items: Sequence[A]) -> None:
        """Call the function on every item, in any order, and wait for all."""
        waiting = iter(list(items))  # which threads can share

        def work() -> None:
            for item in waiting:
                function(item)

        # This thread works too: it has a core already, where a new one must find one.
        with ThreadPoolExecutor(self.count, "stream-clf") as pool:
            others = [
                pool.submit(serial_blas()(work)) for _ in range(min(self.count, len(items)) - 1)
            ]
            work()
        for other in others:
            other.result()


def task_threads(n_tasks: int) -> TaskThreads:
    """What each of a pass's concurrent tasks may use. Only a lone local task has idle cores."""
    return TaskThreads(1 if n_tasks > 1 or active_client() else settings().threads)
