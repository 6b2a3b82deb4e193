"""Some rows of a table as Arrow arrays, their cells as strings or levels, and their times.

Each type of time has one canonical form. A duration is a number of seconds. A time of day, and an
instant that serves as a level, a group or a label, is its shortest text in ISO 8601, as a CSV file
would have it. A period is its first instant. A decimal that serves as a level has no last zeros.
"""

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.errors import DataError, RowError
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array

STRING = pa.large_string()
# Text in which the format fixes the decimal point, as JSON does for numbers among strings.
DECIMAL_POINT_STRING = pa.opaque(STRING, "pointed", "stream_clf")
MISSING_LEVEL = "?"
MISSING = ("?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N")
NOT_UTF8 = (
    "is not UTF-8 text. Name its encoding with --encoding, such as cp1252, latin-1 or utf-16."
)
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_TIME_SPELLINGS = (  # in turn, they give a time in UTC its canonical form
    (r"(\d)T(\d)", r"\1 \2"),
    (r"(:[\d.]+)(Z| UTC|\+00(:?00)?)$", r"\1"),
    (r"(^| )(\d\d:\d\d)$", r"\1\2:00"),
    (r"(:\d\d\.\d*?)0+$", r"\1"),
    (r"( 00:00:00\.?|\.)$", ""),
)
SPARK_FIELDS = "type", "size", "indices", "values"


@dataclass(frozen=True)
class Batch:
    """Rows on their way to a chunk.

    Attributes
    ----------
    columns, kept
        Arrow arrays: by the names that the recipe knows, and those that only pass through.
    origin, unit, places
        Row `i` is in `unit` ("line" or "row") number `places[i]` of `origin`.
    decimal
        The mark of numbers that are still text, if it is known. It comes before a column's own.
    crosses
        By name, pairs of `columns` whose levels are joined.
    irregular
        The number of irregular lines of each kind, such as blank or short ones.
    canonical
        The columns that training had as typed times or fractions, however they come now.
    """

    columns: Mapping[str, pa.Array]
    kept: Mapping[str, pa.Array]
    origin: str
    unit: str
    places: Array
    decimal: str | None = None
    irregular: Counter[str] = field(default_factory=Counter)
    crosses: Mapping[str, Sequence[str]] = field(default_factory=dict)
    canonical: Collection[str] = ()

    @property
    def n_rows(self) -> int:
        return len(self.places)

    def slice(self, start: int, stop: int) -> "Batch":
        return self._with_rows(lambda cells: cells[start:stop], self.places[start:stop])

    def where(self, wanted: Array) -> "Batch":
        return self._with_rows(lambda cells: cells.filter(wanted), self.places[wanted])

    def _with_rows(self, select: Callable[[pa.Array], pa.Array], places: Array) -> "Batch":
        columns = {name: select(cells) for name, cells in self.columns.items()}
        kept = {name: select(cells) for name, cells in self.kept.items()}
        return replace(self, columns=columns, kept=kept, places=places)

    def error(self, name: str, rows: Array, fault: str) -> RowError:
        """The error for a column. `rows` flags the rows that have the fault."""
        place = self.places[np.argmax(rows)]
        error = RowError(f"{self.origin}, {self.unit} {place}, column {name!r}: {fault}")
        error.rows, error.origin = rows, self.origin
        return error

    def last_rows(self) -> dict[str, int]:
        """The last row of each file that has any here."""
        return {self.origin: self.n_rows - 1} if self.n_rows else {}

    def strings(self, name: str) -> pa.Array:
        return self._as_strings(name, self.columns[name])

    def trimmed(self, name: str, missing: Sequence[str] | None = None) -> pa.Array:
        """The strings without surrounding spaces. With `missing`, missing cells become null."""
        texts = pc.utf8_trim_whitespace(self.strings(name))
        if missing is None:
            return texts
        return pc.if_else(is_missing(texts, missing), pa.scalar(None, STRING), texts)

    def spellings(self, name: str) -> tuple[pa.Array, Array]:
        """Trimmed, composed (NFC) values, and the one of each row. Values may repeat."""
        encoded = self.strings(name).dictionary_encode()
        values = pc.utf8_trim_whitespace(encoded.dictionary)
        if name in self.canonical:
            values = _shorten_decimals(values)
        accented = pc.invert(pc.string_is_ascii(values))
        values = rewritten(values, accented, lambda text: unicodedata.normalize("NFC", text))
        return values, encoded.indices.to_numpy()

    def levels(self, name: str, missing: Sequence[str]) -> tuple[pa.Array, Array]:
        """Like `spellings`, but 1.0 is 1, TRUE is True, and every missing marker is "?"."""
        if name in self.crosses:
            return _crossed(*(self.levels(column, missing) for column in self.crosses[name]))
        values, codes = self.spellings(name)
        return as_levels(values, missing), codes

    def extras(self) -> dict[str, Array]:
        """The kept columns: typed numbers as they are, and all else as the text it was."""
        extras: dict[str, Array] = {}
        for name, cells in self.kept.items():
            exact = pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type)
            if exact and cells.null_count:  # NumPy would make floats of them
                filled = cells.fill_null(pa.scalar(0).cast(cells.type))
                extras[name] = np.ma.masked_array(np.asarray(filled), np.asarray(cells.is_null()))
                continue
            if is_list(cells.type) and is_text(cells.type.value_type):  # tags, as in a prediction
                cells = pc.binary_join(cells.cast(pa.large_list(STRING)), pa.scalar(",", STRING))
            if not (exact or pa.types.is_floating(cells.type)):
                cells = self._as_strings(name, cells)
            extras[name] = cells.to_numpy(zero_copy_only=False)
        return extras

    def _as_strings(self, name: str, cells: pa.Array) -> pa.Array:
        if cells.type == STRING and not cells.null_count:
            return cells
        if pa.types.is_floating(cells.type):
            cells = spell_floats(cells)
        elif pa.types.is_boolean(cells.type):
            cells = pc.if_else(cells, "True", "False")
        try:
            return cells.cast(STRING).fill_null("")
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            if self.unit == "line" and cells.type == pa.large_binary():  # of a CSV file
                texts = cells.to_pylist()
                bad = np.array([text != text.decode(errors="replace").encode() for text in texts])
                raise self.error(name, bad, f"this {with_option_names(NOT_UTF8)}") from None
            raise DataError(
                f"Column {name!r} of {self.origin} holds {cells.type}, which is neither numbers "
                f"nor UTF-8 text. Leave it out with {with_option_names('--drop')}."
            ) from None


