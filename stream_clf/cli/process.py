"""The entry point: handling signals, and starting and exiting quickly."""

import atexit
import contextlib
import gc
import io
import os
import sys
from typing import NoReturn

from stream_clf.engine.stop import Stop, Stopped


def main() -> NoReturn:
    """Run the command in `sys.argv`, and end the process."""
    gc.set_threshold(20_000, 20, 100)  # by default, collections take a fifth of the imports' time
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with Stop() as stop:
        sys.unraisablehook, status = stop.repeat_if_swallowed, 1
        with contextlib.suppress(Stopped), stop.at_once():
            from stream_clf.cli.app import run

            status = run(sys.argv[1:])
        _exit(128 + stop.number if stop.requested else status)


def _exit(status: int) -> NoReturn:
    """Skip the teardown of thousands of modules. Exit handlers remove temporary stores."""
    atexit._run_exitfuncs()  # noqa: SLF001 (the standard library has no public way)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, AttributeError):  # reported already, or absent
            stream.flush()
    os._exit(status)
