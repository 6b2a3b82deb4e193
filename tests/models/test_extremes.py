"""Every model on rows that are very wide, far from the origin, or in single precision."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import linear_model, svm

import stream_clf as sc
from tests.catalog import MODELS, model_class

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::stream_clf.errors.DataWarning"
)
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(1000, 4))
Y = (X @ [1, -1, 0.5, 0] + RANDOM.logistic(size=1000) > 0).astype(int)


def brief(name):
    model = model_class(name)()
    wanted = {"max_iter": 3, "random_state": 0}
    return model.set_params(**{key: wanted[key] for key in wanted.keys() & model.get_params()})


REFUSE_WIDE_ROWS = {"lda", "qda", "least-squares", "additive", "trees"}


@pytest.mark.parametrize("name", sorted(REFUSE_WIDE_ROWS))
def test_a_million_columns_are_refused_by_models_that_cannot_hold_them(name):
    rows = sp.random_array((100, 10**6), density=2e-5, format="csr", rng=0)
    with pytest.raises(sc.DataError, match="1,000,000"):
        brief(name).fit(rows, np.arange(100) % 2)


@pytest.mark.parametrize("name", sorted(set(MODELS) - REFUSE_WIDE_ROWS))
@pytest.mark.slow
def test_a_million_sparse_columns_are_never_made_dense(name):
    rows = sp.random_array((10_000, 10**6), density=2e-5, format="csr", rng=0)
    tracemalloc.start()
    try:
        brief(name).fit(rows, np.arange(10_000) % 2).predict(rows[:200])
        assert tracemalloc.get_traced_memory()[1] < 1e9  # 200 dense rows are 1.6 GB
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_float32_rows_are_summed_as_float64(name):
    single = (np.abs(X) * [1e-2, 1, 1e2, 1] + [0, 0, 0, 1e4]).astype(np.float32)
    found, expected = (
        brief(name).fit(rows, Y).decision_function(rows) for rows in (single, single.astype(float))
    )
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize(
    ("model", "reference"),
    [
        (sc.LogisticRegression(), linear_model.LogisticRegression(solver="newton-cg", tol=1e-10)),
        (sc.LinearSVM(), svm.SVC(kernel="linear", tol=1e-8)),
    ],
)
def test_a_mean_of_1e8_leaves_penalised_weights_alone(model, reference):
    model.fit(X + np.array([1e8, 0, 0, 0]), Y)
    np.testing.assert_allclose(model.coef_, reference.fit(X, Y).coef_, atol=1e-4)
