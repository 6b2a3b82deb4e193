from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

from stream_clf.chunk import as_rows, frozen
from stream_clf.solvers.smooth.design import RowSum, scores_of

exact = np.vectorize(Fraction, otypes=[object])


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_products_that_cancel_equal_those_of_fractions(layout):
    random = np.random.default_rng(0)
    X = 1e12 + random.normal(size=(40, 3))
    design = exact(np.column_stack([np.ones(40), X]))
    theta, factors = random.normal(size=(4, 2)), random.normal(size=(40, 2))
    theta[1:] -= theta[1:].mean(axis=0)
    factors -= factors.mean(axis=0)
    scores = scores_of(frozen(as_rows(layout(X))), theta, precise=True)
    np.testing.assert_allclose(scores, (design @ exact(theta)).astype(float), rtol=1e-14)
    first, second = RowSum.zeros((4, 2), precise=True), RowSum.zeros((4, 2), precise=True)
    first.add(frozen(as_rows(layout(X[:15]))), factors[:15])
    second.add(frozen(as_rows(layout(X[15:]))), factors[15:])
    expected = (design.T @ exact(factors)).astype(float)
    np.testing.assert_allclose(first.merge(second).total(), expected, rtol=1e-13)
