"""From options, tables and an earlier recipe, to what must be read from each table."""

import functools
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from stream_clf.arguments import match_names
from stream_clf.data.columns import Columns
from stream_clf.data.labels.classes import listed
from stream_clf.data.recipe import TABLE
from stream_clf.errors import DataError
from stream_clf.features.encoding.inputs import Number, Text
from stream_clf.features.encoding.recipe import MISSING, Recipe
from stream_clf.features.encoding.words import TermRules
from stream_clf.flags import with_option_names
from stream_clf.readers.base import Reader
from stream_clf.readers.options import Column, ReadOptions, flag, options_taking
from stream_clf.readers.table.base import Request, Table, folded

_ROLES = {"numeric": "number", "categorical": "category", "text": "text", "date": "date"}
_SPLIT_BY = "time", "group"
_SINGLE = options_taking("COLUMN")
_NAMING = options_taking("COLUMN", "COLUMNS", "A:B")
_UNSPACED_NGRAMS = 1, 3  # most words of Chinese and Japanese are no longer


def missing_markers(options: ReadOptions, recipe: Recipe | None) -> list[str]:
    """The user's markers add to a recipe's, and replace the usual ones."""
    if recipe is not None:
        return [*recipe.missing, *(options.missing or ())]
    return list(MISSING if options.missing is None else filter(None, options.missing))


