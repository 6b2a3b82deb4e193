"""One dict gives what a list of that dict gives, whatever has happened to the model."""

import copy
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from stream_clf.errors import DataError, DataWarning
from stream_clf.estimators import one_row
from stream_clf.models.registry import ENTRIES
from stream_clf.readers.table import one_row as reading

pytestmark = pytest.mark.filterwarnings("ignore")
slow = pytest.mark.slow

ROW = {"age": 41, "pay": 2.5, "job": "clerk", "size": 3, "on": "2021-03-04", "note": "red fox"}
ODD = {
    "age": [None, np.nan, "?", "", " 7 ", "7.5", "1e2", "-999", -999.0, True, np.float32(0.1)],
    "pay": [None, pd.NA, np.int8(3), 10**30, Decimal("1.5"), 0, np.float64("nan")],
    "job": [None, "NA", " clerk ", "cafe\u0301", "new", "rare", "true", True, 1, np.str_("cook")],
    "size": [3.0, "3", "3.0", np.int64(3), 1, True, 1.0, 2.5, np.nan],
    "on": [None, date(2021, 5, 6), datetime(2021, 5, 6, 7), pd.Timestamp("2021-01-02", tz="CET")],
    "note": [None, "", "Fox fox unknown", 3],
}
ROWS = [ROW, dict(reversed(ROW.items())) | {"extra": [1], "y": "?"}]
ROWS += [{key.upper(): value for key, value in ROW.items()}]
ROWS += [ROW | {name: value} for name, values in ODD.items() for value in values]


def table(n_classes=2, n=240):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": np.where(np.arange(n) % 9, random.integers(18, 70, n), np.nan),
            "pay": random.random(n) * 5,
            "job": ["rare", *random.choice(["clerk", "cook", "caf\xe9", "True", "?"], n - 1)],
            "size": random.integers(1, 4, n),
            "on": (np.datetime64("2021-01-01") + random.integers(0, 900, n)).astype(str),
            "note": random.choice(["red fox", "blue fox jumps", "red hen"], n),
        }
    )
    score = frame.pay + (frame.job == "cook") + frame["size"] + random.normal(size=n)
    return frame.assign(y=pd.qcut(score, n_classes, labels=list("abc")[:n_classes]).astype(str))


def dataset(n_classes=2, **options):
    options = {"categorical": ["size", "job"], "missing": ["?", "NA", "-999"]} | options
    return sc.open_dataset(table(n_classes), label="y", **options)


def assert_same(model, row):
    label = model.predict_one(row)
    assert type(label) in (str, int, bool, list)
    assert label == model.predict([row])[0].tolist()
    assert hasattr(model, "predict_proba_one") == hasattr(model, "predict_proba")
    if hasattr(model, "predict_proba"):
        found = model.predict_proba_one(row)
        assert list(found) == list(model.classes_)
        np.testing.assert_allclose([*found.values()], model.predict_proba([row])[0], atol=1e-12)


@pytest.fixture(scope="module")
def fitted():
    return sc.LogisticRegression().fit(dataset())


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


@pytest.mark.parametrize(
    "options",
    [
        {"cross": [("job", "size")], "text": ["note"], "min_count": 2, "divide": 4},
        pytest.param({}, marks=slow),
        pytest.param({"hash_bits": 2, "text": ["note"], "cross": [("job", "size")]}, marks=slow),
        pytest.param({"hash_bits": 17, "text": ["note"], "ngrams": 2}, marks=slow),
    ],
)
def test_odd_values_are_read_as_in_a_list(options):
    model = sc.LogisticRegression().fit(dataset(**options))
    expected = [model.predict_proba([row])[0, 1] for row in ROWS]
    for _ in range(2):  # the second time from memory
        found = [model.predict_proba_one(row)["b"] for row in ROWS]
        np.testing.assert_allclose(found, expected, atol=1e-12)


@slow
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "kind",
    [
        kind
        for kind in (entry.estimator_class for entry in ENTRIES.values())
        if hasattr(kind, "predict_one") and kind.__name__ != "CalibratedClassifier"
    ],
)
def test_every_model(kind, n_classes):
    data = dataset(n_classes, drop=["on"])
    settings = {"reg_param": 0.1} if kind is sc.QuadraticDiscriminantAnalysis else {}
    model = kind(**settings).fit(data)
    for row in (ROW, ROW | {"age": None, "job": "new"}):
        assert_same(model, row)
    assert_same(sc.calibrate(model, data), ROW)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({key: ROW[key] for key in ROW if key != "pay"} | {"pya": 1}, "'?pay'? of the training"),
        ({}, "is missing|no rows"),
        (ROW | {"age": "old"}, "'age'.*not a number"),
        (ROW | {"age": np.inf}, "'age'.*infinite"),
        (ROW | {"age": 10**400}, "'age'.*infinite"),
        (ROW | {"on": "3/4/2021"}, "'on'.*which is the day"),
    ],
)
def test_faults_name_the_column(model, row, words):
    with pytest.raises(DataError, match=words):
        model.predict_one(row)


