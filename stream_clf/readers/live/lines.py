"""JSON Lines and fastText lines, as a table for each run of lines that has arrived."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from stream_clf.errors import RowError
from stream_clf.features.encoding.recipe import Recipe
from stream_clf.readers.live.base import FIRST_ROWS
from stream_clf.readers.live.text import LiveText
from stream_clf.readers.table.base import Table
from stream_clf.readers.table.lines.reader import (
    LinesReader,
    ParsedLines,
    Types,
    add_absent,
    add_types,
    cut,
)
from stream_clf.readers.table.partitions import Partitions


@dataclass(kw_only=True)
class _Arrived(Table):
    found: Sequence[ParsedLines | RowError]

    def pieces(self) -> Iterator[Any]:
        yield from self.found


def line_tables(
    texts: Iterable[LiveText], reader: LinesReader, recipe: Recipe | None, names: list[str]
) -> Iterator[Table]:
    """While the input is idle, the tables have no rows."""
    parse, partitions = reader.parser(recipe), Partitions(reader.files, reader.options, recipe)
    types: Types = {}
    for text in texts:
        origin = text.file.name
        if recipe is None and not types:  # the first table settles the columns
            text.first_lines(FIRST_ROWS, FIRST_ROWS)
        for lines in cut(_ended(text), origin, parse):
            found = list(lines.parsed()) if lines else []
            for rows in found:
                if isinstance(rows, ParsedLines):
                    add_types(types, rows.own_types, origin)
            own = dict(types)
            add_absent(own, recipe, partitions.keys)
            if found or types:
                found = [replace(f, types=own) if isinstance(f, ParsedLines) else f for f in found]
                table = _Arrived(origin=origin, names=list(own), found=found)
                yield partitions.added(table, text.file)


def _ended(text: LiveText) -> Iterator[bytes | None]:
    yield from text.pieces()
    if text.complete:
        yield b"\n"
