"""Loaders and steps that are built from a chunk, or from other loaders and steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.loader import Loader, Step
from stream_clf.kernels.rows import Array


def in_memory(chunk: Chunk, nbytes: int) -> Loader:
    """The loader of a chunk that exists already."""
    return Loader(partial(_take, chunk), chunk.n_rows, nbytes, in_memory=True)


def _take(chunk: Chunk, inputs: Sequence[object], picks: Array | None) -> Chunk:
    return chunk if picks is None else chunk.take(picks)


def filtered(loader: Loader, mask_of: Callable[[Chunk], Array], n_rows: int) -> Loader:
    """Load the whole chunk, and keep the `n_rows` rows for which `mask_of` is true."""
    if n_rows == loader.n_rows:
        return loader
    return loader.reduced(partial(_load_filtered, loader, mask_of), n_rows)


def _load_filtered(
    loader: Loader, mask_of: Callable[[Chunk], Array], inputs: Sequence[object], picks: Array | None
) -> Chunk:
    chunk = loader.load(inputs)
    kept = np.flatnonzero(mask_of(chunk))
    return chunk.take(kept if picks is None else kept[picks])


@dataclass(frozen=True)
class Chain:
    """The step that applies several steps in order."""

    steps: Sequence[Step]

    def __call__(self, chunk: Chunk) -> Chunk:
        for step in self.steps:
            chunk = step(chunk)
        return chunk
