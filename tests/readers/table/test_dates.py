"""Dates as features."""

import datetime
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stream_clf as sc
from stream_clf.features.encoding.kinds.date import parsed
from stream_clf.features.encoding.recipe import Recipe
from tests.tables import assert_same_rows, encoded, written


def orders(n_rows=400):
    random = np.random.default_rng(0)
    when = pd.Series(pd.to_datetime(random.integers(-(10**8), 10**9, n_rows), unit="s"))
    late = (when.dt.day_of_week >= 5).astype(int)
    return pd.DataFrame({"when": when.mask(np.arange(n_rows) % 50 == 7), "late": late})


FRAME = orders()


@pytest.fixture(scope="module")
def trained():
    return encoded(FRAME, label="late")


def lines(folder, *cells):
    return written(folder, "when;y\n" + "".join(f"{c};{n % 2}\n" for n, c in enumerate(cells)))


def test_features_equal_those_of_pandas(trained):
    when = FRAME["when"]
    trend = (when - when.min()) / (when.max() - when.min())
    found = {"month": when.dt.month, "weekday": when.dt.day_of_week, "hour": when.dt.hour}
    parts = {f"when:{part}": values.astype("Int64") for part, values in found.items()}
    levels = pd.get_dummies(pd.DataFrame(parts), columns=list(parts), prefix_sep="=")
    absent = when.isna().rename("when_missing")
    expected = pd.concat([trend.fillna(trend.mean()), absent, levels], axis=1)
    assert trained.names == list(expected.columns) and not trained.warnings
    np.testing.assert_allclose(trained.X, expected.to_numpy(float), atol=1e-14)
    schema = trained.data.schema
    assert [(c.name, c.n_levels, c.start, c.stop, c.source) for c in schema.inputs] == [
        ("when", 0, 0, 2, "when"),
        ("when:month", 12, 2, 14, "when"),
        ("when:weekday", 7, 14, 21, "when"),
        ("when:hour", 24, 21, 45, "when"),
    ]
    assert [j for c in schema.inputs for j in c.numbers] == [0]
    commonest = [f"{name}={values.mode()[0]}" for name, values in parts.items()]
    assert [trained.names[j] for j in schema.reference_columns] == commonest


@pytest.mark.parametrize("zone", [None, "UTC", "America/St_Johns"])
@pytest.mark.parametrize("kind", ["s", "ms", "us", "ns", "csv", "iso", "objects", "dask"])
def test_zones_units_and_sources_do_not_matter(kind, zone, trained, tmp_path):
    when = (
        FRAME["when"] if zone is None else FRAME["when"].dt.tz_localize("UTC").dt.tz_convert(zone)
    )
    source = frame = FRAME.assign(when=when)
    if kind == "csv":
        frame.to_csv(source := tmp_path / "t.csv", index=False)
    elif kind == "iso":
        source = frame.assign(when=when.map(pd.Timestamp.isoformat, na_action="ignore"))
    elif kind == "objects":
        source = frame.astype({"when": object})
    elif kind == "dask":
        source = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)
    else:
        frame.assign(when=when.dt.as_unit(kind)).to_parquet(source := tmp_path / "t.parquet")
    result = encoded(source, label="late", chunk_rows=150)
    assert result.recipe == trained.recipe
    assert_same_rows(result, trained)


def test_spellings_may_be_mixed():
    texts = ["2021-04-03", "2021-04-03T14", "2021-04-03 14:30Z", "1969-12-31 23:59:59,25"]
    texts += ["2020-02-29T01:02:03.123456-0330", "2021-04-03 14:30:00+02", "9999-12-31"]
    times = map(datetime.datetime.fromisoformat, texts)
    expected = [time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp() for time in times]
    assert parsed(pa.array(texts)).tolist() == expected
    assert [parsed(pa.array([text]))[0] for text in texts] == expected
    wrong = ["2021-02-29", "2021-13-01", "2021-01-01 24:01", "0000-00-00", "soon", None]
    assert np.isnan(parsed(pa.array(wrong))).all()


