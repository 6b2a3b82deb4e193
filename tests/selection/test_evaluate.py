import json
import tracemalloc

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn import metrics as skm
from sklearn.calibration import calibration_curve
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from stream_clf.data.arrays import as_dataset
from stream_clf.estimators.conversion import fitted_of
from stream_clf.models.decisions import DecisionRule
from stream_clf.selection.evaluation import METRICS
from stream_clf.selection.evaluator import Evaluator
from tests.containers import KINDS, chunk_sizes, fit_arguments


def blobs(n_classes, n_rows=200, seed=0):
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(n_rows) % (n_classes + 1) % n_classes)
    X = random.normal(size=(n_classes, 4))[y] + 1.5 * random.normal(size=(n_rows, 4))
    return X, np.array([f"c{k:03}" for k in range(n_classes)])[y], random.random(n_rows)


def scikit_learns(y, predicted, proba, weights, classes):
    def of(metric, values, truth=y, **options):
        return metric(truth, values, sample_weight=weights, **options)

    binary = len(classes) == 2
    ranked = (proba[:, 1], y == classes[1]) if binary else (proba, y[:, None] == classes)
    figures = {
        "confusion": of(skm.confusion_matrix, predicted),
        "accuracy": of(skm.accuracy_score, predicted),
        "balanced_accuracy": of(skm.balanced_accuracy_score, predicted),
        "matthews_correlation": of(skm.matthews_corrcoef, predicted),
        "log_loss": of(skm.log_loss, proba),
        "brier_score": of(skm.brier_score_loss, proba),
        "roc_auc": of(skm.roc_auc_score, *ranked),
        "average_precision": of(skm.average_precision_score, *ranked),
    }
    for name in ("precision", "recall", "f1"):
        metric = getattr(skm, f"{name}_score")
        figures.update(
            {f"{a}_{name}": of(metric, predicted, average=a) for a in ("micro", "macro")}
        )
        if binary:
            figures[name] = of(metric, predicted, pos_label=classes[1])
    return figures


def assert_figures(report, expected):
    for name, value in expected.items():
        assert getattr(report, name) == pytest.approx(value, abs=1e-9), name


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 4])
@settings(max_examples=10)
@given(kind=st.sampled_from(KINDS), sizes=chunk_sizes(200), weighted=st.booleans())
def test_every_figure_equals_scikit_learns(tmp_path_factory, n_classes, kind, sizes, weighted):
    X, y, weights = blobs(n_classes)
    model, weights = sc.GaussianNB().fit(X, y), weights if weighted else None
    folder = tmp_path_factory.mktemp("rows")
    report = sc.evaluate(model, *fit_arguments(kind, X, y, weights, sizes, folder))
    outputs = model.predict(X), model.predict_proba(X)
    assert_figures(report, scikit_learns(y, *outputs, weights, model.classes_))
    assert (report.n_rows, report.n_passes) == (200, 1)
    assert report.confusion.dtype == (np.float64 if weighted else np.int64)
    assert report.per_class["f1"] == pytest.approx(
        skm.f1_score(y, outputs[0], average=None, sample_weight=weights)
    )


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.filterwarnings("ignore:Precision is ill-defined")
def test_baselines_are_the_figures_of_a_constant_guess(n_classes):
    X, y, weights = blobs(n_classes)
    model = sc.GaussianNB().fit(X, y)
    shares = weights @ (y[:, None] == model.classes_) / weights.sum()
    guesses = [
        scikit_learns(y, np.full(200, label), np.tile(shares, (200, 1)), weights, model.classes_)
        for label in model.classes_
    ]
    report = sc.evaluate(model, X, y, weights)
    for name in report.headlines():
        assert report.baseline[name] == pytest.approx(max(guess[name] for guess in guesses)), name


def test_calibration_equals_scikit_learns():
    X, y, _ = blobs(2)
    model = sc.GaussianNB().fit(X, y)
    observed, predicted = calibration_curve(y == "c001", model.predict_proba(X)[:, 1], n_bins=10)
    curve = sc.evaluate(model, X, y).calibration
    np.testing.assert_allclose([curve.observed, curve.predicted], [observed, predicted])
    assert curve.weight.sum() == 200


@pytest.mark.parametrize("n_classes", [2, 3])
def test_ranking_survives_saturated_probabilities(n_classes):
    y = np.arange(60) % n_classes
    model = sc.GaussianNB().fit((y + np.linspace(-0.01, 0.01, 60))[:, None], y)
    X, y = np.array([[50.0], [60], [70], [80]]), np.array([0, 0, 1, 1]) * (n_classes - 1)
    assert np.ptp(model.predict_proba(X), axis=0).max() == 0
    assert sc.evaluate(model, X, y).rankings[n_classes - 1].auc() == 1