def is_missing(texts: pa.Array, missing: Sequence[str]) -> pa.Array:
    return pc.is_in(texts, pa.array(["", *missing], STRING))


def markers_in(texts: pa.Array, missing: Sequence[str]) -> Counter[str]:
    """How the missing cells are spelled."""
    return Counter(texts.filter(is_missing(texts, missing)).to_pylist())


def as_levels(values: pa.Array, missing: Sequence[str]) -> pa.Array:
    values = pc.if_else(is_missing(values, missing), pa.scalar(MISSING_LEVEL, STRING), values)
    if pc.any(pc.ends_with(values, "0")).as_py():
        values = pc.replace_substring_regex(values, r"^(-?\d+)\.0+$", r"\1")
    flags = pc.is_in(values, pa.array(["true", "TRUE", "false", "FALSE"], STRING))
    return rewritten(values, flags, str.title)


def _crossed(
    first: tuple[pa.Array, Array], second: tuple[pa.Array, Array]
) -> tuple[pa.Array, Array]:
    """Levels such as "clerk:married". A colon within the first is escaped, so pairs stay apart."""
    (left, left_codes), (right, right_codes) = first, second
    pairs = pa.array(left_codes.astype(np.int64) * len(right) + right_codes).dictionary_encode()
    of_left, of_right = np.divmod(pairs.dictionary.to_numpy(), max(len(right), 1))
    left = pc.replace_substring(pc.replace_substring(left, "\\", "\\\\"), ":", "\\:")
    parts = left.take(of_left), right.take(of_right), pa.scalar(":", STRING)
    return pc.binary_join_element_wise(*parts), pairs.indices.to_numpy()


def spell_floats(floats: pa.Array) -> pa.Array:
    """Whole numbers in full, as an integer column has them. Arrow would write 1e+10."""
    values = floats.to_numpy(zero_copy_only=False)
    whole = (np.abs(values.astype(np.float64)) < 2**63) & (values == np.floor(values))
    integers = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(STRING)
    return pc.if_else(whole, integers, pa.array(values, mask=np.isnan(values)).cast(STRING))


