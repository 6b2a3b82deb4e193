"""Dual coordinate ascent and its proof, for one binary problem or for a stack of sixteen.

For a stack, the arrays of signs, costs, shares, weights and sums have a last axis of 16, and each
of their rows is one vector. `signs` is a row's label in each problem, or 0 where it has no part.
Its cost is its weight times `costs[0]` if negative, or `costs[1]` if positive. With the dual value
a = cost * share, the model is w = sum a y x.
"""

from typing import Any

import numpy as np
from numba import types

from stream_clf.kernels.addresses import prefetch_row
from stream_clf.kernels.compiler import either, helper, kernel
from stream_clf.kernels.dual_losses import DualLoss, gain, is_logistic, step, terms
from stream_clf.kernels.products import CACHED_STACK_BYTES
from stream_clf.kernels.rows import Array, column, span, sum_terms, value
from stream_clf.kernels.scattered import ROWS_AHEAD, Table, locate, visit
from stream_clf.kernels.vectors import (
    Vector,
    absolute,
    double,
    get,
    if_positive,
    larger,
    least,
    like,
    most,
    put,
    single,
    smaller,
    sqrt,
    zero_like,
)

# The rows of `sums`. Both kernels sum the dual values of each class, cost * loss, and the rows'
# parts of the gap. An epoch sums the changes of the first two, and the others before its steps.
# `MOVE` is the sum of its squared moves of the scores' own parts: change^2 |x|^2.
N_SUMS = 9
NEGATIVE, POSITIVE, LOSS, GAP, INTERCEPT, MOVE, _ROWS, _FREE, _DRIFTS = range(N_SUMS)

_LEAST_FREE = 30.0  # rows, before their drift is believed
_SAFE_DRIFTS = 1.5  # shrinking skips a row for one epoch per such distance from the margin
_MOST_SKIPS = 10.0
_NEGLIGIBLE = 0.15  # of the mean row's part of the gap: such a row is not worth a logistic step
# Steps divided by the number of lanes are best if all lanes pull the same way, which they seldom
# do. Any divisor above half that number still raises the dual.
_DIVISOR_PER_LANE = 0.6


@kernel
def ascend(
    loss: DualLoss,
    table: Table,
    part: tuple[int, int, int],
    ids: Array,
    signs: Array,
    weights: Array,
    costs: Array,
    shares: Array,
    skips: Array,
    w: Array,
    reciprocals: Array | None,
    caps: Array,
    rho: Array,
    n_lanes: int,
    sums: Array,
    scratch: Array,
) -> None:
    """Raise the dual by the share of each row in `range(*part)` in turn.

    The intercept moves by `rho` times each change of sum a y: that is the augmented Lagrangian
    of the constraint sum a y = 0. A lane moves the model as if all lanes took its steps, so the
    mean of their models belongs to the new shares (CoCoA+, Ma and others, 2015).
    `shares` and `skips`, the epochs that may skip a row, are indexed by `ids`. A column's moves
    are damped by min(cap * its reciprocal, 1). `scratch` has two rows as long as the part.
    """
    picks, order = scratch[0], scratch[1]
    n_active = _pick_active(part, ids, skips, table.order, picks, order)
    active = Table(table.places, order[:n_active], table.values, table.indices)
    number, negligible = w.dtype.type, _NEGLIGIBLE if is_logistic(loss) else 0.0
    cap = like(w, get(caps, 0))
    model = w, reciprocals, cap
    zeros = _score_terms(0.0, np.uint64(0), model)
    divisor = larger(_DIVISOR_PER_LANE * n_lanes, 1.0)
    for n in range(n_active):
        row, i = visit(active, n), np.uint64(picks[n])
        prefetch_row(shares, ids[picks[min(n + ROWS_AHEAD, n_active - 1)]])
        sign, own = single(get(signs, i)), np.uint64(ids[i])
        product, square = sum_terms(row, 0, _score_terms, model, zeros)
        if w.ndim == 2 and w.nbytes > CACHED_STACK_BYTES:
            following = locate(active, min(n + 1, n_active - 1))
            for k in range(*span(following, 0)):
                prefetch_row(w, column(following, k))
        exact_cost = weights[i] * _by_sign(_pair(costs), sign)
        cost, old = single(exact_cost), get(shares, own)
        margin = sign * (product + single(get(sums, INTERCEPT)))
        curvature = divisor * cost * (square + single(get(rho, 0)))
        new, row_loss, gap, residual, inside = step(loss, margin, old, curvature)
        _add(sums, LOSS, cost * row_loss)
        _add(sums, GAP, cost * gap)
        _add(sums, _ROWS, 1.0)
        # A free row's last step left no residual, so the one it has now shows how far scores drift.
        free = if_positive(cost * inside, 1.0, 0.0)
        _add(sums, _FREE, free)
        _add(sums, _DRIFTS, free * residual * residual)
        if most(cost * gap * get(sums, _ROWS) - negligible * get(sums, GAP)) <= 0.0:
            if most(free + cost * gap) <= 0.0:
                skips[own] = _safe_epochs(sums, cost, residual)
            continue
        put(shares, own, if_positive(cost, new, 0.0))
        change = exact_cost * (double(get(shares, own)) - old)
        _add(sums, POSITIVE, if_positive(sign, change, 0.0))
        _add(sums, NEGATIVE, if_positive(sign, 0.0, change))
        _add(sums, MOVE, change * change * (square + get(rho, 0)))
        _add(sums, INTERCEPT, n_lanes * sign * change * get(rho, 0))
        factor = like(w, n_lanes * sign * change)
        start, stop = span(row, 0)
        for k in range(start, stop):
            j = column(row, k)
            put(w, j, get(w, j) + _damped(number(value(row, 0, k)), j, reciprocals, cap) * factor)


