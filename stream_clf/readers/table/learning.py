"""The recipe of a training table. Its first rows suggest each role, and all rows confirm it."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import pyarrow as pa

from stream_clf.data.labels.classes import (
    MAX_CLASSES,
    LabelParser,
    combined_map,
    label_type,
    listed,
    too_many_classes,
    whole_number,
)
from stream_clf.engine.plan import merge
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import (
    Batch,
    canonical_columns,
    is_dated,
    is_list,
    make_canonical,
)
from stream_clf.features.encoding.kinds.base import ColumnProfile, Input, Learning
from stream_clf.features.encoding.kinds.category import CellTypes
from stream_clf.features.encoding.kinds.date import order_of_times
from stream_clf.features.encoding.kinds.number import parse_plain_columns
from stream_clf.features.encoding.labels import learn_classes, profile_labels, refuse_label_lists
from stream_clf.features.encoding.recipe import KINDS, Recipe, sources_of
from stream_clf.features.encoding.vocabulary import Counts, StringCounter
from stream_clf.flags import with_option_names
from stream_clf.readers.base import Reader
from stream_clf.readers.options import Column, ReadOptions, flag
from stream_clf.readers.table import planning
from stream_clf.readers.table.base import Request, Table
from stream_clf.readers.table.planning import ROLES, SPLIT_BY, ColumnFinder, missing_markers
from stream_clf.wording import abridged

MAX_LEVELS, MAX_WORDS = 1000, 1_000_000  # unless the options say otherwise
_MOST_REVISIONS = 2  # a column in doubt is counted as a category, and its levels then decide


@dataclass
class Profile:
    """What some rows hold, by column."""

    n_rows: int = 0
    columns: dict[str, ColumnProfile] = field(default_factory=dict)


@dataclass(frozen=True)
class Profiler:
    """Profiles the columns of the `drafts`, and the label. It travels to the workers.

    `capacities` bound the strings that are counted in each column that has any, and `only` limits
    a column to given strings. `canonical` is as in `Recipe`.
    """

    spelling: LabelParser
    canonical: Collection[str]
    drafts: Mapping[str, Input] = field(default_factory=dict)
    label: str | None = None
    capacities: Mapping[str, int] = field(default_factory=dict)
    only: Mapping[str, pa.Array] = field(default_factory=dict)

    def __call__(self, batches: Iterable[Batch]) -> Profile:
        """The profile of one task's batches."""
        return self.combine(map(self._profile_batch, batches), is_whole=False)

    def _profile_batch(self, batch: Batch) -> Profile:
        batch, missing = make_canonical(batch, self.canonical), self.spelling.missing
        columns = {name: draft.profile(batch, missing) for name, draft in self.drafts.items()}
        if self.label is not None:
            columns[self.label] = profile_labels(batch, self.label, self.spelling)
        return Profile(batch.n_rows, columns)

    def combine(self, profiles: Iterable[Profile], is_whole: bool = True) -> Profile:
        """Of the whole table, each column's counts are in one part."""
        counters = {
            name: StringCounter(capacity, self.only.get(name))
            for name, capacity in self.capacities.items()
        }
        n_rows, summaries = 0, dict.fromkeys([*self.drafts, *counters])
        for profile in profiles:
            n_rows += profile.n_rows
            for name, (summary, parts) in profile.columns.items():
                earlier = summaries[name]
                if summary is not None:
                    summaries[name] = summary if earlier is None else merge(earlier, summary)
                for counts in parts:
                    counters[name].add(counts)
            if self.label is not None and counters[self.label].parts[0].truncated:
                raise too_many_classes(f"Column {self.label!r} has")
        counted = {name: [c.result()] if is_whole else c.parts for name, c in counters.items()}
        columns = {name: ColumnProfile(s, counted.get(name, ())) for name, s in summaries.items()}
        return Profile(n_rows, columns)


# Takes the positions of the columns in each table, the crosses, the label and what to profile.
ProfilePass: TypeAlias = Callable[
    [Sequence[dict[str, int]], dict[str, list[str]], str | None, Profiler], Profile
]


