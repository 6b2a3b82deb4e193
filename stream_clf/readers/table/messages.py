"""The notes and warnings about rows and columns that were not quite as the recipe expects."""

from collections import Counter
from collections.abc import Iterator
from typing import Protocol

from stream_clf.data.labels.classes import listed
from stream_clf.features.encoding.encoder import Unseen
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.readers.options import ReadOptions, flag
from stream_clf.readers.table.base import Request, Table
from stream_clf.wording import abridged, counted

_APPLIES_TO = {
    "min_count": ("category", "text"),
    "max_levels": ("category",),
    "max_words": ("text",),
    "ngrams": ("text",),
    "char_ngrams": ("text",),
}


class Messages(Protocol):
    notes: list[str]
    warnings: list[str]


def ineffective_options(options: ReadOptions, roles: set[str]) -> Iterator[str]:
    """A warning for each option that changes nothing, in a table whose columns have these roles."""
    for option in filter(_APPLIES_TO.__contains__, options.given()):
        if roles.isdisjoint(_APPLIES_TO[option]):
            kinds = " or ".join(_APPLIES_TO[option])
            yield f"There is no {kinds} column, so {flag(option)} has no effect."
        elif options.hash_bits and not option.endswith("ngrams"):
            yield f"Hashing keeps every level and term, so {flag(option)} has no effect."


def report_match(
    table: Table, recipe: Recipe, request: Request, reader: Messages, training: bool = False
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


def report_rows(irregular: Counter[tuple[str, str]], reader: Messages) -> None:
    for (origin, kind), n in (+irregular).items():
        messages, words = {
            "blank": (reader.notes, f"skipped {counted(n, 'blank line')}"),
            "bare": (reader.warnings, f"skipped {counted(n, 'row')} of nothing but separators"),
            "unlabelled": (reader.warnings, f"left out {counted(n, 'row')} without a label"),
            "padded": (reader.warnings, f"padded {counted(n, 'short row')} with missing values"),
            "repeated": (reader.warnings, f"skipped {counted(n, 'repeat')} of the header"),
            "empty": (reader.warnings, f"took {counted(n, 'blank line')} as a missing value"),
            "spanning": (reader.notes, f"{counted(n, 'row')} with line ends inside quotes"),
        }[kind]
        messages.append(f"{origin}: {words}.")


def unseen_warnings(unseen: Unseen, recipe: Recipe) -> list[str]:
    messages = list(filter(None, (column.describe_unseen(unseen) for column in recipe.inputs)))
    return abridged(messages, "The same kinds of surprise in {:,} more columns.")
