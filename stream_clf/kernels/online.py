"""The one loop of all online learners, for any number of binary problems at once.

Each problem keeps w as scale * v, so that shrinking w is one multiplication and a row costs only
its non-zeros. The sum of its weighted iterates is kept as a + tau * v in the same way (Bottou,
Stochastic Gradient Descent Tricks).

Where columns have their own steps, w_j = v_j / (alpha t + start_j) after t rows.
So v sums the gradients, and the growing divisor shrinks each weight at its own pace, also in rows
that lack its column (Xiao, Dual Averaging Methods for Regularized Stochastic Learning).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from stream_clf.kernels.addresses import prefetch
from stream_clf.kernels.compiler import either, helper, kernel
from stream_clf.kernels.losses import Loss, terms
from stream_clf.kernels.products import CACHED_BYTES, add_wide_row, wide_dot
from stream_clf.kernels.rows import (
    Array,
    Csr,
    Rows,
    add_row,
    add_row_twice,
    column,
    dot_and_square,
    span,
    squared_norm,
    value,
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
            "time_sum",  # of t, weighted as the iterates are
        )
    ]
)

LARGEST = 1e100  # a value counts as no more, so that sums of squares stay finite
_FIRST_STEP = 1.5  # over the mean |x|^2
_INTERCEPT_SHARE = 0.1  # the intercept learns like a column with this share of the mean |x|^2
_LEAST_SCALE = 1e-6
_LONGEST_ROW = 1e3  # a far row counts as this many times the mean |x|^2


class Rule(NamedTuple):
    """How to step. A `rate` above 0 is constant; else steps fall as the rows go by."""

    alpha: float
    rate: float
    fit_intercept: bool
    average: bool
    radius: float  # w is projected into this ball


class Steps(NamedTuple):
    """The columns' own steps. They are the same for all problems, and the loop only reads them."""

    starts: Array
    centres: Array
    centred: Array  # the columns whose centre is not 0, and then the number of columns
    intercept: float  # its step
    times: Array  # t at each row


@kernel
def learn(
    table: Table,
    offset: int,
    signs: Array,
    weights: Array,
    label_weights: Array,
    loss: Loss,
    rule: Rule,
    steps: Steps | None,
    tallies: Array,
    v: Array,
    a: Array,
    first: int,
    scratch: Array,
    moved: Array,
    spare: tuple[Array, Array, Array],
) -> None:
    """Learn from each row in turn, for as many problems from `first` on as `scratch` has columns.

    `signs[i, p]` is the label of row `offset + i` in problem p, or 0 if it has no part in it. Its
    weight there is multiplied by `label_weights[p, label > 0]`. `v` and `a` have a column per
    problem, or one dimension for a single problem. `moved` is scratch space too, of unsigned
    integers. `spare` has room for a row's values, twice, and its indices, if there are `steps`.
    """
    products, v_steps, a_steps = scratch[0], scratch[1], scratch[2]
    for i in range(len(signs)):
        stored = visit(table, offset + i)
        row, square, time = _read(steps, stored, i, rule.alpha, spare, v, first, products)
        n_moved, least_scale = 0, 1.0
        for n in range(len(products)):
            p = np.uint64(first + n)
            tally, sign, v_steps[n], a_steps[n] = tallies[p], signs[i, p], 0.0, 0.0
            weight = weights[i] * label_weights[p, np.uint64(sign > 0)]
            if sign != 0 and weight > 0.0:
                step = _step(tally, loss, rule, steps, sign, weight, products[n], square, time)
                v_steps[n], a_steps[n], moved[n_moved] = step, -step * tally.tau, n
                n_moved += step != 0.0
                least_scale = min(least_scale, tally.scale)
                if rule.average:
                    # Late iterates count for more, unless the rate is constant.
                    share = weight if rule.rate > 0.0 else weight * tally.rows**2
                    tally.tau += share * tally.scale
                    tally.intercept_sum += share * tally.intercept
                    tally.time_sum += share * time
                    tally.mass += share
        if n_moved:
            _move(v, a, row, first, v_steps, a_steps, moved[:n_moved])
        if least_scale < _LEAST_SCALE:
            for problem in range(first, first + len(products)):
                if tallies[problem].scale < _LEAST_SCALE:
                    _rescale(tallies, problem, v, a)


