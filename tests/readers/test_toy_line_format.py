"""A format of lines needs only a parser, and then works for files and pipes."""

import io

import numpy as np
import pyarrow.compute as pc
import pytest

import stream_clf as sc
from stream_clf.readers.registry import FORMATS, Format
from stream_clf.readers.table.lines import LinesReader


class ArrowsReader(LinesReader):
    """Each line is like `3 -> small`."""

    def parser(self, recipe):
        return parse


def parse(lines):
    parts = pc.extract_regex(lines, r"^(?P<size>\d+) -> (?P<y>\w+)\n$")
    if parts.null_count:
        raise ValueError("this is not like '3 -> small'.")
    return {"size": parts.field("size"), "y": parts.field("y")}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(FORMATS, "toy", Format(ArrowsReader, ("toy",), {"label"}, lines=True))


TEXT = "1 -> small\n80 -> large\n3 -> small\n90 -> large\n"


def test_a_file(write):
    model = sc.NearestCentroid().fit(sc.open_dataset(write(TEXT, "a.toy"), label="y"))
    np.testing.assert_array_equal(model.centroids_, [[85], [2]])


def test_a_pipe_with_a_bad_line():
    model, pipe = sc.NearestCentroid(), io.BytesIO(f"{TEXT}oops\n{TEXT}".encode())
    with pytest.warns(sc.DataWarning) as caught:
        sc.learn(model, pipe, format="toy", label="y", skip_bad_lines=True)
    assert "line 5: this is not like" in str(caught[0].message)
    np.testing.assert_allclose(model.centroids_, [[85], [2]])
