import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from distributed import Client
from sklearn import datasets, linear_model
from sklearn.base import clone
from sklearn.datasets import load_iris, load_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import confusion_matrix, log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

import stream_clf as sc
from stream_clf.engine.row_orders import Shuffled
from stream_clf.errors import DataWarning
from tests.fixtures import make

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
ONLINE = [sc.Perceptron, sc.SGDLogisticRegression, sc.PegasosSVM]
GRADIENT = ONLINE[1:]


def blobs(n_rows, n_classes=2, seed=0):
    random = np.random.default_rng(seed)
    y = random.integers(n_classes, size=n_rows)
    X = random.normal(size=(n_rows, 12)) + 1.5 * np.eye(12)[y]
    return X * (random.random(X.shape) < 0.8), y


def assert_identical(a, b):
    np.testing.assert_array_equal(a.coef_, b.coef_)
    np.testing.assert_array_equal(a.intercept_, b.intercept_)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_perceptron_equals_scikit_learn(n_classes):
    X, y = blobs(300, n_classes)
    settings = {"eta0": 0.5, "max_iter": 3, "tol": None, "shuffle": False}
    weights = np.linspace(0.1, 2, 300)
    model = sc.Perceptron(**settings).fit(X, y, weights)
    reference = linear_model.Perceptron(**settings).fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(model.coef_, reference.coef_, atol=1e-12)
    np.testing.assert_allclose(model.intercept_, reference.intercept_, atol=1e-12)


def test_the_averaged_perceptron_and_progressive_validation_follow_the_textbook_loop():
    X, y = blobs(200)
    theta, iterates, mistakes = np.zeros(13), [], 0
    for row, sign in zip(np.column_stack([X, np.ones(200)]), 2 * y - 1, strict=True):
        if sign * (theta @ row) <= 0:
            theta, mistakes = theta + sign * row, mistakes + 1
        iterates.append(theta)
    model = sc.Perceptron(average=True, shuffle=False, max_iter=1).fit(X, y)
    np.testing.assert_allclose(
        [*model.coef_[0], *model.intercept_], np.mean(iterates, 0), atol=1e-12
    )
    assert model.progressive_error_ == mistakes / 200


def test_the_perceptron_stops_on_a_clean_epoch_or_says_that_it_did_not():
    X, y = load_iris(return_X_y=True)
    model = sc.Perceptron().fit(X, y == 0)
    assert model.converged_
    assert model.history_[-1]["mistakes"] == 0 < model.history_[-2]["mistakes"]
    with pytest.warns(ConvergenceWarning, match="may not be separable"):
        assert not sc.Perceptron().fit(X, y == 1).converged_


def test_the_mnist_perceptron_figure(public_data):
    sides = []
    for side in ("train", "t10k"):
        images = public_data / f"mnist/{side}-images-idx3-ubyte.gz"
        labels = public_data / f"mnist/{side}-labels-idx1-ubyte.gz"
        X, y = (a.compute() for a in sc.open_dataset(images, labels_file=labels).to_dask())
        sides.append((X[y >= 8] / 255, y[y >= 8]))
    model = sc.Perceptron(max_iter=1, shuffle=False).fit(*sides[0])
    counts = confusion_matrix(sides[1][1], model.predict(sides[1][0]))
    assert counts.tolist() == [[926, 48], [10, 999]]


@pytest.mark.parametrize("settings", [{}, {"projection": True}, {"parallel": "average"}], ids=str)
def test_pegasos_comes_near_the_optimum_of_a9a(public_data, settings):
    X, y = load_svmlight_file(str(public_data / "svmlight/a9a"))

    def objective(model):
        hinge = np.maximum(1 - y * model.decision_function(X), 0)
        return hinge.mean() + 1e-4 * np.square(model.coef_).sum() / 2

    best = objective(sc.LinearSVM(C=1e4 / len(y)).fit(X, y))
    assert best == pytest.approx(0.352, abs=5e-4)
    assert objective(sc.PegasosSVM(alpha=1e-4, **settings).fit(X, y)) < 1.02 * best


