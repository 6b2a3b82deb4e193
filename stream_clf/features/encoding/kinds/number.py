"""A column of numbers, which people may write as 1,234.5 and 1.234,5 and ($1,200) and 12%.

The patterns mean the same to Arrow and, with `re.ASCII`, to Python.
"""

import contextlib
import functools
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.data.labels.classes import NUMBER
from stream_clf.data.schema import InputColumn
from stream_clf.engine.plan import merge
from stream_clf.errors import DataError, RowError
from stream_clf.features.encoding.batch import (
    DECIMAL_POINT_STRING,
    STRING,
    Batch,
    has_fractions,
    is_numeric,
    is_text,
)
from stream_clf.features.encoding.kinds.base import (
    LEAST_ROWS_TO_WARN,
    Column,
    ColumnProfile,
    Encoding,
    ExactSum,
    Input,
    Learning,
    Legend,
    NumberFormat,
    Unseen,
)
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.wording import counted, shown

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|row\W?names?|unnamed\W+0))$|[a-z]I[dD]$")
# Amounts that may as well be codes: (1), CAD100, +4930123456 and 612 345 678.
_CODE = r"^(\(\d+\)|\pL+\d+|\+\d[\d ]*|\d{3}(\pZ\d{3}){2,})$"
_PERCENT = "%"
_FLOAT = pa.float64()
PADDED = r"^0\d+$"  # a code such as 01067
_UNPADDED = r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d\d?)?"
_GROUPED = r"\D*[1-9]\d{0,2}\.\d{3}\D*"  # such as 1.250, whose point may group thousands
_NOT_WHOLE = rf"{PADDED}|^{_GROUPED}$|[.,]\d*[1-9]"
_SPACES, _MINUS = " \u00a0\u2009\u202f", "\u2212\u2013-"
_GROUPING = f"{_SPACES}'\u2019"
_UNIT = (
    "%|[A-Z]{0,2}[$]|[\u00a2-\u00a5\u0e3f\u20a0-\u20c0\uffe5円元]|zł|Kč|Ft|(?:kr|Rs)[.]?"
    "|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|RUB|ZAR"
)
_EXPONENT = rf"(?:[eE][+{_MINUS}]?\d+)?"


def _digits(mark: str) -> str:
    """Groups are of three digits, or of two before the last, as in India."""
    marks = "[,]" if mark == "." else "[.]", f"[{_GROUPING}]"
    groups = [rf"[1-9]\d{{0,2}}(?:{m}\d{{3}})+" for m in marks]
    groups.append(rf"[1-9]\d?(?:{marks[0]}\d\d)+{marks[0]}\d{{3}}")
    return rf"(?:{'|'.join(groups)})(?:[{mark}]\d+)?|(?:\d+[{mark}]?\d*|[{mark}]\d+){_EXPONENT}"


def _amount(digits: str) -> str:
    """With at most one unit, and at most one sign or pair of brackets. "$ -" is 0, in accounts."""
    n, sign, gap = f"(?:{digits})", f"[+{_MINUS}]", f"[{_SPACES}]*"
    before, after = f"(?:{_UNIT}){gap}", f"{gap}(?:{_UNIT})"
    plain = f"(?:{before}{n}|{n}(?:{after})?)"
    signed = rf"{before}(?:{sign}{n}|\({n}\)|-)|(?:\({n}\)|-){after}"
    return rf"{sign}?{plain}|\({plain}\)|{signed}"


_AMOUNT = {mark: _amount(_digits(mark)) for mark in ".,"}
# Meant as numbers, even if their marks are in the wrong places.
_FORMATTED_NUMBER = _amount(
    rf"{_digits('.')}|{_digits(',')}|\d{{1,3}}(?:[,.{_GROUPING}]\d{{3}})+(?:[.,]\d+)?"
)
# That takes milliseconds to compile, and this rules out most other text.
_POSSIBLE = rf"\D{{0,8}}\d[\d.,{_GROUPING}]*{_EXPONENT}\D{{0,8}}|\D{{1,20}}-|-\D{{1,20}}"
_is_plain, _is_possible = (re.compile(form, re.ASCII).fullmatch for form in (NUMBER, _POSSIBLE))
_ADDRESS = r"(?:(?:1\d\d|2[0-4]\d|25[0-5]|\d\d?)(?:\.|$)){4}"  # of the internet
_POINT_CURRENCY = "^[^A-Z]*[$£¥\uffe5₹][^,]*[0-9],"  # nobody writes $1,200 for 1.2 dollars


