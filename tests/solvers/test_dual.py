import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.base import clone

import stream_clf as sc

N_ROWS = 20_000
X = sp.random_array((N_ROWS, 2500), density=0.002, format="csr", rng=0)
RANDOM = np.random.default_rng(0)
Y = X @ RANDOM.normal(size=2500) + RANDOM.logistic(size=N_ROWS) > 1
WEIGHTS = RANDOM.integers(0, 3, N_ROWS).astype(float)


def objective(model, X, y, weights=1.0):
    w = model.coef_[0]
    margins = (X @ w + model.intercept_[0]) * np.where(y, 1, -1)
    hinge = isinstance(model, sc.LinearSVM)
    losses = np.maximum(1 - margins, 0) if hinge else np.logaddexp(0, -margins)
    return (weights * losses).sum() + w @ w / (2 * model.C)


def least(model, X, y, weights=1.0):
    settings = {"C": model.C, "fit_intercept": model.fit_intercept, "tol": 1e-12}
    peer = linear_model.LogisticRegression(solver="newton-cg", **settings)
    return objective(peer.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("n_lanes", [1, 2])
@pytest.mark.parametrize("tol", [1e-2, 1e-8])
def test_the_logistic_gap_bounds_the_distance_from_the_minimum(fit_intercept, n_lanes, tol):
    model = sc.LogisticRegression(tol=tol, fit_intercept=fit_intercept, n_lanes=n_lanes)
    found = objective(model.fit(X, Y, WEIGHTS), X, Y, WEIGHTS)
    assert (model.solver_, model.converged_) == ("dual-ascent", True)
    assert model.history_[-1]["objective"] == pytest.approx(found, rel=1e-12)
    distance = 1 - least(model, X, Y, WEIGHTS) / found
    assert distance <= min(model.duality_gap_, tol)
    assert model.duality_gap_ <= max(tol, 1e-6)


@pytest.mark.parametrize("kind", [sc.LogisticRegression, sc.LinearSVM])
def test_threads_never_change_a_model(kind):
    models = []
    for threads in (1, 2, 3):
        with sc.config(threads=threads):
            models.append(kind(C=0.3, n_lanes=3).fit(X, Y))
    for model in models[1:]:
        np.testing.assert_array_equal(model.coef_, models[0].coef_)
        assert model.history_ == models[0].history_


@pytest.mark.parametrize("kind", [sc.LogisticRegression, sc.LinearSVM])
@pytest.mark.parametrize("rows", [np.argsort(Y), np.arange(N_ROWS) // 10], ids=["sorted", "copies"])
def test_lanes_reach_the_same_minimum_in_few_more_epochs(kind, rows):
    one, two = (kind(C=0.2, n_lanes=n_lanes).fit(X[rows], Y[rows]) for n_lanes in (1, 2))
    assert two.converged_
    assert two.n_iter_ <= 2 * one.n_iter_
    expected = objective(one, X[rows], Y[rows])
    assert objective(two, X[rows], Y[rows]) == pytest.approx(expected, rel=one.tol)


@pytest.mark.parametrize("kind", [sc.LogisticRegression, sc.LinearSVM])
def test_a_rare_class_at_a_small_c_finds_its_intercept_quickly(kind):
    model = kind(C=1e-3).fit(X, Y & (np.arange(N_ROWS) % 30 == 0))
    assert model.converged_
    assert model.n_passes_ <= 20


@pytest.mark.parametrize(
    "model",
    [sc.LogisticRegression(100), sc.ProbitRegression(), sc.LogisticRegression(l1_ratio=0.1)],
)
def test_what_does_not_suit_dual_ascent_goes_to_lbfgs(model):
    assert clone(model).fit(X, Y).solver_ == "lbfgs"


@pytest.mark.parametrize("scale", [4, 12])
def test_lbfgs_finishes_what_an_ill_scaled_column_makes_slow(scale):
    large = np.random.default_rng(1).normal(0, scale, N_ROWS) * (np.arange(N_ROWS) % 100 == 0)
    rows = sp.hstack([X, large[:, None]], format="csr")
    model = sc.LogisticRegression().fit(rows, Y)
    assert (model.solver_, model.converged_) == ("lbfgs", True)
    assert [entry["passes"] for entry in model.history_[:3]] == [1, 2, 3]  # epochs came first
    assert model.n_passes_ <= 2 * sc.LogisticRegression(solver="lbfgs").fit(rows, Y).n_passes_
    assert objective(model, rows, Y) == pytest.approx(least(model, rows, Y), rel=1e-6)


@pytest.mark.parametrize("kind", [sc.LogisticRegression, sc.LinearSVM])
@pytest.mark.parametrize("n_lanes", [0, 1.5, "many"])
def test_a_bad_number_of_lanes_is_refused(kind, n_lanes):
    with pytest.raises(ValueError, match="n_lanes"):
        kind(n_lanes=n_lanes).fit(X, Y)


def test_lanes_that_would_have_no_rows_are_left_out():
    one, many = (sc.LinearSVM(n_lanes=n_lanes).fit(X[:1000], Y[:1000]) for n_lanes in (1, 16))
    np.testing.assert_array_equal(many.coef_, one.coef_)