@pytest.mark.parametrize("alpha", [1e-3, 1.0])
def test_sgd_logistic_comes_near_the_exact_fit_with_weights(alpha):
    X, y = blobs(20_000)
    weights = np.where(y, 1.0, 4.0)
    model = sc.SGDLogisticRegression(alpha, tol=None).fit(X, y, 100 * weights)
    reference = linear_model.LogisticRegression(C=1 / (alpha * weights.sum())).fit(X, y, weights)
    np.testing.assert_allclose(model.coef_, reference.coef_, atol=0.05)
    np.testing.assert_allclose(model.intercept_, reference.intercept_, atol=0.05)


def test_the_projection_holds_however_often_it_shrinks():
    X, y = blobs(3000)
    model = sc.PegasosSVM(100.0, projection=True, average=False).fit(1e4 * X, y)
    assert 0 < np.linalg.norm(model.coef_) <= 0.1 + 1e-9


@pytest.mark.parametrize("kind", ONLINE)
@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
@pytest.mark.slow
def test_dense_and_sparse_rows_and_separate_problems_give_one_model(kind, multi_class):
    X, y = blobs(500, 3)
    settings = {"tol": None, "shuffle": False, "max_iter": 2}
    model = kind(multi_class=multi_class, **settings).fit(X, y)
    sparse = kind(multi_class=multi_class, **settings).fit(sp.csr_array(X), y)
    np.testing.assert_allclose(sparse.coef_, model.coef_, atol=1e-10)
    if multi_class == "ovo" and kind in GRADIENT:  # the steps come from the rows of all pairs
        return
    rows = y > 0 if multi_class == "ovo" else y >= 0
    last = kind(**settings).fit(X[rows], y[rows] == 2)
    np.testing.assert_allclose(last.coef_[0], model.coef_[2], atol=1e-10)


@pytest.mark.parametrize("kind", ONLINE)
def test_multilabel_equals_its_labels_one_by_one(kind):
    X, y = blobs(500, 3)
    Y = np.column_stack([y == 0, y < 2])
    model = kind(tol=None, class_weight="balanced").fit(X, Y)
    for label in range(2):
        alone = kind(tol=None, class_weight="balanced").fit(X, Y[:, label])
        np.testing.assert_allclose(model.coef_[label], alone.coef_[0], atol=1e-9)
    assert model.predict(X).shape == Y.shape


@pytest.mark.parametrize("kind", ONLINE)
def test_partial_fits_equal_one_epoch_even_if_the_first_lacks_a_class(kind):
    X, y = blobs(300, 3)
    X, y = X[np.argsort(y == 2, kind="stable")], y[np.argsort(y == 2, kind="stable")]
    model = kind(shuffle=False).partial_fit(X[:100], y[:100], classes=[0, 1, 2])
    if kind is sc.SGDLogisticRegression:
        assert not model.predict_proba(X)[:, 2].any()
    assert_identical(model.partial_fit(X[100:], y[100:]), kind(shuffle=False, max_iter=1).fit(X, y))
    before = model.coef_
    with pytest.raises(sc.DataError, match="label 7"):
        model.partial_fit(X[:1], [7])
    assert model.coef_ is before


@pytest.mark.parametrize("kind", ONLINE)
@pytest.mark.parametrize("n_lanes", [1, 3])
def test_a_save_and_load_in_the_middle_changes_no_bit(kind, n_lanes, tmp_path):
    first, second = blobs(4000, 3), blobs(3500, 3, seed=1)
    model = kind(random_state=None, average=True, n_lanes=n_lanes).fit(*first)
    sc.save(model, tmp_path / "model.sclf")
    assert_identical(
        sc.load(tmp_path / "model.sclf").partial_fit(*second), model.partial_fit(*second)
    )


