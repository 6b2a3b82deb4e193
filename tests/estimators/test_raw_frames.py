"""Every kind of frame gives what the same CSV file gives."""

import pickle
import tempfile
import uuid
from datetime import date, datetime

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from stream_clf.readers.table.frames import as_arrow, frame_tables
from tests.tables import assert_same_rows, encoded


def table(n_rows, seed, jobs=("clerk", "cook", "pilot")):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.integers(18, 80, n_rows),
            "pay": random.normal(size=n_rows).round(3),
            "job": random.choice(jobs, n_rows),
            "member": random.random(n_rows) < 0.4,
            "when": pd.Timestamp("2021") + pd.to_timedelta(random.integers(0, 700, n_rows), "D"),
        }
    )
    score = frame.pay + (frame.job == "cook") - 0.02 * frame.age + random.logistic(size=n_rows)
    frame.loc[3::7, "pay"], frame.loc[5::11, "job"] = np.nan, None
    return frame.assign(y=np.where(score > -1, "yes", "no"))


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def dicts(frame):
    return [{k: v for k, v in row.items() if v is not None} for row in arrow(frame).to_pylist()]


def pieces(frame):
    return (frame.iloc[start : start + 97] for start in range(0, len(frame), 97))


KINDS = {
    "pandas": lambda frame: frame,
    "pandas objects": lambda frame: frame.astype(object),
    "pandas categories": lambda frame: frame.astype({"job": "category"}),
    "pandas nullable": lambda frame: frame.convert_dtypes(),
    "polars": lambda frame: pl.from_arrow(arrow(frame)),
    "polars categories": lambda frame: pl.from_arrow(arrow(frame)).cast({"job": pl.Categorical}),
    "polars lazy": lambda frame: pl.from_arrow(arrow(frame)).lazy(),
    "arrow": arrow,
    "arrow stream": lambda frame: arrow(frame).to_reader(50),
    "duckdb": lambda frame: duckdb.connect().from_arrow(arrow(frame)),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=3),
    "dicts": dicts,
    "iterator of dicts": lambda frame: iter(dicts(frame)),
    "iterator of pandas": pieces,
    "iterator of polars": lambda frame: map(pl.from_arrow, map(arrow, pieces(frame))),
    "list of arrow": lambda frame: arrow(frame).to_batches(70),
}
TRAIN, TEST = table(400, 0), table(150, 1, ("clerk", "cook", "diver")).iloc[:, ::-1]
X, Y = TRAIN.drop(columns="y"), TRAIN.y.to_numpy()


@pytest.fixture(scope="module")
def by_csv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("csv")
    TRAIN.to_csv(folder / "train.csv", index=False)
    TEST.to_csv(folder / "test.csv", index=False)
    data = sc.open_dataset(folder / "train.csv", label="y")
    model = sc.LogisticRegression().fit(data)
    with pytest.warns(sc.DataWarning, match="diver"):
        test = sc.open_dataset(folder / "test.csv", like=model)
    return model, model.predict_proba(test).compute(), sc.evaluate(model, test)


