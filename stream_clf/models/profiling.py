"""What a model remembers of its columns, from a sample of the rows that pass anyway.

Any model keeps an `InputProfile` of its raw columns, for `drift`. An iterative one also keeps the
mean and deviation of each feature, which rank and centre its coefficients.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TypeVar

import numpy as np

from stream_clf.chunk import CHUNK_BYTES, Chunk, as_rows, frozen
from stream_clf.data.schema import LEVEL, NUMBER, POOLED_LEVEL, TEXT, TOTAL, InputColumn, Schema
from stream_clf.data.splits import draws
from stream_clf.engine.plan import Listing, Plan, alongside
from stream_clf.engine.row_orders import RowOrder, Sample
from stream_clf.kernels.columns import take_columns
from stream_clf.kernels.compiler import exact_kernel
from stream_clf.kernels.rows import Array, Csr, Rows, column, span, value
from stream_clf.kernels.scattered import Scattered
from stream_clf.kernels.vectors import absolute, larger
from stream_clf.models.additive.inputs import inputs_of
from stream_clf.stats.moments import MomentsOf

S = TypeVar("S")
T = TypeVar("T")
UNSEEN = -1.0  # in place of a level's position
ENOUGH_ROWS = 2000  # for a sample
_N_POINTS = 200
_MOST_COLUMNS = 1024  # wider arrays are words or hashes, and are measured as a whole
_FEWEST_ROWS, _MOST_VALUES = 400, 2**14
_SEED = 2**42  # differs from the seeds of users' splits


@dataclass(frozen=True, eq=False)
class InputProfile:
    """Each column is sorted by itself, so no row can be read from it.

    Attributes
    ----------
    points
        For each column, values at evenly spaced ranks. NaN, for missing, comes last.
    limits
        A row of the sample's least values, and one of its greatest.
    n_rows
        About how many rows it stands for.
    n_sampled
        The size of a random sample that is as noisy.
    """

    points: Array
    limits: Array
    n_rows: int
    n_sampled: float

    @classmethod
    def of(cls, values: Array, n_rows: int) -> "InputProfile | None":
        """From a row of values for each column, which it sorts in place."""
        if not values.size:
            return None
        values.sort()
        limits = np.array([values[:, 0], np.fmax.reduce(values, axis=1)])
        size = values.shape[1]
        return cls(_thinned(values, min(size, _N_POINTS), 0.5), limits, n_rows, float(size))

    def fits(self, n_columns: int) -> bool:
        shaped = self.points.shape[:-1] == (n_columns,) and self.limits.shape == (2, n_columns)
        sizes = self.points.size, self.n_rows, self.n_sampled
        return shaped and isinstance(self.n_rows, Integral) and min(sizes) > 0


def merge_profiles(first: InputProfile | None, second: InputProfile | None) -> InputProfile | None:
    """Each gives points by its share of the rows, rounded at random so that single rows count."""
    if first is None or second is None or not second.fits(len(first.points)):
        return None
    both, n_rows = (first, second), first.n_rows + second.n_rows
    shares = np.array([first.n_rows, second.n_rows]) / n_rows
    size = min(_N_POINTS, *(own.points.shape[1] * n_rows // own.n_rows for own in both))
    rounding, *offsets = np.random.default_rng(n_rows).random(3)
    n_second = min(int(size * shares[1] + rounding), second.points.shape[1])
    parts = map(_thinned, (first.points, second.points), (size - n_second, n_second), offsets)
    points = np.sort(np.hstack(list(parts)))
    variance = shares**2 @ [1 / own.n_sampled for own in both]
    if size < n_rows:  # thinning moves a rank by a point or so, if it changes anything
        variance += min(2 * shares.min(), 8 / size) / size
    low, high = np.fmin(first.limits, second.limits)[0], np.fmax(first.limits, second.limits)[1]
    return InputProfile(points, np.array([low, high]), n_rows, float(1 / variance))


def _thinned(values: Array, size: int, offset: float) -> Array:
    ranks = (np.arange(size) + offset) * values.shape[1] / max(size, 1)
    return np.asarray(values.take(ranks.astype(int), axis=1))


@dataclass(frozen=True)
class Measures:
    """How to tell the value of each input column from its features `start:stop`.

    A number is itself, and a level is its position. A text is the count of its commonest word,
    since new texts lose their rare words to the vocabulary. A `TOTAL` is the sum of many sizes.
    """

    kinds: Array
    starts: Array
    stops: Array
    are_features: bool = False

    @classmethod
    def of(cls, schema: Schema) -> "Measures":
        if not schema.inputs and schema.n_features <= _MOST_COLUMNS:
            features = np.arange(schema.n_features)
            return cls(np.full(len(features), NUMBER), features, features + 1, True)
        runs = [(own.measure, own.start, own.stop) for own in measured_inputs(schema)]
        return cls(*np.array(runs, np.int64).reshape(-1, 3).T.copy())

    def __call__(self, chunk: Chunk, picks: Array | None = None) -> Array:
        """For each column, a row of its values in the picked rows, or in all."""
        rows = chunk.rows
        if isinstance(rows, Scattered):
            rows, picks = (rows if picks is None else rows.picked(picks)).packed(), None
        if self.are_features and isinstance(rows, np.ndarray):
            return np.array((rows if picks is None else rows[picks]).T, np.float64, order="C")
        picks = np.arange(rows.shape[0]) if picks is None else picks
        blanks = UNSEEN * ((self.kinds == LEVEL) | (self.kinds == POOLED_LEVEL)) + 0.0
        values = np.repeat(blanks[:, None], len(picks), axis=1)
        if len(order := self.stops.argsort().view(np.uint64)):
            _measure(frozen(rows), picks, order, self.kinds, self.starts, self.stops, values)
        return values

    def replace_values(self, rows: Rows, columns: Array, values: Array, fillings: Array) -> Rows:
        """A copy of the rows for each of these numbers or categories, with its row of `values`."""
        from scipy.sparse import coo_array

        starts, stops = self.starts[columns, None], self.stops[columns, None]
        is_number, gaps = self.kinds[columns, None] == NUMBER, np.isnan(values)
        # Unseen levels are pooled in the last feature. A number's second feature marks its gaps.
        features = starts + np.where(is_number, 0, values).astype(int) % (stops - starts)
        marked = np.flatnonzero(gaps & (stops - starts > 1))
        new_rows = np.append(np.arange(values.size), marked)
        new_features = np.append(features, features.flat[marked] + 1)
        filled = np.where(gaps, fillings[:, None], values)
        new_cells = np.append(np.where(is_number, filled, 1.0), np.ones(len(marked)))
        shape = values.size, rows.shape[1]
        old_features = rows.indices if isinstance(rows, Csr) else np.arange(shape[1])
        stays = (old_features < starts) | (old_features >= stops)
        if not isinstance(rows, Csr):
            copies = np.where(stays[:, None], rows, np.float64(0)).reshape(shape)
            copies[new_rows, new_features] = new_cells
            return copies
        copy, kept = stays.nonzero()
        old_rows = copy * rows.shape[0] + rows.indptr.searchsorted(kept, "right") - 1
        places = np.append(new_rows, old_rows), np.append(new_features, old_features[kept])
        return as_rows(coo_array((np.append(new_cells, rows.values[kept]), places), shape))


def measured_inputs(schema: Schema) -> Sequence[InputColumn]:
    """The columns of a profile. All that are hashed are measured as one."""
    if not schema.inputs and schema.n_features > _MOST_COLUMNS:
        return [InputColumn.of_terms("(all columns)", 0, schema.n_features, TOTAL)]
    found, hashed = [], []
    for own in inputs_of(schema):
        if own.measure is None:
            continue
        if schema.hashed and not own.numbers:
            hashed = [InputColumn.of_terms("(hashed columns)", own.start, own.stop, TOTAL)]
        else:
            found.append(own)
    return found + hashed


def with_profile(plan: Plan[T], schema: Schema) -> Plan[tuple[T, InputProfile | None]]:
    """The plan's result, and a profile of the rows, unless they have been through steps."""
    if schema.recipe is not None and schema.recipe.steps:
        return (yield from plan), None
    measures = Measures.of(schema)
    # The sample is small beside the data, unless both are too small to matter.
    wanted = max(_MOST_VALUES / max(len(measures.kinds), 1), _FEWEST_ROWS, schema.n_rows / 100)
    stride = max(round(schema.n_rows / min(wanted, ENOUGH_ROWS)), 1)
    result, parts, n_rows = yield from _with_sample(plan, stride, measures)
    return result, InputProfile.of(np.hstack(parts), n_rows) if parts else None