@pytest.mark.slow
@pytest.mark.parametrize("parallel", [None, "average"])
@pytest.mark.parametrize("kind", ONLINE)
def test_sorted_labels_far_beyond_memory_learn_as_well_as_shuffled(kind, parallel, tmp_path):
    X, y = blobs(200_000, 4)
    order = np.argsort(y)
    store = sc.write_dataset(tmp_path / "sorted.zarr", X[order], y[order], chunk_rows=5000)
    settings = {"max_iter": 1, "average": True}
    with sc.config(memory="1MB"):
        model = kind(parallel=parallel, **settings).fit(store)
    assert model.score(X, y) > kind(**settings).fit(X, y).score(X, y) - 0.01


def test_sorted_labels_in_file_order_get_a_warning():
    X, y = blobs(5000)
    order = np.argsort(y)
    with pytest.warns(DataWarning, match="worse than a constant.*shuffle=True"):
        sc.SGDLogisticRegression(shuffle=False, max_iter=1).fit(X[order], y[order])


def test_default_steps_do_not_diverge_on_raw_click_counts(public_data):
    with pytest.warns(sc.DataWarning, match="padded 498 short rows"):
        data = sc.open_dataset(public_data / "criteo/train.txt", label=1)
    y = data.to_dask()[1].compute()
    loss = log_loss(y, sc.SGDLogisticRegression().fit(data).predict_proba(data).compute())
    assert loss < 1.02 * log_loss(y, np.full(len(y), y.mean()))


def test_the_20_newsgroups_figures(public_data):
    folder = public_data / "20newsgroups"
    train = sc.open_dataset(folder / "train.tsv.gz", label=1, text=[2], chunk_rows=500)
    test = sc.open_dataset(folder / "test.tsv.gz", like=train)
    for model, sublinear, least in [
        (sc.PegasosSVM(), True, 0.84),
        (sc.LinearSVM(tol=1e-2), True, 0.849),
        (sc.LinearSVM(tol=1e-2), False, 0.841),
    ]:
        pipeline = make_pipeline(sc.features.TfidfTransformer(sublinear_tf=sublinear), model)
        assert pipeline.fit(train).score(test) >= least


def test_three_pairs_are_not_continued_as_three_classes():
    X, y = blobs(60, 3)
    model = sc.PegasosSVM().partial_fit(X, y).set_params(multi_class="ovo")
    with pytest.raises(ValueError, match="cannot change"):
        model.partial_fit(X, y)


@pytest.mark.parametrize("kind", ONLINE)
def test_a_single_class_with_weight_is_the_only_complaint(kind):
    with pytest.warns(DataWarning, match="Only one class") as caught:
        kind(class_weight={0: 0}).fit(*blobs(60))
    assert len(caught) == 1


@pytest.mark.parametrize(
    "setting",
    [{"max_iter": np.inf}, {"random_state": -1}, {"class_weight": np.ones(2)}, {"n_lanes": 0}],
    ids=str,
)
def test_an_odd_setting_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} of PegasosSVM must be"):
        sc.PegasosSVM(**setting).fit(*blobs(60))


@pytest.mark.parametrize("kind", ONLINE)
@pytest.mark.parametrize(("n_classes", "multi_class"), [(2, "ovr"), (3, "ovr"), (3, "ovo")])
@pytest.mark.parametrize("absent", [0, 1])
def test_a_class_without_weight_is_not_predicted_until_it_has_some(
    kind, n_classes, multi_class, absent, tmp_path
):
    X, y = blobs(600, n_classes)
    with pytest.warns(DataWarning, match=f"no weight to {absent}|model is constant"):
        model = kind(random_state=0, multi_class=multi_class).fit(X, y, 1.0 * (y != absent))
    sc.save(model, tmp_path / "m")
    model = sc.load(tmp_path / "m")
    assert set(model.predict(np.vstack([X, 50 * X, -50 * X]))) == set(y) - {absent}
    if hasattr(model, "predict_proba"):
        assert not model.predict_proba(X)[:, absent].any()
    assert np.isfinite(model.partial_fit(X, y).intercept_).all() and model.coef_.all()


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_the_perceptron_names_a_column_on_a_far_larger_scale(layout):
    kind, (X, y) = sc.Perceptron, blobs(3000)
    with warnings.catch_warnings(action="error"):
        kind(tol=None).fit(layout(X), y)
    for rows in X * np.geomspace(1e-4, 1e4, 12), X + 1e8 * np.eye(12)[11]:
        with pytest.warns(DataWarning) as caught:
            kind(tol=None).fit(layout(rows), y)
        assert "'x11' is on a far larger scale" in str(caught[0].message)


