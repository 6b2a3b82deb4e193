"""Penalised maximum likelihood for one problem: from its start to its standard errors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stream_clf.data.groups import room_for_groups
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Plan
from stream_clf.engine.row_orders import Sample
from stream_clf.engine.workers import active_client
from stream_clf.kernels.dual_losses import DualLogistic, DualProbit, DualSquaredHinge
from stream_clf.kernels.losses import Logistic, Loss, Probit, SquaredHinge
from stream_clf.kernels.rows import Array
from stream_clf.kernels.vectors import STACK
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.column_statistics import ColumnStatistics, column_statistics, sample_of
from stream_clf.solvers.likelihood import separation
from stream_clf.solvers.likelihood.choice import (
    MOST_FOR_HESSIAN,
    Choice,
    Shape,
    choose_solver,
    hessians_are_costly,
)
from stream_clf.solvers.likelihood.clustered import clustered_errors, group_bytes
from stream_clf.solvers.likelihood.inference import Inference, standard_errors
from stream_clf.solvers.problems import SURE_SCORE
from stream_clf.solvers.smooth.duality import PROVED
from stream_clf.solvers.smooth.lbfgs import Lbfgs
from stream_clf.solvers.smooth.newton import Newton, NewtonState
from stream_clf.solvers.smooth.objective import Objective, RowLoss
from stream_clf.solvers.smooth.rounds import Minimum, minimise_and_prove
from stream_clf.solvers.smooth.step import Step
from stream_clf.solvers.solution import Solution
from stream_clf.solvers.stacks.solve import Stacking
from stream_clf.solvers.stacks.state import Goal

_SAMPLE_ROWS_PER_PARAMETER = 800
_DUALS: dict[Any, Any] = {
    Logistic: DualLogistic(),
    Probit: DualProbit(),
    SquaredHinge: DualSquaredHinge(),
}


@dataclass(frozen=True, kw_only=True)
class Likelihood(Shape):
    """Minimises sum(weight * loss) + l2 |w|^2 / 2 + l1 |w|_1. No `loss` means softmax.

    The weights of the `left_out` columns stay 0. If the rows are `grouped`, standard errors are
    clustered. With `scales`, the L2 term is that of w * scales, which stacks cannot take.
    """

    loss: Loss | None
    fit_intercept: bool
    left_out: tuple[int, ...] = ()
    tol: float
    max_iter: int
    n_lanes: int | str = "auto"
    grouped: bool = False
    scales: Array | None = None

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

    def stacking(self) -> Stacking | None:
        """Stacks take an L2 penalty, where Hessians are too large, or too many to repay their cost.

        For probit, for "lbfgs" and for one problem on a cluster they only give a start. Gradient
        passes spread over the workers, and epochs do not.
        """
        if self.loss is None or self.l1 or not self.l2 or self.solver == "irls":
            return None
        solvable = not (isinstance(self.loss, Probit) or self.left_out)
        is_svm = isinstance(self.loss, SquaredHinge)  # which has no standard errors to lose
        many = solvable and (self.copies > STACK or is_svm) and hessians_are_costly(self)
        wide = is_svm and self.n_features > MOST_FOR_HESSIAN // 2
        if choose_solver(self).preconditioner != "diagonal" and not (many or wide):
            return None
        lone_on_cluster = self.copies == 1 and active_client() is not None
        ascends = solvable and self.solver == "auto" and not lone_on_cluster
        goal = Goal(self.tol, max(self.tol, PROVED), self.max_iter)
        return Stacking(
            loss=_DUALS[type(self.loss)],
            goal=goal,
            fit_intercept=self.fit_intercept,
            n_lanes=self.n_lanes,
            ascends=ascends,
            descends=solvable,
            # Wide rows are nearly separable, so few have dual values, and those are soon found.
            patient=wide,
        )

    def adopt(self, solution: Solution) -> Solution:
        """Stacks record C times the objective, and the gap as a share of it."""
        history = [
            {**entry, "objective": value, "gap": entry["gap"] * value}
            for entry in solution.history
            for value in [self.l2 * entry["objective"]]
        ]
        likelihood = self.l2 * solution.inference.log_likelihood
        inference = replace(solution.inference, log_likelihood=likelihood)
        return replace(solution, history=history, inference=inference)

    def solve(self, start: Array | None, checkpoint: Checkpoint, spent: int = 0) -> Plan[Solution]:
        """`start` is an earlier `theta` to begin from, which took `spent` iterations."""
        choice = choose_solver(self)
        sample = self._sample(choice)
        statistics = yield from column_statistics(self.n_features, max(self.n_scores, 2), sample)
        if self.fit_intercept and self.n_scores == 1 and not statistics.class_rows.all():
            score = 1.0 if isinstance(self.loss, SquaredHinge) else SURE_SCORE
            return Solution.constant(score, choice.solver, statistics.class_weights, statistics)
        l2 = np.append(0.0, np.full(self.n_features, self.l2))
        if self.scales is not None:
            l2[1:] *= self.scales**2
        free = np.append(self.fit_intercept, np.ones(self.n_features, bool))
        free[1:][list(self.left_out)] = False
        objective = Objective(
            RowLoss(self.loss), l2, self.l1, free, row_weight=statistics.row_weight
        )
        centre = statistics.mean() if self.fit_intercept else np.zeros(self.n_features)
        rest = replace(self, max_iter=max(self.max_iter - spent, 0))
        fit = _Fit(rest, choice, objective, statistics, centre, sample)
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

    def run(self, theta: Array | None, checkpoint: Checkpoint) -> Plan[Solution]:
        choice, newton, guide, warm = self.choice, self._newton(), None, theta is not None
        if theta is None:
            theta = np.zeros((self.problem.n_features + 1, self.problem.n_scores))
            if choice.solver == "irls" and self.sample and not choice.cheap_hessian:
                theta, guide = yield from self._sample_start(theta, checkpoint / "sample")
        if choice.solver == "irls":
            state = yield from newton.minimise(theta, checkpoint / "newton", guide)
            minimum = Minimum(state.point, state.history, state.outcome, state.gap, state)
        else:
            if not choice.cheap_hessian:
                newton = replace(newton, columns=np.arange(0))
            minimum = yield from minimise_and_prove(self._lbfgs(warm), newton, theta, checkpoint)
        solution = self._solution(minimum)
        is_likelihood = isinstance(self.problem.loss, Logistic | Probit | None)
        if minimum.newton is None or self.problem.l1 or not is_likelihood:
            return solution
        return (yield from self._with_inference(solution, minimum.newton))

    def _newton(self) -> Newton:
        problem, cheap = self.problem, self.choice.cheap_hessian
        columns = np.arange(problem.n_features)
        return Newton(self.objective, columns, self.centre, problem.tol, problem.max_iter, cheap)

    def _lbfgs(self, warm: bool) -> Lbfgs:
        problem, choice, block_rows = self.problem, self.choice, None
        if choice.preconditioner == "blocks":
            # Enough rows to fix a block, and more while they cost no more than a few gradients.
            rows = max(4 * problem.n_features, 5 * problem.n_rows / problem.n_features, 2000)
            block_rows = rows if rows < problem.n_rows else np.inf
        return Lbfgs(
            objective=self.objective,
            tol=problem.tol,
            max_iter=problem.max_iter,
            memory=choice.remembered_steps,
            block_rows=block_rows,
            statistics=self.statistics,
            most_columns=choice.most_columns,
            warm=warm,
        )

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

    def _solution(self, minimum: Minimum) -> Solution:
        point, problem = minimum.point, self.problem
        count = self.objective.free.sum() * max(problem.n_scores - 1, 1)
        if problem.l1:
            count = np.count_nonzero(point.theta)
        return Solution(
            theta=point.theta,
            history=minimum.history,
            outcome=minimum.outcome,
            gap=min(minimum.gap / point.value, 1.0) if point.value else 0.0,
            solver=self.choice.solver,
            class_weights=self.statistics.class_weights,
            statistics=self.statistics,
            inference=Inference(-point.loss, int(count)),
        )

    def _with_inference(self, estimate: Solution, state: NewtonState) -> Plan[Solution]:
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
