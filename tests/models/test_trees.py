import re
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import expit, softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

import stream_clf as sc
from stream_clf.data.arrays import as_dataset
from stream_clf.solvers.trees import stage
from tests.solvers.test_checkpoint import interrupted

Trees = sc.BoostedTreesClassifier


def interacting(n_rows, seed, n_classes=2):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 6))
    a, b, c, d = X.T[:4]
    scores = np.c_[0 * a, 2 * a * b + 2 * (c > 0.5) * np.sign(d), 2 * np.sin(2 * c)][:, :n_classes]
    return X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


def plain_tree(X, g, h, n_leaves):
    """Best leaf first, trying every threshold and both sides for NaN. Gives each row's step."""
    typical = h.sum(axis=1).mean()
    l2, least = stage.PENALTY_ROWS * typical / g.shape[1], stage.LEAST_ROWS * typical

    def worth(rows):
        return (g[rows].sum(axis=0) ** 2 / (h[rows].sum(axis=0) + l2)).sum()

    def splits(rows):
        for x in X.T:
            for cut in np.unique(x[rows & ~np.isnan(x)]):
                for moves in x > cut, ~(x <= cut):
                    sides = rows & moves, rows & ~moves
                    if min(h[side].sum() for side in sides) >= least:
                        yield sum(map(worth, sides)) - worth(rows), sides

    leaves, steps = [np.ones(len(X), bool)], np.zeros(g.shape)
    for _ in range(n_leaves - 1):
        found = [(*split, n) for n, rows in enumerate(leaves) for split in splits(rows)]
        _, sides, n = max(found, key=lambda split: split[0])
        leaves[n : n + 1] = sides
    for rows in leaves:
        steps[rows] = -g[rows].sum(axis=0) / (h[rows].sum(axis=0) + l2)
    return steps


@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_tree_equals_a_plain_search(n_classes):
    X, y = interacting(900, 0, n_classes)
    X, random = X[:, :4].round(1), np.random.default_rng(0)
    X[random.random(X.shape) < 0.1] = np.nan
    weights = random.integers(1, 4, 900).astype(float)
    model = Trees(1, learning_rate=0.5, max_leaf_nodes=7).fit(X, y, weights)
    weights /= weights.mean()
    base = np.log(np.bincount(y, weights) + 0.5)
    p, truth = softmax(base), np.eye(n_classes)[y]
    g, h = weights[:, None] * (p - truth), weights[:, None] * p * (1 - p)
    if n_classes == 2:
        expected = base[1] - base[0] + 0.5 * plain_tree(X, g[:, 1:], h[:, 1:], 7)[:, 0]
    else:
        expected = base - base.mean() + 0.5 * plain_tree(X, g, h, 7)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_defaults_are_as_good_as_scikit_learns_trees(n_classes):
    (X, y), (X_new, y_new) = interacting(6000, 0, n_classes), interacting(20_000, 1, n_classes)
    ours, theirs = Trees().fit(X, y), HistGradientBoostingClassifier(random_state=0).fit(X, y)
    assert log_loss(y_new, ours.predict_proba(X_new)) < log_loss(y_new, theirs.predict_proba(X_new))
    assert ours.feature_importances_[:4].min() > 1.5 * ours.feature_importances_[4:].max()


@pytest.mark.slow
def test_many_classes_share_the_trees():
    random = np.random.default_rng(0)
    X = random.random((9000, 3))
    y = (X[:, 0] * 5).astype(int) * 4 + (X[:, 1] * 4).astype(int)
    assert Trees().fit(X[:6000], y[:6000]).score(X[6000:], y[6000:]) > 0.97


