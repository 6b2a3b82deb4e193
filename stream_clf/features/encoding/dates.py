"""Dates as seconds since 1970 in UTC, and one form for each type of time.

A time without a zone is taken as UTC. A duration is a number of seconds. A time of day, and an
instant that serves as a level, a group or a label, is its shortest text in ISO 8601, as a CSV file
would have it. A period is its first instant.
"""

import contextlib
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.errors import RowError
from stream_clf.features.encoding.batch import STRING, Batch
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.wording import shown

DAY = 86_400
ORDERS = "dmy", "mdy"  # of the numbers in 03/04/2021
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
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


def is_dated(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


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


def calendar(seconds: Array, part: str) -> Array:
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
    month = (
        month + np.asarray(pc.index_in(text_of("month_name"), pa.array(_MONTHS)).fill_null(-1)) + 1
    )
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
    changed = {
        name: _canonical_form(batch.columns[name]) for name in names if name in batch.columns
    }
    return replace(batch, columns={**batch.columns, **changed}) if changed else batch


def canonical_columns(head: Batch, as_levels: Collection[str]) -> list[str]:
    """The columns that need it. Instants that are not read `as_levels` become seconds anyway."""
    return [
        name
        for name, cells in head.columns.items()
        if _is_time(cells.type) and (name in as_levels or not is_dated(cells.type))
    ]


def _is_time(arrow_type: pa.DataType) -> bool:
    return _is_period(arrow_type) or bool(pa.types.is_temporal(arrow_type))


def _is_period(arrow_type: pa.DataType) -> bool:
    return getattr(arrow_type, "extension_name", None) == "pandas.period"


def _canonical_form(cells: pa.Array) -> pa.Array:
    if _is_period(cells.type):
        cells = pa.array(cells.to_pandas().dt.to_timestamp())
    if pa.types.is_duration(cells.type):
        return pa.array(seconds_of(cells), from_pandas=True)
    if pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.timestamp(cells.type.unit))
    elif not pa.types.is_time(cells.type):
        return cells
    distinct = cells.dictionary_encode()
    texts = pc.replace_substring_regex(distinct.dictionary.cast(STRING), r"(\.\d*?)0+$", r"\1")
    return pc.replace_substring_regex(texts, r"( 00:00:00\.?|\.)$", "").take(distinct.indices)