def test_other_refusals(model):
    with pytest.raises(TypeError, match="must be a dict"):
        model.predict_one([ROW])
    with pytest.raises(NotFittedError):
        clone(model).predict_one(ROW)


def test_a_column_warns_once_and_remembers_a_bounded_number(model, monkeypatch):
    monkeypatch.setattr(reading, "MEMO_SIZE", 3)
    with pytest.warns(DataWarning, match="'job'.*unseen") as caught:
        labels = {model.predict_one(ROW | {"job": f"new {n}"}) for n in range(10)}
    assert len(labels) == len(caught) == 1
    assert caught[0].filename == __file__
    assert max(len(c._memo) for c in one_row._SERVED[id(model)]._encode._columns) <= 3


def test_numeric_frames_and_multilabel():
    X = table()[["pay", "size"]]
    model = sc.LogisticRegression().fit(X, np.column_stack([X.pay > 2, X["size"] > 1, X.pay > 4]))
    assert_same(model, {"size": "2", "pay": 3})
    with pytest.raises(DataError, match=r"'pay'.*missing"):
        model.predict_one({"size": 2, "pay": None})
    assert_same(sc.LogisticRegression().fit(X.to_numpy(), X.pay > 2), {"x0": 3, "x1": 2})


def test_the_last_step_after_a_numeric_frame_refuses_a_raw_row():
    X = table()[["pay", "size"]]
    model = make_pipeline(sc.features.StandardScaler(), sc.LogisticRegression()).fit(X, X.pay > 2)
    with pytest.raises(DataError, match="cannot take a raw row"):
        model[-1].predict_one({"pay": 3, "size": 2})


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, pytest.param({"hash_bits": 13}, marks=slow)])
def test_changes_to_the_model_are_noticed(options):
    model = sc.SGDLogisticRegression().fit(data := dataset(drop=["on", "age"], **options))
    changes = [
        lambda: np.multiply(model.coef_, 0.5, out=model.coef_),
        lambda: np.add(model.intercept_, 1, out=model.intercept_),
        lambda: setattr(model, "coef_", model.coef_ / 3),
        lambda: model.partial_fit(data),
        lambda: model.fit(dataset(3, drop=["on", "age"])),
    ]
    for change in changes:
        before = model.predict_proba_one(ROW)
        change()
        assert model.predict_proba_one(ROW) != before
        assert_same(model, ROW)


@slow
def test_parameters_and_wrapped_models_are_watched():
    model = sc.KNeighborsClassifier().fit(data := dataset())
    assert_same(model, ROW)
    assert_same(model.set_params(n_neighbors=100), ROW)
    model = sc.calibrate(sc.LogisticRegression().fit(data), data)
    assert_same(model, ROW)
    model.estimator.coef_ *= 0.5
    assert_same(model, ROW)


def test_nothing_is_left_in_the_model_or_after_it(fitted):
    model = copy.deepcopy(fitted)
    names, key = list(vars(model)), id(model)
    expected = model.predict_proba_one(ROW)
    assert list(vars(model)) == names
    assert pickle.loads(pickle.dumps(model)).predict_proba_one(ROW) == expected
    del model
    gc.collect()
    assert key not in one_row._SERVED


def test_threads(fitted, model):
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(model.predict_proba_one, ROWS * 8))
    assert found == list(map(fitted.predict_proba_one, ROWS)) * 8


def test_the_pipelines_that_functions_return():
    data = dataset()
    made = make_pipeline(sc.features.StandardScaler(), sc.GaussianNB()).fit(data)
    assert_same(sc.calibrate(made, data), ROW)
    assert_same(sc.cross_validate(made, data, 2).best_model, ROW)


@slow
@pytest.mark.parametrize("options", [{}, {"text": ["note"]}])
def test_a_loaded_pipeline(tmp_path, options):
    steps = sc.features.StandardScaler(with_mean=False), sc.features.PCA(3)
    made = make_pipeline(*steps, sc.LogisticRegression())
    sc.save(made.fit(dataset(**options)), tmp_path / "model")
    model = sc.load(tmp_path / "model")
    for row in ROWS[:6]:
        assert_same(model, row)
    assert_same(pickle.loads(pickle.dumps(model)), ROW)
    model[-1].coef_ *= 2
    assert_same(model, ROW)
    with pytest.raises(DataError, match="cannot take a raw row"):
        model[-1].predict_one(ROW)
