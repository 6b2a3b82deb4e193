"""The trees of one stage, which grow on its sample, each from the errors of those before.

Two trees find their splits side by side, from the same errors but in other columns. Their leaves
get their values one after the other, so the second does not repeat the first one's step.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_clf.engine.threads import TaskThreads, task_pool, task_threads
from stream_clf.kernels.addresses import aligned_zeros
from stream_clf.kernels.growing import (
    HIGH,
    LOW,
    N_NUMBERS,
    N_PLACES,
    Growth,
    add_leaf_values,
    cell_width,
    fill_cells,
    grow_tree,
    sum_by_leaf,
)
from stream_clf.kernels.rows import Array
from stream_clf.solvers.smooth.row_terms import TILE_SCORES
from stream_clf.solvers.thresholds import NEGLIGIBLE, SIDE_BY_SIDE
from stream_clf.solvers.trees.forest import Forest
from stream_clf.solvers.trees.sampling import Drawn, probabilities_of

_COLUMN_SHARE, _FEWEST_COLUMNS = 0.6, 4
# In rows of the sample, each with the mean second derivative, which falls as the model learns.
PENALTY_ROWS, LEAST_ROWS = 20, 5


class _Slopes(NamedTuple):
    """The cells of the sample's rows, and a typical row's sum of second derivatives."""

    cells: Array
    typical: float


class _Grown(NamedTuple):
    """A tree's splits, the leaf of each row, and the lowest and highest step of each leaf."""

    splits: Array
    leaves: Array
    lows: Array
    highs: Array


def _find_slopes(sample: Drawn, p: Array, cells: Array, random: np.random.Generator) -> _Slopes:
    half = cells.shape[1] // 2
    groups = (random.permutation(len(p)) % half).astype(np.uint64)
    signs = np.ones(len(p), np.float32)
    if len(p) > half:
        signs[random.random(len(p)) < 0.5] = -1
    curvature = fill_cells(p, sample.targets, sample.weights, groups, signs, cells)
    return _Slopes(cells, max(curvature / len(cells), 1e-12))


def _find_splits(growth: Growth) -> _Grown:
    splits = np.empty((len(growth.places) - 1, 4), np.int32)
    leaves = np.empty(len(growth.rows), np.uint8)
    n_splits = grow_tree(growth, splits, leaves)
    numbers = growth.numbers[: n_splits + 1]
    return _Grown(splits[:n_splits], leaves, numbers[:, LOW], numbers[:, HIGH])


@dataclass(frozen=True)
class Grower:
    """`sizes` and `directions` have an entry for each column.

    A tree takes only as many columns as fit `histogram_bytes`, for all its leaves.
    """

    sizes: Array
    directions: Array
    n_leaves: int
    rate: float
    histogram_bytes: int

    def workspace(self, n_scores: int) -> list[Array]:
        """Room for histograms. Fresh memory for each stage would take longer than its use."""
        wanted = self.n_leaves * int(self.sizes.sum()) * cell_width(n_scores)
        size = min(wanted, self.histogram_bytes // 4)
        return [aligned_zeros((size,), np.float32) for _ in range(SIDE_BY_SIDE)]

    def grow(
        self, sample: Drawn, n_trees: int, random: np.random.Generator, workspace: list[Array]
    ) -> Forest:
        """The sample's scores are brought up to date."""
        n_scores, n_rows = sample.scores.shape
        cells = aligned_zeros((n_rows, cell_width(n_scores)), np.float32)
        is_small = sample.rows.size * self.n_leaves < TILE_SCORES  # grown before a thread starts
        threads, trees = TaskThreads(1) if is_small else task_threads(1), list[Forest]()
        with task_pool(threads.count - 1):
            while len(trees) < n_trees:
                p = probabilities_of(sample.scores)
                slopes = _find_slopes(sample, p, cells, random)
                rooms = workspace[: n_trees - len(trees)]
                growths = [self._growth(sample, slopes, random, room) for room in rooms]
                for number, grown in enumerate(threads.map(_find_splits, growths)):
                    p = probabilities_of(sample.scores) if number else p
                    trees.append(self._with_values(grown, sample, p, slopes.typical))
        return Forest.joined(trees, n_scores)

    def _with_values(self, grown: _Grown, sample: Drawn, p: Array, typical: float) -> Forest:
        """The tree with a damped Newton step in each leaf, which the sample's scores take."""
        sums = np.zeros((len(p), len(grown.splits) + 1, 3))
        sum_by_leaf(p, sample.targets, sample.weights, grown.leaves, sums)
        steps = -sums[..., 0] / (sums[..., 1] + PENALTY_ROWS * typical / len(p))
        # For a row that is confidently wrong, Newton's step would leave nothing of the odds.
        longest = -math.log(NEGLIGIBLE)
        steps = steps.clip(grown.lows, grown.highs).clip(-longest, longest)
        values = (self.rate * steps).astype(np.float32)
        add_leaf_values(grown.leaves, values, sample.scores)
        starts = np.array([0, len(grown.splits)])
        return Forest(grown.splits, starts, values, sums[0, :, 2].astype(np.float32))

    def _growth(
        self, sample: Drawn, slopes: _Slopes, random: np.random.Generator, room: Array
    ) -> Growth:
        n_rows, width = slopes.cells.shape
        n_drawn = max(round(_COLUMN_SHARE * len(self.sizes)), _FEWEST_COLUMNS)
        drawn = random.permutation(len(self.sizes))[:n_drawn]
        fits = self.sizes[drawn].cumsum() * width * self.n_leaves <= len(room)
        columns = np.sort(drawn[fits])
        starts = np.zeros(len(columns) + 1, np.uint32)
        starts[1:] = self.sizes[columns].cumsum()
        histograms = room[: self.n_leaves * int(starts[-1]) * width]
        return Growth(
            rows=sample.rows,
            cells=slopes.cells,
            half=(0,) * (width // 2),
            columns=columns.astype(np.uint32),
            starts=starts,
            directions=self.directions[columns],
            l2=PENALTY_ROWS * slopes.typical / min(len(sample.scores), width // 2),
            least=min(LEAST_ROWS, n_rows / PENALTY_ROWS) * slopes.typical,
            order=np.empty(n_rows, np.uint32),
            spare=np.empty(n_rows, np.uint32),
            histograms=histograms.reshape(self.n_leaves, -1),
            places=np.zeros((self.n_leaves, N_PLACES), np.int64),
            numbers=np.zeros((self.n_leaves, N_NUMBERS)),
        )
