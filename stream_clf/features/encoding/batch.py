"""Some rows of a table as Arrow arrays, and their cells as numbers, strings or levels."""

import contextlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.data.labels.spelling import NUMBER, LabelError, LabelParser
from stream_clf.errors import DataError, RowError
from stream_clf.features.encoding import numbers
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.wording import shown

STRING = pa.large_string()
# Text in which the format fixes the decimal point, as JSON does for numbers among strings.
DECIMAL_POINT_STRING = pa.opaque(STRING, "pointed", "stream_clf")
MISSING_LEVEL = "?"
MISSING = ("?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N")
NOT_UTF8 = (
    "is not UTF-8 text. Name its encoding with --encoding, such as cp1252, latin-1 or utf-16."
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
    """

    columns: Mapping[str, pa.Array]
    kept: Mapping[str, pa.Array]
    origin: str
    unit: str
    places: Array
    decimal: str | None = None
    irregular: Counter[str] = field(default_factory=Counter)
    crosses: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return len(self.places)

    def slice(self, start: int, stop: int) -> "Batch":
        return replace(
            self,
            columns={name: cells[start:stop] for name, cells in self.columns.items()},
            kept={name: cells[start:stop] for name, cells in self.kept.items()},
            places=self.places[start:stop],
        )

    def where(self, wanted: Array) -> "Batch":
        return replace(
            self,
            columns={name: cells.filter(wanted) for name, cells in self.columns.items()},
            kept={name: cells.filter(wanted) for name, cells in self.kept.items()},
            places=self.places[wanted],
        )

    def error(self, name: str, rows: Array, fault: str) -> RowError:
        """The error for a column. `rows` flags the rows that have the fault."""
        place = self.places[np.argmax(rows)]
        error = RowError(f"{self.origin}, {self.unit} {place}, column {name!r}: {fault}")
        error.rows, error.origin = rows, self.origin
        return error

    def strings(self, name: str) -> pa.Array:
        return self._as_strings(name, self.columns[name])

    def trimmed(self, name: str, missing: Sequence[str] | None = None) -> pa.Array:
        """The strings without surrounding spaces. With `missing`, missing cells become null."""
        texts = pc.utf8_trim_whitespace(self.strings(name))
        if missing is None:
            return texts
        return pc.if_else(is_missing(texts, missing), pa.scalar(None, STRING), texts)

    def numbers(self, name: str, missing: Sequence[str]) -> Array:
        """float64, with NaN for what is missing. Text and infinity are errors."""
        return self.amounts(name, missing, None, "")[0]

    def amounts(
        self, name: str, missing: Sequence[str], mark: str | None, unit: str
    ) -> tuple[Array, str]:
        """The `numbers` and their unit, given the decimal `mark` and the `unit` of earlier rows."""
        cells = self.columns[name]
        if unit == numbers.PERCENT or not (
            is_numeric(cells.type) or pa.types.is_boolean(cells.type)
        ):
            cells, unit = self._parse_amounts(name, missing, mark, unit)
        if pa.types.is_decimal(cells.type):  # through text, which rounds correctly
            cells = cells.cast(STRING)
        values: Array = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if (infinite := np.isinf(values)).any():
            fault = "the number is infinite. Replace it, or leave the cell empty."
            raise self.error(name, infinite, fault)
        # A marker such as -999 is missing in every spelling, and in typed columns too.
        codes = [float(marker) for marker in missing if re.fullmatch(NUMBER, marker)]
        if codes:
            values = np.where(np.isin(values, codes), np.nan, values)
        return values, unit

    def spellings(self, name: str) -> tuple[pa.Array, Array]:
        """Trimmed, composed (NFC) values, and the one of each row. Values may repeat."""
        encoded = self.strings(name).dictionary_encode()
        values = pc.utf8_trim_whitespace(encoded.dictionary)
        accented = pc.invert(pc.string_is_ascii(values))
        values = rewritten(values, accented, lambda text: unicodedata.normalize("NFC", text))
        return values, encoded.indices.to_numpy()

    def levels(self, name: str, missing: Sequence[str]) -> tuple[pa.Array, Array]:
        """Like `spellings`, but 1.0 is 1, TRUE is True, and every missing marker is "?"."""
        if name in self.crosses:
            return _crossed(*(self.levels(column, missing) for column in self.crosses[name]))
        values, codes = self.spellings(name)
        return as_levels(values, missing), codes

    def labels(self, name: str, spelling: LabelParser) -> tuple[list[Any], Array]:
        """Labels, which may repeat, and the position among them of each row's label."""
        values, codes = self.spellings(name)
        try:
            return spelling.labels(values.to_pylist()), codes
        except LabelError as error:
            raise self.error(name, codes == error.position, str(error)) from None

    def extras(self) -> dict[str, Array]:
        """The kept columns: typed numbers as they are, and all else as the text it was."""
        extras: dict[str, Array] = {}
        for name, cells in self.kept.items():
            exact = pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type)
            if exact and cells.null_count:  # NumPy would make floats of them
                filled = cells.fill_null(pa.scalar(0).cast(cells.type))
                extras[name] = np.ma.masked_array(np.asarray(filled), np.asarray(cells.is_null()))
                continue
            if not (exact or pa.types.is_floating(cells.type)):
                cells = self._as_strings(name, cells)
            extras[name] = cells.to_numpy(zero_copy_only=False)
        return extras

    def _as_strings(self, name: str, cells: pa.Array) -> pa.Array:
        if pa.types.is_floating(cells.type):
            cells = _spelled(cells)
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

    def _parse_amounts(
        self, name: str, missing: Sequence[str], mark: str | None, unit: str
    ) -> tuple[pa.Array, str]:
        cells = self.trimmed(name, missing)
        mark, needs_sign = self.decimal or mark, unit == numbers.PERCENT
        if self.columns[name].type == DECIMAL_POINT_STRING:
            mark = "."
        if not needs_sign:
            with contextlib.suppress(pa.ArrowInvalid):
                return numbers.parse_plain(cells, mark or "."), unit
        encoded = cells.dictionary_encode()
        texts = encoded.dictionary

        def check(bad: pa.Array, fault: Callable[[str], str]) -> None:
            if bad.true_count:
                rows = np.asarray(bad.take(encoded.indices).fill_null(False))
                text = cells[int(np.argmax(rows))].as_py()
                remedy = with_option_names("train with --categorical, --text or --drop for it")
                words = f"{shown(text)} {fault(text)}. If the column is not numeric, {remedy}."
                raise self.error(name, rows, words)

        values = numbers.parse_formatted(texts, mark)
        check(values.is_null(), lambda text: numbers.fault_of(text, mark))
        units = numbers.units(texts)
        signs = [unit for unit in units.unique().to_pylist() if unit]
        # A currency sign may be left out, but 0.12 among percentages could be 12%.
        unit = unit or next((sign for sign in signs if sign != numbers.PERCENT), "")
        other = pc.not_equal(units, unit)
        if not needs_sign:
            other = pc.and_(other, pc.not_equal(units, ""))
        others = f"are in {unit}" if unit else "have no unit"
        check(
            pc.and_(other, pc.not_equal(values, 0)),
            lambda _: f"is not in the unit of the other numbers, which {others}. Write all in one",
        )
        return values.take(encoded.indices), unit


