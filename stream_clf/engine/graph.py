"""The parts of a Dask graph that passes on a cluster, and lazy results, are built from."""

import functools
import uuid
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from stream_clf.chunk import Chunk
from stream_clf.engine.blas import serial_blas
from stream_clf.engine.loader import Loader
from stream_clf.engine.plan import merge_in_pairs
from stream_clf.flags import carried


class Upstream(dict[Any, Any]):
    """The optimised tasks of a user's Dask arrays, by key, and those `arrays` as they were."""

    # The most that the user has asked for any of the tasks, with `dask.annotate`.
    retries: int | None = None
    # The arrays share tasks, and so do the chunks. Were two graphs to run at once, a chunk could
    # get y from a result that one still holds, and X from a new run of the same source.
    one_graph_at_a_time = False

    def __init__(self, tasks: Iterable[Any] = (), arrays: Iterable[Any] = ()) -> None:
        super().__init__(tasks)
        self.arrays = tuple(arrays)


def unique(name: str) -> str:
    """A task name that the dashboard shows as `name`."""
    return f"{name.replace(' ', '_')}-{uuid.uuid4().hex}"


def constant(value: object) -> Callable[[], object]:
    """The function of a task that gives this value, which Dask then does not take apart."""
    return functools.partial(_identity, value)


def _identity(value: object) -> object:
    return value


def shared_function(function: Callable[..., Any]) -> Any:
    """A delayed value for `call`, which is sent to each worker once."""
    import dask

    return dask.delayed(constant(carried(function)))(dask_key_name=unique("parameters"))


@serial_blas()
def call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


@serial_blas()
def call_on_chunk(function: Callable[[Chunk], Any], loader: Loader, *inputs: Any) -> Any:
    return function(loader.load(inputs))


def merge_tree(graph: dict[Hashable, Any], name: str, levels: int) -> Hashable:
    """Add tasks that do `merge_in_pairs` on those of `graph`, and return the last one's key.

    Each task does so many `levels` of the tree.
    """
    from dask.task_spec import Task, TaskRef

    level, fan_in = list(graph), 2**levels

    def merged(group: list[Hashable]) -> Hashable:
        if len(group) == 1:
            return group[0]
        key = (f"merge_{name}", len(graph))
        graph[key] = Task(key, _merge_group, *map(TaskRef, group))
        return key

    while len(level) > 1:
        level = [merged(level[start : start + fan_in]) for start in range(0, len(level), fan_in)]
    return level[0]


@serial_blas()
def _merge_group(*summaries: Any) -> Any:
    return merge_in_pairs(summaries)


def lazy_array(
    loaders: Sequence[Loader],
    upstream: Upstream,
    function: Callable[[Chunk], Any],
    meta: Any,
    name: str,
) -> Any:
    """A Dask array with `function(chunk)` for each block. `meta` is its result on no rows."""
    import dask.array
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import DataNode, Task, TaskRef

    name, shared = unique(name), unique("parameters")
    graph: dict[Any, Any] = {shared: DataNode(shared, function)}
    for number, loader in enumerate(loaders):
        key = (name, number, *[0] * (meta.ndim - 1))
        graph[key] = Task(key, call_on_chunk, TaskRef(shared), loader, *map(TaskRef, loader.inputs))
    chunks = (tuple(loader.n_rows for loader in loaders), *((size,) for size in meta.shape[1:]))
    # Optimised tasks would be fused once more. A scheduler that still knew them from a fit would
    # then meet two tasks under one key, and leak them or deadlock.
    layers = HighLevelGraph.from_collections(name, graph, upstream.arrays)
    return dask.array.Array(layers, name, chunks, meta=meta)