def test_one_class_gives_what_is_defined_and_says_why_not_the_rest():
    X, y, _ = blobs(2)
    model, rows = sc.GaussianNB().fit(X, y), y == "c000"
    report = json.loads(json.dumps(sc.evaluate(model, X[rows], y[rows]).to_dict(), allow_nan=False))
    assert report["accuracy"] == pytest.approx((model.predict(X[rows]) == "c000").mean())
    assert report["log_loss"] == pytest.approx(-model.predict_log_proba(X[rows])[:, 0].mean())
    assert (report["classes"], report["confusion"][1]) == (["c000", "c001"], [0, 0])
    for name in ("roc_auc", "roc_auc_bounds", "average_precision", "matthews_correlation"):
        assert report[name] is None
        assert "one class, 'c000'" in report["undefined"][name]
    assert sc.evaluate_scores([1, 1], [-2.0, 3.0]).confusion.tolist() == [[0, 0], [1, 1]]


def test_a_class_without_test_rows_is_left_out_of_the_averages():
    X, y, _ = blobs(4)
    model, rows = sc.GaussianNB().fit(X, y), y != "c002"
    report = sc.evaluate(model, X[rows], y[rows])
    proba = model.predict_proba(X[rows])
    each = [skm.roc_auc_score(y[rows] == model.classes_[k], proba[:, k]) for k in (0, 1, 3)]
    assert report.roc_auc == pytest.approx(np.mean(each))
    assert "leave out 'c002'" in report.notes[0]


def test_a_pipeline_without_probabilities():
    X, y, _ = blobs(2)
    model = make_pipeline(sc.features.StandardScaler(), sc.RidgeClassifier()).fit(X, y)
    report, margins = sc.evaluate(model, X, y, threshold=-0.3), model.decision_function(X)
    assert report.roc_auc == pytest.approx(skm.roc_auc_score(y, margins))
    assert report.accuracy == pytest.approx(((margins >= -0.3) == (y == "c001")).mean())
    assert report.log_loss is None
    assert "calibrate" in report.undefined["log_loss"]


def test_an_unknown_label_is_named():
    X, y, _ = blobs(3)
    with pytest.raises(sc.DataError, match="'c002'"):
        sc.evaluate(sc.GaussianNB().fit(X[y != "c002"], y[y != "c002"]), X, y)


def test_a_evaluator_of_one_metric_gives_the_same_figure():
    X, y, weights = blobs(2)
    model, data = sc.GaussianNB().fit(X, y), as_dataset(X, y, weights)
    full = sc.evaluate(model, data)
    for name in ("accuracy", "log_loss", "roc_auc"):
        evaluator = Evaluator.of(DecisionRule.of(fitted_of(model)), 200, metric=name)
        with data.passes(evaluator.footprint) as passes:
            report = passes.run(evaluator.plan())
        given = {METRICS[shown].source for shown in report.headlines()}
        assert (getattr(report, name), given) == (getattr(full, name), {METRICS[name].source})