@pytest.mark.parametrize("parallel", [None, "average"])
@pytest.mark.slow
def test_one_seed_gives_one_model_though_dense_buffers_exceed_memory(parallel, tmp_path):
    rows = sp.random_array((70_000, 200), density=0.02, format="csr", rng=0)
    y = rows @ np.random.default_rng(0).normal(size=200) > 0
    model = sc.PegasosSVM(max_iter=2, tol=None, random_state=3, parallel=parallel, n_shards=2)
    expected = model.fit(rows, y).coef_
    store = sc.write_dataset(tmp_path / "dense", rows.toarray(), y)
    with sc.config(memory=1):
        np.testing.assert_allclose(model.fit(store).coef_, expected, atol=1e-9)


def clean_table(n_rows=5000):
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, 5))
    return X, X @ np.linspace(2, -1, 5) + random.logistic(size=n_rows) > 0


def raw(X):
    """As a year, a time in milliseconds, a price and so on."""
    return X * [5, 1e9, 50_000, 1, 1000] + [2010, 1.7e12, 200_000, 0, 5000]


def auc(model, X, y):
    return roc_auc_score(y, model.decision_function(X))


def exact_auc(X, y):
    return auc(linear_model.LogisticRegression().fit(X, y), X, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", GRADIENT)
@pytest.mark.parametrize(
    ("file", "options", "label"),
    [
        ("adult/adult.data*", {"header": None}, 14),
        ("bank/bank-full*", {"sep": ";"}, "y"),
        ("tables/magic*", {}, "class"),
    ],
)
def test_defaults_learn_raw_public_tables(public_data, kind, file, options, label):
    table = pd.read_csv(next(public_data.glob(file)), **options)
    y = table.pop(label).factorize()[0]
    X = pd.get_dummies(table.drop(columns="duration", errors="ignore")).to_numpy(float)
    test = np.arange(len(y)) % 5 == 4
    exact = linear_model.LogisticRegression(solver="newton-cholesky").fit(scale(X)[~test], y[~test])
    model = kind().fit(sp.csr_array(X[~test]), y[~test])
    assert auc(model, X[test], y[test]) > auc(exact, scale(X)[test], y[test]) - 0.015


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model",
    [
        *(kind(**each) for kind in GRADIENT for each in ({}, {"parallel": "average"})),
        sc.PegasosSVM(projection=True),
    ],
    ids=str,
)
def test_units_and_origins_cost_no_accuracy(model):
    X, y = clean_table()
    assert auc(model.fit(raw(X), y), raw(X), y) > exact_auc(X, y) - 0.002
    assert model.score(raw(X), y) > 0.81


@pytest.mark.parametrize("kind", GRADIENT)
def test_a_tiny_column_is_learnt_unless_the_penalty_swamps_it(kind):
    X, y = clean_table()
    rows = X * [0.01, 0.1, 10, 1000, 50000] + [0.05, 0.5, 40, 5000, 200000]
    with pytest.warns(DataWarning, match="swamps 'x0', whose scale.*Weaken it"):
        kind().fit(rows, y)
    with warnings.catch_warnings(action="error"):
        assert kind(alpha=1e-7).fit(rows, y).score(rows, y) > kind().fit(X, y).score(X, y) - 0.005


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The penalty alpha swamps")
@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
def test_the_penalty_is_in_the_columns_own_units(multi_class):
    X, y = blobs(20_000, 4)
    X, weights = X * np.geomspace(0.03, 1e4, 12) + 100 * (np.arange(12) % 2), 1.0 + y
    model = sc.SGDLogisticRegression(1e-2, multi_class=multi_class, tol=None)
    model.fit(sp.csr_array(X), y, weights)
    rows = y < (2 if multi_class == "ovo" else 4)
    exact = linear_model.LogisticRegression(C=100 / weights[rows].sum(), solver="newton-cholesky")
    exact.fit(X[rows], y[rows] == 1, weights[rows])
    found = model.coef_[0 if multi_class == "ovo" else 1]
    np.testing.assert_allclose(found * X.std(0), exact.coef_[0] * X.std(0), atol=0.02)
    np.testing.assert_allclose(found[:2], exact.coef_[0, :2], rtol=0.05)


