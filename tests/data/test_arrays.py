import weakref

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import stream_clf as sc
from stream_clf.chunk import to_matrix
from stream_clf.data.arrays import as_dataset
from stream_clf.data.labels.choice import with_classes, with_label_view
from tests.containers import KINDS, chunk_sizes, fit_arguments

RANDOM = np.random.default_rng(0)
X = RANDOM.poisson(0.8, (60, 7))
Y = RANDOM.choice(["ham", "spam", "eggs"], 60)
WEIGHTS = RANDOM.random(60)


def contents(data):
    with data.mapped(lambda chunk: chunk, "read") as results:
        chunks = list(results)
    rows = sp.vstack([sp.csr_array(to_matrix(chunk.rows)) for chunk in chunks]).toarray()
    labels = data.classes[np.concatenate([chunk.labels for chunk in chunks])]
    return rows, labels, np.concatenate([chunk.row_weights for chunk in chunks])


@given(
    kind=st.sampled_from(KINDS),
    sizes=chunk_sizes(60),
    dtype=st.sampled_from(["uint8", "int16", "int64", "float32", "float64"]),
)
def test_every_container_gives_its_rows(tmp_path_factory, kind, sizes, dtype):
    folder = tmp_path_factory.mktemp("rows")
    data = as_dataset(*fit_arguments(kind, X.astype(dtype), Y, WEIGHTS, sizes, folder))
    for got, expected in zip(contents(data), (X, Y, WEIGHTS), strict=True):
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("kind", KINDS)
def test_to_dask_and_split(tmp_path, kind):
    data = as_dataset(*fit_arguments(kind, X, Y, None, (25, 0, 35), tmp_path))
    rows, labels = data.to_dask()
    np.testing.assert_array_equal(sp.csr_array(rows.compute()).toarray(), X)
    np.testing.assert_array_equal(labels.compute(), Y)
    for side, expected in zip(data.split(0.3, 5), as_dataset(X, Y).split(0.3, 5), strict=True):
        np.testing.assert_array_equal(contents(side)[0], contents(expected)[0])


def test_a_frame_of_mixed_types_is_converted_in_pieces():
    frame = pd.DataFrame(X).astype({0: "Int64", 1: "float32", 2: "uint8", 3: "double[pyarrow]"})
    np.testing.assert_array_equal(contents(as_dataset(frame, Y, None, 7))[0], X)
    frame.iloc[20, 0] = pd.NA
    with pytest.raises(sc.DataError, match="NaN"):
        contents(as_dataset(frame, Y, None, 7))


def test_some_columns_of_a_dask_frame_of_many_parquet_files(tmp_path):
    table = pd.DataFrame(X, columns=list("abcdefg")).assign(y=Y, weight=WEIGHTS)
    dd.from_pandas(table, npartitions=5).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    rows, labels, weights = contents(as_dataset(frame[list("abcd")], frame.y, frame.weight))
    np.testing.assert_array_equal(rows, X[:, :4])
    np.testing.assert_array_equal(labels, Y)
    np.testing.assert_array_equal(weights, WEIGHTS)


def test_dask_blocks_of_unknown_size_and_empty_ones():
    kept = np.arange(60) // 20 != 1
    rows = da.from_array(X, (10, 7))[da.from_array(kept, 10)]
    assert np.isnan(rows.shape[0])
    np.testing.assert_array_equal(contents(as_dataset(rows, Y[kept]))[0], X[kept])


def test_split_is_a_partition():
    numbers = np.arange(10_000.0)[:, None]
    train, test = as_dataset(numbers, np.arange(10_000) % 2, chunk_rows=777).split(0.2)
    together = np.concatenate([contents(train)[0], contents(test)[0]])
    np.testing.assert_array_equal(np.sort(together, axis=0), numbers)
    assert 1850 < test.n_rows < 2150


def test_what_many_dask_blocks_share_is_computed_once():
    calls = []

    def offset():
        calls.append(1)
        return np.ones(7)

    import dask

    shifted = da.from_array(X, chunks=(3, 7)) - da.from_delayed(dask.delayed(offset)(), (7,), float)
    np.testing.assert_array_equal(contents(as_dataset(shifted, Y))[0], X - 1)
    assert len(calls) == 1


