"""Running a pass on the cluster of the active `distributed.Client`.

Everything is a task that the scheduler can run again: nothing is scattered, and nothing is
pinned to a worker. So a worker's death costs time and no more.
"""

import functools
import importlib.metadata
import itertools
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from stream_clf.chunk import Chunk
from stream_clf.engine.budget import spread_within
from stream_clf.engine.config import settings
from stream_clf.engine.graph import apply, merge_tree, unique
from stream_clf.engine.layout import Layout
from stream_clf.engine.loader import Loader
from stream_clf.engine.plan import Reducer
from stream_clf.engine.tasks import Draw, Shelf, scan, windowed
from stream_clf.errors import ClusterError
from stream_clf.kernels.rows import Array

_WAIT_SECONDS = 20
_KEPT_SHARE = 0.4  # of a worker's memory limit; Dask starts to spill at 0.6
_WORKER_BASE_BYTES = 150 * 2**20  # allowance for the interpreter and its libraries
_DRAWS_PER_LINK = 32  # of a fold: what a worker's death makes it repeat


def active_client() -> Any:
    """The `distributed.Client` in force, or None. Inside a worker's task there is none."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    try:
        distributed.get_worker()
    except ValueError:
        try:
            return distributed.default_client()
        except ValueError:
            pass
    return None


def ready_workers(client: Any) -> list[dict[str, Any]]:
    """The workers, once it is sure that there are some and that they can run our tasks."""
    try:
        client.wait_for_workers(1, timeout=_WAIT_SECONDS)
    except TimeoutError:
        raise ClusterError(
            f"No worker joined the cluster in {_WAIT_SECONDS} s. Start some with `dask worker`, "
            "or wait for them with Client.wait_for_workers."
        ) from None
    ours = importlib.metadata.version("stream-clf")
    theirs = client.run(importlib.metadata.version, "stream-clf", on_error="return")
    for address, version in theirs.items():
        if isinstance(version, ImportError) or (isinstance(version, str) and version != ours):
            found = f"stream_clf {version}" if isinstance(version, str) else "no stream_clf"
            raise ClusterError(
                f"The worker at {address} has {found}. Install stream_clf {ours} on every worker."
            )
    return list(client.scheduler_info(n_workers=-1)["workers"].values())


class ClusterExecutor:
    """Keeps runs of chunks on the workers as futures, and brings the tasks to them."""

    kept_bytes = 0  # on this machine

    def __init__(self, client: Any, layout: Layout, keep: bool) -> None:
        self._client, self._layout = client, layout
        workers = ready_workers(client)
        self._slots = sum(worker["nthreads"] for worker in workers)
        rooms = [
            int(_KEPT_SHARE * (worker["memory_limit"] or settings().memory)) - _WORKER_BASE_BYTES
            for worker in workers
        ]
        sizes = [sum(layout.loaders[index].nbytes for index in run) for run in layout.runs]
        self._fits_one_worker = sum(sizes) <= min(rooms, default=0)
        chosen = spread_within(sizes, sum(rooms)) if keep else frozenset()
        self._keep = {
            index: run
            for number, run in enumerate(layout.runs)
            # An array of the client's is sent once, whether or not there is room.
            if number in chosen or (keep and layout.loaders[run[0]].in_memory)
            for index in run
        }
        self._kept: dict[range, Any] = {}

    def reduce(self, reducer: Reducer[Any], runs: Sequence[Sequence[Draw]], name: str) -> Any:
        from dask.task_spec import Task

        name, parameters = unique(name), self._send(reducer)
        shelves = self._shelves(runs)
        graph: dict[Any, Any] = {
            (name, number): Task((name, number), scan, parameters, None, run, shelf, 0)
            for number, (run, shelf) in enumerate(zip(runs, shelves, strict=True))
        }
        return self._submit(graph, [merge_tree(graph, name)])[0].result()

    def fold(self, reducer: Reducer[Any], draws: Sequence[Draw], name: str) -> Any:
        """A chain of tasks, submitted link by link, since Dask would load all inputs at once."""
        from dask.task_spec import Task
        from distributed import wait

        name, parameters, summary = unique(name), self._send(reducer), None
        length = 1 if self._layout.graph else _DRAWS_PER_LINK
        for start in range(0, len(draws), length):
            link, key = draws[start : start + length], (name, start)
            task = Task(key, scan, parameters, summary, link, self._shelves([link])[0], 1)
            [summary] = self._submit({key: task}, [key])
            wait(summary)
            if summary.status == "error":
                break
        assert summary is not None
        return summary.result()

    def map(self, function: Callable[[Chunk], Any], name: str) -> Iterator[Any]:
        from dask.task_spec import Task, TaskRef

        name, parameters = unique(name), self._send(function)

        def submit(loader: Loader) -> Any:
            key = (name, loader.offset)
            task = Task(key, apply, parameters, loader, *map(TaskRef, loader.inputs))
            return self._submit({key: task}, [key])[0]

        return windowed(submit, self._layout.loaders, 4 * self._slots)

    def close(self) -> None:
        for future in self._kept.values():
            future.release()
        self._kept.clear()

    def _send(self, parameters: Any) -> Any:
        """A future that each worker fetches once, however many tasks it runs."""
        box = functools.partial(_identity, parameters)
        return self._client.submit(box, key=unique("parameters"))

    def _shelves(self, runs: Sequence[Sequence[Draw]]) -> list[Any]:
        """For each run, the task that gives its `Shelf`. Starts loading what is to be kept."""
        from dask.task_spec import List, Task

        layout = self._layout
        shuffled = not isinstance(runs[0][0], int)
        wanted = [sorted(set(self._chunks_of(run))) for run in runs]
        # A buffer draws on all runs, so with kept chunks it would pull them all to one worker.
        keep = self._keep if not shuffled or self._fits_one_worker else {}
        self._load({keep[index] for indices in wanted for index in indices if index in keep})
        shelves = []
        for indices in wanted:
            futures = [self._kept[run] for run in {keep[i] for i in indices if i in keep}]
            loaders, inputs = self._loaders([index for index in indices if index not in keep])
            edges = layout.edges if shuffled else None
            shelves.append(Task(None, _shelf, loaders, inputs, edges, List(*futures)))
        return shelves

    def _chunks_of(self, run: Sequence[Draw]) -> Iterator[int]:
        for draw in run:
            yield from [draw] if isinstance(draw, int) else draw.chunks(self._layout.edges).tolist()

    def _loaders(self, indices: Sequence[int]) -> tuple[Any, Any]:
        """Task arguments: the loaders by number, and the values of their inputs."""
        from dask.task_spec import DataNode, List, TaskRef

        loaders = {index: self._layout.loaders[index] for index in indices}
        return DataNode(None, loaders), List(*map(TaskRef, _input_keys(loaders)))

    def _load(self, runs: set[range]) -> None:
        from dask.task_spec import Task

        name = unique("load chunks")
        new = sorted(runs - self._kept.keys(), key=lambda run: run.start)
        graph = {(name, r.start): Task((name, r.start), _load, *self._loaders(r)) for r in new}
        if graph:
            self._kept.update(zip(new, self._submit(graph, list(graph)), strict=True))

    def _submit(self, graph: dict[Any, Any], keys: list[Hashable]) -> list[Any]:
        """Futures for the keys, with the part of the user's graph that they depend on."""
        from dask.optimization import cull

        upstream = self._layout.graph
        roots = [key for task in graph.values() for key in task.dependencies if key in upstream]
        needed = cull(upstream, roots)[0] if roots else {}
        return list(self._client.get({**needed, **graph}, keys, sync=False))


def _identity(value: Any) -> Any:
    return value


def _input_keys(loaders: dict[int, Loader]) -> list[Hashable]:
    return list(itertools.chain.from_iterable(loader.inputs for loader in loaders.values()))


def _shelf(
    loaders: dict[int, Loader],
    inputs: Sequence[Any],
    edges: Array | None = None,
    kept: Sequence[dict[int, Chunk]] = (),
) -> Shelf:
    values = dict(zip(_input_keys(loaders), inputs, strict=True))
    chunks = {index: chunk for run in kept for index, chunk in run.items()}
    return Shelf(loaders, edges, values.__getitem__, chunks)


def _load(loaders: dict[int, Loader], inputs: Sequence[Any]) -> dict[int, Chunk]:
    shelf = _shelf(loaders, inputs)
    return {index: shelf.draw(index) for index in loaders}
