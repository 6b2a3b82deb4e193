"""Putting off a signal until the work has reached a safe point."""

import contextlib
import contextvars
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

_WAITING_SECONDS = 0.1
_PATIENCE_SECONDS = 5  # one Ctrl-C may arrive twice, as through sudo or make


class Stopped(BaseException):
    """A signal came while nothing was under way."""


class Stop:
    """Within it, a signal only sets `requested`. At its end, the signal takes its usual course."""

    while_waiting: Callable[[], None] | None = None  # a thread calls it now and then in `at_once`

    def __init__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._number, self._since, self._at_once = 0, 0.0, False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for name in ("SIGINT", "SIGTERM", "SIGHUP"):
                number = getattr(signal, name, None)
                if number and signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: Any) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())
        if number := self._number:
            self._number = 0
            signal.raise_signal(number)

    @property
    def requested(self) -> bool:
        return bool(self._number)

    @contextlib.contextmanager
    def at_once(self) -> Iterator[None]:
        """For a wait that nothing else would end. A signal raises `Stopped` in it."""
        over = threading.Event()

        def attend() -> None:
            while self.while_waiting and not over.wait(_WAITING_SECONDS):
                self.while_waiting()

        with ThreadPoolExecutor(1, "stream-clf") as pool:
            attending = pool.submit(contextvars.copy_context().run, attend)
            try:
                self._at_once = True
                if self.requested:
                    raise Stopped
                yield
            finally:
                self._at_once = False
                over.set()
        attending.result()

    def _note(self, number: int, frame: Any) -> None:
        if not self.requested:
            self._number, self._since = number, time.monotonic()
        if self._at_once:
            raise Stopped
        if time.monotonic() > self._since + _PATIENCE_SECONDS:  # such as on an output that is stuck
            self.__exit__()
