"""Writing for people. Names come from the data, so all text passes through `printable`."""

import contextlib
import io
import json
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

from stream_clf.wording import counted, printable, shortened

MOST_LISTED = 30  # classes or columns, without --all
_PAGE_WIDTH, _LEAST_PROSE_WIDTH = 100, 30
_GAP = "  "


def name(text: Any) -> str:
    """A name from the data, in at most 40 characters."""
    return shortened(text, 25, "...", 12)


def place(path: str) -> str:
    """A path as it was typed, or a URL without its credentials."""
    from stream_clf.location import Location

    return str(Location.of(path)) if "://" in path else path


def _styled(text: str, style: str, stream: Any) -> str:
    if not (text and stream.isatty()):
        return text
    from rich.console import Console
    from rich.text import Text

    console = Console(file=stream, soft_wrap=True)
    with console.capture() as captured:
        console.print(Text(text, style), end="")
    return captured.get()


def _print_message(prefix: str, style: str, message: str) -> None:
    sys.stdout.flush()  # so that the two streams keep their order in one log
    text = printable(" ".join(message.splitlines()))
    line = _styled(prefix, style, sys.stderr) + text if prefix else _styled(text, style, sys.stderr)
    print("\x1b[K" * sys.stderr.isatty() + line, file=sys.stderr, flush=True)


def note(message: str) -> None:
    _print_message("", "dim", message)


def status(message: str) -> None:
    """A note that, on a terminal, the next message overwrites."""
    if sys.stderr.isatty():
        print(f"\x1b[K{message[: _width(sys.stderr) - 1]}", end="\r", file=sys.stderr, flush=True)
    else:
        note(message)


def warn(message: str) -> None:
    _print_message("warning: ", "yellow", message)


def messages(notes: Iterable[str], warnings: Iterable[str]) -> None:
    for message in notes:
        note(message)
    for message in warnings:
        warn(message)


def fail(message: str) -> None:
    _print_message("error: ", "bold red", message)


def print_json(content: dict[str, Any]) -> None:
    print(json.dumps(content, allow_nan=False))


def title(text: str, style: str = "bold") -> None:
    print(_styled(printable(text), style, sys.stdout))


def heading(text: str) -> None:
    print()
    title(text)


def paragraph(text: str) -> None:
    for line in _wrapped(printable(text), _width() - len(_GAP)):
        print(_GAP + line)


def facts(rows: Iterable[tuple[str, Any]]) -> None:
    """Names and values, without those that have no value."""
    table(None, [(key, item) for key, item in rows if item], align="<~")


def table(header: Sequence[str] | None, rows: Iterable[Sequence[Any]], align: str = "<>") -> None:
    """Print columns that are never truncated, since a number without its last digits misleads.

    `align` has "<" or ">" for each column, and its last sign serves all the rest. A last column
    marked "~" is prose, which wraps.
    """
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    lines = [list(map(printable, row)) for row in ([header] if header else []) + list(rows)]
    if not lines:
        return
    if align.endswith("~"):
        taken = max(cell_len(_GAP.join(["", *cells[:-1], ""])) for cells in lines)
        for cells in lines:
            cells[-1] = "\n".join(_wrapped(cells[-1], _width() - taken))
    signs = align.ljust(len(lines[0]), align[-1])
    columns = (Column(justify="right" if sign == ">" else "left") for sign in signs)
    grid = Table.grid(*columns, padding=(0, len(_GAP)))
    for cells in lines:
        grid.add_row(*map(Text, cells))  # a `Text` is never read as markup
    for number, segments in enumerate(Console(width=sys.maxsize).render_lines(grid, pad=False)):
        line = (_GAP + "".join(segment.text for segment in segments)).rstrip()
        print(_styled(line, "dim", sys.stdout) if header and not number else line)


def commonest(sizes: Sequence[float], everything: bool) -> list[int]:
    """The positions of the classes to list: all in order, or of too many the largest first."""
    positions = list(range(len(sizes)))
    if everything or len(sizes) <= MOST_LISTED:
        return positions
    return sorted(positions, key=lambda position: -sizes[position])[: MOST_LISTED // 2]


def remainder(n_more: int, noun: str) -> None:
    if n_more > 0:
        paragraph(f"... and {counted(n_more, f'more {noun}')}, which --all lists.")


def _width(stream: TextIO | None = None) -> int:
    from shutil import get_terminal_size

    return get_terminal_size().columns if (stream or sys.stdout).isatty() else _PAGE_WIDTH


def _wrapped(text: str, width: int) -> list[str]:
    width = max(width, _LEAST_PROSE_WIDTH)
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)


@contextlib.contextmanager
def rows_on_stdout(wanted: bool) -> Iterator[bool]:
    """For output that is data. Yields whether it goes to a terminal."""
    on_screen = wanted and sys.stdout.isatty()
    with contextlib.redirect_stdout(_Screen(sys.stdout) if on_screen else sys.stdout):
        yield on_screen


class _Screen(io.StringIO):
    """Standard output whose `buffer` keeps escape sequences in the data from the terminal."""

    def __init__(self, screen: TextIO) -> None:
        super().__init__()
        self._screen = screen

    @property
    def buffer(self) -> Any:
        return self

    def write(self, rows: Any) -> int:
        lines = bytes(rows).decode().split("\n")
        return self._screen.write("\n".join(map(printable, lines)))
