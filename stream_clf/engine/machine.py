"""The cores and the memory that this process may use. Dask can tell too, but imports slowly."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path


@functools.cache
def usable_cores(root: Path = Path("/")) -> int:
    import psutil

    affinity = getattr(psutil.Process(), "cpu_affinity", None)  # macOS has none
    quotas = _read_limits(root, "cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    shares = [math.ceil(quota / period) for quota, period in quotas if quota > 0]
    return min([len(affinity()) if affinity else os.cpu_count() or 1, *shares])


@functools.cache
def usable_memory(root: Path = Path("/")) -> int:
    import psutil

    limits = _read_limits(root, "memory", ["memory.max"], ["memory.limit_in_bytes"])
    return min([int(psutil.virtual_memory().total), *(limit for [limit] in limits)])


def _read_limits(
    root: Path, controller: str, of_version_2: list[str], of_version_1: list[str]
) -> Iterator[list[int]]:
    """The numbers in these files of each cgroup that the process is in.

    Batch schedulers put a job in a nested cgroup, and any level may hold the limit.
    """
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers:
            mount, names = root / "sys/fs/cgroup", of_version_2
        elif controller in controllers.split(","):
            mount, names = root / "sys/fs/cgroup" / controller, of_version_1
        else:
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                texts = [(mount / level / name).read_text() for name in names]
                yield [int(word) for text in texts for word in text.split()]
