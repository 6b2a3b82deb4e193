"""Some trees, whose leaves hold a value for each score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stream_clf.kernels.forest import TILE_ROWS, add_path_changes, add_trees, find_path_changes
from stream_clf.kernels.rows import Array


@dataclass(frozen=True, eq=False)
class Forest:
    """The arrays of all trees, one tree after another, as `kernels.forest` describes them.

    Attributes
    ----------
    starts
        Where the splits of each tree begin, and last their number.
    values
        float32, with a row for each score and a column for each leaf.
    covers
        The weight of the training rows in each leaf.
    """

    splits: Array
    starts: Array
    values: Array
    covers: Array

    @classmethod
    def joined(cls, forests: Sequence["Forest"], n_scores: int) -> "Forest":
        sizes = [np.diff(forest.starts) for forest in forests]
        return cls(
            np.vstack([np.zeros((0, 4), np.int32), *(forest.splits for forest in forests)]),
            np.concatenate([[0], *sizes]).cumsum(),
            np.hstack([np.zeros((n_scores, 0), np.float32), *(own.values for own in forests)]),
            np.concatenate([np.zeros(0, np.float32), *(forest.covers for forest in forests)]),
        )

    @property
    def n_trees(self) -> int:
        return len(self.starts) - 1

    def add_scores(self, bins: Array, scores: Array) -> None:
        tile = np.empty(TILE_ROWS, np.uint8)
        add_trees(bins, self.splits, self.starts, self.values, scores, tile)

    def path_changes(self, score: int) -> tuple[float, Array]:
        """The mean of a score, and how each side of each split changes that of its node."""
        means, changes, _ = self._joined_leaves(score)
        return float(means[self.starts[:-1] + np.arange(self.n_trees)].sum()), changes

    def split_variances(self, score: int) -> Array:
        """For each split, the weighted sum of the squared changes on its two sides."""
        _, changes, covers = self._joined_leaves(score)
        # The two sides' changes, times their weights, sum to 0.
        trees = np.arange(self.n_trees).repeat(np.diff(self.starts))
        moved = covers[np.arange(len(changes)) + trees + 1]
        return np.asarray(moved * changes[:, 1] * (changes[:, 1] - changes[:, 0]))

    def _joined_leaves(self, score: int) -> tuple[Array, Array, Array]:
        means, covers = self.values[score].astype(float), self.covers.astype(float)
        changes = np.empty((len(self.splits), 2))
        find_path_changes(self.splits, self.starts, means, covers, changes)
        return means, changes, covers

    def shares(self, bins: Array, score: int) -> Array:
        """Shaped like the bins: the changes along each row's paths, summed by column."""
        shares, tile = np.zeros(bins.shape), np.empty(TILE_ROWS, np.uint8)
        add_path_changes(bins, self.splits, self.starts, self.path_changes(score)[1], shares, tile)
        return shares
