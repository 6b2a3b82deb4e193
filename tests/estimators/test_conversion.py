"""What programs do to estimators besides calling them."""

import numpy as np
import pytest
from sklearn.pipeline import Pipeline

import stream_clf as sc
from tests.fixtures.make import X, y

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


class Strong(sc.LogisticRegression):
    def __init__(self, strength=1.0):
        self.strength = strength
        super().__init__(C=1 / strength)


def test_a_subclass_derives_its_parameters_anew_and_is_not_saved_as_its_base(tmp_path):
    model = Strong().set_params(strength=100).fit(X, y)
    np.testing.assert_array_equal(model.coef_, sc.LogisticRegression(C=0.01).fit(X, y).coef_)
    for unsaved in model, sc.calibrate(model, X, y):
        with pytest.raises(TypeError, match="Strong cannot be saved"):
            sc.save(unsaved, tmp_path / "model")


def test_a_warm_start_begins_at_assigned_coefficients():
    optimum = sc.LogisticRegression().fit(X, y)
    warm = sc.LogisticRegression(warm_start=True, max_iter=1)
    warm.coef_, warm.intercept_ = optimum.coef_, optimum.intercept_
    np.testing.assert_allclose(warm.fit(X, y).coef_, optimum.coef_, atol=1e-6)


@pytest.mark.parametrize("kind", [sc.ProbitRegression, sc.LinearSVM, sc.Perceptron])
def test_a_linear_model_can_be_put_together_by_hand(kind):
    model = kind()
    model.coef_, model.intercept_, model.classes_ = [[1, -1, 0, 0]], 0.25, np.array(["a", "b"])
    model.n_features_in_, model.multi_class_ = 4, "binary"
    np.testing.assert_array_equal(model.predict(X) == "b", X[:, 0] + 0.25 > X[:, 1])


@pytest.mark.parametrize("kind", [sc.PegasosSVM, sc.GaussianNB])
def test_a_users_own_attribute_is_saved_and_outlasts_more_learning(tmp_path, kind):
    model = kind().fit(X, y)
    model.threshold_ = 0.3
    sc.save(Pipeline([("model", model), ("last", "passthrough")]), tmp_path / "model")
    assert sc.load(tmp_path / "model")["model"].partial_fit(X, y).threshold_ == 0.3
    assert not hasattr(model.fit(X, y), "threshold_")
