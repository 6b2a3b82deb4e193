"""Which rows are for training and which for testing: in every hold-out and every fold.

Each row has a key: its time, its row number, or a random number drawn for the row or its group. A
split tests the rows in a range of keys. It trains on all other rows, or, if it is a forward split
(by time or by order), on those with smaller keys.
"""

import contextlib
import functools
import math
import numbers
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np

from stream_clf.chunk import GROUP, TIME, Chunk
from stream_clf.data.groups import role_column, room_for_groups, sum_by_group
from stream_clf.data.schema import Schema
from stream_clf.engine.budget import Footprint
from stream_clf.engine.plan import Listing, Plan, summarise
from stream_clf.engine.row_orders import uniform
from stream_clf.errors import DataError
from stream_clf.kernels.rows import Array
from stream_clf.kernels.scattered import Scattered
from stream_clf.wording import counted

SplitBy: TypeAlias = Literal["random", "group", "time", "order"]

_SAMPLED_ROWS = 2**20  # they place a cut to within about 0.05% of the rows
_MOST_SHARED_GROUPS = 2**20
_SURELY_ENOUGH_ROWS = 100  # for each fold, so that the chance of an empty one is nil
_INNER_SEED = 2**40
# Solvers and synthetic data use small seeds. With the same seed, a split would depend on the label.
_SEED_MULTIPLIER = 0x9E3779B97F4A7C15
_KINDS = {
    "random": "at random",
    "group": "by group, with each group on one side",
    "time": "by time, testing on later rows",
    "order": "in the order of the rows, testing on later ones",
    "time and group": "by time and group, testing on later rows of other groups",
    "order and group": "by order and group, testing on later rows of other groups",
}


def draws(ids: Array, random_state: int, purpose: str = "") -> Array:
    """A number in [0, 1) for each row, from its number and a seed. Each purpose has its own."""
    return uniform(ids, int(random_state) * _SEED_MULTIPLIER + zlib.crc32(purpose.encode()))


def describe_split(kind: str, n_left_out: int | Sequence[int]) -> str:
    """The words after "split" in a message. `n_left_out` is a count, or one for each fold."""
    least, most = int(np.min(n_left_out)), int(np.max(n_left_out))
    if not most:
        return _KINDS[kind]
    rows = ("" if least == most else f"{least:,} to ") + counted(most, "row")
    each = " of each fold" if np.ndim(n_left_out) else ""
    return f"{_KINDS[kind]}; {rows} left out{each} to keep the groups apart"


@dataclass(frozen=True, eq=False)
class _SharedGroups:
    """The groups with rows on both sides of a cut. Each keeps one side, chosen at random.

    If there are too many to list, all groups above `last` count as shared.
    """

    groups: Array
    last: int
    seed: int
    tested_below: float

    def sides(self, groups: Array) -> tuple[Array, Array]:
        shared = groups > self.last
        if len(self.groups):
            shared |= self.groups.take(self.groups.searchsorted(groups), mode="clip") == groups
        tested = draws(groups, self.seed) < self.tested_below
        return ~(shared & tested), ~shared | tested


@dataclass(frozen=True)
class Split:
    """The test rows are those whose keys lie in [low, high)."""

    low: float
    high: float
    seed: int
    by: SplitBy = "random"
    shared: _SharedGroups | None = None

    @property
    def forward(self) -> bool:
        return self.by in ("time", "order")

    @property
    def by_number(self) -> bool:
        """Whether a row's number tells its side, so that nothing need be read."""
        return self.by in ("random", "order") and self.shared is None

    def keys_of(self, chunk: Chunk) -> Array:
        if self.by == "time":
            return role_column(chunk, TIME)
        if self.by == "order":
            return chunk.ids
        return draws(role_column(chunk, GROUP) if self.by == "group" else chunk.ids, self.seed)

    def sides(self, chunk: Chunk) -> tuple[Array, Array]:
        """Which rows are for training, and which for testing."""
        keys = self.keys_of(chunk)
        test = (self.low <= keys) & (keys < self.high)
        train = keys < self.low if self.forward else ~test
        if self.shared is None:
            return train, test
        may_train, may_test = self.shared.sides(role_column(chunk, GROUP))
        return train & may_train, test & may_test

    def sizes(self, chunk: Chunk) -> Array:
        """The numbers of training rows and of test rows."""
        return np.array([np.count_nonzero(side) for side in self.sides(chunk)])

    def trains_on(self, chunk: Chunk) -> Array:
        return self.sides(chunk)[0]

    def train(self, chunk: Chunk) -> Chunk:
        return chunk.take(np.flatnonzero(self.trains_on(chunk)))

    def train_in_place(self, chunk: Chunk) -> Chunk:
        """Like `train`, but shuffled rows stay where they lie, so no feature step can read them."""
        select = chunk.in_place if isinstance(chunk.rows, Scattered) else chunk.take
        return select(np.flatnonzero(self.trains_on(chunk)))

    def test(self, chunk: Chunk) -> Chunk:
        return chunk.take(np.flatnonzero(self.sides(chunk)[1]))


