"""Processes that die, come late, or get in each other's way."""

import contextlib
import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone

import stream_clf as sc
import stream_clf.models.fitting
from stream_clf.errors import ClusterError
from tests.cluster.processes import (
    PATIENCE,
    Cluster,
    addresses,
    command,
    contents,
    finish,
    on,
    rows,
    start,
    until,
    write_svmlight,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
X, y = rows(140_000, n_classes=2)


def python(*arguments, **options):
    words = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def gated(plan, folder, at_pass):
    """The plan, but in one of its passes every worker signs in and waits for the gate to open."""

    @dataclass
    class Gate:
        reducer: object

        def start(self):
            return self.reducer.start()

        def add(self, summary, chunk):
            (folder / f"{os.getpid()}.pid").touch()
            while not (folder / "open").exists():
                time.sleep(0.01)
            return self.reducer.add(summary, chunk)

    answer = None
    for number in range(1, 1000):
        try:
            request = plan.send(answer)
        except StopIteration as stop:
            return stop.value
        if number == at_pass:
            request = type(request)(Gate(request.reducer), request.name, request.order)
        answer = yield request


@pytest.fixture(scope="module")
def mortal(tmp_path_factory):
    """A cluster whose workers may be killed."""
    with Cluster(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.add_worker()
        with Client(cluster.address, timeout=PATIENCE, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=PATIENCE)
            yield cluster, client


@pytest.mark.parametrize(
    ("model", "at_pass"),
    [
        (sc.GaussianNB(), 1),
        (sc.LogisticRegression(), -1),
        (sc.PegasosSVM(max_iter=3, tol=None), 2),
        (sc.BoostedTreesClassifier(16), 4),
    ],
    ids=["one-pass", "newton", "online", "trees"],
)
def test_a_worker_joins_and_another_is_killed_in_mid_fit(
    model, at_pass, mortal, tmp_path, monkeypatch
):
    cluster, client = mortal
    monkeypatch.setattr("stream_clf.engine.cluster._BATCHES_PER_TASK", 1)
    data = sc.write_dataset(tmp_path / "a.zarr", X, y, chunk_rows=10_000)
    expected = clone(model).fit(data)
    at_pass = expected.n_passes_ + 1 if at_pass < 0 else at_pass
    plan_of = stream_clf.models.fitting.plan_of
    monkeypatch.setattr(
        "stream_clf.models.fitting.plan_of", lambda *a: gated(plan_of(*a), tmp_path, at_pass)
    )

    def fit():
        with client.as_current():
            return clone(model).fit(data)

    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(fit)
        try:
            until(lambda: list(tmp_path.glob("*.pid")) or fitting.done())
            [veteran] = addresses(client)
            newcomer = cluster.add_worker()
            until(lambda: newcomer in addresses(client))
            assert not fitting.done()
            cluster.workers[veteran].kill()  # it holds every kept chunk, and is at work
            cluster.workers[veteran].wait()
        finally:
            (tmp_path / "open").touch()
        fitted = fitting.result(PATIENCE)
    assert (tmp_path / f"{cluster.workers[newcomer].pid}.pid").exists()
    np.testing.assert_array_equal(fitted.decision_function(X), expected.decision_function(X))


def test_a_worker_without_the_package(mortal, tmp_path):
    """Its site-packages has a link to everything in ours, but for stream_clf."""
    cluster, client = mortal
    packages = Path(np.__file__).parents[1]
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    [theirs] = (tmp_path / "bare").glob("lib/*/site-packages")
    for entry in packages.iterdir():
        if "stream_clf" not in entry.name:
            (theirs / entry.name).symlink_to(entry)
    name = cluster.add_worker(python=tmp_path / "bare/bin/python", PYTHONPATH="")
    address = until(lambda: addresses(client).get(name))
    with on(client), pytest.raises(ClusterError, match=f"{address} has no stream_clf. Install"):
        sc.GaussianNB().fit(X, y)
    cluster.workers[name].kill()


def test_a_writer_that_is_killed_anywhere_or_fills_the_disk(tmp_path):
    root = Path(__file__).parents[2]
    deaths = json.loads(finish(python("-m", "tests.cluster.dying_writer", tmp_path, cwd=root)))
    assert min(deaths["convert"], deaths["replace"], deaths["append"]) > 20
    assert deaths["save"] >= 3


APPENDER = """
import sys, numpy as np, stream_clf as sc
sc.open_dataset(sys.argv[1]).loaders[0].load()
print(flush=True), input()
for mark in range(int(sys.argv[2]), 60, 2):
    try:
        sc.write_dataset(sys.argv[1], np.full((3, 2), mark / 1), [0, 1, 1], append=True)
        print(mark)
    except sc.DataError as error:
        assert "Another writer" in str(error), error
"""


def test_two_processes_append_at_once(tmp_path):
    store = tmp_path / "a.zarr"
    sc.write_dataset(store, np.full((3, 2), -1.0), [0, 1, 1])
    writers = [python("-c", APPENDER, store, first, stdin=subprocess.PIPE) for first in (0, 1)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        print(file=writer.stdin, flush=True)
    landed = [int(mark) for writer in writers for mark in finish(writer).split()]
    assert len(landed) >= 30  # each refusal is due to a commit of the other
    assert sorted(contents(store)[:, 0]) == sorted([-1, *landed] * 3)
    assert len(list(store.glob("parts/*/X"))) == 1 + len(landed)


def test_a_killed_command_goes_on_from_its_checkpoint(tmp_path):
    data = sc.write_dataset(tmp_path / "a.zarr", X, y)
    checkpoint, file = tmp_path / "fit.checkpoint", tmp_path / "m.sclf"
    settings = "--model", "pegasos", "-p", "max_iter=80", "-p", "tol=None"
    arguments = "fit", data.store, *settings, "--checkpoint", checkpoint, "-o", file
    with start(*arguments) as process:
        until(lambda: checkpoint.exists() or process.poll() is not None)
        process.kill()
    assert checkpoint.exists() and not file.exists()
    command(*arguments)
    unbroken, resumed = sc.PegasosSVM(max_iter=80, tol=None).fit(data), sc.load(file)
    np.testing.assert_array_equal(resumed.coef_, unbroken.coef_)
    assert resumed.history_ == unbroken.history_
    assert resumed.n_passes_ <= 80 and not checkpoint.exists()


def test_ctrl_c_ends_an_endless_fit_and_leaves_only_the_checkpoint(tmp_path):
    raw, checkpoint = write_svmlight(tmp_path / "a.svm", 5000), tmp_path / "fit.checkpoint"
    (scratch := tmp_path / "scratch").mkdir()
    settings = "--model", "pegasos", "-p", "max_iter=1000000000", "-p", "tol=None"
    process = start(
        *("fit", raw, *settings, "--checkpoint", checkpoint, "-o", tmp_path / "m.sclf"),
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's & ignores it
    )
    until(lambda: checkpoint.exists() or process.poll() is not None)
    assert list(scratch.iterdir())
    process.send_signal(signal.SIGINT)
    finish(process, 130)
    assert sorted(tmp_path.rglob("*")) == [raw, checkpoint, scratch]


SUMS = """
import sys, numpy as np
from stream_clf.kernels import products
rows = np.arange(12).reshape(4, 3).astype(sys.argv[1])
from scipy.sparse import csr_array
from stream_clf.chunk import as_rows
sums = products.product(as_rows(csr_array(rows)), np.ones((3, 1)))
print(products.__file__, sums.ravel().tolist())
"""


def test_processes_on_an_empty_cache_and_one_that_can_write_nowhere(tmp_path):
    """Files stand where the caches' folders would be made, which stops even root."""
    package = Path(sc.__file__).parent
    shutil.copytree(package, tmp_path / "stream_clf", ignore=shutil.ignore_patterns("__pycache__"))
    (blocked := tmp_path / "stream_clf/kernels/__pycache__").touch()
    nowhere = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    nowhere |= dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(blocked))
    cached = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    types = ("float32", "float64", "uint8")
    racing = [python("-c", SUMS, dtype, env=cached) for dtype in types]
    uncached = python("-c", SUMS, "float64", env=nowhere, cwd=tmp_path)
    printed = [*map(finish, racing), finish(uncached)]
    assert printed[-1].startswith(str(tmp_path))
    compiled = sorted((tmp_path / "cache").rglob("*.nbc"))
    printed += map(finish, [python("-c", SUMS, dtype, env=cached) for dtype in types])
    assert compiled and sorted((tmp_path / "cache").rglob("*.nbc")) == compiled
    assert all(line.endswith("[3.0, 12.0, 21.0, 30.0]\n") for line in printed)


@pytest.mark.parametrize("kind", ["files", "array", "frame", "frame on threads"])
def test_a_failed_append_leaves_no_task_writing(kind, client, tmp_path):
    def read(number):
        """The second block is refused while a later one is being written, in many parts."""
        time.sleep(0.3 * (number == 1))
        return np.full((sizes[number], 2), np.inf if number == 1 else 1.0)

    sizes = 2, 2, 2000, 2000
    lines, store = "1.5,2.25,0\n0.5,3.5,1\n", tmp_path / "s.zarr"
    texts = {"old": lines * 10, "bad": lines * 30_000 + "oops,1,0\n", "long": lines * 1_000_000}
    for name, text in texts.items():
        with gzip.open(tmp_path / f"{name}.csv.gz", "wt", compresslevel=1) as file:
            file.write("a,b,y\n" + text)
    blocks = [da.from_delayed(dask.delayed(read)(n), (sizes[n], 2), float) for n in range(4)]
    slow = da.concatenate(blocks)
    if kind == "array":
        sc.write_dataset(store, np.ones((2, 2)), [0, 1])
    else:
        sc.convert(tmp_path / "old.csv.gz", store, label="y")
    before = sorted(os.listdir(store / "parts"))
    with contextlib.nullcontext() if "threads" in kind else on(client), pytest.raises(sc.DataError):
        if kind == "array":
            sc.write_dataset(store, slow, np.arange(len(slow)) % 2, chunk_rows=2, append=True)
        elif kind == "files":
            new = [tmp_path / "bad.csv.gz", tmp_path / "long.csv.gz"]
            sc.convert(new, store, append=True, chunk_rows=20_000)
        else:
            frame = dd.from_dask_array(slow, list("ab")).assign(y=1)
            sc.convert(frame, store, append=True, chunk_rows=2)
    time.sleep(2)
    assert sorted(os.listdir(store / "parts")) == before


def test_an_adaptive_cluster_starts_a_worker_for_a_fit(monkeypatch):
    monkeypatch.setattr("stream_clf.engine.workers._WAIT_SECONDS", 0.5)  # less than a start takes
    monkeypatch.setattr(os, "environ", os.environ.copy())  # LocalCluster sets thread limits in it
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **settings) as cluster, Client(cluster):
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=100)
        model = sc.GaussianNB().fit(X[:500], y[:500])
    np.testing.assert_allclose(model.theta_[1], X[:500][y[:500] == 1].mean(axis=0))
