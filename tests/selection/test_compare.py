import json

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from stream_clf.data.arrays import as_dataset
from tests.catalog import MODELS, model_class
from tests.estimators.test_contract import NAMES, rows


def test_the_catalog_names_every_classifier():
    assert sorted(MODELS.values()) == sorted(NAMES)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Perceptron did not converge")  # the classes overlap
@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_ranks_as_separate_fits_on_the_same_split_do(n_classes):
    data = as_dataset(*rows(n_classes), chunk_rows=100)
    models = {name: model_class(name)() for name in MODELS}
    for model in models.values():
        if "shuffle" in model.get_params():  # a shuffle of all rows is not that of `train`
            model.set_params(shuffle=False)
    models["trees"].set_params(n_estimators=8, learning_rate=0.3, max_leaf_nodes=4)  # nor a draw
    result = sc.compare(data, holdout=0.3, random_state=4, models=models)
    train, test = data.split(0.3, 4)
    assert len(result.ranking) == len(MODELS)
    alone = 0
    for entry in result.ranking:
        model = models[entry.name].fit(train)
        alone += model.n_passes_ + 1
        assert entry.score == pytest.approx(model.score(test)), entry.name
    assert result.n_passes < alone / 2


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 3])
def test_by_default_it_ranks_every_model_as_it_would_alone(n_classes):
    data = as_dataset(*rows(n_classes), chunk_rows=100)
    result = sc.compare(data, holdout=0.3, random_state=4)
    scores = [entry.score for entry in result.ranking]
    assert len(scores) == len(MODELS) and scores == sorted(scores, reverse=True)
    _, test = data.split(0.3, 4)
    for entry in result.ranking:
        model = sc.compare(data, holdout=0.3, random_state=4, models=[entry.name]).best_model
        assert entry.score == pytest.approx(model.score(test)), entry.name
    assert result.best_model.score(test) == pytest.approx(scores[0])
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["n_test_rows"] == test.n_rows


def test_it_says_why_it_leaves_a_model_out():
    X, y, _ = rows(2)
    models = ["multinomial-nb", "complement-nb", "centroid", "lda", "gaussian-nb"]
    scaler = sc.features.StandardScaler()
    result = sc.compare((X, y), scoring="log_loss", models=models, steps=[scaler])
    assert {entry.name for entry in result.ranking} == {"lda", "gaussian-nb"}
    assert result.ranking[0].score < result.ranking[1].score
    assert "Negative values" in result.left_out["complement-nb"] in " ".join(repr(result).split())
    assert "no probabilities" in result.left_out["centroid"]
    train, _ = as_dataset(X, y).split()
    np.testing.assert_allclose(result.best_model[0].mean_, scaler.fit(train).mean_)


@pytest.mark.slow
def test_wide_and_multilabel_data_rule_some_models_out():
    X, y, _ = rows(3)
    wide = sp.hstack([sp.csr_array(X), sp.csr_array((len(X), 5000))], format="csr")
    result = sc.compare((wide, y > 0))
    assert set(result.left_out) == {"additive", "trees", "lda", "qda", "least-squares"}
    assert "covariance of 5,005 features" in result.left_out["lda"]
    result = sc.compare((X, np.eye(3)[y]), scoring="micro_f1", models=["lda", "logistic"])
    assert "several labels" in result.left_out["lda"] and result.ranking[0].name == "logistic"


def test_it_takes_models_of_the_users_own():
    X = np.random.default_rng(0).normal(size=(400, 2))
    curved = make_pipeline(sc.features.QuadraticFeatures(), sc.RidgeClassifier(0.5))
    result = sc.compare((X, X.prod(axis=1) > 0), models={"flat": curved[-1], "curved": curved})
    assert [entry.name for entry in result.ranking] == ["curved", "flat"]
    assert result.ranking[0].params == {"alpha": 0.5}
    with pytest.raises(ValueError, match="no model 'forest'"):
        sc.compare((X, X[:, 0] > 0), models=["forest"])


def test_a_solver_that_puts_off_work_fits_as_it_does_alone():
    data = sc.synthetic.tall_dense(30_000, 20, 3, chunk_rows=500)
    model = sc.LogisticRegression(solver="lbfgs")
    best = sc.compare(data, models={"logistic": model}).best_model
    model.fit(data.split()[0])
    np.testing.assert_allclose(best.coef_, model.coef_, atol=1e-3)
    assert best.n_passes_ <= model.n_passes_ + 2


def test_the_best_model_goes_on_from_the_rows_that_it_saw():
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 3))
    y = np.where(X[:, 0] > 1, "fraud", "legit")
    compared = sc.compare((X, y), models=["lda"])
    searched = sc.cross_validate(sc.GaussianNB(), (X, y))
    assert searched.best_model.n_rows_seen_ == 500
    assert compared.best_model.n_rows_seen_ == 500 - compared.ranking[0].evaluation.n_rows
    mostly_fraud = np.argsort(-X[:, 0])[:100]
    for model in compared.best_model, searched.best_model:
        model.partial_fit(X[mostly_fraud], y[mostly_fraud])
        assert sc.evaluate(model, X, y).pos_label == "fraud"
