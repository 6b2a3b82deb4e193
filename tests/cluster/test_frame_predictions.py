"""Predictions of a Dask frame are lazy, and stay beside their rows."""

import contextlib

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from tests.cluster.processes import on


def table(n_rows, seed=0):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, n_rows))
    job = random.choice(["cook", "pilot", "red clerk"], n_rows)
    y = np.where(a + (job == "cook") + random.normal(size=n_rows) > 0, "yes", "no")
    ids = np.arange(n_rows)
    return pd.DataFrame({"id": ids, "team": ids % 7, "a": a, "b": b, "job": job, "y": y})


TABLE = table(3000)
INPUTS = {"raw": ["a", "b", "job"], "numeric": ["a", "b"], "texts": "job"}


def fitted(kind, steps=False):
    model = sc.LogisticRegression()
    if steps:
        model = make_pipeline(sc.features.StandardScaler(), sc.features.QuadraticFeatures(), model)
    return model.fit(TABLE[INPUTS[kind]], TABLE.y)


@pytest.fixture(params=["threads", pytest.param("cluster", marks=pytest.mark.slow)])
def executor(request):
    on_cluster = request.param == "cluster"
    with on(request.getfixturevalue("client")) if on_cluster else contextlib.nullcontext():
        yield


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    """Dask joins such files when few columns are read, and each has the same index."""
    folder = tmp_path_factory.mktemp("rows")
    dd.from_pandas(TABLE, 6).to_parquet(folder, write_index=False)
    return dd.read_parquet(folder)


class NoWork(Callback):
    def _start(self, graph):
        raise AssertionError("Something was computed.")


@pytest.mark.slow
@pytest.mark.parametrize("steps", [False, True])
@pytest.mark.parametrize("kind", INPUTS)
def test_results_are_lazy_with_a_block_for_each_partition(frame, kind, steps):
    model = fitted(kind, steps and kind != "texts")
    if steps and kind == "texts":
        model = make_pipeline(sc.features.TfidfTransformer(), model).fit(TABLE.job, TABLE.y)

    def results(X):
        methods = "predict", "predict_proba", "predict_log_proba", "decision_function"
        found = [getattr(model, method)(X) for method in methods]
        return [*found, sc.decide(model, X, [[0, 1], [5, 0]]), *sc.top_k(model, X, 2)]

    with NoWork():
        lazy = results(frame[frame.id >= 1000][INPUTS[kind]])
        assert all(isinstance(r, da.Array) and r.npartitions == 6 and repr(r) for r in lazy)
        frame[frame.id >= 1000].assign(p=lazy[1][:, 1], best=lazy[5][:, 0])
    for found, expected in zip(
        dask.compute(*lazy), results(TABLE[1000:][INPUTS[kind]]), strict=True
    ):
        assert found.dtype == expected.dtype
        (assert_allclose if found.dtype == float else assert_array_equal)(found, expected)


TEAMS = pd.DataFrame({"team": range(7), "size": range(7)})
CHANGES = {
    "none": lambda frame: frame,
    "filter": lambda frame: frame[(frame.a > 0) & (frame.id > 1200)],
    "shuffle": lambda frame: frame.shuffle("team", ignore_index=True),
    "merge": lambda frame: frame.merge(dd.from_pandas(TEAMS, 3), on="team", broadcast=False),
    "set_index": lambda frame: frame.set_index("team"),
    "no order": lambda frame: frame.map_partitions(lambda f: f.sample(frac=1, ignore_index=True)),
}


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", INPUTS)
def test_assigned_results_are_beside_their_rows(frame, kind, change, executor):
    model, frame = fitted(kind), CHANGES[change](frame)
    expected = model.predict_proba(TABLE[INPUTS[kind]])[:, 1]
    lazy = model.predict_proba(frame if kind == "raw" else frame[INPUTS[kind]])[:, 1]
    scored = frame.assign(p=lazy)
    assert len(scored) == len(frame)
    narrow = frame[["id"]].assign(p=lazy)
    for rows in scored, scored[["id", "p"]], scored[scored.p > 0.4][["p", "id"]], narrow:
        rows = rows.compute()
        assert rows.id.is_unique and len(rows) > 100
        assert_allclose(rows.p, expected[rows.id])


def test_large_partitions():
    model, rows = fitted("raw"), table(800_000, 1)
    frame = dd.from_pandas(rows, 2)
    frame["p"] = model.predict_proba(frame)[:, 1]
    assert_allclose(frame.p.compute(), model.predict_proba(rows)[:, 1])


def test_results_work_as_arrays_of_known_size(frame):
    model = fitted("raw")
    lazy, expected = model.predict_proba(frame), model.predict_proba(TABLE)
    assert (lazy.shape, len(lazy), lazy[:, 0].shape) == ((3000, 2), 3000, (3000,))
    assert_allclose(lazy[495:505, 1], expected[495:505, 1])
    assert_allclose(lazy.persist().mean(axis=0), expected.mean(axis=0))
    assert (model.predict(frame) == TABLE.y.to_numpy(str)).mean() == model.score(TABLE, TABLE.y)
    assert_allclose(TABLE.assign(p=lazy[:, 1]).p, expected[:, 1])
    assert_allclose(frame.assign(p=lazy[:, 1] * 2).compute().p, expected[:, 1] * 2)
    keys = dd.from_pandas(TABLE[["id"]], 6)  # from another source, with another index
    keys["p"] = model.predict_proba(frame[INPUTS["raw"]])[:, 1]
    assert_allclose(keys.compute().p, expected[:, 1])
    lazy[0] = expected[0] = 0
    assert_allclose(frame.assign(p=lazy[:, 1]).compute().p, expected[:, 1])


def test_what_cannot_be_aligned_is_refused(frame):
    model, shuffled = fitted("raw"), frame.shuffle("team")
    lazy = model.predict_proba(shuffled)[:, 1]
    assert lazy.shape == lazy.compute().shape == (3000,)
    for attempt in (
        lambda: lazy > 0.5,
        lazy.persist,
        lambda: dd.from_dask_array(lazy, index=shuffled.index),
        lambda: shuffled.persist().assign(p=lazy),
        lambda: shuffled.assign(p=model.predict(frame)),
    ):
        with pytest.raises(sc.DataError, match="persist the frame first"):
            attempt()
    with pytest.raises(sc.DataError, match="differ in length"):
        frame[frame.a > 0].assign(p=model.predict(frame)).compute(scheduler="sync")


def test_errors_come_early_or_name_the_partition(frame):
    """On threads, tasks would outlive the error, and pandas would reset later warning filters."""
    with NoWork(), pytest.raises(sc.DataError, match="job"):
        fitted("raw").predict(frame[["a", "b"]])
    spoilt = frame[["a", "b"]].assign(b=frame.b.where(frame.id != 1003))
    with pytest.raises(sc.DataError, match=r"Partition 2 .* NaN in row 3,"):
        fitted("numeric").predict(spoilt).compute(scheduler="sync")


def test_new_levels_are_reported(frame, executor):
    with pytest.warns(sc.DataWarning, match="job"):
        fitted("raw").predict(frame.assign(job="diver")).compute()


@pytest.mark.parametrize("kind", ["raw", "numeric"])
def test_shares_become_a_column_after_a_filter(frame, kind):
    model, later = fitted(kind), frame[frame.id > 1600]
    with NoWork():
        shares = sc.explain(model, later[INPUTS[kind]]).values[:, 0]
    expected = sc.explain(model, TABLE[INPUTS[kind]][1601:]).values[:, 0]
    assert_allclose(later.assign(share=shares).compute().share, expected)
