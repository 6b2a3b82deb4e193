"""Learning a recipe, and reading later tables by it."""

import json
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import stream_clf as sc
from stream_clf.api.reading import read
from stream_clf.data.schema import Columns
from stream_clf.readers.table.csv import blocks
from tests.tables import assert_same_rows, encoded, mixed_frame, written


@pytest.fixture(scope="module")
def frame():
    return mixed_frame()


@pytest.fixture(scope="module")
def trained(frame):
    return encoded(frame, label="y")


def test_features_equal_those_of_pandas(frame):
    result = encoded(frame, label="y", drop=["note"])
    income = frame["income"]
    expected = pd.concat(
        [
            frame["age"],
            income.fillna(math.fsum(income.dropna()) / income.count()),
            income.isna().rename("income_missing"),
            pd.get_dummies(frame[["job", "member"]].fillna("?").astype(str), prefix_sep="="),
        ],
        axis=1,
    )
    assert result.names == list(expected.columns)
    np.testing.assert_allclose(result.X, expected.to_numpy(float), rtol=1e-15)
    commonest = [f"{name}={frame[name].fillna('?').mode()[0]}" for name in ("job", "member")]
    assert [result.names[j] for j in result.data.schema.reference_columns] == commonest


@pytest.mark.parametrize("chunk_rows", [None, 37])
@pytest.mark.parametrize("kind", ["csv", "tsv", "parquet", "files", "pandas", "dask"])
def test_the_source_and_its_blocks_do_not_matter(kind, chunk_rows, frame, trained, tmp_path):
    source = tmp_path / f"table.{kind}"
    if kind == "parquet":
        frame.set_index(frame.index[::-1].to_numpy() ** 2).to_parquet(source, row_group_size=50)
    elif kind == "files":
        source.mkdir()
        frame[:100].to_csv(source / "1.csv", index=False)
        frame[100:].iloc[:, ::-1].to_csv(source / "2.csv.gz", index=False, sep=";")
    elif kind == "dask":
        source = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=4)
    elif kind == "pandas":
        source = frame.astype({"job": "category", "age": "Int64", "note": object})
    else:
        frame.to_csv(source, index=False, sep="\t" if kind == "tsv" else ",")
    result = encoded(source, label="y", chunk_rows=chunk_rows)
    assert json.loads(json.dumps(result.recipe)) == trained.recipe
    assert_same_rows(result, trained)
    if chunk_rows and kind in ("csv", "parquet", "pandas"):
        assert [chunk.n_rows for chunk in result.chunks] == [37] * 8 + [4]


def test_numbers_are_dense_and_exact(tmp_path):
    X = np.random.default_rng(0).normal(1e8, 1, (50, 3)) * [1e-300, 1, -1e290]
    pd.DataFrame(X, columns=list("abc")).to_csv(tmp_path / "x.csv", index=False)
    result = encoded(tmp_path / "x.csv", divide=2)
    assert not result.data.schema.sparse and result.y is None
    np.testing.assert_array_equal(result.X, X / 2)
    np.testing.assert_array_equal(encoded(tmp_path / "x.csv", like=result).X, X / 2)
    cancelling = pd.DataFrame({"a": [1e300, 3.0, -1e300, np.nan]})
    assert encoded(cancelling, chunk_rows=1).column("a")[-1] == 1


def test_rare_levels_are_pooled():
    frame = pd.DataFrame({"city": ["big"] * 100 + ["mid"] * 5 + [f"v{k}" for k in range(60)]})
    result = encoded(frame)
    assert result.names == ["city=big", "city=mid", "city=(other)"]
    assert result.X.sum(axis=0).tolist() == [100, 5, 60]
    assert len(encoded(frame, min_count=1).names) == 62
    capped = encoded(frame, max_levels=1)
    assert capped.X.sum(axis=0).tolist() == [100, 65] and "max_levels=" in capped.warnings
    later = encoded(pd.DataFrame({"city": ["new", "big"]}), like=result)
    assert later.X.tolist() == [[0, 0, 1], [1, 0, 0]]


