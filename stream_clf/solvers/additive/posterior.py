"""The Gaussian posterior of a quadratic loss under a diagonal prior."""

import functools
from dataclasses import dataclass

import numpy as np
import scipy

from stream_clf.kernels.rows import Array

_LEAST_INFORMATION = 0.1  # in units of the prior's precision


def informed_by(hessian: Array, variances: Array) -> Array:
    """Which coefficients are worth a place in the posterior. The intercept always is."""
    informed: Array = variances * hessian.diagonal() > _LEAST_INFORMATION
    informed[0] = True
    return informed


@dataclass
class Posterior:
    """In units of the prior's deviations D, the precision is D H D + I. `factor` is its root.

    Only the `active` coefficients are in it, with the bounded ones last. The others stay at 0, so a
    term that is shrunk away costs nothing.
    """

    active: Array
    deviations: Array
    factor: Array
    n_bounded: int
    variances: Array

    @classmethod
    def of(cls, hessian: Array, variances: Array, bounded: Array, informed: Array) -> "Posterior":
        active = np.append(np.flatnonzero(informed & ~bounded), np.flatnonzero(informed & bounded))
        deviations = np.sqrt(variances[active])
        precision = hessian[np.ix_(active, active)]
        precision *= deviations
        precision *= deviations[:, None]
        precision[np.diag_indices_from(precision)] *= 1 + 1e-12  # for huge weights
        precision[np.diag_indices_from(precision)] += 1
        factor, _ = scipy.linalg.lapack.dpotrf(precision.T, lower=1, overwrite_a=1)
        return cls(active, deviations, factor, int(bounded[active].sum()), variances)

    def mode(self, linear: Array) -> Array:
        """The b that minimises b'Hb / 2 - linear.b + the penalty, within the bounds."""
        half = scipy.linalg.solve_triangular(
            self.factor, self.deviations * linear[self.active], lower=True, check_finite=False
        )
        if n := self.n_bounded:
            corner = self.factor[-n:, -n:].T
            tail = scipy.optimize.nnls(corner, half[-n:], maxiter=30 * n)[0]
            half[-n:] = corner @ tail
        scaled = scipy.linalg.solve_triangular(
            self.factor, half, trans=1, lower=True, check_finite=False
        )
        if n:
            scaled[-n:] = tail
        mode = np.zeros(len(linear))
        mode[self.active] = self.deviations * scaled
        return mode

    @functools.cached_property
    def _inverse(self) -> Array:
        """The inverse of the factor, which it overwrites."""
        factor, self.factor = self.factor, np.empty(0)
        return scipy.linalg.lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]  # type: ignore[no-any-return]

    def evidence_ratios(self, mode: Array, components: Array) -> Array:
        """The factor that moves each component's size towards its likeliest (Fellner and Schall).

        The slope of the evidence in a variance v is the difference of (b / v)^2 and of that
        coefficient's degrees of freedom over v.
        """
        variances, shapes = self.deviations**2, components[:, self.active]
        freedom = 1 - np.einsum("ij,ij->j", self._inverse, self._inverse)
        found, expected = (
            shapes @ (mode[self.active] / variances) ** 2,
            shapes @ (freedom / variances),
        )
        return np.asarray(np.divide(found, expected, out=np.ones(len(found)), where=expected > 0))

    def standard_errors(self, run: slice, functions: Array) -> Array:
        """The standard errors of `functions @ coefficients[run]`."""
        own = np.flatnonzero((self.active >= run.start) & (self.active < run.stop))
        root = self._inverse[:, own] * self.deviations[own]
        used = functions[:, self.active[own] - run.start]
        others = np.setdiff1d(np.arange(run.start, run.stop), self.active)  # they keep their prior
        prior = functions[:, others - run.start] ** 2 @ self.variances[others]
        return np.asarray(np.sqrt(np.abs(((used @ (root.T @ root)) * used).sum(axis=1)) + prior))
