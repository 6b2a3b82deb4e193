import numpy as np
import pytest
import scipy.sparse as sp

from stream_clf.chunk import as_rows, frozen
from stream_clf.kernels.gram import add_gram, add_scatter


@pytest.fixture(params=[1, 5], ids=["half full", "a sixth full"])
def rows(request):
    random = np.random.default_rng(0)
    shares = np.linspace(0, 1, 40) ** request.param
    X = random.normal(size=(3000, 40)) * (random.random((3000, 40)) < shares)
    X[:, 7] = 1e8 + random.normal(size=3000)
    return X, random.random(3000) * (random.random(3000) < 0.9)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("weighted", [False, True])
def test_gram_equals_numpy_despite_a_huge_mean(rows, layout, weighted):
    X, weights = rows
    centre = X.mean(axis=0) + 0.1
    out = np.eye(40)
    add_gram(frozen(as_rows(layout(X))), weights if weighted else np.ones(len(X)), centre, out)
    expected = np.eye(40) + (X - centre).T * (weights if weighted else 1) @ (X - centre)
    np.testing.assert_allclose(out, expected, rtol=1e-10, atol=1e-10)
    np.testing.assert_array_equal(out, out.T)


@pytest.mark.parametrize("width", [1, 3, 11, 12, 13, 100, 160, 161])
@pytest.mark.parametrize("n_picks", [0, 1, 700])
def test_the_scatter_of_picked_dense_rows_at_any_width(width, n_picks):
    random = np.random.default_rng(width)
    X, centres = random.normal(size=(1000, width)), random.normal(size=(3, width))
    weights, groups = random.random(1000), random.integers(3, size=1000, dtype=np.int32)
    picks, out = random.permutation(1000)[:n_picks], np.eye(width)
    add_scatter(frozen(X), picks, weights, groups, centres, out)
    centred = (X - centres[groups])[picks]
    expected = np.eye(width) + centred.T * weights[picks] @ centred
    np.testing.assert_allclose(out, expected, rtol=1e-12, atol=1e-11)


@pytest.mark.parametrize("filled", [0.1, 0.6])
def test_the_scatter_of_sparse_rows_about_the_centres_of_their_groups(filled):
    random = np.random.default_rng(0)
    X, centres = sp.random_array((1000, 30), density=filled, rng=random), random.random((3, 30))
    weights, groups = random.random(1000), random.integers(3, size=1000, dtype=np.int32)
    out, centred = np.zeros((30, 30)), X.toarray() - centres[groups]
    add_scatter(frozen(as_rows(X.tocsr())), np.arange(1000), weights, groups, centres, out)
    np.testing.assert_allclose(out, centred.T * weights @ centred, rtol=1e-12, atol=1e-11)


def test_float32_tiles_are_centred_in_float64(rows):
    X, weights = rows
    centred, out = X - X.mean(axis=0), np.zeros((40, 40))
    add_gram(frozen(X), weights, X.mean(axis=0), out, np.float32)
    np.testing.assert_allclose(out, centred.T * weights @ centred, rtol=1e-5, atol=1e-3)
