"""Boosting in stages: a pass draws a bounded sample by gradient, and a few trees grow on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stream_clf.engine.plan import Pass, Plan, immediately
from stream_clf.engine.row_orders import Derived
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.column_statistics import LEAST_SAMPLE_ROWS
from stream_clf.solvers.outcome import Outcome
from stream_clf.solvers.thresholds import LEAST_GAIN, NEGLIGIBLE, PATIENCE
from stream_clf.solvers.trees.forest import Forest
from stream_clf.solvers.trees.sampling import (
    Deriving,
    Drawn,
    Scanned,
    Scanning,
    probabilities_of,
    worth_of,
)
from stream_clf.solvers.trees.stage import Grower

STAGE_TREES = 4
_RECENT_SHARE = 0.2  # of the stages: boosting ends when these have gained too little


@dataclass(frozen=True)
class Boosted:
    """`losses[n]` is the held-out loss after n stages. `scale` turns worth into chance."""

    stages: list[Forest] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    n_held_out: float = 0.0
    scale: float = 0.0
    outcome: Outcome | None = None

    @property
    def evidence(self) -> float:
        """How much the held-out rows can tell: all that a perfect model would gain on them."""
        return self.losses[0] * self.n_held_out if self.losses else 0.0


def best_of(trials: Sequence[Boosted]) -> tuple[int, float | None]:
    """The number of stages with the least loss on all the held-out rows, and that loss."""
    trials = [trial for trial in trials if trial.losses]
    if not trials:
        return 0, None
    # Most trials must have come so far, or one that fits noise luckily would decide alone.
    length = int(np.median([len(trial.losses) for trial in trials]))
    curves = [np.pad(trial.losses, (0, length), "edge")[:length] for trial in trials]
    weights = np.array([trial.n_held_out for trial in trials])
    sums = weights @ curves
    # The chance that trees of pure noise ever gain a log-likelihood of g is at most exp(-g).
    best = int(sums.argmin()) if np.exp(sums.min() - sums[0]) < NEGLIGIBLE else 0
    return best, float(sums[best] / weights.sum())


@dataclass(frozen=True)
class Boosting:
    """Grows `n_trees`, or fewer if the held-out rows of `deriving` gain no more."""

    deriving: Deriving
    grower: Grower
    n_trees: int
    n_rows: int
    sample_rows: int

    def run(self, checkpoint: Checkpoint) -> Plan[Boosted]:
        order = Derived(self.deriving, self.deriving.row_bytes)
        workspace = self.grower.workspace(len(self.deriving.base))
        return checkpoint.iterate(
            immediately(Boosted()), lambda state: self._advance(state, order, workspace)
        )

    def _advance(self, state: Boosted, order: Derived, workspace: list[Array]) -> Plan[Boosted]:
        n_grown = sum(stage.n_trees for stage in state.stages)
        # The first sample is uniform. Later, the least chance bounds a drawn row's weight.
        least = self.sample_rows / self.n_rows * (NEGLIGIBLE if state.scale else 1)
        name = f"tree {n_grown:,}" + (f", loss {state.losses[-1]:.4f}" if state.losses else "")
        order = replace(order, again=bool(state.stages))
        found: Scanned = yield Pass(Scanning(state.stages, state.scale, least), name, order)
        loss, weight = found.held_out
        if weight:  # in float32, the order of the sums does not show
            losses = [*state.losses, float(np.float32(loss / weight))]
            state = replace(state, losses=losses, n_held_out=float(np.float32(weight)))
        if _gains_no_more(state.losses) or (self.deriving.split and not weight):
            return replace(state, outcome="converged")
        if n_grown == self.n_trees:
            return replace(state, outcome="max_iter")
        sample = Drawn.joined(found.parts)
        del found
        random = np.random.default_rng([self.deriving.seed % 2**64, len(state.stages)])
        n_new = min(STAGE_TREES, self.n_trees - n_grown)
        if not len(sample.rows):
            return replace(state, outcome="converged")
        stage = self.grower.grow(sample, n_new, random, workspace)
        is_last = n_grown + n_new == self.n_trees and not state.losses
        scale = self._next_scale(sample) if self.sample_rows < self.n_rows else 0.0
        stages = [*state.stages, stage]
        return replace(state, stages=stages, scale=scale, outcome="max_iter" if is_last else None)

    def _next_scale(self, sample: Drawn) -> float:
        """The scale at which about `sample_rows` rows are drawn, as this sample tells."""
        step = 1 + len(sample.rows) // LEAST_SAMPLE_ROWS
        scores, targets = sample.scores[:, ::step].copy(), sample.targets[::step].copy()
        chances = sample.chances[::step]
        worth = worth_of(probabilities_of(scores), targets, sample.weights[::step] * chances)
        order = np.argsort(worth)  # rows of equal worth give one size, in any order
        worth, counts = worth[order].astype(float) + 1e-30, step / chances[order].astype(float)
        # At the scale 1 / worth[i], the rows above i are certain, and the others in proportion.
        sizes = (counts * worth).cumsum() / worth + (counts.sum() - counts.cumsum())
        if sizes[-1] > self.sample_rows:
            return float(self.sample_rows / sizes[-1] / worth[-1])
        return float(1 / np.interp(-self.sample_rows, -sizes, worth))


def _gains_no_more(losses: list[float]) -> bool:
    recent = max(int(_RECENT_SHARE * len(losses)), PATIENCE)
    return len(losses) > recent and min(losses[:-recent]) - min(losses) < LEAST_GAIN * losses[0]
