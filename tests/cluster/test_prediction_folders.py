"""Predictions beside their keys, in files, Parquet parts and zarr groups."""

import os
import signal
from unittest import mock

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import zarr
from distributed import Client, KilledWorker, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import stream_clf as sc
from stream_clf.cli.app import run
from tests.cluster.processes import on
from tests.cluster.test_frame_predictions import CHANGES, INPUTS, TABLE, fitted

FOLDERS = ["scores/", "scores.zarr"]


def read(path, **options):
    if path.endswith(".zarr"):
        group = zarr.open_group(path, mode="r", **options)
        return pd.DataFrame({name: array[:] for name, array in group.arrays()})
    return pd.read_csv(path) if path.endswith(".csv") else pd.read_parquet(path, **options)


def check(path, model, kind="raw", ids=TABLE.id, **options):
    rows = read(path, **options)
    assert_array_equal(np.sort(rows.id), np.sort(ids))
    assert_allclose(rows.proba_yes, model.predict_proba(TABLE[INPUTS[kind]])[rows.id, 1])
    assert rows.prediction.tolist() == model.predict(TABLE[INPUTS[kind]])[rows.id].tolist()
    return rows


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("name", [*FOLDERS, "scores.csv", "scores.parquet"])
@pytest.mark.parametrize("kind", ["raw", "numeric"])
@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.from_pandas, lambda f: dd.from_pandas(f, 7)])
def test_kept_columns_of_a_frame(wrap, kind, name, tmp_path):
    model, path = fitted(kind), f"{tmp_path}/{name}"
    frame = wrap(TABLE[["id", *INPUTS[kind]]])
    sc.write_predictions(model, frame, path, proba=True, keep=["i?", "a"])
    assert_allclose(check(path, model, kind)[["id", "a"]], TABLE[["id", "a"]])
    with pytest.raises(sc.DataError, match="no column 'key' to keep"):
        sc.write_predictions(model, frame, path, keep="key")
    assert os.listdir(tmp_path) == [name.rstrip("/")]


@pytest.mark.slow
@pytest.mark.parametrize("name", FOLDERS)
@pytest.mark.parametrize("change", CHANGES)
def test_keys_stay_with_their_rows(change, name, tmp_path):
    model, path = fitted("raw"), f"{tmp_path}/{name}"
    frame = CHANGES[change](dd.from_pandas(TABLE, 11))
    sc.write_predictions(model, frame, path, proba=True, keep=["id", "team"])
    rows = check(path, model, ids=frame.id.compute())
    assert_array_equal(rows.team, rows.id % 7)


def test_kept_values_are_exact(tmp_path):
    keys = pd.DataFrame(
        {
            "long": pd.array([2**60 + 1, 3, 4, None], "Int64"),
            "when": pd.to_datetime(["2020-01-01 10:00", None, "2021-01-01 00:00", None]),
            "n/a": [None, None, "x", "=1"],
        }
    )
    frame = dd.from_pandas(TABLE[:4].join(keys), 2)
    for name in FOLDERS:
        sc.write_predictions(fitted("raw"), frame, f"{tmp_path}/{name}", keep=list(keys))
    assert pl.read_parquet(tmp_path / "scores").drop("prediction").equals(pl.from_pandas(keys))
    group = zarr.open_group(tmp_path / "scores.zarr")
    assert group["long"][:].tolist() == [str(2**60 + 1), "3", "4", ""]
    assert group["n%2Fa"][:].tolist() == ["", "", "x", "=1"]
    assert_array_equal(group["when"][:], keys.when)


@pytest.mark.parametrize("name", FOLDERS)
def test_parts_of_different_types_get_one(name, tmp_path):
    parts = [TABLE[:2].assign(k=[1, 2]), TABLE[2:4].assign(k=[0.5, 3])]
    frame = dd.from_map(lambda n: parts[n], [0, 1], meta=parts[0], enforce_metadata=False)
    sc.write_predictions(fitted("raw"), frame, f"{tmp_path}/{name}", keep="k")
    assert read(f"{tmp_path}/{name}").k.tolist() == [1, 2, 0.5, 3]


