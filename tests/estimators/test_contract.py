"""What every classifier promises. Each public one is found and tested, with no entry here."""

import pickle
import warnings

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

import stream_clf as sc
from stream_clf.data.arrays import as_dataset
from stream_clf.estimators.classifier import Classifier
from stream_clf.estimators.conversion import method_of
from tests.catalog import MODELS
from tests.containers import KINDS, fit_arguments

NAMES = list(MODELS.values())
N_ROWS = 240
SIZES = (1, 70, 0, 9, 160)


def is_online(model):
    return bool({"shuffle", "drift"} & set(model.get_params()))


def is_boosted(model):
    return isinstance(model, sc.BoostedTreesClassifier)


def is_iterative(model):
    return "tol" in model.get_params() and "max_iter" in model.get_params() and not is_online(model)


@pytest.fixture(params=NAMES)
def model(request):
    """Each classifier, set so that its result is determined."""
    model = getattr(sc, request.param)()
    assert isinstance(model, Classifier)
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    if is_boosted(model):
        return model.set_params(n_estimators=20, learning_rate=0.2, max_leaf_nodes=4)
    if "shuffle" in model.get_params():
        return model.set_params(shuffle=False, max_iter=3, tol=None)
    if isinstance(model, sc.LinearSVM):  # whose tol is a proved gap, which rounding limits
        return model.set_params(tol=1e-10)
    return model.set_params(tol=1e-12, max_iter=1000) if is_iterative(model) else model


def rows(n_classes, sort=False):
    """Counts that every dtype holds exactly, in classes that overlap."""
    random = np.random.default_rng(n_classes)
    y = random.integers(0, n_classes, N_ROWS)
    y = np.sort(y) if sort else y
    X = random.poisson(random.uniform(1, 3, (n_classes, 5))[y]).astype(float)
    return X, y, random.integers(1, 4, N_ROWS).astype(float)


def assert_same(model, reference, X, exactly=False):
    """The public parameters agree, and so do the scores."""
    tolerance = 0 if exactly else 1e-4 if is_iterative(model) else 1e-9
    close = {"rtol": tolerance, "atol": tolerance}
    for name, value in vars(reference).items():
        learnt = name.endswith("_") and not name.startswith("_") and name != "classes_"
        if learnt and isinstance(value, np.ndarray) and value.dtype.kind == "f":
            np.testing.assert_allclose(getattr(model, name), value, err_msg=name, **close)
    np.testing.assert_allclose(model.decision_function(X), reference.decision_function(X), **close)


def expected_failures(model):
    failures = {}
    if is_online(model) or is_boosted(model):
        for layout in ("dense", "sparse"):
            name = f"check_sample_weight_equivalence_on_{layout}_data"
            failures[name] = "one step or draw of weight 2 is not two of weight 1"
    if get_tags(model).input_tags.positive_only:
        failures["check_decision_proba_consistency"] = "it passes negative counts, despite the tag"
    return failures


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_scikit_learn_accepts_it(model):
    if is_online(model):
        model = type(model)()
    if "reg_param" in model.get_params():  # the checks have classes with fewer rows than columns
        model.set_params(reg_param=0.01)
    results = check_estimator(model, expected_failed_checks=expected_failures(model), on_fail=None)
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert len(results) > 40
    assert not failures


@pytest.mark.parametrize("n_classes", [2, 3])
def test_chunks_and_threads_do_not_matter(model, n_classes):
    X, y, weights = rows(n_classes, sort=not is_online(model))
    reference = clone(model).fit(X, y, weights)
    for chunk_rows, threads in (7, 1), (100, 2):
        with sc.config(threads=threads):
            assert_same(model.fit(as_dataset(X, y, weights, chunk_rows)), reference, X)


@pytest.mark.slow
def test_containers_and_dtypes_do_not_matter(model, tmp_path):
    X, y, weights = rows(2)
    reference = clone(model).fit(X, y, weights)
    for kind in KINDS:
        (folder := tmp_path / kind).mkdir()
        model.fit(*fit_arguments(kind, X, y, weights, SIZES, folder))
        assert_same(model, reference, X)
    for narrow in X.astype(np.uint8), X.astype(np.int64), sp.csr_array(X.astype(np.float32)):
        assert_same(model.fit(narrow, y, weights), reference, narrow)


def test_predictions_are_lazy_where_the_input_is(model):
    X, y, _ = rows(3)
    expected = model.fit(X, y).predict(X)
    assert isinstance(expected, np.ndarray)
    np.testing.assert_array_equal(model.predict(sp.csr_array(X)), expected)
    lazy = model.predict(da.from_array(X, chunks=(100, 2)))
    model.fit(X, (y + 1) % 3)  # it has captured the parameters
    np.testing.assert_array_equal(lazy.compute(), expected)


def test_the_spelling_of_labels_does_not_matter(model):
    X, y, _ = rows(2)
    reference = clone(model).fit(X, y)
    for spelling in map(np.array, ([-1, 1], [False, True], ["ham", "spam"])):
        assert_same(model.fit(X, spelling[y]), reference, X, exactly=True)
        np.testing.assert_array_equal(model.predict(X), spelling[reference.predict(X)])


