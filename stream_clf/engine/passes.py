"""Running plans and maps over chunk loaders, on threads or on the active cluster."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from stream_clf.chunk import Chunk
from stream_clf.engine.blas import serial_blas
from stream_clf.engine.budget import Footprint
from stream_clf.engine.cluster import ClusterChunks
from stream_clf.engine.config import settings
from stream_clf.engine.executor import Threads, open_executor
from stream_clf.engine.graph import Upstream
from stream_clf.engine.layout import Layout
from stream_clf.engine.loader import Loader, Step
from stream_clf.engine.local import LocalChunks
from stream_clf.engine.plan import Lasting, Pass, Plan, advance
from stream_clf.engine.progress import Progress
from stream_clf.engine.row_orders import (
    AnyOrder,
    Derived,
    FirstBuffer,
    InOrder,
    Sample,
    Shuffled,
    is_full_read,
    is_sample,
)

T = TypeVar("T")


class Passes(contextlib.ExitStack):
    """The passes of one job. Chunks that fit the budget stay loaded until it is closed.

    Parameters
    ----------
    graph
        The Dask graph that the loaders' `inputs` refer to.
    keep
        False if the data is read only once, so that keeping chunks would gain nothing.
    """

    def __init__(
        self,
        loaders: Sequence[Loader],
        graph: Upstream,
        footprint: Footprint,
        keep: bool = True,
    ) -> None:
        super().__init__()
        self.n_passes = 0  # full reads; those of a sample do not count
        self._footprint, self._keep = footprint, keep
        self._loaders, self._graph = loaders, graph
        self._held: dict[Sample | None, tuple[Layout, LocalChunks | ClusterChunks]] = {}
        self._load_through([])
        self._progress = self.enter_context(contextlib.closing(Progress()))
        # Between passes too: idle BLAS threads spin, and take cores from the next pass.
        self.enter_context(serial_blas())
        self.callback(self._drop_chunks)

    def run(self, plan: Plan[T]) -> T:
        """Give a plan the passes that it asks for, and return its result."""
        state = advance(plan)
        while isinstance(state, Pass):
            state = advance(plan, self._serve(state))
        return state.result

    def map(self, function: Callable[[Chunk], T], name: str) -> Iterator[T]:
        """`function(chunk)` for every chunk, in order, with a bounded number under way."""
        layout, chunks = self._chunks(None)
        self.n_passes += 1
        self._progress.begin(name, int(layout.edges[-1]))
        results = self.enter_context(contextlib.closing(chunks.map(function, name)))
        for loader, result in zip(layout.loaders, results, strict=True):
            self._progress.advance(loader.n_rows)
            yield result

    def _serve(self, request: Pass) -> Any:
        order, reducer, name = request.order, request.reducer, request.name
        views: list[tuple[Step, float]] = []
        while isinstance(reducer, Lasting):
            views.append((reducer.view, reducer.growth))
            reducer = reducer.reducer
        if views != self._views:
            self._load_through(views)
        layout, chunks = self._chunks(order if isinstance(order, Sample) else None)
        n_rows = int(layout.edges[-1])
        self.n_passes += is_full_read(order)
        counted = isinstance(chunks, LocalChunks)  # a cluster has its dashboard
        stage = "sample" if is_sample(order) else f"pass {self.n_passes}"
        self._progress.begin(f"{stage}: {name}", n_rows if counted else None)
        if not layout.loaders:
            return reducer.start()
        match order:
            case AnyOrder() | Sample():
                return chunks.reduce(reducer, layout.runs, name)
            case Derived():
                return chunks.reduce_derived(reducer, order, name)
            case InOrder():
                return chunks.fold(reducer, range(len(layout.loaders)), name)
            case FirstBuffer():
                return chunks.fold(reducer, order.buffer.cut(layout.buffer_rows), name)
            case Shuffled(shards=shards):
                buffers, most = order.buffers(n_rows), layout.buffer_rows
                by_shard = [
                    [piece for buffer in buffers[shard::shards] for piece in buffer.cut(most)]
                    for shard in range(min(shards, len(buffers)))
                ]
                if shards == 1:
                    return chunks.fold(reducer, by_shard[0], name)
                return chunks.reduce(reducer, by_shard, name)

    def _load_through(self, views: list[tuple[Step, float]]) -> None:
        """Drop the kept chunks. From now on, chunks are loaded and kept with these views."""
        self._drop_chunks()
        self._views, loaders = views, self._loaders
        for view, growth in views:
            loaders = [loader.then(view, growth) for loader in loaders]
        self._layout = Layout.of(loaders, self._graph, self._footprint)
        self._room = settings().memory - self._layout.working_bytes

    def _drop_chunks(self) -> None:
        while self._held:
            _, (_, chunks) = self._held.popitem()
            chunks.close()

    def _chunks(self, sample: Sample | None) -> tuple[Layout, LocalChunks | ClusterChunks]:
        """Those of a sample, or of all rows."""
        if sample not in self._held:
            layout = self._layout if sample is None else self._sampled(sample)
            executor = open_executor(layout.threads, layout.graph)
            chunks = (
                LocalChunks(executor, layout, self._keep, self._room, self._progress.advance)
                if isinstance(executor, Threads)
                else ClusterChunks(executor, layout, self._keep, self._footprint.task)
            )
            self._room -= chunks.kept_bytes
            self._held[sample] = layout, chunks
        return self._held[sample]

    def _sampled(self, sample: Sample) -> Layout:
        loaders = []
        for loader in self._layout.loaders:
            picker = functools.partial(sample.picks, loader.offset, loader.n_rows)
            if n_rows := len(picker()):
                loaders.append(replace(loader.only(picker, n_rows), keeps_ids=True))
        return Layout.of(loaders, self._layout.graph, self._footprint)
