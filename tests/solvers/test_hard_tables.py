"""`converged_` is a proof: no code for "missing", unit or origin may fool it."""

import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import stream_clf as sc
from stream_clf.solvers.likelihood import choice
from tests.hard_tables import hard_table, seeds
from tests.solvers.reference import Problem

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.filterwarnings("ignore:The penalty swamps"),
]
CODE = 99_999_999
MODELS = [
    sc.LogisticRegression(),
    sc.LogisticRegression(C=np.inf),
    sc.LogisticRegression(l1_ratio=1),
    sc.LogisticRegression(solver="lbfgs"),
    sc.LogisticRegression(C=np.inf, solver="lbfgs"),
    sc.LogisticRegression(l1_ratio=1, solver="lbfgs"),
    sc.ProbitRegression(),
    sc.ProbitRegression(l1_ratio=0.5, solver="lbfgs"),
    sc.LinearSVM(),
]


def problem_of(model, X, y):
    if isinstance(model, sc.LinearSVM):
        return Problem(X, y, "hinge", 1 / model.C)
    loss = "softmax" if y.max() > 1 else "logistic"
    loss = "probit" if isinstance(model, sc.ProbitRegression) else loss
    return Problem(X, y, loss, (1 - model.l1_ratio) / model.C, model.l1_ratio / model.C)


def is_optimal(model, problem):
    """And the reported gap is true, up to the rounding of the objective."""
    excess = problem.excess(model)
    assert model.duality_gap_ is None or excess <= model.duality_gap_ + 1e-7
    return excess < (2e-3 if problem.loss == "hinge" else 1e-5)


def plain(n_rows=5000):
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, 5))
    return X, (X @ np.linspace(2, -1, 5) + random.logistic(size=n_rows) > 0).astype(int)


def times():
    random = np.random.default_rng(0)
    start = 1.7e9 + random.uniform(0, 3e8, 5000).round()
    length = random.exponential(60, 5000).round()
    y = (length / 30 - 2 + random.logistic(size=5000) > 0).astype(int)
    return np.column_stack([start, start + length, random.normal(size=5000)]), y


@pytest.fixture
def large(monkeypatch):
    """The solvers take the paths that they take for large data."""
    monkeypatch.setattr(choice, "_CHEAP_HESSIAN", 0)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize(
    ("n_rows", "columns", "label"),
    [(5000, 0, 1), (5000, 1, 1), (5000, slice(None), 1), (500, 1, 0), (500, slice(None), 0)],
    ids=str,
)
def test_a_code_in_a_cell_or_a_whole_row(model, n_rows, columns, label, large):
    X, y = plain(n_rows)
    X[7, columns], y[7] = CODE, label
    model = clone(model).fit(X, y)
    assert model.converged_
    assert is_optimal(model, problem_of(model, X, y))


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_start_and_end_times_whose_difference_tells_the_label(model):
    X, y = times()
    model = clone(model).fit(X, y)
    assert model.converged_
    assert model.score(X, y) > 0.74
    assert is_optimal(model, problem_of(model, X, y))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [sc.LogisticRegression, sc.LinearSVM])
@pytest.mark.parametrize("label", [0, 1])
def test_a_row_of_codes_among_more_rows_than_the_sample_or_the_working_set(kind, label):
    X, y = plain(90_000)
    # With label 1 the row costs nothing. With 0 it holds the weights to a sum of 0.
    others = X[1:] if label else X[1:] - X[1:].mean(axis=1, keepdims=True)
    expected = kind().fit(others, y[1:])
    X[0], y[0] = CODE, label
    model = kind().fit(X, y)
    assert model.converged_
    objective = expected.history_[-1]["objective"]
    assert model.history_[-1]["objective"] == pytest.approx(objective, rel=10 * model.tol)


def wide_table():
    random = np.random.default_rng(0)
    X = sp.random_array((6000, 3000), density=0.01, format="csr", rng=0)
    return X, (X @ random.normal(0, 5, 3000) + random.logistic(size=6000) > 0).astype(int)


@pytest.mark.parametrize(
    "model",
    [sc.LogisticRegression(C=10), sc.ProbitRegression(l1_ratio=0.5), sc.LinearSVM(C=0.1)],
    ids=repr,
)
def test_a_row_of_codes_in_wide_data_that_costs_nothing_at_the_optimum(model):
    X, y = wide_table()
    others = np.arange(len(y)) != 7
    clean = clone(model).fit(X[others], y[others])
    X.data[X.indptr[7] : X.indptr[8]] = CODE
    y[7] = clean.predict(X[[7]])[0]
    model = clone(model).fit(X, y)
    assert model.converged_
    expected = pytest.approx(clean.history_[-1]["objective"], rel=10 * model.tol + 2e-6)
    assert model.history_[-1]["objective"] == expected


@pytest.mark.parametrize("label", [0, 1])
def test_a_row_of_codes_in_wide_data_needs_no_large_hessian(label):
    X, y = wide_table()
    X, y = X[:3000, :2500], y[:3000]
    X.data[X.indptr[7] : X.indptr[8]], y[7] = CODE, label
    model = sc.LogisticRegression().fit(X, y)  # compiling takes memory too
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.converged_
    assert peak < 8 * 1000**2


