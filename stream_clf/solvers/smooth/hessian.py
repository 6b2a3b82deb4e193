"""The exact Hessian in the intercept and some centred columns, and three ways to measure it.

A Gram matrix is fast, and has half the digits of the data. The triangular factor of a QR
decomposition costs several times as much, and keeps them all.
"""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.kernels.columns import dense_tiles, take_columns
from stream_clf.kernels.rows import Array, Rows
from stream_clf.solvers.cholesky import Cholesky
from stream_clf.solvers.smooth.curvature import GRAM_NOISE, QR_NOISE, Curvature, Grams
from stream_clf.solvers.smooth.row_terms import RowCurvature
from stream_clf.stats.covariance import stacked_root

_stacked = functools.partial(stacked_root, block=16)


@dataclass(frozen=True)
class Hessian:
    """The Hessian in `theta[terms].ravel()`, with the intercept taken at `centre`.

    If it `is_root`, the Hessian is matrix.T @ matrix. `max_abs` is that of each column over all
    rows, if it was measured along the way.
    """

    matrix: Array
    is_root: bool
    columns: Array
    centre: Array
    max_abs: Array | None = None

    def __post_init__(self) -> None:
        # LAPACK gives a root by columns, and a checkpoint gives it back by rows. Products round
        # differently in the two layouts, so only one is used.
        object.__setattr__(self, "matrix", np.ascontiguousarray(self.matrix))

    @functools.cached_property
    def terms(self) -> Array:
        return np.append(0, self.columns + 1)

    @functools.cached_property
    def lengths(self) -> Array:
        """The roots of the diagonal."""
        if self.is_root:
            return np.asarray(np.linalg.norm(self.matrix, axis=0))
        return np.asarray(np.sqrt(np.maximum(self.matrix.diagonal(), 0)))

    @functools.cached_property
    def uncentred_lengths(self) -> Array:
        lengths = self._by_term(self.lengths)
        of_centre = np.outer(np.append(0, self.centre), lengths[0])
        return np.asarray(np.hypot(lengths, of_centre).ravel())

    @functools.cached_property
    def noise(self) -> Array:
        """How much of each column's length may be rounding error."""
        if self.is_root:
            return QR_NOISE * self.uncentred_lengths
        return np.asarray(GRAM_NOISE * (self.lengths + GRAM_NOISE * self.uncentred_lengths))

    def times(self, vector: Array) -> Array:
        image: Array = self.matrix @ vector
        return self.matrix.T @ image if self.is_root else image

    def square(self, vector: Array) -> float:
        """vector.T @ Hessian @ vector"""
        image = self.matrix @ vector
        return max(float(image @ (image if self.is_root else vector)), 0.0)

    def plus(self, diagonal: Array) -> Self:
        if self.is_root:
            return replace(self, matrix=_stacked(self.matrix, np.diag(np.sqrt(diagonal))))
        return replace(self, matrix=self.matrix + np.diag(diagonal))

    def factor(self, free: Array, whole: bool = False) -> Cholesky:
        of = Cholesky.of_root if self.is_root else Cholesky.of
        return of(self.matrix, free, self.noise, whole)

    def damped_factor(self, free: Array) -> Cholesky:
        """A factor that leaves no column out, since a penalty tells aliased columns apart."""
        with contextlib.suppress(np.linalg.LinAlgError):
            factor = self.factor(free, whole=True)
            if not self.noise[factor.aliased].any():
                return factor
        damping = 2 * self.noise
        return replace(self.plus(damping**2).factor(free), damping=damping)

    def mean(self) -> Array:
        """The columns' means when rows are weighted by their curvature: the best next centre."""
        n_scores = len(self.matrix) // len(self.terms)
        top = self.matrix[:, :n_scores].T @ self.matrix if self.is_root else self.matrix[:n_scores]
        moments = np.einsum("sts->t", top.reshape(n_scores, -1, n_scores))
        return np.asarray(self.centre + moments[1:] / (moments[0] or 1.0))

    def centred(self, gradient: Array) -> Array:
        """A gradient in theta, in this Hessian's coordinates."""
        centred: Array = gradient[self.terms] - np.outer(np.append(0, self.centre), gradient[0])
        return centred.ravel()

    def uncentred(self, step: Array, like: Array) -> Array:
        """A step in this Hessian's coordinates, as a change of theta."""
        change = np.zeros_like(like)
        change[self.terms] = self._by_term(step)
        change[0] -= self.centre @ change[self.columns + 1]
        return change

    def _by_term(self, vector: Array) -> Array:
        return vector.reshape(len(self.terms), -1)


