import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_svmlight_file, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier

import stream_clf as sc
from stream_clf.errors import DataWarning
from stream_clf.solvers.likelihood import choice

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(params=["irls", "lbfgs"])
def solver(request, monkeypatch):
    """Each solver by itself: on small data Newton's method would finish what L-BFGS began."""
    if request.param == "lbfgs":
        monkeypatch.setattr(choice, "_CHEAP_HESSIAN", 0)
    return request.param


def noisy(n_rows=400, n_features=5, n_classes=2, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_features)) + random.normal(size=(n_rows, 1))
    slopes = random.normal(size=(n_features, n_classes)) / np.sqrt(n_features)
    return X, (X @ slopes + random.gumbel(size=(n_rows, n_classes))).argmax(axis=1)


def wide(n_rows, n_classes=2):
    random = np.random.default_rng(1)
    X = sp.random_array((n_rows, 2500), density=0.01, format="csr", rng=random)
    scores = X @ random.normal(size=(2500, n_classes))
    return X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


def exact(**settings):
    solver = "saga" if settings.get("l1_ratio") else "newton-cg"
    return linear_model.LogisticRegression(solver=solver, tol=1e-12, max_iter=3000, **settings)


def assert_same(model, reference, tolerance):
    np.testing.assert_allclose(model.coef_, reference.coef_, atol=tolerance)
    np.testing.assert_allclose(model.intercept_, reference.intercept_, atol=tolerance)


