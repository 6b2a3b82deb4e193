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

from stream_clf.kernels.addresses import address, prefetch
from stream_clf.kernels.compiler import either, helper, kernel
from stream_clf.kernels.losses import Hinge, Logistic, Loss, Terms, terms
from stream_clf.kernels.products import CACHED_BYTES, add_wide_row, wide_dot
from stream_clf.kernels.rows import (
    Array,
    Csr,
    Rows,
    add_row,
    add_row_twice,
    column,
    span,
    squared_norm,
    sum_terms,
    value,
)
from stream_clf.kernels.scattered import Table, visit

# The numbers that each problem keeps. Their order is part of the model format.
SCALARS = np.dtype(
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
_EXACT_PERIODS = 32  # at first the average takes every iterate, for a sample would be too small
_LONGEST_ROW = 1e3  # a far row counts as this many times the mean |x|^2


class Rule(NamedTuple):
    """How to step. A `rate` above 0 is constant; else steps fall as the rows go by."""

    alpha: float
    rate: float
    fit_intercept: bool
    average: bool
    radius: float  # w is projected into this ball
    repeats: int = 1  # a row counts as this many
    period: int = 0  # if not 0, a power of 2: the average takes one iterate in so many rows


class Steps(NamedTuple):
    """The columns' own steps. They are the same for all problems, and the loop only reads them."""

    starts: Array
    centres: Array
    centred: Array  # the columns whose centre is not 0, and then the number of columns
    intercept: float  # its step
    times: Array  # t at each row


class _HingeOrLogistic(NamedTuple):
    is_hinge: bool
    corner: float

    def terms(self, margin: float) -> Terms:
        return terms(Hinge(self.corner), margin) if self.is_hinge else terms(Logistic(), margin)


def in_common_type(loss: Loss) -> Loss:
    """The same loss, such that one compiled loop serves the three online models."""
    if isinstance(loss, Hinge):
        return _HingeOrLogistic(True, loss.corner)
    return _HingeOrLogistic(False, 0.0) if isinstance(loss, Logistic) else loss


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
    scalars: Array,
    v: Array,
    a: Array,
    first: int,
    scratch: Array,
    moved: Array,
    spare: tuple[Array, Array, Array],
    scores: Array | None,
) -> None:
    """Learn from each row in turn, for as many problems from `first` on as `scratch` has columns.

    `signs[i, p]` is the label of row `offset + i` in problem p, or 0 if it has no part in it. Its
    weight there is multiplied by `label_weights[p, label > 0]`. `v` and `a` have a column per
    problem, or one dimension for a single problem. `moved` is scratch space too, of unsigned
    integers. `spare` has room for a row's values, twice, and its indices, if there are `steps`.
    `scores` gets, like `signs`, what the model said of each row before it learnt it.
    """
    # A helper is compiled again into each of its callers, so they are called from here directly.
    # Numba drops the branches for the other number of dimensions.
    products, v_steps, a_steps = scratch[0], scratch[1], scratch[2]
    for i in range(len(signs)):
        row, time = _centre(steps, visit(table, offset + i), spare), 0.0
        if steps is not None:
            time = steps.times[i]
        if scores is not None:
            for n in range(first, first + len(products)):
                scores[i, n] = _score(scalars, n, rule, steps, time, row, v, a)
        if v.ndim == 1:
            model = steps, rule.alpha * time, v
            products[0], square = sum_terms(row, 0, _score_terms, model, (0.0, 0.0))
        else:
            scaled, square = _scale_row(steps, rule.alpha * time, row, spare[1])
            wide_dot(scaled, 0, v, first, products)
        n_moved, due = 0, False
        for n in range(1 if v.ndim == 1 else len(products)):
            p = np.uint64(first + n)
            problem, sign, v_steps[n], a_steps[n] = scalars[p], signs[i, p], 0.0, 0.0
            weight = rule.repeats * weights[i] * label_weights[p, np.uint64(sign > 0)]
            if sign != 0 and weight > 0.0:
                step = _step(problem, loss, rule, steps, sign, weight, products[n], square, time)
                v_steps[n], a_steps[n], moved[n_moved] = step, -step * problem.tau, n
                n_moved += step != 0.0
                due |= problem.scale < _LEAST_SCALE
                if rule.average:
                    if 0 < _EXACT_PERIODS * rule.period < problem.rows:
                        if int(problem.rows) & (rule.period - 1) >= rule.repeats:
                            continue
                        # With tau at 0 again, the next rows leave `a` alone.
                        weight, due = rule.period * problem.weight / problem.rows, True
                    # Late iterates count for more, unless the rate is constant.
                    share = weight if rule.rate > 0.0 else weight * problem.rows * problem.rows
                    problem.tau += share * problem.scale
                    problem.intercept_sum += share * problem.intercept
                    problem.time_sum += share * time
                    problem.mass += share
        if v.ndim == 1:
            if a_steps[0] != 0.0:
                add_row_twice(row, 0, v_steps[0], v, a_steps[0], a)
            elif n_moved:
                add_row(row, 0, v_steps[0], v)
        else:
            for out, factors in (v, v_steps), (a, a_steps):
                if n_moved and len(out):
                    _add_steps(out, row, first, factors, moved, n_moved)
        if due:
            for n in range(first, first + len(products)):
                if v.ndim == 1 or scalars[n].scale < _LEAST_SCALE:
                    _rescale(scalars, n, v, a)


