import functools

import numpy as np
import pandas as pd
import pytest

import stream_clf as sc

pytestmark = pytest.mark.slow


def visits(n, seed, n_classes):
    """The label depends on gaps, on few and many levels, on an id and on a pair of levels."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(4, 3000))
    user, page, site = rng.integers(0, 150, n), rng.integers(0, 60, n), rng.integers(0, 5, n)
    frame = pd.DataFrame(
        {
            "price": rng.normal(size=n).round(1),
            "stay": rng.exponential(size=n),
            "user": user * 7.0,
            "page": pd.Series([f"p{k}" for k in page], dtype=object),
            "site": pd.Series([f"s{k}" for k in site], dtype=object),
            "day": pd.to_datetime(rng.integers(0, 900, n), unit="D"),
        }
    )
    gap = rng.random(n) < 0.1
    score = np.sin(2 * frame.price) + 2 * gap + effects[0, user] + effects[1, page]
    score += effects[2, site] + 2 * effects[3, 5 * page + site] + frame.day.dt.month / 6
    frame.loc[gap, "price"] = np.nan
    for name in "stay", "user", "page", "day":
        frame.loc[rng.random(n) < 0.03, name] = None
    return frame, np.asarray(pd.qcut(score, n_classes, labels=False))


@functools.cache
def fitted(n_classes):
    model = sc.BoostedTreesClassifier(n_estimators=25, max_leaf_nodes=30)
    return model.fit(*visits(6000, 0, n_classes))


def check(engine, model, X, **types):
    labels, numbers = engine(model, X, **types)
    np.testing.assert_allclose(numbers, model.predict_proba(X), atol=engine.tolerance, rtol=0)
    assert labels == model.predict(X).tolist()


@pytest.mark.filterwarnings("ignore::stream_clf.errors.DataWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_trees_agree_on_raw_rows(engine, n_classes):
    rows = visits(300, 1, n_classes)[0]
    rows.loc[:3, "user"], rows.loc[2:5, "page"], rows.loc[5:7, "site"] = 3.5, "new", None
    rows.loc[8:11, "price"] = 1e30, -1e30, 0.0, 1e-30
    check(engine, fitted(n_classes), pd.concat([rows, visits(6000, 0, n_classes)[0][:200]]))


def test_deep_trees_on_an_array_with_gaps(engine):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 4))
    y = np.sin(9 * X[:, 0]) * np.sin(5 * X[:, 1]) + X[:, 2] / 3 > 0
    X[rng.random(X.shape) < 0.05] = np.nan
    model = sc.BoostedTreesClassifier(n_estimators=20, max_leaf_nodes=256).fit(X, y)
    extremes = [*np.nanargmin(X, axis=0), *np.nanargmax(X, axis=0)]
    check(engine, model, X[[*range(200), *extremes]])


@pytest.mark.parametrize("nanoseconds", [0, 1, 999, 123_456_000, 999_999_600])
def test_trees_on_instants_of_any_resolution(database, nanoseconds):
    steps = np.arange(600) % 6
    start = np.datetime64("2021-03-01", "ns") + nanoseconds
    rows = pd.DataFrame({"at": start + steps * np.timedelta64(7, "D")})
    model = sc.BoostedTreesClassifier(n_estimators=5).fit(rows, steps % 2)
    if database.dialect == "mysql" and nanoseconds % 1000:
        with pytest.raises(Exception, match="nanoseconds"):
            database(model, rows, at="TEXT")
        return
    units = ["TIMESTAMP_NS"] if nanoseconds else ["TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP"]
    for kind in ["TEXT"] + units * (database.dialect == "duckdb"):
        check(database, model, rows[:6], at=kind)


def test_trees_without_splits(engine):
    X = np.ones((40, 2))
    check(engine, sc.BoostedTreesClassifier(n_estimators=3).fit(X, np.arange(40) % 4 > 0), X[:2])


def test_a_forest_too_large_for_sql_is_refused_and_fits_onnx(tmp_path):
    rng = np.random.default_rng(0)
    model = sc.BoostedTreesClassifier(n_estimators=20, max_leaf_nodes=256)
    model.fit(rng.normal(size=(20_000, 3)), rng.integers(0, 30, 20_000))
    with pytest.raises(sc.DataError, match=r"over 250,000 coefficients.*trees"):
        sc.export(model, tmp_path / "m.sql")
    sc.export(model, tmp_path / "m.onnx")


@functools.cache
def adult(folder):
    frame = pd.read_csv(folder / "adult/adult.data", header=None, skipinitialspace=True)
    X = frame.drop(columns=14).add_prefix("c")
    return sc.BoostedTreesClassifier().fit(X, frame[14]), X[:50]


@pytest.mark.filterwarnings("ignore::stream_clf.errors.DataWarning")
def test_the_default_trees_of_adult_agree(engine, public_data):
    """Its weighting column is an id with few rows a value, whose pairs would fill the export."""
    check(engine, *adult(public_data))
