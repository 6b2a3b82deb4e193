"""Epochs of an online learner, over any number of binary problems."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.budget import model_allowance
from stream_clf.engine.config import format_bytes
from stream_clf.engine.lanes import Lanes
from stream_clf.engine.plan import Pass, Plan, immediately
from stream_clf.engine.row_orders import InOrder, RowOrder, Shuffled
from stream_clf.engine.threads import TaskThreads, task_threads
from stream_clf.errors import BudgetError
from stream_clf.flags import spelled
from stream_clf.kernels.gradients import sum_losses
from stream_clf.kernels.losses import Loss, terms
from stream_clf.kernels.online import SCALARS, Rule, in_common_type, learn
from stream_clf.kernels.products import product
from stream_clf.kernels.rows import Array
from stream_clf.kernels.scattered import Scattered
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.column_steps import COLUMN_NUMBERS, TOTALS, ColumnSteps, bytes_for_steps
from stream_clf.solvers.outcome import History, Outcome
from stream_clf.solvers.problems import Problems

TILE_BYTES = 4 * 2**20  # of an array with a number for each row and problem
GROUP_PROBLEMS = 64
_ROUND_ROWS = 2**16  # of all lanes together
_PER_EPOCH = ["epoch_weight", "epoch_loss", "epoch_mistakes"]


@dataclass(frozen=True)
class Learner:
    """All that the online loop carries from row to row: see `kernels.online`.

    `numbers` has a row of `SCALARS` for each problem. `a` has no rows unless iterates are averaged.
    `totals` and `columns` are the arrays of its `ColumnSteps`.
    """

    numbers: Array
    v: Array
    a: Array
    totals: Array
    columns: Array
    shards: int = 1  # how many learners this one is the mean of

    @classmethod
    def new(cls, n_features: int, n_problems: int, average: bool) -> "Learner":
        vectors = np.zeros((n_features, n_problems)), np.zeros((n_features * average, n_problems))
        steps = np.zeros(TOTALS.itemsize // 8), np.zeros((COLUMN_NUMBERS, 0))
        learner = cls(np.zeros((n_problems, SCALARS.itemsize // 8)), *vectors, *steps)
        learner.scalars["scale"] = 1.0
        return learner

    @property
    def scalars(self) -> Array:
        return self.numbers.view(SCALARS)[:, 0]

    @property
    def steps(self) -> ColumnSteps:
        return ColumnSteps(self.totals, self.columns)

    def parameters(self, radius: float = math.inf) -> tuple[Array, Array]:
        """The weights, a column per problem, and the intercepts: averaged if that was asked for."""
        w, intercept = self._average() if len(self.a) else self._last()
        if radius < math.inf:
            w *= radius / np.maximum(np.linalg.norm(w, axis=0), radius)
        return w, intercept if self.steps.shared else intercept - self.steps.centres @ w

    def squared_norms(self) -> Array:
        """Of each problem's last iterate."""
        v = self.v if self.steps.shared else self._last()[0]
        return np.asarray(np.einsum("jp,jp->p", v, v) * self.scalars["scale"] ** 2)

    def added_to(self, history: History, alpha: float) -> History:
        """The history with the running means of this learner's epoch."""
        scalars = self.scalars
        weight = np.maximum(scalars["epoch_weight"], 1e-300)
        loss = float(np.mean(scalars["epoch_loss"] / weight))
        entry = {
            "passes": len(history) + 1,
            "objective": loss + alpha * float(self.squared_norms().mean()) / 2,
            "loss": loss,
            "mistakes": float(np.mean(scalars["epoch_mistakes"] / weight)),
        }
        return [*history, entry]

    def positive_shares(self) -> Array:
        scalars = self.scalars
        return np.asarray(scalars["positive_weight"] / np.maximum(scalars["weight"], 1e-300))

    def classes_seen(self) -> Array:
        """Whether each problem has seen its negative class (row 0), and its positive (row 1)."""
        positive = self.scalars["positive_weight"]
        return np.array([self.scalars["weight"] > positive, positive > 0])

    def unscale(self) -> None:
        """Make v the weights and a their sum, in the columns' own units and origins."""
        scalars = self.scalars
        if len(self.a):
            w, intercept = self.parameters()
            self.a[:], scalars["intercept_sum"] = w * scalars["mass"], intercept * scalars["mass"]
        self.v[:], scalars["intercept"] = replace(self, a=self.a[:0]).parameters()
        scalars["scale"], scalars["tau"] = 1.0, 0.0

    def scale(self) -> None:
        """The inverse of `unscale`, for steps that may have changed since."""
        scalars, steps = self.scalars, self.steps
        if steps.shared:
            scalars["norm"] = self.squared_norms()
            return
        divisors = steps.divisors(steps.totals["rows"])
        scalars["time_sum"] = scalars["mass"] * steps.totals["rows"]
        for w, intercept in (self.v, "intercept"), (self.a, "intercept_sum"):
            if len(w):
                scalars[intercept] += steps.centres @ w
                w *= divisors

    def merge(self, other: Self) -> "Learner":
        """The mean of learners that each took a shard of an epoch."""
        return replace(_mean(copy.deepcopy([self, other])), shards=self.shards + other.shards)

    def _last(self) -> tuple[Array, Array]:
        scalars, steps = self.scalars, self.steps
        w = self.v * scalars["scale"]
        if not steps.shared:
            w /= steps.divisors(steps.totals["rows"])
        return w, scalars["intercept"].copy()

    def _average(self) -> tuple[Array, Array]:
        """With its own step, a column's iterates count in proportion to their divisors too."""
        scalars, steps = self.scalars, self.steps
        mass = np.maximum(scalars["mass"], 1e-300)
        w = (self.a + scalars["tau"] * self.v) / mass
        if not steps.shared:
            w /= steps.divisors(scalars["time_sum"] / mass)
        return w, scalars["intercept_sum"] / mass


