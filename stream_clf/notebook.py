"""Tables as pandas frames and as HTML. Only the frames need pandas."""

import html
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from stream_clf.errors import import_optional
from stream_clf.wording import printable

_MOST_ROWS = 60  # of a table in a notebook


def require_pandas() -> Any:
    return import_optional("pandas", "A frame needs pandas")


def frame(columns: Mapping[str, Any], *index: str) -> Any:
    """A DataFrame of these columns, of which those named in `index` label the rows."""
    table = require_pandas().DataFrame(columns)
    return table.set_index(list(index)) if index else table


def escaped(value: Any) -> str:
    return html.escape(printable(value))


def html_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    head = "".join(f'<th scope="col">{escaped(title)}</th>' for title in header)
    body = "".join(_row(*row) for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _row(name: Any, *cells: Any) -> str:
    figures = "".join(f"<td>{escaped(cell)}</td>" for cell in cells)
    return f'<tr><th scope="row">{escaped(name)}</th>{figures}</tr>'


def html_result(
    title: str, header: Sequence[str], rows: Iterable[Sequence[Any]], notes: Iterable[str] = ()
) -> str:
    """A title, the first rows of a table, and notes."""
    rest = iter(rows)
    table = html_table(header, itertools.islice(rest, _MOST_ROWS))
    if next(rest, None) is not None:
        notes = [f"Only the first {_MOST_ROWS} rows are shown.", *notes]
    below = "".join(f"<p>{escaped(note)}</p>" for note in notes)
    # Without these classes, Jupyter would typeset what lies between two dollar signs.
    opening = '<div class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}<p><b>{escaped(title)}</b></p>{table}{below}</div>"