@pytest.mark.parametrize("first", ["irls", "lbfgs"])
@pytest.mark.parametrize(
    ("ours", "theirs", "n_classes"),
    [
        (sc.LogisticRegression, sm.Logit, 2),
        (sc.ProbitRegression, sm.Probit, 2),
        (sc.LogisticRegression, sm.MNLogit, 4),
    ],
)
def test_the_summary_equals_statsmodels_with_weights_as_frequencies(ours, theirs, n_classes, first):
    X, y = noisy(n_classes=n_classes)
    X = X * [1, 100, 0.01, 1, 1] + [0, 0, 0, 50, 0]
    counts = np.arange(len(y)) % 3
    table = ours(C=np.inf, solver=first).fit(X, y, counts).summary()
    fit = theirs(y.repeat(counts), sm.add_constant(X.repeat(counts, 0))).fit(disp=0, tol=1e-12)
    for got, expected in [
        (table.coef, fit.params),
        (table.std_err, fit.bse),
        (table.z, fit.tvalues),
        (table.p, fit.pvalues),
        (table.low.T, np.asarray(fit.conf_int())[..., 0]),
        ([table.log_likelihood, table.aic], [fit.llf, fit.aic]),
    ]:
        np.testing.assert_allclose(got, expected, rtol=1e-6, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("C", [1.0, np.inf])
def test_tall_data_takes_few_passes_and_still_has_exact_errors(C):
    X, y = noisy(200_000, 30)
    order = np.argsort(y, kind="stable")
    model = sc.LogisticRegression(C=C).fit(X[order], y[order])
    assert model.n_passes_ <= 5
    assert_same(
        model,
        linear_model.LogisticRegression(C=C, solver="newton-cholesky", tol=1e-10).fit(X, y),
        1e-7,
    )
    design, p = sm.add_constant(X), model.predict_proba(X)[:, 1]
    information = design.T @ (design * (p * (1 - p))[:, None]) + np.diag([0] + [1 / C] * 30)
    errors = np.sqrt(np.linalg.inv(information).diagonal())
    np.testing.assert_allclose(model.summary().std_err, errors, rtol=1e-4)
    assert ("Laplace" in repr(model.summary())) == (C == 1)


def test_the_saheart_table(public_data):
    frame = pd.read_csv(public_data / "reference/saheart.csv")
    frame["famhist"] = frame["famhist"] == "Present"
    columns = ["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]
    table = sc.LogisticRegression(C=np.inf).fit(frame[columns], frame["chd"]).summary()
    assert table.terms.tolist() == ["intercept", *columns]
    coef = [-4.129600, 0.005761, 0.079526, 0.184779, 0.939185, -0.034543, 0.000607, 0.042541]
    std_err = [0.964187, 0.005633, 0.026215, 0.057412, 0.224874, 0.029106, 0.004455, 0.010175]
    np.testing.assert_allclose([table.coef, table.std_err], [coef, std_err], atol=6e-7)
    assert table.log_likelihood == pytest.approx(-241.587016, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "tolerance"), [("svmlight/a9a", 1e-7), ("rcv1-sample/train.svm.bz2", 1e-5)]
)
def test_real_data_equals_scikit_learn(public_data, name, tolerance):
    X, y = load_svmlight_file(str(public_data / name))
    model = sc.LogisticRegression(C=10, tol=1e-13).fit(sc.open_dataset(public_data / name))
    assert_same(model, exact(C=10).fit(X, y), tolerance)


def test_the_vowel_and_mnist_figures(public_data):
    frame = pd.read_csv(public_data / "reference/vowel.csv")
    X, y, train = frame.filter(like="x."), frame["y"], frame["is_train"] == 1
    wrong = sc.LogisticRegression(C=np.inf).fit(X[train], y[train]).predict(X) != y
    assert (wrong[train].sum(), wrong[~train].sum()) == (118, 237)
    train, test = (
        sc.open_dataset(
            public_data / f"mnist/{side}-images-idx3-ubyte.gz",
            labels_file=public_data / f"mnist/{side}-labels-idx1-ubyte.gz",
            divide=255,
        )
        for side in ("train", "t10k")
    )
    assert sc.LogisticRegression(tol=1e-3).fit(train).score(test) == pytest.approx(0.9259, abs=3e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {"C": 0.1},
        {"C": 0.1, "fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {0: 3.0}},
        {"C": 0.03, "l1_ratio": 1.0},
        {"C": 0.03, "l1_ratio": 0.5},
    ],
    ids=str,
)
def test_penalised_fits_equal_scikit_learn(settings, n_classes, solver):
    X, y = noisy(300, 8, n_classes)
    weights = np.linspace(0.5, 2, 300)
    model = sc.LogisticRegression(solver=solver, tol=1e-14, **settings).fit(X, y, weights)
    reference = exact(**settings).fit(X, y, weights)
    assert_same(model, reference, 2e-6)
    np.testing.assert_array_equal(model.coef_ == 0, reference.coef_ == 0)
    np.testing.assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=1e-5)
    if "l1_ratio" in settings:
        assert (model.coef_ == 0).any()
        assert np.isnan(model.summary().std_err).all()


@pytest.mark.parametrize(
    ("n_rows", "n_classes", "intercept"), [(6000, 2, True), (6000, 2, False), (500, 3, True)]
)
def test_wide_data_equals_scikit_learn(n_rows, n_classes, intercept):
    X, y = wide(n_rows, n_classes)
    model = sc.LogisticRegression(tol=1e-14, fit_intercept=intercept).fit(X, y)
    assert_same(model, exact(fit_intercept=intercept).fit(X, y), 1e-5)


def test_a_wide_lasso_meets_the_optimality_conditions():
    X, y = wide(2000)
    model = sc.LogisticRegression(l1_ratio=1, tol=1e-14).fit(X, y)
    w, gradient = model.coef_[0], X.T @ (model.predict_proba(X)[:, 1] - y)
    assert 100 < np.count_nonzero(w) < 1000
    np.testing.assert_allclose(gradient[w != 0], -np.sign(w[w != 0]), atol=1e-4)
    assert np.abs(gradient[w == 0]).max() <= 1 + 1e-4


