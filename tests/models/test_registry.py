"""One registration gives a model all that the others have."""

import json

import numpy as np
import pytest
from sklearn.model_selection import PredefinedSplit, cross_val_score

import stream_clf as sc
from stream_clf.cli.app import run
from stream_clf.models import registry
from tests.models import toy

y = (np.arange(200) % 4 == 0).astype(int)
X = np.random.default_rng(0).normal(size=(200, 3)) + (2 * y - 1)[:, None]
DIFFERENCE = X[y == 1].sum(axis=0) - X[y == 0].sum(axis=0)


@pytest.fixture(autouse=True)
def registered(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    toy.install()
    yield
    del registry.ENTRIES["sums"]


def test_it_is_saved_and_loaded():
    sc.save(toy.SumsClassifier(bias=1).fit(X, y), "toy.sclf")
    np.testing.assert_allclose(sc.load("toy.sclf").decision_function(X), X @ DIFFERENCE - 100)


def test_it_gets_class_weights():
    model = toy.SumsClassifier(class_weight="balanced").fit(X, y)
    expected = 100 * (X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0))
    np.testing.assert_allclose(model.coef_[0], expected)


def test_it_is_cross_validated_and_compared():
    result = sc.cross_validate(toy.SumsClassifier(), (X, y), 3, {"bias": [0, 5]})
    folds = PredefinedSplit(result.folds())
    for scores, bias in zip(result.scores, [0, 5], strict=True):
        np.testing.assert_allclose(
            scores, cross_val_score(toy.SumsClassifier(bias), X, y, cv=folds)
        )
    ranking = sc.compare((X, y), models=["sums", "lda"]).ranking
    assert {entry.name for entry in ranking} == {"sums", "lda"}


def test_the_command_line_knows_it(capsys):
    sc.write_dataset("rows.zarr", X, y)
    assert run(["fit", "rows.zarr", "-m", "sums", "-p", "bias=1", "-o", "toy.sclf"]) == 0
    assert run(["info", "toy.sclf"]) == 0
    assert "SumsClassifier" in capsys.readouterr().out
    assert run(["evaluate", "toy.sclf", "rows.zarr", "--json"]) == 0
    expected = np.mean((X @ DIFFERENCE > 100) == y)
    assert json.loads(capsys.readouterr().out)["accuracy"] == pytest.approx(expected)
