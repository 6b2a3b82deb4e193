"""A stream loses no row, no prediction and no model."""

import io
import json
import os
import signal
import subprocess
import sys
import threading
import time
import warnings

import numpy as np
import pytest

import stream_clf as sc

Dynamic = sc.DynamicLogisticRegression
COMMAND = [sys.executable, "-m", "stream_clf"]
HEADER = "x,shop,y\n"


def csv_rows(n_rows):
    return "".join(f"{n % 11},s{n % 4},{'ab'[n % 3 == 0]}\n" for n in range(n_rows))


def json_rows(n_rows, **more):
    rows = ({"x": n % 11, "shop": f"s{n % 4}", "y": "ab"[n % 3 == 0]} for n in range(n_rows))
    return "".join(json.dumps(row | more) + "\n" for row in rows)


def piped(*texts):
    return io.BytesIO("".join(texts).encode())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Gated(io.RawIOBase):
    """Gives the first text at once, and the second when `opens()` is true."""

    def __init__(self, first, second, opens):
        self._first, self._second, self._opens = piped(first), piped(second), opens

    def read(self, size=-1):
        data = self._first.read(size)
        if not data:
            wait_until(self._opens)
        return data or self._second.read(size)


def test_a_late_json_key_is_named_and_changes_no_column(tmp_path):
    first, later, file = json_rows(1200), json_rows(50, late=3), tmp_path / "m.sclf"
    sources = piped(first, later), Gated(first, later, file.exists)
    fast, slow = Dynamic(), Dynamic()
    for model, source in zip([fast, slow], sources, strict=True):
        file.unlink(missing_ok=True)
        with pytest.warns(sc.DataWarning, match="new column 'late'"):
            sc.learn(model, source, label="y", save_to=file, save_every=0)
    np.testing.assert_array_equal(fast.coef_, slow.coef_)


@pytest.mark.parametrize(
    ("role", "values"),
    [("numeric", (1, 5)), ("categorical", ("off", "on")), ("text", ("no", "yes"))],
)
def test_a_late_json_key_is_learnt_if_it_is_given_a_role(role, values):
    later = [
        {"x": 0, "shop": "s0", "late": value, "y": y} for value, y in zip(values, "ab", strict=True)
    ]
    source = piped(json_rows(1200), *(json.dumps(row) + "\n" for row in later * 200))
    with pytest.warns(sc.DataWarning, match="lack 'late'"):
        sc.learn(model := Dynamic(), source, label="y", **{role: ["late"]})
    assert model.predict(later).tolist() == ["a", "b"]


def test_a_model_of_fixed_width_needs_a_late_json_key_among_its_first_rows():
    source = piped(json_rows(1200), json_rows(50, late=3))
    with pytest.warns(sc.DataWarning, match="new column 'late'.*add it to the first rows"):
        sc.learn(sc.SGDLogisticRegression(), source, label="y")


@pytest.mark.parametrize("kind", [Dynamic, sc.SGDLogisticRegression])
def test_a_resumed_model_names_a_late_key_unless_it_is_dropped(kind):
    sc.learn(model := kind(), piped(json_rows(1200)), label="y")
    with pytest.warns(sc.DataWarning, match="new column 'late'.*of a new model"):
        sc.learn(model, piped(json_rows(20), json_rows(50, late=3)))
    with warnings.catch_warnings(action="error"):
        sc.learn(model, piped(json_rows(20), json_rows(50, late=3)), drop=["late"])


def test_each_late_key_is_named_once():
    row = {"x": 1, "y": "a"}
    rows = [row, {"x": 2, "y": "b"}] * 500 + [row | {"p": 1}, row | {"p": 1, "q": 1}]
    with pytest.warns(sc.DataWarning) as caught:
        sc.learn(Dynamic(), iter(rows), label="y")
    assert [str(own.message).split("'")[1::2] for own in caught] == [["p"], ["q"]]


