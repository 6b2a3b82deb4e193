import functools
import gc
import gzip
import os
import subprocess
import sys
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import numpy as np
import pytest
from dask.utils import key_split
from distributed import Client, get_task_stream
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from stream_clf.errors import DataWarning
from stream_clf.location import Location
from stream_clf.readers.options import ReadOptions
from stream_clf.readers.rawfile import RawFile
from stream_clf.readers.registry import format_of
from stream_clf.readers.sparse import lines
from tests.reading import as_lists

TEXT = "1 1:1 3:2\n0 2:4\n"
ROWS = [[1, 0, 2], [0, 4, 0]], [1, 0]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The folder of temporary files."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.txt", "# c\n1\n1\n-1 4:1\n", "svmlight"),
        ("a.data", "1\t3:1\t4:x\n", "svmlight"),
        ("a.t", "3,4 qid:1 1:1\n 2:1\n", "svmlight"),
        ("a.txt", "1 2 tag|f a\n| b\n", "vw"),
        ("a.txt", "1|a|b\n0|c|d\n", "csv"),
        ("a.txt", "12:30,1\n13:30,0\n", "csv"),
        ("a.txt", "1\t12:30\tx\n0\t13:30\ty\n", "tsv"),
        ("a", "ham\tsee you at 12:30\n", "tsv"),
        ("A.CSV.GZ", "1 1:1\n", "csv"),
        ("a.svm.1", "a,b\n", "csv"),
    ],
)
def test_the_format_is_told_by_extension_then_content(write, name, text, expected):
    file = RawFile(Location.of(write(text, name)), name)
    assert format_of([file], ReadOptions()) == expected
    assert format_of([file], ReadOptions(format="libsvm")) == "svmlight"


def test_globs_and_folders_go_in_natural_order(write, tmp_path):
    for n in (10, 2, 1):
        write(f"{n} 1:1\n", f"days/day{n}.svm")
    write("", "days/_SUCCESS")
    for source in (tmp_path / "days", tmp_path / "days/*.svm", f"local://{tmp_path}/days/*.svm"):
        assert as_lists(sc.open_dataset(source))[1] == [1, 2, 10]
    write("", "days/day0.svm")
    with pytest.warns(DataWarning, match=r"day0\.svm has no rows"):
        assert sc.open_dataset(tmp_path / "days").n_rows == 3


@pytest.mark.parametrize("protocol", ["memory", "local"])
def test_urls(tmp_path, small_blocks, protocol):
    with fsspec.open(url := f"{protocol}://{tmp_path}/a.svm", "w") as file:
        file.write(TEXT * 100)
    assert as_lists(sc.convert(url, f"memory://{tmp_path}/store")) == (ROWS[0] * 100, ROWS[1] * 100)


def test_a_web_server_without_ranges(write, tmp_path, small_blocks, scratch):
    write(TEXT * 100)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        data = sc.convert(f"{url}/data.svm?token=secret", tmp_path / "store")
        with pytest.raises(sc.DataError, match=r"no file at .*absent\.svm, or"):
            sc.open_dataset(f"{url}/absent.svm?token=secret")
        server.shutdown()
    assert as_lists(data) == (ROWS[0] * 100, ROWS[1] * 100)
    assert not list(scratch.iterdir())


def test_tables_keep_their_columns_through_a_shuffle(write, tmp_path):
    path = write("id,x,y\n" + "".join(f"row{n},{n},{n % 2}\n" for n in range(50)), "a.csv")
    sc.convert(path, tmp_path / "store", label="y", numeric=["x"], keep=["id"], shuffle=True)
    data = sc.open_dataset(tmp_path / "store", keep=["id"])
    ids = [n for loader in data.loaders for n in loader.load().extras["id"]]
    assert ids == [f"row{x:.0f}" for [x] in as_lists(data)[0]] != [f"row{n}" for n in range(50)]
    with pytest.raises(sc.DataError, match="keep="):
        sc.open_dataset(tmp_path / "store", keep=["x"])


