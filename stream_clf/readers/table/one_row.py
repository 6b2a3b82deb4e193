"""One dict of raw values as features, in microseconds.

Each value goes through the `Encoder`, so the rules are in one place, and the result is memoised.
Only a plain number bypasses it.
"""

import re
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from types import NoneType
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from stream_clf.chunk import checked, frozen, index_type
from stream_clf.errors import DataWarning
from stream_clf.features.encoding.encoder import Encoder
from stream_clf.features.encoding.kinds.base import Input, Unseen
from stream_clf.features.encoding.kinds.number import missing_numbers
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.kernels.rows import Csr, Rows
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.table.base import Request
from stream_clf.readers.table.frames import as_arrow, frame_tables
from stream_clf.readers.table.planning import plan_table

Entries: TypeAlias = tuple[tuple[int, float], ...]  # features and their values
T = TypeVar("T")

ORIGIN = "The dict"
MEMO_SIZE = 1024  # for each column, besides its known levels
_LONGEST = 256  # of a string that is remembered
_HUGE = 1e300
_NUMBERS = frozenset({int, float, np.int32, np.int64, np.float32, np.float64})
# Equal values of one of these types are spelled alike. That is not so of decimals and times.
_REMEMBERED = _NUMBERS | {str, np.str_, bool, np.bool_, NoneType, date}
_is_decimal = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?").fullmatch
_is_integer = re.compile(r"-?[0-9]{1,20}").fullmatch


class _Column:
    """One input of a recipe. Threads may race for its memo, as they all write the same."""

    def __init__(self, recipe: Recipe, column: Input, start: int) -> None:
        self.recipe = replace(recipe, inputs=[column], time=None, group=None)
        self.start, self._width, self._buckets = start, column.width, recipe.starts[-1]
        self._encoder = Encoder(self.recipe, None, None)
        self._memo: dict[Hashable, Entries] = {}
        self._has_warned = False
        self._input = column
        form = column.number_format
        self.is_number = form is not None and form.unit != "%"  # 0.12 might mean 12%
        has_point = form is not None and (form.decimal == "." if form.decimal else not form.whole)
        self.is_plain = _is_decimal if has_point else _is_integer
        self.levels: dict[str, Entries] = {}
        if column.has_levels and column.strings and len(column.sources) == 1:
            unseen = Unseen()
            found = self._encoded([[*column.strings]], unseen)
            self.levels = {} if unseen.levels else dict(zip(column.strings, found, strict=True))

    def entries(self, values: list[object]) -> Entries:
        """`values` has one value, or the two of a cross."""
        key = tuple(map(_key, values))
        entries = self._memo.get(key)
        if entries is None:
            unseen = Unseen()
            (entries,) = self._encoded([[_for_arrow(value)] for value in values], unseen)
            self._warn(unseen)
            if None not in key:
                _remember(self._memo, key, entries)
        return entries

    def _encoded(self, columns: list[list[object]], unseen: Unseen) -> list[Entries]:
        n_rows, recipe = len(columns[0]), self.recipe
        if not recipe.n_features:  # a column of a stream that has shown no level yet
            return [()] * n_rows
        request = Request(
            {name: n for n, name in enumerate(recipe.sources)}, crosses=recipe.crosses
        )
        batch = request.batch(list(map(as_arrow, columns)), ORIGIN, "row", np.arange(n_rows) + 1)
        rows = checked(self._encoder.encode(batch, unseen)[0], ORIGIN).rows
        if isinstance(rows, Csr):
            own, values, ends = rows.indices.astype(np.int64), rows.values, rows.indptr.tolist()
        else:
            numbers, own = rows.nonzero()
            values, ends = rows[numbers, own], numbers.searchsorted(range(n_rows + 1)).tolist()
        features = own + np.where(own < self._width, self.start, self._buckets - self._width)
        pairs = tuple(zip(features.tolist(), values.tolist(), strict=True))
        return [pairs[run] for run in map(slice, ends, ends[1:])]

    def _warn(self, unseen: Unseen) -> None:
        """Only once, or each new level would add a line to a server's log."""
        message = self._input.describe_unseen(unseen)
        if message and not self._has_warned:
            warnings.warn(message, DataWarning, stacklevel=8)
            self._has_warned = True