@pytest.mark.parametrize("kind", GRADIENT)
@pytest.mark.parametrize("n_levels", [50, 20_000])
def test_levels_beside_raw_numbers_are_both_learnt(kind, n_levels):
    X, y = clean_table()
    levels = (np.arange(len(y)) % 20 + 10 * y) * (n_levels // 50)
    hot = sp.csr_array((np.ones(len(y)), (np.arange(len(y)), levels)), (len(y), n_levels))
    rows = sp.hstack([hot, raw(X)], format="csr")
    assert auc(kind().fit(rows, y), rows, y) > exact_auc(sp.hstack([hot, X]), y) - 0.003


@pytest.mark.parametrize("parallel", [None, "average"])
def test_rare_columns_of_many_scales_are_learnt(parallel):
    random = np.random.default_rng(2)
    X = random.normal(size=(6000, 300)) * (random.random((6000, 300)) < 0.02)
    y = X @ random.normal(size=300) + random.logistic(size=6000) > 0
    rows = sp.csr_array(X * np.geomspace(1, 1e6, 300))
    model = sc.SGDLogisticRegression(parallel=parallel).fit(rows, y)
    assert auc(model, rows, y) > exact_auc(X, y) - 0.003


@pytest.mark.filterwarnings("ignore:.*than a constant")
@pytest.mark.parametrize("kind", GRADIENT)
@pytest.mark.parametrize("row", [0, 1, 40, 3000])
@pytest.mark.parametrize("code", [99999999, -1e300])
@pytest.mark.parametrize("n_empty", [0, 5000])
def test_one_far_value_does_not_freeze_its_column(kind, row, code, n_empty):
    X, y = clean_table()
    rows = sp.hstack([X, sp.csr_array((len(y), n_empty))], format="csr")
    spoilt = rows.copy()
    spoilt[row, 0] = code
    model = kind(shuffle=False).partial_fit(spoilt, y)
    assert auc(model, rows, y) > exact_auc(X, y) - 0.01


@pytest.mark.parametrize("kind", GRADIENT)
def test_small_calls_with_weights_equal_one_call_without_the_weightless_rows(kind):
    X, y = clean_table(4500)
    rows, weights = raw(X), np.arange(len(y)) % 7 / 3
    model, kept = kind(shuffle=False), weights > 0
    for part in np.array_split(np.arange(len(y)), 130):
        model.partial_fit(rows[part], y[part], [False, True], weights[part])
    assert_identical(
        model, kind(shuffle=False).partial_fit(rows[kept], y[kept], None, weights[kept])
    )
    assert auc(model, rows, y) > exact_auc(X, y) - 0.003


@pytest.mark.slow
def test_documents_keep_one_step_and_no_numbers_for_each_column(tmp_path):
    rows = sc.synthetic.rcv1_shaped(3000)
    sc.save(sc.PegasosSVM().fit(rows), tmp_path / "model")
    # Three arrays of weights, and the means and deviations by which features are ranked.
    assert (tmp_path / "model").stat().st_size < 6 * 8 * rows.n_features


@pytest.mark.parametrize("name", ["sgd-logistic", "pegasos", "one-vs-one"])
def test_a_model_of_version_1_goes_on_from_where_it_stood(name):
    model = sc.load(make.HERE / f"models-v1/{name}.sclf")
    before, score = model.coef_, model.score(make.X, make.y)
    model.partial_fit(make.X[:1], make.y[:1])
    assert 0 < np.linalg.norm(model.coef_ - before) < 0.5 * np.linalg.norm(before)
    for _ in range(20):
        model.partial_fit(make.X, make.y)
    assert model.score(make.X, make.y) >= score - 0.05  # the optimum of Pegasos is 0.033 lower
    many = np.tile(make.X, (3000, 1)), np.tile(make.y, 3000)
    one, two = (
        sc.load(make.HERE / f"models-v1/{name}.sclf").set_params(n_lanes=n).partial_fit(*many).coef_
        for n in (1, 2)
    )
    assert 0 < np.linalg.norm(two - one) < 0.1 * np.linalg.norm(one)


@pytest.mark.parametrize("kind", ONLINE)
@pytest.mark.parametrize("name", ["clean", "breast_cancer", "wine", "digits"])
def test_a_good_default_fit_does_not_warn_and_one_cut_short_does(kind, name):
    X, y = clean_table() if name == "clean" else getattr(datasets, f"load_{name}")(return_X_y=True)
    with warnings.catch_warnings(action="error"):
        assert kind().fit(scale(X), y).score(scale(X), y) > (0.7 if name == "clean" else 0.94)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert not kind(max_iter=2).fit(scale(X), y).converged_


def test_a_fit_that_still_improves_warns():
    random = np.random.default_rng(0)
    twins = random.normal(size=(20_000, 1)) + 0.02 * random.normal(size=(20_000, 2))
    with pytest.warns(ConvergenceWarning, match="still changing"):
        sc.SGDLogisticRegression(alpha=0).fit(twins, twins[:, 0] > twins[:, 1])


@pytest.mark.filterwarnings("ignore:.*than a constant")
@pytest.mark.slow
def test_thousands_of_classes_stay_within_memory(tmp_path):
    rows = np.random.default_rng(0).random((20_000, 4))
    data = sc.write_dataset(tmp_path / "classes.zarr", rows, np.arange(20_000) % 3000)
    model = sc.SGDLogisticRegression(max_iter=1)
    model.fit(rows[:9], np.arange(9) % 3)  # compiling takes memory too
    tracemalloc.start()
    with sc.config(memory="150MB"):
        model.fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_only_rows_that_need_a_step_for_each_column_need_the_memory_for_it():
    X, y = clean_table()
    empty = sp.csr_array((len(y), 2**21))
    with sc.config(memory="150MB"):
        sc.PegasosSVM(max_iter=1).fit(sp.hstack([X, empty], format="csr"), y)
        with pytest.raises(sc.DataError, match=r"differ in scale.*raise .*memory="):
            sc.PegasosSVM(max_iter=1).fit(sp.hstack([raw(X), empty], format="csr"), y)


def documents(n_rows):
    X, y = sc.synthetic.rcv1_shaped(n_rows).to_dask()
    return sp.csr_array(X.compute()), y.compute()


def test_perceptrons_in_lanes_follow_a_plain_loop():
    X, y = blobs(4000)
    rows, theta = np.column_stack([X, np.ones(len(y))]) * (2 * y - 1)[:, None], np.zeros(13)
    for epoch in range(2):
        [buffer] = Shuffled(0, epoch).buffers(len(y))
        blocks = [rows[buffer.ids()[lane::3]] for lane in range(3)]
        lanes = np.array([theta] * 3)
        for number, block in enumerate(blocks):
            for row in block:
                lanes[number % 3] += 3 * row * (lanes[number % 3] @ row <= 0)
        theta = lanes.mean(axis=0)
    model = sc.Perceptron(max_iter=2, tol=None, n_lanes=3).fit(X, y)
    np.testing.assert_allclose([*model.coef_[0], *model.intercept_], theta, atol=1e-10)


@pytest.mark.parametrize("kind", GRADIENT)
@pytest.mark.parametrize("name", ["sorted documents", "near-duplicates", "raw table", "a9a"])
@pytest.mark.slow
def test_two_lanes_reach_the_objective_of_one(kind, name, request):
    if name == "a9a":
        X, y = load_svmlight_file(str(request.getfixturevalue("public_data") / "svmlight/a9a"))
    elif name == "raw table":
        X, y = clean_table(100_000)
        X = sp.csr_array(raw(X))
    elif name == "near-duplicates":
        X, y = documents(10_000)
        X, y = X[np.arange(100_000) // 10], np.repeat(y, 10)
        X.data *= np.random.default_rng(0).uniform(0.9, 1.1, X.nnz)
    else:
        X, y = documents(100_000)
        X, y = X[np.argsort(y)], np.sort(y)

    def objective(n_lanes):
        model = kind(max_iter=5, tol=None, n_lanes=n_lanes).fit(X, y)
        margins = np.where(y == y.max(), 1, -1) * model.decision_function(X)
        losses = np.maximum(1 - margins, 0) if kind is sc.PegasosSVM else np.logaddexp(0, -margins)
        return losses.mean() + model.alpha * np.square(model.coef_).sum() / 2

    assert objective(2) < 1.003 * objective(1)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "n_classes"), list(zip(ONLINE, [2, 2, 3], strict=True)))