@helper
def _score(
    scalars: Array,
    p: int,
    rule: Rule,
    steps: Steps | None,
    time: float,
    row: Rows,
    v: Array,
    a: Array,
) -> float:
    """A row's score under the weights that `OnlineState.parameters` gives."""
    problem, total = scalars[p], 0.0
    mass = max(problem.mass, 1e-300)
    time = problem.time_sum / mass if rule.average else time
    for k in range(*span(row, 0)):
        j = column(row, k)
        at = np.int64(j) * len(scalars) + p
        w = a.flat[at] + problem.tau * v.flat[at] if rule.average else problem.scale * v.flat[at]
        if steps is not None:
            w /= rule.alpha * time + steps.starts[j]
        total += value(row, 0, k) * w
    return float(
        (total + problem.intercept_sum) / mass if rule.average else total + problem.intercept
    )


@helper
def _step(
    problem: Any,
    loss: Loss,
    rule: Rule,
    steps: Steps | None,
    sign: int,
    weight: float,
    product: float,
    square: float,
    time: float,
) -> float:
    """Update a problem's scalars for one row, and return the multiple of the row to add to v."""
    margin = sign * (problem.scale * product + problem.intercept)
    cost, slope, _ = terms(loss, margin)
    problem.rows += rule.repeats
    problem.weight += weight
    problem.positive_weight += weight * (sign > 0)
    problem.epoch_weight += weight
    problem.epoch_loss += weight * cost
    problem.epoch_mistakes += weight * (margin <= 0.0)

    rate, intercept_square = weight * rule.rate, 1.0
    if rule.rate == 0.0:
        rate, intercept_square = _rates(steps, problem, rule.alpha, weight, square, time)
    if slope == 0.0:
        return 0.0
    step = -slope * rate
    intercept_square *= rule.fit_intercept
    if rule.rate == 0.0:
        # Never step past where the loss's tangent reaches 0 (Asi and Duchi's truncated model):
        # then no row, however large, can make the weights diverge.
        # A repeated row may go twice as far: that moves no further from any w beyond the zero.
        step = min(
            step, min(rule.repeats, 2) * cost / (-slope * (square + intercept_square) + 1e-300)
        )
    problem.intercept += sign * step * intercept_square
    step *= sign / problem.scale
    if rule.radius < math.inf:
        problem.norm += step * (2.0 * product + step * square)
        if problem.norm * problem.scale * problem.scale > rule.radius * rule.radius:
            problem.scale = rule.radius / math.sqrt(problem.norm)
    return float(step)


