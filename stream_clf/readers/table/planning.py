"""From options, tables and an earlier recipe, to what must be read from each table."""

import functools
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from stream_clf.arguments import match_names
from stream_clf.data.labels.classes import listed
from stream_clf.data.recipe import TABLE
from stream_clf.data.schema import Columns
from stream_clf.errors import DataError
from stream_clf.features.encoding.batch import MISSING
from stream_clf.features.encoding.kinds.base import NumberFormat
from stream_clf.features.encoding.kinds.number import Number
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.features.encoding.words import TermRules
from stream_clf.flags import with_option_names
from stream_clf.readers.base import Reader
from stream_clf.readers.options import Column, ReadOptions, flag, options_taking
from stream_clf.readers.table.base import Request, Table, folded

ROLES = {"numeric": "number", "categorical": "category", "text": "text", "date": "date"}
SPLIT_BY = "time", "group"
_SINGLE, _SEVERAL = options_taking("COLUMN"), options_taking("COLUMNS")
_NAMELESS = "The frame", "The dict", "The stream"
_UNSPACED_NGRAMS = 1, 3  # most words of Chinese and Japanese are no longer


def missing_markers(options: ReadOptions, recipe: Recipe | None) -> list[str]:
    """The user's markers add to a recipe's, and replace the usual ones."""
    if recipe is not None:
        return [*recipe.missing, *(options.missing or ())]
    return list(MISSING if options.missing is None else filter(None, options.missing))


class ColumnFinder:
    """The positions of a table's columns, from 0.

    `named` has the columns that each option names, and `pairs` those of the crosses. A pattern
    passes over the columns to which another option gives a part by name, such as the label. One
    that matches nothing stays, and is then treated as any unknown name.
    """

    def __init__(self, table: Table, options: ReadOptions | None = None) -> None:
        self.table = table
        self._exact = {name: position for position, name in enumerate(table.names)}
        self.named = _named_columns(options) if options else {}
        for option in filter(self.named.get, _SINGLE):
            [pattern], self.named[option] = self.named[option], self._expand(self.named[option])
            if len(self.named[option]) > 1:
                raise DataError(
                    f"{flag(option)} takes one column, and {pattern!r} matches "
                    f"{listed(self.named[option])} in {table.origin}. Name one of them."
                )
        parts = self.found(*_SINGLE, "drop", *ROLES)
        for option in filter(self.named.get, _SEVERAL):
            self.named[option] = self._expand(self.named[option], () if option == "keep" else parts)
        self.pairs = [own for pair in options.pairs for own in self._cross(pair)] if options else []
        self.named["cross"] = [column for pair in self.pairs for column in pair]

    def _expand(self, columns: Iterable[Column], taken: Collection[int] = ()) -> list[Column]:
        expanded: list[Column] = []
        for column in columns:
            matches = []
            if self.find(column) is None:
                names = enumerate(self.table.names[: self.table.n_columns])
                matches = match_names(str(column), [name for p, name in names if p not in taken])
            expanded += matches or [column]
        return expanded

    def _cross(self, pair: tuple[Column, Column]) -> list[tuple[Column, Column]]:
        """Without a column's pair with itself, and without those that came in the other order."""
        taken = self.found(*_SINGLE, "drop")
        pairs: dict[frozenset[Column], tuple[Column, Column]] = {}
        for own in itertools.product(self._expand(pair[:1], taken), self._expand(pair[1:], taken)):
            pairs.setdefault(frozenset(own), own)
        return [own for columns, own in pairs.items() if len(columns) == 2] or [pair]

    def found(self, *options: str) -> set[int]:
        """The positions that these options name, of the columns that the table has."""
        positions = (self.find(c) for option in options for c in self.named.get(option, ()))
        return {position for position in positions if position is not None}

    def required(self, *options: str) -> list[int]:
        return [self.require(c, option) for option in options for c in self.named[option]]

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
        origin = table.origin.lower() if table.origin in _NAMELESS else table.origin
        if table.named:
            words = f"the columns of {origin} are {listed(names, 30)}."
        else:
            words = f"{origin} has no header, and its columns are 1 to {len(names):,}."
        if table.delimiter is None:
            return f"{words} Positions count from 1."
        return (
            f"{words} If it is misread, check {with_option_names('--delimiter')}, "
            f"{with_option_names('--header')} and {with_option_names('--skip-rows')}."
        )

    def matched_to(
        self, recipe: Recipe, extra: Collection[int], stated: Collection[tuple[str, int]] = ()
    ) -> dict[str, int]:
        """Like `matched`, for later rows: they may lack the label, the weight, time and group."""
        needed = recipe.sources
        optional = [name for name in (recipe.label, recipe.weight) if name is not None]
        spare = [name for name in recipe.split_by if name not in needed]
        return self.matched(recipe.columns, recipe.named, needed, optional, extra, stated, spare)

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


def text_rules(options: ReadOptions) -> TermRules:
    """How the texts of a new recipe are cut into terms."""
    return TermRules(
        ngrams=options.ngrams or 1,
        composed=True,
        char_ngrams=list(options.char_ngrams or ()),
        unspaced_ngrams=list(_UNSPACED_NGRAMS) if options.char_ngrams is None else [],
    )


