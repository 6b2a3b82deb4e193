"""A column of instants, as a trend and parts of the calendar.

An instant is in seconds since 1970. A time without a zone is taken as UTC.
"""

import contextlib
import functools
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.data.schema import InputColumn
from stream_clf.engine.plan import merge
from stream_clf.errors import DataError, RowError
from stream_clf.features.encoding.batch import Batch, is_dated, seconds_of
from stream_clf.features.encoding.kinds.base import (
    Column,
    ColumnProfile,
    Encoding,
    ExactSum,
    Input,
    Learning,
    Legend,
    Unseen,
)
from stream_clf.features.encoding.kinds.number import Number, read_numbers
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.wording import counted, shown

CALENDAR = {"month": range(1, 13), "weekday": range(7), "hour": range(24)}  # Monday is 0
TREND_LIMITS = -1.0, 2.0  # of a clipped trend: one range of the training dates to either side
DAY = 86_400
_SECONDS_A_YEAR = 365.25 * DAY
_ERA = 50 * 365 * DAY  # a lone day this far from all others, like 9999-12-31, is a placeholder
ORDERS = "dmy", "mdy"  # of the numbers in 03/04/2021
TIME_TYPES = "number", "date"  # of the column that splits obey
_ISO = r"\d{4}-\d\d-\d\d"
_ZONED = r"[T ].*[Z+-]"
_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_MONTH = f"({'|'.join(_MONTHS)})" + r"(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?\.?"
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
_DAY, _YEAR, _REST = r"(\d\d?)(?:st|nd|rd|th)?\.?", r"(\d{4}|\d\d)", r"($|[t ,:]+\d\d?:\d\d)"
_NUMBERED = rf"{_WEEKDAY}(\d\d?)[-/.](\d\d?)[-/.]{_YEAR}{_REST}"
# The spellings whose order is certain, and how each becomes year-month-day.
_SPELLINGS = {
    rf"{_WEEKDAY}(\d{{4}})[-/.](\d\d?)[-/.](\d\d?){_REST}": r"\1-\2-\3\4",
    rf"{_WEEKDAY}(\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}{_REST}": r"\1-\2-\3\4",
    rf"{_WEEKDAY}{_DAY}[-/ ]?{_MONTH}[-/, ]*{_YEAR}{_REST}": r"\3-\2-\1\4",
    rf"{_WEEKDAY}{_MONTH}[-/ ]+{_DAY}[-/, ]+{_YEAR}{_REST}": r"\3-\1-\2\4",
}
_ANY_SPELLING = "(?i)" + "|".join([f"^{_ISO}", _NUMBERED, *_SPELLINGS])
_VERSION = r"^(\d\.\d\d?|\d\d\.\d)\.\d\d$"  # such as 3.11.14
_YEAR_FIRST = (
    r"^(?P<year>\d{4})-(?:(?P<month>\d\d?)|(?P<month_name>[a-z]{3}))-(?P<day>\d\d?)"
    r"(?:[t ,:]+(?P<hour>\d\d?)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    r"\pZ?(?P<half>[ap]m)? ?"
    r"(?:z|utc|gmt|(?P<sign>[+-])(?P<zone_hour>\d\d)(?::?(?P<zone_minute>\d\d))?)?)?$"
)


class Span(NamedTuple):
    """The range and the sum of some instants, in seconds."""

    first: float
    last: float
    total: ExactSum

    def merge(self, other: "Span") -> "Span":
        first, last = min(self.first, other.first), max(self.last, other.last)
        return Span(first, last, merge(self.total, other.total))


