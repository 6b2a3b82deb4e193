"""Penalised maximum likelihood for one problem: which solver, from where, and what it found."""

from dataclasses import dataclass, replace

import numpy as np

from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Plan
from stream_clf.engine.row_orders import Sample
from stream_clf.kernels.losses import Loss
from stream_clf.kernels.online import Rule
from stream_clf.kernels.rows import Array
from stream_clf.solvers import separation
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.choice import Choice, choose_solver
from stream_clf.solvers.column_statistics import ColumnStatistics, column_statistics, sample_of
from stream_clf.solvers.inference import Inference, in_own_units, standard_errors
from stream_clf.solvers.online import Epochs, Learner, Online
from stream_clf.solvers.outcome import History, Outcome
from stream_clf.solvers.problems import SURE_SCORE, Problems
from stream_clf.solvers.smooth.lbfgs import Lbfgs, LbfgsState
from stream_clf.solvers.smooth.newton import Newton, NewtonState
from stream_clf.solvers.smooth.objective import Objective

_SAMPLE_ROWS_PER_PARAMETER = 800
_LEAST_SAMPLE_ROWS = 20_000
_LEAST_SHARDED_ROWS = 200_000  # then the mean of two half epochs is as good a start as one whole


@dataclass(frozen=True)
class Estimate:
    """`theta` has a column per score: the intercept, then the weights, in the columns' units."""

    theta: Array
    history: History
    outcome: Outcome | None
    inference: Inference
    statistics: ColumnStatistics
    solver: str