@dataclass
class _Survey:
    """Learns inputs. `run` takes a profiler over all rows, and `profiler` has no columns yet."""

    run: Callable[[Profiler], Profile]
    profiler: Profiler
    learning: Learning
    profiles: dict[str, ColumnProfile] = field(default_factory=dict)

    def settle_roles(self, declared: Mapping[str, str | None], label: str | None) -> list[Input]:
        """A draft of each input in its declared or inferred role. It fills in the `profiles`.

        One pass is enough, unless later rows show a column to be something else, or a column has
        too many distinct strings to count.
        """
        learning, profiles = self.learning, self.profiles
        roles = {name: role or self._suggest_role(name) for name, role in declared.items()}
        first_drafts = self._draft_inputs(roles, learning.head.columns)
        first_profiles = self._profile(first_drafts, label)
        drafts = dict(first_drafts)
        profiles |= first_profiles
        inferred = [name for name, role in declared.items() if role is None]
        for _ in range(_MOST_REVISIONS):
            roles = {name: drafts[name].revise_role(profiles[name], learning) for name in inferred}
            roles = {name: role for name, role in roles.items() if role != drafts[name].role}
            samples = {name: profiles[name].counts.values for name in roles if profiles[name].parts}
            revised = self._draft_inputs(roles, samples)
            new = {name: draft for name, draft in revised.items() if draft != first_drafts[name]}
            drafts |= revised
            profiles |= {name: first_profiles[name] for name in revised} | self._profile(new, None)
        return [drafts[name] for name in declared]

    def finish_inputs(self, drafts: list[Input]) -> list[Input]:
        """The inputs that are not left out. Their notes and warnings go to `learning`."""
        learning = self.learning
        finished = [draft.from_profile(self.profiles[draft.name], learning) for draft in drafts]
        inputs = [column for column in finished if column is not None]
        learning.notes = abridged(learning.notes, "And notes on {:,} more columns.")
        for heading in {column.heading for column in inputs} - {None}:
            names = [column.name for column in inputs if column.heading == heading]
            learning.notes.insert(0, f"{heading}: {listed(names, 30)}.")
        return inputs

    def _suggest_role(self, name: str) -> str:
        head = self.learning.head
        for role, kind in KINDS.items():
            if kind.takes(head.columns[name].type):
                return role
        levels = Counts.of(*head.levels(name, self.learning.missing)).distinct()
        return CellTypes.of(levels).role(levels)

    def _draft_inputs(
        self, roles: Mapping[str, str], samples: Mapping[str, pa.Array]
    ) -> dict[str, Input]:
        """Each kind drafts all its columns together, as they may share a way of writing."""
        drafts: dict[str, Input] = {}
        for role in dict.fromkeys(roles.values()):
            own = {name: samples.get(name, pa.nulls(0)) for name in roles if roles[name] == role}
            drafts |= {draft.name: draft for draft in KINDS[role].draft(own, self.learning)}
        return {name: drafts[name] for name in roles}

    def _profile(self, drafts: Mapping[str, Input], label: str | None) -> dict[str, ColumnProfile]:
        learning, profiles = self.learning, dict.fromkeys(drafts, ColumnProfile())
        drafts = {name: draft for name, draft in drafts.items() if draft.needs_profile(learning)}
        if not drafts and label is None:
            return profiles
        most = {name: own.most_strings(learning) for name, own in drafts.items() if own.has_strings}
        capacities = most if label is None else most | {label: MAX_CLASSES}
        profiler = replace(self.profiler, drafts=drafts, label=label, capacities=capacities)
        profiles |= self.run(profiler).columns
        cut = [name for name in most if profiles[name].counts.truncated]
        if cut and not learning.hashed:
            recount = replace(
                self.profiler,
                drafts={name: drafts[name] for name in cut},
                capacities={name: most[name] for name in cut},
                only={name: profiles[name].counts.values for name in cut},
            )
            profiles |= self.run(recount).columns
        return profiles


