"""CSV files as people save them."""

import csv
import gzip
import io
import random

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import stream_clf as sc
from stream_clf.cli.app import run
from stream_clf.data.labels.choice import LabelChoice
from stream_clf.readers.table.csv import blocks
from tests.reading import as_lists
from tests.tables import assert_same_rows, encoded, written

CLEAN = """\
age,job,rate,y
30,clerk,1.5,no
41,cook,,yes
25,clerk,0.25,no
58,student,12.75,yes
33,cook,3.5,no
"""
HEADER, _, BODY = CLEAN.partition("\n")

SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": '"' + CLEAN.rstrip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "spaces before quotes": CLEAN.replace(",cook", ', "cook" '),
    "capitals": f"{HEADER.upper()}\n{BODY}",
    "blank rows": "\n" + CLEAN.replace("no\n", "no\n\n  \n,,,\n"),
    "title": f"Customers, all regions\n\n{CLEAN}",
    "padded title": f"Customers,,,\nExported,2020,,\n,,,\n{CLEAN}",
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "question mark": CLEAN.replace(",,", ", ?,"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "exponents": CLEAN.replace("1.5", "15e-1").replace("30", "+30.0"),
    "Ctrl-Z": CLEAN + "\x1a",
    "count of rows": CLEAN + "(5 rows)\n\n",
    "formulas": CLEAN.replace("41", '="41"').replace("clerk", '="clerk"'),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return encoded(written(tmp_path_factory.mktemp("clean"), CLEAN), label="y")


def test_the_clean_file(clean):
    assert clean.names == ["age", "job=clerk", "job=cook", "job=student", "rate", "rate_missing"]
    assert clean.X[:2].tolist() == [[30, 1, 0, 0, 1.5, 0], [41, 0, 1, 0, 4.5, 1]]
    assert clean.y == ["no", "yes", "no", "yes", "no"]
    assert "4 columns separated by ',', a header in line 1" in clean.notes
    assert not clean.warnings


@pytest.mark.parametrize("form", SAVED)
def test_other_ways_to_save_it_give_the_same_rows(form, clean, tmp_path):
    path = written(tmp_path, SAVED[form])
    for options in ({"label": "y"}, {"label": 4}, {"like": clean}):
        result = encoded(path, **options)
        assert_same_rows(result, clean)
        assert ("skipped" in result.warnings) == ("title" in form or form == "blank rows")
        assert form in ("capitals", "decimal commas") or result.recipe == clean.recipe


@pytest.mark.parametrize("above", ["", "|1x3 Cross validator\n", "Customers,,,\n"])
def test_a_file_without_a_header_loses_no_row(above, clean, tmp_path):
    path = written(tmp_path, above + BODY)
    assert_same_rows(encoded(path, label=4), clean)
    assert_same_rows(encoded(path, like=clean), clean)


def test_a_doubtful_header_is_refused(tmp_path):
    path = written(tmp_path, "red,big\nblue,small\nblue,small\n")
    with pytest.raises(sc.DataError, match=r"line 1.*header=False"):
        encoded(path, label=2)
    assert encoded(path, label=2, header=False).y == ["big", "small", "small"]
    assert not encoded(path, label=2, header=True).warnings
    with pytest.raises(sc.DataError, match=r"line 1.*'x'.*header=True or header=False"):
        encoded(written(tmp_path, "x,5,0\n1,2,1\n3,4,0\n"), label=3)
    numbered = encoded(written(tmp_path, "0,1,2,y\n5,6,7,1\n8,9,1,0\n"), label=4)
    assert numbered.names == ["0", "1", "2"]


@pytest.mark.parametrize("rows", ["2021-03-01,no\n2021-03-02,yes\n", "red,no\nblue,yes\n" * 10])
def test_words_above_dates_or_repeated_levels_are_a_header(rows, tmp_path):
    result = encoded(written(tmp_path, f"x,y\n{rows}"), label=2)
    assert len(result.y) == rows.count("\n") and not result.warnings


def test_lines_of_one_text_that_look_like_columns_are_refused(tmp_path):
    train = encoded(written(tmp_path, "a\tred fox\nb\tfox ran\n"), label=1, text=2, header=False)
    path = written(tmp_path, "7,red fox\n8,fox ran\n")
    with pytest.raises(sc.DataError, match=r"every line begins with a word and ','.*delimiter="):
        encoded(path, like=train)
    assert encoded(path, like=train, delimiter="tab").column("red") == [1, 0]


@pytest.mark.parametrize("header", ["text,y\n", ""])
@pytest.mark.parametrize(
    "lines", ["big fox, red fox\n", "a fox,red fox\nfox ran\n", "a fox,red fox\nfox ran,far off\n"]
)
def test_the_commas_of_one_text_never_cut_it_short(header, lines, tmp_path):
    rows = "red fox, a\nfox ran, b\n" * 2
    train = encoded(written(tmp_path, header + rows), label=2, text=1, header=bool(header))
    assert encoded(written(tmp_path, rows), like=train, header=False).y == ["a", "b"] * 2
    path = written(tmp_path, lines)
    with pytest.raises(sc.DataError, match=r"',' may be part of the text.*delimiter="):
        encoded(path, like=train, header=False)
    assert encoded(path, like=train, header=False, delimiter="tab").column("red")[0] == 1


@pytest.mark.parametrize(
    "lines", ["x7,red fox,a\n", 'x7,"red, fox",a\nx8,fox ran,b\n', "x7,red fox\nx8,fox ran\n"]
)
def test_a_few_rows_without_a_header_are_read_as_in_training(lines, tmp_path):
    path = written(tmp_path, "x1,red fox,a\nx2,fox ran,b\nx3,red fox,a\nx4,fox ran,b\n")
    train = encoded(path, label=3, text=2, drop=1, header=False)
    assert encoded(written(tmp_path, lines), like=train).column("red")[0] == 1


def test_the_comma_of_a_text_without_spaces_is_not_taken_for_a_delimiter(tmp_path):
    train = encoded(written(tmp_path, "红狐狸,a\n狐狸跑,b\n" * 2), label=2, text=1, header=False)
    with pytest.raises(sc.DataError, match="may be part of the text"):
        encoded(written(tmp_path, "红狐狸,跑了\n狐狸跑,很远\n"), like=train)


@pytest.mark.parametrize("mark", ",;|")
def test_a_tagger_never_takes_the_end_of_a_text_for_its_tags(mark, tmp_path):
    rows = "text,tags\n" + "red fox,a;b\nfox ran,b\n" * 2
    train = encoded(written(tmp_path, rows), label="tags", text="text", label_separator=";")
    path = written(tmp_path, f"a fox{mark}red fox\nfox ran{mark}far off\n")
    with pytest.raises(sc.DataError, match=r"may be part of the text.*delimiter="):
        encoded(path, like=train, header=False)


@pytest.mark.parametrize("kind", ["dataset", "store", "model", "pipeline", "file"])
@pytest.mark.parametrize("tags", [True, False])
def test_only_known_classes_are_cut_from_a_text(tags, kind, tmp_path):
    rows = "text,y\n" + f"red fox,{'a;b' if tags else 'a'}\nfox ran 000,b\n" * 2
    options = {"label_separator": ";"} if tags else {}
    like = train = sc.open_dataset(written(tmp_path, rows), label="y", text="text", **options)
    steps = [sc.features.TfidfTransformer()] if kind in ("pipeline", "file") else []
    if kind == "store":
        sc.convert(train, like := tmp_path / "store")
    elif kind != "dataset":
        like = make_pipeline(*steps, sc.LogisticRegression()).fit(train)
    if kind == "file":
        sc.save(like, like := tmp_path / "m.sclf")
    for lines in "red fox,ran\n", "red fox,ran\nfox ran,red\n", "red 1,000\nfox 2,000\n" * 20:
        with pytest.raises(sc.DataError, match=r"',' may be part of the text.*delimiter="):
            sc.open_dataset(written(tmp_path, lines), like=like, header=False)
    for lines in "red fox,a\n", f"red fox,{'b;new' if tags else 'b'}\n":
        data = sc.open_dataset(written(tmp_path, lines), like=like, header=False)
        counts = data.to_dask()[0].compute().toarray()[0]
        assert np.compress(counts, train.feature_names).tolist() == ["fox", "red"]


def test_appended_texts_may_all_have_a_new_class(tmp_path):
    path, store = written(tmp_path, "red fox,a\nfox ran,b\n" * 2), tmp_path / "store"
    sc.convert(path, store, label=2, text=1, header=False)
    data = sc.convert(written(tmp_path, "red hen,c\n" * 2), store, append=True)
    assert data.classes.tolist() == ["a", "b", "c"]


def test_labels_that_a_model_knows_by_other_names_are_cut_from_a_text(tmp_path):
    path = written(tmp_path, "red fox,a\nfox ran,b\nred hen,c\n" * 2)
    train = sc.open_dataset(path, label=2, text=1, header=False)
    model = sc.LogisticRegression().fit(LabelChoice(positive="a").applied(train))
    assert sc.open_dataset(path, like=model).classes.tolist() == ["a", "b", "c"]
    other = written(tmp_path, "red fox,A\n")
    assert sc.open_dataset(other, like=train, label_map={"A": "a"}).classes.tolist() == ["a"]


def test_stated_dialect(clean, tmp_path):
    text = "a,b,c,d\n1,2,3,4\n" + CLEAN.replace(",,", ",-,").replace(",", "  ")
    result = encoded(written(tmp_path, text), label="y", delimiter=" ", skip_rows=2, missing="-")
    assert_same_rows(result, clean)
    assert not result.warnings


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_encodings_are_named_not_guessed(encoding, tmp_path):
    path = written(tmp_path, f"Année\n{CLEAN}".replace("cook", "café").encode(encoding))
    with pytest.raises(sc.DataError, match="encoding="):
        encoded(path, label="y")
    assert encoded(path, label="y", encoding=encoding).column("job=café") == [0, 1, 0, 0, 1]


def test_a_late_undecodable_byte(tmp_path):
    path = written(tmp_path, (CLEAN + BODY * 2000).encode() + b"1,caf\xe9,2,no\n")
    with pytest.raises(sc.DataError, match=r"line 10007.*encoding="):
        encoded(path, label="y")
    with pytest.raises(sc.DataError, match="encoding="):
        encoded(path, label="y", encoding="ascii")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 50_000)