def with_spreads(plan: Plan[T], schema: Schema) -> Plan[tuple[T, Array | None]]:
    """The plan's result, and the `spreads_of` a sample, unless that has no weight."""
    wanted = min(ENOUGH_ROWS, CHUNK_BYTES / max(schema.row_bytes, 1))
    stride = max(math.ceil(schema.n_rows / wanted), 1)
    result, parts, _ = yield from _with_sample(plan, stride, Chunk.take)
    return result, spreads_of([part.rows for part in parts]) if parts else None


def spreads_of(parts: Sequence[Rows]) -> Array:
    """Like `Moments.spreads`. Only the columns that occur take room on the way."""
    spreads = np.zeros((2, parts[0].shape[1]))
    used = np.zeros(spreads.shape[1], bool)
    for rows in parts:
        used[rows.indices if isinstance(rows, Csr) else slice(None)] = True
    columns = np.flatnonzero(used)
    reducer = MomentsOf(len(columns))
    chunks = (Chunk(take_columns(rows, columns)) for rows in parts)
    with np.errstate(all="ignore"):
        moments = functools.reduce(reducer.add, chunks, reducer.start())
        spreads[:, columns] = np.nan_to_num(moments.spreads())
    return spreads


def _with_sample(
    plan: Plan[T], stride: int, measure: Callable[[Chunk, Array], S]
) -> Plan[tuple[T, list[S], int]]:
    """The plan's result, the measures of one of `stride` rows, and how many rows they stand for."""

    def sampler(order: RowOrder) -> Listing[tuple[S, int]]:
        given = order.stride if isinstance(order, Sample) else 1
        return Listing(functools.partial(_sample, measure, given, max(stride // given, 1)))

    result, parts = yield from alongside(plan, sampler, Sample(stride))
    return result, [part for part, n_rows in parts if n_rows], sum(n_rows for _, n_rows in parts)


def _sample(
    measure: Callable[[Chunk, Array], S], given: int, stride: int, chunk: Chunk
) -> tuple[S, int]:
    """One of `stride` rows with weight, in a pass that reads one of `given`."""
    if stride == 1:
        picks = np.arange(chunk.n_rows)
    elif chunk.picked is None and given == 1:
        picks = Sample(stride).picks(chunk.offset, chunk.n_rows)
    else:
        picks = np.flatnonzero(Sample(stride).holds(chunk.ids // given))
    if chunk.weights is not None:
        picks = picks[chunk.weights[picks] > 0]
    return measure(chunk, picks), len(picks) * stride * given


class RunningProfile:
    """Of a stream: a share of its rows, which halves whenever they are too many."""

    def __init__(self) -> None:
        self._n_rows, self._share = 0, 1.0
        self._keys, self._values = np.empty(0), list[Array]()

    def add(self, chunk: Chunk, schema: Schema) -> None:
        keys = draws(self._n_rows + np.arange(chunk.n_rows), _SEED)
        self._n_rows += chunk.n_rows
        picks = np.flatnonzero((keys < self._share) & (chunk.row_weights > 0))
        if len(picks):
            self._keys = np.append(self._keys, keys[picks])
            self._values.append(Measures.of(schema)(chunk, picks))
        while len(self._keys) > 2 * ENOUGH_ROWS:
            self._share /= 2
            kept = self._keys < self._share
            self._keys, self._values = self._keys[kept], [np.hstack(self._values)[:, kept]]

    def profile(self) -> InputProfile | None:
        n_rows = round(len(self._keys) / self._share)
        return InputProfile.of(np.hstack(self._values), n_rows) if n_rows else None


@exact_kernel
def _measure(
    rows: Rows, picks: Array, order: Array, kinds: Array, starts: Array, stops: Array, values: Array
) -> None:
    for row in range(len(picks)):
        i, at = picks[row], np.uint64(0)
        start, stop = span(rows, i)
        for k in range(start, stop):
            x, j = value(rows, i, k), np.int64(column(rows, k))
            while at < len(order) - 1 and stops[order[at]] <= j:
                at += np.uint64(1)
            n = order[at]
            first, end, kind, measured = starts[n], stops[n], kinds[n], values[n, row]
            if x == 0.0 or j < first or j >= end:
                continue
            if kind == NUMBER:  # its second feature marks it as missing
                measured = x if j == first else np.nan
            elif kind == TEXT:
                measured = larger(measured, x)
            elif kind == TOTAL:
                measured += absolute(x)
            elif kind == LEVEL or j + 1 < end:
                measured = j - first
            values[n, row] = measured
