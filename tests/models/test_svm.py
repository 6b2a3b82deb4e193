import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale
from sklearn.svm import SVC, LinearSVC

import stream_clf as sc

pytestmark = [
    pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:The penalty swamps"),
]
RAW, Y = load_breast_cancer(return_X_y=True)
X = scale(RAW)


def objective(model, rows, y, C):
    margins = (2.0 * y - 1) * (rows @ model.coef_.T + model.intercept_).ravel()
    return C * np.maximum(1 - margins, 0).sum() + (model.coef_ @ model.coef_.T).sum() / 2


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "settings", [{"C": 0.01}, {"C": 100}, {"class_weight": "balanced"}], ids=str
)
def test_equals_svc(settings, layout):
    model = sc.LinearSVM(**settings).fit(layout(X), Y)
    reference = SVC(kernel="linear", tol=1e-10, **settings).fit(X, Y)
    # libsvm keeps its kernel in float32.
    np.testing.assert_allclose(
        model.decision_function(X), reference.decision_function(X), 1e-3, 1e-3
    )
    np.testing.assert_array_equal(model.support_, np.sort(reference.support_))
    assert model.margin_ == pytest.approx(2 / np.linalg.norm(reference.coef_), rel=1e-4)
    assert model.duality_gap_ < 1e-8


def test_one_vs_one_equals_svc():
    rows, y = load_wine(return_X_y=True)
    model = sc.LinearSVM(multi_class="ovo").fit(scale(rows), y)
    reference = SVC(kernel="linear", tol=1e-10).fit(scale(rows), y)
    np.testing.assert_allclose(model.coef_, -reference.coef_, atol=1e-5)  # libsvm favours the first


@pytest.mark.parametrize("rows", [X, RAW, RAW + 1e6], ids=["standardised", "raw", "shifted"])
def test_the_hard_margin_of_wdbc_meets_the_optimality_conditions(rows):
    model = sc.LinearSVM(C=np.inf).fit(rows, Y)
    signs, support = 2.0 * Y - 1, model.support_
    margins = signs * model.decision_function(rows)
    assert margins.min() == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(margins[support], 1, atol=1e-4)
    # w is a combination of the support vectors with positive weights that balance.
    spread = rows.std(axis=0)
    pulls = (
        np.column_stack([(rows - rows.mean(0)) / spread, np.ones(len(Y))])[support].T
        * signs[support]
    )
    duals, *_ = np.linalg.lstsq(pulls, np.append(model.coef_[0] / spread, 0))
    assert duals.min() > 0
    np.testing.assert_allclose(pulls[:-1] @ duals * spread, model.coef_[0], rtol=1e-3, atol=1e-3)


def tall(gap):
    random = np.random.default_rng(0)
    rows = random.normal(size=(60_000, 4))
    y = (rows.sum(axis=1) + (gap is None) * random.normal(size=60_000) > 0.5).astype(int)
    return (rows + (gap or 0) * y[:, None]) * [1, 30, 0.1, 1] + 5, y


def test_rows_beyond_the_working_set_are_streamed():
    rows, y = tall(gap=None)
    model = sc.LinearSVM(tol=1e-9).fit(rows, y)
    best = objective(model, rows, y, 1)
    assert model.history_[-1]["objective"] == pytest.approx(best, rel=1e-9)
    random, spread = np.random.default_rng(1), rows.std(axis=0)
    coef, intercept = model.coef_, model.intercept_
    for step in 1e-3 * random.normal(size=(50, 5)):
        model.coef_ = coef + step[1:] / spread
        model.intercept_ = intercept + step[0] - (step[1:] / spread) @ rows.mean(axis=0)
        assert objective(model, rows, y, 1) > best


def test_the_hard_margin_of_many_rows():
    rows, y = tall(gap=0.05)
    model = sc.LinearSVM(C=np.inf).fit(rows, y)
    margins = (2 * y - 1) * model.decision_function(rows)
    assert margins.min() == pytest.approx(1, abs=1e-6)
    near = margins < 3
    reference = sc.LinearSVM(C=np.inf).fit(rows[near], y[near])
    np.testing.assert_array_equal(model.support_, np.flatnonzero(near)[reference.support_])


@pytest.mark.parametrize(
    "rows_and_labels", [(X[:, :5], Y), tall(gap=None), ([[1.0], [1.0]], [0, 1])]
)
def test_the_hard_margin_says_when_there_is_none(rows_and_labels):
    with pytest.warns(ConvergenceWarning, match="not separable.*finite C"):
        model = sc.LinearSVM(C=np.inf).fit(*rows_and_labels)
    assert not model.converged_
    assert np.isfinite(model.coef_).all()


