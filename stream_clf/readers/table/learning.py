"""The recipe of a training table, from its options and a pass over its rows."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from stream_clf.data.labels.classes import (
    NUMBER,
    LabelParser,
    combined_map,
    label_type,
    listed,
    whole_number,
)
from stream_clf.errors import DataError, RowError
from stream_clf.features.encoding.batch import (
    MISSING_LEVEL,
    Batch,
    canonical_columns,
    is_dated,
    is_list,
    is_numeric,
    make_canonical,
)
from stream_clf.features.encoding.inputs import KINDS, Input
from stream_clf.features.encoding.kinds.base import Learning
from stream_clf.features.encoding.kinds.date import instants_by_order
from stream_clf.features.encoding.labels import learn_classes, refuse_label_lists
from stream_clf.features.encoding.profiling import Profile, Profiler, Survey, finish_inputs
from stream_clf.features.encoding.recipe import Recipe, sources_of
from stream_clf.flags import with_option_names
from stream_clf.readers.base import Reader
from stream_clf.readers.options import Column, ReadOptions, flag
from stream_clf.readers.table import planning
from stream_clf.readers.table.base import Request, Table
from stream_clf.readers.table.planning import ROLES, SPLIT_BY, ColumnFinder, missing_markers

MAX_LEVELS, MAX_WORDS = 1000, 1_000_000  # unless the options say otherwise
_APPLIES_TO = {
    "min_count": ("category", "text"),
    "max_levels": ("category",),
    "max_words": ("text",),
    "ngrams": ("text",),
    "char_ngrams": ("text",),
}
# Takes the positions of the columns in each table, the crosses, the label and what to profile.
ProfilePass: TypeAlias = Callable[
    [Sequence[dict[str, int]], dict[str, list[str]], str | None, Profiler], Profile
]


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
    canonical = canonical_columns(head, sources_of(as_levels, crosses))
    head = make_canonical(head, canonical)
    learning = Learning(
        head,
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
    drafts, profiles = Survey(run, learning, spelling, canonical).settle_roles(features, label)
    labels: list[str] = []
    if label is not None:
        labels, label_map = learn_classes(label, profiles[label], spelling, learning)
    inputs = finish_inputs(drafts, profiles, learning)
    if not inputs:
        raise DataError(
            " ".join([f"No column of {first.origin} is left to learn from.", *learning.warnings])
            + f" Note that {finder.described()}"
        )
    if "all" in options.cross:  # only now is it certain which columns are categories
        more = _pairs_of_categories(finder, inputs, crosses)
        crosses |= more
        learning = replace(learning, declared=[*more])
        survey = Survey(
            functools.partial(profile, places, more, None), learning, spelling, canonical
        )
        drafted = survey.settle_roles(dict.fromkeys(more, "category"), None)
        inputs += finish_inputs(*drafted, learning)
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
    if recipe.time and recipe.time_type == "date" and not recipe.date_order:
        recipe = replace(recipe, date_order=order_of_times(head, recipe.time, missing))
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
    names = [c.name for c in inputs if c.role == "category" and c.name not in named]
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
    if is_dated(kind := head.columns[name].type) or is_numeric(kind):
        return "number" if is_numeric(kind) else "date"
    values, codes = head.levels(name, missing)
    n_numbers = pc.match_substring_regex(values, f"^({NUMBER}|-?\\d+,\\d+)$").take(codes).true_count
    n_present = pc.not_equal(values, MISSING_LEVEL).take(codes).true_count
    return "number" if 2 * n_numbers > n_present else "date"


def order_of_times(head: Batch, name: str, missing: Sequence[str]) -> str | None:
    """The order of day and month, if the first rows show it. Encoding holds all rows to it."""
    with contextlib.suppress(RowError):
        orders = list(instants_by_order(head, name, missing, None))
        return orders[0] if len(orders) == 1 else None
    return None


def ineffective_options(options: ReadOptions, roles: set[str]) -> Iterator[str]:
    """A warning for each option that changes nothing, in a table whose columns have these roles."""
    for option in filter(_APPLIES_TO.__contains__, options.given()):
        if roles.isdisjoint(_APPLIES_TO[option]):
            kinds = " or ".join(_APPLIES_TO[option])
            yield f"There is no {kinds} column, so {flag(option)} has no effect."
        elif options.hash_bits and not option.endswith("ngrams"):
            yield f"Hashing keeps every level and term, so {flag(option)} has no effect."
