import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder

import stream_clf as sc
from stream_clf.data.arrays import as_dataset
from stream_clf.engine.threads import TaskThreads
from stream_clf.models.additive import method
from stream_clf.solvers.additive import basis, hessian
from stream_clf.solvers.additive.design import Design
from stream_clf.solvers.additive.tables import Axis, Tables

Additive = sc.AdditiveClassifier


def drawn(truth, n_rows, n_columns=4, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_columns))
    return X, random.random(n_rows) < expit(truth(*X.T))


def curved(a, b, c, *_):
    return np.sin(2 * a) + b * c


@pytest.mark.parametrize("block_cost", [-1e12, 1e12], ids=["blocks", "expanded"])
def test_the_design_is_that_of_expanded_rows(monkeypatch, block_cost):
    monkeypatch.setattr(hessian, "_FLOPS_A_CALL", block_cost)
    random = np.random.default_rng(0)
    values = np.array([random.normal(size=200), random.integers(0, 4, 200), random.random(200)])
    values[0, :20] = np.nan
    axes = [Axis(0, np.array([-1, 0, 0.5, 2]), False), Axis(1, np.array([0.0, 1, 3]), True)]
    axes.append(Axis(2, np.array([0.1, 0.4, 0.9]), False))
    hats = []
    for axis, x in zip(axes, values, strict=True):
        units = np.eye(len(axis.knots))
        own = (
            x[:, None] == axis.knots
            if axis.levels
            else np.transpose([np.interp(x, axis.knots, u) for u in units])
        )
        hats.append(np.column_stack([1 - np.nan_to_num(own).sum(axis=1), np.nan_to_num(own)]))
    tables, masses = (
        Tables(axes, [(0,), (1,), (0, 2), (1, 2), (0, 1)]),
        [h.sum(axis=0) for h in hats],
    )
    margins = list(map(basis.marginal_basis, axes, masses))
    bases = [basis.curve_basis(axes[a], masses[a], 0) for a in (0, 1)]
    bases += [basis.surface_basis(margins[a], margins[b]) for a, b in tables.terms[2:]]
    raw = hats[:2] + [
        (hats[a][:, :, None] * hats[b][:, None]).reshape(200, -1) for a, b in tables.terms[2:]
    ]
    X = np.hstack(
        [h if b.matrix is None else h @ b.matrix for h, b in zip(raw, bases, strict=True)]
    )
    design, rows, weights = Design(tables, bases), tables.locate(values), random.random(200)
    beta = random.normal(size=design.size)
    np.testing.assert_allclose(tables.effects(rows, design.expand(beta)), X @ beta, atol=1e-10)
    np.testing.assert_allclose(design.project(tables.sums(rows, weights)), weights @ X, atol=1e-10)
    core = np.delete(np.arange(design.size), [2, 6, 11])
    found = hessian.sum_hessian(design, core, rows, weights, TaskThreads(2))
    np.testing.assert_allclose(found.matrix, X[:, core].T * weights @ X[:, core], atol=1e-10)


def test_it_finds_a_curve_and_a_pair_and_nothing_else():
    model = Additive().fit(*drawn(curved, 8000))
    assert model.term_names_ == ["x0", "x1", "x2", "x3", "x1 & x2"]
    curve, pair = model.term(0), model.term("x2", "x1")
    assert abs(curve.effect - np.sin(2 * curve.x))[abs(curve.x) < 2].max() < 0.2
    assert abs(pair.effect - np.outer(*pair.x))[2:-2, 2:-2].mean() < 0.12
    assert model.term_importances_[[0, 4]] == pytest.approx([0.7, 1], abs=0.1)
    assert model.term_importances_[1:4].max() < 0.08


@pytest.mark.parametrize("seed", range(3))
def test_on_pure_noise_it_stays_flat(seed):
    model = Additive().fit(*drawn(lambda a, *_: 0 * a, 4000, 10, seed))
    assert model.decision_function(drawn(curved, 2000, 10, 9)[0]).std() < 0.15


def test_on_a_linear_truth_it_is_as_good_as_logistic_regression():
    def linear(*columns):
        return np.linspace(-1, 1, 8) @ columns

    train, (X, y) = drawn(linear, 5000, 8), drawn(linear, 50_000, 8, 1)
    ours, theirs = (
        log_loss(y, kind().fit(*train).predict_proba(X)) for kind in (Additive, LogisticRegression)
    )
    assert ours < theirs + 0.002


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_keeps_its_effect(seed):
    X, y = drawn(lambda a, *_: 2 * a - 6.5, 40_000, 3, seed)
    ours, theirs = (
        log_loss(y[2000:], kind().fit(X[:2000], y[:2000]).predict_proba(X[2000:]))
        for kind in (Additive, LogisticRegression)
    )
    assert ours < 1.1 * theirs