def test_threads_memory_and_workers_change_no_bit_of_lanes(kind, n_classes, cluster, tmp_path):
    X, y = blobs(100_000, n_classes)
    store = sc.write_dataset(tmp_path / "rows", X, y, np.arange(len(y)) % 3, chunk_rows=9000)
    settings = {"max_iter": 2, "tol": None, "average": True}
    expected = kind(n_lanes=2, **settings).fit(store)
    for resources in {"threads": 1}, {"threads": 3, "memory": "4MB"}:
        with sc.config(**resources):
            assert_identical(kind(n_lanes=2, **settings).fit(store), expected)
    if kind is sc.SGDLogisticRegression:
        with Client(cluster):
            assert_identical(kind(n_lanes=2, **settings).fit(store), expected)
    assert (kind(n_lanes=1, **settings).fit(store).coef_ != expected.coef_).any()


@pytest.mark.parametrize(
    ("settings", "n_rows"),
    [
        ({"shuffle": False, "n_lanes": 2}, 5000),
        ({"parallel": "average", "n_lanes": 2}, 5000),
        ({"n_lanes": 2}, 2000),
    ],
    ids=str,
)
def test_rows_in_order_shards_and_small_data_keep_one_lane(settings, n_rows):
    X, y = blobs(n_rows)
    model = sc.Perceptron(max_iter=1, **settings)
    assert_identical(clone(model).fit(X, y), model.set_params(n_lanes=1).fit(X, y))


