"""What the values of a column show: its role, and spellings that put it in doubt."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import MISSING, MISSING_LEVEL
from stream_clf.features.encoding.dates import are_dates
from stream_clf.features.encoding.kinds.base import Learning
from stream_clf.features.encoding.learning.counts import Counts
from stream_clf.features.encoding.numbers import PADDED, are_numbers
from stream_clf.features.encoding.words import UNSPACED_LETTER
from stream_clf.flags import either, with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.wording import shown

MANY_LEVELS = 50  # beyond which the rare ones are pooled
_FEW_OTHERS, _SOME_OTHERS = 2, 10
_WORDS_OF_A_TEXT = 4
_NEARLY_ALL = 0.9
LEAST_ROWS_TO_WARN = 20
_TOTAL = re.compile(r"(?i)(grand |sub-?)?totals?:?")


@dataclass(frozen=True)
class CellTypes:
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
        return CellTypes(
            self.n_cells + later.n_cells,
            self.n_numbers + later.n_numbers,
            self.n_dates + later.n_dates,
            self.n_words + later.n_words,
            self.n_whole + later.n_whole,
            self.n_padded + later.n_padded,
            tuple(sorted({*self.others, *later.others})[: _SOME_OTHERS + 1]),
        )

    @property
    def are_codes(self) -> bool:
        """Digits such as 01067, which as numbers would lose their zeros."""
        return self.n_padded > 0 and self.n_whole == self.n_numbers >= self.n_cells / 2

    def role(self, levels: Counts) -> str:
        """Numbers or dates with a little text among them are numbers or dates with faults."""
        if not self.n_cells or self.are_codes:
            return "category"
        share = max(self.n_numbers, self.n_dates) / self.n_cells
        many = levels.truncated or len(levels.values) > MANY_LEVELS
        if (
            share >= _NEARLY_ALL
            or (share >= 0.5 and len(self.others) <= _FEW_OTHERS)
            or (many and len(self.others) <= _SOME_OTHERS)
        ):
            return "number" if self.n_numbers >= self.n_dates else "date"
        varied = levels.truncated or 2 * len(levels.values) > self.n_cells
        return "text" if varied and self.n_words >= _WORDS_OF_A_TEXT * self.n_cells else "category"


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
        key = " ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")
        if seen.setdefault(key, level) != level:
            return [seen[key], level]
    return []


def _few_values(counts: Counts) -> list[str]:
    """None of so many that some are bound to look like mistakes."""
    return [] if counts.truncated or len(counts.values) > 1000 else counts.values.to_pylist()


def refuse_total(name: str, counts: Counts, option: str) -> None:
    """Refuse a row of totals. The `option` confirms that it is data."""
    for level, n_rows in zip(_few_values(counts), counts.counts, strict=False):
        if n_rows == 1 and _TOTAL.fullmatch(level):
            raise DataError(
                f"Column {name!r} has {shown(level)} in one row. If that row is a sum, remove it. "
                f"If not, confirm the value with {with_option_names(option)}."
            )


def check_markers(name: str, markers: frozenset[str], counts: Counts, learning: Learning) -> None:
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
