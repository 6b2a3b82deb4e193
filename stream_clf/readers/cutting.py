"""Cutting rows into parts."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from stream_clf.chunk import Chunk
from stream_clf.engine.config import config, settings
from stream_clf.engine.passes import stream
from stream_clf.kernels.rows import Array
from stream_clf.store.parts import Part, PartSink

A = TypeVar("A")
T = TypeVar("T")


def write_parts(
    sink: PartSink, labels: Array | None, most_rows: int | None, chunk: Chunk
) -> list[Part]:
    step = most_rows or max(chunk.n_rows, 1)
    starts = range(0, chunk.n_rows, step)
    return [sink.write(chunk.sliced(start, start + step), labels) for start in starts]


@contextlib.contextmanager
def streamed(
    function: Callable[[A], T], items: Iterable[A], name: str, task_bytes: int
) -> Iterator[Iterator[T]]:
    """`stream`, on no more threads than the budget has room for. No task outlives the block."""
    threads = min(settings().threads, max(2, settings().memory // task_bytes))
    with config(threads=threads), contextlib.closing(stream(function, items, name)) as results:  # type: ignore[type-var]
        yield results