@pytest.mark.parametrize("kind", ONLINE)
@pytest.mark.parametrize("n_rows", [300, 2**16 + 1])
def test_lanes_without_rows_do_no_harm(kind, n_rows):
    X, y = blobs(n_rows)
    one, eight = (kind(n_lanes=n, average=True, max_iter=2).fit(X, y) for n in (1, 8))
    assert eight.score(X, y) > one.score(X, y) - 0.003


@pytest.mark.slow
def test_auto_takes_two_lanes_only_on_many_documents():
    X, y = documents(100_000)
    for kind, n_rows, n_lanes in [
        (sc.SGDLogisticRegression, 100_000, 2),
        (sc.SGDLogisticRegression, 50_000, 1),
        (sc.PegasosSVM, 100_000, 2),
    ]:
        rows = X[:n_rows], y[:n_rows]
        assert_identical(kind(max_iter=1).fit(*rows), kind(max_iter=1, n_lanes=n_lanes).fit(*rows))


def test_the_budget_counts_the_lanes():
    X, y = clean_table(20_000)
    rows = sp.hstack([X, sp.csr_array((len(y), 2**20))], format="csr")
    with sc.config(memory="150MB"):
        sc.PegasosSVM(max_iter=1, n_lanes=2).fit(rows, y)
        with pytest.raises(sc.DataError, match="memory"):
            sc.PegasosSVM(max_iter=1, n_lanes=16).fit(rows, y)
