"""How a dataset's chunks are grouped into tasks, and what those tasks take of the budget."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stream_clf.engine.budget import Footprint, model_allowance, summaries_alive
from stream_clf.engine.config import settings
from stream_clf.engine.graph import Upstream
from stream_clf.engine.loader import Loader
from stream_clf.engine.row_orders import BUFFER_ROWS
from stream_clf.kernels.rows import Array

_LEAST_RUN_BYTES = 2**20
_USUAL_RUN_BYTES = 128 * 2**20
_FEWEST_RUNS = 16
_MOST_RUNS = 4096
_ROWS_PER_SUMMARY_BYTE = 8  # a run reads this many bytes for each one that it must merge
_BUFFERS_ALIVE = 3  # one being learnt from, the next, and the blocks on their way to one more


@dataclass(frozen=True)
class Layout:
    """The shape of the passes over some loaders.

    Attributes
    ----------
    runs
        The chunks of each task. They do not depend on threads or workers.
    edges
        The row numbers where chunks meet, from 0 to the number of rows.
    buffer_rows
        How many rows of a shuffle are loaded at a time.
    working_bytes
        What the model and the running tasks take; the rest of the budget can keep chunks.
    """

    loaders: Sequence[Loader]
    graph: Upstream
    runs: list[range]
    edges: Array
    threads: int
    buffer_rows: int
    working_bytes: int

    @classmethod
    def of(cls, loaders: Sequence[Loader], graph: Upstream, footprint: Footprint) -> "Layout":
        sizes = [loader.nbytes for loader in loaders]
        edges = np.cumsum([0, *(loader.n_rows for loader in loaders)])
        runs = _runs(loaders, footprint)
        spare = model_allowance() - footprint.model
        if summaries_alive(len(runs), 1) * footprint.task > spare:
            runs = [range(len(loaders))]  # no room to merge: add everything to one summary

        reads_ahead = any(loader.maps_runs for loader in loaders)

        def task_bytes(threads: int) -> int:
            # Each thread holds a chunk, about as much in scratch arrays, and perhaps the next.
            chunks = (2 + reads_ahead) * threads * max(sizes, default=0)
            return summaries_alive(len(runs), threads) * footprint.task + chunks

        threads = settings().threads
        while threads > 1 and task_bytes(threads) > spare:
            threads -= 1
        loaded = sum(loader.nbytes for loader in loaders if not loader.in_memory)
        buffer_rows, row_bytes = BUFFER_ROWS, loaded / max(edges[-1], 1)
        while buffer_rows > 256 and _BUFFERS_ALIVE * buffer_rows * row_bytes > model_allowance():
            buffer_rows //= 2
        buffers = _BUFFERS_ALIVE * min(buffer_rows, edges[-1]) * row_bytes
        working = footprint.model + max(task_bytes(threads), buffers if footprint.shuffles else 0)
        return cls(loaders, graph, runs, edges, threads, buffer_rows, int(working))


def _runs(loaders: Sequence[Loader], footprint: Footprint) -> list[range]:
    total = sum(loader.nbytes for loader in loaders)
    target = max(
        min(total / _FEWEST_RUNS, _USUAL_RUN_BYTES),
        total / _MOST_RUNS,
        min(_ROWS_PER_SUMMARY_BYTE * footprint.task, total / 2),
        _LEAST_RUN_BYTES,
    )
    # A chunk joins the run in which its middle falls, which keeps the runs even.
    n_runs = max(1, 2 * round(total / target / 2))
    sizes = np.array([loader.nbytes for loader in loaders], dtype=float)
    run_of_chunk = ((sizes.cumsum() - sizes / 2) * n_runs / max(total, 1)).astype(int)
    starts = [0, *(np.flatnonzero(np.diff(run_of_chunk)) + 1).tolist()]
    return list(map(range, starts, [*starts[1:], len(loaders)]))