@helper
def _step(
    tally: Any,
    loss: Loss,
    rule: Rule,
    steps: Steps | None,
    sign: int,
    weight: float,
    product: float,
    square: float,
    time: float,
) -> float:
    """Update a problem's tally for one row, and return the multiple of the row to add to v."""
    margin = sign * (tally.scale * product + tally.intercept)
    cost, slope, _ = terms(loss, margin)
    tally.rows += 1.0
    tally.weight += weight
    tally.positive_weight += weight * (sign > 0)
    tally.epoch_weight += weight
    tally.epoch_loss += weight * cost
    tally.epoch_mistakes += weight * (margin <= 0.0)

    rate, intercept_square = weight * rule.rate, 1.0
    if rule.rate == 0.0:
        rate, intercept_square = _rates(steps, tally, rule.alpha, weight, square, time)
    if slope == 0.0:
        return 0.0
    step = -slope * rate
    intercept_square *= rule.fit_intercept
    if rule.rate == 0.0:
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


def _shared_rates(
    steps: None, tally: Any, alpha: float, weight: float, square: float, time: float
) -> tuple[float, float]:
    """Shrinks w, and returns the rate of the weights and the intercept's multiple of it."""
    if tally.squares > 0.0 and square * tally.weight > _LONGEST_ROW * tally.squares:
        square = _LONGEST_ROW * tally.squares / tally.weight
    tally.squares += weight * min(square, LARGEST**2)
    # t0 follows the rows seen so far, so no pass is needed for it, and a fit can be resumed.
    start = tally.squares / (tally.rows * _FIRST_STEP)
    rate = weight / (alpha * (tally.weight + weight) + start + 1e-300)
    tally.scale *= 1.0 - rate * alpha
    return rate, _INTERCEPT_SHARE * tally.squares / tally.weight + 5.0 * alpha


def _own_rates(
    steps: Steps, tally: Any, alpha: float, weight: float, square: float, time: float
) -> tuple[float, float]:
    """The penalty grows by alpha with every row, so a problem's weights must sum to t."""
    return weight * time / tally.weight, steps.intercept


def _read_shared(
    steps: None, row: Rows, i: int, alpha: float, spare: Any, v: Array, first: int, out: Array
) -> tuple[Rows, float, float]:
    """Writes the scores. Returns the row to add to v, what that adds to its own score, and t."""
    return row, _score(v, row, first, out), 0.0


def _read_own(
    steps: Steps, row: Rows, i: int, alpha: float, spare: Any, v: Array, first: int, out: Array
) -> tuple[Rows, float, float]:
    centred = _centre(row, steps, spare[0], spare[2])
    scaled, penalty, square = spare[1], alpha * steps.times[i], 0.0
    start, stop = span(centred, 0)
    for k in range(start, stop):
        scaled[k] = value(centred, 0, k) / (penalty + steps.starts[column(centred, k)])
    for k in range(start, stop):  # in a loop that writes, rounding would depend on addresses
        square += value(centred, 0, k) * scaled[k]
    _score(v, Csr(scaled, centred.indices, centred.indptr, 0), first, out)
    return centred, square, steps.times[i]


def _centre_dense(row: Any, steps: Steps, values: Array, indices: Array) -> Any:
    start, stop = span(row, 0)
    for k in range(start, stop):
        values[k] = value(row, 0, k) - steps.centres[k]
    return Csr(values, row.indices, row.indptr, 0)


def _centre_sparse(row: Any, steps: Steps, values: Array, indices: Array) -> Any:
    """Only columns that most rows have are centred, so this adds few values to the row."""
    start, stop = span(row, 0)
    size, n = 0, 0
    for k in range(start, stop + np.uint64(1)):
        j = column(row, k) if k < stop else steps.centred[-1]
        while steps.centred[n] < j:
            indices[size], values[size] = steps.centred[n], -steps.centres[steps.centred[n]]
            size, n = size + 1, n + 1
        if k < stop:
            indices[size], values[size] = j, value(row, 0, k) - steps.centres[j]
            size, n = size + 1, n + (steps.centred[n] == j)
    return Csr(values, indices, (0, size), 0)  # type: ignore[arg-type]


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


_rates = either(lambda steps, *_: steps == types.none, _shared_rates, _own_rates)
_read = either(lambda steps, *_: steps == types.none, _read_shared, _read_own)
_centre = either(lambda row, *_: row.types[1] == types.none, _centre_dense, _centre_sparse)
_score = either(lambda v, *_: v.ndim == 1, _score_one, _score_many)
_move = either(lambda v, *_: v.ndim == 1, _move_one, _move_many)