@pytest.fixture
def no_disk(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_every_kind_gives_the_files_model_and_predictions(kind, by_csv, no_disk):
    reference, expected, evaluation = by_csv
    labelled = sc.LogisticRegression().fit(sc.open_dataset(kind(TRAIN), label="y"))
    for model in labelled, sc.LogisticRegression().fit(kind(X), Y):
        assert_array_equal(model.feature_names_in_, reference.feature_names_in_)
        assert_allclose(model.coef_, reference.coef_, atol=1e-7)
        with pytest.warns(sc.DataWarning, match="diver"):
            found = model.predict_proba(kind(TEST))
            assert_allclose(found, expected, atol=1e-7)  # a lazy one warns as it is computed
        assert isinstance(found, np.ndarray) != (kind is KINDS["dask"])
    with pytest.warns(sc.DataWarning, match="diver"):
        assert sc.evaluate(labelled, kind(TEST)).log_loss == pytest.approx(evaluation.log_loss)


@pytest.mark.parametrize("name", ["pandas", "polars", "polars lazy", "dask", "iterator of polars"])
def test_what_exceeds_the_memory_goes_to_disk(name, by_csv, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with sc.config(memory=4000):
        data = sc.open_dataset(KINDS[name](TRAIN), label="y", chunk_rows=150)
        assert len(list(tmp_path.iterdir())) == 1  # the store, and no copy of the raw rows
        apart = sc.LogisticRegression().fit(KINDS[name](X), Y)
    for model in sc.LogisticRegression().fit(data), apart:
        assert_allclose(model.coef_, by_csv[0].coef_, atol=1e-7)


def test_weights_and_labels_beside_the_frame_equal_scikit_learn():
    weights, frame = np.arange(400) % 3, X[["age", "job"]].fillna("none")
    model = sc.LogisticRegression(fit_intercept=False).fit(frame, Y == "yes", weights)
    encoded = pd.get_dummies(frame, prefix_sep="=", dtype=float)[model.feature_names_in_]
    oracle = LogisticRegression(fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    deviation = np.sqrt(np.cov(encoded.age, fweights=weights, ddof=0))
    scaled = encoded.assign(age=encoded.age / deviation)
    oracle.fit(scaled, Y == "yes", weights)
    assert_allclose(model.predict_proba(frame), oracle.predict_proba(scaled), atol=1e-6)
    assert_array_equal(model.predict(encoded), model.predict(frame))
    assert model.predict(frame).dtype == bool
    with pytest.raises(sc.DataError, match="400 rows"):
        model.fit(frame, Y[:-1])


def test_encoded_frames_are_not_encoded_again():
    frame = X[["age", "pay"]]
    model = sc.LogisticRegression().fit(frame, Y)
    encoded = frame.fillna(frame.pay.mean()).assign(pay_missing=frame.pay.isna())
    assert list(model.feature_names_in_) == list(encoded)
    assert_allclose(model.predict_proba(encoded), model.predict_proba(frame))
    with pytest.raises(sc.DataError, match="order"):
        model.predict(encoded.iloc[:, ::-1])
    assert sc.LogisticRegression().fit(encoded, Y).recipe_ is None


def test_partial_fit_keeps_the_first_recipe():
    frame = X[["age", "job"]]
    model = sc.GaussianNB().partial_fit(frame[:200], Y[:200])
    model.partial_fit(frame[200:][["job", "age"]], Y[200:])
    assert_allclose(model.theta_, sc.GaussianNB().fit(frame, Y).theta_)


@pytest.mark.parametrize("name", ["pandas", "polars", "dicts"])
def test_pipeline_and_grid_search(name, tmp_path):
    frame = KINDS[name](X)
    pipeline = make_pipeline(sc.features.StandardScaler(), sc.LogisticRegression())
    search = GridSearchCV(pipeline, {"logisticregression__C": [1e-4, 1]}, cv=KFold(2))
    best = search.fit(frame, Y).best_estimator_
    assert search.best_params_ == {"logisticregression__C": 1}
    data = sc.open_dataset(TRAIN, label="y")
    expected = pipeline.fit(data).predict_proba(data).compute()
    assert_allclose(best.predict_proba(frame), expected, atol=1e-7)
    assert sc.evaluate(best, frame, Y).accuracy == pytest.approx(best.score(frame, Y))
    sc.save(best, tmp_path / "model")
    assert_allclose(sc.load(tmp_path / "model").predict_proba(frame), expected, atol=1e-7)


def test_a_pipeline_reads_an_iterator_once():
    pipeline = make_pipeline(sc.features.StandardScaler(), sc.LogisticRegression())
    batches = pieces(X)
    assert pipeline.fit(batches, Y).score(X, Y) == pipeline.fit(X, Y).score(X, Y)
    with pytest.raises(sc.DataError, match="used up"):
        pipeline.predict(batches)


def test_selection_takes_a_raw_frame():
    found = sc.cross_validate(sc.GaussianNB(), (X, Y), cv=3)
    expected = sc.cross_validate(sc.GaussianNB(), sc.open_dataset(TRAIN, label="y"), cv=3)
    assert found.best_score == pytest.approx(expected.best_score)


def test_labels_stay_with_the_rows_of_a_shuffled_frame(by_csv):
    shuffled = dd.from_pandas(TRAIN, npartitions=4).shuffle("age")
    model = sc.LogisticRegression().fit(shuffled.drop(columns="y"), shuffled.y)
    assert_allclose(model.coef_, by_csv[0].coef_, atol=1e-7)
    with pytest.raises(sc.DataError, match="shuffle or merge"):
        model.fit(shuffled.drop(columns="y"), Y)


def test_the_first_partition_of_a_dask_frame_may_be_empty():
    frame = pd.DataFrame(
        {"n": np.arange(40) / 2, "kind": ["a", "b"] * 20, "y": ["fraud", "legit"] * 20}
    )
    model = sc.LogisticRegression().fit(frame[["n", "kind"]], frame.y)
    rows = pytest.importorskip("dask.dataframe").from_pandas(frame, 4)
    later = rows[rows.n >= 10]
    assert model.score(later, later.y) == model.score(frame[20:], frame.y[20:]) == 1


@pytest.mark.slow
def test_labels_stay_with_the_rows_of_a_query_without_order(by_csv):
    query = dd.from_pandas(TRAIN, npartitions=3).map_partitions(lambda rows: rows.sample(frac=1))
    model = sc.LogisticRegression().fit(query.drop(columns="y"), query.y, query.age * 0 + 1)
    assert_allclose(model.coef_, by_csv[0].coef_, atol=1e-7)
    assert model.score(query.drop(columns="y"), query.y) == by_csv[0].score(TRAIN)


def test_batches_may_differ_in_order_and_type():
    batches = [
        pa.table({"x": [1, 2], "job": [None, None], "y": [0, 1]}),
        pa.table({"x": [0.5, None], "job": ["a", "b"], "y": [0, 1]}),
        pa.table({"y": [1], "job": ["a"], "x": ["4"]}),
    ]
    data = sc.open_dataset(iter(batches), label="y")
    rows, y = (part.compute() for part in data.to_dask())
    assert rows.toarray()[:, data.feature_names.index("x")].tolist() == [1, 2, 0.5, 1.875, 4]
    assert y.tolist() == [0, 1, 0, 1, 1]
    with pytest.raises(sc.DataError, match="row 6, column 'x'"):
        sc.open_dataset([*batches, pa.table({"x": ["?!"], "job": ["a"], "y": [1]})], like=data)
    with pytest.raises(sc.DataError, match="A batch of rows is a int"):
        sc.open_dataset(iter([1, 2]))


@pytest.mark.parametrize("name", ["arrow", "polars", "polars categories"])
def test_a_task_carries_only_its_own_rows(name):
    [whole] = frame_tables(KINDS[name](table(20_000, 2)), "X", 100)
    assert len(pickle.dumps(list(whole.pieces())[3])) < 10_000


def test_a_number_that_marks_a_gap_does_so_in_a_numeric_frame():
    model = sc.GaussianNB().fit(sc.open_dataset(TRAIN[["age", "y"]], label="y", missing=["-999"]))
    with pytest.warns(sc.DataWarning, match="filled with its mean"):
        found = model.predict_proba(pd.DataFrame({"age": [-999]}))
    assert_allclose(found, model.predict_proba([[X.age.mean()]]))


@pytest.mark.parametrize("values", [(1.5, 7), ("off", "on")])
def test_a_key_that_comes_late_in_an_iterator_is_read_as_in_a_list(values):
    rows = [{"x": n % 7, "y": n % 2} for n in range(10_000)]
    rows += [{"x": 1, "late": values[n % 2], "y": n % 2} for n in range(50)]
    found, expected = encoded(iter(rows), label="y"), encoded(rows, label="y")
    assert found.names == expected.names and found.names[1].startswith("late")
    assert_same_rows(found, expected)
    assert_same_rows(encoded(iter(rows), like=expected), expected)


def test_values_of_several_types_lose_nothing():
    times = as_arrow([date(2020, 1, 1), datetime(2020, 1, 1, 15), pd.NaT]).to_pylist()
    assert times == ["2020-01-01", "2020-01-01 15:00:00", None]
    assert as_arrow([1, "a", pd.NA, np.float32("nan")]).to_pylist() == ["1", "a", None, None]


def test_uuids_are_read_as_their_text():
    frame = table(60, 0)
    y, keys = frame.pop("y"), [uuid.UUID(int=2**127 + n % 3) if n % 7 else None for n in range(60)]
    typed, text = frame.assign(shop=keys), frame.assign(shop=[key and str(key) for key in keys])
    model, expected = (sc.LogisticRegression().fit(X, y) for X in (typed, text))
    assert_array_equal(model.feature_names_in_, expected.feature_names_in_)
    assert_allclose(model.predict_proba(typed), expected.predict_proba(text))


@pytest.mark.slow
@pytest.mark.parametrize("given", [list, iter])
def test_learn_takes_a_dict_for_each_row(given):
    frame = table(1010, 0)
    model, expected = sc.SGDLogisticRegression(), sc.SGDLogisticRegression()
    sc.learn(model, given(arrow(frame).to_pylist()), label="y")
    sc.learn(expected, frame, label="y")
    assert_allclose(model.predict_proba(frame), expected.predict_proba(frame))


def test_a_bare_dict_and_a_label_name_are_told_what_to_pass():
    columns = {"job": ["cook", "pilot"] * 9, "paid": ["no", "yes"] * 9}
    with pytest.raises(sc.DataError, match=r"one row as \[X\], or columns as pandas.DataFrame"):
        sc.BernoulliNB().fit(columns, columns["paid"])
    with pytest.raises(sc.DataError, match="y is a path or a column's name"):
        sc.BernoulliNB().fit(pd.DataFrame(columns), "paid")


def test_a_search_is_told_to_pass_its_best_estimator():
    with pytest.raises(TypeError, match=r"not GridSearchCV.*best_estimator_"):
        sc.explain(GridSearchCV(sc.LogisticRegression(), {}), [{"job": "cook"}])
