"""Penalised maximum likelihood for one problem: which solver, from where, and what it found."""

from dataclasses import dataclass, replace

import numpy as np

from stream_clf.engine.budget import Footprint, model_allowance
from stream_clf.engine.plan import Plan
from stream_clf.engine.row_orders import Sample
from stream_clf.kernels.losses import Loss
from stream_clf.kernels.online import Rule
from stream_clf.kernels.rows import Array
from stream_clf.solvers.checkpoint import Checkpoint
from stream_clf.solvers.column_statistics import ColumnStatistics, column_statistics, sample_of
from stream_clf.solvers.inference import Inference, in_own_units, standard_errors
from stream_clf.solvers.lbfgs import Lbfgs, LbfgsState
from stream_clf.solvers.newton import Newton, NewtonState
from stream_clf.solvers.objective import Objective
from stream_clf.solvers.online import Epochs, Learner, Online
from stream_clf.solvers.outcome import History, Outcome
from stream_clf.solvers.problems import SURE_SCORE, Problems

_MOST_FOR_HESSIAN = 2048  # parameters
_CHEAP_HESSIAN = 10**8  # rows x parameters^2
_SAMPLE_ROWS_PER_PARAMETER = 800
_LEAST_SAMPLE_ROWS = 20_000
_LEAST_ONLINE_ROWS = 5_000
_LEAST_SHARDED_ROWS = 200_000  # then the mean of two half epochs is as good a start as one whole
_LOOSE = 1e4  # the variance of a score that only separated rows inform


