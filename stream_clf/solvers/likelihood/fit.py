"""Penalised maximum likelihood for one problem: from its start to its standard errors."""

from dataclasses import dataclass, replace

import numpy as np

from stream_clf.data.groups import room_for_groups
from stream_clf.engine.budget import Footprint
from stream_clf.engine.config import active_client
from stream_clf.engine.plan import Plan
from stream_clf.engine.row_orders import Sample
from stream_clf.kernels.dual_losses import dual_of
from stream_clf.kernels.losses import Loss, Probit, SquaredHinge
from stream_clf.kernels.rows import Array
from stream_clf.kernels.vectors import STACK
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.column_statistics import ColumnStatistics, column_statistics
from stream_clf.solvers.likelihood import separation
from stream_clf.solvers.likelihood.choice import (
    Shape,
    choose_solver,
    count_block_rows,
    hessians_are_costly,
)
from stream_clf.solvers.likelihood.inference import clustered_errors, group_bytes, standard_errors
from stream_clf.solvers.outcome import Inference
from stream_clf.solvers.problems import SURE_SCORE
from stream_clf.solvers.smooth.duality import PROVED
from stream_clf.solvers.smooth.exact_columns import ExactColumns
from stream_clf.solvers.smooth.lbfgs import Lbfgs
from stream_clf.solvers.smooth.newton import Newton, NewtonState
from stream_clf.solvers.smooth.objective import Objective, RowLoss
from stream_clf.solvers.smooth.rounds import Minimum, Rounds
from stream_clf.solvers.solution import Solution
from stream_clf.solvers.stacks.solve import StackSettings
from stream_clf.solvers.stacks.state import Goal
from stream_clf.solvers.thresholds import MOST_NARROW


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

    def stack_settings(self) -> StackSettings | None:
        """Stacks take an L2 penalty, where Hessians are too large, or too many to repay their cost.

        They only give a start for probit, for "lbfgs", for one problem on a cluster (gradient
        passes spread over the workers, and epochs do not), and for L1, as if it were L2.
        """
        if self.loss is None or self.unpenalised or self.solver == "irls":
            return None
        solvable = not (isinstance(self.loss, Probit) or self.left_out or self.l1)
        is_svm = isinstance(self.loss, SquaredHinge)  # which has no standard errors to lose
        many = solvable and (self.copies > STACK or is_svm) and hessians_are_costly(self)
        wide = is_svm and self.n_features > MOST_NARROW
        if choose_solver(self).preconditioner != "diagonal" and not (many or wide):
            return None
        lone_on_cluster = self.copies == 1 and active_client() is not None
        ascends = solvable and self.solver == "auto" and not lone_on_cluster
        goal = Goal(self.tol, max(self.tol, PROVED), self.max_iter)
        return StackSettings(
            loss=dual_of(self.loss),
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
        inverse_c = self.l1 + self.l2
        history = [
            {**entry, "objective": value, "gap": entry["gap"] * value}
            for entry in solution.history
            for value in [inverse_c * entry["objective"]]
        ]
        likelihood = inverse_c * solution.inference.log_likelihood
        inference = replace(solution.inference, log_likelihood=likelihood)
        return replace(solution, history=history, inference=inference)

    def solve(self, start: Array | None, checkpoint: Checkpoint, spent: int = 0) -> Plan[Solution]:
        """`start` is an earlier `theta` to begin from, which took `spent` iterations."""
        choice, n_classes = choose_solver(self), max(self.n_scores, 2)
        statistics = yield from column_statistics(self.n_features, n_classes, choice.sample)
        if self.fit_intercept and self.n_scores == 1 and not statistics.class_rows.all():
            score = 1.0 if isinstance(self.loss, SquaredHinge) else SURE_SCORE
            return Solution.constant(score, choice.solver, statistics.class_weights, statistics)
        rest = replace(self, max_iter=max(self.max_iter - spent, 0))
        minimum = yield from rest.minimise(statistics, start, checkpoint)
        point, objective = minimum.point, self.newton(statistics).objective
        n_free = objective.free.sum() * max(self.n_scores - 1, 1)
        count = int(np.count_nonzero(point.theta) if self.l1 else n_free)
        solution = Solution(
            theta=point.theta,
            history=minimum.history,
            outcome=minimum.outcome,
            gap=min(minimum.gap / point.value, 1.0) if point.value else 0.0,
            solver=choice.solver,
            class_weights=statistics.class_weights,
            statistics=statistics,
            inference=Inference(-point.loss, count),
        )
        if minimum.newton is None or self.l1 or isinstance(self.loss, SquaredHinge):
            return solution
        return (yield from self._add_inference(solution, objective, minimum.newton))

    def newton(self, statistics: ColumnStatistics) -> Newton:
        """Newton's method on all columns."""
        l2 = np.append(0.0, np.full(self.n_features, self.l2))
        if self.scales is not None:
            l2[1:] *= self.scales**2
        free = np.append(self.fit_intercept, np.ones(self.n_features, bool))
        free[1:][list(self.left_out)] = False
        objective = Objective(
            RowLoss(self.loss), l2, self.l1, free, row_weight=statistics.row_weight
        )
        centre = statistics.mean() if self.fit_intercept else np.zeros(self.n_features)
        return Newton(objective, np.arange(self.n_features), centre, self.tol, self.max_iter)

    def minimise(
        self, statistics: ColumnStatistics, start: Array | None, checkpoint: Checkpoint
    ) -> Plan[Minimum]:
        choice, guide = choose_solver(self), None
        newton = replace(self.newton(statistics), cheap=choice.cheap_hessian)
        zero = np.zeros((self.n_features + 1, self.n_scores))
        theta = zero if start is None else start * newton.objective.free[:, None]
        lbfgs = Lbfgs(
            objective=replace(newton.objective, centre=newton.centre),
            tol=self.tol,
            max_iter=self.max_iter,
            memory=choice.remembered_steps,
            block_rows=count_block_rows(self) if choice.preconditioner == "blocks" else None,
            statistics=statistics,
        )
        if choice.solver == "lbfgs":
            exact = ExactColumns(newton.objective, self.tol, choice.most_columns)
            rounds = Rounds(lbfgs, newton, exact, self.max_iter)
            return (yield from rounds.minimise(theta, checkpoint))
        if start is None and isinstance(choice.sample, Sample) and not newton.cheap:
            rough = _on_sample(newton, choice.sample, statistics)
            state = yield from rough.minimise(zero, checkpoint / "sample")
            theta, guide = state.point.theta, state.step
        elif start is None and choice.start_iterations:
            brief = replace(lbfgs, max_iter=choice.start_iterations)
            descended = yield from brief.minimise(zero, checkpoint / "start")
            theta = brief.objective.own_units(descended.point.theta)
        state = yield from newton.minimise(theta, checkpoint / "newton", guide)
        return Minimum(state.point, state.history, state.outcome, state.gap, state)

    def _add_inference(
        self, solution: Solution, objective: Objective, state: NewtonState
    ) -> Plan[Solution]:
        theta, class_rows = solution.theta, solution.statistics.class_rows
        (aliased, separated), outcome = np.zeros((2, *theta.shape), bool), solution.outcome
        if self.unpenalised:
            theta, aliased, separated, outcome = yield from separation.diagnose(objective, state)
        count = solution.inference.n_parameters - int(aliased.sum())
        if self.grouped:
            row_loss = RowLoss(self.loss, state.precise)
            errors, n_groups = yield from clustered_errors(row_loss, state, count, self.group_room)
        else:
            errors, n_groups = standard_errors(state), None
        if self.n_scores > 1:  # nothing is known of a class without rows, nor against it
            errors[:, (class_rows == 0) | (class_rows[0] == 0)] = np.nan
        inference = Inference(-state.point.loss, count, errors, aliased, separated, n_groups)
        return replace(solution, theta=theta, inference=inference, outcome=outcome)


def _on_sample(newton: Newton, sample: Sample, statistics: ColumnStatistics) -> Newton:
    """A rough fit to a sample, whose optimum and Hessian are the start for all rows."""
    # A weak prior on what each column can do to a score. Without it, a level or a class that is
    # rare in the sample would run off to infinity.
    max_abs = np.append(0.0, statistics.max_abs(newton.centre))
    prior = 0.02 * sample.stride * statistics.row_weight * max_abs**2
    objective = replace(newton.objective, l2=newton.objective.l2 + prior, order=sample)
    return replace(newton, objective=objective, tol=1e-3, max_iter=30, proves=False)
