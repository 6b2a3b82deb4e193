import json

import pandas as pd
import pyarrow as pa
import pytest

import stream_clf as sc
from stream_clf.api.reading import read
from stream_clf.chunk import TIME
from stream_clf.cli.app import run
from stream_clf.readers.blocks import Block
from stream_clf.readers.table import json_lines, lines
from tests.reading import as_lists
from tests.tables import encoded, written


def as_json(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("kind", ["parquet", "feather"])
@pytest.mark.parametrize("name", ["row", None])
def test_a_saved_index_is_no_feature_unless_it_is_named(tmp_path, kind, name):
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5], "y": [0, 1, 1]}, pd.Index([7, 3, 4], name=name))
    getattr(frame, f"to_{kind}")(path := tmp_path / "data")
    result = read(path, label="y")
    assert as_lists(result.data) == ([[0.5], [1.5], [2.5]], [0, 1, 1])
    assert "saved index" in result.notes[0]
    named = read(path, label="y", numeric=[name or "__index_level_0__"]).data
    assert as_lists(read(path, like=named).data)[0] == [[0.5, 7], [1.5, 3], [2.5, 4]]


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_in_a_folder_of_hugging_face(tmp_path, write, new):
    table = pa.table({"x": [0.5, 1.5, 2.5], "y": ["a", "b", "a"]})
    write('{\n "a": 1}', "d/state.json"), write('{\n "a": 1}', "d/dataset_info.json")
    with new(path := tmp_path / "d/data-00000-of-00001.arrow", table.schema) as writer:
        writer.write_table(table, 2)
    assert as_lists(read(path.parent, label="y").data) == ([[0.5], [1.5], [2.5]], ["a", "b", "a"])
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(sc.DataError, match="damaged"):
        read(path, label="y")


@pytest.mark.parametrize("block_bytes", [30, 2**20])
def test_json_keys_may_come_late_and_change_type(write, monkeypatch, block_bytes):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    rows = [
        {"id": 2**64 + 1, "k": 1, "y": True},
        {"id": 2**53 + 1, "k": ':5 "[\\', "y": False, "box": {"kg": 2}},
        {"id": 0.5, "k": "2024-01-02", "y": True, "box": {"kg": 4.0}},
    ]
    path = write("\ufeff" + as_json(rows).replace("\n", "\r\n\r\n").strip(), "a.json")
    data = read(path, label="y", keep=["id"], categorical=["k"]).data
    assert data.schema.feature_names[:4] == ["k=1", "k=2024-01-02", 'k=:5 "[\\', "box.kg"]
    assert [row[3] for row in as_lists(data)[0]] == [3, 2, 4]
    assert as_lists(data)[1] == [True, False, True]
    ids = [str(n) for loader in data.loaders for n in loader.load().extras["id"]]
    assert ids == [str(row["id"]) for row in rows]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"x": ' + "[" * 10**5 + "]" * 10**5 + "}", "nested deeper"),
        ('{"x": "' + "a" * 10**6 + '"}', "longer than the limit"),
        ("null", "not a JSON object"),
        ('{"x": 1', "does not end"),
        ('{"x": 1} {"x": 2}', "several JSON values"),
        ('{"x": 1, "x": 2}', "cannot be read"),
        ("{x: 1}", "cannot be read"),
        ('{"a.b": 1, "a": {"b": 2}}', "several keys"),
        ('{"x": "\udce9"}', "not UTF-8"),
    ],
    ids=range(9),
)
def test_a_bad_json_line_is_named(write, monkeypatch, line, cause):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 300_000)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 100_000)
    good = as_json([{"x": 1, "y": 0}] * 2)
    with pytest.raises(sc.DataError, match=f"line 3: .*{cause}"):
        read(write(f"{good}{line}\n{good}".encode(errors="surrogateescape"), "a.jsonl"), label="y")


def test_lines_with_many_keys_are_parsed_a_few_at_a_time(write, monkeypatch):
    monkeypatch.setattr(json_lines, "_MOST_CELLS", 8)
    path = write(as_json({f"k{n}": n, "y": n % 2} for n in range(5)), "a.jsonl")
    assert {f"k{n}" for n in range(5)} <= set(read(path, label="y").data.schema.feature_names)


def test_fasttext_needs_no_options(write):
    data = read(write("__label__a red, red\n\nblue\xa0sky\t__label__b", "a.txt")).data
    assert data.schema.feature_names == ["blue", "red", "sky"]
    assert as_lists(data) == ([[0, 2, 0], [1, 0, 1]], ["a", "b"])
    new = read(write("sky, blue\nred\n", "new.txt"), like=data).data
    assert as_lists(new) == ([[1, 0, 1], [0, 1, 0]], None)


def test_several_fasttext_labels_are_a_list(write, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 16)
    data = read(write("__label__a red\n__label__b __label__a blue\n", "a.txt")).data
    assert as_lists(data)[1] == [("a",), ("a", "b")]


def test_json_that_is_no_table_is_refused(write):
    path = write(as_json({"x": [n] if n % 2 else n, "y": 0} for n in range(99)), "a.jsonl")
    with pytest.raises(sc.DataError, match="differ too much"):
        read(path, label="y")
    path = write(as_json({"x": n, "parts": [{"a": 1}], "y": n} for n in range(2)), "a.jsonl")
    with pytest.raises(sc.DataError, match="drop="):
        read(path, label="y")
    assert as_lists(read(path, label="y", drop=["parts"]).data) == ([[0], [1]], [0, 1])


