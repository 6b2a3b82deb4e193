"""The parts of a Dask graph that both executors, and lazy results, are built from."""

import uuid
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from stream_clf.chunk import Chunk
from stream_clf.engine.loader import Loader
from stream_clf.engine.plan import merge


def unique(name: str) -> str:
    """A task name that the dashboard shows as `name`."""
    return f"{name.replace(' ', '_')}-{uuid.uuid4().hex}"


def merge_tree(graph: dict[Any, Any], name: str) -> Hashable:
    """Add tasks that merge those of `graph` in pairs, and return the last one's key.

    The shape depends on their number alone, so every executor rounds alike.
    """
    from dask.task_spec import Task, TaskRef

    level = list(graph)
    while len(level) > 1:
        merged = []
        for left, right in zip(level[::2], level[1::2], strict=False):
            key = (f"merge_{name}", len(graph))
            graph[key] = Task(key, merge, TaskRef(left), TaskRef(right))
            merged.append(key)
        level = merged + level[2 * len(merged) :]
    root: Hashable = level[0]
    return root


def lazy_array(
    loaders: Sequence[Loader],
    upstream: Mapping[Any, Any],
    function: Callable[[Chunk], Any],
    meta: Any,
    name: str,
) -> Any:
    """A Dask array with `function(chunk)` for each block. `meta` is its result on no rows."""
    import dask.array
    from dask.task_spec import DataNode, Task, TaskRef

    name, shared = unique(name), unique("parameters")
    graph = {**upstream, shared: DataNode(shared, function)}
    for number, loader in enumerate(loaders):
        key = (name, number, *[0] * (meta.ndim - 1))
        graph[key] = Task(key, apply, TaskRef(shared), loader, *map(TaskRef, loader.inputs))
    chunks = (tuple(loader.n_rows for loader in loaders), *((size,) for size in meta.shape[1:]))
    return dask.array.Array(graph, name, chunks, meta=meta)


def apply(function: Callable[[Chunk], Any], loader: Loader, *inputs: Any) -> Any:
    return function(loader.load(inputs))
