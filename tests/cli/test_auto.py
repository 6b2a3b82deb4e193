"""`fit` without `--model`, and the flags for tags."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import stream_clf as sc
from tests.selection.test_tagging import NEW_TAGS, NEW_TEXTS, TAGS, TEXTS


@pytest.fixture
def stories(sh):
    for name, texts, tags in ("old", TEXTS, TAGS), ("new", NEW_TEXTS, NEW_TAGS):
        table = pd.DataFrame({"story": texts, "topics": tags})
        table.to_json(f"{name}.jsonl", orient="records", lines=True)


@pytest.mark.slow
def test_the_flags_that_it_prints_repeat_the_fit(sh, stories):
    lines = sh("fit old.jsonl --label topics -o auto.sclf").out.splitlines()
    (chose,) = (line.split(maxsplit=1)[1] for line in lines if line.startswith("  Chose"))
    assert chose.endswith("--tfidf --sublinear-tf --calibrate --folds 3 --tune-thresholds")
    assert "Chose" not in sh(f"fit old.jsonl --label topics {chose} -o again.sclf").out
    first, again = (sh(f"predict {name}.sclf new.jsonl --proba").out for name in ("auto", "again"))
    assert first == again


def test_the_flags_repeat_a_fit_of_dense_measurements(sh):
    X = np.random.default_rng(0).normal(size=(300, 3))
    sc.write_dataset("rows.zarr", X * [1e-3, 1, 1e3], X[:, :2] > 0)
    chose = json.loads(sh("fit rows.zarr -o auto.sclf --json").out)["chose"]
    sh(f"fit rows.zarr {chose} -o again.sclf")
    first, again = (sh(f"predict {name}.sclf rows.zarr --proba").out for name in ("auto", "again"))
    assert first == again and "--standardize" in chose


@pytest.mark.slow
def test_a_fit_like_a_tagger_is_a_tagger(sh, stories):
    sh("fit old.jsonl --label topics -o first.sclf")
    sh("fit old.jsonl --like first.sclf -o again.sclf")
    first, again = (sc.load(f"{name}.sclf") for name in ("first", "again"))
    np.testing.assert_array_equal(again.thresholds_, first.thresholds_)
    np.testing.assert_array_equal(again.predict_proba(NEW_TEXTS), first.predict_proba(NEW_TEXTS))


@pytest.mark.slow
def test_a_tagger_gives_its_best_labels(sh, stories):
    sh("fit old.jsonl --label topics -m logistic --tune-thresholds -o model.sclf")
    table = pd.read_csv(io.StringIO(sh("predict model.sclf new.jsonl --top 2").out))
    labels, scores = sc.top_k(sc.load("model.sclf"), NEW_TEXTS, 2)
    np.testing.assert_array_equal(table[["label_1", "label_2"]], labels)
    np.testing.assert_allclose(table[["score_1", "score_2"]], scores)
    assert table.prediction.notna().all()
    right = [label in tags for label, tags in zip(labels[:, 0], NEW_TAGS, strict=True)]
    report = sh.json("evaluate model.sclf new.jsonl")
    assert report["precision_at"]["1"] == pytest.approx(np.mean(right))
    assert "--top must be an integer from 0 to 12" in sh.refusal(
        "predict model.sclf new.jsonl --top 13"
    )


def test_a_table_gets_a_model_for_tables(sh, days):
    assert sh.json("fit both.csv --label late -o model.sclf")["chose"] == "--model trees"
    assert "--model" in sh.refusal("fit both.csv --label late -p C=1 -o model.sclf")
    assert "--calibrate" in sh.refusal("fit both.csv --label late --folds 3 -o model.sclf")


def test_a_fit_says_why_it_has_no_trees(sh):
    pd.DataFrame({"x": 1.5, "late": np.arange(200) % 2}).to_csv("flat.csv", index=False)
    assert "no trees did better" in sh("fit flat.csv --label late -o model.sclf").out


def test_reuters_and_the_newsgroups_need_no_flags(sh, public_data):
    news, groups = public_data / "reuters-r90", public_data / "20newsgroups"
    sh(f"fit {news}/train.jsonl.gz --label topics --drop id -o news.sclf")
    report = sh.json(f"evaluate news.sclf {news}/test.jsonl.gz")
    assert report["micro_f1"] >= 0.885
    assert report["macro_f1"] >= 0.6
    sh(f"fit {groups}/train.tsv.gz --label 1 -o groups.sclf")
    assert sh.json(f"evaluate groups.sclf {groups}/test.tsv.gz")["accuracy"] >= 0.85


def test_positive_chooses_the_class_of_the_threshold(sh, days):
    days.assign(late=days.late.map({"yes": "late", "no": "punctual"}))[days.amount < 20].to_csv(
        "named.csv", index=False
    )
    sh("fit named.csv --label late -m logistic -o model.sclf")
    assert sh.json("evaluate model.sclf named.csv")["pos_label"] == "late"
    assert sh.json("evaluate model.sclf named.csv --positive punctual")["pos_label"] == "punctual"
    for flag, label in ("", "late"), ("--positive punctual", "punctual"):
        table = pd.read_csv(
            io.StringIO(sh(f"predict model.sclf named.csv --proba --threshold 0.3 {flag}").out)
        )
        np.testing.assert_array_equal(table.prediction == label, table[f"proba_{label}"] >= 0.3)


@pytest.mark.slow
def test_a_tag_that_training_lacked_counts_as_missed(sh, stories):
    sh("fit old.jsonl --label topics -m logistic --tune-thresholds -o model.sclf")
    tags = [[*own, "topic03b"] if n % 50 == 0 else own for n, own in enumerate(NEW_TAGS)]
    pd.DataFrame({"story": NEW_TEXTS, "topics": tags}).to_json(
        "more.jsonl", orient="records", lines=True
    )
    before, after = (sh.json(f"evaluate model.sclf {name}.jsonl") for name in ("new", "more"))
    n_tags = sum(map(len, NEW_TAGS))
    assert after["micro_recall"] == pytest.approx(before["micro_recall"] * n_tags / (n_tags + 30))
    assert after["micro_precision"] == pytest.approx(before["micro_precision"])
    assert after["macro_f1"] == pytest.approx(before["macro_f1"] * 12 / 13)
    assert sc.load("model.sclf").score(NEW_TEXTS, tags) == pytest.approx(after["accuracy"])
    assert "never saw 'topic03b'" in sh("evaluate model.sclf more.jsonl --report page.html").out
