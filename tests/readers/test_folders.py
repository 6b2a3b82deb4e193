import gzip
import io
import pickle
import re
import shutil
import sqlite3
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
from distributed import Client

import stream_clf as sc
from stream_clf.api.reading import read
from stream_clf.readers import archives, sources
from stream_clf.readers.options import ReadOptions
from tests.reading import as_lists

A, B = "x,y\n1.5,0\n2.5,1\n", "x,y\n3.5,1\n"
ROWS = [[1.5], [2.5], [3.5]], [0, 1, 1]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def pack(name, files):
    files = {n: c.encode() if isinstance(c, str) else c for n, c in files.items()}
    if name.endswith(".zip"):
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            for member, content in files.items():
                archive.writestr(member, content)
        return name
    with tarfile.open(name, "w:" + name.partition(".tar")[2].lstrip(".")) as archive:
        for member, content in files.items():
            (info := tarfile.TarInfo(member)).size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return name


@pytest.mark.parametrize("source", ["d", "d/**", "d/**/*.csv", "d/*", "local://{}/d/**"])
def test_each_file_is_read_once(source, tmp_path):
    put({"d/1/a/a.csv": A, "d/2/b.csv": B, "d/_temporary/0/c.csv": B, "d/.git/c.csv": B})
    if "://" not in source:
        Path("d/latest").symlink_to("2")
        Path("d/2/up").symlink_to("..")
    assert as_lists(read(source.format(tmp_path), label="y").data) == ROWS
    assert read("d/_*/*/*.csv", label="y").data.n_rows == 1


def test_files_beside_the_data_are_skipped_and_named():
    beside = ["README", "LICENSE.txt", "a.csv.crc", "SHA256SUMS", "a.csv~", "a.csv.bak", "~$a.csv"]
    put({f"d/{name}": "9,9\n" for name in [*beside, "manifest.json", "thoughts.txt"]})
    put({"d/a.csv": A, "d/b.txt": B, "d/a.csv.gz": gzip.compress(A.encode())})
    put({"d/out.csv": "prediction,x,y\n1,9,9\n"})
    result = read("d", label="y")
    assert as_lists(result.data) == ROWS
    assert "Skipped what is no data" in result.notes[0] and "thoughts.txt" in result.warnings[0]
    assert as_lists(read(["d/README", "d/a.csv", "d/b.txt"], label="y").data) == ROWS


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark stream"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_a_table_with_a_log_is_refused_however_it_is_reached(log, name):
    put(files := {f"lake/t/{log}": "{}", "lake/t/k=1/a.csv": A, "lake/t/k=1/b.csv": B})
    both = ["lake/t/k=1/a.csv", "lake/t/k=1/b.csv"]
    for source in ("lake", "lake/t", "lake/t/k=1", "lake/**/*.csv", both, pack("t.zip", files)):
        with pytest.raises(sc.DataError, match=name):
            read(source, label="y")


@pytest.mark.parametrize("kind", ["csv", "parquet", "feather", "jsonl"])
def test_partition_folders_give_columns(kind):
    for site, text in {"a%20b": A, "c": B}.items():
        put({(path := f"d/site={site}/0.{kind}"): ""})
        frame = pd.read_csv(io.StringIO(text))
        if kind == "jsonl":
            frame.to_json(path, orient="records", lines=True)
        else:
            getattr(frame, f"to_{kind}")(path, **({"index": False} if kind == "csv" else {}))
    data = read("d", label="y").data
    assert data.schema.feature_names == ["x", "site=a b", "site=c"]
    assert as_lists(data)[0] == [[1.5, 1, 0], [2.5, 1, 0], [3.5, 0, 1]]
    assert as_lists(read("d/site=c", like=data).data)[0] == [[3.5, 0, 1]]
    assert as_lists(read("d", label="site").data)[1] == ["a b", "a b", "c"]


