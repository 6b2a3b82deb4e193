"""A column of free text, with a feature for each term."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pyarrow as pa

from stream_clf.chunk import CHUNK_BYTES
from stream_clf.data.recipe import MAX_CHAR_NGRAMS, MAX_NGRAMS
from stream_clf.data.schema import InputColumn
from stream_clf.features.encoding.batch import Batch
from stream_clf.features.encoding.kinds.base import (
    ColumnProfile,
    Encoding,
    Entries,
    Input,
    Learning,
    Strings,
    Unseen,
    count_keys,
)
from stream_clf.features.encoding.vocabulary import Counts
from stream_clf.features.encoding.words import TermRules, estimated_bytes, terms
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.wording import counted


@dataclass(frozen=True)
class Text(TermRules, Input):
    """A column of counts for each term of the vocabulary. Hashed, it has no vocabulary."""

    role = "text"
    has_strings = True
    options = "min_count", "max_words", "ngrams", "char_ngrams"
    limit_option = "max_words"
    added_keys = ("composed", "char_ngrams", "unspaced_ngrams")

    vocabulary: list[str] = field(default_factory=list)

    @classmethod
    def draft(cls, samples: Mapping[str, pa.Array], learning: Learning) -> list[Self]:
        return [cls(name, **vars(learning.term_rules)) for name in samples]

    def needs_profile(self, learning: Learning) -> bool:
        return not learning.hashed

    def most_strings(self, learning: Learning) -> int:
        return max(2 * learning.max_words, 500_000)

    def profile(self, batch: Batch, missing: Sequence[str]) -> ColumnProfile:
        texts, parts = batch.strings(self.name), []
        step = len(texts) // (estimated_bytes(texts, self) // CHUNK_BYTES + 1) + 1
        for start in range(0, len(texts), step):
            values, codes, _ = terms(texts[start : start + step], self)
            parts.append(Counts.of(values, codes))
        return ColumnProfile(None, parts)

    def from_profile(self, profile: ColumnProfile, learning: Learning) -> Self | None:
        text: Self | None = self
        if learning.chooses_strings:
            text = self._choose_vocabulary(profile.counts, learning)
        else:
            learning.note_role(self.name, self.role)
        if self.name not in learning.declared:
            remedy = "Confirm it with --text, or use --categorical or --drop."
            learning.warn(self.name, "looks like free text, and its words are counted", remedy)
        return text

    def _choose_vocabulary(self, counts: Counts, learning: Learning) -> Self | None:
        name, most = self.name, learning.max_words
        common = counts.where(counts.counts >= (learning.min_count or 1))
        vocabulary = common.commonest(most).values.to_pylist()
        if not vocabulary:
            lack = "no word that reaches --min-count" if len(counts.values) else "no words to count"
            learning.warn(name, f"has {with_option_names(lack)}, so it is left out")
            return None
        learning.notes.append(f"Column {name!r}: text, {counted(len(vocabulary), 'term')}.")
        if counts.truncated or len(vocabulary) < len(common.values):
            finding = f"has too many terms, and only the commonest {len(vocabulary):,} are kept"
            learning.warn(name, finding, "For more, raise --max-words or use --hash-bits.")
        return replace(self, vocabulary=vocabulary)

    def after_stream(self, strings: list[str], means: Array, divide: float | None) -> Self:
        return replace(self, vocabulary=strings)

    def read(self, batch: Batch, encoding: Encoding) -> Strings:
        return encoding.find_strings(self.name, *terms(batch.strings(self.name), self))

    def encode(
        self, values: Strings, features: range, encoding: Encoding, unseen: Unseen
    ) -> list[Entries]:
        return [count_keys(values.keys(), features.start)]

    def estimate_bytes(self, batch: Batch) -> int:
        return estimated_bytes(batch.strings(self.name), self) + 10 * batch.n_rows

    @property
    def strings(self) -> list[str]:
        return self.vocabulary

    @property
    def term_rules(self) -> TermRules:
        return self

    @property
    def width(self) -> int:
        return len(self.vocabulary)

    def feature_names(self) -> list[str]:
        return [f"{self.name}:{term}" for term in self.vocabulary]

    @property
    def n_entries(self) -> None:
        return None

    def model_columns(self, start: int, stop: int) -> list[InputColumn]:
        return [InputColumn.of_terms(self.name, start, stop)]

    @classmethod
    def describe_fields(cls, fields: Mapping[str, Any]) -> str:
        return counted(fields["vocabulary"], "term")

    def is_consistent(self) -> bool:
        runs = filter(None, [self.char_ngrams, self.unspaced_ngrams])
        fit = all(1 <= shortest <= longest <= MAX_CHAR_NGRAMS for shortest, longest in runs)
        return fit and 1 <= self.ngrams <= MAX_NGRAMS