def test_only_parts_that_vary_and_levels_that_were_seen(tmp_path):
    result = encoded(lines(tmp_path, "2024-03-04", "2024-03-06"), label="y", divide=10)
    assert result.names == ["when", "when:weekday=0", "when:weekday=2"]
    days = [datetime.date(2024, 3, 5), datetime.date(2024, 3, 11), None]
    for kind in pa.date32(), pa.date64():
        pq.write_table(pa.table({"when": pa.array(days, kind)}), tmp_path / "new.parquet")
        new = encoded(tmp_path / "new.parquet", like=result)
        assert new.X.tolist() == [[0.5, 0, 0], [3.5, 1, 0], [0.5, 0, 0]]
        assert "1 missing date" in new.warnings and "unseen" not in new.warnings


def test_an_ambiguous_order_is_not_guessed(tmp_path):
    path = lines(tmp_path, "03/04/2021", "04/04/2021")
    for options in {"date": "when"}, {}:
        with pytest.raises(sc.DataError, match=r"column 'when'.*which is the day.*date_order="):
            encoded(path, label="y", **options)
    assert encoded(path, label="y", categorical="when").names[0] == "when=03/04/2021"
    assert encoded(path, label="y", date_order="dmy").names[1] == "when:weekday=5"
    assert encoded(path, label="y", date_order="mdy").names[1] == "when:month=3"


@pytest.mark.slow
@pytest.mark.parametrize(
    "form",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%-d.%-m.%Y %-H:%M", "%-m/%-d/%Y %-I:%M:%S %p", "%m-%d-%Y"),
        *("%Y/%m/%d", "%Y.%-m.%-d %H:%M", "%d %b %Y", "%B %d, %Y", "%d%b%Y", "%Y-%b-%d"),
        *("%a, %d %b %Y %H:%M:%S GMT", "%d/%b/%Y:%H:%M:%S +0200", "%A, %B %-dth %Y"),
    ],
)
def test_other_spellings_are_read_as_pandas_reads_them(form, tmp_path):
    texts = FRAME["when"].dt.strftime(form)
    times = pd.to_datetime(texts, format=form.replace("%-", "%").replace("+0200", "%z"), utc=True)
    expected = encoded(FRAME.assign(when=times), label="late")
    FRAME.assign(when=texts).to_csv(tmp_path / "t.csv", index=False)
    result = encoded(tmp_path / "t.csv", label="late", chunk_rows=100)
    assert_same_rows(result, expected)
    assert not result.warnings
    early = times.dt.day <= 12
    later = encoded(FRAME.assign(when=texts)[early], like=result)
    assert later.X.tolist() == expected.X[early].tolist()


def test_any_row_may_show_the_order_and_all_must_fit_it(tmp_path):
    doubtful = ["01/02/2021", "02/02/2021"] * 800
    result = encoded(lines(tmp_path, *doubtful, "13/02/2021"), label="y", chunk_rows=500)
    assert result.column("when")[:2] == [0, 1 / 12]
    with pytest.raises(sc.DataError, match=r"line 2, .*'02/13/2021' is not in the order 'dmy'"):
        encoded(lines(tmp_path, "02/13/2021"), like=result)
    for chunk_rows in None, 500:
        with pytest.raises(sc.DataError, match=r"line 1603, .*not in the order 'dmy'"):
            path = lines(tmp_path, "13/02/2021", *doubtful, "02/13/2021")
            encoded(path, label="y", chunk_rows=chunk_rows)


def test_a_later_file_may_name_its_own_order(tmp_path):
    train = encoded(lines(tmp_path, "2021-02-01", "2021-02-05"), label="y")
    with pytest.raises(sc.DataError, match=r"line 2.*date_order="):
        encoded(lines(tmp_path, "03/02/2021"), like=train)
    assert encoded(lines(tmp_path, "03/02/2021"), like=train, date_order="dmy").X[0, 0] == 0.5


def test_the_time_may_have_its_day_first():
    days = pd.date_range("2021-01-01", periods=100)[::-1]
    frame = pd.DataFrame({"when": days.strftime("%d/%m/%Y"), "x": np.arange(100.0), "y": 0})
    _, test = sc.open_dataset(frame, label="y", time="when", numeric="x").split(0.1)
    assert test.head(100)["x"].tolist() == list(range(10))


