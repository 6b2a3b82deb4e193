"""The one loop of all online learners, for any number of binary problems at once.

Each problem keeps w as scale * v, so that shrinking w is one multiplication and a row costs only
its non-zeros. The sum of its weighted iterates is kept as a + tau * v in the same way (Bottou,
Stochastic Gradient Descent Tricks).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_clf.kernels.addresses import prefetch
from stream_clf.kernels.compiler import either, helper, kernel
from stream_clf.kernels.losses import Loss, terms
from stream_clf.kernels.products import CACHED_BYTES, add_wide_row, wide_dot
from stream_clf.kernels.rows import (
    Array,
    Rows,
    add_row,
    add_row_twice,
    column,
    dot_and_square,
    span,
    squared_norm,
)
from stream_clf.kernels.scattered import Table, visit

# The numbers that each problem keeps. Their order is part of the model format.
TALLY = np.dtype(
    [
        (name, np.float64)
        for name in (
            "scale",
            "intercept",
            "rows",  # learnt from so far
            "weight",  # of those rows
            "positive_weight",
            "squares",  # sum of weight |x|^2
            "norm",  # |v|^2, kept only for the projection
            "tau",
            "intercept_sum",
            "mass",  # sum of the iterates' weights in the average
            "epoch_weight",
            "epoch_loss",  # of each row before it was learnt from
            "epoch_mistakes",
        )
    ]
)

_FIRST_STEP = 1.5  # over the mean |x|^2
_INTERCEPT_SHARE = 0.1  # the intercept learns like a column with this share of the mean |x|^2
_LEAST_SCALE = 1e-6


class Rule(NamedTuple):
    """How to step. A `rate` above 0 is constant; else steps are 1 / (alpha (t + t0))."""

    alpha: float
    rate: float
    fit_intercept: bool
    average: bool
    radius: float  # w is projected into this ball


@kernel
def learn(
    table: Table,
    signs: Array,
    weights: Array,
    label_weights: Array,
    loss: Loss,
    rule: Rule,
    tallies: Array,
    v: Array,
    a: Array,
    first: int,
    scratch: Array,
    moved: Array,
) -> None:
    """Learn from each row in turn, for as many problems from `first` on as `scratch` has columns.

    `signs[i, p]` is the label of row i in problem p, or 0 if it has no part in it. Its weight
    there is multiplied by `label_weights[p, label > 0]`. `v` and `a` have a column per problem,
    or one dimension for a single problem. `moved` is scratch space too, of unsigned integers.
    """
    products, v_steps, a_steps = scratch[0], scratch[1], scratch[2]
    for i in range(len(signs)):
        row = visit(table, i)
        square = _score(v, row, first, products)
        n_moved, least_scale = 0, 1.0
        for n in range(len(products)):
            p = np.uint64(first + n)
            tally, sign, v_steps[n], a_steps[n] = tallies[p], signs[i, p], 0.0, 0.0
            weight = weights[i] * label_weights[p, np.uint64(sign > 0)]
            if sign != 0 and weight > 0.0:
                step = _step(tally, loss, rule, sign, weight, products[n], square)
                v_steps[n], a_steps[n], moved[n_moved] = step, -step * tally.tau, n
                n_moved += step != 0.0
                least_scale = min(least_scale, tally.scale)
                if rule.average:
                    # Late iterates count for more, unless the rate is constant.
                    share = weight if rule.rate > 0.0 else weight * tally.rows**2
                    tally.tau += share * tally.scale
                    tally.intercept_sum += share * tally.intercept
                    tally.mass += share
        if n_moved:
            _move(v, a, row, first, v_steps, a_steps, moved[:n_moved])
        if least_scale < _LEAST_SCALE:
            for problem in range(first, first + len(products)):
                if tallies[problem].scale < _LEAST_SCALE:
                    _rescale(tallies, problem, v, a)


@helper
def _step(
    tally: Any, loss: Loss, rule: Rule, sign: int, weight: float, product: float, square: float
) -> float:
    """Update a problem's tally for one row, and return the multiple of the row to add to v."""
    margin = sign * (tally.scale * product + tally.intercept)
    cost, slope, _ = terms(loss, margin)
    tally.rows += 1.0
    tally.weight += weight
    tally.positive_weight += weight * (sign > 0)
    tally.squares += weight * square
    tally.epoch_weight += weight
    tally.epoch_loss += weight * cost
    tally.epoch_mistakes += weight * (margin <= 0.0)

    rate, intercept_square = weight * rule.rate, 1.0 if rule.fit_intercept else 0.0
    if rule.rate == 0.0:
        # t0 follows the rows seen so far, so no pass is needed for it, and a fit can be resumed.
        start = tally.squares / (tally.rows * _FIRST_STEP)
        rate = weight / (rule.alpha * (tally.weight + weight) + start + 1e-300)
        tally.scale *= 1.0 - rate * rule.alpha
    if slope == 0.0:
        return 0.0
    step = -slope * rate
    if rule.rate == 0.0:
        intercept_square *= _INTERCEPT_SHARE * tally.squares / tally.weight + 5.0 * rule.alpha
        # Never step past where the loss's tangent reaches 0 (Asi and Duchi's truncated model):
        # then no row, however large, can make the weights diverge.
        step = min(step, cost / (-slope * (square + intercept_square) + 1e-300))
    tally.intercept += sign * step * intercept_square
    step *= sign / tally.scale
    if rule.radius < math.inf:
        tally.norm += step * (2.0 * product + step * square)
        if tally.norm * tally.scale**2 > rule.radius**2:
            tally.scale = rule.radius / math.sqrt(tally.norm)
    return float(step)