def test_partitions_of_a_format_without_names_get_a_warning():
    put({"d/k=1/a.svm": "1 1:1\n", "d/k=2/a.svm": "0 1:2\n"})
    assert "k=... give no column" in read("d").warnings[0]


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz", "a.tar.xz"])
def test_archives(name):
    members = {"./d/10.csv.gz": gzip.compress(B.encode()), "../2.csv": A, "README": "Hello"}
    pack(name, members | {"__MACOSX/._2.csv": "\0"})
    assert as_lists(read(name, label="y").data) == ROWS
    put({name: Path(name).read_bytes()[: 1024 if name == "a.tar" else -9]})
    with pytest.raises(sc.DataError, match="damaged or cut short"):
        read(name, label="y")


def test_a_worker_that_cannot_see_the_copy_unpacks_its_own():
    with sources.opened(pack("a.tar.gz", {"k=1/a.csv": A}), ReadOptions(), None) as ([file], _):
        assert Path(file.location.url).name == "0" and file.partitions == {"k": "1"}
        shutil.rmtree(Path(file.location.url).parent)
        assert pickle.loads(pickle.dumps(file)).head() == A.encode()


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_the_limits_of_archives(name, monkeypatch):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 2)
    monkeypatch.setattr(archives, "FREE_BYTES", 10**5)
    for members, cause in (
        (dict.fromkeys("abc", A), "more members than"),
        ({"a.csv": bytes(10**6)}, "200 times its size"),
        ({"b.zip": Path(pack("b.zip", {"a.csv": A})).read_bytes()}, "within an archive"),
        ({"README": A}, "no data files"),
    ):
        with pytest.raises(sc.DataError, match=cause):
            read(pack(name, members), label="y")


def _arff(frame, path):
    rows = frame.to_csv(header=False, index=False)
    put({path: f"% Hi\n@RELATION r\n@attribute x real\n@attribute y {{0,1}}\n@data\n{rows}"})


@pytest.mark.parametrize(
    ("save", "name"),
    [
        (_arff, "ARFF"),
        (lambda frame, path: frame.to_json(path, orient="records"), "JSON document"),
        (lambda frame, path: frame.to_json(path), "JSON document"),
        (pd.DataFrame.to_orc, "ORC"),
        (pd.DataFrame.to_pickle, "pickle"),
        (lambda frame, path: frame.to_stata(path, write_index=False), "Stata"),
        (lambda f, path: f.to_sql("my_table", sqlite3.connect(path), index=False), "SQLite"),
    ],
)
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_other_formats_are_refused_with_a_way_to_convert(save, name):
    save(pd.DataFrame({"x": [1.5, 2.5, 3.5], "y": ROWS[1]}), "data")
    with pytest.raises(sc.DataError, match=name) as refusal:
        read("data", label="y")
    code = re.search(r"in Python: (.*)\.$", str(refusal.value))[1]
    exec(code, {"pandas": pd, "scipy": scipy, "sqlite3": sqlite3, "path": "data"})
    assert as_lists(read("data.parquet", label="y").data) == ROWS


def test_what_only_looks_like_data_is_refused_by_name():
    sc.save(sc.MultinomialNB().fit(np.eye(2), [0, 1]), "model")
    put({"a.csv": "version https://git-lfs.github.com/spec/v1\n", "b.csv": "<!DOCTYPE html>"})
    pack("c.zip", {"[Content_Types].xml": "", "xl/workbook.xml": ""})
    for path, name in {
        "model": "model file",
        "a.csv": "LFS",
        "b.csv": "HTML",
        "c.zip": "Excel",
    }.items():
        with pytest.raises(sc.DataError, match=name):
            read(path)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["csv", "jsonl", "feather"])
def test_workers_read_archives_of_partitions(cluster, kind):
    members = {}
    for site, text in enumerate([A, B]):
        frame, file = pd.read_csv(io.StringIO(text)), io.BytesIO()
        frame.to_feather(file)
        lines = frame.to_json(orient="records", lines=True)
        members[f"site={site}/0.{kind}"] = {"csv": text, "jsonl": lines}.get(kind, file.getvalue())
    with Client(cluster):
        data = sc.convert(pack("a.tar.gz", members), "store", label="y", numeric="site")
    assert as_lists(data) == ([[1.5, 0], [2.5, 0], [3.5, 1]], ROWS[1])
