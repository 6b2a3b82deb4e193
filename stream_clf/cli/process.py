"""The entry point: handling signals, and starting and exiting quickly."""

import atexit
import contextlib
import gc
import io
import os
import signal
import sys
import threading
import time
from typing import Any, NoReturn

_CLEAN_UP_SECONDS = 5


class _Stopped(BaseException):
    """Unwinds the command, so that every writer removes what it has not finished."""


class _Signals:
    def __init__(self) -> None:
        self.received: int | None = None
        self._ignored_until = 0.0
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number is not None and signal.getsignal(number) != signal.SIG_IGN:  # as by nohup
                signal.signal(number, self._stop)
        sys.unraisablehook = self._repeat_if_swallowed

    def _stop(self, number: int, frame: Any) -> None:
        if time.monotonic() >= self._ignored_until:  # a second signal would interrupt the clean-up
            self.received, self._ignored_until = number, time.monotonic() + _CLEAN_UP_SECONDS
            raise _Stopped

    def _repeat_if_swallowed(self, unraisable: Any) -> None:
        """Python discards an exception in a destructor or in a callback from C, as LLVM makes."""
        if not isinstance(unraisable.exc_value, _Stopped):
            sys.__unraisablehook__(unraisable)
            return
        self._ignored_until = 0.0
        threading.Timer(0.05, _send_to_self, (self.received,)).start()

    def ignore(self) -> None:
        self._ignored_until = float("inf")


class _NoPandas:
    def find_spec(self, name: str, *where: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def start_arrow_without_pandas() -> None:
    """At its first conversion Arrow imports pandas if it can, which takes 0.2 s."""
    import pyarrow

    finder: Any = _NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        pyarrow.array([])
    finally:
        sys.meta_path.remove(finder)


def _send_to_self(number: int) -> None:
    if sys.platform == "win32":  # where `os.kill` ends the process at once
        signal.raise_signal(number)
    else:  # to the process and not this thread, so that the main thread wakes
        os.kill(os.getpid(), number)


def main() -> NoReturn:
    """Run the command in `sys.argv`, and end the process."""
    signals, status = _Signals(), 1
    gc.set_threshold(20_000, 20, 100)  # by default, collections take a fifth of the imports' time
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from stream_clf.cli.app import run

        status = run(sys.argv[1:])
        signals.ignore()
    except _Stopped:
        signals.ignore()
    _exit(status if signals.received is None else 128 + signals.received)


def _exit(status: int) -> NoReturn:
    """Skip the teardown of thousands of modules. Exit handlers remove temporary stores."""
    atexit._run_exitfuncs()  # noqa: SLF001 (the standard library has no public way)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, AttributeError):  # reported already, or absent
            stream.flush()
    os._exit(status)
