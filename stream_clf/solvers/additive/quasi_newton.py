"""Minimising the penalised loss of one class, and choosing its penalties by their evidence.

The steps are Newton's, from a Hessian that may be old or a sample's. L-BFGS corrects it.
"""

import collections
from dataclasses import dataclass, field, replace

import numpy as np

from stream_clf.kernels.rows import Array
from stream_clf.solvers.additive.design import Design, LossSums
from stream_clf.solvers.additive.hessian import Hessian
from stream_clf.solvers.additive.posterior import Posterior, within_bounds

HISTORY = 20
_LARGEST_SIZE = 100.0  # the variance that a component gives the scores
_INTERCEPT_VARIANCE = 1e4
_LEAST_INFORMATION = 0.1  # in units of the prior's precision
_DAMPING = 0.01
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

    `sizes` are those of the prior's components. Call `smooth` or `factor` before `propose`.
    """

    design: Design
    sizes: Array
    hessian: Hessian
    point: Array
    sums: LossSums
    tol: float
    converged: bool = False
    trial: Array = field(init=False)
    posterior: Posterior = field(init=False)
    promised: float = np.inf  # the decrease that the trial should bring
    _history: collections.deque[tuple[Array, Array]] = field(
        default_factory=lambda: collections.deque(maxlen=HISTORY)
    )

    def __post_init__(self) -> None:
        self.trial = self.point

    def smooth(self, design_effects: Array) -> None:
        """Update the sizes on a quadratic model of the loss, given each term's design effect."""
        design, hessian = self.design, self.hessian
        in_core = np.isin(np.arange(design.size), hessian.core)
        linear = self.sums.descent + hessian.times(self.point)
        for _ in range(_UPDATES):
            priors = prior_variances(design, self.sizes)
            informed = information_of(priors, hessian.diagonal) > 0
            free = informed & in_core | design.levels
            self.posterior = posterior = Posterior.of(hessian, priors, free)
            mode = within_bounds(posterior.times(linear), design.bounded & free, posterior.times)
            ratios = posterior.evidence_ratios(mode, design.components)
            ratios = np.clip(ratios / design.by_component(design_effects), 1e-2, 1e2)
            # What is shrunk away already stays as it is, so that it can come back.
            ratios = np.where(design.components @ informed > 0, ratios, np.maximum(ratios, 1))
            self.sizes = np.minimum(self.sizes * ratios, _LARGEST_SIZE)
        self._history.clear()
        self._try(mode)

    def widen_levels(self, design_effects: Array) -> None:
        """Raise the variances of levels, which a sample with few rows of each underestimates."""
        design = self.design
        ratios = self.posterior.evidence_ratios(self.trial, design.components)
        ratios = np.clip(ratios / design.by_component(design_effects), 1, 1e2)
        ratios[design.components @ design.levels == 0] = 1
        self.sizes = np.minimum(self.sizes * ratios, _LARGEST_SIZE)
        self.posterior = replace(self.posterior, priors=prior_variances(design, self.sizes))

    def factor(self, fresh: Hessian | None = None) -> None:
        """Take a fresh Hessian, or fit the old one to the latest diagonal."""
        if fresh:
            self.hessian = fresh
            self._history.clear()
        if not self.hessian.matrix.size:  # only its factor was kept
            return
        hessian = replace(self.hessian, diagonal=self.sums.diagonal)
        if hasattr(self, "posterior"):  # the objective must stay as it is
            priors, free = self.posterior.priors, self.posterior.free
        else:
            priors = prior_variances(self.design, self.sizes)
            free = self.design.levels | (information_of(priors, hessian.diagonal) > 0)
            free[hessian.core] = True
        self.posterior = Posterior.of(hessian, priors, free)

    def damp(self) -> bool:
        """A sample's Hessian is too flat where it has few rows. Returns whether this changed it."""
        if self.hessian.damping or not self.hessian.matrix.size:
            return False
        self.hessian = replace(self.hessian, damping=_DAMPING)
        return True

    def keep_one_matrix(self, factored: bool) -> None:
        """To halve the memory: the Hessian while it may be revised, and then its factor."""
        if factored:
            self.hessian = replace(self.hessian, matrix=np.empty(0))
        else:
            self.posterior = replace(self.posterior, root=np.empty(0))

    def accept(self, sums: LossSums) -> bool:
        """Move to the trial, given the sums there. If it is no better, try a shorter step."""
        before = self._objective(self.point, self.sums)
        rise, step = self._objective(self.trial, sums) - before, self.trial - self.point
        if rise > 0:
            # The minimum of the parabola through the promised decrease and this loss.
            length = max(self.promised / (rise + 2 * self.promised), 0.1)
            self.trial, self.promised = self.point + length * step, length * self.promised
            self.converged = self.promised <= self.tol * before
            return False
        # A failed step is not remembered: far out the loss is linear, and would seem to be flat.
        change = self.sums.descent - sums.descent + step / self.posterior.priors
        if step @ change > 0 and not step[~self.posterior.free].any():
            self._history.append((step, change))
        self.point, self.sums = self.trial, sums
        return True

    def propose(self) -> None:
        free, descent = self.posterior.free, self._descent()
        mode = self.point * free + self._inverse_times(descent)
        self._try(within_bounds(mode, self.design.bounded & free, self._inverse_times))

    @property
    def result(self) -> Array:
        return self.trial if self.converged else self.point

    def _try(self, trial: Array) -> None:
        self.trial, self.promised = trial, abs(self._descent() @ (trial - self.point)) / 2
        self.converged = self.promised <= self.tol * self._objective(self.point, self.sums)

    def _objective(self, point: Array, sums: LossSums) -> float:
        return float(sums.loss + point**2 @ (0.5 / self.posterior.priors))

    def _descent(self) -> Array:
        return np.asarray(self.sums.descent - self.point / self.posterior.priors)

    def _inverse_times(self, vectors: Array) -> Array:
        """The two loops of L-BFGS. The last step tells how far off the Hessian's scale is."""
        shares = []
        for step, change in reversed(self._history):
            shares.append(vectors @ step / (step @ change))
            vectors = vectors - np.multiply.outer(shares[-1], change)
        vectors = self.posterior.times(vectors)
        if self._history:
            step, change = self._history[-1]
            vectors *= step @ change / (change @ self.posterior.times(change))
        for step, change in self._history:
            vectors += np.multiply.outer(shares.pop() - vectors @ change / (step @ change), step)
        return vectors
