"""Telling numbers, categories and free text apart, by counts that add up over batches."""

from dataclasses import dataclass

import pyarrow.compute as pc

from stream_clf.data.labels.spelling import NUMBER
from stream_clf.features.encoding.batch import MISSING_LEVEL, STYLED_NUMBER
from stream_clf.features.encoding.counts import Counts

_FEW_NON_NUMBERS = 2
_WORDS_OF_A_TEXT = 4


@dataclass(frozen=True)
class CellTypes:
    """What the cells of a column look like. Missing cells do not count.

    `non_numbers` are the alphabetically first few values that are not numbers.
    """

    n_cells: int = 0
    n_numbers: int = 0
    n_words: int = 0
    non_numbers: tuple[str, ...] = ()

    @classmethod
    def of(cls, levels: Counts) -> "CellTypes":
        present = pc.not_equal(levels.values, MISSING_LEVEL)
        levels = levels.where(present.to_numpy(zero_copy_only=False))
        numeric = pc.match_substring_regex(levels.values, f"^({NUMBER}|{STYLED_NUMBER})$")
        non_numbers = levels.values.filter(pc.invert(numeric)).unique()
        if len(non_numbers) > _FEW_NON_NUMBERS + 1:
            non_numbers = non_numbers.take(pc.bottom_k_unstable(non_numbers, _FEW_NON_NUMBERS + 1))
        return cls(
            int(levels.counts.sum()),
            int(levels.counts @ numeric.to_numpy(zero_copy_only=False)),
            int(levels.counts @ (pc.count_substring(levels.values, " ").to_numpy() + 1)),
            tuple(sorted(non_numbers.to_pylist())),
        )

    def merge(self, other: "CellTypes") -> "CellTypes":
        return CellTypes(
            self.n_cells + other.n_cells,
            self.n_numbers + other.n_numbers,
            self.n_words + other.n_words,
            tuple(sorted({*self.non_numbers, *other.non_numbers})[: _FEW_NON_NUMBERS + 1]),
        )

    def role(self, levels: Counts) -> str:
        """The role of a column. Numbers with a little text among them are numbers with faults."""
        if not self.n_cells:
            return "category"
        least_share = 0.5 if len(self.non_numbers) <= _FEW_NON_NUMBERS else 0.9
        if self.n_numbers >= least_share * self.n_cells:
            return "number"
        varied = levels.truncated or 2 * len(levels.values) > self.n_cells
        return "text" if varied and self.n_words >= _WORDS_OF_A_TEXT * self.n_cells else "category"