@pytest.mark.slow
def test_many_classes_stay_within_the_budget_and_the_bounds():
    random = np.random.default_rng(0)
    y = random.integers(0, 103, 30_000)
    X = sp.csr_array(np.eye(103)[y, :8] + random.random((30_000, 8)))
    model = sc.MultinomialNB().fit(X, y)
    sc.evaluate(model, X[:200], y[:200])
    tracemalloc.start()
    with sc.config(memory="130MB"):
        report = sc.evaluate(model, X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 130e6
    proba = model.predict_proba(X)
    for label in (0, 50, 102):
        low, high = report.rankings[label].auc_bounds()
        assert low <= skm.roc_auc_score(y == label, proba[:, label]) <= high < low + 1e-4


@pytest.mark.slow
def test_a_cluster_gives_the_same_reports_and_predictions(cluster, tmp_path):
    X, y, weights = blobs(3)
    model = sc.GaussianNB().fit(X, y)
    arguments = da.from_array(X, chunks=(30, 4)), y, weights
    truth = np.arange(700_000) % 3 == 0
    scores = np.random.default_rng(0).normal(size=700_000) + truth
    scores[::2] = 0.7 + 1e-12 * scores[::2]
    scores = da.from_array(scores, chunks=200_000)
    here = sc.evaluate(model, *arguments), sc.evaluate_scores(truth, scores)
    sc.write_predictions(model, arguments[0], tmp_path / "here.csv", proba=True)
    with Client(cluster):
        sc.write_predictions(model, arguments[0], tmp_path / "there.csv", proba=True)
        there = sc.evaluate(model, *arguments), sc.evaluate_scores(truth, scores)
    assert [report.to_dict() for report in there] == [report.to_dict() for report in here]
    assert there[1].n_passes > 1
    assert (tmp_path / "there.csv").read_text() == (tmp_path / "here.csv").read_text()


@pytest.mark.parametrize("n_classes", [2, 4])
@settings(max_examples=5)
@given(sizes=chunk_sizes(200))
def test_probabilities_of_another_library(n_classes, sizes):
    X, y, weights = blobs(n_classes)
    proba, classes = softmax(X[:, :n_classes].round(), axis=1), np.unique(y)
    arrays = da.from_array(y, 70), da.from_array(proba, (sizes, 1)), zarr.array(weights)
    report = sc.evaluate_scores(*arrays, scale="probability")
    assert_figures(report, scikit_learns(y, classes[proba.argmax(axis=1)], proba, weights, classes))


def test_multilabel_figures_equal_scikit_learns():
    random = np.random.default_rng(0)
    y, weights = (random.random((300, 5)) < 0.3).astype(int), random.random(300)
    proba = expit(random.normal(size=y.shape) + 2 * y - 1.5)
    report = sc.evaluate_scores(y, proba, weights, scale="probability")

    def of(metric, values, **options):
        return metric(y, values, sample_weight=weights, **options)

    each = [(y[:, k], proba[:, k]) for k in range(5)]
    expected = {
        "micro_f1": of(skm.f1_score, proba > 0.5, average="micro"),
        "macro_f1": of(skm.f1_score, proba > 0.5, average="macro"),
        "accuracy": of(skm.accuracy_score, proba > 0.5),
        "hamming_loss": of(skm.hamming_loss, proba > 0.5),
        "confusion": of(skm.multilabel_confusion_matrix, proba > 0.5),
        "roc_auc": of(skm.roc_auc_score, proba),
        "average_precision": of(skm.average_precision_score, proba),
        "log_loss": np.mean([skm.log_loss(*pair, sample_weight=weights) for pair in each]),
    }
    assert_figures(report, expected)
    shares = np.tile(weights @ y / weights.sum(), (300, 1))
    constant = sc.evaluate_scores(y, shares, weights, scale="probability")
    for name in ("log_loss", "brier_score", "hamming_loss", "accuracy", "average_precision"):
        assert report.baseline[name] == pytest.approx(getattr(constant, name))


def test_infinite_scores_and_a_chosen_positive_class():
    scores = [np.inf, 2, -np.inf, -np.inf]
    report = sc.evaluate_scores(["a", "b", "a", "b"], scores, pos_label="a")
    assert (report.classes.tolist(), report.roc_auc) == (["b", "a"], 0.625)
    assert sc.evaluate_scores([3, 1, 2, 2], scores, pos_label=3).roc_auc == 1
    json.dumps(report.to_dict(), allow_nan=False)


def test_probabilities_are_not_silently_taken_for_margins():
    report = sc.evaluate_scores([0, 0, 1], [0.1, 0.2, 0.9])
    assert (report.roc_auc, report.accuracy) == (1, None)
    assert "scale='probability'" in report.undefined["accuracy"]
    assert sc.evaluate_scores([0, 0], [0.1, 0.2]).accuracy is None
    assert sc.evaluate_scores([0, 0, 1], [0.1, 0.2, 0.3], threshold=0.3).accuracy == 1


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([0, 1, 1], da.from_array(np.array([0, 1, np.nan]), 2)), {}, "row 2 .* NaN"),
        (([0, 1, 1], [0.5, 1]), {}, "one label for each row"),
        (([0, 1, 2], [0, 1, 2]), {}, "pos_label"),
        (([0, 1], [0, 1]), {"pos_label": "yes"}, "no label 'yes'"),
        (([0, 1], np.eye(2)), {}, "one margin a row"),
        (([0, 1], np.ones((2, 3))), {}, "Name them all with classes"),
        (([0, 1], np.ones((2, 2))), {"scale": "probability"}, "sum to 2"),
        (([0, 1], [0, 1], [0, 0]), {}, "weights are zero"),
        (([], []), {}, "one or more rows"),
    ],
)
def test_bad_scores_are_refused(arguments, options, message):
    with pytest.raises(sc.DataError, match=message):
        sc.evaluate_scores(*arguments, **options)


def test_a_multilabel_model_gets_micro_and_macro_f1():
    X = np.random.default_rng(0).normal(size=(300, 4))
    y = X + X[:, ::-1] ** 2 > 1
    model = sc.LogisticRegression().fit(X, y)
    expected = {
        f"{average}_f1": skm.f1_score(y, model.predict(X), average=average)
        for average in ("micro", "macro")
    }
    expected["roc_auc"] = skm.roc_auc_score(y, model.decision_function(X))
    assert_figures(sc.evaluate(model, X, sp.csr_array(y)), expected)
