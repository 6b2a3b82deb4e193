import json
import shlex
import tempfile
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from stream_clf.cli.app import run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Shell:
    """Runs command lines in this process."""

    def __init__(self, capture):
        self._capture = capture

    def attempt(self, line):
        return Outcome(run(shlex.split(line)), *self._capture.readouterr())

    def __call__(self, line):
        outcome = self.attempt(line)
        assert outcome.status == 0, outcome.err
        return outcome

    def json(self, line):
        return json.loads(self(f"{line} --json").out, parse_constant=pytest.fail)

    def refusal(self, line):
        status, out, err = self.attempt(line)
        assert (status, out) == (1, ""), err
        assert "Traceback" not in err
        assert "Unexpected" not in err
        assert err.splitlines()[-1].startswith("error: ")
        return err.splitlines()[-1]


@pytest.fixture
def scratch(tmp_path_factory, monkeypatch):
    """The folder for temporary files, of this process and its children."""
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def sh(capsys, tmp_path, monkeypatch, scratch):
    """A shell in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STREAM_CLF_TRACEBACK", raising=False)
    return Shell(capsys)


@pytest.fixture
def days(sh):
    """Synthetic orders in monday.csv, tuesday.csv and both.csv; returns the rows of both."""
    random = np.random.default_rng(0)
    amount, items = random.gamma(2, 10, 400).round(2), random.integers(1, 6, 400)
    shop = random.choice(["north", "south", "web"], 400)
    late = amount / 10 + (shop == "web") * 2 + random.logistic(size=400) > 3
    table = pd.DataFrame(
        {"amount": amount, "items": items, "shop": shop, "late": np.where(late, "yes", "no")}
    )
    for name, rows in {"monday": table[:250], "tuesday": table[250:], "both": table}.items():
        rows.to_csv(f"{name}.csv", index=False)
    return table
