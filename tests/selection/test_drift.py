"""`drift` names the columns that have changed, and no others."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from stream_clf.cli.app import run


def table(n_rows, seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(n_rows, 3)) + 5, columns=["strong", "weak", "idle"])
    rows["count"] = random.poisson(0.5, n_rows)
    rows["gappy"] = np.where(random.random(n_rows) < 0.2, np.nan, random.lognormal(size=n_rows))
    rows["job"] = random.choice(["clerk", "cook", "pilot", None], n_rows, p=[0.5, 0.3, 0.1, 0.1])
    rows["shop"] = [f"s{n}" for n in random.zipf(1.3, n_rows)]
    score = 2 * rows.strong + 0.5 * rows.weak - 12.5 + (rows.job == "cook")
    return rows, (score + random.logistic(size=n_rows) > 0).astype(int)


def arrays(n_rows, width, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, width))
    X[:, ::3] = np.floor(np.exp(X[:, ::3]))
    return X, np.arange(n_rows) % 2


@pytest.fixture(scope="module")
def model():
    return sc.LogisticRegression().fit(*table(6000, 0))


@pytest.mark.filterwarnings("ignore::stream_clf.DataWarning")
def test_changed_columns_are_ranked_by_their_effect(model):
    rows, _ = table(3000, 1)
    assert sc.drift(model, rows).drifted == []
    moved = rows.assign(strong=rows.strong + 1, weak=rows.weak + 1.5, idle=rows.idle + 3)
    shift = sc.drift(model, moved)
    assert shift.drifted == ["strong", "weak", "idle"]
    restored = model.predict_proba(moved.assign(strong=rows.strong)) - model.predict_proba(moved)
    found = shift.to_frame().loc["strong"]
    assert found.effect == pytest.approx(np.abs(restored).mean(), rel=0.25)
    assert found.psi == pytest.approx(1, rel=0.2)  # of normals, it is the squared distance


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_effects_of_many_columns_at_once(container):
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(2, 6000, 40)), np.linspace(0.1, 1, 40)
    model = sc.RidgeClassifier().fit(container(X[0]), X[0] @ weights > 0)
    effects = sc.drift(model, container(X[1] + 3)).to_frame().effect
    found = effects[[f"x{j}" for j in range(40)]].to_numpy()
    assert found == pytest.approx(3 * np.abs(model.coef_.ravel()), rel=0.15)


def test_a_few_rows_all_count_towards_the_effect():
    X, y = arrays(3000, 3, 0)
    model = sc.RidgeClassifier().fit(X, y)
    later = X[:60] + 10
    later[7, 1] = 1e6
    effect = sc.drift(model, later).to_frame().effect["x1"]
    assert effect == pytest.approx(abs(model.coef_.ravel()[1]) * 1e6 / 60, rel=0.01)


@pytest.mark.filterwarnings("ignore::stream_clf.DataWarning")
def test_the_effect_of_a_category_and_of_gaps():
    rows, _ = table(4000, 0)
    y = rows.gappy.isna() | (rows.job == "cook")
    model = sc.LogisticRegression().fit(rows, y)
    effects = sc.drift(model, rows.assign(job="clerk", gappy=rows.gappy.fillna(0.1))).to_frame()
    assert effects.effect[["job", "gappy"]].tolist() == pytest.approx([0.3, 0.2], abs=0.04)


@pytest.mark.filterwarnings("ignore::stream_clf.DataWarning")
def test_shares_of_missing_unseen_and_outlying_values(model):
    rows, _ = table(2000, 2)
    rows.loc[:599, "weak"], rows.loc[:399, "job"], rows.loc[:499, "idle"] = np.nan, "diver", -999
    found = sc.drift(model, rows).to_frame()
    assert set(found.index[found.drifted]) == {"weak", "job", "idle"}
    assert found.missing.to_dict() == pytest.approx(rows.isna().mean().to_dict())
    assert found.unseen["job"] == 0.2
    assert found.out_of_range["idle"] == pytest.approx(0.25, abs=0.005)


@pytest.mark.parametrize("n_train", [20, 50, 400, 20_000])
@pytest.mark.parametrize("n_new", [1, 50, 20_000])
def test_noise_of_either_side_raises_no_alarm(n_train, n_new):
    model = sc.GaussianNB().fit(*arrays(n_train, 300, 0))
    assert sc.drift(model, arrays(n_new, 300, 1)[0]).drifted == []


@pytest.mark.filterwarnings("ignore::stream_clf.DataWarning")
def test_most_of_many_levels_vanish():
    random = np.random.default_rng(0)

    def shops(n_rows, step=1):
        names = np.sort([f"s{n}" for n in range(900)])[::step]
        return pd.DataFrame({"shop": random.choice(names, n_rows)})

    model = sc.BernoulliNB().fit(shops(9000), np.arange(9000) % 2)
    for n_rows in 1, 30, 300, 3000:  # few rows lack most levels too
        assert sc.drift(model, shops(n_rows)).drifted == []
    assert sc.drift(model, shops(3000, step=2)).drifted == ["shop"]
    shift = sc.drift(model, shops(3000, step=10))
    assert shift.drifted == ["shop"]
    assert shift.figures["psi"] == pytest.approx([0.9 * np.log(0.9 * 400)], rel=0.1)
    small = sc.BernoulliNB().fit(shops(40), np.arange(40) % 2)  # its levels are mostly chance
    assert sc.drift(small, shops(100)).drifted == []


ROUNDINGS = {
    "float32": lambda X: X.astype(np.float32),
    "six digits": lambda X: np.char.mod("%g", X).astype(float),
    "last bit": lambda X: X * (1 + 2**-52),
    "some rows": lambda X: np.vstack([X[:500].astype(np.float32), X[500:]]),
}


@pytest.mark.filterwarnings("ignore:The variance floor")
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_rounding_on_either_side_is_no_drift(rounding):
    random, y = np.random.default_rng(0), np.arange(1000) % 2
    columns = [0.1, 0.2, 0.3], [-1 / 3, 0, 2e4 / 3], [0.7], np.arange(30) / 7
    X = np.column_stack([random.choice(values, 1000) for values in columns])
    rounded = ROUNDINGS[rounding](X)
    for old, new in (X, rounded), (rounded, X):
        found = sc.drift(sc.GaussianNB().fit(old, y), new).figures
        assert found["psi"].max() < 0.01
        assert not found["out_of_range"].any()


@pytest.mark.parametrize(
    ("values", "step"),
    [([20240101], 1), ([0, 202401], 1), ([1e9, 1e9 + 1], 1), ([52.52001, 52.52002], 2e-5)],
)
def test_a_small_step_far_from_zero_is_not_rounding(values, step):
    random = np.random.default_rng(0)
    X = np.column_stack([random.choice(values, 400), random.normal(size=400)])
    model = sc.GaussianNB().fit(X, np.arange(400) % 2)
    X[X[:, 0] > 0, 0] += step
    assert sc.drift(model, X).drifted == ["x0"]


def in_batches(X, y):
    model = sc.GaussianNB()
    order = np.argsort(X[:, 2])  # no batch is like the whole
    for batch in np.array_split(order, 150):
        model.partial_fit(X[batch], y[batch], classes=[0, 1])
    return model


def merged(X, y):
    low = X[:, 2] < 1
    return sc.GaussianNB().fit(X[low], y[low]).merge(sc.GaussianNB().fit(X[~low], y[~low]))


def after(step):
    return lambda X, y: make_pipeline(step, sc.GaussianNB()).fit(X, y)


WAYS = {
    "svm": lambda X, y: sc.LinearSVM().fit(X, y),
    "online": lambda X, y: sc.SGDLogisticRegression(tol=None, max_iter=2).fit(X, y),
    "neighbors": lambda X, y: sc.KNeighborsClassifier().fit(X, y),
    "auto": lambda X, y: sc.AutoClassifier().fit(X, y),
    "pca": after(sc.features.PCA(2)),
    "quadratic": after(sc.features.QuadraticFeatures()),
    "calibrate": lambda X, y: sc.calibrate(
        sc.GaussianNB().fit(X, y), X[X[:, 2] > 0], y[X[:, 2] > 0]
    ),
    "tune": lambda X, y: sc.tune_thresholds(sc.GaussianNB(), (X, y)),
    "cv": lambda X, y: sc.cross_validate(sc.GaussianNB(), (X, y), refit=True).best_model,
    "compare": lambda X, y: sc.compare((X, y), models=["gaussian-nb"]).best_model,
    "partial_fit": in_batches,
    "merge": merged,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("way", WAYS)
def test_every_way_to_a_model_keeps_a_profile(way, tmp_path):
    sc.save(WAYS[way](*arrays(3000, 5, 0)), tmp_path / "model")
    X, _ = arrays(1000, 5, 1)
    X[:, 1] *= 10
    X[:, 4] = np.nan
    assert sorted(sc.drift(sc.load(tmp_path / "model"), X).drifted) == ["x1", "x4"]


def test_chunks_change_nothing(tmp_path):
    (X, y), (new, _) = arrays(9000, 4, 0), arrays(500, 4, 1)
    found = []
    for chunk_rows in 77, 9000:
        data = sc.write_dataset(tmp_path / str(chunk_rows), X, y, chunk_rows=chunk_rows)
        found.append(sc.drift(sc.GaussianNB().fit(data), new).to_dict())
    assert found[0] == found[1]
    assert sc.drift(sc.KNeighborsClassifier().fit(data), new).to_dict() == found[0]


def test_texts_and_wide_arrays_are_judged_as_a_whole():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in random.zipf(1.2, 12)) for _ in range(2000)]
    model = sc.MultinomialNB().fit(texts[:1000], np.arange(1000) % 2)
    assert sc.drift(model, texts[1000:]).drifted == []
    assert sc.drift(model, ["another language"] * 100).drifted == ["text"]
    X = sparse.random_array((2000, 100_000), density=2e-4, format="csr", rng=0)
    model = sc.MultinomialNB().fit(X[:1000], np.arange(1000) % 2)
    assert sc.drift(model, X[1000:]).drifted == []
    assert sc.drift(model, X[1000:] * 3).drifted == ["(all columns)"]


@pytest.mark.slow
@pytest.mark.parametrize("command", [["fit", "--model", "logistic"], ["learn"]])
def test_command(command, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (rows, y), (new, _) = table(9000, 0), table(3000, 1)
    rows.assign(y=y).to_csv("train.csv", index=False)
    new.assign(count=new["count"] * 12, weak=np.nan, job="diver").to_csv("new.csv", index=False)
    assert run([*command, "train.csv", "--label", "y", "--cross", "all", "-o", "m"]) == 0
    capsys.readouterr()
    assert run(["drift", "m", "new.csv", "--json", "--report", "drift.html"]) == 0
    assert sorted(json.loads(capsys.readouterr().out)["drifted"]) == ["count", "job", "weak"]
    assert Path("drift.html").read_text().count("<img") == 7


def test_the_report_plots_each_column(tmp_path):
    X, y = arrays(500, 2, 0)
    model = sc.GaussianNB().fit(X, y)
    sc.report.write_report(tmp_path / "drift.html", model, sc.drift(model, X * [1, 9]))
    page = (tmp_path / "drift.html").read_text()
    assert [page.count(word) for word in ("<img", "Drifted,", "Stable,")] == [2, 1, 1]


def test_an_older_model_has_no_profile():
    model = sc.load(Path(__file__).parents[1] / "fixtures/models-v2/centroid.sclf")
    with pytest.raises(sc.DataError, match="no profile"):
        sc.drift(model, np.zeros((1, model.n_features_in_)))


def test_other_units_in_a_public_table(public_data):
    bank = pd.read_csv(public_data / "bank/bank.csv", sep=";")
    model, new = sc.LogisticRegression().fit(sc.open_dataset(bank[::2], label="y")), bank[1::2]
    assert sc.drift(model, new).drifted == []
    changes = {"age": new.age * 12, "balance": new.balance / 100, "duration": new.duration / 60}
    with pytest.warns(sc.DataWarning, match="campaign"):
        drifted = sc.drift(model, new.assign(**changes, campaign=np.nan)).drifted
    assert drifted[0] == "duration"
    assert set(drifted) == {*changes, "campaign"}
