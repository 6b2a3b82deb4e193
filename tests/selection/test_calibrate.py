import dask.array as da
import numpy as np
import pytest
from sklearn import linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from stream_clf.errors import DataWarning


def rows(n_classes, n_rows=1000):
    return make_classification(n_rows, 6, n_informative=4, n_classes=n_classes, random_state=0)


@pytest.mark.parametrize(("n_classes", "n_rows"), [(2, 1000), (3, 1000), (2, 100_000)])
def test_one_pass_gives_scikit_learns_sigmoid(n_classes, n_rows):
    X, y = rows(n_classes, n_rows)
    held_out = X[500:], y[500:]
    model = sc.RidgeClassifier().fit(X[:500], y[:500])
    ours = sc.calibrate(model, da.from_array(X[500:], chunks=(n_rows // 7, 6)), y[500:])
    frozen = FrozenEstimator(linear_model.RidgeClassifier().fit(X[:500], y[:500]))
    theirs = CalibratedClassifierCV(frozen, cv=2).fit(*held_out)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
    assert ours.n_passes_ == 1


def test_a_calibrated_pipeline_is_a_model_like_any_other(tmp_path):
    X, y = rows(2)
    y = np.array(["no", "yes"])[y]
    model = make_pipeline(sc.features.StandardScaler(), sc.RidgeClassifier()).fit(X, y)
    calibrated = sc.calibrate(model, X, y)
    proba = calibrated.predict_proba(X)
    model.fit(-5 * X, y)
    sc.save(calibrated, tmp_path / "model.sclf")
    loaded = sc.load(tmp_path / "model.sclf")
    np.testing.assert_array_equal(loaded.predict_proba(X), proba)
    np.testing.assert_array_equal(
        sc.decide(loaded, X, [[0, 1], [3, 0]]) == "yes", proba[:, 1] > 0.25
    )
    report = sc.evaluate(loaded, X, y)
    assert report.log_loss < report.baseline["log_loss"]


def test_overconfident_naive_bayes_improves():
    X, y = rows(3, 3000)
    X = np.tile(X, 8)
    model = sc.GaussianNB().fit(X[:1000], y[:1000])
    calibrated = sc.calibrate(model, X[1000:2000], y[1000:2000])
    before, after = (sc.evaluate(m, X[2000:], y[2000:]) for m in (model, calibrated))
    assert after.log_loss < before.log_loss / 2
    assert after.calibration_error < before.calibration_error / 2


def test_infinite_margins_and_separated_classes_give_finite_probabilities():
    X, y = np.arange(20.0)[:, None], np.arange(20) >= 10
    model = sc.KNeighborsClassifier(n_neighbors=1).fit(X, y)
    proba = sc.calibrate(model, X, y).predict_proba(X)[:, 1]
    np.testing.assert_allclose(proba, np.where(y, 11 / 12, 1 / 12), atol=1e-6)


def test_one_class_cannot_calibrate():
    X, y = rows(2)
    with pytest.raises(sc.DataError, match="only one class"):
        sc.calibrate(sc.RidgeClassifier().fit(X, y), X[y == 1], y[y == 1])


@pytest.mark.parametrize("by_weight", [False, True])
def test_a_class_that_the_rows_lack_is_named_and_still_predicted(by_weight):
    y = np.array(["ash", "elm", "oak"]).repeat(30)
    X = 8 * np.eye(3).repeat(30, axis=0) + np.random.default_rng(0).normal(size=(90, 3))
    kept = y != "elm"
    given = (X, y, kept * 1.0) if by_weight else (X[kept], y[kept])
    with pytest.warns(DataWarning, match="have none of 'elm'"):
        calibrated = sc.calibrate(sc.RidgeClassifier().fit(X, y), *given)
    assert np.array_equal(calibrated.predict(X), y)


def test_rows_without_weight_cannot_calibrate():
    X, y = rows(2)
    with pytest.raises(ValueError, match="zero"):
        sc.calibrate(sc.RidgeClassifier().fit(X, y), X, y, np.zeros(len(y)))


@pytest.mark.parametrize("kind", [sc.GaussianNB, sc.LinearDiscriminantAnalysis, sc.RidgeClassifier])
def test_a_class_without_training_weight_is_named(kind):
    X, y = rows(3)
    with pytest.warns(DataWarning, match="no weight to 1,"):
        kind().fit(X, y, y != 1)