def test_a_million_sparse_columns_stay_sparse():
    X = sp.random_array((10_000, 10**6), density=2e-5, format="csr", rng=0)
    with sc.config(memory="500MB"):  # dense, X would take 80 GB
        model = sc.LogisticRegression(tol=1e-3).fit(X, np.arange(10_000) % 2)
    assert model.score(X, np.arange(10_000) % 2) > 0.99


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kind", [sc.LogisticRegression, sc.ProbitRegression])
def test_wild_scales_and_offsets_need_no_preparation(kind, solver, layout):
    X, y = noisy(4000, 40)
    scales, offsets = np.geomspace(1e-4, 1e4, 40), np.zeros(40)
    scales[7], offsets[7] = 1, 1e8
    plain = {sc.LogisticRegression: sm.Logit, sc.ProbitRegression: sm.Probit}[kind]
    plain = plain(y, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    model = kind(C=np.inf, solver=solver).fit(layout(X * scales + offsets), y)
    np.testing.assert_allclose(model.coef_[0] * scales, plain.params[1:], atol=2e-4)
    if solver == "irls":  # L-BFGS has no standard errors
        np.testing.assert_allclose(model.summary().std_err[1:] * scales, plain.bse[1:], 1e-5)


def test_a_penalty_that_swamps_a_column_is_reported():
    X, y = noisy()
    with pytest.warns(DataWarning, match="swamps 'x1'"):
        sc.LogisticRegression().fit(X * [1, 1e-4, 1, 1, 1], y)


@pytest.mark.parametrize("n_rows", [400, 120_000])
def test_aliased_columns_are_named_and_the_others_stay_usable(n_rows):
    X, y = noisy(n_rows, 30)
    extended = np.column_stack([X, X[:, 0] - 2 * X[:, 1], np.full(n_rows, 0.1)])
    table = sc.LogisticRegression(C=np.inf).fit(extended, y).summary()
    plain = sc.LogisticRegression(C=np.inf).fit(X, y).summary()
    assert table.aliased == ["x30", "x31"]
    np.testing.assert_allclose(table.coef, [*plain.coef, 0, 0], atol=1e-6)
    np.testing.assert_allclose(table.std_err, [*plain.std_err, np.nan, np.nan], rtol=1e-4)
    assert table.aic == pytest.approx(plain.aic)


@pytest.mark.parametrize("n_rows", [400, 120_000])
@pytest.mark.parametrize("kind", [sc.LogisticRegression, sc.ProbitRegression])
def test_quasi_separation_is_named_and_the_others_stay_usable(kind, n_rows):
    X, y = noisy(n_rows, 30)
    telling = np.isin(np.arange(n_rows), np.flatnonzero(y)[:3])
    with pytest.warns(ConvergenceWarning, match="separated in some rows .* by 'x30',"):
        model = kind(C=np.inf).fit(np.column_stack([X, telling]), y)
    table, rest = model.summary(), kind(C=np.inf).fit(X[~telling], y[~telling]).summary()
    assert not model.converged_
    assert table.separated == ["x30"]
    np.testing.assert_allclose(table.coef[:-1], rest.coef, atol=1e-4)
    np.testing.assert_allclose(table.std_err, [*rest.std_err, np.nan], rtol=1e-3)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_complete_separation_offers_no_standard_errors(load, solver):
    X, y = load(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="separat"):
        model = sc.LogisticRegression(C=np.inf, solver=solver).fit(X, y)
    assert not model.converged_
    assert np.isnan(model.summary().std_err).all()
    assert model.score(X, y) == 1


def test_running_out_of_iterations_warns_with_the_remedy(solver):
    with pytest.warns(ConvergenceWarning, match="max_iter=1. Raise max_iter"):
        model = sc.LogisticRegression(max_iter=1, solver=solver).fit(*noisy())
    assert (model.converged_, model.n_iter_) == (False, 1)
    assert np.isfinite(model.coef_).all()


def test_a_warm_start_saves_passes():
    X, y = wide(500)
    model = sc.LogisticRegression(warm_start=True).fit(X, y)
    cold = sc.LogisticRegression(C=1.05).fit(X, y)
    assert model.set_params(C=1.05).fit(X, y).n_passes_ < cold.n_passes_
    assert_same(model, cold, 1e-3)
    with pytest.raises(sc.DataError, match="warm start"):
        model.fit(X[:, :9], y)


@pytest.mark.parametrize(
    ("strategy", "wrapper"), [("ovr", OneVsRestClassifier), ("ovo", OneVsOneClassifier)]
)
def test_binary_problems_equal_scikit_learn_and_share_their_passes(strategy, wrapper):
    X, y = noisy(n_classes=4)
    model = sc.LogisticRegression(multi_class=strategy).fit(X, y)
    reference = wrapper(exact()).fit(X, y)
    np.testing.assert_allclose(
        model.decision_function(X), reference.decision_function(X), atol=1e-6
    )
    assert model.n_passes_ <= model.n_iter_ + 3
    assert hasattr(model, "predict_proba") == (strategy == "ovr")


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_multilabel_equals_scikit_learn(class_weight):
    X, _ = noisy()
    Y = np.column_stack([noisy(seed=0)[1], X[:, 0] > 1, X[:, 1] + X[:, 2] < 0, np.zeros(400)])
    model = sc.LogisticRegression(class_weight=class_weight).fit(X, sp.csr_array(Y))
    with warnings.catch_warnings(action="ignore"):  # the last label never occurs
        reference = OneVsRestClassifier(exact(class_weight=class_weight)).fit(X, Y)
    np.testing.assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=1e-6)
    np.testing.assert_array_equal(model.predict(X), reference.predict(X))


