"""Values so far beyond the rest of their column that a model would see nothing but them.

A long tail has no wide gap in it, so the test is the ratio across the gap. A fit's first pass
clears nearly all columns by their `Peaks`, and one more pass judges the others on all their rows.
So the verdict does not depend on the chunks.
"""

import functools
import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeVar

import numpy as np

from stream_clf.chunk import Chunk, packed, to_matrix
from stream_clf.data.schema import Schema
from stream_clf.engine.plan import Pass, Plan, Several, Summing, advance, summarise
from stream_clf.engine.row_orders import is_sample
from stream_clf.errors import DataError, DataWarning
from stream_clf.flags import with_option_names
from stream_clf.kernels.checks import BEYOND_DIGITS, find_oddities, largest_below
from stream_clf.kernels.columns import take_columns, values_of
from stream_clf.kernels.rows import Array, Csr
from stream_clf.kernels.scattered import Scattered
from stream_clf.models.method import Method
from stream_clf.models.overflow import LARGEST_VALUE, SizeCheck
from stream_clf.models.units import Numbers

T = TypeVar("T")

_GAP, _GAP_OF_CODES = 1e6, 4.0
_GAP_BEYOND_DOUBT = 100  # across a narrower one, 999 may be a real price
_GAP_BY_CHANCE = 400  # among n rows, a gap of less than this over n may be a thin tail
_FILL_VALUES = np.array([2.0**31, 2.0**32, 2.0**63, 2.0**64, 2.0**128, 9.97e36])  # netCDF's is last
_LEAST_FAR, _LEAST_OTHERS, _FIRST_ROWS = 997.0, 16, 256


class Peaks(NamedTuple):
    """The largest size in each column, and one that is not as far, among the rows with weight.

    That one is above 0 wherever there is a gap, and at most the size at which the gap starts.
    """

    largest: Array
    others: Array

    @classmethod
    def of(cls, chunk: Chunk, columns: Array) -> "Peaks":
        if isinstance(chunk.rows, Csr):  # it may be very wide
            chunk = chunk.with_rows(take_columns(chunk.rows, columns))
            columns = np.arange(len(columns))
        largest = _largest_below(chunk, np.full(chunk.rows.shape[1], LARGEST_VALUE))
        # The first rows clear most columns, and spare a second scan of all.
        for some in chunk.sliced(0, min(_FIRST_ROWS, chunk.n_rows)), chunk:
            peaks = cls(largest[columns], _largest_below(some, _far_from(largest))[columns])
            if not peaks.find_gaps(_LEAST_FAR / 10).any():
                break
        return peaks

    def merge(self, other: "Peaks") -> "Peaks":
        if self is _NO_ROWS or self is other:  # the usual case, and NumPy is slow on a cold cache
            return other
        sizes = np.array(np.broadcast_arrays(*self, *other))
        largest = sizes.max(axis=0)
        return Peaks(largest, sizes.max(axis=0, where=sizes < _far_from(largest), initial=0))

    def find_gaps(self, least: float) -> Array:
        """Flags the columns that reach this size, and have shown nothing near it."""
        return (self.largest >= least) & (self.others < self.largest / _least_gaps(self.largest))

    def suspect_gaps(self, columns: Array, least: float = _LEAST_FAR) -> list["Gap"]:
        """The gaps that all the rows must be measured for."""
        places = np.flatnonzero(self.find_gaps(least) & (self.others > 0))
        return list(map(Gap, columns[places].tolist(), self.largest[places].tolist()))


_NO_ROWS = Peaks(np.zeros(1), np.zeros(1))
_UNSCANNED = Peaks(np.ones(1), np.zeros(1))  # such rows may be the ordinary ones of any column


