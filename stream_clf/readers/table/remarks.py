"""The notes and warnings about rows and columns that were not quite as the recipe expects."""

from collections import Counter

from stream_clf.data.labels.classes import listed
from stream_clf.features.encoding.batch import shown
from stream_clf.features.encoding.encoder import Surprises
from stream_clf.features.encoding.recipe import Category, Number, Recipe
from stream_clf.readers.job import Ingested
from stream_clf.readers.table.source import Request, Table
from stream_clf.wording import abridged, counted


def review_match(table: Table, recipe: Recipe, request: Request, result: Ingested) -> None:
    if table.named != recipe.named and (recipe.named or table.delimiter):
        result.notes.append(f"{table.origin}: columns are matched by position.")
    if table.named and recipe.named:
        read, known = set(request.positions), set(recipe.columns)
        names = table.names[: len(table.names) - table.spare]
        if new := [name for p, name in enumerate(names) if p not in read and name not in known]:
            result.notes.append(f"{table.origin}: ignored the new column {listed(new)}.")


def report_rows(remarks: Counter[tuple[str, str]], result: Ingested) -> None:
    for (origin, kind), n in (+remarks).items():
        messages, words = {
            "blank": (result.notes, f"skipped {counted(n, 'blank line')}"),
            "bare": (result.warnings, f"skipped {counted(n, 'row')} of nothing but separators"),
            "padded": (result.warnings, f"padded {counted(n, 'short row')} with missing values"),
            "spanning": (result.notes, f"{counted(n, 'row')} with line ends inside quotes"),
        }[kind]
        messages.append(f"{origin}: {words}.")


def report_surprises(surprises: Surprises, recipe: Recipe, result: Ingested) -> None:
    messages = []
    for column in recipe.inputs:
        name = column.name
        if isinstance(column, Number) and (n := surprises.filled[name]):
            messages.append(
                f"Column {name!r}: {counted(n, 'missing number')}, where the training data had "
                f"none, filled with its mean ({column.mean:.6g})."
            )
        if isinstance(column, Category) and (n := surprises.unseen[name]):
            messages.append(
                f"Column {name!r}: {counted(n, 'row')} with a level that was "
                f"{'unseen or rare' if column.pooled else 'unseen'} in training, such as "
                f"{shown(surprises.examples[name])}, counted as "
                f"{'(other)' if column.pooled else 'none of the known levels'}."
            )
    result.warnings.extend(abridged(messages, "The same kinds of surprise in {:,} more columns."))
