"""Mapping a function over work that is not yet in chunks, such as the blocks of a raw file."""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, TypeVar

from stream_clf.engine.blas import serial_blas
from stream_clf.engine.config import settings
from stream_clf.engine.executor import Threads, open_executor
from stream_clf.engine.graph import call, shared_function, unique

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
    """Items are taken from the iterable only as results are used.

    No more threads run than the memory budget has room for, at `task_bytes` each.
    """
    threads = min(settings().threads, max(2, settings().memory // task_bytes))
    with serial_blas(), closing(open_executor(threads)) as executor:
        yield from executor.map(function, items, name)


def map_delayed(
    function: Callable[[int, Any], T], values: Sequence[Any], name: str, at_once: bool = False
) -> Generator[T]:
    """`function(number, value)` for Dask's delayed values, such as the partitions of a frame.

    Results come in order. Each call is a Dask task, so a value is used on the worker that
    computes it. Only calls that are made `at_once` are sure to share a run of their source.
    """
    import dask

    shared = shared_function(function)
    tasks = (
        dask.delayed(call)(shared, number, value, dask_key_name=unique(name))
        for number, value in enumerate(values)
    )
    with closing(open_executor(settings().threads)) as executor:
        while some := list(itertools.islice(tasks, None if at_once else 4 * executor.count)):
            yield from executor.compute(some)


def map_on_threads(function: Callable[[A], T], items: Iterable[A], threads: int) -> Generator[T]:
    """Like `map_in_order`, on this machine, with at most `threads` results in advance."""
    with closing(Threads(threads)) as executor:
        yield from executor.map(function, items)


def prefetched(items: Iterator[T]) -> Iterator[T]:
    """The same items. A thread makes the next one while the caller uses the current one."""
    end: Any = object()
    with closing(map_on_threads(lambda _: next(items, end), itertools.count(), 1)) as made:
        yield from itertools.takewhile(lambda item: item is not end, made)