@pytest.mark.slow
@pytest.mark.parametrize("truth", [np.sin, np.abs, lambda x: x / 2, lambda x: np.cos(3 * x)])
def test_bands_cover_a_known_curve(truth):
    covered = []
    for seed in range(30):
        X, y = drawn(lambda a, b: truth(a), 3000, 2, seed)
        curve = Additive(pairs=0).fit(X, y).term(0)
        true = truth(curve.x) - truth(X[:, 0]).mean()
        covered += ((curve.low <= true) & (true <= curve.high)).tolist()
    assert 0.9 < np.mean(covered) < 0.99


def test_a_monotone_curve_never_falls():
    X, y = drawn(lambda a, b, c, d: a + np.sin(4 * a) - b + a * c, 5000)
    grid = np.tile(X[:20], (50, 1, 1))
    grid[..., 0] = np.linspace(-4, 4, 50)[:, None]
    for monotone, falls in (None, True), ({0: 1, "x1": -1}, False):
        model = Additive(monotone=monotone).fit(X, y)
        scores = model.decision_function(grid.reshape(-1, 4)).reshape(50, 20)
        assert (np.diff(scores, axis=0).min() < -1e-12) == falls
    assert np.ptp(model.term(0).effect) > 2 and (np.diff(model.term(1).effect) <= 1e-12).all()


def test_missing_values_have_an_effect_of_their_own(tmp_path):
    X, y = drawn(lambda a, b, c, d: a + 2 * (d > 1), 4000)
    X[X[:, 3] > 1, 1] = np.nan
    model = Additive().fit(X[:, :3], y)
    assert model.term(1).missing - model.term(1).effect.mean() == pytest.approx(2, abs=0.3)
    table = pd.DataFrame(X[:, :3], columns=list("abc")).assign(y=y)
    rows = sc.open_dataset(table, label="y")
    scores = Additive().fit(rows).decision_function(rows)
    np.testing.assert_allclose(scores, model.decision_function(X[:, :3]), atol=1e-9)
    assert sc.evaluate(sc.calibrate(model, X[:, :3], y), X[:, :3], y).roc_auc > 0.75
    assert np.isfinite(model.decision_function([[np.nan, 1e300, -1e300]])).all()


def test_levels_and_listed_pairs():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"shop": random.choice(list("abc"), 6000), "x": random.normal(size=6000)})
    table["y"] = random.random(6000) < expit((table.shop == "b") * (1 + 2 * table.x))
    rows = sc.open_dataset(table, label="y")
    for pairs in "auto", 1, [("x", "shop")]:
        model = Additive(pairs).fit(rows)
        assert len(model.term_names_) == 3 and sc.evaluate(model, rows).log_loss < 0.62
    assert (
        model.term("shop").x.tolist() == ["a", "b", "c"] and model.term("shop").effect.argmax() == 1
    )


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 3])
def test_beyond_the_sample_it_uses_all_rows_however_they_are_cut(monkeypatch, n_classes):
    X, y = drawn(lambda *columns: curved(*columns) - 3, 30_000)
    y = y + 2 * (~y & (X[:, 3] > 1)) * (n_classes == 3)
    whole = Additive().fit(X, y)
    monkeypatch.setattr(method, "_SAMPLE_ROWS", (6000, 6000))
    model = Additive().fit(X, y)
    assert whole.n_passes_ == 1 < model.n_passes_ <= 8 and model.converged_
    assert sc.evaluate(model, X, y).log_loss == pytest.approx(
        sc.evaluate(whole, X, y).log_loss, abs=0.002
    )
    np.testing.assert_allclose(model.term(0).std_err.mean(), whole.term(0).std_err.mean(), rtol=0.3)
    with sc.config(threads=1):
        other = Additive().fit(as_dataset(X, y, chunk_rows=777))
    np.testing.assert_allclose(other.decision_function(X), model.decision_function(X), atol=1e-6)


