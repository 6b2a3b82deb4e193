"""A progress bar on standard error, for work that lasts long enough to need one."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from stream_clf.engine.config import settings

_DELAY_SECONDS = 0.3


class Progress:
    """One bar, reused by each stage of a job. It vanishes when the job ends."""

    def __init__(self) -> None:
        self._shown_from = time.monotonic() + _DELAY_SECONDS if settings().progress else None
        self._lock = threading.Lock()
        self._display: Any = None
        self._stage: dict[str, Any] = {}

    def begin(self, description: str, total: int | None) -> None:
        self._stage = {"description": description, "total": total, "completed": 0}
        self.advance(0)

    def advance(self, amount: int) -> None:
        if self._shown_from is None:
            return
        with self._lock:
            self._stage["completed"] += amount
            if self._display is None and time.monotonic() >= self._shown_from:
                self._display = self._open()
            if self._display is not None:
                self._display.update(self._display.task_ids[0], **self._stage)

    def close(self) -> None:
        if self._display is not None:
            self._display.stop()

    @staticmethod
    def _open() -> Any:
        from rich import progress
        from rich.console import Console

        display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        display.add_task("", total=None)
        display.start()
        return display


@contextlib.contextmanager
def progress_bar(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A bar for a job of one stage. Yields the function that advances it."""
    with contextlib.closing(Progress()) as progress:
        progress.begin(description, total)
        yield progress.advance
