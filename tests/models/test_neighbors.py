import shutil

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import neighbors

import stream_clf as sc
from stream_clf.data.arrays import as_dataset
from stream_clf.engine import budget
from tests.estimators.test_contract import N_ROWS, rows

layouts = st.sampled_from([np.asarray, sp.csr_array])


@pytest.mark.filterwarnings("ignore:.*far larger scale")
@given(layouts, layouts, st.integers(3, N_ROWS), st.sampled_from([0, 1e8]), st.integers(-90, 90))
def test_ties_go_to_the_earlier_row_at_any_scale(layout, query_layout, chunk_rows, offset, power):
    X, y, _ = rows(3)  # small whole numbers, so most distances tie
    X[::2, 0] += offset
    X *= 2.0**power
    model = sc.KNeighborsClassifier(9).fit(as_dataset(layout(X), y, chunk_rows=chunk_rows))
    distances, indices = model.kneighbors(query_layout(X[::3]))
    exact = cdist(X[::3], X)
    np.testing.assert_array_equal(indices, exact.argsort(axis=1, kind="stable")[:, :9])
    np.testing.assert_allclose(distances, np.sort(exact, axis=1)[:, :9], rtol=1e-15)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_votes_equal_scikit_learns(weights, n_classes):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(3000, 20)), random.integers(0, n_classes, 3000)
    kinds = sc.KNeighborsClassifier, neighbors.KNeighborsClassifier
    ours, theirs = (kind(4, weights=weights).fit(X[:2500], y[:2500]) for kind in kinds)
    queries = X[2400:]
    np.testing.assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), 0, 1e-6)
    np.testing.assert_array_equal(ours.predict(queries), theirs.predict(queries))


@pytest.mark.parametrize("queries", [slice(0, 100), slice(-100, None)], ids=["thin", "filled"])
def test_sparse_neighbours_are_exact_however_filled_the_chunks(queries):
    random = np.random.default_rng(0)
    filled = np.linspace(0, 0.6, 600)[:, None]
    X = random.integers(1, 4, (600, 50)) * (random.random((600, 50)) < filled)
    data = as_dataset(sp.csr_array(X), np.arange(600) % 2, chunk_rows=100)
    _, found = sc.KNeighborsClassifier(9).fit(data).kneighbors(sp.csr_array(X[queries]))
    np.testing.assert_array_equal(found, cdist(X[queries], X).argsort(axis=1, kind="stable")[:, :9])


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_dense_and_sparse_rows_give_the_same_distances_to_the_last_bit(dtype):
    random = np.random.default_rng(0)
    X = (random.uniform(0, 255, (200, 29)) * (random.random((200, 29)) < 0.6)).astype(dtype)
    dense, sparse = (
        sc.KNeighborsClassifier().fit(layout(X), np.arange(200) % 2).kneighbors(layout(X))[0]
        for layout in (np.asarray, sp.csr_array)
    )
    np.testing.assert_array_equal(dense, sparse)
    np.testing.assert_allclose(dense, np.sort(cdist(X, X))[:, :5], rtol=1e-14)


def test_a_model_of_a_store_refers_to_it_and_notices_changes(tmp_path):
    X, y, weights = rows(3)
    X, weights, store = np.tile(X, 20), weights - 1, tmp_path / "train.zarr"
    model = sc.KNeighborsClassifier().fit(sc.write_dataset(store, X, y, weights, chunk_rows=50))
    sc.save(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < X.nbytes / 20
    loaded = sc.load(tmp_path / "model")
    expected = sc.KNeighborsClassifier().fit(X, y, weights).predict_proba(X)
    np.testing.assert_array_equal(loaded.predict_proba(X), expected)
    sc.write_dataset(store, X[:1], y[:1], append=True)
    with pytest.raises(sc.DataError, match=r"train\.zarr has changed"):
        loaded.predict(X)
    shutil.rmtree(store)
    with pytest.raises(sc.DataError, match=r"train\.zarr, which is gone"):
        model.predict(X)


def test_rows_beyond_the_budget_are_streamed_and_not_saved(tmp_path, monkeypatch):
    X, y, _ = rows(3)
    held = sc.KNeighborsClassifier().fit(X, y)
    scores = sc.cross_validate(held, (X, y), cv=2).scores
    monkeypatch.setattr(budget, "_MODEL_FLOOR", 0)
    with sc.config(memory=X.nbytes):
        model = sc.KNeighborsClassifier().fit(as_dataset(X, y, chunk_rows=30))
        np.testing.assert_array_equal(model.predict_proba(X), held.predict_proba(X))
        np.testing.assert_array_equal(sc.cross_validate(held, (X, y), cv=2).scores, scores)
    with pytest.raises(sc.DataError, match=r"cannot be saved.*write_dataset"):
        sc.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_more_neighbours_than_rows_are_refused():
    with pytest.raises(ValueError, match="n_neighbors is 5, but there are only 2"):
        sc.KNeighborsClassifier().fit([[0], [1]], [0, 1]).predict([[0]])
