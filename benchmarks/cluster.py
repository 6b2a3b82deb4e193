"""Fits on a cluster of one-thread worker processes."""

import contextlib
import os
import shutil

import numpy as np

import stream_clf as sc
from benchmarks.dense import dask_ml_newton
from benchmarks.measure import Result, median, once, process
from benchmarks.race import Race, binary_objective, ladder, logistic


@contextlib.contextmanager
def _workers(count, memory_limit):
    from distributed import Client, LocalCluster

    environment = dict(os.environ)  # LocalCluster leaves its thread limits in ours
    settings = {"threads_per_worker": 1, "memory_limit": memory_limit, "dashboard_address": None}
    with LocalCluster(n_workers=count, **settings) as cluster, Client(cluster) as client:
        yield client
    os.environ.clear()
    os.environ.update(environment)


def second_worker(work):
    folder, taken = work.folder / "store.zarr", {}
    store = sc.write_dataset(folder, sc.synthetic.tall_dense(work.rows(1_000_000), 600))
    for count in (1, 2):
        with _workers(count, "8GB"):
            sc.LogisticRegression().fit(store.split(0.2)[1])  # imports and loads kernels
            taken[count], _ = median(lambda: sc.LogisticRegression().fit(store))
    shutil.rmtree(folder)
    yield Result("Logistic on 1,000,000 x 600, two workers", taken[2], "one worker", taken[1], 1.7)


def against_dask_ml(work):
    X, y = work.dense
    objective = binary_objective(logistic, X, y, 0.0)
    best = objective(sc.LogisticRegression(C=np.inf, tol=1e-13).fit(X, y))
    folder = work.folder / "store.zarr"
    store = sc.write_dataset(folder, X, y, chunk_rows=100_000)
    with _workers(2, "8GB") as client:
        from distributed import wait

        blocks = client.persist(list(store.to_dask()))
        wait(blocks)
        race = Race("2,000,000 x 100: logistic to 1e-8, two workers", objective, best, 1e-8, (X, y))
        race.ours(
            lambda tol: sc.LogisticRegression(C=np.inf, tol=tol).fit(store), ladder(1e-5, 1e-9, 1)
        )
        newton = dask_ml_newton(*blocks), ladder(1e-1, 1e-4, 1)
        yield race.against("dask-ml", 15, {"Newton": newton})
    shutil.rmtree(folder)


def small_workers(work):
    folder = work.folder / "store.zarr"
    store = sc.write_dataset(folder, sc.synthetic.tall_dense(work.rows(12_000_000)))
    with _workers(2, "600MB") as client:
        before = client.run(os.getpid)
        seconds, model = once(lambda: sc.LogisticRegression().fit(store))
        restarted = len(before.items() - client.run(os.getpid).items())
    shutil.rmtree(folder)
    notes = {"workers restarted": restarted, "converged": model.converged_}
    yield Result("Logistic on 4.8 GB, two workers of 600 MB", seconds, notes=notes)


_CLIENT = """
import sys, dask.dataframe as dd, distributed, stream_clf as sc
address, raw, scores = sys.argv[1:]
with distributed.Client(address):
    loans = dd.read_parquet(raw)
    model = sc.LogisticRegression().fit(loans.drop(columns=["id", "defaulted"]), loans.defaulted)
    sc.write_predictions(model, loans, scores, proba=True, keep="id")
"""


def client_memory(work):
    import dask.dataframe as dd

    text, raw, scores = (work.folder / name for name in ("loans.csv", "raw", "scores"))
    peaks, n_rows = [], work.rows(1_000_000)
    with _workers(2, "2GB") as client:
        for rows in (n_rows, 10 * n_rows):
            process("-m", "stream_clf", "generate", "loans", "--rows", rows, "-o", text)
            loans = dd.read_csv(text, blocksize="8MB", dtype={"income": float})
            loans.to_parquet(raw, write_index=False, overwrite=True)
            peaks.append(process("-c", _CLIENT, client.scheduler.address, raw, f"{scores}/"))
            assert len(dd.read_parquet(scores)) == rows
    text.unlink()
    for folder in (raw, scores):
        shutil.rmtree(folder)
    title = f"The client's peak: {10 * n_rows:,} rows of Parquet, a fit, and parts of predictions"
    yield Result(title, peaks[1], "a tenth of the rows", peaks[0], 1.2, at_most=True, unit="MB")