def test_noise_gives_a_near_constant_model():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(8000, 10)), random.random(8000) < 0.3
    p = Trees().fit(X[:4000], y[:4000]).predict_proba(X[4000:])[:, 1]
    assert p.std() < 0.02
    assert p.mean() == pytest.approx(0.3, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_too_few_held_out_rows_are_no_reason_for_a_constant(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(3000, 3))
    y = 2 * X[:, 0] + random.logistic(size=3000) > 0
    for n_rows, weights in (101, None), (1000, np.arange(1000) < 100):
        model = Trees().fit(X[:n_rows], y[:n_rows], weights)
        assert model.score(X[1000:], y[1000:]) > 0.65
    frame = pd.DataFrame(X, columns=list("abc")).assign(
        y=y, t=range(3000), w=(np.arange(3000) > 900) * 1
    )
    for rows, roles in (frame[:150].drop(columns="w"), {}), (frame[:1000], {"weight": "w"}):
        model = Trees().fit(sc.open_dataset(rows, label="y", time="t", **roles))
        assert model.score(frame[["a", "b", "c"]][1000:], y[1000:]) > 0.65
    assert Trees().fit(X[:1000], y[1000:2000]).predict_proba(X)[:, 1].std() < 0.02


@pytest.mark.parametrize("role", ["group", "time"])
@pytest.mark.parametrize("key", ["one", "two", "label", "last class"])
def test_few_groups_or_times_and_those_that_follow_the_classes(role, key):
    X = np.random.default_rng(0).random((900, 2))
    y = np.digitize(X[:, 0], [0.45, 0.85])
    keys = {"one": 0, "two": np.arange(900) % 2, "label": y, "last class": y == 2}[key]
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=y, key=keys * 1)
    rows = sc.open_dataset(frame, label="y", **{role: "key"})
    assert sc.evaluate(Trees().fit(rows), rows).accuracy > 0.98


@pytest.mark.slow
@pytest.mark.parametrize("role", ["group", "time"])
def test_a_tall_table_learns_its_latest_rows_and_each_large_group(role):
    """Each key has an exception that only its own rows can teach."""
    numbers = np.arange(370_000)
    key = (numbers >= (360_000 if role == "time" else 185_000)) * 1
    frame = pd.DataFrame({"a": key, "b": numbers % 20, "c": numbers % 3, "key": key})
    frame["y"] = (frame.c == 0) | ((frame.c == 1) & (frame.b == frame.a))
    rows = sc.open_dataset(frame, label="y", **{role: "key"})
    assert sc.evaluate(Trees().fit(rows), rows).accuracy == 1


def test_ids_leak_no_label():
    random = np.random.default_rng(0)
    ids, x = np.arange(6000) % 900, random.normal(size=6000)
    y = x + random.logistic(size=6000) > 0
    frame = pd.DataFrame({"customer": pd.Categorical(ids), "x": x})
    model = Trees(100).fit(frame[:5000], y[:5000])
    gain = log_loss(y[:5000], expit(x[:5000])) - log_loss(
        y[:5000], model.predict_proba(frame[:5000])
    )
    assert gain < 0.05
    model = Trees().fit(frame[:5000], y[:5000])
    assert (
        log_loss(y[5000:], model.predict_proba(frame[5000:]))
        < log_loss(y[5000:], expit(x[5000:])) + 0.02
    )


def test_whole_numbers_that_are_ids_are_learnt_as_a_category_is():
    random = np.random.default_rng(0)
    codes, effects = random.integers(0, 800, 30_000), 1.5 * random.normal(size=800)
    y = effects[codes] + random.logistic(size=30_000) > 0
    ids = random.choice(10**9, 800, replace=False)[codes]
    best = log_loss(y[20_000:], expit(effects[codes[20_000:]]))
    for rows in ids[:, None], pd.DataFrame({"id": pd.Categorical(ids)}):
        model = Trees().fit(rows[:20_000], y[:20_000])
        assert log_loss(y[20_000:], model.predict_proba(rows[20_000:])) < best + 0.03


def test_a_pair_of_ids_is_learnt():
    random = np.random.default_rng(0)
    X, liked = random.integers(0, [300, 12], (40_000, 2)), random.random((300, 12)) < 0.5
    frame = pd.DataFrame(X, columns=["user", "kind"]).astype("category")
    y = liked[X[:, 0], X[:, 1]]
    assert Trees().fit(frame[:30_000], y[:30_000]).score(frame[30_000:], y[30_000:]) > 0.95


