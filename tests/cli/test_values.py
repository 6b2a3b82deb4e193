import dataclasses
import math
import re

import pytest

from stream_clf.cli import values
from stream_clf.cli.app import run
from stream_clf.cli.options import MODEL_NAMES
from stream_clf.readers.options import ReadOptions
from tests.catalog import MODELS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("10", 10),
        ("1e-4", 1e-4),
        ("inf", math.inf),
        ("False", False),
        ("none", None),
        ("oas", "oas"),
        ("'10'", "10"),
        ("[0.3, 0.7]", [0.3, 0.7]),
        ("0.3,0.7", [0.3, 0.7]),
        ("{01:5,0:1}", {"01": 5, 0: 1}),
        ("{>50K:5,<=50K:1}", {">50K": 5, "<=50K": 1}),
        ('{"a,b": 2, -1: 0.5, it\'s: 1}', {"a,b": 2, -1: 0.5, "it's": 1}),
    ],
)
def test_parameters(text, expected):
    found = values.parameters([f"key={text}"])["key"]
    assert (found, type(found)) == (expected, type(expected))


@pytest.mark.parametrize("text", ["C", "=1", "C=", "priors=[1,2", "class_weight={a}"])
def test_malformed_parameters(text):
    with pytest.raises(ValueError, match="Write"):
        values.parameters([text])


def test_a_grid_may_hold_lists():
    found = values.grid(["priors=[0.5,0.5],none", "alpha=1", "alpha=2"])
    assert found == {"priors": [[0.5, 0.5], None], "alpha": [1, 2]}


def test_labels_may_hold_equals_signs():
    found = values.label_map(["<=50K.=<=50K", ">50K.=>50K", r"a\=b=c"])
    assert found == {"<=50K.": "<=50K", ">50K.": ">50K", "a=b": "c"}
    with pytest.raises(ValueError, match="once for each"):
        values.label_map(["a=b,c=d"])


def test_storage_options_stay_text():
    found = values.storage_options(["key=007", "anon=false", 'client_kwargs={"a": "b"}'])
    assert found == {"key": "007", "anon": False, "client_kwargs": {"a": "b"}}


def test_loss_matrices(tmp_path):
    (tmp_path / "loss.csv").write_bytes(b"\xef\xbb\xbf0,1\r\n5,0\r\n")
    for text in ("0,1;5,0", "0 1; 5 0", "[[0, 1], [5, 0]]", str(tmp_path / "loss.csv")):
        assert values.loss_matrix(text) == [[0, 1], [5, 0]]
    with pytest.raises(ValueError, match="neither"):
        values.loss_matrix("absent.csv")


def test_the_flags_keep_up_with_the_library(capsys):
    assert run(["convert", "--help"]) == 0
    flags = set(re.findall(r"--([\w-]+)", capsys.readouterr().out))
    assert flags >= {option.name.replace("_", "-") for option in dataclasses.fields(ReadOptions)}
    assert MODEL_NAMES.rstrip(".").replace(" or ", ", ").split(", ") == ["auto", *MODELS]
