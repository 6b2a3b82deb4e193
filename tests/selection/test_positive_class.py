"""Which of two classes thresholds, F1 and reasons are about, and a script's other habits."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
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


def test_merged_models_take_the_rarer_class_of_all_rows():
    random = np.random.default_rng(0)
    y = np.repeat(["cat", "dog", "cat", "dog"], [20, 80, 900, 100])
    X = random.normal(size=(len(y), 1)) + (y == "cat")[:, None]
    first, second = (sc.GaussianNB().fit(X[rows], y[rows]) for rows in np.s_[:100, 100:])
    for merged in first.merge(second), second.merge(first):
        assert sc.evaluate(merged, X, y).pos_label == "dog"


def test_a_ranking_takes_losses_in_the_order_of_the_classes():
    random = np.random.default_rng(0)
    X = random.normal(size=(900, 1))
    y = np.where(X[:, 0] + random.normal(size=900) > 1.5, "fraud", "legit")
    model, losses = sc.LogisticRegression().fit(X, y), [[0, 10], [1, 0]]
    point = sc.evaluate(model, X, y).rankings["fraud"].threshold_for_cost(losses)
    p, is_fraud = model.predict_proba(X)[:, 0], y == "fraud"
    costs = [10 * (is_fraud & (p < t)).sum() + (~is_fraud & (p >= t)).sum() for t in p]
    assert 10 * point.false_negatives + point.false_positives == min(costs)


def test_two_columns_of_probabilities_are_never_inverted():
    y, scores = ["fraud", "legit"], [[0.9, 0.1], [0.2, 0.8]]
    assert sc.evaluate_scores(y, scores, scale="probability", pos_label="legit").accuracy == 1
    with pytest.raises(ValueError, match="one score a row, that of its class"):
        sc.evaluate_scores(y, scores, scale="probability", pos_label="fraud")


@pytest.mark.parametrize("labels", [["a", "b"], ["a", "b", "c"]])
def test_a_frame_of_scores_may_name_the_classes_in_any_order(labels):
    scores = pd.DataFrame(np.eye(len(labels)), columns=labels)[labels[::-1]]
    assert sc.evaluate_scores(labels, scores, scale="probability").accuracy == 1
    assert sc.evaluate_scores(labels, scores, scale="probability", classes=labels).accuracy == 1
    tags = pd.DataFrame(np.eye(len(labels), dtype=int), columns=labels)
    assert sc.evaluate_scores(tags, scores, scale="probability").accuracy == 1


@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_of_tags_may_name_them_in_any_order(wrap):
    X = np.random.default_rng(0).choice([-1.0, 1.0], (60, 3))
    model = sc.LogisticRegression().fit(X, [[*np.array(["a", "b", "c"])[x > 0]] for x in X])
    tags = wrap({name: (X[:, j] > 0) * 1 for name, j in [("c", 2), ("a", 0), ("b", 1)]})
    assert sc.evaluate(model, X, tags).accuracy == 1