def test_what_first_appears_far_down(small_blocks, tmp_path):
    rows = "1,,a,0\n2,,b,1\n" * 20_000
    last = '1.5,7,"a,\nb",1\n'
    result = encoded(written(tmp_path, f"n,late,word,y\n{rows}{last}"), label="y")
    assert result.names == ["n", "late", "late_missing", "word=a", "word=a,\nb", "word=b"]
    assert result.X[-1].tolist() == [1.5, 7, 0, 0, 1, 0]
    assert len(result.y) == 40_001 and len(result.chunks) > 3


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("abc,cook,1,no", r"line 6009, column 'age': 'abc' is not a number"),
        ("1,cook,inf,no", r"line 6009, column 'rate'.*infinite"),
        ('1,cook,"1,5",no', r"line 6009, column 'rate'.*decimal=','"),
        ("1,cook,1,", r"line 6009, column 'y': the label is missing"),
        ("1,cook,1,no,extra", r"line 6009: the row has 5 fields, and the table 4"),
        ('1,"cook,1,no', r"line 6009: a quote opens a field"),
        ("Total,,9,no", r"line 6009, column 'age'.*If the row is a total"),
    ],
)
def test_faults_name_their_line(row, message, small_blocks, tmp_path):
    text = f'{HEADER}\n\n1,"two\nlines",1,no\n\r\n\n\n\n{BODY * 1200}{row}\n{BODY}'
    with pytest.raises(sc.DataError, match=message):
        encoded(written(tmp_path, text), label="y")


