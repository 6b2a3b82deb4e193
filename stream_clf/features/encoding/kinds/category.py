"""A column of levels, with a feature for each. Any column of text is first counted as one."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.data.labels.classes import listed
from stream_clf.data.schema import LEVEL, POOLED_LEVEL, InputColumn
from stream_clf.engine.plan import merge
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import (
    MISSING,
    MISSING_LEVEL,
    STRING,
    Batch,
    as_levels,
    markers_in,
    rewritten,
    spell_floats,
)
from stream_clf.features.encoding.kinds.base import (
    LEAST_ROWS_TO_WARN,
    Column,
    ColumnProfile,
    Encoding,
    Input,
    Learning,
    Legend,
    Strings,
    Unseen,
)
from stream_clf.features.encoding.kinds.date import are_dates
from stream_clf.features.encoding.kinds.number import PADDED, are_numbers
from stream_clf.features.encoding.vocabulary import Counts
from stream_clf.features.encoding.words import UNSPACED_LETTER
from stream_clf.flags import either, with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.wording import counted, shown

_RARE = 5  # by default: in a column of many levels, pool the rare
_MANY_LEVELS = 50  # beyond which the rare ones are pooled
_FEW_OTHERS, _SOME_OTHERS = 2, 10
_WORDS_OF_A_TEXT = 4
_NEARLY_ALL = 0.9
TOTAL = re.compile(r"(?i)(grand |sub-?)?totals?:?")
_TRUTH_VALUES = [
    pair.split("/")
    for pair in ("False/True", "0/1", "f/t", "F/T", "n/y", "N/Y", "no/yes", "No/Yes", "NO/YES")
]
_SPELLED_IN_TWO_WAYS = r"^-?(0\.0000\d+|[1-9]\d{16,18}|[1-9](\.\d+)?e[-+]\d{1,3})$"
# Such as 12.5kg, 80 km/h, 102.35- and 2 days 01:30:00, but no id such as 12A or 10.0.0.1.
_MEASUREMENT = r"^[-+<>~]?\d[\d,]*(\.\d+\D{0,8}| \D{1,8}| days?,? \+?[\d:.]+)$"


class CellTypes(NamedTuple):
    """What the cells of a column look like. Missing cells do not count.

    `others` are the alphabetically first values that are neither numbers nor dates. `n_whole`
    counts the cells of nothing but digits, and `n_padded` those of them with a leading zero.
    """

    n_cells: int
    n_numbers: int
    n_dates: int
    n_words: int
    n_whole: int
    n_padded: int
    others: tuple[str, ...]

    @classmethod
    def of(cls, levels: Counts) -> "CellTypes":
        levels = levels.where(np.asarray(pc.not_equal(levels.values, MISSING_LEVEL)))
        numeric = np.asarray(are_numbers(levels.values))
        numbers, rest = levels.where(numeric), levels.where(~numeric)
        dated = are_dates(rest.values)
        others = rest.values.filter(~dated).unique()
        if len(others) > _SOME_OTHERS + 1:
            others = others.take(pc.bottom_k_unstable(others, _SOME_OTHERS + 1))
        return cls(
            int(levels.counts.sum()),
            int(numbers.counts.sum()),
            int(rest.counts @ dated),
            int(levels.counts @ _count_words(levels.values)),
            _count_matches(numbers, r"^\d+$"),
            _count_matches(numbers, PADDED),
            tuple(sorted(others.to_pylist())),
        )

    def merge(self, later: "CellTypes") -> "CellTypes":
        others = tuple(sorted({*self.others, *later.others})[: _SOME_OTHERS + 1])
        return CellTypes._make([*merge(self[:-1], later[:-1]), others])

    @property
    def are_codes(self) -> bool:
        """Digits such as 01067, which as numbers would lose their zeros."""
        return self.n_padded > 0 and self.n_whole == self.n_numbers >= self.n_cells / 2

    def role(self, levels: Counts) -> str:
        """Numbers or dates with a little text among them are numbers or dates with faults."""
        if not self.n_cells or self.are_codes:
            return "category"
        share = max(self.n_numbers, self.n_dates) / self.n_cells
        many = levels.truncated or len(levels.values) > _MANY_LEVELS
        if (
            share >= _NEARLY_ALL
            or (share >= 0.5 and len(self.others) <= _FEW_OTHERS)
            or (many and len(self.others) <= _SOME_OTHERS)
        ):
            return "number" if self.n_numbers >= self.n_dates else "date"
        varied = levels.truncated or 2 * len(levels.values) > self.n_cells
        if many:  # the longer they are, the more often texts may repeat, as retweets do
            varied |= 2 * len(levels.values) * self.n_words > _WORDS_OF_A_TEXT * self.n_cells**2
        return "text" if varied and self.n_words >= _WORDS_OF_A_TEXT * self.n_cells else "category"


class LevelSummary(NamedTuple):
    """What the cells look like, and how the missing ones are spelled."""

    cells: CellTypes
    markers: Counter[str]


@dataclass(frozen=True)
class Category(Input):
    """A column for each level, and one for all others if `pooled`. Hashed, it has no levels.

    If it is the `cross` of two columns, its levels are pairs of theirs.
    """

    role = "category"
    has_strings = has_levels = True
    options = "min_count", "max_levels"
    limit_option = "max_levels"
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
        batch = self._with_short_decimals(batch)
        if self.cross:
            counts, markers = Counts.of(*batch.levels(self.name, missing)), Counter[str]()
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
        many = counts.truncated or len(counts.values) > _MANY_LEVELS
        min_count = learning.min_count or (_RARE if many else 1)
        kept = counts.commonest(most, min_count)
        levels, n_pooled = kept.values.to_pylist(), counts.total - int(kept.counts.sum())
        if 2 * n_pooled > cells.n_cells and name not in learning.declared:
            _refuse_measurements(name, counts, cells)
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
        name, short = self.name, self._with_short_decimals(batch)
        if self.cross or name not in encoding.as_written:
            found = self._find_levels(batch, encoding)
            if short is batch:
                return found
            places, n_others = found.places, len(found.unknown)
        else:
            places, n_others = encoding.vocabularies[name].find(batch.strings(name))
        if not n_others:
            return Strings(places)
        others, own = np.flatnonzero(places < 0), {n: batch.columns[n] for n in self.sources}
        tidied = self._find_levels(replace(short, columns=own, kept={}).where(places < 0), encoding)
        places[others] = tidied.places
        return tidied._replace(places=places, unknown=others[tidied.unknown])

    def _with_short_decimals(self, batch: Batch) -> Batch:
        """A typed 1.500 is the level 1.5, even if the column began as floats or text."""
        names = [name for name in self.sources if pa.types.is_decimal(batch.columns[name].type)]
        return replace(batch, canonical=[*batch.canonical, *names]) if names else batch

    def _find_levels(self, batch: Batch, encoding: Encoding) -> Strings:
        values, codes = batch.levels(self.name, encoding.missing)
        if synonyms := self.synonyms | self._float_spellings:
            chosen = pc.is_in(values, pa.array([*synonyms], values.type))
            values = rewritten(values, chosen, synonyms.__getitem__)
        return encoding.find_strings(self.name, values, codes)

    @property
    def synonyms(self) -> dict[str, str]:
        """If the levels are two truth values, the level of each way in which programs write one."""
        own = sorted({*self.levels[:4]} - {MISSING_LEVEL})
        if self.pooled or own not in _TRUTH_VALUES:
            return {}
        return {
            word: level for pair in _TRUTH_VALUES for word, level in zip(pair, own, strict=True)
        }

    @functools.cached_property
    def _float_spellings(self) -> dict[str, str]:
        """Python writes 1e-05 and -0.0 to a file, where a typed column gives 0.00001 and 0."""
        levels = pa.array(self.levels, STRING)
        levels = levels.filter(pc.match_substring_regex(levels, _SPELLED_IN_TWO_WAYS))
        numbers = levels.cast(pa.float64())
        pairs = [("0", "-0")]
        for typed, number in zip(spell_floats(numbers).to_pylist(), numbers.tolist(), strict=True):
            pairs.append((typed, repr(number)))
        known = {"0", "-0", *levels.to_pylist()}.intersection(self.levels)
        either_way = (*pairs, *(pair[::-1] for pair in pairs))
        return {word: own for word, own in either_way if own in known and word not in known}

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
    def reference_features(self) -> list[int]:
        return [self.commonest] if self.levels else []

    def model_columns(self, start: int, stop: int) -> list[InputColumn]:
        measure = None if self.cross else POOLED_LEVEL if self.pooled else LEVEL
        return [InputColumn(self.name, start, stop, self.name, measure, max(stop - start, 1))]

    def legend(self, column: InputColumn, divide: float | None) -> Legend:
        gap = self.levels.index(MISSING_LEVEL) if MISSING_LEVEL in self.levels else np.nan
        return Legend(self.name, gap, levels=self.levels)

    @classmethod
    def describe_fields(cls, fields: Mapping[str, Any]) -> str:
        levels = counted(fields["levels"], "level")
        return f"{levels}, and others pooled" if fields["pooled"] else levels

    def describe_unseen(self, unseen: Unseen) -> str | None:
        if not unseen.levels[self.name]:
            return None
        return (
            f"Column {self.name!r}: {counted(unseen.levels[self.name], 'row')} with a level that "
            f"was {'unseen or rare' if self.pooled else 'unseen'} in training, such as "
            f"{shown(unseen.examples[self.name])}, counted as "
            f"{'(other)' if self.pooled else 'none of the known levels'}."
        )

    def is_consistent(self) -> bool:
        return 0 <= self.commonest < max(len(self.levels), 1) and len(self.cross) in (0, 2)


def _refuse_measurements(name: str, counts: Counts, cells: CellTypes) -> None:
    """As levels they seldom repeat, so the model would lose the column."""
    measured = counts.where(np.asarray(pc.match_substring_regex(counts.values, _MEASUREMENT)))
    examples = measured.values.filter(pc.invert(are_numbers(measured.values)))
    if len(examples) and 2 * measured.counts.sum() > cells.n_cells:
        raise DataError(
            f"Column {name!r} seems to hold measurements, such as "
            f"{shown(pc.min(examples).as_py())}. Write them as plain numbers in one unit, or name "
            f"the column with {with_option_names('--categorical or --drop')}."
        )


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


def _count_words(values: pa.Array) -> Array:
    """Where a script has no spaces, a word has about two letters."""
    n_words: Array = pc.count_substring(values, " ").to_numpy() + 1
    if pc.string_is_ascii(values).false_count:
        n_words += pc.count_substring_regex(values, UNSPACED_LETTER).to_numpy() // 2
    return n_words


def _count_matches(levels: Counts, pattern: str) -> int:
    return int(levels.counts @ np.asarray(pc.match_substring_regex(levels.values, pattern)))


def find_twins(counts: Counts) -> list[str]:
    """Two values that differ only as typing errors would, if there are any."""
    seen: dict[str, str] = {}
    for level in sorted(_few_values(counts)):
        if (twin := seen.setdefault(without_typos(level), level)) != level:
            return [twin, level]
    return []


def without_typos(level: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")


def _few_values(counts: Counts) -> list[str]:
    """None of so many that some are bound to look like mistakes."""
    return [] if counts.truncated or len(counts.values) > 1000 else counts.values.to_pylist()


def refuse_total(name: str, counts: Counts, option: str) -> None:
    """Refuse a row of totals. The `option` confirms that it is data."""
    for level, n_rows in zip(_few_values(counts), counts.counts, strict=False):
        if n_rows == 1 and TOTAL.fullmatch(level):
            raise DataError(
                f"Column {name!r} has {shown(level)} in one row. If that row is a sum, remove it. "
                f"If not, confirm the value with {with_option_names(option)}."
            )


def check_markers(name: str, markers: Counter[str], counts: Counts, learning: Learning) -> None:
    """NA may be a value. Among codes it is refused, and beside another marker it gets a warning."""
    if "NA" not in markers or tuple(learning.missing) != MISSING:  # else the user has chosen
        return
    none, only = either("--missing ''", "missing=''"), either("--missing NA", "missing='NA'")
    remedy = f"If it is a value, such as North America, pass {none}. If not, pass {only}."
    n_codes = pc.match_substring_regex(counts.values, "^[A-Z]{2,5}$").true_count
    n_answers = pc.match_substring_regex(counts.values, "^(YES|NO|TRUE|FALSE)$").true_count
    if n_codes > n_answers and 2 * n_codes >= len(counts.values):
        raise DataError(f"Column {name!r} has 'NA' among other codes. {remedy}")
    if len(markers) > 1:
        learning.warn(name, "has 'NA', which is taken as missing", remedy)
