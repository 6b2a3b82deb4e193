"""Minimising the penalised loss of one class, and choosing its penalties by their evidence.

The steps are Newton's, from a Hessian that may be old or a sample's. L-BFGS corrects it.
"""

import collections
from dataclasses import dataclass

import numpy as np

from stream_clf.kernels.rows import Array
from stream_clf.solvers.additive.design import Design, LossSums
from stream_clf.solvers.additive.hessian import Hessian
from stream_clf.solvers.additive.posterior import Posterior, within_bounds
from stream_clf.solvers.problems import SURE_SCORE
from stream_clf.solvers.thresholds import NEGLIGIBLE
from stream_clf.stats.covariance import EPSILON

HISTORY = 20
SHRINK = 0.25  # of the promised decrease in a step: what a good one reaches, and a failed one keeps
_LEAST_INFORMATION = 0.1  # in units of the prior's precision
UPDATES = 3  # of the sizes, with one Hessian


def prior_variances(design: Design, sizes: Array) -> Array:
    variances: Array = np.maximum(sizes @ design.components, 1e-30)
    variances[0] = SURE_SCORE**2
    return variances


def information_of(priors: Array, diagonal: Array) -> Array:
    """What the rows say of each coefficient, or 0 if it is not worth a place in the posterior."""
    information = priors * diagonal
    information[0] = np.inf
    return np.where(information > _LEAST_INFORMATION, information, 0)


@dataclass
class QuasiNewton:
    """`point` is the best so far, and `sums` are those there. `trial` is to be measured next.

    `sizes` are the variances that the prior's components give the scores. After `start`, the first
    trial comes from `smooth`, or from `factor` and `propose`.
    """

    design: Design
    sizes: Array
    point: Array
    tol: float
    other_losses: float = 0.0  # of the classes whose objectives are summed with this one
    promised: float = np.inf  # the decrease that the trial should bring
    converged: bool = False
    n_doubted: int = 0  # the coming steps whose small promise would not show convergence

    def start(self, sums: LossSums, core: Array) -> None:
        """Given the sums at the point, and the core of the Hessians to come."""
        self.sums, self.trial = sums, self.point
        self.priors = prior_variances(self.design, self.sizes)
        self.free = self.design.levels | (information_of(self.priors, sums.diagonal) > 0)
        self.free[core] = True
        self.history = collections.deque[tuple[Array, Array]](maxlen=HISTORY)

    @property
    def result(self) -> Array:
        return self.trial if self.converged else self.point

    def smooth(self, hessian: Hessian, design_effects: Array) -> None:
        """Update the sizes on a quadratic model of the loss, given each term's design effect."""
        design, diagonal = self.design, self.sums.diagonal
        in_core = np.isin(np.arange(design.size), hessian.core)
        linear = self.sums.descent + hessian.times(self.point, diagonal)
        for _ in range(UPDATES):
            self.priors = prior_variances(design, self.sizes)
            informed = information_of(self.priors, diagonal) > 0
            self.free = informed & in_core | design.levels
            self.factor(hessian)
            times = self.posterior.times
            mode = within_bounds(times(linear), design.bounded & self.free, times)
            ratios = self._evidence_ratios(mode, design_effects)
            # What is shrunk away already stays as it is, so that it can come back.
            self._resize(np.where(design.components @ informed > 0, ratios, ratios.clip(1)))
        self._try(mode)

    def widen_levels(self, design_effects: Array) -> None:
        """Raise the variances of levels, which a sample with few rows of each underestimates."""
        design, ratios = self.design, self._evidence_ratios(self.trial, design_effects)
        self._resize(np.where(design.components @ design.levels > 0, ratios.clip(1), 1))
        self.priors = prior_variances(design, self.sizes)

    def _evidence_ratios(self, mode: Array, design_effects: Array) -> Array:
        ratios = self.posterior.evidence_ratios(mode, self.design.components)
        return ratios / self.design.by_component(design_effects)

    def _resize(self, ratios: Array) -> None:
        self.sizes = np.minimum(self.sizes * ratios.clip(NEGLIGIBLE, 1 / NEGLIGIBLE), SURE_SCORE**2)

    def factor(self, hessian: Hessian) -> None:
        self.posterior = Posterior.of(hessian, self.sums.diagonal, self.priors, self.free)

    def propose(self) -> None:
        mode = self.point * self.free + self._inverse_times(self._descent())
        self._try(within_bounds(mode, self.design.bounded & self.free, self._inverse_times))

    def accept(self, sums: LossSums) -> bool:
        """Move to the trial, given the sums there. If it is no better, try a shorter step."""
        rise = self._objective(self.trial, sums) - self._objective(self.point, self.sums)
        step = self.trial - self.point
        if rise > 0:
            # The minimum of the parabola through the promised decrease and this loss. It is far too
            # near if the loss rose only at the end of the step, as it does for sure rows.
            share = max(self.promised / (rise + 2 * self.promised), SHRINK)
            self.n_doubted = 2  # the shorter step, and the next, which is scaled by that
            self._try(self.point + share * step)
            return False
        # A failed step is not remembered: far out the loss is linear, and would seem to be flat.
        change = self.sums.descent - sums.descent + step / self.priors
        if step @ change > 0 and not step[~self.free].any():
            self.history.append((step, change))
        self.point, self.sums = self.trial, sums
        self.n_doubted = max(self.n_doubted - 1, 0)
        return True

    def _try(self, trial: Array) -> None:
        self.trial, self.promised = trial, abs(self._descent() @ (trial - self.point)) / 2
        objective = self._objective(self.point, self.sums) + self.other_losses
        tol = EPSILON if self.n_doubted else self.tol
        self.converged = bool(self.promised <= tol * objective)

    def _objective(self, point: Array, sums: LossSums) -> float:
        return float(sums.loss + point**2 @ (0.5 / self.priors))

    def _descent(self) -> Array:
        return np.asarray(self.sums.descent - self.point / self.priors)

    def _inverse_times(self, vectors: Array) -> Array:
        """The two loops of L-BFGS. The last step tells how far off the Hessian's scale is."""
        shares = []
        for step, change in reversed(self.history):
            shares.append(vectors @ step / (step @ change))
            vectors = vectors - np.multiply.outer(shares[-1], change)
        vectors = self.posterior.times(vectors)
        if self.history:
            step, change = self.history[-1]
            vectors *= step @ change / (change @ self.posterior.times(change))
        for step, change in self.history:
            vectors += np.multiply.outer(shares.pop() - vectors @ change / (step @ change), step)
        return vectors
