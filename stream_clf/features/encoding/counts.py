"""Exact sums of numbers, and counts of strings in bounded memory.

Counts are exact up to `capacity` distinct strings. Past that a counter is a Misra-Gries summary: it
is sure to hold each string with more than `total / (capacity + 1)` occurrences, but its counts
depend on the order of merging. A second counter of `only` those strings gives exact counts again.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.features.encoding.batch import STRING
from stream_clf.kernels.compiler import kernel
from stream_clf.kernels.rows import Array

_FEW = 4096


class ExactSum(NamedTuple):
    """The exact sum of some numbers, in units of 2^-1075, so that their order cannot matter."""

    units: int = 0
    n_numbers: int = 0
    n_missing: int = 0

    @classmethod
    def of(cls, values: Array) -> "ExactSum":
        sums, bits = np.zeros((2048, 2), np.int64), values.view(np.int64)
        bits.flags.writeable = False
        n_missing = sum_by_exponent(bits, sums)
        used = np.flatnonzero(sums[:, 0] | sums[:, 1])
        pairs = zip(used.tolist(), sums[used].tolist(), strict=True)
        units = sum(((high << 26) + low) << exponent for exponent, (high, low) in pairs)
        return cls(units, len(values) - n_missing, n_missing)

    @property
    def mean(self) -> float:
        return self.units / (self.n_numbers << 1075)


@dataclass(frozen=True)
class Counts:
    """Strings and their occurrences, of `total` in all. If `truncated`, rare ones are left out."""

    values: pa.Array
    counts: Array
    total: int
    truncated: bool = False

    @classmethod
    def of(cls, values: pa.Array, codes: Array) -> "Counts":
        return cls(values, np.bincount(codes, minlength=len(values)), len(codes))

    def where(self, kept: Array) -> "Counts":
        return replace(self, values=self.values.filter(kept), counts=self.counts[kept])

    def commonest(self, most: int, min_count: int = 1) -> "Counts":
        """In alphabetical order, which also settles ties."""
        common = self.where(self.counts >= min_count)
        order = pc.array_sort_indices(common.values).to_numpy()
        if len(order) > most:
            order = order[np.sort(np.argsort(-common.counts[order], kind="stable")[:most])]
        return Counts(common.values.take(order), common.counts[order], self.total, self.truncated)


class StringCounter:
    """Adds up `Counts`, whose strings may repeat."""

    def __init__(self, capacity: int, only: pa.Array | None = None) -> None:
        self._capacity, self._only = capacity, only
        self._parts = [Counts(pa.array([], STRING), np.zeros(0, np.int64), 0)]
        self._waiting = 0

    def add(self, counts: Counts) -> None:
        self._parts.append(counts)
        self._waiting += len(counts.counts) + 16  # an empty part takes room too
        # Merging costs as much as all that is held, so wait until as much has come.
        if self._waiting > max(len(self._parts[0].counts), _FEW):
            self._merge()

    def partial(self) -> list[Counts]:
        """What to add to another counter."""
        return self._parts

    def result(self) -> Counts:
        self._merge()
        [counts] = self._parts
        if self._only is None:
            return counts
        sure = counts.where(counts.counts > counts.total // (self._capacity + 1))
        return Counts(sure.values, sure.counts, sure.total, truncated=True)

    def _merge(self) -> None:
        parts = self._parts
        if not self._waiting:
            return
        encoded = pa.concat_arrays([part.values for part in parts]).dictionary_encode()
        values = encoded.dictionary
        weights = np.concatenate([part.counts for part in parts])
        counts = np.bincount(encoded.indices.to_numpy(), weights, len(values)).astype(np.int64)
        total, truncated = sum(part.total for part in parts), any(part.truncated for part in parts)
        if self._only is not None:
            counts *= pc.is_in(values, self._only).to_numpy(zero_copy_only=False)
        elif (excess := len(counts) - self._capacity) > 0:
            counts -= np.partition(counts, excess - 1)[excess - 1]
            truncated = True
        self._parts, self._waiting = [Counts(values, counts, total, truncated).where(counts > 0)], 0


@kernel
def sum_by_exponent(bits: Array, sums: Array) -> int:
    """Add the float64 numbers with these bits, without rounding. Returns how many are NaN.

    The total is `sum((sums[e, 0] * 2**26 + sums[e, 1]) * 2**(e - 1075))`.
    """
    n_nan = 0
    for word in bits:
        exponent = (word >> 52) & 0x7FF
        if exponent == 0x7FF:
            n_nan += 1
            continue
        mantissa = (word & (2**52 - 1)) | ((exponent > 0) << 52)
        sign = (word >> 63) | 1
        exponent = max(exponent, 1)
        sums[exponent, 0] += sign * (mantissa >> 26)
        sums[exponent, 1] += sign * (mantissa & (2**26 - 1))
    return n_nan
