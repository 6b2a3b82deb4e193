"""The automatic choices do not depend on the units of the weights or of the columns."""

import numpy as np
import pytest

import stream_clf as sc
from tests.selection.test_tagging import X, Y

ROWS = X * 0.3  # no counts, since the smoothing of idf is worth one row of weight 1


@pytest.mark.parametrize("weight", [1e-3, 1e6])
def test_weights_of_any_size_give_the_same_tagger(weight):
    plain = sc.AutoClassifier().fit(ROWS, Y[:, :3])
    weighted = sc.AutoClassifier().fit(ROWS, Y[:, :3], np.full(len(Y), weight))
    np.testing.assert_allclose(weighted.predict_proba(ROWS), plain.predict_proba(ROWS), atol=0.01)
    np.testing.assert_allclose(weighted.thresholds_, plain.thresholds_, atol=0.01)


def measurements():
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 6))
    return X, 2 * X[:, :3].sum(axis=1) + random.logistic(size=1500) > 1.5


@pytest.mark.parametrize("kind", [sc.LogisticRegression, sc.LinearSVM])
def test_the_choice_of_c_follows_rows_in_small_units(kind):
    X, y = measurements()
    best = np.mean(y == (2 * X[:, :3].sum(axis=1) > 1.5))
    assert kind(C="auto").fit(X * 1e-4, y).score(X * 1e-4, y) > best - 0.01


def test_units_do_not_change_the_automatic_tags_of_dense_rows():
    X, y = measurements()
    Y, units = np.column_stack([y, X[:, 4] > 0]), np.logspace(-4, 3, 6)
    plain = sc.AutoClassifier().fit(X, Y).predict_proba(X)
    scaled = sc.AutoClassifier().fit(X * units, Y).predict_proba(X * units)
    np.testing.assert_allclose(scaled, plain, atol=0.01)
