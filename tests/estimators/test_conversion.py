"""What programs do to estimators besides calling them."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import stream_clf as sc
from tests.fixtures.make import X, y

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


class Strong(sc.LogisticRegression):
    pass


def test_a_subclass_is_not_saved_as_its_base(tmp_path):
    model = Strong().fit(X, y)
    for unsaved in model, sc.calibrate(model, X, y):
        with pytest.raises(TypeError, match="Strong cannot be saved"):
            sc.save(unsaved, tmp_path / "model")


def test_a_warm_start_begins_at_assigned_coefficients():
    optimum = sc.LogisticRegression().fit(X, y)
    warm = sc.LogisticRegression(warm_start=True, max_iter=1)
    warm.coef_, warm.intercept_ = optimum.coef_, optimum.intercept_
    np.testing.assert_allclose(warm.fit(X, y).coef_, optimum.coef_, atol=1e-6)


def test_a_model_that_was_never_fitted_says_so_whatever_is_assigned():
    model = sc.LinearSVM()
    model.coef_, model.intercept_ = np.ones((1, 4)), np.zeros(1)
    with pytest.raises(NotFittedError, match="not fitted"):
        model.predict(X)
