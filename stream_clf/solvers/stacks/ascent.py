"""Shuffled epochs of dual coordinate ascent for a stack, in lanes.

Shrinking skips rows far from an SVM's margin for some epochs. The proof reads all rows, at a mean
of the last epoch's models, which is nearer the optimum than the last of them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.config import active_client
from stream_clf.engine.lanes import Lanes
from stream_clf.engine.plan import Plan, immediately
from stream_clf.engine.row_orders import Shuffled
from stream_clf.kernels.addresses import aligned_copy
from stream_clf.kernels.dual import GAP, INTERCEPT, LOSS, MOVE, N_SUMS, ascend
from stream_clf.kernels.dual_losses import DualHinge, DualLogistic, most_curvature
from stream_clf.kernels.products import dots, for_kernel
from stream_clf.kernels.rows import Array
from stream_clf.kernels.scattered import Scattered
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.stacks.damping import STIFFNESS, Damping
from stream_clf.solvers.stacks.stack import Stack
from stream_clf.solvers.stacks.state import Goal, StackState
from stream_clf.solvers.thresholds import MOST_ITERATIONS, PATIENCE
from stream_clf.stats.covariance import EPSILON

_SLOWING = 1.5  # an epoch may shrink the gap by this much less than the one before
_SAME_DIGITS = 0.95  # a gap with this share of the digits of the least is no worse
_MOST_EPOCHS = 25  # that may still be needed; L-BFGS seldom takes as many passes


@dataclass(frozen=True)
class Duals:
    """What an epoch goes on from.

    `sums` are those of the dual values, by class. `caps` and `centres` serve any `Damping`.
    """

    shares: Array
    skips: Array
    sums: Array
    w: Array
    intercept: Array
    caps: Array
    centres: Array | None
    proof_is_due: bool = False


@dataclass(frozen=True, kw_only=True)
class Ascent:
    """Ends as "stalled" where another method would do better.

    Attributes
    ----------
    class_costs
        The total cost of the negative rows (row 0) and of the positive ones, in each place.
    square
        A typical |x|^2.
    is_mostly_flat
        Most rows end without curvature.
    patient
        It stalls only when its gap no longer falls, and so mixes the rows more thoroughly.
    dtype
        Of the weights at first. Damping may call for float64 later.
    """

    stack: Stack
    goal: Goal
    class_costs: Array
    square: float
    n_rows: int
    is_mostly_flat: bool
    n_lanes: int | str
    patient: bool
    damping: Damping | None
    dtype: type

    def suits(self, square: float) -> bool:
        """Whether it should reach the goal in time, if this is a typical weight |x|^2.

        A row's curvature is about C |x|^2 / 4 times the penalty's, and an epoch takes a share of
        1 / (1 + that) off its error, whose square the gap is.
        """
        curvature = self.stack.costs.max() * square * most_curvature(self.stack.loss)
        epochs = (1 + curvature) * self._log_gain(1.0) / 2
        return self.is_mostly_flat or bool(epochs <= self._most_epochs)

    @property
    def _most_epochs(self) -> int:
        """That may still be needed. L-BFGS is slow on a flat loss, and in a stack."""
        return MOST_ITERATIONS if self.is_mostly_flat or self.stack.width > 1 else _MOST_EPOCHS

    def solve(self, start: StackState, checkpoint: Checkpoint) -> Plan[StackState]:
        return checkpoint.iterate(immediately(start), self._advance)

    def first_epoch(
        self, start: StackState, square: float, checkpoint: Checkpoint
    ) -> Plan[StackState]:
        """A start for another method. All shares are 0 before it, so none need be kept.

        C is lowered until a row's step moves its score by about its share, or the start would fit
        the last rows and forget the others.
        """
        most = 1 / max(square, 1e-300)
        members = [replace(member, C=min(member.C, most)) for member in self.stack.members]
        gentle = replace(self, stack=replace(self.stack, members=members))
        factors = self.stack.padded([own.C / min(own.C, most) for own in self.stack.members])

        def advance(state: StackState) -> Plan[StackState]:
            if not state.passes:  # or it resumes an ascent that had more memory, a better start
                state = yield from gentle.run_epoch(state, self._zero_duals(state, n_rows=0))
                state = replace(state, objectives=state.objectives * factors)
            return replace(state, outcome="stalled", solver_state=None)

        return checkpoint.iterate(immediately(start), advance)

    def _advance(self, state: StackState) -> Plan[StackState]:
        duals = state.solver_state or self._zero_duals(state, self.n_rows)
        state = yield from (self._prove if duals.proof_is_due else self.run_epoch)(state, duals)
        if state.outcome is None:
            return state
        final = state.proved | (state.outcome != "stalled")
        support = state.solver_state.shares @ final.astype(np.float32) > 0
        return replace(state, solver_state=None, support=support)

    def _zero_duals(self, state: StackState, n_rows: int) -> Duals:
        stack = self.stack
        shares = stack.zeros(n_rows, np.float64 if stack.width == 1 else np.float32)
        w = stack.zeros(len(state.w), self.dtype)
        skips, centres = np.zeros(n_rows, np.uint8), w.copy() if self.damping else None
        return Duals(shares, skips, stack.zeros(2), w, state.intercept, self.first_caps, centres)

    @property
    def first_caps(self) -> Array:
        """At the start, the rows' curvatures add up to about that of the rarer class."""
        rarer = np.where(self.class_costs > 0, self.class_costs, np.inf).min(axis=0)
        least = self.damping.least_first_cap if self.damping else 0.0
        return np.asarray(np.maximum(STIFFNESS / (most_curvature(self.stack.loss) * rarer), least))

    def damped_squares(self, caps: Array) -> Array:
        """A typical |x|^2, as the steps of each place see it."""
        damped = self.damping.row_squares(caps) if self.damping else np.inf
        return np.asarray(np.minimum(damped, self.square))

    def _find_rho(self, caps: Array) -> Array:
        """The penalty parameter of the augmented Lagrangian for sum a y = 0.

        With it the intercept steps like a column with a tenth of a typical |x|^2. At a small C the
        dual values are too small to move it that way. It then steps more, by the cost of the rows
        that pull at it: for the logistic loss, about that of the rarer class.
        """
        stack, costs = self.stack, self.class_costs
        if not stack.fit_intercept:
            return np.zeros(stack.width)
        pulling = costs.min(axis=0) if isinstance(stack.loss, DualLogistic) else costs.sum(axis=0)
        return np.asarray(np.maximum(0.1 * self.damped_squares(caps), 10 / pulling))

    def run_epoch(self, state: StackState, duals: Duals) -> Plan[StackState]:
        number, damping = len(state.gaps), self.damping
        if damping and damping.drift(duals.caps, len(duals.shares)) > self.goal.allowed:
            duals = replace(duals, w=aligned_copy(duals.w, np.float64))
        reciprocals = damping.reciprocals if damping else None
        rho, in_place = self._find_rho(duals.caps), active_client() is None
        learner = _Ascending(self.stack, reciprocals, rho, duals, in_place)
        # Near-duplicates in a fixed order slow an SVM. Once it skips rows, runs gain it nothing.
        scrambled = self.patient and number > 0
        n_active = self.n_rows - int(np.count_nonzero(duals.skips))
        lanes = Lanes.for_active_rows(self.n_lanes, self.n_rows, n_active, duals.w.size)
        order = Shuffled(0, number, scrambled=scrambled)
        epoch = yield from lanes.epoch(learner, "dual epoch", order, self.n_rows)
        return self._after_epoch(state, duals, epoch)

    @np.errstate(all="ignore")  # what overflows float32 goes on in float64
    def _after_epoch(self, state: StackState, duals: Duals, epoch: "_Epoch") -> StackState:
        goal, number = self.goal, len(state.gaps)
        totals = np.sum(epoch.sums, axis=0)
        sums, penalty = duals.sums + totals[:2], dots(epoch.w, epoch.w) / 2
        primal = totals[LOSS] + penalty
        if isinstance(self.stack.loss, DualHinge):  # skipped rows have a loss too
            primal = np.abs(sums.sum(axis=0) - penalty) + totals[GAP]
        w, caps, centres, lag = epoch.w, duals.caps, None, np.zeros_like(primal)
        if self.damping and duals.centres is not None:
            centres, progress = w, (totals[MOVE], totals[GAP], number)
            w, caps, lag = self.damping.recentre(w, duals.centres, caps, *progress)
        gap = (totals[GAP] + lag) / np.maximum(primal, 1e-300)
        # The multiplier step of the augmented Lagrangian.
        intercept = epoch.intercept + self._find_rho(caps) * (sums[1] - sums[0])
        # Rows were measured before their steps, so the true gap is lower by about an epoch's gain.
        rate = gap / (np.maximum(state.gaps[-1], 1e-300) if number else 1.0)
        near = gap * np.minimum(rate, 1.0) <= goal.tol
        near &= gap * np.minimum(_SLOWING * rate, 1.0) <= goal.allowed  # or the proof is wasted
        mean_intercept = epoch.mean_intercept.astype(w.dtype).astype(float)  # as it is kept
        state = replace(state.recorded(primal, gap), w=epoch.mean, intercept=mean_intercept)
        is_due = bool(near.all() or number + 1 >= goal.max_iter or self._is_slow(state, near))
        duals = Duals(epoch.shares, epoch.skips, sums, w, intercept, caps, centres, is_due)
        return replace(state, solver_state=duals, near=near)

    def _prove(self, state: StackState, duals: Duals) -> Plan[StackState]:
        model = state.w, state.intercept
        found = yield from self.stack.measure(*model, duals.shares, duals.sums, "duality gap")
        state = self.goal.judged(state, found)
        if state.outcome is None and self._is_slow(state, state.proved):
            return replace(state, outcome="stalled")
        # A skipped row may have misled the estimate.
        skips = np.zeros_like(duals.skips) if state.near.all() else duals.skips
        return replace(state, solver_state=replace(duals, skips=skips, proof_is_due=False))

    def _is_slow(self, state: StackState, done: Array) -> bool:
        """Whether to hand over: to L-BFGS, or for the hinge to float64."""
        # Early objectives are too high, and would flatter their gaps.
        gaps = (state.gaps * state.objectives / state.objectives[-1])[:, ~done]
        is_precise = self.stack.width == 1 and self.dtype is np.float64
        if not gaps.size or (is_precise and isinstance(self.stack.loss, DualHinge)):
            return False
        if not np.isfinite(gaps[-1]).all():
            return True
        if self.patient:  # the gap may fall in fits and starts, or creep at the level of rounding
            least = gaps.min(axis=0)
            as_good = np.maximum(least, least.clip(0) ** _SAME_DIGITS)
            return bool((len(gaps) > 2 * ((gaps <= as_good).argmax(axis=0) + PATIENCE)).all())
        half = len(gaps) // 2
        if half < self._most_epochs // PATIENCE:  # too few to show the gap's rate
            return False
        earlier, now = gaps[:-half].min(axis=0).max(), gaps[-half:].min(axis=0).max()
        return bool(half * self._log_gain(now) > self._most_epochs * np.log(earlier / now))

    def _log_gain(self, gap: float) -> float:
        """What is left to do. Close to the goal it counts as 1, so that a standstill shows."""
        return max(math.log(max(gap, 1e-300) / max(self.goal.tol, EPSILON)), 1.0)


