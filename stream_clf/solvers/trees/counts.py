"""A table of counts, shown as the rows that it stands for.

Whole rows of it cannot be held out or put in folds: the row that stays has the same values and the
other label. And trees judge leaves and levels by their numbers of rows.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.data.splits import draws
from stream_clf.engine.plan import Listing, Pass, Plan, Several, advance, relayed
from stream_clf.engine.row_orders import AnyOrder, Derived, Sample
from stream_clf.kernels.rows import Array, Rows
from stream_clf.solvers.copies import hash_rows, lists_counts
from stream_clf.solvers.trees.levels import N_FOLDS

T = TypeVar("T")


def on_counted_rows(
    fit: Callable[[int], Plan[T]], n_rows: int, values_of: Callable[[Rows], Array], most_rows: int
) -> Plan[T]:
    """`fit(n_rows)`. If its first pass finds a table of counts, it begins anew on the pieces."""
    plan, stride = fit(n_rows), -(-n_rows // most_rows)
    state = advance(plan)
    assert isinstance(state, Pass)
    listing = Listing(functools.partial(_weighted_rows, values_of, Sample(stride)))
    answers = yield replace(state, reducer=Several([state.reducer, listing]))
    if pieces := _pieces_for(answers.pop(), stride, most_rows):
        del answers, plan
        return (yield from relayed(fit(pieces.n_rows), functools.partial(pieces.relay, n_rows)))
    state = advance(plan, answers.pop())
    while isinstance(state, Pass):
        state = advance(plan, (yield state))
    return state.result


def _weighted_rows(
    values_of: Callable[[Rows], Array], sample: Sample, chunk: Chunk
) -> tuple[Array, ...]:
    if chunk.weights is None:
        return ()
    own = chunk.take(np.flatnonzero(sample.holds(chunk.ids) & (chunk.weights > 0)))
    return hash_rows(values_of(own.rows)), own.labels, own.row_weights


def _pieces_for(parts: Sequence[tuple[Array, ...]], stride: int, most: int) -> "_Pieces | None":
    """None unless these rows, one of every `stride`, are from a table of counts."""
    if not any(parts):
        return None
    hashes, targets, weights = map(np.hstack, zip(*filter(None, parts), strict=True))
    if not len(weights) or not lists_counts(hashes, targets, weights):
        return None
    unit = 1.0
    if (weights % 1).any():  # shares, or sums of weights
        # Single observations are the lightest rows, and about as many as the cases with one label.
        n_alone = np.sum(np.unique(hashes, return_counts=True)[1] == 1)
        unit = float(np.sort(weights)[n_alone])
    pieces = _Pieces(unit, stride * weights.sum() / most, most)
    n_pieces = int(pieces.numbers(weights).sum())
    return replace(pieces, n_rows=stride * n_pieces) if n_pieces > len(weights) else None


@dataclass(frozen=True)
class _Pieces:
    """Cuts rows into pieces that weigh a `unit`. To bound the work, heavy rows get `large` ones."""

    unit: float
    large: float
    most: int
    n_rows: int = 0

    def numbers(self, weights: Array) -> Array:
        """With two pieces to a fold, a row is in most folds and held-out sets."""
        allowed = np.clip(weights / self.large, 2 * N_FOLDS, self.most)
        wanted = np.minimum(weights, allowed * self.unit) / self.unit
        return np.asarray(np.maximum(wanted.round(), weights > 0), np.int64)

    def relay(self, n_uncut: int, request: Pass) -> Pass:
        """A sample is drawn from the pieces, or it would miss whole cases."""
        order, stride = request.order, 1
        if isinstance(order, Sample):
            order, stride = AnyOrder(), order.stride
        elif isinstance(order, Derived):
            order = replace(order, row_bytes=-(-self.n_rows // n_uncut) * order.row_bytes)
        return replace(request, order=order).through(functools.partial(self._cut, stride))

    def _cut(self, stride: int, chunk: Chunk) -> Chunk:
        numbers = self.numbers(chunk.row_weights)
        owners = np.arange(chunk.n_rows).repeat(numbers)
        ids = chunk.ids[owners] * self.most + np.arange(len(owners)) - owners.searchsorted(owners)
        drawn = draws(ids, 0, "pieces") * stride < 1
        shares = replace(chunk, weights=chunk.row_weights / np.maximum(numbers, 1))
        return shares.take(owners[drawn]).numbered(0, ids[drawn])
