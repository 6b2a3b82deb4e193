"""A far value blinds no model to its column: the model is right, or the value is named."""

import io

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import stream_clf as sc
from stream_clf.data.arrays import as_dataset
from tests.catalog import MODELS, model_class

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3000, 3))
Y = (X @ [3, -1, 0] + RANDOM.logistic(size=len(X)) > 0).astype(int)
FOR_REAL_VALUES = sorted(
    name
    for name in MODELS
    if name
    not in (
        "auto",
        "trees",
        "additive",
        "dynamic",
        "bernoulli-nb",
        "multinomial-nb",
        "complement-nb",
    )
)


def written(path, rows, **options):
    pd.DataFrame(rows, columns=list("abc")).assign(y=Y).to_csv(path, index=False)
    return sc.open_dataset(path, label="y", **options)


@pytest.mark.parametrize("code", [-999, 99_999_999, 2**31 - 1, 1e12])
@pytest.mark.parametrize("name", FOR_REAL_VALUES)
def test_a_code_in_a_table_is_named(name, code, tmp_path):
    rows = X.copy()
    rows[7::100, 0] = code
    with pytest.raises(sc.DataError, match=rf"Row 7 .* {code:.15g} in the feature 'a'.*missing="):
        model_class(name)().fit(written(tmp_path / "t.csv", rows))


@pytest.mark.parametrize("chunk_rows", [7, 3000])
@pytest.mark.parametrize(
    ("centre", "codes"), [(50, [-999]), (150, [999]), (2000, [9999]), (500, [7777, 8888, 9999])]
)
def test_a_code_is_named_among_values_that_are_not_tiny_beside_it(
    centre, codes, chunk_rows, tmp_path
):
    rows = centre + 10 * X
    rows[7::100, 0] = np.resize(codes, 30)
    path = tmp_path / "t.csv"
    with pytest.warns(sc.DataWarning, match=rf" {codes[0]} .* in the feature 'a'.*missing="):
        sc.LogisticRegression().fit(written(path, rows, chunk_rows=chunk_rows))
    data = written(path, rows, missing=list(map(str, codes)))
    assert sc.LogisticRegression().fit(data).score(data) > 0.8


@pytest.mark.parametrize("prices", [[19, 49, 99, 199, 299] * 100, [19, 49, 99, 199] * 10])
def test_a_price_of_999_is_no_code_at_the_end_of_a_tail_or_among_few_rows(prices):
    table = pd.DataFrame({"price": [*prices, 999], "y": Y[: len(prices) + 1]})
    model = sc.GaussianNB().fit(sc.open_dataset(table, label="y"))
    assert model.n_rows_seen_ == len(table)


def test_a_real_price_of_999_above_cheap_ones_is_learnt_as_it_is():
    prices = np.resize([9.0, 19, 49, 199, 999], len(Y))
    table = pd.DataFrame({"price": prices, "y": Y})
    with pytest.warns(sc.DataWarning, match="999 .* 'price'"):
        model = sc.GaussianNB().fit(sc.open_dataset(table, label="y"))
    np.testing.assert_allclose(model.theta_[:, 0], table.groupby("y")["price"].mean())


def test_the_remedy_works_and_a_long_tail_is_no_code(tmp_path):
    rows = np.c_[X[:, :2], np.exp(6 * X[:, 2])]
    rows[7::100, 0] = 99_999_999
    data = written(tmp_path / "t.csv", rows, missing=["99999999.0"])
    assert sc.LogisticRegression().fit(data).score(data) > 0.8


@pytest.mark.parametrize("layout", [np.float32, sp.csr_array])
@pytest.mark.parametrize(("value", "columns"), [(3.4e38, 1), (-(2.0**63), 1), (1e25, [1, 2])])
@pytest.mark.parametrize("name", ["logistic", "lda", "gaussian-nb", "perceptron"])
def test_fill_values_in_an_array_are_named_unless_they_have_no_weight(name, value, columns, layout):
    rows, weights = X.copy(), np.ones(len(X))
    rows[7, columns], weights[7] = value, 0
    with pytest.raises(sc.DataError, match=r"Row 7 .* in column 1 "):
        model_class(name)().fit(layout(rows), Y)
    if name != "perceptron":
        assert model_class(name)().fit(layout(rows), Y, weights).score(X, Y) > 0.8