class Gap(NamedTuple):
    """A column's far values and the rest."""

    column: int
    largest: float
    first: tuple[float, float] = np.inf, 0.0  # the row and the value of a far one
    n_far: int = 0
    least_far: float = np.inf
    n_rest: int = 0
    low: float = np.inf
    high: float = -np.inf

    def measure(self, chunk: Chunk) -> "Gap":
        weighted = chunk.row_weights > 0
        values, ids = _column_values(chunk, self.column)[weighted], chunk.ids[weighted]
        is_far = np.abs(values) >= _far_from(np.array([self.largest]))
        far, rest, rows = values[is_far], values[~is_far], ids[is_far]
        first = (rows.min(), far[rows.argmin()]) if len(far) else self.first
        low, high = rest.min(initial=np.inf), rest.max(initial=-np.inf)
        least_far = np.abs(far).min(initial=np.inf)
        return Gap(self.column, self.largest, first, len(far), least_far, len(rest), low, high)

    def merge(self, other: "Gap") -> "Gap":
        return self._replace(
            first=min(self.first, other.first),
            n_far=self.n_far + other.n_far,
            least_far=min(self.least_far, other.least_far),
            n_rest=self.n_rest + other.n_rest,
            low=min(self.low, other.low),
            high=max(self.high, other.high),
        )

    @property
    def others(self) -> float:
        return max(-self.low, self.high)

    @property
    def is_doubtful(self) -> bool:
        return self.largest < _GAP_BEYOND_DOUBT * self.others

    @property
    def blinds(self) -> bool:
        """A code may stand in most rows. Many that vary are real, as times beside 0 and -1."""
        if self.n_rest < _LEAST_OTHERS or self.low == self.high:
            return False
        least_gap = max(_least_gaps(np.array([self.largest]))[0], _GAP_BY_CHANCE / self.n_rest)
        is_odd = self.n_far < self.n_rest or self.least_far == self.largest
        return is_odd and self.others < self.largest / least_gap


def _measure_gaps(gaps: list[Gap], chunk: Chunk) -> list[Gap]:
    return [gap.measure(chunk) for gap in gaps]


def drop_far_rows(chunk: Chunk) -> Chunk:
    """The rows that hold no far value, as judged among these rows."""
    columns, is_near = np.arange(chunk.rows.shape[1]), np.ones(chunk.n_rows, bool)
    for gap in _measure_gaps(Peaks.of(chunk, columns).suspect_gaps(columns), chunk):
        if gap.blinds and not (gap.is_doubtful and gap.n_far > gap.n_rest):
            is_near &= np.abs(_column_values(chunk, gap.column)) < gap.least_far
    return chunk.take(np.flatnonzero(is_near))


def _column_values(chunk: Chunk, column: int) -> Array:
    own = take_columns(chunk.rows, np.array([column]))
    return np.asarray(to_matrix(own).toarray() if isinstance(own, Csr) else own, float)[:, 0]


def _largest_below(chunk: Chunk, ceilings: Array) -> Array:
    largest = np.zeros(len(ceilings))
    largest_below(chunk.rows, chunk.row_weights, ceilings, largest)
    return largest


def _far_from(largest: Array) -> Array:
    """The size from which values count with the largest, as 7777 and 8888 do with 9999."""
    return largest / np.where(_are_codes(largest), 2, 10)


def _least_gaps(sizes: Array) -> Array:
    return np.where(_are_codes(sizes), _GAP_OF_CODES, _GAP)


def _are_codes(sizes: Array) -> Array:
    """Nines, as in 9999, 9999.9 and 9997, or the end of a type of number."""
    powers = 10 ** np.round(np.log10(np.maximum(sizes, 1)))
    nines = (powers - sizes <= 3) & (sizes < powers)
    fills = (np.abs(sizes[:, None] / _FILL_VALUES - 1) <= 1e-3).any(axis=1)
    return np.asarray(nines | fills)