def test_monotone_columns_only_move_the_score_one_way():
    X, y = interacting(4000, 0)
    y = y | (X[:, 4] - X[:, 5] > 1.5)
    model, steps = Trees(60, monotone={4: 1, 5: -1, 0: 1}).fit(X, y), np.linspace(-4, 4, 50)
    for column, direction in (4, 1), (5, -1), (0, 1):
        rows = X[:200].repeat(50, axis=0)
        rows[:, column] = np.tile(steps, 200)
        rises = direction * np.diff(model.decision_function(rows).reshape(200, 50))
        assert rises.min() >= 0 < rises.max()


@pytest.mark.parametrize("kind", [Trees, sc.AdditiveClassifier])
def test_monotone_is_about_the_second_class_even_if_the_first_is_positive(kind):
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 1))
    y = np.where(2 * X[:, 0] + random.logistic(size=2000) > 2, "fraud", "legit")
    fraud = kind(monotone={0: -1}).fit(X, y).predict_proba(np.sort(X, axis=0))[:, 0]
    assert np.diff(fraud).min() > -1e-9
    assert np.abs(fraud - expit(2 * np.sort(X[:, 0]) - 2)).mean() < 0.03


def test_the_scale_of_the_weights_does_not_matter_and_their_ratio_does():
    X, y = interacting(3000, 0)
    weights = np.where(y, 4.0, 1.0)
    first, other = (Trees(40).fit(X, y, scale * weights).predict_proba(X) for scale in (1, 1024))
    np.testing.assert_array_equal(first, other)
    np.testing.assert_array_equal(Trees(40, class_weight={1: 4}).fit(X, y).predict_proba(X), first)
    assert first[:, 1].mean() > y.mean() + 0.2


@pytest.mark.slow
@pytest.mark.parametrize("role", ["group", "time"])
def test_the_held_out_rows_heed_groups_and_time(role):
    """Rows come in copies, so held-out rows drawn at random would reward learning them by heart."""
    X, y = interacting(400, 0)
    copies = np.arange(400).repeat(12)
    frame = pd.DataFrame(X[copies], columns=list("abcdef")).assign(y=y[copies], key=copies)
    careful = Trees().fit(sc.open_dataset(frame, label="y", **{role: "key"}))
    careless = Trees().fit(X[copies], y[copies])
    assert careless.validation_loss_ < 0.1 < 0.4 < careful.validation_loss_
    assert careful.n_estimators_ < careless.n_estimators_ / 3


@pytest.mark.parametrize("n_classes", [2, 3])
def test_shares_sum_to_the_score_and_follow_the_columns_that_matter(n_classes):
    X, y = interacting(3000, 0, n_classes)
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(
        c=lambda t: t.c.round().astype(str) + "x"
    )
    model = Trees(40).fit(frame, y)
    found = sc.explain(model, frame[:500])
    np.testing.assert_allclose(
        found.values.sum(1) + found.base, model.decision_function(frame[:500]), atol=1e-9
    )
    sizes = dict(
        zip(found.names, np.abs(found.values).reshape(500, 6, -1).mean(axis=(0, 2)), strict=True)
    )
    assert min(sizes[name] for name in "abc") > 1.5 * max(sizes["e"], sizes["f"])
    row = frame.iloc[0].to_dict()
    np.testing.assert_allclose(
        list(model.predict_proba_one(row).values()), model.predict_proba(frame[:1])[0]
    )


@pytest.fixture(scope="module")
def tall():
    X, y = interacting(60_000, 0)
    X[:, 4] = np.arange(60_000) % 700
    y ^= X[:, 4] % 3 == 0
    weights = np.random.default_rng(0).random(60_000)
    return X, y, weights, Trees(24).fit(X, y, weights).decision_function(X)


@pytest.mark.parametrize(
    ("chunk_rows", "threads", "memory"), [(777, 2, "1GB"), (9000, 1, 1), (9000, 2, 1)]
)
def test_chunks_threads_and_memory_change_no_tree(tall, chunk_rows, threads, memory):
    X, y, weights, expected = tall
    with sc.config(threads=threads, memory=memory):
        model = Trees(24).fit(as_dataset(sp.csr_array(X), y, weights, chunk_rows))
    np.testing.assert_array_equal(model.decision_function(X), expected)
    assert (
        Trees(4, random_state=1).fit(X, y, weights).predict(X)
        != Trees(4).fit(X, y, weights).predict(X)
    ).any()