def is_missing(texts: pa.Array, missing: Sequence[str]) -> pa.Array:
    return pc.is_in(texts, pa.array(["", *missing], STRING))


def markers_in(texts: pa.Array, missing: Sequence[str]) -> frozenset[str]:
    """How the missing cells are spelled."""
    return frozenset(texts.filter(is_missing(texts, missing)).to_pylist())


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


def _spelled(floats: pa.Array) -> pa.Array:
    """Whole numbers in full, as an integer column has them. Arrow would write 1e+10."""
    values = floats.to_numpy(zero_copy_only=False)
    whole = (np.abs(values.astype(np.float64)) < 2**63) & (values == np.floor(values))
    integers = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(STRING)
    return pc.if_else(whole, integers, pa.array(values, mask=np.isnan(values)).cast(STRING))


def is_numeric(kind: pa.DataType) -> bool:
    return any(f(kind) for f in (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal))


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


def lower_ascii(strings: pa.Array) -> pa.Array:
    """Arrow garbles an array that is no slice but starts within its bytes, as a cast slice does."""
    if not strings.offset and len(strings) and string_buffers(strings)[1][0]:
        strings = pa.concat_arrays([strings])
    return pc.ascii_lower(strings)


def is_list(kind: pa.DataType) -> bool:
    return hasattr(kind, "value_field")


def is_vector(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)  # as of a tensor
    if pa.types.is_struct(kind):
        return {field.name for field in kind} == {*SPARK_FIELDS}
    return is_list(kind) and (is_numeric(kind.value_type) or pa.types.is_boolean(kind.value_type))