class NumberSummary(NamedTuple):
    """`unit` is the first that any cell has, and `boolean` tells of batches of booleans.

    Of a column that began whole, `padded` tells of leading zeros, `rounded` of integers too long
    for float64, and `fractional` of later fractions. `doubt` is the error for one such as 1.250.
    """

    total: ExactSum
    unit: str
    boolean: bool
    padded: bool = False
    rounded: bool = False
    fractional: bool = False
    doubt: str = ""

    def merge(self, later: "NumberSummary") -> "NumberSummary":
        firsts = (own or other for own, other in zip(self[1:], later[1:], strict=True))
        return NumberSummary._make([merge(self.total, later.total), *firsts])


@dataclass(frozen=True)
class Number(Input):
    """`mean` stands in for a missing value, which without a mean is an error.

    Where training had numbers as text, `decimal` is their mark if that could be in doubt, and
    `unit` is their currency or percent sign. If all were `whole` and the mark is not known, a
    later 1.250 may mean 1250.
    """

    role = "number"
    heading = "Numbers"
    takes = staticmethod(is_numeric)
    added_keys = ("decimal", "unit", "whole")

    mean: float | None
    indicator: bool = False
    decimal: str | None = None
    unit: str = ""
    whole: bool = False

    @classmethod
    def draft(cls, samples: Mapping[str, pa.Array], learning: Learning) -> list[Self]:
        """A column's decimal mark is the table's, or else its own, or else that of the others."""
        head = learning.head
        sample = replace(head, columns=samples)
        texts = {name: sample.trimmed(name) for name in samples if not _is_typed(sample, name)}
        own = {name: {head.decimal} if head.decimal else marks_shown(texts[name]) for name in texts}
        all_shown = {head.decimal} if head.decimal else set[str]().union(*own.values())
        drafts = []
        for name in samples:
            if name not in texts:
                decimal = max(all_shown) if "," in all_shown else learning.decimal
                whole = not has_fractions(read_numbers(sample, name, ())).any()
                drafts.append(cls(name, 0.0, decimal=decimal, whole=whole))
                continue
            cells = texts[name]
            decimal = max(own[name] or all_shown, default=None)  # of both, the point
            doubtful = _find_grouped(cells) if not all_shown else None
            # Without semicolons, the commas of other columns may part the items of lists.
            trusts_commas = learning.decimal or learning.semicolons
            if decimal == "," and not trusts_commas and not marks_shown(cells):
                doubtful = next((cell for cell in cells.to_pylist() if "." in cell), None)
            if doubtful and samples[name].type != DECIMAL_POINT_STRING:
                fault = _describe_doubtful_point(doubtful)
                raise DataError(f"{head.origin}, column {name!r}: {fault}")
            unit = _commonest_unit(cells)
            if not (unit or "," in all_shown or pc.match_substring(cells, ",").true_count):
                decimal = learning.decimal  # plain numbers do not say what a later 1,250 is
            whole = not pc.match_substring_regex(cells, _NOT_WHOLE).true_count
            drafts.append(cls(name, 0.0, decimal=decimal, unit=unit, whole=whole))
        return drafts

    def profile(self, batch: Batch, missing: Sequence[str]) -> ColumnProfile:
        values, unit = self._read_amounts(batch, missing)
        boolean = pa.types.is_boolean(batch.columns[self.name].type)
        if not self.whole:
            return ColumnProfile(NumberSummary(ExactSum.of(values), unit, boolean))
        doubt, fractions = self._find_doubt(batch), has_fractions(values)
        summary = NumberSummary(
            ExactSum.of(values),
            unit,
            boolean,
            padded=_has_leading_zeros(batch, self.name),
            rounded=bool((np.abs(values) >= 2**53).any()),
            fractional=bool((fractions & ~doubt.rows if doubt else fractions).any()),
            doubt=str(doubt or ""),
        )
        return ColumnProfile(summary)

    def revise_role(self, profile: ColumnProfile, learning: Learning) -> str:
        """After a late leading zero, the cells are counted as those of a category."""
        return "category" if profile.summary.padded else self.role

    def from_profile(self, profile: ColumnProfile, learning: Learning) -> Self | None:
        name, total = self.name, profile.summary.total
        if name not in learning.declared:
            self._check_inferred(profile.summary, learning)
        if profile.summary.doubt and not profile.summary.fractional:
            raise DataError(profile.summary.doubt)
        whole = self.whole and total.n_numbers > 0 and not profile.summary.fractional
        number = replace(self, unit=self.unit or profile.summary.unit, whole=whole)
        if learning.grows:
            return replace(number, indicator=True)
        if not total.n_numbers:
            learning.warn_empty(name)
            return None
        if total.n_missing:
            learning.notes.append(
                f"Column {name!r}: {counted(total.n_missing, 'missing number')}, marked by an "
                f"indicator. Models that need a value get the mean ({total.mean:.6g})."
            )
        if number.unit:
            note = f"Column {name!r}: numbers in {number.unit}, read without the sign."
            learning.notes.append(note)
        return replace(number, mean=total.mean, indicator=total.n_missing > 0)

    def _check_inferred(self, summary: NumberSummary, learning: Learning) -> None:
        name, head = self.name, learning.head
        if not _is_typed(head, name):
            _refuse_codes(f"{head.origin}, column {name!r}", head.trimmed(name))
        first, _ = self._read_amounts(head, learning.missing)
        remedy = "Confirm it with --numeric, or use --categorical or --drop."
        if head.unit == "row" and is_text(head.columns[name].type):
            learning.warn(name, "is stored as text, and is taken as the numbers it spells", remedy)
        if summary.boolean:
            learning.warn(name, "has booleans among its numbers, taken as 1 and 0", remedy)
        if summary.rounded:
            learning.warn(name, "has integers so long that their last digits are lost", remedy)
        elif _look_like_ids(name, first):
            learning.warn(name, "looks like an id, and is taken as a number", remedy)

    def after_stream(self, strings: list[str], means: Array, divide: float | None) -> Self:
        return replace(self, mean=float(means[0]) * (divide or 1))

    def read(self, batch: Batch, encoding: Encoding) -> Array:
        values, _ = self._read_amounts(batch, encoding.missing)
        doubt = self._find_doubt(batch)
        if doubt:
            raise doubt
        if self.mean is None and np.isnan(values).any():
            fault = "the number is missing, and training on arrays left no mean. Fill it in."
            raise batch.error(self.name, np.isnan(values), fault)
        return values

    def _find_doubt(self, batch: Batch) -> RowError | None:
        """The error for numbers such as 1.250, if they may be whole as the others are."""
        cells = batch.columns[self.name]
        in_doubt = self.whole and not (self.decimal or batch.decimal) and is_text(cells.type)
        if not (in_doubt and pc.match_substring(cells, ".").true_count):
            return None
        rows = np.asarray(_matches(cells, _GROUPED).fill_null(False))
        fault = _describe_doubtful_point(str(cells[int(np.argmax(rows))]).strip())
        return batch.error(self.name, rows, fault) if rows.any() else None

    def _read_amounts(self, batch: Batch, missing: Sequence[str]) -> tuple[Array, str]:
        """The numbers, with NaN for what is missing, and their unit."""
        cells, unit = batch.columns[self.name], self.unit
        if unit == _PERCENT or not (is_numeric(cells.type) or pa.types.is_boolean(cells.type)):
            cells, unit = self._parse_amounts(batch, missing)
        if pa.types.is_decimal(cells.type):  # through text, which rounds correctly
            cells = cells.cast(STRING)
        if cells.type != _FLOAT:
            cells = cells.cast(_FLOAT, safe=False)
        values: Array = cells.to_numpy(zero_copy_only=False)
        infinite = np.isinf(values)
        if infinite.any():
            fault = "the number is infinite. Replace it, or leave the cell empty."
            raise batch.error(self.name, infinite, fault)
        codes = missing_numbers(*missing)
        return np.where(np.isin(values, codes), np.nan, values) if codes else values, unit

    def _parse_amounts(self, batch: Batch, missing: Sequence[str]) -> tuple[pa.Array, str]:
        cells, mark = batch.trimmed(self.name, missing), batch.decimal or self.decimal
        if batch.columns[self.name].type == DECIMAL_POINT_STRING:
            mark = "."
        if self.unit != _PERCENT:
            with contextlib.suppress(pa.ArrowInvalid):
                return _parse_plain(cells, mark or "."), self.unit
        encoded = cells.dictionary_encode()

        def check(bad: pa.Array, fault: Callable[[str], str]) -> None:
            if bad.true_count:
                rows = np.asarray(bad.take(encoded.indices).fill_null(False))
                text = cells[int(np.argmax(rows))].as_py()
                remedy = with_option_names("train with --categorical, --text or --drop for it")
                words = f"{shown(text)} {fault(text)}. If the column is not numeric, {remedy}."
                raise batch.error(self.name, rows, words)

        values, units = _parse_formatted(encoded.dictionary, mark), _find_units(encoded.dictionary)
        check(values.is_null(), lambda text: _describe_fault(text, mark))
        # A currency sign may be left out, but 0.12 among percentages could be 12%.
        signs = (sign for sign in units.unique().to_pylist() if sign not in ("", _PERCENT))
        unit = self.unit or next(signs, "")
        fitting = pc.is_in(units, pa.array([unit] if unit == _PERCENT else [unit, ""], STRING))
        others = f"are in {unit}" if unit else "have no unit"
        check(
            pc.and_not(pc.not_equal(values, 0), fitting),
            lambda _: f"is not in the unit of the other numbers, which {others}. Write all in one",
        )
        return values.take(encoded.indices), unit

    def encode(
        self, values: Array, features: range, encoding: Encoding, unseen: Unseen
    ) -> list[Column]:
        absent = np.isnan(values)
        if encoding.fills_gaps and absent.any():
            values = np.where(absent, self.mean or 0.0, values)
            if not self.indicator:
                unseen.filled[self.name] += int(absent.sum())
        if encoding.divide is not None:
            values = values / encoding.divide
        columns = [Column(features[0], values)]
        if self.indicator:
            columns.append(Column(features[1], absent.astype(np.float64)))
        return columns

    @property
    def number_format(self) -> NumberFormat:
        return NumberFormat(self.name, self.decimal, self.unit, self.whole)

    @property
    def width(self) -> int:
        return 1 + self.indicator

    def feature_names(self) -> list[str]:
        return [self.name, f"{self.name}_missing"][: self.width]

    def model_columns(self, start: int, stop: int) -> list[InputColumn]:
        return [InputColumn.of_number(self.name, start, stop)]

    def legend(self, column: InputColumn, divide: float | None) -> Legend:
        """Without a feature that marks it, a gap shows only by its filling."""
        filling = math.nan if self.mean is None else self.mean / (divide or 1)
        gap = math.nan if self.indicator else filling
        return super().legend(column, divide)._replace(gap=gap, filling=filling)

    @classmethod
    def describe_fields(cls, fields: Mapping[str, Any]) -> str:
        return f"{fields['mean']:.6g} where missing" if fields["indicator"] else ""

    def describe_unseen(self, unseen: Unseen) -> str | None:
        return unseen.describe_filled(self.name, "number", f"its mean ({self.mean or 0:.6g})")

    def is_consistent(self) -> bool:
        return math.isfinite(self.mean or 0) and self.decimal in (None, ".", ",")


