import tracemalloc

import numpy as np
import pytest
from scipy import sparse, stats

import stream_clf as sc
from stream_clf.store import shuffle
from tests.reading import arrays, as_lists
from tests.tables import written

N = 3000
IDS = np.arange(N)


def budget(monkeypatch, task_bytes, fan):
    monkeypatch.setattr(shuffle, "MOST_TASK_BYTES", task_bytes)
    monkeypatch.setattr(shuffle, "LEAST_PIECE_BYTES", task_bytes // fan)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_order_depends_on_the_seed_alone(tmp_path, monkeypatch, container):
    X = container(np.stack([IDS + 1.0, -IDS], axis=1))
    labels = np.array(["a", "b", "c"])[IDS * 3 // N]
    sc.write_dataset(tmp_path / "whole", X, labels, IDS / 2)
    sc.write_dataset(tmp_path / "cut", X, labels, IDS / 2, chunk_rows=190)
    in_memory = as_lists(sc.convert(tmp_path / "whole", tmp_path / "a", shuffle=True))
    other = as_lists(sc.convert(tmp_path / "whole", tmp_path / "b", shuffle=True, random_state=1))
    budget(monkeypatch, 2**14, 3)  # two rounds
    data = sc.convert(tmp_path / "cut", tmp_path / "cut", shuffle=True, chunk_rows=100)
    rows, y = as_lists(data)
    assert (rows, y) == in_memory != other
    order = np.array(rows)[:, 0].astype(int) - 1
    assert sorted(order) == IDS.tolist()
    assert y == labels[order].tolist()
    chunks = [loader.load() for loader in data.loaders]
    assert np.array_equal(np.concatenate([chunk.weights for chunk in chunks]), order / 2)
    assert all(chunk.n_rows <= 100 and not chunk.extras for chunk in chunks)
    assert len(list(tmp_path.glob("cut/parts/*-*"))) == len(chunks)
    # Where a row lands is independent of where it was, and of where its neighbour lands.
    for a, b in [(IDS, order), (order[:-1], order[1:])]:
        assert stats.chi2_contingency(np.histogram2d(a, b, 8)[0]).pvalue > 0.001


def test_raw_multilabel_rows_are_shuffled_after_those_in_the_store(tmp_path):
    path = written(tmp_path, "".join(f"{n % 5},9 1:{n}\n" for n in range(1, 200)), "a.svm")
    first = as_lists(sc.convert(path, tmp_path / "store"))[0]
    data = sc.convert(path, tmp_path / "store", append=True, shuffle=True, compress=True)
    rows, labels = as_lists(data)
    assert rows[:199] == first == sorted(rows[199:]) != rows[199:]
    assert labels == [(n % 5, 9) for [n] in rows]
    assert len(list(tmp_path.glob("store/parts/*-*"))) == 2


@pytest.mark.slow
def test_memory_is_bounded(tmp_path, monkeypatch):
    source = sc.synthetic.tall_dense(40_000, 200, chunk_rows=500)  # 32 MB
    sc.convert(source.split(0.01)[1], tmp_path / "warm", shuffle=True)
    budget(monkeypatch, 2**21, 16)
    tracemalloc.start()
    with sc.config(threads=1):
        data = sc.convert(source, tmp_path / "store", shuffle=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6
    assert np.array_equal(np.sort(arrays(data)[0][:, 0]), np.sort(arrays(source)[0][:, 0]))
