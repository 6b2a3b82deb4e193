"""Dates and times as seconds since 1970 in UTC. A time without a zone is taken as UTC."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.features.encoding.batch import Batch
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.wording import shown

DAY = 86_400
ISO_DATE = (
    r"^(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)"
    r"(?:[T ](?P<hour>\d\d)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    r" ?(?P<zone>Z|UTC|(?P<sign>[+-])(?P<zone_hour>\d\d)(?::?(?P<zone_minute>\d\d))?)?)?$"
)
_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)\.?"
)
_DAY = r"\d\d?(st|nd|rd|th)?\.?"
# Meant as dates, though not in ISO 8601: 03/04/2021, 3.4.2021 9:30, 3 Apr 2021 and April 3, 2021.
STYLED_DATE = (
    r"(?i)^((mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
    r"(\d\d?[-/]\d\d?[-/](\d\d|\d{4})|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d|\d{4}[/.]\d\d?[/.]\d\d?"
    rf"|({_DAY}[-/ ]?{_MONTH}[-/, ]*|{_MONTH}[-/ ]+{_DAY}[-/, ]+)(\d\d|\d{{4}})"
    rf"|\d{{4}}[-/ ]{_MONTH}[-/ ]{_DAY})"
    r"([T ,:]+\d\d?:\d\d.*)?$"
)
ISO_REMEDY = "Write dates year first, as in 2021-04-03 or 2021-04-03 14:30:00"
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def is_dated(kind: Any) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def instants(batch: Batch, name: str, missing: Sequence[str], feature: bool = True) -> Array:
    """float64, with NaN for what is missing. Other text is an error."""
    if is_dated(batch.columns[name].type):
        return seconds_of(batch.columns[name])
    texts = batch.trimmed(name, missing)
    seconds = parsed(texts)
    if (bad := np.isnan(seconds) & texts.is_valid().to_numpy(zero_copy_only=False)).any():
        text = texts[int(np.argmax(bad))].as_py()
        if re.match(STYLED_DATE, text):
            fault = f"is not in ISO 8601, so it is not certain which is the day. {ISO_REMEDY}"
        elif text.isdecimal():
            fault = (
                "is not a date but a number, in an unknown unit. Convert the column to "
                "dates, as pandas.to_datetime(column, unit='s') does for seconds since 1970"
            )
        else:
            fault = (
                f"is not a date. {ISO_REMEDY}, or name it with {with_option_names('--missing')} if "
                "it means no value"
            )
        if feature:
            fault += with_option_names(
                ". If the column holds no dates, train with --categorical or --drop for it"
            )
        raise batch.error(name, bad, f"{shown(text)} {fault}.")
    return seconds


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


def parsed(texts: Any) -> Array:
    """The seconds of ISO 8601 texts, and NaN for all others."""
    first = pc.drop_null(texts)[:1].to_pylist()
    if first and (match := re.match(ISO_DATE, first[0])):
        with contextlib.suppress(pa.ArrowInvalid):  # far faster, if all are spelled alike
            return seconds_of(texts.cast(pa.timestamp("us", "UTC" if match["zone"] else None)))
    found = pc.extract_regex(texts, ISO_DATE)

    def digits(field: str, width: int = 4, pad: Any = pc.utf8_lpad) -> Any:
        text = pc.utf8_slice_codeunits(pc.struct_field(found, field).fill_null(""), 0, width)
        return pad(text, width, "0").cast(pa.int64()).to_numpy()

    fields = "year", "month", "day", "hour", "minute", "second", "zone_hour", "zone_minute"
    year, month, day, hour, minute, second, zone_hour, zone_minute = map(digits, fields)
    months = 12 * (year - 1970) + month - 1
    start, stop = (m.astype("M8[M]").astype("M8[D]").astype(np.int64) for m in (months, months + 1))
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= stop - start)
    valid &= (np.maximum(hour, zone_hour) < 24) & (np.maximum(minute, zone_minute) < 60)
    valid &= second <= 60  # a leap second
    west = pc.equal(pc.struct_field(found, "sign"), "-").fill_null(False)
    offset = np.where(west, -60, 60) * (60 * zone_hour + zone_minute)
    whole = DAY * (start + day - 1) + 3600 * hour + 60 * minute + second - offset
    return np.where(valid, whole + digits("fraction", 9, pc.utf8_rpad) / 10**9, np.nan)


def seconds_of(cells: Any) -> Array:
    """Of instants or durations. The fraction is divided apart, so that every unit rounds alike."""
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    per_second = _PER_SECOND[cells.type.unit]
    whole, rest = np.divmod(cells.cast(pa.int64()).fill_null(0).to_numpy(), per_second)
    absent = cells.is_null().to_numpy(zero_copy_only=False)
    return np.where(absent, np.nan, whole + rest / per_second)