class DateSummary(NamedTuple):
    """The span of some instants in each era, and their counts by the calendar."""

    spans: dict[float, Span]
    counts: Array
    n_missing: int

    @classmethod
    def of(cls, seconds: Array) -> "DateSummary":
        known = seconds[~np.isnan(seconds)]
        counts = [np.bincount(_calendar(known, part), minlength=24) for part in CALENDAR]
        eras, spans = np.floor(known / _ERA), {}
        for era in pc.unique(eras).to_pylist():
            own = known[eras == era]
            spans[era] = Span(float(own.min()), float(own.max()), ExactSum.of(own))
        return cls(spans, np.array(counts), len(seconds) - len(known))

    def merge(self, later: "DateSummary") -> "DateSummary":
        spans = self.spans | later.spans | _merge_shared(self.spans, later.spans)
        return DateSummary(spans, self.counts + later.counts, self.n_missing + later.n_missing)

    def range_without_placeholders(self) -> tuple[float, float]:
        spans = sorted(self.spans.values())
        gaps = [math.inf, *(b.first - a.last for a, b in itertools.pairwise(spans)), math.inf]
        real = [
            span
            for span, around in zip(spans, itertools.pairwise(gaps), strict=True)
            if span.last - span.first >= DAY or min(around) <= _ERA
        ] or spans
        return real[0].first, real[-1].last


class Readings(NamedTuple):
    """The summary of a column in each order that fits its rows, or under None if any order does."""

    by_order: dict[str | None, DateSummary]

    def merge(self, later: "Readings") -> "Readings":
        own, theirs = self.by_order, later.by_order
        if None in own:
            own = dict.fromkeys(theirs, own[None])
        elif None in theirs:
            theirs = dict.fromkeys(own, theirs[None])
        return Readings(_merge_shared(own, theirs) or own)  # if none fits, encoding names the row


def _merge_shared(own: dict[Any, Any], later: dict[Any, Any]) -> dict[Any, Any]:
    return {key: merge(summary, later[key]) for key, summary in own.items() if key in later}


