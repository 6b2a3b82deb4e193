"""Holding BLAS to one thread while tasks run: parallelism comes from chunks."""

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator
from typing import Any

from threadpoolctl import ThreadpoolController


class _ProcessLimit:
    """Set by the first thread to start work, and restored by the last to finish."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit: Any = None

    @contextlib.contextmanager
    def held(self, libraries: Any) -> Iterator[None]:
        with self._lock:
            if self._users == 0:
                self._limit = libraries.limit(limits=1)
                # threadpoolctl now heeds this thread alone, until it leaves a `with` block. The
                # last task may end on another thread, so leave one that changes nothing.
                with libraries.limit(limits=1):
                    pass
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    with self._limit:  # restores the limits as it ends
                        pass


_process_limit = _ProcessLimit()


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """A context, or a decorator, for the work of any thread."""
    per_process, per_thread = _libraries("scipy.linalg" in sys.modules)
    with _process_limit.held(per_process), per_thread.limit(limits=1):
        yield


@functools.cache
def _libraries(scipy_loaded: bool) -> tuple[Any, Any]:
    """The BLAS libraries with one limit for the process, and those with one for each thread.

    Finding them takes milliseconds. SciPy brings a BLAS of its own, so look again after it.
    """
    blas = ThreadpoolController().select(user_api="blas")
    paths: dict[bool, list[str]] = {False: [], True: []}
    for library in blas.info():
        kind = library["internal_api"], library.get("threading_layer")
        paths[kind[0] == "mkl" or kind == ("openblas", "openmp")].append(library["filepath"])
    return blas.select(filepath=paths[False]), blas.select(filepath=paths[True])
