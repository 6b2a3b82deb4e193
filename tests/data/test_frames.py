"""Arrow, polars and xarray beside pandas: the same values, and the same care for names."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import stream_clf as sc
from stream_clf.data.arrays import as_dataset
from tests.cluster.processes import contents, rows

X, y = rows(500, 5, n_classes=2)
TABLE = pd.DataFrame(X, columns=list("abcde"))
FRAMES = {
    "pandas": pd.DataFrame,
    "dask": lambda table: dd.from_pandas(table, 3),
    "arrow": pa.table,
    "arrow batch": pa.RecordBatch.from_pandas,
    "polars": pl.from_pandas,
    "xarray": xr.DataArray,
    "xarray on dask": lambda table: xr.DataArray(table).chunk(200),
}


@pytest.mark.parametrize("wrap", FRAMES.values(), ids=FRAMES)
def test_names_are_kept_and_another_order_is_refused(wrap):
    expected = sc.GaussianNB().fit(X, y)
    model = sc.GaussianNB().fit(wrap(TABLE), y)
    assert list(model.feature_names_in_) == list("abcde")
    np.testing.assert_allclose(model.theta_, [X[y == 0].mean(axis=0), X[y == 1].mean(axis=0)])
    np.testing.assert_array_equal(model.predict(wrap(TABLE)), expected.predict(X))
    for fitted in (model, sc.GaussianNB().fit(TABLE, y)):
        with pytest.raises(sc.DataError, match=r"is 'e', where .* fitted on 'a'"):
            fitted.score(wrap(TABLE[list("edcba")]), y)


@pytest.mark.parametrize("wrap", [pa.table, pl.DataFrame])
def test_arrow_columns_of_several_types_keep_their_values(wrap):
    columns = {"big": [2**40 + 1, -3, 5], "flag": [True, False, True], "x": np.float32([0.5, 1, 2])}
    data = as_dataset(wrap(columns), [0, 1, 0], chunk_rows=2)
    expected = [[2**40 + 1, 1, 0.5, 0], [-3, 0, 1, 1], [5, 1, 2, 0]]
    np.testing.assert_array_equal(contents(data), expected)
    with pytest.raises(sc.DataError, match="NaN in row 2, column 1"):
        contents(as_dataset(wrap(columns | {"flag": [True, False, None]}), [0, 1, 0]))
    with pytest.raises(sc.DataError, match="Column 'job'"):
        as_dataset(wrap(columns | {"job": ["a", "b", "c"]}))


def test_the_index_of_a_pandas_frame_is_no_feature_of_its_arrow_table():
    order = np.argsort(y)
    data = as_dataset(pa.table(TABLE.iloc[order]), y[order])
    np.testing.assert_array_equal(contents(data), np.column_stack([X, y])[order])


def test_a_table_that_cannot_be_encoded_gets_a_remedy():
    with pytest.raises(TypeError, match="or a data frame, not Dataset"):
        sc.open_dataset(xr.Dataset(TABLE.assign(y=y)), label="y")


def test_a_chunk_of_an_arrow_table_travels_without_the_other_rows():
    loader = as_dataset(pa.table(TABLE), chunk_rows=10).loaders[3]
    sent = pickle.dumps(loader)
    assert len(sent) < X.nbytes / 10
    np.testing.assert_array_equal(pickle.loads(sent).load().rows, X[30:40])


@pytest.mark.parametrize("wrap", [xr.DataArray, lambda values: xr.DataArray(values).chunk(70)])
def test_labels_weights_and_scores_may_be_data_arrays(wrap):
    model = sc.GaussianNB().fit(wrap(X), wrap(y), wrap(X[:, 0]))
    np.testing.assert_allclose(model.theta_[1], np.average(X, axis=0, weights=y * X[:, 0]))
    assert sc.evaluate_scores(wrap(y), wrap(y - 0.5)).roc_auc == 1


def test_what_is_no_array_gets_a_remedy(tmp_path):
    with pytest.raises(sc.DataError, match="to_dataarray"):
        sc.GaussianNB().fit(xr.Dataset(TABLE), y)
    with pytest.raises(sc.DataError, match="open_dataset or convert"):
        sc.write_dataset(tmp_path / "store", pl.LazyFrame(TABLE), y)


@pytest.mark.parametrize("role", ["X", "y", "sample_weight"])
def test_a_masked_dask_array_is_refused_unless_nothing_is_masked(role):
    given = {"X": X, "y": y, "sample_weight": np.ones(len(y))}
    lazy = da.from_array(given[role], chunks=100)
    with pytest.raises(sc.DataError, match=f"{role} has masked values"):
        sc.GaussianNB().fit(**given | {role: da.ma.masked_greater(lazy, 0.9)})
    model = sc.GaussianNB().fit(**given | {role: da.ma.masked_equal(lazy, -999)})
    np.testing.assert_allclose(model.theta_[1], X[y == 1].mean(axis=0))


@pytest.mark.parametrize("job", [[1.0, 2.0], ["cook", "pilot"]])
def test_pandas_indexes_in_different_orders_are_refused(job):
    X = pd.DataFrame({"x": np.arange(20) + 0.5, "job": job * 10})
    y, model = X["x"] > 10, sc.NearestCentroid()
    shuffled = y.sample(frac=1, random_state=0)
    with pytest.raises(sc.DataError, match=r"X and y .*y\.loc\[X\.index\]"):
        model.fit(X, shuffled)
    with pytest.raises(sc.DataError, match="X and sample_weight"):
        model.fit(X, y, sample_weight=shuffled + 1)
    with pytest.raises(sc.DataError, match="X and y"):
        model.fit(X, y).score(X, shuffled)
    assert model.fit(X, shuffled.loc[X.index]).score(X, y) == 1
    assert model.fit(X, y.set_axis(range(100, 120))).score(X, y) == 1
