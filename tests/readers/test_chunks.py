"""Chunks straight from a reader, with no store and no temporary file."""

import contextlib
import gzip
import os
import subprocess
import sys
import tempfile
import threading

import numpy as np
import pytest
from distributed import Client
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import stream_clf as sc
from stream_clf.api.like import columns_of
from stream_clf.chunk import to_matrix
from stream_clf.engine.stop import Stop
from stream_clf.readers import rawfile, registry, sources
from stream_clf.readers.base import Streaming
from stream_clf.readers.opening import open_files
from stream_clf.readers.options import ReadOptions
from tests.tables import encoded, mixed_frame


@contextlib.contextmanager
def open_reader(source, like=None, **options):
    columns = None if like is None else columns_of(like, None)
    with (
        sources.opened(source, ReadOptions(**options), None, spool=False) as (files, options),
        contextlib.ExitStack() as cleanup,
    ):
        if any(file.pipe for file in files):
            yield open_files(files, options, columns, True, Streaming(stop=Stop()), cleanup)
        else:
            yield registry.reader_for(source, files, options, True, columns)


def streamed(source, spools=False, **options):
    """The rows and labels of a source, which takes a temporary folder only if it `spools`."""
    with pytest.MonkeyPatch.context() as patch:
        if not spools:
            patch.delattr(tempfile, "mkdtemp")
        with open_reader(source, **options) as reader:
            pairs = list(reader.chunks())
    X = sparse.vstack([sparse.csr_array(to_matrix(chunk.rows)) for chunk, _ in pairs]).toarray()
    assert np.concatenate([chunk.ids for chunk, _ in pairs]).tolist() == list(range(len(X)))
    labels = [classes[chunk.targets] for chunk, classes in pairs if classes is not None]
    return X, np.concatenate(labels).tolist() if labels else None


@contextlib.contextmanager
def piped(content):
    """The path of a real pipe, which a thread fills."""
    out, into = os.pipe()

    def fill():
        with contextlib.suppress(BrokenPipeError), open(into, "wb") as stream:
            stream.write(content)

    (thread := threading.Thread(target=fill)).start()
    try:
        yield f"/dev/fd/{out}"
    finally:
        os.close(out)
        thread.join()


@pytest.fixture(scope="module")
def frame():
    return mixed_frame()


@pytest.fixture(scope="module")
def trained(frame):
    return encoded(frame, label="y", text=["note"])


@pytest.mark.parametrize("kind", ["frame", "csv", "parquet", "pipe", "gzip pipe"])
def test_a_table_gives_the_rows_of_its_store(frame, trained, tmp_path, kind):
    text = frame.to_csv(index=False).encode()
    (tmp_path / "csv").write_bytes(text)
    frame.to_parquet(tmp_path / "parquet")
    with piped(gzip.compress(text) if "gzip" in kind else text) as path:
        source = frame if kind == "frame" else path if "pipe" in kind else tmp_path / kind
        X, y = streamed(source, like=trained.data, chunk_rows=70)
    np.testing.assert_array_equal(X, trained.X)
    assert y == list(frame["y"])


def test_a_long_pipe_is_read_as_it_is_needed(write, monkeypatch):
    like = sc.open_dataset(write("x,y\n1,a\n2,b\n", "t.csv"), label="y")
    monkeypatch.setattr(rawfile, "KEPT_BYTES", 2**21)
    text = b"x,y\n" + (b"1" + b" " * 1000 + b",a\n") * 40_000
    with sc.config(threads=1), piped(text) as path, open_reader(path, like=like) as reader:
        chunks, source = reader.chunks(), reader.files[0].pipe
        first, _ = next(chunks)
        assert source.n_read < len(text)
        assert first.n_rows + sum(chunk.n_rows for chunk, _ in chunks) == 40_000
        assert len(source.head) < len(text) / 3


def test_sparse_and_dense_pipes_follow_the_recipe(tmp_path, small_blocks):
    X = np.random.default_rng(0).integers(0, 3, (200, 5)).astype(float)
    y = np.arange(200) % 3
    dump_svmlight_file(X, y, str(tmp_path / "a.svm"), zero_based=False)
    np.save(tmp_path / "a.npy", X)
    for name, labels in {"a.svm": y.tolist(), "a.npy": None}.items():
        like = sc.open_dataset(tmp_path / name, divide=4)
        with piped((tmp_path / name).read_bytes()) as path:
            found = streamed(path, spools=labels is None, like=like)
        assert (found[0].tolist(), found[1]) == ((X / 4).tolist(), labels)


def test_parquet_from_a_pipe_is_spooled(frame, trained):
    with piped(frame.to_parquet()) as path:
        np.testing.assert_array_equal(streamed(path, spools=True, like=trained.data)[0], trained.X)


@pytest.mark.slow
def test_on_a_cluster_the_client_reads_a_pipe(frame, trained, cluster):
    with Client(cluster):
        with piped(frame.to_csv(index=False).encode()) as path:
            np.testing.assert_array_equal(streamed(path, like=trained.data)[0], trained.X)
        with piped(b"1 1:2\n") as path:
            assert streamed(path, n_features=1, zero_based=False)[0].tolist() == [[2]]


def test_the_help_lists_the_formats_without_importing_numpy():
    code = (
        "import sys; from stream_clf.cli.app import run; run(['convert', '--help']); "
        "sys.exit('numpy' in sys.modules)"
    )
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "parquet, svmlight" in " ".join(shown.stdout.split())
