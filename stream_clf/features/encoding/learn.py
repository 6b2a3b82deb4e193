"""Learning the inputs of a recipe from column profiles, and saying what was found."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.data.labels.classes import listed
from stream_clf.data.labels.spelling import Spelling
from stream_clf.features.encoding.batch import STRING, Batch, is_numeric
from stream_clf.features.encoding.counts import Counts, StringCounter
from stream_clf.features.encoding.dates import DAY, ISO_REMEDY, is_dated
from stream_clf.features.encoding.profile import ExactSum, Profile, Profiler, Span
from stream_clf.features.encoding.recipe import CALENDAR, Category, Date, Input, Number, Text
from stream_clf.features.encoding.roles import CellTypes
from stream_clf.features.encoding.vectors import is_vector, vector_of
from stream_clf.flags import spelled
from stream_clf.wording import abridged, counted, shown

_MANY_LEVELS, _RARE = 50, 5  # by default: in a column of many levels, pool the rare
_LEAST_ROWS_TO_WARN = 20
_YEAR = 365.25 * DAY
_STREAM_TREND = -2_208_988_800.0, 100 * _YEAR  # centuries since 1900
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|row\W?names?|unnamed\W+0))$|[a-z]I[dD]$")


def _streamed_date(name: str) -> Date:
    """The same whatever the rows, so that a stream may stop and go on anywhere."""
    parts: dict[str, Any] = {part: list(values) for part, values in CALENDAR.items()}
    return Date(name, *_STREAM_TREND, mean=0.0, indicator=True, **parts)


@dataclass
class Learner:
    """Learns inputs once, and leaves what it found in its last four fields.

    `profile` runs a profiler over all the rows, and `min_count` is None for the default.
    `text` has the rules of all texts.
    `spelling` has the missing markers of all columns. The `trailing` ones are expected to be empty.
    For a recipe that `grows`, only the roles are learnt, and a declared column may be empty.
    If the rows are `streamed`, the first ones do not tell which dates will come.
    """

    profile: Callable[[Profiler], Profile]
    spelling: Spelling
    text: Text
    min_count: int | None
    max_levels: int
    max_words: int
    hashed: bool
    trailing: Collection[str] = ()
    grows: bool = False
    streamed: bool = False
    roles: set[str] = field(default_factory=set)
    labels: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def inputs(
        self, head: Batch, declared: Mapping[str, str | None], label: str | None
    ) -> list[Input]:
        """The input that each column makes, in its declared role or else the one it shows.

        The first rows suggest the roles. One pass is enough, unless later rows show a
        category to be something else, or a column has too many distinct strings to count.
        """
        roles = {name: role or self._suggested(head, name) for name, role in declared.items()}
        totals, cells, counts = self._profiled(roles, declared, label)
        inferred = {
            name: cells[name].role(counts[name]) for name in cells if declared[name] is None
        }
        if changed := {name: role for name, role in inferred.items() if role != "category"}:
            roles |= changed
            more_totals, _, more_counts = self._profiled(changed, declared, None)
            totals, counts = totals | more_totals, counts | more_counts
        self.roles = set(roles.values())
        if label is not None:
            self._check_labels(label, counts[label])
        inputs: list[Input | None] = []
        for name, role in roles.items():
            if role == "vector":
                inputs.append(vector := vector_of(head, name))
                self.notes.append(f"Column {name!r}: vector of {counted(vector.size, 'number')}.")
            elif self.grows and (declared[name] or role != "category" or cells[name].n_cells):
                inputs.append(self._blank(name, role))
            elif role == "number":
                inputs.append(self._number(name, totals[name]))
            elif role == "date":
                inputs.append(self._date(name, totals[name]))
            elif role == "text":
                inputs.append(self._text(name, counts.get(name)))
            else:
                inputs.append(self._category(name, counts.get(name), cells.get(name)))
            if declared[name] is not None:
                continue
            if role == "number":
                self._check_numbers(head, name)
            elif role == "text":
                self.warnings.append(
                    f"Column {name!r} looks like free text, and its words are counted. Confirm it "
                    f"with {spelled('--text')}, or use {spelled('--categorical')} or "
                    f"{spelled('--drop')}."
                )
            elif role == "category":
                self._check_mixture(name, cells[name])
        self.notes = abridged(self.notes, "And notes on {:,} more columns.")
        if numbers := [column.name for column in inputs if isinstance(column, Number)]:
            self.notes.insert(0, f"Numbers: {listed(numbers, 30)}.")
        return [column for column in inputs if column is not None]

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

    def _profiled(
        self,
        roles: Mapping[str, str],
        declared: Mapping[str, str | None],
        label: str | None,
    ) -> tuple[dict[str, Any], dict[str, CellTypes], dict[str, Counts]]:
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
        profiler = Profiler(roles, self.text, capacities, label, self.spelling)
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
        return profile.totals, profile.cells, counts

    def _blank(self, name: str, role: str) -> Input:
        if role == "number":
            return Number(name, 0.0, indicator=True)
        if role == "date":
            return self._noted(_streamed_date(name))
        self.notes.append(f"Column {name!r}: {role}{', hashed' * self.hashed}.")
        return replace(self.text, name=name) if role == "text" else Category(name)

    def _number(self, name: str, total: ExactSum) -> Number | None:
        if not total.n_numbers:
            self.warnings.append(f"Column {name!r} has no values, so it is left out.")
            return None
        if total.n_missing:
            self.notes.append(
                f"Column {name!r}: {counted(total.n_missing, 'missing number')}, filled with the "
                f"mean ({total.mean:.6g}) and marked by an indicator."
            )
        return Number(name, total.mean, total.n_missing > 0)

    def _date(self, name: str, span: Span) -> Date | None:
        if not span.total.n_numbers:
            self.warnings.append(f"Column {name!r} has no values, so it is left out.")
            return None
        if self.streamed:
            date = _streamed_date(name)
        else:
            seen = {part: np.flatnonzero(counts) for part, counts in span.counts.items()}
            parts: dict[str, Any] = {p: own.tolist() for p, own in seen.items() if len(own) > 1}
            commonest = {part: int(span.counts[part][own].argmax()) for part, own in parts.items()}
            unit = span.last - span.first or _YEAR
            date = Date(name, span.first, unit, 0.0, commonest=commonest, **parts)
        mean = (span.total.mean - date.origin) / date.unit
        n_missing = span.total.n_missing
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
                spelled("no word that reaches --min-count")
                if len(counts.values)
                else "no words to count"
            )
            self.warnings.append(f"Column {name!r} has {lack}, so it is left out.")
            return None
        self.notes.append(f"Column {name!r}: text, {counted(len(vocabulary), 'term')}.")
        if counts.truncated or len(vocabulary) < len(common.values):
            self.warnings.append(
                f"Column {name!r} has more than {counted(self.max_words, 'term')}, and only the "
                f"commonest {len(vocabulary):,} are kept. For more, raise {spelled('--max-words')} "
                f"or use {spelled('--hash-bits')}."
            )
        return replace(self.text, name=name, vocabulary=vocabulary)

    def _category(
        self, name: str, counts: Counts | None, cells: CellTypes | None
    ) -> Category | None:
        if cells is not None and not cells.n_cells:
            if name not in self.trailing:
                remedy = spelled(
                    " If some come later, give it a role with --numeric or --categorical."
                )
                message = f"Column {name!r} has no values, so it is left out."
                self.warnings.append(message + remedy * self.grows)
            return None
        if self.hashed or counts is None or cells is None:
            self.notes.append(f"Column {name!r}: category, hashed.")
            return Category(name)
        n_levels = len(counts.values)
        many = counts.truncated or n_levels > _MANY_LEVELS
        min_count = self.min_count or (_RARE if many else 1)
        kept = counts.commonest(self.max_levels, min_count)
        levels, n_pooled = kept.values.to_pylist(), counts.total - int(kept.counts.sum())
        self._check_spellings(name, counts)
        if cells.n_cells >= _LEAST_ROWS_TO_WARN and (n_levels > 0.9 * cells.n_cells or not levels):
            self.warnings.append(
                f"Column {name!r} looks like an id: its values seldom repeat. "
                + (spelled("Leave it out with --drop.") if levels else "It is left out.")
                + spelled(" If it holds words, name it with --text.")
            )
        elif not levels:
            self.warnings.append(
                f"No level of {name!r} reaches {spelled('--min-count')}, so it is left out."
            )
        elif counts.truncated or np.count_nonzero(counts.counts >= min_count) > len(levels):
            self.warnings.append(
                f"Column {name!r} has more than {counted(self.max_levels, 'level')}, and all but "
                f"the commonest {len(levels):,} are pooled. For more, raise "
                f"{spelled('--max-levels')} or use {spelled('--hash-bits')}."
            )
        if not levels:
            return None
        note = f"Column {name!r}: category, {counted(len(levels), 'level')}"
        if n_pooled:
            note += f", and the rarer ones of {counted(n_pooled, 'row')} pooled"
        if n_missing := counts.total - cells.n_cells:
            note += f"; {counted(n_missing, 'missing value')} taken as the level '?'"
        self.notes.append(f"{note}.")
        return Category(name, levels, n_pooled > 0, int(np.argmax(kept.counts)))

    def _check_labels(self, name: str, counts: Counts) -> None:
        self.labels = counts.commonest(len(counts.values)).values.to_pylist()
        self._check_spellings(name, counts)
        if counts.total >= _LEAST_ROWS_TO_WARN and 2 * len(self.labels) > counts.total:
            self.warnings.append(
                f"The label column {name!r} has {len(self.labels):,} distinct values in "
                f"{counts.total:,} rows. Is it an id or a measurement? Check {spelled('--label')}."
            )
        if name in self.labels and not name.isdecimal():
            self.warnings.append(
                f"The label column {name!r} holds its own name. Is the header repeated in a row?"
            )

    def _check_spellings(self, name: str, counts: Counts) -> None:
        """Slips of typing make levels of their own. Only the user can tell them from real ones."""
        if counts.truncated or len(counts.values) > 1000:
            return
        seen: dict[str, str] = {}
        for level in sorted(counts.values.to_pylist()):
            key = " ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")
            if seen.setdefault(key, level) != level:
                self.warnings.append(
                    f"Column {name!r} has both {shown(seen[key])} and {shown(level)}, which are "
                    "taken as different values. If they are one, spell them alike."
                )
                return
        total = seen.get("total")
        if total and counts.counts[pc.index(counts.values, total).as_py()] == 1:
            self.warnings.append(
                f"Column {name!r} has {total!r} in one row. If that row sums the others, remove it."
            )

    def _check_mixture(self, name: str, cells: CellTypes) -> None:
        if 4 * (cells.n_dates + cells.n_styled) > cells.n_cells:
            if cells.n_styled:
                fault = (
                    "holds dates that are not in ISO 8601, so it is not certain which is the day"
                )
                remedy = ISO_REMEDY
            else:
                fault = f"mixes {counted(cells.n_dates, 'date')} with other text"
                remedy = spelled("Name that text with --missing if it means that there is no date")
            self.warnings.append(
                f"Column {name!r} {fault}. It is not read as dates but as a category. {remedy}, or "
                f"confirm it with {spelled('--categorical')}."
            )
        elif 4 * cells.n_numbers > cells.n_cells:
            self.warnings.append(
                f"Column {name!r} mixes {counted(cells.n_numbers, 'number')} with text such as "
                f"{shown(cells.non_numbers[0])}, and is taken as a category. Say which it is with "
                f"{spelled('--categorical')} or {spelled('--numeric')}."
            )

    def _check_numbers(self, head: Batch, name: str) -> None:
        if head.unit == "row" and head.columns[name].type in (pa.string(), STRING):
            self.warnings.append(
                f"Column {name!r} is stored as text, and is taken as the numbers that it spells. "
                f"Confirm it with {spelled('--numeric')}, or use {spelled('--categorical')}."
            )
        values = head.numbers(name, self.spelling.missing)
        if len(values) < _LEAST_ROWS_TO_WARN or (values != np.floor(values)).any():
            return
        counting = (np.diff(values) == 1).all()
        if counting or (_ID_NAME.search(name) and len(np.unique(values)) > 0.9 * len(values)):
            self.warnings.append(
                f"Column {name!r} looks like an id, and is taken as a number. Leave it out with "
                f"{spelled('--drop')}, or confirm it with {spelled('--numeric')}."
            )