class ColumnFinder:
    """The positions of a table's columns, from 0."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._exact = {name: position for position, name in enumerate(table.names)}

    @functools.cached_property
    def _alike(self) -> dict[str, list[int]]:
        alike: dict[str, list[int]] = {}
        for position, name in enumerate(self.table.names):
            alike.setdefault(folded(name), []).append(position)
        return alike

    def by_name(self, name: str, others: Collection[str] = ()) -> int | None:
        """An exact match, or else a match of `folded` names that is not one of the `others`."""
        if name in self._exact:
            return self._exact[name]
        found = [p for p in self._alike.get(folded(name), []) if self.table.names[p] not in others]
        if len(found) > 1:
            raise DataError(
                f"{name!r} could be any of {listed([self.table.names[p] for p in found])} in "
                f"{self.table.origin}. Spell it exactly."
            )
        return found[0] if found else None

    def find(self, column: Column) -> int | None:
        if isinstance(column, str):
            position = self.by_name(column)
            if position is not None or not re.fullmatch(r"[0-9]{1,9}", column):
                return position
        return int(column) - 1 if 1 <= int(column) <= len(self.table.names) else None

    def require(self, column: Column, option: str) -> int:
        if (position := self.find(column)) is None:
            raise DataError(f"{flag(option)} names {column!r}, and {self.described()}")
        return position

    def described(self) -> str:
        table = self.table
        names = table.names[: table.n_columns]
        if table.named:
            words = f"the columns of {table.origin} are {listed(names, 30)}."
        else:
            words = f"{table.origin} has no header, and its columns are 1 to {len(names):,}."
        if table.delimiter is None:
            return f"{words} Positions count from 1."
        return (
            f"{words} If it is misread, check {with_option_names('--delimiter')}, "
            f"{with_option_names('--header')} and {with_option_names('--skip-rows')}."
        )

    def matched(
        self,
        columns: Sequence[str],
        named: bool,
        needed: Sequence[str],
        optional: Sequence[str] = (),
        extra: Collection[int] = (),
        stated: Collection[tuple[str, int]] = (),
        spare: Sequence[str] = (),
    ) -> dict[str, int]:
        """The positions of an earlier table's `needed` columns, and of those others that are here.

        That table had these `columns`, with real names if `named`. Without names on both sides
        they match by position: with or without each `optional` one and the `extra` positions,
        without the `spare` ones only if nothing else fits, and so that the `stated` columns are
        where the user says.
        """
        table = self.table
        if named and table.named:
            others = set(columns)
            found = {name: self.by_name(name, others) for name in (*needed, *spare, *optional)}
            absent = [name for name in needed if found[name] is None]
            if absent:
                raise DataError(
                    f"The column {listed(absent)} of the training data is missing: "
                    + self.described()
                )
            return {name: position for name, position in found.items() if position is not None}
        for left_out in ((), spare):
            layout = [name for name in columns if name not in left_out]
            wanted = [name for name in (*needed, *spare) if name not in left_out]
            alignments = [
                alignment
                for alignment in self._alignments(layout, wanted, optional, extra)
                if all(alignment.get(name) == position for name, position in stated)
            ]
            if alignments:
                break
        if not alignments:
            raise DataError(
                f"{table.origin} has {table.n_columns:,} columns, and the "
                f"training data had {len(columns):,}. Without names on both sides, columns match "
                "by position: give it the same ones, with or without the label, and name others "
                f"with {with_option_names('--drop')} or {with_option_names('--keep')}."
            )
        if any(other[name] != alignments[0][name] for other in alignments[1:] for name in wanted):
            raise DataError(
                f"By position, the columns of {table.origin} match those of the training data in "
                "more than one way. If it has the label, name that with "
                f"{with_option_names('--label')}. Otherwise remove its empty or added columns."
            )
        return alignments[0]

    def _alignments(
        self,
        columns: Sequence[str],
        needed: Sequence[str],
        optional: Sequence[str],
        extra: Collection[int],
    ) -> Iterator[dict[str, int]]:
        """Each way to align the columns: with or without the optional, trailing and extra ones."""
        layouts = [columns, *([c for c in columns if c != name] for name in optional)]
        layouts.append([name for name in columns if name not in optional])
        width, lengths = len(self.table.names), set(map(len, layouts))
        for size in range(width, width - self.table.n_trailing - 1, -1):
            if size - len(extra) > len(columns) or size < min(lengths):
                continue
            for own in (range(size), [p for p in range(size) if p not in extra]):
                fits = [dict(zip(c, own, strict=True)) for c in layouts if len(c) == len(own)]
                yield from ({n: fit[n] for n in (*needed, *optional) if n in fit} for fit in fits)
                # Extra positions that fall on no feature are columns that training had too.
                if any(all(fit[name] not in extra for name in needed) for fit in fits):
                    break


def without_patterns(table: Table, options: ReadOptions) -> ReadOptions:
    """The options, with each pattern replaced by the columns that it matches.

    A pattern passes over the columns to which another option gives a part by name, such as the
    label. One that matches nothing stays, and is then treated as any unknown name.
    """
    finder, names = ColumnFinder(table), table.names[: table.n_columns]

    def expand(column: Column, taken: Collection[int | None] = ()) -> Sequence[Column]:
        if finder.find(column) is not None:
            return [column]
        free = [name for position, name in enumerate(names) if position not in taken]
        return match_names(str(column), free) or [column]

    def named_by(*some: str) -> set[int | None]:
        return {finder.find(column) for option in some for column in _named_by(options, option)}

    def change(option: str, value: object) -> ReadOptions:
        changes: dict[str, Any] = {option: value}
        return replace(options, **changes)

    for option in filter(options.given().__contains__, _SINGLE):
        first, *others = expand(pattern := getattr(options, option))
        if others:
            raise DataError(
                f"{flag(option)} takes one column, and {pattern!r} matches "
                f"{listed([first, *others])} in {table.origin}. Name one of them."
            )
        options = change(option, first)
    parts = named_by(*_SINGLE, "drop", *_ROLES)
    for option in filter(options.given().__contains__, options_taking("COLUMNS")):
        taken = () if option == "keep" else parts
        found = (name for column in getattr(options, option) for name in expand(column, taken))
        options = change(option, list(found))
    taken, crosses = named_by(*_SINGLE, "drop"), ["all"] if "all" in options.cross else []
    for pair in options.pairs:
        pairs = itertools.product(expand(pair[0], taken), expand(pair[1], taken))
        crosses += _distinct_pairs(pairs) or [pair]
    return change("cross", crosses) if crosses else options


def _distinct_pairs(pairs: Iterable[tuple[Column, Column]]) -> list[Any]:
    """Without a column's pair with itself, and without those that came in the other order."""
    found: dict[frozenset[Column], tuple[Column, Column]] = {}
    for pair in pairs:
        found.setdefault(frozenset(pair), pair)
    return [pair for columns, pair in found.items() if len(columns) == 2]


def declared_roles(
    table: Table, options: ReadOptions
) -> tuple[dict[str, str | None], str | None, str | None]:
    """The features of a training table with their roles, its label and its weight.

    A role of None is left to inference. A kept column, the time and the group are no features,
    unless they have a role too.
    """
    finder, given = ColumnFinder(table), dict[int, str]()
    for option in ("label", "weight", "drop", *_ROLES):
        for position in _positions(finder, options, option):
            if given.setdefault(position, option) != option:
                raise DataError(
                    f"Column {table.names[position]!r} is named by both {flag(given[position])} "
                    f"and {flag(option)}. Choose one."
                )
    kept = [p for option in ("keep", *_SPLIT_BY) for p in _positions(finder, options, option)]
    if ignores_index(table, options):
        kept.append(0)
    features: dict[str, str | None] = {}
    for position, name in enumerate(table.names):
        if given.get(position) in _ROLES:
            features[name] = _ROLES[given[position]]
        elif position not in given and position not in kept:
            features[name] = "category" if position in table.categories else None
    names = {option: table.names[position] for position, option in given.items()}
    return features, names.get("label"), names.get("weight")