def _shared_rates(
    steps: None, problem: Any, alpha: float, weight: float, square: float, time: float
) -> tuple[float, float]:
    """Shrinks w, and returns the rate of the weights and the intercept's multiple of it."""
    if problem.squares > 0.0 and square * problem.weight > _LONGEST_ROW * problem.squares:
        square = _LONGEST_ROW * problem.squares / problem.weight
    problem.squares += weight * min(square, LARGEST * LARGEST)
    # t0 follows the rows seen so far, so no pass is needed for it, and a fit can be resumed.
    start = problem.squares / (problem.rows * _FIRST_STEP)
    rate = weight / (alpha * (problem.weight + weight) + start + 1e-300)
    problem.scale *= 1.0 - rate * alpha
    return rate, _INTERCEPT_SHARE * problem.squares / problem.weight + 5.0 * alpha


def _own_rates(
    steps: Steps, problem: Any, alpha: float, weight: float, square: float, time: float
) -> tuple[float, float]:
    """The penalty grows by alpha with every row, so a problem's weights must sum to t."""
    return weight * time / problem.weight, steps.intercept


@helper
def _score_terms(x: float, j: int, model: tuple[Steps | None, float, Array]) -> tuple[float, float]:
    """A value's part of the row's score, and of what adding the row to v adds to that score."""
    steps, penalty, v = model
    scaled = _scale_value(steps, penalty, x, j)
    return scaled * v[j], scaled * x


def _scale_shared(steps: None, penalty: float, row: Any, out: Array) -> tuple[Rows, float]:
    """The row whose product with v is the score, and its product with the given row."""
    return row, squared_norm(row, 0)


def _scale_own(steps: Steps, penalty: float, row: Any, out: Array) -> tuple[Rows, float]:
    start, stop = span(row, 0)
    for k in range(start, stop):
        out[k] = value(row, 0, k) / (penalty + steps.starts[column(row, k)])
    square = 0.0
    for k in range(start, stop):  # in a loop that writes, rounding would depend on addresses
        square += value(row, 0, k) * out[k]
    return Csr(out, row.indices, row.indptr, 0), square


def _centre_dense(steps: Steps, row: Any, spare: Any) -> Any:
    values = spare[0]
    start, stop = span(row, 0)
    for k in range(start, stop):
        values[k] = value(row, 0, k) - steps.centres[k]
    return Csr(values, row.indices, row.indptr, 0)


def _centre_sparse(steps: Steps, row: Any, spare: Any) -> Any:
    """Only columns that most rows have are centred, so this adds few values to the row."""
    start, stop = span(row, 0)
    values, _, indices = spare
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
def _rescale(scalars: Array, p: int, v: Array, a: Array) -> None:
    """Fold a problem's tau into a and its scale into v, before a + tau * v loses its digits."""
    problem = scalars[p]
    for k in range(p, a.size, len(scalars)):
        a.flat[k] += problem.tau * v.flat[k]
    for k in range(p, v.size, len(scalars)):
        v.flat[k] *= problem.scale
    problem.norm *= problem.scale * problem.scale
    problem.tau, problem.scale = 0.0, 1.0


@helper
def _add_steps(out: Array, row: Rows, first: int, steps: Array, moved: Array, count: int) -> None:
    """Only the first `count` problems in `moved` have steps that are not 0."""
    if 6 * count > len(steps):
        add_wide_row(row, 0, steps, first, out)
        return
    start, stop = span(row, 0)
    if out.nbytes > CACHED_BYTES:  # each weight lies on another page, so ask for all at once
        for n in range(count):
            for k in range(start, stop):
                prefetch(address(out, column(row, k), np.uint64(first) + moved[n]), 1)
    for n in range(count):
        p, step = np.uint64(first) + moved[n], steps[moved[n]]
        for k in range(start, stop):
            out[column(row, k), p] += step * value(row, 0, k)


def _is_shared(steps: Any, *_: Any) -> bool:
    return bool(steps == types.none)


_rates = either(_is_shared, _shared_rates, _own_rates)
_scale_value = either(
    _is_shared,
    lambda steps, penalty, x, j: x,
    lambda steps, penalty, x, j: x / (penalty + steps.starts[j]),
)
_scale_row = either(_is_shared, _scale_shared, _scale_own)
_centre_own = either(lambda _, row, *__: row.types[1] == types.none, _centre_dense, _centre_sparse)
_centre = either(
    _is_shared,
    lambda steps, row, spare: row,
    lambda steps, row, spare: _centre_own(steps, row, spare),
)
