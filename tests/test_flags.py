"""A message names the keyword in Python, and the flag on the command line."""

import ast
import re
from pathlib import Path

import pytest

import stream_clf as sc
from stream_clf.cli.app import run
from stream_clf.errors import DataError
from stream_clf.flags import command_line, with_option_names


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A task finds the bad cell. Its text, its column and its file all look like options."""
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text("--drop,y\n1.5,a\n2.5,b\n")
    Path("x --keep text=.csv").write_text("--drop,y\n1.5,a\n--like or quote=,b\n")
    sc.convert("a.csv", "a.zarr", label="y")
    return str(tmp_path / "x --keep text=.csv")


def check_both(path, capsys, *more):
    with pytest.raises(DataError) as caught:
        sc.convert(path, "b.zarr", like="a.zarr")
    assert run(["convert", path, "-o", "b.zarr", "--like", "a.zarr", *more]) == 1
    python, command = str(caught.value), capsys.readouterr().err
    for message in (python, command):
        assert all(own in message for own in ("'--drop'", "--like or quote=", "x --keep text=.csv"))
    assert ("missing=" in python, "--missing" in python) == (True, False)
    assert ("missing=" in command, "--missing" in command) == (False, True)
    assert with_option_names("--drop") == "drop="


def test_in_a_thread(files, capsys):
    check_both(files, capsys)


@pytest.mark.slow
def test_on_a_worker_that_serves_both(files, capsys):
    from distributed import Client

    with Client(n_workers=1, threads_per_worker=1, dashboard_address=None) as client:
        check_both(files, capsys, "--scheduler", client.scheduler.address)


def test_a_bad_value_names_its_option(files, capsys):
    with pytest.raises(ValueError, match=r"^hash_bits must"):
        sc.convert("a.csv", "b.zarr", hash_bits=99)
    assert run(["convert", "a.csv", "-o", "b.zarr", "--hash-bits", "99"]) == 1
    assert "error: --hash-bits must" in capsys.readouterr().err


def test_flags_without_a_keyword_get_the_python_remedy():
    words = "Use fit --resume, --hash-bits 18 or --like STORE, or raise --memory."
    assert with_option_names(words) == (
        "Use partial_fit, hash_bits=18 or like=store, or raise stream_clf.config(memory=...)."
    )
    with command_line():
        assert with_option_names(words) == words


@pytest.mark.slow
def test_every_keyword_in_a_message_is_a_parameter():
    root = Path(sc.__file__).parent
    nodes = [node for file in root.rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    known = {node.arg for node in nodes if isinstance(node, ast.arg)}
    known |= {getattr(node.target, "id", "") for node in nodes if isinstance(node, ast.AnnAssign)}
    said = [
        node.args[0].value
        for node in nodes
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "with_option_names"
        if isinstance(node.args[0], ast.Constant)
    ]
    assert len(said) > 50
    assert {
        name for words in said for name in re.findall(r"(\w+)=", with_option_names(words))
    } <= known
