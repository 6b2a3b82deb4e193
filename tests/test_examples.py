"""Each example runs at a small size, and its results bear out what its docstring says."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import matplotlib.image
import numpy as np
import pytest
import scipy.sparse
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import SVC

import stream_clf as sc
from tests.catalog import MODELS

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning")]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a script, checks that it drew something, and returns its variables."""

    def run_script(name):
        script = str(EXAMPLES / f"{name}.py")
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [script, "--small", "--out", str(tmp_path)])
        with matplotlib.rc_context():  # the scripts set a style
            variables = runpy.run_path(script, run_name="__main__")
        assert matplotlib.image.imread(tmp_path / f"{name}.png").std() > 0.02
        return SimpleNamespace(**variables)

    return run_script


def in_memory(data):
    X, y = data.to_dask()
    return scipy.sparse.csr_matrix(X.compute(), dtype=float), y.compute()


def test_every_example_is_listed_and_tested():
    for name in {path.stem for path in EXAMPLES.glob("*.py")} - {"common"}:
        assert f"({name}.py)" in (EXAMPLES / "README.md").read_text()
        assert f"test_{name}" in globals()


def test_daily_updates(run):
    result = run("daily_updates")
    assert result.merged[-1] < min(result.alone)
    assert result.continued[-1] < result.continued[0] - 0.02

    size = result.rows_a_day, result.n_words
    days = [in_memory(sc.synthetic.rcv1_shaped(*size, random_state=day)) for day in result.days]
    rows, labels = zip(*days, strict=True)
    at_once = MultinomialNB(alpha=0.1).fit(scipy.sparse.vstack(rows), np.concatenate(labels))
    saved = sc.load(result.bayes_file)
    np.testing.assert_allclose(saved.feature_log_prob_, at_once.feature_log_prob_)


def test_digits(run):
    result = run("digits")
    assert result.seen["Look-up table"] == result.seen["Perceptron"] == 1
    assert result.new.pop("Look-up table") < 0.55
    assert min(result.new.values()) > 0.9


def test_decision_boundaries(run):
    result = run("decision_boundaries")
    assert set(result.plain) == set(MODELS.values())
    for name in "lda", "least-squares", "logistic", "probit", "svm", "perceptron", "pegasos":
        assert result.plain[MODELS[name]] < 0.85 < 0.95 < result.quadratic[MODELS[name]], name
    for name in "knn", "qda", "trees":
        assert result.plain[MODELS[name]] > 0.95, name


def test_svm_margin(run):
    result = run("svm_margin")
    hard, soft, softer = result.models
    assert hard.margin_ < soft.margin_ < softer.margin_
    assert len(hard.support_) < len(soft.support_) < len(softer.support_)
    kerbs = SVC(kernel="linear", C=1e6, tol=1e-8).fit(
        result.X[hard.support_], result.y[hard.support_]
    )
    np.testing.assert_allclose(hard.coef_, kerbs.coef_, rtol=1e-3)


def test_least_squares(run):
    result = run("least_squares")
    assert result.after.pop("Least squares") >= result.before.pop("Least squares") + 8
    assert result.after == result.before


def test_naive_bayes_vs_logistic(run):
    result = run("naive_bayes_vs_logistic")
    bayes, logistic = (error.mean(axis=1) for error in result.errors.values())
    assert bayes[0] < logistic[0]
    assert bayes[-1] > logistic[-1] + 0.02
    assert logistic[-1] == pytest.approx(result.bayes_error, abs=0.01)


def test_screening(run):
    result = run("screening")
    likelier, cheapest = result.likelier, result.cheapest
    assert cheapest.threshold == pytest.approx(1 / 51)
    assert cheapest.accuracy < likelier.accuracy
    assert cheapest.cost < likelier.cost / 2
    assert likelier.recall < 0.5 < cheapest.recall
    assert cheapest.average_precision < 0.5 < 0.9 < cheapest.roc_auc
    np.testing.assert_array_equal(result.called_back, result.risk >= 1 / 51)
