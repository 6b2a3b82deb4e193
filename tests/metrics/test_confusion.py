import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as skm

import stream_clf as sc
from stream_clf.metrics import ConfusionMatrix
from tests.containers import chunk_sizes


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@given(
    labels=st.sampled_from([(-1, 5, 9, 70), ("a", "bb", "ccc"), (False, True)]),
    sizes=chunk_sizes(40),
    seed=st.integers(0, 99),
    weighted=st.booleans(),
)
def test_every_figure_equals_scikit_learns_for_any_batches(labels, sizes, seed, weighted):
    random = np.random.default_rng(seed)
    truth, predicted = np.sort(random.choice(labels, 40)), random.choice(labels[:3], 40)
    weights = random.random(40) if weighted else None
    batches = random.permutation(np.array(np.split(np.arange(40), np.cumsum(sizes)), object))
    parts = [
        ConfusionMatrix().update(truth[b], predicted[b], weights[b] if weighted else None)
        for b in batches
    ]
    matrix = functools.reduce(ConfusionMatrix.merge, parts)

    def theirs(metric, **options):
        return pytest.approx(metric(truth, predicted, sample_weight=weights, **options))

    assert matrix.classes.tolist() == sorted({*truth, *predicted})
    assert matrix.counts.dtype == (np.float64 if weighted else np.int64)
    assert matrix.counts == theirs(skm.confusion_matrix)
    assert matrix.accuracy() == theirs(skm.accuracy_score)
    assert matrix.balanced_accuracy() == theirs(skm.balanced_accuracy_score)
    assert matrix.matthews_correlation() == theirs(skm.matthews_corrcoef)
    for name in ("precision", "recall", "f1"):
        for average in (None, "micro", "macro"):
            ours = np.nan_to_num(getattr(matrix, name)(average))
            assert ours == theirs(getattr(skm, f"{name}_score"), average=average)


def test_huge_counts_do_not_overflow():
    truth, predicted = [0, 0, 0, 1, 1], [0, 0, 1, 1, 0]
    matrix = ConfusionMatrix().update(truth, predicted)
    for _ in range(40):
        matrix = matrix.merge(matrix)
    assert matrix.update([0], [0]).counts[0, 0] == 2**41 + 1
    assert matrix.matthews_correlation() == pytest.approx(skm.matthews_corrcoef(truth, predicted))
    assert matrix.cost([[0, 1], [5, 0]]) == 6 * 2**40


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ((["0"], ["1"]), "text and others are numbers"),
        (([0, 1], [0.2, 0.9]), "0.2 is not a label"),
        (([0, 1], [0]), "y_pred has 1"),
        ((np.arange(30_000), np.arange(30_000)), "not ids"),
    ],
)
def test_a_bad_batch_is_refused_whole(batch, message):
    matrix = ConfusionMatrix().update([0, 1], [0, 0])
    with pytest.raises(sc.DataError, match=message):
        matrix.update(*batch)
    assert matrix.counts.tolist() == [[1, 0], [1, 0]]
