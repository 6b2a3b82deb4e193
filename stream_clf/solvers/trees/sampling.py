"""The pass of a stage: it brings each row's score up to date, and draws the next sample.

A row is drawn by the stage and its own number alone, so the sample does not depend on chunks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_clf.chunk import GROUP, Chunk, frozen, sliced_rows
from stream_clf.data.splits import Split, draws
from stream_clf.engine.plan import Listed
from stream_clf.engine.row_orders import Columns
from stream_clf.kernels.forest import draw_rows, find_probabilities, find_worth, gather_rows
from stream_clf.kernels.rows import Array, Rows
from stream_clf.metrics.probability import LEAST_PROBABILITY
from stream_clf.solvers.copies import hash_rows
from stream_clf.solvers.smooth.row_terms import TILE_SCORES, score_tiles
from stream_clf.solvers.trees.binning import Binning
from stream_clf.solvers.trees.forest import Forest
from stream_clf.solvers.trees.levels import N_FOLDS


def bins_of(
    rows: Rows, values_of: Callable[[Rows], Array], binning: Binning, folds: Array | None = None
) -> Array:
    """With a row for each column. The values of all rows would take eight times as much."""
    bins = np.empty((len(binning.sizes), rows.shape[0]), np.uint8)
    step = TILE_SCORES // (len(binning.numbers) + len(binning.levels))
    for first in range(0, rows.shape[0], step):
        values = values_of(frozen(sliced_rows(rows, first, first + step)))
        binning.fill(values, None if folds is None else folds[first : first + step], bins, first)
    return bins


def number_by_values(chunk: Chunk, values_of: Callable[[Rows], Array]) -> Chunk:
    """The chunk with one number for all copies of a row, which keeps them on one side."""
    n_inputs = len(values_of(frozen(sliced_rows(chunk.rows, 0, 0))))
    hashes = [hash_rows(values_of(tile.rows)) for tile in score_tiles(chunk, n_inputs)]
    return chunk.numbered(0, np.concatenate(hashes))


def folds_of(chunk: Chunk, seed: int) -> Array:
    """The fold of each row, for the means of levels. The rows of a group share one."""
    return (draws(chunk.extras.get(GROUP, chunk.ids), seed, "levels") * N_FOLDS).astype(int)


def probabilities_of(scores: Array) -> Array:
    p = np.empty_like(scores)
    find_probabilities(scores, p, np.empty(scores.shape[1], scores.dtype))
    return p


def worth_of(p: Array, targets: Array, weights: Array) -> Array:
    worth = np.empty(len(targets), np.float32)
    find_worth(p, targets, weights, worth)
    return worth


@dataclass(frozen=True)
class Deriving:
    """Makes the columns of a chunk. Weights are divided by `unit`, and are 0 outside training.

    Only the classes that are `known` from training are tested, as any tree loses on the others.
    """

    values_of: Callable[[Rows], Array]
    binning: Binning
    base: Array
    split: Split | None
    known: Array
    unit: float
    seed: int
    has_copies: bool

    @property
    def row_bytes(self) -> int:
        return len(self.binning.sizes) + 4 * (len(self.base) + 3)

    def __call__(self, chunk: Chunk) -> Columns:
        weights = chunk.row_weights / self.unit
        everything = np.ones(chunk.n_rows, bool)
        keyed = number_by_values(chunk, self.values_of) if self.has_copies else chunk
        trains, tests = self.split.sides(keyed) if self.split else (everything, ~everything)
        tests = tests & self.known[chunk.labels]
        folds = np.where(trains, folds_of(keyed, self.seed), -1) if self.binning.levels else None
        return {
            "bins": bins_of(chunk.rows, self.values_of, self.binning, folds),
            "targets": np.array(chunk.labels),
            "weights": (weights * trains).astype(np.float32),
            "draws": (draws(chunk.ids, self.seed, "stages") * 2**32).astype(np.uint32),
            "held_out": np.flatnonzero(tests),
            "held_out_weights": weights[tests],
            "scores": self.base[:, None].repeat(chunk.n_rows, axis=1),
            "n_stages": np.zeros(1, np.int64),
        }


class Drawn(NamedTuple):
    """Rows of a sample. Their `weights` include 1 / chance, so that they stand for all rows."""

    rows: Array
    targets: Array
    weights: Array
    chances: Array
    scores: Array

    @classmethod
    def joined(cls, parts: Sequence["Drawn"]) -> "Drawn":
        *by_row, scores = zip(*parts, strict=True)
        return cls(*map(np.concatenate, by_row), np.hstack(scores))  # type: ignore[call-arg]


class Scanned(NamedTuple):
    """The parts of the sample, and the sums of the held-out rows' log loss and weight."""

    parts: Listed[Drawn]
    held_out: Array


@dataclass(frozen=True)
class Scanning:
    """The reducer. It holds all `stages`, since columns that were lost begin at the first again."""

    stages: Sequence[Forest]
    scale: float
    least_chance: float

    def start(self) -> Scanned:
        return Scanned(Listed(), np.zeros(2))

    def add(self, summary: Scanned, columns: Columns) -> Scanned:
        # Arrays that have been between workers may be read-only.
        own = {name: np.require(array, None, ["A", "W"]) for name, array in dict(columns).items()}
        bins, targets, scores = own["bins"], own["targets"], own["scores"].copy()
        for stage in self.stages[int(own["n_stages"][0]) :]:
            stage.add_scores(bins, scores)
        columns.update(scores=scores, n_stages=np.array([len(self.stages)]))
        p = probabilities_of(scores)
        summary.held_out[:] += _loss_and_weight(p, own)
        picks, chances = self._draw(worth_of(p, targets, own["weights"]), own["draws"])
        rows = np.empty((len(picks), len(bins)), np.uint8)
        gather_rows(bins, picks, rows)
        weights = own["weights"].take(picks) / chances
        drawn = Drawn(rows, targets.take(picks), weights, chances, scores.take(picks, 1))
        summary.parts.append(drawn)
        return summary

    def _draw(self, worth: Array, row_draws: Array) -> tuple[Array, Array]:
        picks, chances = np.empty(len(worth), np.uint32), np.empty(len(worth), np.float32)
        salt = len(self.stages) << 32
        count = draw_rows(worth, row_draws, salt, self.scale, self.least_chance, picks, chances)
        return picks[:count], chances[:count].copy()


def _loss_and_weight(p: Array, columns: Columns) -> tuple[float, float]:
    rows, weights = columns["held_out"], columns["held_out_weights"]
    own = columns["targets"][rows]
    of_truth = np.abs(1 - own - p[0, rows]) if len(p) == 1 else p[own, rows].astype(float)
    return -float(weights @ np.log(np.maximum(of_truth, LEAST_PROBABILITY))), float(weights.sum())