@dataclass(frozen=True)
class Splits:
    """A hold-out, or the folds of a cross-validation."""

    each: list[Split]
    n_left_out: list[int]

    @property
    def kind(self) -> str:
        return self.each[0].by + ("" if self.each[0].shared is None else " and group")

    def tested_in(self, chunk: Chunk) -> Array:
        """The split that tests each row, or -1."""
        tested = np.full(chunk.n_rows, -1)
        for number, split in enumerate(self.each):
            tested[split.sides(chunk)[1]] = number
        return tested


def numbered_rows(ids: Array) -> Chunk:
    """All that a split needs of these rows, if it goes `by_number`."""
    return Chunk(np.empty((len(ids), 0)), picked=ids)


def hold_out(schema: Schema, share: float, seed: int, ordered: bool) -> Plan[Splits]:
    if not 0 < share < 1:
        raise ValueError(f"holdout must lie between 0 and 1, not {share}.")
    whole = _whole_range(schema, seed, ordered)
    if whole.by == "random":
        return Splits([replace(whole, low=0, high=share)], [0])
    before = schema.n_rows - round(share * schema.n_rows)
    return (yield from _cut(schema, whole, np.array([before]), "a hold-out", "Use more data."))


def folds(schema: Schema, n_folds: int, seed: int, ordered: bool) -> Plan[Splits]:
    whole, n_rows = _whole_range(schema, seed, ordered), schema.n_rows
    empty = DataError(f"{n_rows:,} rows leave some of {n_folds:,} folds empty. Use fewer folds.")
    if n_folds + whole.forward > n_rows:
        raise empty
    if whole.by == "random":
        edges = pairwise(np.linspace(0, 1, n_folds + 1).tolist())
        splits = Splits([Split(low, high, seed) for low, high in edges], [0] * n_folds)
        if n_rows < _SURELY_ENOUGH_ROWS * n_folds:
            drawn = splits.tested_in(numbered_rows(np.arange(n_rows)))
            if len(np.unique(drawn)) < n_folds:
                raise empty
        return splits
    n_ranges = n_folds + whole.forward  # forward folds never test the first range
    before = n_rows - n_rows // n_ranges * np.arange(n_ranges - 1, 0, -1)
    purpose = f"{n_folds:,} folds"
    return (yield from _cut(schema, whole, before, purpose, "Use fewer folds.", not whole.forward))


def inner_folds(schema: Schema, n_folds: int, seed: int) -> Plan[list[Split]]:
    """Folds for a method's own use. They are unrelated to any that a user draws with that seed.

    No figure is reported on them. So too few rows, times or groups get fewer, or else random ones.
    """
    for roles in schema, replace(schema, recipe=None):
        for fewer in range(n_folds, 1, -1):
            with contextlib.suppress(DataError):
                return (yield from folds(roles, fewer, seed + _INNER_SEED, ordered=False)).each
    raise DataError(f"{schema.origin} has too few rows for folds. Add rows, or name a model.")


def inner_hold_out(
    schema: Schema, share: float, seed: int, number: int, last: Split | None
) -> Plan[Split]:
    """Like `inner_folds`, and unrelated to those too.

    Each `number` draws other rows. In time, they are those just before the `last` ones.
    """
    own_seed = seed + (2 + number) * _INNER_SEED
    end, n_shares = (last.low, number + 1) if last and last.forward else (math.inf, 1)
    with contextlib.suppress(DataError):
        split = (yield from hold_out(schema, n_shares * share, own_seed, ordered=False)).each[0]
        return replace(split, high=min(split.high, end))
    return Split(0, share, own_seed)


