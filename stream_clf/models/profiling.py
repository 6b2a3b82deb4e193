"""Taking an `InputProfile`: one number for each input column of some rows, as they pass anyway."""

import functools
import operator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from stream_clf.chunk import Chunk, as_rows, frozen
from stream_clf.data.schema import InputColumn, Schema
from stream_clf.data.splits import draws
from stream_clf.engine.plan import Listing, Plan, alongside
from stream_clf.engine.row_orders import RowOrder, Sample
from stream_clf.kernels.compiler import exact_kernel
from stream_clf.kernels.rows import Array, Csr, Rows, column, span, value
from stream_clf.kernels.scattered import Scattered
from stream_clf.models.profile import InputProfile

T = TypeVar("T")
NUMBER, LEVEL, POOLED_LEVEL, TEXT, TOTAL = range(5)
UNSEEN = -1.0  # in place of a level's position
_MOST_COLUMNS = 1024  # wider arrays are words or hashes, and are measured as a whole
_FEWEST_ROWS, _MOST_ROWS, _MOST_VALUES = 400, 2000, 2**14
_SEED = 2**42  # differs from the seeds of users' splits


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
        runs = [(kind, own.start, own.stop) for own, kind in measured_inputs(schema)]
        return cls(*np.array(runs, np.int64).reshape(-1, 3).T.copy())

    def __call__(self, rows: Rows, picks: Array | None = None) -> Array:
        """For each column, a row of its values in the picked rows, or in all."""
        if isinstance(rows, Scattered):
            rows, picks = (rows if picks is None else rows.picked(picks)).packed(), None
        if self.are_features and isinstance(rows, np.ndarray):
            return np.array((rows if picks is None else rows[picks]).T, np.float64, order="C")
        picks = np.arange(rows.shape[0]) if picks is None else picks
        blanks = UNSEEN * ((self.kinds == LEVEL) | (self.kinds == POOLED_LEVEL)) + 0.0
        values = np.repeat(blanks[:, None], len(picks), axis=1)
        _measure(
            frozen(rows), picks, self.stops.argsort(), self.kinds, self.starts, self.stops, values
        )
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


def measured_inputs(schema: Schema) -> list[tuple[InputColumn, int]]:
    """The columns of a profile, and their kinds. Crosses and parts of dates only repeat others."""
    width, recipe = schema.n_features, schema.recipe
    if not schema.inputs or recipe is None:
        if width > _MOST_COLUMNS:
            return [(InputColumn("(all columns)", "text", 0, width), TOTAL)]
        return [(InputColumn(schema.name_of(j), "number", j, j + 1), NUMBER) for j in range(width)]
    found, hashed = [], []
    crosses, pooled = recipe.inputs_with("cross"), recipe.inputs_with("pooled")
    for own in schema.inputs:
        if own.kind in ("number", "date"):
            found.append((own, NUMBER))
        elif own.source != own.name or own.name in crosses:
            continue
        elif schema.hashed:
            hashed = [(InputColumn("(hashed columns)", "text", own.start, own.stop), TOTAL)]
        elif own.kind == "text":
            found.append((own, TEXT))
        else:
            found.append((own, POOLED_LEVEL if own.name in pooled else LEVEL))
    return found + hashed


def with_profile(plan: Plan[T], schema: Schema) -> Plan[tuple[T, InputProfile | None]]:
    """The plan's result, and a profile of the rows, unless they have been through steps."""
    if schema.recipe is not None and schema.recipe.steps:
        return (yield from plan), None
    measures = Measures.of(schema)
    # The sample is small beside the data, unless both are too small to matter.
    wanted = max(_MOST_VALUES / max(len(measures.kinds), 1), _FEWEST_ROWS, schema.n_rows / 100)
    stride = max(round(schema.n_rows / min(wanted, _MOST_ROWS)), 1)

    def sampler(order: RowOrder) -> Listing[tuple[Array, int]]:
        given = order.stride if isinstance(order, Sample) else 1
        return Listing(functools.partial(_sample, measures, given, max(stride // given, 1)))

    result, parts = yield from alongside(plan, sampler, Sample(stride))
    values = np.hstack([[[]] * len(measures.kinds), *map(operator.itemgetter(0), parts)])
    return result, InputProfile.of(values, sum(n_rows for _, n_rows in parts))


def _sample(measures: Measures, given: int, stride: int, chunk: Chunk) -> tuple[Array, int]:
    """One of `stride` rows, in a pass that reads one of `given`; and how many they stand for."""
    if stride == 1:
        picks = np.arange(chunk.n_rows)
    elif chunk.picked is None and given == 1:
        picks = Sample(stride).picks(chunk.offset, chunk.n_rows)
    else:
        picks = np.flatnonzero(Sample(stride).holds(chunk.ids // given))
    if chunk.weights is not None:
        picks = picks[chunk.weights[picks] > 0]
    return measures(chunk.rows, picks), len(picks) * stride * given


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
            self._values.append(Measures.of(schema)(chunk.rows, picks))
        while len(self._keys) > 2 * _MOST_ROWS:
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
    for row, i in enumerate(picks):
        at = 0
        for k in range(*span(rows, i)):
            x, j = value(rows, i, k), np.int64(column(rows, k))
            while at < len(order) and stops[order[at]] <= j:
                at += 1
            if x == 0.0 or at == len(order) or j < starts[order[at]]:
                continue
            n = order[at]
            if kinds[n] == NUMBER:  # its second feature marks it as missing
                values[n, row] = x if j == starts[n] else np.nan
            elif kinds[n] == TEXT:
                values[n, row] = max(values[n, row], x)
            elif kinds[n] == TOTAL:
                values[n, row] += abs(x)
            elif kinds[n] == LEVEL or j + 1 < stops[n]:
                values[n, row] = j - starts[n]
