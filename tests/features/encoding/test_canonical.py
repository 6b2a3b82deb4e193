"""A typed value means the same at any resolution, and by any way in."""

import datetime as dt
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import stream_clf as sc
from tests.tables import assert_same_rows, encoded, written

SECONDS = [0, 3600, 90_000, 60] * 5


def times(unit, zone=None):
    def cast(kind, seconds, other):
        return pa.array(seconds, kind).cast(other)

    clock = pa.time64(unit) if unit in ("us", "ns") else pa.time32(unit)
    instants = cast(pa.timestamp("s", zone), SECONDS, pa.timestamp(unit, zone))
    waits = cast(pa.duration("s"), SECONDS, pa.duration(unit))
    at = cast(pa.time32("s"), [second % 86_400 for second in SECONDS], clock)
    return pa.table({"wait": waits, "term": waits, "at": at, "day": instants, "y": instants})


@pytest.mark.parametrize(("unit", "zone"), [("s", None), ("ms", "Asia/Tokyo"), ("ns", None)])
def test_times_mean_the_same_at_any_resolution(unit, zone):
    options = {"label": "y", "categorical": ["term", "day"], "group": "day"}
    train = encoded(times("us"), **options)
    assert train.column("wait") == SECONDS
    assert {"term=3600", "at=00:00:00", "at=01:00:00", "day=1970-01-01"} < set(train.names)
    assert train.y[:2] == ["1970-01-01", "1970-01-01 01:00:00"]
    assert encoded(times(unit, zone), **options).recipe == train.recipe
    later = encoded(times(unit, zone), like=train)
    assert_same_rows(later, train)
    assert not later.warnings
    for key, values in train.chunks[0].extras.items():
        np.testing.assert_array_equal(later.chunks[0].extras[key], values)


def test_a_fraction_of_a_second_is_kept(tmp_path):
    table = pa.table({"at": [dt.time(0, 0, 10), dt.time(0, 0, 10, 500_000), None]})
    assert encoded(table).names == ["at=00:00:10", "at=00:00:10.5", "at=?"]
    text = written(tmp_path, "at,x\n00:00:10,1\n00:00:10.5,1\n,1\n")
    assert_same_rows(encoded(text, like=encoded(table)), encoded(table))


def rates(scale):
    values = map(Decimal, ["1.5", "0", "100", "-0.25"] * 5)
    return pa.table({"rate": pa.array(values, pa.decimal128(20, scale)), "shop": ["a", "b"] * 10})


@pytest.mark.parametrize("more", [{}, {"hash_bits": 8}, {"cross": [("rate", "shop")]}])
def test_a_decimal_is_one_level_at_any_scale(more, tmp_path):
    train = encoded(rates(3), categorical=["rate"], **more)
    assert encoded(rates(10), categorical=["rate"], **more).recipe == train.recipe
    text = written(tmp_path, "rate,shop\n" + "1.500,a\n0.000,b\n100.000,a\n-0.250,b\n" * 5)
    for later in rates(2), rates(10), rates(2).to_pandas().astype({"rate": float}), text:
        assert_same_rows(encoded(later, like=train), train)


def test_a_decimal_finds_the_level_of_a_float():
    train = encoded(rates(2).to_pandas().astype({"rate": float}), categorical=["rate"])
    assert train.names[:4] == ["rate=-0.25", "rate=0", "rate=1.5", "rate=100"]
    assert_same_rows(encoded(rates(10), like=train), train)


@pytest.mark.parametrize(
    "options",
    [
        {"categorical": ["rate"], "hash_bits": 8},
        {"categorical": ["rate"], "cross": "all"},
        {"cross": [("rate", "shop")]},
        {"cross": [("rate", "shop")], "drop": ["rate"]},
    ],
    ids=str,
)
def test_a_decimal_finds_the_hashed_or_crossed_level_of_a_float(options, tmp_path):
    floats = rates(2).to_pandas().astype({"rate": float})
    train = encoded(floats, **options)
    text = written(tmp_path, "rate,shop\n" + "1.500,a\n0.000,b\n100.000,a\n-0.250,b\n" * 5)
    for later in rates(3), rates(10), text:
        assert_same_rows(encoded(later, like=train), train)
    model = sc.LogisticRegression().fit(
        sc.open_dataset(floats.assign(y=[1, 0, 0, 0] * 5), label="y", **options)
    )
    row = {"rate": Decimal("1.500"), "shop": "a"}
    assert model.predict_proba_one(row)[1] == pytest.approx(model.predict_proba(floats)[0, 1])


@pytest.mark.parametrize("first", [2.0, np.nan])
@pytest.mark.parametrize("options", [{"hash_bits": 8}, {"cross": [("rate", "shop")]}], ids=str)
def test_a_decimal_finds_the_level_of_a_float_whose_fractions_came_late(options, first):
    floats = pd.DataFrame({"rate": [first] * 20_000 + [1.5, 0.25], "shop": "a"})
    train = encoded(floats, categorical=["rate"], **options)
    later = pa.table({"rate": [Decimal("1.500"), Decimal("0.250")], "shop": ["a", "a"]})
    np.testing.assert_array_equal(encoded(later, like=train).X, train.X[-2:])


