"""Binary problems side by side, and the pass that proves how far each is from its optimum.

    primal   |w|^2 / 2 + sum_i cost_i loss(m_i),   m_i = y_i (w . x_i + b),   cost = C weight
    dual     sum_i cost_i gain(s_i) - |v|^2 / 2,   v = sum_i cost_i s_i y_i x_i

Shares s are feasible if they lie in their range and, with an intercept, sum cost s y = 0. The dual
is then below the optimum, and the primal exceeds it by a sum of terms that are never negative:

    gap      sum_i cost_i [loss(m_i) - gain(s_i) + s_i m_i] + |w - v|^2 / 2
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stream_clf.chunk import Chunk
from stream_clf.engine.plan import Listing, Plan, summarise
from stream_clf.kernels.addresses import aligned_zeros
from stream_clf.kernels.dual import GAP, LOSS, N_SUMS, add_dual_sums
from stream_clf.kernels.dual_losses import DualLoss
from stream_clf.kernels.products import add_transposed_product, dots, for_kernel, product
from stream_clf.kernels.rows import Array
from stream_clf.kernels.vectors import STACK
from stream_clf.solvers.problems import Problems
from stream_clf.solvers.smooth.row_terms import score_tiles
from stream_clf.stats.moments import ratio


@dataclass(frozen=True)
class Member:
    """One of some `Problems`, at this C. `rows` marks the rows of a chunk that it learns from."""

    problem: int
    C: float
    rows: Callable[[Chunk], Array] | None = None

    def view(self, problems: Problems, chunk: Chunk) -> Chunk:
        """Its rows, with targets 0 and 1."""
        own = chunk if self.rows is None else chunk.take(np.flatnonzero(self.rows(chunk)))
        return problems.view(self.problem, own)


@dataclass(frozen=True)
class Stack:
    """One member, or up to sixteen. Its arrays have a last axis of `width`.

    Spare places repeat the first member, so they never hold up the others. `known_signs` are those
    of all rows, if they are few.
    """

    loss: DualLoss
    problems: Problems
    members: Sequence[Member]
    fit_intercept: bool
    known_signs: Array | None = None

    @property
    def width(self) -> int:
        return 1 if len(self.members) == 1 else STACK

    def padded(self, values: Sequence[object]) -> Array:
        """The members' values, with one for each place."""
        return np.array([*values, *[values[0]] * (self.width - len(values))])

    @functools.cached_property
    def costs(self) -> Array:
        """C times the weight of the negative label (row 0) and of the positive one (row 1)."""
        weights = self.problems.sign_weights
        return self.padded([member.C * weights[member.problem] for member in self.members]).T.copy()

    @functools.cached_property
    def _numbers(self) -> Array:
        return self.padded([member.problem for member in self.members])

    def signs(self, chunk: Chunk) -> Array:
        """Each row's sign in each place."""
        if self.known_signs is not None:
            return rows_of(self.known_signs, chunk)
        signs = self.problems.signs(chunk.labels, self._numbers)
        subsets = [member.rows for member in self.members]
        if any(subsets):
            distinct = list(dict.fromkeys(subsets))
            everything = np.ones(chunk.n_rows, bool)
            masks = np.column_stack([rows(chunk) if rows else everything for rows in distinct])
            signs *= masks.take(self.padded(list(map(distinct.index, subsets))), axis=1)
        return signs

    def with_known_signs(self, n_rows: int) -> Plan["Stack"]:
        """Picking sixteen of many labels can take longer than learning from a row in the cache."""
        signs = np.zeros((n_rows, self.width), np.int8)
        for ids, own in (yield from summarise(Listing(self._numbered_signs), "signs")):
            signs[ids] = own
        return replace(self, known_signs=signs)

    def _numbered_signs(self, chunk: Chunk) -> tuple[Array, Array]:
        return chunk.ids, self.signs(chunk)

    def zeros(self, length: int, dtype: type = np.float64) -> Array:
        return aligned_zeros((length, self.width), dtype)

    def measure(
        self, w: Array, intercept: Array, shares: Array | None, duals: Array | None, name: str
    ) -> Plan["Measured"]:
        """One pass at this model, with these shares, or else with those that suit the margins.

        `duals` are their sums of dual values by class. If they are given, the heavier class is
        scaled down to the other's sum, which makes the shares feasible.
        """
        scales = None if duals is None else np.ones((2, self.width))
        if duals is not None and self.fit_intercept:
            scales = ratio(np.tile(np.maximum(duals.min(axis=0), 0), (2, 1)), duals)
        reducer = _Measuring(self, w, intercept.reshape(1, -1), shares, scales)
        sums = yield from summarise(reducer, name)
        difference = np.subtract(w, sums.implied, out=sums.implied)
        gap = sums.totals[GAP] + dots(difference, difference) / 2
        primal = sums.totals[LOSS] + dots(w, w) / 2
        return Measured(primal, np.maximum(gap, 0), sums.totals[:2], difference)


class Measured(NamedTuple):
    """`gap` holds only if the shares were feasible. `difference` is w - v."""

    primal: Array
    gap: Array
    duals: Array
    difference: Array


def rows_of(array: Array, chunk: Chunk) -> Array:
    """The chunk's part of an array that has a row for each of the dataset's."""
    if chunk.picked is None:
        return array[chunk.offset : chunk.offset + chunk.n_rows]
    return array.take(chunk.ids, axis=0)


@dataclass(frozen=True)
class ClassWeightsOfStack:
    """Sums the weight of the negative rows (row 0) and the positive ones (row 1) in each place."""

    stack: Stack

    def start(self) -> Array:
        return self.stack.zeros(2)

    def add(self, summary: Array, chunk: Chunk) -> Array:
        signs, weights = self.stack.signs(chunk), chunk.row_weights
        summary += weights @ (signs < 0), weights @ (signs > 0)
        return summary


class _Sums(NamedTuple):
    totals: Array
    implied: Array


@dataclass(frozen=True)
class _Measuring:
    stack: Stack
    w: Array
    intercept: Array
    shares: Array | None
    scales: Array | None

    def start(self) -> _Sums:
        return _Sums(self.stack.zeros(N_SUMS), self.stack.zeros(len(self.w)))

    def add(self, summary: _Sums, chunk: Chunk) -> _Sums:
        stack, shares = self.stack, None
        scales = None if self.scales is None else for_kernel(self.scales)[0]
        costs, intercept, totals = for_kernel(stack.costs, self.intercept, summary.totals)
        for tile in score_tiles(chunk, stack.width):
            if self.shares is not None:
                [shares] = for_kernel(rows_of(self.shares, tile))
            scores = product(tile.rows, self.w)
            signs, own = for_kernel(stack.signs(tile), scores)
            by_row = signs, tile.row_weights, costs, shares
            add_dual_sums(stack.loss, *by_row, scales, intercept, own, totals)
            add_transposed_product(tile.rows, scores, summary.implied)
        return summary
