"""The pass that a recipe is learnt from. Batching does not change its result."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from stream_clf.data.labels.classes import MAX_CLASSES
from stream_clf.data.labels.spelling import LabelParser
from stream_clf.engine.plan import merge
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import Batch
from stream_clf.features.encoding.canonical import make_canonical
from stream_clf.features.encoding.inputs import Input, Number
from stream_clf.features.encoding.kinds.base import ColumnProfile
from stream_clf.features.encoding.learning.counts import StringCounter
from stream_clf.features.encoding.learning.label_column import profile_labels
from stream_clf.flags import with_option_names


@dataclass
class Profile:
    """What some rows hold, by column."""

    n_rows: int = 0
    columns: dict[str, ColumnProfile] = field(default_factory=dict)


@dataclass(frozen=True)
class Profiler:
    """Profiles the columns of the `drafts`, and the label.

    `capacities` bound the strings that are counted in each column, and `only` limits a column to
    given strings. `canonical` is as in `Recipe`.
    """

    drafts: Mapping[str, Input]
    capacities: Mapping[str, int]
    label: str | None
    spelling: LabelParser
    canonical: Collection[str]
    only: Mapping[str, pa.Array] = field(default_factory=dict)

    @property
    def roles(self) -> dict[str, str]:
        return {name: draft.role for name, draft in self.drafts.items()}

    @property
    def numbers(self) -> dict[str, Number]:
        """The columns that a parser may read as numbers."""
        return {number.name: number for number in Number.among(self.drafts.values())}

    def __call__(self, batches: Iterable[Batch]) -> Profile:
        """The profile of one task's batches."""
        profile, counters = self._gather(map(self._profile_batch, batches))
        for name, counter in counters.items():
            profile.columns[name] = profile.columns[name]._replace(parts=counter.partial())
        return profile

    def combine(self, profiles: Iterable[Profile]) -> Profile:
        """The whole, with each column's counts in one part."""
        profile, counters = self._gather(profiles)
        for name, counter in counters.items():
            profile.columns[name] = profile.columns[name]._replace(parts=[counter.result()])
        return profile

    def _profile_batch(self, batch: Batch) -> Profile:
        batch, missing = make_canonical(batch, self.canonical), self.spelling.missing
        columns = {name: draft.profile(batch, missing) for name, draft in self.drafts.items()}
        if self.label is not None:
            columns[self.label] = profile_labels(batch, self.label, self.spelling)
        return Profile(batch.n_rows, columns)

    def _gather(self, profiles: Iterable[Profile]) -> tuple[Profile, dict[str, StringCounter]]:
        counters = {
            name: StringCounter(self.capacities[name], self.only.get(name))
            for name in self.drafts
            if self.capacities[name]
        }
        if self.label is not None:
            counters[self.label] = StringCounter(MAX_CLASSES)
        whole = Profile(0, dict.fromkeys([*self.drafts, *counters], ColumnProfile()))
        for profile in profiles:
            whole.n_rows += profile.n_rows
            for name, (summary, parts) in profile.columns.items():
                earlier = whole.columns[name].summary
                if summary is not None:
                    merged = summary if earlier is None else merge(earlier, summary)
                    whole.columns[name] = ColumnProfile(merged)
                for counts in parts:
                    counters[name].add(counts)
            if self.label is not None and counters[self.label].partial()[0].truncated:
                raise DataError(
                    f"Column {self.label!r} has more than {MAX_CLASSES:,} distinct labels. Is it "
                    "an id or a measurement? Choose the column that holds the classes "
                    f"({with_option_names('--label')})."
                )
        return whole, counters
