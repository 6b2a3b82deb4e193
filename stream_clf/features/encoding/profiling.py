"""The passes that learn a recipe's inputs. The first rows suggest each role, and all confirm it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa

from stream_clf.data.labels.classes import MAX_CLASSES, LabelParser, listed, too_many_classes
from stream_clf.engine.plan import merge
from stream_clf.features.encoding.batch import Batch, make_canonical
from stream_clf.features.encoding.counts import Counts, StringCounter
from stream_clf.features.encoding.inputs import KINDS, Input, Number
from stream_clf.features.encoding.kinds.base import ColumnProfile, Learning
from stream_clf.features.encoding.kinds.category import CellTypes
from stream_clf.features.encoding.kinds.number import parse_plain_columns
from stream_clf.features.encoding.labels import profile_labels
from stream_clf.wording import abridged

_MOST_REVISIONS = 2  # a column in doubt is counted as a category, and its levels then decide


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
    def numbers(self) -> list[Number]:
        """The columns that a parser may read as numbers."""
        return Number.among(self.drafts.values())

    def __call__(self, batches: Iterable[Batch]) -> Profile:
        """The profile of one task's batches."""
        return self._gather(map(self._profile_batch, batches), StringCounter.partial)

    def combine(self, profiles: Iterable[Profile]) -> Profile:
        """The whole, with each column's counts in one part."""
        return self._gather(profiles, lambda counter: [counter.result()])

    def _profile_batch(self, batch: Batch) -> Profile:
        batch, missing = make_canonical(batch, self.canonical), self.spelling.missing
        columns = {name: draft.profile(batch, missing) for name, draft in self.drafts.items()}
        if self.label is not None:
            columns[self.label] = profile_labels(batch, self.label, self.spelling)
        return Profile(batch.n_rows, columns)

    def _gather(
        self, profiles: Iterable[Profile], parts_of: Callable[[StringCounter], list[Counts]]
    ) -> Profile:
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
                raise too_many_classes(f"Column {self.label!r} has")
        for name, counter in counters.items():
            whole.columns[name] = ColumnProfile(whole.columns[name].summary, parts_of(counter))
        return whole


@dataclass(frozen=True)
class Survey:
    """Profiles a table. `run` takes a profiler over all its rows."""

    run: Callable[[Profiler], Profile]
    learning: Learning
    spelling: LabelParser
    canonical: Collection[str]

    def settle_roles(
        self, declared: Mapping[str, str | None], label: str | None
    ) -> tuple[list[Input], dict[str, ColumnProfile]]:
        """A draft of each input in its declared or inferred role, and the profile of each column.

        One pass is enough, unless later rows show a column to be something else, or a column has
        too many distinct strings to count.
        """
        learning = self.learning
        learning.head = parse_plain_columns(learning.head, declared, learning.missing)
        roles = {name: role or _suggest_role(name, learning) for name, role in declared.items()}
        first_drafts = _draft_inputs(roles, learning.head.columns, learning)
        first_profiles = self._profile(first_drafts, label)
        drafts, profiles = dict(first_drafts), dict(first_profiles)
        inferred = [name for name, role in declared.items() if role is None]
        for _ in range(_MOST_REVISIONS):
            roles = {name: drafts[name].revise_role(profiles[name], learning) for name in inferred}
            roles = {name: role for name, role in roles.items() if role != drafts[name].role}
            samples = {name: profiles[name].counts.values for name in roles if profiles[name].parts}
            revised = _draft_inputs(roles, samples, learning)
            new = {name: draft for name, draft in revised.items() if draft != first_drafts[name]}
            drafts |= revised
            profiles |= {name: first_profiles[name] for name in revised} | self._profile(new, None)
        return [drafts[name] for name in declared], profiles

    def _profile(self, drafts: Mapping[str, Input], label: str | None) -> dict[str, ColumnProfile]:
        learning, profiles = self.learning, dict.fromkeys(drafts, ColumnProfile())
        drafts = {name: draft for name, draft in drafts.items() if draft.needs_profile(learning)}
        if not drafts and label is None:
            return profiles
        capacities = {name: draft.most_strings(learning) for name, draft in drafts.items()}
        profiler = Profiler(drafts, capacities, label, self.spelling, self.canonical)
        profiles |= self.run(profiler).columns
        only = {
            name: profiles[name].counts.values
            for name in drafts
            if capacities[name] and profiles[name].counts.truncated
        }
        if only and not learning.hashed:
            recount = {name: drafts[name] for name in only}
            profiles |= self.run(replace(profiler, drafts=recount, label=None, only=only)).columns
        return profiles


def finish_inputs(
    drafts: list[Input], profiles: Mapping[str, ColumnProfile], learning: Learning
) -> list[Input]:
    """The inputs that are not left out. Their notes and warnings go to `learning`."""
    finished = [draft.from_profile(profiles[draft.name], learning) for draft in drafts]
    inputs = [column for column in finished if column is not None]
    learning.notes[:] = abridged(learning.notes, "And notes on {:,} more columns.")
    for heading in {column.heading for column in inputs} - {None}:
        names = [column.name for column in inputs if column.heading == heading]
        learning.notes.insert(0, f"{heading}: {listed(names, 30)}.")
    return inputs


def _suggest_role(name: str, learning: Learning) -> str:
    head = learning.head
    for role, kind in KINDS.items():
        if kind.takes(head.columns[name].type):
            return role
    counter = StringCounter(head.n_rows + 1)
    counter.add(Counts.of(*head.levels(name, learning.missing)))
    levels = counter.result()
    return CellTypes.of(levels).role(levels)


def _draft_inputs(
    roles: Mapping[str, str], samples: Mapping[str, pa.Array], learning: Learning
) -> dict[str, Input]:
    """Each kind drafts all its columns together, as they may share a way of writing."""
    drafts: dict[str, Input] = {}
    for role in dict.fromkeys(roles.values()):
        own = {name: samples.get(name, pa.nulls(0)) for name in roles if roles[name] == role}
        drafts |= {draft.name: draft for draft in KINDS[role].draft(own, learning)}
    return {name: drafts[name] for name in roles}
