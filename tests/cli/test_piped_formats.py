import io
import json
import sys
import tarfile
from pathlib import Path

import pytest

ROWS = [{"x": n % 2 + n / 100, "y": "ab"[n % 2]} for n in range(20)]


@pytest.fixture
def pipe(monkeypatch):
    return lambda data: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


def test_json_lines_from_a_pipe(sh, pipe):
    text = "".join(json.dumps(row) + "\n" for row in ROWS)
    pipe(f"{text}{{oops\n{text}".encode())
    assert "line 21" in sh("learn - --label y --model lda --skip-bad-lines -o m").err
    pipe(b'{"x": 1.1, "id": 9007199254740993}\n{"x": 0}')
    assert sh("predict m - --keep id").out.replace('"', "").split() == [
        "prediction,id",
        "b,9007199254740993",
        "a,",
    ]


def test_fasttext_from_a_pipe(sh, pipe):
    pipe(b"__label__a red sun\n__label__b blue sky\n" * 5)
    sh("learn - --model multinomial-nb -o m")
    pipe(b"blue, sky\nred")
    assert sh("predict m -").out.split()[1:] == ["b", "a"]


def test_a_stream_has_the_columns_of_its_folders(sh, pipe):
    for label in "ab":
        Path(f"d/site={label}").mkdir(parents=True)
        Path(f"d/site={label}/0.csv").write_text("x,y\n" + f"1,{label}\n" * 5)
    sh("learn d --label y --model multinomial-nb -o m")
    assert sh("predict m d/site=b/0.csv --keep site").out.split()[1] == '"b","b"'
    with tarfile.open("d.tgz", "w:gz") as archive:
        archive.add("d")
    pipe(Path("d.tgz").read_bytes())
    assert sh("predict m -").out.replace('"', "").split()[1:] == list("aaaaabbbbb")
