"""Exact nearest neighbours, by streaming the training chunks past blocks of queries."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_clf.chunk import Chunk, as_rows, frozen, to_matrix
from stream_clf.engine.loader import Loader
from stream_clf.errors import DataError
from stream_clf.features.maps import Standardise
from stream_clf.kernels.columns import dense_tiles, values_of
from stream_clf.kernels.distances import keep_nearest, sparse_dots, squared_norms
from stream_clf.kernels.rows import Array, Csr, Rows
from stream_clf.models.overflow import SizeCheck
from stream_clf.models.scorer import Scorer, as_margin

DISTANCE, ID, LABEL, WEIGHT = range(4)  # the fields of a neighbour
BLOCK_BYTES = 16 * 2**20  # for the queries of a block, and again for their neighbours
_TILE_QUERIES, _TILE_ROWS = 256, 1024
_LEAST_FILLED = 0.2  # lower than for a Gram matrix, as these dense products are in float32
_ROUNDING = 1e-10  # of distances between scaled rows; it must not decide their ties
_FLOAT32_SAFE = 1e30  # products of rows whose squared norms lie below this do not overflow


@dataclass(frozen=True)
class Search:
    """Finds the `k` nearest rows of positive weight. Of equally near rows, the earlier wins."""

    parts: Sequence[Chunk | Loader]
    k: int
    sparse: bool
    scales: Array | None = None  # by which all rows are divided

    def blocks(self, queries: Rows) -> Iterator[tuple[slice, Array]]:
        """Runs of the queries, and their neighbours: (queries, k, fields), nearest first."""
        n_rows, width = queries.shape
        step = max(1, BLOCK_BYTES // max(32 * self.k, 0 if self.sparse else 8 * width))
        for start in range(0, n_rows, step):
            run = slice(start, start + step)
            yield run, self._nearest(self._in_layout(queries, run))

    def __call__(self, chunk: Chunk) -> Array:
        """The distance and the number of each neighbour."""
        return np.concatenate([found[..., :LABEL] for _, found in self.blocks(chunk.rows)])

    def _in_layout(self, queries: Rows, run: slice) -> Rows:
        from scipy.sparse import csr_array

        block = to_matrix(queries)[run]
        if isinstance(queries, Csr) != self.sparse:
            block = csr_array(block) if self.sparse else block.toarray()
        return frozen(as_rows(block))

    def _scaled(self, chunk: Chunk) -> Chunk:
        return chunk if self.scales is None else Standardise(None, self.scales)(chunk)

    def _nearest(self, queries: Rows) -> Array:
        SizeCheck().check(queries)
        queries = self._scaled(Chunk(queries)).rows
        slack = 0.0 if self.scales is None else _ROUNDING
        nearest = np.zeros((queries.shape[0], self.k, 4))
        nearest[..., DISTANCE] = np.inf
        dense = _DenseProducts(queries) if _is_filled(queries) else None
        sparse = functools.cache(functools.partial(_SparseProducts, queries))
        for part in self.parts:
            chunk = part.load() if isinstance(part, Loader) else part
            is_sparse, width = isinstance(chunk.rows, Csr), chunk.rows.shape[1]
            if is_sparse != self.sparse or width != queries.shape[1]:
                raise DataError("This model's training rows have other columns than it. Fit again.")
            if chunk.weights is not None and not chunk.weights.all():
                chunk = chunk.take(np.flatnonzero(chunk.weights))
            chunk = self._scaled(chunk)
            tags = np.column_stack([chunk.ids, chunk.labels, chunk.row_weights])
            products = dense if dense and _is_filled(chunk.rows) else sparse()
            for tile in products.tiles(chunk.rows):
                keep_nearest(queries, chunk.rows, *tile, tags, slack, nearest)
        if not nearest[:, 0, WEIGHT].all():
            raise DataError(
                "A row has no neighbour: all sample weights are zero, or its distances overflow. "
                "Give some rows a weight, or scale the columns."
            )
        np.sqrt(nearest[..., DISTANCE], out=nearest[..., DISTANCE])
        return nearest


def _is_filled(rows: Rows) -> bool:
    """Whether dense products are the faster, as for a table of numbers and a few levels."""
    return bool(values_of(rows).size >= _LEAST_FILLED * rows.shape[0] * rows.shape[1])


def _norm_bounds(rows: Rows, dtype: type[np.float32 | np.float64]) -> Array:
    """Lower bounds of the squared norms, which allow for the rounding of distances in `dtype`."""
    norms = np.empty(rows.shape[0])
    squared_norms(rows, norms)
    n_terms = np.diff(rows.indptr).max(initial=0) if isinstance(rows, Csr) else rows.shape[1]
    bounds = norms * (1 - 2 * (n_terms + 8) * float(np.finfo(dtype).eps)) - 1 / _FLOAT32_SAFE
    return np.where(norms < _FLOAT32_SAFE, bounds, -np.inf)


class _DenseProducts:
    """Products only rule out candidates, so float32 is enough once the rows are centred."""

    def __init__(self, queries: Rows) -> None:
        self._centre = to_matrix(queries).mean(axis=0, dtype=np.float64)
        self._queries = self._centred(queries)
        self._norm_bounds = _norm_bounds(self._queries, np.float32)

    def _centred(self, rows: Rows) -> Array:
        centred = np.empty(rows.shape, np.float32)
        with np.errstate(over="ignore"):
            for run, tile in dense_tiles(rows):
                np.subtract(tile, self._centre, out=centred[run])
        return centred

    def tiles(self, rows: Rows) -> Iterator[tuple[int, int, Array, Array, Array]]:
        centred = self._centred(rows)
        bounds = _norm_bounds(centred, np.float32)
        for row in range(0, len(centred), _TILE_ROWS):
            for query in range(0, len(self._queries), _TILE_QUERIES):
                some = self._queries[query : query + _TILE_QUERIES]
                with np.errstate(over="ignore", invalid="ignore"):
                    dots = some @ centred[row : row + _TILE_ROWS].T
                yield query, row, dots, self._norm_bounds, bounds


class _SparseProducts:
    def __init__(self, queries: Any) -> None:
        self._queries, self._norm_bounds = queries, _norm_bounds(queries, np.float64)

    def tiles(self, rows: Any) -> Iterator[tuple[int, int, Array, Array, Array]]:
        transposed: Any = frozen(as_rows(to_matrix(rows).T))
        n_rows, n_queries = rows.shape[0], len(self._norm_bounds)
        bounds = _norm_bounds(rows, np.float64)
        step = max(1, 64 * _TILE_ROWS // max(n_rows, 1))
        for query in range(0, n_queries, step):
            dots = np.zeros((min(step, n_queries - query), n_rows))
            sparse_dots(self._queries, query, transposed, dots)
            yield query, 0, dots, self._norm_bounds, bounds


@dataclass(frozen=True, kw_only=True)
class VoteScorer(Scorer):
    """The logarithm of each class's votes."""

    search: Search
    n_classes: int
    by_distance: bool

    def scores(self, rows: Rows) -> Array:
        votes = np.zeros((rows.shape[0], self.n_classes))
        for run, nearest in self.search.blocks(rows):
            cells = np.arange(len(nearest))[:, None] * self.n_classes + nearest[..., LABEL]
            np.add.at(votes[run].reshape(-1), cells.astype(np.int64), self._votes(nearest))
        with np.errstate(divide="ignore"):
            return as_margin(np.log(votes))

    def _votes(self, nearest: Array) -> Array:
        """A row of weight 2 fills two of the k places."""
        weights, distances = nearest[..., WEIGHT], nearest[..., DISTANCE]
        votes: Array = np.clip(self.search.k - (weights.cumsum(axis=1) - weights), 0.0, weights)
        if self.by_distance:  # rows at distance 0 outvote all others
            closest = distances[:, :1]
            votes *= np.divide(closest, distances, out=np.ones_like(votes), where=distances > 0)
        return votes
