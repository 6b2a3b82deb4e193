"""What every kind of column does, and what it is told while it is learnt and encoded."""

import functools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
import xxhash

from stream_clf.data.schema import InputColumn
from stream_clf.features.encoding.batch import Batch
from stream_clf.features.encoding.vocabulary import Counts, Vocabulary, hashed
from stream_clf.features.encoding.words import TermRules
from stream_clf.flags import with_option_names
from stream_clf.kernels.compiler import kernel
from stream_clf.kernels.rows import Array
from stream_clf.wording import counted

LEAST_ROWS_TO_WARN = 20


@dataclass
class Learning:
    """The first rows and the user's settings. Columns add their `notes` and `warnings`.

    Attributes
    ----------
    declared
        The columns whose roles the user has named.
    trailing
        The last columns, which are expected to be empty.
    grows
        Whether only the roles are learnt, as levels and terms come later.
    streamed
        Whether more rows will follow, so that the range of dates is not known.
    decimal, date_order
        The user's choices.
    semicolons
        Whether they separate the fields, which suggests decimal commas.
    """

    head: Batch
    declared: Collection[str]
    crosses: Mapping[str, list[str]]
    missing: Sequence[str]
    term_rules: TermRules
    min_count: int | None
    max_levels: int
    max_words: int
    hashed: bool
    trailing: Collection[str]
    grows: bool
    streamed: bool
    decimal: str | None
    date_order: str | None
    semicolons: bool
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def chooses_strings(self) -> bool:
        """Whether the levels and terms are settled now."""
        return not (self.hashed or self.grows)

    def note_role(self, name: str, role: str) -> None:
        self.notes.append(f"Column {name!r}: {role}{', hashed' if self.hashed else ''}.")

    def warn(self, name: str, finding: str, remedy: str = "") -> None:
        self.warnings.append(f"Column {name!r} {finding}. {with_option_names(remedy)}".strip())

    def warn_empty(self, name: str) -> None:
        remedy = "If some come later, give it a role with --numeric or --categorical."
        self.warn(name, "has no values, so it is left out", remedy if self.grows else "")


