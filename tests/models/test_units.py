"""The units of a table's numbers change no prediction."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, naive_bayes, neighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import stream_clf as sc
from stream_clf.estimators.pipelines import fitted_pipeline_of
from stream_clf.models.importance import top_features

NUMBERS = ["income", "rate", "visits"]
MODELS = [
    sc.LogisticRegression(C=0.05),
    sc.LogisticRegression(C=0.05, l1_ratio=1.0, class_weight="balanced"),
    sc.ProbitRegression(C=0.05, fit_intercept=False),
    sc.LinearSVM(C=0.05, tol=1e-9),
    sc.LinearSVM(C=0.05, loss="squared_hinge", tol=1e-9),
    sc.SGDLogisticRegression(tol=None),
    sc.PegasosSVM(alpha=0.01, tol=None),
    sc.Perceptron(average=True, tol=None),
    sc.RidgeClassifier(alpha=50),
    sc.GaussianNB(var_smoothing=0.1),
    sc.NearestCentroid(),
    sc.NearestCentroid(shrink_threshold=0.5),
    sc.LinearDiscriminantAnalysis(shrinkage=0.3),
    sc.QuadraticDiscriminantAnalysis(shrinkage=0.2, reg_param=0.1),
    sc.KNeighborsClassifier(),
]


def table(n_rows=600, n_levels=3, seed=0):
    random = np.random.default_rng(seed)
    z = random.normal(size=(2, n_rows))
    frame = pd.DataFrame({"income": 5e4 + 2e4 * z[0], "rate": 0.01 + 0.002 * z[1]})
    frame["visits"] = random.poisson(1, n_rows).astype(float)
    frame["shop"] = [f"s{level:02}" for level in random.integers(n_levels, size=n_rows)]
    return frame, (z[0] + 3 * z[1] + random.logistic(size=n_rows) > 0).astype(int)


def in_other_units(frame):
    return frame.assign(income=frame.income / 1e7, rate=frame.rate * 1e6, visits=frame.visits * 0.3)


def standardised(frame):
    numbers = StandardScaler().fit_transform(frame[NUMBERS])
    return np.hstack([numbers, pd.get_dummies(frame.shop).to_numpy(float)])


def fresh(model):
    return type(model)(**model.get_params())


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_levels", [3, 20], ids=["dense", "sparse"])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_units_change_no_score_also_after_saving(model, n_levels, tmp_path):
    frame, y = table(n_levels=n_levels)
    first, second = fresh(model).fit(frame, y), fresh(model).fit(in_other_units(frame), y)
    sc.save(second, tmp_path / "m.sclf")
    second = sc.load(tmp_path / "m.sclf")
    name = "predict_proba" if hasattr(first, "predict_proba") else "decision_function"
    found = getattr(second, name)(in_other_units(frame))
    np.testing.assert_allclose(found, getattr(first, name)(frame), atol=1e-4)
    assert first.score(frame, y) > (0.7 if getattr(first, "fit_intercept", True) else 0.6)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (sc.RidgeClassifier(alpha=50), linear_model.RidgeClassifier(alpha=50)),
        (sc.GaussianNB(var_smoothing=0.1), naive_bayes.GaussianNB(var_smoothing=0.1)),
        (sc.KNeighborsClassifier(), neighbors.KNeighborsClassifier()),
        (sc.NearestCentroid(), neighbors.NearestCentroid()),
    ],
    ids=repr,
)
def test_a_table_gives_the_model_of_a_pipeline_with_a_scaler(ours, theirs):
    frame, y = table()
    expected = theirs.fit(standardised(frame), y).predict(standardised(frame))
    np.testing.assert_array_equal(ours.fit(frame, y).predict(frame), expected)


def csv(frame):
    return io.BytesIO(frame.to_csv(index=False).encode())


def stored(path, frame, y, **options):
    frame.assign(y=y).to_csv(path, index=False)
    return sc.open_dataset(path, label="y", **options)


def test_coefficients_and_their_errors_are_in_the_columns_own_units(tmp_path):
    frame, y = table()
    model = sc.LogisticRegression(C=0.05, warm_start=True)
    data = stored(tmp_path / "t.csv", frame[NUMBERS], y)
    cold = model.fit(data).n_iter_
    scaler = StandardScaler().fit(frame[NUMBERS])
    X = scaler.transform(frame[NUMBERS])
    oracle = linear_model.LogisticRegression(C=0.05, tol=1e-10).fit(X, y)
    np.testing.assert_allclose(model.coef_, oracle.coef_ / scaler.scale_, rtol=1e-4)
    design, p = np.c_[np.ones(len(y)), frame[NUMBERS]], oracle.predict_proba(X)[:, 1]
    hessian = (design.T * p * (1 - p)) @ design + np.diag([0, *scaler.var_ / 0.05])
    errors = np.sqrt(np.diag(np.linalg.inv(hessian)))
    np.testing.assert_allclose(model.summary().std_err, errors, rtol=1e-3)
    assert model.fit(data).n_iter_ < cold


@pytest.mark.parametrize("solver", ["irls", "lbfgs"])
def test_softmax_penalises_standardised_numbers(solver, tmp_path):
    frame, y = table()
    frame, y = in_other_units(frame)[NUMBERS], y + (frame.visits > 1)
    data, X = stored(tmp_path / "t.csv", frame, y), StandardScaler().fit_transform(frame)
    model = sc.LogisticRegression(C=0.05, solver=solver).fit(data)
    expected = linear_model.LogisticRegression(C=0.05, tol=1e-10).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(frame), expected, atol=1e-4)
    assert model.converged_


def test_divide_and_plain_numbers_keep_their_units(tmp_path):
    frame, y = table()
    X = frame[["visits"]].assign(rate=frame.rate * 100)
    expected = linear_model.RidgeClassifier(alpha=50).fit(X / 2, y).coef_.ravel()
    divided = sc.RidgeClassifier(alpha=50).fit(stored(tmp_path / "t.csv", X, y, divide=2))
    np.testing.assert_allclose(divided.coef_.ravel(), expected)
    np.testing.assert_allclose(sc.RidgeClassifier(alpha=50).fit(X / 2, y).coef_.ravel(), expected)


@pytest.mark.parametrize("name", ["MultinomialNB", "ComplementNB"])
@pytest.mark.parametrize("columns", [NUMBERS, [*NUMBERS, "shop"]], ids=len)
def test_naive_bayes_counts_numbers_in_units_of_their_dispersion(name, columns, tmp_path):
    frame, y = table()
    frame = frame.assign(income=frame.income.abs())
    X = pd.get_dummies(frame[columns]).astype(float)
    X[NUMBERS] *= X[NUMBERS].mean() / X[NUMBERS].var(ddof=0)
    expected = getattr(naive_bayes, name)().fit(X, y).predict_proba(X)
    for n, rows in enumerate([frame[columns], in_other_units(frame)[columns]]):
        first = stored(tmp_path / f"{n}.csv", rows[:100], y[:100])
        sc.save(getattr(sc, name)().fit(first), tmp_path / "m.sclf")
        model = sc.load(tmp_path / "m.sclf").partial_fit(rows[100:], y[100:])
        np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-5)


def test_units_change_no_share_or_rank_of_naive_bayes(tmp_path):
    frame, y = table()
    found = []
    for rows in frame, in_other_units(frame):
        model = sc.MultinomialNB().fit(rows.assign(income=rows.income.abs()), y)
        features = top_features(fitted_pipeline_of(model))[1]
        found.append([*(each.effect for each in features), *sc.explain(model, rows).values[0]])
    np.testing.assert_allclose(*found, atol=1e-5)


@pytest.mark.filterwarnings("ignore:The penalty alpha swamps")
def test_a_table_that_joins_a_model_of_plain_numbers_brings_its_units(tmp_path):
    frame, y = table()
    plain = sc.RidgeClassifier(50).fit(frame[NUMBERS][:300], y[:300])
    later = sc.RidgeClassifier(50).fit(stored(tmp_path / "t.csv", frame[NUMBERS][300:], y[300:]))
    expected = sc.RidgeClassifier(50).fit(stored(tmp_path / "all.csv", frame[NUMBERS], y)).coef_
    for merged in plain.merge(later), later.merge(plain):
        np.testing.assert_allclose(merged.coef_, expected)


@pytest.mark.parametrize("kind", [sc.MultinomialNB, sc.ComplementNB])
def test_naive_bayes_merges_a_table_with_plain_numbers_only_if_it_holds_counts(kind, tmp_path):
    frame, y = table()
    numbers = frame[NUMBERS].abs()
    plain, later = kind().fit(numbers, y), kind().fit(stored(tmp_path / "t.csv", numbers, y))
    for first, second in (plain, later), (later, plain):
        with pytest.raises(sc.DataError, match="took them for counts"):
            first.merge(second)
    counts = numbers.round()
    later = kind().fit(stored(tmp_path / "counts.csv", counts[300:], y[300:]))
    merged = later.merge(kind().fit(counts[:300], y[:300]))
    np.testing.assert_allclose(merged.coef_, kind().fit(counts, y).coef_)


def test_naive_bayes_takes_a_table_of_whole_numbers_for_counts(tmp_path):
    _, y = table()
    counts = pd.DataFrame(np.random.default_rng(0).geometric(0.2, (600, 3)), columns=NUMBERS)
    model = sc.MultinomialNB().fit(stored(tmp_path / "t.csv", counts, y))
    expected = naive_bayes.MultinomialNB().fit(counts, y).feature_log_prob_
    np.testing.assert_allclose(model.feature_log_prob_, expected)


def test_the_places_of_a_vector_share_one_scale():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(300, 3)) * [500, 50, 5], random.integers(2, size=300)
    model = sc.RidgeClassifier(alpha=50).fit(pd.DataFrame({"v": list(X)}), y)
    scale = np.sqrt(X.var(axis=0).mean())
    expected = linear_model.RidgeClassifier(alpha=50).fit(X / scale, y).coef_ / scale
    np.testing.assert_allclose(model.coef_.ravel(), expected.ravel())


@pytest.mark.parametrize(
    "step",
    [sc.features.QuadraticFeatures(), sc.features.PCA(3), sc.features.Nystroem(30, random_state=0)],
    ids=repr,
)
def test_units_change_nothing_after_a_step(step, tmp_path):
    frame, y = table()
    found = []
    for rows in frame, in_other_units(frame):
        sc.save(make_pipeline(fresh(step), sc.RidgeClassifier()).fit(rows, y), tmp_path / "m.sclf")
        found.append(np.asarray(sc.load(tmp_path / "m.sclf").decision_function(rows)))
    np.testing.assert_allclose(*found, atol=1e-6)
    assert np.mean((found[0] > 0) == y) > 0.7


@pytest.mark.parametrize("model", [sc.Perceptron(average=True), sc.RidgeClassifier(50)], ids=repr)
def test_units_change_nothing_in_partial_fits(model, tmp_path):
    frame, y = table()
    found = []
    for rows in frame, in_other_units(frame):
        sc.save(fresh(model).partial_fit(rows[:100], y[:100]), tmp_path / "m.sclf")
        found.append(sc.load(tmp_path / "m.sclf").partial_fit(rows[100:], y[100:]))
        found[-1] = found[-1].decision_function(rows)
    np.testing.assert_allclose(*found, atol=1e-6)
    assert np.mean((found[0] > 0) == y) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [sc.Perceptron(average=True), sc.SGDLogisticRegression()], ids=repr
)
def test_units_and_a_code_change_little_in_a_stream(model):
    frame, y = table(5000)
    coded, found = frame.copy(), []
    coded.loc[0, "rate"] = 3.4e38
    for rows, test in (frame, frame), (in_other_units(frame),) * 2, (coded, frame):
        sc.learn(learner := fresh(model), csv(rows.assign(y=y)), label="y", classes=[0, 1])
        found.append(learner.decision_function(test))
        assert np.mean((found[-1] > 0) == y) > 0.8
    np.testing.assert_allclose(found[0], found[1], atol=1e-3)


@pytest.mark.parametrize("name", ["LogisticRegression", "NearestCentroid"])
def test_tfidf_leaves_the_numbers_beside_a_text_alone(name, tmp_path):
    frame, y = table()
    is_late = np.arange(len(y)) % 3 == 0
    frame["note"], y = np.where(is_late, "paid late again", "paid in time"), y | is_late
    found = []
    for n, rows in enumerate([frame, in_other_units(frame)]):
        data = stored(tmp_path / f"{n}.csv", rows, y, text="note")
        steps = sc.features.TfidfTransformer(sublinear_tf=True), getattr(sc, name)()
        sc.save(make_pipeline(*steps).fit(data), tmp_path / "m.sclf")
        found.append(np.asarray(sc.load(tmp_path / "m.sclf").decision_function(data)))
    np.testing.assert_allclose(*found, atol=1e-5)
    assert np.mean((found[0] > 0) == y) > 0.8


@pytest.mark.slow
def test_units_change_no_fold(tmp_path):
    frame, y = table()
    frame["note"] = [f"w{n} w{n + 1} w{n * 7} w{n * 11} and more" for n in range(len(y))]
    found = []
    for n, rows in enumerate([frame, in_other_units(frame)]):
        data = stored(tmp_path / f"{n}.csv", rows, y, text="note", hash_bits=12)
        model = sc.LinearSVM(loss="squared_hinge", C=0.05)
        found.append(sc.cross_validate(model, data).mean)
    assert found[0] == pytest.approx(found[1], abs=2e-3)
