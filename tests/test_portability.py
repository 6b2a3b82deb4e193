"""The package works without what Python lacks on Windows. That is no test on Windows itself."""

import subprocess
import sys

import pytest

PROGRAM = """
import importlib, mmap, os, pkgutil, re, signal, sys, tempfile

# Other packages choose their calls by the name of the platform, which is still this one.
import dask.array, dask.dataframe, distributed, numba, psutil, sklearn.naive_bayes, zarr
import numpy as np

for name in "resource fcntl termios tty pty pwd grp syslog".split():
    sys.modules[name] = None
ABSENT = {
    os: "p(read|write)v?|(read|write)v|f?statvfs|fork.*|register_at_fork|sched_.*|posix_.*|sysconf"
    "|get(e?[ug]id|pgid|loadavg)|uname|mkfifo|killpg|setsid|f?chown|fdatasync|sync|sendfile|lockf"
    "|O_(CLOEXEC|DIRECT|DIRECTORY|NOFOLLOW|NONBLOCK|SYNC|TMPFILE)",
    mmap: "(MAP|PROT|MADV)_.*",
    signal: "SIG(HUP|PIPE|ALRM|KILL|QUIT|USR.|CHLD|STOP|CONT|WINCH|BUS)|alarm|pause|[gs]etitimer"
    "|pthread_.*|sig(wait.*|interrupt)",
}
for module, pattern in ABSENT.items():
    for name in filter(re.compile(pattern).fullmatch, dir(module)):
        delattr(module, name)
tempfile.TemporaryFile = tempfile.NamedTemporaryFile  # as on Windows

import stream_clf as sc
from stream_clf.cli import main

for module in pkgutil.walk_packages(sc.__path__, "stream_clf."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)

X = np.random.default_rng(0).normal(size=(6000, 8))
y = (X[:, 0] > 0).astype(int)
data = sc.write_dataset("rows.zarr", X, y)
expected = sklearn.naive_bayes.GaussianNB().fit(X, y).predict_proba(X)
model = sc.GaussianNB().fit(data)
assert np.allclose(model.predict_proba(data).compute(), expected)
with sc.config(memory="200kB"):  # so that shuffled blocks are read from the files
    assert sc.PegasosSVM(max_iter=2, tol=None).fit(data).score(X, y) > 0.9
sc.save(model, "model.sclf")
sys.argv = ["stream-clf", "info", "rows.zarr", "--verify"]
main()
"""


@pytest.mark.slow
def test_without_posix_calls(tmp_path):
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert b"6,000" in done.stdout
