"""Minimising the penalised loss of one class, and choosing its penalties by their evidence.

The steps are Newton's, from a Hessian that may be old or a sample's. L-BFGS corrects it.
"""

import collections
from dataclasses import dataclass, replace

import numpy as np

from stream_clf.kernels.rows import Array
from stream_clf.solvers.additive.design import Design, LossSums
from stream_clf.solvers.additive.hessian import Hessian
from stream_clf.solvers.additive.posterior import Posterior, within_bounds

HISTORY = 20
_LARGEST_SIZE = 100.0  # the variance that a component gives the scores
_INTERCEPT_VARIANCE = 1e4
_LEAST_INFORMATION = 0.1  # in units of the prior's precision
_UPDATES = 3  # of the sizes, on one quadratic model


def prior_variances(design: Design, sizes: Array) -> Array:
    variances: Array = np.maximum(sizes @ design.components, 1e-30)
    variances[0] = _INTERCEPT_VARIANCE
    return variances


def information_of(priors: Array, diagonal: Array) -> Array:
    """What the rows say of each coefficient, or 0 if it is not worth a place in the posterior."""
    information = priors * diagonal
    information[0] = np.inf
    return np.where(information > _LEAST_INFORMATION, information, 0)


@dataclass
class QuasiNewton:
    """`point` is the best so far, and `sums` are those there. `trial` is to be measured next.

    `sizes` are those of the prior's components. After `start`, the first trial comes from `smooth`,
    or from `factor` and `propose`.
    """

    design: Design
    sizes: Array
    point: Array
    tol: float
    other_losses: float = 0.0  # of the classes whose objectives are summed with this one
    promised: float = np.inf  # the decrease that the trial should bring
    converged: bool = False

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
        design = self.design
        in_core = np.isin(np.arange(design.size), hessian.core)
        linear = self.sums.descent + hessian.times(self.point)
        for _ in range(_UPDATES):
            self.priors = prior_variances(design, self.sizes)
            informed = information_of(self.priors, hessian.diagonal) > 0
            self.free = free = informed & in_core | design.levels
            self.posterior = posterior = Posterior.of(hessian, self.priors, free)
            mode = within_bounds(posterior.times(linear), design.bounded & free, posterior.times)
            ratios = posterior.evidence_ratios(mode, design.components)
            ratios = np.clip(ratios / design.by_component(design_effects), 1e-2, 1e2)
            # What is shrunk away already stays as it is, so that it can come back.
            ratios = np.where(design.components @ informed > 0, ratios, np.maximum(ratios, 1))
            self.sizes = np.minimum(self.sizes * ratios, _LARGEST_SIZE)
        self._try(mode)

    def widen_levels(self, design_effects: Array) -> None:
        """Raise the variances of levels, which a sample with few rows of each underestimates."""
        design = self.design
        ratios = self.posterior.evidence_ratios(self.trial, design.components)
        ratios = np.clip(ratios / design.by_component(design_effects), 1, 1e2)
        ratios[design.components @ design.levels == 0] = 1
        self.sizes = np.minimum(self.sizes * ratios, _LARGEST_SIZE)
        self.priors = prior_variances(design, self.sizes)

    def factor(self, hessian: Hessian) -> None:
        """The Hessian may be old, so it is fitted to the latest diagonal."""
        hessian = replace(hessian, diagonal=self.sums.diagonal)
        self.posterior = Posterior.of(hessian, self.priors, self.free)

    def propose(self) -> None:
        mode = self.point * self.free + self._inverse_times(self._descent())
        self._try(within_bounds(mode, self.design.bounded & self.free, self._inverse_times))

    def accept(self, sums: LossSums) -> bool:
        """Move to the trial, given the sums there. If it is no better, try a shorter step."""
        rise = self._objective(self.trial, sums) - self._objective(self.point, self.sums)
        step = self.trial - self.point
        if rise > 0:
            # The minimum of the parabola through the promised decrease and this loss.
            self._try(self.point + max(self.promised / (rise + 2 * self.promised), 0.1) * step)
            if self.converged:  # the shorter step could gain nothing, and might still lose
                self.trial = self.point
            return False
        # A failed step is not remembered: far out the loss is linear, and would seem to be flat.
        change = self.sums.descent - sums.descent + step / self.priors
        if step @ change > 0 and not step[~self.free].any():
            self.history.append((step, change))
        self.point, self.sums = self.trial, sums
        return True

    def _try(self, trial: Array) -> None:
        self.trial, self.promised = trial, abs(self._descent() @ (trial - self.point)) / 2
        objective = self._objective(self.point, self.sums) + self.other_losses
        self.converged = bool(self.promised <= self.tol * objective)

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
