"""Computing the blocks of a user's Dask arrays on this machine."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from stream_clf.engine.loader import Loader

# A task of the user's graph that feeds more chunks than this is computed once, and held.
_MOST_REPEATS = 4


class DaskBlocks:
    """Computes a block of a user's Dask array inside the task that needs it."""

    def __init__(self, graph: Mapping[Any, Any], loaders: Sequence[Loader], pool: Any) -> None:
        self._graph = dict(graph)
        if not graph:
            return
        from dask.task_spec import DataNode

        # What many blocks depend on, such as the mean in X - X.mean(0), is not computed for each.
        blocks = list(dict.fromkeys(key for loader in loaders for key in loader.inputs))
        fed = self._blocks_fed(blocks)
        shared = [key for key in fed if len(fed[key]) > _MOST_REPEATS]
        if not shared:
            return
        values = self._computed(shared, pool)
        n_rows = sum(loader.n_rows for loader in loaders)

        def is_statistic(key: Hashable) -> bool:
            """It serves every block and is made from every block, yet cannot hold their rows."""
            length = max(getattr(values[key], "shape", [n_rows]), default=0)
            if len(fed[key]) < len(blocks) or length > n_rows / 2:
                return False
            origins = {next(iter(fed[k])) for k in self._ancestry([key], set()) if len(fed[k]) == 1}
            return len(origins) == len(blocks)

        # Another run may order rows differently, so the sources of held rows are held as well.
        sources = self._ancestry([k for k in shared if not is_statistic(k)], set()) | set(shared)
        if (held := self._ancestry(blocks, sources) & sources) - values.keys():
            values.clear()
            values = self._computed(list(held), pool)
        self._graph.update({key: DataNode(key, value) for key, value in values.items()})

    def _blocks_fed(self, blocks: Sequence[Hashable]) -> dict[Hashable, set[Hashable]]:
        """For each task, the blocks that would run it if those that feed too many were held."""
        from dask.core import get_dependencies, toposort

        keys = self._ancestry(blocks, set())
        inputs = {key: get_dependencies(self._graph, key) - {key} for key in keys}
        fed = {key: set[Hashable]() for key in keys} | {block: {block} for block in blocks}
        for key in reversed(toposort(inputs, dependencies=inputs)):
            if len(fed[key]) <= _MOST_REPEATS:
                for source in inputs[key]:
                    fed[source] |= fed[key]
        return fed

    def _computed(self, keys: list[Hashable], pool: Any) -> dict[Hashable, Any]:
        import dask.threaded

        needed = {key: self._graph[key] for key in self._ancestry(keys, set())}
        return dict(zip(keys, dask.threaded.get(needed, keys, pool=pool), strict=True))

    def __call__(self, key: Hashable) -> Any:
        import dask.core

        return dask.core.get({k: self._graph[k] for k in self._ancestry([key], set())}, [key])[0]

    def _ancestry(self, keys: Sequence[Hashable], leaves: set[Hashable]) -> set[Hashable]:
        """The keys and all that they depend on, without looking behind `leaves`."""
        from dask.core import get_dependencies

        found, stack = set(keys), list(keys)
        while stack:
            if (key := stack.pop()) not in leaves:
                new = get_dependencies(self._graph, key) - found
                found |= new
                stack.extend(new)
        return found
