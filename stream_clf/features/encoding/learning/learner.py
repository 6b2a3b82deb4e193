"""Learning the inputs of a recipe from column profiles, and saying what was found."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.data.labels.classes import listed
from stream_clf.data.labels.spelling import LabelParser
from stream_clf.features.encoding.batch import STRING, Batch, is_numeric
from stream_clf.features.encoding.dates import DAY, is_dated
from stream_clf.features.encoding.inputs import CALENDAR, Category, Date, Input, Number, Text
from stream_clf.features.encoding.learning import diagnostics
from stream_clf.features.encoding.learning.counts import Counts, StringCounter
from stream_clf.features.encoding.learning.profile import DateSummary, ExactSum, Profile, Profiler
from stream_clf.features.encoding.learning.roles import CellTypes
from stream_clf.features.encoding.numbers import commonest_unit, marks_shown
from stream_clf.features.encoding.recipe import MISSING
from stream_clf.features.encoding.vectors import is_vector, vector_of
from stream_clf.flags import with_option_names
from stream_clf.wording import abridged, counted

_MANY_LEVELS, _RARE = 50, 5  # by default: in a column of many levels, pool the rare
_YEAR = 365.25 * DAY
_STREAM_TREND = -2_208_988_800.0, 100 * _YEAR  # centuries since 1900


def _streamed_date(name: str) -> Date:
    """A date that does not depend on the rows, so that a stream can stop and resume anywhere."""
    parts: dict[str, Any] = {part: list(values) for part, values in CALENDAR.items()}
    return Date(name, *_STREAM_TREND, mean=0.0, indicator=True, **parts)


@dataclass
class Learner:
    """Learns the inputs once, and records `roles`, `labels`, `notes` and `warnings` as it does.

    Attributes
    ----------
    profile
        Runs a profiler over all the rows.
    spelling, text
        The missing markers of all columns, and the rules of all texts.
    trailing
        The last columns, which are expected to be empty.
    grows
        Whether only the roles are learnt, as levels and terms come later.
    streamed
        Whether more rows will follow, so that the range of dates is not known.
    decimal, semicolons
        The user's decimal mark, and whether semicolons separate the fields, which suggests a comma.
    """

    profile: Callable[[Profiler], Profile]
    spelling: LabelParser
    text: Text
    min_count: int | None
    max_levels: int
    max_words: int
    hashed: bool
    trailing: Collection[str] = ()
    grows: bool = False
    streamed: bool = False
    decimal: str | None = None
    semicolons: bool = False
    roles: set[str] = field(default_factory=set)
    labels: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def inputs(
        self, head: Batch, declared: Mapping[str, str | None], label: str | None
    ) -> list[Input]:
        """The input that each column makes, in its declared role or else the inferred one."""
        roles, numbers, profile = self._inferred(head, declared, label)
        totals, cells, counts = profile.totals, profile.cells, dict(profile.counts)
        markers = profile.markers
        if [*self.spelling.missing] == [*MISSING]:  # otherwise the user has chosen
            for name in markers:
                if roles.get(name, "category") == "category":
                    self.warnings += diagnostics.of_markers(name, markers[name], counts[name])
        self.roles = set(roles.values())
        if label is not None:
            self.labels = counts[label].commonest(len(counts[label].values)).values.to_pylist()
            self.warnings += diagnostics.of_labels(label, counts[label])
        inputs: list[Input | None] = []
        for name, role in roles.items():
            if role == "vector":
                inputs.append(vector := vector_of(head, name))
                self.notes.append(f"Column {name!r}: vector of {counted(vector.size, 'number')}.")
            elif self.grows and (declared[name] or role != "category" or cells[name].n_cells):
                inputs.append(self._growing_input(name, role, numbers))
            elif role == "number":
                inputs.append(self._number(numbers[name], totals[name]))
            elif role == "date":
                inputs.append(self._date(name, totals[name]))
            elif role == "text":
                inputs.append(self._text(name, counts.get(name)))
            else:
                gaps = markers.get(name, ())
                inputs.append(self._category(name, counts.get(name), cells.get(name), gaps))
            if declared[name] is not None:
                continue
            if role == "number":
                values = head.numbers(name, self.spelling.missing, numbers[name])
                as_text = head.unit == "row" and head.columns[name].type in (pa.string(), STRING)
                self.warnings += diagnostics.of_numbers(
                    name, values, as_text, name in profile.rounded, name in profile.boolean
                )
                self.warnings += diagnostics.of_codes(name, self._texts(head, name))
            elif role == "text":
                self.warnings += diagnostics.of_text(name)
            elif role == "category":
                self.warnings += diagnostics.of_category(name, cells[name])
        self.notes = abridged(self.notes, "And notes on {:,} more columns.")
        if names := [column.name for column in inputs if isinstance(column, Number)]:
            self.notes.insert(0, f"Numbers: {listed(names, 30)}.")
        return [column for column in inputs if column is not None]

    def _inferred(
        self, head: Batch, declared: Mapping[str, str | None], label: str | None
    ) -> tuple[dict[str, str], dict[str, Number], Profile]:
        """The role of each column, how its numbers are written, and the profile of all the rows.

        The first rows suggest the roles. One pass is enough, unless later rows show a column to be
        something else, or a column has too many distinct strings to count.
        """
        roles = {name: role or self._suggested(head, name) for name, role in declared.items()}
        first = {n: self._texts(head, n) for n, role in roles.items() if role == "number"}
        numbers = self._number_formats(first, head.decimal)
        integers = {n for n in first if declared[n] is None and self._is_whole(head, n)}
        profile = self._profiled(roles, declared, label, numbers, integers)
        totals, cells, counts = profile.totals, profile.cells, dict(profile.counts)
        if profile.padded:
            more = self._profiled(dict.fromkeys(profile.padded, "category"), declared, None, {})
            cells, counts = cells | more.cells, counts | dict(more.counts)
            profile.markers |= more.markers
        if late_points := [n for n in profile.fractional if numbers[n].decimal is None]:
            more = self._profiled(dict.fromkeys(late_points, "category"), declared, None, {})
            for name, levels in more.counts:
                self.warnings += diagnostics.of_point(f"Column {name!r}", levels.values)
        inferred = {
            name: cells[name].role(counts[name]) for name in cells if declared[name] is None
        }
        changed = {name: role for name, role in inferred.items() if role != roles[name]}
        roles |= changed
        if changed := {name: role for name, role in changed.items() if role != "category"}:
            late = {n: counts[n].values for n, role in changed.items() if role == "number"}
            numbers |= self._number_formats(late, head.decimal)
            more = self._profiled(changed, declared, None, numbers)
            totals, counts = totals | more.totals, counts | dict(more.counts)
            profile.boolean |= more.boolean
        profile = replace(profile, totals=totals, cells=cells, counts=[*counts.items()])
        return roles, numbers, profile

    def _suggested(self, head: Batch, name: str) -> str:
        if is_numeric(head.columns[name].type):
            return "number"
        if is_vector(head.columns[name].type):
            return "vector"
        if is_dated(head.columns[name].type):
            return "date"
        counter = StringCounter(head.n_rows + 1)
        counter.add(Counts.of(*head.levels(name, self.spelling.missing)))
        levels = counter.result()
        return CellTypes.of(levels).role(levels)

    def _texts(self, head: Batch, name: str) -> Any:
        if is_numeric(head.columns[name].type):
            return pa.array([], STRING)
        return head.trimmed(name)

    def _is_whole(self, head: Batch, name: str) -> bool:
        if is_numeric(kind := head.columns[name].type):
            return bool(pa.types.is_integer(kind))
        levels, _ = head.levels(name, self.spelling.missing)
        return not pc.match_substring_regex(levels, r"^(-?\d+|\?)$").false_count

    def _number_formats(self, texts: Mapping[str, Any], mark: str | None) -> dict[str, Number]:
        """A column's decimal mark is the table's, or else its own, or else that of the others."""
        own = {name: {mark} if mark else marks_shown(cells) for name, cells in texts.items()}
        all_shown = set[str]().union(*own.values())
        numbers = {}
        for name, cells in texts.items():
            if not all_shown:
                self.warnings += diagnostics.of_point(f"Column {name!r}", cells)
            decimal = max(own[name] or all_shown, default=None)  # of both, the point
            if decimal == "," and not (self.decimal or self.semicolons):
                self.warnings += diagnostics.of_grouping(name, cells)
            unit = commonest_unit(cells)
            if not (unit or "," in all_shown or pc.match_substring(cells, ",").true_count):
                decimal = self.decimal  # plain numbers do not say what a later 1,250 is
            numbers[name] = Number(name, 0.0, decimal=decimal, unit=unit)
        return numbers

    def _profiled(
        self,
        roles: Mapping[str, str],
        declared: Mapping[str, str | None],
        label: str | None,
        numbers: Mapping[str, Number],
        integers: Collection[str] = (),
    ) -> Profile:
        roles = {name: role for name, role in roles.items() if role != "vector"}
        if self.hashed:  # no strings need counting, except to be sure of a role
            roles = {
                name: role
                for name, role in roles.items()
                if role in ("number", "date") or (role == "category" and declared[name] is None)
            }
        capacities = {
            "category": max(2 * self.max_levels, 100_000),
            "text": max(2 * self.max_words, 500_000),
        }
        profiler = Profiler(
            roles, self.text, capacities, label, self.spelling, {}, numbers, integers
        )
        profile = self.profile(profiler)
        counts = dict(profile.counts)
        truncated = {
            name: counts[name].values for name in roles if name in counts and counts[name].truncated
        }
        if truncated and not self.hashed:
            again = replace(
                profiler, roles={n: roles[n] for n in truncated}, label=None, only=truncated
            )
            counts |= self.profile(again).counts
        return replace(profile, counts=list(counts.items()))

    def _growing_input(self, name: str, role: str, numbers: Mapping[str, Number]) -> Input:
        if role == "number":
            return replace(numbers[name], indicator=True)
        if role == "date":
            return self._noted(_streamed_date(name))
        self.notes.append(f"Column {name!r}: {role}{', hashed' * self.hashed}.")
        return replace(self.text, name=name) if role == "text" else Category(name)

    def _number(self, number: Number, total: ExactSum) -> Number | None:
        name = number.name
        if not total.n_numbers:
            self._warn_empty(name)
            return None
        if total.n_missing:
            self.notes.append(
                f"Column {name!r}: {counted(total.n_missing, 'missing number')}, filled with the "
                f"mean ({total.mean:.6g}) and marked by an indicator."
            )
        if number.unit:
            self.notes.append(f"Column {name!r}: numbers in {number.unit}, read without the sign.")
        return replace(number, mean=total.mean, indicator=total.n_missing > 0)

    def _date(self, name: str, dates: DateSummary) -> Date | None:
        if not dates.total.n_numbers:
            self._warn_empty(name)
            return None
        if self.streamed:
            date = _streamed_date(name)
        else:
            seen = {part: np.flatnonzero(counts) for part, counts in dates.counts.items()}
            parts: dict[str, Any] = {p: own.tolist() for p, own in seen.items() if len(own) > 1}
            commonest = {part: int(dates.counts[part][own].argmax()) for part, own in parts.items()}
            unit = dates.last - dates.first or _YEAR
            date = Date(name, dates.first, unit, 0.0, commonest=commonest, **parts)
        mean = (dates.total.mean - date.origin) / date.unit
        n_missing = dates.total.n_missing
        return self._noted(replace(date, mean=mean, indicator=n_missing > 0), n_missing)

    def _noted(self, date: Date, n_missing: int = 0) -> Date:
        note = f"Column {date.name!r}: date, as {', '.join(['trend', *date.parts])}"
        if n_missing:
            note += f"; {counted(n_missing, 'missing date')} marked by an indicator"
        self.notes.append(f"{note}.")
        return date

    def _text(self, name: str, counts: Counts | None) -> Text | None:
        if self.hashed or counts is None:
            self.notes.append(f"Column {name!r}: text, hashed.")
            return replace(self.text, name=name)
        common = counts.where(counts.counts >= (self.min_count or 1))
        vocabulary = common.commonest(self.max_words).values.to_pylist()
        if not vocabulary:
            lack = (
                with_option_names("no word that reaches --min-count")
                if len(counts.values)
                else "no words to count"
            )
            self.warnings.append(f"Column {name!r} has {lack}, so it is left out.")
            return None
        self.notes.append(f"Column {name!r}: text, {counted(len(vocabulary), 'term')}.")
        if counts.truncated or len(vocabulary) < len(common.values):
            self.warnings.append(
                f"Column {name!r} has more than {counted(self.max_words, 'term')}, and only the "
                f"commonest {len(vocabulary):,} are kept. For more, raise "
                f"{with_option_names('--max-words')} or use {with_option_names('--hash-bits')}."
            )
        return replace(self.text, name=name, vocabulary=vocabulary)

    def _category(
        self, name: str, counts: Counts | None, cells: CellTypes | None, markers: Collection[str]
    ) -> Category | None:
        if cells is not None and not cells.n_cells:
            if name not in self.trailing:
                self._warn_empty(name)
            return None
        if self.hashed or counts is None or cells is None:
            self.notes.append(f"Column {name!r}: category, hashed.")
            return Category(name)
        many = counts.truncated or len(counts.values) > _MANY_LEVELS
        min_count = self.min_count or (_RARE if many else 1)
        kept = counts.commonest(self.max_levels, min_count)
        levels, n_pooled = kept.values.to_pylist(), counts.total - int(kept.counts.sum())
        self.warnings += diagnostics.of_spellings(name, counts)
        self.warnings += diagnostics.of_levels(
            name, counts, cells, len(levels), min_count, self.max_levels
        )
        if not levels:
            return None
        note = f"Column {name!r}: category, {counted(len(levels), 'level')}"
        if n_pooled:
            note += f", and the rarer ones of {counted(n_pooled, 'row')} pooled"
        if n_missing := counts.total - cells.n_cells:
            note += f"; {counted(n_missing, 'missing value')} taken as the level '?'"
            if any(markers):
                note += f" (written {listed(sorted(markers))})"
        self.notes.append(f"{note}.")
        return Category(name, levels, n_pooled > 0, int(np.argmax(kept.counts)))

    def _warn_empty(self, name: str) -> None:
        remedy = with_option_names(
            " If some come later, give it a role with --numeric or --categorical."
        )
        message = f"Column {name!r} has no values, so it is left out."
        self.warnings.append(message + remedy * self.grows)