@pytest.mark.parametrize("bad", [{"shop": ["s1"]}, {"y": ["a", "b"]}, {"shop": 17_000_000}])
def test_one_bad_json_line_costs_no_other(bad):
    line = json_rows(1, **{key: "s" * v if isinstance(v, int) else v for key, v in bad.items()})
    text = json_rows(1100), line, json_rows(100)
    with pytest.raises(sc.DataError, match="line 1101"):
        sc.learn(model := Dynamic(), piped(*text), label="y")
    assert model.n_rows_seen_ == 1100
    with pytest.warns(sc.DataWarning, match="Skipped"):
        assert sc.learn(Dynamic(), piped(*text), label="y", skip_bad_lines=True).n_rows == 1200


@pytest.mark.parametrize("closing", ["", '1,s2",a\n'])
def test_a_stray_quote_costs_only_its_line(closing):
    text = HEADER, csv_rows(1100), '1,"s1,a\n', csv_rows(300), closing
    with pytest.raises(sc.DataError, match=r"line 1102: .*look like rows.*quote="):
        sc.learn(Dynamic(), piped(*text), label="y")
    with pytest.warns(sc.DataWarning, match="Skipped"):
        report = sc.learn(Dynamic(), piped(*text), label="y", skip_bad_lines=True)
    assert report.n_rows == 1400 + bool(closing)


def test_an_open_quote_is_refused_while_the_pipe_is_open():
    refused = threading.Event()
    source = Gated(HEADER + csv_rows(1100) + '1,"s1,a\n' + csv_rows(20), "", refused.is_set)
    with pytest.raises(sc.DataError, match="line 1102"):
        sc.learn(Dynamic(), source, label="y")
    refused.set()


@pytest.mark.slow
def test_a_slow_start_is_saved_and_changes_nothing(tmp_path):
    file, slow, fast = tmp_path / "m.sclf", Dynamic(), Dynamic()
    first, later = HEADER + csv_rows(30), csv_rows(1100).replace("s3", "late")

    def is_saved():
        return file.exists() and sc.load(file).n_rows_seen_ == 30

    sc.learn(slow, Gated(first, later, is_saved), label="y", save_to=file, save_every=0.1)
    sc.learn(fast, piped(first, later), label="y")
    assert slow.n_rows_seen_ == 1130
    np.testing.assert_array_equal(slow.coef_, fast.coef_)


def test_declared_classes_hold_in_later_runs(tmp_path):
    file = tmp_path / "m.sclf"
    sc.learn(Dynamic(), piped(HEADER, csv_rows(50)), label="y", classes=["a", "b"], save_to=file)
    with pytest.raises(sc.DataError, match="'typo' is not among the classes"):
        sc.learn(sc.load(file), piped(HEADER, "1,s1,typo\n"))


@pytest.mark.slow
def test_levels_beyond_the_budget_lose_no_earlier_row():
    rows = (f"{n % 11},s{n if n > 3000 else 0},c{n % 100}\n" for n in range(25_000))
    with sc.config(memory="200MB"), pytest.raises(MemoryError):
        sc.learn(model := Dynamic(), piped(HEADER, *rows), label="y")
    assert model.n_rows_seen_ > 3000


@pytest.mark.slow
def test_long_levels_count_against_the_budget():
    rows = (f"{n % 11},s{f'{n:09000}' if n > 1000 else n % 3},c{n % 2}\n" for n in range(7000))
    with sc.config(memory="128MB"), pytest.raises(MemoryError, match=r"'shop'.*hash_bits"):
        sc.learn(model := Dynamic(), piped(HEADER, *rows), label="y")
    assert 2000 < model.n_rows_seen_ < 7000


@pytest.mark.slow
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_stalled_reader_loses_neither_the_model_nor_a_prediction(tmp_path, unbuffered):
    (tmp_path / "rows.csv").write_text(HEADER + csv_rows(20_000))
    command = [*COMMAND, "learn", "rows.csv", "--label", "y", "-o", "m.sclf", "--predictions", "-"]
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE) as run:
        wait_until((tmp_path / "m.sclf").exists)  # the pipe is full by now
        run.send_signal(signal.SIGSTOP)
        os.waitpid(run.pid, os.WUNTRACED)
        run.send_signal(signal.SIGCONT)
        assert run.stdout.read().count(b"\n") == 20_001
    assert sc.load(tmp_path / "m.sclf").n_rows_seen_ == 20_000
