"""Values as other programs save them mean what they meant, or are refused."""

import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stream_clf as sc
from tests.tables import assert_same_rows, encoded

TAGS = [["corn"], ["corn", "oil"], ["oil"], ["oil", "ship"], ["ship"]] * 4
FLAGS = np.array([True, False, False] * 10)


def tagged(write):
    return pd.DataFrame({"x": np.arange(len(TAGS)) % 3, "y": [write(tags) for tags in TAGS]})


@pytest.mark.parametrize(
    "write",
    [
        lambda tags: str(np.array(tags)),
        lambda tags: str(list(np.array(tags))),
        lambda tags: f"<{'><'.join(tags)}>",
    ],
)
def test_bracketed_tags_are_never_classes(write):
    with pytest.raises(sc.DataError, match="pass multilabel=True"):
        encoded(tagged(write), label="y")
    data = sc.open_dataset(tagged(write), label="y", multilabel=True)
    assert sc.MultinomialNB().fit(data).classes_.tolist() == ["corn", "oil", "ship"]


@pytest.mark.parametrize("mark", " /")
@pytest.mark.parametrize("multilabel", [None, True])
def test_tags_with_another_separator_are_refused(mark, multilabel):
    with pytest.raises(sc.DataError) as refusal:
        encoded(tagged(mark.join), label="y", multilabel=multilabel)
    assert f"label_separator={mark!r}" in str(refusal.value)
    read = encoded(tagged(mark.join), label="y", label_separator=mark)
    assert_same_rows(read, encoded(tagged(list), label="y"))


def test_a_list_of_tags_can_be_kept(tmp_path):
    model = sc.MultinomialNB().fit(sc.open_dataset(tagged(list), label="y"))
    sc.write_predictions(model, tagged(list), tmp_path / "out.csv", keep=["y"])
    assert pd.read_csv(tmp_path / "out.csv")["y"].tolist() == list(map(",".join, TAGS))


@pytest.mark.parametrize("form", ["{:.2f} kg", "{:.1f}kg", "{:.2f}-", "{:.0f} days 01:30:00"])
def test_measurements_are_not_left_out_as_ids(form):
    table = pd.DataFrame({"size": [form.format(n * 1.1) for n in range(90)], "y": [*FLAGS] * 3})
    with pytest.raises(sc.DataError, match="'size' seems to hold measurements"):
        encoded(table.assign(x=[1, 2] * 45), label="y")


@pytest.mark.parametrize("trained", [(True, False), ("yes", "no")])
@pytest.mark.parametrize("later", [(True, False), (1, 0), ("t", "f"), ("Y", "N")])
def test_truth_values_are_alike_in_any_spelling(trained, later, tmp_path):
    duckdb = pytest.importorskip("duckdb")
    old, data = (pd.DataFrame({"flag": np.where(FLAGS, *pair)}) for pair in (trained, later))
    model = sc.LogisticRegression().fit(sc.open_dataset(old.assign(y=FLAGS), label="y"))
    expected = model.predict_proba(old)
    np.testing.assert_array_equal(model.predict_proba(data), expected)
    assert [*model.predict_proba_one({"flag": later[0]}).values()] == pytest.approx(expected[0])
    sc.export(model, tmp_path / "model.sql")
    scored = duckdb.from_df(data).query("data", Path(tmp_path / "model.sql").read_text()).df()
    np.testing.assert_allclose(scored.iloc[:, 1:], expected)


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([dt.time(9, 30), dt.time(14)], ["09:30", "14:00:00.000000000"]),
        (
            pd.to_datetime(["2021-04-03 00:00", "2021-04-03 14:30"]),
            ["2021-04-03 00:00:00+00:00", "2021-04-03T14:30:00.000Z"],
        ),
    ],
)
def test_typed_times_as_levels_are_found_in_text(values, texts):
    train = encoded(pd.DataFrame({"at": values, "y": [0, 1]}), label="y", categorical=["at"])
    assert_same_rows(encoded(pd.DataFrame({"at": texts, "y": [0, 1]}), like=train), train)