@pytest.mark.parametrize(
    "settings",
    [
        {"C": 0},
        {"C": "big"},
        {"l1_ratio": 2},
        {"solver": "sag"},
        {"max_iter": 0},
        {"class_weight": "auto"},
    ],
    ids=str,
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))} of LogisticRegression must be"):
        sc.LogisticRegression(**settings).fit(*noisy())


def test_a_limit_written_as_a_float_can_be_reached(solver):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = sc.LogisticRegression(max_iter=1.0, solver=solver).fit(*noisy())
    assert model.n_iter_ == 1


def test_a_hessian_that_cannot_fit_is_refused_with_the_remedy():
    X = sp.csr_array((2, 100_000))
    with pytest.raises(sc.DataError, match=r"needs 640 GB.*solver='lbfgs'"):
        sc.LogisticRegression(solver="irls").fit(X, [0, 1])


@pytest.mark.parametrize("n_rows", [15, 400])
def test_l1_by_lbfgs_reaches_the_optimum_among_aliased_columns(n_rows):
    X, y = noisy(n_rows, 30)
    X = np.column_stack([X, 2 * X[:, :5], np.eye(4)[np.arange(n_rows) % 4]])
    model = sc.LogisticRegression(l1_ratio=1, solver="lbfgs").fit(X, y)
    reference = sc.LogisticRegression(l1_ratio=1, solver="irls").fit(X, y)
    assert model.history_[-1]["objective"] == pytest.approx(reference.history_[-1]["objective"])


@pytest.mark.parametrize("kind", [sc.LogisticRegression, sc.ProbitRegression])
def test_a_far_outlier_is_not_separation(kind):
    X, y = noisy()
    reference = kind(C=np.inf).fit(X[1:], y[1:])
    X[0, 0] = 9_999_999 * (2 * y[0] - 1) * np.sign(reference.coef_[0, 0])  # it fits perfectly
    assert_same(kind(C=np.inf).fit(X, y), reference, 1e-6)


def test_separation_is_called_complete_only_if_no_rows_overlap():
    with pytest.warns(ConvergenceWarning, match="quasi-complete"):
        sc.LogisticRegression(C=np.inf).fit([[0], [1], [1], [2]], [0, 0, 1, 1])
    with pytest.warns(ConvergenceWarning, match=r"\(complete"):
        sc.LogisticRegression(C=np.inf).fit([[0], [1], [2], [3]], [0, 0, 1, 1])


