"""Results as titled tables, and those as text and as HTML; as frames; and as JSON data.

Titles, cells and notes may hold names from the data. So they are plain text, which each renderer
makes harmless in its own way.
"""

import html
import math
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

from stream_clf.errors import import_optional
from stream_clf.flags import either
from stream_clf.wording import counted, printable

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_LISTED = 30  # classes or columns, without --all
PAGE_WIDTH = 100
_LEAST_PROSE_WIDTH = 30
_GAP = "  "


@dataclass(frozen=True)
class Table:
    """A title, rows and notes, any of which may be empty.

    `align` has "<" or ">" for each column, and its last sign serves all the rest. A last column
    marked "~" is prose, which wraps, unless it is flags, which are there to be copied.
    """

    title: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    notes: Sequence[str] = ()
    align: str = "<>"


class Result:
    """Shows its tables when it is printed, and in a notebook."""

    def tables(self) -> list[Table]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(line for line, _ in text_lines(self.tables(), PAGE_WIDTH))

    def _repr_html_(self) -> str:
        return notebook_html(self.tables())


def facts_table(title: str, facts: Iterable[tuple[str, object]]) -> Table:
    """Names and values, without those that have no value."""
    return Table(title, rows=[(name, value) for name, value in facts if value], align="<~")


def choose_listed(sizes: Sequence[float], most: int | None) -> list[int]:
    """The positions of the classes to list: all in order, or of too many the largest first."""
    positions = list(range(len(sizes)))
    if most is None or len(sizes) <= most:
        return positions
    return sorted(positions, key=lambda position: -sizes[position])[: most // 2]


def note_unlisted(n_more: int, noun: str) -> list[str]:
    if n_more <= 0:
        return []
    remedy = either(", which --all lists", "")
    return [f"... and {counted(n_more, f'more {noun}')}{remedy}."]


def text_lines(tables: Iterable[Table], width: int) -> Iterator[tuple[str, str]]:
    """Each line, with its style in a terminal."""
    for number, table in enumerate(tables):
        if number:
            yield "", ""
        if table.title:
            yield printable(table.title), "bold"
        for row, line in enumerate(_align_rows(table, width)):
            yield line.rstrip(), "dim" if table.header and row == 0 else ""
        for note in table.notes:
            for line in _wrap(printable(note), width - len(_GAP)):
                yield _GAP + line, ""


def _align_rows(table: Table, width: int) -> Iterator[str]:
    """No cell is cut to fit, since a number without its last digits misleads."""
    from rich.cells import cell_len

    rows = [list(map(printable, row)) for row in (table.header, *table.rows) if row]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    signs = table.align.ljust(len(widths), table.align[-1])
    for row in rows:
        line = ""
        for cell, sign, column_width in zip(row, signs, widths, strict=False):
            line += _GAP
            padding = " " * (column_width - cell_len(cell))
            if sign == "~" and not cell.startswith("--"):
                indent = cell_len(line)
                line += "\n".ljust(indent + 1).join(_wrap(cell, width - indent))
            else:
                line += padding + cell if sign == ">" else cell + padding
        yield from line.split("\n")


def _wrap(text: str, width: int) -> list[str]:
    width = max(width, _LEAST_PROSE_WIDTH)
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)


def escape_html(value: object) -> str:
    return html.escape(printable(value))


def html_rows(table: Table) -> str:
    """The header and the rows, as a `table` element."""
    head = "".join(f'<th scope="col">{escape_html(title)}</th>' for title in table.header)
    body = []
    for name, *cells in table.rows:
        figures = "".join(f"<td>{escape_html(cell)}</td>" for cell in cells)
        body.append(f'<tr><th scope="row">{escape_html(name)}</th>{figures}</tr>')
    thead = f"<thead><tr>{head}</tr></thead>" if head else ""
    return f"<table>{thead}<tbody>{''.join(body)}</tbody></table>"


def notebook_html(tables: Iterable[Table]) -> str:
    parts = []
    for table in tables:
        parts += [f"<p><b>{escape_html(table.title)}</b></p>", html_rows(table)]
        parts += [f"<p>{escape_html(note)}</p>" for note in table.notes]
    # Without these classes, Jupyter would typeset what lies between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def require_pandas() -> ModuleType:
    return import_optional("pandas", "A frame needs pandas")


def frame(columns: Mapping[str, object], *index: str) -> "DataFrame":
    """A DataFrame of these columns, of which those named in `index` label the rows."""
    table = require_pandas().DataFrame(columns)
    return table.set_index(list(index)) if index else table


def json_data(value: Any, infinite: Callable[[float], object] = str) -> Any:
    """NaN becomes None. Infinities, by default, and objects among settings become text."""
    if hasattr(value, "tolist"):
        kind = value.dtype.kind
        if kind in "biuU" or (kind == "f" and (abs(value) < math.inf).all()):
            return value.tolist()
        value = value.tolist()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {str(key): json_data(item, infinite) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_data(item, infinite) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else infinite(value)
    return value if value is None or isinstance(value, int | float | str) else repr(value)