@pytest.mark.parametrize("chunk_rows", [1, None])
def test_dense_spark_vectors_in_json_need_no_sparse_one_beside_them(write, chunk_rows):
    vectors = [
        {"type": 1, "values": [1.5, 0, 2]},
        {"type": 0, "size": 3, "indices": [1], "values": [4.0]},
        {"type": 0, "size": 3, "indices": [], "values": []},
    ]
    path = write(as_json({"v": v, "y": n} for n, v in enumerate(vectors)), "a.jsonl")
    data = read(path, label="y", chunk_rows=chunk_rows).data
    assert as_lists(data)[0] == [[1.5, 0, 2], [0, 4, 0], [0, 0, 0]]


@pytest.mark.parametrize("kind", ["frame", "parquet", "jsonl"])
def test_a_named_decimal_mark_holds_for_numbers_weights_and_times(tmp_path, write, kind):
    texts = ["1,250", "2,500"]
    source = frame = pd.DataFrame({"x": texts, "w": texts, "t": texts, "y": [0, 1]})
    if kind == "parquet":
        frame.to_parquet(source := tmp_path / "a.parquet")
    elif kind == "jsonl":
        source = write(as_json(frame.to_dict("records")), "a.jsonl")
    for mark, expected in (",", [1.25, 2.5]), (".", [1250, 2500]):
        chunk = read(source, label="y", weight="w", time="t", decimal=mark).data.loaders[0].load()
        assert chunk.rows[:, 0].tolist() == chunk.weights.tolist() == expected
        assert chunk.extras[TIME].tolist() == expected


def test_a_stream_takes_whole_numbers_before_a_bad_line_and_fractions_after_it(write, tmp_path):
    whole, halves = (as_json({"x": n + d, "y": n % 2} for n in range(4)) for d in (0, 0.5))
    path, model = write(f"{whole}{{oops\n{halves}", "a.jsonl"), str(tmp_path / "m")
    flags = ["--label", "y", "--model", "gaussian-nb", "--skip-bad-lines", "-o", model]
    assert not run(["learn", str(path), *flags])
    assert sc.load(model).theta_[:, 0].tolist() == pytest.approx([1.25, 2.25])


@pytest.mark.parametrize("step", [1, -1])
def test_a_file_of_booleans_beside_one_of_numbers_gets_a_warning(tmp_path, write, step):
    parts = [[{"x": n + 0.5, "y": n % 2} for n in range(9)], [{"x": True, "y": 0}]][::step]
    texts = [write(as_json(part), f"{n}.jsonl") for n, part in enumerate(parts)]
    typed = [tmp_path / "0.parquet", tmp_path / "1.parquet"]
    for part, path in zip(parts, typed, strict=True):
        pd.DataFrame(part).to_parquet(path)
    for files in (texts, typed):
        with pytest.warns(sc.DataWarning, match="'x' has booleans among its numbers"):
            data = sc.open_dataset(files, label="y")
        assert as_lists(data)[0] == [[row["x"]] for part in parts for row in part]
        assert not read(files, label="y", numeric=["x"]).warnings


def test_a_json_line_of_megabytes(tmp_path):
    texts = ["brief note", "long tale " * 200_000, "brief tale"]
    rows = (json.dumps({"body": text, "y": n % 2}) + "\n" for n, text in enumerate(texts))
    result = encoded(written(tmp_path, "".join(rows), "a.jsonl"), label="y", text=["body"])
    assert result.X.sum(axis=1).tolist() == [2, 400_000, 2]


def test_a_fasttext_label_may_hold_a_no_break_space(tmp_path):
    text = "__label__San\u00a0Jose warm sun\n__label__San\u00a0Juan warm sea\n"
    assert encoded(written(tmp_path, text, "a.txt")).y == ["San\u00a0Jose", "San\u00a0Juan"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.jsonl", "a.fasttext"])
def test_the_workers_of_a_cluster_read_lines_themselves(name, cluster, monkeypatch, tmp_path):
    from distributed import Client

    line = '{{"y": {}, "x": {}}}\n' if name == "a.jsonl" else "__label__{} w{}\n"
    text = "".join(line.format(n % 2, n % 7) for n in range(300_000))
    path, options = written(tmp_path, text, name), {"label": "y"} if name == "a.jsonl" else {}
    expected = encoded(path, **options)
    monkeypatch.setattr(Block, "__reduce__", None)  # the client could send no lines
    with Client(cluster):
        sc.convert(path, tmp_path / "t.zarr", **options)
    found = encoded(tmp_path / "t.zarr")
    assert found.y == expected.y and (found.X == expected.X).all()


def test_a_fasttext_line_of_no_break_spaces_is_no_class(tmp_path):
    lines = "__label__ham fine box\n__label__spam\u00a0late\u00a0box\n"
    with pytest.raises(sc.DataError, match=r"line 2: .*no-break spaces"):
        encoded(written(tmp_path, lines, "rows.txt"))