def _for_arrow(value: object) -> object:
    """Arrow has no unit above the second, such as NumPy's day."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value + np.timedelta64(0, "s")
    return value


def _key(value: object) -> Hashable:
    """None for a value that is not remembered. The type keeps True apart from 1."""
    kind = type(value)
    if kind not in _REMEMBERED or (isinstance(value, str) and len(value) > _LONGEST):
        return None
    return kind, value if value == value else None


def _remember(memo: dict[Hashable, T], key: Hashable, value: T) -> None:
    if len(memo) >= MEMO_SIZE:
        memo.clear()
    memo[key] = value


class RowEncoder:
    """Encodes one dict just as a list of that one dict would be encoded.

    With `keeps_gaps`, a missing number stays NaN, as it does in an array.
    """

    def __init__(self, recipe: Recipe, sparse: bool, keeps_gaps: bool = False) -> None:
        self._keeps_gaps = keeps_gaps
        self._recipe, self._sparse, self._width = recipe, sparse, recipe.n_features
        starts = zip(recipe.inputs, recipe.starts, strict=False)
        self._columns = [_Column(recipe, column, start) for column, start in starts]
        self._markers = set(missing_numbers(*recipe.missing))
        self._divisor = recipe.divide or 1.0
        self._layouts: dict[Hashable, list[tuple[_Column, int, list[int]]]] = {}

    def __call__(self, row: Mapping[str, Any]) -> Rows:
        if type(row) is not dict and not isinstance(row, Mapping):
            raise TypeError(
                f"A row must be a dict of values by column, not {type(row).__name__}. Pass "
                "frames, arrays and lists of rows to predict or predict_proba."
            )
        keys, values = tuple(row), list(row.values())
        entries: list[tuple[int, float]] = []
        for column, first, places in self._layouts.get(keys) or self._layout(keys):
            kind = type(value := values[first])
            if kind is str and (known := column.levels.get(value)) is not None:
                entries += known
                continue
            if column.is_number and (
                -_HUGE < value < _HUGE
                if kind is int
                else kind in _NUMBERS or (kind is str and column.is_plain(value))
            ):
                scaled = (number := float(value)) / self._divisor
                if -_HUGE < scaled < _HUGE and number not in self._markers:
                    entries.append((column.start, scaled))
                    continue
            if self._keeps_gaps and (value is None or (kind in _NUMBERS and value != value)):
                entries.append((column.start, np.nan))
                continue
            entries += column.entries([values[place] for place in places])
        return self._sparse_row(entries) if self._sparse else self._dense_row(entries)

    def _layout(self, keys: tuple[str, ...]) -> list[tuple[_Column, int, list[int]]]:
        """Where each input's values are. Keys are matched as the columns of a frame are."""
        names = pa.table([pa.nulls(1)] * len(keys), list(map(str, keys)))
        table = next(frame_tables(names, ORIGIN, None))
        found = plan_table(table, self._recipe, ReadOptions(), False, False).request.columns
        places = [[found[name] for name in column.recipe.sources] for column in self._columns]
        layout = [(c, own[0], own) for c, own in zip(self._columns, places, strict=True)]
        _remember(self._layouts, keys, layout)
        return layout

    def _dense_row(self, entries: Sequence[tuple[int, float]]) -> Rows:
        rows = np.zeros(self._width)
        cells = rows.data  # which is quicker to index than the array
        for feature, value in entries:
            cells[feature] += value  # type: ignore[call-overload]
        rows.setflags(write=False)
        return rows[None]

    def _sparse_row(self, entries: list[tuple[int, float]]) -> Rows:
        sums: dict[int, float] = {}  # hashed columns may share a bucket
        for feature, value in sorted(entries):
            if value:
                sums[feature] = sums.get(feature, 0.0) + value
        values = np.array([*sums.values()], np.float64)
        features: Any = np.array([*sums], index_type(self._width))
        return frozen(Csr(values, features, np.array([0, len(sums)], np.int64), self._width))
