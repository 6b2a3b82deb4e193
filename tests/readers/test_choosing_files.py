"""Training files beside test files, and fastText lines that pass for a table."""

import zipfile

import pytest

import stream_clf as sc
from tests.tables import encoded, written

TRAIN, TEST = "x,y\n1,a\n2,b\n", "x,y\n9,a\n"


def test_a_member_of_an_archive_can_be_named(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "contest.zip", "w") as archive:
        for name, text in ("in/train.csv", TRAIN), ("in/test.csv", TEST):
            archive.writestr(name, text)
    with pytest.raises(sc.DataError, match=r"both .*train\.csv and .*test\.csv"):
        encoded(path, label="y")
    assert encoded(path / "in/train.csv", label="y").column("x") == [1, 2]
    for pattern in "*", "in", "*/t*.csv":
        assert encoded(path / pattern, label="y").column("x") == [9, 1, 2]
    with pytest.raises(sc.DataError, match="nothing that matches other"):
        encoded(path / "other")
    with pytest.raises(sc.DataError, match="There is no file at"):
        encoded(written(tmp_path, TRAIN) / "other")


def test_a_folder_of_both_splits_is_refused(tmp_path):
    (folder := tmp_path / "train").mkdir()
    written(folder, TRAIN, "latest-0.csv"), written(folder, TEST, "test-0.csv")
    assert not encoded(folder, label="y").warnings
    written(folder, TRAIN, "train-0.csv")
    for source in folder, folder / "t*.csv":
        with pytest.raises(sc.DataError, match=r"both .*train-0\.csv and .*test-0\.csv"):
            encoded(source, label="y")
    assert encoded(sorted(folder.glob("t*.csv")), label="y").column("x") == [9, 1, 2]


@pytest.mark.parametrize("name", ["more.txt", "more.zip"])
def test_a_file_that_may_hold_rows_is_not_passed_over(tmp_path, name):
    written(tmp_path, TRAIN, "a.csv"), written(tmp_path, "y,x\na,3\n", name)
    if name.endswith(".zip"):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("b.csv", "y,x\na,3\n")
    with pytest.raises(sc.DataError, match=f"{name} may hold rows"):
        encoded(tmp_path, label="y")
    assert encoded([tmp_path / "a.csv", tmp_path / name], label="y").column("x") == [1, 2, 3]


@pytest.mark.parametrize(("name", "gap"), [("a.csv", " "), ("a.tsv", "\t")])
def test_fasttext_lines_under_the_name_of_a_table(name, gap, tmp_path):
    result = encoded(written(tmp_path, f"__label__a{gap}good day\n__label__b{gap}bad day\n", name))
    assert (result.names, result.y) == (["bad", "day", "good"], ["a", "b"])


@pytest.mark.parametrize("kind", ["csv", "tsv"])
def test_lines_that_were_read_as_a_table_stay_one(kind, tmp_path):
    gap = {"csv": " ", "tsv": "\t"}[kind]
    path = written(tmp_path, f"__label__a{gap}good day\n__label__b{gap}bad day\n" * 2, "a.txt")
    table = encoded(path, format=kind, label=1, text=[2])
    again = encoded(path, like=table)
    assert again.y == table.y == ["__label__a", "__label__b"] * 2 and (again.X == table.X).all()
