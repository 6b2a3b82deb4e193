import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import stream_clf as sc
from stream_clf.kernels import dynamic
from stream_clf.kernels.compiler import kernel
from stream_clf.kernels.rows import Csr
from stream_clf.kernels.vectors import WIDTH, exp, load, log, store
from stream_clf.models.linear.dynamic import word_runs
from stream_clf.solvers.online.filters import Filters, filter_settings

WEIGHTS = np.array([1.5, -1.0, 0.5, 1.0])


def stream(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4))
    return X, X @ WEIGHTS + random.logistic(size=n_rows) > 0


def losses(X, y, **settings):
    """Of each row, before it was learnt."""
    filters = Filters.new(X.shape[1], np.arange(X.shape[1]), 2)
    drift = filter_settings(settings.get("drift", "auto"))
    scores = filters.learn(X, y.astype(np.int32), np.ones(len(y)), drift, np.arange(0))[:, 0]
    return np.logaddexp(0, np.where(y, -scores, scores))


def least_loss(X, y):
    return np.logaddexp(0, np.where(y, -1, 1) * (X @ WEIGHTS)).mean()


@kernel
def exps_and_logs(x, exps, logs):
    for i in range(len(x)):
        store(exps, i, exp(load(x, i)))
        store(logs, i, log(load(exps, i)))


def test_exp_and_log_of_vectors_keep_their_digits():
    x = np.append(np.linspace(-690, 690, 800), np.linspace(-2, 2, 800)).reshape(-1, WIDTH)
    exps, logs = np.empty((2, *x.shape))
    exps_and_logs(x, exps, logs)
    np.testing.assert_allclose(exps, np.exp(x), rtol=1e-11)
    np.testing.assert_allclose(logs, np.log(exps), rtol=1e-11)


@pytest.mark.parametrize("number", [0, WIDTH - 1])
def test_each_filter_is_the_textbook_one(number):
    """Two columns in the block with the intercept, and two on the diagonal."""
    X, y = stream(300)
    X = np.column_stack([np.ones(300), X / 3])
    settings, filters = filter_settings("auto"), Filters.new(4, np.arange(2), 2)
    rest = Csr(X[:, 3:].ravel(), np.tile(np.uint32([2, 3]), 300), np.arange(301) * 2, 4)
    state = filters.means[0], filters.covariances[0], filters.diagonals[0], filters.mixtures[0]
    data = X[:, :3].copy(), rest, np.where(y, 1.0, -1.0), np.ones(300)
    dynamic.learn(*data, settings, *state, np.empty((3, WIDTH)), np.empty(300))

    prior, drift = settings[:6, number].reshape(2, 3)[:, [0, 1, 1, 2, 2]]
    w, P, kept = np.zeros(5), np.diag(prior), np.eye(5)
    kept[:3, :3] = 1
    for x, label in zip(X, y, strict=True):
        P += np.diag(drift * (prior - np.diag(P)))
        k = (1 + np.pi * (x @ P @ x) / 8) ** -0.5
        p = expit(k * w @ x)
        w = w + k * P @ x * (label - p)
        P = P - kept * np.outer(P @ x, P @ x) * k**2 * p * (1 - p)
    found = np.append(filters.means[0, :, number], filters.diagonals[0, 2:, number])
    np.testing.assert_allclose(found, w, rtol=1e-4)


@pytest.mark.parametrize("drift", [0, "auto"])
def test_without_drift_it_nears_the_exact_fit_in_any_units(drift):
    X, y = stream(30_000)
    X[:, 1] += 2 * X[:, 0]
    exact = LogisticRegression(C=np.inf).fit(X, y).predict_proba(X)
    raw = X * [1e-6, 1, 1e6, 1] + [0, 1.7e9, 0, -40]
    found = sc.DynamicLogisticRegression(drift).fit(raw, y).predict_proba(raw)
    assert abs(found - exact).mean() < (0.004 if drift == 0 else 0.02)


