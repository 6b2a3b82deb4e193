import functools
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from stream_clf.chunk import Chunk, as_rows
from stream_clf.engine.plan import merge
from stream_clf.stats.moments import MomentsOf
from tests.containers import chunk_sizes

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 6)) * (RANDOM.random((200, 6)) < [0, 0.05, 0.5, 0.95, 1, 1])
X[:, 5] += 1e8
SHIFT = np.array([0, 0, 0, 0, 0, 1e8])  # taking it off is exact
LABELS = np.sort(RANDOM.integers(0, 3, 200)).astype(np.int32)
WEIGHTS = RANDOM.random(200) * (RANDOM.random(200) < 0.9)


def summarised(reducer, layout, sizes, merged):
    chunks = [
        Chunk(as_rows(layout(X[a:b])), LABELS[a:b], WEIGHTS[a:b])
        for a, b in pairwise(np.cumsum([0, *sizes]))
        if a < b
    ]
    if merged:
        return functools.reduce(merge, [reducer.add(reducer.start(), chunk) for chunk in chunks])
    return functools.reduce(reducer.add, chunks, reducer.start())


def covariance(rows):
    return np.cov((X - SHIFT)[rows].T, aweights=WEIGHTS[rows], ddof=0)


@given(st.sampled_from([np.asarray, sp.csr_array]), chunk_sizes(200), st.booleans())
def test_moments_equal_two_passes(layout, sizes, merged):
    moments = summarised(MomentsOf(6, 4), layout, sizes, merged)
    for label in range(3):
        rows = label == LABELS
        mean = np.average((X - SHIFT)[rows], axis=0, weights=WEIGHTS[rows]) + SHIFT
        np.testing.assert_allclose(moments.means[label], mean, rtol=1e-12)
        np.testing.assert_allclose(moments.variances[label], np.diag(covariance(rows)), rtol=1e-12)
    assert not moments.means[3].any() and not moments.variances[3].any()
    for pooled in moments.pooled(), summarised(MomentsOf(6), layout, sizes, merged):
        np.testing.assert_allclose(pooled.variances[0], np.diag(covariance(...)), rtol=1e-12)
