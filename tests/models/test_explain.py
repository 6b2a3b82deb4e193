import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from stream_clf.estimators.pipelines import fitted_pipeline_of
from stream_clf.models import importance

FRUITS = ["apple", "fig", "plum"]


def top_features(model, n=10):
    return importance.top_features(fitted_pipeline_of(model), n)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        sc.MultinomialNB(),
        sc.ComplementNB(),
        sc.GaussianNB(),
        sc.QuadraticDiscriminantAnalysis(),
        sc.RidgeClassifier(),
        sc.LogisticRegression(),
        sc.LogisticRegression(multi_class="ovo"),
        make_pipeline(sc.features.TfidfTransformer(), sc.NearestCentroid()),
    ],
    ids=repr,
)
def test_each_class_is_explained_by_its_own_word(model, n_classes):
    y = np.arange(300) % n_classes
    counts = np.random.default_rng(0).poisson(1 + 3 * np.eye(4)[y])
    model.fit(pd.DataFrame(counts, columns=[*FRUITS, "the"]), np.array(FRUITS)[y])
    found = top_features(model, n=2)
    assert list(found) == FRUITS[:n_classes]
    for label, ((name, _, weight), (_, _, lesser)) in found.items():
        assert name == label and weight > max(lesser, 0)


def test_names_follow_the_steps_and_neighbours_have_none():
    X = np.random.default_rng(0).normal(size=(500, 3))
    y = X[:, 0] * X[:, 2] > 0
    model = make_pipeline(sc.features.QuadraticFeatures(), sc.RidgeClassifier()).fit(X, y)
    assert top_features(model)[True][0][:2] == ("x0 x2", model[-1].coef_.max())
    assert top_features(model)[False][-1][1] < 0
    assert top_features(sc.KNeighborsClassifier().fit(X, y)) is None


def orders(n_classes):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"grams": random.gamma(9, 500, 900), "share": random.random(900) / 50})
    table["shop"] = random.choice(["a", "b", "c"], 900)
    score = table.grams / 500 + 50 * table.share + (table.shop == "a") + random.logistic(size=900)
    table.loc[::50, "grams"] = np.nan
    return table.assign(late=pd.qcut(score, n_classes, labels=False))


@pytest.mark.filterwarnings("ignore:The penalty swamps")
@pytest.mark.parametrize(
    "model",
    [
        sc.LogisticRegression(C=np.inf),
        sc.LinearDiscriminantAnalysis(),
        sc.SGDLogisticRegression(),
        sc.DynamicLogisticRegression(),
    ],
    ids=repr,
)
def test_features_are_ranked_whatever_their_units(model):
    table = orders(2)
    best = top_features(model.fit(sc.open_dataset(table, label="late")))[1][0]
    assert best.name == "grams" and best.weight < 0.01
    assert best.effect == pytest.approx(best.weight * table.grams.std(), rel=0.1)


@pytest.mark.filterwarnings("ignore:The penalty swamps")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        sc.AdditiveClassifier(pairs=[("grams", "shop")]),
        sc.LogisticRegression(),
        sc.BernoulliNB(),
        sc.DynamicLogisticRegression(),
        make_pipeline(sc.features.StandardScaler(), sc.LinearSVM()),
    ],
    ids=repr,
)
def test_shares_sum_to_the_score(model, n_classes, tmp_path):
    rows = sc.open_dataset(orders(n_classes), label="late")
    models = [model.fit(rows)]
    if n_classes == 2 or not hasattr(model, "predict_proba"):
        models.append(sc.calibrate(model, rows))
    for model in models:
        shares, scores = sc.explain(model, rows), np.asarray(model.decision_function(rows))
        values = np.asarray(shares.values)
        assert shares.names[:3] == ["grams", "share", "shop"]
        np.testing.assert_allclose(values.sum(1) + shares.base, scores, atol=1e-9)
        assert abs(values.mean(axis=0)).max() < 0.3
    sc.write_predictions(model, rows, tmp_path / "p.parquet", explain=2)
    found = pd.read_parquet(tmp_path / "p.parquet")
    own = values if n_classes == 2 else values[np.arange(900), :, found.prediction]
    found, own = found[own.all(axis=1)], own[own.all(axis=1)]  # a share of 0 is no reason
    assert found.reason_1.tolist() == [shares.names[n] for n in abs(own).argmax(axis=1)]
    np.testing.assert_allclose(abs(found.share_2), np.sort(abs(own))[:, -2], atol=1e-12)


def test_a_share_is_the_weight_times_the_distance_from_the_mean():
    X = np.random.default_rng(0).normal(5, 2, (300, 3))
    model = sc.LogisticRegression().fit(X, X[:, 0] > X[:, 1])
    np.testing.assert_allclose(sc.explain(model, X).values, (X - X.mean(axis=0)) * model.coef_)
    words = sp.csr_array(X * (X > 7))
    shares = sc.explain(model.fit(words, X[:, 0] > 7), words)
    np.testing.assert_allclose(shares.values.toarray(), words.toarray() * model.coef_)
    with pytest.raises(ValueError, match="not sums over columns"):
        sc.explain(sc.GaussianNB().fit(X, X[:, 0] > 5), X)
