"""The limits of memory, of cores and of BLAS threads."""

import os
import subprocess
import sys

import psutil
import pytest

from stream_clf.engine.machine import usable_cores, usable_memory


@pytest.mark.parametrize(
    ("line", "mount", "name", "unlimited"),
    [
        ("0::/batch/job/step", "", "memory.max", "max"),
        ("4:memory:/batch/job/step", "memory", "memory.limit_in_bytes", str(2**63 - 4096)),
        ("4:cpu,memory:/batch/job/step", "memory", "memory.limit_in_bytes", str(2**63 - 4096)),
    ],
)
@pytest.mark.parametrize("limited", ["", "batch/job", "batch/job/step"])
def test_any_level_of_a_cgroup_may_hold_the_limit(tmp_path, line, mount, name, unlimited, limited):
    assert usable_memory(tmp_path / "empty") == psutil.virtual_memory().total
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"5:pids:/other\n{line}\n")
    for level, limit in {
        "": unlimited,
        "other": "1",
        "batch/job/step": unlimited,
        limited: "7",
    }.items():
        (folder := tmp_path / "sys/fs/cgroup" / mount / level).mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{limit}\n")
    assert usable_memory(tmp_path) == 7


@pytest.mark.parametrize(("quota", "cores"), [(None, 64), (50_000, 1), (250_000, 3), (10**8, 64)])
@pytest.mark.parametrize("line", ["0::/batch/job", "4:cpu,cpuacct:/batch/job"])
def test_a_quota_limits_the_cores(tmp_path, monkeypatch, line, quota, cores):
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: range(64), raising=False)
    files = {
        "proc/self/cgroup": line,
        "sys/fs/cgroup/batch/cpu.max": f"{quota or 'max'} 100000",
        "sys/fs/cgroup/cpu/batch/cpu.cfs_quota_us": quota or -1,
        "sys/fs/cgroup/cpu/batch/cpu.cfs_period_us": 100_000,
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert usable_cores(tmp_path) == cores


LIMITS = """
import ctypes, sys
import numpy as np
from distributed import Client
from stream_clf.data.arrays import as_dataset
from stream_clf.engine.config import config
from stream_clf.engine.mapping import map_in_order

blas = ctypes.CDLL(sys.argv[1])
assert blas.openblas_get_parallel() == 2  # the build is on OpenMP

def threads(_):
    return ctypes.CDLL(sys.argv[1]).omp_get_max_threads()

class Threads:
    def start(self):
        return 0
    def add(self, most, chunk):
        assert threads(chunk) == 1
        return most + 1

def check():
    data = as_dataset(np.zeros((400_000, 2)), chunk_rows=50_000)
    assert data.reduce(Threads(), "reduce") == 8
    with data.mapped(threads, "map") as found:
        assert set(found) == {1}
    assert set(map_in_order(threads, range(8), "stream")) == {1}
    lazy = data.lazy_array(lambda c: np.full(c.n_rows, threads(c)), np.arange(0), "lazy")
    assert lazy.max().compute() == 1
    assert threads(None) == 3

with config(threads=2):
    check()
    one_process = {"processes": False, "n_workers": 1, "threads_per_worker": 2}
    with Client(**one_process, dashboard_address="127.0.0.1:0"):
        check()
"""


@pytest.mark.slow
def test_blas_on_openmp_is_serial_in_every_task_and_restored():
    if (library := os.environ.get("STREAM_CLF_OPENMP_BLAS")) is None:
        pytest.skip("set STREAM_CLF_OPENMP_BLAS to an OpenMP build of OpenBLAS, as .ci/run does")
    environment = os.environ | {"OMP_NUM_THREADS": "3"}
    subprocess.run([sys.executable, "-c", LIMITS, library], env=environment, check=True)