@pytest.mark.slow
def test_workers_do_not_change_it(cluster, monkeypatch, tmp_path):
    from distributed import Client

    monkeypatch.setattr(method, "_SAMPLE_ROWS", (4000, 4000))
    X, y = drawn(curved, 12_000)
    rows = sc.write_dataset(tmp_path / "s.zarr", X, y, chunk_rows=2500)
    with Client(cluster):
        model = Additive().fit(rows)
    np.testing.assert_allclose(
        model.decision_function(X), Additive().fit(X, y).decision_function(X), atol=1e-6
    )


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({}, {"text": ["shop"]}, "text in 'shop'.*drop="),
        ({}, {"hash_bits": 4}, "Leave hash_bits= out"),
        ({"monotone": {"shop": 1}}, {}, "have no order"),
        ({"monotone": {"z": 1}}, {}, "the columns are 'shop', 'x'"),
        ({"monotone": {"x": 2}}, {}, "monotone of AdditiveClassifier must"),
        ({"pairs": [("x", "x")]}, {}, "two different"),
        ({"pairs": ["x", "shop"]}, {}, "pairs of AdditiveClassifier must"),
    ],
)
def test_refusals(settings, options, message):
    table = pd.DataFrame({"shop": ["aa", "bb"] * 5, "x": np.arange(10) / 3, "y": [0, 1] * 5})
    with pytest.raises(ValueError, match=message):
        Additive(**settings).fit(sc.open_dataset(table, label="y", **options))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "options", "label", "dropped", "trees"),
    [
        ("tables/grid-stability.csv.gz", {}, "stabf", ["stab"], 0.9888),
        ("tables/magic.csv.gz", {}, "class", [], 0.9250),
        ("bank/bank-full.csv.gz", {"sep": ";"}, "y", ["duration"], 0.7975),
    ],
)
def test_it_matches_boosted_trees(public_data, file, options, label, dropped, trees):
    table = pd.read_csv(public_data / file, **options).drop(columns=dropped)
    fifth = np.arange(len(table)) % 5 == 4
    model = Additive().fit(sc.open_dataset(table[~fifth], label=label))
    assert sc.evaluate(model, sc.open_dataset(table[fifth], like=model)).roc_auc > trees - 0.002


def test_tied_levels_share_the_room(monkeypatch):
    monkeypatch.setattr(hessian, "CORE_SHARE", 25)
    shops = np.arange(900) % 30
    table = pd.DataFrame({"shop": [f"s{n:02}" for n in shops], "y": shops % 2})
    rows = sc.open_dataset(table, label="y")
    assert Additive().fit(rows).score(rows) > 0.9


def test_a_new_level_has_the_mean_effect_in_a_pair():
    X, y = drawn(lambda a, b, *_: 2 * np.sign(a) * b, 3000)
    table = pd.DataFrame({"shop": np.where(X[:, 0] > 0, "a", "b"), "x": X[:, 1], "y": y})
    model = Additive([("shop", "x")]).fit(sc.open_dataset(table, label="y"))
    with pytest.warns(sc.DataWarning, match="unseen"):
        new = sc.open_dataset(pd.DataFrame({"shop": ["a", "b", "c"], "x": 1.0}), like=model)
    np.testing.assert_allclose(model.decision_function(new), [2, -2, 0], atol=0.4)


def test_class_weights_change_the_odds_and_fit_no_noise():
    X, y = drawn(lambda a, *_: a - 3, 2000)
    plain, balanced = (Additive(class_weight=w).fit(X, y) for w in (None, "balanced"))
    shift = balanced.decision_function(X) - plain.decision_function(X)
    np.testing.assert_allclose(shift, np.log((~y).sum() / y.sum()))
    assert not Additive(class_weight={True: 0}).fit(X, y).predict(X).any()


def straight(a, b, *_):
    return a + b / 2


def excess_loss(model, truth, rows=np.asarray):
    """The log loss on new rows, less that of the true probabilities."""
    X, y = drawn(truth, 20_000, seed=9)
    return log_loss(y, model.predict_proba(rows(X))) - log_loss(y, expit(truth(*X.T)))


def named(X):
    return pd.DataFrame(X).add_prefix("x")


@pytest.mark.parametrize("scale", [1e-200, 1 / 1000, 3, 1000, 1e20])
def test_the_scale_of_weights_changes_nothing(scale):
    X, y = drawn(straight, 1000)
    weights = np.random.default_rng(1).integers(1, 4, 1000)
    model, plain = (Additive().fit(X, y, weights * factor) for factor in (float(scale), 1))
    np.testing.assert_allclose(model.decision_function(X), plain.decision_function(X), atol=1e-6)
    assert excess_loss(model, straight) < 0.01


@pytest.mark.parametrize("copies", [(5, 5), (100, 100), (1, 50)])
def test_copies_of_rows_are_their_weight_and_no_evidence(copies):
    X, y = drawn(straight, 400)
    counts = np.where(y, *copies)
    model = Additive().fit(X.repeat(counts, axis=0), y.repeat(counts))
    weighted = Additive().fit(X, y, counts)
    np.testing.assert_allclose(model.decision_function(X), weighted.decision_function(X), atol=1e-4)
    assert len(model.term_names_) == 4 and model.term_importances_[2:].max() < 0.3


