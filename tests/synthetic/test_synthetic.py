import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import LinearSVC

import stream_clf as sc
from stream_clf.chunk import checked, to_matrix
from stream_clf.synthetic import rcv1_shaped, tall_dense
from stream_clf.synthetic.text import write_svmlight
from tests.reading import arrays, as_lists


def test_documents_have_the_shape_of_rcv1():
    assert rcv1_shaped().shape == (804_414, 47_236)
    X, y = arrays(rcv1_shaped(15_000))
    assert X.dtype == np.float32
    assert 72 < X.nnz / 15_000 < 78
    np.testing.assert_allclose((X * X).sum(axis=1), 1, rtol=1e-5)
    frequencies = np.sort(np.bincount(X.indices))[::-1]
    assert 6 < frequencies[100] / frequencies[1000] < 14  # Zipf's law
    assert 0.4 < np.mean(y == 1) < 0.6
    assert 0.05 < 1 - LinearSVC().fit(X, y).score(*arrays(rcv1_shaped(4000, random_state=1))) < 0.12


def test_topics_are_skewed_and_about_three_a_row():
    _, topic = arrays(rcv1_shaped(10_000, target="topic"))
    _, topics = arrays(rcv1_shaped(10_000, target="topics"))
    counts = np.bincount(topic)
    assert len(counts) == 103
    assert counts.max() > 50 * counts.min() > 0
    assert 2.7 < np.mean(list(map(len, topics))) < 3.5
    assert all(main in several for main, several in zip(topic, topics, strict=True))


@pytest.mark.parametrize("width", [1, 64, 2**16 + 1, 2**24])
def test_documents_of_any_width_are_valid(width):
    chunk = rcv1_shaped(200, width).loaders[0].load()
    assert checked(chunk, "rows") is chunk
    assert chunk.rows.indices.max() >= 0.9 * (width - 1)


def test_dense_columns_are_correlated_scaled_and_not_separable():
    X, y = arrays(tall_dense(20_000))
    assert (X.dtype, X.shape) == (np.float32, (20_000, 100))
    np.testing.assert_allclose(np.sort(X.std(axis=0))[[0, -1]], [0.1, 10], rtol=0.1)
    assert np.corrcoef(X.T).min() > 0.1
    model = LinearDiscriminantAnalysis().fit(X, y)
    assert 0.1 < 1 - model.score(*arrays(tall_dense(5000, random_state=1))) < 0.17


@pytest.mark.parametrize("generate", [rcv1_shaped, tall_dense])
def test_a_row_depends_on_its_number_and_the_seed_alone(generate):
    rows, labels = as_lists(whole := generate(60, 50))
    assert as_lists(generate(40, 50, chunk_rows=7)) == (rows[:40], labels[:40])
    assert as_lists(generate(60, 50, random_state=1))[0][0] not in rows
    picked = to_matrix(whole.loaders[0].load(picks=np.array([41, 3])).rows)
    assert (picked @ np.eye(50)).tolist() == [rows[41], rows[3]]
    with pytest.raises(ValueError, match="n_rows must be"):
        generate(0)


def test_text_keeps_seven_digits(tmp_path):
    X, _ = arrays(data := rcv1_shaped(300, target="topics"))
    path = tmp_path / "a.svm"
    assert write_svmlight(data, path) == path.stat().st_size
    found, labels = load_svmlight_file(path, n_features=47_236, multilabel=True, zero_based=False)
    assert np.array_equal(found.indices, X.indices)
    np.testing.assert_allclose(found.data, X.data, rtol=5e-7)
    assert labels == arrays(data)[1]
    values = np.array([[0, -3, 0.99999999, 1e7, -1.5e-5, 123456.789, 1e-200, 1.7e308]])
    write_svmlight(sc.write_dataset(tmp_path / "store", values, [-12]), path)
    found, labels = load_svmlight_file(path)
    np.testing.assert_allclose(found.toarray(), values, rtol=5e-7)
    assert labels.tolist() == [-12]


@pytest.mark.parametrize("seed", range(4))
def test_a_split_does_not_follow_the_labels(seed):
    for data in (tall_dense(2000, 3), rcv1_shaped(2000, 100, "topic", n_topics=2)):
        whole, part = (rows.to_dask()[1].mean() for rows in (data, data.split(0.3, seed)[1]))
        assert float(part) == pytest.approx(float(whole), abs=0.08)