def learnt_recipe(reader: Reader, tables: Sequence[Table], profile: ProfilePass) -> Recipe:
    """The messages go to the `reader`. Of a stream, the tables are only the first rows."""
    first, stream = tables[0], reader.stream
    options, finder = reader.options, ColumnFinder(first, reader.options)
    ignores_index = first.has_index and 0 not in finder.found(*finder.named)
    roles, label, weight = _declared_roles(finder, ignores_index)
    missing, label_map = missing_markers(options, None), combined_map({}, options.label_map)
    columns = list(first.names)
    if ignores_index:
        reader.warnings.append(
            f"The first column of {first.origin} has no name, like a saved index, and is left "
            + with_option_names("out. Name column 1 with --drop, --numeric or --categorical.")
        )
    trailing = columns[len(columns) - first.n_trailing :]
    if any(len(table.names) < len(columns) for table in tables):  # only some end in a separator
        columns = columns[: len(columns) - first.n_trailing]
    features = {name: roles[name] for name in columns if name in roles}
    crosses = _name_crosses(finder, finder.pairs)
    features |= dict.fromkeys(crosses, "category")
    needed = [*sources_of(features, crosses), *filter(None, [label])]
    splits = {option: first.names[p] for option in SPLIT_BY for p in finder.required(option)}
    needed += splits.values()
    places = [ColumnFinder(t).matched(columns, first.named, needed) for t in tables]
    head = first.head(Request(places[0], decimal=options.decimal))
    marks = {table.decimal for table in tables} - {None}
    if len(marks) == 1:  # whichever file shows it
        head = replace(head, decimal=marks.pop())
    multilabel, separator = is_multilabel(head, label, options), options.label_separator
    as_levels = [name for name, role in features.items() if role and KINDS[role].has_strings]
    as_levels += filter(None, [label, splits.get("group")])
    as_levels = sources_of(as_levels, crosses)
    crossed = as_levels if "all" in options.cross else sources_of(crosses, crosses)
    canonical = canonical_columns(head, as_levels, crossed, bool(options.hash_bits))
    head = make_canonical(head, canonical)
    learning = Learning(
        parse_plain_columns(head, features, missing),
        declared={name for name, role in features.items() if role},
        crosses=crosses,
        missing=missing,
        term_rules=planning.text_rules(options),
        min_count=options.min_count,
        max_levels=options.max_levels or MAX_LEVELS,
        max_words=options.max_words or MAX_WORDS,
        hashed=options.hash_bits is not None,
        trailing=trailing,
        grows=stream is not None and stream.grows,
        streamed=stream is not None,
        decimal=options.decimal,
        date_order=options.date_order,
        semicolons=first.delimiter == ";",
    )
    spelling = LabelParser(label_map, missing, "text", learning.streamed, multilabel, separator)
    run = functools.partial(profile, places, crosses, label)
    survey = _Survey(run, Profiler(spelling, canonical), learning)
    drafts = survey.settle_roles(features, label)
    labels: list[str] = []
    if label is not None:
        labels, label_map = learn_classes(label, survey.profiles[label], spelling, learning)
    inputs = survey.finish_inputs(drafts)
    if not inputs:
        raise DataError(
            " ".join([f"No column of {first.origin} is left to learn from.", *learning.warnings])
            + f" Note that {finder.described()}"
        )
    if "all" in options.cross:  # only now is it certain which columns are categories
        more = _pairs_of_categories(finder, inputs, crosses)
        crosses |= more
        learning.declared = [*learning.declared, *more]
        inputs += survey.finish_inputs(survey.settle_roles(dict.fromkeys(more, "category"), None))
    reader.notes += learning.notes
    reader.warnings += learning.warnings
    used = {*sources_of([column.name for column in inputs], crosses), label, weight}
    used |= {*splits.values()}
    while trailing and trailing[-1] not in used and trailing[-1] in columns:
        columns = columns[: columns.index(trailing.pop())]
    kind = None
    if label is not None:
        kind = label_type(labels, pa.types.is_boolean(head.columns[label].type))
        numbers = {whole_number(text) or 0 for text in labels} if kind == "integer" else ()
        classes = listed(sorted(numbers) or labels) or "yet to come"
        role = "lists of labels" if multilabel else "the label"
        reader.notes.append(f"Column {label!r}: {role}, with classes {classes}.")
        if options.multilabel is None and not multilabel:
            refuse_label_lists(label, labels)
    hashed = any(column.has_strings for column in inputs)
    if options.hash_bits and not hashed:
        reader.warnings.append(
            with_option_names("All the columns are numbers or dates, so --hash-bits has no effect.")
        )
    reader.warnings += ineffective_options(options, {draft.role for draft in drafts})
    recipe = Recipe(
        inputs,
        columns,
        named=first.named,
        label=label,
        label_type=kind,
        label_map=label_map,
        weight=weight,
        missing=missing,
        divide=options.divide,
        hash_bits=options.hash_bits if hashed else None,
        time=splits.get("time"),
        time_type=time_type(head, splits["time"], missing) if "time" in splits else None,
        group=splits.get("group"),
        multilabel=multilabel,
        label_separator=separator,
        canonical=[name for name in canonical if name in used],
        date_order=options.date_order,
    )
    if recipe.time and recipe.time_type and not recipe.date_order:
        order = order_of_times(head, recipe.time, recipe.time_type, missing)
        recipe = replace(recipe, date_order=order)
    if recipe.is_lone_text and not first.named:
        return replace(recipe, delimiter=first.delimiter)
    return recipe