@pytest.mark.parametrize(("empty", "known"), [(0, [False, False]), (2, [True, False])])
def test_a_class_without_weight_is_named_and_has_no_standard_errors(empty, known):
    with pytest.warns(DataWarning, match=f"no weight to {empty},"):
        table = sc.LogisticRegression(class_weight={empty: 0}).fit(*noisy(n_classes=3)).summary()
    assert np.isfinite(table.std_err).any(axis=0).tolist() == known
    assert any("class_weight" in note for note in table.notes)


def test_a_hopeless_warm_start_is_given_up():
    X, y = noisy()
    model = sc.LogisticRegression(warm_start=True).fit(X, y).fit(1e5 * X, 1 - y)
    np.testing.assert_allclose(model.coef_, sc.LogisticRegression().fit(1e5 * X, 1 - y).coef_, 1e-6)


def test_separation_among_aliased_dummies_leaves_only_usable_errors(public_data):
    X, y = load_svmlight_file(str(public_data / "svmlight/a9a"))
    X, y = X[:8000], y[:8000]
    pure = (X[y > 0].sum(axis=0) > 0) != (X[y < 0].sum(axis=0) > 0)
    with pytest.warns(ConvergenceWarning, match="quasi-complete"):
        table = sc.LogisticRegression(C=np.inf).fit(X, y).summary()
    expected = {f"x{j}" for j in np.flatnonzero(pure)}
    assert expected - set(table.aliased) <= set(table.separated)
    assert np.nanmax(table.std_err) < 10
    design = sm.add_constant(X.toarray())
    assert len(table.aliased) == design.shape[1] - np.linalg.matrix_rank(design.T @ design)


def test_separation_in_one_step_of_lbfgs_is_not_convergence():
    X = np.random.default_rng(0).normal(size=(30, 2100))
    with pytest.warns(ConvergenceWarning, match="complete separation"):
        assert not sc.LogisticRegression(C=np.inf).fit(X, np.arange(30) % 2).converged_


@pytest.mark.slow
def test_lbfgs_recovers_from_a_step_past_all_rows():
    X, y = np.random.default_rng(0).normal(size=(30, 2100)), np.arange(30) % 2
    left, lengths, _ = np.linalg.svd(X, full_matrices=False)  # the same problem in 30 columns
    model, reference = (sc.LogisticRegression(C=1e4).fit(rows, y) for rows in (X, left * lengths))
    assert model.history_[-1]["objective"] == pytest.approx(reference.history_[-1]["objective"])


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.slow
def test_an_outlier_does_not_freeze_its_column_under_lbfgs(label):
    X, y = noisy(90_000, 40)
    X[np.argmax(y == label), 0] = 99_999
    irls, lbfgs = (sc.LogisticRegression(solver=s).fit(X, y) for s in ("irls", "lbfgs"))
    assert lbfgs.history_[-1]["objective"] == pytest.approx(irls.history_[-1]["objective"], 1e-6)


def test_a_code_for_missing_that_agrees_with_its_label_changes_nothing(solver):
    X, y = noisy(3000, 5)
    row = np.argmax(y == 1)
    others = np.delete(X, row, axis=0), np.delete(y, row)
    expected = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(*others)
    assert expected.coef_[0, 0] > 0  # so at the optimum the far row has no loss
    X[row, 0] = 99_999_999
    model = sc.LogisticRegression(solver=solver).fit(X, y)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-5)


@pytest.mark.parametrize(
    ("labels", "multi_class", "outcomes"),
    [
        ("ab", "auto", ["b"]),
        ("abc", "auto", ["b against a", "c against a"]),
        ("abcd", "auto", ["b against a", "c against a", "d against a"]),
        ("abc", "ovr", ["a", "b", "c"]),
        ("abc", "ovo", ["b against a", "c against a", "c against b"]),
    ],
)
def test_a_summary_names_and_prints_each_outcome(labels, multi_class, outcomes):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(300, 2)), random.choice(list(labels), 300)
    table = sc.LogisticRegression(multi_class=multi_class).fit(X, y).summary()
    assert table.outcomes == outcomes
    assert all(f"Outcome {outcome!r}" in str(table) for outcome in outcomes)
