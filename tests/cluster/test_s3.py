"""Stores and files on a real S3 server."""

import contextlib
import functools
import gzip
import select
import socket
import socketserver
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import s3fs

import stream_clf as sc
from stream_clf.data.arrays import as_dataset
from stream_clf.location import Location
from tests.cluster.processes import command, contents, on, rows, write_svmlight

pytestmark = pytest.mark.slow

X, y = rows(600)


@pytest.fixture
def files(s3):
    """The server, on which no file may hold a credential when the test is over."""
    files = s3fs.S3FileSystem(**s3, use_listings_cache=False)
    yield files
    for name in files.find("bucket"):
        content = files.cat_file(name)
        assert s3["key"].encode() not in content and s3["secret"].encode() not in content, name
        files.rm_file(name)


def test_a_store_is_written_appended_to_replaced_and_verified(s3, files):
    write = functools.partial(sc.write_dataset, "s3://bucket/a.zarr", storage_options=s3)
    write(X[:400], y[:400], chunk_rows=200)
    data = write(X[400:], y[400:], append=True, compress=True)
    np.testing.assert_array_equal(contents(data), np.column_stack([X, y]))
    data = write(X[:10], y[:10])
    assert data.n_rows == 10
    [chunk] = files.glob("bucket/a.zarr/parts/*/X/c.0.0")
    files.pipe_file(chunk, bytes(640))
    with pytest.raises(sc.DataError, match="does not match its checksum"):
        sc.GaussianNB().fit(data)
    files.rm(chunk)
    with pytest.raises(sc.DataError, match="is missing"):
        sc.GaussianNB().fit(data)
    for name in files.find("bucket/a.zarr"):  # which leaves this server's folders behind
        files.rm_file(name)
    assert write(X[:20], y[:20], append=True).n_rows == 20


def test_from_raw_files_to_predictions_on_a_cluster(s3, files, client, tmp_path):
    raw = write_svmlight(tmp_path / "a.svm", 900)
    (tmp_path / "a.csv").write_text("size,kind\n" + "1,a\n2,a\n8,b\n9,b\n" * 10)
    for name in ("a.svm", "a.csv"):
        files.put_file(str(tmp_path / name), f"bucket/raw/{name}")
    with on(client):
        data = sc.convert("s3://bucket/raw/*.svm", "s3://bucket/a.zarr", storage_options=s3)
        table = sc.convert(
            "s3://bucket/raw/a.csv", "s3://bucket/t.zarr", label="kind", storage_options=s3
        )
        assert sc.GaussianNB().fit(table).score(table) == 1
        sc.save(sc.LogisticRegression().fit(data), "s3://bucket/m.sclf", storage_options=s3)
        model = sc.load("s3://bucket/m.sclf", storage_options=s3)
        sc.write_predictions(model, data, "s3://bucket/out.csv", storage_options=s3)
    local = sc.open_dataset(raw)
    np.testing.assert_array_equal(model.coef_, sc.LogisticRegression().fit(local).coef_)
    predictions = files.cat_file("bucket/out.csv").split()[1:]
    assert list(map(int, predictions)) == model.predict(local).compute().tolist()


@pytest.fixture
def metered(s3):
    """Options that reach the server through a relay, and the sizes of replies and requests."""
    port, sent, requests = int(s3["endpoint_url"].rpartition(":")[2]), [], []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server:
                ends = {server: (self.request, sent), self.request: (server, requests)}
                with contextlib.suppress(ConnectionError):
                    while data := (end := select.select(list(ends), [], [])[0][0]).recv(2**20):
                        other, sizes = ends[end]
                        sizes.append(len(data))
                        other.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever).start()
        yield s3 | {"endpoint_url": f"http://127.0.0.1:{relay.server_address[1]}"}, sent, requests
        relay.shutdown()


@pytest.mark.parametrize("name", ["a.svm", "a.svm.gz", "a.csv", "a.csv.gz", "a.parquet", "a.npy"])
def test_a_raw_file_is_fetched_about_once_a_pass(files, metered, tmp_path, name):
    options, sent, requests = metered
    values, path = np.random.default_rng(0).random((10_000, 4)), tmp_path / name
    frame = pd.DataFrame(np.tile(values, (60, 1)), columns=list("abcd"))
    if name == "a.npy":
        np.save(path, frame.to_numpy().copy(order="C"))
    elif name == "a.parquet":
        frame.to_parquet(path, row_group_size=100_000, use_dictionary=False, compression=None)
    else:
        line = "1 1:{} 2:{} 3:{} 4:{}\n" if "svm" in name else "{},{},{},{}\n"
        text = "".join(line.format(*row) for row in values.round(8).tolist()).encode() * 60
        path.write_bytes(gzip.compress(text, 1) if name.endswith(".gz") else text)
    files.put_file(str(path), f"bucket/{name}")
    data = sc.open_dataset(f"s3://bucket/{name}", storage_options=options)
    X = data.to_dask()[0].compute()
    np.testing.assert_allclose(X @ np.eye(4), frame.to_numpy(), rtol=0, atol=1e-8)
    n_passes = 2 if "csv" in name or "parquet" in name else 1
    assert 1 <= sum(sent) / (n_passes * path.stat().st_size) < 1.2
    assert len(requests) < 200


