import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics as skm

import stream_clf as sc
from stream_clf.errors import DataWarning
from stream_clf.metrics import RocHistogram
from stream_clf.metrics.histogram import FixedHistogram, ScoreHistogram, split_starts
from stream_clf.metrics.ranking import auc_and_uncertainty, bin_uncertainties, bounds
from tests.containers import chunk_sizes


def ranks(scores):
    """Scores in the same order that scikit-learn takes: it refuses infinities."""
    return np.unique(scores, return_inverse=True)[1]


def normal(n_rows, seed=0):
    random = np.random.default_rng(seed)
    y = random.integers(0, 2, n_rows)
    return y, random.normal(size=n_rows) + y


@st.composite
def awkward_rows(draw, scores):
    """Ties, zero weights, and scores that are neighbouring floats."""
    seeds = np.array(draw(st.lists(scores, min_size=1, max_size=30)))
    with np.errstate(over="ignore"):
        pool = np.concatenate([seeds, np.nextafter(seeds, 0.5)])
    random = np.random.default_rng(draw(st.integers(0, 99)))
    y, weights = random.integers(0, 2, 120), random.choice([0, 0.1, 1, 3e9], 120)
    y[:2], weights[:2] = (0, 1), 1
    return y, random.choice(pool, 120), weights


MARGINS = st.floats(allow_nan=False) | st.sampled_from([np.inf, -np.inf, 0.0, -0.0])
SCALES = {"margin": MARGINS, "probability": st.floats(0, 1) | st.floats(1 - 1e-14, 1)}


def merged_in_any_order(parts, data):
    while len(parts) > 1:
        a, b = (parts.pop(data.draw(st.integers(0, len(parts) - 1))) for _ in range(2))
        parts.append(pickle.loads(pickle.dumps(a)).merge(b))
    return parts[0]


@pytest.mark.parametrize("scale", SCALES)
@given(data=st.data())
def test_few_distinct_scores_are_exact_for_any_batches(scale, data):
    y, scores, weights = data.draw(awkward_rows(SCALES[scale]))
    batches = np.split(np.arange(120), np.cumsum(data.draw(chunk_sizes(120))))
    parts = [RocHistogram(scale=scale).update(y[b], scores[b], weights[b]) for b in batches]
    histogram = merged_in_any_order(parts, data)
    assert histogram.auc_bounds() == (histogram.auc(),) * 2
    for ours, theirs in [
        (histogram.auc(), skm.roc_auc_score),
        (histogram.average_precision(), skm.average_precision_score),
    ]:
        assert ours == pytest.approx(theirs(y, ranks(scores), sample_weight=weights), abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("scale", SCALES)
@settings(max_examples=60)
@given(data=st.data(), capacity=st.sampled_from([4, 16]))
def test_bounds_hold_and_bins_ignore_the_order_when_bins_are_scarce(scale, data, capacity):
    y, scores, weights = data.draw(awkward_rows(SCALES[scale]))

    def counted(histogram, rows):
        histogram.add(scores[rows], y[rows], weights[rows])
        return histogram

    batches = np.split(np.arange(120), np.cumsum(data.draw(chunk_sizes(120))))
    parts = [counted(ScoreHistogram(scale, capacity), batch) for batch in batches]
    bins = merged_in_any_order(parts, data).bins()
    whole = counted(ScoreHistogram(scale, capacity), slice(None)).bins()
    np.testing.assert_allclose(bins, whole, rtol=1e-12)
    assert len(bins) <= capacity
    exact = skm.roc_auc_score(y, ranks(scores), sample_weight=weights)
    for _ in range(40):
        low, high = bounds(*auc_and_uncertainty(bins))
        assert low - 1e-13 <= exact <= high + 1e-13
        if low == high:
            return
        starts = split_starts(bins, bin_uncertainties(bins), 256)
        bins = counted(FixedHistogram.empty(starts), slice(None)).bins()
    pytest.fail("refinement never became exact")


def test_a_quarter_million_distinct_scores_are_exact():
    y, scores = normal(250_000)
    low, high = RocHistogram().update(y, scores).update(y, scores).auc_bounds()
    assert low == high == pytest.approx(skm.roc_auc_score(y, scores), abs=1e-12)


@pytest.fixture(scope="module")
def smooth():
    y, scores = normal(600_000)
    return y, scores, skm.roc_auc_score(y, scores), skm.average_precision_score(y, scores)


@pytest.mark.parametrize(
    ("change", "scale"),
    [
        (lambda s: s, "margin"),
        (lambda s: s + 2, "margin"),
        (lambda s: s * 1e-200, "margin"),
        (lambda s: s * 1e30 - 1e33, "margin"),
        (lambda s: 1e-3 * expit(s - 6), "margin"),
        (lambda s: 1e-3 * expit(s - 6), "probability"),
        (lambda s: 0.5 + 1e-7 * s, "probability"),
        (lambda s: 0.3 + 1e-7 * s, "margin"),
        (lambda s: expit(s + 15), "probability"),
    ],
)
def test_one_pass_is_narrow_on_smooth_scores_of_any_scale(smooth, change, scale):
    y, scores, auc, precision = smooth
    histogram = RocHistogram(scale=scale).update(y, change(scores))
    low, high = histogram.auc_bounds()
    assert low <= auc <= high < low + 1e-4
    assert histogram.average_precision() == pytest.approx(precision, abs=1e-5)


@pytest.mark.slow
def test_a_bare_histogram_warns_where_evaluate_reads_again():
    y, scores = normal(800_000)
    scores[::2] = 0.7 + 1e-12 * scores[::2]
    exact, histogram = skm.roc_auc_score(y, scores), RocHistogram().update(y, scores)
    with pytest.warns(DataWarning, match="only known to within"):
        histogram.auc()
    low, high = histogram.auc_bounds()
    assert low <= exact <= high
    report = sc.evaluate_scores(y, scores)
    low, high = report.roc_auc_bounds
    assert report.n_passes > 1
    assert low <= exact <= high < low + 1e-4


def test_memory_does_not_grow_with_rows():
    y, scores = normal(500_000)
    histogram = RocHistogram().update(y[:9], scores[:9])
    tracemalloc.start()
    for batch in range(12):
        histogram.update(y, scores + batch / 7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 70e6


def test_curves_equal_scikit_learns():
    y, scores = normal(500)
    scores, weights = scores.round(1), np.random.default_rng(1).random(500)
    histogram = RocHistogram().update(y, scores, weights)
    roc = skm.roc_curve(y, scores, sample_weight=weights, drop_intermediate=False)
    precision_recall = skm.precision_recall_curve(y, scores, sample_weight=weights)
    ours = (*histogram.roc_curve(), *histogram.precision_recall_curve())
    for mine, theirs in zip(ours, (*roc, *precision_recall), strict=True):
        np.testing.assert_allclose(mine, theirs, atol=1e-12)


def test_thresholds_are_the_best_of_all_cuts():
    y, scores = normal(300)
    histogram = RocHistogram().update(y, scores)

    def outcome(threshold):
        called = scores >= threshold
        hits, alarms = (called & (y == 1)).sum(), (called & (y == 0)).sum()
        f1 = 2 * hits / (called.sum() + y.sum())
        return hits / called.sum(), hits / y.sum(), f1, alarms, y.sum() - hits

    precision, recall, f1, alarms, misses = np.array(list(map(outcome, scores))).T
    cheapest = histogram.threshold_for_cost([[0, 1], [5, 0]])
    precise, thorough = histogram.threshold_for_precision(0.8), histogram.threshold_for_recall(0.9)
    best = histogram.threshold_for_f1()
    assert cheapest.false_positives + 5 * cheapest.false_negatives == (alarms + 5 * misses).min()
    assert precise.recall == recall[precision >= 0.8].max()
    assert thorough.precision == precision[recall >= 0.9].max()
    assert best.f1 == f1.max()
    for point in (cheapest, precise, thorough, best):
        assert point[1:] == pytest.approx(outcome(point.threshold))
    assert histogram.threshold_for_cost([[0, 1], [0, 0]])[:3] == (np.inf, None, 0)
    with pytest.raises(sc.DataError, match=r"Ask for 0\.5,"):
        RocHistogram().update([1, 0], [0, 1]).threshold_for_precision(0.9)


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), (False, True), ("ham", "spam"), (7.0, 2.0)])
def test_the_spelling_of_labels_does_not_matter(labels):
    y, scores = normal(50)
    histogram = RocHistogram(labels[1]).update(np.array(labels, object)[y], scores)
    assert histogram.auc() == pytest.approx(skm.roc_auc_score(y, scores))


