"""The one handler of signals: it stops the work at once, or at its next safe point."""

import contextlib
import contextvars
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

_WAITING_SECONDS = 0.1
_PATIENCE_SECONDS = 5  # one Ctrl-C may arrive twice, as through sudo or make


class Stopped(BaseException):
    """A signal unwinds the work, so that every writer removes what it has not finished."""


class Stop:
    """Within it, a signal only sets `requested`. At its end, the signal takes its usual course."""

    while_waiting: Callable[[], None] | None = None  # a thread calls it now and then in `at_once`

    def __init__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self.number, self._since, self._at_once = 0, 0.0, False
        self._unwinding_until = 0.0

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
        if number := self.number:
            self.number = 0
            signal.raise_signal(number)

    @property
    def requested(self) -> bool:
        return bool(self.number)

    @contextlib.contextmanager
    def at_once(self) -> Iterator[None]:
        """For work that has no safe point, such as a wait. A signal raises `Stopped` in it."""
        with self._attending():
            try:
                self._at_once = True
                if self.requested:
                    raise Stopped
                yield
            finally:
                self._at_once = False

    def repeat_if_swallowed(self, unraisable: Any) -> None:
        """Python discards an exception in a destructor or in a callback from C, as LLVM makes."""
        if not isinstance(unraisable.exc_value, Stopped):
            sys.__unraisablehook__(unraisable)
            return
        self._unwinding_until = 0.0
        threading.Timer(_WAITING_SECONDS, _send_to_self, (self.number,)).start()

    @contextlib.contextmanager
    def _attending(self) -> Iterator[None]:
        over = threading.Event()

        def attend() -> None:
            while self.while_waiting and not over.wait(_WAITING_SECONDS):
                self.while_waiting()

        if self.while_waiting is None:
            yield
            return
        with ThreadPoolExecutor(1, "stream-clf") as pool:
            attending = pool.submit(contextvars.copy_context().run, attend)
            try:
                yield
            finally:
                over.set()
        attending.result()

    def _note(self, number: int, frame: Any) -> None:
        now = time.monotonic()
        if not self.requested:
            self.number, self._since = number, now
        if now < self._unwinding_until:  # a second signal would interrupt the clean-up
            return
        if self._at_once:
            self._unwinding_until = now + _PATIENCE_SECONDS
            raise Stopped
        if now > self._since + _PATIENCE_SECONDS:  # such as on an output that is stuck
            self.__exit__()


def _send_to_self(number: int) -> None:
    if sys.platform == "win32":  # where `os.kill` ends the process at once
        signal.raise_signal(number)
    else:  # to the process and not this thread, so that the main thread wakes
        os.kill(os.getpid(), number)
