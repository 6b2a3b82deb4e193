import dask.array as da
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.metrics import confusion_matrix

import stream_clf as sc


def test_a_missed_cancer_at_1000_puts_the_threshold_at_1_in_1001():
    X, benign = load_breast_cancer(return_X_y=True)
    y, losses = np.where(benign, "benign", "cancer"), [[0, 1], [1000, 0]]
    model = sc.LinearDiscriminantAnalysis().fit(X, y)
    decisions = sc.decide(model, X, losses)
    np.testing.assert_array_equal(decisions == "cancer", model.predict_proba(X)[:, 1] > 1 / 1001)
    report = sc.evaluate(model, X, y, loss_matrix=losses)
    assert report.threshold == pytest.approx(1 / 1001)
    assert report.cost == (confusion_matrix(y, decisions) * losses).sum()
    assert report.baseline["cost"] == benign.sum()
    best = report.operating_points["least_cost"]
    again = sc.evaluate(model, X, y, threshold=best.threshold, loss_matrix=losses)
    assert again.cost == best.false_positives + 1000 * best.false_negatives <= report.cost


def test_many_classes_lazily():
    X, y = load_iris(return_X_y=True)
    model = sc.GaussianNB().fit(X, y)
    losses = np.array([[0, 1, 1], [1, 0, 1], [3, 40, 0]])
    decisions = sc.decide(model, da.from_array(X, chunks=(40, 4)), losses)
    assert isinstance(decisions, da.Array)
    np.testing.assert_array_equal(decisions, (model.predict_proba(X) @ losses).argmin(axis=1))
    assert (decisions.compute() != model.predict(X)).any()
    np.testing.assert_array_equal(sc.decide(model, X, 1 - np.eye(3)), model.predict(X))


def test_settings_that_cannot_decide_are_refused():
    X, y = load_iris(return_X_y=True)
    model = sc.GaussianNB().fit(X, y)
    for losses in (np.eye(2), np.full((3, 3), np.inf), [[0, 1], [1]]):
        with pytest.raises(ValueError, match="3 x 3 finite numbers"):
            sc.decide(model, X, losses)
    with pytest.raises(ValueError, match="calibrate"):
        sc.decide(sc.RidgeClassifier().fit(X, y), X, 1 - np.eye(3))
    with pytest.raises(ValueError, match="parts two classes"):
        sc.evaluate(model, X, y, threshold=0.5)
    with pytest.raises(ValueError, match="between 0 and 1"):
        sc.evaluate(model.fit(X, y > 1), X, y > 1, threshold=50)


@pytest.mark.filterwarnings("ignore:.*skipped 1 line")
def test_the_adult_costs(public_data):
    [train], [test] = (public_data.glob(f"adult/adult.{part}*") for part in ("data", "test"))
    train = sc.open_dataset(train, label=15, drop=[3, 5])
    model = sc.LogisticRegression().fit(train)
    test = sc.open_dataset(test, like=model, label_map={"<=50K.": "<=50K", ">50K.": ">50K"})
    usual = sc.evaluate(model, test, threshold=0.5, loss_matrix=[[0, 1], [5, 0]])
    figures = usual.accuracy, usual.roc_auc, usual.log_loss
    assert figures == pytest.approx((0.8523, 0.9051, 0.3180), abs=0.003)
    least = sc.evaluate(model, test, loss_matrix=[[0, 1], [5, 0]])
    assert (usual.cost, least.cost) == pytest.approx((8620, 5220), rel=0.005)
    assert least.threshold == pytest.approx(1 / 6)
