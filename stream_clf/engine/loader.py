"""How to load one chunk, in a form that can be pickled and run again."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.kernels.rows import Array

# Takes the values of the loader's `inputs`, and the positions of the wanted rows or None for all.
Source: TypeAlias = Callable[[Sequence[Any], Array | None], Chunk]
# Changes rows or labels, each row by itself.
Step: TypeAlias = Callable[[Chunk], Chunk]
# Gives the positions of some rows. They are worked out on demand, so a loader stays small.
Picker: TypeAlias = Callable[[], Array]


@dataclass(frozen=True)
class Loader:
    """How to make a chunk, and what is known of it beforehand.

    Attributes
    ----------
    nbytes
        The size of the chunk, or an estimate.
    offset
        The number of its first row in the dataset.
    inputs
        Keys of the user's Dask graph, whose values `source` takes.
    in_memory
        The chunk is a view of an array in this process, so keeping it costs nothing.
    keeps_ids
        The rows keep the numbers that `source` gives them, and are not numbered from `offset`.
    maps_runs
        A run of consecutive rows is read by itself, more cheaply than it is picked from the chunk.
    """

    source: Source
    n_rows: int
    nbytes: int
    offset: int = 0
    inputs: tuple[Hashable, ...] = ()
    in_memory: bool = False
    keeps_ids: bool = False
    maps_runs: bool = False

    def load(self, inputs: Sequence[Any] = (), picks: Array | None = None) -> Chunk:
        chunk = self.source(inputs, picks)
        return chunk if self.keeps_ids else chunk.numbered(self.offset, picks)

    def then(self, step: Step, growth: float | None = None) -> "Loader":
        """Apply a step after loading. `growth` is the ratio of sizes, if it makes new rows."""
        loader = replace(self, source=partial(_load_and_step, self, step))
        if growth is None:
            return loader
        return replace(loader, nbytes=int(self.nbytes * growth), in_memory=False)

    def only(self, picker: Picker, n_rows: int) -> "Loader":
        """Load just the `n_rows` rows that `picker` names."""
        return self.reduced(partial(_load_picked, self, picker), n_rows)

    def cut(self, n_pieces: int) -> list["Loader"]:
        """About equal runs of the rows. Each reads the whole chunk."""
        if (n_pieces := min(n_pieces, self.n_rows)) <= 1:
            return [self]
        edges = np.linspace(0, self.n_rows, n_pieces + 1).astype(int).tolist()
        return [self.only(partial(np.arange, *run), run[1] - run[0]) for run in pairwise(edges)]

    def reduced(self, source: Source, n_rows: int) -> "Loader":
        """This loader with a source that gives fewer rows."""
        nbytes = self.nbytes * n_rows // max(self.n_rows, 1)
        copied = replace(self, in_memory=False, maps_runs=False)
        return replace(copied, source=source, n_rows=n_rows, nbytes=nbytes)


def numbered(loaders: Sequence[Loader]) -> tuple[Loader, ...]:
    """The loaders that have rows, with their offsets set."""
    kept, offset = [], 0
    for loader in loaders:
        if loader.n_rows:
            kept.append(loader if loader.offset == offset else replace(loader, offset=offset))
            offset += loader.n_rows
    return tuple(kept)


def _load_and_step(loader: Loader, step: Step, inputs: Sequence[Any], picks: Array | None) -> Chunk:
    return step(loader.load(inputs, picks))


def _load_picked(
    loader: Loader, picker: Picker, inputs: Sequence[Any], picks: Array | None
) -> Chunk:
    positions = picker()
    return loader.load(inputs, positions if picks is None else positions[picks])