def test_the_rows_are_read_once_for_all_trees(tall):
    X, y, _, _ = tall
    with sc.config(memory=1):  # a sample, and then the columns, which are spilled
        assert Trees(24).fit(interrupted(X, y, 2)).n_estimators_ == 24


@pytest.mark.slow
def test_a_fit_goes_on_from_its_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr("stream_clf.solvers.checkpoint._WORK_PER_WRITE", 0)
    (X, y), file = interacting(2000, 0), tmp_path / "fit.checkpoint"
    unbroken = Trees().fit(X, y, checkpoint=file)
    with pytest.raises(KeyboardInterrupt):  # when the number of trees is known
        Trees().fit(interrupted(X, y, 3), checkpoint=file)
    resumed = Trees().fit(interrupted(X, y, 99), checkpoint=file)
    np.testing.assert_array_equal(resumed.decision_function(X), unbroken.decision_function(X))
    assert resumed.n_passes_ < unbroken.n_passes_


def test_a_file_with_lost_numbers_is_refused(tmp_path):
    X, y = interacting(500, 0)
    frame = pd.DataFrame({"x": X[:, 2], "kind": pd.cut(X[:, 3], 4, labels=list("abcd"))})
    sc.save(Trees(4).fit(frame, y), tmp_path / "whole")
    with zipfile.ZipFile(tmp_path / "whole") as whole:
        members = {name: whole.read(name) for name in whole.namelist()}
    of_trees = members["header.json"].decode().partition('"Binning"')[2]
    floats = re.findall(r'"array": \[(\d+), "(<f.)"', of_trees)
    assert len(floats) == 5  # the cuts, the levels, the leaves, their covers and the intercept
    for number, dtype in floats:
        lost = np.frombuffer(members[f"arrays/{number}"], dtype) * np.nan
        with zipfile.ZipFile(tmp_path / "damaged", "w") as damaged:
            for name, content in (members | {f"arrays/{number}": lost.tobytes()}).items():
                damaged.writestr(name, content)
        with pytest.raises(sc.DataError, match="damaged"):
            sc.load(tmp_path / "damaged")


def test_folds_are_fitted_without_their_test_rows():
    X, y = interacting(3000, 0)
    result = sc.cross_validate(Trees(), (X, y), 3, scoring="log_loss")
    X_new, y_new = interacting(10_000, 1)
    assert 0 < result.best_score - log_loss(y_new, result.best_model.predict_proba(X_new)) < 0.06


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"n_estimators": 0}, "n_estimators of BoostedTreesClassifier must be"),
        ({"max_leaf_nodes": 257}, "from 2 to 256"),
        ({"learning_rate": 0}, "above 0"),
        ({"monotone": {"z": 1}}, "monotone names 'z'"),
        ({"random_state": 0.5}, "random_state must be"),
    ],
)
def test_settings_that_make_no_sense_are_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        Trees(**settings).fit(*interacting(200, 0))


@pytest.mark.slow
def test_a_few_rows_of_a_rare_class_are_learnt_whichever_are_held_out():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    y = np.arange(1000) < 10
    X[y, 0] += 9
    for seed in range(6):
        assert Trees(random_state=seed).fit(X, y).predict_proba([[9, 0]])[0, 1] > 0.5


@pytest.mark.slow
def test_trees_stop_early_inside_the_folds_of_a_threshold():
    """Overfitted trees would put the threshold of the best F1 far from half of that F1."""
    X, y = interacting(3000, 0)
    tuned = sc.tune_thresholds(Trees(), (X, y))
    assert tuned.thresholds_[0] == pytest.approx(
        sc.evaluate(tuned, *interacting(9000, 1)).f1 / 2, abs=0.1
    )


def test_the_means_of_levels_heed_weights():
    """Each level has as many rows of each class, so only their weights tell the levels apart."""
    levels, y = np.arange(300).repeat(40), np.arange(12_000) % 2
    shares = np.random.default_rng(0).uniform(0.05, 0.95, 300)[levels]
    frame = pd.DataFrame({"shop": pd.Categorical(levels)})
    model = Trees().fit(frame, y, np.where(y, shares, 1 - shares))
    assert np.corrcoef(model.predict_proba(frame)[:, 1], shares)[0, 1] > 0.9