def test_stray_text_in_the_first_rows_does_not_retype_the_column(tmp_path):
    path = written(tmp_path, CLEAN.replace("41", "n.a."))
    with pytest.raises(sc.DataError, match=r"line 3, column 'age'.*missing=.*categorical="):
        encoded(path, label="y")
    assert encoded(path, label="y", missing=["n.a."]).column("age_missing") == [0, 1, 0, 0, 0]
    assert "age=n.a." in encoded(path, label="y", categorical=["age"]).names


def test_separators_of_thousands_are_never_taken_in_silence(tmp_path):
    commas = written(tmp_path, "n;y\n1,250;a\n3,500;b\n")
    with pytest.raises(sc.DataError, match=r"'1,250'.*thousands.*decimal=','"):
        encoded(commas, label="y")
    assert encoded(commas, label="y", decimal=",").column("n") == [1.25, 3.5]
    points = written(tmp_path, "n;y\n1.250;a\n980;b\n")
    with pytest.raises(sc.DataError, match="thousands"):
        encoded(points, label="y")
    assert encoded(written(tmp_path, "n;y\n2,5;a\n1.250;b\n"), label="y").column("n") == [2.5, 1250]


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_joined_files_repeat_their_header(mark, clean, tmp_path):
    result = encoded(written(tmp_path, (mark + CLEAN.replace("\n", "\r\n")) * 3), label="y")
    assert result.X.tolist() == clean.X.tolist() * 3
    assert "2 repeats of the header" in result.warnings


