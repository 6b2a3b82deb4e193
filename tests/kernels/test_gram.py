import numpy as np
import pytest
import scipy.sparse as sp

from stream_clf.chunk import as_rows, frozen
from stream_clf.kernels.gram import add_gram


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 40)) * (random.random((3000, 40)) < np.linspace(0, 1, 40))
    X[:, 7] = 1e8 + random.normal(size=3000)
    return X, random.random(3000) * (random.random(3000) < 0.9)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("weighted", [False, True])
def test_gram_equals_numpy_despite_a_huge_mean(rows, layout, weighted):
    X, weights = rows
    centre = X.mean(axis=0) + 0.1
    out = np.eye(40)
    add_gram(frozen(as_rows(layout(X))), weights if weighted else None, centre, out)
    expected = np.eye(40) + (X - centre).T * (weights if weighted else 1) @ (X - centre)
    np.testing.assert_allclose(out, expected, rtol=1e-10, atol=1e-10)
    np.testing.assert_array_equal(out, out.T)


def test_float32_tiles_are_centred_in_float64(rows):
    X, weights = rows
    centred, out = X - X.mean(axis=0), np.zeros((40, 40))
    add_gram(frozen(X), weights, X.mean(axis=0), out, np.float32)
    np.testing.assert_allclose(out, centred.T * weights @ centred, rtol=1e-5, atol=1e-3)