def test_neighbours_reach_their_store_with_the_options_given_to_load(s3, files, tmp_path):
    data = sc.write_dataset("s3://bucket/a.zarr", X, y, storage_options=s3)
    expected = sc.KNeighborsClassifier().fit(X, y).predict(X[:40])
    for path in ("s3://bucket/m.sclf", tmp_path / "m.sclf"):
        sc.save(sc.KNeighborsClassifier().fit(data), path, storage_options=s3)
        model = sc.load(path, storage_options=s3)
        np.testing.assert_array_equal(model.predict(X[:40]), expected)
    assert s3["secret"] not in repr(vars(model)) + repr(data.store) + repr(data.loaders)


def test_a_checkpoint(s3, files):
    sc.save(sc.GaussianNB().fit(X, y), "s3://bucket/other.sclf", storage_options=s3)
    file, reads = Location.of("s3://bucket/fit.checkpoint", s3), iter(range(4))

    def failing(chunk):
        if next(reads, None) is None:
            raise KeyboardInterrupt
        return chunk

    def model():
        return sc.PegasosSVM(tol=None, random_state=0)

    with sc.config(memory=1):
        with pytest.raises(KeyboardInterrupt):
            model().fit(as_dataset(X, y).then(failing, 1.0), checkpoint=file)
        assert file.exists()
        resumed, unbroken = model().fit(X, y, checkpoint=file), model().fit(X, y)
    np.testing.assert_array_equal(resumed.coef_, unbroken.coef_)
    assert not file.exists()


def test_a_failed_upload_keeps_the_old_file(s3, files):
    file = Location.of("s3://bucket/out.csv", s3)
    file.write(b"old")
    with pytest.raises(KeyboardInterrupt), file.replacing() as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert file.read() == b"old"


def test_of_appends_that_commit_at_once_one_lands(s3, files, monkeypatch):
    """All writers find the manifest's name free, so only the conditional PUT parts them."""
    url, barrier = "s3://bucket/a.zarr", threading.Barrier(3)
    sc.write_dataset(url, X[:10], y[:10], storage_options=s3)
    resolve = Location.resolve

    class Together:
        def __init__(self, filesystem):
            self.filesystem = filesystem

        def __getattr__(self, name):
            return getattr(self.filesystem, name)

        def pipe_file(self, path, content, mode="overwrite"):
            if mode == "create":
                barrier.wait(60)
            self.filesystem.pipe_file(path, content, mode=mode)

    monkeypatch.setattr(Location, "resolve", lambda at: (Together(resolve(at)[0]), resolve(at)[1]))

    def append(n_rows):
        try:
            sc.write_dataset(url, X[:n_rows], y[:n_rows], append=True, storage_options=s3)
        except sc.DataError as error:
            assert "Another writer" in str(error)
            return 0
        return n_rows

    with ThreadPoolExecutor(3) as pool:
        [landed] = filter(None, pool.map(append, (20, 40, 80)))
    assert len(contents(url, storage_options=s3)) == 10 + landed
    assert len(files.glob("bucket/a.zarr/parts/*/X/c.0.0")) == 2


def test_the_command_line_and_wrong_credentials(s3, files, tmp_path):
    def flags(options):
        return [f"--storage-option={name}={value}" for name, value in options.items()]

    url = "s3://bucket/a.zarr"
    command("convert", write_svmlight(tmp_path / "a.svm", 100), "-o", url, *flags(s3))
    saving = "--checkpoint", "s3://bucket/fit.checkpoint", "-o", "s3://bucket/m.sclf"
    command("fit", url, "--model", "logistic", *saving, *flags(s3))
    assert sc.load("s3://bucket/m.sclf", storage_options=s3).converged_
    wrong = s3 | {"secret": "not-the-secret"}
    assert "not-the-secret" not in command("info", url, *flags(wrong), status=1)
    for read, path in (sc.open_dataset, url), (sc.load, "s3://bucket/m.sclf"):
        with pytest.raises(PermissionError, match=path) as caught:
            read(path, storage_options=wrong)
        assert "not-the-secret" not in "".join(traceback.format_exception(caught.value, limit=0))


def test_threads_save_at_once(s3, files):
    model = sc.GaussianNB().fit(X, y)
    save = functools.partial(sc.save, model, storage_options=s3)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(save, [f"s3://bucket/m/{number}.sclf" for number in range(32)]))
    assert len(files.find("bucket/m")) == 32
    loaded = sc.load("s3://bucket/m/31.sclf", storage_options=s3)
    np.testing.assert_array_equal(loaded.theta_, model.theta_)


@pytest.mark.parametrize("pattern", ["day", "day/", "day/*", "day/**"])
def test_a_folder_marker_is_no_file(s3, files, pattern):
    for marker in ("day/", "day/empty/"):
        files.call_s3("put_object", Bucket="bucket", Key=marker, Body=b"")
    files.pipe("bucket/day/a.svm", b"1 1:1\n-1 2:1\n")
    try:
        assert sc.open_dataset(f"s3://bucket/{pattern}", storage_options=s3).n_rows == 2
    finally:
        for key in ("day/a.svm", "day/empty/", "day/"):
            files.call_s3("delete_object", Bucket="bucket", Key=key)
