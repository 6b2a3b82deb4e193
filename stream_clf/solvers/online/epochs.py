"""Epochs of an online learner, over any number of binary problems."""

from dataclasses import dataclass, replace

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.budget import model_allowance
from stream_clf.engine.lanes import Lanes
from stream_clf.engine.plan import Pass, Plan, immediately
from stream_clf.engine.row_orders import BUFFER_ROWS, InOrder, RowOrder, Shuffled
from stream_clf.engine.threads import TaskThreads, task_threads
from stream_clf.kernels.gradients import sum_losses
from stream_clf.kernels.losses import Hinge, Loss
from stream_clf.kernels.online import Rule
from stream_clf.kernels.products import product
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.online.learner import OnlineState
from stream_clf.solvers.online.learning import Learning, LearningInLanes
from stream_clf.solvers.outcome import History, Outcome
from stream_clf.solvers.problems import Problems
from stream_clf.solvers.smooth.row_terms import score_tiles


@dataclass(frozen=True)
class Epochs:
    """A learner between epochs. The history has an entry for every epoch that it ever ran."""

    learner: OnlineState
    seed: int
    history: History
    outcome: Outcome | None = None


@dataclass(frozen=True)
class Online:
    """Runs up to `max_iter` more epochs.

    It stops when an epoch changes the objective by less than `tol` of it. With a constant rate,
    `tol` is the share of mistakes to stop at instead.
    """

    loss: Loss
    rule: Rule
    problems: Problems
    shuffle: bool
    shards: int
    max_iter: int
    tol: float | None
    n_lanes: int
    n_rows: int

    def run(self, start: Epochs, checkpoint: Checkpoint) -> Plan[Epochs]:
        last = len(start.history) + self.max_iter
        start = replace(start, outcome=None)
        return checkpoint.iterate(immediately(start), lambda state: self._epoch(state, last))

    def order(self, state: Epochs) -> RowOrder:
        """The row order of the next epoch."""
        return Shuffled(state.seed, len(state.history), self.shards) if self.shuffle else InOrder()

    def constant_loss(self, learner: OnlineState) -> float:
        """The least mean loss of a model that ignores X."""
        shares = learner.positive_shares()
        if isinstance(self.loss, Hinge):  # the best score is the margin, on the commoner side
            return float(2 * self.loss.corner * np.minimum(shares, 1 - shares).mean())
        both = np.array([shares, 1 - shares])  # their entropy; importing SciPy's slows a small fit
        return float(-(both * np.log(np.maximum(both, 1e-300))).sum(axis=0).mean())

    def _epoch(self, state: Epochs, last: int) -> Plan[Epochs]:
        learner = yield from self._learn(state.learner, self.order(state))
        history = learner.added_to(state.history, self.rule.alpha)
        ended: Outcome | None = "max_iter" if len(history) >= last else None
        outcome = "converged" if self._settled(history) else ended
        return Epochs(replace(learner, shards=1), state.seed, history, outcome)

    def _learn(self, learner: OnlineState, order: RowOrder) -> Plan[OnlineState]:
        threads, memory = task_threads(self.shards), model_allowance() // self.n_lanes
        learning = Learning(learner, self.loss, self.rule, self.problems, threads, memory)
        if self.n_lanes == 1:
            learnt: OnlineState = yield Pass(learning, "online epoch", order)
            return learnt
        assert isinstance(order, Shuffled)
        # A round is a buffer. A join takes time for each column, so rounds of wide rows are longer.
        rows = max(BUFFER_ROWS, 2 * len(learner.weights)) // self.n_lanes
        rule = self.rule._replace(repeats=self.n_lanes)
        if len(self.problems) == 1 and not rule.rate:
            # Adding all of v to the average now and then costs less than adding every row to it.
            # The period is a power of two, with about one row for 16 columns in each lane.
            least = self.n_lanes * len(learner.weights) // 16 + self.n_lanes
            rule = rule._replace(period=2 ** least.bit_length())
        in_lanes = LearningInLanes(replace(learning, rule=rule, threads=TaskThreads(1)))
        lanes = Lanes(self.n_lanes, max(rows, 1), threads)
        return (yield from lanes.epoch(in_lanes, "online epoch", order, self.n_rows))

    def _settled(self, history: History) -> bool:
        if self.tol is None:
            return False
        if self.rule.rate:
            return history[-1]["mistakes"] <= self.tol
        objectives = [entry["objective"] for entry in history[-3:]]
        changes, allowed = abs(np.diff(objectives)), self.tol * objectives[-1]
        # The objective is noisy: one small change straight after a large one is chance.
        return len(history) > 1 and bool(changes[-1] <= allowed and changes[0] <= 10 * allowed)


@dataclass(frozen=True)
class MeanLoss:
    """Sums each problem's loss at fixed parameters (row 0), and its weight (row 1)."""

    loss: Loss
    problems: Problems
    w: Array
    intercept: Array

    def start(self) -> Array:
        return np.zeros((2, len(self.problems)))

    def add(self, summary: Array, chunk: Chunk) -> Array:
        negative, positive = self.problems.sign_weights.T
        for tile in score_tiles(chunk, len(self.problems)):
            signs = self.problems.signs(tile.labels)
            weights = tile.row_weights[:, None] * (negative * (signs < 0) + positive * (signs > 0))
            margins = signs * (product(tile.rows, self.w) + self.intercept)
            sum_losses(self.loss, margins, weights, summary[0])
            summary[1] += weights.sum(axis=0)
        return summary

    @staticmethod
    def mean(summary: Array) -> float:
        return float(np.mean(summary[0] / np.maximum(summary[1], 1e-300)))