@helper
def _score_terms(x: float, j: Any, model: tuple[Array, Array | None, Vector]) -> tuple[Vector, ...]:
    """A value's part of the score, and of the damped |x|^2."""
    w, reciprocals, cap = model
    own = w.dtype.type(x)
    return own * get(w, j), _damped(own, j, reciprocals, cap) * own


_damped = either(
    lambda x, j, reciprocals, cap: reciprocals == types.none,
    lambda x, j, reciprocals, cap: x,
    lambda x, j, reciprocals, cap: x * smaller(cap * reciprocals[j], np.float32(1)),
)


@helper
def _pick_active(
    part: tuple[int, int, int],
    ids: Array,
    skips: Array,
    order: Array,
    picks: Array,
    picked_order: Array,
) -> int:
    """List the rows that this epoch does not skip, and count the epoch off for the others."""
    kept = np.uint64(0)
    for n in range(*part):
        i = np.uint64(n)
        own = np.uint64(ids[i])
        picks[kept], picked_order[kept] = i, order[i]
        kept += np.uint64(skips[own] == 0)
        skips[own] -= skips[own] > 0
    return np.int64(kept)  # type: ignore[return-value]


@helper
def _safe_epochs(sums: Array, cost: Vector, residual: Vector) -> int:
    """How many epochs may skip a row that all its problems hold at a limit."""
    free = single(get(sums, _FREE))
    drift = sqrt((single(get(sums, _DRIFTS)) + 1e-12) / larger(free, 1.0))
    drift = if_positive(free - _LEAST_FREE, drift, 1.0)
    epochs = if_positive(cost, absolute(residual) / (_SAFE_DRIFTS * drift), _MOST_SKIPS)
    return int(least(smaller(epochs, _MOST_SKIPS)))


@kernel
def add_dual_sums(
    loss: DualLoss,
    signs: Array,
    weights: Array,
    costs: Array,
    shares: Array | None,
    scales: Array | None,
    intercept: Array,
    scores: Array,
    sums: Array,
) -> None:
    """Add to `sums` in float64, and replace each row's w . x in `scores` by its a y.

    Without `shares`, each row takes the one that suits its margin. For a proof, they are
    multiplied by `scales`, which is shaped like `costs`. Only then is the gap summed.
    """
    # With the sums in variables, the loop of a single problem vectorises.
    negative = positive = total_loss = gap = zero_like(sums)
    cost_pair, offset = _pair(costs), get(intercept, 0)
    if scales is not None:
        scale_pair = _pair(scales)
    for i in range(len(signs)):
        sign = double(get(signs, i))
        cost, margin = weights[i] * _by_sign(cost_pair, sign), sign * (get(scores, i) + offset)
        row_loss, share = terms(loss, margin)
        if shares is not None:
            share = double(get(shares, i))
        if scales is not None:
            share = share * _by_sign(scale_pair, sign)
            gap = gap + cost * (row_loss - gain(loss, share) + share * margin)
        total_loss = total_loss + cost * row_loss
        positive = positive + if_positive(sign, cost * share, 0.0)
        negative = negative + if_positive(sign, 0.0, cost * share)
        put(scores, i, sign * cost * share)
    _add(sums, NEGATIVE, negative)
    _add(sums, POSITIVE, positive)
    _add(sums, LOSS, total_loss)
    _add(sums, GAP, gap)


@helper
def _pair(by_class: Array) -> tuple[Vector, Vector]:
    return get(by_class, NEGATIVE), get(by_class, POSITIVE)


@helper
def _by_sign(pair: tuple[Vector, Vector], sign: Vector) -> Vector:
    return if_positive(sign, pair[POSITIVE], pair[NEGATIVE]) * absolute(sign)


@helper
def _add(sums: Array, which: int, amount: Vector) -> None:
    put(sums, which, get(sums, which) + amount)
