import gc
import pickle

import numpy as np
import pytest
from scipy import sparse

import stream_clf as sc
from stream_clf.chunk import Chunk, as_rows, gather_runs, to_matrix
from stream_clf.data.arrays import as_dataset
from stream_clf.kernels.rows import Csr

TYPES = [np.uint8, np.float32, np.float64, np.float32]


def blocks(seed):
    """Of several types, with empty rows."""
    random = np.random.default_rng(seed)
    values = random.integers(9, size=(4, 30, 5)) * (random.random((4, 30, 5)) < 0.3)
    return list(map(np.asarray, values, TYPES))


def as_csr(block, index_type):
    rows = as_rows(sparse.csr_array(block))
    return rows._replace(indices=rows.indices.astype(index_type))


def as_dense(rows):
    return to_matrix(rows).toarray() if isinstance(rows, Csr) else rows


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("is_sparse", [False, True])
def test_gathered_rows_are_those_that_numpy_picks(is_sparse, seed):
    random, dense = np.random.default_rng(seed), blocks(seed)
    rows = list(map(as_csr, dense, [np.uint16, np.uint32] * 2)) if is_sparse else dense
    runs = [range(*ends) for ends in random.permutation([(3, 3), (29, 30), (4, 21), (0, 30)])]
    order = random.integers(48, size=58)
    expected = np.vstack([block[run] for block, run in zip(dense, runs, strict=True)])[order]
    gathered = gather_runs(list(zip(map(Chunk, rows), runs, strict=True)), order)
    for some in np.arange(58), np.array([57, 3, 3, 0]):
        np.testing.assert_array_equal(as_dense(gathered.take(some).rows), expected[some])


def test_a_gathered_view_keeps_its_sources_alive():
    chunk = Chunk(np.full((2**19, 16), 7.0)).in_place(np.array([5, 2**19 - 1]))
    gc.collect()  # 64 MB would go back to the system, and reading it would end the process
    np.testing.assert_array_equal(chunk.take(np.arange(2)).rows, np.full((2, 16), 7.0))


def test_addresses_never_leave_their_process():
    with pytest.raises(TypeError, match="pack the rows"):
        pickle.dumps(Chunk(np.ones((3, 2))).in_place(np.array([2, 0])))


@pytest.mark.parametrize("pick", [-1, 3])
def test_a_row_outside_the_chunk_is_refused(pick):
    with pytest.raises(IndexError):
        Chunk(np.ones((3, 2))).take(np.array([0, pick]))


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(("start", "stop"), [(0, 2), (1, 4000), (1023, 2049), (3998, 4000)])
def test_a_run_of_a_stored_part_equals_a_slice(tmp_path, is_sparse, start, stop):
    random = np.random.default_rng(0)
    X = (random.random((4000, 40)) * (random.random((4000, 40)) < 0.5)).astype(np.float32)
    X[:2], y, weights = 0, random.integers(3, size=4000), random.random(4000)
    rows = sparse.csr_array(X) if is_sparse else X
    [loader] = sc.write_dataset(tmp_path / "s", rows, y, weights, chunk_rows=4000).loaders
    chunk = loader.load(picks=np.arange(start, stop))
    np.testing.assert_array_equal(as_dense(chunk.rows), X[start:stop])
    np.testing.assert_array_equal(chunk.targets, y[start:stop])
    np.testing.assert_array_equal(chunk.weights, weights[start:stop])
    np.testing.assert_array_equal(chunk.ids, np.arange(start, stop))


def test_a_shuffled_fit_notices_damage_outside_its_memory(tmp_path):
    X, y = np.random.default_rng(0).random((9000, 4)), np.arange(9000) % 2
    store = sc.write_dataset(tmp_path / "s", X, y, chunk_rows=3000)
    with sc.config(memory=1):
        expected = sc.Perceptron(tol=None).fit(as_dataset(X, y)).coef_
        np.testing.assert_array_equal(sc.Perceptron(tol=None).fit(store).coef_, expected)
        file = next(tmp_path.glob("s/parts/*/X/c.0.0"))
        file.write_bytes(file.read_bytes()[:-8])
        with pytest.raises(sc.DataError, match="is damaged"):
            sc.Perceptron(tol=None).fit(store)