@dataclass(frozen=True)
class Date(Input):
    """A trend, `(seconds since 1970 - origin) / unit`, and a column for each listed level in UTC.

    `mean` stands in for a missing trend. `commonest` is a position among the levels of each part.
    The trend is `clipped` to `TREND_LIMITS` if training had placeholders. `order` is that of
    dates such as 03/04/2021, if training had any.
    """

    role = "date"
    takes = staticmethod(is_dated)
    added_keys = ("clipped", "order")

    origin: float
    unit: float
    mean: float
    indicator: bool = False
    month: list[int] = field(default_factory=list)
    weekday: list[int] = field(default_factory=list)
    hour: list[int] = field(default_factory=list)
    commonest: dict[str, int] = field(default_factory=dict)
    clipped: bool = False
    order: str | None = None

    @classmethod
    def draft(cls, samples: Mapping[str, pa.Array], learning: Learning) -> list[Self]:
        """Centuries since 1900 and the whole calendar, so that a stream can resume anywhere."""
        parts: dict[str, Any] = {part: list(values) for part, values in CALENDAR.items()}
        parts["order"] = learning.date_order
        origin, century = -2_208_988_800.0, 100 * _SECONDS_A_YEAR
        return [cls(name, origin, century, 0.0, True, **parts) for name in samples]

    def profile(self, batch: Batch, missing: Sequence[str]) -> ColumnProfile:
        found = instants_by_order(batch, self.name, missing, self.order).items()
        return ColumnProfile(Readings({order: DateSummary.of(own) for order, own in found}))

    def from_profile(self, profile: ColumnProfile, learning: Learning) -> Self | None:
        (order, dates), *others = profile.summary.by_order.items()
        if others:
            raise DataError(
                f"{learning.head.origin}, column {self.name!r}: no date shows which is the day and "
                f"which the month. Pass {with_option_names('--date-order')} 'dmy' or 'mdy', or "
                f"name the column with {with_option_names('--categorical')}."
            )
        date = replace(self, order=self.order or order)
        n_missing = 0 if learning.grows else dates.n_missing
        if not learning.grows:
            if not dates.spans:
                learning.warn_empty(self.name)
                return None
            if not learning.streamed:
                date = date.fit_range(dates)
            date = replace(date, mean=date.mean_trend(dates), indicator=n_missing > 0)
        note = f"Column {date.name!r}: date, as {', '.join(['trend', *date.parts])}"
        if date.order:
            note += f"; read in the order {date.order!r}"
        if n_missing:
            note += f"; {counted(n_missing, 'missing date')} marked by an indicator"
        if date.clipped:
            note += "; a day far from all others taken as just long before or after them"
        learning.notes.append(f"{note}.")
        return date

    def fit_range(self, dates: DateSummary) -> Self:
        first, last = dates.range_without_placeholders()
        clipped = any(span.first < first or span.last > last for span in dates.spans.values())
        varied = {p: n for p, n in zip(CALENDAR, dates.counts, strict=True) if n.max() < n.sum()}
        parts: dict[str, Any] = {p: np.flatnonzero(varied.get(p, ())).tolist() for p in CALENDAR}
        commonest = {part: int(counts[counts > 0].argmax()) for part, counts in varied.items()}
        unit = last - first or _SECONDS_A_YEAR
        return replace(self, origin=first, unit=unit, commonest=commonest, clipped=clipped, **parts)

    def mean_trend(self, dates: DateSummary) -> float:
        totals = [span.total for span in sorted(dates.spans.values())]
        if not self.clipped:
            return float(functools.reduce(merge, totals).mean - self.origin) / self.unit
        trends = self._trend(np.array([total.mean for total in totals]))
        return float(np.average(trends, weights=[total.n_numbers for total in totals]))

    def after_stream(self, strings: list[str], means: Array, divide: float | None) -> Self:
        return replace(self, mean=float(means[0]))

    def read(self, batch: Batch, encoding: Encoding) -> Array:
        return instants(batch, self.name, encoding.missing, encoding.date_order or self.order)

    def encode(
        self, values: Array, features: range, encoding: Encoding, unseen: Unseen
    ) -> list[Column]:
        undivided = replace(encoding, divide=None)
        columns = self._number.encode(self._trend(values), features, undivided, unseen)
        _, *runs = self.model_columns(features.start, features.stop)
        for (part, levels), run in zip(self.parts.items(), runs, strict=True):
            lookup = np.full(CALENDAR[part].stop + 1, -1)  # the last is for a missing date
            lookup[levels] = np.arange(len(levels))
            places = lookup[_calendar(values, part)]
            columns.append(Column(run.start + np.maximum(places, 0), places >= 0))
        return columns

    def _trend(self, seconds: Array) -> Array:
        trend = (seconds - self.origin) / self.unit
        return trend.clip(*TREND_LIMITS) if self.clipped else trend

    @property
    def parts(self) -> dict[str, list[int]]:
        """The levels of each part of the calendar that has any."""
        return {part: getattr(self, part) for part in CALENDAR if getattr(self, part)}

    @property
    def _number(self) -> Number:
        return Number(self.name, self.mean, self.indicator)

    @property
    def width(self) -> int:
        return 1 + self.indicator + sum(map(len, self.parts.values()))

    def feature_names(self) -> list[str]:
        levels = [f"{self.name}:{part}={k}" for part, own in self.parts.items() for k in own]
        return self._number.feature_names() + levels

    @property
    def n_entries(self) -> int:
        return 1 + self.indicator + len(self.parts)

    @property
    def reference_features(self) -> list[int]:
        runs = zip(self.parts, self.model_columns(0, self.width)[1:], strict=True)
        return [run.start + self.commonest.get(part, 0) for part, run in runs]

    def model_columns(self, start: int, stop: int) -> list[InputColumn]:
        columns = self._number.model_columns(start, start + 1 + self.indicator)
        for part, levels in self.parts.items():
            name, first, width = f"{self.name}:{part}", columns[-1].stop, len(levels)
            columns.append(InputColumn(name, first, first + width, self.name, None, width))
        return columns

    def legend(self, column: InputColumn, divide: float | None) -> Legend:
        return self._number.legend(column, None)._replace(decode=self._decode)

    def _decode(self, trends: Array) -> Array:
        return (trends * self.unit + self.origin).round().astype(np.int64).astype("datetime64[s]")

    @classmethod
    def describe_fields(cls, fields: Mapping[str, Any]) -> str:
        return ", ".join(["trend", *filter(fields.get, CALENDAR)])

    def describe_unseen(self, unseen: Unseen) -> str | None:
        return unseen.describe_filled(self.name, "date", "its mean")

    def is_consistent(self) -> bool:
        valid = math.isfinite(self.origin + self.unit + self.mean) and self.unit > 0
        for part, levels in self.parts.items():
            valid &= levels == sorted({*levels} & {*CALENDAR[part]})
            valid &= 0 <= self.commonest.get(part, 0) < len(levels)
        return valid and self.order in (None, *ORDERS)


