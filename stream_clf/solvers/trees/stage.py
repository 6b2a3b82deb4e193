"""The trees of one stage, which grow on its sample, each from the errors of those before.

Two trees find their splits side by side, from the same errors but in other columns. Their leaves
get their values one after the other, so the second does not repeat the first one's step.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_clf.engine.threads import task_pool, task_threads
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
_SIDE_BY_SIDE = 2  # trees; fixed, so that threads change no result
_MOST_PROJECTED = 8  # more classes than this share the places of a cell
_COLUMN_SHARE, _FEWEST_COLUMNS = 0.6, 4
# In rows of the sample, each with the mean second derivative, which falls as the model learns.
PENALTY_ROWS, LEAST_ROWS = 20, 5
_LONGEST_STEP = 4.0  # Newton's step is far too long for a row that is confidently wrong


def cell_width(n_scores: int) -> int:
    return 2 * min(1 << (n_scores - 1).bit_length(), _MOST_PROJECTED)


class _Grown(NamedTuple):
    """A tree's splits, the leaf of each row, and the lowest and highest step of each leaf."""

    splits: Array
    leaves: Array
    bounds: Array


def _fill_cells(sample: Drawn, p: Array, cells: Array, random: np.random.Generator) -> float:
    """Returns the typical sum of a row's second derivatives."""
    half = cells.shape[1] // 2
    groups = (random.permutation(len(p)) % half).astype(np.uint64)
    signs = np.ones(len(p), np.float32)
    if len(p) > half:
        signs[random.random(len(p)) < 0.5] = -1
    fill_cells(p, sample.targets, sample.weights, groups, signs, cells)
    some = cells[:: 1 + len(cells) // 4096, half:]
    return max(float(some.mean(dtype=float)) * half, 1e-12)


def _find_splits(growth: Growth) -> _Grown:
    splits = np.empty((len(growth.places) - 1, 4), np.int32)
    leaves = np.empty(len(growth.rows), np.uint8)
    n_splits = grow_tree(growth, splits, leaves)
    return _Grown(splits[:n_splits], leaves, growth.numbers[: n_splits + 1, [LOW, HIGH]].T)


@dataclass(frozen=True)
class Grower:
    """`sizes` and `directions` have an entry for each column."""

    sizes: Array
    directions: Array
    n_leaves: int
    rate: float

    def workspace(self, n_scores: int) -> list[Array]:
        """Room for histograms. Fresh memory for each stage would take longer than its use."""
        wanted = self.n_leaves * int(self.sizes.sum()) * cell_width(n_scores)
        size = min(wanted, HISTOGRAM_BYTES // (4 * _SIDE_BY_SIDE))
        return [aligned_zeros((size,), np.float32) for _ in range(_SIDE_BY_SIDE)]

    def grow(
        self, sample: Drawn, n_trees: int, random: np.random.Generator, workspace: list[Array]
    ) -> Forest:
        """The sample's scores are brought up to date."""
        n_scores, n_rows = sample.scores.shape
        cells = aligned_zeros((n_rows, cell_width(n_scores)), np.float32)
        threads, trees = task_threads(1), list[Forest]()
        with task_pool(threads.count - 1):
            while len(trees) < n_trees:
                p = probabilities_of(sample.scores)
                typical = _fill_cells(sample, p, cells, random)
                growths = [
                    self._growth(sample.rows, cells, typical, n_scores, random, room)
                    for room in workspace[: n_trees - len(trees)]
                ]
                for number, grown in enumerate(threads.map(_find_splits, growths)):
                    p = probabilities_of(sample.scores) if number else p
                    trees.append(self._with_values(grown, sample, p, typical))
        return Forest.joined(trees, n_scores)

    def _with_values(self, grown: _Grown, sample: Drawn, p: Array, typical: float) -> Forest:
        """The tree with a damped Newton step in each leaf, which the sample's scores take."""
        sums = np.zeros((len(p), len(grown.splits) + 1, 3))
        sum_by_leaf(p, sample.targets, sample.weights, grown.leaves, sums)
        steps = -sums[..., 0] / (sums[..., 1] + PENALTY_ROWS * typical / len(p))
        steps = steps.clip(*grown.bounds).clip(-_LONGEST_STEP, _LONGEST_STEP)
        values = (self.rate * steps).astype(np.float32)
        add_leaf_values(grown.leaves, values, sample.scores)
        starts, covers = np.array([0, len(grown.splits)]), sums[0, :, 2].astype(np.float32)
        return Forest(grown.splits, starts, values, covers)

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
        n_drawn = max(round(_COLUMN_SHARE * n_columns), _FEWEST_COLUMNS)
        drawn = random.permutation(n_columns)[:n_drawn]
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
            least=min(LEAST_ROWS, len(rows) / 20) * typical,
            order=np.empty(len(rows), np.uint32),
            spare=np.empty(len(rows), np.uint32),
            histograms=histograms,
            places=np.zeros((self.n_leaves, N_PLACES), np.int64),
            numbers=np.zeros((self.n_leaves, N_NUMBERS)),
        )