def read_numbers(batch: Batch, name: str, missing: Sequence[str]) -> Array:
    """float64, with NaN for what is missing. Text and infinity are errors."""
    return Number(name, 0.0).read(batch, Encoding(missing))


def parse_plain_columns(head: Batch, names: Collection[str], missing: Sequence[str]) -> Batch:
    """The first lines, with types for those of these columns whose numbers leave no doubt.

    All are tested at once, which spares each column of a wide table a score of patterns.
    """
    names = [name for name, own in head.columns.items() if name in names and own.type == STRING]
    if head.unit != "line" or not names:
        return head
    cells = pa.concat_arrays([head.columns[name] for name in names])
    cells = replace(head, columns={"": cells}).trimmed("", missing)
    plain, shape = _matches(cells, _UNPADDED), (len(names), head.n_rows)
    numbers = pc.if_else(plain, cells, pa.scalar(None, STRING)).cast(_FLOAT)
    values = numbers.to_numpy(zero_copy_only=False).reshape(shape)
    are_plain = np.reshape(plain.fill_null(True), shape).all(axis=1)
    are_plain &= ~np.isnan(values).all(axis=1)
    are_digits = np.reshape(_matches(cells, r"-?\d+").fill_null(True), shape).all(axis=1)
    show_point = has_fractions(values).any(axis=1) & (head.decimal == ".")
    certain = np.flatnonzero(are_plain & (are_digits | show_point))
    typed = {names[k]: numbers.slice(k * head.n_rows, head.n_rows) for k in certain}
    return replace(head, columns={**head.columns, **typed})