@dataclass
class _Lane:
    w: Array
    sums: Array


@dataclass
class _Epoch:
    """In the means of the models, round k has weight k. `sums` has those of each lane."""

    shares: Array
    skips: Array
    w: Array
    intercept: Array
    mean: Array
    mean_intercept: Array
    sums: list[Array]
    rounds: int = 0


@dataclass(frozen=True)
class _Ascending:
    """The shares and weights change `in_place`, unless a cluster might run the epoch again."""

    stack: Stack
    reciprocals: Array | None
    rho: Array
    duals: Duals
    in_place: bool

    def start(self) -> _Epoch:
        duals = self.duals
        shares, w = duals.shares, duals.w
        if not self.in_place:
            shares, w = aligned_copy(shares), aligned_copy(w)
        model = w, duals.intercept
        return _Epoch(shares, duals.skips.copy(), *model, *model, [])

    def fork(self, summary: _Epoch, n_lanes: int) -> list[_Lane]:
        if summary.rounds == 1:  # so far the mean is the model itself
            summary.mean = aligned_copy(summary.w)
        # Spare rows keep the sums of different lanes on different cache lines.
        summary.sums = summary.sums or [self.stack.zeros(2 * N_SUMS) for _ in range(n_lanes)]
        for sums in summary.sums:
            sums[INTERCEPT] = summary.intercept
        models = [summary.w, *(aligned_copy(summary.w) for _ in range(n_lanes - 1))]
        return list(map(_Lane, models, summary.sums))

    def learner_of(self, summary: _Epoch, chunk: Chunk) -> Callable[[_Lane, range], None]:
        stack, ids, shares, skips = self.stack, chunk.ids, summary.shares, summary.skips
        if not len(shares):
            ids, skips = np.arange(len(ids)), np.zeros(len(ids), np.uint8)
            shares = stack.zeros(len(ids), shares.dtype.type)
        signs, costs, shares = for_kernel(stack.signs(chunk), stack.costs, shares)
        caps, rho = for_kernel(self.duals.caps[None], self.rho[None])
        table, weights = Scattered.of(chunk.rows).table, chunk.row_weights

        def learn(lane: _Lane, part: range) -> None:
            rows = table, (part.start, part.stop, part.step), ids, signs, weights
            w, sums = for_kernel(lane.w, lane.sums)
            scratch, n_lanes = np.empty((2, len(part)), np.uint32), len(summary.sums)
            model = w, self.reciprocals, caps, rho
            ascend(stack.loss, *rows, costs, shares, skips, *model, n_lanes, sums, scratch)

        return learn

    def join(self, summary: _Epoch, lanes: list[_Lane]) -> _Epoch:
        summary.w, summary.sums = lanes[0].w, [lane.sums for lane in lanes]
        if len(lanes) > 1:
            for lane in lanes[1:]:
                summary.w += lane.w
            summary.w *= 1 / len(lanes)
        summary.intercept = np.mean([sums[INTERCEPT] for sums in summary.sums], axis=0)
        summary.rounds += 1
        share = 2 / (summary.rounds + 1)
        summary.mean_intercept = (1 - share) * summary.mean_intercept + share * summary.intercept
        if summary.rounds == 1:
            summary.mean = summary.w
        else:  # in place
            summary.mean -= summary.w
            summary.mean *= 1 - share
            summary.mean += summary.w
        return summary
