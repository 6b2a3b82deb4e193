"""The weight, mean and variance of each column, by class or pooled."""

from dataclasses import dataclass

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.kernels.moments import (
    OFFSET,
    ORIGIN,
    SQUARES,
    WEIGHT,
    add_dense_moments,
    add_sparse_moments,
    merge_cells,
)
from stream_clf.kernels.rows import Array, Csr


@dataclass(frozen=True, eq=False)
class Moments:
    """Centred moments, with a row for each class, or a single row if pooled.

    The cells cover stored values only, so a sparse chunk costs its non-zeros and not its width.
    The implied zeros are brought in when `means` or `squares` is read, which takes a computation.
    A class without weight has means and variances of 0.
    """

    weights: Array  # (classes,)
    cells: Array  # (classes, columns, 4): see `kernels.moments`

    @property
    def means(self) -> Array:
        coarse, fine = self.split_means()
        means: Array = coarse + fine
        return means

    @property
    def squares(self) -> Array:
        """The weighted sums of squares about the means."""
        cells = self.cells
        zeros = np.maximum(self.weights[:, None] - cells[..., WEIGHT], 0.0)
        stored_means = cells[..., ORIGIN] + cells[..., OFFSET]
        squares: Array = cells[..., SQUARES] + zeros * self._stored_shares() * stored_means**2
        return squares

    @property
    def variances(self) -> Array:
        """Maximum likelihood: `squares` over the weight."""
        return ratio(self.squares, self.weights[:, None])

    def merge(self, other: "Moments") -> "Moments":
        cells = self.cells.copy()
        merge_cells(other.cells.reshape(-1, 4), cells.reshape(-1, 4))
        return Moments(self.weights + other.weights, cells)

    def scaled(self, factor: float) -> "Moments":
        """As if each row's weight had been multiplied by the factor."""
        cells = self.cells.copy()
        cells[..., [WEIGHT, SQUARES]] *= factor
        return Moments(factor * self.weights, cells)

    def pooled(self) -> "Moments":
        """The moments of all classes as one."""
        weights, cells = self.weights[:1].copy(), self.cells[:1].copy()
        for weight, more in zip(self.weights[1:], self.cells[1:], strict=True):
            weights += weight
            merge_cells(more, cells[0])
        return Moments(weights, cells)

    def placed(self, positions: Array, n_classes: int) -> "Moments":
        """The same, in a longer list of classes, where class `c` stands at `positions[c]`."""
        return Moments(
            place(self.weights, positions, n_classes), place(self.cells, positions, n_classes)
        )

    def gaps(self, other: "Moments") -> Array:
        """`other.means - self.means`, without the rounding of large means."""
        (coarse, fine), (other_coarse, other_fine) = self.split_means(), other.split_means()
        gaps: Array = (other_coarse - coarse) + (other_fine - fine)
        return gaps

    def centred_means(self) -> Array:
        """Each class's mean less the mean of all rows."""
        return self.pooled().gaps(self)

    def standardised_gaps(self) -> Array:
        """The mean of each class less that of the rest, in standard deviations."""
        total, weights = self.weights.sum(), self.weights[:, None]
        gaps = ratio(self.centred_means() * total * (weights > 0), total - weights)
        return ratio(gaps, np.sqrt(self.pooled().variances))

    def spreads(self, centred: bool = False) -> Array:
        """Of all rows: a row of means, which is 0 if they are `centred`, and one of deviations."""
        pooled = self.pooled()
        return np.vstack([pooled.means * (not centred), np.sqrt(pooled.variances)])

    def split_means(self) -> tuple[Array, Array]:
        """The means as sums of a coarse and a fine part, which together keep more digits."""
        shares = self._stored_shares()
        return self.cells[..., ORIGIN] * shares, self.cells[..., OFFSET] * shares

    def _stored_shares(self) -> Array:
        return ratio(self.cells[..., WEIGHT], self.weights[:, None])


@dataclass(frozen=True)
class MomentsOf:
    """The reducer of `Moments`. Without `n_classes` it pools the rows, and needs no labels."""

    n_features: int
    n_classes: int | None = None

    @property
    def nbytes(self) -> int:
        """The size of a summary."""
        return 32 * self.n_features * (self.n_classes or 1)

    def start(self) -> Moments:
        n_groups = self.n_classes or 1
        return Moments(np.zeros(n_groups), np.zeros((n_groups, self.n_features, 4)))

    def add(self, summary: Moments, chunk: Chunk) -> Moments:
        rows, weights, groups = chunk.rows, chunk.row_weights, groups_of(chunk, self.n_classes)
        if isinstance(rows, Csr):
            add_sparse_moments(rows, weights, groups, summary.weights, summary.cells)
        else:
            n_groups = len(summary.weights)
            scratch = np.zeros((n_groups, 2)), np.zeros((n_groups, 3, self.n_features))
            add_dense_moments(rows, weights, groups, *scratch, summary.weights, summary.cells)
        return summary


def groups_of(chunk: Chunk, n_classes: int | None) -> Array:
    """The labels, or zeros if the rows are pooled."""
    return np.zeros(chunk.n_rows, np.int32) if n_classes is None else chunk.labels


def ratio(top: Array, bottom: Array | float) -> Array:
    """top / bottom, and 0 where there is nothing to divide by."""
    quotient: Array = np.divide(top, bottom, out=np.zeros(top.shape), where=bottom != 0)
    return quotient


def place(by_class: Array, positions: Array, n_classes: int) -> Array:
    """Rows moved to `positions`, among rows of zeros."""
    placed = np.zeros((n_classes, *by_class.shape[1:]))
    placed[positions] = by_class
    return placed
