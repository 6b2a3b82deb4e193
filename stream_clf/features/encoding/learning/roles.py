"""Telling numbers, dates, categories and free text apart, by counts that add up over batches."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from stream_clf.features.encoding.batch import MISSING_LEVEL
from stream_clf.features.encoding.dates import ISO_DATE, STYLED_DATE, parsed
from stream_clf.features.encoding.learning.counts import Counts
from stream_clf.features.encoding.numbers import PADDED, are_numbers
from stream_clf.features.encoding.words import UNSPACED_LETTER
from stream_clf.kernels.rows import Array

_FEW_NON_NUMBERS = 2
_WORDS_OF_A_TEXT = 4
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class CellTypes:
    """What the cells of a column look like. Missing cells do not count.

    `non_numbers` are the alphabetically first few values that are not numbers. `n_dates` counts
    those in ISO 8601, and `n_styled` dates in other spellings. `n_whole` counts those of nothing
    but digits, and `n_padded` those of them with a leading zero.
    """

    n_cells: int = 0
    n_numbers: int = 0
    n_words: int = 0
    non_numbers: tuple[str, ...] = ()
    n_dates: int = 0
    n_styled: int = 0
    n_whole: int = 0
    n_padded: int = 0

    @classmethod
    def of(cls, levels: Counts) -> "CellTypes":
        present = pc.not_equal(levels.values, MISSING_LEVEL)
        levels = levels.where(present.to_numpy(zero_copy_only=False))
        numeric = are_numbers(levels.values)
        non_numbers = levels.values.filter(pc.invert(numeric)).unique()
        if len(non_numbers) > _FEW_NON_NUMBERS + 1:
            non_numbers = non_numbers.take(pc.bottom_k_unstable(non_numbers, _FEW_NON_NUMBERS + 1))
        return cls(
            int(levels.counts.sum()),
            int(levels.counts @ numeric.to_numpy(zero_copy_only=False)),
            int(levels.counts @ _count_words(levels.values)),
            tuple(sorted(non_numbers.to_pylist())),
            *_count_dates(levels, numeric),
            *_count_digits(levels, numeric),
        )

    def merge(self, other: "CellTypes") -> "CellTypes":
        return CellTypes(
            self.n_cells + other.n_cells,
            self.n_numbers + other.n_numbers,
            self.n_words + other.n_words,
            tuple(sorted({*self.non_numbers, *other.non_numbers})[: _FEW_NON_NUMBERS + 1]),
            self.n_dates + other.n_dates,
            self.n_styled + other.n_styled,
            self.n_whole + other.n_whole,
            self.n_padded + other.n_padded,
        )

    @property
    def are_codes(self) -> bool:
        """Digits such as 01067, which as numbers would lose their zeros."""
        return self.n_padded > 0 and self.n_whole == self.n_numbers >= self.n_cells / 2

    def role(self, levels: Counts) -> str:
        """The role of a column. Numbers with a little text among them are numbers with faults."""
        if not self.n_cells or self.are_codes:
            return "category"
        least_share = 0.5 if len(self.non_numbers) <= _FEW_NON_NUMBERS else _NEARLY_ALL
        if self.n_numbers >= least_share * self.n_cells:
            return "number"
        if self.n_dates >= _NEARLY_ALL * self.n_cells:
            return "date"
        if self.n_dates + self.n_styled >= _NEARLY_ALL * self.n_cells:
            return "category"  # "3 Apr 2021 14:30" has the words of a text
        varied = levels.truncated or 2 * len(levels.values) > self.n_cells
        return "text" if varied and self.n_words >= _WORDS_OF_A_TEXT * self.n_cells else "category"


def _count_words(values: Any) -> Array:
    """Where a script has no spaces, a word has about two letters."""
    n_words: Array = pc.count_substring(values, " ").to_numpy() + 1
    if pc.string_is_ascii(values).false_count:
        n_words += pc.count_substring_regex(values, UNSPACED_LETTER).to_numpy() // 2
    return n_words


def _count_digits(levels: Counts, numeric: Any) -> tuple[int, int]:
    if not numeric.true_count:
        return 0, 0
    whole, padded = (pc.match_substring_regex(levels.values, form) for form in (r"^\d+$", PADDED))
    return int(levels.counts @ np.asarray(whole)), int(levels.counts @ np.asarray(padded))


def _count_dates(levels: Counts, numeric: Any) -> tuple[int, int]:
    """The cells in ISO 8601, and in other spellings."""
    if not (possible := pc.invert(numeric)).true_count:
        return 0, 0
    levels = levels.where(possible.to_numpy(zero_copy_only=False))
    iso, styled = (
        levels.where(pc.match_substring_regex(levels.values, form).to_numpy(zero_copy_only=False))
        for form in (ISO_DATE, STYLED_DATE)
    )
    return int(iso.counts @ np.isfinite(parsed(iso.values))), int(styled.counts.sum())
