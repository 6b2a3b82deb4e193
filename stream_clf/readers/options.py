"""The options that say how to read raw data."""

import codecs
import math
import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from stream_clf.arguments import check_integer
from stream_clf.chunk import MAX_FEATURES
from stream_clf.features.encoding.validation import MAX_CHAR_NGRAMS, MAX_HASH_BITS, MAX_NGRAMS
from stream_clf.flags import either, setting

Column: TypeAlias = str | int  # a header, or a position from 1


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `convert` and `open_dataset` that say how to read. See `convert`."""

    format: str | None = None
    encoding: str | None = None
    label_map: Mapping[str, str] = field(default_factory=dict)
    divide: float | None = None
    hash_bits: int | None = None
    chunk_rows: int | None = None
    multilabel: bool | None = None
    skip_unlabelled: bool | None = None
    # IDX, .npy, svmlight and Vowpal Wabbit
    labels_file: Any = None  # a format gets a list of RawFile
    n_features: int | None = None
    zero_based: bool | None = None
    # Tables
    label: Column | None = None
    label_separator: str | None = None
    weight: Column | None = None
    time: Column | None = None
    group: Column | None = None
    drop: Sequence[Column] = ()
    categorical: Sequence[Column] = ()
    text: Sequence[Column] = ()
    numeric: Sequence[Column] = ()
    date: Sequence[Column] = ()
    keep: Sequence[Column] = ()
    cross: Sequence[tuple[Column, Column]] = ()
    missing: Sequence[str] | None = None
    min_count: int | None = None
    max_levels: int | None = None
    max_words: int | None = None
    ngrams: int | None = None
    char_ngrams: Sequence[int] | Literal[False] | None = None
    # CSV and TSV
    delimiter: str | None = None
    quote: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None

    def __post_init__(self) -> None:
        if self.divide is not None and not 0 < self.divide < math.inf:
            raise ValueError(f"{setting('divide')} must be a positive number, not {self.divide}.")
        limits = {"chunk_rows": 2**62, "n_features": MAX_FEATURES, "hash_bits": MAX_HASH_BITS}
        limits |= {"min_count": 2**62, "max_levels": 10**6, "max_words": 10**8}
        limits |= {"ngrams": MAX_NGRAMS}
        for name, most in limits.items():
            if (value := getattr(self, name)) is not None:
                check_integer(setting(name), value, 1, most)
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(
                f"{setting('encoding')} must be a name such as latin-1 or utf-16, "
                f"not {self.encoding!r}."
            ) from None
        self._check_table_options()
        if self.char_ngrams is not None and self.char_ngrams is not False:
            self._check_char_ngrams(self.char_ngrams)

    def _check_char_ngrams(self, lengths: Any) -> None:
        name = setting("char_ngrams")
        if not isinstance(lengths, list | tuple) or len(lengths) != 2:
            raise ValueError(
                f"{name} must be the fewest and the most characters, such as "
                f"{either('2,4', '(2, 4)')}, not {lengths!r}."
            )
        check_integer(name, lengths[0], 1, MAX_CHAR_NGRAMS)
        check_integer(f"The second of {name}", lengths[1], lengths[0], MAX_CHAR_NGRAMS)
        if (self.ngrams or 1) > 1:
            raise ValueError(f"Terms are words or characters. Drop {flag('ngrams')} or {name}.")
        object.__setattr__(self, "char_ngrams", tuple(map(int, lengths)))

    def _check_table_options(self) -> None:
        for name in ("drop", "categorical", "text", "numeric", "date", "keep", "missing"):
            if (value := getattr(self, name)) is not None:
                values = [value] if isinstance(value, str | numbers.Number) else list(value)
                object.__setattr__(
                    self, name, tuple(map(str, values) if name == "missing" else values)
                )
        if any(isinstance(pair, str | int) or len(pair) != 2 for pair in self.cross or ()):
            raise ValueError(f'cross must list pairs, as in [("a", "b")], not {self.cross!r}.')
        object.__setattr__(self, "cross", tuple(map(tuple, self.cross or ())))
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        for name, pattern, wanted in (
            ("delimiter", r"[^\r\n\"\x80-\U0010ffff]", "one ASCII character"),
            ("quote", r"[\"']?", "a single or double quote, or empty"),
            ("label_separator", r".+", "one or more characters"),
            ("decimal", r"[.,]", "'.' or ','"),
            ("skip_rows", r"\d+", "a number of lines"),
        ):
            if (value := getattr(self, name)) is not None and not re.fullmatch(pattern, str(value)):
                raise ValueError(f"{setting(name)} must be {wanted}, not {value!r}.")

    def given(self) -> list[str]:
        """The names of the options that are set."""
        blank = vars(ReadOptions())
        empty: tuple[Any, ...] = None, (), [], {}
        return [name for name, value in vars(self).items() if value not in (blank[name], *empty)]


def flag(option: str) -> str:
    """An option as the caller spells it, for messages."""
    return either(f"--{option.replace('_', '-')}", f"{option}=")
