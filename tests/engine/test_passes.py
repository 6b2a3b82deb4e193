import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import dask.array as da
import numpy as np
import pytest
from distributed import Client
from threadpoolctl import threadpool_info, threadpool_limits

import stream_clf as sc
from stream_clf.data.arrays import as_dataset
from stream_clf.engine.blas import serial_blas
from stream_clf.engine.budget import Footprint, spread_within
from stream_clf.engine.config import parse_bytes
from stream_clf.engine.mapping import map_in_order
from stream_clf.engine.plan import Pass, summarise, together, viewed
from stream_clf.engine.row_orders import AnyOrder, InOrder, Sample, Shuffled

N = 150_000
X = np.arange(N, dtype=float)[:, None] * np.ones(4)


@dataclass
class Seen:
    """Lists the first column, after checking it against the rows' numbers."""

    def start(self):
        return Listed([])

    def add(self, summary, chunk):
        np.testing.assert_array_equal(chunk.take(np.arange(chunk.n_rows)).rows[:, 0], chunk.ids)
        summary.blocks.append(chunk.ids)
        return summary


@dataclass
class Listed:
    blocks: list

    def merge(self, other):
        return Listed(self.blocks + other.blocks)


def row_numbers(row_order):
    listed = yield Pass(Seen(), "list", row_order)
    return np.concatenate(listed.blocks)


def run(data, plan):
    with data.passes(Footprint()) as passes:
        return passes.run(plan), passes.n_passes


ROW_ORDERS = [AnyOrder(), InOrder(), Sample(100), Shuffled(3, 1), Shuffled(3, 1, shards=2)]


@pytest.mark.slow
@pytest.mark.parametrize("row_order", ROW_ORDERS)
def test_a_row_order_does_not_depend_on_chunks_threads_memory_or_executor(
    row_order, cluster, tmp_path
):
    expected, _ = run(as_dataset(X), row_numbers(row_order))
    store = sc.write_dataset(tmp_path / "s.zarr", X, chunk_rows=7001)
    lazy = as_dataset(da.from_array(X, chunks=(33_333, 2)))
    for data in (store, lazy, as_dataset(X)):
        for context in (
            partial(sc.config, 1, 1),
            partial(sc.config, threads=3),
            partial(Client, cluster),
        ):
            with context():
                np.testing.assert_array_equal(run(data, row_numbers(row_order))[0], expected)
    if isinstance(row_order, Sample):
        np.testing.assert_array_equal(expected // 100, np.arange(N // 100))
    else:
        np.testing.assert_array_equal(np.sort(expected), np.arange(N))


def test_a_shuffle_mixes_the_whole_dataset_into_every_slice():
    order, _ = run(as_dataset(X), row_numbers(Shuffled(0, 0)))
    share_of_first_half = (order < N / 2).reshape(-1, 1000).mean(axis=1)
    assert np.abs(share_of_first_half - 0.5).max() < 0.07
    assert not np.array_equal(order, run(as_dataset(X), row_numbers(Shuffled(0, 1)))[0])


def test_plans_share_their_passes():
    def repeated(times):
        for _ in range(times):
            ids = yield from row_numbers(AnyOrder())
        return len(ids)

    evens = viewed(repeated(2), lambda chunk: chunk.take(np.flatnonzero(chunk.ids % 2 == 0)))
    assert run(as_dataset(X), together([repeated(3), evens])) == ([N, N // 2], 3)


def counting(data, loads):
    def note(chunk):
        loads.append(chunk.offset)
        return chunk

    return data.then(note, growth=1.0)


@pytest.mark.parametrize(("memory", "least", "most"), [("1GB", 1, 1), ("4MB", 1.3, 2.7), (1, 3, 3)])
def test_chunks_that_fit_are_loaded_once(memory, least, most):
    def thrice():
        for _ in range(3):
            yield from summarise(Seen(), "list")

    loads = []
    with sc.config(memory=memory):
        run(counting(as_dataset(X, chunk_rows=1500), loads), thrice())
    assert least <= len(loads) / 100 <= most


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row_order", "chunk_rows", "n_batches"),
    [(InOrder(), 10_000, 100), (Shuffled(0, 0), 10**6, 16)],
)
def test_a_slow_learner_holds_the_reader_back(row_order, chunk_rows, n_batches):
    loads, leads = [], []

    class Slow(Seen):
        def add(self, summary, chunk):
            time.sleep(0.5 / n_batches)
            leads.append(len(loads) - len(leads))
            return summary

    def plan():
        yield Pass(Slow(), "learn", row_order)

    with sc.config(memory=1, threads=8):
        run(counting(as_dataset(np.zeros((10**6, 1)), chunk_rows=chunk_rows), loads), plan())
    assert len(leads) == n_batches
    assert max(leads) <= 3


def test_an_error_stops_the_other_tasks():
    loads = []

    class Failing(Seen):
        def add(self, summary, chunk):
            time.sleep(0.002)
            if chunk.offset == 0:
                raise sc.DataError("first chunk")
            return summary

    before = threading.active_count()
    with pytest.raises(sc.DataError, match="first chunk"):
        counting(as_dataset(X, chunk_rows=100), loads).reduce(Failing(), "fail")
    assert len(loads) < 1500
    assert threading.active_count() <= before


def test_stream_keeps_order_here_and_on_a_cluster(cluster):
    assert list(map_in_order(abs, range(0, -20, -1), "abs")) == list(range(20))
    with Client(cluster):
        assert list(map_in_order(abs, range(0, -20, -1), "abs")) == list(range(20))


def test_kept_chunks_fit_and_are_spread():
    chosen = spread_within([10] * 100, 250)
    assert len(chosen) == 25
    assert set(np.diff(sorted(chosen))) == {4}


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("1GB", 10**9),
        ("1.5 MiB", 3 * 2**19),
        ("100m", 10**8),
        (1e9, 10**9),
        (1e20, 10**20),
        (np.int64(7), 7),
        ("\t.5e+1Ti\n", 5 * 2**40),
        ("5iB", 5),
    ],
)
def test_sizes(text, size):
    assert parse_bytes(text) == size


@pytest.mark.parametrize("text", ["lots", "-1GB", 0, "1.2.3MB", "GB", "1 2GB", "1e400", "5 foos"])
def test_bad_sizes(text):
    with pytest.raises(ValueError, match="memory must be"):
        parse_bytes(text)


def test_blas_is_serial_while_any_thread_works_and_restored_by_the_last():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with ThreadPoolExecutor(1) as other:  # a thread that has ended holds no control
        limits = other.submit(threadpool_limits, 2, "blas").result()
    with ThreadPoolExecutor(1) as other:
        for _ in range(2):
            first, second = serial_blas(), serial_blas()
            other.submit(first.__enter__).result()
            with second:
                other.submit(first.__exit__, None, None, None).result()
                assert threads() == {1}
            assert threads() == {2}
    with limits:  # puts the earlier limits back
        pass
