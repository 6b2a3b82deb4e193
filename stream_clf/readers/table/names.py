"""Finding columns: those that the user names, and those that a recipe needs."""

import functools
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence

from stream_clf.data.labels.classes import listed
from stream_clf.errors import DataError
from stream_clf.features.encoding.recipe import MISSING, Recipe
from stream_clf.flags import with_option_names
from stream_clf.readers.options import Column, ReadOptions, flag
from stream_clf.readers.table.base import Table


def tidied(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


@functools.lru_cache(maxsize=4096)  # many files have the same names
def folded(name: str) -> str:
    """One spelling for "PassengerId", "passenger_id" and "Passenger ID"."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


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
