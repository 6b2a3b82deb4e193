"""Bad input gets one line that names the cause, and nothing is written."""

import os
import socket
import sys
from pathlib import Path

import numpy as np
import pytest

from stream_clf.cli import resources


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1 1:1\n-1 1:nan\n", ["bad.svm", "line 2"]),
        ("1 1:1\n-1 1:1\n1 2:inf\n", ["bad.svm", "line 3"]),
        ("1 1:1\n-1 1;2\n", ["bad.svm", "line 2"]),
        ("1 1:1\n-1 1099511627776:2\n", ["bad.svm", "line 2"]),
        ("1 1:1\n1 2:1\n", ["bad.svm", "one class"]),
        ("", ["bad.svm"]),
    ],
)
def test_bad_data_leaves_the_old_model(sh, text, words):
    Path("bad.svm").write_text(text)
    Path("m.sclf").write_text("old")
    message = sh.refusal("fit bad.svm --model logistic -o m.sclf").lower()
    assert all(word in message for word in words)
    assert Path("m.sclf").read_text() == "old"
    assert sorted(os.listdir()) == ["bad.svm", "m.sclf"]


def test_a_table_without_a_label_names_the_flag(sh):
    Path("t.csv").write_text("a,b\n1,0\n2,1\n")
    assert "t.csv has no labels. Name the label column" in sh.refusal("fit t.csv -m lda -o m.sclf")


def test_wrong_widths_and_lengths(sh):
    for name, array in {
        "X": np.eye(4),
        "wide": np.eye(4, 5),
        "y": [0, 1, 0, 1],
        "y3": [0, 1, 0],
    }.items():
        np.save(name, array)
    assert "y3.npy" in sh.refusal("convert X.npy --labels-file y3.npy -o s.zarr")
    sh("fit X.npy --labels-file y.npy --model centroid -o m.sclf")
    assert "wide.npy" in sh.refusal("predict m.sclf wide.npy -o out.csv")
    assert not {"s.zarr", "out.csv"} & set(os.listdir())


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-o m -p C=1", "Choose it with --model"),
        ("-o m --model forest", "Choose from auto, centroid, knn"),
        ("-o m --model svm -p gamma=1", "Choose from C, class_weight"),
        ("-o m --model svm -p C=big", "C of LinearSVM must be"),
        ("-o m --model svm --sublinear-tf", "--tfidf"),
        ("-o m --model svm --holdout 20", "between 0 and 1"),
        ("-o m --model svm --memory lots", "'500MB'"),
        ("-o m --model svm --memory 500", "has no unit"),
        ("-o m --model svm --memory 1.5", "has no unit"),
        ("-o m --model lda --checkpoint c", "iterative and online"),
        ("-o m --model svm --checkpoint m", "also"),
        ("-o m --model svm --like absent", "no store or model"),
        ("-o . --model svm", "is a folder"),
        ("-o bad.svm/m --model svm", "Cannot write"),
        ("-o bad.svm --model svm", "also an input"),
    ],
)
def test_bad_settings_are_refused_before_the_data_is_read(sh, flags, words):
    Path("bad.svm").write_text("this would be refused too")
    assert words in sh.refusal(f"fit bad.svm {flags}")


def test_damage(sh, days):
    sh("convert both.csv --label late -o s.zarr")
    sh("fit s.zarr --model lda -o m.sclf")
    Path("cut.sclf").write_bytes(Path("m.sclf").read_bytes()[:-100])
    assert "cut.sclf is damaged" in sh.refusal("evaluate cut.sclf s.zarr")
    chunk = max(Path("s.zarr/parts").rglob("*"), key=lambda f: f.is_file() and f.stat().st_size)
    chunk.write_bytes(chunk.read_bytes()[::-1])
    assert "1 damaged file" in sh.refusal("info s.zarr --verify")
    assert "s.zarr" in sh.refusal("fit s.zarr --model lda -o m.sclf")