def test_ids_and_slips_are_reported():
    frame = pd.DataFrame(
        {"n": range(3000), "code": [f"u{k}" for k in range(3000)], "sex": ["M", "F", "m"] * 1000}
    )
    result = encoded(frame)
    assert result.names == ["n", "sex=F", "sex=M", "sex=m"]
    assert "'n' looks like an id" in result.warnings
    assert "'code' looks like an id" in result.warnings
    assert "both 'M' and 'm'" in result.warnings


def test_a_level_has_one_spelling(tmp_path):
    frame = pd.DataFrame({"k": [1.0, 1e10, np.nan], "w": ["é", "e\u0301", " é "]})
    result = encoded(frame, categorical=["k"])
    assert result.names == ["k=1", "k=10000000000", "k=?", "w=é"]
    path = written(tmp_path, "k,w\n1.0,é\n10000000000,é\nNA,é\n")
    assert_same_rows(encoded(path, like=result), result)


def test_new_tables_match_by_name(frame, trained):
    new = frame[:4].drop(columns="y").assign(extra=1).iloc[:, ::-1].rename(columns=str.upper)
    result = encoded(new, like=trained)
    np.testing.assert_array_equal(result.X, trained.X[:4])
    assert result.y is None and result.recipe == trained.recipe and not result.warnings
    with pytest.raises(sc.DataError, match=r"column 'age' of the training data is missing"):
        encoded(frame.drop(columns="age"), like=trained)


def test_surprises_in_new_tables_are_counted(frame, trained):
    new = frame[:4].assign(job=["pilot", "clerk", "pilot", "vet"], age=[1, 2, None, 4])
    result = encoded(new, like=trained, chunk_rows=3)
    assert (
        "'job': 3 rows with a level that was unseen in training, such as 'pilot'" in result.warnings
    )
    assert "'age': 1 missing number" in result.warnings
    assert result.column("age") == [1, 2, pytest.approx(frame["age"].mean()), 4]
    assert result.column("job=clerk") == [0, 1, 0, 0]


def test_new_files_without_a_header_match_by_position(tmp_path):
    trained = encoded(written(tmp_path, "0,1.5,a\n1,2.5,b\n"), label=1)
    for text, options in [
        ("2.5,b\n", {}),
        ("1,2.5,b,\n", {"label": 1}),
        ("007,1,2.5,b\n", {"keep": 1}),
    ]:
        assert encoded(written(tmp_path, text), like=trained, **options).X.tolist() == [[2.5, 0, 1]]
    with pytest.raises(sc.DataError, match="has 5 columns, and the training data had 3"):
        encoded(written(tmp_path, "1,2,3,4,5\n"), like=trained)


def test_positions_are_never_shifted_on_a_guess(tmp_path):
    trained = encoded(written(tmp_path, "1,1,2,\n0,3,4,\n"), label=1)
    assert trained.X.tolist() == [[1, 2], [3, 4]]
    one_is_empty = written(tmp_path, "1,5,\n")  # no label, or no last number
    with pytest.raises(sc.DataError, match=r"more than one way.*label="):
        encoded(one_is_empty, like=trained)
    assert encoded(one_is_empty, like=trained, label=1).X.tolist() == [[5, 3]]
    with pytest.raises(sc.DataError, match="more than one way"):
        encoded(written(tmp_path, "1,5,6\n"), like=trained, keep=3)


def test_lines_of_text_are_not_split_at_their_commas(tmp_path):
    trained = encoded(written(tmp_path, "a\thi there\na\tbye\n", "t.tsv"), label=1, text=[2])
    result = encoded(written(tmp_path, "hi, there\n", "new.txt"), like=trained)
    assert result.X.tolist() == [[0, 1, 1]] and result.y is None


