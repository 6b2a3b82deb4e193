"""The settings and the cluster that passes run under."""

import contextlib
import functools
import re
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
    from dask.system import CPU_COUNT  # which heeds affinity and a container's quota

    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    return Settings(_usable_memory() // 2, CPU_COUNT, on_terminal)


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
    import dask.utils

    # Dask by itself would read "GB" as 1 GB, and "1 2GB" as 12 GB.
    if match := re.fullmatch(r"([\d.e+]+) *i?([a-z]*)", str(size).strip().lower()):
        with contextlib.suppress(ValueError, OverflowError):
            if float(match[1]) > 0:
                return int(dask.utils.parse_bytes(match[1] + match[2]))
    raise ValueError(
        f"{setting('memory')} must be a positive size such as '500MB' or '2GiB', not {size!r}."
    )


@functools.cache
def _usable_memory() -> int:
    import psutil

    return min([int(psutil.virtual_memory().total), *cgroup_memory_limits(Path("/"))])


def cgroup_memory_limits(root: Path) -> Iterator[int]:
    """Batch schedulers put a job in a nested cgroup, and any level may hold the limit."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers:  # version 2
            mount, name = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                yield int((mount / level / name).read_text())
