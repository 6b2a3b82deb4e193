"""Feeding chunks to an online learner, by itself or in lanes.

Lanes are averaged after each buffer, or less often where the columns are many. The running losses
are measured in the lanes, so they are a little higher than those of the lanes' mean. With one
binary problem, the averaged weights come from a sample of the iterates.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.threads import TaskThreads
from stream_clf.errors import BudgetError
from stream_clf.flags import with_option_names
from stream_clf.kernels.losses import Loss
from stream_clf.kernels.online import Rule, in_common_type, learn
from stream_clf.kernels.products import for_kernel
from stream_clf.kernels.rows import Array
from stream_clf.kernels.scattered import Scattered
from stream_clf.solvers.online.column_steps import blank_columns, bytes_for_steps
from stream_clf.solvers.online.learner import OnlineState, mean_of
from stream_clf.solvers.problems import Problems
from stream_clf.solvers.smooth.row_terms import TILE_SCORES
from stream_clf.wording import format_bytes

GROUP_PROBLEMS = 64  # the most problems that one call of the kernel learns


@dataclass(frozen=True)
class Learning:
    """The reducer of an epoch."""

    learner: OnlineState
    loss: Loss
    rule: Rule
    problems: Problems
    threads: TaskThreads
    memory: int

    def start(self) -> OnlineState:
        learner = copy.deepcopy(self.learner)
        learner.scalars[["epoch_weight", "epoch_loss", "epoch_mistakes"]] = 0.0
        return learner

    def add(self, summary: OnlineState, chunk: Chunk, scores: Array | None = None) -> OnlineState:
        """`scores` gets those of each row before it is learnt, with a column for each problem."""
        rows, weights, done = Scattered.of(chunk.rows), chunk.row_weights, 0
        left = np.flatnonzero(weights > 0)
        while len(left) or (scores is not None and done < len(scores)):
            count = max(8 * TILE_SCORES // len(self.problems), 1)  # a sign is a byte, a score 8
            if len(left) and not self.rule.rate:
                summary = self._with_steps(summary, rows, left[:1])
                steps = summary.steps
                length, past = steps.stage()
                count = min(count, length - past, len(left))
                if len(picks := steps.picks(count)):
                    steps.observe(rows.picked(left[picks]))
            part, left = left[:count], left[count:]
            run = slice(done, int(part[-1]) + 1 if len(part) else chunk.n_rows)
            done = run.stop
            own = None if scores is None else scores[run]
            self._learn(summary, rows, run.start, chunk.labels[run], weights[run], own)
            summary.steps.advance(self.rule.repeats * len(part), len(part))
        return summary

    def _with_steps(self, learner: OnlineState, rows: Scattered, row: Array) -> OnlineState:
        """The learner, with new steps if they are due before this row."""
        steps, rule = learner.steps, self.rule
        totals, begins = steps.totals, steps.stage()[1] == 0
        if steps.shared:
            if not begins or steps.can_share(rows.width):
                return learner
            if (needed := bytes_for_steps(*learner.weights.shape)) > self.memory:
                raise BudgetError(
                    "These columns differ in scale, and a step for each needs "
                    f"{format_bytes(needed)}. Scale them alike, use fewer features "
                    f"({with_option_names('--hash-bits')}), or raise "
                    f"{with_option_names('--memory')}. Each lane needs that much "
                    f"({with_option_names('-p n_lanes=N')})."
                )
            learner.unscale()
            learner = replace(learner, columns=blank_columns(rows.width))
            totals["origin"], totals["sampled"] = totals["rows"], 0.0
        elif begins or totals["alpha"] != rule.alpha:
            learner.unscale()
        else:
            return learner
        steps = learner.steps
        if not totals["sampled"]:
            steps.observe(rows.picked(row))
        share = 2 / self.problems.n_classes if self.problems.one_vs_one else 1.0
        columns = steps.columns
        deviations, centres = columns.deviations.copy(), columns.centres.copy()
        steps.update(rule.alpha, rule.fit_intercept, share)
        # A weight that was learnt on far smaller values is too large for the new, shorter steps to
        # undo. So it shrinks with them (Ross and others, Normalized online learning).
        grown = np.flatnonzero((columns.deviations > 2 * deviations) & (deviations > 0))
        factors = 2 * deviations[grown] / columns.deviations[grown]
        learner.shrink(grown, factors, centres[grown])
        learner.scale()
        return learner

    def _learn(
        self,
        learner: OnlineState,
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
        v, a = for_kernel(learner.weights, learner.weight_sums)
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
        self.threads.map(learn_group, range(0, n_problems, size))


@dataclass
class _Lane:
    learner: OnlineState


@dataclass(frozen=True)
class LearningInLanes:
    """Each of K lanes counts a row K times, in its steps and its clock, and their mean goes on.

    To first order that is the sum of the steps that one lane would take. Where all lanes reach the
    same minimum, the mean stays there, whereas the sum of their changes would overshoot it.
    """

    learning: Learning

    def start(self) -> OnlineState:
        return self.learning.start()

    def fork(self, summary: OnlineState, n_lanes: int) -> list[_Lane]:
        return [_Lane(summary), *(_Lane(copy.deepcopy(summary)) for _ in range(n_lanes - 1))]

    def learner_of(self, summary: OnlineState, chunk: Chunk) -> Callable[[_Lane, range], None]:
        def learn(lane: _Lane, rows: range) -> None:
            own = chunk.in_place(np.arange(rows.start, rows.stop, rows.step))
            lane.learner = self.learning.add(lane.learner, own)

        return learn

    def join(self, summary: OnlineState, lanes: list[_Lane]) -> OnlineState:
        return mean_of([lane.learner for lane in lanes])
