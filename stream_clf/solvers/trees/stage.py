"""The trees of one stage, which grow on its sample, each from the errors of those before."""

from dataclasses import dataclass

import numpy as np

from stream_clf.kernels.addresses import aligned_zeros
from stream_clf.kernels.growing import (
    HIGH,
    LOW,
    N_NUMBERS,
    N_PLACES,
    Growth,
    add_leaf_values,
    fill_cells,
    grow_tree,
    sum_by_leaf,
)
from stream_clf.kernels.rows import Array
from stream_clf.solvers.trees.forest import Forest
from stream_clf.solvers.trees.sampling import Drawn, probabilities_of

HISTOGRAM_BYTES = 48 * 2**20  # of all leaves; a tree takes only as many columns as fit
_MOST_PROJECTED = 8  # more classes than this share the places of a cell
_COLUMN_SHARE, _FEWEST_COLUMNS = 0.6, 4
# In rows of the sample, each with the mean second derivative, which falls as the model learns.
PENALTY_ROWS, LEAST_ROWS = 20, 5
_LONGEST_STEP = 4.0  # Newton's step is far too long for a row that is confidently wrong


def cell_width(n_scores: int) -> int:
    return 2 * min(1 << (n_scores - 1).bit_length(), _MOST_PROJECTED)


@dataclass(frozen=True)
class Grower:
    """`sizes` and `directions` have an entry for each column."""

    sizes: Array
    directions: Array
    n_leaves: int
    rate: float

    def workspace(self, n_scores: int) -> Array:
        """Room for the histograms. Fresh memory for each stage would take longer than its use."""
        wanted = self.n_leaves * int(self.sizes.sum()) * cell_width(n_scores)
        return aligned_zeros((min(wanted, HISTOGRAM_BYTES // 4),), np.float32)

    def grow(
        self, sample: Drawn, n_trees: int, random: np.random.Generator, workspace: Array
    ) -> Forest:
        """The sample's scores are brought up to date."""
        n_scores, n_rows = sample.scores.shape
        cells = aligned_zeros((n_rows, cell_width(n_scores)), np.float32)
        trees = [self._grow_one(sample, cells, random, workspace) for _ in range(n_trees)]
        return Forest.joined(trees, n_scores)

    def _grow_one(
        self, sample: Drawn, cells: Array, random: np.random.Generator, workspace: Array
    ) -> Forest:
        p, half = probabilities_of(sample.scores), cells.shape[1] // 2
        groups = (random.permutation(len(p)) % half).astype(np.uint64)
        signs = np.ones(len(p), np.float32)
        if len(p) > half:
            signs[random.random(len(p)) < 0.5] = -1
        fill_cells(p, sample.targets, sample.weights, groups, signs, cells)
        typical = max(
            float(cells[:: 1 + len(cells) // 4096, half:].mean(dtype=float)) * half, 1e-12
        )
        growth = self._growth(sample.rows, cells, typical, len(p), random, workspace)
        splits, leaves = np.empty((self.n_leaves - 1, 4), np.int32), np.empty(len(cells), np.uint8)
        n_splits = grow_tree(growth, splits, leaves)

        sums, bounds = np.zeros((len(p), n_splits + 1, 2)), growth.numbers[: n_splits + 1]
        sum_by_leaf(p, sample.targets, sample.weights, leaves, sums)
        steps = -sums[..., 0] / (sums[..., 1] + PENALTY_ROWS * typical / len(p))
        steps = steps.clip(bounds[:, LOW], bounds[:, HIGH]).clip(-_LONGEST_STEP, _LONGEST_STEP)
        values = (self.rate * steps).astype(np.float32)
        add_leaf_values(leaves, values, sample.scores)
        covers = np.bincount(leaves, sample.weights, n_splits + 1).astype(np.float32)
        return Forest(splits[:n_splits], np.array([0, n_splits]), values, covers)

    def _growth(
        self,
        rows: Array,
        cells: Array,
        typical: float,
        n_scores: int,
        random: np.random.Generator,
        workspace: Array,
    ) -> Growth:
        """`typical` is a row's sum of second derivatives."""
        width, n_columns = cells.shape[1], len(self.sizes)
        drawn = random.permutation(n_columns)[
            : max(round(_COLUMN_SHARE * n_columns), _FEWEST_COLUMNS)
        ]
        fits = self.sizes[drawn].cumsum() * width * self.n_leaves <= len(workspace)
        columns = np.sort(drawn[fits])
        starts = np.append(0, self.sizes[columns].cumsum())
        histograms = workspace[: self.n_leaves * starts[-1] * width].reshape(self.n_leaves, -1)
        return Growth(
            rows=rows,
            cells=cells,
            half=(0,) * (width // 2),
            columns=columns.astype(np.uint32),
            starts=starts.astype(np.uint32),
            directions=self.directions[columns],
            l2=PENALTY_ROWS * typical / min(n_scores, width // 2),
            least=LEAST_ROWS * typical,
            order=np.empty(len(rows), np.uint32),
            spare=np.empty(len(rows), np.uint32),
            histograms=histograms,
            places=np.zeros((self.n_leaves, N_PLACES), np.int64),
            numbers=np.zeros((self.n_leaves, N_NUMBERS)),
        )
