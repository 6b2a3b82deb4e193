"""A format of one's own needs a reader and one entry in the registry."""

import numpy as np
import pytest

import stream_clf as sc
from stream_clf.chunk import Chunk
from stream_clf.cli.app import run
from stream_clf.data.labels.mapping import encoded
from stream_clf.readers.base import Reader
from stream_clf.readers.registry import FORMATS, Format


class DigitsReader(Reader):
    """Each line is a letter, which is the label, and then a digit for each feature."""

    def map(self, consume):
        self.require_recipe("digits")
        for file in self.files:
            with file.open() as stream:
                table = np.array([list(line) for line in stream.read().decode().split()])
            targets, classes = encoded(table[:, 0], self.options.label_map)
            self.set_columns(table.shape[1] - 1, "digits")
            yield consume(Chunk(table[:, 1:].astype(float), targets), classes)


@pytest.fixture(autouse=True)
def files(monkeypatch, tmp_path, write):
    monkeypatch.setitem(FORMATS, "digits", Format(DigitsReader, ("dig",), {"label_map", "divide"}))
    monkeypatch.chdir(tmp_path)
    write("a10\na21\nb89\nb97\n", "train.dig")
    write("?99\n?01\n", "new.txt")


def test_python():
    data = sc.convert("train.dig", "store", label_map={"b": "z"}, divide=2)
    assert data.to_dask()[0].compute().tolist() == [[0.5, 0], [1, 0.5], [4, 4.5], [4.5, 3.5]]
    model = sc.NearestCentroid().fit(data)
    new = sc.open_dataset("new.txt", like=model, format="digits")
    assert np.asarray(model.predict(new)).tolist() == ["z", "a"]


def test_the_command_line(tmp_path):
    assert run(["convert", "train.dig", "-o", "store"]) == 0
    assert run(["fit", "store", "-m", "centroid", "-o", "m.sclf"]) == 0
    assert run(["predict", "m.sclf", "new.txt", "--format", "digits", "-o", "out.csv"]) == 0
    lines = (tmp_path / "out.csv").read_text().split()
    assert [line.split(",")[0] for line in lines[1:]] == ["b", "a"]