@pytest.mark.parametrize("corner", [",", '"",', "Unnamed: 0,", ""])
def test_a_saved_index_is_no_feature(corner, clean, tmp_path):
    rows = "".join(f"{2 * k},{row}\n" for k, row in enumerate(BODY.splitlines()))
    path = written(tmp_path, f"{corner}{HEADER}\n{rows}")
    result = encoded(path, label="y")
    assert_same_rows(result, clean)
    assert_same_rows(encoded(path, like=clean), clean)
    assert "saved index" in result.warnings
    assert "saved index" not in encoded(path, label="y", drop=[1]).warnings
    assert encoded(path, label="y", numeric=[1]).X[:, 0].tolist() == [0, 2, 4, 6, 8]


@pytest.mark.parametrize(
    ("content", "counts"),
    [
        ("note\nred fox ran\nred red fox\n", [1, 2]),
        ("note\nred, fox\nfox, red; red\n", [1, 2]),
        ('"note"\r\n\r\n"red, fox"\r\n""\r\n\r\nred\r\n\r\n', [0, 1, 0, 0, 1]),
        ("note\nred\n" + "\n" * 50 + "red", [1, *[0] * 50, 1]),
        ("Note\n\nid,note\n1,red\n2,fox\n", [1, 0]),
    ],
)
def test_a_file_of_one_column(content, counts, tmp_path):
    train = encoded(written(tmp_path, "note,y\nred fox,a\nfox ran,b\n"), label="y", text=["note"])
    assert encoded(written(tmp_path, content), like=train).column("red") == counts
    bare = written(tmp_path, "red fox ran\nred red fox\n")
    assert encoded(bare, like=train, header=False).column("red") == [1, 2]


def test_short_rows_are_padded_and_counted(tmp_path):
    result = encoded(written(tmp_path, "y,a,b\n0,1,2\n1,3\n0\n1,5,4\n"), label="y")
    assert result.X.tolist() == [[1, 0, 2, 0], [3, 0, 3, 1], [3, 1, 3, 1], [5, 0, 4, 0]]
    assert "padded 2 short rows" in result.warnings


def test_bare_quotes_between_tabs_swallow_no_row(tmp_path):
    texts = ["plain words"] * 3000 + ['"never closed', "between", 'closed here"', '"one" two']
    path = written(tmp_path, "".join(f"ham\t{text}\n" for text in texts), "messages.tsv")
    result = encoded(path, label=1, text=[2], keep=[2])
    assert result.chunks[0].extras["column_2"].tolist() == texts


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        (HEADER, "no rows, only a header"),
        ("a,b\n1,2\n", r"label=.*names 'y'.*'a', 'b'"),
        ("y\n1\n2\n", "No column .* is left"),
        ("y," + ",".join(f"c{k}" for k in range(100_000)), "100,001 columns.*100,000"),
    ],
    ids=range(6),
)
def test_refusals(content, message, tmp_path):
    with pytest.raises(sc.DataError, match=message):
        encoded(written(tmp_path, content), label="y")


def test_the_limit_on_a_row(monkeypatch, small_blocks, tmp_path):
    monkeypatch.setattr(blocks, "MAX_ROW_BYTES", 2**20)
    with pytest.raises(sc.DataError, match=r"line 7: the row is longer than the limit of 1 MB"):
        encoded(written(tmp_path, CLEAN + "x" * 2**22), label="y")


def random_cells(rng, n_rows):
    pieces = ["a", "b c", ",", '"', "\n", "\r\n", "é", "1", " ", "\t", "\\"]
    return [
        ["x" + "".join(rng.choices(pieces, k=rng.randrange(4))) for _ in range(3)]
        for _ in range(n_rows)
    ]


