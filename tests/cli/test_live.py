"""Real processes on pipes that stay open."""

import os
import signal
import time

import pandas as pd
import pytest

import stream_clf as sc
from tests.cli.test_process import start

pytestmark = pytest.mark.slow


def lines_of(name):
    with open(name, "rb") as file:
        return file.readlines()


def send(process, *lines):
    process.stdin.write(b"".join(lines))
    process.stdin.flush()


def wait_for_rows(file, n_rows):
    deadline = time.monotonic() + 120
    while not (os.path.exists(file) and sc.load(file).n_rows_seen_ == n_rows):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("sparse", [False, True])
def test_predict_answers_each_line_before_the_next(sh, days, scratch, sparse):
    header, *rows = lines_of("tuesday.csv")
    if sparse:
        header, rows = b"", [b"1 1:3\n", b"0 2:1\n", b"1:1 2:4\n"]
    with open("rows", "wb") as file:
        file.write(b"".join([header, *rows[:2]] if sparse else [header, *rows]))
    sh(f"fit rows --model logistic --standardize -o m.sclf {'' if sparse else '--label late'}")
    with open("rows", "wb") as file:
        file.write(b"".join([header, *rows]))
    names, *expected = sh("predict m.sclf rows --proba").out.encode().splitlines(True)
    with start("predict m.sclf - --proba") as process:
        send(process, header, rows[0])
        assert [process.stdout.readline() for _ in range(2)] == [names, expected[0]]
        for row, answer in zip(rows[1:10], expected[1:], strict=False):
            send(process, row[:3])
            send(process, row[3:])
            assert process.stdout.readline() == answer
        assert not os.listdir(scratch)
        assert process.communicate()[0] == b""
    assert process.returncode == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_every_whole_line(sh, days, number):
    sh("learn monday.csv --label late -o monday.sclf")
    header, *rows = lines_of("tuesday.csv")
    with start("learn - --resume monday.sclf -o m.sclf --predictions -") as process:
        send(process, header, *rows[:20], rows[20][:3])
        assert process.stdout.readline() == b"prediction,proba_no,proba_yes\n"
        assert all(process.stdout.readline() for _ in range(20))
        process.send_signal(number)
        assert process.wait() == 128 + number
        assert b"has seen 270 rows" in process.stderr.read()
    assert sc.load("m.sclf").n_rows_seen_ == 270


def test_an_idle_stream_is_saved_and_outlives_a_kill(sh, days, scratch):
    header, *rows = lines_of("both.csv")
    with start("learn - --label late -o m.sclf --save-every 0.2s --predictions p.csv") as process:
        send(process, header, *rows * 3)
        wait_for_rows("m.sclf", 1200)
        assert len(lines_of("p.csv")) == 1201
        send(process, *rows)
        wait_for_rows("m.sclf", 1600)
        send(process, *rows)
        process.kill()
    assert sc.load("m.sclf").n_rows_seen_ >= 1600
    assert not os.listdir(scratch)


def test_the_command_reports_and_goes_on(sh, days):
    result = sh.json(
        "learn both.csv --label late -o all.sclf --report r.html --cross shop:items "
        "--classes no,yes"
    )
    assert (result["n_rows"], result["n_rows_seen"]) == (400, 400)
    assert "Loss along the stream" in "".join(map(bytes.decode, lines_of("r.html")))
    flags = "--label late --cross shop:items --classes no,yes --model dynamic -o m.sclf"
    assert "rows/s, log loss 0." in sh(f"learn monday.csv {flags}").err
    sh(f"learn tuesday.csv {flags} --resume m.sclf")
    for name in "m", "all":  # what they learn next shows all their state but the sampled profile
        sh(f"learn both.csv --resume {name}.sclf -o next.sclf --predictions {name}.csv")
        assert not sc.drift(sc.load(f"{name}.sclf"), pd.read_csv("both.csv")).drifted
    assert lines_of("m.csv") == lines_of("all.csv")
    assert "400 rows" in sh("info m.sclf").out
    assert "contradicts" in sh.refusal("learn both.csv --resume m.sclf --text shop -o n.sclf")
    sh("learn both.csv --label late --positive yes --model lda --half-life 100 -o n.sclf")
    assert sh.json("evaluate n.sclf both.csv")["roc_auc"] > 0.7
