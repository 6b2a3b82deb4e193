"""The settings and the cluster that passes run under."""

import contextlib
import re
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from stream_clf.engine.machine import usable_cores, usable_memory
from stream_clf.flags import setting


@dataclass(frozen=True)
class Settings:
    memory: int
    threads: int
    progress: bool


_chosen: ContextVar[Settings | None] = ContextVar("stream_clf_settings", default=None)


def settings() -> Settings:
    """The settings in force."""
    if chosen := _chosen.get():
        return chosen
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    return Settings(usable_memory() // 2, usable_cores(), on_terminal)


def active_client() -> Any:
    """The `distributed.Client` in force, or None. Inside a worker's task there is none."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    try:
        distributed.get_worker()
    except ValueError:
        try:
            return distributed.Client.current()
        except ValueError:
            pass
    return None


@contextlib.contextmanager
def config(
    memory: int | str | None = None, threads: int | None = None, progress: bool | None = None
) -> Iterator[None]:
    """Set the resources of the calls in a `with` block.

    Parameters
    ----------
    memory : int or str, optional
        The budget for kept chunks, buffers and the model, in bytes or as text like ``"1GB"``.
        By default half of what the process may use. On a cluster each worker's own limit governs
        the chunks that it keeps.
    threads : int, optional
        Threads of a pass on this machine. By default one per usable core.
    progress : bool, optional
        Whether to draw progress bars. By default only when standard error is a terminal.
    """
    if threads is not None and threads < 1:
        raise ValueError(f"{setting('threads')} must be at least 1, not {threads}.")
    outer = settings()
    token = _chosen.set(
        Settings(
            outer.memory if memory is None else parse_bytes(memory),
            threads or outer.threads,
            outer.progress if progress is None else progress,
        )
    )
    try:
        yield
    finally:
        _chosen.reset(token)


def parse_bytes(size: int | str) -> int:
    if match := re.fullmatch(r"([\d.e+]+) *([kmgtp]?)(i?)b?", str(size).strip().lower()):
        number, prefix, is_binary = match.groups()
        unit = (1024 if is_binary else 1000) ** ["", *"kmgtp"].index(prefix)
        with contextlib.suppress(ValueError, OverflowError):
            if float(number) > 0:
                return int(float(number) * unit)
    raise ValueError(
        f"{setting('memory')} must be a positive size such as '500MB' or '2GiB', not {size!r}."
    )