@pytest.mark.slow
def test_a_row_of_codes_in_wide_data_that_goes_against_the_others():
    X, y = wide_table()
    row = X[[7]].sign().toarray()[0]
    X.data[X.indptr[7] : X.indptr[8]] = CODE
    others = np.arange(len(y)) != 7
    reference = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10)
    y[7] = reference.fit(X[others], y[others]).coef_[0] @ row < 0
    model = sc.LogisticRegression().fit(X, y)
    assert model.converged_
    # The row holds its columns' weights to a sum of 0, which is to project them off its direction.
    X, unit = X[others].toarray(), row / np.linalg.norm(row)
    reference.fit(sp.csr_array(X - np.outer(X @ unit, unit)), y[others])
    np.testing.assert_allclose(model.coef_, reference.coef_, atol=5e-3)


def random_model(seed):
    random = np.random.default_rng([seed, 1])
    loss = random.choice(["logistic", "probit", "softmax", "hinge"])
    C, small = random.choice([0.01, 1, 1, 100]), random.random() < 0.5
    if loss == "hinge":
        return sc.LinearSVM(C=C), 2, small
    l1_ratio, solver = random.choice([0, 0, 0.5, 1]), str(random.choice(["irls", "lbfgs"]))
    C = np.inf if l1_ratio == 0 and random.integers(2) else C
    kind = sc.ProbitRegression if loss == "probit" else sc.LogisticRegression
    return kind(C=C, l1_ratio=l1_ratio, solver=solver), 3 if loss == "softmax" else 2, small


@pytest.mark.slow
def test_no_hard_table_gives_a_false_claim_and_few_give_up(monkeypatch):
    found = {"optimal": [], "separated": [], "gave up": [], "false": []}
    cheap = choice._CHEAP_HESSIAN
    for seed in seeds(40):
        model, n_classes, small = random_model(seed)
        monkeypatch.setattr(choice, "_CHEAP_HESSIAN", cheap * small)
        table = hard_table(seed, n_classes)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            model.fit(table.rows, table.y)
        assert len(caught) == (not model.converged_)
        problem = problem_of(model, table.X, table.y)
        optimal = is_optimal(model, problem)
        if model.converged_:
            verdict = "optimal" if optimal else "false"
        else:
            named = "perfectly separated" in str(caught[0].message)
            verdict = (
                "separated" if named and optimal and problem.is_separated(model) else "gave up"
            )
        found[verdict].append(seed)
    print({verdict: len(draws) for verdict, draws in found.items()})
    assert not found["false"]
    assert len(found["gave up"]) < len(seeds(40)) / 100, found["gave up"]


@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 1}, {"fit_intercept": False}], ids=str)
@pytest.mark.parametrize("wide", [False, True])
def test_the_gap_of_a_loose_fit_bounds_its_excess(settings, wide):
    X, y = wide_table() if wide else plain()
    loose, tight = (sc.LogisticRegression(tol=tol, **settings).fit(X, y) for tol in (0.03, 1e-12))
    excess = 1 - tight.history_[-1]["objective"] / loose.history_[-1]["objective"]
    assert -1e-12 <= excess <= loose.duality_gap_ + 1e-12 <= 0.03


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_a_last_step_that_needs_no_pass_reports_its_true_objective(n_classes, l1_ratio):
    X, y = (a.compute() for a in sc.synthetic.tall_dense(30_000, 60, n_classes).to_dask())
    model = sc.LogisticRegression(l1_ratio=l1_ratio, solver="irls").fit(X, y)
    w, likelihoods = model.coef_, model.predict_proba(X.astype(float))[np.arange(len(y)), y]
    penalty = l1_ratio * np.abs(w).sum() + (1 - l1_ratio) * np.square(w).sum() / 2
    objective = penalty - np.log(likelihoods).sum()
    assert model.history_[-1]["objective"] == pytest.approx(objective, rel=1e-11)
    assert model.history_[-1]["passes"] == model.history_[-2]["passes"] + 1


def test_only_a_penalised_fit_has_a_duality_gap():
    assert sc.LogisticRegression().fit(*plain()).duality_gap_ < 1e-8
    assert sc.LogisticRegression(C=np.inf).fit(*plain()).duality_gap_ is None


def test_what_cannot_be_proved_within_the_memory_is_not_claimed():
    X = sp.random_array((20_000, 2000), density=0.02, format="csr", rng=0)
    with sc.config(memory="100MB"), pytest.warns(ConvergenceWarning, match="Hessian that would"):
        model = sc.LogisticRegression(C=np.inf).fit(X, np.arange(20_000) % 2)
    assert not model.converged_


@pytest.mark.slow
def test_thousands_of_classes_fit_within_the_memory():
    X, y = np.random.default_rng(0).random((20_000, 4)), np.arange(20_000) % 3000
    model = sc.LogisticRegression(solver="lbfgs", max_iter=1)
    with sc.config(memory="150MB"), warnings.catch_warnings(action="ignore"):
        model.fit(X[:3000], y[:3000])  # compiling takes memory too
        tracemalloc.start()
        model.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 150e6
    assert model.history_[-1]["objective"] < 20_000 * np.log(3000)
