"""Datasets as arrays, for comparison with an oracle."""

import numpy as np
from scipy import sparse

from stream_clf.chunk import to_matrix


def arrays(data):
    """The rows, and the labels: None, one a row, or a list of tuples if multilabel."""
    chunks = [loader.load() for loader in data.loaders]
    stack = sparse.vstack if data.schema.sparse else np.vstack
    X = stack([to_matrix(chunk.rows) for chunk in chunks])
    if data.classes is None:
        return X, None
    targets = np.concatenate([chunk.targets for chunk in chunks])
    if data.schema.multilabel:
        return X, [tuple(data.classes[row == 1].tolist()) for row in targets]
    return X, data.classes[targets]


def as_lists(data):
    X, y = arrays(data)
    rows = (X.toarray() if data.schema.sparse else X).tolist()
    return rows, y.tolist() if isinstance(y, np.ndarray) else y


def assert_same_sparse(X, expected):
    assert X.shape == expected.shape
    assert np.array_equal(X.indptr, expected.indptr)
    assert np.array_equal(X.indices, expected.indices)
    assert np.array_equal(X.data, expected.data)
