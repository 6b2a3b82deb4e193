"""Least squares, LDA and QDA on tables whose sums of products lose their digits."""

import itertools
import warnings
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit
from sklearn.base import clone

import stream_clf as sc
from stream_clf.data.arrays import as_dataset
from stream_clf.estimators.conversion import fitted_of, set_fitted
from tests.hard_tables import hard_table, seeds
from tests.models.exact import LeastSquares, gaussian_margins

LDA, QDA = sc.LinearDiscriminantAnalysis, sc.QuadraticDiscriminantAnalysis
MODELS = [sc.RidgeClassifier(), sc.RidgeClassifier(0), LDA(), QDA()]


def ordinary(n_rows=300):
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, 5))
    return X, (X @ np.linspace(2, -1, 5) + random.logistic(size=n_rows) > 0).astype(int)


def row_of_codes(n_rows=300, code=99_999_999):
    X, y = ordinary(n_rows)
    X[7], y[7] = code, 1
    return X, y


def start_and_end(n_rows=300, unit=1):
    random = np.random.default_rng(0)
    start = 1.7e9 + random.uniform(0, 3e8, n_rows).round()
    length = random.exponential(60, n_rows).round()
    y = (length / 30 - 2 + random.logistic(size=n_rows) > 0).astype(int)
    return np.c_[unit * start, unit * (start + length), random.standard_normal(n_rows)], y


def is_singular(rows):
    design = np.c_[np.ones(len(rows)), rows]
    lengths = np.linalg.norm(design, axis=0)
    return not lengths.all() or np.linalg.matrix_rank(design / lengths) < len(lengths)


def assert_exact(model, X, y):
    if isinstance(model, sc.RidgeClassifier):
        assert LeastSquares(X, y, model.alpha).excess(model) < 1e-7
    else:
        expected = expit(gaussian_margins(X, y, pooled=isinstance(model, LDA)))
        np.testing.assert_allclose(model.predict_proba(X)[:, 1], expected, atol=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize(
    "table",
    [row_of_codes(), row_of_codes(code=1e10), start_and_end(), start_and_end(unit=1000)],
    ids=["codes", "larger codes", "seconds", "milliseconds"],
)
@pytest.mark.slow
def test_every_direction_is_kept_however_the_rows_arrive(model, table, tmp_path):
    X, y = table
    for rows in X, sp.csr_array(X):
        assert_exact(model := clone(model).fit(as_dataset(rows, y, chunk_rows=70)), X, y)
    assert model.n_passes_ == 2
    sc.save(clone(model).partial_fit(X[:150], y[:150]), tmp_path / "first")
    first, second = sc.load(tmp_path / "first"), clone(model).fit(X[150:], y[150:])
    assert_exact(second.merge(first), X, y)
    assert_exact(first.partial_fit(X[150:], y[150:]), X, y)


@pytest.mark.filterwarnings("ignore:.* swamps ")
@pytest.mark.slow
def test_hard_tables_get_the_exact_answer_wherever_float64_can_hold_it():
    tables = [hard_table(seed, n_rows=100) for seed in seeds(8)]
    n_checked = 0
    for table, alpha in itertools.product(tables, [1, 0]):
        problem = LeastSquares(table.X, table.y, alpha)
        if problem.is_within_float64():
            assert problem.excess(sc.RidgeClassifier(alpha).fit(table.rows, table.y)) < 1e-5
            n_checked += 1
            if alpha == 0:  # for two classes, LDA has the same direction
                assert_exact_discriminants(table)
    assert n_checked > len(tables)


def assert_exact_discriminants(table):
    X, y = table.X, table.y
    found = LDA().fit(table.rows, y).predict_proba(table.rows)[:, 1]
    assert np.mean((found - expit(gaussian_margins(X, y, pooled=True))) ** 2) < 1e-5
    try:
        found = QDA().fit(table.rows, y).predict_proba(table.rows)[:, 1]
    except sc.DataError:
        assert any(is_singular(X[y == label]) for label in (0, 1))
    else:
        assert np.mean((found - expit(gaussian_margins(X, y, pooled=False))) ** 2) < 1e-5


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_times_tell_the_label_in_a_fit_and_in_cross_validation(model):
    X, y = start_and_end(5000)
    assert clone(model).fit(X, y).score(X, y) > 0.73
    result = sc.cross_validate(model, (X, y), 3)
    assert result.best_score > 0.73 and result.best_model.score(X, y) > 0.73


@pytest.mark.parametrize("model", MODELS[:3], ids=repr)
def test_columns_that_repeat_each_other_exactly_take_one_pass(model):
    X, y = ordinary(5000)
    levels = np.eye(6)[np.arange(5000) * 7 % 6]
    for rows in np.c_[X, levels, X[:, 0], X[:, 1] - 2 * X[:, 2]], np.c_[X, levels]:
        for layout in np.asarray, sp.csr_array:
            assert clone(model).fit(layout(rows), y).n_passes_ == 1
    wide = np.random.default_rng(0).random((20, 50))
    assert clone(model).fit(wide, np.arange(20) % 2).n_passes_ == 1


def test_sums_that_have_lost_digits_and_cannot_be_made_again_are_refused():
    X, y = start_and_end()
    model = LDA().fit(X, y)
    fitted = fitted_of(model)  # as a file of format version 1 holds it
    set_fitted(model, replace(fitted, summary=replace(fitted.summary, roots=None)))
    with pytest.raises(sc.DataError, match=r"have lost digits.*Fit it again"):
        model.partial_fit(X, y)


def test_a_saved_model_of_fewer_rows_than_columns_takes_more(tmp_path):
    X, y = np.random.default_rng(0).random((90, 12)), np.arange(90) % 2
    sc.save(LDA().fit(X[:6], y[:6]), tmp_path / "m.sclf")
    assert_exact(sc.load(tmp_path / "m.sclf").partial_fit(X[6:], y[6:]), X, y)


@pytest.mark.parametrize("model", [sc.NearestCentroid(), sc.KNeighborsClassifier()], ids=repr)
def test_models_of_distance_name_a_column_that_drowns_the_others(model, tmp_path):
    X, y = ordinary()
    raw = X * [0.01, 0.1, 10, 1000, 50_000] + [0.05, 0.5, 40, 5000, 200_000]
    for rows in as_dataset(raw, y), sc.write_dataset(tmp_path / "raw.zarr", raw, y):
        with pytest.warns(sc.DataWarning, match=r"'x4' .*StandardScaler"):
            model.fit(rows)
    with warnings.catch_warnings(action="error"):
        model.fit(X, y)
        model.fit(sc.synthetic.rcv1_shaped(500))