WIDE = sp.random_array((400, 3000), density=0.01, format="csr", rng=0)
WIDE_Y = (WIDE @ np.random.default_rng(0).normal(size=3000) > 2).astype(int)


@pytest.mark.parametrize("C", [0.1, np.inf])
def test_wide_data_equals_svc(C):
    model = sc.LinearSVM(C=C, tol=1e-8).fit(WIDE, WIDE_Y)
    reference = SVC(kernel="linear", C=min(C, 1e6), tol=1e-10).fit(WIDE.toarray(), WIDE_Y)
    np.testing.assert_allclose(model.coef_, reference.coef_, atol=1e-5)
    np.testing.assert_allclose(model.intercept_, reference.intercept_, atol=1e-5)


@pytest.mark.slow
def test_a_column_that_dwarfs_wide_rows_loses_no_support_vector():
    rows = sp.hstack([WIDE, np.full((400, 1), 2024)], format="csr")  # the intercept absorbs it
    model = sc.LinearSVM(C=0.1).fit(rows, WIDE_Y)
    reference = SVC(kernel="linear", C=0.1, tol=1e-10).fit(WIDE.toarray(), WIDE_Y)
    np.testing.assert_allclose(model.coef_[:, :-1], reference.coef_, atol=2e-3)
    assert set(reference.support_) <= set(model.support_)
    assert len(model.support_) < 1.05 * len(reference.support_)


def test_the_gap_of_wide_data_is_honest():
    loose, model = (sc.LinearSVM(C=0.1, tol=tol).fit(WIDE, WIDE_Y) for tol in (0.05, 1e-8))
    value = objective(loose, WIDE, WIDE_Y, 0.1)
    assert 0 < 1 - objective(model, WIDE, WIDE_Y, 0.1) / value <= loose.duality_gap_


@pytest.mark.slow
def test_shrinking_does_not_change_the_optimum():
    random = np.random.default_rng(0)
    signal = random.normal(size=(3000, 60))
    y = (signal.sum(axis=1) + random.normal(size=3000) > 0).astype(int)
    rows = sp.hstack([signal, sp.csr_array((3000, 1000))], format="csr")  # wide, for the dual
    model = sc.LinearSVM(C=0.02, tol=1e-7, max_iter=5000).fit(rows, y)
    reference = SVC(kernel="linear", C=0.02, tol=1e-8).fit(signal, y)
    assert 30 < len(reference.support_) < 1000  # most rows are far enough to be skipped
    np.testing.assert_allclose(model.coef_[:, :60], reference.coef_, atol=1e-3)


@pytest.mark.parametrize(("rows", "y"), [(X, Y), (WIDE, WIDE_Y)])
def test_without_an_intercept_it_equals_liblinear(rows, y):
    settings = {"C": 0.1, "fit_intercept": False, "tol": 1e-9, "max_iter": 100_000}
    reference = LinearSVC(loss="hinge", **settings).fit(rows, y)
    np.testing.assert_allclose(
        sc.LinearSVM(**settings).fit(rows, y).coef_, reference.coef_, atol=1e-5
    )


def test_stopping_short_warns_with_the_gap():
    with pytest.warns(ConvergenceWarning, match="max_iter=2 with a relative duality gap"):
        model = sc.LinearSVM(max_iter=2).fit(WIDE, WIDE_Y)
    assert model.duality_gap_ > model.tol


def test_dual_values_count_in_the_budget():
    with sc.config(memory="200MB"), pytest.raises(sc.DataError, match="PegasosSVM"):
        sc.LinearSVM().fit(sc.synthetic.tall_dense(50_000_000))


def test_at_a_tiny_c_the_intercept_of_wide_data_still_reaches_the_margin():
    y = np.arange(WIDE.shape[0]) % 4 == 0
    model = sc.LinearSVM(C=1e-7, max_iter=30).fit(WIDE, y)
    assert model.intercept_[0] == pytest.approx(-1, abs=1e-2)


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 3])
def test_long_separable_rows_are_not_held_up_by_rounding(n_classes):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(150, 4000)), np.arange(150) % n_classes
    model = sc.LinearSVM().fit(X, y)
    assert model.converged_ and np.max(model.n_iter_) < 200
    exact = SVC(kernel="linear", tol=1e-8).fit(X, y == n_classes - 1)
    np.testing.assert_allclose(model.coef_[-1], exact.coef_[0], atol=1e-5)