@pytest.mark.parametrize("seed", range(12))
def test_rows_are_those_of_pythons_csv_module(seed, monkeypatch, tmp_path):
    rng = random.Random(seed)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", rng.randrange(20, 400))
    rows, text = random_cells(rng, 40), io.StringIO()
    delimiter, quoting = rng.choice(",\t;"), rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerows([["n", "a", "b", "c"], *([n, *row] for n, row in enumerate(rows))])
    path = written(tmp_path, text.getvalue())
    result = encoded(path, keep=["a", "b", "c"], delimiter=delimiter, quote='"')
    kept = [row for chunk in result.chunks for row in zip(*chunk.extras.values(), strict=True)]
    assert kept == list(map(tuple, rows))
    assert result.column("n") == list(range(40))


@pytest.mark.slow
def test_damaged_text_gives_rows_or_a_data_error(tmp_path):
    rng, outcomes = random.Random(0), set()
    junk = [b'"', b",", b"\n", b"\r", b"\\", b"\0", b"\xff", b"'", b" ", b";", b"\t", b"", b"e9"]
    for _ in range(100):
        text = bytearray(rng.choice([CLEAN, BODY, SAVED["quotes"]]).encode())
        for _ in range(rng.choice([1, 2, 5, 40])):
            at = rng.randrange(len(text) + 1)
            text[at : at + rng.randrange(4)] = rng.choice(junk)
        try:
            result = encoded(written(tmp_path, bytes(text)), label=rng.choice([1, "y"]))
            assert 0 < len(result.y) <= len(text.splitlines())
            outcomes.add("read")
        except sc.DataError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("delimiter", ",\t")
def test_stray_quotes_around_rows_are_refused_unless_the_quote_is_named(delimiter, tmp_path):
    rows = [("y", "note"), ("a", '"quoted"'), *[("b", "plain")] * 3000]
    rows += [("a", '"opened'), *[("b", "plain")] * 30, ("a", 'closed"')]
    path = written(tmp_path, "".join(delimiter.join(row) + "\n" for row in rows))
    with pytest.raises(sc.DataError, match=r"line 3003: .*look like rows"):
        encoded(path, label="y", text=["note"])
    assert len(encoded(path, label="y", text=["note"], quote="").y) == 3033
    assert len(encoded(path, label="y", text=["note"], quote='"').y) == 3002


@pytest.mark.parametrize("n_before", [2, 3000])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("header", "plain", "stray"),
    [
        ("y,note", "a,plain", ['a,"opened', 'b,closed"']),
        ("y,note", '0,"one, two"', ['1,"opened', "0,plain", '1,12"']),
        ("note,y", "plain,0", ['"opened,1', 'closed",0']),
    ],
)
def test_stray_quotes_around_a_few_rows_are_refused(header, plain, stray, end, n_before, tmp_path):
    path = written(tmp_path, end.join([header, *[plain] * n_before, *stray]))
    for chunk_rows in None, 1001:
        with pytest.raises(sc.DataError, match=rf"line {n_before + 2}: .*look like rows"):
            encoded(path, label="y", text="note", chunk_rows=chunk_rows)


@pytest.mark.parametrize("labels", [(0, 1), ("no", "yes")])
def test_prose_with_one_comma_in_a_line_is_a_value(labels, tmp_path):
    notes = ["fine, thanks", "Dear sir\nit came, at last"]
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("y", "note"), *zip(labels, notes, strict=True)])
    result = encoded(tmp_path / "t.csv", label="y", text="note", keep="note")
    assert result.chunks[0].extras["note"].tolist() == notes


@pytest.mark.parametrize("n_before", [2, 3000])
def test_an_escaped_quote_reads_the_same_wherever_it_stands(n_before, tmp_path):
    text = "y,kg,item\n" + "a,1.5,valve\n" * n_before + 'b,2.5,"tap \\"mini\\", brass"\n'
    result = encoded(written(tmp_path, text), label="y", keep=["item"])
    assert result.chunks[-1].extras["item"][-1] == 'tap "mini", brass'


@pytest.mark.filterwarnings("ignore:.*empty line")
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("gaps", [[0], [0, 1, 2], [5, 98]])
def test_a_row_of_missing_values_gets_its_prediction(gaps, header, tmp_path):
    frame = pd.DataFrame({"age": np.arange(100.0), "job": ["clerk", "cook"] * 50})
    frame.loc[gaps] = None
    model = sc.LogisticRegression().fit(frame, np.arange(100) % 3 == 0)
    path = written(tmp_path, frame.to_csv(index=False, header=header) + ",\n,\n")
    with pytest.warns(sc.DataWarning, match="skipped 2 rows of nothing but separators"):
        data = sc.open_dataset(path, like=model)
    np.testing.assert_allclose(model.predict_proba(data), model.predict_proba(frame))