def test_data_like_arrays(tmp_path):
    path = written(tmp_path, "b,y,a\n1,0,2\n3,1,4\n")
    unnamed = sc.write_dataset(tmp_path / "x.zarr", np.eye(2), [0, 1])
    result = encoded(path, like=unnamed, label="y")
    assert result.X.tolist() == [[1, 2], [3, 4]] and result.y == [0, 1]
    assert Columns.of(result.data.schema) == Columns.of(unnamed.schema)
    named = sc.write_dataset(tmp_path / "n.zarr", pd.DataFrame(np.eye(2), columns=["a", "b"]))
    assert encoded(path, like=named).X.tolist() == [[2, 1], [4, 3]]
    with pytest.raises(sc.DataError, match=r"line 2, column 'a': the number is missing"):
        encoded(written(tmp_path, "a,b\n,1\n"), like=named)


def test_options_may_repeat_a_recipe_but_not_contradict_it(frame, trained, tmp_path):
    options = {"label": "y", "text": ["note"], "categorical": ["job"]}
    for _ in range(2):
        store = sc.convert(frame, tmp_path / "daily.zarr", append=True, **options)
    assert store.n_rows == 600 and store.schema.recipe.to_json() == trained.recipe
    for wrong in ({"drop": ["age"]}, {"text": ["job"]}, {"hash_bits": 8}, {"label": "age"}):
        with pytest.raises(sc.DataError, match="contradicts the recipe"):
            encoded(frame, like=trained, **wrong)


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["+1", "-1", "1.0"], [1, -1, 1]),
        (["1", "2", "other"], ["1", "2", "other"]),
        (["007", "010", "007"], ["007", "010", "007"]),
        ([True, False, True], [True, False, True]),
        ([1.0, 2.0, 1.0], [1, 2, 1]),
    ],
)
def test_labels_have_one_type_in_all_parts_and_later_files(cells, labels, tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3], "y": cells})
    trained = encoded(frame, label="y", chunk_rows=1)
    assert repr(trained.y) == repr(labels)
    frame[:2].to_csv(tmp_path / "later.csv", index=False)
    assert repr(encoded(tmp_path / "later.csv", like=trained).y) == repr(labels[:2])


def test_label_map(tmp_path):
    path = written(tmp_path, "x,y\n1,no\n2,yes\n")
    trained = encoded(path, label="y", label_map={"no": 0, "yes": 1})
    assert trained.y == encoded(path, like=trained).y == [0, 1]
    later = written(tmp_path, "x,y\n1,no\n2,yes.\n")
    with pytest.raises(sc.DataError, match=r"line 3.*'yes\.'.*label_map="):
        encoded(later, like=trained)
    assert encoded(later, like=trained, label_map={"yes.": "yes"}).y == [0, 1]
    assert encoded(later, like=trained, labelled=False).y is None
    assert encoded(written(tmp_path, "x,y\n1,\n2,\n"), like=trained).y is None


def test_inferred_roles_that_deserve_a_look_are_warned_of(trained):
    assert "'note' looks like free text" in trained.warnings
    digits = encoded(pd.DataFrame({"zip": ["7", "10"]}), hash_bits=4)
    assert digits.column("zip") == [7, 10]
    assert "'zip' is stored as text" in digits.warnings and "no effect" in digits.warnings


def test_columns_that_cannot_be_labels():
    with pytest.raises(sc.DataError, match=r"row 1, column 'y': the label has over 1,000"):
        encoded(pd.DataFrame({"x": [1], "y": ["word " * 500]}), label="y")
    with pytest.raises(sc.DataError, match="more than 100,000 distinct labels"):
        encoded(pd.DataFrame({"x": 1, "y": range(100_001)}), label="y")


def test_weights_and_kept_columns(tmp_path):
    path = written(tmp_path, "id,x,w,y\n007,1.50,2,a\n=1+1,2,0.5,b\n")
    result = encoded(path, label="y", weight="w", keep=["id", "x"], numeric=["x"])
    [chunk] = result.chunks
    assert result.X.tolist() == [[1.5], [2]] and chunk.weights.tolist() == [2, 0.5]
    assert {name: cells.tolist() for name, cells in chunk.extras.items()} == {
        "id": ["007", "=1+1"],
        "x": ["1.50", "2"],
    }
    [typed] = encoded(pd.DataFrame({"x": [3], "id": [2**60 + 1]}), like=result, keep="id").chunks
    assert typed.extras["id"].tolist() == [2**60 + 1] and typed.weights is None
    with pytest.raises(sc.DataError, match=r"line 2, column 'w': the weight is missing or neg"):
        encoded(written(tmp_path, "x,w\n1,-1\n"), like=result)


