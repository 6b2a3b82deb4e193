"""The pass that a recipe is learnt from. Its result does not depend on how rows are batched."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from stream_clf.data.labels.classes import MAX_CLASSES
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import STRING, Batch
from stream_clf.features.encoding.labels import LabelReader
from stream_clf.features.encoding.roles import Looks
from stream_clf.features.encoding.tally import Counts, Tally
from stream_clf.features.encoding.words import terms
from stream_clf.kernels.cells import sum_by_exponent
from stream_clf.kernels.rows import Array


@dataclass(frozen=True)
class Total:
    """The exact sum of some numbers, in units of 2^-1075, so that their order cannot matter."""

    units: int = 0
    n_numbers: int = 0
    n_missing: int = 0

    @classmethod
    def of(cls, values: Array) -> "Total":
        sums, bits = np.zeros((2048, 2), np.int64), values.view(np.int64)
        bits.flags.writeable = False
        n_missing = sum_by_exponent(bits, sums)
        used = np.flatnonzero(sums[:, 0] | sums[:, 1])
        pairs = zip(used.tolist(), sums[used].tolist(), strict=True)
        units = sum(((high << 26) + low) << exponent for exponent, (high, low) in pairs)
        return cls(units, len(values) - n_missing, n_missing)

    def merge(self, other: "Total") -> "Total":
        n_numbers, n_missing = self.n_numbers + other.n_numbers, self.n_missing + other.n_missing
        return Total(self.units + other.units, n_numbers, n_missing)

    @property
    def mean(self) -> float:
        return self.units / (self.n_numbers << 1075)


@dataclass
class Survey:
    """What some rows hold, by column. `counts` are of levels, terms or labels."""

    n_rows: int = 0
    totals: dict[str, Total] = field(default_factory=dict)
    looks: dict[str, Looks] = field(default_factory=dict)
    counts: list[tuple[str, Counts]] = field(default_factory=list)


@dataclass(frozen=True)
class Surveyor:
    """Surveys the columns in `roles`, and the label.

    `capacities` bound the tally of each role, and `only` limits a column's tally to some strings.
    """

    roles: Mapping[str, str]
    missing: Sequence[str]
    ngrams: int
    capacities: Mapping[str, int]
    label: LabelReader | None = None
    only: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, batches: Iterable[Batch]) -> Survey:
        """A task's share."""
        survey, tallies = self._gather(map(self._survey, batches))
        survey.counts = [(name, part) for name, t in tallies.items() for part in t.partial()]
        return survey

    def combine(self, shares: Iterable[Survey]) -> Survey:
        """The whole, with one entry in `counts` for each column."""
        survey, tallies = self._gather(shares)
        survey.counts = [(name, tally.result()) for name, tally in tallies.items()]
        return survey

    def _survey(self, batch: Batch) -> Survey:
        survey = Survey(batch.n_rows)
        for name, role in self.roles.items():
            if role == "number":
                survey.totals[name] = Total.of(batch.numbers(name, self.missing))
            elif role == "text":
                distinct, codes, _ = terms(batch.strings(name), self.ngrams)
                survey.counts.append((name, Counts.of(distinct, codes)))
            else:
                levels = Counts.of(*batch.levels(name, self.missing))
                survey.counts.append((name, levels))
                survey.looks[name] = Looks.of(levels)
        if self.label is not None:
            labels, codes = self.label.spellings(batch)
            survey.counts.append((self.label.name, Counts.of(pa.array(labels, STRING), codes)))
        return survey

    def _gather(self, shares: Iterable[Survey]) -> tuple[Survey, dict[str, Tally]]:
        tallies = {
            name: Tally(self.capacities[role], self.only.get(name))
            for name, role in self.roles.items()
            if role != "number"
        }
        if self.label is not None:
            tallies[self.label.name] = Tally(MAX_CLASSES)
        whole = Survey()
        for share in shares:
            whole.n_rows += share.n_rows
            for name, total in share.totals.items():
                whole.totals[name] = whole.totals.get(name, Total()).merge(total)
            for name, looks in share.looks.items():
                whole.looks[name] = whole.looks.get(name, Looks()).merge(looks)
            for name, counts in share.counts:
                tallies[name].add(counts)
                if self.label is not None and name == self.label.name:
                    _check_classes(name, tallies[name].partial()[0])
        return whole, tallies


def _check_classes(name: str, labels: Counts) -> None:
    if labels.cut:
        raise DataError(
            f"Column {name!r} has more than {MAX_CLASSES:,} distinct labels. Is it an id or a "
            "measurement? Choose the column that holds the classes (--label)."
        )
