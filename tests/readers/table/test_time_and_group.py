"""The time and the group of each row."""

import numpy as np
import pandas as pd
import pytest

import stream_clf as sc
from stream_clf.chunk import GROUP, TIME
from stream_clf.cli.show_store import describe_store
from stream_clf.location import Location
from tests.tables import encoded, written

OPTIONS = {"label": "y", "time": "when", "group": "shop"}


@pytest.fixture
def frame():
    when = pd.date_range("2021-03-27", periods=12, freq="7h", tz="Europe/Paris")
    return pd.DataFrame({"when": when, "shop": [7, 8, 9] * 4, "x": range(12), "y": [0, 1] * 6})


def extra(result, key):
    return np.concatenate([chunk.extras[key] for chunk in result.chunks])


def test_every_source_gives_the_same_keys(frame, tmp_path):
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.astype({"shop": float}).to_parquet(tmp_path / "t.parquet")
    groups = extra(encoded(frame, **OPTIONS), GROUP)
    assert groups.dtype == np.int64 and pd.factorize(groups)[0].tolist() == [0, 1, 2] * 4
    for source in frame, tmp_path / "t.csv", tmp_path / "t.parquet":
        result = encoded(source, chunk_rows=5, **OPTIONS)
        assert result.names == ["x"]
        assert (result.recipe["time"], result.recipe["group"]) == ("when", "shop")
        assert extra(result, TIME).tolist() == [when.timestamp() for when in frame["when"]]
        np.testing.assert_array_equal(extra(result, GROUP), groups)
    assert not {"time", "time_type", "group"} & encoded(frame, label="y").recipe.keys()


def test_a_time_may_be_a_number_and_a_feature(tmp_path):
    path = written(tmp_path, "t,x,y\n2.5,1,a\n-1,2,b\n")
    result = encoded(path, label="y", time="t", numeric="t")
    assert result.names == ["t", "x"] and extra(result, TIME).tolist() == [2.5, -1]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (",a,2,1", "line 3, column 'when': the time is missing"),
        ("2021-01-02,NA,2,1", "line 3, column 'shop': the group is missing"),
        ("03/04/2021,a,2,1", "'when'.*which is the day"),
        ("20210102,a,2,1", "is not a date"),
    ],
)
def test_each_labelled_row_needs_both(row, message, tmp_path):
    path = written(tmp_path, f"when,shop,x,y\n2021-01-01,a,1,0\n{row}\n")
    with pytest.raises(sc.DataError, match=message):
        encoded(path, chunk_rows=1, **OPTIONS)


def test_later_data(frame, tmp_path):
    trained = encoded(frame, **OPTIONS)
    assert encoded(frame, like=trained, **OPTIONS).chunks[0].extras.keys() == {TIME, GROUP}
    for new in frame[["x"]], frame.drop(columns="y").assign(shop=None), written(tmp_path, "1\n2\n"):
        assert not encoded(new, like=trained).chunks[0].extras
    with pytest.raises(sc.DataError, match=r"time=.*contradicts"):
        encoded(frame, like=trained, time="x")


def test_labelled_rows_without_them_are_judged_but_not_split_or_appended(frame, tmp_path):
    data = sc.convert(frame, tmp_path / "store", **OPTIONS)
    model, bare = sc.GaussianNB().fit(data), sc.open_dataset(frame[["x", "y"]], like=data)
    assert model.score(bare) == model.score(data)
    with pytest.raises(sc.DataError, match="which they lack"):
        bare.split()
    with pytest.raises(sc.DataError, match="lack its time or group"):
        sc.convert(frame[["x", "y"]], tmp_path / "store", append=True)


def test_stores_carry_them_unseen(frame, tmp_path):
    store = tmp_path / "store"
    sc.convert(frame, store, shuffle=True, **OPTIONS)
    data = sc.open_dataset(store, time="when")
    assert data.loaders[0].load().extras.keys() == {TIME, GROUP}
    assert describe_store(Location.of(store))["kept"] == []
    sc.write_predictions(sc.GaussianNB().fit(data), data, tmp_path / "p.csv")
    assert list(pd.read_csv(tmp_path / "p.csv")) == ["prediction"]