def seed_of(random_state: object) -> int:
    """None counts as 0, so that a fit repeats. A NumPy generator gives its next number."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    if isinstance(random_state, bool) or not isinstance(random_state, numbers.Integral | None):
        raise ValueError(f"random_state must be a whole number, not {random_state!r}.")
    return int(random_state or 0)


def splitting_footprint(schema: Schema, n_splits: int) -> Footprint:
    if not schema.grouped:
        return Footprint()
    return Footprint(8 * _MOST_SHARED_GROUPS, room_for_groups(schema.n_rows, 2 * n_splits))


def _whole_range(schema: Schema, seed: int, ordered: bool) -> Split:
    by: SplitBy = "order" if ordered else "group" if schema.grouped else "random"
    return Split(-math.inf, math.inf, seed, "time" if schema.timed else by)


def _cut(
    schema: Schema,
    whole: Split,
    before: Array,
    purpose: str,
    remedy: str,
    tests_first: bool = False,
) -> Plan[Splits]:
    """Cut the keys so that about `before[i]` rows come before cut i, and test what follows each."""
    if whole.by == "order":
        cuts = before[(before > 0) & (before < schema.n_rows)]
    else:
        cuts = yield from _quantiles(schema, whole, before / schema.n_rows)
    if len(cuts) < len(before):
        what = {"order": "rows", "time": "distinct times", "group": "groups"}[whole.by]
        raise DataError(f"{schema.origin} has too few {what} for {purpose}. {remedy}")
    edges = [*cuts.tolist(), math.inf]
    if tests_first:
        edges.insert(0, -math.inf)
    each = [replace(whole, low=low, high=high) for low, high in pairwise(edges)]
    if not (whole.forward and schema.grouped):
        return Splits(each, [0] * len(each))

    shares = 1 - before / np.append(before[1:], schema.n_rows)
    apart = yield from _with_groups_apart(schema, each, shares)
    counts = yield from summarise(Listing(functools.partial(_sizes, each + apart)), "count rows")
    sizes, kept = np.split(np.sum(counts, axis=0), 2)
    if not kept.all():
        raise DataError(
            f"{schema.origin} has too few groups for {purpose}: no rows are left on one "
            f"side, once later rows may not share a group with earlier ones. {remedy}"
        )
    return Splits(apart, (sizes - kept).sum(axis=1).tolist())


def _quantiles(schema: Schema, whole: Split, shares: Array) -> Plan[Array]:
    """Distinct keys with about these shares of the rows before them, or none if too few."""
    stride = -(-schema.n_rows // _SAMPLED_ROWS)
    sampled = Listing(functools.partial(_sampled_keys, whole, stride))
    keys = np.sort(np.concatenate((yield from summarise(sampled, "place rows"))))
    starts = np.flatnonzero(keys[1:] > keys[:-1]) + 1  # so equal keys are never separated
    if len(starts) < len(shares):
        return np.empty(0)
    nearest = ((starts[1:] + starts[:-1]) / 2).searchsorted(shares * len(keys))
    # Where many rows tie, two cuts may meet. They move apart, and stay within the keys.
    steps = np.arange(len(shares))
    chosen = np.minimum(np.maximum.accumulate(nearest - steps), len(starts) - len(shares)) + steps
    cuts: Array = keys[starts[chosen]]
    return cuts


def _sampled_keys(whole: Split, stride: int, chunk: Chunk) -> Array:
    keys: Array = whole.keys_of(chunk)[uniform(chunk.ids, 0) * stride < 1]
    return keys


def _with_groups_apart(schema: Schema, splits: list[Split], shares: Array) -> Plan[list[Split]]:
    """Give each group that spans a cut to one side: `shares` of them to the test side.

    Dropping them all from one side would empty it if groups last as long as the data.
    """
    found, most = [np.empty(0, np.int64) for _ in splits], _MOST_SHARED_GROUPS // len(splits)

    def note(groups: Array, sides: Array) -> None:
        for number, on_both in enumerate((sides[..., 0] & sides[..., 1]).T):
            found[number] = np.append(found[number], groups[on_both])[: most + 1]

    sides_of, room = functools.partial(_sides, splits), splitting_footprint(schema, len(splits))
    yield from sum_by_group(sides_of, 2 * len(splits), room.task, note, "find groups")
    apart = []
    for split, groups, share in zip(splits, found, shares, strict=True):
        # Each cut draws anew, or a second split of the training rows would find no group to test.
        seed = int(split.seed) + hash(split.low)
        drawn = np.append(np.sort(draws(groups, seed)), 1.0)
        n_tested = min(math.ceil(share * len(groups)), max(len(groups) - 1, 0))
        last = int(groups[-1]) if len(groups) > most else np.iinfo(np.int64).max
        shared = _SharedGroups(groups, last, seed, float(drawn[n_tested]))
        apart.append(replace(split, shared=shared))
    return apart


def _sides(splits: list[Split], chunk: Chunk) -> Array:
    """Rows x splits x (train, test)."""
    return np.moveaxis(np.array([split.sides(chunk) for split in splits]), 2, 0)


def _sizes(splits: list[Split], chunk: Chunk) -> Array:
    return np.array([split.sizes(chunk) for split in splits])