def test_hashing_keeps_numbers_and_counts(frame, trained):
    result = encoded(frame, label="y", hash_bits=12, chunk_rows=100)
    assert result.data.schema.hashed and result.data.n_features == 3 + 2**12
    np.testing.assert_array_equal(result.X[:, :3], trained.X[:, :3])
    buckets = result.X[:, 3:]
    assert sorted(map(tuple, buckets[:, buckets.any(axis=0)].T)) == sorted(
        map(tuple, trained.X[:, 3:].T)
    )
    assert_same_rows(encoded(frame, like=result), result)


def test_a_partitioned_parquet_folder_keeps_its_column(frame, tmp_path):
    frame.to_parquet(tmp_path / "day=1" / "table", partition_cols=["y"])
    result = encoded(tmp_path / "day=1" / "table", label="y")
    assert_same_rows(result, encoded(frame.sort_values("y", kind="stable"), label="y"))


def test_typed_input_that_cannot_be_read(frame, tmp_path):
    with pytest.raises(sc.DataError, match=r"'tags'.*list.*drop="):
        encoded(frame.assign(tags=[["a"]] * len(frame)), label="y")
    with pytest.raises(sc.DataError, match=r"row 3, column 'x': 'many' is not a number"):
        encoded(pd.DataFrame({"x": [1, 2.5, "many"]}))
    with pytest.raises(sc.DataError, match="has no rows"):
        encoded(frame[:0], label="y")
    with pytest.raises(sc.DataError, match=r"cut\.parquet is damaged"):
        encoded(written(tmp_path, frame.to_parquet()[:-20], "cut.parquet"), label="y")


@pytest.mark.parametrize("kind", ["csv", "csv.gz", "parquet", "dask"])
@pytest.mark.slow
def test_on_a_cluster(kind, cluster, frame, trained, monkeypatch, tmp_path):
    from distributed import Client

    source = tmp_path / f"table.{kind}"
    if kind == "parquet":
        frame.to_parquet(source)
    elif kind != "dask":
        frame.to_csv(source, index=False)
    # Rows read on the client would have to be sent.
    monkeypatch.setattr(blocks.Block, "__reduce__", None)
    with Client(cluster):
        if kind == "dask":
            source = pytest.importorskip("dask.dataframe").from_pandas(frame, 3).persist()
        sc.convert(source, tmp_path / "t.zarr", label="y", text=["note"], chunk_rows=64)
    result = encoded(tmp_path / "t.zarr")
    assert result.recipe == trained.recipe
    assert_same_rows(result, trained)


def test_files_of_one_table_may_differ_in_form(tmp_path):
    texts = ["x,y,\n1,a,\n", "", "Y;X\nb;2\n", "x,y\n"]
    files = [written(tmp_path, text, f"{n}.csv") for n, text in enumerate(texts)]
    result = encoded(files, label=2)
    assert result.X.tolist() == [[1], [2]] and result.y == ["a", "b"]
    assert "1.csv" in result.warnings


@pytest.mark.slow
def test_the_spans_that_workers_read_cover_the_file(frame, trained, cluster, monkeypatch, tmp_path):
    from distributed import Client

    text = frame.loc[[*frame.index] * 3].to_csv(index=False)
    expected = encoded(written(tmp_path, text), label="y", text=["note"])
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2000)
    with Client(cluster):
        sc.convert(written(tmp_path, text), tmp_path / "t.zarr", label="y", text=["note"])
        with pytest.raises(sc.DataError, match=f"line {text.count(chr(10)) + 1}, column 'age'"):
            sc.convert(
                written(tmp_path, f"{text}old,1,a,True,b,no\n"), tmp_path / "u", like=trained.data
            )
    found = encoded(tmp_path / "t.zarr")
    assert len(found.chunks) > 5
    assert_same_rows(found, expected)