@pytest.mark.parametrize("cell", ["25-Apr-21", "25/04/21", "25 Apr 2021 14:30 EST"])
def test_an_uncertain_century_or_zone_is_refused(cell, tmp_path):
    with pytest.raises(sc.DataError, match=r"line 2, column 'when'.*uncertain century"):
        encoded(lines(tmp_path, cell, cell), label="y")


@pytest.mark.parametrize(
    "cells",
    [
        ("may", "jun"),
        ("May 2021", "Jun 2021"),
        ("3 Mars 20", "a"),
        ("3.11.14", "3.9.21"),
        ("40-47-84", "60-16-13"),
    ],
)
def test_month_names_alone_are_levels(tmp_path, cells):
    assert not encoded(lines(tmp_path, *cells), label="y").warnings


def test_later_rows_are_checked(tmp_path):
    path = lines(tmp_path, *["2021-01-01"] * 1500, "never")
    with pytest.raises(sc.DataError, match="line 1502, column 'when': 'never' is not a date"):
        encoded(path, label="y")
    assert encoded(path, label="y", missing="never").names == ["when", "when_missing"]
    late = lines(tmp_path, *[""] * 1500, "2021-01-01")
    assert encoded(late, label="y").names == ["when", "when_missing"]
    with pytest.raises(sc.DataError, match="line 3, column 'when': 'never' is not a date"):
        encoded(lines(tmp_path, "2021-01-01", "never"), label="y")
    mixed = encoded(lines(tmp_path, "2021-01-01", "2021-01-02", "a", "b", "c"), label="y")
    assert "mixes 2 dates with text" in mixed.warnings
    assert not encoded(lines(tmp_path, "1234-56-78", "1234-56-79"), label="y").warnings


def test_a_recipe_with_dates_as_levels_keeps_them(tmp_path):
    path = lines(tmp_path, "2024-03-04", "2024-03-06")
    earlier = encoded(path, label="y", categorical="when")
    assert encoded(path, like=earlier).X.tolist() == [[1, 0], [0, 1]]
    with pytest.raises(sc.DataError, match=r"date=.*contradicts"):
        encoded(path, like=earlier, date="when")


def test_dates_come_before_hash_buckets(trained):
    result = encoded(FRAME.assign(shop="a"), label="late", hash_bits=4)
    np.testing.assert_array_equal(result.X[:, :45], trained.X)
    assert result.X[:, 45:].sum(1).tolist() == [1] * len(FRAME)
    assert result.data.schema.inputs[-1].start == 45


def test_the_time_is_a_feature_only_on_request(trained):
    frame = FRAME.dropna().assign(x=1.5)
    assert encoded(frame, label="late", time="when").names == ["x"]
    assert encoded(frame, label="late", time="when", date="when").names[:2] == [
        "when",
        "when:month=1",
    ]


@pytest.mark.parametrize("damage", [{"unit": 0.0}, {"hour": [3, 99]}, {"commonest": {"month": 12}}])
def test_a_damaged_date_is_refused(damage, trained):
    with pytest.raises(sc.DataError, match="damaged"):
        Recipe.from_json(trained.recipe | {"inputs": [trained.recipe["inputs"][0] | damage]})


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"hash_bits": 4}, {"divide": 10}, {"group": "shop"}])
@pytest.mark.filterwarnings("ignore:Row 3 has a new class")
def test_a_resumed_stream_equals_one_run(options, tmp_path):
    frame = orders(3000).sort_values("when").assign(shop=[f"s{n // 200}" for n in range(3000)])
    frame["when"] = frame["when"].mask(np.arange(3000) % 90 == 5)

    def learnt(model, rows):
        sc.learn(model, io.BytesIO(rows.to_csv(index=False).encode()), label="late", **options)
        return model

    whole = learnt(sc.DynamicLogisticRegression(), frame)
    sc.save(learnt(sc.DynamicLogisticRegression(), frame[:5]), tmp_path / "m.sclf")
    resumed = learnt(sc.load(tmp_path / "m.sclf"), frame[5:])
    np.testing.assert_allclose(resumed.coef_, whole.coef_, rtol=1e-9, atol=1e-12)
    assert sc.evaluate(whole, sc.open_dataset(frame[2000:2900], like=whole)).accuracy > 0.95
