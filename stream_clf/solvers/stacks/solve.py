"""Which problems share a stack, which method each stack takes, and how many run at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.engine.lanes import count_lanes
from stream_clf.engine.plan import Pass, Plan, Several, in_waves, summarise
from stream_clf.engine.row_orders import BUFFER_ROWS, FirstBuffer
from stream_clf.kernels.dual_losses import (
    DualHinge,
    DualLogistic,
    DualLoss,
    DualSquaredHinge,
    most_curvature,
)
from stream_clf.kernels.products import dots
from stream_clf.kernels.rows import Array
from stream_clf.kernels.vectors import STACK
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.column_statistics import (
    LEAST_SAMPLE_ROWS,
    ColumnStatistics,
    sample_of,
    thinned_statistics,
)
from stream_clf.solvers.likelihood.choice import count_remembered
from stream_clf.solvers.outcome import Inference
from stream_clf.solvers.problems import SURE_SCORE, Problems
from stream_clf.solvers.solution import Solution
from stream_clf.solvers.stacks.ascent import Ascent
from stream_clf.solvers.stacks.centring import find_centring, uncentred
from stream_clf.solvers.stacks.damping import Damping
from stream_clf.solvers.stacks.descent import Descent
from stream_clf.solvers.stacks.stack import ClassWeightsOfStack, Member, Stack
from stream_clf.solvers.stacks.state import Goal, StackState
from stream_clf.solvers.thresholds import DISPARITY, NEGLIGIBLE
from stream_clf.stats.moments import MomentsOf, ratio

_LEAST_STACKED = 3  # an epoch of a stack takes as long as one of so many single problems


@dataclass(frozen=True)
class StackSettings:
    """What a solver asks of the stacks.

    Unless it `ascends`, dual ascent gives only a start, in one epoch. Gradient passes go on from
    that: in the stack if it `descends`, and else for each problem by itself. A `patient` ascent
    goes on for as long as its gap falls, since gradient passes would do no better. For the `hard`
    margin, C is so large that no separable data reaches it.
    """

    loss: DualLoss
    goal: Goal
    fit_intercept: bool
    n_lanes: int | str
    ascends: bool = True
    descends: bool = False
    patient: bool = True
    hard: bool = False


@dataclass(frozen=True)
class Stacks:
    """Solves all members. Those that end as "stalled" need a solver of their own."""

    settings: StackSettings
    problems: Problems
    members: Sequence[Member]
    schema: Schema

    def footprint(self) -> Footprint:
        return self._results() + self._footprint_of_one() * self._count_running()

    def solve(self, checkpoint: Checkpoint) -> Plan[dict[int, Solution]]:
        """By the numbers of the members. There are none if the columns do not suit stacks."""
        statistics, class_weights = yield from self._survey()
        found = None
        if self._may_centre(statistics):
            found = yield from find_centring(statistics, self.schema)
        if found is None:
            return (yield from self._solve(statistics, class_weights, checkpoint))
        centring, statistics = found
        plan = self._solve(statistics, class_weights, checkpoint / "centred")
        solutions = yield from centring.applied(plan, self.schema)
        return {n: uncentred(solutions.pop(n), centring) for n in list(solutions)}

    def _solve(
        self, statistics: ColumnStatistics, class_weights: Array, checkpoint: Checkpoint
    ) -> Plan[dict[int, Solution]]:
        damping = None
        if self.needs_damping(self.members, statistics):
            damping = yield from Damping.measure(self.schema.n_features, self.schema.n_rows)
        if not (self.settings.hard or self._suits(statistics, damping)):
            return {}
        score = 1.0 if self._is_svm else SURE_SCORE
        solutions = {
            number: Solution.constant(score, "dual-ascent", weights, statistics)
            for number, weights in enumerate(class_weights)
            if not (weights.all() if self.settings.fit_intercept else weights.any())
        }
        # A problem takes more epochs the larger C is, and the more rows its rarer class has.
        difficulties = [member.C for member in self.members] * class_weights.min(axis=1)
        hardest_first = np.argsort(-difficulties, kind="stable").tolist()
        groups = self._grouped([number for number in hardest_first if number not in solutions])
        survey, keeps_duals = (statistics, class_weights), self._keeps_duals(self._width())
        support = np.zeros(self.schema.n_rows, bool) if self._is_svm and keeps_duals else None
        solver = _StackSolver(self, self.settings.goal, *survey, damping, keeps_duals, support)
        # Threads take different stacks. The hardest outlasts the others, so it alone has lanes,
        # and comes last, for the threads that have nothing left to do.
        lanes = self.settings.n_lanes
        plans = [
            solver.solve(group, 1 if rank and lanes == "auto" else lanes, checkpoint)
            for rank, group in enumerate(groups)
        ]
        for found in (yield from in_waves(plans[::-1], self._count_running())):
            solutions |= found
        return solutions

    def stack_of(self, members: Sequence[Member]) -> Stack:
        return Stack(self.settings.loss, self.problems, members, self.settings.fit_intercept)

    def needs_damping(self, members: Sequence[Member], statistics: ColumnStatistics) -> bool:
        """Whether a row's curvature exceeds half the penalty's, and L-BFGS would be no faster.

        At a hard margin, only the differences between columns matter.
        """
        if self.settings.hard:
            return _has_dwarfing_columns(statistics)
        if len(members) == 1 and not self.is_mostly_flat:
            return False
        weights = self.problems.sign_weights.max(axis=1) * statistics.row_weight
        cost = max(member.C * weights[member.problem] for member in members)
        return bool(cost * statistics.typical_square * most_curvature(self.settings.loss) > 1 / 2)

    def _may_centre(self, statistics: ColumnStatistics) -> bool:
        """Whether long rows would slow dual ascent. Gradient passes centre them without a copy."""
        ascends = self.is_mostly_flat and self._keeps_duals(self._width())
        is_slow = self.settings.hard or self.needs_damping(self.members, statistics)
        return ascends and is_slow and self.settings.fit_intercept

    def _suits(self, statistics: ColumnStatistics, damping: Damping | None) -> bool:
        """Whether no columns dwarf the others, or else damping can make up for it.

        It cannot if a step is lost in rounding. Where gradient passes are a choice, they do better
        on such columns.
        """
        if not _has_dwarfing_columns(statistics):
            return True
        if damping is None or not self.settings.patient:
            return False
        rounding = damping.squares.max() * np.finfo(np.float32).eps
        return bool(rounding <= NEGLIGIBLE * statistics.usual_square())

    @property
    def is_mostly_flat(self) -> bool:
        """Whether most rows end without curvature: beyond a hinge, or separated by many columns."""
        return self._is_svm or self.schema.n_features >= self.schema.n_rows

    @property
    def _is_svm(self) -> bool:
        return isinstance(self.settings.loss, DualHinge | DualSquaredHinge)

    def _survey(self) -> Plan[tuple[ColumnStatistics, Array]]:
        """The statistics of all rows, and each member's class weights. A sample may do."""
        starts = range(0, len(self.members), STACK)
        stacks = [self.stack_of(self.members[start : start + STACK]) for start in starts]
        counting = Several(list(map(ClassWeightsOfStack, stacks)))
        order = FirstBuffer(self.schema.n_rows)
        thinning = -(-min(self.schema.n_rows, BUFFER_ROWS) // LEAST_SAMPLE_ROWS)
        both = Several([thinned_statistics(self.schema.n_features, thinning), counting])
        statistics, counts = yield Pass(both, "column statistics", order)
        statistics = replace(statistics, stride=thinning * order.stride)
        class_weights = order.stride * np.hstack(counts).T[: len(self.members)]
        if order.stride > 1 and not class_weights.all():
            counts = yield from summarise(counting, "class weights")
            class_weights = np.hstack(counts).T[: len(self.members)]
        factors = self.problems.sign_weights[[member.problem for member in self.members]]
        return statistics, class_weights * factors

    def _grouped(self, numbers: list[int]) -> list[list[int]]:
        width = self._width()
        groups = [numbers[start : start + width] for start in range(0, len(numbers), width)]
        if groups and len(groups[-1]) < _LEAST_STACKED:
            groups += [[number] for number in groups.pop()]
        return groups

    def _width(self) -> int:
        """Sixteen, if there are enough problems and the memory for a method that stacks them."""
        loss, goal = self.settings.loss, self.settings.goal
        if isinstance(loss, DualHinge):
            possible = self._keeps_duals(STACK) and not goal.needs_float64(loss)
        else:
            possible = (
                self.settings.descends and self._footprint(STACK, False).least <= self._room()
            )
        return STACK if possible and len(self.members) >= _LEAST_STACKED else 1

    def _keeps_duals(self, width: int) -> bool:
        if isinstance(self.settings.loss, DualHinge):  # which has no other method
            return width == 1 or self._footprint(width, True).least <= self._room()
        return self.settings.ascends and 2 * self._footprint(width, True).least <= self._room()

    def _count_running(self) -> int:
        """Half of the memory is left for other models, and for keeping chunks."""
        n_stacks = len(self._grouped(list(range(len(self.members)))))
        return min(max(self._room() // (2 * self._footprint_of_one().least), 1), n_stacks)

    def _room(self) -> int:
        return model_allowance() - self._results().least

    def _results(self) -> Footprint:
        """Each member's weights in float32 and in the model, and the marks of support vectors."""
        weights = len(self.members) * 12 * self.schema.n_features
        return Footprint(weights + self.schema.n_rows * self._is_svm)

    def _footprint_of_one(self) -> Footprint:
        return self._footprint(self._width(), self._keeps_duals(self._width()))

    def _footprint(self, width: int, keeps_duals: bool) -> Footprint:
        """Shares and skips, before and after an epoch, are all that grows with the rows."""
        n_rows, n_features = self.schema.n_rows, self.schema.n_features
        vector = n_features * max(4 * width, 8)
        duals = 2 * n_rows * (max(4 * width, 8) + 1) if keeps_duals else 0
        n_models = 6 + count_lanes(self.settings.n_lanes, n_rows)
        ascent = duals + n_models * 8 * width * n_features
        descends = width > 1 and self.settings.descends
        descent = (2 * count_remembered(n_features * width) + 14) * vector if descends else 0
        return Footprint(max(ascent, descent), 4 * vector, shuffles=True)


@dataclass(frozen=True)
class _StackSolver:
    """The steps from a survey to the solutions of a stack, by the numbers of their members."""

    stacks: Stacks
    goal: Goal
    statistics: ColumnStatistics
    class_weights: Array
    damping: Damping | None
    keeps_duals: bool
    support: Array | None  # of all stacks together

    def solve(
        self, numbers: list[int], n_lanes: int | str, checkpoint: Checkpoint, precise: bool = False
    ) -> Plan[dict[int, Solution]]:
        """Dual ascent goes first. What it finds slow goes on with gradients, or else in float64."""
        checkpoint /= numbers  # less memory may group them otherwise when the fit resumes
        stack = yield from self._stack(numbers)
        state = yield from self._ascend(stack, numbers, n_lanes, precise, checkpoint / "ascent")
        if state.outcome == "stalled" and stack.width > 1 and self.stacks.settings.descends:
            descent = yield from self._descent(stack)
            state = yield from descent.solve(state, checkpoint / "descent")
        solutions = self._solutions(stack, state, numbers)
        if isinstance(stack.loss, DualHinge):
            left = [number for number in numbers if solutions[number].outcome == "stalled"]
            goal = replace(self.goal, max_iter=self.goal.max_iter - len(state.gaps))
            rest = replace(self, goal=goal)
            plans = [rest.solve([number], n_lanes, checkpoint, precise=True) for number in left]
            # Their float64 shares take the room of their stack's.
            for found in (yield from in_waves(plans, STACK // 2)):
                solutions |= {n: _better(solutions[n], again) for n, again in found.items()}
        return solutions

    def _stack(self, numbers: list[int]) -> Plan[Stack]:
        stacks = self.stacks
        members = [stacks.members[number] for number in numbers]
        if stacks.settings.hard:
            C = self.statistics.hard_margin_c(np.zeros(stacks.schema.n_features))
            members = [replace(member, C=C) for member in members]
        stack = stacks.stack_of(members)
        if stack.width > 1 and stacks.schema.n_rows <= BUFFER_ROWS:
            stack = yield from stack.with_known_signs(stacks.schema.n_rows)
        return stack

    def _ascend(
        self,
        stack: Stack,
        numbers: list[int],
        n_lanes: int | str,
        precise: bool,
        checkpoint: Checkpoint,
    ) -> Plan[StackState]:
        costs = stack.padded([member.C for member in stack.members])
        costs = costs * stack.padded(list(self.class_weights[numbers])).T
        stacks, statistics = self.stacks, self.statistics
        precise |= stack.width == 1 and self.goal.needs_float64(stack.loss)
        ascent = Ascent(
            stack=stack,
            goal=self.goal,
            class_costs=costs,
            square=statistics.typical_square,
            n_rows=stacks.schema.n_rows,
            is_mostly_flat=stacks.is_mostly_flat,
            n_lanes=n_lanes,
            patient=stacks.settings.patient,
            damping=self.damping if stacks.needs_damping(stack.members, statistics) else None,
            dtype=np.float64 if precise else np.float32,
        )
        weighted_square = statistics.row_weight * ascent.damped_squares(ascent.first_caps).max()
        start = StackState.new(stack, self.stacks.schema.n_features, _best_constant(stack, costs))
        if self.keeps_duals and ascent.suits(weighted_square):
            return ascent.solve(start, checkpoint)
        return ascent.first_epoch(start, weighted_square, checkpoint)

    def _descent(self, stack: Stack) -> Plan[Descent]:
        schema = self.stacks.schema
        reducer, sample = MomentsOf(schema.n_features), sample_of(schema.n_rows)
        moments = (yield Pass(reducer, "column statistics", sample)).pooled()
        means, variances = moments.means[0], moments.variances[0]
        centre = means if stack.fit_intercept else np.zeros_like(means)
        return Descent(stack, self.goal, centre, variances + (means - centre) ** 2)

    def _solutions(
        self, stack: Stack, state: StackState, numbers: list[int]
    ) -> dict[int, Solution]:
        """Their histories and log-likelihoods are in units of C times the loss."""
        theta = np.empty((len(numbers), len(state.w) + 1, 1), state.w.dtype)
        theta[:, 0, 0], theta[:, 1:, 0] = state.intercept[: len(theta)], state.w.T[: len(theta)]
        if self.support is not None and state.support is not None:
            self.support[:] |= state.support
        solutions, penalties = {}, dots(state.w, state.w) / 2
        for place, number in enumerate(numbers):
            history = state.history(place)
            loss = history[-1]["objective"] - penalties[place]
            solutions[number] = Solution(
                theta=theta[place],
                history=history,
                outcome="converged" if state.proved[place] else state.outcome,
                gap=min(1.0, history[-1]["gap"]),
                solver=state.method,
                class_weights=self.class_weights[number],
                statistics=self.statistics,
                inference=Inference(-float(loss), len(state.w) + stack.fit_intercept),
                support=None if state.support is None else self.support,
            )
        return solutions


def _has_dwarfing_columns(statistics: ColumnStatistics) -> bool:
    return statistics.typical_square > DISPARITY * statistics.usual_square()


def _better(stalled: Solution, again: Solution) -> Solution:
    """The second try began afresh, so if `max_iter` cut it short, the first may be the better."""
    both = again.after(stalled)
    if again.outcome == "converged" or not stalled.gap < again.gap:
        return both
    last = {**stalled.history[-1], "passes": both.history[-1]["passes"]}
    return replace(stalled, outcome=again.outcome, history=[*both.history[:-1], last])


def _best_constant(stack: Stack, costs: Array) -> Array:
    """The intercept that suits these costs of the two classes, if the weights are 0."""
    if not stack.fit_intercept:
        return np.zeros(stack.width)
    if isinstance(stack.loss, DualLogistic):
        return np.asarray(np.log(costs[1] / costs[0]))
    return ratio(costs[1] - costs[0], costs.sum(axis=0))