def test_the_two_zeros_are_one_score():
    assert RocHistogram().update([0, 1], [-0.0, 0.0]).auc_bounds() == (0.5, 0.5)


def test_merge_leaves_both_sides_as_they_were():
    a, b = RocHistogram().update([0, 1], [1, 2]), RocHistogram().update([0, 1], [4, 3])
    assert a.merge(b).update([0], [9]).auc() == pytest.approx(1 / 3)
    assert (a.auc(), b.auc()) == (1, 0)
    with pytest.raises(ValueError, match="cannot be merged"):
        a.merge(RocHistogram(scale="probability"))


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (([1, 0], [0.1, np.nan]), "row 1 .* NaN"),
        (([1, 0], [0.1, 1.5]), "row 1 .* not a probability"),
        (([1, 0], [0.1]), "2 rows and scores has 1"),
        (([1, 0], [[0.1, 0.9]] * 2), "one value a row"),
        (([1, 0], ["a", "b"]), "real numbers"),
        (([1, np.nan], [0.1, 0.2]), "missing labels"),
        (([1, None], [0.1, 0.2]), "missing labels"),
        ((["1", "0"], [0.1, 0.2]), "pos_label"),
        (([1, 0], [0.1, 0.2], [1, -1]), "weight of row 1"),
    ],
)
def test_a_bad_batch_is_refused_whole(batch, message):
    histogram = RocHistogram(scale="probability").update([0, 1], [0.4, 0.6])
    with pytest.raises(sc.DataError, match=message):
        histogram.update(*batch)
    assert histogram.auc() == 1


def test_one_class_has_no_auc():
    with pytest.raises(sc.DataError, match="All rows are of the class 1"):
        RocHistogram().update([1, 1], [0.2, 0.4]).auc()


def test_probabilities_of_0_and_of_1_have_bins_of_their_own():
    random = np.random.default_rng(0)
    votes = random.integers(0, 11, 500) / 10
    y = random.random(500) < votes
    area = skm.roc_auc_score(y, votes)
    histogram = RocHistogram(scale="probability").update(y, votes)
    assert histogram.auc_bounds() == pytest.approx((area, area))
    assert sc.evaluate_scores(y, votes, scale="probability").n_passes == 1
