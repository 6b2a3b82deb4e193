"""The scores of all rows for all classes are larger than the budget, and are never held."""

import contextlib
import multiprocessing
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from scipy.special import logit, softmax
from sklearn.calibration import _sigmoid_calibration
from sklearn.metrics import accuracy_score, average_precision_score, roc_auc_score

import stream_clf as sc
from stream_clf.metrics.histogram import ScoreHistogram, pool_negatives
from stream_clf.metrics.ranking import auc_and_uncertainty, average_precision

BUDGET, N_ROWS, N_CLASSES = 150_000_000, 10_000, 2500
SOME = slice(None, None, 97)

random = np.random.default_rng(0)
y = np.arange(N_ROWS) % N_CLASSES
X = random.random((N_CLASSES, 4))[y] + 0.1 * random.standard_normal((N_ROWS, 4))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return sc.write_dataset(tmp_path_factory.mktemp("classes") / "rows.zarr", X, y)


@pytest.fixture(scope="module")
def lda():
    return sc.LinearDiscriminantAnalysis().fit(X, y)


@contextlib.contextmanager
def within_budget():
    tracemalloc.start()
    try:
        with sc.config(memory=BUDGET):
            yield
        assert tracemalloc.get_traced_memory()[1] < BUDGET
    finally:
        tracemalloc.stop()


def scores_of(model, rows):
    return rows @ model.coef_.T + model.intercept_


def distances_of(model, rows):
    scores = scores_of(model, rows)
    second, best = scores.argsort(axis=1)[:, -2:].T[:, :, None]
    rival = np.where(np.arange(N_CLASSES) == best, second, best)
    lengths = np.linalg.norm(model.coef_ - model.coef_[rival], axis=2)
    return (scores - np.take_along_axis(scores, rival, 1)) / lengths


@pytest.mark.parametrize(
    ("method", "oracle"),
    [
        ("decision_function", scores_of),
        ("predict_proba", lambda model, rows: softmax(scores_of(model, rows), axis=1)),
        ("signed_distance", distances_of),
    ],
)
@pytest.mark.slow
def test_lazy_results(lda, data, method, oracle):
    with within_budget():
        found = getattr(lda, method)(data)[SOME].compute()
    np.testing.assert_allclose(found, oracle(lda, X[SOME]), rtol=1e-6, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "n_rows"), [("p.parquet", N_ROWS), ("p.csv", 2500)])
def test_written_predictions(lda, tmp_path, name, n_rows):
    with within_budget():
        sc.write_predictions(lda, X[:n_rows], tmp_path / name, proba=True)
    columns = ["prediction", "proba_7"]
    if name == "p.csv":
        options = pa.csv.ConvertOptions(include_columns=columns)
        table = pa.csv.read_csv(tmp_path / name, convert_options=options)
    else:
        table = pa.parquet.read_table(tmp_path / name, columns=columns)
    expected = softmax(scores_of(lda, X[:n_rows][SOME]), axis=1)
    assert len(table) == n_rows
    np.testing.assert_array_equal(table["prediction"].to_numpy()[SOME], expected.argmax(axis=1))
    np.testing.assert_allclose(table["proba_7"].to_numpy()[SOME], expected[:, 7], rtol=1e-6)


def arrow_peak_of_writing(model, frame, path):
    with sc.config(memory=BUDGET):
        sc.write_predictions(model, frame, path, proba=True, keep="id")
    return pa.default_memory_pool().max_memory()


@pytest.mark.slow
def test_written_predictions_of_a_dask_frame_with_its_keys(tmp_path):
    rows = pd.DataFrame(X, columns=list("abcd"))
    lda = sc.LinearDiscriminantAnalysis().fit(rows, y)
    frame = dd.from_pandas(rows.assign(id=np.arange(N_ROWS)), 1).repartition([0, 5, N_ROWS - 1])
    with multiprocessing.get_context("spawn").Pool(1) as process:  # Arrow's peak is never reset
        assert process.apply(arrow_peak_of_writing, (lda, frame, tmp_path / "p.parquet")) < BUDGET
    table = pd.read_parquet(tmp_path / "p.parquet", columns=["id", "proba_7"])
    np.testing.assert_array_equal(table.id, np.arange(N_ROWS))
    expected = softmax(scores_of(lda, X[SOME]), axis=1)
    np.testing.assert_allclose(table.proba_7[SOME], expected[:, 7], rtol=1e-6)


@pytest.mark.slow
def test_cross_validate(lda, data):
    with within_budget():
        result = sc.cross_validate(lda, data)
    test = result.folds() == 0
    alone = sc.LinearDiscriminantAnalysis().fit(X[~test], y[~test])
    assert result.scores[0, 0] == pytest.approx(accuracy_score(y[test], alone.predict(X[test])))


@pytest.mark.slow
def test_evaluate(data):
    model = sc.NearestCentroid().fit(X, y)
    with within_budget():
        result = sc.evaluate(model, data)
    assert result.confusion.sum() == N_ROWS
    assert result.confusion.trace() == (model.predict(X) == y).sum()
    low, high = result.roc_auc_bounds
    assert low == high
    scores = model.decision_function(X)
    for label in (0, 1234, 2499):
        exact = roc_auc_score(y == label, scores[:, label])
        assert result.per_class["roc_auc"][label] == pytest.approx(exact, abs=1e-12)


def test_small_classes_are_ranked_exactly_with_ties_and_weights():
    labels, weights = np.arange(1800) % 600, random.integers(0, 4, 1800) + (np.arange(1800) < 600)
    scores = (random.standard_normal((1800, 600)) + np.eye(600)[labels]).round(1)
    result = sc.evaluate_scores(labels, scores, weights)
    assert result.n_passes == 2 and len(set(result.roc_auc_bounds)) == 1
    for label in range(0, 600, 60):
        for name, oracle in (
            ("roc_auc", roc_auc_score),
            ("average_precision", average_precision_score),
        ):
            expected = oracle(labels == label, scores[:, label], sample_weight=weights)
            assert result.per_class[name][label] == pytest.approx(expected)


@pytest.mark.slow
def test_compare(data):
    with within_budget():
        result = sc.compare(data, models=["centroid", "lda"])
    best = result.ranking[0]
    assert len(result.ranking) == 2
    assert best.score == pytest.approx(result.best_model.score(data.split(0.2, 0)[1]))
    assert best.evaluation.confusion is None
    assert "memory budget" in best.evaluation.undefined["confusion"]


@pytest.mark.slow
def test_calibrate(lda, data):
    with within_budget():
        calibrated = sc.calibrate(lda, data)
    probabilities = softmax(scores_of(lda, X), axis=1)
    for label in (0, 1234, 2499):
        expected = _sigmoid_calibration(logit(probabilities[:, label]), y == label)
        found = -calibrated.slope_[label], -calibrated.offset_[label]
        np.testing.assert_allclose(found, expected, rtol=5e-3)


def test_pooling_negative_bins_keeps_the_figures():
    random = np.random.default_rng(1)
    positive = random.random(500) < 0.05
    scores, histogram = random.standard_normal(500) + positive, ScoreHistogram()
    histogram.add(scores, positive, None)
    bins = pool_negatives(histogram.bins())
    assert len(bins) <= 2 * positive.sum() + 1
    assert auc_and_uncertainty(bins) == pytest.approx((roc_auc_score(positive, scores), 0))
    assert average_precision(bins) == pytest.approx(average_precision_score(positive, scores))
