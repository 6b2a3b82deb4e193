"""What only a real process shows: imports, exit statuses, pipes and signals."""

import functools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stream_clf as sc
from stream_clf.synthetic.text import write_svmlight

ROWS = b"1 1:1\n-1 2:1\n"


def start(line, *python_flags):
    command = [sys.executable, *python_flags, "-m", "stream_clf", *line.split()]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's & ignores it
    return subprocess.Popen(command, preexec_fn=heed, **pipes)


def imports_of(line, given=None):
    with start(line, "-X", "importtime") as process:
        err = process.communicate(given)[1].decode()
    assert process.returncode == 0, err
    return {line.rpartition("|")[2].strip() for line in err.splitlines()}


def test_a_fit_from_a_store_does_not_import_pandas(sh):
    """Arrow would, for any Python value that it converts. That takes 0.2 s and 60 MB."""
    sc.write_dataset("rows.zarr", [[0], [1]], [0, 1])
    assert "pandas" not in imports_of("fit rows.zarr -m multinomial-nb -o model")


def test_help_imports_nothing_heavy():
    found = imports_of("fit --help")
    assert "typer" in found
    assert not found & {"numpy", "rich", "dask", "fsspec"}


@pytest.mark.slow
def test_stores_need_no_scikit_learn(sh, scratch):
    assert "sklearn" not in imports_of("convert - -o s.zarr", ROWS)
    assert "sklearn" not in imports_of("info s.zarr --verify")
    assert sc.open_dataset("s.zarr").shape == (2, 2)
    assert "sklearn" not in imports_of("fit s.zarr --model logistic -o m.sclf")
    assert "sklearn" not in imports_of("convert - -o t.zarr --like m.sclf", ROWS)
    assert not os.listdir(scratch)


@pytest.mark.slow
def test_models_need_no_scikit_learn(days):
    lines = [
        "fit monday.csv --label late --model lda --standardize --calibrate --holdout 0.2 -o c.sclf",
        "fit monday.csv --label late --model lda -o a.sclf",
        "fit tuesday.csv --like a.sclf -o b.sclf",
        "merge a.sclf b.sclf -o m.sclf",
        "predict c.sclf both.csv --proba -o p.csv",
        "evaluate m.sclf both.csv",
        "cv both.csv --label late --model logistic --grid C=1,10 -o best.sclf",
        "compare both.csv --label late --models lda,gaussian-nb,logistic,svm,knn --standardize",
    ]
    program = f"""
import sys
from stream_clf.cli.app import run
for line in {lines!r}:
    assert run(line.split()) == 0, line
    assert "sklearn" not in sys.modules, line
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert ended.returncode == 0, ended.stderr.decode()


@pytest.mark.slow
def test_a_fit_without_a_table_needs_neither_arrow_nor_dask(sh):
    Path("rows.svm").write_text("1 1:1 2:1\n-1 1:2 3:1\n1 2:3\n-1 3:2\n")
    program = """
import sys
from stream_clf.cli.app import run
assert run("fit rows.svm --model multinomial-nb --memory 1GB -o a.sclf".split()) == 0
assert not {"pyarrow", "dask"} & set(sys.modules)
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert ended.returncode == 0, ended.stderr.decode()


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [("--version", 0, sc.__version__), ("fit a", 2, "--output"), ("merge a -o .", 1, "folder")],
)
def test_exit_statuses(sh, line, status, words):
    with start(line) as process:
        said = b"".join(process.communicate()).decode()
    assert process.returncode == status
    assert words in said
    assert "Traceback" not in said


@pytest.mark.slow
def test_a_closed_pipe_is_quiet(sh):
    sc.write_dataset("s.zarr", np.arange(200_000.0)[:, None], np.arange(200_000) % 2)
    sh("fit s.zarr --model centroid -o m.sclf")
    with start("predict m.sclf s.zarr") as process:
        assert process.stdout.readline() == b"prediction\n"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_signal_leaves_no_files(sh, scratch, number):
    write_svmlight(sc.synthetic.rcv1_shaped(2000), "a.svm")
    with start("fit a.svm --model pegasos -p max_iter=1e9 -p tol=none -o m.sclf") as process:
        try:
            assert b"Indices" in process.stderr.readline()
            assert os.listdir(scratch)
            time.sleep(0.2)
            process.send_signal(number)
            process.send_signal(number)
            assert process.communicate(timeout=60) == (b"", b"")
        finally:
            process.kill()
    assert process.returncode == 128 + number
    assert (os.listdir(), os.listdir(scratch)) == (["a.svm"], [])


@pytest.mark.slow
def test_short_rows_of_many_classes_are_predicted_within_the_budget(sh):
    X = pd.DataFrame(np.random.default_rng(0).integers(0, 99, (60_000, 2)), columns=["a", "b"])
    sc.save(model := sc.GaussianNB().fit(X[:3000], np.arange(3000) % 300), "m.sclf")
    X.assign(id=X.index).to_csv("rows.csv", index=False)
    line = "predict m.sclf rows.csv --proba --keep id --memory 130MB --threads 1 -o out.parquet"
    program = f"""
import pyarrow
from stream_clf.cli.app import run
assert run({line.split()!r}) == 0
print(pyarrow.default_memory_pool().max_memory())
"""
    peak = int(subprocess.check_output([sys.executable, "-c", program]))
    assert peak < 100e6  # all the probabilities take 144 MB
    found = pd.read_parquet("out.parquet", columns=["proba_7", "id"])
    assert found["id"].astype(int).tolist() == list(range(60_000))
    np.testing.assert_allclose(found["proba_7"][::50], model.predict_proba(X[::50])[:, 7])