def test_unsorted_and_repeated_indices_are_summed_in_a_copy():
    matrix = sp.csr_array((np.array([1.0, 2, 4]), np.array([2, 0, 2]), np.array([0, 3, 3])), (2, 3))
    np.testing.assert_array_equal(contents(as_dataset(matrix, [0, 1]))[0], [[2, 0, 5], [0, 0, 0]])
    np.testing.assert_array_equal(matrix.indices, [2, 0, 2])


@pytest.mark.parametrize("wrap", [np.asarray, sp.csr_array, da.from_array])
@pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_located(wrap, bad, word):
    rows = X.astype(float)
    rows[41, 5] = bad
    with pytest.raises(sc.DataError, match=f"{word} in row 41, column 5"):
        contents(as_dataset(wrap(rows), Y, chunk_rows=16))


@pytest.mark.parametrize("index", [7, -1])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_an_index_out_of_range_never_reaches_a_kernel(index, dtype):
    matrix = sp.csr_array(np.eye(7))
    matrix.indices = matrix.indices.astype(dtype)
    matrix.indices[4] = index
    with pytest.raises(sc.DataError, match="outside its 7 columns in row 4"):
        contents(as_dataset(matrix, Y[:7]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, Y[:-1]), "X has 60 rows and y has the shape"),
        ((X, Y, WEIGHTS[:5]), "sample_weight has the shape"),
        ((X, Y, np.where(np.arange(60) == 9, -1.0, 1)), "weight of row 9"),
        ((X, np.where(np.arange(60) == 9, np.nan, 1)), "nan in row 9"),
        ((X, WEIGHTS), "continuous"),
        ((X, [*Y[:-1], None]), "None in row 59"),
        ((X, X[:, :2] + 1), "indicator matrix"),
        ((X[0], Y), "2 dimensions"),
        ((pd.DataFrame({"job": Y}), Y), "Column 'job'"),
        (("train.zarr", Y), "open_dataset"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(sc.DataError, match=message):
        contents(as_dataset(*arguments))


def test_label_views():
    data = as_dataset(X, Y, chunk_rows=4)
    rows, labels, _ = contents(with_label_view(data, {"only": ["spam", "eggs"]}))
    np.testing.assert_array_equal(rows, X[Y != "ham"])
    np.testing.assert_array_equal(labels, Y[Y != "ham"])
    np.testing.assert_array_equal(
        contents(with_label_view(data, {"positive": "ham"}))[1], Y == "ham"
    )
    with pytest.raises(sc.DataError, match="no label 'toast'"):
        with_label_view(data, {"positive": "toast"})
    with pytest.raises(sc.DataError, match=r"'eggs'.*label_map="):
        with_classes(data, np.array(["ham", "spam"]))


def test_a_dask_block_of_an_undeclared_width_never_reaches_a_kernel():
    wider = da.from_array(X, chunks=(20, 7)).map_blocks(lambda block: np.tile(block, 2))
    with pytest.raises(sc.DataError, match=r"shape \(20, 14\).*declares \(20, 7\)"):
        sc.MultinomialNB().fit(wider, Y)
    with pytest.raises(sc.DataError, match="declares"):
        sc.evaluate_scores(np.arange(60) % 7, wider)


@pytest.mark.parametrize("labels_share_the_source", [False, True])
def test_blocks_are_not_held_for_a_mean_that_they_all_need(labels_share_the_source):
    values = np.random.default_rng(0).normal(size=(4000, 3))
    blocks, alive = [], []

    def read(block):
        blocks.append(weakref.ref(copy := block.copy()))
        alive.append(sum(ref() is not None for ref in blocks))
        return copy

    source = da.from_array(values, (100, 3)).map_blocks(read, meta=values[:0])
    y = (source if labels_share_the_source else values)[:, 0] > 0
    with sc.config(threads=1):
        model = sc.GaussianNB().fit(source - source.mean(axis=0), y)
    expected = values[values[:, 0] > 0].mean(axis=0) - values.mean(axis=0)
    np.testing.assert_allclose(model.theta_[1], expected)
    assert max(alive) <= 5
