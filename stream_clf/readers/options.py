"""The options that say how to read raw data, each with its flag and the formats that obey it.

The command line's help lists them, so importing this module loads no reader.
"""

# ruff: noqa: RUF009 (`_option` makes a field)
import codecs
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple, TypeAlias

from stream_clf.arguments import as_tuple, check_integer
from stream_clf.flags import either, setting

Column: TypeAlias = str | int  # a header, or a position from 1
Columns: TypeAlias = Sequence[Column]
Crosses: TypeAlias = Sequence[tuple[Column, Column] | str]


class Option(NamedTuple):
    """What is declared of an option besides its type.

    `scopes` lists the traits of formats, any of which makes it apply: all, table, csv, encoded,
    dense, sparse, svmlight and vw. `value` stands for its value in the help, and a switch has
    none. `flags` are given where they do not follow from its name.
    """

    scopes: str
    value: str | None
    help: str
    flags: str | None = None


def _option(scopes: str, value: str | None, help: str, flags: str | None = None) -> Any:
    unset = {"COLUMNS": tuple, "A:B": tuple, "OLD=NEW": dict}.get(value or "", lambda: None)
    return field(default_factory=unset, metadata={"option": Option(scopes, value, help, flags)})


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords of `convert` and `open_dataset` that say how to read. See `convert`."""

    label: Column | None = _option("table", "COLUMN", "The column of classes.")
    weight: Column | None = _option("table", "COLUMN", "The column of row weights.")
    time: Column | None = _option("table", "COLUMN", "Splits test on later rows.")
    group: Column | None = _option("table", "COLUMN", "Splits keep these rows together.")
    drop: Columns = _option("table", "COLUMNS", "Leave these out.")
    categorical: Columns = _option("table", "COLUMNS", "One-hot encode these.")
    text: Columns = _option("table", "COLUMNS", "Count the words in these.")
    numeric: Columns = _option("table", "COLUMNS", "Read these as numbers.")
    date: Columns = _option("table", "COLUMNS", "Read these as dates or times.")
    keep: Columns = _option("table", "COLUMNS", "Carry these along to predictions.")
    cross: Crosses = _option("table", "A:B", "Add a level for each pair of levels. Or: all.")
    label_map: Mapping[str, str] = _option("all", "OLD=NEW", "Respell a label. Repeatable.")
    format: str | None = _option("all", "KIND", "{formats}.")
    encoding: str | None = _option("encoded", "NAME", "Of text. By default UTF-8.")
    delimiter: str | None = _option("csv", "C", "Of CSV: a character, or tab.")
    quote: str | None = _option("csv", "C", "Of CSV. Empty for none.")
    decimal: str | None = _option("table", "C", "Of a table: a point or a comma.")
    date_order: str | None = _option("table", "ORDER", "Of 03/04/2021: dmy or mdy.")
    header: bool | None = _option(
        "csv", None, "Whether a CSV file has names.", "--header/--no-header"
    )
    skip_rows: int | None = _option("csv", "N", "Lines above the table.")
    missing: Sequence[str] | None = _option("table", "TEXTS", "What marks a missing value.")
    min_count: int | None = _option("table", "N", "Least for a level or word.")
    max_levels: int | None = _option("table", "N", "Of a category (1,000).")
    max_words: int | None = _option("table", "N", "Of a text (1,000,000).")
    ngrams: int | None = _option("table", "N", "Count runs of up to N words.")
    char_ngrams: Sequence[int] | Literal[False] | None = _option(
        "table", "M,N", "Count runs of M to N characters, or: false."
    )
    hash_bits: int | None = _option("table vw", "N", "Hash names into 2^N columns.")
    # Paths, until `sources.opened` makes them a list of RawFile.
    labels_file: Any = _option("dense", "FILE", "The labels of an IDX or .npy file.")
    divide: float | None = _option("all", "X", "Divide values by this, such as 255.")
    n_features: int | None = _option("sparse", "N", "The width of svmlight rows.")
    zero_based: bool | None = _option(
        "sparse", None, "Where svmlight indices start.", "--zero-based/--one-based"
    )
    multilabel: bool | None = _option(
        "table svmlight dense",
        None,
        "Whether rows list several labels.",
        "--multilabel/--no-multilabel",
    )
    label_separator: str | None = _option("table", "C", "The mark between listed labels.")
    skip_unlabelled: bool | None = _option("table sparse", None, "Leave out rows without a label.")
    chunk_rows: int | None = _option("all", "N", "The most rows in a chunk.")

    def __post_init__(self) -> None:
        from stream_clf.chunk import MAX_FEATURES
        from stream_clf.data.recipe import MAX_HASH_BITS, MAX_NGRAMS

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

    def _check_char_ngrams(self, lengths: object) -> None:
        from stream_clf.data.recipe import MAX_CHAR_NGRAMS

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
        for name in options_taking("COLUMNS"):
            object.__setattr__(self, name, as_tuple(getattr(self, name)))
        if self.missing is not None:  # None asks for the usual markers
            object.__setattr__(self, "missing", tuple(map(str, as_tuple(self.missing))))
        given = [self.cross] if isinstance(self.cross, str) else self.cross or ()
        cross = [item if isinstance(item, str | int) else tuple(item) for item in given]
        if not all(len(item) == 2 if isinstance(item, tuple) else item == "all" for item in cross):
            raise ValueError(
                f'cross must list pairs, as in [("a", "b")], or be "all", not {self.cross!r}.'
            )
        object.__setattr__(self, "cross", tuple(cross))
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        for name, pattern, wanted in (
            ("delimiter", r"[^\r\n\"\x80-\U0010ffff]", "one ASCII character"),
            ("quote", r"[\"']?", "a single or double quote, or empty"),
            ("label_separator", r"(?s).+", "one or more characters"),
            ("decimal", r"[.,]", "'.' or ','"),
            ("date_order", r"dmy|mdy", "'dmy' or 'mdy'"),
            ("skip_rows", r"\d+", "a number of lines"),
        ):
            if (value := getattr(self, name)) is not None and not re.fullmatch(pattern, str(value)):
                raise ValueError(f"{setting(name)} must be {wanted}, not {value!r}.")

    @property
    def pairs(self) -> list[tuple[Column, Column]]:
        """The crosses that name their columns."""
        return [pair for pair in self.cross if isinstance(pair, tuple)]

    def given(self) -> list[str]:
        """The names of the options that are set."""
        empty: tuple[object, ...] = None, (), [], {}
        return [name for name, value in vars(self).items() if value not in empty]


OPTIONS: dict[str, Option] = {own.name: own.metadata["option"] for own in fields(ReadOptions)}


def options_of(*traits: str) -> set[str]:
    """The options that a format with these traits obeys."""
    return {name for name, option in OPTIONS.items() if {"all", *traits} & {*option.scopes.split()}}


def options_taking(*values: str) -> list[str]:
    """The options whose values are of these kinds, such as COLUMN."""
    return [name for name, option in OPTIONS.items() if option.value in values]


def flag(option: str) -> str:
    """An option as the caller spells it, for messages."""
    return either(f"--{option.replace('_', '-')}", f"{option}=")
