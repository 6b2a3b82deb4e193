"""Logistic regression as a Kalman filter, with `WIDTH` filters side by side in every vector.

A filter models the weights as Gaussian, with mean w and covariance P. For a row x,

    v = x'Px,   k = 1 / sqrt(1 + pi v / 8),   p = sigmoid(k w.x),
    w += k Px (y - p),   P -= k^2 Px x'P p (1 - p).

That is the Gaussian nearest to the posterior (assumed density filtering).

P is full in a block of columns, and diagonal in the rest. Before a row, each weight that it uses
gains some variance, so that old rows are forgotten.

A diagonal takes the uncertainty of a row's other weights for noise. Where crosses repeat a column,
those weights err together, and its variances would fall far too slowly. So there a row counts for
as many rows as a column has repeats.
"""

import math

import numpy as np

from stream_clf.kernels.addresses import address, prefetch
from stream_clf.kernels.compiler import helper, kernel
from stream_clf.kernels.rows import Array, Csr, span
from stream_clf.kernels.vectors import (
    Vector,
    exp,
    filled,
    larger,
    least,
    load,
    log,
    smaller,
    sqrt,
    store,
    total,
)

# The rows of `settings`: prior variances, what a row adds to them, and the repeats beyond one.
INTERCEPT_PRIOR, BLOCK_PRIOR, PRIOR, INTERCEPT_DRIFT, BLOCK_DRIFT, DRIFT, REPEATS = range(7)
# The rows of `mixture`, which are part of the model format. `SHARES` weigh the filters' scores.
MIXTURE_ROWS = 6
SHARES, _FACTORS, _LOSSES, _VARIANCES, _LOG_FACTORS, _INFORMATION = range(MIXTURE_ROWS)

_DISCOUNT = 0.999  # of a filter's loss, for each later row
_SLOW_DISCOUNT = 0.9998  # of what is known of its factor
_FARTHEST = 6.0  # a margin further on the wrong side moves the factor no more


@kernel
def learn(
    block: Array,
    rest: Csr,
    signs: Array,
    weights: Array,
    settings: Array,
    means: Array,
    covariance: Array,
    diagonal: Array,
    mixture: Array,
    gains: Array,
    scores: Array,
) -> None:
    """Score each row, and then learn it. The first column of `block` is 1.

    `means` and `covariance` are those of the block. `diagonal` has a mean and then a variance for
    each column of `rest`. `gains` is scratch space, as large as `means`.
    """
    size, one = block.shape[1], np.uint64(1)
    for i in range(len(block)):
        for k in range(*span(rest, min(i + 1, len(block) - 1))):
            prefetch(address(diagonal, np.uint64(rest.indices[k]), 0), 1)
        start, stop = span(rest, i)
        score = filled(0.0)
        for b in range(size):
            score = score + block[i, b] * load(means, b)
        for k in range(start, stop):
            score = score + rest.values[k] * load(diagonal, np.uint64(rest.indices[k]) << one)
        scores[i] = total(score * load(mixture, SHARES))
        if not weights[i] > 0.0:
            continue

        variance = filled(0.0)
        for b in range(size):
            kind, own = BLOCK_PRIOR if b else INTERCEPT_PRIOR, b * size + b
            store(covariance, own, _drifted(load(covariance, own), settings, kind))
            gain = filled(0.0)
            for c in range(size):
                gain = gain + block[i, c] * load(covariance, b * size + c)
            store(gains, b, gain)
            variance = variance + block[i, b] * gain
        for k in range(start, stop):
            x, at = rest.values[k], np.uint64(rest.indices[k]) << one
            variance = variance + x * x * _drifted(load(diagonal, at + one), settings, PRIOR)
        variance = larger(variance, 0.0)

        margin = signs[i] * score
        damping = _damping(variance)
        wrong = 1.0 / (1.0 + exp(smaller(margin * damping, 700.0)))
        share = weights[i] / (1.0 + weights[i] * variance * (math.pi / 8))
        step, shrink = signs[i] * share * wrong / damping, share * wrong * (1.0 - wrong)

        for b in range(size):
            gain = load(gains, b)
            store(means, b, load(means, b) + step * gain)
            for c in range(size):
                at = b * size + c
                store(covariance, at, load(covariance, at) - gain * load(gains, c) * shrink)
        for k in range(start, stop):
            x, place = rest.values[k], np.uint64(rest.indices[k]) << one
            own_variance = _drifted(load(diagonal, place + one), settings, PRIOR)
            gain = x * own_variance
            store(diagonal, place, load(diagonal, place) + step * gain)
            left = own_variance - gain * gain * shrink
            if settings[REPEATS, 0]:
                left = left / (1.0 + load(settings, REPEATS) * x * gain * shrink)
            store(diagonal, place + one, left)
        _mix(mixture, margin, variance, weights[i])


@helper
def _drifted(variance: Vector, settings: Array, kind: int) -> Vector:
    """Drift never takes a variance past its prior, however long a column tells nothing."""
    room = larger(load(settings, kind) - variance, 0.0)
    return variance + room * load(settings, kind + INTERCEPT_DRIFT)


@helper
def _damping(variance: Vector) -> Vector:
    """The mean of a sigmoid over a Gaussian is about that of its mean times this (MacKay)."""
    return 1.0 / sqrt(1.0 + variance * (math.pi / 8))


@helper
def _mix(mixture: Array, margin: Vector, variance: Vector, weight: float) -> None:
    """Update each filter's share of the mixture, which follows exp(-loss).

    Each score is damped by the usual variance, not the row's, so that the mixture stays linear. A
    diagonal misjudges that variance among correlated columns, so Newton's method learns a factor
    too.
    """
    usual, log_factor = load(mixture, _VARIANCES), load(mixture, _LOG_FACTORS)
    margin = margin * load(mixture, _FACTORS)
    worse = larger(0.0 - margin, 0.0)
    loss = worse + log(1.0 + exp(0.0 - margin - 2.0 * worse))
    losses = _DISCOUNT * load(mixture, _LOSSES) + weight * loss
    losses = losses - least(losses)
    wrong = 1.0 - exp(0.0 - loss)
    slope = smaller(larger(wrong * margin, -_FARTHEST), _FARTHEST)
    information = _SLOW_DISCOUNT * load(mixture, _INFORMATION) + slope * slope
    log_factor = smaller(larger(log_factor + slope / (information + 10.0), -2.0), 2.0)
    usual = usual + 0.02 * (variance - usual)
    factor, shares = exp(log_factor) * _damping(usual), exp(0.0 - losses)
    store(mixture, SHARES, shares * factor * (1.0 / total(shares)))
    store(mixture, _FACTORS, factor)
    store(mixture, _LOSSES, losses)
    store(mixture, _VARIANCES, usual)
    store(mixture, _LOG_FACTORS, log_factor)
    store(mixture, _INFORMATION, information)