def _shorten_decimals(texts: pa.Array) -> pa.Array:
    """1.500 as 1.5. Arrow writes a small decimal with an exponent, even a zero: 0E-10."""
    small = pc.match_substring_regex(texts, r"^-?\d(\.\d+)?[eE]-\d\d?$")
    texts = rewritten(texts, small, lambda text: f"{Decimal(text):f}")
    return pc.replace_substring_regex(texts, r"^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)$", r"\1\2")


def has_fractions(values: Array) -> Array:
    return values > np.floor(values)


def is_numeric(kind: pa.DataType) -> bool:
    types = pa.types
    return bool(types.is_floating(kind) or types.is_integer(kind) or types.is_decimal(kind))


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), STRING)


def rewritten(strings: pa.Array, chosen: pa.Array, rewrite: Callable[[str], str]) -> pa.Array:
    """The strings, with a Python function applied to the few that Arrow cannot handle."""
    if not chosen.true_count:
        return strings
    new = pa.array(map(rewrite, strings.filter(chosen).to_pylist()), STRING)
    return pc.replace_with_mask(strings, chosen, new)


def string_buffers(strings: pa.Array) -> tuple[Array, Array]:
    """The bytes and the offsets of an array of `STRING`, read-only."""
    _, offsets, data = strings.buffers()
    ends = np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset)
    letters = np.frombuffer(data or b"", np.uint8)
    ends.flags.writeable = letters.flags.writeable = False
    return letters, ends


def is_list(kind: pa.DataType) -> bool:
    return hasattr(kind, "value_field")


def is_vector(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)  # as of a tensor
    if pa.types.is_struct(kind):
        return {field.name for field in kind} == {*SPARK_FIELDS}
    return is_list(kind) and (is_numeric(kind.value_type) or pa.types.is_boolean(kind.value_type))


def is_dated(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def seconds_of(cells: pa.Array) -> Array:
    """Of instants or durations. The fraction is divided apart, so that every unit rounds alike."""
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    per_second = _PER_SECOND[cells.type.unit]
    whole, rest = np.divmod(cells.cast(pa.int64()).fill_null(0).to_numpy(), per_second)
    absent = cells.is_null().to_numpy(zero_copy_only=False)
    return np.where(absent, np.nan, whole + rest / per_second)


def make_canonical(batch: Batch, names: Collection[str]) -> Batch:
    """The batch, with these columns in their canonical forms."""
    changed = {name: _canonical_form(batch.columns[name]) for name in batch.columns.keys() & names}
    if not changed:
        return batch
    return replace(batch, columns={**batch.columns, **changed}, canonical=names)


def canonical_columns(
    head: Batch, as_levels: Collection[str], crossed: Collection[str], hashed: bool
) -> list[str]:
    """The columns that need it. Instants and decimals do only if they are read `as_levels`.

    So do floats whose levels are `hashed`, or are `crossed` and have fractions. No vocabulary of
    their own could show that a later 1.500 is not a level as it is written.
    """

    def needs_form(name: str, cells: pa.Array) -> bool:
        kind = cells.type
        if pa.types.is_floating(kind):
            if hashed:  # the first fraction may come late
                return name in as_levels
            return name in crossed and bool(has_fractions(np.asarray(cells)).any())
        if is_dated(kind) or (pa.types.is_decimal(kind) and kind.scale > 0):
            return name in as_levels
        return _is_period(kind) or pa.types.is_temporal(kind)

    return [name for name, cells in head.columns.items() if needs_form(name, cells)]


def _is_period(arrow_type: pa.DataType) -> bool:
    return getattr(arrow_type, "extension_name", None) == "pandas.period"


def _canonical_form(cells: pa.Array) -> pa.Array:
    if _is_period(cells.type):
        cells = pa.array(cells.to_pandas().dt.to_timestamp())
    if pa.types.is_duration(cells.type):
        return pa.array(seconds_of(cells), from_pandas=True)
    if pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.timestamp(cells.type.unit))
    elif not (pa.types.is_time(cells.type) or is_text(cells.type)):
        return cells
    distinct = cells.dictionary_encode()
    texts = distinct.dictionary.cast(STRING)
    for pattern, replacement in _TIME_SPELLINGS:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts.take(distinct.indices)
