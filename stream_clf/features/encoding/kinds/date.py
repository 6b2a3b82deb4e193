"""A column of instants, as a trend and parts of the calendar."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.data.schema import InputColumn
from stream_clf.engine.plan import merge
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import Batch
from stream_clf.features.encoding.dates import (
    DAY,
    ORDERS,
    calendar,
    instants,
    instants_by_order,
    is_dated,
)
from stream_clf.features.encoding.kinds.base import ColumnProfile, Encoding, Input, Learning, Unseen
from stream_clf.features.encoding.kinds.number import Number
from stream_clf.features.encoding.learning.counts import ExactSum
from stream_clf.features.encoding.matrix import Column
from stream_clf.flags import with_option_names
from stream_clf.kernels.rows import Array
from stream_clf.wording import counted

CALENDAR = {"month": range(1, 13), "weekday": range(7), "hour": range(24)}  # Monday is 0
TREND_LIMITS = -1.0, 2.0  # of a clipped trend: one range of the training dates to either side
_YEAR = 365.25 * DAY
_ERA = 50 * 365 * DAY  # a lone day this far from all others, like 9999-12-31, is a placeholder


class Span(NamedTuple):
    """The range and the sum of some instants, in seconds."""

    first: float
    last: float
    total: ExactSum

    def join(self, other: "Span") -> "Span":
        first, last = min(self.first, other.first), max(self.last, other.last)
        return Span(first, last, merge(self.total, other.total))


@dataclass(frozen=True)
class DateSummary:
    """The sum of some instants, their span in each era, and their counts by the calendar."""

    total: ExactSum
    spans: dict[float, Span]
    counts: dict[str, Array]

    @classmethod
    def of(cls, seconds: Array) -> "DateSummary":
        known = seconds[~np.isnan(seconds)]
        counts = {
            part: np.bincount(calendar(known, part), minlength=values.stop)
            for part, values in CALENDAR.items()
        }
        eras, spans = np.floor(known / _ERA), {}
        total = ExactSum(n_missing=len(seconds) - len(known))
        for era in pc.unique(eras).to_pylist():
            own = known[eras == era]
            spans[era] = Span(float(own.min()), float(own.max()), ExactSum.of(own))
            total = merge(total, spans[era].total)
        return cls(total, spans, counts)

    def merge(self, later: "DateSummary") -> "DateSummary":
        spans = dict(self.spans)
        for era, span in later.spans.items():
            spans[era] = spans[era].join(span) if era in spans else span
        counts = {part: own + later.counts[part] for part, own in self.counts.items()}
        return DateSummary(merge(self.total, later.total), spans, counts)

    def range_without_placeholders(self) -> tuple[float, float]:
        spans = sorted(self.spans.values())
        gaps = [math.inf, *(b.first - a.last for a, b in itertools.pairwise(spans)), math.inf]
        real = [
            span
            for span, around in zip(spans, itertools.pairwise(gaps), strict=True)
            if span.last - span.first >= DAY or min(around) <= _ERA
        ] or spans
        return real[0].first, real[-1].last


@dataclass(frozen=True)
class Readings:
    """The summary of a column in each order that fits its rows, or under None if any order does."""

    by_order: dict[str | None, DateSummary]

    def merge(self, later: "Readings") -> "Readings":
        own, theirs = self.by_order, later.by_order
        if None in own:
            own = dict.fromkeys(theirs, own[None])
        elif None in theirs:
            theirs = dict.fromkeys(own, theirs[None])
        both = {order: own[order].merge(theirs[order]) for order in own if order in theirs}
        return Readings(both or own)  # where they disagree, encoding will name the row


@dataclass(frozen=True)
class Date(Input):
    """A trend, `(seconds since 1970 - origin) / unit`, and a column for each listed level in UTC.

    `mean` stands in for a missing trend. `commonest` is a position among the levels of each part.
    The trend is `clipped` to `TREND_LIMITS` if training had placeholders. `order` is that of
    dates such as 03/04/2021, if training had any.
    """

    role = "date"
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
    def takes(cls, arrow_type: pa.DataType) -> bool:
        return is_dated(arrow_type)

    @classmethod
    def draft(cls, samples: Mapping[str, pa.Array], learning: Learning) -> list[Self]:
        """Centuries since 1900 and the whole calendar, so that a stream can resume anywhere."""
        parts: dict[str, Any] = {part: list(values) for part, values in CALENDAR.items()}
        parts["order"] = learning.date_order
        return [cls(name, -2_208_988_800.0, 100 * _YEAR, 0.0, True, **parts) for name in samples]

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
        n_missing = 0 if learning.grows else dates.total.n_missing
        if not learning.grows:
            if not dates.total.n_numbers:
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
        seen = {part: np.flatnonzero(counts) for part, counts in dates.counts.items()}
        parts: dict[str, Any] = {p: own.tolist() if len(own) > 1 else [] for p, own in seen.items()}
        commonest = {p: int(dates.counts[p][own].argmax()) for p, own in parts.items() if own}
        unit = last - first or _YEAR
        return replace(self, origin=first, unit=unit, commonest=commonest, clipped=clipped, **parts)

    def mean_trend(self, dates: DateSummary) -> float:
        if not self.clipped:
            return (dates.total.mean - self.origin) / self.unit
        totals = [span.total for span in sorted(dates.spans.values())]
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
        for part, start in self._starts.items():
            lookup = np.full(CALENDAR[part].stop + 1, -1)  # the last is for a missing date
            lookup[self.parts[part]] = np.arange(len(self.parts[part]))
            places = lookup[calendar(values, part)]
            columns.append(Column(features[start] + np.maximum(places, 0), places >= 0))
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
    def _starts(self) -> dict[str, int]:
        """The first feature of each part."""
        starts = itertools.accumulate(map(len, self.parts.values()), initial=1 + self.indicator)
        return dict(zip(self.parts, starts, strict=False))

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
        return [start + self.commonest.get(part, 0) for part, start in self._starts.items()]

    def model_columns(self, start: int, stop: int) -> list[InputColumn]:
        columns = [InputColumn(self.name, "date", start, start + 1 + self.indicator, self.name)]
        for part, levels in self.parts.items():
            first, name = columns[-1].stop, f"{self.name}:{part}"
            columns.append(InputColumn(name, "category", first, first + len(levels), self.name))
        return columns

    def decode(self, values: Array, divide: float | None) -> Array:
        return (values * self.unit + self.origin).round().astype(np.int64).astype("datetime64[s]")

    def describe_unseen(self, unseen: Unseen) -> str | None:
        if not unseen.filled[self.name]:
            return None
        return (
            f"Column {self.name!r}: {counted(unseen.filled[self.name], 'missing date')}, where the "
            "training data had none, filled with its mean."
        )

    def is_consistent(self, hashed: bool) -> bool:
        valid = math.isfinite(self.origin + self.unit + self.mean) and self.unit > 0
        for part, levels in self.parts.items():
            valid &= levels == sorted({*levels} & {*CALENDAR[part]})
            valid &= 0 <= self.commonest.get(part, 0) < len(levels)
        return valid and self.order in (None, *ORDERS)
