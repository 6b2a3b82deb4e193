"""The code and the commands of the manual run, print what it shows, and its links lead somewhere.

The blocks of a page run from top to bottom, in an empty folder. Commands that install or build are
left out. A `console` block shows the output of its commands, and an `output` block that of the
block before it. "..." stands for what was cut, and `agrees` says how far a number may differ.
"""

import doctest
import math
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from types import ModuleType
from unittest import mock

import pytest

import stream_clf as sc
from stream_clf.cli.app import run

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "examples/README.md"])
WITH_EXAMPLES = sorted(
    path for path in ROOT.glob("stream_clf/**/*.py") if ">>> " in path.read_text("utf-8")
)

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
PROMPTED = re.compile(r"^\$ ((?:.*\\\n)*.*\n)", re.M)
SETS_UP = re.compile(r"(make|pip|git|cd|source|\.|python3? -m (benchmarks|pip|venv))\s")
DEFINES = re.compile(r"(export )?\w+=\S*\s*(#.*)?$|\w+\(\)")
NUMBER = re.compile(r"-?\d+(,\d{3}(?!\d))*(\.\d+)?(e[-+]\d+)?")
TOKEN = re.compile(rf"{NUMBER.pattern}|\w[\w/]*|\S")
UNITS_OF_SPEED = {"s", "rows/s"}
UNITS_OF_WORK = {"passes", "iterations", "chunks", "trees", "kB", "MB", "GB"}
NEEDS_A_SHELL = re.compile(r"[|<>;&]| - ")


def relative(path):
    return str(path.relative_to(ROOT))


def blocks(page):
    """The language, the code and the output of each block, and the number of lines before it."""
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        language, code, line = block[1], block[2], text.count("\n", 0, block.start(2))
        if language == "console":  # commands follow a prompt, and the rest is their output
            yield "sh", "".join(PROMPTED.findall(code)), PROMPTED.sub("", code), line
        else:
            yield language, code, code if language == "output" else "", line


def commands(script):
    """Whole commands: bash itself tells whether a quote, a loop or a here-document is open."""
    command = ""
    for line in script.replace("\\\n", "").splitlines(keepends=True):
        command += line
        parsed = subprocess.run(["bash", "-n"], input=command, text=True, capture_output=True)
        if not parsed.stderr:
            yield command.strip()
            command = ""
    assert not command, f"This is not valid shell: {command}"


class Shell:
    """Runs plain `stream-clf` commands in this process, which saves seconds of imports each."""

    def __init__(self, cleanup):
        self.preamble = ["set -eu", f'PATH="{Path(sys.executable).parent}:$PATH"']
        self.cleanup = cleanup

    def bash(self, command):
        return ["bash", "-c", "\n".join([*self.preamble, command])]

    def run(self, script):
        for command in commands(script):
            if SETS_UP.match(command):
                continue
            if DEFINES.match(command):
                self.preamble.append(command)
            elif command.endswith("&"):  # a server, until the page ends
                server = subprocess.Popen(self.bash(f"exec {command[:-1]} 2>/dev/null"))
                self.cleanup.enter_context(server)
                self.cleanup.callback(server.terminate)
            elif command.startswith("stream-clf ") and not NEEDS_A_SHELL.search(command):
                words = subprocess.check_output(self.bash(rf"printf '%s\0' {command}"), text=True)
                assert run(words.split("\0")[1:-1]) == 0, command
            else:
                subprocess.run(self.bash(command), check=True, timeout=300)


def tokens(text):
    """The numbers, words and signs of a text, without its layout."""
    return [
        float(token[0].replace(",", "")) if NUMBER.fullmatch(token[0]) else token[0]
        for token in TOKEN.finditer(text)
    ]


def agrees(shown, printed, unit):
    """Results must be close. Work depends a little on the machine, and speed wholly."""
    if isinstance(shown, str) or isinstance(printed, str):
        return shown == printed
    if unit in UNITS_OF_SPEED:
        return True
    if unit in UNITS_OF_WORK:
        return shown / 2 <= printed <= shown * 2
    return math.isclose(shown, printed, rel_tol=0.005, abs_tol=0.002)


def occurs(part, output):
    shown, printed = tokens(part), tokens(output)
    units = [*shown[1:], None]
    return any(
        all(map(agrees, shown, printed[start : start + len(shown)], units))
        for start in range(len(printed) - len(shown) + 1)
    )


def run_page(page, capfd):
    variables, printed = {"__name__": "__main__"}, ""
    with ExitStack() as cleanup:
        shell = Shell(cleanup)
        for language, code, shown, line in blocks(page):
            if language == "python":
                exec(compile("\n" * line + code, page, "exec"), variables)
            elif language == "sh":
                shell.run(code)
            if language != "output":
                printed = "\n".join(capfd.readouterr())
            for part in re.split(r"\n|\.\.\.", shown):
                assert occurs(part, printed), f"Line {line} shows {part!r}, but got:\n{printed}"


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ):
        yield tmp_path


@pytest.mark.parametrize("page", PAGES, ids=relative)
def test_the_page_runs(page, empty_folder, request, capfd):
    if any("STREAM_CLF_DATA" in code for _, code, *_ in blocks(page)):
        os.environ["STREAM_CLF_DATA"] = str(request.getfixturevalue("public_data"))
    if page.parent.name == "examples":  # its commands run from a checkout
        (empty_folder / "examples").symlink_to(page.parent)
    run_page(page, capfd)


@pytest.mark.parametrize(
    ("block", "fault"),
    [
        ("python\nprint(undefined)", NameError),
        ("sh\npip install .\nstream-clf info \\\n  absent.zarr  # a comment", AssertionError),
        ("console\n$ stream-clf info absent.zarr\nSome output", AssertionError),
        ("console\n$ echo 3 rows\n4 columns", AssertionError),
        ("console\n$ echo 3 rows\n4 rows", AssertionError),
        ("console\n$ echo AUC 0.7590\nAUC 0.7690", AssertionError),
        ("console\n$ echo 9 passes\n4 passes", AssertionError),
        ("python\nprint(1.5)\n```\n```output\nTrue", AssertionError),
        ("sh\ncat absent.csv > rows.csv", subprocess.CalledProcessError),
    ],
)
def test_a_wrong_page_fails(block, fault, empty_folder, capfd):
    page = empty_folder / "page.md"
    page.write_text(f"```{block}\n```\n")
    with pytest.raises(fault):
        run_page(page, capfd)


def test_a_page_may_differ_as_machines_do():
    shown = "1,000 rows in 4.6 s, 4 passes, AUC 0.7690, gap 7.2e-10"
    assert occurs(shown, "Learnt 1,000 rows in  31 s, 5 passes, AUC 0.7694, gap 3.0e-08.")


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=relative)
def test_relative_links_resolve(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_api_page_has_every_public_name():
    listed = set(re.findall(r"^::: stream_clf\.(.*)", (ROOT / "docs/api.md").read_text(), re.M))
    packages = {name for name in sc.__all__ if isinstance(getattr(sc, name), ModuleType)}
    inner = {f"{package}.{name}" for package in packages for name in getattr(sc, package).__all__}
    assert {*sc.__all__, *inner} - packages <= listed


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=relative)
def test_docstring_examples(path, empty_folder):
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
    result = doctest.testmod(import_module(name.removesuffix(".__init__")), verbose=False)
    assert result.attempted and not result.failed
