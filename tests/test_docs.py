"""The code and the commands of the manual run, and its links lead somewhere.

The blocks of a page run from top to bottom, in an empty folder. Shell blocks are left out if they
need a server, or neither call `stream-clf` nor write a file. So are commands that install or build.
"""

import doctest
import gzip
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from unittest import mock

import pytest

from stream_clf.cli.app import run

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "examples/README.md"]
WITH_EXAMPLES = sorted(
    path for path in ROOT.glob("stream_clf/**/*.py") if ">>> " in path.read_text("utf-8")
)

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
NEEDS_A_SERVER = re.compile(r"^dask |--scheduler|\w://", re.M)
SETS_UP = re.compile(r"(make|pip|git|cd|source|\.|python3? -m (benchmarks|pip|venv))\s")
DEFINES = re.compile(r"(export )?\w+=\S*\s*(#.*)?$|\w+\(\)")
NEEDS_A_SHELL = re.compile(r"[|<>;&]| - ")


def relative(path):
    return str(path.relative_to(ROOT))


def blocks(page):
    """The language and the code of each block, with the number of lines before it."""
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        language, code, line = block[1], block[2], text.count("\n", 0, block.start(2))
        if language == "console":  # commands follow a prompt, and the rest is their output
            language, code = "sh", "".join(re.findall(r"^\$ ((?:.*\\\n)*.*\n)", code, re.M))
        yield language, code, line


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

    def __init__(self):
        self.preamble = ["set -eu", f'PATH="{Path(sys.executable).parent}:$PATH"']

    def bash(self, command):
        script = "\n".join([*self.preamble, command])
        return subprocess.check_output(["bash", "-c", script], text=True, timeout=300)

    def run(self, script):
        wanted = [command for command in commands(script) if not SETS_UP.match(command)]
        if "stream-clf " not in script and ">" not in script:
            wanted = filter(DEFINES.match, wanted)
        elif any(map(NEEDS_A_SERVER.search, wanted)):
            return
        for command in wanted:
            if DEFINES.match(command):
                self.preamble.append(command)
            elif command.startswith("stream-clf ") and not NEEDS_A_SHELL.search(command):
                _, *arguments, _ = self.bash(rf"printf '%s\0' {command}").split("\0")
                assert run(arguments) == 0, command
            else:
                self.bash(command)


def run_page(page):
    shell, variables = Shell(), {"__name__": "__main__"}
    for language, code, line in blocks(page):
        if language == "python":
            assert "://" not in re.sub("#.*", "", code), f"Line {line} needs a server."
            exec(compile("\n" * line + code, page, "exec"), variables)
        elif language == "sh":
            shell.run(code)


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ):
        yield tmp_path


@pytest.mark.parametrize("page", PAGES, ids=relative)
def test_the_page_runs(page, empty_folder, request):
    if any("STREAM_CLF_DATA" in code for _, code, _ in blocks(page)):
        os.environ["STREAM_CLF_DATA"] = str(request.getfixturevalue("public_data"))
    if page == ROOT / "README.md":  # its job is on files that the reader brings
        table = request.getfixturevalue("public_data") / "bank/bank-full.csv.gz"
        (empty_folder / table.name).symlink_to(table)
        with gzip.open(table) as lines:
            (empty_folder / "new.csv").write_bytes(b"".join(lines.readlines(10_000)))
    run_page(page)


@pytest.mark.parametrize(
    ("block", "fault"),
    [
        ("python\nprint(undefined)", NameError),
        ("sh\npip install .\nstream-clf info \\\n  absent.zarr  # a comment", AssertionError),
        ("console\n$ stream-clf info absent.zarr\nSome output", AssertionError),
        ("sh\ncat absent.csv > rows.csv", subprocess.CalledProcessError),
    ],
)
def test_a_wrong_page_fails(block, fault, empty_folder):
    page = empty_folder / "page.md"
    page.write_text(f"```{block}\n```\n")
    with pytest.raises(fault):
        run_page(page)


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


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=relative)
def test_docstring_examples(path, empty_folder):
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
    result = doctest.testmod(import_module(name.removesuffix(".__init__")), verbose=False)
    assert result.attempted and not result.failed
