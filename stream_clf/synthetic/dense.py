"""Synthetic dense rows from Gaussian classes that overlap."""

import functools
import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from stream_clf.arguments import check_integer
from stream_clf.chunk import Chunk
from stream_clf.data.dataset import Dataset
from stream_clf.data.schema import Schema
from stream_clf.engine.row_orders import uniform
from stream_clf.kernels.compiler import exact_kernel
from stream_clf.kernels.rows import Array
from stream_clf.synthetic.generated import MOST_FEATURES, STEP, RowRandom, generated, scramble, u64

_NORMAL_BITS = 12
_MEMORY, _LOADING = 0.6, 0.7
_DISTANCE = 2.2  # between two classes, in standard deviations: the best rule gets 14% wrong


def tall_dense(
    n_rows: int = 2_000_000,
    n_features: int = 100,
    n_classes: int = 2,
    random_state: int = 0,
    *,
    chunk_rows: int | None = None,
) -> Dataset:
    """Synthetic dense rows, with correlated columns on scales from 0.1 to 10.

    The classes are equally frequent, close to Gaussian with one covariance, and not separable.
    Rows are generated when they are read.

    Parameters
    ----------
    n_rows : int
        The number of rows. A shorter dataset is the beginning of a longer one.
    n_features : int
        The number of columns, up to 2**24.
    n_classes : int
        The number of classes. Their labels are 0, 1 and so on.
    random_state : int
        Chooses the rows, and not their distribution: another seed gives a test set.
    chunk_rows : int, optional
        The most rows in a chunk, which does not change them. By default chunks take about 8 MB.

    Returns
    -------
    Dataset
        With float32 values.
    """
    check_integer("n_features", n_features, 1, MOST_FEATURES)
    check_integer("n_classes", n_classes, 2, 2 * MOST_FEATURES // n_features)
    schema = Schema(
        n_rows,
        int(n_features),
        sparse=False,
        classes=np.arange(n_classes),
        dtype="float32",
        row_bytes=4 * n_features + 4,
        origin="The synthetic table",
    )
    draw = functools.partial(_draw, int(n_features), int(n_classes))
    return generated(draw, schema, random_state, chunk_rows)


class Population(NamedTuple):
    """x_j = offsets_j + scales_j * (loading * f + a_j), a_j = memory * a_(j-1) + z_j + means_yj."""

    normals: Array  # the quantiles that f and z are drawn from
    means: Array
    scales: Array
    offsets: Array


def _draw(width: int, n_classes: int, random: RowRandom) -> Chunk:
    classes = (random.uniform(1) * n_classes).astype(np.int32)
    rows = np.empty((len(classes), width), np.float32)
    draw_dense(_population(width, n_classes), random.seeds(), classes, rows)
    return Chunk(rows, classes)


@functools.lru_cache(maxsize=1)
def _population(width: int, n_classes: int) -> Population:
    levels = (np.arange(2**_NORMAL_BITS) + 0.5) / 2**_NORMAL_BITS
    normals = np.array([NormalDist().inv_cdf(level) for level in levels.tolist()])
    means = uniform(np.arange(n_classes * width), -1).reshape(n_classes, width)
    means -= means.mean(axis=0)
    # The mean square distance between classes is 2 / (k - 1) times their total square.
    means *= _DISTANCE / math.sqrt(2 * np.square(means).sum() / (n_classes - 1))
    columns = np.arange(width)
    scales = np.geomspace(0.1, 10, width)[np.argsort(uniform(columns, -2))]
    offsets = scales * (2 * uniform(columns, -3) - 1)
    scales /= math.sqrt(_LOADING**2 + 1 / (1 - _MEMORY**2))
    return Population(normals, means, scales, offsets)


@exact_kernel
def draw_dense(population: Population, seeds: Array, classes: Array, out: Array) -> None:
    normals, means, scales, offsets = population
    mask = u64(2**_NORMAL_BITS - 1)
    for i in range(len(seeds)):
        state, mean = seeds[i], means[classes[i]]
        chance = scramble(state)
        common = _LOADING * normals[chance & mask]
        chain = normals[chance >> u64(32) & mask] / math.sqrt(1 - _MEMORY**2)
        for j in range(u64(out.shape[1])):
            if j & u64(3) == 0:
                state += STEP
                chance = scramble(state)
            chain = _MEMORY * chain + (normals[chance & mask] + mean[j])
            chance >>= u64(16)
            out[i, j] = offsets[j] + scales[j] * (common + chain)
