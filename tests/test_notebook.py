"""Results as frames and as HTML, and a look at a dataset."""

import sys
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import accuracy_score

import stream_clf as sc

NASTY = '<script>$a$ & "b"</script>'


def table(n_classes=2):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(300, 2)), columns=[NASTY, "b"])
    codes = np.digitize(X["b"] + random.normal(size=300), [0, 1][: n_classes - 1])
    return X, np.array([NASTY, "no", "yes"])[codes]


def cells(result, number=0, key=0):
    """The rows of one of its tables, by the cell at `key`. Any markup that is not ours fails."""
    root = ET.fromstring(f"<div>{result._repr_html_()}</div>")
    ours = {"div", "p", "b", "table", "thead", "tbody", "tr", "th", "td"}
    assert {node.tag for node in root.iter()} <= ours
    rows = list(root.iter("table"))[number].iter("tr")
    return {row[key].text: [cell.text for cell in row[key + 1 :]] for row in rows}


@pytest.mark.parametrize("n_classes", [2, 3])
def test_summary_and_explanation(n_classes):
    X, y = table(n_classes)
    model = sc.LogisticRegression().fit(X, y)
    summary, shares = model.summary(), sc.explain(model, X)
    found = summary.to_frame()
    last = found if n_classes == 2 else found.loc[summary.outcomes[-1]]
    assert last.index.tolist() == ["intercept", NASTY, "b"]
    assert last["std_err"].tolist() == summary.std_err.reshape(3, -1)[:, -1].tolist()
    assert cells(summary, n_classes - 2)[NASTY][0] == f"{last['coef'][NASTY]:.6f}"
    assert np.array_equal(shares.to_frame()["b"], shares.values[:, 1])
    shown = cells(shares)[NASTY if n_classes == 2 else f"{NASTY}, class 2"]
    expected = shares.values.reshape(300, 2, -1)[:5, 0, -1]
    assert list(map(float, shown)) == pytest.approx(expected, 1e-3)


def test_explanation_of_sparse_rows_shows_the_largest_shares_first():
    X = sparse.csr_array(np.eye(100)[::-1])
    model = sc.LogisticRegression().fit(X, np.arange(100) % 2)
    shown = cells(sc.explain(model, X[:1]))
    assert list(shown)[:2] == ["name", "x99"]
    assert float(shown["x99"][0]) == pytest.approx(model.coef_[0, 99], 1e-3)


def test_evaluation_needs_pandas_only_for_the_frame(monkeypatch):
    X, y = table()
    model = sc.GaussianNB().fit(X, y)
    result, accuracy = sc.evaluate(model, X, y), accuracy_score(y, model.predict(X))
    assert result.to_frame().loc["accuracy", "value"] == pytest.approx(accuracy)
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert cells(result)["Accuracy"][0] == f"{accuracy:.4f}"
    assert cells(result, 1)[NASTY][0] == str((y == NASTY).sum())
    with pytest.raises(ImportError, match="pip install pandas"):
        result.to_frame()


def test_report_of_a_stream(tmp_path):
    X, y = table()
    X.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    result = sc.learn(sc.GaussianNB(), tmp_path / "rows.csv", label="y")
    assert cells(result)["Accuracy"][0] == f"{result.to_frame()['value']['accuracy']:.4f}"


def test_cross_validation_and_comparison():
    result = sc.cross_validate(sc.GaussianNB(), table(), 3, {"var_smoothing": [1e-9, 0.5]})
    found = result.to_frame()
    assert found["param_var_smoothing"].tolist() == [1e-9, 0.5]
    assert np.array_equal(found.filter(like="fold_"), result.scores)
    assert cells(result)["0.5"][0] == f"{result.mean[1]:.4f}"
    result = sc.compare(table(), models={NASTY: sc.GaussianNB(), "b": sc.NearestCentroid()})
    scores = {entry.name: entry.score for entry in result.ranking}
    assert result.to_frame()["accuracy"].to_dict() == scores
    assert cells(result, key=1)[NASTY][0] == f"{scores[NASTY]:.4f}"


def test_long_results_print_their_first_rows_and_count_the_rest():
    random = np.random.default_rng(0)
    y = np.repeat(np.arange(40), np.arange(1, 41))
    result = sc.evaluate_scores(y, random.normal(size=(len(y), 40)))
    assert list(cells(result, 1))[1:] == [str(label) for label in range(39, 24, -1)]
    assert "... and 25 more classes." in str(result)
    X = random.normal(size=(400, 300))
    summary = sc.LogisticRegression().fit(X, X[:, 0] > 0).summary()
    assert list(cells(summary))[1:] == summary.terms[:30].tolist()
    assert "... and 271 more coefficients." in str(summary)


def test_printed_results_spell_out_control_characters():
    X, y = table()
    X, y = X.rename(columns={"b": "b\x1b[2J"}), np.where(y == "no", "z\x07\n", y)
    model = sc.LogisticRegression().fit(X, y)
    compared = sc.compare((X, y), models={"z\x07\n": model})
    for result in (model.summary(), sc.evaluate(model, X, y), compared):
        assert str(result).replace("\n", "").isprintable()
        assert r"z\x07\n" in str(result)


def test_terms():
    from stream_clf.models.additive.fitted import Term

    x, levels, effect = (
        np.array([1.0, 2.0]),
        np.array(["a", "b", "c"]),
        np.arange(6.0).reshape(2, 3),
    )
    pair = Term("x & y", (x, levels), effect, 1.0).to_frame()
    assert pair.iloc[3].to_dict() == {"x1": 2.0, "x2": "a", "effect": 3.0}
    curve = Term("x", x, effect, 1.0, effect + 1, effect - 2, effect + 2).to_frame()
    assert curve.iloc[2].tolist() == [1.0, 2, 2.0, 3.0, 0.0, 4.0]


def test_head_reads_only_its_chunks(tmp_path):
    X, y = table()
    X.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    data = sc.convert(tmp_path / "rows.csv", tmp_path / "rows.zarr", label="y", chunk_rows=100)
    last = data.head(1000).iloc[200:, :2].to_numpy().tobytes()
    assert data.head(0).shape == (0, 3)
    assert len(data.split()[1].head(30)) == 30
    [third] = [file for file in tmp_path.rglob("c.0.0") if file.read_bytes() == last]
    third.unlink()
    found = data.head(130)
    assert found.columns.tolist() == [NASTY, "b", "y"]
    assert np.allclose(found.iloc[:, :2], X[:130])
    assert found["y"].tolist() == y[:130].tolist()
    with pytest.raises(sc.DataError):
        data.head(300)
    with pytest.raises(ValueError, match="n must"):
        data.head(-1)
    assert all(part in repr(data) for part in ("300 x 2", "dense", "rows.zarr", "'no'", "'b'"))


def test_head_of_wide_multilabel_rows(tmp_path):
    X = sparse.csr_array(([1.0, 2.0, 3.0], [7, 9_999_999, 5], [0, 1, 2, 3]), (3, 10**7))
    data = sc.write_dataset(tmp_path / "wide.zarr", X, np.array([[1, 1], [0, 1], [1, 0]]))
    expected = {"x7": [1, 0], "x9999999": [0, 2], "label": [[0, 1], [1]]}
    assert data.head(2).to_dict("list") == expected