@dataclass(frozen=True)
class Estimate:
    """`theta` has a column per score: the intercept, then the weights, in the columns' units."""

    theta: Array
    history: History
    outcome: Outcome | None
    inference: Inference
    statistics: ColumnStatistics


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

    def footprint(self) -> Footprint:
        """Of one copy."""
        if self._uses_newton():
            return self._newton_footprint
        vector = 8 * self._size
        block = self._block_bytes()
        history = (4 if self.l1 else 2) * self._memory()
        model = (history + 10) * vector + 3 * block
        return Footprint(model, 4 * vector + block * 3 // 2, shuffles=self._starts_online())

    def solve(self, start: Array | None, checkpoint: Checkpoint) -> Plan[Estimate]:
        """`start` is an earlier `theta` to begin from."""
        estimate = yield from self._solve_from(start, checkpoint)
        if start is not None and estimate.outcome == "stalled":  # far off, all curvature is 0
            return (yield from self._solve_from(None, checkpoint / "afresh"))
        return estimate

    def _solve_from(self, start: Array | None, checkpoint: Checkpoint) -> Plan[Estimate]:
        # Separation can hide in one row, so without a penalty the statistics sees them all.
        sample = None if self._unpenalised else self._sample()
        statistics = yield from column_statistics(self.n_features, max(self.n_scores, 2), sample)
        centre = statistics.mean() if self.fit_intercept else np.zeros(self.n_features)
        l2 = np.append(0.0, np.full(self.n_features, self.l2))
        objective = Objective(self.loss, centre, l2, self.l1, self._free())
        theta = np.zeros(objective.free.shape)
        if self.fit_intercept and self.n_scores == 1 and not statistics.class_rows.all():
            theta[0] = SURE_SCORE if statistics.class_rows[1] else -SURE_SCORE
            return Estimate(theta, [], "converged", Inference(0.0, 1), statistics)
        if start is not None:
            theta = (start - start[:, :1] * self._has_reference_class) * objective.free
            theta[0] += centre @ theta[1:]

        hessian, earlier = None, None
        if not self._uses_newton():
            if start is None:
                theta = yield from self._online_start(objective, statistics, checkpoint / "online")
            earlier = yield from self._lbfgs(objective, statistics).minimise(
                theta, checkpoint / "lbfgs"
            )
            theta = earlier.point.theta
            # On small data a Newton step or two add the standard errors for next to nothing.
            if earlier.outcome == "max_iter" or self.l1 or not self._cheap:
                return self._plain_estimate(earlier, theta, centre, statistics)
        elif start is None and not self._cheap and (sample := self._sample()):
            theta, hessian = yield from self._sampled(
                objective, sample, statistics, checkpoint / "sample"
            )
        reach = np.append(1.0, statistics.reach(centre))
        newton = Newton(
            objective, self.tol, self.max_iter, self._cheap, reach, statistics.row_weight
        )
        state = yield from newton.minimise(theta, checkpoint / "newton", hessian)
        estimate = yield from self._newton_estimate(newton, state, statistics)
        if earlier is None:
            return estimate
        later = [{**entry, "passes": entry["passes"] + earlier.passes} for entry in state.history]
        return replace(estimate, history=earlier.history + later)

    @property
    def _size(self) -> int:
        return (self.n_features + 1) * self.n_scores

    @property
    def _unpenalised(self) -> bool:
        return self.l1 == self.l2 == 0

    @property
    def _has_reference_class(self) -> bool:
        """Without a penalty, softmax needs one class held at 0 to have a single optimum."""
        return self._unpenalised and self.n_scores > 1

    @property
    def _cheap(self) -> bool:
        return self.n_rows * self._size**2 <= _CHEAP_HESSIAN and self._size <= 256

    @property
    def _newton_footprint(self) -> Footprint:
        return Footprint(model=6 * 8 * self._size**2, task=2 * 8 * self._size**2)

    def _uses_newton(self) -> bool:
        if self.solver != "auto":
            return self.solver == "irls"
        fits = self.copies * self._newton_footprint.least <= model_allowance()
        # A softmax Hessian is a Gram matrix for each pair of classes, and rarely repays them.
        repays = self.n_scores == 1 or self.n_rows * self._size**2 <= 100 * _CHEAP_HESSIAN
        return fits and self._size <= _MOST_FOR_HESSIAN and (repays or self._unpenalised)

    def _block_bytes(self) -> int:
        """What the blocks that precondition L-BFGS take, or 0 if the diagonal must do."""
        size = 8 * self.n_scores * (self.n_features + 1) ** 2
        fits = 8 * self.copies * size <= model_allowance()
        return size if fits and self.n_features <= _MOST_FOR_HESSIAN else 0

    def _memory(self) -> int:
        """How many pairs L-BFGS remembers: as many as fit, and fewer where they are long."""
        vectors = model_allowance() // (2 * 8 * self._size * self.copies)
        most = 30 if self._size < 20_000 else 10
        return max(3, min((vectors - 12) // (4 if self.l1 else 2), most))

    def _sample(self) -> Sample | None:
        wanted = _SAMPLE_ROWS_PER_PARAMETER * self._size if self._uses_newton() else 0
        wanted = min(wanted, max(self.n_rows // 8, 40 * self._size))
        return sample_of(self.n_rows, max(wanted, _LEAST_SAMPLE_ROWS))

    def _free(self) -> Array:
        free = np.ones((self.n_features + 1, self.n_scores), bool)
        free[0] = self.fit_intercept
        free[1:][list(self.left_out)] = False
        free[:, 0] &= not self._has_reference_class
        return free

    def _lbfgs(self, objective: Objective, statistics: ColumnStatistics) -> Lbfgs:
        # Enough rows to fix a block, and more while they cost no more than a few gradients.
        rows = max(4 * self.n_features, 5 * self.n_rows / self.n_features, 2000)
        block_rows = (rows if rows < self.n_rows else np.inf) if self._block_bytes() else None
        settings = self.tol, self.max_iter, self._memory(), block_rows
        return Lbfgs(objective, *settings, statistics, warm=self._starts_online())

    def _online_start(
        self, objective: Objective, statistics: ColumnStatistics, checkpoint: Checkpoint
    ) -> Plan[Array]:
        """On wide data one shuffled epoch gains as much as a dozen passes of L-BFGS."""
        theta = np.zeros(objective.free.shape)
        if self.loss is None or not self._starts_online():
            return theta
        alpha = self.l2 / (statistics.total_weight or 1.0)
        rule = Rule(alpha, 0.0, self.fit_intercept, True, np.inf)
        shards = 2 if self.n_rows >= _LEAST_SHARDED_ROWS else 1
        online = Online(self.loss, rule, Problems(2), True, shards, max_iter=1, tol=None)
        epochs = yield from online.run(
            Epochs(Learner.new(self.n_features, 1, True), 0, []), checkpoint
        )
        theta[1:], theta[0] = epochs.learner.parameters()
        theta *= objective.free
        theta[0] += objective.centre @ theta[1:]
        return theta

    def _starts_online(self) -> bool:
        plain = self.loss is not None and not self.l1 and not self._block_bytes()
        return plain and self.n_rows >= _LEAST_ONLINE_ROWS

    def _sampled(
        self,
        objective: Objective,
        sample: Sample,
        statistics: ColumnStatistics,
        checkpoint: Checkpoint,
    ) -> Plan[tuple[Array, Array]]:
        """The optimum and the Hessian of a sample that is spread over all rows."""
        # A weak prior on what each column can do to a score. Without it, a level or a class that
        # is rare in the sample would run off to infinity.
        reach = np.append(1.0, statistics.reach(objective.centre))
        prior = 0.02 * sample.stride * statistics.row_weight * reach**2
        sampled = replace(objective, l2=objective.l2 + prior, sample=sample)
        newton = Newton(sampled, tol=1e-4, max_iter=30, cheap=False)
        state = yield from newton.minimise(np.zeros(objective.free.shape), checkpoint)
        return state.point.theta, state.hessian

    def _plain_estimate(
        self,
        state: LbfgsState | NewtonState,
        theta: Array,
        centre: Array,
        statistics: ColumnStatistics,
    ) -> Estimate:
        count = np.count_nonzero(theta) if self.l1 else self._free()[:, self.n_scores > 1 :].sum()
        inference = Inference(-state.point.loss, int(count))
        theta = in_own_units(theta, centre)
        if self.n_scores > 1:  # a shift of all classes changes nothing; make them sum to 0
            shifted = slice(1) if self.l1 else slice(None)
            theta[shifted] -= theta[shifted].mean(axis=1, keepdims=True)
        return Estimate(theta, state.history, state.outcome, inference, statistics)

    def _newton_estimate(
        self, newton: Newton, state: NewtonState, statistics: ColumnStatistics
    ) -> Plan[Estimate]:
        objective, factor = newton.objective, state.factor
        centre, theta = objective.centre, state.point.theta
        if state.outcome == "converged":
            theta = theta + state.step  # too short to need a safeguard
        if factor is None:
            return self._plain_estimate(state, theta, centre, statistics)
        aliased, separated = np.zeros((2, *theta.shape), bool)
        if self._unpenalised:
            aliased = objective.free.copy()
            aliased.flat[factor.kept] = False
            separated = self._diverging(newton, state)
        if theta[aliased].any():
            # Hand their effect to the columns that they repeat. If that changes the loss, they
            # only look aliased, because the rows in which they differ are predicted perfectly.
            handed = factor.solve(state.hessian @ (theta * aliased).ravel()).reshape(theta.shape)
            point = yield from objective.at(theta * ~aliased + handed)
            if point.loss <= state.point.loss * (1 + 1e-9):
                theta = point.theta
            else:
                separated |= aliased & (theta != 0)
                aliased &= ~separated
                state = replace(state, outcome="separated")
        estimate = self._plain_estimate(state, theta, centre, statistics)
        count = estimate.inference.n_parameters - int(aliased.sum())
        errors = standard_errors(factor, centre, self.n_scores)
        if state.outcome == "separated" and newton.reach is not None:
            # A level that runs off beside its reference level does not move, yet nothing holds it.
            separated[1:] |= (errors * newton.reach[:, None])[
                1:
            ] ** 2 * statistics.row_weight > _LOOSE
        if self.n_scores > 1:  # nothing is known of a class without rows, nor against it
            errors[:, (statistics.class_rows == 0) | (statistics.class_rows[0] == 0)] = np.nan
        inference = Inference(-state.point.loss, count, errors, aliased, separated)
        return replace(estimate, inference=inference)

    @staticmethod
    def _diverging(newton: Newton, state: NewtonState) -> Array:
        """The terms that are on their way to infinity."""
        free = newton.objective.free
        if state.outcome != "separated":
            return np.zeros_like(free)
        if state.point.loss < 0.01 * newton.row_weight:  # every row is separated
            return free.copy()
        assert newton.reach is not None
        moves = np.abs(in_own_units(state.step, newton.objective.centre)) * newton.reach[:, None]
        return moves > 0.01 * state.movement / len(moves)
