import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import naive_bayes

import stream_clf as sc
from stream_clf.data.arrays import as_dataset
from stream_clf.errors import DataWarning
from tests.estimators.test_contract import rows

layouts = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
COUNTING = [sc.MultinomialNB, sc.BernoulliNB, sc.ComplementNB]


@layouts
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("MultinomialNB", {}),
        ("MultinomialNB", {"alpha": np.linspace(0.1, 2, 5), "fit_prior": False}),
        ("BernoulliNB", {"alpha": 0.3, "class_prior": [0.2, 0.7, 0.1]}),
        ("BernoulliNB", {"binarize": 1.5}),
        ("BernoulliNB", {"binarize": None}),
        ("ComplementNB", {}),
        ("ComplementNB", {"norm": True}),
        ("GaussianNB", {"priors": [0.2, 0.7, 0.1], "var_smoothing": 0}),
    ],
)
def test_it_equals_scikit_learn(name, params, layout):
    X, y, weights = rows(3)
    X = np.sign(X) if params == {"binarize": None} else X
    ours = getattr(sc, name)(**params).fit(as_dataset(layout(X), y, weights, chunk_rows=33))
    theirs = getattr(naive_bayes, name)(**params).fit(X, y, weights)
    for attribute, value in vars(theirs).items():
        if attribute.endswith("_"):
            np.testing.assert_allclose(getattr(ours, attribute), value, 1e-12, err_msg=attribute)
    np.testing.assert_allclose(ours.predict_proba(layout(X)), theirs.predict_proba(X), 1e-9)


def test_priors_from_tokens():
    model = sc.MultinomialNB(prior_from="tokens").fit([[1, 0], [0, 1], [3, 3]], [0, 0, 1])
    np.testing.assert_allclose(np.exp(model.class_log_prior_), [2 / 8, 6 / 8])


@layouts
@pytest.mark.parametrize("kind", COUNTING)
def test_without_smoothing_probabilities_are_defined(kind, layout):
    X = np.array([[2, 0, 1, 0], [1, 0, 0, 0], [0, 3, 1, 0], [0, 1, 0, 0]])
    model = kind(alpha=0).fit(layout(X), [0, 0, 1, 1])
    queries = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [1, 1, 0, 0], [0, 0, 0, 0]])
    probabilities = model.predict_proba(layout(queries))
    np.testing.assert_array_equal(probabilities[:2], [[1, 0], [0, 1]])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


@layouts
def test_values_that_are_not_counts_are_refused_with_their_place(layout):
    X, y, _ = rows(2)
    X = np.sign(X)
    X[130, 2] = -3
    for model in sc.MultinomialNB(), sc.ComplementNB(), sc.BernoulliNB(binarize=None):
        with pytest.raises(sc.DataError, match=r"row 130, column 2 .* holds -3\. (Use|Set)"):
            model.fit(as_dataset(layout(X), y, chunk_rows=50))


@pytest.mark.parametrize("kind", [*COUNTING, sc.GaussianNB])
def test_empty_hash_buckets_change_nothing(kind):
    X, y, _ = rows(3)
    wide = sp.hstack([sp.csr_array(X), sp.csr_array((len(X), 5000))], format="csr")
    data = as_dataset(wide, y)
    model = kind().fit(data.derived(data.loaders, hashed=True))
    unseen = wide + sp.csr_array(([1.0], ([0], [99])), shape=wide.shape)
    np.testing.assert_allclose(model.predict_proba(unseen), kind().fit(X, y).predict_proba(X))


def test_hashed_rows_merge_with_an_array_alike_in_either_order():
    X, y, _ = rows(3)
    wide = sp.hstack([sp.csr_array(X), sp.csr_array((len(X), 5000))], format="csr")
    data = as_dataset(wide[::2], y[::2])
    hashed = sc.MultinomialNB().fit(data.derived(data.loaders, hashed=True))
    plain = sc.MultinomialNB().fit(wide[1::2], y[1::2])
    expected = sc.MultinomialNB().fit(X, y).predict_proba(X)
    for merged in hashed.merge(plain), plain.merge(hashed):
        np.testing.assert_allclose(merged.predict_proba(wide), expected)


def test_counts_past_the_precision_of_their_type():
    X = np.array([[2**24], [1], [1], [0]], np.float32)
    model = sc.MultinomialNB().fit(X, [0, 0, 0, 1], [2**31, 1, 1, 1])
    assert model.class_count_[0] == 2**31 + 2
    assert sc.MultinomialNB().fit(X, [0, 0, 0, 1]).feature_count_[0, 0] == 2**24 + 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The variance floor")
def test_a_million_sparse_columns_stay_sparse():
    X = sp.random_array((10_000, 1_000_000), density=1e-5, format="csr", rng=0)
    y = np.arange(10_000) % 2
    for model in sc.MultinomialNB(), sc.GaussianNB(), sc.NearestCentroid():
        assert model.fit(X, y).score(X, y) > 0.99


def test_one_variance_floor_for_chunks_on_different_scales():
    X, y, _ = rows(2)
    X[:120] *= 1e4
    model = sc.GaussianNB(var_smoothing=1e-3).fit(X[120:], y[120:]).partial_fit(X[:120], y[:120])
    reference = naive_bayes.GaussianNB(var_smoothing=1e-3).fit(X, y)
    np.testing.assert_allclose(model.var_, reference.var_, rtol=1e-12)


@layouts
def test_a_huge_mean_costs_no_accuracy(layout):
    X, y, _ = rows(3)
    shifted = layout(X + np.array([1e8, 0, 0, 0, 0]))
    model, plain = sc.GaussianNB().fit(as_dataset(shifted, y, chunk_rows=9)), sc.GaussianNB()
    np.testing.assert_allclose(model.var_, plain.fit(X, y).var_, rtol=1e-12)
    np.testing.assert_allclose(model.predict_proba(shifted), plain.predict_proba(X), atol=1e-7)


def test_a_floor_that_swamps_a_column_warns_and_none_at_all_can_be_refused():
    X, y, _ = rows(2)
    with pytest.warns(DataWarning, match="var_smoothing swamps 'x4', whose"):
        sc.GaussianNB().fit(X * [1e4, 1, 1, 1, 1e-4], y)
    X[y == 1, 2] = 7
    with pytest.raises(sc.DataError, match=r"Class 1 has no variance in column 2.*var_smoothing"):
        sc.GaussianNB(var_smoothing=0).fit(X, y)