@helper
def _rescale(tallies: Array, p: int, v: Array, a: Array) -> None:
    """Fold a problem's scale into v, before a + tau * v loses its digits."""
    tally = tallies[p]
    for k in range(p, a.size, len(tallies)):
        a.flat[k] += tally.tau * v.flat[k]
    for k in range(p, v.size, len(tallies)):
        v.flat[k] *= tally.scale
    tally.norm *= tally.scale**2
    tally.tau, tally.scale = 0.0, 1.0


def _score_one(v: Array, row: Rows, first: int, out: Array) -> float:
    """Writes x . v, and returns |x|^2."""
    out[0], square = dot_and_square(row, 0, v)
    return square


def _score_many(v: Array, row: Rows, first: int, out: Array) -> float:
    wide_dot(row, 0, v, first, out)
    return squared_norm(row, 0)


def _move_one(
    v: Array, a: Array, row: Rows, first: int, v_steps: Array, a_steps: Array, moved: Array
) -> None:
    if len(a):
        add_row_twice(row, 0, v_steps[0], v, a_steps[0], a)
    else:
        add_row(row, 0, v_steps[0], v)


def _move_many(
    v: Array, a: Array, row: Rows, first: int, v_steps: Array, a_steps: Array, moved: Array
) -> None:
    _add_steps(v, row, first, v_steps, moved)
    if len(a):
        _add_steps(a, row, first, a_steps, moved)


@helper
def _add_steps(out: Array, row: Rows, first: int, steps: Array, moved: Array) -> None:
    """Only the `moved` problems have steps that are not 0."""
    if 6 * len(moved) > len(steps):
        add_wide_row(row, 0, steps, first, out)
        return
    start, stop = span(row, 0)
    if out.nbytes > CACHED_BYTES:  # each weight lies on another page, so ask for all at once
        for n in moved:
            for k in range(start, stop):
                prefetch(out[column(row, k), np.uint64(first) + n :].ctypes.data, 1)
    for n in moved:
        add_row(row, 0, steps[n], out[:, np.uint64(first) + n])


_score = either(lambda v, *_: v.ndim == 1, _score_one, _score_many)
_move = either(lambda v, *_: v.ndim == 1, _move_one, _move_many)
