"""Numbers as people write them, codes, markers of missing values, and kept columns."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stream_clf as sc
from tests.tables import encoded, written

NUMBERS = [
    (["1,234.5", "7", "12,000,000"], [1234.5, 7, 12e6]),
    (["1.234,5", "7", "2.000"], [1234.5, 7, 2000]),
    (["1'234.5", "2\u2019000", "\u22123e\u22121"], [1234.5, 2000, -0.3]),
    (["1 234,5", "2\u00a0000", "3\u202f000\u202f000"], [1234.5, 2000, 3e6]),
    (["₹12,34,567", "₹1,000", "5"], [1234567, 1000, 5]),
    (["$1,200", "-$5", "$-6", "($7)", "$ (8)"], [1200, -5, -6, -7, -8]),
    (["(1,200)", "3.5", "+4"], [-1200, 3.5, 4]),
    (["1.200,50 €", "-3 €", "(4) €"], [1200.5, -3, -4]),
    (["$1.50", " $-   ", "$ -"], [1.5, 0, 0]),
    (["\uffe51,200", "\uffe580"], [1200, 80]),
    (["Rs.100", "Rs. 2.5"], [100, 2.5]),
    (["12%", "-7.5 %", "0"], [12, -7.5, 0]),
]


def table(folder, cells, name="table.csv"):
    return written(folder, "x;y\n" + "".join(f"{c};{k % 2}\n" for k, c in enumerate(cells)), name)


@pytest.mark.slow
@pytest.mark.parametrize(("cells", "values"), NUMBERS)
def test_written_numbers(cells, values, tmp_path):
    train = encoded(table(tmp_path, cells), label="y")
    assert train.column("x") == values and not train.warnings
    assert encoded(pd.DataFrame({"x": cells})).column("x") == values
    for cell, value in zip(cells, values, strict=True):
        assert encoded(table(tmp_path, [cell], "new.csv"), like=train).column("x") == [value]
        assert encoded(pd.DataFrame({"x": [cell]}), like=train).column("x") == [value]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "1,23"], "line 3.*'1,23' is not a number"),
        (["1.5", "2.5", "12,34,5"], "line 4.*not a number"),
        (["1,250", "3"], "two ways"),
        (["12%", "0.12"], "line 3.*unit"),
        (["$1", "$2", "€3"], "line 4.*unit"),
        (["1"] * 1100 + ["5%"], "line 1102.*unit"),
    ],
)
def test_doubtful_numbers_are_refused(cells, message, tmp_path):
    with pytest.raises(sc.DataError, match=message):
        encoded(table(tmp_path, cells), label="y")


def test_later_rows_are_read_as_training_was(tmp_path):
    path = table(tmp_path, ["1.250", "980", "2.500", "700"])
    with pytest.raises(sc.DataError, match="decimal=','"):
        encoded(path, label="y")
    train = encoded(path, label="y", decimal=",")
    assert train.column("x") == [1250, 980, 2500, 700]
    assert encoded(table(tmp_path, ["3.000"]), like=train).column("x") == [3000]
    assert encoded(table(tmp_path, ["3.000", "1.5"]), like=train).column("x") == [3, 1.5]
    model = sc.RidgeClassifier().fit(train.data)
    for text, number in ("1.250", 1250), ("1,250", 1.25):
        assert model.predict_one({"x": text}) == model.predict_one({"x": number})
    shares = encoded(table(tmp_path, ["5%", "7%"]), label="y")
    for later in table(tmp_path, ["0.05"]), pd.DataFrame({"x": [0.05]}):
        with pytest.raises(sc.DataError, match=r"'0\.05' is not in the unit"):
            encoded(later, like=shares)


def test_a_point_that_may_separate_thousands_is_refused(tmp_path):
    with pytest.raises(sc.DataError, match="thousands"):
        encoded(pd.DataFrame({"x": ["€1.200", "€3.400"]}))
    plain = encoded(table(tmp_path, ["1.200", "3.400"]), label="y")
    assert not plain.warnings
    assert encoded(table(tmp_path, ["1.200", "34"]), like=plain).column("x") == [1.2, 34]


@pytest.mark.parametrize("cell", ["1.250", "2.000"])
def test_after_whole_numbers_a_point_is_in_doubt_in_any_row(cell, tmp_path):
    train = encoded(table(tmp_path, [980, 1200, 700, 3100]), label="y")
    path = table(tmp_path, [*["980"] * 1500, cell])
    for later in path, pd.DataFrame({"x": [cell]}):
        with pytest.raises(sc.DataError, match=r"(line 1502|row 1), .*can be read in two ways"):
            encoded(later, like=train)
    with pytest.raises(sc.DataError, match="two ways"):
        sc.RidgeClassifier().fit(train.data).predict_one({"x": cell})
    assert encoded(path, like=train, decimal=",").column("x")[-1] == 1000 * float(cell)
    assert encoded(table(tmp_path, [cell, "0.5"]), like=train).column("x")[0] == float(cell)


def test_many_numbers_among_a_few_words_do_not_become_levels(tmp_path):
    path = table(tmp_path, [*range(100, 200), *["none", "<5", "pending"] * 60])
    with pytest.raises(sc.DataError, match=r"line 102.*'none' is not a number"):
        encoded(path, label="y")


def test_only_numbers_show_the_decimal_mark(tmp_path):
    def read(sizes, **options):
        rows = (f'"{size}",{k + 1}.125,{k % 2}\n' for k, size in enumerate(sizes))
        return encoded(written(tmp_path, "sizes,kg,y\n" + "".join(rows)), label="y", **options)

    kilograms = [1.125, 2.125, 3.125, 4.125, 5.125]
    assert read(["1,2", "3,4", "5,6", "S", "1,2,3"], drop="sizes").column("kg") == kilograms
    assert read(["1,2"] * 5, categorical=["sizes"]).column("kg") == kilograms
    assert read(["1,2"] * 5, categorical=[1]).column("kg") == kilograms
    with pytest.raises(sc.DataError, match=r"'1\.125' can be read in two ways"):
        read(["1,2"] * 5)


def test_any_file_may_show_the_decimal_mark(tmp_path):
    files = [table(tmp_path, ["1.200", "2.300"], "a.csv"), table(tmp_path, ["1.234,5"], "b.csv")]
    assert encoded(files, label="y").column("x") == [1200, 2300, 1234.5]
    assert encoded(files[::-1], label="y").column("x") == [1234.5, 1200, 2300]


def test_a_late_point_that_may_separate_thousands_is_refused(tmp_path):
    small = ["980", "7"] * 600
    with pytest.raises(sc.DataError, match=r"'1\.250' can be read in two ways"):
        encoded(table(tmp_path, [*small, "1.250"]), label="y")
    assert not encoded(table(tmp_path, [*small, "1.25"]), label="y").warnings


def test_a_json_number_always_has_a_decimal_point(tmp_path):
    lines = '{"a": 1.234, "b": "2,5", "y": 0}\n{"a": "N/A", "b": "3,5", "y": 1}\n'
    train = encoded(written(tmp_path, lines, "rows.jsonl"), label="y", keep="a", numeric=["a", "b"])
    assert (train.column("a")[0], train.column("b")) == (1.234, [2.5, 3.5])
    with pytest.raises(sc.DataError, match=r"line 2.*'2,5' is not a number"):
        encoded(written(tmp_path, lines.replace("N/A", "2,5"), "rows.jsonl"), label="y")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,no\n2,yes\n3,ye", "last row.*cut short"),
        ("y,a,b\n0,1,2\n1,3,4\n0,1", "line 4.*cut short"),
        ("y,a\nno,1\n# checked\nyes,3\n", "line 3.*comment"),
        ("shop,x,y\na,1,0\nb,2,1\nTotal,3,1\n", "'Total' in one row"),
        ("x,y\n1,no\n3,Subtotal\n2,yes\n4,no\n", "'Subtotal' in one row"),
        ('shop,y\na,no\n"shop","y"\nb,yes\n', "line 3.*repeats the header"),
        ("x,y\n1,no\n2,Yes\n3,yes\n4,no\n", "both 'Yes' and 'yes'.*label_map"),
    ],
)
def test_what_may_be_no_row_or_class_is_refused(text, message, tmp_path):
    with pytest.raises(sc.DataError, match=message):
        encoded(written(tmp_path, text), label="y")


@pytest.mark.parametrize("cells", [["1", "2"], ["red", "blue"], ["x", "z"]])
def test_a_class_may_be_named_like_its_column(cells, tmp_path):
    rows = f"{cells[0]},ham\n{cells[1]},spam\n" * 3
    result = encoded(written(tmp_path, f"x,spam\n{rows}"), label="spam")
    assert result.y == ["ham", "spam"] * 3 and not result.warnings


@pytest.mark.parametrize("last", ["# exported in May,", "15,111", "ye,3"])
def test_a_footer_is_no_class(last, tmp_path):
    path = written(tmp_path, "y,x\n" + "no,1\nyes,2\n" * 15 + last)
    label = last.split(",")[0]
    with pytest.raises(sc.DataError, match=r"last row.*label_map"):
        encoded(path, label="y")
    assert encoded(path, label="y", label_map={label: label}).y[-1] == label


def test_a_unit_holds_for_all_files(tmp_path):
    dollars = table(tmp_path, ["5", "7"] * 800 + ["$3"], "a.csv")
    assert encoded(dollars, label="y").column("x")[-1] == 3
    with pytest.raises(sc.DataError, match=r"b\.csv, line 2.*which are in \$"):
        encoded([dollars, table(tmp_path, ["¥3", "¥4"], "b.csv")], label="y")


def test_a_json_string_stays_apart_from_null(tmp_path):
    lines = "".join(f'{{"c": {cell}}}\n' for cell in ['"NA"', '"EU"', "null", '"AS"'])
    path = written(tmp_path, lines, "rows.jsonl")
    with pytest.raises(sc.DataError, match="'NA' among other codes"):
        encoded(path)
    assert encoded(path, missing="").names == ["c=?", "c=AS", "c=EU", "c=NA"]


def test_columns_may_differ_in_their_marks(tmp_path):
    train = encoded(written(tmp_path, "a;b\n1.234,5;0.5\n2.000;1.250\n"))
    assert train.X.tolist() == [[1234.5, 0.5], [2000, 1.25]]
    assert encoded(written(tmp_path, "a;b\n3.000;0.5\n"), like=train).X.tolist() == [[3000, 0.5]]


@pytest.mark.parametrize("n_before", [2, 1500])
def test_leading_zeros_make_a_category(n_before, tmp_path):
    path = table(tmp_path, ["50667"] * n_before + ["01099"])
    result = encoded(path, label="y")
    assert result.names == ["x=01099", "x=50667"] and "leading zeros" in result.warnings
    assert encoded(path, label="y", numeric=["x"]).column("x")[-1] == 1099


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["(1)", "(2)"], [-1, -2]),
        (["CAD100", "CAD205"], [100, 205]),
        (["612 345 678", "699 000 111"], [612345678, 699000111]),
        (["+4930123456", "+4989654321"], [4930123456, 4989654321]),
    ],
)
def test_amounts_that_may_be_codes(cells, values, tmp_path):
    path = table(tmp_path, [*cells, "NA"])
    with pytest.raises(sc.DataError, match="may be amounts or codes"):
        encoded(path, label="y")
    confirmed = encoded(path, label="y", numeric=["x"])
    assert confirmed.column("x")[:2] == values and not confirmed.warnings
    assert {f"x={c}" for c in cells} < set(encoded(path, label="y", categorical=["x"]).names)
    assert not encoded(table(tmp_path, [*cells, "7"]), label="y").warnings


def test_integers_that_would_be_rounded(tmp_path):
    path = table(tmp_path, [5, 2**60 + 1, 2**60 + 2])
    assert "last digits" in encoded(path, label="y").warnings
    assert f"x={2**60 + 1}" in encoded(path, label="y", categorical=["x"]).names


def test_na_may_be_a_value(tmp_path):
    path = table(tmp_path, ["ZA", "NA", "BW"])
    with pytest.raises(sc.DataError, match="missing=''"):
        encoded(path, label="y")
    assert "'NA'" in encoded(path, label="y", missing="NA").notes
    assert "missing=''" in encoded(table(tmp_path, ["red", "NA", "?"], "b.csv"), label="y").warnings
    assert "x=NA" in encoded(path, label="y", missing="").names
    assert not encoded(path, label="y", missing="NA").warnings
    assert not encoded(table(tmp_path, ["red", "NA", "blue"]), label="y").warnings


def test_kept_columns_with_nulls_come_back_exactly(tmp_path):
    kept = {
        "id": pa.array([2**53 + 1, 5, None, -(2**63)]),
        "key": pa.array([2**64 - 1, None, 1, 2], pa.uint64()),
        "flag": pa.array([True, False, False, None]),
    }
    pq.write_table(pa.table({"x": [1, 2, 3, 4], "y": [0, 0, 1, 1], **kept}), tmp_path / "a.parquet")
    options = {"label": "y", "keep": list(kept), "chunk_rows": 2}
    store = sc.convert(tmp_path / "a.parquet", tmp_path / "a.zarr", **options)
    mixed = sc.convert(tmp_path / "a.parquet", tmp_path / "b.zarr", shuffle=True, **options)
    model = sc.RidgeClassifier().fit(store)
    for data in sc.open_dataset(tmp_path / "a.parquet", **options), store, mixed:
        sc.write_predictions(model, data, tmp_path / "out.parquet", keep=list(kept))
        found = pq.read_table(tmp_path / "out.parquet").select(list(kept))
        assert found.sort_by("id").equals(pa.table(kept).sort_by("id"))
    sc.write_predictions(model, store, tmp_path / "out.csv", keep=list(kept))
    lines = (tmp_path / "out.csv").read_text().replace('"', "").splitlines()
    assert lines[1] == f"0,{2**53 + 1},{2**64 - 1},True" and lines[3] == "1,,1,False"


def test_na_beside_yes_and_no_is_a_missing_answer(tmp_path):
    rows = [f"{answer},{n % 2}\n" for n, answer in enumerate(["YES", "NO", "NA"] * 20)]
    (tmp_path / "answers.csv").write_text("answer,y\n" + "".join(rows))
    assert "answer=NA" not in sc.open_dataset(tmp_path / "answers.csv", label="y").feature_names
