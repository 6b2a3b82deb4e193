"""A column of levels, with a feature for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import InputColumn
from stream_clf.features.encoding.batch import Batch, as_levels, markers_in
from stream_clf.features.encoding.kinds.base import ColumnProfile, Encoding, Input, Learning, Unseen
from stream_clf.features.encoding.learning.counts import Counts
from stream_clf.features.encoding.learning.roles import (
    LEAST_ROWS_TO_WARN,
    MANY_LEVELS,
    CellTypes,
    check_markers,
    find_twins,
    refuse_total,
)
from stream_clf.features.encoding.matrix import Column
from stream_clf.features.encoding.vocabulary import Strings
from stream_clf.kernels.rows import Array
from stream_clf.wording import counted, shown

_RARE = 5  # by default: in a column of many levels, pool the rare


@dataclass(frozen=True)
class LevelSummary:
    """What the cells look like, and how the missing ones are spelled."""

    cells: CellTypes
    markers: frozenset[str]

    def merge(self, later: "LevelSummary") -> "LevelSummary":
        return LevelSummary(self.cells.merge(later.cells), self.markers | later.markers)


@dataclass(frozen=True)
class Category(Input):
    """A column for each level, and one for all others if `pooled`. Hashed, it has no levels.

    If it is the `cross` of two columns, its levels are pairs of theirs.
    """

    role = "category"
    has_strings = True
    added_keys = ("cross",)

    levels: list[str] = field(default_factory=list)
    pooled: bool = False
    commonest: int = 0
    cross: list[str] = field(default_factory=list)

    @classmethod
    def draft(cls, samples: Mapping[str, pa.Array], learning: Learning) -> list[Self]:
        return [cls(name, cross=learning.crosses.get(name, [])) for name in samples]

    def needs_profile(self, learning: Learning) -> bool:
        """Hashed levels are counted only to be sure of the role."""
        return not (learning.hashed and self.name in learning.declared)

    def most_strings(self, learning: Learning) -> int:
        return max(2 * learning.max_levels, 100_000)

    def profile(self, batch: Batch, missing: Sequence[str]) -> ColumnProfile:
        if self.cross:
            counts, markers = Counts.of(*batch.levels(self.name, missing)), frozenset[str]()
        else:
            values, codes = batch.spellings(self.name)
            counts = Counts.of(as_levels(values, missing), codes)
            markers = markers_in(values, missing)
        return ColumnProfile(LevelSummary(CellTypes.of(counts), markers), [counts])

    def revise_role(self, profile: ColumnProfile, learning: Learning) -> str:
        cells: CellTypes = profile.summary.cells
        return cells.role(profile.counts)

    def from_profile(self, profile: ColumnProfile, learning: Learning) -> Self | None:
        name, summary = self.name, profile.summary
        inferred = name not in learning.declared
        if summary is not None:
            check_markers(name, summary.markers, profile.counts, learning)
            if not summary.cells.n_cells and (inferred or not learning.grows):
                if name not in learning.trailing:
                    learning.warn_empty(name)
                return None
        category: Self | None = self
        if learning.chooses_strings:
            category = self._choose_levels(profile.counts, summary, learning)
        else:
            learning.note_role(name, self.role)
        if inferred:
            refuse_total(name, profile.counts, "--categorical")
            _warn_of_role(name, summary.cells, learning)
        return category

    def _choose_levels(
        self, counts: Counts, summary: LevelSummary, learning: Learning
    ) -> Self | None:
        name, cells, most = self.name, summary.cells, learning.max_levels
        many = counts.truncated or len(counts.values) > MANY_LEVELS
        min_count = learning.min_count or (_RARE if many else 1)
        kept = counts.commonest(most, min_count)
        levels, n_pooled = kept.values.to_pylist(), counts.total - int(kept.counts.sum())
        _warn_of_levels(name, counts, cells.n_cells, len(levels), min_count, learning)
        if not levels:
            return None
        note = f"Column {name!r}: category, {counted(len(levels), 'level')}"
        if n_pooled:
            note += f", and the rarer ones of {counted(n_pooled, 'row')} pooled"
        n_missing = counts.total - cells.n_cells
        if n_missing:
            note += f"; {counted(n_missing, 'missing value')} taken as the level '?'"
            if any(summary.markers):
                note += f" (written {listed(sorted(summary.markers))})"
        learning.notes.append(f"{note}.")
        return replace(
            self, levels=levels, pooled=n_pooled > 0, commonest=int(kept.counts.argmax())
        )

    def after_stream(self, strings: list[str], means: Array, divide: float | None) -> Self:
        return replace(self, levels=strings)

    def read(self, batch: Batch, encoding: Encoding) -> Strings:
        """Most cells are spelled just as their level is, and only the others need tidying."""
        name = self.name
        if self.cross or name not in encoding.as_written:
            return encoding.find_strings(name, *batch.levels(name, encoding.missing))
        places, n_others = encoding.vocabularies[name].find(batch.strings(name))
        if not n_others:
            return Strings(places)
        others = np.flatnonzero(places < 0)
        few = replace(batch, columns={name: batch.columns[name]}, kept={}).where(places < 0)
        tidied = encoding.find_strings(name, *few.levels(name, encoding.missing))
        places[others] = tidied.places
        return tidied._replace(places=places, unknown=others[tidied.unknown])

    def encode(
        self, values: Strings, features: range, encoding: Encoding, unseen: Unseen
    ) -> list[Column]:
        columns = features.start + values.places
        if not len(values.unknown):
            return [Column(columns, 1.0)]
        unseen.levels[self.name] += len(values.unknown)
        unseen.examples.setdefault(self.name, values.distinct[values.codes[0]].as_py())
        columns[values.unknown] = max(features.stop - 1, features.start)
        return [Column(columns, 1.0 if self.pooled else values.places >= 0)]

    @property
    def strings(self) -> list[str]:
        return self.levels

    @property
    def plain_levels(self) -> list[str]:
        return [] if self.cross else self.levels

    @property
    def width(self) -> int:
        return len(self.levels) + self.pooled

    def feature_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in [*self.levels, "(other)"][: self.width]]

    @property
    def sources(self) -> list[str]:
        return self.cross or [self.name]

    @property
    def n_entries(self) -> int:
        return 1

    @property
    def n_pooled(self) -> int:
        return int(self.pooled)

    @property
    def reference_features(self) -> list[int]:
        return [self.commonest] if self.levels else []

    def model_columns(self, start: int, stop: int) -> list[InputColumn]:
        return [InputColumn(self.name, "category", start, stop)]

    def describe_unseen(self, unseen: Unseen) -> str | None:
        if not unseen.levels[self.name]:
            return None
        return (
            f"Column {self.name!r}: {counted(unseen.levels[self.name], 'row')} with a level that "
            f"was {'unseen or rare' if self.pooled else 'unseen'} in training, such as "
            f"{shown(unseen.examples[self.name])}, counted as "
            f"{'(other)' if self.pooled else 'none of the known levels'}."
        )

    def is_consistent(self, hashed: bool) -> bool:
        if hashed and self.width:
            return False
        return 0 <= self.commonest < max(len(self.levels), 1) and len(self.cross) in (0, 2)


def _warn_of_role(name: str, cells: CellTypes, learning: Learning) -> None:
    """Warn of an inferred category that may hold numbers or dates."""
    n_parsed = max(cells.n_numbers, cells.n_dates)
    noun, option = ("number", "--numeric") if n_parsed == cells.n_numbers else ("date", "--date")
    if cells.are_codes:
        finding = "has numbers with leading zeros, as postcodes do"
    elif 4 * n_parsed > cells.n_cells and cells.others:
        finding = f"mixes {counted(n_parsed, noun)} with text such as {shown(cells.others[0])}"
    else:
        return
    remedy = f"Say which it is with --categorical or {option}."
    learning.warn(name, f"{finding}, and is taken as a category", remedy)


def _warn_of_levels(
    name: str, counts: Counts, n_cells: int, n_kept: int, min_count: int, learning: Learning
) -> None:
    """Warn of levels that look mistyped or like ids, or that are lost to a limit."""
    twins = " and ".join(map(shown, find_twins(counts)))
    if twins:
        finding = f"has both {twins}, which are taken as different values"
        learning.warn(name, finding, "If they are one, spell them alike.")
    if n_cells >= LEAST_ROWS_TO_WARN and (len(counts.values) > 0.9 * n_cells or not n_kept):
        outcome = "Leave it out with --drop." if n_kept else "It is left out."
        remedy = f"{outcome} If it holds words, name it with --text."
        learning.warn(name, "looks like an id: its values seldom repeat", remedy)
    elif not n_kept:
        learning.warn(name, "has only rare levels, so it is left out", "Lower --min-count.")
    elif counts.truncated or np.count_nonzero(counts.counts >= min_count) > n_kept:
        finding = (
            f"has more than {counted(learning.max_levels, 'level')}, and all but the commonest "
            f"{n_kept:,} are pooled"
        )
        learning.warn(name, finding, "For more, raise --max-levels or use --hash-bits.")