def exact_curvature(columns: Array, centre: Array, n_scores: int, precise: bool) -> Curvature:
    """The cheapest way to measure a `Hessian` at the precision that is asked for."""
    if precise:
        return _QrByPair(columns, centre)
    return (_GramOfAllScores if n_scores > len(columns) + 1 else _GramByPair)(columns, centre)


@dataclass(frozen=True)
class _Exact(Curvature):
    columns: Array
    centre: Array

    def _design(self, rows: Rows) -> Iterator[tuple[slice, Array]]:
        """(1, x - centre), a dense tile at a time."""
        for run, tile in dense_tiles(rows, self.columns):
            yield run, np.column_stack([np.ones(len(tile)), tile - self.centre])


class _GramByPair(_Exact):
    """A Gram matrix for each pair of classes, which leaves sparse rows sparse."""

    def start(self, n_scores: int) -> Grams:
        return Grams.empty(len(self.columns), _n_pairs(n_scores))

    def add(self, sums: Grams, chunk: Chunk, rows: RowCurvature) -> None:
        taken = take_columns(chunk.rows, self.columns)
        for number, weighting in enumerate(rows.of_pairs()):
            sums.add(number, taken, weighting, self.centre, np.float64)

    def result(self, sums: Grams, n_scores: int, scale: int) -> Hessian:
        blocks, size = sums.blocks(self.centre), len(self.columns) + 1
        blocks *= scale
        if n_scores == 1:
            return Hessian(blocks[0], False, self.columns, self.centre, sums.max_abs)
        between = np.zeros((size, n_scores, size, n_scores))
        first, second = np.triu_indices(n_scores, 1)
        between[:, first, :, second] = between[:, second, :, first] = -blocks
        return Hessian(_completed(between), False, self.columns, self.centre, sums.max_abs)


class _GramOfAllScores(_Exact):
    """One Gram matrix of the rows kron((1, x), p), for when the pairs would be many and small."""

    def start(self, n_scores: int) -> Array:
        return np.zeros(2 * [(len(self.columns) + 1) * n_scores])

    def add(self, sums: Array, chunk: Chunk, rows: RowCurvature) -> None:
        shares = rows.values * np.sqrt(rows.weights)[:, None]
        for run, tile in self._design(chunk.rows):
            products = np.einsum("ij,ik->ijk", tile, shares[run]).reshape(len(tile), -1)
            sums += products.T @ products

    def result(self, sums: Array, n_scores: int, scale: int) -> Hessian:
        between = -scale * sums.reshape(2 * [len(self.columns) + 1, n_scores])
        return Hessian(_completed(between), False, self.columns, self.centre)


def _completed(between: Array) -> Array:
    """A shift of all classes changes nothing, which gives each class's block from the others."""
    own = np.einsum("isjs->isj", between)
    own[:] = 0.0
    own[:] = -between.sum(axis=3)
    return between.reshape(between.shape[0] * between.shape[1], -1)


@dataclass(frozen=True)
class _Roots:
    uppers: list[Array]

    def merge(self, other: Self) -> "_Roots":
        return _Roots(list(map(_stacked, self.uppers, other.uppers)))


class _QrByPair(_Exact):
    def start(self, n_scores: int) -> _Roots:
        size = len(self.columns) + 1
        return _Roots([np.zeros((size, size)) for _ in range(_n_pairs(n_scores))])

    def add(self, sums: _Roots, chunk: Chunk, rows: RowCurvature) -> None:
        for run, tile in self._design(chunk.rows):
            pairs = RowCurvature(rows.values[run], rows.weights[run]).of_pairs()
            for number, weighting in enumerate(pairs):
                weighted = tile * np.sqrt(weighting)[:, None]
                sums.uppers[number] = _stacked(sums.uppers[number], weighted)

    def result(self, sums: _Roots, n_scores: int, scale: int) -> Hessian:
        root = sums.uppers[0]
        if n_scores > 1:
            root = np.zeros(2 * [len(root) * n_scores])
            pairs = itertools.combinations(np.eye(n_scores), 2)
            for (first, second), upper in zip(pairs, sums.uppers, strict=True):
                root = _stacked(root, np.kron(upper, first - second))
        return Hessian(root * scale**0.5, True, self.columns, self.centre)


def _n_pairs(n_scores: int) -> int:
    return n_scores * (n_scores - 1) // 2 or 1
