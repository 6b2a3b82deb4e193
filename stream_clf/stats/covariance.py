"""Shrinking and inverting covariance matrices. Rank is judged on the correlation scale."""

import numpy as np

from stream_clf.kernels.rows import Array
from stream_clf.stats.moments import ratio


def shrunk(covariance: Array, amount: float, target: Array | float) -> Array:
    """(1 - amount) covariance + amount diag(target)"""
    mixed = (1 - amount) * covariance
    mixed[np.diag_indices_from(mixed)] += amount * target
    return mixed


def oas_amount(covariance: Array, n_rows: float) -> float:
    """The oracle approximating shrinkage of the correlation matrix towards the identity.

    Chen, Wiesel, Eldar and Hero (2010), equation 23, without its terms in 2 / columns.
    """
    correlation, scales = _correlation(covariance)
    width, squares = np.count_nonzero(scales), float(np.vdot(correlation, correlation))
    bottom = (n_rows + 1) * (squares - width)
    return 1.0 if bottom <= squares + width**2 else float((squares + width**2) / bottom)


def whitener(covariance: Array, least: float) -> tuple[Array, float]:
    """W with W^T covariance W = I, and the log determinant if W is square.

    Constant columns, and directions in which the correlation matrix has an eigenvalue of at most
    `least`, are left out. So W W^T is a pseudo-inverse that does not depend on units.
    """
    correlation, scales = _correlation(covariance)
    values, vectors = np.linalg.eigh(correlation)
    kept = values > least
    log_determinant = np.log(values[kept]).sum() - 2 * np.log(scales[scales > 0]).sum()
    return vectors[:, kept] * scales[:, None] / np.sqrt(values[kept]), float(log_determinant)


def _correlation(covariance: Array) -> tuple[Array, Array]:
    """The correlations, and 1 / sd. Both are 0 for a constant column."""
    deviations = np.sqrt(np.maximum(np.diag(covariance), 0.0))
    scales = ratio(np.ones(len(covariance)), deviations)
    correlation = covariance * scales
    correlation *= scales[:, None]
    return correlation, scales