@dataclass(frozen=True)
class Likelihood:
    """Minimises sum(weight * loss) + l2 |w|^2 / 2 + l1 |w|_1. No `loss` means softmax.

    The weights of the `left_out` columns stay 0. `copies` problems like this one are solved at
    once, and share the memory.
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

    @property
    def size(self) -> int:
        """The number of parameters."""
        return (self.n_features + 1) * self.n_scores

    @property
    def unpenalised(self) -> bool:
        return self.l1 == self.l2 == 0

    def footprint(self) -> Footprint:
        """Of one copy."""
        return choose_solver(self).footprint

    def solve(self, start: Array | None, checkpoint: Checkpoint) -> Plan[Estimate]:
        """`start` is an earlier `theta` to begin from."""
        choice = choose_solver(self)
        # Separation can hide in one row, so without a penalty the statistics cover all rows.
        sample = None if self.unpenalised else self._sample(choice)
        statistics = yield from column_statistics(self.n_features, max(self.n_scores, 2), sample)
        centre = statistics.mean() if self.fit_intercept else np.zeros(self.n_features)
        l2 = np.append(0.0, np.full(self.n_features, self.l2))
        objective = Objective(self.loss, centre, l2, self.l1, self._free())
        if self.fit_intercept and self.n_scores == 1 and not statistics.class_rows.all():
            theta = np.zeros(objective.free.shape)
            theta[0] = SURE_SCORE if statistics.class_rows[1] else -SURE_SCORE
            return Estimate(theta, [], "converged", Inference(0.0, 1), statistics, choice.solver)
        fit = _Fit(self, choice, objective, statistics, self._sample(choice))
        if start is not None:
            theta = (start - start[:, :1] * self._has_reference_class) * objective.free
            theta[0] += centre @ theta[1:]
            estimate = yield from fit.run(theta, checkpoint / "warm")
            if estimate.outcome != "stalled":  # far from the optimum, all curvature is 0
                return estimate
        return (yield from fit.run(None, checkpoint))

    @property
    def _has_reference_class(self) -> bool:
        """Without a penalty, softmax needs one class held at 0 to have a single optimum."""
        return self.unpenalised and self.n_scores > 1

    def _sample(self, choice: Choice) -> Sample | None:
        wanted = _SAMPLE_ROWS_PER_PARAMETER * self.size if choice.solver == "irls" else 0
        wanted = min(wanted, max(self.n_rows // 8, 40 * self.size))
        return sample_of(self.n_rows, max(wanted, _LEAST_SAMPLE_ROWS))

    def _free(self) -> Array:
        free = np.ones((self.n_features + 1, self.n_scores), bool)
        free[0] = self.fit_intercept
        free[1:][list(self.left_out)] = False
        free[:, 0] &= not self._has_reference_class
        return free


@dataclass(frozen=True)
class _Fit:
    """The steps from a start to an estimate, once the column statistics are known."""

    problem: Likelihood
    choice: Choice
    objective: Objective
    statistics: ColumnStatistics
    sample: Sample | None

    def run(self, theta: Array | None, checkpoint: Checkpoint) -> Plan[Estimate]:
        problem, choice, hessian = self.problem, self.choice, None
        if theta is None:
            theta = np.zeros(self.objective.free.shape)
            if choice.start == "online":
                theta = yield from self._online_start(checkpoint / "online")
            elif choice.start == "sample" and self.sample:
                theta, hessian = yield from self._sample_start(self.sample, checkpoint / "sample")
        if choice.solver == "irls":
            return (yield from self._newton(theta, hessian, checkpoint / "newton"))
        state = yield from self._lbfgs().minimise(theta, checkpoint / "lbfgs")
        if state.outcome == "max_iter" or problem.l1 or not choice.cheap_hessian:
            return self._estimate(state, state.point.theta)
        # On small data a Newton step or two add the standard errors for next to nothing.
        estimate = yield from self._newton(state.point.theta, None, checkpoint / "newton")
        later = [{**entry, "passes": entry["passes"] + state.passes} for entry in estimate.history]
        return replace(estimate, history=state.history + later)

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
        theta: Array = np.vstack([intercept, weights]) * self.objective.free
        theta[0] += self.objective.centre @ theta[1:]
        return theta

    def _sample_start(self, sample: Sample, checkpoint: Checkpoint) -> Plan[tuple[Array, Array]]:
        """The optimum and the Hessian of a sample that is spread over all rows."""
        # A weak prior on what each column can do to a score. Without it, a level or a class that
        # is rare in the sample would run off to infinity.
        prior = 0.02 * sample.stride * self.statistics.row_weight * self._max_abs() ** 2
        sampled = replace(self.objective, l2=self.objective.l2 + prior, sample=sample)
        newton = Newton(sampled, tol=1e-4, max_iter=30, cheap=False)
        state = yield from newton.minimise(np.zeros(sampled.free.shape), checkpoint)
        return state.point.theta, state.hessian

    def _max_abs(self) -> Array:
        """For each row of theta, the largest absolute value that multiplies it."""
        return np.append(1.0, self.statistics.max_abs(self.objective.centre))

    def _lbfgs(self) -> Lbfgs:
        problem, choice, block_rows = self.problem, self.choice, None
        if choice.preconditioner == "blocks":
            # Enough rows to fix a block, and more while they cost no more than a few gradients.
            rows = max(4 * problem.n_features, 5 * problem.n_rows / problem.n_features, 2000)
            block_rows = rows if rows < problem.n_rows else np.inf
        settings = problem.tol, problem.max_iter, choice.memory, block_rows
        return Lbfgs(self.objective, *settings, self.statistics, warm=choice.start == "online")

    def _newton(
        self, theta: Array, hessian: Array | None, checkpoint: Checkpoint
    ) -> Plan[Estimate]:
        problem, statistics = self.problem, self.statistics
        settings = problem.tol, problem.max_iter, self.choice.cheap_hessian
        newton = Newton(self.objective, *settings, self._max_abs(), statistics.row_weight)
        state = yield from newton.minimise(theta, checkpoint, hessian)
        theta = state.point.theta
        if state.outcome == "converged":
            theta = theta + state.step  # too short to need a safeguard
        if state.factor is None:
            return self._estimate(state, theta)
        errors = standard_errors(state.factor, self.objective.centre, problem.n_scores)
        aliased, separated = np.zeros((2, *theta.shape), bool)
        if problem.unpenalised:
            theta, aliased, separated = yield from separation.diagnose(newton, state, theta, errors)
        if separated.any():
            state = replace(state, outcome="separated")
        if problem.n_scores > 1:  # nothing is known of a class without rows, nor against it
            errors[:, (statistics.class_rows == 0) | (statistics.class_rows[0] == 0)] = np.nan
        estimate = self._estimate(state, theta)
        count = estimate.inference.n_parameters - int(aliased.sum())
        inference = Inference(-state.point.loss, count, errors, aliased, separated)
        return replace(estimate, inference=inference)

    def _estimate(self, state: LbfgsState | NewtonState, theta: Array) -> Estimate:
        l1, softmax = self.problem.l1, self.problem.n_scores > 1
        count = np.count_nonzero(theta) if l1 else self.objective.free[:, softmax:].sum()
        inference = Inference(-state.point.loss, int(count))
        theta = in_own_units(theta, self.objective.centre)
        if softmax:  # a shift of all classes changes nothing; make them sum to 0
            shifted = slice(1) if l1 else slice(None)
            theta[shifted] -= theta[shifted].mean(axis=1, keepdims=True)
        return Estimate(
            theta, state.history, state.outcome, inference, self.statistics, self.choice.solver
        )
