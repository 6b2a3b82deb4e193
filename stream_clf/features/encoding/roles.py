"""Telling numbers, categories and free text apart, by counts that add up over batches."""

from dataclasses import dataclass

import pyarrow.compute as pc

from stream_clf.features.encoding.batch import MISSING_LEVEL, NUMBER, STYLED_NUMBER
from stream_clf.features.encoding.tally import Counts

_FEW_STRAYS = 2
_WORDS_OF_A_TEXT = 4


@dataclass(frozen=True)
class Looks:
    """What the cells of a column look like. Missing cells do not count.

    `strays` are the alphabetically first few values that are not numbers.
    """

    n_cells: int = 0
    n_numbers: int = 0
    n_words: int = 0
    strays: tuple[str, ...] = ()

    @classmethod
    def of(cls, levels: Counts) -> "Looks":
        present = pc.not_equal(levels.values, MISSING_LEVEL)
        levels = levels.where(present.to_numpy(zero_copy_only=False))
        numeric = pc.match_substring_regex(levels.values, f"^({NUMBER}|{STYLED_NUMBER})$")
        strays = levels.values.filter(pc.invert(numeric)).unique()
        if len(strays) > _FEW_STRAYS + 1:
            strays = strays.take(pc.bottom_k_unstable(strays, _FEW_STRAYS + 1))
        return cls(
            int(levels.counts.sum()),
            int(levels.counts @ numeric.to_numpy(zero_copy_only=False)),
            int(levels.counts @ (pc.count_substring(levels.values, " ").to_numpy() + 1)),
            tuple(sorted(strays.to_pylist())),
        )

    def merge(self, other: "Looks") -> "Looks":
        return Looks(
            self.n_cells + other.n_cells,
            self.n_numbers + other.n_numbers,
            self.n_words + other.n_words,
            tuple(sorted({*self.strays, *other.strays})[: _FEW_STRAYS + 1]),
        )

    def role(self, levels: Counts) -> str:
        """The role of a column. Numbers with a little text among them are numbers with faults."""
        if not self.n_cells:
            return "category"
        if self.n_numbers >= (0.5 if len(self.strays) <= _FEW_STRAYS else 0.9) * self.n_cells:
            return "number"
        varied = levels.cut or 2 * len(levels.values) > self.n_cells
        return "text" if varied and self.n_words >= _WORDS_OF_A_TEXT * self.n_cells else "category"