@pytest.mark.filterwarnings("ignore::stream_clf.DataWarning")
def test_an_empty_row_stays_beside_an_empty_label_column_and_in_a_stream(tmp_path):
    first = sc.open_dataset(written(tmp_path, "a,b,y\n1,u,no\n19,v,yes\n"), label="y")
    later = written(tmp_path, "a,b,y\n1,u,\n,,\n19,v,\n", "later.csv")
    assert sc.open_dataset(later, like=first).n_rows == 3
    stream, out = written(tmp_path, "a,b,y\n1,u,no\n,,\n19,v,yes\n"), tmp_path / "out.csv"
    learn = ["learn", stream, "--label", "y", "-o", tmp_path / "model", "--predictions", out]
    assert run(list(map(str, learn))) == 0
    assert len(pd.read_csv(out)) == 3


def test_empty_rows_below_the_header_are_counted(tmp_path):
    with pytest.warns(sc.DataWarning, match="skipped 2 rows of nothing but separators"):
        data = sc.open_dataset(written(tmp_path, f"{HEADER}\n,,,\n,,,\n{BODY}"), label="y")
    assert data.n_rows == 5


AMOUNTS = 'amount,rate,y\n"4,512.50",1,no\n950,2,yes\n'


@pytest.mark.parametrize("options", [{}, {"drop": ["items"]}, {"keep": ["items"]}])
def test_a_column_that_is_no_input_has_no_say_in_the_decimal_mark(options, tmp_path):
    first = sc.open_dataset(written(tmp_path, AMOUNTS), label="y")
    later = written(tmp_path, 'amount,rate,items\n"4,512",1,"1,2"\n', "later.csv")
    assert as_lists(sc.open_dataset(later, like=first, **options))[0] == [[4512, 1]]


def test_a_category_has_no_say_in_a_file_without_header_or_label(tmp_path):
    first = sc.open_dataset(written(tmp_path, "a;k;y\n300;x;0\n4500;z;1\n"), label="y")
    with pytest.raises(sc.DataError, match=r"'4\.512' can be read in two ways"):
        sc.open_dataset(written(tmp_path, "4.512;1,5\n2.512;2,5\n", "later.csv"), like=first)


@pytest.mark.parametrize("option", ["drop", "keep"])
def test_a_column_that_is_no_input_settles_no_doubt_of_the_decimal_mark(option, tmp_path):
    path = written(tmp_path, 'amount,items,y\n"4,512","1,2",no\n950,"3,14",yes\n')
    with pytest.raises(sc.DataError, match="'4,512' can be read in two ways"):
        sc.open_dataset(path, label="y", **{option: ["items"]})


def test_another_column_does_not_change_what_a_mark_meant_in_training(tmp_path):
    first = sc.open_dataset(written(tmp_path, AMOUNTS), label="y")
    later = written(tmp_path, "amount;rate\n4,512;0,25\n", "later.csv")
    with pytest.raises(sc.DataError, match="not a number with the decimal mark"):
        sc.open_dataset(later, like=first)
    assert as_lists(sc.open_dataset(later, like=first, decimal=","))[0] == [[4.512, 0.25]]


@pytest.mark.parametrize("trained_on", ["frame", "file"])
def test_float_levels_match_those_of_their_own_file(trained_on, tmp_path):
    levels = [-0.0, 1e-5, -2.5e-7, 1e16, 3e20, 0.5, 2.0]
    frame = pd.DataFrame({"dose": levels * 2, "y": [0, 1] * 7})
    sources = [frame, written(tmp_path, frame.to_csv(index=False))]
    first, later = sources if trained_on == "frame" else sources[::-1]
    data = sc.open_dataset(first, label="y", categorical=["dose"])
    assert as_lists(sc.open_dataset(later, like=data)) == as_lists(data)


@pytest.mark.parametrize(("n_words", "role"), [(5, "category"), (15, "text")])
def test_long_texts_may_repeat(n_words, role, tmp_path):
    words = np.random.default_rng(0).integers(1000, size=(200, n_words))
    rows = [" ".join(f"w{word}" for word in row) + f",{row[0] % 2}\n" for row in words]
    found = encoded(written(tmp_path, "note,y\n" + "".join(np.repeat(rows, 5))), label="y")
    assert [column["role"] for column in found.recipe["inputs"]] == [role]