def instants(batch: Batch, name: str, missing: Sequence[str], order: str | None) -> Array:
    """float64, with NaN for what is missing. Other text is an error."""
    if is_dated(batch.columns[name].type):
        return seconds_of(batch.columns[name])
    texts = batch.trimmed(name, missing)
    seconds = parsed(texts, order)
    bad = np.isnan(seconds) & texts.is_valid().to_numpy(zero_copy_only=False)
    if bad.any():
        text = texts[int(np.argmax(bad))].as_py()
        remedy = with_option_names("If the column holds no dates, use --categorical or --drop.")
        raise batch.error(name, bad, f"{shown(text)} {_fault_of(text, order)}. {remedy}")
    return seconds


def instants_by_order(
    batch: Batch, name: str, missing: Sequence[str], given: str | None
) -> dict[str | None, Array]:
    """The `instants` in each order that fits all rows, or under None if none needs an order."""
    if given:
        return {given: instants(batch, name, missing, given)}
    with contextlib.suppress(RowError):
        return {None: instants(batch, name, missing, None)}
    found: dict[str | None, Array] = {}
    errors = []
    for order in ORDERS:
        try:
            found[order] = instants(batch, name, missing, order)
        except RowError as error:
            errors.append(error)
    if not found:
        raise max(errors, key=lambda error: np.argmax(error.rows))  # the one that held longer
    return found


def read_times(
    batch: Batch, name: str, time_type: str | None, missing: Sequence[str], order: str | None
) -> Array:
    """The column that splits obey, which holds numbers or dates."""
    if time_type == Number.role:
        return read_numbers(batch, name, missing)
    return instants(batch, name, missing, order)


def order_of_times(head: Batch, name: str, time_type: str, missing: Sequence[str]) -> str | None:
    """The order of day and month, if the first rows show it. Encoding holds all rows to it."""
    if time_type == Number.role:
        return None
    try:
        first, *others = instants_by_order(head, name, missing, None)
    except RowError:
        return None
    return None if others else first


def _fault_of(text: str, order: str | None) -> str:
    texts, example = pa.array([text]), "as in 2021-04-03 or 2021-04-03 14:30:00+02:00"
    fitting = [own for own in ORDERS if np.isfinite(parsed(texts, own)[0])]
    if fitting and order:
        return f"is not in the order {order!r} of the other dates. Write all year first, {example}"
    if fitting:
        option = with_option_names("--date-order")
        return f"needs an order that says which is the day. Pass {option} 'dmy' or 'mdy'"
    if are_dates(texts)[0]:
        return f"has an uncertain century, time or zone. Write it in full, {example}"
    if text.isdecimal():
        return (
            "is not a date but a number, in an unknown unit. Convert the column to dates, as "
            "pandas.to_datetime(column, unit='s') does for seconds since 1970"
        )
    option = with_option_names("--missing")
    return f"is not a date. Write it {example}, or name it with {option} if it means no value"


def are_dates(texts: pa.Array) -> Array:
    """Whether each text begins with a real day, in either order and with a year of any length."""
    found = np.array(pc.match_substring_regex(texts, r"\d\D+\d\d|\d{4}\D+\d"))  # quick to compile
    if found.any():
        found = np.array(pc.match_substring_regex(texts, _ANY_SPELLING))
    if not found.any():
        return found
    found &= ~np.asarray(pc.match_substring_regex(texts, _VERSION))
    candidates, is_real = texts.filter(found), np.zeros(found.sum(), bool)
    for order in ORDERS:
        days = pc.replace_substring_regex(_year_first(candidates, order), r"^(\d\d-)", r"20\1")
        days = pc.replace_substring_regex(days, r"^(\d+-\w+-\d+)[t ,:]+\d\d?(:.*|z)?$", r"\1")
        is_real |= np.isfinite(parsed(days))
        if is_real.all():
            break
    found[found] = is_real
    return found