def test_messages_about_a_hundred_columns_are_abridged(tmp_path):
    header = ",".join(f"c{n}" for n in range(100))
    for name, levels in {"old": "ab", "new": "zz"}.items():
        rows = [",".join(level * 100) for level in levels]
        (tmp_path / f"{name}.csv").write_text("\n".join([header, *rows]) + "\n")
    old = read(tmp_path / "old.csv", header=True, labelled=False)
    new = read(tmp_path / "new.csv", like=old.data, labelled=False)
    for messages in old.notes, new.warnings:
        assert len(messages) < 25 and "80 more columns" in messages[-1]


def test_min_count_leaves_out_rare_terms():
    notes = pd.DataFrame({"t": [f"good day word{i} page{i % 25}" for i in range(100)]})
    result = encoded(notes, text=["t"], min_count=5)
    assert (result.names, result.warnings) == (["day", "good"], "")
    assert result.X.tolist() == [[1, 1]] * 100
    assert len(encoded(notes, text=["t"], min_count=4).names) == 27
    # An earlier vocabulary stays as it was learnt.
    assert len(encoded(notes, like=encoded(notes, text=["t"]), min_count=5).names) == 127
    with pytest.raises(sc.DataError, match="no word that reaches min_count="):
        encoded(notes, text=["t"], min_count=101)


@pytest.mark.parametrize("option", ["min_count", "max_levels", "max_words", "ngrams"])
def test_an_option_without_effect_gets_a_warning(frame, option):
    def warned(columns, **more):
        result = encoded(frame[columns], **more, **{option: 2})
        return f"{option}= has no effect" in result.warnings

    assert warned(["age"])
    assert not warned(["job", "note"])
    assert warned(["job", "note"], hash_bits=8) == (option != "ngrams")


@pytest.mark.parametrize(
    "cut",
    [
        lambda frame: pd.cut(frame["age"], [20, 30, 60, 100]),
        lambda frame: pd.cut(frame["age"], [-np.inf, 30.5, np.inf], right=False),
        lambda frame: pd.qcut(frame["income"], 4),
        lambda frame: pd.cut(pd.to_datetime(frame["age"], unit="D"), 3),
    ],
)
def test_intervals_are_levels(frame, cut, tmp_path):
    import dask.dataframe as dd

    binned = pd.DataFrame({"bin": cut(frame), "y": frame["y"]})
    spelled = binned["bin"].cat.rename_categories(str).astype(object).fillna("?")
    expected = pd.get_dummies(spelled, prefix="bin", prefix_sep="=")
    for source in binned, dd.from_pandas(binned, 3):
        result = encoded(source, label="y")
        assert (result.names, result.warnings) == (list(expected.columns), "")
        np.testing.assert_array_equal(result.X, expected)
    whole = binned.dropna().astype({"bin": "interval"})
    whole.to_parquet(tmp_path / "a.parquet")
    from_file = encoded(tmp_path / "a.parquet", result)
    np.testing.assert_array_equal(from_file.X, expected.loc[whole.index])


def test_intervals_that_dask_has_yet_to_compute(frame):
    import dask.dataframe as dd

    lazy = dd.from_pandas(frame[["age"]], 3)["age"].map_partitions(pd.cut, [0, 50, 100]).to_frame()
    result = encoded(lazy)
    assert result.names == ["age=(0, 50]", "age=(50, 100]"]
    assert result.column("age=(50, 100]") == (frame["age"] > 50).tolist()


@pytest.mark.slow
def test_intervals_are_read_from_parquet_in_a_process_without_their_type(tmp_path):
    bins = pd.arrays.IntervalArray.from_tuples([(0.5, 2), None, (2, 4)], closed="left")
    pd.DataFrame({"bin": bins}).to_parquet(tmp_path / "a.parquet")
    program = "import stream_clf as sc; sc.convert('a.parquet', 'store')"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert encoded(tmp_path / "store").names == ["bin=?", "bin=[0.5, 2.0)", "bin=[2.0, 4.0)"]
