"""What svmlight files state about themselves, and the formats that resemble them."""

import gzip
import shutil

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

import stream_clf as sc
from stream_clf.api.reading import read
from stream_clf.cli.app import run
from tests.reading import as_lists

BODY = "1 1:2\n 2:3\n0 1:1 3:4\n"
ROWS, LABELS = [[0, 2, 0, 0, 0], [0, 0, 3, 0, 0], [0, 1, 0, 4, 0]], [(1,), (), (0,)]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("header", ["{} 5 4\n", "\ufeff# c\n\n{}\t5 4 \r\n"])
def test_a_header_gives_the_base_the_width_and_the_labels(write, small_blocks, compress, header):
    texts = {n: header.format(3 * n) + BODY * n for n in (40, 1)}
    data = sc.open_dataset([write(compress(t.encode()), f"{n}.txt") for n, t in texts.items()])
    assert as_lists(data) == (ROWS * 41, LABELS * 41)
    assert data.classes.tolist() == [0, 1, 2, 3]


def test_new_rows_with_a_header(write):
    train = sc.open_dataset(write("3 5 4\n" + BODY))
    test = write("1 5 4\n3 4:7\n", "test.txt")
    assert as_lists(sc.open_dataset(test, like=train)) == ([[0, 0, 0, 0, 7]], [(3,)])
    assert as_lists(read(test, like=train, labelled=False).data) == ([[0, 0, 0, 0, 7]], None)
    assert as_lists(sc.open_dataset(test, multilabel=False))[1] == [3]
    one_based = sc.open_dataset(write("1 5:1\n"))
    with pytest.raises(sc.DataError, match=r"line 1: .* count from 0.*zero_based="):
        sc.open_dataset(test, like=one_based)
    assert as_lists(sc.open_dataset(test, like=one_based, zero_based=False))[0] == [[0, 0, 0, 7, 0]]


@pytest.mark.parametrize(
    ("header", "fault"),
    [
        ("4 5 4", "states 4 rows, and it has 3"),
        ("2 5 4", "states 2 rows, and it has 3"),
        ("3 3 4", "states 3 features from 0, and it has the index 3"),
        ("3 5 1", "states 1 label from 0, and it has the label 1"),
        (f"3 5 {10**12}", "past the limits"),
        ("4 5 4\n1 x", "line 2: 'x'"),
    ],
)
def test_a_file_must_agree_with_its_header(write, header, fault):
    with pytest.raises(sc.DataError, match=fault):
        sc.open_dataset(write(f"{header}\n{BODY}"))


def test_blank_rows_and_other_widths_are_refused(write):
    with pytest.raises(sc.DataError, match="blank line is no row"):
        sc.open_dataset(write("4 5 4\n \n" + BODY))
    files = [write(f"3 {width} 4\n{BODY}", f"{width}.svm") for width in (5, 6)]
    with pytest.raises(sc.DataError, match="n_features="):
        sc.open_dataset(files)
    assert sc.open_dataset(files, n_features=6).shape == (6, 6)


@pytest.mark.parametrize("zero_based", [True, False])
def test_scikit_learns_comment_gives_the_base(tmp_path, zero_based):
    X, path = [[0, 1, 2], [0, 0, 3]], str(tmp_path / "a.svm")
    dump_svmlight_file(np.array(X), [0, 1], path, zero_based=zero_based, comment="c")
    assert as_lists(sc.open_dataset(path))[0] == X


def test_a_cost_is_a_weight(write):
    data = sc.open_dataset(write("+1 qid:2 cost:0.5 sid:7 1:3\n-1.0 1:4\n"))
    assert as_lists(data) == ([[3], [4]], [1, -1])
    assert data.loaders[0].load().weights.tolist() == [0.5, 1]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("1 0:3:1 1:7:1\n", "libffm"),
        ("-1:0.5 2:1\n", "label:weight"),
        ("1:0.5 1:1\n", "label:weight"),
        ("1 cost:-1 1:1\n", "no weight"),
        ("1 0:? 1:4\n", "precomputed kernel"),
        ("1 0:1 1:4 2:6 3:1\n2 0:2 1:6 2:9 3:0\n1 0:3 1:1 2:0 3:1\n", "precomputed kernel"),
    ],
)
def test_related_formats_are_refused_by_name(write, text, name):
    with pytest.raises(sc.DataError, match=name):
        sc.open_dataset(write(text))


def test_weights_that_are_not_read_are_refused(write):
    with pytest.raises(sc.DataError, match="label:weight"):
        sc.open_dataset(path := write("1:0.5 3:1\n0:2 4:1\n"))
    assert sc.open_dataset(path, zero_based=True).shape == (2, 5)
    path, _ = write("1 1:1\n"), write("2\n", "data.svm.weight")
    archive = shutil.make_archive(path.parent / ".all", "zip", path.parent)
    for source in path, path.parent, [path, f"{path}.weight"], archive:
        with pytest.raises(sc.DataError, match=r"data\.svm\.weight holds weights"):
            sc.open_dataset(source)
        assert read(source, labelled=False).data.n_rows == 1
    with pytest.raises(sc.DataError, match="holds weights"):
        sc.learn(sc.DynamicLogisticRegression(), path)


def test_a_later_header_may_give_the_base(write):
    stated = write("# Column indices are zero-based\n1 2:3\n", "b.svm")
    assert as_lists(sc.open_dataset([write("1 1:2\n"), stated]))[0] == [[0, 2, 0], [0, 0, 3]]
    other = write("# Column indices are one-based\n1 2:3\n", "c.svm")
    with pytest.raises(sc.DataError, match=r"c\.svm, line 1: .* count from 1"):
        sc.open_dataset([stated, other])


@pytest.mark.slow
def test_the_command_predicts_a_file_with_a_header(write, tmp_path):
    path, model, out = write("3 5 4\n" + BODY, "a.txt"), tmp_path / "m.sclf", tmp_path / "out.csv"
    assert run(["fit", str(path), "--model", "logistic", "-o", str(model)]) == 0
    assert run(["predict", str(model), str(path), "-o", str(out)]) == 0
    assert len(out.read_text().splitlines()) == 1 + len(ROWS)