def test_a_table_of_counts_equals_its_rows():
    X, y = drawn(curved, 20_000, 3)
    X = X.round().clip(-2, 2)
    cases, counts = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    model, plain = Additive().fit(cases[:, :3], cases[:, 3], counts), Additive().fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), plain.decision_function(X), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("n_varying", [0, 2, 4])
def test_groups_are_not_learnt_by_heart(n_varying):
    group, gaps = np.arange(150).repeat(30), []
    for random in map(np.random.default_rng, range(8)):
        X = random.normal(size=(150, 4))[group]
        X[:, :n_varying] = random.normal(size=(len(X), n_varying))
        y = straight(*X.T) + random.logistic(size=150)[group] > 0
        rows = sc.open_dataset(named(X).assign(y=y, g=group), label="y", group="g")
        ours, theirs = Additive().fit(rows), LogisticRegression().fit(X, y)
        gaps.append(excess_loss(ours, straight, named) - excess_loss(theirs, straight))
    assert np.mean(gaps) < 0.015


@pytest.mark.slow
@pytest.mark.parametrize("sample_rows", [8000, 40_000])
def test_thousands_of_levels_each_have_an_effect(monkeypatch, sample_rows):
    monkeypatch.setattr(method, "_SAMPLE_ROWS", (sample_rows, sample_rows))
    random = np.random.default_rng(0)
    codes = random.integers(0, 700, (40_000, 3))
    codes[:, 1] = np.where(random.random(40_000) < 0.8, codes[:, 0], codes[:, 1])
    y = random.normal(size=(700, 3))[codes, range(3)].sum(axis=1) > random.logistic(size=40_000)
    table, flags = named(codes).astype("category"), OneHotEncoder().fit_transform(codes)
    ours = Additive().fit(table[:30_000], y[:30_000]).predict_proba(table[30_000:])
    theirs = LogisticRegression().fit(flags[:30_000], y[:30_000]).predict_proba(flags[30_000:])
    assert log_loss(y[30_000:], ours) < log_loss(y[30_000:], theirs) + 0.003


def test_values_that_the_sample_misses_are_learnt(monkeypatch):
    monkeypatch.setattr(method, "_SAMPLE_ROWS", (500, 500))
    y = np.random.default_rng(0).random(60_000) < 0.3
    table = pd.DataFrame({"flag": 0, "refund": 0.0, "gap": 1.0 * (np.arange(60_000) % 7)})
    table["shop"] = np.resize(list("abc"), 60_000)
    for number, value in enumerate([1, np.linspace(50, 90, 20), np.nan, "rare"]):
        table.iloc[20 * number : 20 * number + 20, number] = value
    y[:80] = True
    p = Additive().fit(table, y).predict_proba(table)[:, 1]
    assert p[:80].min() > 0.7 and abs(p[80:] - 0.3).max() < 0.03


def test_a_class_that_is_separate_only_in_the_sample_reaches_its_true_rate(monkeypatch):
    monkeypatch.setattr(method, "_SAMPLE_ROWS", (900, 900))
    X, y = drawn(straight, 60_000, 3)
    X[:, 2] = flagged = X[:, 2] > 0.5
    y = np.where(flagged, 2, y)
    y[np.flatnonzero(~flagged)[:40]] = 2
    p = expit(Additive().fit(X, y).decision_function(X[~flagged])[:, 2])
    assert p.sum() == pytest.approx(40, abs=4)


def test_a_failed_step_is_not_taken_for_convergence(monkeypatch):
    """Only sure rows bound the effect of the flag, so a step without them is far too long."""
    X, y = drawn(straight, 30_000, 3, seed=4)
    X[:, 2] = flagged = X[:, 2] > 0.5
    y = np.where(flagged, 2, y)
    y[np.flatnonzero(~flagged)[:20]] = 2
    whole = Additive().fit(X, y)
    monkeypatch.setattr(method, "_SAMPLE_ROWS", (900, 900))
    model = Additive().fit(X, y)
    assert model.n_iter_ < 15
    assert log_loss(y, model.predict_proba(X)) < 1.002 * log_loss(y, whole.predict_proba(X))


@pytest.mark.slow
def test_a_signal_stops_the_work_between_passes(tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(size=(40_000, 30))
    sc.write_dataset(tmp_path / "s.zarr", X, (X[:, :15] * X[:, 15:]).argmax(axis=1))
    fit = ["fit", "s.zarr", "-m", "additive", "--threads", "2", "-o", "m.sclf"]
    with subprocess.Popen([sys.executable, "-m", "stream_clf", *fit], cwd=tmp_path) as process:
        try:
            while sum(psutil.Process(process.pid).cpu_times()[:2]) < 6:
                assert process.poll() is None
                time.sleep(0.1)
            process.terminate()
            assert process.wait(2) == 143
        finally:
            process.kill()