def _named_columns(options: ReadOptions) -> dict[str, list[Column]]:
    named = {option: list(getattr(options, option)) for option in _SEVERAL}
    for option in _SINGLE:
        column = getattr(options, option)
        named[option] = [] if column is None else [column]
    return named | {"cross": [column for pair in options.pairs for column in pair]}


def expected_names(options: ReadOptions, recipe: Recipe | None) -> list[str]:
    """Names that would show a row to be the header."""
    if recipe is not None and recipe.named:
        return recipe.sources
    columns = itertools.chain(*_named_columns(options).values())
    return [c for c in columns if isinstance(c, str) and not c.isdecimal() and "*" not in c]


def wanted_columns(options: ReadOptions, recipe: Recipe | None) -> set[str]:
    """The folded names, and the positions as text, that an option or the recipe asks for."""
    columns = itertools.chain(*_named_columns(options).values(), recipe.columns if recipe else ())
    return {folded(str(column)) for column in columns}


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


def plain_numbers(table: Table, numbers: Sequence[NumberFormat]) -> frozenset[str]:
    """The columns that a CSV parser may read as numbers by itself, with the mark of the file."""
    return frozenset(c.name for c in numbers if not c.unit and (table.decimal or c.decimal != ","))


class Plan(NamedTuple):
    """What to read from a table, and the names of the label and the weight if they are read."""

    request: Request
    label: str | None
    weight: str | None


def plan_table(
    table: Table, recipe: Recipe, options: ReadOptions, labelled: bool, training: bool
) -> Plan:
    finder = ColumnFinder(table, options)
    kept = {table.names[position]: position for position in finder.required("keep")}
    numeric = plain_numbers(table, recipe.numbers)
    numeric -= {recipe.group}  # as a float, a long id would lose digits
    request = Request({}, kept, numeric, recipe.missing, recipe.crosses, options.decimal)
    if training:  # the recipe has taken the options in, and all its columns must be there
        names = [*recipe.sources, *recipe.split_by, *filter(None, [recipe.label, recipe.weight])]
        columns = finder.matched(recipe.columns, recipe.named, names)
        return Plan(replace(request, columns=columns), recipe.label, recipe.weight)
    chosen = {
        option: finder.require(column, option)
        for option in ("label", "weight")
        for column in finder.named[option]
        if labelled or finder.find(column) is not None
    }
    own = {"label": recipe.label, "weight": recipe.weight}
    extra = finder.found("keep", "drop", *(option for option in chosen if own[option] is None))
    stated = [(name, chosen[option]) for option, name in own.items() if name and option in chosen]
    columns = finder.matched_to(recipe, extra, stated)
    for option, position in chosen.items():
        name = own[option] = own[option] or f"({option})"
        columns[name] = position
    _check_agreement(finder, recipe, options, columns)
    if not labelled:
        needed = recipe.sources
        columns = {name: p for name, p in columns.items() if name in needed}
    label, weight = (name if name in columns else None for name in own.values())
    return Plan(replace(request, columns=columns), label, weight)


def _check_agreement(
    finder: ColumnFinder, recipe: Recipe, options: ReadOptions, columns: Mapping[str, int]
) -> None:
    """Options may repeat what a recipe says, as in a command that is run each day."""
    roles = {columns[c.name]: c.role for c in recipe.inputs if c.name in columns}
    crossed = [[columns[name] for name in pair] for pair in recipe.crosses.values()]
    texts = [column.term_rules for column in recipe.inputs if column.term_rules]
    asked = text_rules(options)
    agrees = {
        "hash_bits": options.hash_bits in (None, recipe.hash_bits)
        or not any(column.has_strings for column in recipe.inputs),
        "cross": all(list(map(finder.find, pair)) in crossed for pair in finder.pairs)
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
    for option in ("label", "weight", "drop", *ROLES):
        agrees[option] = all(roles[p] == ROLES.get(option) for p in finder.found(option) & {*roles})
    for option in SPLIT_BY:
        own = getattr(recipe, option)
        agrees[option] = all(
            own is not None and finder.find(column) in (None, columns.get(own, finder.find(own)))
            for column in finder.named[option]
        )
    for option, agreed in agrees.items():
        if not agreed:
            raise DataError(
                f"{flag(option)} contradicts the recipe of the earlier data, by which "
                f"{finder.table.origin} is read. Leave the option out, or train anew."
            )


def report_match(
    table: Table,
    recipe: Recipe,
    request: Request,
    reader: Reader,
    training: bool,
    reported: Collection[str] = (),
) -> None:
    if table.named != recipe.named and (recipe.named or table.delimiter):
        reader.notes.append(f"{table.origin}: columns are matched by position.")
    if table.named and recipe.named:
        known = {*recipe.columns, *reported}
        named = {*request.positions, *ColumnFinder(table, reader.options).found("drop")}
        names = table.names[: table.n_columns]
        if new := [name for p, name in enumerate(names) if p not in named and name not in known]:
            messages = reader.warnings if training else reader.notes
            how, roles = "add it to the first rows", "--numeric, --categorical or --text"
            if reader.format == "jsonl" and reader.stream and reader.stream.grows:
                how = f"name it with {with_option_names(roles)} from the start"
            of_model = " of a new model" if reader.like else ""
            remedy = f" To learn from it, {how}{of_model}." if training else ""
            messages.append(f"{table.origin}: ignored the new column {listed(new)}.{remedy}")