@pytest.mark.parametrize("chunk_rows", [10, 100, 3000])
def test_the_verdict_does_not_depend_on_the_chunks(chunk_rows, tmp_path):
    def table(rows):
        data = written(tmp_path / "t.csv", rows)
        return sc.write_dataset(tmp_path / f"{rows.max()}.zarr", data, chunk_rows=chunk_rows)

    coded, tail = X.copy(), X.copy()
    coded[200:300, 1] = 99_999_999  # a chunk of nothing else
    with pytest.raises(sc.DataError, match=r"Row 200 .* 99999999 in the feature 'b'"):
        sc.GaussianNB().fit(table(coded))
    coded[200:300, 1] = 3.4e38
    with pytest.raises(sc.DataError, match=r"Row 200 .* in column 1 "):
        sc.GaussianNB().fit(as_dataset(coded, Y, chunk_rows=chunk_rows))
    tail[[5, 1005, 2005, 2505], 2] = 1e9, 1e7, 1e5, 5e8  # far only within their own chunks
    assert sc.GaussianNB().fit(table(tail)).n_rows_seen_ == len(X)


def test_an_online_fit_that_codes_spoil_names_them():
    rows = X.copy()
    rows[7::100, 0] = 99_999_999
    with pytest.raises(sc.DataError, match=r"Row 7 .* 99999999 in column 0"):
        sc.SGDLogisticRegression().fit(rows, Y)


@pytest.mark.parametrize("places", [[0], [1], [0, 1], [0, 2]], ids=str)
@pytest.mark.parametrize("code", [-9999, 3.4e38])
def test_codes_in_the_first_rows_of_a_stream_cost_little(code, places):
    def auc(rows):
        text = pd.DataFrame(rows, columns=list("abc")).assign(y=Y).to_csv(index=False)
        return sc.learn(
            sc.DynamicLogisticRegression(), io.BytesIO(text.encode()), label="y"
        ).roc_auc

    rows = X.copy()
    rows[places, 0] = code
    assert auc(rows) > auc(X) - 0.01


@pytest.mark.parametrize("n_files", [1, 2])
def test_the_dynamic_model_learns_rows_that_are_sorted_by_label(n_files):
    order = np.lexsort([Y, np.arange(len(Y)) % n_files])
    model = sc.DynamicLogisticRegression().fit(X[order], Y[order])
    assert model.score(X, Y) > sc.LogisticRegression().fit(X, Y).score(X, Y) - 0.01


def test_a_memory_error_advises_only_a_setting_that_fits():
    rows, y = sp.random_array((2000, 3000), density=0.001, format="csr", rng=0), np.arange(2000)
    with sc.config(memory="200MB"):
        with pytest.raises(sc.DataError, match="solver='lbfgs'"):
            sc.LogisticRegression(solver="irls").fit(rows, y % 2)
        with pytest.raises(sc.DataError, match=r"\. Use multi_class='ovr', or raise"):
            sc.LogisticRegression().fit(rows, y % 1000)
        with pytest.raises(sc.DataError, match=r"\. Use fewer features"):
            sc.LogisticRegression().fit(sp.hstack([rows] * 20), y % 1000)


@pytest.mark.parametrize("row", [0, 500])
def test_a_one_pass_stream_names_the_row_of_a_code(row):
    rows = X.copy()
    rows[row, 0] = 3.4e38
    text = pd.DataFrame(rows, columns=list("abc")).assign(y=Y).to_csv(index=False)
    with pytest.raises(sc.DataError, match=rf"Row {row} .* in the feature 'a'"):
        sc.learn(sc.GaussianNB(), io.BytesIO(text.encode()), label="y")


def test_a_one_pass_stream_warns_of_a_code_that_may_be_real():
    rows = 50 + 10 * X
    rows[7, 0] = -999
    text = pd.DataFrame(rows, columns=list("abc")).assign(y=Y).to_csv(index=False)
    with pytest.warns(sc.DataWarning, match="-999 .* 'a'"):
        result = sc.learn(sc.GaussianNB(), io.BytesIO(text.encode()), label="y")
    assert result.n_rows == len(rows)


def test_an_online_stream_learns_days_that_are_mostly_999_as_it_does_900():
    def log_loss(never):
        days = np.where(X[:, 0] > 1.5, np.arange(len(X)) % 27, never)
        table = pd.DataFrame({"days": days, "b": X[:, 1], "y": Y})
        return sc.learn(sc.SGDLogisticRegression(), table, label="y").log_loss

    assert log_loss(999) == pytest.approx(log_loss(900), abs=0.003)


def test_trees_are_not_blinded_by_a_code(tmp_path):
    rows = X.copy()
    rows[7::100, 0] = 99_999_999
    clean, coded = (
        sc.BoostedTreesClassifier(40).fit(written(tmp_path / "t.csv", own)) for own in (X, rows)
    )
    assert coded.score(X, Y) > clean.score(X, Y) - 0.02