def ignores_index(table: Table, options: ReadOptions) -> bool:
    """Whether a CSV file begins with a saved index, to which no option gives a role."""
    if not table.has_index:
        return False
    finder = ColumnFinder(table)
    return not any(0 in _positions(finder, options, option) for option in _NAMING)


def declared_splits(table: Table, options: ReadOptions) -> dict[str, str]:
    """The columns of the time and the group, where they are given."""
    finder = ColumnFinder(table)
    found = {option: p for option in _SPLIT_BY for p in _positions(finder, options, option)}
    for option, position in found.items():
        if position in _positions(finder, options, "label"):
            raise DataError(
                f"Column {table.names[position]!r} is named by both {flag('label')} and "
                f"{flag(option)}. Choose one."
            )
    return {option: table.names[position] for option, position in found.items()}


def declared_crosses(table: Table, options: ReadOptions) -> dict[str, list[str]]:
    """The two columns of each cross, by its name."""
    finder = ColumnFinder(table)
    pairs = [[table.names[finder.require(c, "cross")] for c in pair] for pair in options.pairs]
    answers = {table.names[p] for o in ("label", "weight") for p in _positions(finder, options, o)}
    for first, second in pairs:
        if first == second or {first, second} & answers or f"{first}:{second}" in table.names:
            raise DataError(
                f"{flag('cross')} cannot pair {first!r} and {second!r}. Name two columns other "
                "than the label and the weight, whose joined name is not that of a third."
            )
    return {":".join(pair): pair for pair in pairs}


def text_rules(options: ReadOptions) -> TermRules:
    """How the texts of a new recipe are cut into terms."""
    return TermRules(
        ngrams=options.ngrams or 1,
        composed=True,
        char_ngrams=list(options.char_ngrams or ()),
        unspaced_ngrams=list(_UNSPACED_NGRAMS) if options.char_ngrams is None else [],
    )


def _named_by(options: ReadOptions, option: str) -> Sequence[Column]:
    if option == "cross":
        return [column for pair in options.pairs for column in pair]
    value = getattr(options, option)
    return [] if value is None else value if isinstance(value, tuple) else [value]


def _positions(finder: ColumnFinder, options: ReadOptions, option: str) -> list[int]:
    return [finder.require(column, option) for column in _named_by(options, option)]


def expected_names(options: ReadOptions, recipe: Recipe | None) -> list[str]:
    """Names that would show a row to be the header."""
    if recipe is not None and recipe.named:
        return recipe.sources
    columns = [column for option in _NAMING for column in _named_by(options, option)]
    return [c for c in columns if isinstance(c, str) and not c.isdecimal() and "*" not in c]


def wanted_columns(options: ReadOptions, recipe: Recipe | None) -> set[str]:
    """The folded names, and the positions as text, that an option or the recipe asks for."""
    named = [column for option in _NAMING for column in _named_by(options, option)]
    return {folded(str(name)) for name in [*named, *(recipe.columns if recipe else ())]}


def recipe_of(like: Columns, options: ReadOptions) -> Recipe:
    """The recipe of earlier data. Arrays have none, and count as a table of complete numbers."""
    if like.recipe is None:
        names = like.feature_names or [f"x{column}" for column in range(like.n_features)]
        inputs = [Number(name, None) for name in names]
        return Recipe(list(inputs), names, like.feature_names is not None, divide=options.divide)
    if like.recipe.kind != TABLE:
        raise DataError(
            f"This is a table, and the earlier data ({with_option_names('--like')}) was read as "
            f"{like.recipe.kind!r}. Pass files of that format, or if this is one, name "
            f"it with {with_option_names('--format')}."
        )
    return Recipe.from_json(like.recipe.to_json())


def plain_numbers(table: Table, numbers: Sequence[Number]) -> frozenset[str]:
    """The columns that a CSV parser may read as numbers by itself, with the mark of the file."""
    return frozenset(c.name for c in numbers if not c.unit and (table.decimal or c.decimal != ","))


