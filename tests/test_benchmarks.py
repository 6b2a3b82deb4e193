"""The harness runs, and says what it measured. No test judges a time."""

import json

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_breast_cancer
from sklearn.preprocessing import scale

from benchmarks.__main__ import main
from benchmarks.measure import Result


def test_results_are_printed_and_saved(tmp_path, capsys):
    X, y = load_breast_cancer(return_X_y=True)
    files = [str(tmp_path / name) for name in ("train.svm", "test.svm")]
    for file, rows in zip(files, (np.s_[::2], np.s_[1::2]), strict=True):
        dump_svmlight_file(scale(X)[rows], y[rows], file)
    main(["auc", "real_rcv1", "--scale", "0.001", "--out", str(tmp_path), "--rcv1", *files])
    auc, *fits = json.loads((tmp_path / "results.json").read_text())["results"]
    assert auc["ratio"] == pytest.approx(auc["theirs"] / auc["ours"])
    assert auc["notes"]["bounds"] == pytest.approx([auc["notes"]["exact"]] * 2)
    assert [fit["notes"]["test error"] < 0.1 for fit in fits] == [True, True]
    assert "published error 0.0603" in capsys.readouterr().out


def test_goals_are_judged_the_right_way_round():
    assert Result("speed", 1.0, "peer", 3.0, target=2).met
    assert not Result("cost", 3.0, "peer", 1.0, target=1.5, at_most=True).met
    assert not Result("alone", 4.0, target=3, at_most=True).met