def test_standard_input_leaves_nothing_and_needs_no_scikit_learn(scratch):
    script = (
        "import sys, stream_clf as sc; data = sc.open_dataset('-');"
        "print(data.shape, 'sklearn' in sys.modules)"
    )
    environment = {**os.environ, "TMPDIR": str(scratch)}
    piped = gzip.compress(TEXT.encode())
    output = subprocess.check_output([sys.executable, "-c", script], input=piped, env=environment)
    assert output.strip() == b"(2, 3) False"
    assert not list(scratch.iterdir())


def test_a_named_pipe_is_read_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[TEXT], daemon=True).start()
    assert as_lists(sc.open_dataset(pipe)) == ROWS


def test_the_temporary_store_goes_with_its_last_user(write, scratch):
    X, _ = sc.open_dataset(write(TEXT)).to_dask()
    gc.collect()
    assert X.compute().sum() == 7
    del X, _
    gc.collect()
    assert not list(scratch.iterdir())
    with pytest.raises(sc.DataError, match="line 3"):
        sc.open_dataset(write(TEXT + "bad"))
    assert not list(scratch.iterdir())


def test_like_takes_datasets_stores_models_and_pipelines(write, tmp_path):
    train = sc.convert(write("1 0:1 3:2\n0 2:4\n"), tmp_path / "train", divide=2)
    model = sc.MultinomialNB().fit(train)
    sc.save(model, tmp_path / "model.sclf")
    pipeline = make_pipeline("passthrough", model)
    for like in (train, tmp_path / "train", model, tmp_path / "model.sclf", pipeline):
        test = sc.open_dataset(write("1:4\n"), like=like)
        assert as_lists(test) == ([[0, 2, 0, 0]], None)
        assert test.schema.recipe == train.schema.recipe
    with pytest.raises(TypeError, match="not fitted"):
        sc.open_dataset(write(TEXT), like=sc.MultinomialNB())


def test_another_recipe_is_refused(write, tmp_path):
    train = sc.convert(write(TEXT), tmp_path / "train")
    sc.convert(write("1 0:1 2:1\n"), tmp_path / "other")
    for refused in (
        lambda: sc.open_dataset(tmp_path / "other", like=train),
        lambda: sc.open_dataset([tmp_path / "train", tmp_path / "other"]),
        lambda: sc.convert(tmp_path / "other", tmp_path / "train", append=True),
    ):
        with pytest.raises(sc.DataError, match=r"other was made with another recipe.*like="):
            refused()
    np.save(tmp_path / "X.npy", np.eye(3))
    with pytest.raises(sc.DataError, match="read as npy, but the earlier data came from index"):
        sc.open_dataset(tmp_path / "X.npy", like=train)


def test_append_reuses_the_recipe_and_a_failure_changes_nothing(write, tmp_path):
    store = tmp_path / "store"
    sc.convert(write(TEXT), store, append=True)
    expected = [*ROWS[0], [5, 0, 0]], [1, 0, -7]
    assert as_lists(sc.convert(write("-7 |f 1:5\n", "more.vw"), store, append=True)) == expected
    for append in (False, True):
        with pytest.raises(sc.DataError, match="line 3"):
            sc.convert(write(TEXT + "1 1:nan\n"), store, append=append)
        assert as_lists(sc.open_dataset(store)) == expected
    with pytest.raises(sc.DataError, match="is not a stream_clf store"):
        sc.convert(write(TEXT), tmp_path)
    assert (tmp_path / "data.svm").exists()


def test_stores_are_read_together(write, tmp_path):
    sc.convert(write(TEXT), tmp_path / "a.zarr")
    sc.convert(write("-1 3:0.1\n"), tmp_path / "b.zarr")
    assert as_lists(sc.open_dataset(tmp_path / "*.zarr")) == ([*ROWS[0], [0, 0, 0.1]], [1, 0, -1])


