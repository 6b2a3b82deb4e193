"""The passes that learn a recipe's inputs. The first rows suggest each role, and all confirm it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

from stream_clf.data.labels.classes import listed
from stream_clf.data.labels.spelling import LabelParser
from stream_clf.features.encoding.inputs import KINDS, Input
from stream_clf.features.encoding.kinds.base import ColumnProfile, Learning
from stream_clf.features.encoding.learning.counts import Counts, StringCounter
from stream_clf.features.encoding.learning.profile import Profile, Profiler
from stream_clf.features.encoding.learning.roles import CellTypes
from stream_clf.wording import abridged

_MOST_REVISIONS = 2  # a column in doubt is counted as a category, and its levels then decide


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
        learning, cells = self.learning, self.learning.head.columns
        roles = {name: role or _suggest_role(name, learning) for name, role in declared.items()}
        first_drafts = _draft_inputs(roles, cells, learning)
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
