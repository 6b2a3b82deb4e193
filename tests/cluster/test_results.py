"""A cluster gives the single-machine result, and moves no more than it must."""

import json
import os
import pickle
import re
import sys
from collections import Counter

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client, get_task_stream, wait
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from stream_clf.data.arrays import as_dataset
from stream_clf.data.dataset import Dataset
from stream_clf.engine.budget import Footprint
from stream_clf.engine.graph import merge_tree
from stream_clf.engine.loader import Loader
from stream_clf.engine.plan import summarise
from stream_clf.errors import ClusterError
from stream_clf.stats.sums import SumsOf
from tests.catalog import MODELS, model_class
from tests.cluster.processes import (
    command,
    contents,
    finish,
    free_ports,
    on,
    rows,
    start,
    until,
    write_svmlight,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, y = rows(70_000)  # 5 MB: several tasks, and several buffers
BRIEF = {"max_iter": 2, "tol": None, "random_state": 0}
ONLINE = ("perceptron", "sgd-logistic", "pegasos")
EVERY_MODEL = {name: model_class(name)(**BRIEF if name in ONLINE else {}) for name in MODELS} | {
    "in order": sc.PegasosSVM(shuffle=False, **BRIEF),
    "averaged shards": sc.PegasosSVM(parallel="average", **BRIEF),
    "lbfgs": sc.LogisticRegression(solver="lbfgs", max_iter=4),
    "pipeline": make_pipeline(
        sc.features.StandardScaler(), sc.features.QuadraticFeatures(), sc.RidgeClassifier()
    ),
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return sc.write_dataset(tmp_path_factory.mktemp("data") / "a.zarr", X, y, chunk_rows=10_000)


@pytest.fixture(autouse=True)
def nothing_is_left_behind(client):
    def tasks():
        return client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.tasks))

    before = tasks()
    yield
    until(lambda: tasks() <= before, patience=15)
    assert not any(client.run(lambda: "sklearn" in sys.modules).values())


@pytest.mark.parametrize("name", EVERY_MODEL)
@pytest.mark.slow
def test_every_model_from_a_store(name, store, client):
    here = clone(EVERY_MODEL[name]).fit(store)
    expected = here.decision_function(X[:50])
    with on(client), get_task_stream(client) as stream:
        scores = clone(here).fit(store).decision_function(X[:50])
    assert stream.data
    np.testing.assert_array_equal(scores, expected)


@pytest.mark.parametrize("kind", ["numpy", "csr", "lazy", "persisted"])
@pytest.mark.parametrize("name", ["gaussian-nb", "logistic", "pegasos"])
@pytest.mark.slow
def test_each_family_from_each_container(name, kind, client):
    data = {"numpy": (X, y), "csr": (sp.csr_array(X), y)}.get(kind) or (
        da.from_array(X, chunks=(18_000, 5)) * 2,
        da.from_array(y, chunks=30_000),
    )
    here = clone(EVERY_MODEL[name]).fit(*data)
    expected = np.asarray(
        here.predict_proba(data[0]) if name != "pegasos" else here.predict(data[0])
    )
    with on(client):
        if kind == "persisted":
            data = client.persist(list(data))
            wait(data)
        there = clone(here).fit(*data)
        found = np.asarray(
            there.predict(data[0]) if name == "pegasos" else there.predict_proba(data[0])
        )
    np.testing.assert_array_equal(there.decision_function(X[:50]), here.decision_function(X[:50]))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.slow
def test_convert_evaluate_predict_and_cross_validate(client, tmp_path):
    raw = write_svmlight(tmp_path / "a.svm", 20_000)

    def work(name):
        data = sc.convert(raw, tmp_path / f"{name}.zarr", chunk_rows=3000, shuffle=True)
        model = sc.GaussianNB().fit(data)
        sc.write_predictions(model, data, tmp_path / f"{name}.csv", proba=True)
        folds = sc.cross_validate(sc.RidgeClassifier(), data, 3, {"alpha": [1, 1000]})
        table = (tmp_path / f"{name}.csv").read_text()
        return sc.evaluate(model, data).to_dict(), folds.scores.tolist(), hash(table)

    expected = work("here")
    with on(client):
        assert work("there") == expected
    np.testing.assert_array_equal(*(contents(tmp_path / f"{n}.zarr") for n in ("here", "there")))


def test_chunks_load_once_and_stay_where_they_are(store, client, tmp_path):
    log = tmp_path / "loads"

    def logged(chunk):
        with open(log, "a") as file:
            print(chunk.offset, os.getpid(), file=file)
        return chunk

    def received():
        totals = client.run(lambda dask_worker: dask_worker.transfer_incoming_log)
        return Counter(key for log in totals.values() for entry in log for key in entry["keys"])

    before = received()
    data = store.then(logged)
    with on(client), get_task_stream(client) as stream, data.passes(Footprint()) as passes:
        for _ in range(5):
            passes.run(summarise(SumsOf(8, 3), "class sums"))
        assert client.nbytes(summary=True)["load_chunks"] >= X.nbytes
    offsets, processes = np.loadtxt(log, int).T
    assert sorted(offsets) == list(range(0, 70_000, 10_000))
    assert os.getpid() not in processes
    moved = received() - before
    # An idle worker may take over a run, but runs do not travel with each pass.
    assert sum(times for key, times in moved.items() if "load_chunks" in str(key)) <= 4
    assert all(times == 1 for key, times in moved.items() if "parameters" in key)
    names = Counter(re.search(r"[a-z_]+", str(task["key"]))[0] for task in stream.data)
    assert names == {"load_chunks": 4, "parameters": 5, "class_sums": 20, "merge_class_sums": 5}