@pytest.mark.parametrize("n_features", [4, 100, 1100])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_row_is_scored_as_the_model_before_it_would(n_features, n_classes):
    random = np.random.default_rng(0)
    X = random.lognormal(0, 2, (400, n_features)) * (random.random((400, n_features)) < 0.5)
    y = (X[:, :n_classes] > 1).argmax(axis=1).astype(np.int32)
    model = sc.DynamicLogisticRegression().fit(X[:300], y[:300])
    sparse = sc.DynamicLogisticRegression().fit(sp.csr_array(X[:300]), y[:300])
    np.testing.assert_array_equal(sparse.coef_, model.coef_)
    filters = model._fitted_.filters.copied()
    words = word_runs(model._fitted_.schema, filters)
    scores = filters.learn(X[300:], y[300:], np.zeros(100), filter_settings("auto"), words)
    for rows in X[300:], sp.csr_array(X[300:]):
        np.testing.assert_allclose(model.decision_function(rows), scores.squeeze(), atol=1e-9)


def reverse(X, y):
    y[20_000:] = ~y[20_000:]


def grow(X, y):
    X[20_000:, 0] *= 1000


def shrink(X, y):
    X[20_000:, 0] /= 1000


def shift(X, y):
    X[20_000:, 0] += 1e6


def one_wild_value(X, y):
    X[20_000, 0] = 1.7e308


def a_wild_start(X, y):
    X[1, 0] = -1e12


@pytest.mark.parametrize("fault", [reverse, grow, shrink, shift, one_wild_value, a_wild_start])
def test_it_recovers(fault):
    X, y = stream(30_000)
    least = least_loss(X[25_000:], y[25_000:])
    fault(X, y)
    assert losses(X, y)[25_000:].mean() < least + 0.01


def test_without_forgetting_it_does_not_recover():
    X, y = stream(30_000)
    reverse(X, y)
    assert losses(X, y, drift=0)[25_000:].mean() > 0.65


@pytest.mark.parametrize("start", [0, 5000])
def test_a_column_that_stood_still_is_learnt_when_it_moves(start):
    X, _ = stream(110_000)
    X[start:105_000, 0] = 0.5
    y = X @ WEIGHTS + np.random.default_rng(1).logistic(size=len(X)) > 0
    assert losses(X, y)[106_000:].mean() < least_loss(X[106_000:], y[106_000:]) + 0.01


def test_a_row_of_huge_weight_does_not_throw_it_off():
    X, y = stream(6000)
    weights = np.ones(6000)
    weights[100:1000:100] = 1e9
    model = sc.DynamicLogisticRegression().fit(X, y, weights)
    assert sc.evaluate(model, X, y).log_loss < least_loss(X, y) + 0.05


def test_it_gains_classes_in_any_order():
    random = np.random.default_rng(0)
    y = np.concatenate(
        [random.choice(labels, 500) for labels in ([2], [2, 0], [0, 2, 3], range(4))]
    )
    X = random.normal(size=(2000, 4)) + 4 * np.eye(4)[y]
    model = sc.DynamicLogisticRegression().partial_fit(X[:500], y[:500])
    assert model.predict_proba(X[:2]).tolist() == [[1], [1]]
    for stop in 1000, 1500, 2000:
        model.partial_fit(X[stop - 500 : stop], y[stop - 500 : stop])
        assert model.score(X[:stop], y[:stop]) > 0.97
    assert (model.classes_.tolist(), model.n_rows_seen_) == ([0, 1, 2, 3], 2000)


def test_a_second_class_is_learnt_as_if_it_had_been_declared():
    X, y = stream(1000)
    for first in False, True:
        y[:100] = first
        declared = sc.DynamicLogisticRegression().fit(X, y)
        late = sc.DynamicLogisticRegression().partial_fit(X[:100], y[:100])
        np.testing.assert_array_equal(late.partial_fit(X[100:], y[100:]).coef_, declared.coef_)


@pytest.mark.slow
def test_it_stays_finite_over_a_hundred_million_rows():
    """The classes are separable, one column is constant and one repeats another."""
    X, _ = stream(1_000_000)
    X[:, 2], X[:, 3] = 7.0, X[:, 0]
    y, model = X[:, 0] > X[:, 1], sc.DynamicLogisticRegression()
    for _ in range(100):
        model.partial_fit(X, y)
    assert all(np.isfinite(array).all() for array in vars(model._fitted_.filters).values())
    assert model.score(X, y) > 0.999