@functools.cache
def missing_numbers(*missing: str) -> list[float]:
    """A marker such as -999 is missing in every spelling, and in typed columns too."""
    return [float(marker) for marker in missing if _is_plain(marker)]


def _is_typed(batch: Batch, name: str) -> bool:
    return is_numeric(batch.columns[name].type)


def _has_leading_zeros(batch: Batch, name: str) -> bool:
    if _is_typed(batch, name):
        return False
    texts = batch.trimmed(name)
    from_zero = texts.filter(pc.starts_with(texts, "0"))
    return bool(pc.match_substring_regex(from_zero, PADDED).true_count)


def _describe_doubtful_point(number: str) -> str:
    """For a number such as 1.250, in a column whose decimal mark is not certain."""
    return (
        f"{shown(number)} can be read in two ways. If the point separates thousands, pass "
        f"{with_option_names('--decimal ,')} and if not, {with_option_names('--decimal .')}"
    )


def _refuse_codes(where: str, texts: pa.Array) -> None:
    """Refuse inferred numbers that are all written as codes or phone numbers are."""
    if pc.match_substring_regex(texts, r"^-?\d[\d.,]*$").true_count:
        return  # no code looks so, and `_CODE` is slow to compile for each of many columns
    texts = texts.filter(pc.match_substring_regex(texts, r"\d"))
    if len(texts) and not pc.match_substring_regex(texts, _CODE).false_count:
        raise DataError(
            f"{where}: values such as {shown(str(texts[0]))} may be amounts or codes. If they are "
            + with_option_names("codes, use --categorical or --drop. If not, use --numeric.")
        )


