"""`--pca` and `--nystroem` in each command that fits."""

import numpy as np
import pandas as pd
import pytest

import stream_clf as sc

STEPS = "--nystroem 30 --pca 2"


@pytest.fixture(autouse=True)
def _rings(sh):
    rows = np.random.default_rng(0).normal(size=(600, 3)) * [1, 1, 0.1]
    table = pd.DataFrame(rows, columns=list("abc")).assign(y=(rows**2).sum(axis=1) > 1.4)
    for name, part in {"a": table[:300], "b": table[300:], "both": table}.items():
        part.to_csv(f"{name}.csv", index=False)


def test_the_steps_keep_their_order_and_their_seed(sh):
    sh(f"fit a.csv --label y -m lda --quadratic {STEPS} --standardize --seed 3 -o m.sclf")
    *steps, model = (step for _, step in sc.load("m.sclf").steps)
    assert list(map(repr, steps)) == [
        "StandardScaler()",
        "PCA(n_components=2)",
        "Nystroem(n_components=30, random_state=3)",
        "QuadraticFeatures()",
    ]
    assert model.feature_names_in_[31] == "nystroem0 nystroem1"
    assert sh.json("fit a.csv --label y -m lda --pca 0.9 -o m.sclf")["steps"]
    assert sc.load("m.sclf")[0].n_components_ == 3
    sh("fit a.csv --label y -m lda --pca 0.9 --divide 1 -o m.sclf")  # the columns share a unit
    assert sc.load("m.sclf")[0].n_components_ == 2
    assert "at least 1" in sh.refusal("fit a.csv --label y -m lda --nystroem 0 -o m.sclf")
    assert "--pca" in sh.refusal("fit a.csv --label y -m lda --pca 4 -o m.sclf")


def test_later_fits_keep_the_landmarks_whatever_their_seed(sh):
    sh(f"fit a.csv --label y --divide 1 -m least-squares {STEPS} --seed 3 -o a.sclf")
    sh(f"fit b.csv --resume a.sclf {STEPS} -o resumed.sclf")
    sh(f"fit b.csv --like a.sclf {STEPS} -o b.sclf")
    sh("merge a.sclf b.sclf -o merged.sclf")
    sh("fit both.csv --like a.sclf -o whole.sclf")
    whole = sc.load("whole.sclf")
    for name in "resumed", "merged":
        np.testing.assert_allclose(sc.load(f"{name}.sclf")[-1].coef_, whole[-1].coef_, atol=1e-8)
    assert "frozen" in sh.refusal("fit b.csv --resume a.sclf --pca 2 --nystroem 31 -o c.sclf")
    sh("predict whole.sclf b.csv -o predicted.csv")
    right = pd.read_csv("predicted.csv")["prediction"] == pd.read_csv("b.csv")["y"]
    assert right.mean() == sh.json("evaluate whole.sclf b.csv")["accuracy"] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("command", ["cv -m logistic", "cv -m pegasos", "compare"])
def test_selection_finds_the_ring(sh, command):
    flags = "--nystroem 30 --pca 0.9 --scoring accuracy"
    sh(f"{command} a.csv --label y {flags} -o m.sclf")
    assert sh.json("evaluate m.sclf b.csv")["accuracy"] > 0.9
