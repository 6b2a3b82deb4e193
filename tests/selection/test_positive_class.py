"""Which of two classes thresholds, F1 and reasons are about, and a script's other habits."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.calibration import calibration_curve

import stream_clf as sc

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2000, 3))
IS_RARE = X @ [2, -1, 0] + RANDOM.logistic(size=2000) > 2.5
y = np.where(IS_RARE, "fraud", "legit")


@pytest.mark.parametrize(
    ("rare", "common", "positive"),
    [
        ("fraud", "legit", "fraud"),
        ("spam", "ham", "spam"),
        ("no", "yes", "yes"),
        ("N", "Y", "Y"),
        (0, 1, 1),
        (False, True, True),
    ],
)
@pytest.mark.parametrize("kind", [sc.GaussianNB, sc.LogisticRegression, sc.PegasosSVM])
def test_a_name_that_does_not_say_is_positive_if_it_is_rarer(
    kind, rare, common, positive, tmp_path
):
    labels = np.where(IS_RARE, rare, common)
    sc.save(kind().fit(X, labels), tmp_path / "model")
    model = sc.load(tmp_path / "model")
    report = sc.evaluate(model, X, labels)
    assert report.pos_label == positive
    assert report.f1 == pytest.approx(
        metrics.f1_score(labels, model.predict(X), pos_label=positive)
    )
    assert f"positive class {positive}" in str(report)


@pytest.mark.parametrize("pos_label", [None, "fraud", "legit"])
def test_every_figure_is_about_the_positive_class(pos_label):
    model, positive = sc.LogisticRegression().fit(X, y), pos_label or "fraud"
    p, truth = model.predict_proba(X)[:, int(positive == "legit")], y == positive
    report = sc.evaluate(model, X, y, threshold=0.2, pos_label=pos_label)
    assert report.recall == pytest.approx(metrics.recall_score(truth, p >= 0.2))
    assert report.average_precision == pytest.approx(metrics.average_precision_score(truth, p))
    assert report.roc_auc == pytest.approx(metrics.roc_auc_score(truth, p))
    np.testing.assert_allclose(
        report.calibration.observed, calibration_curve(truth, p, n_bins=10)[0]
    )
    np.testing.assert_array_equal(report.confusion.sum(axis=1), [IS_RARE.sum(), (~IS_RARE).sum()])
    best = report.operating_points["best_f1"]
    assert best.f1 == pytest.approx(metrics.f1_score(truth, p >= best.threshold))
    costly = sc.evaluate(model, X, y, loss_matrix=[[0, 9], [1, 0]], pos_label=pos_label)
    assert costly.threshold == pytest.approx(0.1 if positive == "fraud" else 0.9)
    cheapest = costly.operating_points["least_cost"].threshold
    at_best = sc.evaluate(
        model, X, y, threshold=cheapest, loss_matrix=[[0, 9], [1, 0]], pos_label=pos_label
    )
    assert at_best.cost <= costly.cost


@pytest.mark.parametrize("kind", [sc.LogisticRegression, sc.LinearSVM])
def test_the_threshold_and_the_reasons_of_predictions_are_too(kind, tmp_path):
    model, file = kind().fit(X, y), tmp_path / "out.parquet"
    for_fraud = (
        model.predict_proba(X)[:, 0]
        if kind is sc.LogisticRegression
        else -model.decision_function(X)
    )
    sc.write_predictions(model, X, file, threshold=0.2, explain=1)
    table = pd.read_parquet(file)
    np.testing.assert_array_equal(table.prediction == "fraud", for_fraud >= 0.2)
    assert table.share_1[X[:, 0].argmax()] > 0
    sc.write_predictions(model, X, file, explain=1, pos_label="legit")
    assert pd.read_parquet(file).share_1[X[:, 0].argmax()] < 0


@pytest.mark.parametrize("kind", [sc.LogisticRegression, sc.LinearSVM])
def test_a_tuned_threshold_is_that_of_the_positive_class(kind):
    named, marked = (sc.tune_thresholds(kind(), (X, labels)) for labels in (y, IS_RARE))
    np.testing.assert_allclose(named.thresholds_, marked.thresholds_, atol=1e-3)
    assert np.mean((named.predict(X) == "fraud") == marked.predict(X)) > 0.998
    both = (sc.evaluate(named, X, y, pos_label=label).confusion for label in ("fraud", "legit"))
    np.testing.assert_array_equal(*both)


def test_it_stays_as_a_model_learns_on_or_is_calibrated():
    model = sc.GaussianNB().fit(X, y)
    mostly_fraud = np.argsort(y)[:600]
    calibrated = sc.calibrate(model, X[mostly_fraud], y[mostly_fraud])
    for later in (
        calibrated,
        model.partial_fit(X[mostly_fraud], y[mostly_fraud]),
        model.merge(model),
    ):
        assert sc.evaluate(later, X, y).pos_label == "fraud"


def test_a_positive_class_needs_to_be_one_of_two():
    with pytest.raises(ValueError, match="no class 'late'"):
        sc.evaluate(sc.GaussianNB().fit(X, y), X, y, pos_label="late")
    with pytest.raises(ValueError, match="one of two classes"):
        sc.evaluate(sc.GaussianNB().fit(X, X.argmax(1)), X, X.argmax(1), pos_label=1)


@pytest.mark.parametrize("model", [sc.GaussianNB(), sc.LogisticRegression()])
def test_folds_are_scored_on_the_rarer_class(model):
    named, marked = (sc.cross_validate(model, (X, own), 3, scoring="f1") for own in (y, IS_RARE))
    np.testing.assert_allclose(named.scores, marked.scores)
    assert sc.evaluate(named.best_model, X, y).pos_label == "fraud"


@pytest.mark.parametrize(
    "scoring",
    [
        "f1_macro",
        "precision_micro",
        "recall_weighted",
        "f1_weighted",
        "neg_log_loss",
        "matthews_corrcoef",
        "roc_auc_ovr",
    ],
)
def test_scikit_learns_names_have_its_meaning(scoring):
    labels, model = (X + RANDOM.normal(size=X.shape) + [1, 0, 0]).argmax(axis=1), sc.GaussianNB()
    result = sc.cross_validate(
        model, (X, labels), 3, {"var_smoothing": [1e-9, 30]}, scoring=scoring
    )
    test = result.folds() == 0
    fitted = model.fit(X[~test], labels[~test])
    assert result.scores[0, 0] == pytest.approx(
        metrics.get_scorer(scoring)(fitted, X[test], labels[test])
    )
    assert result.best_index == result.mean.argmax()
    ranked = sc.compare((X, labels), scoring=scoring, models=["lda", "gaussian-nb"])
    assert ranked.ranking[0].score >= ranked.ranking[1].score
    assert f"{ranked.ranking[0].score:.4f}" in str(ranked)


@pytest.mark.parametrize(
    "kind", [sc.LogisticRegression, sc.LinearSVM, sc.RidgeClassifier, sc.features.PCA]
)
@pytest.mark.parametrize("random_state", [None, 42, np.random.RandomState(0)])
def test_random_state_is_taken_where_scikit_learn_takes_it(kind, random_state):
    seeded, plain = clone(kind(random_state=random_state)).fit(X, y), kind().fit(X, y)
    name = "coef_" if hasattr(plain, "coef_") else "components_"
    np.testing.assert_array_equal(getattr(seeded, name), getattr(plain, name))


def test_a_dataset_has_a_length():
    assert len(sc.synthetic.tall_dense(1234)) == 1234