def test_exact_models_ignore_order_and_count_weights_as_repeats(model):
    X, y, weights = rows(3)
    X += np.random.default_rng(0).random(X.shape)  # no ties between neighbours
    reference = clone(model).fit(X, y, weights)
    if is_online(model):  # which depends on order, but learns nothing from a row of weight 0
        X, y, weights = np.vstack([X[:1] + 1, X]), np.append(0, y), np.append(0, weights)
        assert_same(model.fit(X, y, weights), reference, X)
    elif is_boosted(model):  # which draws rows by their numbers
        X, y, weights = np.vstack([X, X[:1] + 1]), np.append(y, 0), np.append(weights, 0)
        assert_same(model.fit(X, y, weights), reference, X)
    else:
        X, y = (np.repeat(array, weights.astype(int), axis=0)[::-1] for array in (X, y))
        assert_same(model.fit(X, y), reference, X)


def test_it_is_thin_and_has_the_defaults_of_its_method(model):
    kind = type(model)
    ours = [base for base in kind.__mro__[1:] if base.__module__.startswith("stream_clf")]
    assert len(ours) <= 2
    assert type(method_of(model))().settings() == kind().get_params()


def test_assigned_attributes_are_heeded(model):
    X, y, _ = rows(2)
    predicted = model.fit(X, y).predict(X)
    model.classes_ = np.array(["no", "yes"])
    np.testing.assert_array_equal(model.predict(X), model.classes_[predicted])
    if hasattr(model, "coef_"):
        bounds = [name for name in ("low_", "high_") if hasattr(model, name)]
        vars(model).update(zip(bounds, np.outer([-99.0, 99.0], np.ones(5)), strict=False))
        model.coef_, model.intercept_ = np.arange(5, dtype=np.float32)[None], 2
        model.coef_[0, 0] = 7
        seen = X > 0 if "binarize" in model.get_params() else X
        np.testing.assert_allclose(model.decision_function(X), seen @ [7, 1, 2, 3, 4] + 2)
        assert (
            np.sign(model.signed_distance(X - 1)) == np.sign(model.decision_function(X - 1))
        ).all()
        model.coef_ = model.coef_[:, :4]
        with pytest.raises(ValueError, match=r"coef_ must be .* shape \(1, 5\)"):
            model.predict(X)
        model.n_features_in_ = 4
        vars(model).update({name: getattr(model, name)[:4] for name in bounds})
        np.testing.assert_allclose(
            model.decision_function(X[:, :4]), seen[:, :4] @ [7, 1, 2, 3] + 2
        )


def test_saving_and_pickling_change_nothing(model, tmp_path):
    X, y, weights = rows(3)
    sc.save(model.fit(X[:150], y[:150], weights[:150]), tmp_path / "model")
    copies = sc.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    for copy in copies:
        assert copy.get_params() == model.get_params()
        assert_same(copy, model, X, exactly=True)
    if hasattr(model, "partial_fit"):
        model.partial_fit(X[150:], y[150:])
        for copy in copies:
            assert_same(copy.partial_fit(X[150:], y[150:]), model, X, exactly=True)


def test_fit_starts_afresh_and_a_failed_one_loses_nothing(model):
    X, y, _ = rows(2)
    reference = clone(model).fit(X, y)
    model.fit(*rows(3)).fit(X, y)
    assert_same(model, reference, X, exactly=True)
    spoilt = X.copy()
    spoilt[200, 3] = np.inf if get_tags(model).input_tags.allow_nan else np.nan
    for method in {"fit", "partial_fit"} & set(dir(model)):
        with pytest.raises(sc.DataError, match=r"(NaN|infinity) in row 200, column 3"):
            getattr(model, method)(spoilt, y)
    with pytest.raises(sc.DataError, match="one class"):
        model.fit(X, np.zeros(N_ROWS))
    with pytest.raises(sc.DataError, match="4 features"):
        model.predict(X[:, :4])
    assert_same(model, reference, X, exactly=True)


@pytest.mark.slow
def test_inputs_are_neither_changed_nor_kept(model):
    X, y, weights = rows(3)
    unsorted = sp.csr_array(X[:, ::-1])
    unsorted = sp.csr_array((unsorted.data, 4 - unsorted.indices, unsorted.indptr))
    for matrix, values in (X.copy(),) * 2, (unsorted, unsorted.data):
        before = pickle.dumps((matrix, y, weights))
        scores = model.fit(matrix, y, weights).decision_function(matrix)
        assert pickle.dumps((matrix, y, weights)) == before
        values[:] = 0
        np.testing.assert_allclose(model.decision_function(X), scores, atol=1e-9)


def test_it_works_in_a_pipeline_and_a_grid_search(model):
    X, y, _ = rows(2)
    scaler = sc.features.StandardScaler(with_mean=not get_tags(model).input_tags.positive_only)
    pipeline = make_pipeline(scaler, model)
    search = GridSearchCV(pipeline, {"standardscaler__with_std": [False, True]}, cv=2)
    with warnings.catch_warnings(action="ignore"):
        best = search.set_params(error_score="raise").fit(X, y).best_estimator_
        lazily = clone(best).fit(as_dataset(X, y, chunk_rows=100))
    assert_same(lazily[-1], best[-1], best[0].transform(X))
    assert lazily.score(as_dataset(X, y)) == best.score(X, y) > 0.5
