"""Cells that hold lists, of numbers or of labels, and rows without a label."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import MultiLabelBinarizer

import stream_clf as sc
from stream_clf.api.reading import read
from tests.tables import encoded, written

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 4)).astype(np.float32) * (RANDOM.random((60, 4)) < 0.7)
Y = (X[:, 0] > 0).astype(int)
TAGS = [["red"], ["blue", "red"], [], ["green", "blue"], ["red", "blue"], ["green"]]


def spark(rows, size=None):
    """Every other row is sparse, unless a size is given: then all are."""
    dense = [{"type": 1, "size": None, "indices": None, "values": row.tolist()} for row in rows]
    return [
        {"type": 0, "size": size or len(row), "indices": row.nonzero()[0], "values": row[row != 0]}
        if n % 2 or size
        else dense[n]
        for n, row in enumerate(rows)
    ]


@pytest.mark.parametrize(
    "cells",
    [
        pa.array(list(X)),
        pa.array(list(X), pa.large_list(pa.float64())),
        pa.array(list(X), pa.list_(pa.float32(), 4)),
        pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(-1, 2, 2)),
        pa.array(spark(X)),
    ],
    ids=["list", "large", "fixed", "tensor", "spark"],
)
def test_vectors_are_their_numbers(cells, tmp_path):
    table = pa.table({"kind": np.array(["a", "b"])[Y], "v": cells, "n": Y * 2.0, "y": Y})
    pq.write_table(table, path := tmp_path / "t.parquet", row_group_size=25)
    for source in path, table:
        result = encoded(source, label="y", chunk_rows=7)
        assert result.names == ["kind=a", "kind=b", "v[0]", "v[1]", "v[2]", "v[3]", "n"]
        assert_array_equal(result.X, np.column_stack([1 - Y, Y, X, 2 * Y]))


def test_wide_sparse_vectors_stay_sparse():
    result = encoded(pa.table({"v": spark(X, 2**30), "y": Y}), label="y")
    assert result.data.schema.sparse and result.matrix.shape == (60, 2**30)
    assert_array_equal(result.matrix.data, X[X != 0])
    assert_array_equal(result.matrix.indices, X.nonzero()[1])


@pytest.mark.parametrize(
    "model", [sc.LogisticRegression, sc.AdditiveClassifier, sc.DynamicLogisticRegression]
)
def test_a_model_of_vectors_is_that_of_the_array(model, tmp_path):
    frame = pd.DataFrame({"v": list(X)})
    sc.save(model().fit(frame, Y), tmp_path / "m.sclf")
    rows = X.astype(float)
    if model is sc.LogisticRegression:  # whose penalty acts on a vector of unit mean variance
        rows /= np.sqrt(rows.var(axis=0).mean())
    fitted, expected = sc.load(tmp_path / "m.sclf"), model().fit(rows, Y)
    assert_allclose(fitted.predict_proba(frame), expected.predict_proba(rows), atol=1e-6)
    assert fitted.predict_one({"v": X[0].tolist()}) == expected.predict(rows[:1])[0]
    with pytest.raises(sc.DataError, match="vector column 'v' cannot be exported"):
        sc.export(fitted, tmp_path / "m.sql", table="t")


def test_a_stream_learns_from_vectors():
    frame = pd.DataFrame({"v": list(X), "k": "a", "y": Y})
    sc.learn(model := sc.DynamicLogisticRegression(), frame, label="y")
    assert (model.predict(frame) == Y).mean() > 0.8


@pytest.mark.parametrize(
    ("first", "second", "fault"),
    [
        ([1, 2], [1, 2, 3], "has 3 numbers, and must have 2"),
        ([1, 2], None, "has 0 numbers"),
        ([1, 2], [1, None], "missing or infinite"),
        (spark(X)[0], {"size": 4, "indices": [2, 1], "values": [1.0, 1.0]}, "must rise"),
        (spark(X)[0], {"size": 4, "indices": [4], "values": [1.0]}, "at most 3"),
        (spark(X)[0], {"size": 4, "indices": [1], "values": [1.0, 1.0]}, "is lacking"),
    ],
)
def test_a_bad_vector_is_located(first, second, fault):
    with pytest.raises(sc.DataError, match=f"row 2, column 'v': .*{fault}"):
        read(pa.table({"v": [first, second]}))


def indicator(source, **options):
    data = read(source, **options).data
    targets = [loader.load(()).targets for loader in data.loaders]
    assert data.schema.multilabel and data.classes.tolist() == ["blue", "green", "red"]
    return np.vstack(targets)


@pytest.mark.parametrize(
    ("spell", "options"),
    [
        ("|".join, {"multilabel": True}),
        ("; ".join, {"multilabel": True}),
        (",".join, {"multilabel": True}),
        (str, {"multilabel": True}),
        (lambda tags: str(np.array(tags)), {"multilabel": True}),
        (lambda tags: f"{{{','.join(tags)}}}", {"multilabel": True}),
        (json.dumps, {"multilabel": True}),
        (
            lambda tags: f"c({json.dumps(tags)[1:-1]})" if tags else "character(0)",
            {"multilabel": True},
        ),
        (lambda tags: str(set(tags)), {"multilabel": True}),
        (" ".join, {"label_separator": " "}),
    ],
)
def test_lists_of_labels_in_text(spell, options, tmp_path):
    frame = pd.DataFrame({"x": range(6), "tags": map(spell, TAGS)})
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    found = indicator(path, label="tags", chunk_rows=2, **options)
    assert_array_equal(found, MultiLabelBinarizer().fit_transform(TAGS))


def test_typed_lists_of_labels_are_fitted_and_judged(tmp_path):
    table = pa.table({"x": [float(len(tags)) for tags in TAGS], "tags": TAGS})
    pq.write_table(table, path := tmp_path / "t.parquet")
    expected = MultiLabelBinarizer().fit_transform(TAGS)
    assert_array_equal(indicator(path, label="tags"), expected)
    model = sc.LogisticRegression().fit(sc.open_dataset(path, label="tags"))
    assert_array_equal(indicator(table, like=model), expected)
    assert sc.evaluate(model, table).accuracy == (model.predict(table) == expected).all(1).mean()
    with pytest.raises(sc.DataError, match="a stream has one"):
        sc.learn(sc.DynamicLogisticRegression(), table, label="tags")


def test_doubtful_lists_get_a_message():
    frame = pd.DataFrame({"x": range(6), "tags": [*map("|".join, TAGS[:2] + TAGS[3:]), "blue"]})
    with pytest.raises(sc.DataError, match=r"lists of labels.*multilabel=True"):
        encoded(frame, label="tags")
    spaced = frame.assign(tags=["cold", "glass", "cold glass"] * 2)
    with pytest.raises(sc.DataError, match="label_separator=' '"):
        encoded(spaced, label="tags")
    assert len(read(spaced, label="tags", label_separator=" ").data.classes) == 2
    assert not encoded(
        frame.assign(tags=["good", "very good", "very bad"] * 2), label="tags"
    ).warnings
    assert not encoded(frame, label="tags", multilabel=False).warnings
    assert not encoded(frame.assign(tags=["yes, soon", "no"] * 3), label="tags").warnings
    with pytest.raises(sc.DataError, match=r"row 1.*label_separator"):
        read(frame.assign(tags="a, b|c"), label="tags", multilabel=True)
    with pytest.raises(sc.DataError, match=r"row 1.*a 0 or a 1 for each class"):
        read(pa.table({"x": [1, 2], "y": [[0, 0, 1], [0, 1, 0]]}), label="y")


@pytest.mark.parametrize(
    ("cell", "classes"),
    [
        (json.dumps(["日本", 'a "b"']), ['a "b"', "日本"]),
        ("[ 1 10]", [1, 10]),
        (str(["it's"]), ["it's"]),
    ],
)
def test_lists_are_read_as_their_writer_meant(cell, classes):
    frame = pd.DataFrame({"x": [1, 2], "y": cell})
    assert read(frame, label="y", multilabel=True).data.classes.tolist() == classes


def test_a_label_with_a_comma_stays_whole_from_file_to_predictions(tmp_path):
    frame = pd.DataFrame(
        {"x": [1, 5, 9] * 9, "y": ["Food, Drink", "Art|Bars", 'Art|"Food", Drink'] * 9}
    )
    with pytest.raises(sc.DataError, match=r"row 1.*label_separator"):
        read(frame[:2], label="y", multilabel=True)
    data = sc.open_dataset(frame, label="y", label_separator="|", categorical=["x"])
    sc.write_predictions(sc.LogisticRegression().fit(data), data, path := tmp_path / "p.csv")
    cells = pd.read_csv(path).prediction[:3].tolist()
    assert cells[:2] == ['["Food, Drink"]', "Art,Bars"]
    assert json.loads(cells[2]) == ['"Food", Drink', "Art"]


def test_lists_of_one_label_can_be_plain_labels():
    table = pa.table({"x": [1, 2, 3], "y": [[7], None, [5]]})
    assert encoded(table, label="y", multilabel=False, skip_unlabelled=True).y == [7, 5]


def test_rows_without_a_label_are_left_out_of_the_recipe_too(tmp_path):
    path = written(tmp_path, "x,k,y\n9,new,\n1,a,no\n,b,yes\n99,new,NA\n3,a,no\n")
    with pytest.raises(sc.DataError, match=r"line 2.*skip_unlabelled"):
        read(path, label="y")
    result = encoded(path, label="y", skip_unlabelled=True, chunk_rows=1)
    assert result.names == ["x", "x_missing", "k=a", "k=b"] and result.column("x") == [1, 2, 3]
    assert result.y == ["no", "yes", "no"] and "left out 2 rows" in result.warnings
    assert encoded(path, like=result, skip_unlabelled=True).y == result.y
    assert len(encoded(path, like=result, labelled=False, skip_unlabelled=True).X) == 5


@pytest.mark.parametrize(("name", "bar"), [("t.svm", ""), ("t.vw", "| ")])
def test_sparse_rows_without_a_label_are_left_out(name, bar, tmp_path):
    path = written(tmp_path, f"{bar}1:9\n1 {bar}1:1\n{bar}2:9\n-1 {bar}2:3\n", name)
    data = read(path, skip_unlabelled=True)
    X, y = data.data.to_dask()
    assert X.compute().toarray().tolist() == [[1, 0], [0, 3]] and y.compute().tolist() == [1, -1]
    assert data.warnings == ["Left out 2 rows without a label."]


@pytest.mark.parametrize("cell", ["[x]|[y]", "(x), (y)", "<x>;<y>"])
def test_labels_in_brackets_of_their_own_need_the_separator(cell):
    frame = pd.DataFrame({"x": [0.5, 1.5], "tags": [cell, cell[:3]]})
    with pytest.raises(sc.DataError, match="may enclose lists, or be part of labels"):
        sc.open_dataset(frame, label="tags", multilabel=True)
    data = sc.open_dataset(frame, label="tags", multilabel=True, label_separator=cell[3])
    assert data.classes.tolist() == [cell[:3], cell[-3:]]
