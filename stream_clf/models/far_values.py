"""Values so far beyond the rest of their column that a model would see nothing but them.

A long tail has no wide gap in it, so the test is the ratio across the gap.
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self
from weakref import WeakValueDictionary

import numpy as np

from stream_clf.chunk import Chunk, to_matrix
from stream_clf.data.schema import Schema
from stream_clf.engine.plan import Listing, Plan, Viewed, summarise
from stream_clf.errors import DataError
from stream_clf.flags import with_option_names
from stream_clf.kernels.checks import largest_below
from stream_clf.kernels.columns import take_columns, values_of
from stream_clf.kernels.rows import Array, Csr
from stream_clf.kernels.scattered import Scattered
from stream_clf.models.method import Method
from stream_clf.models.overflow import LARGEST_VALUE, SizeCheck, may_exceed
from stream_clf.models.units import Numbers

_GAP, _GAP_OF_CODES = 1e6, 100.0
_BEYOND_DIGITS = 1e14  # in a sum with such a value, float64 keeps nothing of ordinary ones
_FILL_VALUES = np.array([2.0**31, 2.0**32, 2.0**63, 2.0**64, 2.0**128, 9.97e36])  # netCDF's is last
_LEAST_FAR, _LEAST_OTHERS, _FIRST_ROWS = 997.0, 16, 256


class FarValues(NamedTuple):
    """Their positions in the chunk, the first of them, and the largest size of the others."""

    column: int
    rows: Array
    value: float
    others: float


def find_far_values(chunk: Chunk, columns: Array) -> Iterator[FarValues]:
    """In these columns, among the rows with weight. Still larger values are for `SizeCheck`."""
    if isinstance(chunk.rows, Csr):  # it may be very wide
        stored, names, columns = take_columns(chunk.rows, columns), columns, np.arange(len(columns))
        chunk = chunk.with_rows(stored)
    else:
        names = np.arange(chunk.rows.shape[1])
    weights = chunk.row_weights
    largest = _largest_below(chunk, np.full(len(names), LARGEST_VALUE))
    columns = columns[largest[columns] >= _LEAST_FAR]
    gaps = np.full(len(names), _GAP)
    gaps[columns[_are_codes(largest[columns])]] = _GAP_OF_CODES
    # The first rows clear most columns, and spare a second scan of all.
    for some in chunk.sliced(0, min(_FIRST_ROWS, chunk.n_rows)), chunk:
        others = _largest_below(some, largest / 10)
        columns = columns[(largest / gaps >= others)[columns]]
        if not len(columns):
            return
    for column in columns[others[columns] > 0].tolist():
        own = take_columns(chunk.rows, np.array([column]))
        values = (to_matrix(own).toarray() if isinstance(own, Csr) else own)[:, 0].astype(float)
        far = np.abs(values) >= largest[column] / 10
        rows, rest = np.flatnonzero(far & (weights > 0)), values[~far & (weights > 0)]
        # A code may stand in most rows. Many values that vary are real, as times beside 0 and -1.
        odd = len(rows) < len(rest) or not np.ptp(np.abs(values[rows]))
        if odd and len(rest) >= _LEAST_OTHERS and np.ptp(rest):
            yield FarValues(int(names[column]), rows, float(values[rows[0]]), float(others[column]))


def _largest_below(chunk: Chunk, ceilings: Array) -> Array:
    largest = np.zeros(len(ceilings))
    largest_below(chunk.rows, chunk.row_weights, ceilings, largest)
    return largest


def _are_codes(sizes: Array) -> Array:
    """Nines, as in 9999, 9999.9 and 9997, or the end of a type of number."""
    powers = 10 ** np.round(np.log10(sizes))
    nines = (powers - sizes <= 3) & (sizes < powers)
    fills = np.isclose(sizes[:, None], _FILL_VALUES, rtol=1e-3).any(axis=1)
    return np.asarray(nines | fills)


@dataclass(frozen=True)
class FarCheck(SizeCheck):
    """The check of training rows. It also refuses any far value in the columns `numbers`.

    Without those, a fit keeps its exact objective. It then refuses only values that leave float64
    no digits for the others: a code, or a row of them.
    """

    numbers: Array | None = None
    # A shuffle picks from the same chunks many times, and they are scanned only once.
    _small: WeakValueDictionary[int, Array] = field(default_factory=WeakValueDictionary)

    def __reduce__(self) -> tuple[object, ...]:
        return FarCheck, (self.limit, self.title, self.names, self.first_index, self.numbers)

    __dask_tokenize__ = __reduce__

    @classmethod
    def of(cls, method: Method, schema: Schema) -> Self:
        check, numbers = super().of(method, schema), Numbers.of(schema)
        if numbers is None or check.limit == np.inf:
            return check
        return replace(check, limit=min(check.limit, LARGEST_VALUE), numbers=numbers.columns)

    def __call__(self, chunk: Chunk) -> Chunk:
        self.check_weights(chunk)
        if self.limit == np.inf or not chunk.n_rows:
            return chunk
        is_huge = self._may_be_huge(chunk)
        if not is_huge and self.numbers is None:
            return chunk
        packed = (
            chunk.with_rows(chunk.rows.packed()) if isinstance(chunk.rows, Scattered) else chunk
        )
        if is_huge:
            self.check(packed.rows)
        for far in self._refused(packed):
            raise DataError(
                f"Row {chunk.ids[far.rows[0]]} (counted from 0) has {far.value:.15g} in "
                f"{self._name(far.column)}, where ordinary values are within "
                f"±{far.others:.3g}. {self.title} would learn nothing from those. If it means "
                f"'missing', say so ({with_option_names('--missing')}), replace it or drop the "
                "row. If it is real, take logarithms, or use the additive model."
            )
        return chunk

    def _refused(self, chunk: Chunk) -> list[FarValues]:
        if self.numbers is not None:
            return list(find_far_values(chunk, self.numbers))
        found = find_far_values(chunk, np.arange(chunk.rows.shape[1]))
        huge = [far for far in found if abs(far.value) > _BEYOND_DIGITS]
        rows = [far.rows[0] for far in huge if abs(far.value) / _BEYOND_DIGITS > far.others]
        codes = _are_codes(np.abs([far.value for far in huge]))
        pairs = zip(huge, codes, strict=True)
        return [far for far, is_code in pairs if is_code or rows.count(far.rows[0]) > 1]

    def _may_be_huge(self, chunk: Chunk) -> bool:
        sources = chunk.rows.sources if isinstance(chunk.rows, Scattered) else [chunk.rows]
        for values in map(values_of, sources):
            if values.dtype.kind == "f" and id(values) not in self._small:
                if may_exceed(values, _BEYOND_DIGITS):
                    return True
                self._small[id(values)] = values
        return False


def refuse_far_values(method: Method, schema: Schema) -> Plan[None]:
    """One more pass after a fit that failed, for a far value in any column."""
    check = replace(FarCheck.of(method, schema), numbers=np.arange(schema.n_features))
    yield from summarise(Viewed(Listing(operator.attrgetter("n_rows")), check), "far values")
