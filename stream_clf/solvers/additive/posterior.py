"""The Gaussian posterior of a quadratic loss under a diagonal prior."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from stream_clf.kernels.rows import Array
from stream_clf.solvers.additive.hessian import Hessian


@dataclass(frozen=True)
class Posterior:
    """The covariance of the `core` is root'root. The other coefficients are independent.

    Those that are not `free` stay at 0, so a term that is shrunk away costs nothing.
    """

    priors: Array  # the variances before any row
    free: Array
    core: Array
    root: Array
    variances: Array

    @classmethod
    def of(cls, hessian: Hessian, diagonal: Array, priors: Array, free: Array) -> "Posterior":
        own = free[hessian.core]
        core = hessian.core[own]
        variances = free * priors / (1 + priors * hessian.uncovered(diagonal))
        # A mask picks the entries three times as fast as np.ix_ does.
        precision = hessian.matrix[np.outer(own, own)].reshape(len(core), len(core))
        against_rounding = 1 + 1e-12
        np.fill_diagonal(precision, precision.diagonal() * against_rounding + 1 / variances[core])
        factor, _ = scipy.linalg.lapack.dpotrf(precision.T, lower=1, overwrite_a=1)
        root, _ = scipy.linalg.lapack.dtrtri(factor, lower=1, overwrite_c=1)
        variances[core] = np.einsum("ij,ij->j", root, root)
        return cls(priors, free, core, root, variances)

    def times(self, vectors: Array) -> Array:
        """A vector, or each row of a matrix, times the covariance."""
        products: Array = vectors * self.variances
        products[..., self.core] = vectors[..., self.core] @ self.root.T @ self.root
        return products

    def evidence_ratios(self, mode: Array, components: scipy.sparse.csr_array) -> Array:
        """The factor that moves each component's size towards its likeliest (Fellner and Schall).

        The slope of the evidence in a variance v is the difference of (b / v)^2 and of that
        coefficient's degrees of freedom over v.
        """
        freedom = self.free * (1 - self.variances / self.priors)
        found = components @ (mode / self.priors) ** 2
        expected = components @ (freedom / self.priors)
        return np.asarray(np.divide(found, expected, out=np.ones(len(found)), where=expected > 0))

    def standard_errors(self, run: slice, functions: Array | None, mass: Array) -> Array:
        """Those of a curve less its mean. Without `functions`, the curve is its coefficients."""
        if functions is None:
            mean = np.zeros(len(self.priors))
            mean[run] = mass
            shared = self.times(mean)[run]
            return np.asarray(np.sqrt(np.abs(self.variances[run] - 2 * shared + mass @ shared)))
        centred, own = functions - mass @ functions, np.arange(run.start, run.stop)
        joint = np.isin(own, self.core)
        root = self.root[:, self.core.searchsorted(own[joint])]
        alone = np.where(self.free, self.variances, self.priors)[run] * ~joint
        squares = ((centred[:, joint] @ root.T) ** 2).sum(axis=1) + centred**2 @ alone
        return np.asarray(np.sqrt(squares))


def within_bounds(mode: Array, bounded: Array, covariance: Callable[[Array], Array]) -> Array:
    """The likeliest point of a Gaussian at which no `bounded` coefficient is negative."""
    if not (mode[bounded] < 0).any():
        return mode
    own = np.flatnonzero(bounded)
    pushes = covariance(scipy.sparse.eye_array(len(mode), format="csr")[own].toarray())
    # The dual problem: how hard each bound must push.
    factor = scipy.linalg.cholesky(pushes[:, own] * (1 + 1e-10 * np.eye(len(own))))
    wanted = scipy.linalg.solve_triangular(factor, -mode[own], trans=1)
    mode = mode + scipy.optimize.nnls(factor, wanted, maxiter=30 * len(own))[0] @ pushes
    mode[own] = mode[own].clip(0)
    return mode
