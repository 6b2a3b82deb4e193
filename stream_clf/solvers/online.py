"""Epochs of an online learner, over any number of binary problems."""

import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Pass, Plan, immediately
from stream_clf.engine.row_orders import InOrder, RowOrder, Shuffled
from stream_clf.engine.threads import TaskThreads, task_threads
from stream_clf.kernels.gradients import sum_losses
from stream_clf.kernels.losses import Loss, terms
from stream_clf.kernels.online import TALLY, Rule, learn
from stream_clf.kernels.products import product
from stream_clf.kernels.rows import Array
from stream_clf.kernels.scattered import Scattered
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.outcome import History, Outcome
from stream_clf.solvers.problems import Problems

_GROUP_PROBLEMS = 64
_PER_EPOCH = ["epoch_weight", "epoch_loss", "epoch_mistakes"]


@dataclass(frozen=True)
class Learner:
    """All that the online loop carries from row to row: see `kernels.online`.

    `numbers` has a row of `TALLY` for each problem. `a` has no rows unless iterates are averaged.
    """

    numbers: Array
    v: Array
    a: Array
    shards: int = 1  # how many learners this one is the mean of

    @classmethod
    def new(cls, n_features: int, n_problems: int, average: bool) -> "Learner":
        vectors = np.zeros((n_features, n_problems)), np.zeros((n_features * average, n_problems))
        learner = cls(np.zeros((n_problems, TALLY.itemsize // 8)), *vectors)
        learner.tallies["scale"] = 1.0
        return learner

    @property
    def tallies(self) -> Array:
        return self.numbers.view(TALLY)[:, 0]

    def parameters(self) -> tuple[Array, Array]:
        """The weights, a column per problem, and the intercepts: averaged if that was asked for."""
        tallies = self.tallies
        if not len(self.a):
            return self.v * tallies["scale"], tallies["intercept"].copy()
        mass = np.maximum(tallies["mass"], 1e-300)
        return (self.a + tallies["tau"] * self.v) / mass, tallies["intercept_sum"] / mass

    def classes_seen(self) -> Array:
        """Whether each problem has seen its negative class (row 0), and its positive (row 1)."""
        positive = self.tallies["positive_weight"]
        return np.array([self.tallies["weight"] > positive, positive > 0])

    def merge(self, other: Self) -> "Learner":
        """The mean of learners that each took a shard of an epoch."""
        shards = self.shards + other.shards
        merged = Learner(0 * self.numbers, np.zeros_like(self.v), np.zeros_like(self.a), shards)
        for learner in (self, other):
            share, tallies = learner.shards / shards, learner.tallies
            merged.numbers[:] += share * learner.numbers
            merged.v[:] += share * tallies["scale"] * learner.v
            if len(self.a):
                merged.a[:] += share * (learner.a + tallies["tau"] * learner.v)
        merged.tallies["scale"], merged.tallies["tau"] = 1.0, 0.0
        merged.tallies["norm"] = np.einsum("jp,jp->p", merged.v, merged.v)
        return merged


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
        tallies = learner.tallies
        share = tallies["positive_weight"] / np.maximum(tallies["weight"], 1e-300)
        scores = np.linspace(-12, 12, 97)
        losses = np.array([terms(self.loss, score)[0] for score in scores])
        mixed = np.outer(share, losses) + np.outer(1 - share, losses[::-1])
        return float(mixed.min(axis=1).mean())

    def _epoch(self, state: Epochs, last: int) -> Plan[Epochs]:
        done = len(state.history)
        threads = task_threads(self.shards)
        reducer = _Learning(state.learner, self.loss, self.rule, self.problems, threads)
        learner: Learner = yield Pass(reducer, "online epoch", self.order(state))
        tallies = learner.tallies
        weight = np.maximum(tallies["epoch_weight"], 1e-300)
        loss = float(np.mean(tallies["epoch_loss"] / weight))
        norms = np.einsum("jp,jp->p", learner.v, learner.v) * tallies["scale"] ** 2
        entry = {
            "passes": done + 1,
            "objective": loss + self.rule.alpha * float(norms.mean()) / 2,
            "loss": loss,
            "mistakes": float(np.mean(tallies["epoch_mistakes"] / weight)),
        }
        history = [*state.history, entry]
        ended: Outcome | None = "max_iter" if len(history) >= last else None
        outcome = "converged" if self._settled(history) else ended
        return Epochs(replace(learner, shards=1), state.seed, history, outcome)

    def _settled(self, history: History) -> bool:
        if self.tol is None:
            return False
        if self.rule.rate:
            return history[-1]["mistakes"] <= self.tol
        objectives = [entry["objective"] for entry in history[-2:]]
        return len(history) > 1 and abs(objectives[1] - objectives[0]) <= self.tol * objectives[1]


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
        signs = self.problems.signs(chunk.labels)
        negative, positive = self.problems.sign_weights.T
        weights = chunk.row_weights[:, None] * (negative * (signs < 0) + positive * (signs > 0))
        margins = signs * (product(chunk.rows, self.w) + self.intercept)
        sum_losses(self.loss, margins, weights, summary[0])
        summary[1] += weights.sum(axis=0)
        return summary

    @staticmethod
    def mean(summary: Array) -> float:
        return float(np.mean(summary[0] / np.maximum(summary[1], 1e-300)))


@dataclass(frozen=True)
class _Learning:
    learner: Learner
    loss: Loss
    rule: Rule
    problems: Problems
    threads: TaskThreads

    def start(self) -> Learner:
        learner = copy.deepcopy(self.learner)
        learner.tallies[_PER_EPOCH] = 0.0
        return learner

    def add(self, summary: Learner, chunk: Chunk) -> Learner:
        n_problems = len(self.problems)
        v, a = (x.reshape(-1) if n_problems == 1 else x for x in (summary.v, summary.a))
        rows = Scattered.of(chunk.rows)
        data = rows.table, self.problems.signs(chunk.labels), chunk.row_weights
        task = self.problems.sign_weights, self.loss, self.rule

        def learn_group(first: int) -> None:
            count = min(size, n_problems - first)
            scratch = np.empty((3, count)), np.empty(count, np.uint64)
            learn(*data, *task, summary.tallies, v, a, first, *scratch)

        # Problems do not interact, so many of them can use several cores. The groups are fixed,
        # in whole vectors, so that rounding does not depend on the threads.
        size = 4 * -(-n_problems // (4 * -(-n_problems // _GROUP_PROBLEMS)))
        self.threads.each(learn_group, range(0, n_problems, size))
        return summary