@pytest.mark.parametrize("n_copies", [(2, 2), (1, 6)])
def test_copies_of_rows_are_not_learnt_by_heart(n_copies):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"size": random.normal(size=5000), "noise": random.integers(0, 9999, 5000)})
    X["shop"] = random.integers(0, 40, 5000).astype(str).astype(object) + "x"
    y = (X["size"] + random.logistic(size=5000) > 1.5).to_numpy()
    counts = np.where(y[:1000], n_copies[1], n_copies[0])
    rows = np.arange(1000).repeat(counts)
    copied = Trees().fit(X.iloc[rows].reset_index(drop=True), y[rows])
    weighted = Trees().fit(X[:1000], y[:1000], sample_weight=counts)
    first, second = (sc.evaluate(model, X[1000:], y[1000:]) for model in (copied, weighted))
    assert first.log_loss < 1.05 * second.log_loss
    assert first.roc_auc > second.roc_auc - 0.02


def test_a_few_copies_of_a_rare_class_are_not_learnt_by_heart():
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 4))
    y = 1.5 * X[:, 0] + random.logistic(size=4000) > 5.5
    rows = np.r_[np.arange(4000), np.tile(np.flatnonzero(y), 6)]
    assert len(rows) < 4400
    assert sc.BoostedTreesClassifier().fit(X[rows], y[rows]).n_estimators_ < 150


def test_equal_rows_of_a_lookup_table_are_no_copies():
    shops = np.random.default_rng(0).integers(0, 200, 1500)
    X = pd.DataFrame({"shop": [f"shop{n}" for n in shops], "y": shops % 2})
    data = sc.open_dataset(X, label="y", min_count=1)
    assert Trees().fit(data).score(data) > 0.99


@pytest.mark.slow
def test_one_lucky_hold_out_does_not_decide_the_number_of_trees():
    """On few rows, trees that fit noise may go on gaining on one of the held-out sets."""
    X_new, y_new = interacting(4000, 99)
    for seed in range(8):
        X, y = interacting(150, seed)
        assert log_loss(y_new, Trees().fit(X, y).predict_proba(X_new)) < 0.75


def counted(n_cases, mean_count):
    """A row for each case and label, with its count, and the chance of a 1 in each case."""
    random = np.random.default_rng(0)
    p, sizes = expit(random.normal(size=n_cases) - 1), random.poisson(mean_count, n_cases)
    ones = random.binomial(sizes, p)
    X, y = np.tile(np.arange(n_cases), 2)[:, None], np.repeat([1, 0], n_cases)
    return X, y, np.r_[ones, sizes - ones], p


@pytest.mark.parametrize(
    ("n_cases", "scale", "class_weight"),
    [(2, 1, None), (25, 1, None), (300, 1, None), (300, 1e-4, None), (300, 1, "balanced")],
)
def test_a_table_of_counts_is_as_good_as_its_rows(n_cases, scale, class_weight):
    X, y, counts, p = counted(n_cases, 6000 / n_cases)
    table = Trees(class_weight=class_weight).fit(X, y, scale * counts)
    rows = Trees(class_weight=class_weight).fit(X.repeat(counts, axis=0), y.repeat(counts))
    first, second = (
        log_loss(y, model.predict_proba(X), sample_weight=np.r_[p, 1 - p])
        for model in (table, rows)
    )
    assert first == pytest.approx(second, abs=0.01)


def test_huge_counts_give_the_true_chances_in_any_chunks(monkeypatch):
    monkeypatch.setattr("stream_clf.models.trees.method._MOST_SURVEYED_ROWS", 4000)
    X, y, counts, p = counted(40, 1e12)
    whole = Trees().fit(X, y, counts).predict_proba(X[:40])[:, 1]
    np.testing.assert_allclose(whole, p, atol=0.05)
    with sc.config(threads=2, memory=1):
        model = Trees().fit(as_dataset(X, y, counts, 27))
    np.testing.assert_array_equal(model.predict_proba(X[:40])[:, 1], whole)
