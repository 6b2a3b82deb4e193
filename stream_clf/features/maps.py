"""What fitted feature steps do to a chunk. These go to workers, and do without scikit-learn."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_clf.chunk import Chunk, as_rows, checked, frozen, index_type, to_matrix
from stream_clf.flags import with_option_names
from stream_clf.kernels.columns import dense_tiles, values_of, with_values
from stream_clf.kernels.distances import sparse_dots, squared_norms
from stream_clf.kernels.features import quadratic_terms, standardise, weigh_terms
from stream_clf.kernels.products import product
from stream_clf.kernels.rows import Array, Csr, Rows
from stream_clf.stats.sums import require_counts


@dataclass(frozen=True)
class Standardise:
    means: Array | None  # None does not centre
    scales: Array

    def __call__(self, chunk: Chunk) -> Chunk:
        rows, means = chunk.rows, self.means
        if means is None:
            means = np.broadcast_to(0.0, len(self.scales))
        elif isinstance(rows, Csr):  # the training rows were dense, and these must match them
            rows = frozen(to_matrix(rows).toarray())
        out = np.empty(values_of(rows).shape)
        standardise(rows, means, self.scales, out.reshape(-1))
        return chunk.with_rows(with_values(rows, out))


@dataclass(frozen=True)
class WeighTerms:
    idf: Array
    norm: str | None
    sublinear: bool
    is_count: Array | None = None  # for each column; the others stay as they are

    def __call__(self, chunk: Chunk) -> Chunk:
        if self.is_count is None:
            return self._weighed(chunk)
        rows, values = chunk.rows, values_of(chunk.rows)
        is_count = self.is_count[rows.indices] if isinstance(rows, Csr) else self.is_count
        weighed = self._weighed(chunk.with_rows(with_values(rows, values * is_count))).rows
        return chunk.with_rows(with_values(rows, np.where(is_count, values_of(weighed), values)))

    def _weighed(self, chunk: Chunk) -> Chunk:
        rows = chunk.rows
        counts = values_of(rows)
        out = np.zeros(counts.shape)
        if self.sublinear:
            require_counts(
                chunk, with_option_names("Leave out --sublinear-tf, which takes logarithms")
            )
            present = counts > 0
            np.log(counts, out=out, where=present, dtype=np.float64)
            out += present
            rows = frozen(with_values(rows, out))
        weigh_terms(rows, self.idf, (None, "l1", "l2").index(self.norm), out.reshape(-1))
        return chunk.with_rows(with_values(rows, out))


def quadratic_width(width: int) -> int:
    return width * (width + 3) // 2


def add_quadratic_terms(chunk: Chunk) -> Chunk:
    rows, width = chunk.rows, chunk.rows.shape[1]
    wider = quadratic_width(width)
    if isinstance(rows, Csr):
        lengths = np.diff(rows.indptr)
        indptr = np.append(0, np.cumsum(lengths * (lengths + 3) // 2))
        indices = np.empty(indptr[-1], index_type(wider))
        out: Array | Csr = Csr(np.empty(indptr[-1]), indices, indptr, wider)
    else:
        out, indices = np.empty((len(rows), wider)), np.empty(0, np.uint32)
    quadratic_terms(rows, width, values_of(out).reshape(-1), indices)
    return checked(chunk.with_rows(out), "The output of QuadraticFeatures")


@dataclass(frozen=True)
class Project:
    axes: Array
    origin: Array

    def __call__(self, chunk: Chunk) -> Chunk:
        return chunk.with_rows(product(chunk.rows, self.axes) - self.origin)


@dataclass(frozen=True)
class RbfKernel:
    """exp(-gamma |x - z|^2) for each row x and landmark z, from |x|^2 - 2 x.z + |z|^2.

    Dense landmarks are centred, and rows with them, so that a large mean cancels no digits.
    """

    transposed: Rows  # the landmarks, a column each
    norms: Array
    centre: Array | None
    gamma: float

    @classmethod
    def of(cls, landmarks: Any, gamma: float) -> "RbfKernel":
        """`landmarks` is a NumPy or SciPy array of float64."""
        centre = landmarks.mean(axis=0) if isinstance(landmarks, np.ndarray) else None
        if centre is not None:
            landmarks = landmarks - centre
        return cls(frozen(as_rows(landmarks.T)), (landmarks**2).sum(axis=1), centre, gamma)

    def __call__(self, rows: Rows) -> Array:
        out, norms = np.zeros((rows.shape[0], len(self.norms))), np.empty(rows.shape[0])
        if isinstance(self.transposed, Csr):
            from scipy.sparse import csr_array

            sparse: Any = rows if isinstance(rows, Csr) else frozen(as_rows(csr_array(rows)))
            sparse_dots(sparse, 0, frozen(self.transposed), out)  # type: ignore[arg-type]
            squared_norms(sparse, norms)
        else:
            for run, tile in dense_tiles(rows):
                centred = tile - self.centre
                np.matmul(centred, self.transposed, out=out[run])
                squared_norms(frozen(centred), norms[run])
        out *= 2
        out -= self.norms
        out -= norms[:, None]
        out *= self.gamma
        return np.exp(np.minimum(out, 0.0, out=out), out=out)


@dataclass(frozen=True)
class KernelFeatures:
    kernel: RbfKernel
    normalization: Array
    scales: Array | None = None  # by which the rows are divided first

    def __call__(self, chunk: Chunk) -> Chunk:
        if self.scales is not None:
            chunk = Standardise(None, self.scales)(chunk)
        with np.errstate(over="ignore", invalid="ignore"):
            rows = self.kernel(chunk.rows) @ self.normalization.T
        return checked(chunk.with_rows(rows), "The output of Nystroem")


def mark_nonzeros(chunk: Chunk) -> Chunk:
    return chunk.with_rows(with_values(chunk.rows, (values_of(chunk.rows) != 0).view(np.uint8)))
