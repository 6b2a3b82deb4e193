import csv
import tracemalloc
from dataclasses import replace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import stream_clf as sc
from stream_clf.data.arrays import as_dataset

X, CODES = load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])


def read(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def carrying(rows, **columns):
    """A dataset, in chunks of 4 rows, with pass-through columns."""

    def attach(chunk):
        return replace(chunk, extras={name: values[chunk.ids] for name, values in columns.items()})

    return as_dataset(rows, chunk_rows=4).then(attach)


@pytest.mark.parametrize("name", ["p.csv", "p.tsv", "p.csv.gz", "p.csv.zst", "p.parquet"])
def test_all_columns_arrive_exactly_and_in_order(tmp_path, name):
    model, path = sc.GaussianNB().fit(X, NAMES[CODES]), tmp_path / name
    sc.write_predictions(model, carrying(X, id=np.arange(150)), path, proba=True, scores=True)
    if name == "p.parquet":
        table = pd.read_parquet(path)
    else:
        table = pd.read_csv(path, sep="\t" if name == "p.tsv" else ",")
    added = [f"{kind}_{label}" for kind in ("proba", "score") for label in NAMES]
    assert list(table) == ["prediction", *added, "id"]
    np.testing.assert_array_equal(table["prediction"], model.predict(X))
    np.testing.assert_array_equal(table["id"], np.arange(150))
    expected = np.hstack([model.predict_proba(X), model.decision_function(X)])
    np.testing.assert_allclose(table[added], expected, rtol=1e-11)


@pytest.mark.parametrize("labels", [(-1, 1), (False, True), ("no", "sí"), ("-3.5", "+2")])
def test_plain_labels_reach_standard_output_as_they_are(capsys, labels):
    model = sc.GaussianNB().fit(X, np.array(labels)[CODES // 2])
    sc.write_predictions(model, X, "-")
    assert capsys.readouterr().out.split("\n") == ["prediction", *map(str, model.predict(X)), ""]


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1", '=T("a,b")', "-1\n=2"]
    harmless = ["-1", "-3.5", "+1e-3", "007", "a=b", "x;=1", 'say "hi",\nbye', ""]
    notes = np.array(formulas + harmless, dtype=object)
    model = sc.GaussianNB().fit(X, np.where(CODES, "b", "=cmd"))
    data = carrying(X[: len(notes)], **{"@note": notes, "n": -np.arange(len(notes))})
    sc.write_predictions(model, data, tmp_path / "p.csv")
    header, *rows = read(tmp_path / "p.csv")
    assert header == ["prediction", "'@note", "n"]
    cells = [f"'{text}" for text in formulas] + harmless
    assert rows == [["'=cmd", cell, str(-n)] for n, cell in enumerate(cells)]
    sc.write_predictions(model, data, tmp_path / "p.parquet", keep="@note")
    assert pd.read_parquet(tmp_path / "p.parquet")["@note"].tolist() == notes.tolist()


def test_thresholds_and_losses_decide(tmp_path):
    model, path = sc.GaussianNB().fit(X, CODES // 2), tmp_path / "p.csv"
    for options in ({"threshold": 0.1}, {"loss_matrix": [[0, 1], [9, 0]]}):
        sc.write_predictions(model, X, path, **options)
        written = pd.read_csv(path)["prediction"]
        np.testing.assert_array_equal(written, model.predict_proba(X)[:, 1] >= 0.1)


@pytest.mark.parametrize("name", ["p.csv", "p.parquet"])
def test_a_failure_leaves_the_old_file(tmp_path, name):
    model, path = sc.GaussianNB().fit(X, CODES), tmp_path / name
    path.write_text("old")
    spoilt = np.vstack([X, np.full(4, np.nan)])
    for data, options, message in [
        (da.from_array(spoilt, chunks=(10, 4)), {}, "row 150"),
        (X, {"keep": ["id"]}, "no column 'id'"),
        (carrying(X, prediction=CODES), {}, "two columns named"),
    ]:
        with pytest.raises(sc.DataError, match=message):
            sc.write_predictions(model, data, path, **options)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "old")]


def test_what_cannot_be_written_is_refused(tmp_path):
    model = sc.RidgeClassifier().fit(X, CODES)
    with pytest.raises(ValueError, match="needs probabilities"):
        sc.write_predictions(model, X, tmp_path / "p.csv", proba=True)
    for name in "p.xlsx", "p.jsonl", "p.feather":
        with pytest.raises(ValueError, match=r"End the name in \.csv"):
            sc.write_predictions(model, X, tmp_path / name)


def test_a_kept_column_may_be_named_by_a_number(tmp_path):
    model = sc.RidgeClassifier().fit(X, CODES)
    sc.write_predictions(model, pd.DataFrame(X), tmp_path / "p.parquet", keep=[1])
    assert pd.read_parquet(tmp_path / "p.parquet")["1"].tolist() == X[:, 1].tolist()


def test_multilabel_predictions_list_the_labels(tmp_path):
    y = X[:, :3] > np.median(X[:, :3], axis=0)
    model = sc.LogisticRegression().fit(X, y)
    chosen = [np.flatnonzero(row).tolist() for row in model.predict_proba(X) >= 0.7]
    assert {0, 1, 2} <= set(map(len, chosen))
    for name in ("p.csv", "p.parquet"):
        sc.write_predictions(model, X, tmp_path / name, threshold=0.7)
    assert read(tmp_path / "p.csv")[1:] == [[",".join(map(str, labels))] for labels in chosen]
    assert list(map(list, pd.read_parquet(tmp_path / "p.parquet")["prediction"])) == chosen


def test_labels_of_many_classes_need_no_room_for_all_scores(tmp_path):
    y = np.arange(20_000) % 1000
    rows = y[:, None].astype(float)
    model = sc.NearestCentroid().fit(rows, y)
    model.score(rows[:2], y[:2])  # imports and compiles
    sc.write_predictions(model, rows[:2], tmp_path / "out.csv")
    tracemalloc.start()
    try:
        assert (model.predict(rows) == y).all() and model.score(rows, y) == 1
        sc.write_predictions(model, rows, tmp_path / "out.csv")
        assert tracemalloc.get_traced_memory()[1] < 30e6  # the scores would take 160 MB
    finally:
        tracemalloc.stop()
    assert [int(label) for [label] in read(tmp_path / "out.csv")[1:]] == y.tolist()