def _mean(learners: list[Learner]) -> Learner:
    """Their mean, with the steps of one. It is made in their own arrays."""
    first, *others = sorted(learners, key=lambda learner: learner.steps.shared)
    first.unscale()
    shards, rows = first.shards, first.steps.totals["rows"]
    for other in others:
        other.unscale()
        shards += other.shards
        share = other.shards / shards
        rows += share * (other.steps.totals["rows"] - rows)
        for mean, part in (first.numbers, other.numbers), (first.v, other.v), (first.a, other.a):
            part -= mean
            part *= share
            mean += part
    first.steps.advance(round(rows) - first.steps.totals["rows"], 0)
    first.scale()
    return first


@dataclass(frozen=True)
class Epochs:
    """A learner between epochs. The history has an entry for every epoch that it ever ran."""

    learner: Learner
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
    n_lanes: int = 1

    def run(self, start: Epochs, checkpoint: Checkpoint) -> Plan[Epochs]:
        last = len(start.history) + self.max_iter
        return checkpoint.iterate(
            immediately(replace(start, outcome=None)), lambda s: self._epoch(s, last)
        )

    def order(self, state: Epochs) -> RowOrder:
        """The row order of the next epoch."""
        return Shuffled(state.seed, len(state.history), self.shards) if self.shuffle else InOrder()

    def constant_loss(self, learner: Learner) -> float:
        """The least mean loss of a model that ignores X."""
        share = learner.positive_shares()
        scores = np.linspace(-12, 12, 97)
        losses = np.array([terms(self.loss, score)[0] for score in scores])
        mixed = np.outer(share, losses) + np.outer(1 - share, losses[::-1])
        return float(mixed.min(axis=1).mean())

    def _epoch(self, state: Epochs, last: int) -> Plan[Epochs]:
        learner = yield from self._learn(state.learner, self.order(state))
        history = learner.added_to(state.history, self.rule.alpha)
        ended: Outcome | None = "max_iter" if len(history) >= last else None
        outcome = "converged" if self._settled(history) else ended
        return Epochs(replace(learner, shards=1), state.seed, history, outcome)

    def _learn(self, learner: Learner, order: RowOrder) -> Plan[Learner]:
        threads, memory = task_threads(self.shards), model_allowance() // self.n_lanes
        learning = Learning(learner, self.loss, self.rule, self.problems, threads, memory)
        if self.n_lanes == 1:
            learnt: Learner = yield Pass(learning, "online epoch", order)
            return learnt
        assert isinstance(order, Shuffled)
        # A join takes time for each column, so rounds of wide rows are longer.
        rows = max(_ROUND_ROWS, 2 * len(learner.v)) // self.n_lanes
        rule = self.rule._replace(repeats=self.n_lanes)
        if len(self.problems) == 1 and not rule.rate:
            # Adding all of v to the average now and then costs less than adding every row to it.
            # The period is a power of two, with about one row for 16 columns in each lane.
            rule = rule._replace(
                period=2 ** (self.n_lanes * len(learner.v) // 16 + self.n_lanes).bit_length()
            )
        in_lanes = _InLanes(replace(learning, rule=rule, threads=TaskThreads(1)))
        lanes = Lanes(self.n_lanes, max(rows, 1), threads)
        return (yield from lanes.epoch(in_lanes, "online epoch", order))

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
        size = max(TILE_BYTES // (8 * len(self.problems)), 1)
        for start in range(0, chunk.n_rows, size):
            tile = chunk.sliced(start, min(start + size, chunk.n_rows))
            signs = self.problems.signs(tile.labels)
            weights = tile.row_weights[:, None] * (negative * (signs < 0) + positive * (signs > 0))
            margins = signs * (product(tile.rows, self.w) + self.intercept)
            sum_losses(self.loss, margins, weights, summary[0])
            summary[1] += weights.sum(axis=0)
        return summary

    @staticmethod
    def mean(summary: Array) -> float:
        return float(np.mean(summary[0] / np.maximum(summary[1], 1e-300)))


@dataclass(frozen=True)
class Learning:
    """The reducer of an epoch."""

    learner: Learner
    loss: Loss
    rule: Rule
    problems: Problems
    threads: TaskThreads
    memory: int

    def start(self) -> Learner:
        learner = copy.deepcopy(self.learner)
        learner.scalars[_PER_EPOCH] = 0.0
        return learner

    def add(self, summary: Learner, chunk: Chunk, scores: Array | None = None) -> Learner:
        """`scores` gets those of each row before it is learnt, with a column for each problem."""
        rows, weights, done = Scattered.of(chunk.rows), chunk.row_weights, 0
        left = np.flatnonzero(weights > 0)
        while len(left) or (scores is not None and done < len(scores)):
            count = max(TILE_BYTES // len(self.problems), 1)
            if len(left) and not self.rule.rate:
                summary = self._with_steps(summary, rows, left[:1])
                length, past = summary.steps.stage()
                count = min(count, length - past, len(left))
                if len(picks := summary.steps.picks(count)):
                    summary.steps.observe(rows.picked(left[picks]))
            part, left = left[:count], left[count:]
            run = slice(done, done := int(part[-1]) + 1 if len(part) else chunk.n_rows)
            own = None if scores is None else scores[run]
            self._learn(summary, rows, run.start, chunk.labels[run], weights[run], own)
            summary.steps.advance(self.rule.repeats * len(part), len(part))
        return summary

    def _with_steps(self, learner: Learner, rows: Scattered, row: Array) -> Learner:
        """The learner, with new steps if they are due before this row."""
        steps, rule = learner.steps, self.rule
        totals, begins = steps.totals, steps.stage()[1] == 0
        if steps.shared:
            if not begins or steps.can_share(rows.width):
                return learner
            if (needed := bytes_for_steps(*learner.v.shape)) > self.memory:
                raise BudgetError(
                    "These columns differ in scale, and a step for each needs "
                    f"{format_bytes(needed)}. Scale them alike, use fewer features "
                    f"({spelled('--hash-bits')}), or raise {spelled('--memory')}. Each lane needs "
                    f"that much ({spelled('-p n_lanes=N')})."
                )
            learner.unscale()
            learner = replace(learner, columns=np.zeros((COLUMN_NUMBERS, rows.width)))
            totals["origin"], totals["sampled"] = totals["rows"], 0.0
        elif begins or totals["alpha"] != rule.alpha:
            learner.unscale()
        else:
            return learner
        if not totals["sampled"]:
            learner.steps.observe(rows.picked(row))
        share = 2 / self.problems.n_classes if self.problems.one_vs_one else 1.0
        learner.steps.update(rule.alpha, rule.fit_intercept, share)
        learner.scale()
        return learner

    def _learn(
        self,
        learner: Learner,
        rows: Scattered,
        offset: int,
        labels: Array,
        weights: Array,
        scores: Array | None,
    ) -> None:
        n_problems, rule, steps = len(self.problems), self.rule, None
        if not learner.steps.shared:
            steps = learner.steps.for_kernel(weights, rule.repeats)
            rule = rule._replace(radius=math.inf)  # only the result is projected
        v, a = (x.reshape(-1) if n_problems == 1 else x for x in (learner.v, learner.a))
        data = rows.table, offset, self.problems.signs(labels), weights
        task = self.problems.sign_weights, in_common_type(self.loss), rule, steps

        def learn_group(first: int) -> None:
            count, width = min(size, n_problems - first), learner.columns.shape[1]
            scratch = np.empty((3, count)), np.empty(count, np.uint64)
            spare = np.empty(width), np.empty(width), np.empty(width, np.uint32)
            learn(*data, *task, learner.scalars, v, a, first, *scratch, spare, scores)

        # Problems do not interact, so many of them can use several cores. The groups are fixed,
        # in whole vectors, so that rounding does not depend on the threads.
        size = 4 * -(-n_problems // (4 * -(-n_problems // GROUP_PROBLEMS)))
        self.threads.each(learn_group, range(0, n_problems, size))


@dataclass
class _Lane:
    learner: Learner


@dataclass(frozen=True)
class _InLanes:
    """Each of K lanes counts a row K times, in its steps and its clock, and their mean goes on.

    To first order that is the sum of the steps that one lane would take. Where all lanes reach the
    same minimum, the mean stays there, whereas the sum of their changes would overshoot it.
    """

    learning: Learning

    def start(self) -> Learner:
        return self.learning.start()

    def fork(self, summary: Learner, n_lanes: int) -> list[_Lane]:
        return [_Lane(summary), *(_Lane(copy.deepcopy(summary)) for _ in range(n_lanes - 1))]

    def learn(self, summary: Learner, lane: _Lane, chunk: Chunk) -> None:
        lane.learner = self.learning.add(lane.learner, chunk)

    def join(self, summary: Learner, lanes: list[_Lane]) -> Learner:
        return _mean([lane.learner for lane in lanes])
