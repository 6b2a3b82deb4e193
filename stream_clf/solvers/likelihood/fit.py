"""Penalised maximum likelihood for one problem: from its start to its standard errors."""

from dataclasses import dataclass, replace

import numpy as np

from stream_clf.data.groups import room_for_groups
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Plan
from stream_clf.engine.row_orders import Sample
from stream_clf.kernels.losses import Logistic, Loss
from stream_clf.kernels.online import Rule
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.column_statistics import ColumnStatistics, column_statistics, sample_of
from stream_clf.solvers.dual.ascent import Ascent
from stream_clf.solvers.dual.certificate import DualProblem
from stream_clf.solvers.dual.logistic import ascend_while_quick, suits_ascent
from stream_clf.solvers.likelihood import separation
from stream_clf.solvers.likelihood.choice import Choice, choose_solver
from stream_clf.solvers.likelihood.clustered import clustered_errors, group_bytes
from stream_clf.solvers.likelihood.inference import Inference, standard_errors
from stream_clf.solvers.online.epochs import Epochs, Online
from stream_clf.solvers.online.learner import Learner
from stream_clf.solvers.outcome import History, Outcome, later
from stream_clf.solvers.problems import SURE_SCORE, Problems
from stream_clf.solvers.smooth.duality import PROVED
from stream_clf.solvers.smooth.lbfgs import Lbfgs
from stream_clf.solvers.smooth.newton import Newton, NewtonState
from stream_clf.solvers.smooth.objective import Objective, RowLoss
from stream_clf.solvers.smooth.rounds import Solution, lbfgs_rounds
from stream_clf.solvers.smooth.step import Step

_SAMPLE_ROWS_PER_PARAMETER = 800
_LEAST_SHARDED_ROWS = 200_000  # then the mean of two half epochs is as good a start as one whole


@dataclass(frozen=True)
class Estimate:
    """`theta` has a column per score: the intercept, then the weights, in the columns' units.

    `gap` is the proved distance from the minimum, as a share of the objective: at worst 1.
    """

    theta: Array
    history: History
    outcome: Outcome | None
    inference: Inference
    statistics: ColumnStatistics
    solver: str
    gap: float