class ExactSum(NamedTuple):
    """The exact sum of some numbers, in units of 2^-1075, so that their order cannot matter."""

    units: int = 0
    n_numbers: int = 0
    n_missing: int = 0

    @classmethod
    def of(cls, values: Array) -> "ExactSum":
        sums, bits = np.zeros(512, np.int64), values.view(np.int64)
        bits.flags.writeable = False
        n_missing = sum_by_exponent(bits, sums)
        used = sums.nonzero()[0].tolist()
        units = sum(int(sums[k]) << (8 * (k // 2) + 30 * (k % 2)) for k in used)
        return cls(units, len(values) - n_missing, n_missing)

    @property
    def mean(self) -> float:
        return self.units / (self.n_numbers << 1075)


@kernel
def sum_by_exponent(bits: Array, sums: Array) -> int:
    """Add the float64 numbers with these bits, without rounding. Returns how many are NaN.

    The total is `sum((sums[2 * k] + sums[2 * k + 1] * 2**30) * 2**(8 * k - 1075))`.
    """
    n_nan = 0
    for word in bits:
        exponent = (word >> 52) & 0x7FF
        if exponent == 0x7FF:
            n_nan += 1
            continue
        mantissa = (word & (2**52 - 1)) | ((exponent > 0) << 52)
        sign, exponent = (word >> 63) | 1, max(exponent, 1)
        mantissa <<= exponent & 7
        sums[2 * (exponent >> 3)] += sign * (mantissa & (2**30 - 1))
        sums[2 * (exponent >> 3) + 1] += sign * (mantissa >> 30)
    return n_nan


class ColumnProfile(NamedTuple):
    """What some rows of a column hold: a `summary` that merges, and counts of its strings."""

    summary: Any = None
    parts: Sequence[Counts] = ()

    @property
    def counts(self) -> Counts:
        """The counts of a whole pass, which are in one part."""
        [counts] = self.parts
        return counts


class NumberFormat(NamedTuple):
    """What a parser must know to read a column's numbers by itself. See the fields of `Number`."""

    name: str
    decimal: str | None
    unit: str
    whole: bool


class Legend(NamedTuple):
    """What the values in a column's profile stand for.

    A value equal to the `gap` is missing, and the recipe puts `filling` in its place. `decode`
    gives values as the table has them.
    """

    name: str
    gap: float = np.nan
    filling: float = np.nan
    levels: Sequence[str] = ()
    decode: Callable[[Array], Array] = np.asarray


class Entries(NamedTuple):
    """Values of a sparse matrix. Within each row the columns rise."""

    rows: Array
    columns: Array
    values: Array


class Column(NamedTuple):
    """At most one value in each row. Either field may be one for all rows."""

    columns: Array | int
    values: Array | float


class Strings(NamedTuple):
    """The levels or terms in a column. Occurrence `k` is entry or hash bucket `places[k]`.

    It is in row `rows[k]`, or without `rows` in row `k`. The occurrences at `unknown` are not in
    the vocabulary: their place is -1, and their strings are `distinct[codes]`.
    """

    places: Array
    rows: Array | None = None
    unknown: Array = np.zeros(0, np.int64)
    distinct: pa.Array = None
    codes: Array = np.zeros(0, np.int64)

    def keys(self) -> Array:
        """The row and the place of each known occurrence, in one integer."""
        rows = np.arange(len(self.places)) if self.rows is None else self.rows
        known = self.places >= 0 if len(self.unknown) else slice(None)
        keys: Array = rows[known].astype(np.int64) << 32
        keys |= self.places[known]
        return keys


def count_keys(keys: Array, start: int) -> Entries:
    """How often each row and place occurs. Places are counted from the feature `start`."""
    keys.sort()
    first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=first[1:])
    runs = np.flatnonzero(first)
    counts = np.diff(runs, append=len(keys)).astype(np.float64)
    keys = keys[runs]
    return Entries(keys >> 32, (keys & 0xFFFFFFFF) + start, counts)


@dataclass(frozen=True)
class Encoding:
    """What a recipe says of all its columns, and the vocabularies of those that have strings.

    Cells of the columns in `as_written` can be looked up before they are tidied. Without
    `fills_gaps`, a missing number stays NaN.
    """

    missing: Sequence[str]
    divide: float | None = None
    hash_bits: int | None = None
    date_order: str | None = None
    vocabularies: Mapping[str, Vocabulary] = field(default_factory=dict)
    as_written: Collection[str] = ()
    fills_gaps: bool = True

    def find_strings(
        self, name: str, distinct: pa.Array, codes: Array, rows: Array | None = None
    ) -> Strings:
        if self.hash_bits:
            seed = xxhash.xxh3_64_intdigest(name.encode()) >> 1  # so that columns hash differently
            return Strings(hashed(distinct, seed, self.hash_bits)[codes], rows)
        found, n_unknown = self.vocabularies[name].find(distinct)
        places = found[codes]
        if not n_unknown:
            return Strings(places, rows)
        unknown = np.flatnonzero(places < 0)
        return Strings(places, rows, unknown, distinct, codes[unknown])


@dataclass
class Unseen:
    """By column: numbers missing where training had none, and rows of unknown levels.

    `irregular` counts lines, such as blank or short ones, by their file and their kind.
    """

    filled: Counter[str] = field(default_factory=Counter)
    levels: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    irregular: Counter[tuple[str, str]] = field(default_factory=Counter)

    def count_lines(self, batch: Batch) -> None:
        self.irregular.update({(batch.origin, kind): n for kind, n in batch.irregular.items()})

    def describe_filled(self, name: str, noun: str, filling: str) -> str | None:
        if not self.filled[name]:
            return None
        gaps = counted(self.filled[name], f"missing {noun}")
        return f"Column {name!r}: {gaps}, where the training data had none, filled with {filling}."

    def update(self, later: "Unseen") -> None:
        self.irregular.update(later.irregular)
        self.filled.update(later.filled)
        self.levels.update(later.levels)
        self.examples = later.examples | self.examples


@dataclass(frozen=True)
class Input(ABC):
    """One column of a table, and the features that it makes. The fields are a file format.

    An input is learnt in three steps: a `draft` from the first rows, its `profile` of each batch,
    and `from_profile`. It is encoded in two: `read` finds every fault, and `encode` makes features.
    """

    role: ClassVar[str]
    heading: ClassVar[str | None] = None  # under which one note lists all columns of the kind
    has_strings: ClassVar[bool] = False  # whether its features count strings, and can be hashed
    has_levels: ClassVar[bool] = False  # whether each cell is one such string
    is_numbered: ClassVar[bool] = False  # whether its features have only numbers for names
    options: ClassVar[Collection[str]] = ()  # of reading, that only some kinds heed
    limit_option: ClassVar[str] = ""  # the one that bounds its strings
    # Written only where they are used, so an earlier release refuses just what it would misread.
    added_keys: ClassVar[Collection[str]] = ()

    name: str

    # Learning

    @staticmethod
    def takes(arrow_type: pa.DataType, /) -> bool:
        """Whether a column of this type is of this kind, unless the user says otherwise."""
        return False

    @classmethod
    def draft(cls, samples: Mapping[str, pa.Array], learning: Learning) -> Sequence[Self]:
        """An input for each column, from some of its cells."""
        return [cls(name) for name in samples]

    def needs_profile(self, learning: Learning) -> bool:
        return True

    def most_strings(self, learning: Learning) -> int:
        """How many distinct strings its profile may count."""
        return 0

    def profile(self, batch: Batch, missing: Sequence[str]) -> ColumnProfile:
        return ColumnProfile()

    def revise_role(self, profile: ColumnProfile, learning: Learning) -> str:
        """The role to try, now that all the rows have been seen."""
        return self.role

    def from_profile(self, profile: ColumnProfile, learning: Learning) -> Self | None:
        """The finished input, or None if the column is left out."""
        return self

    def after_stream(self, strings: list[str], means: Array, divide: float | None) -> Self:
        """With the strings that a stream has shown, and the means of its features."""
        return self

    # Encoding

    @abstractmethod
    def read(self, batch: Batch, encoding: Encoding) -> Any: ...

    @abstractmethod
    def encode(
        self, values: Any, features: range, encoding: Encoding, unseen: Unseen
    ) -> Sequence[Column | Entries]:
        """The `features` of what `read` gave."""

    def estimate_bytes(self, batch: Batch) -> int:
        """About the size of its sparse rows."""
        return 10 * (self.n_entries or self.width) * batch.n_rows

    @property
    def strings(self) -> list[str]:
        """Its levels or terms."""
        return []

    @property
    def term_rules(self) -> TermRules | None:
        """How its cells are cut into terms, if they are."""
        return None

    @property
    def number_format(self) -> NumberFormat | None:
        """How its cells are written, if the number in a cell is also its first feature."""
        return None

    # Describing

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def feature_names(self) -> list[str]: ...

    @property
    def sources(self) -> list[str]:
        """The columns of the table that it is made from."""
        return [self.name]

    @property
    def n_entries(self) -> int | None:
        """The most features that a row sets, or None if that varies and most are 0."""
        return self.width

    @property
    def reference_features(self) -> list[int]:
        """The features, from 0, that a model without a penalty leaves out."""
        return []

    def model_columns(self, start: int, stop: int) -> list[InputColumn]:
        """Its features `start:stop`, as models see them. By default each is a number."""
        names = enumerate(self.feature_names(), start)
        return [InputColumn.of_number(name, at, at + 1, self.name) for at, name in names]

    def legend(self, column: InputColumn, divide: float | None) -> Legend:
        """For one of its `model_columns`."""
        return Legend(column.name, decode=functools.partial(np.multiply, divide or 1.0))

    @classmethod
    def describe_fields(cls, fields: Mapping[str, Any]) -> str:
        """For `info`. In the `fields`, each list is replaced by its length."""
        return ""

    def describe_unseen(self, unseen: Unseen) -> str | None:
        """A warning of the values that training did not have."""
        return None

    def is_consistent(self) -> bool:
        """Whether the fields, which came from a file, agree with each other."""
        return True