def _look_like_ids(name: str, first: Array) -> bool:
    """Whether the first values count the rows, or are distinct under a name such as user_id."""
    if len(first) < LEAST_ROWS_TO_WARN or not (first == np.floor(first)).all():
        return False
    if (np.diff(first) == 1).all():
        return True
    return bool(_ID_NAME.search(name)) and len(np.unique(first)) > 0.9 * len(first)


def numbers_in(cells: Iterable[str]) -> list[str]:
    return [
        cell
        for cell in cells
        if _is_plain(cell)
        or (_is_possible(cell) and re.fullmatch(_FORMATTED_NUMBER, cell, re.ASCII))
    ]


def are_numbers(texts: pa.Array) -> pa.Array:
    found = _matches(texts, NUMBER)
    if found.false_count and pc.and_not(_matches(texts, _POSSIBLE), found).true_count:
        return pc.or_(found, _matches(texts, _FORMATTED_NUMBER))
    return found


def _matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, f"^(?:{pattern})$")


def marks_shown(texts: pa.Array) -> set[str]:
    """The decimal marks that some of these texts need. 1,234 needs neither: both can read it."""
    texts = texts.filter(pc.match_substring_regex(texts, "[.,]"))
    if not len(texts):
        return set()
    texts = texts.filter(pc.invert(_matches(texts, _ADDRESS)))
    point, comma = (_matches(texts, _AMOUNT[mark]) for mark in ".,")
    needs = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
    marks = {mark for mark, needed in needs.items() if needed.true_count}
    if not marks and pc.match_substring_regex(texts.filter(point), _POINT_CURRENCY).true_count:
        return {"."}
    return marks