def _declared_roles(
    finder: ColumnFinder, ignores_index: bool
) -> tuple[dict[str, str | None], str | None, str | None]:
    """The features of a training table with their roles, its label and its weight.

    A role of None is left to inference. A kept column, the time and the group are no features,
    unless they have a role too.
    """
    table, given = finder.table, dict[int, str]()
    for option in ("label", "weight", "drop", *ROLES):
        for position in finder.required(option):
            if given.setdefault(position, option) != option:
                raise _named_twice(table.names[position], given[position], option)
    for option in SPLIT_BY:
        for position in finder.found(option) & finder.found("label"):
            raise _named_twice(table.names[position], "label", option)
    kept = {*finder.required("keep", *SPLIT_BY), *([0] if ignores_index else [])}
    features: dict[str, str | None] = {}
    for position, name in enumerate(table.names):
        if given.get(position) in ROLES:
            features[name] = ROLES[given[position]]
        elif position not in given and position not in kept:
            features[name] = "category" if position in table.categories else None
    names = {option: table.names[position] for position, option in given.items()}
    return features, names.get("label"), names.get("weight")


def _named_twice(name: str, one: str, other: str) -> DataError:
    return DataError(f"Column {name!r} is named by both {flag(one)} and {flag(other)}. Choose one.")


def _name_crosses(
    finder: ColumnFinder, pairs: Sequence[tuple[Column, Column]]
) -> dict[str, list[str]]:
    """The two columns of each cross, by its name."""
    names, crosses = finder.table.names, {}
    answers = {names[position] for position in finder.required("label", "weight")}
    for pair in pairs:
        first, second = (names[finder.require(column, "cross")] for column in pair)
        if first == second or {first, second} & answers or f"{first}:{second}" in names:
            raise DataError(
                f"{flag('cross')} cannot pair {first!r} and {second!r}. Name two columns other "
                "than the label and the weight, whose joined name is not that of a third."
            )
        crosses[f"{first}:{second}"] = [first, second]
    return crosses


def _pairs_of_categories(
    finder: ColumnFinder, inputs: list[Input], named: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """The crosses of `--cross all`, without those that are `named` already."""
    names = [c.name for c in inputs if c.has_levels and c.name not in named]
    if len(names) < 2:
        raise DataError(
            f"{flag('cross')} pairs categories, and {finder.table.origin} has fewer than two. If "
            f"some of its numbers are codes, name them with {flag('categorical')}."
        )
    known = list(map(set, named.values()))
    pairs = [pair for pair in itertools.combinations(names, 2) if set(pair) not in known]
    return _name_crosses(finder, pairs)


def is_multilabel(head: Batch, label: str | None, options: ReadOptions) -> bool:
    if label is None or options.multilabel is not None:
        return label is not None and bool(options.multilabel)
    return options.label_separator is not None or is_list(head.columns[label].type)


def time_type(head: Batch, name: str, missing: Sequence[str]) -> str:
    """The type is "number" if most of the first times are numbers, and otherwise "date"."""
    if is_dated(head.columns[name].type):
        return "date"
    cells = CellTypes.of(Counts.of(*head.levels(name, missing)))
    return "number" if 2 * cells.n_numbers > cells.n_cells else "date"


def ineffective_options(options: ReadOptions, roles: set[str]) -> Iterator[str]:
    """A warning for each option that changes nothing, in a table whose columns have these roles."""
    for option in options.given():
        heeding = [role for role, kind in KINDS.items() if option in kind.options]
        if not heeding:
            continue
        if roles.isdisjoint(heeding):
            yield f"There is no {' or '.join(heeding)} column, so {flag(option)} has no effect."
        elif options.hash_bits and not option.endswith("ngrams"):
            yield f"Hashing keeps every level and term, so {flag(option)} has no effect."
