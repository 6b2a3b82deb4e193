"""One Dask task for each chunk, which gives its blocks of X, y and the weights together.

Two runs of a task may give their rows in different orders, as a shuffle or a database query
does. So what the arrays share must be run once for all of them.
"""

import functools
import sys
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from stream_clf.engine.graph import Upstream, unique


def zip_blocks(arrays: Sequence[Any]) -> tuple[list[Hashable], Upstream]:
    """The keys of tuples with one block of each array, and the tasks that compute them.

    The arrays are cut at the same rows, and not between columns. Empty blocks are skipped.
    """
    import dask.array
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import Task, TaskRef

    name = unique("zip blocks")
    layer = {
        (name, number): Task((name, number), _tuple_of, *map(TaskRef, keys))
        for number, keys in enumerate(zip(*map(_block_keys, arrays), strict=True))
    }
    layers = HighLevelGraph.from_collections(name, layer, arrays)
    zipped = dask.array.Array(layers, name, ((1,) * len(layer),), meta=np.empty(0, object))
    [optimised] = dask.optimize(zipped)
    # Optimising drops the futures of a persisted array, as the scheduler knows their keys.
    distributed = sys.modules.get("distributed")
    futures = distributed.futures_of(list(arrays)) if distributed else ()
    tasks = {future.key: future for future in futures} | dict(optimised.__dask_graph__())
    if len(arrays) > 1:
        tasks = _fused(tasks, list(layer))
    upstream = Upstream(tasks.items(), [zipped])
    upstream.retries = _most_retries(layers)
    upstream.one_graph_at_a_time = _share_a_source(arrays) and _share_a_result(tasks, list(layer))
    return list(layer), upstream


def _block_keys(array: Any) -> list[Hashable]:
    tail = (0,) * (array.ndim - 1)
    return [(array.name, n, *tail) for n, size in enumerate(array.chunks[0]) if size]


def _tuple_of(*blocks: Any) -> tuple[Any, ...]:
    return blocks


def _share_a_source(arrays: Sequence[Any]) -> bool:
    names = [name for array in arrays for name in array.__dask_graph__().layers]
    return len(set(names)) < len(names)


def _share_a_result(tasks: dict[Any, Any], outputs: Sequence[Hashable]) -> bool:
    """Whether several outputs take a value that is computed from other values."""
    from dask.core import get_dependencies

    uses = Counter(key for output in outputs for key in get_dependencies(tasks, output))
    return any(count > 1 and get_dependencies(tasks, key) - {key} for key, count in uses.items())


def _most_retries(graph: Any) -> int | None:
    found: list[int] = []
    for layer in graph.layers.values():
        if retries := (layer.annotations or {}).get("retries"):
            found += map(retries, layer) if callable(retries) else [retries]
    return max(found, default=None)


def is_barrier(key: Any) -> bool:
    """Dask's disk and peer-to-peer shuffles each have one task that waits for all inputs."""
    name = key[0] if isinstance(key, tuple) else key
    return str(name).startswith(("barrier-", "shuffle-barrier-"))


def shuffles_of(array: Any) -> set[Hashable]:
    """The barriers of the shuffles that a Dask array's blocks need. Its graph may hold others."""
    # An xarray without chunks has the method, and no graph.
    graph = array.__dask_graph__() if hasattr(array, "__dask_graph__") else None
    if graph is None or not any(map(is_barrier, graph)):
        return set()
    from dask.optimization import cull

    needed, _ = cull(dict(graph), _block_keys(array))
    return {key for key, task in needed.items() if is_barrier(key) and not _is_rechunk(task)}


def _is_rechunk(barrier: Any) -> bool:
    """A peer-to-peer rechunk has a barrier too, but it keeps the order of the rows."""
    return type(getattr(barrier, "spec", None)).__name__ == "ArrayRechunkSpec"


def _fused(tasks: dict[Any, Any], outputs: Sequence[Hashable]) -> dict[Any, Any]:
    """Move into each output's task all the tasks that only it needs.

    Otherwise a cluster could keep a block of y while it lost that of X and ran their source again.
    """
    from dask.core import get_dependencies, reverse_dict, toposort
    from dask.task_spec import Task, TaskRef

    # A future counts as its own dependency.
    dependencies = {key: get_dependencies(tasks, key) - {key} for key in tasks}
    dependents = reverse_dict(dependencies)
    owner = {key: key for key in outputs}
    groups = {key: {key: tasks[key]} for key in outputs}
    for key in reversed(toposort(tasks, dependencies=dependencies)):
        owners = {owner.get(dependent) for dependent in dependents[key]}
        # A future's value is on a worker already, and a shuffle chooses where its outputs are made.
        placed = isinstance(tasks[key], TaskRef) or any(map(is_barrier, dependencies[key]))
        if len(owners) == 1 and (output := owners.pop()) is not None and not placed:
            owner[key] = output
            groups[output][key] = tasks[key]
    fused = {key: task for key, task in tasks.items() if key not in owner}
    for key, group in groups.items():
        inputs = list(set().union(*map(dependencies.get, group)) - group.keys())  # type: ignore[arg-type]
        compute = functools.partial(_compute, group, key, inputs)
        fused[key] = Task(key, compute, *map(TaskRef, inputs))
    return fused


def _compute(tasks: dict[Any, Any], key: Hashable, inputs: Sequence[Hashable], *values: Any) -> Any:
    import dask.core
    from dask.task_spec import DataNode

    known = dict(zip(inputs, map(DataNode, inputs, values), strict=True))
    return dask.core.get(tasks | known, [key])[0]