@pytest.mark.parametrize("name", FOLDERS)
def test_only_whole_output_replaces_and_only_predictions_are_replaced(name, tmp_path):
    model, path = fitted("numeric"), f"{tmp_path}/{name}"
    frame = dd.from_pandas(TABLE[["id", "a", "b"]], 5)

    def write(rows, path=path):
        sc.write_predictions(model, rows, path, proba=True, keep="id")

    write(frame)
    write(frame[frame.id < 700], tmp_path / name)  # a folder that is there needs no slash
    check(path, model, "numeric", range(700))
    before = files_in(tmp_path)
    spoilt = frame.assign(a=frame.a.where(frame.id != 2999))
    for rows, fault in (spoilt, "NaN"), (frame[frame.id < 0], "no rows"):
        with pytest.raises(sc.DataError, match=fault):
            write(rows)
        assert files_in(tmp_path) == before
    TABLE.to_parquet(tmp_path / name / "part.0.parquet")
    sc.write_dataset(tmp_path / "store.zarr", np.eye(2), [0, 1])
    (tmp_path / "file").write_text("mine")
    before = files_in(tmp_path)
    for other in name, "store.zarr", "file/", "":
        with pytest.raises(sc.DataError, match="left alone"):
            write(frame, f"{tmp_path}/{other}")
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("name", FOLDERS)
def test_an_interrupt_at_the_last_move_leaves_the_earlier_predictions(name, tmp_path, monkeypatch):
    model, path, rename = fitted("numeric"), f"{tmp_path}/{name}", os.rename
    sc.write_predictions(model, TABLE[["a", "b"]], path)
    before = files_in(tmp_path)

    def interrupted(source, target):
        if os.path.basename(source) == "new":
            raise KeyboardInterrupt
        rename(source, target)

    monkeypatch.setattr(os, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sc.write_predictions(model, TABLE[["a", "b"]][:5], path)
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("name", FOLDERS)
def test_the_command(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sc.save(model := fitted("raw"), "m.sclf")
    TABLE.to_parquet("rows.parquet")
    sc.convert("rows.parquet", "rows.zarr", like=model, keep="id", chunk_rows=700)
    for data in "rows.parquet", "rows.zarr":
        assert run(["predict", "m.sclf", data, "--proba", "--keep", "id", "-o", name]) == 0
        assert check(name, model).id.is_monotonic_increasing


@pytest.mark.slow
@pytest.mark.parametrize("name", FOLDERS)
def test_an_object_store(name, s3, client):
    model, path, frame = fitted("raw"), f"s3://bucket/{name}", dd.from_pandas(TABLE, 3)
    for n_rows in 3000, 900:
        with on(client):
            rows = frame[frame.id < n_rows]
            sc.write_predictions(model, rows, path, proba=True, keep="id", storage_options=s3)
        check(path, model, ids=range(n_rows), storage_options=s3)


@pytest.fixture
def local_cluster():
    """Its workers are started again when they die. A task may kill one, but not two."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        mock.patch.dict(os.environ),  # LocalCluster leaves its thread limits there
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster),
    ):
        yield


@pytest.mark.slow
def test_from_raw_parquet_to_parts_though_workers_are_killed(local_cluster, tmp_path):
    raw, out, lives = tmp_path / "raw", tmp_path / "out", tmp_path / "lives"
    dd.from_pandas(TABLE, 6).to_parquet(raw, write_index=False)
    lives.mkdir()

    def deadly(rows):
        if 2999 in rows.id.to_numpy() and (life := next(lives.iterdir(), None)):
            life.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    frame = dd.read_parquet(raw)
    model = sc.LogisticRegression().fit(frame[INPUTS["raw"]], frame.y)
    frame = frame.map_partitions(deadly, meta=frame)
    (lives / "1").touch()
    for name in FOLDERS:
        sc.write_predictions(model, frame, f"{out}/{name}", proba=True, keep="id")
    assert not list(lives.iterdir())
    before = files_in(out)
    (lives / "1").touch(), (lives / "2").touch()
    with pytest.raises(KilledWorker):
        sc.write_predictions(model, frame, out / "scores", keep="id")
    assert files_in(out) == before
    assert (len(os.listdir(out)), len(os.listdir(out / "scores"))) == (2, 6)
    assert_allclose(model.coef_, fitted("raw").coef_, atol=1e-7)
    for name in FOLDERS:
        assert check(f"{out}/{name}", model).id.is_monotonic_increasing