@pytest.mark.parametrize("spelling", ["1.5", "1.500"])
def test_a_decimal_finds_the_crossed_level_of_a_text_file(spelling, tmp_path):
    path = written(tmp_path, f"rate,shop\n{spelling},a\n2,b\n")
    train = encoded(path, cross=[("rate", "shop")], drop=["rate"])
    later = pa.table({"rate": [Decimal("1.500"), Decimal("2.000")], "shop": ["a", "b"]})
    assert_same_rows(encoded(later, like=train), train)


def test_levels_in_text_keep_their_last_zeros(tmp_path):
    train = encoded(written(tmp_path, "v,x\n1.10,1\n1.1,2\n"), categorical=["v"])
    assert train.names[:2] == ["v=1.1", "v=1.10"]
    typed = pa.table({"v": [Decimal("1.10")], "x": [1]})
    assert encoded(typed, like=train).column("v=1.10") == [1]


def test_a_recipe_without_canonical_columns_reads_a_duration_in_its_own_unit():
    train = encoded(pa.table({"wait": [1000, 5000]}))
    assert "canonical" not in train.recipe
    later = pa.table({"wait": pa.array([2000], pa.duration("ms"))})
    assert encoded(later, like=train).column("wait") == [2000]


def test_one_row_takes_times_of_any_unit():
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(np.arange(60), "D")
    frame = pd.DataFrame({"day": days, "wait": pd.to_timedelta(np.arange(60) % 7, "h")})
    model = sc.LogisticRegression().fit(frame, np.arange(60) % 7 > 3)
    expected = model.predict_proba(frame[5:6])[0, 1]
    for wait in dt.timedelta(hours=5), np.timedelta64(5, "h"), pd.Timedelta("5h"), 18_000:
        row = {"day": np.datetime64("2021-01-06"), "wait": wait}
        assert model.predict_proba_one(row)[True] == pytest.approx(expected)


def test_levels_that_are_typed_times_are_not_exported(tmp_path):
    model = sc.LogisticRegression().fit(times("s").select(["at"]), [0, 1] * 10)
    with pytest.raises(sc.DataError, match="levels of 'at' are times"):
        sc.export(model, tmp_path / "model.sql")


@pytest.mark.parametrize("n_open", [1, 150])
def test_placeholder_dates_do_not_squeeze_the_trend(n_open):
    days = (np.datetime64("2019-12-01") + np.arange(101)).astype(str).tolist()
    frame = pd.DataFrame({"ends": [*days, "0001-01-01", *["9999-12-31"] * n_open, None]})
    trend = [*np.arange(101) / 100, -1, *[2] * n_open]
    for chunk_rows in 7, 1000:
        train = encoded(frame, chunk_rows=chunk_rows)
        assert train.column("ends") == pytest.approx([*trend, np.mean(trend)])


@pytest.mark.slow
def test_one_row_may_have_gaps_where_an_array_may():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = X[:, 0] > 0.3 * X[:, 1]
    X[::5, 1] = np.nan
    model = sc.AdditiveClassifier().fit(X, y)
    expected = model.predict_proba(np.array([[0.1, np.nan]]))[0, 1]
    for gap in np.nan, None:
        assert model.predict_proba_one({"x0": 0.1, "x1": gap})[True] == pytest.approx(expected)


def test_a_period_is_its_first_instant():
    months = pd.Series([*pd.period_range("2020-11", periods=20, freq="M"), None], dtype="period[M]")
    train = encoded(pd.DataFrame({"billed": months}))
    assert_same_rows(train, encoded(pd.DataFrame({"billed": months.dt.to_timestamp()})))
    days = pd.DataFrame({"billed": months.dt.asfreq("D", "start")})
    assert_same_rows(encoded(days, like=train), train)


def test_all_spellings_of_a_boolean_label_are_one_class(tmp_path):
    path = written(tmp_path, "x,y\n" + "1,TRUE\n2,false\n3,true\n4,FALSE\n5,yes\n" * 3)
    train = encoded(path, label="y", label_map={"yes": "true"})
    assert train.y == ["True", "False", "True", "False", "True"] * 3
    assert not train.warnings
    assert encoded(path, like=train).y == train.y


@pytest.mark.parametrize("categorical", [None, ["month"]])
def test_a_period_in_a_dict_means_what_it_does_in_a_frame(categorical):
    picks = np.arange(200) % 4
    months = pd.period_range("2020-01", periods=4, freq="M")[picks]
    table = pd.DataFrame({"month": months, "y": picks > 1})
    model = sc.LogisticRegression().fit(sc.open_dataset(table, label="y", categorical=categorical))
    rows, expected = table[["month"]][:4].to_dict("records"), model.predict_proba(table[:4])[:, 1]
    assert (expected > 0.5).tolist() == [False, False, True, True]
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], expected)
    np.testing.assert_allclose([model.predict_proba_one(row)[True] for row in rows], expected)


def test_the_mean_of_a_column_is_exact():
    rng = np.random.default_rng(0)
    huge = rng.normal(size=200) * 10.0 ** rng.integers(-320, 30, 200)
    columns = {"wide": huge, "cancels": np.r_[huge[:99], 0.1, 0.2, -huge[:99]]}
    recipe = encoded(pa.table(columns), chunk_rows=7).recipe
    exact = [float(sum(map(Fraction, values.tolist())) / 200) for values in columns.values()]
    assert [column["mean"] for column in recipe["inputs"]] == exact