def request_for(
    table: Table, recipe: Recipe, options: ReadOptions, labelled: bool, training: bool
) -> tuple[Request, str | None, str | None]:
    """What to read from a table for a recipe, and the names of the label and weight in it."""
    finder, options = ColumnFinder(table), without_patterns(table, options)
    kept = {table.names[position]: position for position in _positions(finder, options, "keep")}
    numeric = plain_numbers(table, recipe.numbers)
    numeric -= {recipe.group}  # as a float, a long id would lose digits
    request = Request({}, kept, numeric, crosses=recipe.crosses, decimal=options.decimal)
    if training:  # the recipe has taken the options in, and all its columns must be there
        names = [*recipe.sources, *recipe.split_by, *filter(None, [recipe.label, recipe.weight])]
        columns = finder.matched(recipe.columns, recipe.named, names)
        return replace(request, columns=columns), recipe.label, recipe.weight
    chosen = {
        option: finder.require(column, option)
        for option in ("label", "weight")
        for column in _named_by(options, option)
        if labelled or finder.find(column) is not None
    }
    dropped = [position for position in map(finder.find, options.drop) if position is not None]
    own = {"label": recipe.label, "weight": recipe.weight}
    optional = [name for name in own.values() if name is not None]
    extra = {*kept.values(), *dropped, *(p for option, p in chosen.items() if own[option] is None)}
    stated = [(name, chosen[option]) for option, name in own.items() if name and option in chosen]
    needed = recipe.sources
    spare = [name for name in recipe.split_by if name not in needed]  # to predict needs none
    columns = finder.matched(recipe.columns, recipe.named, needed, optional, extra, stated, spare)
    for option, position in chosen.items():
        name = own[option] = own[option] or f"({option})"
        columns[name] = position
    _check_agreement(finder, recipe, options, columns)
    if not labelled:
        columns = {name: p for name, p in columns.items() if name in needed}
    label, weight = (name if name in columns else None for name in own.values())
    return replace(request, columns=columns), label, weight


def _check_agreement(
    finder: ColumnFinder, recipe: Recipe, options: ReadOptions, columns: Mapping[str, int]
) -> None:
    """Options may repeat what a recipe says, as in a command that is run each day."""
    roles = {columns[c.name]: c.role for c in recipe.inputs if c.name in columns}
    crossed = [[columns[name] for name in pair] for pair in recipe.crosses.values()]
    texts, asked = Text.among(recipe.inputs), text_rules(options)
    agrees = {
        "hash_bits": options.hash_bits in (None, recipe.hash_bits)
        or {*roles.values()} <= {"number", "date"},
        "cross": all(list(map(finder.find, pair)) in crossed for pair in options.pairs)
        and bool(crossed or not options.cross),
        "multilabel": options.multilabel in (None, recipe.multilabel) or recipe.label is None,
        "label_separator": options.label_separator in (None, recipe.label_separator)
        or recipe.label is None,
        "divide": options.divide in (None, recipe.divide),
        "ngrams": all(options.ngrams in (None, text.ngrams) for text in texts),
        "char_ngrams": options.char_ngrams is None
        or all(
            (text.char_ngrams, text.unspaced_ngrams) == (asked.char_ngrams, asked.unspaced_ngrams)
            for text in texts
        ),
    }
    for option in ("label", "weight", "drop", *_ROLES):
        positions = map(finder.find, _named_by(options, option))
        agrees[option] = all(roles[p] == _ROLES.get(option) for p in positions if p in roles)
    for option in _SPLIT_BY:
        own = getattr(recipe, option)
        agrees[option] = all(
            own is not None and finder.find(column) in (None, columns.get(own, finder.find(own)))
            for column in _named_by(options, option)
        )
    for option, agreed in agrees.items():
        if not agreed:
            raise DataError(
                f"{flag(option)} contradicts the recipe of the earlier data, by which "
                f"{finder.table.origin} is read. Leave the option out, or train anew."
            )


def report_match(
    table: Table, recipe: Recipe, request: Request, reader: Reader, training: bool = False
) -> None:
    if table.named != recipe.named and (recipe.named or table.delimiter):
        reader.notes.append(f"{table.origin}: columns are matched by position.")
    if table.named and recipe.named:
        read, known = set(request.positions), set(recipe.columns)
        names = table.names[: table.n_columns]
        if new := [name for p, name in enumerate(names) if p not in read and name not in known]:
            messages = reader.warnings if training else reader.notes
            remedy = " To learn from it, add it to the first rows too." if training else ""
            messages.append(f"{table.origin}: ignored the new column {listed(new)}.{remedy}")