def _calendar(seconds: Array, part: str) -> Array:
    """The month, weekday or hour of each instant, and -1 where it is missing."""
    absent = np.isnan(seconds)
    whole = np.floor(np.where(absent, 0, seconds)).astype(np.int64)
    if part == "month":
        values = pc.month(pa.array(whole, pa.timestamp("s"))).to_numpy()
    elif part == "weekday":
        values = (whole // DAY + 3) % 7  # 1970 began on a Thursday
    else:
        values = whole // 3600 % 24
    return np.where(absent, -1, values)


def parsed(texts: pa.Array, order: str | None = None) -> Array:
    """The seconds of each date, and NaN for other texts. 03/04/2021 needs an `order`."""
    first = pc.drop_null(texts)[:1].to_pylist()
    if first and re.match(_ISO, first[0]):
        zone = "UTC" if re.search(_ZONED, first[0]) else None
        with contextlib.suppress(pa.ArrowInvalid):  # far faster, if all are spelled alike
            return seconds_of(texts.cast(pa.timestamp("us", zone)))
    distinct = texts.dictionary_encode(null_encoding="encode")
    found = pc.extract_regex(_year_first(distinct.dictionary, order), _YEAR_FIRST)
    seconds: Array = _add_up_fields(found)[distinct.indices.to_numpy()]
    return seconds


def _year_first(texts: pa.Array, order: str | None) -> pa.Array:
    """In lower case, with each date as year-month-day. The time stays as it is."""
    texts = pc.ascii_lower(texts)
    if not pc.match_substring_regex(texts, f"^{_ISO}").false_count:
        return texts
    ordered = {_NUMBERED: r"\3-\2-\1\4" if order == "dmy" else r"\3-\1-\2\4"} if order else {}
    # One rewrite each, as 21-4-3 would pass for another spelling.
    rewritten = texts
    for spelling, replacement in (_SPELLINGS | ordered).items():
        matches = pc.match_substring_regex(texts, spelling)
        if matches.true_count:
            own = pc.replace_substring_regex(texts, spelling, replacement)
            rewritten = pc.if_else(matches, own, rewritten)
    return rewritten


def _add_up_fields(found: pa.StructArray) -> Array:
    """The seconds of the matches of `_YEAR_FIRST`, and NaN where there is no such day or time."""

    def text_of(field: str) -> pa.Array:
        return pc.struct_field(found, field).fill_null("")

    def number_of(field: str) -> Array:
        return np.asarray(pc.utf8_lpad(text_of(field), 1, "0").cast(pa.int64()))

    fields = "year", "month", "day", "hour", "minute", "second", "zone_hour", "zone_minute"
    year, month, day, hour, minute, second, zone_hour, zone_minute = map(number_of, fields)
    by_name = pc.index_in(text_of("month_name"), pa.array(_MONTHS)).fill_null(-1)
    month = month + np.asarray(by_name) + 1
    months = 12 * (year - 1970) + month - 1
    start, stop = (m.astype("M8[M]").astype("M8[D]").astype(np.int64) for m in (months, months + 1))
    am, pm = (np.asarray(pc.equal(text_of("half"), half)) for half in ("am", "pm"))
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= stop - start)
    valid &= (hour < np.where(am | pm, 13, 24)) & (zone_hour < 24)
    valid &= (np.maximum(minute, zone_minute) < 60) & (second <= 60)  # a leap second
    hour = np.where(am | pm, hour % 12 + 12 * pm, hour)
    offset = np.where(pc.equal(text_of("sign"), "-"), -60, 60) * (60 * zone_hour + zone_minute)
    whole = DAY * (start + day - 1) + 3600 * hour + 60 * minute + second - offset
    nanoseconds = pc.utf8_rpad(pc.utf8_slice_codeunits(text_of("fraction"), 0, 9), 9, "0")
    return np.where(valid, whole + np.asarray(nanoseconds.cast(pa.int64())) / 10**9, np.nan)
