"""Hold-outs and folds by time, order and group."""

import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import stream_clf as sc
from stream_clf.cli.app import run
from stream_clf.data import splits
from stream_clf.errors import DataError

N = 1200
KINDS = {
    "time": ({"time": "day"}, False),
    "order": ({}, True),
    "group": ({"group": "user"}, False),
    "time and group": ({"time": "day", "group": "user"}, False),
    "order and group": ({"group": "user"}, True),
}
each_kind = pytest.mark.parametrize("kind", KINDS)
pytestmark = pytest.mark.filterwarnings("ignore:The rows are split")


@pytest.fixture
def table():
    """Unsorted, with tied days. Half of the rows are of lasting users, and half of brief ones."""
    random = np.random.default_rng(0)
    day, x = random.integers(0, 60, N), random.normal(size=N)
    user = np.where(random.random(N) < 0.5, random.integers(0, 40, N), 100 + day // 3)
    y = np.digitize(x + day / 30 + random.normal(size=N), [0.5, 1.5])
    return pd.DataFrame({"row": np.arange(N), "x": x, "day": day, "user": user, "y": y})


def read(table, folder, pieces=5, **roles):
    unused = [name for name in ("day", "user") if name not in roles.values()]
    table.drop(columns=unused).to_csv(folder / "rows.csv", index=False)
    data = sc.open_dataset(folder / "rows.csv", label="y", numeric=["row"], **roles)
    return data.derived([piece for loader in data.loaders for piece in loader.cut(pieces)])


def rows_of(data):
    return np.concatenate([loader.load().rows[:, 0] for loader in data.loaders]).astype(int)


def sides_of(data, split):
    sides = [split.sides(loader.load()) for loader in data.loaders]
    return [np.flatnonzero(side) for side in np.hstack(sides)]


def check_honest(table, kind, train, test):
    assert len(train) and len(test) and not set(train) & set(test)
    if kind != "group":
        when = table["day" if "time" in kind else "row"]
        assert when[train].max() < when[test].min()
    if "group" in kind:
        assert not set(table.user[train]) & set(table.user[test])


@each_kind
def test_holdouts_are_honest_at_every_depth_and_chunking(table, tmp_path, kind):
    roles, ordered = KINDS[kind]
    train, test = read(table, tmp_path, **roles).split(0.25, ordered=ordered)
    check_honest(table, kind, rows_of(train), rows_of(test))
    assert f"split by {kind}" in repr(test)
    if " and " not in kind:
        assert train.n_rows + test.n_rows == N and abs(test.n_rows / N - 0.25) < 0.02
    check_honest(table, kind, *map(rows_of, train.split(0.25, ordered=ordered)))
    again = read(table, tmp_path, pieces=1, **roles).split(0.25, ordered=ordered)
    assert [rows_of(side).tolist() for side in again] == [
        rows_of(side).tolist() for side in (train, test)
    ]
    result = sc.compare(
        read(table, tmp_path, **roles), holdout=0.25, models=["gaussian-nb"], ordered=ordered
    )
    assert (result.split, result.n_rows_left_out) == (kind, N - train.n_rows - test.n_rows)
    expected = sc.evaluate(sc.GaussianNB().fit(train), test).accuracy
    assert result.ranking[0].score == pytest.approx(expected)


@each_kind
def test_folds_are_honest_and_score_as_separate_fits(table, tmp_path, kind):
    roles, ordered = KINDS[kind]
    data, X, y = read(table, tmp_path, **roles), table[["row", "x"]].to_numpy(), table.y.to_numpy()
    sides = [
        sides_of(data, split) for split in data.run(splits.folds(data.schema, 3, 0, ordered)).each
    ]
    for train, test in sides:
        check_honest(table, kind, train, test)
    scaled = make_pipeline(sc.features.StandardScaler(), sc.GaussianNB())
    for ours, theirs in [
        (sc.GaussianNB(), GaussianNB()),
        (scaled, GaussianNB()),
        (sc.KNeighborsClassifier(1), make_pipeline(StandardScaler(), KNeighborsClassifier(1))),
    ]:
        result = sc.cross_validate(ours, data, 3, ordered=ordered)
        expected = [theirs.fit(X[a], y[a]).score(X[b], y[b]) for a, b in sides]
        np.testing.assert_allclose(result.scores[0], expected, atol=0.004)
    assert result.to_dict()["split"] == kind
    folds = np.full(N, -1)
    for number, (_, test) in enumerate(sides):
        folds[test] = number
    np.testing.assert_array_equal(result.folds(), folds)
    np.testing.assert_array_equal(result.folds([900, 3, 900]), folds[[900, 3, 900]])


def test_ordered_folds_are_those_of_scikit_learn(table):
    X, y = table[["x"]].to_numpy()[:1003], table.y.to_numpy()[:1003]
    result = sc.cross_validate(
        sc.SGDLogisticRegression(max_iter=1, tol=None), (X, y), 4, ordered=True
    )
    folds = pickle.loads(pickle.dumps(result)).folds()
    for number, (_, test) in enumerate(TimeSeriesSplit(4).split(X)):
        np.testing.assert_array_equal(np.flatnonzero(folds == number), test)


def test_only_groups_that_span_the_cut_lose_rows(table, tmp_path):
    data = read(table, tmp_path, time="day", group="user")
    with pytest.warns(UserWarning, match="left out") as caught:
        train, test = map(rows_of, data.split())
    lost = table.drop(index=[*train, *test])
    assert f"{len(lost)} rows" in str(caught[0].message)
    late = table.day >= table.day[test].min()
    assert set(lost.user) == set(table.user[late]) & set(table.user[~late])
    assert set(table.user) == set(table.user[[*train, *test]])

    with warnings.catch_warnings(action="error"):
        brief = read(table.assign(user=table.day), tmp_path, time="day", group="user").split()
    assert sum(side.n_rows for side in brief) == N


def test_little_room_changes_no_split_and_too_many_groups_stay_apart(table, tmp_path, monkeypatch):
    data = read(table, tmp_path, time="day", group="user")
    expected = rows_of(data.split()[1])
    monkeypatch.setattr(splits, "room_for_groups", lambda *_: 500)
    np.testing.assert_array_equal(rows_of(data.split()[1]), expected)
    monkeypatch.setattr(splits, "_MOST_SHARED_GROUPS", 10)
    monkeypatch.setattr(splits, "_SAMPLED_ROWS", 200)
    check_honest(table, "time and group", *map(rows_of, data.split()))


def test_ties_move_cuts_apart_or_are_refused(table, tmp_path):
    table["day"] = np.clip(table.day, 0, 3)
    data = read(table, tmp_path, time="day")
    folds = sc.cross_validate(sc.GaussianNB(), data, 3).folds()
    np.testing.assert_array_equal(folds, table.day - 1)
    with pytest.raises(DataError, match="too few distinct times for 4 folds"):
        sc.cross_validate(sc.GaussianNB(), data, 4)
    with pytest.raises(DataError, match="too few groups"):
        read(table.assign(user=1), tmp_path, group="user").split()
    with pytest.raises(DataError, match="too few groups"):
        read(table.assign(user=1), tmp_path, group="user", time="day").split()


def test_rows_that_lack_the_column_are_refused(table, tmp_path):
    like = read(table, tmp_path, time="day")
    table[["row", "x"]].to_csv(tmp_path / "new.csv", index=False)
    with pytest.raises(DataError, match="names a time column, which they lack"):
        sc.open_dataset(tmp_path / "new.csv", like=like).split()


def test_commands_say_how_they_split(table, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_csv("rows.csv", index=False)

    def output(command):
        assert not run([*command.split(), "rows.csv", "--label", "y"])
        return " ".join(capsys.readouterr().out.split())

    fit = "fit -m gaussian-nb -o m.npz --classes 0,2 --holdout 0.2 --calibrate"
    report = json.loads(output(f"{fit} --time day --group user --json"))
    assert {how["split"] for how in report["splits"].values()} == {"time and group"}
    assert report["splits"]["holdout"]["n_rows_left_out"] > 0
    assert "Holdout split in the order of the rows" in output(f"{fit} --ordered")
    assert "left out of each fold" in output("cv -m gaussian-nb --ordered --group user")
    assert "Split by time" in output("compare --models lda --time day")


@pytest.mark.slow
def test_a_cluster_splits_alike(table, tmp_path, cluster):
    from distributed import Client

    def results():
        data = read(table, tmp_path, time="day", group="user")
        result = sc.cross_validate(sc.SGDLogisticRegression(max_iter=1, tol=None), data, 3)
        errors = sc.LogisticRegression().fit(data.split()[0]).summary().std_err
        return result.folds(), result.scores, errors

    expected = results()
    with Client(cluster):
        for ours, theirs in zip(results(), expected, strict=True):
            np.testing.assert_allclose(ours, theirs)
