import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.preprocessing import StandardScaler as TheirScaler
from sklearn.utils.estimator_checks import check_estimator

import stream_clf as sc
from stream_clf.chunk import CHUNK_BYTES
from stream_clf.data.arrays import as_dataset
from stream_clf.features import QuadraticFeatures, StandardScaler, TfidfTransformer

RANDOM = np.random.default_rng(0)
X = RANDOM.poisson([0.3, 1, 0, 2, 0.1], (200, 5)).astype(float)
Y = (X[:, 1] * X[:, 3] + RANDOM.normal(size=200) > 2).astype(int)
TFIDF_SETTINGS = [{}, {"norm": "l1", "sublinear_tf": True}, {"norm": None, "use_idf": False}]
PAIRS = [
    (StandardScaler(with_mean=False), TheirScaler(with_mean=False)),
    (QuadraticFeatures(), PolynomialFeatures(include_bias=False)),
    *((TfidfTransformer(**s), text.TfidfTransformer(**s)) for s in TFIDF_SETTINGS),
]


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


@pytest.mark.slow
@pytest.mark.parametrize(("ours", "theirs"), PAIRS, ids=repr)
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_each_kind_of_input_gets_scikit_learns_values(ours, theirs, layout):
    expected = dense(theirs.fit_transform(X))
    data = as_dataset(layout(X.astype(np.float32)), Y, chunk_rows=64)
    eager = ours.fit(data).transform(layout(X))
    lazy = ours.transform(da.from_array(layout(X), chunks=(70, -1), asarray=False))
    stepped = ours.transform(data)
    assert isinstance(lazy, da.Array) and isinstance(stepped, sc.Dataset)
    for result in eager, lazy.compute(), stepped.to_dask()[0].compute():
        assert sp.issparse(result) == (layout is sp.csr_array)
        np.testing.assert_allclose(dense(result), expected, rtol=1e-12)
    np.testing.assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("step", [StandardScaler(), QuadraticFeatures(), TfidfTransformer()])
@pytest.mark.slow
def test_scikit_learn_accepts_it(step):
    assert any(result["status"] == "passed" for result in check_estimator(step))


def test_the_scaler_treats_later_rows_as_it_did_its_training_rows():
    weights, offset = RANDOM.random(200), np.array([0, 1e8, 0.1, 0, 0])
    centring = StandardScaler().fit(as_dataset(X + offset, None, weights, chunk_rows=7))
    expected = TheirScaler().fit(X, sample_weight=weights)
    np.testing.assert_allclose(centring.scale_, expected.scale_, rtol=1e-12)
    result = centring.transform(sp.csr_array(X + offset))
    np.testing.assert_allclose(result, expected.transform(X), atol=1e-7)
    scaling = StandardScaler().fit(sp.csr_array(X))
    np.testing.assert_allclose(scaling.transform(X), TheirScaler(with_mean=False).fit_transform(X))


def test_a_saved_pipeline_carries_its_steps_and_their_names(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcde"))
    steps = TfidfTransformer(), QuadraticFeatures(), StandardScaler()
    pipeline = make_pipeline(*steps, sc.RidgeClassifier())
    store = sc.write_dataset(tmp_path / "store", frame, Y, chunk_rows=64)
    sc.save(clone(pipeline).fit(store), tmp_path / "model")
    loaded = sc.load(tmp_path / "model")
    assert list(loaded[-1].feature_names_in_[4:7]) == ["e", "a^2", "a b"]
    expected = pipeline.fit(X, Y).decision_function(X)
    np.testing.assert_allclose(loaded.decision_function(store).compute(), expected, atol=1e-9)
    with pytest.raises(sc.DataError, match="Column 0 of X is 'e'"):
        loaded.predict(frame.iloc[:, ::-1])


def test_raw_rows_do_not_pass_for_transformed_ones(tmp_path):
    file, store = tmp_path / "t.csv", tmp_path / "scaled.zarr"
    pd.DataFrame(X, columns=list("abcde")).assign(y=Y).to_csv(file, index=False)
    raw = sc.open_dataset(file, label="y")
    scaler = StandardScaler().fit(raw)
    scaled = sc.write_dataset(store, scaler.transform(raw))
    model = sc.RidgeClassifier().fit(scaled)
    refitted = StandardScaler().fit(raw.split()[0]).transform(raw)
    for misuse in (
        lambda: model.predict(refitted),
        lambda: model.merge(sc.RidgeClassifier().fit(refitted)),
        lambda: sc.write_dataset(store, refitted, append=True),
        lambda: sc.open_dataset(store, like=raw),
        lambda: model.predict(raw),
        lambda: scaler.transform(scaled),
        lambda: sc.open_dataset(file, like=model),
        lambda: sc.convert(file, store, append=True),
    ):
        with pytest.raises(sc.DataError, match="StandardScaler"):
            misuse()
    grown = sc.write_dataset(store, scaler.transform(sc.open_dataset(file, like=raw)), append=True)
    assert model.score(grown) == make_pipeline(scaler, model).score(raw)


def test_quadratic_chunks_stay_small_and_keep_their_rows():
    wide, y = RANDOM.random((1200, 100), np.float32), np.arange(1200) % 7
    data = as_dataset(wide, y)
    grown = QuadraticFeatures().fit_transform(data)
    chunks = [loader.load() for loader in grown.loaders]
    assert len(data.loaders) == 1 and grown.shape == (1200, 5150)
    assert max(chunk.rows.nbytes for chunk in chunks) <= 2 * CHUNK_BYTES
    np.testing.assert_array_equal(np.vstack([chunk.rows[:, :100] for chunk in chunks]), wide)
    np.testing.assert_array_equal(np.hstack([chunk.labels for chunk in chunks]), y)
    np.testing.assert_array_equal(np.hstack([chunk.ids for chunk in chunks]), np.arange(1200))


def test_what_cannot_be_transformed_is_refused():
    with pytest.raises(sc.DataError, match="the limit is 2,147,483,647"):
        QuadraticFeatures().fit(sp.csr_array((2, 70_000)))
    with pytest.raises(sc.DataError, match=r"column 0 .*too large for QuadraticFeatures"):
        QuadraticFeatures().fit_transform([[1.0], [1e200]])
    with pytest.raises(sc.DataError, match=r"row 0, column 1 .*sublinear_tf"):
        TfidfTransformer(sublinear_tf=True).fit_transform([[1, -1]])
    assert not TfidfTransformer(smooth_idf=False).fit(X).transform(np.eye(5))[2].any()