@pytest.mark.slow
def test_the_list_of_many_chunks_is_sent_once(store, client, monkeypatch):
    """Each chunk claims 8 MB, so that few are kept, and has a loader of its own to pickle."""
    few = sc.write_dataset(f"{store.store}.few", X[:3], y[:3]).loaders[0].source
    loaders = [Loader(pickle.loads(pickle.dumps(few)), 3, 2**23) for _ in range(2000)]
    data = Dataset.of(loaders, store.schema)
    graphs, get = [], client.get

    def measured(graph, *rest, **options):
        graphs.append((len(graph), len(pickle.dumps(graph))))
        return get(graph, *rest, **options)

    monkeypatch.setattr(client, "get", measured)
    with on(client), data.passes(Footprint()) as passes:
        sums = passes.run(summarise(SumsOf(8), "sums"))
    np.testing.assert_allclose(sums.sums[0], 2000 * X[:3].sum(axis=0))
    n_tasks, n_bytes = graphs[-1]
    assert n_tasks < 140
    assert n_bytes < 500 * n_tasks


def test_a_fit_and_a_lazy_result_never_give_one_key_two_tasks():
    lazy = da.from_array(X, chunks=(18_000, 5)) * 2
    [scores] = dask.optimize(sc.GaussianNB().fit(X, y).predict_proba(lazy))
    fitted, scored = as_dataset(lazy, y).graph, dict(scores.dask)
    for key in fitted.keys() & scored.keys():
        assert fitted[key].dependencies == scored[key].dependencies


def test_rows_that_workers_exchange_among_themselves(client):
    with on(client):
        exchanged = (da.from_array(X, chunks=(-1, 1)) + 0).rechunk((20_000, -1), method="p2p")
        model = sc.GaussianNB().fit(exchanged * 1, y)
    np.testing.assert_allclose(model.theta_, [X[y == k].mean(axis=0) for k in range(3)])


@pytest.mark.parametrize("n_runs", [1, 2, 3, 7, 16, 21, 70])
def test_merging_more_in_a_task_keeps_the_tree(n_runs):
    import dask.core
    from dask.task_spec import DataNode

    class Shape(str):
        def merge(self, other):
            return Shape(f"({self} {other})")

    def shape(levels):
        graph = {f"run{n}": DataNode(f"run{n}", Shape(n)) for n in range(n_runs)}
        return dask.core.get(graph, [merge_tree(graph, "x", levels)])[0]

    assert shape(1) == shape(2) == shape(6)


@pytest.mark.slow
def test_the_command_line(two_workers, tmp_path):
    raw, data, file = write_svmlight(tmp_path / "a.svm", 3000), tmp_path / "a.zarr", tmp_path / "m"
    there = "--scheduler", two_workers.address
    command("convert", raw, "-o", data, *there)
    command("fit", data, "--model", "lda", "-o", file, *there)
    running = [
        start("predict", file, data, *there),
        start("evaluate", file, raw, "--json", *there),
        start("cv", data, "--model", "lda", "--json", *there),
        start("info", data, "--verify", *there),
    ]
    table, report, folds, info = map(finish, running)
    data = sc.open_dataset(raw)
    model = sc.LinearDiscriminantAnalysis().fit(data)
    np.testing.assert_array_equal(sc.load(file).coef_, model.coef_)
    assert list(map(int, table.split()[1:])) == model.predict(data).compute().tolist()
    assert json.loads(report)["accuracy"] == model.score(data)
    assert repr(float(sc.cross_validate(model, data).best_score)) in folds
    assert "Every checksum matches" in info


@pytest.mark.slow
def test_an_unreachable_scheduler(store, tmp_path):
    address = f"tcp://127.0.0.1:{free_ports(1)[0]}"
    message = command("info", store.store, "--verify", "--scheduler", address, status=1)
    assert f"Cannot reach a Dask scheduler at {address}" in message


@pytest.mark.parametrize("path", ["/proc/self/cwd/own.zarr", "memory://own.zarr"])
def test_a_store_that_workers_cannot_see(path, client, tmp_path, monkeypatch):
    """Both paths mean another place in each process."""
    monkeypatch.chdir(tmp_path)
    data = sc.write_dataset(path, X[:100], y[:100])
    with on(client):
        for name in ("gaussian-nb", "logistic", "pegasos"):
            with pytest.raises(sc.DataError, match="a worker cannot see it"):
                clone(EVERY_MODEL[name]).fit(data)
        with pytest.raises(sc.DataError, match="a worker cannot see it"):
            sc.write_dataset(path, X[:100], y[:100], append=True)
    assert len(contents(path)) == 100


def test_a_cluster_without_workers(monkeypatch):
    monkeypatch.setattr("stream_clf.engine.workers._WAIT_SECONDS", 0.1)
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=0, **settings), pytest.raises(ClusterError, match="No worker joined"):
        sc.GaussianNB().fit(X[:100], y[:100])
