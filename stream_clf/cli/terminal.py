"""Writing for people. Names come from the data, so all text passes through `printable`."""

import contextlib
import io
import json
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TextIO

from stream_clf.display import PAGE_WIDTH, Table, text_lines
from stream_clf.location import Location
from stream_clf.wording import printable


def place(path: str) -> str:
    """A path as it was typed, or a URL without its credentials."""
    return str(Location.of(path)) if "://" in path else path


def _styled(text: str, style: str, stream: TextIO) -> str:
    if not (text and style and stream.isatty()):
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
    print(f"\x1b[K{line}" if sys.stderr.isatty() else line, file=sys.stderr, flush=True)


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


def title(text: str, style: str = "bold") -> None:
    print(_styled(printable(text), style, sys.stdout))


def show(content: Mapping[str, object] | Iterable[Table]) -> None:
    """Print a result: data as one JSON object, or tables."""
    if isinstance(content, Mapping):
        print(json.dumps(content, allow_nan=False))
        return
    for line, style in text_lines(content, _width(sys.stdout)):
        print(_styled(line, style, sys.stdout))


def _width(stream: TextIO) -> int:
    return shutil.get_terminal_size().columns if stream.isatty() else PAGE_WIDTH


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