@dataclass(frozen=True)
class FarCheck:
    """The reducer that checks training rows, and refuses any far value in the columns `numbers`.

    Without those, a fit keeps its exact objective. It then refuses only values that leave float64
    no digits for the others: a code, or a row of them.
    """

    sizes: SizeCheck
    width: int
    numbers: Array | None

    @classmethod
    def of(cls, method: Method, schema: Schema) -> Self:
        sizes, numbers = SizeCheck.of(method, schema), Numbers.of(schema)
        if numbers is None or sizes.limit == np.inf:
            return cls(sizes, schema.n_features, None)
        sizes = replace(sizes, limit=min(sizes.limit, LARGEST_VALUE))
        return cls(sizes, schema.n_features, numbers.columns)

    def applied(self, plan: Plan[T]) -> Plan[T]:
        """The plan, with its rows checked up to the end of its first full pass."""
        state, seen_all = advance(plan), False
        while isinstance(state, Pass):
            checks, seen_all = not seen_all, seen_all or not is_sample(state.order)
            state = advance(plan, (yield from self._serve(state)) if checks else (yield state))
        return state.result

    def refuse(self) -> Plan[None]:
        """The check in a pass of its own."""
        yield from self.applied(summarise(Several([]), "far values"))

    def refuse_in(self, chunk: Chunk) -> None:
        suspects = self._suspect_gaps(self.add(self.start(), chunk))
        self._judge(_measure_gaps(suspects, chunk))

    def start(self) -> Peaks:
        return _NO_ROWS

    def add(self, peaks: Peaks, chunk: Chunk) -> Peaks:
        if not self._check_sizes(chunk) and self.numbers is None:
            return peaks.merge(_UNSCANNED)
        return peaks.merge(Peaks.of(packed(chunk), self._columns))

    @property
    def _columns(self) -> Array:
        return np.arange(self.width) if self.numbers is None else self.numbers

    def _serve(self, request: Pass) -> Plan[object]:
        if is_sample(request.order) or self.sizes.limit == np.inf:
            return (yield request.through(self._checked))
        peaks, summary = yield replace(request, reducer=Several([self, request.reducer]))
        if suspects := self._suspect_gaps(peaks):
            measure = functools.partial(_measure_gaps, suspects)
            self._judge((yield Pass(Summing(measure, suspects), "far values")))
        return summary

    def _suspect_gaps(self, peaks: Peaks) -> list[Gap]:
        if self.numbers is not None:
            return peaks.suspect_gaps(self.numbers)
        if peaks.largest.max() < BEYOND_DIGITS:
            return []
        return peaks.suspect_gaps(self._columns, BEYOND_DIGITS)

    def _judge(self, measured: list[Gap]) -> None:
        gaps = [gap for gap in measured if gap.blinds]
        rows = [gap.first[0] for gap in gaps if gap.largest / BEYOND_DIGITS > gap.others]
        for gap in gaps:
            row, value = gap.first
            is_code = _are_codes(np.array([gap.largest]))[0]
            if gap.is_doubtful:
                message = (
                    f"The value {value:.15g} is far from all others in "
                    f"{self.sizes.name(gap.column)}, so {self.sizes.title} may learn little from "
                    f"those. If it means 'missing', say so ({with_option_names('--missing')})."
                )
                warnings.warn(message, DataWarning, stacklevel=2)
            elif self.numbers is not None or is_code or rows.count(row) > 1:
                raise DataError(
                    f"Row {row} (counted from 0) has {value:.15g} in "
                    f"{self.sizes.name(gap.column)}, where ordinary values are within "
                    f"±{gap.others:.3g}. {self.sizes.title} would learn nothing from those. If it "
                    f"means 'missing', say so ({with_option_names('--missing')}), replace it or "
                    "drop the row. If it is real, take logarithms, or use the additive model."
                )

    def _checked(self, chunk: Chunk) -> Chunk:
        self._check_sizes(chunk)
        return chunk

    def _check_sizes(self, chunk: Chunk) -> bool:
        """Refuse what would overflow. Returns whether any value may be beyond float64's digits."""
        self.sizes.check_weights(chunk)
        sources = chunk.rows.sources if isinstance(chunk.rows, Scattered) else [chunk.rows]
        is_limited = self.sizes.limit < np.inf
        if is_limited and any(find_oddities(values_of(rows)).huge for rows in sources):
            self.sizes.check(packed(chunk).rows)
            return True
        return False
