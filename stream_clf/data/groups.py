"""Sums over each group of rows, wherever its rows lie, in bounded memory.

A pass keeps the groups of the lowest hashes, as many as it has room for. Those are among the lowest
of every part of the data, so their sums are whole. The next pass goes on from there.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stream_clf.chunk import GROUP, TIME, Chunk
from stream_clf.engine.budget import model_allowance
from stream_clf.engine.plan import Pass, Plan
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array

_COPIES = 6  # the sums, as many pending terms, and all of those again while they are sorted
_HASHES = np.iinfo(np.int64)


def role_column(chunk: Chunk, key: str) -> Array:
    """The rows' `TIME` or `GROUP` column. Rows read by an earlier recipe may lack it."""
    if key not in chunk.extras:
        role = {TIME: "time", GROUP: "group"}[key]
        raise DataError(
            f"The recipe of these rows names a {role} column, which they lack. Splits and standard "
            "errors depend on it. Add the column, or read the rows without "
            f"{with_option_names('--like or --resume')}."
        )
    return chunk.extras[key]


def room_for_groups(n_rows: int, group_bytes: int, sharing: int = 1) -> int:
    """The bytes that a task may take, if `sharing` plans like this one run together."""
    return min(_COPIES * (n_rows + 1) * (group_bytes + 8), model_allowance() // (6 * sharing))


def sum_by_group(
    terms_of: Callable[[Chunk], Array],
    group_bytes: int,
    room: int,
    use: Callable[[Array, Array], None],
    name: str,
) -> Plan[None]:
    """Call `use(groups, sums)` after each pass. Groups come in the order of their hashes.

    `terms_of` gives a row of `group_bytes` for each row of a chunk.
    """
    most, first = max(room // (_COPIES * (group_bytes + 8)), 1), int(_HASHES.min)
    while first <= _HASHES.max:
        found: _GroupSums = yield Pass(_Summing(terms_of, first, most), name)
        if not found.groups:
            return
        use(found.groups[0], found.sums[0])
        first = found.last + 1
        del found  # the next pass needs the room


class _GroupSums:
    """The sums of at most `most` groups with hashes up to `last`. `compact` adds pending terms."""

    def __init__(self, most: int) -> None:
        self.most, self.last = most, int(_HASHES.max)
        self.groups: list[Array] = []
        self.sums: list[Array] = []

    def add(self, groups: Array, terms: Array) -> None:
        if sum(map(len, self.groups[1:])) + len(groups) > self.most:
            self.compact()
        self.groups.append(groups)
        self.sums.append(terms)

    def compact(self) -> "_GroupSums":
        if not self.groups:
            return self
        groups, terms = np.concatenate(self.groups), np.concatenate(self.sums)
        self.sums.clear()
        order = np.argsort(groups, kind="stable")
        distinct, starts = np.unique(groups[order], return_index=True)
        if len(distinct) > self.most:
            self.last = min(self.last, int(distinct[self.most - 1]))
        kept = int(distinct.searchsorted(self.last, side="right"))
        terms = terms[order[: np.append(starts, len(order))[kept]]]
        self.groups = [distinct[:kept]]
        self.sums = [np.add.reduceat(terms, starts[:kept], dtype=terms.dtype)]
        return self

    def merge(self, other: "_GroupSums") -> "_GroupSums":
        both = _GroupSums(self.most)
        both.last = min(self.last, other.last)
        both.groups, both.sums = self.groups + other.groups, self.sums + other.sums
        return both.compact()

    def __sizeof__(self) -> int:  # Dask workers account for memory by this
        return sum(array.nbytes for array in self.groups + self.sums)


@dataclass(frozen=True)
class _Summing:
    terms_of: Callable[[Chunk], Array]
    first: int
    most: int

    def start(self) -> _GroupSums:
        return _GroupSums(self.most)

    def add(self, summary: _GroupSums, chunk: Chunk) -> _GroupSums:
        groups = role_column(chunk, GROUP)
        wanted = np.flatnonzero((self.first <= groups) & (groups <= summary.last))
        for start in range(0, len(wanted), self.most):
            picks = wanted[start : start + self.most]
            summary.add(groups[picks], self.terms_of(chunk.take(picks)))
        return summary

    def finish(self, summary: _GroupSums) -> _GroupSums:
        return summary.compact()
