import json

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client
from sklearn import metrics
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from stream_clf.data.arrays import as_dataset
from stream_clf.engine import budget
from tests.estimators.test_contract import N_ROWS, assert_same, rows

ORACLES = {
    "accuracy": lambda model, X, y, w: metrics.accuracy_score(y, model.predict(X), sample_weight=w),
    "log_loss": lambda model, X, y, w: metrics.log_loss(y, model.predict_proba(X), sample_weight=w),
    "roc_auc": lambda model, X, y, w: metrics.roc_auc_score(
        y, model.decision_function(X), sample_weight=w
    ),
}
SCALED = make_pipeline(sc.features.StandardScaler(), sc.LinearDiscriminantAnalysis())
QUADRATIC = make_pipeline(sc.features.QuadraticFeatures(), sc.features.TfidfTransformer(), SCALED)


def explicit_loop(model, result, X, y, weights):
    def score(params, test):
        fitted = clone(model).set_params(**params)
        fitted.fit(as_dataset(X[~test], y[~test], weights[~test]))
        return ORACLES[result.scoring](fitted, X[test], y[test], weights[test])

    folds = result.folds()
    return [[score(p, folds == fold) for fold in np.unique(folds)] for p in result.params]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "grid", "scoring", "n_classes", "n_passes"),
    [
        (sc.MultinomialNB(), {"alpha": np.logspace(-2, 3, 20)}, "roc_auc", 2, 2),
        (sc.MultinomialNB(), {"alpha": [0.1, 99], "fit_prior": [True, False]}, "log_loss", 3, 2),
        (sc.BernoulliNB(), {"binarize": [0, 1, 2]}, "log_loss", 2, 2),
        (sc.QuadraticDiscriminantAnalysis(), {"shrinkage": [0, 0.5, "oas"]}, "log_loss", 3, 2),
        (sc.RidgeClassifier(), None, "accuracy", 3, 2),
        (sc.KNeighborsClassifier(), {"n_neighbors": [1, 9]}, "accuracy", 3, 3),
        (SCALED, {"standardscaler__with_mean": [True, False]}, "log_loss", 3, 5),
        (QUADRATIC, {"tfidftransformer__use_idf": [True]}, "log_loss", 2, 7),
        (sc.LogisticRegression(tol=1e-12), {"C": [0.001, 1]}, "log_loss", 3, None),
        (sc.Perceptron(shuffle=False, max_iter=2, tol=None), None, "accuracy", 2, None),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else "",
)
def test_it_equals_an_explicit_loop(model, grid, scoring, n_classes, n_passes):
    X, y, weights = rows(n_classes)
    data = as_dataset(sp.csr_array(X), y, weights, chunk_rows=50)
    result = sc.cross_validate(model, data, 3, grid, scoring=scoring)
    expected = np.array(explicit_loop(model, result, sp.csr_array(X), y, weights))
    np.testing.assert_allclose(result.scores, expected, rtol=1e-9 if n_passes else 1e-5)
    np.testing.assert_allclose(result.std, expected.std(axis=1), atol=1e-5)
    best = (np.min if scoring == "log_loss" else np.max)(expected.mean(axis=1))
    assert result.best_score == pytest.approx(best, rel=1e-5)
    refitted = clone(model).set_params(**result.best_params).fit(data)
    scores = [fitted.decision_function(X) for fitted in (result.best_model, refitted)]
    np.testing.assert_allclose(*scores, atol=1e-8)
    assert n_passes in (None, result.n_passes)
    assert not hasattr(model, "n_features_in_")


def test_the_count_of_passes_is_the_count_of_reads():
    X, y, _ = rows(2)
    reads = []
    blocks = da.from_array(X, chunks=(50, -1))
    counted = blocks.map_blocks(lambda block: reads.append(len(block)) or block, meta=X[:0])
    with sc.config(memory=1):  # no chunk is kept
        result = sc.cross_validate(sc.MultinomialNB(), (counted, y), 5, {"alpha": range(10)})
    assert sum(reads) / N_ROWS == result.n_passes == 2


@pytest.mark.parametrize(
    ("model", "grid"),
    [(sc.LogisticRegression(), {"C": [0.1, 1, 10]}), (sc.PegasosSVM(), {"alpha": [0.1, 0.01]})],
)
def test_iterative_and_online_candidates_share_their_passes(model, grid):
    X, y, _ = rows(2)
    result = sc.cross_validate(model, (X, y), 5, grid, refit=False)
    assert result.best_model is None and result.best_score > 0.6
    assert result.n_passes <= clone(model).fit(X, y).n_passes_ + 10


def test_folds_and_scores_do_not_depend_on_chunks_or_budget(monkeypatch):
    X, y, _ = rows(3)

    def run(chunk_rows, model, seed=1):
        data, grid = as_dataset(X, y, chunk_rows=chunk_rows), {"shrinkage": [0, 0.5]}
        return sc.cross_validate(model, data, 4, grid, scoring="log_loss", random_state=seed)

    for model in SCALED, SCALED[-1]:
        usual = run(None, model)
        with monkeypatch.context() as patch, sc.config(memory=10_000):
            patch.setattr(budget, "_MODEL_FLOOR", 0)
            cramped = run(7, model)
        assert cramped.n_passes > usual.n_passes
        np.testing.assert_allclose(cramped.scores, usual.scores, rtol=1e-9)
    assert_same(cramped.best_model, usual.best_model, X)
    assert (run(None, model, seed=2).folds() != usual.folds()).mean() > 0.5


@pytest.mark.slow
def test_a_cluster_gives_the_same_scores_and_models(cluster):
    X, y, weights = rows(3)
    names = ["gaussian-nb", "multinomial-nb", "qda", "knn"]
    dense, centred = (as_dataset(Z, y, weights, chunk_rows=130) for Z in (X, X - 2))

    def run():
        grid = {"alpha": [0.1, 99]}
        folds = sc.cross_validate(sc.RidgeClassifier(), dense, 3, grid)
        return folds, sc.compare(centred, models=names), sc.cross_validate(SCALED, dense, 2)

    with Client(cluster):
        remote = run()
    for theirs, ours in zip(remote, run(), strict=True):
        assert theirs.to_dict() == ours.to_dict()
        scores = [result.best_model.decision_function(X) for result in (theirs, ours)]
        np.testing.assert_array_equal(*scores)


def test_a_candidate_that_fails_is_reported_and_the_others_go_on():
    X, y, _ = rows(2)
    X[:, 0] = 1
    model = sc.QuadraticDiscriminantAnalysis()
    result = sc.cross_validate(model, (X, y), param_grid={"reg_param": np.array([0, 0.1])})
    content = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert content["best_params"] == {"reg_param": 0.1}
    assert content["candidates"][0]["mean"] is None
    assert "singular" in content["candidates"][0]["notes"][0] and "singular" in repr(result)
    with pytest.raises(sc.DataError, match=r"No candidate has a score.*singular"):
        sc.cross_validate(model, (X, y))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cv": 1}, "at least 2"),
        ({"cv": 200}, "folds empty"),
        ({"scoring": "speed"}, "scoring must be one of"),
        ({"scoring": "log_loss"}, "RidgeClassifier has none"),
        ({"scoring": "f1"}, "f1 does not suit"),
        ({"param_grid": {"alpha": [1, -1]}}, r"alpha of \w+ must be"),
        ({"param_grid": {"beta": [1]}}, "Invalid parameter 'beta'"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        sc.cross_validate(sc.RidgeClassifier(), rows(3), **settings)
