"""Column profiles: the reduction that a recipe is learnt from. Batching does not change it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.chunk import CHUNK_BYTES
from stream_clf.data.labels.classes import MAX_CLASSES
from stream_clf.data.labels.spelling import LabelParser
from stream_clf.engine.plan import merge
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import STRING, Batch, as_levels, is_missing, is_numeric
from stream_clf.features.encoding.cells import sum_by_exponent
from stream_clf.features.encoding.dates import calendar, instants
from stream_clf.features.encoding.inputs import CALENDAR, Number, Text
from stream_clf.features.encoding.labels import listed_labels
from stream_clf.features.encoding.learning.counts import Counts, StringCounter
from stream_clf.features.encoding.learning.roles import CellTypes
from stream_clf.features.encoding.numbers import PADDED
from stream_clf.features.encoding.words import estimated_bytes, terms
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array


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
class DateSummary:
    """The sum and the range of dates in seconds, and their counts by month, weekday and hour."""

    total: ExactSum
    first: float
    last: float
    counts: dict[str, Array]

    @classmethod
    def of(cls, seconds: Array) -> "DateSummary":
        known = seconds[~np.isnan(seconds)]
        counts = {
            part: np.bincount(calendar(known, part), minlength=values.stop)
            for part, values in CALENDAR.items()
        }
        first, last = known.min(initial=np.inf), known.max(initial=-np.inf)
        return cls(ExactSum.of(seconds), float(first), float(last), counts)

    def merge(self, other: "DateSummary") -> "DateSummary":
        return DateSummary(
            merge(self.total, other.total),
            min(self.first, other.first),
            max(self.last, other.last),
            {part: counts + other.counts[part] for part, counts in self.counts.items()},
        )


@dataclass
class Profile:
    """What some rows hold, by column. `counts` are of levels, terms or labels.

    `markers` are the spellings of missing levels and labels. Of the columns that began as integers,
    the `padded` have leading zeros, the `rounded` are too long for float64, and the `fractional`
    have later values like 1.250. The numeric columns in `boolean` hold booleans in some batches.
    """

    n_rows: int = 0
    totals: dict[str, Any] = field(default_factory=dict)  # `ExactSum` or `DateSummary`
    cells: dict[str, CellTypes] = field(default_factory=dict)
    counts: list[tuple[str, Counts]] = field(default_factory=list)
    markers: dict[str, frozenset[str]] = field(default_factory=dict)
    padded: set[str] = field(default_factory=set)
    rounded: set[str] = field(default_factory=set)
    fractional: set[str] = field(default_factory=set)
    boolean: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Profiler:
    """Profiles the columns in `roles`, and the label.

    `text` has the rules of all texts. `capacities` bound the strings counted in each role. `only`
    limits a column to given strings. `numbers` say how each numeric column is written, and
    `integers` names those whose first values are whole.
    """

    roles: Mapping[str, str]
    text: Text
    capacities: Mapping[str, int]
    label: str | None
    spelling: LabelParser
    only: Mapping[str, Any] = field(default_factory=dict)
    numbers: Mapping[str, Number] = field(default_factory=dict)
    integers: Collection[str] = ()

    def __call__(self, batches: Iterable[Batch]) -> Profile:
        """The profile of one task's batches."""
        profile, counters = self._gather(map(self._profile, batches))
        profile.counts = [(name, part) for name, t in counters.items() for part in t.partial()]
        return profile

    def combine(self, profiles: Iterable[Profile]) -> Profile:
        """The whole, with one entry in `counts` for each column."""
        profile, counters = self._gather(profiles)
        profile.counts = [(name, counter.result()) for name, counter in counters.items()]
        return profile

    def _profile(self, batch: Batch) -> Profile:
        profile = Profile(batch.n_rows)
        for name, role in self.roles.items():
            if role == "number":
                self._add_numbers(profile, batch, name)
            elif role == "date":
                profile.totals[name] = DateSummary.of(instants(batch, name, self.spelling.missing))
            elif role == "text":
                texts = batch.strings(name)
                step = len(texts) // (estimated_bytes(texts, self.text) // CHUNK_BYTES + 1) + 1
                for start in range(0, len(texts), step):
                    values, codes, _ = terms(texts[start : start + step], self.text)
                    profile.counts.append((name, Counts.of(values, codes)))
            else:
                levels = self._levels(profile, batch, name)
                profile.counts.append((name, levels))
                profile.cells[name] = CellTypes.of(levels)
        if self.label is not None:
            labels, codes, _ = listed_labels(batch, self.label, self.spelling)
            present = np.array([label is not None for label in labels], bool)
            counts = Counts.of(pa.array(labels, STRING), codes).where(present)
            profile.counts.append((self.label, counts))
            if not present.all():
                profile.markers[self.label] = self._markers(batch.spellings(self.label)[0])
        return profile

    def _add_numbers(self, profile: Profile, batch: Batch, name: str) -> None:
        values = batch.numbers(name, self.spelling.missing, self.numbers.get(name), training=True)
        profile.totals[name] = ExactSum.of(values)
        if pa.types.is_boolean(batch.columns[name].type):
            profile.boolean.add(name)
        if name not in self.integers:
            return
        if (np.abs(values) >= 2**53).any():
            profile.rounded.add(name)
        sizes = np.abs(values[values > np.floor(values)])
        if len(sizes) and ((sizes > 1) & (sizes < 1000) & (sizes == sizes.round(3))).all():
            profile.fractional.add(name)
        if not is_numeric(batch.columns[name].type):
            texts = batch.trimmed(name)
            from_zero = texts.filter(pc.starts_with(texts, "0"))
            if pc.match_substring_regex(from_zero, PADDED).true_count:
                profile.padded.add(name)

    def _levels(self, profile: Profile, batch: Batch, name: str) -> Counts:
        if name in batch.crosses:
            return Counts.of(*batch.levels(name, self.spelling.missing))
        values, codes = batch.spellings(name)
        profile.markers[name] = self._markers(values)
        return Counts.of(as_levels(values, self.spelling.missing), codes)

    def _markers(self, values: Any) -> frozenset[str]:
        return frozenset(values.filter(is_missing(values, self.spelling.missing)).to_pylist())

    def _gather(self, profiles: Iterable[Profile]) -> tuple[Profile, dict[str, StringCounter]]:
        counters = {
            name: StringCounter(self.capacities[role], self.only.get(name))
            for name, role in self.roles.items()
            if role in self.capacities
        }
        if self.label is not None:
            counters[self.label] = StringCounter(MAX_CLASSES)
        whole = Profile()
        for part in profiles:
            whole.n_rows += part.n_rows
            whole.padded |= part.padded
            whole.rounded |= part.rounded
            whole.fractional |= part.fractional
            whole.boolean |= part.boolean
            for name, markers in part.markers.items():
                whole.markers[name] = markers.union(whole.markers.get(name, ()))
            for name, total in part.totals.items():
                whole.totals[name] = (
                    merge(whole.totals[name], total) if name in whole.totals else total
                )
            for name, cells in part.cells.items():
                whole.cells[name] = whole.cells.get(name, CellTypes()).merge(cells)
            for name, counts in part.counts:
                counters[name].add(counts)
                if name == self.label and counters[name].partial()[0].truncated:
                    raise DataError(
                        f"Column {name!r} has more than {MAX_CLASSES:,} distinct labels. Is it an "
                        "id or a measurement? Choose the column that holds the classes "
                        f"({with_option_names('--label')})."
                    )
        return whole, counters
