"""Small files share a chunk, and their messages still name each."""

import gzip

import pandas as pd
import pytest

import stream_clf as sc
from tests.reading import as_lists


@pytest.fixture
def folder(tmp_path):
    for n in range(20):
        (tmp_path / f"{n}.csv").write_text(f"x,y\n{n}.5,0\n{n}.75,1\n")
    return tmp_path


def test_the_rows_keep_their_order_and_their_columns(folder):
    (folder / "7.csv").write_text("y,x\n0,7.5\n1,7.75\n")
    data = sc.open_dataset(folder, label="y")
    assert len(data.loaders) == 1
    assert data.head(40)["x"].tolist() == [n + part for n in range(20) for part in (0.5, 0.75)]


@pytest.mark.parametrize("line", [2, 3])
def test_an_error_names_its_file_and_line(folder, line):
    rows = ["x,y", "7.5,0", "7.75,1"]
    rows[line - 1] = "inf,1"
    (folder / "7.csv").write_text("\n".join(rows))
    with pytest.raises(sc.DataError, match=rf"/7\.csv, line {line}, column 'x'"):
        sc.open_dataset(folder, label="y", numeric="x")


def test_a_warning_names_its_file(folder):
    (folder / "7.csv").write_text("x,y\n7.5,0\n,\n7.75,1\n")
    with pytest.warns(sc.DataWarning, match=r"/7\.csv: skipped 1 row"):
        sc.open_dataset(folder, label="y")


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_so_do_files_of_other_formats(tmp_path, suffix):
    def write(n, x):
        frame, path = pd.DataFrame({"x": x, "y": [0, 1], "z": [3, 5]}), tmp_path / f"{n}.{suffix}"
        lines = {"orient": "records", "lines": True}
        frame.to_parquet(path) if suffix == "parquet" else frame.to_json(path, **lines)

    for n in range(20):
        write(n, [n + 0.5, n + 0.75])
    data = sc.open_dataset(tmp_path, label="y")
    assert len(data.loaders) == 1
    assert data.head(40)["x"].tolist() == [n + part for n in range(20) for part in (0.5, 0.75)]
    write(7, [7.5, -1.5])
    with pytest.raises(sc.DataError, match=rf"/7\.{suffix}, (row|line) 2, column 'x'"):
        sc.open_dataset(tmp_path, label="y", weight="x")


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_so_do_sparse_files(tmp_path, compress):
    def write(n, text):
        (tmp_path / f"{n}.svm").write_bytes(compress(text.encode()))

    for n in range(20):
        write(n, f"\ufeff0 1:{n}\n\n1 2:{n}" + "\n" * (n % 3))
    data = sc.open_dataset(tmp_path)
    assert len(data.loaders) == 1
    assert as_lists(data) == ([row for n in range(20) for row in ([n, 0], [0, n])], [0, 1] * 20)
    write(7, "# nothing\n")
    with pytest.warns(sc.DataWarning, match=r"/7\.svm has no rows") as caught:
        assert sc.open_dataset(tmp_path).n_rows == 38
    assert len(caught) == 1
    for text, line in ("0 x\n", 1), ("0 1:1\n\n2:1", 3):
        write(7, text)
        with pytest.raises(sc.DataError, match=rf"/7\.svm, line {line}: "):
            sc.open_dataset(tmp_path)


@pytest.mark.parametrize("cut", [0, 1, 2])
def test_a_cut_last_label_is_refused_in_any_of_them(tmp_path, cut):
    for n in range(3):
        rows = "x,y\n" + "1.5,yes\n2.5,no\n" * 3 + ("3.5,ye" if n == cut else "")
        (tmp_path / f"{n}.csv").write_text(rows)
    with pytest.raises(sc.DataError, match=rf"/{cut}\.csv, last row, column 'y'.*'ye'"):
        sc.open_dataset(tmp_path, label="y")