def test_convert_spares_other_folders(sh, days):
    os.mkdir("thesis")
    Path("thesis/draft").touch()
    assert "left alone" in sh.refusal("convert both.csv --label late -o thesis")
    assert "not a stream_clf store" in sh.refusal("info thesis")
    assert os.listdir("thesis") == ["draft"]


def test_what_cannot_resume_or_merge(sh, days):
    sh("fit monday.csv --label late --model logistic -o exact.sclf")
    sh("fit monday.csv --label late --model lda --standardize -o a.sclf")
    sh("fit tuesday.csv --label late --model lda --standardize -o b.sclf")
    sh("convert tuesday.csv --label late -o other.zarr")
    for line, words in {
        "fit tuesday.csv --resume exact.sclf": "LogisticRegression cannot be resumed",
        "fit tuesday.csv --resume a.sclf --model qda": "not qda",
        "fit tuesday.csv --resume a.sclf --quadratic": "frozen",
        "fit tuesday.csv --resume a.sclf --positive yes": "without --positive",
        "fit other.zarr --resume a.sclf": "--like",
        "merge exact.sclf exact.sclf": "LogisticRegression cannot merge",
        "merge a.sclf b.sclf": "a.sclf and b.sclf: These models cannot merge",
    }.items():
        assert words in sh.refusal(f"{line} -o new.sclf")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk(sh, days):
    assert "No space" in sh.refusal("fit both.csv --label late --model lda -o /dev/full")


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "fit X.npy --model lda -o",
        "cv X.npy --model lda -o",
        "compare X.npy --models lda -o",
        "learn X.npy -o",
        "evaluate m.sclf X.npy --report",
    ],
)
def test_no_output_replaces_the_file_of_labels(sh, line):
    np.save("X.npy", np.random.default_rng(0).normal(size=(60, 2)))
    np.save("y.npy", labels := np.arange(60) % 2)
    sh("fit X.npy --labels-file y.npy --model lda -o m.sclf")
    assert "also an input" in sh.refusal(f"{line} y.npy --labels-file y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), labels)


def test_learn_fails_if_it_skips_every_line(sh):
    Path("negative.csv").write_text("a,b,y\n-1,2,p\n-2,1,q\n")
    line = "learn negative.csv --label y --model multinomial-nb --skip-bad-lines -o m.sclf"
    assert "no model to save" in sh.refusal(line)
    assert not Path("m.sclf").exists()


def test_an_unreachable_scheduler(sh, days, monkeypatch):
    monkeypatch.setattr(resources, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        line = f"convert both.csv -o s.zarr --scheduler tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert "Cannot reach a Dask scheduler" in sh.refusal(line)
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "pip install distributed" in sh.refusal(line)


def test_storage_options_are_never_shown(sh):
    for option in ("hunter22", "secret={hunter22", "secret=hunter22"):
        assert "hunter22" not in sh.refusal(f"info hunter22.zarr --storage-option {option}")


@pytest.mark.parametrize("source", ["rows", "rows/*.csv"])
@pytest.mark.parametrize(
    "line",
    [
        "predict m.sclf {} -o rows/a.csv",
        "predict m.sclf {} -o rows/",
        "predict m.sclf {} -o m.sclf",
        "fit {} --label late -o rows/a.csv",
        "fit {} --label late --model svm -o n.sclf --checkpoint rows/a.csv",
        "cv {} --label late --model lda -o rows/a.csv",
        "compare {} --label late -o rows/a.csv",
        "learn {} --label late -o rows/a.csv",
        "evaluate m.sclf {} --report rows/a.csv",
        "drift m.sclf {} --report rows/a.csv",
    ],
)
def test_no_output_replaces_an_input_of_a_folder_or_a_glob(sh, days, source, line):
    Path("rows").mkdir()
    days.to_csv(file := Path("rows/a.csv"), index=False)
    before = file.read_bytes()
    sh("fit both.csv --label late --model lda -o m.sclf")
    assert "also an input" in sh.refusal(line.format(source))
    assert file.read_bytes() == before
