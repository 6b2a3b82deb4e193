"""A table means the same in any container."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

import stream_clf as sc


def test_int96_timestamps_read_as_any_others_however_late(tmp_path):
    days = [dt.datetime(2020, 2, 3), dt.datetime(2024, 7, 1), dt.datetime(9999, 12, 31)]
    table = pa.table({"until": pa.array(days, pa.timestamp("us")), "y": [0, 1, 1]})
    path = tmp_path / "old.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    expected = sc.open_dataset(table, label="y").head()
    pd.testing.assert_frame_equal(sc.open_dataset(path, label="y").head(), expected)


@pytest.mark.parametrize("contain", [lambda table: table, pa.Table.to_reader])
def test_a_named_index_is_a_feature_only_on_request(contain):
    frame = pd.DataFrame({"id": [7, 3, 9, 4], "x": [0.5, 1.5, 2.0, 4.0], "y": [0, 1, 0, 1]})
    table = pa.table(frame.set_index("id"))
    assert list(sc.open_dataset(contain(table), label="y").feature_names) == ["x"]
    asked = sc.open_dataset(contain(table), label="y", numeric="id")
    assert asked.head()["id"].tolist() == [7, 3, 9, 4]
    assert sc.open_dataset(contain(table), like=asked).head()["id"].tolist() == [7, 3, 9, 4]
    assert sc.GaussianNB().fit(table.drop_columns("y"), frame.y).n_features_in_ == 1


def test_an_object_needs_only_the_arrow_stream_protocol():
    table = pa.table({"x": [0.5, 1.5, 2.5], "y": [0, 1, 0]})

    class Rows:
        def __arrow_c_stream__(self, requested_schema=None):
            return table.__arrow_c_stream__(requested_schema)

    assert sc.open_dataset(Rows(), label="y").head()["x"].tolist() == [0.5, 1.5, 2.5]


@pytest.mark.parametrize("contain", [lambda frame: frame, pl.DataFrame.lazy])
def test_integers_of_128_bits_are_numbers(contain):
    numbers = [5, -2, 2**70, 5]
    frame = pl.DataFrame({"x": pl.Series(numbers, dtype=pl.Int128), "y": [0, 1, 0, 1]})
    assert sc.open_dataset(contain(frame), label="y", numeric="x").head()["x"].tolist() == numbers


def test_each_row_of_a_generator_counts_though_it_is_one_dict():
    def refill(row):
        for number in range(30):
            row["x"], row["y"] = number / 4, number % 2
            yield row

    read = sc.open_dataset(refill({}), label="y").head(30)
    np.testing.assert_array_equal(read["x"], np.arange(30) / 4)


@pytest.mark.parametrize(
    ("suffix", "write"), [("parquet", pq.write_table), ("arrow", feather.write_feather)]
)
@pytest.mark.parametrize("kind", [pa.null(), pa.string(), pa.dictionary(pa.int8(), pa.string())])
def test_the_types_of_an_empty_first_file_decide_nothing(tmp_path, suffix, write, kind):
    days = [dt.date(2024, 1, day) for day in (1, 9, 17, 20)]
    lists = [[1.0, 2.0], [0.0, 1.0], [3.0, 1.0], [2.0, 2.0]]
    table = pa.table({"x": [0.5, 1.5, 2.5, 9.0], "day": days, "v": lists, "y": [True, False] * 2})
    empty = pa.table({name: pa.array([], kind) for name in table.column_names})
    write(empty, tmp_path / f"0.{suffix}")
    write(table, tmp_path / f"1.{suffix}")
    read, expected = sc.open_dataset(tmp_path, label="y"), sc.open_dataset(table, label="y")
    pd.testing.assert_frame_equal(read.head(), expected.head())
    assert read.classes.dtype == expected.classes.dtype


@pytest.mark.parametrize("kind", ["frame", "parquet", "arrow"])
def test_a_small_budget_changes_only_the_size_of_the_chunks(tmp_path, kind):
    X = np.random.default_rng(0).normal(size=(40_000, 3))
    source = pa.table({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": X[:, 0] > 0})
    if kind != "frame":
        write = pq.write_table if kind == "parquet" else feather.write_feather
        write(source, tmp_path / f"rows.{kind}")
        source = tmp_path / f"rows.{kind}"
    with sc.config(memory="1MB"):
        small = sc.convert(source, tmp_path / "store", label="y")
    assert len(small.loaders) > len(sc.open_dataset(source, label="y").loaders)
    np.testing.assert_array_equal(small.head(len(X))[["a", "b", "c"]], X)
