"""Standard errors of data that is read with `group`, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import stream_clf as sc
from stream_clf.cli.app import run
from stream_clf.solvers.likelihood import fit as likelihood

N, GROUPS = 1500, 70


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    user = random.integers(0, GROUPS, N)
    a, b = 50 + random.normal(size=GROUPS)[user], random.normal(size=N)
    score = a - 50 + b + 2 * random.normal(size=GROUPS)[user] + random.logistic(size=N)
    columns = {"a": a, "b": b, "user": user, "w": random.integers(1, 4, N)}
    return pd.DataFrame(columns | {"two": 1 * (score > 0), "three": np.digitize(score, [-1, 1])})


def read(table, folder, label, *more, **options):
    table[["a", "b", "user", label, *more]].to_csv(folder / "rows.csv", index=False)
    data = sc.open_dataset(folder / "rows.csv", label=label, group="user", **options)
    return data.derived([piece for loader in data.loaders for piece in loader.cut(4)])


def expected(kind, table, y, **more):
    model = kind(np.asarray(y), sm.add_constant(table[["a", "b"]].to_numpy()), **more)
    return model.fit(disp=0, cov_type="cluster", cov_kwds={"groups": table.user.to_numpy()}).bse


@pytest.mark.parametrize(
    ("ours", "theirs", "label"),
    [
        (sc.LogisticRegression, sm.Logit, "two"),
        (sc.ProbitRegression, sm.Probit, "two"),
        (sc.LogisticRegression, sm.MNLogit, "three"),
    ],
)
def test_they_equal_statsmodels_in_any_number_of_passes(
    table, tmp_path, monkeypatch, ours, theirs, label
):
    data, errors = read(table, tmp_path, label), expected(theirs, table, table[label])
    model = ours(C=np.inf).fit(data)
    np.testing.assert_allclose(model.summary().std_err, errors, rtol=1e-5)
    plain = ours(C=np.inf).fit(data.derived(data.loaders, recipe=None))
    assert (plain.n_passes_, plain.summary().n_groups) == (model.n_passes_ - 1, None)

    monkeypatch.setattr(likelihood, "room_for_groups", lambda *_: 4000)
    cramped = ours(C=np.inf).fit(data)
    assert cramped.n_passes_ > model.n_passes_ + 2 and cramped.summary().n_groups == GROUPS
    np.testing.assert_allclose(cramped.summary().std_err, errors, rtol=1e-5)


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
def test_weights(table, tmp_path):
    model = sc.LogisticRegression(C=np.inf).fit(read(table, tmp_path, "two", "w", weight="w"))
    more = {"family": sm.families.Binomial(), "freq_weights": table.w.to_numpy()}
    errors = expected(sm.GLM, table, table.two, **more)
    np.testing.assert_allclose(model.summary().std_err, errors, rtol=1e-5)


def test_one_against_the_rest_and_a_weak_penalty(table, tmp_path):
    data = read(table, tmp_path, "three")
    ovr = sc.LogisticRegression(C=np.inf, multi_class="ovr").fit(data).summary()
    errors = expected(sm.Logit, table, 1 * (table.three == 2))
    np.testing.assert_allclose(ovr.std_err[:, 2], errors, rtol=1e-5)
    penalised = sc.LogisticRegression(C=1e4, solver="irls").fit(data).summary()
    errors = expected(sm.MNLogit, table, table.three)
    np.testing.assert_allclose(penalised.std_err, errors, rtol=1e-4)


def test_an_aliased_column_changes_nothing_and_one_group_gives_none(table, tmp_path):
    data = read(table.assign(twin=2 * table.b), tmp_path, "two", "twin")
    errors = sc.LogisticRegression(C=np.inf).fit(data).summary().std_err
    np.testing.assert_allclose(errors, [*expected(sm.Logit, table, table.two), np.nan], rtol=1e-5)
    alone = sc.LogisticRegression().fit(read(table.assign(user=1), tmp_path, "two")).summary()
    assert alone.n_groups == 1 and np.isnan(alone.std_err).all()


def test_the_model_file_keeps_them(table, tmp_path, capsys):
    data = read(table, tmp_path, "two")
    model = sc.cross_validate(sc.LogisticRegression(C=np.inf), data, 2).best_model
    sc.save(model, tmp_path / "m.npz")
    errors = sc.load(tmp_path / "m.npz").summary().std_err
    np.testing.assert_allclose(errors, expected(sm.Logit, table, table.two), rtol=1e-5)
    run(["info", str(tmp_path / "m.npz")])
    assert f"clustered, in {GROUPS} groups" in capsys.readouterr().out
