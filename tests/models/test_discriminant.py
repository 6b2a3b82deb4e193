"""The models of class means and scatter: LDA, QDA, nearest centroid and least squares."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn import covariance, discriminant_analysis, linear_model, neighbors
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from stream_clf.data.arrays import as_dataset
from stream_clf.errors import DataWarning
from tests.estimators.test_contract import N_ROWS, rows

LDA, QDA = sc.LinearDiscriminantAnalysis, sc.QuadraticDiscriminantAnalysis
LAYOUTS = [np.asarray, sp.csr_array]
UNITS, OFFSETS = np.array([2.0**-13, 1, 2.0**13, 1, 1]), np.array([0, 1e8, 0, 0, 0])


def correlated(n_classes):
    X, y, weights = rows(n_classes)
    return X + X[:, :1], y, weights


@given(
    st.sampled_from([LDA, QDA]),
    st.sampled_from(LAYOUTS),
    st.integers(1, N_ROWS),
    st.integers(2, 4),
    st.sampled_from([None, 0.3]),
)
def test_gaussians_equal_a_numpy_oracle(kind, layout, chunk_rows, n_classes, shrinkage):
    X, y, weights = correlated(n_classes)
    priors = np.arange(1, n_classes + 1) / sum(range(n_classes + 1))
    model = kind(shrinkage=shrinkage, priors=priors)
    model.fit(as_dataset(layout(X), y, weights, chunk_rows))

    members = [(X[y == k], weights[y == k]) for k in range(n_classes)]
    means = [np.average(some, axis=0, weights=w) for some, w in members]
    spreads = [np.cov(some.T, aweights=w, ddof=0) for some, w in members]
    if kind is LDA:
        spreads = [np.average(spreads, axis=0, weights=np.bincount(y, weights))] * n_classes
    spreads = covariance.shrunk_covariance(np.array(spreads), shrinkage or 0)
    np.testing.assert_allclose(model.means_, means, rtol=1e-12)
    np.testing.assert_allclose(model.covariance_, spreads if kind is QDA else spreads[0], 1e-10)
    logs = [multivariate_normal(*pair).logpdf(X) for pair in zip(means, spreads, strict=True)]
    expected = softmax(np.transpose(logs) + np.log(priors), axis=1)
    np.testing.assert_allclose(model.predict_proba(layout(X)), expected, rtol=1e-9)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shrinkage", [None, "oas"])
@pytest.mark.parametrize("kind", [LDA, QDA])
def test_units_and_offsets_do_not_matter(kind, shrinkage, layout):
    X, y, _ = correlated(3)
    odd = layout(X * UNITS + OFFSETS)
    model = kind(shrinkage=shrinkage).fit(as_dataset(odd, y, chunk_rows=11))
    plain = kind(shrinkage=shrinkage).fit(X, y)
    np.testing.assert_allclose(model.covariance_ / np.outer(UNITS, UNITS), plain.covariance_, 1e-11)
    np.testing.assert_allclose(model.predict_proba(odd), plain.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("model", [LDA(shrinkage=0.1), QDA(shrinkage=0.1), QDA(reg_param=0.1)])
def test_regularisation_that_swamps_a_column_warns(model):
    X, y, _ = correlated(3)
    with pytest.warns(DataWarning, match="swamps 'x0'"):
        model.fit(X * UNITS, y)


def test_oas_is_that_of_the_standardised_residuals():
    X, y, _ = correlated(2)
    model = LDA(shrinkage="oas").fit(X, y)
    residuals = X - model.means_[y]
    deviations = residuals.std(axis=0)
    correlation, amount = covariance.oas(residuals / deviations)
    assert 0 < amount == pytest.approx(model.shrinkage_) and amount < 1
    np.testing.assert_allclose(model.covariance_, correlation * np.outer(deviations, deviations))


def test_lda_ignores_redundant_and_constant_columns():
    X, y, _ = correlated(3)
    padded = np.column_stack([X, X[:, 0] * 1e3 - X[:, 1], np.full(N_ROWS, 0.1)])
    expected = LDA().fit(X, y).predict_proba(X)
    for layout in LAYOUTS:
        np.testing.assert_allclose(LDA().fit(layout(padded), y).predict_proba(padded), expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("hidden", [False, True], ids=["a column", "a sum of levels"])
def test_lda_uses_a_direction_that_is_constant_within_classes(hidden, layout):
    X, y, weights = correlated(3)
    levels = np.eye(4)[2 * (y == 0) + np.arange(N_ROWS) % 2]
    rows = np.column_stack([X, levels if hidden else 0.1 + 1e-3 * (y == 0)])
    found = LDA().fit(as_dataset(layout(rows), y, weights, chunk_rows=50)).predict_proba(rows)
    np.testing.assert_allclose(found[:, 0], y == 0, atol=1e-12)
    # The other two compete as they do without that direction.
    rest = np.column_stack([X, levels[:, [0, 2]]]) if hidden else X
    scores = LDA().fit(rest, y, weights).decision_function(rest)[y > 0]
    expected = 1 / (1 + np.exp(scores[:, 1] - scores[:, 2]))
    np.testing.assert_allclose(found[y > 0, 2], expected, atol=1e-3)


def test_fishers_projection_equals_scikit_learns():
    X, y, _ = correlated(4)
    ours = LDA(n_components=2).fit(X, y)
    theirs = discriminant_analysis.LinearDiscriminantAnalysis("eigen", n_components=2).fit(X, y)
    expected = theirs.transform(X) - theirs.transform(X).mean(axis=0)
    projected = ours.transform(sp.csr_array(X))
    np.testing.assert_allclose(projected * np.sign(projected[0] * expected[0]), expected, atol=1e-9)
    np.testing.assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)
    np.testing.assert_allclose(ours.transform(da.from_array(X, chunks=99)).compute(), projected)
    pipeline = make_pipeline(LDA(), sc.NearestCentroid()).fit(as_dataset(X, y))
    uniform = LDA(priors=[0.25] * 4).fit(X, y)
    np.testing.assert_array_equal(pipeline.predict(X), uniform.predict(X))


def test_a_singular_class_is_named_and_shrinkage_cures_it():
    X, y, _ = correlated(3)
    labels = np.array(["ash", "elm", "oak"])[y]
    X[y == 1, 3] = 0.1
    with pytest.raises(sc.DataError, match=r"class 'elm' is singular.*column 3 .*shrinkage"):
        QDA().fit(X, labels)
    X[y == 1, 3] = X[y == 1, 0] / 3 + X[y == 1, 1]
    with pytest.raises(sc.DataError, match=r"class 'elm' is singular.*combinations"):
        QDA().fit(X, labels)
    X = np.column_stack([X, np.ones(N_ROWS), y == 2])
    for cure in {"shrinkage": "oas"}, {"shrinkage": 0.01}, {"reg_param": 0.01}:
        assert QDA(**cure).fit(X, labels).score(X, labels) > 0.85


def test_qda_leaves_out_the_reference_level_of_a_category():
    X, y, _ = correlated(2)
    X = np.column_stack([np.eye(3)[np.arange(N_ROWS) % 3], X])
    data = as_dataset(sp.csr_array(X), y)
    model = QDA().fit(data.derived(data.loaders, reference_columns=(0,)))
    expected = QDA().fit(X[:, 1:], y).predict_proba(X[:, 1:])
    np.testing.assert_allclose(model.predict_proba(sp.csr_array(X)), expected)


@pytest.mark.parametrize("kind", [LDA, QDA, sc.RidgeClassifier])
def test_a_covariance_too_large_is_refused_before_any_read(kind):
    unreadable = da.zeros((4, 47_000), chunks=-1).map_blocks(pytest.fail, meta=np.empty((0, 0)))
    refusal = pytest.raises(sc.DataError, match=r"47,000 features.* needs .*GB.*fewer features")
    with sc.config(memory="1GB"), refusal:
        kind().fit(unreadable, [0, 1, 0, 1])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "params",
    [{}, {"alpha": 0}, {"fit_intercept": False}, {"class_weight": {0: 3}, "alpha": 50}],
    ids=str,
)
def test_least_squares_equals_scikit_learn(n_classes, params):
    X, y, weights = correlated(n_classes)
    theirs = linear_model.RidgeClassifier(**params).fit(X, y, weights)
    for layout in LAYOUTS:
        ours = sc.RidgeClassifier(**params).fit(as_dataset(layout(X), y, weights, 50))
        np.testing.assert_allclose(ours.coef_, np.atleast_2d(theirs.coef_), rtol=1e-9)
        np.testing.assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-9)


def test_least_squares_balances_classes_and_warns_of_a_swamped_column():
    X, y, _ = correlated(3)
    kinds = sc.RidgeClassifier, linear_model.RidgeClassifier
    ours, theirs = (kind(class_weight="balanced").fit(X, y) for kind in kinds)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-9)
    with pytest.warns(DataWarning, match="alpha swamps 'x0', whose"):
        ours = sc.RidgeClassifier().fit(X * UNITS + OFFSETS, y)
    np.testing.assert_allclose(ours.coef_, kinds[1]().fit(X * UNITS, y).coef_, rtol=1e-9)


@pytest.mark.parametrize("params", [{}, {"shrink_threshold": 2}, {"priors": "empirical"}], ids=str)
def test_nearest_centroid_equals_scikit_learn(params):
    X, y, _ = correlated(3)
    theirs = neighbors.NearestCentroid(**params).fit(X, y)
    ours = sc.NearestCentroid(**params).fit(X + OFFSETS, y)
    np.testing.assert_allclose(ours.centroids_, theirs.centroids_ + OFFSETS, rtol=1e-12)
    linear = ((X + OFFSETS) @ ours.coef_.T + ours.intercept_).argmax(axis=1)
    np.testing.assert_array_equal(linear, theirs.predict(X))


def test_signed_distance_is_that_to_the_bisector_of_two_centroids():
    model = sc.NearestCentroid().fit([[0, 0], [6, 8]], ["a", "b"])
    np.testing.assert_allclose(model.signed_distance([[0, 0], [3, 4], [9, 12]]), [-5, 0, 10])
