"""Mapping a function over values that Dask has yet to compute, such as a frame's partitions."""

import itertools
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from stream_clf.engine.blas import serial_blas
from stream_clf.engine.config import settings
from stream_clf.engine.graph import unique
from stream_clf.engine.tasks import drain, windowed
from stream_clf.engine.workers import active_client, ready_workers
from stream_clf.flags import carried

T = TypeVar("T")


def stream_delayed(
    function: Callable[[int, Any], T], values: Iterable[Any], name: str
) -> Generator[T]:
    """`function(number, value)` for each delayed value, in order and a few at a time.

    Each call is a Dask task, so a value is used on the worker that computes it.
    """
    import dask

    client = active_client()
    threads = settings().threads
    if client is not None:
        threads = sum(worker["nthreads"] for worker in ready_workers(client).values())
    shared = dask.delayed(_Opaque(carried(function)), name=unique("parameters"), traverse=False)
    tasks = (
        dask.delayed(_apply)(shared, number, value, dask_key_name=unique(name))
        for number, value in enumerate(values)
    )
    while some := list(itertools.islice(tasks, 4 * threads)):
        if client is None:
            with ThreadPoolExecutor(threads, "stream-clf") as pool:  # which no task outlives
                results = dask.compute(*some, scheduler=pool)
            yield from results
        else:
            yield from windowed(lambda future: future, client.compute(some), len(some), drain)


class _Opaque:
    """Keeps Dask from taking a function's arguments apart."""

    def __init__(self, function: Callable[[int, Any], Any]) -> None:
        self.function = function


@serial_blas()
def _apply(shared: _Opaque, number: int, value: Any) -> Any:
    return shared.function(number, value)