def _find_grouped(texts: pa.Array) -> str | None:
    """A number like 1.250 whose point may group thousands, or None.

    All the others must be like it or be whole and below 1,000. There must also be such a small one,
    or a currency sign, as the column could otherwise just have three decimals.
    """
    texts = texts.filter(pc.match_substring_regex(texts, r"\d"))
    grouped = texts.filter(_matches(texts, _GROUPED))
    if not len(grouped):
        return None
    n_small = _matches(texts, r"\D*\d{1,3}\D*").true_count
    if n_small + len(grouped) < len(texts):
        return None
    return str(grouped[0]) if n_small or _commonest_unit(grouped) not in ("", _PERCENT) else None


def _find_units(texts: pa.Array) -> pa.Array:
    """The currency or percent sign of each number, or an empty text."""
    return pc.struct_field(pc.extract_regex(texts, f"(?P<unit>{_UNIT})"), "unit").fill_null("")


def _commonest_unit(texts: pa.Array) -> str:
    texts = texts.filter(pc.match_substring_regex(texts, _UNIT))
    if not len(texts):
        return ""
    found = Counter(_find_units(texts.filter(_matches(texts, _FORMATTED_NUMBER))).to_pylist())
    return str(max(found, key=found.__getitem__, default=""))


def _parse_plain(texts: pa.Array, mark: str) -> pa.Array:
    """float64, or `ArrowInvalid` unless all are digits with at most a sign and this mark."""
    if mark == ",":  # a point then groups digits, and must not pass for the mark
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "_"), ",", ".")
    return texts.cast(pa.float64())


def _parse_formatted(texts: pa.Array, mark: str | None) -> pa.Array:
    """float64, with null for what is no number. Without a `mark`, no comma can be read."""
    good = _matches(texts, f"{_AMOUNT[mark or '.']}|[+-]?(?i:nan|inf|infinity)")
    if mark is None:
        good = pc.and_not(good, pc.match_substring(texts, ","))
    texts = pc.if_else(good, texts, pa.scalar(None, texts.type))
    grouping = "." if mark == "," else ","
    texts = pc.replace_substring_regex(texts, f"{_UNIT}|[){grouping}{_GROUPING}]", "")
    texts = pc.replace_substring_regex(texts, "^-$", "0")
    return _parse_plain(pc.replace_substring_regex(texts, f"[({_MINUS}]", "-"), mark or ".")


def _describe_fault(text: str, mark: str | None) -> str:
    """Why `_parse_formatted` gave no number, and the remedy."""
    readable = [own for own in ".," if re.fullmatch(_AMOUNT[own], text, re.ASCII)]
    flags = [with_option_names(f"--decimal {own}") for own in readable]
    if len(readable) == 2:
        return (
            f"can be read in two ways. Pass {flags[0]} if the comma separates thousands, or "
            f"{flags[1]} if it is the decimal mark"
        )
    if readable:
        return (
            f"is not a number with the decimal mark {mark or '.'!r}. Write it like the others, or "
            f"if {readable[0]!r} is the mark of them all, pass {flags[0]} instead"
        )
    return with_option_names(
        "is not a number. Correct it, or name it with --missing if it means that there is no "
        "value. If the row is a total, a comment or a second header, remove it"
    )
