"""A true shuffle in bounded memory: an external sort by a random key.

A row's key depends on its number and the seed alone, so the order does not depend on chunking,
memory or threads. Rows are partitioned into ranges of keys, and again into narrower ranges, until a
range fits in a task, which sorts it. Each round reads and writes every row once.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stream_clf.chunk import CHUNK_BYTES, Chunk, concatenated
from stream_clf.data.dataset import Dataset
from stream_clf.data.splits import draws
from stream_clf.engine.config import settings
from stream_clf.engine.loader import Loader
from stream_clf.engine.mapping import map_in_order
from stream_clf.engine.progress import progress_bar
from stream_clf.kernels.rows import Array
from stream_clf.readers.blocks import group_small
from stream_clf.store.parts import Part, PartWriter

LEAST_TASK_BYTES, MOST_TASK_BYTES = 48 * 2**20, 256 * 2**20
LEAST_PIECE_BYTES = 2**20  # smaller pieces cost more in files than another round does in bytes
_KEY = "\0key"  # the pass-through column that carries the keys from round to round


class _Range(NamedTuple):
    """The rows whose keys lie in [low, high): chunks of the source, or parts of a round."""

    low: float
    high: float
    pieces: Sequence[Loader | Part]

    @property
    def nbytes(self) -> int:
        return sum(piece.nbytes for piece in self.pieces)


def write_shuffled(
    data: Dataset, writer: PartWriter, seed: int, chunk_rows: int | None
) -> list[Part]:
    """Write the rows in random order. Scratch parts go through `writer` too, and are removed."""
    room = settings().memory // (4 * settings().threads)
    task_bytes = min(max(room, LEAST_TASK_BYTES), MOST_TASK_BYTES)
    rows = chunk_rows or max(1, int(CHUNK_BYTES / data.schema.row_bytes))
    sorter = _Sorter(writer, data.n_features, data.classes, seed, rows)
    ranges = [_Range(0.0, 1.0, data.loaders)]
    # Rounds are planned for ranges of the mean size, as chance makes little difference to those.
    wanted = math.ceil(ranges[0].nbytes / task_bytes)
    n_rounds = math.ceil(math.log(wanted, task_bytes // LEAST_PIECE_BYTES))
    with progress_bar("shuffle", (n_rounds + 1) * data.n_rows) as advance:
        for _ in range(n_rounds):
            fan_out = math.ceil(wanted ** (1 / n_rounds))
            tasks = [
                whole._replace(pieces=group)
                for whole in ranges
                for group in group_small(whole.pieces, lambda piece: piece.nbytes, task_bytes)
            ]
            partitioned: dict[tuple[float, float], list[Part]] = {}
            partition = functools.partial(sorter.partition, fan_out)
            with closing(map_in_order(partition, tasks, "shuffle", 3 * task_bytes)) as results:
                for task, pieces in zip(tasks, results, strict=True):
                    for bounds, part in pieces.items():
                        partitioned.setdefault(bounds, []).append(part)
                        advance(part.n_rows)
                    _discard(writer, task)
            ranges = [_Range(*bounds, partitioned[bounds]) for bounds in sorted(partitioned)]
        parts = []
        with closing(map_in_order(sorter.finish, ranges, "shuffle", 3 * task_bytes)) as finished:
            for task, written in zip(ranges, finished, strict=True):
                parts += written
                advance(sum(part.n_rows for part in written))
                _discard(writer, task)
    return parts


def _discard(writer: PartWriter, task: _Range) -> None:
    """Not done by the task itself, which a cluster may run again."""
    for piece in task.pieces:
        if isinstance(piece, Part):
            writer.discard(piece)


@dataclass(frozen=True)
class _Sorter:
    writer: PartWriter
    width: int
    classes: Array | None
    seed: int
    chunk_rows: int

    def partition(self, fan_out: int, task: _Range) -> dict[tuple[float, float], Part]:
        """Write a piece for each of `fan_out` narrower ranges that has rows."""
        chunk, edges = self._sorted(task), np.linspace(task.low, task.high, fan_out + 1)
        cuts = itertools.pairwise(np.searchsorted(chunk.extras[_KEY], edges).tolist())
        scratch = replace(self.writer.scratch(), divisor=None)
        return {
            bounds: scratch.write(chunk.sliced(start, stop), self.classes)
            for bounds, (start, stop) in zip(itertools.pairwise(edges.tolist()), cuts, strict=True)
            if start < stop
        }

    def finish(self, task: _Range) -> list[Part]:
        chunk = self._sorted(task)
        extras = {name: column for name, column in chunk.extras.items() if name != _KEY}
        even = math.ceil(chunk.n_rows / math.ceil(chunk.n_rows / self.chunk_rows))
        return self.writer.write_cut(self.classes, even, replace(chunk, extras=extras))

    def _sorted(self, task: _Range) -> Chunk:
        chunks = list(map(self._load, task.pieces))
        order = np.argsort(np.concatenate([c.extras[_KEY] for c in chunks]), kind="stable")
        return concatenated(chunks, order)

    def _load(self, piece: Loader | Part) -> Chunk:
        if isinstance(piece, Part):
            return self.writer.read(piece, self.width)
        chunk = piece.load()
        return replace(chunk, extras={**chunk.extras, _KEY: draws(chunk.ids, self.seed)})