@pytest.mark.parametrize(
    ("text", "label_map", "expected"),
    [
        (TEXT, {"0": "-1"}, [1, -1]),
        (TEXT, {"+1": 0}, [0, 0]),
        (TEXT, {1: "spam"}, ["spam", "0"]),
        ("1,2 1:1\n2,3 1:1\n", {1: 2}, [(2,), (2, 3)]),
    ],
)
def test_label_map_on_files_and_stores(write, tmp_path, text, label_map, expected):
    sc.convert(write(text), tmp_path / "store")
    for source in (write(text), tmp_path / "store"):
        assert as_lists(sc.open_dataset(source, label_map=label_map))[1] == expected
        copy = sc.convert(source, tmp_path / "copy", label_map=label_map)
        assert as_lists(copy)[1] == expected


@pytest.mark.parametrize(
    ("sources", "options", "error", "cause"),
    [
        ("data.svm", {"label": "y"}, sc.DataError, "label= does not apply .* svmlight"),
        ("data.svm", {"hash_bits": 4}, sc.DataError, "hash_bits= does not apply"),
        ("data.svm", {"divide": 0}, ValueError, "divide must be a positive number"),
        ("data.svm", {"chunk_rows": 0}, ValueError, "chunk_rows must be an integer"),
        ("data.svm", {"format": "xls"}, ValueError, "format must be one of csv, tsv"),
        ("data.svm", {"encoding": "?"}, ValueError, "encoding must be"),
        ("data.svm", {"lable": 1}, TypeError, "lable"),
        ("data.svm", {"like": "absent"}, sc.DataError, "no store or model at"),
        ("store", {"divide": 2}, sc.DataError, "divide= .* already parsed"),
        ("store data.svm", {}, sc.DataError, "cannot be read together with a store"),
        ("data.svm a.vw", {}, sc.DataError, "different formats"),
        ("absent*.svm", {}, sc.DataError, "no file at"),
        ("blank", {}, sc.DataError, "blank is empty"),
        ("a.npz", {}, sc.DataError, "zip archive"),
    ],
)
def test_refusals(write, tmp_path, sources, options, error, cause):
    sc.convert(write(TEXT), tmp_path / "store")
    write("1 | 1", "a.vw"), write(" \n", "blank"), np.savez(tmp_path / "a.npz", np.eye(2))
    with pytest.raises(error, match=cause):
        sc.open_dataset([tmp_path / name for name in sources.split()], **options)


@pytest.mark.slow
def test_a_cluster_gives_the_same_store_and_reads_for_itself(write, tmp_path, cluster, monkeypatch):
    text = "".join(f"{n % 3} {1 + n % 7}:{n}.5\n" for n in range(300))
    files = [write(text), write(gzip.compress(f"{text}1 0:1\n".encode()), "b.svm.gz")]
    np.save(tmp_path / "X.npy", X := np.arange(40.0).reshape(20, 2))
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1000)
    expected = as_lists(sc.convert(files, tmp_path / "local", shuffle=True))
    monkeypatch.delattr(lines, "read_block")  # in the client only
    with Client(cluster), get_task_stream() as tasks:
        assert as_lists(sc.convert(files, tmp_path / "store", shuffle=True)) == expected
        assert as_lists(sc.open_dataset(tmp_path / "X.npy", chunk_rows=6))[0] == X.tolist()
        with pytest.raises(sc.DataError, match=r"bad\.svm, line 301"):
            sc.convert(write(f"{text}x\n{text * 5}", "bad.svm"), tmp_path / "bad")
    assert {"parse", "shuffle", "read"} <= {key_split(task["key"]) for task in tasks.data}
    assert not (tmp_path / "bad").exists()


def test_a_label_map_keeps_the_codes_of_a_store_apart(tmp_path):
    sc.write_dataset(tmp_path / "store", np.eye(3), ["007", "7", "a"])
    data = sc.open_dataset(tmp_path / "store", label_map={"a": "010"})
    assert as_lists(data)[1] == ["007", "7", "010"]
