"""Rows stay with their labels and weights, though each run of a Dask task orders them anew."""

import contextlib
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.core import get_dependencies
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from stream_clf.data.arrays import as_dataset
from tests.cluster.processes import contents, on, rows

X, y = rows(3000, 3, n_classes=2)
WEIGHTS = 0.5 + X[:, 1]
VALUES = np.column_stack([X, y, WEIGHTS])
TABLE = pd.DataFrame(X, columns=list("abc")).assign(y=y, w=WEIGHTS, id=range(len(y)))
REFERENCE = LogisticRegression(tol=1e-10).fit(X, y, WEIGHTS)


@pytest.fixture(params=["threads", pytest.param("cluster", marks=pytest.mark.slow)])
def executor(request):
    on_cluster = request.param == "cluster"
    with on(request.getfixturevalue("client")) if on_cluster else contextlib.nullcontext():
        yield


def unordered(n_blocks):
    def read(block):
        return np.random.default_rng().permutation(block)

    blocks = np.split(VALUES, n_blocks)
    values = da.concatenate(
        [da.from_delayed(dask.delayed(read)(b), b.shape, float) for b in blocks]
    )
    return values[:, :3], values[:, 3].astype(int), values[:, 4]


def columns_of(frame):
    return frame[list("abc")], frame.y, frame.w


def merged(n_partitions):
    other = dd.from_pandas(pd.DataFrame({"id": TABLE.id, "z": 1}), 3)
    return dd.from_pandas(TABLE, n_partitions).merge(other, on="id", broadcast=False)


def rechunked():
    features, labels, weights = unordered(6)
    return features, labels.rechunk(-1), weights.rechunk(700)


SOURCES = {
    "array": lambda: unordered(5),
    "shuffle": lambda: columns_of(dd.from_pandas(TABLE, 4).shuffle("id")),
    "merge": lambda: columns_of(merged(6)),
    "joined partitions": lambda: columns_of(merged(4).repartition(npartitions=2)),
}


@pytest.mark.slow
@pytest.mark.parametrize("source", SOURCES)
def test_fits_scores_and_stores(source, executor, tmp_path):
    features, labels, weights = SOURCES[source]()
    model = sc.LogisticRegression().fit(features, labels, weights)
    np.testing.assert_allclose(model.coef_, REFERENCE.coef_, atol=1e-4)
    assert model.score(features, labels, weights) == pytest.approx(model.score(X, y, WEIGHTS))
    first = features[:, 0] if isinstance(features, da.Array) else features.a
    auc = sc.evaluate_scores(labels, first, sample_weight=weights).roc_auc
    assert auc == pytest.approx(roc_auc_score(y, X[:, 0], sample_weight=WEIGHTS))
    store = sc.write_dataset(tmp_path / "s.zarr", features, labels, weights, chunk_rows=250)
    assert max(loader.n_rows for loader in store.loaders) <= 250
    written = contents(store)
    np.testing.assert_array_equal(written[written[:, 0].argsort()], VALUES[X[:, 0].argsort(), :4])


