"""Datasets whose rows are functions of their number and a seed."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stream_clf.arguments import check_integer
from stream_clf.chunk import CHUNK_BYTES, Chunk
from stream_clf.data.dataset import Dataset
from stream_clf.data.schema import Schema
from stream_clf.engine.loader import Loader
from stream_clf.engine.row_orders import uniform
from stream_clf.kernels.compiler import helper
from stream_clf.kernels.rows import Array

MOST_FEATURES = 2**24
u64 = np.uint64
STEP = u64(0x9E3779B97F4A7C15)  # of a row's own random stream, by which it can be made alone


@helper
def scramble(state: np.uint64) -> np.uint64:
    """The output function of SplitMix64."""
    state = (state ^ (state >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> u64(27))) * u64(0x94D049BB133111EB)
    return state ^ (state >> u64(31))


@dataclass(frozen=True)
class RowRandom:
    """Independent random numbers for each of some rows."""

    ids: Array
    seed: int

    def uniform(self, draw: int) -> Array:
        """In [0, 1). Draws are numbered from 1 to 63."""
        return uniform(self.ids, 64 * self.seed + draw)

    def seeds(self) -> Array:
        """For the streams that kernels draw from."""
        return (self.uniform(0) * 2.0**64).astype(np.uint64)


def generated(
    draw: Callable[[RowRandom], Chunk], schema: Schema, seed: int, chunk_rows: int | None
) -> Dataset:
    check_integer("n_rows", schema.n_rows, 1, 2**53)
    check_integer("random_state", seed, 0, 2**53)
    if chunk_rows is None:
        chunk_rows = max(1, int(CHUNK_BYTES / schema.row_bytes))
    check_integer("chunk_rows", chunk_rows, 1, 2**53)
    loaders = []
    for start in range(0, schema.n_rows, chunk_rows):
        n_rows = min(chunk_rows, schema.n_rows - start)
        source = functools.partial(_load, draw, int(seed), range(start, start + n_rows))
        loaders.append(Loader(source, n_rows, int(n_rows * schema.row_bytes), start))
    return Dataset.of(loaders, schema)


def _load(
    draw: Callable[[RowRandom], Chunk], seed: int, ids: range, _: object, picks: Array | None
) -> Chunk:
    return draw(RowRandom(ids.start + (np.arange(len(ids)) if picks is None else picks), seed))
