"""A column of numbers, which may be written as text."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.data.schema import InputColumn
from stream_clf.engine.plan import merge
from stream_clf.errors import DataError, RowError
from stream_clf.features.encoding.batch import (
    DECIMAL_POINT_STRING,
    STRING,
    Batch,
    is_numeric,
    is_text,
)
from stream_clf.features.encoding.kinds.base import ColumnProfile, Encoding, Input, Learning, Unseen
from stream_clf.features.encoding.learning.counts import ExactSum
from stream_clf.features.encoding.learning.roles import (
    LEAST_ROWS_TO_WARN,
)
from stream_clf.features.encoding.matrix import Column
from stream_clf.features.encoding.numbers import (
    GROUPED,
    PADDED,
    PERCENT,
    commonest_unit,
    marks_shown,
    may_be_grouped,
)
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.wording import counted, shown

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|row\W?names?|unnamed\W+0))$|[a-z]I[dD]$")
# Amounts that may as well be codes: (1), CAD100, +4930123456 and 612 345 678.
_CODE = r"^(\(\d+\)|\pL+\d+|\+\d[\d ]*|\d{3}(\pZ\d{3}){2,})$"


@dataclass(frozen=True)
class NumberSummary:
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
        firsts = {field: own or getattr(later, field) for field, own in vars(self).items()}
        return replace(NumberSummary(**firsts), total=merge(self.total, later.total))


@dataclass(frozen=True)
class Number(Input):
    """`mean` stands in for a missing value, which without a mean is an error.

    Where training had numbers as text, `decimal` is their mark if that could be in doubt, and
    `unit` is their currency or percent sign. If all were `whole` and the mark is not known, a
    later 1.250 may mean 1250.
    """

    role = "number"
    heading = "Numbers"
    added_keys = ("decimal", "unit", "whole")

    mean: float | None
    indicator: bool = False
    decimal: str | None = None
    unit: str = ""
    whole: bool = False

    @classmethod
    def takes(cls, arrow_type: pa.DataType) -> bool:
        return is_numeric(arrow_type)

    @classmethod
    def draft(cls, samples: Mapping[str, pa.Array], learning: Learning) -> list[Self]:
        """A column's decimal mark is the table's, or else its own, or else that of the others."""
        head = learning.head
        sample = replace(head, columns=samples)
        texts = {name: _texts_of(sample, name) for name in samples}
        own = {name: {head.decimal} if head.decimal else marks_shown(texts[name]) for name in texts}
        all_shown = set[str]().union(*own.values())
        drafts = []
        for name, cells in texts.items():
            decimal = max(own[name] or all_shown, default=None)  # of both, the point
            doubtful = may_be_grouped(cells) if not all_shown else None
            # Without semicolons, the commas of other columns may part the items of lists.
            trusts_commas = learning.decimal or learning.semicolons
            if decimal == "," and not trusts_commas and not marks_shown(cells):
                doubtful = next((cell for cell in cells.to_pylist() if "." in cell), None)
            if doubtful and samples[name].type != DECIMAL_POINT_STRING:
                fault = _describe_doubtful_point(doubtful)
                raise DataError(f"{head.origin}, column {name!r}: {fault}")
            unit = commonest_unit(cells)
            if not (unit or "," in all_shown or pc.match_substring(cells, ",").true_count):
                decimal = learning.decimal  # plain numbers do not say what a later 1,250 is
            whole = _is_whole(head, name, cells)
            drafts.append(cls(name, 0.0, decimal=decimal, unit=unit, whole=whole))
        return drafts

    def profile(self, batch: Batch, missing: Sequence[str]) -> ColumnProfile:
        values, unit = batch.amounts(self.name, missing, self.decimal, self.unit)
        boolean = pa.types.is_boolean(batch.columns[self.name].type)
        summary = NumberSummary(ExactSum.of(values), unit, boolean)
        if self.whole:
            doubtful = self._doubtful_rows(batch)
            summary = replace(
                summary,
                padded=_has_leading_zeros(batch, self.name),
                rounded=bool((np.abs(values) >= 2**53).any()),
                fractional=bool(((values > np.floor(values)) & ~doubtful).any()),
                doubt=str(self._doubt(batch, doubtful)) if doubtful.any() else "",
            )
        return ColumnProfile(summary)

    def _doubtful_rows(self, batch: Batch) -> Array:
        cells = batch.columns[self.name]
        in_doubt = self.whole and not (self.decimal or batch.decimal) and is_text(cells.type)
        if in_doubt and pc.match_substring(cells, ".").true_count:
            return np.asarray(pc.match_substring_regex(cells, f"^{GROUPED}$").fill_null(False))
        return np.zeros(batch.n_rows, bool)

    def _doubt(self, batch: Batch, rows: Array) -> RowError:
        number = batch.trimmed(self.name)[int(np.argmax(rows))].as_py()
        return batch.error(self.name, rows, _describe_doubtful_point(number))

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
                f"Column {name!r}: {counted(total.n_missing, 'missing number')}, filled with the "
                f"mean ({total.mean:.6g}) and marked by an indicator."
            )
        if number.unit:
            note = f"Column {name!r}: numbers in {number.unit}, read without the sign."
            learning.notes.append(note)
        return replace(number, mean=total.mean, indicator=total.n_missing > 0)

    def _check_inferred(self, summary: NumberSummary, learning: Learning) -> None:
        name, head = self.name, learning.head
        _refuse_codes(f"{head.origin}, column {name!r}", _texts_of(head, name))
        first, _ = head.amounts(name, learning.missing, self.decimal, self.unit)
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
        values, _ = batch.amounts(self.name, encoding.missing, self.decimal, self.unit)
        doubtful = self._doubtful_rows(batch)
        if doubtful.any():
            raise self._doubt(batch, doubtful)
        if self.mean is None and np.isnan(values).any():
            fault = "the number is missing, and training on arrays left no mean. Fill it in."
            raise batch.error(self.name, np.isnan(values), fault)
        return values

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
    def plain_mark(self) -> str | None:
        if self.unit == PERCENT:
            return None
        return self.decimal or ("" if self.whole else ".")

    @property
    def width(self) -> int:
        return 1 + self.indicator

    def feature_names(self) -> list[str]:
        return [self.name, f"{self.name}_missing"][: self.width]

    def model_columns(self, start: int, stop: int) -> list[InputColumn]:
        return [InputColumn(self.name, "number", start, stop)]

    def describe_unseen(self, unseen: Unseen) -> str | None:
        if not unseen.filled[self.name]:
            return None
        return (
            f"Column {self.name!r}: {counted(unseen.filled[self.name], 'missing number')}, where "
            f"the training data had none, filled with its mean ({self.mean:.6g})."
        )

    def is_consistent(self, hashed: bool) -> bool:
        return math.isfinite(self.mean or 0) and self.decimal in (None, ".", ",")


def _texts_of(batch: Batch, name: str) -> pa.Array:
    return pa.array([], STRING) if is_numeric(batch.columns[name].type) else batch.trimmed(name)


def _is_whole(head: Batch, name: str, texts: pa.Array) -> bool:
    """Whether the first rows have integers without leading zeros, whatever their type."""
    if is_numeric(head.columns[name].type):
        values = head.numbers(name, ())
        return not (values > np.floor(values)).any()
    return not pc.match_substring_regex(texts, rf"{PADDED}|^{GROUPED}$|[.,]\d*[1-9]").true_count


def _has_leading_zeros(batch: Batch, name: str) -> bool:
    if is_numeric(batch.columns[name].type):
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