def test_threads_pair_arrays_that_are_cut_three_ways():
    model = sc.LogisticRegression().fit(*rechunked())
    np.testing.assert_allclose(model.coef_, REFERENCE.coef_, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_centred_rows_keep_labels_that_are_cut_elsewhere(seed):
    random = np.random.default_rng(seed)
    features, labels, _ = unordered(random.choice([6, 10, 20]))
    for n_cuts in random.integers(0, 9, 1 + seed % 2):
        edges = np.unique([0, len(y), *random.integers(1, len(y), n_cuts)])
        labels = labels.rechunk((tuple(np.diff(edges).tolist()),))
    model = sc.GaussianNB().fit(features - features.mean(axis=0), labels)
    np.testing.assert_allclose(model.theta_[1], X[y == 1].mean(axis=0) - X.mean(axis=0))


@pytest.mark.slow
def test_a_cluster_refuses_unordered_blocks_of_which_it_could_lose_only_one_column(client):
    with on(client), pytest.raises(sc.DataError, match="Do not rechunk"):
        sc.GaussianNB().fit(*rechunked())


def test_no_block_of_one_column_is_a_task_that_a_cluster_could_keep_by_itself():
    data = as_dataset(*unordered(5))
    assert [get_dependencies(data.graph, *loader.inputs) for loader in data.loaders] == [set()] * 5


def test_arrays_that_dask_has_shuffled_apart_are_refused(executor):
    frame = dd.from_pandas(TABLE, 4).shuffle("id")
    features, labels, _ = (column.to_dask_array() for column in columns_of(frame))
    for beside in labels, labels.compute():
        with pytest.raises(sc.DataError, match="persist the frame first"):
            sc.GaussianNB().fit(features, beside)
    features, labels, _ = (column.to_dask_array() for column in columns_of(frame.persist()))
    model = sc.GaussianNB().fit(features, labels)
    np.testing.assert_allclose(model.theta_[1], X[y == 1].mean(axis=0))


def test_a_pipeline_takes_a_shuffled_frame_once_it_is_persisted():
    frame = dd.from_pandas(TABLE, 4).shuffle("id")
    pipeline = make_pipeline(sc.features.StandardScaler(), sc.GaussianNB())
    with pytest.raises(sc.DataError, match="ersist"):
        pipeline.fit(*columns_of(frame)[:2])
    pipeline.fit(*columns_of(frame.persist())[:2])
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    np.testing.assert_allclose(pipeline[-1].theta_[1], scaled[y == 1].mean(axis=0))


def test_a_shuffled_frame_beside_labels_from_elsewhere_is_refused():
    frame = dd.from_pandas(TABLE, 4)
    features, labels, _ = columns_of(frame.shuffle("id"))
    for elsewhere in (labels.compute(), columns_of(frame)[1]):
        with pytest.raises(sc.DataError, match=r"X comes from a Dask shuffle .* and y does not"):
            as_dataset(features, elsewhere)
    with warnings.catch_warnings(action="error"):
        as_dataset(features, labels, sample_weight=2)


@pytest.mark.slow
def test_a_task_gets_the_retries_that_it_is_annotated_with(client, tmp_path):
    def flaky(block):
        with contextlib.suppress(FileExistsError):
            (tmp_path / "tried").touch(exist_ok=False)
            raise ConnectionError("only the first time")
        return block

    with dask.annotate(retries=2):
        features = da.from_array(X, (1000, 3)).map_blocks(flaky, meta=X[:0])
    with on(client):
        model = sc.GaussianNB().fit(features, da.from_array(y))
    assert (tmp_path / "tried").exists()
    np.testing.assert_allclose(model.theta_[1], X[y == 1].mean(axis=0))


def query(table=TABLE):
    return dd.from_pandas(table, 4).map_partitions(lambda rows: rows.sample(frac=1))


def late_rows():
    frame = query(TABLE.assign(a="x"))
    return frame[frame.id >= 1000]


def arrays_of(frame):
    return [column.to_dask_array() for column in columns_of(frame)[:2]]


APART = {
    "arrays of a frame": lambda: arrays_of(query()),
    "labels in memory": lambda: (unordered(5)[0], y),
    "features in memory": lambda: (X, unordered(5)[1]),
    "another run": lambda: (unordered(5)[0], unordered(5)[1]),
    "another frame": lambda: (query()[list("abc")], dd.from_pandas(TABLE.y, 4)),
    "cut across blocks": lambda: [array.rechunk({0: 500}) for array in unordered(5)[:2]],
    "raw, labels in memory": lambda: (query(TABLE.assign(a="x"))[list("abc")], y),
    "raw, no first partition": lambda: (late_rows()[list("abc")], y[1000:]),
    "raw, another frame": lambda: (query(TABLE.assign(a="x"))[list("abc")], query().y),
}


@pytest.mark.parametrize("case", APART)
def test_unordered_rows_without_their_own_labels_are_refused(case, executor):
    with pytest.raises(sc.DataError, match="persist the frame first"):
        sc.GaussianNB().fit(*APART[case]())


def test_an_order_that_changes_only_in_a_later_block_is_refused():
    features, labels, _ = unordered(5)
    features = da.concatenate([da.from_array(X), features])
    with pytest.raises(sc.DataError, match="persist the frame first"):
        sc.GaussianNB().fit(features, da.concatenate([da.from_array(y), labels]))


@pytest.mark.parametrize("source", ["array", "shuffle"])
def test_unordered_rows_keep_their_numbers_between_passes(source, executor):
    features, labels, _ = SOURCES[source]()
    sides = [side.to_dask()[0].compute() for side in as_dataset(features, labels).split(0.3)]
    np.testing.assert_array_equal(np.sort(np.vstack(sides)[:, 0]), np.sort(X[:, 0]))


def test_results_of_unordered_rows_stay_with_their_keys_or_are_refused(executor):
    model = sc.GaussianNB().fit(X, y)
    features, _, _ = unordered(5)
    found, keys = dask.compute(model.predict_proba(features), features[:, 0])
    np.testing.assert_allclose(found[keys.argsort()], model.predict_proba(X)[X[:, 0].argsort()])
    frame = query()
    for attempt in (
        lambda: model.predict(arrays_of(frame)[0]),
        lambda: model.predict_proba(frame[list("abc")])[:, 1] * 2,
        lambda: TABLE.assign(p=model.predict(frame[list("abc")])),
        lambda: make_pipeline(sc.features.StandardScaler(), model).fit(*columns_of(frame)[:2]),
    ):
        with pytest.raises(sc.DataError, match="persist the frame first"):
            attempt()