@dataclass(frozen=True)
class Likelihood:
    """Minimises sum(weight * loss) + l2 |w|^2 / 2 + l1 |w|_1. No `loss` means softmax.

    The weights of the `left_out` columns stay 0. `copies` problems like this one are solved at
    once, and share the memory. If the rows are `grouped`, standard errors are clustered.
    """

    loss: Loss | None
    n_rows: int
    n_features: int
    n_scores: int
    l2: float
    l1: float
    fit_intercept: bool
    left_out: tuple[int, ...]
    solver: str
    tol: float
    max_iter: int
    copies: int = 1
    n_lanes: int | str = "auto"
    grouped: bool = False

    @property
    def size(self) -> int:
        """The number of parameters."""
        return (self.n_features + 1) * self.n_scores

    @property
    def unpenalised(self) -> bool:
        return self.l1 == self.l2 == 0

    @property
    def group_room(self) -> int:
        """The bytes that a task may take for the gradients of groups."""
        if not self.grouped or self.l1:
            return 0
        return room_for_groups(self.n_rows, group_bytes(self.size), self.copies)

    def footprint(self) -> Footprint:
        """The memory of one of the `copies`."""
        footprint = choose_solver(self).footprint
        return replace(footprint, task=max(footprint.task, self.group_room))

    def solve(self, start: Array | None, checkpoint: Checkpoint) -> Plan[Estimate]:
        """`start` is an earlier `theta` to begin from."""
        choice = choose_solver(self)
        sample = self._sample(choice)
        statistics = yield from column_statistics(self.n_features, max(self.n_scores, 2), sample)
        if self.fit_intercept and self.n_scores == 1 and not statistics.class_rows.all():
            theta = np.zeros((self.n_features + 1, 1))
            theta[0] = SURE_SCORE if statistics.class_rows[1] else -SURE_SCORE
            inference = Inference(0.0, 1)
            return Estimate(theta, [], "converged", inference, statistics, choice.solver, 0.0)
        l2 = np.append(0.0, np.full(self.n_features, self.l2))
        free = np.append(self.fit_intercept, np.ones(self.n_features, bool))
        free[1:][list(self.left_out)] = False
        objective = Objective(
            RowLoss(self.loss), l2, self.l1, free, row_weight=statistics.row_weight
        )
        centre = statistics.mean() if self.fit_intercept else np.zeros(self.n_features)
        fit = _Fit(self, choice, objective, statistics, centre, sample)
        if start is None and choice.tries_dual and suits_ascent(1 / self.l2, statistics):
            return (yield from fit.run_dual(checkpoint))
        return (yield from fit.run(None if start is None else start * free[:, None], checkpoint))

    def _sample(self, choice: Choice) -> Sample | None:
        wanted = _SAMPLE_ROWS_PER_PARAMETER * self.size if choice.solver == "irls" else 0
        wanted = min(wanted, max(self.n_rows // 8, 40 * self.size))
        return sample_of(self.n_rows, wanted)


@dataclass(frozen=True)
class _Fit:
    """The steps from a start to an estimate, once the column statistics are known."""

    problem: Likelihood
    choice: Choice
    objective: Objective
    statistics: ColumnStatistics
    centre: Array
    sample: Sample | None

    def run(self, theta: Array | None, checkpoint: Checkpoint) -> Plan[Estimate]:
        choice, newton, guide = self.choice, self._newton(), None
        if theta is None:
            theta = np.zeros((self.problem.n_features + 1, self.problem.n_scores))
            if choice.start == "online":
                theta = yield from self._online_start(checkpoint / "online")
            elif choice.start == "sample" and self.sample:
                theta, guide = yield from self._sample_start(theta, checkpoint / "sample")
        if choice.solver == "irls":
            state = yield from newton.minimise(theta, checkpoint / "newton", guide)
            solution = Solution(state.point, state.history, state.outcome, state.gap, state)
        else:
            if not choice.cheap_hessian:
                newton = replace(newton, columns=np.arange(0))
            solution = yield from lbfgs_rounds(self._lbfgs(), newton, theta, checkpoint)
        estimate = self._estimate(solution)
        if solution.newton is None or self.problem.l1:
            return estimate
        return (yield from self._with_inference(estimate, solution.newton))

    def run_dual(self, checkpoint: Checkpoint) -> Plan[Estimate]:
        """Dual ascent, and if that turns out slow, L-BFGS from its result."""
        problem, origin = self.problem, np.zeros(self.problem.n_features)
        settings = problem.fit_intercept, problem.tol, problem.max_iter
        dual = DualProblem(1 / problem.l2, False, origin, *settings, Logistic())
        ascent = Ascent(dual, self.statistics, problem.n_lanes, PROVED)
        state = yield from ascend_while_quick(ascent, problem.n_rows, checkpoint / "dual")
        theta = np.append(state.intercept, state.w)[:, None]
        history = [_in_units_of_loss(entry, problem.l2) for entry in state.history]
        if state.outcome == "stalled":
            rest = replace(self, problem=replace(problem, max_iter=problem.max_iter - len(history)))
            passes = state.passes
            del state  # its dual values make room for L-BFGS
            found = yield from rest.run(theta, checkpoint)
            return replace(found, history=history + later(found.history, passes))
        loss = history[-1]["objective"] - problem.l2 * float(state.w @ state.w) / 2
        inference = Inference(-loss, int(self.objective.free.sum()))
        gap = min(state.gap, 1.0)
        return Estimate(
            theta, history, state.outcome, inference, self.statistics, "dual-ascent", gap
        )

    def _newton(self) -> Newton:
        problem, cheap = self.problem, self.choice.cheap_hessian
        columns = np.arange(problem.n_features)
        return Newton(self.objective, columns, self.centre, problem.tol, problem.max_iter, cheap)

    def _lbfgs(self) -> Lbfgs:
        problem, choice, block_rows = self.problem, self.choice, None
        if choice.preconditioner == "blocks":
            # Enough rows to fix a block, and more while they cost no more than a few gradients.
            rows = max(4 * problem.n_features, 5 * problem.n_rows / problem.n_features, 2000)
            block_rows = rows if rows < problem.n_rows else np.inf
        settings = problem.tol, problem.max_iter, choice.memory, block_rows, self.statistics
        return Lbfgs(self.objective, *settings, choice.most_columns, choice.start == "online")

    def _online_start(self, checkpoint: Checkpoint) -> Plan[Array]:
        """The result of one shuffled epoch of averaged SGD."""
        problem = self.problem
        assert problem.loss is not None
        alpha = problem.l2 / (self.statistics.total_weight or 1.0)
        rule = Rule(alpha, 0.0, problem.fit_intercept, True, np.inf)
        shards = 2 if problem.n_rows >= _LEAST_SHARDED_ROWS else 1
        online = Online(problem.loss, rule, Problems(2), True, shards, max_iter=1, tol=None)
        untrained = Epochs(Learner.new(problem.n_features, 1, True), 0, [])
        epochs = yield from online.run(untrained, checkpoint)
        weights, intercept = epochs.learner.parameters()
        theta: Array = np.vstack([intercept, weights]) * self.objective.free[:, None]
        return theta

    def _sample_start(self, zero: Array, checkpoint: Checkpoint) -> Plan[tuple[Array, Step]]:
        """The optimum and the Hessian of a sample that is spread over all rows."""
        assert self.sample is not None
        # A weak prior on what each column can do to a score. Without it, a level or a class that
        # is rare in the sample would run off to infinity.
        max_abs = np.append(1.0, self.statistics.max_abs(self.centre))
        prior = 0.02 * self.sample.stride * self.statistics.row_weight * max_abs**2
        prior[0] = 0.0
        sampled = replace(self.objective, l2=self.objective.l2 + prior, sample=self.sample)
        newton = replace(self._newton(), objective=sampled, tol=1e-3, max_iter=30, proves=False)
        state = yield from newton.minimise(zero, checkpoint)
        return state.point.theta, state.step

    def _estimate(self, solution: Solution) -> Estimate:
        point, problem = solution.point, self.problem
        count = self.objective.free.sum() * max(problem.n_scores - 1, 1)
        return Estimate(
            point.theta,
            solution.history,
            solution.outcome,
            Inference(-point.loss, int(np.count_nonzero(point.theta) if problem.l1 else count)),
            self.statistics,
            self.choice.solver,
            min(solution.gap / point.value, 1.0) if point.value else 0.0,
        )

    def _with_inference(self, estimate: Estimate, state: NewtonState) -> Plan[Estimate]:
        theta, class_rows = estimate.theta, self.statistics.class_rows
        (aliased, separated), outcome = np.zeros((2, *theta.shape), bool), estimate.outcome
        if self.problem.unpenalised:
            theta, aliased, separated, outcome = yield from separation.diagnose(
                self.objective, state
            )
        count = estimate.inference.n_parameters - int(aliased.sum())
        if self.problem.grouped:
            row_loss, room = RowLoss(self.problem.loss, state.precise), self.problem.group_room
            errors, n_groups = yield from clustered_errors(row_loss, state, count, room)
        else:
            errors = standard_errors(state.step.factor, state.step.hessian.centre, theta.shape[1])
            n_groups = None
        if theta.shape[1] > 1:  # nothing is known of a class without rows, nor against it
            errors[:, (class_rows == 0) | (class_rows[0] == 0)] = np.nan
        inference = Inference(-state.point.loss, count, errors, aliased, separated, n_groups)
        return replace(estimate, theta=theta, inference=inference, outcome=outcome)


def _in_units_of_loss(entry: dict[str, float], l2: float) -> dict[str, float]:
    """Dual ascent records C times the objective, and the gap as a share of it."""
    objective = l2 * entry["objective"]
    return {**entry, "objective": objective, "gap": entry["gap"] * objective}
